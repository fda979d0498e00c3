//! Whether the rows are as many people as they seem. `docs/certificate.md` has the reasoning.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use rand::RngExt;
use rayon::prelude::*;
use statrs::distribution::{Binomial, DiscreteCDF};

use super::sampling::Draw;
use crate::Result;
use crate::data::Dataset;
use crate::diagnostic::{Notices, message};
use crate::io::{Column, quoted};
use crate::run::fingerprint::mix;

/// Rows are *near* if they differ only within one of so many runs of columns.
const MOST_BLOCKS: usize = 8;
/// Where two rows agree less often than this, as in a measurement, a difference does not make them
/// near. It only tells how many twins to expect.
const FINE: f64 = 0.02;

/// One of each person's `rows`, drawn at random, since the first or the last may not be typical.
pub(super) fn one_row_each(
    dataset: &Dataset<'_>,
    rows: &[u32],
    (id, seed): (&str, u64),
    notices: &mut Notices,
) -> Result<Vec<u32>> {
    let cells = dataset.columns.get(id).map_err(|error| error.within(message!([person_id])))?;
    let (people, mut random) = (cells.classes(notices).1, Draw::People.stream(seed));
    let mut chosen = HashMap::<u32, (u32, u32)>::default();
    for &row in rows {
        let lacking = || cells.error(row as usize, "is a missing id; every row needs one");
        let (seen, kept) = chosen.entry(people[row as usize].ok_or_else(lacking)?).or_default();
        *seen += 1;
        *kept = if random.random_range(0..*seen) == 0 { row } else { *kept };
    }
    let mut kept: Vec<u32> = chosen.into_values().map(|(_, row)| row).collect();
    kept.sort_unstable();
    if kept.len() < rows.len() {
        let (all, people, id) = (rows.len(), kept.len(), quoted(cells.name));
        notices.push(format!(
            "the {all} rows are {people} people by {id}, and each counts by one row drawn at random"
        ));
    }
    Ok(kept)
}

/// Whether anyone has a row among each of two sets.
pub(super) fn any_in_both(
    dataset: &Dataset<'_>,
    id: &str,
    one: &[u32],
    other: &[u32],
) -> Result<bool> {
    let people = dataset.columns.get(id)?.classes(&mut Notices::default()).1;
    let known: HashSet<u32> = one.iter().filter_map(|&row| people[row as usize]).collect();
    Ok(other.iter().filter_map(|&row| people[row as usize]).any(|person| known.contains(&person)))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Repeats {
    ByChance,
    /// Rows have twins where they have no other row nearby.
    Lonely,
    /// Nearly every row occurs a multiple of some number of times.
    Multiplied,
}

/// The rows that are equal in every column.
struct Kind {
    hash: u64,
    row: u32,
    rows: usize,
    /// Whether they differ in their group or label, as copies never do.
    is_mixed: bool,
}

/// `inputs` and `outputs` are places among the table's columns. Outputs follow from one another.
pub(super) fn repeats(
    dataset: &Dataset<'_>,
    rows: &[u32],
    inputs: &[usize],
    outputs: &[usize],
) -> Repeats {
    let (table, roles) = (dataset.columns.table, dataset.by_row());
    let columns: Vec<&Column> =
        inputs.iter().chain(outputs).map(|&at| &table.columns[at]).collect();
    let hash = |row: u32, within: Range<usize>| {
        let cells = within.map(|at| mix(mix(0, at as u64), columns[at].identity(row as usize)));
        cells.fold(0, u64::wrapping_add)
    };
    let keyed = |&row: &u32| (hash(row, 0..columns.len()), roles.stratum(row) as u32, row);
    let mut sorted: Vec<_> = rows.par_iter().map(keyed).collect();
    sorted.par_sort_unstable();
    if are_multiples(sorted.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).map(<[_]>::len)) {
        return Repeats::Multiplied;
    }
    let kind = |run: &[(u64, u32, u32)]| {
        let is_mixed = run[0].1 != run[run.len() - 1].1;
        Kind { hash: run[0].0, row: run[0].2, rows: run.len(), is_mixed }
    };
    let kinds: Vec<Kind> = sorted.chunk_by(|a, b| a.0 == b.0).map(kind).collect();
    let fewest = (rows.len() / 100).max(5);
    if rows.len() - kinds.len() < fewest {
        return Repeats::ByChance;
    }
    let count = inputs.len().min(MOST_BLOCKS);
    let mut blocks: Vec<_> =
        (0..count).map(|at| at * inputs.len() / count..(at + 1) * inputs.len() / count).collect();
    blocks.push(inputs.len()..columns.len());
    blocks.retain(|block| !block.is_empty() && block.len() < columns.len());
    let (mut near, mut expected) = (vec![0; kinds.len()], 0.0_f64);
    for block in blocks {
        let parts: Vec<u64> = kinds.par_iter().map(|kind| hash(kind.row, block.clone())).collect();
        let pairs = |rows: usize| rows as f64 * (rows as f64 - 1.0);
        let rows_in = |run: &[(u64, usize)]| run.iter().map(|&(_, at)| kinds[at].rows).sum();
        let equal = by_key(parts.iter().copied());
        let agreeing = equal.chunk_by(|a, b| a.0 == b.0).map(|run| pairs(rows_in(run)));
        let chance = agreeing.sum::<f64>() / pairs(rows.len());
        let rests =
            by_key(kinds.iter().zip(parts).map(|(kind, part)| kind.hash.wrapping_sub(part)));
        let runs = rests.chunk_by(|a, b| a.0 == b.0);
        if chance < FINE {
            expected = expected.max(chance * runs.map(|run| pairs(run.len()) / 2.0).sum::<f64>());
        } else {
            runs.for_each(|run| run.iter().for_each(|&(_, at)| near[at] += run.len() - 1));
        }
    }
    let (mut copies, mut mixed, mut paired) = (0, 0, 0);
    for (kind, near) in kinds.iter().zip(near) {
        match (near, kind.is_mixed) {
            (0, false) => copies += kind.rows - 1,
            (0, true) => mixed += kind.rows,
            (1, _) => paired += 1,
            _ => {}
        }
    }
    // Where chance gives a row one companion, that is far more often a near one than a twin.
    let by_chance = 10 * (mixed + expected as usize) + paired / 4 + 2 * usize::isqrt(paired);
    if copies >= fewest.max(by_chance) { Repeats::Lonely } else { Repeats::ByChance }
}

/// Each key with its place, sorted.
fn by_key(keys: impl Iterator<Item = u64>) -> Vec<(u64, usize)> {
    let mut sorted: Vec<_> = keys.zip(0..).collect();
    sorted.par_sort_unstable();
    sorted
}

/// Whatever its mean, a Poisson count above 0 is a multiple of r with a chance of at most 1/√(2r).
fn are_multiples(counts: impl Iterator<Item = usize>) -> bool {
    let mut times = HashMap::<usize, u64>::default();
    counts.for_each(|count| *times.entry(count).or_default() += 1);
    let all: u64 = times.values().sum();
    let commonest = times.iter().max_by_key(|&(&count, &kinds)| (kinds, count)).map(|own| *own.0);
    (2..=100).chain(commonest.filter(|&count| count > 100)).any(|factor| {
        let hits: u64 = times.iter().filter(|own| own.0 % factor == 0).map(|own| own.1).sum();
        let chance =
            Binomial::new(1.0 / (2.0 * factor as f64).sqrt(), all).expect("it is a chance");
        // A table of a few kinds can give no stronger sign than that all are multiples.
        hits > 0 && chance.sf(hits - 1) < if hits == all && all > 3 { 5e-3 } else { 1e-4 }
    })
}
