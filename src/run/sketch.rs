//! Tells whether many rows of a table took part in a fit, and next to nothing about any one row.
//!
//! Honest tables share rows by chance, so both tests ask whether more are shared than two samples of
//! one population would. `docs/certificate.md` has the reasoning, and what each can find.

use rayon::prelude::*;
use statrs::distribution::{ChiSquared, ContinuousCDF};

use super::fingerprint::{mix, row_hashes};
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

fn counter(hash: u64, salt: u64, counters: usize) -> usize {
    (mix(hash, salt) % counters as u64) as usize
}

fn sign(hash: u64) -> i64 {
    (hash & 2) as i64 - 1
}

impl Sketch {
    pub fn of(sample: Rows<'_>) -> Self {
        let rows = sample.rows.len();
        let counters = (rows / PER_COUNT.0).clamp(1, PER_COUNT.1);
        let (counts, sorted) = sample.read(rows, counters);
        let occurring = |times| sorted.chunk_by(u64::eq).filter(move |run| run.len() == times);
        let singles = occurring(1).count();
        let mut signs =
            vec![0; (singles / PER_SIGN.0).min(PER_SIGN.1).max(singles / MOST_PER_SIGN)];
        if let counters @ 1.. = signs.len() {
            occurring(1).for_each(|run| signs[counter(run[0], 1, counters)] += sign(run[0]));
        }
        let hidden = |count: u64| if count < FEWEST_COUNTED { 0 } else { count };
        let [counts, mut stratum_counts] =
            counts.map(|all| Vec::from_iter(all.into_iter().map(hidden)));
        if sample.roles.is_none() || 2 * singles > sorted.len() {
            stratum_counts.clear();
        }
        Self { rows, counts, stratum_counts, doubles: occurring(2).count(), signs }
    }

    /// Puts the sketch of these rows last among `sketches`, once.
    pub fn record(sketches: &mut Vec<Self>, sample: Rows<'_>) {
        let own = Self::of(sample);
        sketches.retain(|earlier| *earlier != own);
        sketches.push(own);
    }

    /// All that the sketch says of one row: its count, and its sum with the row's own sign.
    #[cfg(test)]
    pub fn counters_of(&self, source: &dyn FeatureSource, row: u32) -> (u64, i64) {
        let hash = Rows { source, rows: &[row], roles: None }.read(1, 1).1[0];
        let sum = self.signs[counter(hash, 1, self.signs.len())];
        (self.counts[counter(hash, 0, self.counts.len())], sum * sign(hash))
    }

    /// Whether these rows have more in common with the sketched ones than chance explains. Under other
    /// groups or labels than the fit's, the counts by stratum differ and raise no alarm.
    pub fn overlaps(&self, sample: Rows<'_>) -> bool {
        let ([counts, by_stratum], mut hashes) = sample.read(self.rows, self.counts.len());
        hashes.dedup();
        let rows = sample.rows.len();
        // A stratified split fixes the sizes of the strata, of which there are usually four.
        self.shares_rare_rows(&hashes, rows)
            || are_too_alike((&self.counts, self.rows), (&counts, rows), 1)
            || are_too_alike((&self.stratum_counts, self.rows), (&by_stratum, rows), 4)
    }

    /// Whether so many rows would nearly always be told, if all of them were in the sketch.
    pub fn can_test(&self, rows: usize) -> bool {
        let looked_at = rows as f64 / self.rows.div_ceil(MOST_SORTED).max(1) as f64;
        rows >= self.rows / 2 || looked_at > (STANDARD_ERRORS + 2.0).powi(2) * self.sign_variance()
    }

    /// NaN if there are no signs.
    fn sign_variance(&self) -> f64 {
        self.signs.iter().map(|&sum| (sum as f64).powi(2)).sum::<f64>() / self.signs.len() as f64
    }

    /// The signs of rows that are not in the sketch cancel, so the sum counts those that are. By
    /// chance, a new row equals one that occurs once about as often as a sketched row has one twin.
    fn shares_rare_rows(&self, distinct: &[u64], rows: usize) -> bool {
        let counters @ 1.. = self.signs.len() else { return false };
        let signed =
            |&hash: &u64| self.signs[counter(hash, 1, counters)] as f64 * sign(hash) as f64;
        let shared: f64 = distinct.iter().map(signed).sum();
        let ratio = rows as f64 / self.rows as f64;
        let by_chance = 2.0 * self.doubles as f64 * ratio;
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
    /// The rows by counter, without and with their strata, and the hashes that a sketch of so many
    /// rows looks at, sorted.
    fn read(self, sketched: usize, counters: usize) -> ([Vec<u64>; 2], Vec<u64>) {
        let highest = u64::MAX / sketched.div_ceil(MOST_SORTED).max(1) as u64;
        let (mut counts, mut kept) = ([(); 2].map(|()| vec![0; counters]), Vec::new());
        for rows in self.rows.chunks(MOST_SORTED) {
            let hashes: Vec<u64> = row_hashes(self.source, rows, |_| 0).collect();
            for (hash, &row) in hashes.into_iter().zip(rows) {
                let stratum = self.roles.map_or(0, |roles| roles.stratum(row) as u64);
                counts[0][counter(hash, 0, counters)] += 1;
                counts[1][counter(hash, 2 + stratum, counters)] += 1;
                kept.extend((hash <= highest).then_some(hash));
            }
        }
        kept.par_sort_unstable();
        (counts, kept)
    }
}
