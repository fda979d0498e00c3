//! Columns whose values could point to people, which a model may count but a table must not pass on.

use foldhash::HashSet;

use super::ids::Ids;
use super::training::{TrainingColumn, TrainingRows, is_list, unit};
use crate::data::cells::Cells;

/// Text with more values than this is no ordinary category, nor is text with the other at least and few
/// rows for each.
const MOST_VALUES: usize = 200;
const FEW_VALUES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Contents {
    /// Ids or row labels, one for each row.
    Ids,
    /// Names, dates, free text or many codes.
    Varied,
    /// A few whole numbers with leading zeros, which are categories and no quantities.
    Codes,
    Ordinary,
}

impl Contents {
    /// A column that the encoder would refuse for a fault of its own counts as ordinary.
    pub fn of(cells: Cells<'_>, rows: &[u32]) -> Self {
        match Ids::among(&cells, rows) {
            _ if cells.table.header.is_row_labels(cells.index) => return Self::Ids,
            Some(Ids::Unique) => return Self::Ids,
            Some(Ids::Repeated) => return Self::Ordinary,
            None => {}
        }
        let is_padded = |text: &str| {
            text.len() > 1 && text.starts_with('0') && text.bytes().all(|b| b.is_ascii_digit())
        };
        let column = TrainingColumn { cells, training: TrainingRows::plain(rows) };
        let (cells, are_numbers) = (&column.cells, column.are_numbers().ok());
        let present = || column.rows().filter(|&row| !cells.number(row).is_nan());
        let are_codes = are_numbers == Some(true) && cells.column.entries().any(is_padded);
        let is_faulty = |text: &str| unit(text).is_some() || is_list(text);
        let is_text = are_numbers == Some(false)
            && !present().take(20).all(|row| is_faulty(&cells.column.text(row)));
        if !(is_text || are_codes) {
            return Self::Ordinary;
        }
        let mut values = HashSet::default();
        let is_many = present()
            .any(|row| values.insert(cells.column.identity(row)) && values.len() > MOST_VALUES);
        match is_many
            || (values.len() >= FEW_VALUES && values.len().pow(2) >= 4 * present().count())
        {
            true => Self::Varied,
            false if are_codes => Self::Codes,
            false => Self::Ordinary,
        }
    }
}
