//! Whether rows are repeated more than chance explains. `docs/certificate.md` has the reasoning.

use foldhash::HashMap;
use rayon::prelude::*;
use statrs::distribution::{Binomial, DiscreteCDF};

use crate::data::Dataset;
use crate::io::Table;
use crate::problem::strata::RowRoles;
use crate::provenance::fingerprint::mix;

/// Rows are *near* if they differ only within one of so many runs of columns.
const MOST_BLOCKS: usize = 8;
/// Where two rows agree less often than this, as in a measurement, a difference does not make them
/// near. It only tells how many equal rows to expect.
const FINE: f64 = 0.02;
/// Among fewer distinct rows, nothing but their counts can show duplicates.
const FEWEST_PATTERNS: usize = 50;
/// The columns whose own counts are tested, since another may tell the duplicates apart.
const MOST_COLUMNS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum DuplicateRows {
    ByChance,
    /// Equal rows have too few near rows, or agree in group and label too often, to be different people.
    Likely,
    /// Nearly every row occurs a multiple of some number of times.
    Multiplied,
}

/// A row's hash, stratum and number.
type HashedRow = (u64, u32, u32);

/// The rows that are equal in some columns.
struct Pattern {
    hash: u64,
    row: u32,
    rows: usize,
    /// Whether they differ in their group or label, as duplicates never do.
    is_mixed: bool,
}

struct AuditedRows<'a> {
    table: &'a Table,
    roles: RowRoles<'a>,
    rows: &'a [u32],
}

/// `inputs` and `outputs` are places among the table's columns. If there are outputs, the model is not
/// ours, and what seem to be its inputs may be more outputs.
pub(super) fn find(
    dataset: &Dataset<'_>,
    rows: &[u32],
    inputs: &[usize],
    outputs: &[usize],
) -> DuplicateRows {
    let rows = AuditedRows { table: dataset.columns.table, roles: dataset.by_row(), rows };
    // With few distinct rows, the strongest possible sign is that all counts are multiples. Quotas
    // can cause that too, so a table that has them needs a stricter limit.
    let if_all = if rows.has_quotas() { 1e-4 } else { 5e-3 };
    // With one pattern to a stratum, the counts are the strata's sizes, which may have been chosen.
    // So may those of a column of folds.
    let strata = rows.roles.strata();
    let in_part = |part: &[usize], fewest| are_multiples(&rows.sorted(part), fewest, [1e-5; 2]);
    let in_column = |column| in_part(column, FEWEST_PATTERNS.max(10 * strata));
    let in_parts =
        || in_part(outputs, strata) || inputs.par_chunks(1).take(MOST_COLUMNS).any(in_column);
    let sorted = rows.sorted(&[inputs, outputs].concat());
    if are_multiples(&sorted, strata, [1e-4, if_all]) || (!outputs.is_empty() && in_parts()) {
        return DuplicateRows::Multiplied;
    }
    let of_all = patterns(sorted);
    let of_inputs = if outputs.is_empty() { &of_all } else { &patterns(rows.sorted(inputs)) };
    // Outputs have no near rows, so without labels little tells a coincidence from a duplicate.
    let one_in = if outputs.is_empty() || rows.roles.class_of.is_some() { 100 } else { 4 };
    let fewest = (rows.rows.len() / one_in).max(5);
    if rows.lack_near_rows(of_inputs, inputs, fewest) || rows.agree_too_often(&of_all) {
        return DuplicateRows::Likely;
    }
    DuplicateRows::ByChance
}

impl AuditedRows<'_> {
    /// A sum, so that some columns' part can be taken out.
    fn hash(&self, row: u32, columns: &[usize]) -> u64 {
        let cell =
            |&at: &usize| mix(mix(0, at as u64), self.table.columns[at].identity(row as usize));
        columns.iter().map(cell).fold(0, u64::wrapping_add)
    }

    fn sorted(&self, columns: &[usize]) -> Vec<HashedRow> {
        let keyed = |&row: &u32| (self.hash(row, columns), self.roles.stratum(row) as u32, row);
        let mut sorted: Vec<_> = self.rows.par_iter().map(keyed).collect();
        sorted.par_sort_unstable();
        sorted
    }

    /// Whether two groups, or two strata, are of the very same size.
    fn has_quotas(&self) -> bool {
        let mut strata = vec![0; self.roles.strata()];
        self.rows.iter().for_each(|&row| strata[self.roles.stratum(row)] += 1);
        let groups =
            strata.chunks(self.roles.per_group()).map(|sizes| sizes.iter().sum()).collect();
        [groups, strata].into_iter().any(|mut sizes: Vec<usize>| {
            sizes.sort_unstable();
            sizes.windows(2).any(|pair| pair[0] == pair[1] && pair[0] > 0)
        })
    }

    /// Whether at least the `fewest` rows equal one that has no other row nearby. By chance alone, a
    /// row's only companion is far more often near it than equal to it.
    fn lack_near_rows(&self, patterns: &[Pattern], columns: &[usize], fewest: usize) -> bool {
        if patterns.len() < FEWEST_PATTERNS || self.rows.len() - patterns.len() < fewest {
            return false;
        }
        let (mut near, mut expected) = (vec![0; patterns.len()], 0.0_f64);
        let count = if columns.len() > 1 { columns.len().min(MOST_BLOCKS) } else { 0 };
        for at in 0..count {
            let block = &columns[at * columns.len() / count..(at + 1) * columns.len() / count];
            let parts: Vec<u64> =
                patterns.par_iter().map(|pattern| self.hash(pattern.row, block)).collect();
            let pairs = |rows: usize| rows as f64 * (rows as f64 - 1.0);
            let rows_in = |run: &[(u64, usize)]| run.iter().map(|&(_, at)| patterns[at].rows).sum();
            let equal = by_key(parts.iter().copied());
            let agreeing = equal.chunk_by(|a, b| a.0 == b.0).map(|run| pairs(rows_in(run)));
            let probability = agreeing.sum::<f64>() / pairs(self.rows.len());
            let rest = |(pattern, part): (&Pattern, u64)| pattern.hash.wrapping_sub(part);
            let rests = by_key(patterns.iter().zip(parts).map(rest));
            let runs = rests.chunk_by(|a, b| a.0 == b.0);
            if probability < FINE {
                expected =
                    expected.max(probability * runs.map(|run| pairs(run.len()) / 2.0).sum::<f64>());
            } else {
                runs.for_each(|run| run.iter().for_each(|&(_, at)| near[at] += run.len() - 1));
            }
        }
        let (mut duplicates, mut mixed, mut paired) = (0, 0, 0);
        for (pattern, near) in patterns.iter().zip(near) {
            match (near, pattern.is_mixed) {
                (0, false) => duplicates += pattern.rows - 1,
                (0, true) => mixed += pattern.rows,
                (1, _) => paired += 1,
                _ => {}
            }
        }
        duplicates
            >= fewest.max(10 * (mixed + expected as usize) + paired / 4 + 2 * usize::isqrt(paired))
    }

    /// Whether, for every label, most rows equal another and agree with it in group and label. People
    /// who are alike by chance may agree on a common label, but seldom on a rare one.
    fn agree_too_often(&self, patterns: &[Pattern]) -> bool {
        let mut surplus = vec![0_i64; self.roles.classes];
        for class in self.rows.iter().filter_map(|&row| self.roles.class(row)) {
            surplus[class] -= 1;
        }
        for pattern in patterns.iter().filter(|pattern| !pattern.is_mixed) {
            if let Some(class) = self.roles.class(pattern.row) {
                surplus[class] += 2 * (pattern.rows as i64 - 1);
            }
        }
        self.roles.class_of.is_some()
            && patterns.len() >= FEWEST_PATTERNS
            && surplus.iter().all(|&surplus| surplus > 0)
    }
}

fn patterns(sorted: Vec<HashedRow>) -> Vec<Pattern> {
    let pattern = |run: &[HashedRow]| {
        let is_mixed = run[0].1 != run[run.len() - 1].1;
        Pattern { hash: run[0].0, row: run[0].2, rows: run.len(), is_mixed }
    };
    sorted.chunk_by(|a, b| a.0 == b.0).map(pattern).collect()
}

/// Whether too many of the rows' counts, of which there must be more than the `fewest`, are multiples
/// of one number. Whatever its mean, a Poisson count above 0 is a multiple of r with a probability of
/// at most 1/√(2r). `alarm` has the p-values that decide it when some counts are, and when all are.
fn are_multiples(sorted: &[HashedRow], fewest: usize, alarm: [f64; 2]) -> bool {
    let mut times = HashMap::<usize, u64>::default();
    for run in sorted.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        *times.entry(run.len()).or_default() += 1;
    }
    let all: u64 = times.values().sum();
    let commonest =
        times.iter().max_by_key(|&(&count, &patterns)| (patterns, count)).map(|own| *own.0);
    all > fewest as u64
        && (2..=100).chain(commonest.filter(|&count| count > 100)).any(|factor| {
            let hits: u64 = times.iter().filter(|own| own.0 % factor == 0).map(|own| own.1).sum();
            let probability = Binomial::new(1.0 / (2.0 * factor as f64).sqrt(), all);
            hits > 0
                && probability.is_ok_and(|of| of.sf(hits - 1) < alarm[usize::from(hits == all)])
        })
}

/// Each key with its place, sorted.
fn by_key(keys: impl Iterator<Item = u64>) -> Vec<(u64, usize)> {
    let mut sorted: Vec<_> = keys.zip(0..).collect();
    sorted.par_sort_unstable();
    sorted
}
