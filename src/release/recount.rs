//! The guarantee, counted on the released rows themselves: the largest total-variation distance between two
//! groups' shares of the distinct rows. No function of those rows has a larger gap.

use foldhash::HashMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// How much of their weight each two groups have on the same released rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Overlaps {
    /// Each group's weight in the whole table.
    totals: Vec<f64>,
    /// For each pair, Σ min(a · B, b · A) over the distinct rows, where a and b are its weights there
    /// and A and B its totals. That is exact for counts.
    shared: Vec<f64>,
}

/// A row: which of the distinct rows it is released as, its group and its weight.
type ReleasedRow = (u32, u16, f64);

impl Overlaps {
    /// The rows may be a part of those that the totals are of.
    pub fn count(totals: Vec<f64>, mut rows: Vec<ReleasedRow>) -> Self {
        rows.par_sort_by_key(|&(distinct, group, _)| (distinct, group));
        let (mut shared, mut present) = (vec![0.0; totals.len().pow(2)], Vec::new());
        for alike in rows.chunk_by(|a, b| a.0 == b.0) {
            present.clear();
            for own in alike.chunk_by(|a, b| a.1 == b.1) {
                let (group, weight) =
                    (usize::from(own[0].1), own.iter().map(|row| row.2).sum::<f64>());
                for &(other, theirs) in &present {
                    shared[group * totals.len() + other] +=
                        f64::min(weight * totals[other], theirs * totals[group]);
                }
                present.push((group, weight));
            }
        }
        Self { totals, shared }
    }

    /// Rows of two parts count as different, even if they are equal. That can only overstate the distance.
    pub fn merge(&mut self, other: &Self) {
        self.shared.iter_mut().zip(&other.shared).for_each(|(own, more)| *own += more);
    }

    /// `None` unless two groups have rows.
    pub fn distance(&self) -> Option<f64> {
        let (totals, count) = (&self.totals, self.totals.len());
        let pairs = (0..count).flat_map(|group| (0..group).map(move |other| (group, other)));
        let distances = pairs.filter_map(|(group, other)| {
            let whole = totals[group] * totals[other];
            (whole > 0.0).then(|| (whole - self.shared[group * count + other]).max(0.0) / whole)
        });
        distances.reduce(f64::max)
    }
}

/// Numbers the distinct ones among some rows, column by column.
pub(crate) struct DistinctRows {
    pub of_row: Vec<u32>,
    pub count: usize,
}

impl DistinctRows {
    pub fn new(rows: usize) -> Self {
        Self { of_row: vec![0; rows], count: rows.min(1) }
    }

    /// Parts the rows that differ in one more column.
    pub fn split_by<Cell: Eq + std::hash::Hash>(&mut self, cell: impl Fn(usize) -> Cell) {
        if self.count == self.of_row.len() {
            return;
        }
        let mut numbers = HashMap::with_capacity_and_hasher(self.count, Default::default());
        for (row, number) in self.of_row.iter_mut().enumerate() {
            let next = numbers.len() as u32;
            *number = *numbers.entry((*number, cell(row))).or_insert(next);
        }
        self.count = numbers.len();
    }
}
