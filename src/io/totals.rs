//! A spreadsheet's last row of totals, which is no row of data.

use std::cell::LazyCell;
use std::ops::Range;

use super::{CellValue, Column, RawCell, Table, fold};
use crate::diagnostic::Result;

const LABELS: [&str; 4] = ["total", "totals", "sum", "grand total"];
/// Only the sums of so many columns are carried from block to block.
const CARRIED: usize = 64;

/// The sums of the columns in a table's earlier blocks.
#[derive(Default)]
pub(crate) struct ColumnSums {
    all: Vec<f64>,
    /// Only of the part that the last block ended in. The next block begins in that part.
    part: Vec<f64>,
}

/// Sums any rows of a column. A cell that is no number counts as 0.
fn summer(column: &Column) -> impl Fn(Range<usize>) -> f64 {
    let value = |text| match CellValue::of(text, column.notation) {
        CellValue::Number(number) => number,
        _ => 0.0,
    };
    let entries = Vec::from_iter(column.entries().map(value));
    move |rows| {
        let number = |row| match column.cell(row) {
            RawCell::Number(number) => number,
            RawCell::Entry(entry) => entries[entry as usize],
        };
        rows.map(number).sum()
    }
}

impl ColumnSums {
    pub(super) fn add(&mut self, block: &Table) {
        let parts = block.rows_of_parts();
        let start = parts.last().map_or(0, |rows| rows.start);
        if parts.len() > 1 {
            self.part.clear();
        }
        self.all.resize(block.columns.len().min(CARRIED), 0.0);
        self.part.resize(self.all.len(), 0.0);
        for ((all, part), column) in self.all.iter_mut().zip(&mut self.part).zip(&block.columns) {
            let sum = summer(column);
            let in_last_part = sum(start..block.rows());
            *all += sum(0..start) + in_last_part;
            *part += in_last_part;
        }
    }

    /// Refuses a last row, of the table or of one of its parts, that is labelled as a total and holds
    /// the sum of a column above it. Nothing is summed unless a last row has such a label.
    pub fn refuse(&self, table: &Table) -> Result<()> {
        let summers = LazyCell::new(|| Vec::from_iter(table.columns.iter().map(summer)));
        let refuse = |mut rows: Range<usize>, carried: &[f64]| {
            let Some(last) = rows.next_back() else { return Ok(()) };
            let is_label =
                |column: &Column| LABELS.contains(&fold(&column.text(last)).trim_end_matches(':'));
            let is_sum = |at: usize| {
                let above = carried.get(at).unwrap_or(&0.0) + summers[at](rows.clone());
                above != 0.0 && (above - summers[at](last..last + 1)).abs() <= 1e-6 * above.abs()
            };
            if (rows.len() > 1 || !carried.is_empty())
                && let Some(at) = table.columns.iter().position(is_label)
                && (0..table.columns.len()).any(is_sum)
            {
                let problem = "labels a row of totals; remove that row";
                return Err(table.cell_error(last, at, problem.into()));
            }
            Ok(())
        };
        for (index, rows) in table.rows_of_parts().into_iter().enumerate() {
            refuse(rows, if index == 0 { &self.part } else { &[] })?;
        }
        refuse(0..table.rows(), &self.all)
    }
}

impl Table {
    /// Refuses a last row of totals in a table that was built in memory and has all the rows.
    #[doc(hidden)]
    pub fn refuse_totals(&self) -> Result<()> {
        // A table with a name is a file, which its reader checks, or a shard or sample of a frame.
        if self.name.is_some() { Ok(()) } else { ColumnSums::default().refuse(self) }
    }
}
