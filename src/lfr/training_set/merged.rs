//! Puts a small table in one form: sorted by its features, with equal rows as one that has their weight.
//!
//! Its model then depends on neither the rows' order nor on whether they are repeated or counted. In a
//! larger table these change the start and the rounding, as another seed would.

use crate::problem::strata::{RowRoles, Rows};

/// Sorting a larger table by its features would show in the time and memory of a fit.
const MOST_SORTED_CELLS: usize = 1 << 16;

pub(super) struct MergedRows {
    rows: Vec<u32>,
    /// By row of the table, unless each weighs 1.
    weights: Option<Vec<f64>>,
}

impl MergedRows {
    /// `None` if the table is not small.
    pub fn of(Rows { source, roles, rows: all }: Rows<'_>) -> Option<Self> {
        let shape = source.shape();
        if all.len() * shape.columns() > MOST_SORTED_CELLS {
            return None;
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
        Some(Self { rows, weights: is_weighted.then_some(weights) })
    }

    pub fn in_place_of<'a>(&'a self, all: Rows<'a>) -> Rows<'a> {
        let roles = RowRoles { weights: self.weights.as_deref(), ..all.roles };
        Rows { rows: &self.rows, roles, ..all }
    }
}
