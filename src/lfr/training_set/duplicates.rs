//! Rows with equal features, and what they say of how many people a table holds.

use foldhash::HashMap;
use rayon::prelude::*;

use crate::problem::moments::block_rows;
use crate::problem::strata::Rows;
use crate::provenance::fingerprint::mix_in;
use crate::provenance::hash_sort::sorted_by_hash;

pub(crate) struct Duplicates {
    /// By place among the rows: the place of the first row that it may be a duplicate of, or its own. Rows
    /// with equal features are taken for different people if they are not all of one stratum. Where
    /// ids name the people, it is their first row.
    pub originals: Vec<u32>,
    pub kind: Duplication,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Duplication {
    /// Each row is one observation.
    Sample,
    /// Many rows are duplicates. All of them are worth this share of as many independent ones.
    Repeated(f64),
    /// Each row's weight is the whole count of one stratum among people with the same features.
    Counts,
}

impl Duplicates {
    pub fn find(Rows { source, roles, rows }: Rows<'_>) -> Self {
        if roles.people.is_some() {
            let mut firsts = HashMap::default();
            let first = |(&row, at): (&u32, u32)| *firsts.entry(roles.person(row)).or_insert(at);
            let originals = rows.iter().zip(0..).map(first).collect();
            return Self { originals, kind: Duplication::Sample };
        }
        let block = block_rows(source.shape().columns());
        let of_block = |(index, rows): (usize, &[u32])| {
            let mut hashes = vec![0; rows.len()];
            mix_in(&mut hashes, &source.encode(rows), f64::to_bits);
            let key = |((hash, &row), at)| (hash, roles.stratum(row) as u32, at);
            hashes.into_iter().zip(rows).zip((index * block) as u32..).map(key).collect()
        };
        let parts = rows.par_chunks(block).enumerate().map(of_block).collect();
        let sorted: Vec<(u64, u32, u32)> = sorted_by_hash(parts, |key: &(u64, u32, u32)| key.0);

        let mut originals = Vec::from_iter(0..rows.len() as u32);
        for cell in sorted.chunk_by(|a, b| a.0 == b.0) {
            if cell[0].1 == cell[cell.len() - 1].1 {
                cell.iter().for_each(|row| originals[row.2 as usize] = cell[0].2);
            }
        }
        let runs = sorted.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1));
        let cells: Vec<_> = runs.map(|run| (run[0].0, run[0].1, run.len())).collect();
        Self { originals, kind: Duplication::of(&cells, roles.weights.is_some()) }
    }
}

impl Duplication {
    /// From the sorted hashes of all rows, or of all that have some of the hashes. Each comes with a
    /// stratum and its rows there.
    pub fn of(cells: &[(u64, u32, usize)], is_weighted: bool) -> Self {
        let (mut rows, mut distinct, mut repeated, mut mixed, mut squares) = (0, 0, 0, 0, 0.0);
        for strata in cells.chunk_by(|a, b| a.0 == b.0) {
            let count: usize = strata.iter().map(|cell| cell.2).sum();
            (rows, distinct) = (rows + count, distinct + 1);
            if strata.len() == 1 {
                repeated += if count > 1 { count } else { 0 };
                squares += (count as f64).powi(2);
            } else {
                mixed += count;
                squares += count as f64;
            }
        }
        if is_weighted && rows > 0 && rows == cells.len() && 4 * distinct <= 3 * rows {
            Self::Counts
        } else if 4 * repeated > rows && repeated > 2 * mixed {
            // Where people are alike by chance, they often differ in their group or label.
            Self::Repeated(rows as f64 / squares)
        } else {
            Self::Sample
        }
    }
}
