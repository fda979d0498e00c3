//! The rows that a fit holds, and their weights.

use std::borrow::Cow;

use super::drawn::Rung;
use super::large::Large;
use super::whole::Whole;
use crate::problem::strata::{RowRoles, Rows, Size};

/// Sorting more rows by their features would show in the time and memory of a fit.
const MOST_SORTED_CELLS: usize = 1 << 16;

/// A small table is put in one form: sorted by its features, with equal rows as one that has their
/// weight. Its model then depends on neither the rows' order nor on whether they are repeated or
/// counted. In a larger table these change the start and the rounding, as another seed would. Of a
/// large one, only a sample is held.
pub(crate) struct Sample<'a> {
    /// The training rows of the table at hand, ascending.
    pub all: Rows<'a>,
    pub whole: &'a dyn Whole,
    pub large: Option<&'a Large>,
    rung: Option<Rung<'a>>,
    rows: Cow<'a, [u32]>,
    /// By row of the table, if rows were merged; and `None` within if each weighs 1.
    merged_weights: Option<Option<Vec<f64>>>,
}

impl<'a> Sample<'a> {
    /// A guide's folds need the rows as they are, so they are merged only if they `may_merge`.
    pub fn new(
        (all, whole): (Rows<'a>, &'a dyn Whole),
        large: Option<&'a Large>,
        may_merge: bool,
    ) -> Self {
        let rung = large.map(Large::largest);
        let sample = Self { all, whole, large, rung, rows: all.rows.into(), merged_weights: None };
        let (shape, Rows { source, roles, rows: all }) = (all.source.shape(), all);
        let is_small = all.len() * (shape.dense + shape.levels.len()) <= MOST_SORTED_CELLS;
        if !may_merge || !is_small || large.is_some() {
            return sample;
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
        Self { rows: rows.into(), merged_weights: Some(is_weighted.then_some(weights)), ..sample }
    }

    pub fn held(&self) -> Rows<'_> {
        let weights = self.merged_weights.as_ref().map_or(self.all.roles.weights, Option::as_deref);
        let own =
            Rows { rows: &self.rows, roles: RowRoles { weights, ..self.all.roles }, ..self.all };
        self.rung.as_ref().map_or(own, Rung::view)
    }

    /// Of a large table, the rows that are held, each standing for itself alone.
    pub fn drawn(&self) -> Option<Rows<'_>> {
        self.rung.as_ref().map(Rung::as_given)
    }

    /// Of all the training rows, by stratum.
    pub fn sizes(&self) -> Vec<Size> {
        self.large.map_or_else(|| self.all.roles.sizes(self.all.rows), |large| large.sizes.clone())
    }

    /// The number of all the training rows.
    pub fn count(&self) -> usize {
        self.large.map_or(self.all.rows.len(), Large::rows)
    }
}
