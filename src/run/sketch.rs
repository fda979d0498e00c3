//! Tells whether many rows of a table took part in a fit, and next to nothing about any one row.
//!
//! Honest tables share rows by chance, so both tests ask whether more are shared than two samples of
//! one population would. `docs/certificate.md` has the reasoning, and what each can find.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use statrs::distribution::{ChiSquared, ContinuousCDF};

use super::fingerprint::{Fingerprint, mix, row_hashes};
use crate::data::FeatureSource;
use crate::problem::strata::RowRoles;

/// The rows that share a counter, on average, and the most counters.
const PER_COUNT: (usize, usize) = (8, 512);
const PER_SIGN: (usize, usize) = (4, 2048);
/// A large table has more sums, so that a few thousand of its rows can still be told.
const MOST_PER_SIGN: usize = 64;
/// A smaller count would give away that a rare row was there.
const FEWEST_COUNTED: u64 = 5;
/// A larger table has only some of its hashes looked at, and so has every table that is tested.
const MOST_SORTED: usize = 1 << 20;
/// Each test raises about one false alarm in 3,000.
const FALSE_ALARM: f64 = 3e-4;
const STANDARD_ERRORS: f64 = 3.4;

/// Model files hold these, so the hashes must never change.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sketch {
    pub rows: usize,
    /// The rows by their hash, with 0 for fewer than [`FEWEST_COUNTED`].
    pub counts: Vec<u64>,
    /// The same by hash and stratum, which parts a coarse table more finely. Empty for any other.
    pub stratum_counts: Vec<u64>,
    /// Of the hashes that are looked at, those that occur twice.
    pub doubles: usize,
    /// For each that occurs once, 1 or −1 is added to one of these.
    pub signs: Vec<i64>,
}

/// Some rows of a table, and their groups and labels if there are such.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub source: &'a dyn FeatureSource,
    pub rows: &'a [u32],
    pub roles: Option<RowRoles<'a>>,
}

/// What one pass over some rows' hashes finds. That of other rows merges with it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Hashed {
    pub rows: usize,
    pub sum: u64,
    /// One in so many of all hashes are looked at.
    thinning: usize,
    /// The rows by counter, without and with their strata.
    counts: [Vec<u64>; 2],
    /// The hashes that are looked at, each with a stratum and its rows there, sorted.
    pub cells: Vec<(u64, u32, usize)>,
    has_strata: bool,
}

fn thinning_for(rows: usize) -> usize {
    rows.div_ceil(MOST_SORTED).max(1)
}

fn counter(hash: u64, salt: u64, counters: usize) -> usize {
    // A division would take most of the time of a large table, whose counters are a power of 2.
    match (mix(hash, salt), counters as u64) {
        (mixed, counters) if counters.is_power_of_two() => (mixed & (counters - 1)) as usize,
        (mixed, counters) => (mixed % counters) as usize,
    }
}

fn sign(hash: u64) -> i64 {
    (hash & 2) as i64 - 1
}

impl Sketch {
    pub fn of(hashed: &Hashed) -> Self {
        let occurring = |times| hashed.distinct().filter(move |run| run.1 == times);
        let singles = occurring(1).count();
        let mut signs =
            vec![0; (singles / PER_SIGN.0).min(PER_SIGN.1).max(singles / MOST_PER_SIGN)];
        if let counters @ 1.. = signs.len() {
            occurring(1).for_each(|(hash, _)| signs[counter(hash, 1, counters)] += sign(hash));
        }
        let hidden = |count: u64| if count < FEWEST_COUNTED { 0 } else { count };
        let [counts, mut stratum_counts] =
            hashed.counts.each_ref().map(|all| Vec::from_iter(all.iter().copied().map(hidden)));
        if !hashed.has_strata || 2 * singles > hashed.distinct().map(|run| run.1).sum() {
            stratum_counts.clear();
        }
        Self { rows: hashed.rows, counts, stratum_counts, doubles: occurring(2).count(), signs }
    }

    /// Puts the sketch of these rows last among `sketches`, once.
    pub fn record(sketches: &mut Vec<Self>, hashed: &Hashed) {
        let own = Self::of(hashed);
        sketches.retain(|earlier| *earlier != own);
        sketches.push(own);
    }

    /// All that the sketch says of one row: its count, and its sum with the row's own sign.
    #[cfg(test)]
    pub fn counters_of(&self, source: &dyn FeatureSource, row: u32) -> (u64, i64) {
        let hash = Rows { source, rows: &[row], roles: None }.read(1, 1).cells[0].0;
        let sum = self.signs[counter(hash, 1, self.signs.len())];
        (self.counts[counter(hash, 0, self.counts.len())], sum * sign(hash))
    }

    /// Whether these rows have more in common with the sketched ones than chance explains. Under other
    /// groups or labels than the fit's, the counts by stratum differ and raise no alarm.
    pub fn overlaps(&self, sample: Rows<'_>) -> bool {
        self.overlaps_hashed(&self.read(sample, 0))
    }

    /// Some rows as this sketch reads them. If they are part of a table of many more than its own, it
    /// looks at fewer of their hashes.
    pub fn read(&self, sample: Rows<'_>, table_rows: usize) -> Hashed {
        sample.read(self.rows.max(table_rows), self.counts.len())
    }

    pub fn overlaps_hashed(&self, hashed: &Hashed) -> bool {
        let hashes: Vec<u64> = hashed.distinct().map(|run| run.0).collect();
        let &Hashed { rows, thinning, counts: [ref counts, ref by_stratum], .. } = hashed;
        // A stratified split fixes the sizes of the strata, of which there are usually four.
        self.shares_rare_rows(&hashes, rows, thinning_for(self.rows) as f64 / thinning as f64)
            || are_too_alike((&self.counts, self.rows), (counts, rows), 1)
            || are_too_alike((&self.stratum_counts, self.rows), (by_stratum, rows), 4)
    }

    /// Whether so many rows would nearly always be told, if all of them were in the sketch.
    pub fn can_test(&self, rows: usize) -> bool {
        let looked_at = rows as f64 / thinning_for(self.rows) as f64;
        rows >= self.rows / 2 || looked_at > (STANDARD_ERRORS + 2.0).powi(2) * self.sign_variance()
    }

    /// NaN if there are no signs.
    fn sign_variance(&self) -> f64 {
        self.signs.iter().map(|&sum| (sum as f64).powi(2)).sum::<f64>() / self.signs.len() as f64
    }

    /// The signs of rows that are not in the sketch cancel, so the sum counts those that are. By
    /// chance, a new row equals one that occurs once about as often as a sketched row has one twin.
    fn shares_rare_rows(&self, distinct: &[u64], rows: usize, looked_at: f64) -> bool {
        let counters @ 1.. = self.signs.len() else { return false };
        let signed =
            |&hash: &u64| self.signs[counter(hash, 1, counters)] as f64 * sign(hash) as f64;
        let shared: f64 = distinct.iter().map(signed).sum();
        let ratio = rows as f64 / self.rows as f64;
        let by_chance = 2.0 * self.doubles as f64 * ratio * looked_at;
        let variance =
            distinct.len() as f64 * self.sign_variance() + by_chance * (1.0 + 3.0 * ratio);
        shared - by_chance > STANDARD_ERRORS * (variance + 1.0).sqrt()
    }
}

/// Pearson's test that two samples, as counts and their total, are of one population, in its lower
/// tail: shared rows make the counts agree too well. So many sums of the counts are `fixed`.
fn are_too_alike(sketched: (&[u64], usize), tested: (&[u64], usize), fixed: usize) -> bool {
    let (own, other) = (sketched.1 as f64, tested.1 as f64);
    let mut cells: Vec<(f64, f64)> = (sketched.0.iter().zip(tested.0))
        .map(|(&a, &b)| (a as f64, b as f64))
        .filter(|&(a, _)| a * other / own >= 2.0)
        .collect();
    let rest = cells.iter().fold((own, other), |rest, cell| (rest.0 - cell.0, rest.1 - cell.1));
    cells.extend((rest.0 + rest.1 > 0.0).then_some(rest));
    let term = |&(a, b): &(f64, f64)| (a * other - b * own).powi(2) / (own * other * (a + b));
    // A handful of counts agree exactly too often.
    cells.len() > fixed + 3
        && ChiSquared::new((cells.len() - fixed) as f64)
            .is_ok_and(|chance| chance.cdf(cells.iter().map(term).sum()) < FALSE_ALARM)
}

impl Rows<'_> {
    /// These rows' part of the sketch of so many.
    pub fn hashed(self, sketched: usize) -> Hashed {
        self.read(sketched, (sketched / PER_COUNT.0).clamp(1, PER_COUNT.1))
    }

    fn read(self, sketched: usize, counters: usize) -> Hashed {
        let thinning = thinning_for(sketched);
        let highest = u64::MAX / thinning as u64;
        let of_part = |rows: &[u32]| {
            let (mut counts, mut cells) = ([(); 2].map(|()| vec![0; counters]), Vec::new());
            let hashes: Vec<u64> = row_hashes(self.source, rows, |_| 0).collect();
            for (&hash, &row) in hashes.iter().zip(rows) {
                let stratum = self.roles.map_or(0, |roles| roles.stratum(row));
                counts[0][counter(hash, 0, counters)] += 1;
                counts[1][counter(hash, 2 + stratum as u64, counters)] += 1;
                cells.extend((hash <= highest).then_some((hash, stratum as u32, 1)));
            }
            let sum = hashes.into_iter().fold(0, u64::wrapping_add);
            cells.sort_unstable();
            Hashed {
                rows: rows.len(),
                sum,
                thinning,
                counts,
                cells,
                has_strata: self.roles.is_some(),
            }
            .packed()
        };
        let parts = self.rows.par_chunks(1 << 16).map(of_part);
        parts.reduce_with(Hashed::merged).unwrap_or_else(|| of_part(&[]))
    }
}

impl Hashed {
    pub fn merged(mut self, other: Self) -> Self {
        (self.rows, self.sum) = (self.rows + other.rows, self.sum.wrapping_add(other.sum));
        let counts = self.counts.iter_mut().flatten().zip(other.counts.iter().flatten());
        counts.for_each(|(own, more)| *own += more);
        self.cells.extend(other.cells);
        // The stable sort finds the two runs and merges them.
        self.cells.sort();
        self.packed()
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::new(self.rows, self.sum)
    }

    fn packed(mut self) -> Self {
        self.cells.dedup_by(|next, kept| {
            let is_same = (next.0, next.1) == (kept.0, kept.1);
            kept.2 += if is_same { next.2 } else { 0 };
            is_same
        });
        self
    }

    /// Each hash that is looked at, and its rows.
    fn distinct(&self) -> impl Iterator<Item = (u64, usize)> {
        let runs = self.cells.chunk_by(|a, b| a.0 == b.0);
        runs.map(|run| (run[0].0, run.iter().map(|cell| cell.2).sum()))
    }
}
