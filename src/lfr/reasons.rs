//! The columns that most lowered each row's score. `docs/lfr.md` has the method and its limits.

use rayon::prelude::*;

use super::LfrModel;
use super::apply::{RowResult, Scorer};
use crate::Result;
use crate::data::{FeatureSource, Features};
use crate::diagnostic::{Notices, bail};
use crate::io::Table;
use crate::problem::moments::block_rows;
use crate::problem::variant::Mode;

/// A smaller change is rounding.
const NO_CHANGE: f64 = 1e-12;

/// How much higher a row would stand: in its score, and in its nearness to a better code.
type Rise = [f64; 2];

impl LfrModel {
    /// For each row, up to `most` columns that lowered its score, the one that did so most first.
    ///
    /// A column lowered a score by how much higher that would be, on average, if the row had another
    /// training row's value there and were otherwise the same. A model that reads the group can
    /// name it too.
    pub fn reasons(&self, table: &Table, most: usize) -> Result<Vec<Vec<String>>> {
        let encoder = self.space.encoder();
        let mut names: Vec<String> = encoder.columns().into_iter().map(String::from).collect();
        names.extend(self.reads_group().then(|| self.sensitive_columns().join(" & ")));
        if self.labels().is_none() {
            bail!(Usage, [reasons] " needs a model that scores one positive label");
        } else if !(1..=names.len()).contains(&most) {
            bail!(Usage, [reasons] " must be from 1 to the model's " (names.len()) " columns");
        }
        let (located, groups) = self.ready(table, &mut Notices::default())?;
        let typical = encoder.typical_values();
        let of_block = |rows: &[u32]| {
            let groups = rows.iter().filter_map(|&row| groups.get(row as usize).copied());
            let rises =
                self.rises(&located.encoded.encode(rows), &Vec::from_iter(groups), &typical);
            let names = &names;
            (0..rows.len()).map(move |row| {
                let mut lowered: Vec<_> = rises.iter().map(|rises| rises[row]).zip(names).collect();
                lowered.retain(|(rise, _)| *rise > [0.0; 2]);
                lowered.sort_by(|(a, _), (b, _)| b[0].total_cmp(&a[0]).then(b[1].total_cmp(&a[1])));
                lowered.into_iter().take(most).map(|(_, name)| name.clone()).collect()
            })
        };
        let rows = Vec::from_iter(0..table.rows() as u32);
        Ok(rows.par_chunks(block_rows(names.len()).min(512)).flat_map_iter(of_block).collect())
    }

    /// By column and then by row, the mean rise over that column's `typical` values.
    fn rises(
        &self,
        rows: &Features,
        groups: &[u16],
        typical: &[Vec<(f64, f64)>],
    ) -> Vec<Vec<Rise>> {
        let mut own = Vec::new();
        self.visit(rows, groups, |row| own.push((row.score, self.lead(&row, row.score))));
        let add = |rises: &mut [Rise], rows: &Features, groups: &[u16], share: f64| {
            self.visit(rows, groups, |row| {
                let ((score, lead), rise) = (own[row.row as usize], &mut rises[row.row as usize]);
                rise[0] += share * (row.score - score);
                rise[1] += share * (self.lead(&row, score) - lead);
            });
        };
        let mut all = vec![vec![[0.0; 2]; rows.rows]; typical.len()];
        for (column, (rises, values)) in all.iter_mut().zip(typical).enumerate() {
            let mut changed = rows.clone();
            for &(value, share) in values {
                self.space.encoder().overwrite(&mut changed, column, value);
                add(rises, &changed, groups, share);
            }
        }
        if self.reads_group() {
            let (mut rises, count) = (vec![[0.0; 2]; rows.rows], self.groups.len());
            for group in 0..count as u16 {
                add(&mut rises, rows, &vec![group; rows.rows], 1.0 / count as f64);
            }
            all.push(rises);
        }
        let sums = all.iter_mut().flatten().flatten();
        sums.filter(|sum| sum.abs() < NO_CHANGE).for_each(|sum| *sum = 0.0);
        all
    }

    fn visit(&self, encoded: &Features, groups: &[u16], visit: impl FnMut(RowResult<'_>)) {
        let embedded = self.metric().map(|metric| Features::from_dense(&metric.embed(encoded)));
        let rows = Vec::from_iter(0..encoded.rows as u32);
        Scorer::new(self, embedded.as_ref().unwrap_or(encoded), groups).each(&rows, visit);
    }

    /// A code's score moves in steps, so between them this tells how near the next one is: the lead
    /// of the nearest code that scores above `score` over the nearest that does not.
    fn lead(&self, row: &RowResult<'_>, score: f64) -> f64 {
        let nearest = |is_better: bool| {
            let codes = row.distances.iter().zip(&self.scores);
            codes.filter(|code| (*code.1 > score) == is_better).map(|code| *code.0).reduce(f64::min)
        };
        match (self.settings.mode, nearest(false), nearest(true)) {
            (Mode::Code, Some(other), Some(better)) => other - better,
            _ => 0.0,
        }
    }
}
