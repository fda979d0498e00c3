//! A spreadsheet's last row of totals, which is no row of data.

use super::{CellValue, Column, RawCell, Table, fold};
use crate::diagnostic::Result;

const LABELS: [&str; 4] = ["total", "totals", "sum", "grand total"];
/// Only the sums of so many columns are carried from block to block.
const CARRIED: usize = 64;

/// The sums of the columns in a file's earlier blocks.
#[derive(Default)]
pub(crate) struct ColumnSums(Vec<f64>);

fn sum(column: &Column, rows: std::ops::Range<usize>) -> f64 {
    let value = |text| {
        if let CellValue::Number(number) = CellValue::of(text, column.notation) {
            number
        } else {
            0.0
        }
    };
    let entries = Vec::from_iter(column.entries().map(value));
    let number = |row| match column.cell(row) {
        RawCell::Number(number) => number,
        RawCell::Entry(entry) => entries[entry as usize],
    };
    rows.map(number).sum()
}

impl ColumnSums {
    pub(super) fn add(&mut self, block: &Table) {
        self.0.resize(block.columns.len().min(CARRIED), 0.0);
        self.0
            .iter_mut()
            .zip(&block.columns)
            .for_each(|(own, column)| *own += sum(column, 0..block.rows()));
    }

    /// Refuses a last row that is labelled as a total and holds the sum of a column above it.
    pub fn refuse(&self, table: &Table) -> Result<()> {
        let Some(last) = table.rows().checked_sub(1).filter(|&last| last > 1 || !self.0.is_empty())
        else {
            return Ok(());
        };
        let is_label =
            |column: &Column| LABELS.contains(&fold(&column.text(last)).trim_end_matches(':'));
        let is_sum = |(at, column): (usize, &Column)| {
            let above = self.0.get(at).unwrap_or(&0.0) + sum(column, 0..last);
            above != 0.0 && (above - sum(column, last..last + 1)).abs() <= 1e-6 * above.abs()
        };
        match table.columns.iter().position(is_label) {
            Some(at) if table.columns.iter().enumerate().any(is_sum) => {
                Err(table.cell_error(last, at, "labels a row of totals; remove that row".into()))
            }
            _ => Ok(()),
        }
    }
}
