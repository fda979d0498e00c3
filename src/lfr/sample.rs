//! The rows that a backend gets, and their weights.

use std::borrow::Cow;

use crate::data::Dataset;
use crate::data::FeatureSource;
use crate::problem::strata::RowRoles;

/// Sorting more rows by their features would show in the time and memory of a fit.
const MOST_SORTED_CELLS: usize = 1 << 16;

/// A small table is put in one form: sorted by its features, with equal rows as one that has their
/// weight. Its model then depends on neither the rows' order nor on whether they are repeated or
/// counted. In a larger table these change the start and the rounding, as another seed would.
pub(crate) struct Sample<'a> {
    /// The training rows, ascending.
    pub all: &'a [u32],
    pub rows: Cow<'a, [u32]>,
    roles: RowRoles<'a>,
    /// By row of the table, if rows were merged.
    merged_weights: Option<Vec<f64>>,
}

impl<'a> Sample<'a> {
    /// The rows as they are. A guide's folds need them so.
    pub fn unmerged(dataset: &'a Dataset<'a>, all: &'a [u32]) -> Self {
        Self { all, rows: all.into(), roles: dataset.by_row(), merged_weights: None }
    }

    pub fn new(source: &dyn FeatureSource, dataset: &'a Dataset<'a>, all: &'a [u32]) -> Self {
        let (shape, roles) = (source.shape(), dataset.by_row());
        if all.len() * (shape.dense + shape.levels.len()) > MOST_SORTED_CELLS {
            return Self::unmerged(dataset, all);
        }
        let features = source.encode(all);
        let key = |&index: &usize| {
            (roles.stratum(all[index]), features.code_row(index), features.dense_row(index))
        };
        let mut order: Vec<usize> = (0..all.len()).collect();
        order.sort_by(|a, b| key(a).partial_cmp(&key(b)).expect("features are finite"));
        let (mut rows, mut weights) = (Vec::new(), vec![0.0; roles.group_of.len()]);
        for equal in order.chunk_by(|a, b| key(a) == key(b)) {
            let row = all[equal[0]];
            weights[row as usize] = equal.iter().map(|&index| roles.weight(all[index])).sum();
            rows.push(row);
        }
        let is_weighted = rows.iter().any(|&row| weights[row as usize] != 1.0);
        let roles = RowRoles { weights: None, ..roles };
        Self { all, rows: rows.into(), roles, merged_weights: is_weighted.then_some(weights) }
    }

    pub fn roles(&self) -> RowRoles<'_> {
        RowRoles { weights: self.merged_weights.as_deref().or(self.roles.weights), ..self.roles }
    }
}
