//! The columns that did most for the decision that each row got. `docs/lfr.md` has the method and its
//! limits.

use foldhash::HashMap;
use rayon::prelude::*;

use super::apply::RowResult;
use super::what_if::{ChangeReach, WhatIf};
use crate::data::FeatureSource;
use crate::diagnostic::{Notices, Result, bail};
use crate::io::Table;
use crate::lfr::LfrModel;
use crate::problem::variant::Mode;
use crate::run::RunOptions;

/// A smaller change is rounding.
const NO_CHANGE: f64 = 1e-12;

/// How far a row would move towards the other decision: in its score, and in its nearness to a code on
/// that side.
type Shift = [f64; 2];

/// A column that moved a row's score towards its decision.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Reason {
    /// Its name. For the group, the sensitive columns' names with ` & ` between them.
    pub column: String,
    /// The row's value there, as it was read. It is empty if the cell is.
    pub value: String,
}

impl LfrModel {
    /// The [`reasons`](Self::reasons), each with the row's value in its column.
    pub fn reasons_with_values(
        &self,
        table: &Table,
        most: usize,
        run: &RunOptions,
    ) -> Result<Vec<Vec<Reason>>> {
        let (reasons, columns) = (self.reasons(table, most, run)?, self.columns());
        // The elements of a list that is missing in every row have no columns.
        let find = |name: &str| table.find_first(name, &[]).ok().map(|at| &table.columns[at]);
        let of_column: HashMap<_, _> = columns.iter().map(|&name| (name, [find(name)])).collect();
        let of_group = Vec::from_iter(self.sensitive_columns().iter().map(|name| find(name)));
        let reason = |row: usize, column: String| {
            let sources = of_column.get(&*column).map_or(&of_group[..], |own| own);
            let cells = sources.iter().map(|own| own.map(|own| own.text(row)).unwrap_or_default());
            let value = Vec::from_iter(cells).join(" & ");
            Reason { column, value }
        };
        let of_row = |(row, names): (usize, Vec<String>)| {
            names.into_iter().map(|own| reason(row, own)).collect()
        };
        Ok(reasons.into_par_iter().enumerate().map(of_row).collect())
    }

    /// For each row, up to `most` columns that moved its score towards the decision that it got, the
    /// one that did so most first. Of `run`, only the stop flag counts.
    ///
    /// A column did so by how much nearer the score would be to the other decision, on average, if the
    /// row had another training row's value there and were otherwise the same. A model that reads the
    /// group can name it too.
    pub fn reasons(
        &self,
        table: &Table,
        most: usize,
        run: &RunOptions,
    ) -> Result<Vec<Vec<String>>> {
        let names = self.inputs();
        if self.labels().is_none() {
            bail!(Usage, [reasons] " needs a model that scores one positive label");
        } else if !(1..=names.len()).contains(&most) {
            bail!(Usage, [reasons] " must be from 1 to the model's " (names.len()) " columns");
        }
        let (located, groups) = self.ready(table, &mut Notices::default())?;
        let typical = self.schema.space.encoder().typical_values();
        let of_block = |rows: &[u32]| -> Vec<Vec<String>> {
            let groups = rows.iter().filter_map(|&row| groups.get(row as usize).copied());
            let ask = |block: &mut WhatIf<'_>| self.shifts(block, &typical, run);
            let shifts = self.what_if(&located.encoded.encode(rows), &Vec::from_iter(groups), ask);
            let of_row = |row: usize| {
                let mut moved = Vec::from_iter(shifts.iter().map(|own| own[row]).zip(&names));
                moved.retain(|(shift, _)| *shift > [0.0; 2]);
                moved.sort_by(|(a, _), (b, _)| b[0].total_cmp(&a[0]).then(b[1].total_cmp(&a[1])));
                moved.into_iter().take(most).map(|(_, name)| name.clone()).collect()
            };
            (0..rows.len()).map(of_row).collect()
        };
        let rows = Vec::from_iter(0..table.rows() as u32);
        let blocks =
            rows.par_chunks(rows.len().div_ceil(rayon::current_num_threads()).clamp(1, 512));
        let reasons = blocks.filter(|_| !run.interrupted()).flat_map_iter(of_block).collect();
        if run.interrupted() {
            bail!(Interrupted, "the search for reasons was stopped");
        }
        Ok(reasons)
    }

    /// By column and then by row, the mean shift over that column's `typical` values.
    fn shifts(
        &self,
        block: &mut WhatIf<'_>,
        typical: &[Vec<(f64, f64)>],
        run: &RunOptions,
    ) -> Vec<Vec<Shift>> {
        let mut own = Vec::new();
        block.unchanged(|row| own.push((row.score, self.lead(&row, row.score))));
        let add = |shifts: &mut [Shift], share: f64, row: RowResult<'_>| {
            let ((score, lead), shift) = (own[row.row as usize], &mut shifts[row.row as usize]);
            shift[0] += share * self.away_from(score) * (row.score - score);
            shift[1] += share * (self.lead(&row, score) - lead);
        };
        let mut all = Vec::new();
        let columns = self.schema.space.encoder().patchers().zip(typical);
        for (patcher, values) in columns.take_while(|_| !run.interrupted()) {
            let patches = Vec::from_iter(values.iter().map(|value| patcher(value.0, own.len())));
            let mut shifts = vec![[0.0; 2]; own.len()];
            let visit = |at: usize, row: RowResult<'_>| add(&mut shifts, values[at].1, row);
            block.patched(&patches, ChangeReach::All, visit);
            all.push(shifts);
        }
        if self.reads_group() {
            let (mut shifts, count) = (vec![[0.0; 2]; own.len()], self.schema.groups.len());
            for group in 0..count as u16 {
                let groups = vec![group; own.len()];
                block.in_groups(&groups, |row| add(&mut shifts, 1.0 / count as f64, row));
            }
            all.push(shifts);
        }
        let sums = all.iter_mut().flatten().flatten();
        sums.filter(|sum| sum.abs() < NO_CHANGE).for_each(|sum| *sum = 0.0);
        all
    }

    /// 1 if the other decision lies above this score, and −1 if below.
    fn away_from(&self, score: f64) -> f64 {
        if score >= self.settings.threshold { -1.0 } else { 1.0 }
    }

    /// A code's score moves in steps, so between them this tells how near the next one is: the lead
    /// of the nearest code beyond `score`, towards the other decision, over the nearest that is not.
    fn lead(&self, row: &RowResult<'_>, score: f64) -> f64 {
        let nearest = |is_beyond: bool| {
            let is_kind = |own: f64| (self.away_from(score) * (own - score) > 0.0) == is_beyond;
            let codes = row.distances.iter().zip(&self.parameters.scores);
            codes.filter(|code| is_kind(*code.1)).map(|code| *code.0).reduce(f64::min)
        };
        match (self.settings.mode(), nearest(false), nearest(true)) {
            (Mode::Code, Some(other), Some(beyond)) => other - beyond,
            _ => 0.0,
        }
    }
}
