//! Tells whether many rows of a table took part in a fit, and little about any one row.
//!
//! Honest tables share rows by chance, so both tests ask whether more are shared than two samples of
//! one population would. `docs/certificate.md` has the reasoning, and what each can find.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use statrs::distribution::{ChiSquared, ContinuousCDF, StudentsT};

use super::fingerprint::{HashSum, mix, row_hashes};
use super::hash_sort::sorted_by_hash;
use crate::data::FeatureSource;
use crate::optim::dot;
use crate::problem::strata::RowRoles;

/// The sums of a small table. With more, its sketch would tell clearly more of a row than a guide's trees do.
const FEWEST_SUMS: usize = 28;
/// The least and the most rows to a sum, on average. A tiny table may have half the least.
const PER_SUM: (usize, usize) = (16, 128);
/// Fewer sums could not tell an overlap from chance.
const TESTABLE_SUMS: usize = 8;
const MOST_COUNTERS: usize = 512;
/// A smaller count would give away that a rare row was there.
const FEWEST_COUNTED: u64 = 5;
/// A larger table has only some of its hashes looked at, and so has every table that is tested.
const MOST_SORTED: usize = 1 << 20;
/// Each test raises about one false alarm in 3,000.
const FALSE_ALARM: f64 = 3e-4;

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
pub(crate) struct EncodedRows<'a> {
    pub source: &'a dyn FeatureSource,
    pub rows: &'a [u32],
    pub roles: Option<RowRoles<'a>>,
}

/// What one pass over some rows' hashes finds. That of other rows merges with it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Hashed {
    pub total: HashSum,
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

fn per_sum(rows: usize) -> usize {
    let least = (rows / (TESTABLE_SUMS + 1)).clamp(PER_SUM.0 / 2, PER_SUM.0);
    rows.div_ceil(FEWEST_SUMS).clamp(least, PER_SUM.1)
}

fn counter(hash: u64, salt: u64, counters: usize) -> usize {
    // A division would take most of the time of a large table, whose counters are a power of 2.
    match (mix(hash, salt), counters as u64) {
        (mixed, counters) if counters.is_power_of_two() => (mixed & (counters - 1)) as usize,
        (mixed, counters) => (mixed % counters) as usize,
    }
}

/// A stratum's number, which does not depend on whether other rows lack a label.
fn stored_stratum(roles: RowRoles<'_>, row: u32) -> usize {
    let group = usize::from(roles.group_of[row as usize]);
    let unlabelled = roles.groups * roles.classes + group;
    roles.class(row).map_or(unlabelled, |class| group * roles.classes + class)
}

fn sign(hash: u64) -> i64 {
    (hash & 2) as i64 - 1
}

impl Sketch {
    /// For a model file.
    pub fn of(hashed: &Hashed) -> Self {
        Self::with_signs(hashed, |singles| singles.div_ceil(per_sum(hashed.total.rows)))
    }

    /// One that tells single rows, and so must never be stored.
    pub fn sharp(rows: EncodedRows<'_>) -> Self {
        let count = rows.rows.len();
        let hashed = rows.read(count, [(count / 8).clamp(1, MOST_COUNTERS); 2]);
        Self::with_signs(&hashed, |singles| 4 * singles)
    }

    /// `sums` gives their number from that of the rows that occur once.
    fn with_signs(hashed: &Hashed, sums: impl Fn(usize) -> usize) -> Self {
        let (mut singles, mut doubles, mut looked_at) = (0, 0, 0);
        for (_, rows) in hashed.distinct() {
            singles += usize::from(rows == 1);
            doubles += usize::from(rows == 2);
            looked_at += rows;
        }
        let mut signs = vec![0; sums(singles)];
        if let counters @ 1.. = signs.len() {
            let once = hashed.distinct().filter(|run| run.1 == 1);
            once.for_each(|(hash, _)| signs[counter(hash, 1, counters)] += sign(hash));
        }
        let hidden = |count: u64| if count < FEWEST_COUNTED { 0 } else { count };
        let [counts, mut stratum_counts] =
            hashed.counts.each_ref().map(|all| Vec::from_iter(all.iter().copied().map(hidden)));
        // Where rows are often equal by chance, the signs tell little, and the counts must.
        let is_fine = 10 * doubles < singles && 2 * singles > looked_at;
        if !hashed.has_strata || is_fine {
            stratum_counts.clear();
        }
        Self { rows: hashed.total.rows, counts, stratum_counts, doubles, signs }
    }

    /// All that the sketch says of one row, as log-odds: its count, and its sum with the row's own sign.
    #[cfg(test)]
    pub fn evidence_of(&self, source: &dyn FeatureSource, row: u32) -> f64 {
        let hash = EncodedRows { source, rows: &[row], roles: None }.read(1, [1; 2]).cells[0].0;
        let sum = self.signs[counter(hash, 1, self.signs.len())] * sign(hash);
        let count = self.counts[counter(hash, 0, self.counts.len())];
        (sum as f64 * self.signs.len() as f64 + count as f64 * self.counts.len() as f64)
            / self.rows as f64
    }

    /// Some rows as this sketch reads them. If they are part of a table of many more than its own, it
    /// looks at fewer of their hashes.
    pub fn read(&self, sample: EncodedRows<'_>, table_rows: usize) -> Hashed {
        let counters = [self.counts.len(), self.stratum_counts.len().max(1)];
        sample.read(self.rows.max(table_rows), counters)
    }

    /// Whether rows that it has read have more in common with the sketched ones than chance explains.
    /// Under other groups or labels than the fit's, the counts by stratum differ and raise no alarm.
    pub fn overlaps(&self, hashed: &Hashed) -> bool {
        let hashes: Vec<u64> = hashed.distinct().map(|run| run.0).collect();
        let (rows, [counts, by_stratum]) = (hashed.total.rows, &hashed.counts);
        let looked_at = thinning_for(self.rows) as f64 / hashed.thinning as f64;
        // A stratified split fixes the sizes of the strata, of which there are usually four.
        self.shares_rare_rows(&hashes, rows, looked_at)
            || are_too_alike([&self.counts, counts], [self.rows, rows], 1)
            || are_too_alike([&self.stratum_counts, by_stratum], [self.rows, rows], 4)
    }

    /// Whether so many rows would nearly always be told, if all of them were in the sketch.
    pub fn can_test(&self, rows: usize) -> bool {
        let share = (rows as f64 / self.rows as f64).min(0.99);
        // That share is the square of the correlation that the two tables' sums would have.
        let (freedom, odds) = (self.signs.len() as f64 - 1.0, share / (1.0 - share));
        let (t, error) = ((freedom * odds).sqrt(), (1.0 + odds / 2.0).sqrt());
        self.is_beyond_chance(t - 2.0 * error)
            || (self.stratum_counts.len() >= TESTABLE_SUMS && share >= 2.0 / 3.0)
    }

    fn is_beyond_chance(&self, t: f64) -> bool {
        let student = StudentsT::new(0.0, 1.0, self.signs.len() as f64 - 1.0);
        let is_rare = student.is_ok_and(|student| t > 0.0 && student.sf(t) < FALSE_ALARM);
        self.signs.len() >= TESTABLE_SUMS && is_rare
    }

    /// The signs of rows that are not in the sketch cancel, so the product of the two tables' sums
    /// counts those that are. By chance, a new row equals one that occurs once about as often as a
    /// sketched row has one duplicate. Student's test on the rest makes the most of a few sums.
    fn shares_rare_rows(&self, distinct: &[u64], rows: usize, looked_at: f64) -> bool {
        let counters @ TESTABLE_SUMS.. = self.signs.len() else { return false };
        let own = Vec::from_iter(self.signs.iter().map(|&x| x as f64));
        let mut other = vec![0.0; counters];
        distinct.iter().for_each(|&hash| other[counter(hash, 1, counters)] += sign(hash) as f64);
        let (shared, size) = (dot(&own, &other), dot(&own, &own));
        let ratio = rows as f64 / self.rows as f64;
        let by_chance = 2.0 * self.doubles as f64 * ratio * looked_at;
        let freedom = counters as f64 - 1.0;
        let unexplained = (size * dot(&other, &other) - shared * shared).max(0.0) / freedom;
        let t = (shared - by_chance) / (unexplained + by_chance * (1.0 + 3.0 * ratio) + 1.0).sqrt();
        self.is_beyond_chance(t)
    }
}

/// Pearson's test that two samples, as counts and their total, are of one population, in its lower
/// tail: shared rows make the counts agree too well. So many sums of the counts are `fixed`.
fn are_too_alike(counts: [&[u64]; 2], totals: [usize; 2], fixed: usize) -> bool {
    let [own, other] = totals.map(|total| total as f64);
    let mut cells: Vec<(f64, f64)> = (counts[0].iter().zip(counts[1]))
        .map(|(&a, &b)| (a as f64, b as f64))
        .filter(|&(a, _)| a * other / own >= 2.0)
        .collect();
    let rest = cells.iter().fold((own, other), |rest, cell| (rest.0 - cell.0, rest.1 - cell.1));
    cells.extend((rest.0 + rest.1 > 0.0).then_some(rest));
    let term = |&(a, b): &(f64, f64)| (a * other - b * own).powi(2) / (own * other * (a + b));
    // A handful of counts agree exactly too often.
    cells.len() > fixed + 3
        && ChiSquared::new((cells.len() - fixed) as f64)
            .is_ok_and(|chi_squared| chi_squared.cdf(cells.iter().map(term).sum()) < FALSE_ALARM)
}

impl EncodedRows<'_> {
    /// These rows' part of the sketch of so many.
    pub fn hashed(self, sketched: usize) -> Hashed {
        // The plain counts only back up the signs, or for a coarse table those by stratum.
        let sums = sketched.div_ceil(per_sum(sketched));
        self.read(sketched, [sums / 4, sums].map(|count| count.clamp(1, MOST_COUNTERS)))
    }

    fn read(self, sketched: usize, counters: [usize; 2]) -> Hashed {
        let thinning = thinning_for(sketched);
        let highest = u64::MAX / thinning as u64;
        let of_part = |rows: &[u32]| {
            let (mut counts, mut cells) =
                (counters.map(|count| vec![0; count]), Vec::with_capacity(rows.len() / thinning));
            let hashes: Vec<u64> = row_hashes(self.source, rows, |_| 0).collect();
            for (&hash, &row) in hashes.iter().zip(rows) {
                let stratum = self.roles.map_or(0, |roles| stored_stratum(roles, row));
                counts[0][counter(hash, 0, counters[0])] += 1;
                counts[1][counter(hash, 2 + stratum as u64, counters[1])] += 1;
                if hash <= highest {
                    cells.push((hash, stratum as u32, 1));
                }
            }
            let sum = hashes.into_iter().fold(0, u64::wrapping_add);
            let total = HashSum { rows: rows.len(), sum };
            Hashed { total, thinning, counts, cells, has_strata: self.roles.is_some() }
        };
        let parts: Vec<Hashed> = self.rows.par_chunks(1 << 16).map(of_part).collect();
        let mut hashed = of_part(&[]);
        parts.iter().for_each(|part| hashed.add_counts(part));
        let cells = parts.into_iter().map(|part| part.cells).collect();
        hashed.cells = sorted_by_hash(cells, |cell| cell.0 * thinning as u64);
        hashed.pack();
        hashed
    }
}

impl Hashed {
    fn add_counts(&mut self, other: &Self) {
        self.total = self.total + other.total;
        let counts = self.counts.iter_mut().flatten().zip(other.counts.iter().flatten());
        counts.for_each(|(own, more)| *own += more);
    }

    pub fn merge(&mut self, other: Self) {
        self.add_counts(&other);
        self.cells.extend(other.cells);
        // The stable sort finds the two runs and merges them.
        self.cells.sort();
        self.pack();
    }

    fn pack(&mut self) {
        self.cells.dedup_by(|next, kept| {
            let is_same = (next.0, next.1) == (kept.0, kept.1);
            kept.2 += if is_same { next.2 } else { 0 };
            is_same
        });
    }

    /// Each hash that is looked at, and its rows.
    fn distinct(&self) -> impl Iterator<Item = (u64, usize)> {
        let runs = self.cells.chunk_by(|a, b| a.0 == b.0);
        runs.map(|run| (run[0].0, run.iter().map(|cell| cell.2).sum()))
    }
}
