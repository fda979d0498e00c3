//! A table in memory.

use std::fmt;
use std::sync::Arc;

use ndarray::ArrayView2;
use rayon::prelude::*;

use super::column::Column;
use super::header::{Header, numbered};
use super::number::{Notation, Value, spell};
use super::spelling::{quoted, trim};
use crate::diagnostic::{Error, Result};
use crate::limits::{MAX_CELL_BYTES, MAX_COLUMNS, MAX_ROWS};

/// Named columns of numbers and text, stored compactly.
///
/// Read one from a file with [`Table::read`], or build one from columns. Either way the same rules
/// decide what is a number, what is missing and which spellings are one category.
///
/// ```
/// use fairmetric::Table;
///
/// let table = Table::new()
///     .with_numbers("age", [39.0, 50.0, f64::NAN])?
///     .with_text("sex", ["Male", "Female", "Female"])?;
/// assert_eq!(table.rows(), 3);
/// assert_eq!(table.text("age")?, ["39", "50", ""]);
/// # Ok::<(), fairmetric::Error>(())
/// ```
#[derive(Clone)]
pub struct Table {
    name: String,
    pub(super) header: Arc<Header>,
    pub(super) columns: Vec<Column>,
    pub(super) places: Places,
    pub(super) notices: Vec<String>,
    pub(super) skipped_rows: usize,
}

/// Where each row is in its file. Only the rows that do not follow the one before are stored.
#[derive(Clone, Debug, Default)]
pub(super) struct Places {
    /// Whether the places are lines of text rather than row numbers.
    pub are_lines: bool,
    jumps: Vec<(usize, usize)>,
}

impl Places {
    pub fn of(&self, row: usize) -> usize {
        let after = self.jumps.partition_point(|&(first, _)| first <= row);
        let (first, place) = after.checked_sub(1).map_or((0, 1), |jump| self.jumps[jump]);
        place + (row - first)
    }

    /// Records the place of a row that comes after all those recorded so far.
    #[inline]
    pub fn mark(&mut self, row: usize, place: usize) {
        if self.jumps.last().is_none_or(|&(first, start)| start + (row - first) != place) {
            self.jumps.push((row, place));
        }
    }

    pub fn append(&mut self, other: &Self, rows_before: usize, places_before: usize) {
        for (row, place) in &other.jumps {
            self.mark(rows_before + row, places_before + place);
        }
    }
}

impl Table {
    /// A table with no columns yet.
    pub fn new() -> Self {
        Self::named("the table")
    }

    /// A table of numbers whose columns are named `c1`, `c2`, …. NaN is a missing value.
    pub fn from_array(array: ArrayView2<'_, f64>) -> Result<Self> {
        check_columns(array.ncols())?;
        check_rows(array.nrows())?;
        let mut table = Self::new();
        for index in 0..array.ncols() {
            table.add(&numbered(index), Column::new(Notation::Point, false))?;
        }
        // Neighbouring columns share cache lines in a row-major array.
        const TOGETHER: usize = 8;
        table.columns.par_chunks_mut(TOGETHER).enumerate().for_each(|(group, columns)| {
            for row in array.rows() {
                for (offset, column) in columns.iter_mut().enumerate() {
                    column.push_number(row[group * TOGETHER + offset]);
                }
            }
        });
        Ok(table)
    }

    /// Adds a column of numbers. NaN is a missing value.
    pub fn with_numbers(
        mut self,
        name: impl Into<String>,
        values: impl IntoIterator<Item = f64>,
    ) -> Result<Self> {
        let mut column = Column::new(Notation::Point, false);
        values.into_iter().take(MAX_ROWS + 1).for_each(|value| column.push_number(value));
        self.add(&name.into(), column)?;
        Ok(self)
    }

    /// Adds a column of text. As in a file, cells are trimmed, and `""`, `"NA"` and the like are
    /// missing values.
    pub fn with_text(
        mut self,
        name: impl Into<String>,
        values: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        let name = name.into();
        let mut column = Column::new(Notation::Point, true);
        for value in values.into_iter().take(MAX_ROWS + 1) {
            push_checked(&mut column, value.as_ref()).map_err(|e| e.within(quoted(&name)))?;
        }
        self.add(&name, column)?;
        Ok(self)
    }

    /// Adds a column whose cells are indices into `values`, as a data frame stores categories.
    /// `None` is a missing value.
    pub fn with_categories(
        mut self,
        name: impl Into<String>,
        values: &[impl AsRef<str>],
        codes: impl IntoIterator<Item = Option<u32>>,
    ) -> Result<Self> {
        let name = name.into();
        let mut column = Column::new(Notation::Point, true);
        let mut cells = vec![None; values.len()];
        for (row, code) in codes.into_iter().take(MAX_ROWS + 1).enumerate() {
            match code.map(|code| (code as usize, cells.get_mut(code as usize))) {
                None => column.push_text(""),
                Some((_, Some(Some(cell)))) => column.push(*cell),
                Some((code, Some(unseen))) => {
                    let pushed = push_checked(&mut column, values[code].as_ref());
                    pushed.map_err(|error| error.within(quoted(&name)))?;
                    *unseen = Some(column.cell(row));
                }
                Some((code, None)) => {
                    return Err(Error::data(format!(
                        "row {} of {} has the code {code}, but there are {} categories",
                        row + 1,
                        quoted(&name),
                        values.len()
                    )));
                }
            }
        }
        self.add(&name, column)?;
        Ok(self)
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.columns.first().map_or(0, Column::len)
    }

    /// The names of the columns, in order.
    pub fn column_names(&self) -> Vec<&str> {
        self.header.names().iter().map(String::as_str).collect()
    }

    /// What was skipped, renamed or guessed while the table was read.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// How many empty rows and repeats of the header were skipped among the data. Unless it is 0,
    /// the rows are numbered otherwise than in the file.
    pub fn skipped_rows(&self) -> usize {
        self.skipped_rows
    }

    /// A column's cells as they were read, trimmed. A number such as `1.50` comes back in its
    /// shortest form unless [`ReadOptions::text_columns`](crate::ReadOptions::text_columns) named
    /// the column.
    pub fn text(&self, column: &str) -> Result<Vec<String>> {
        let column = &self.columns[self.find(column)?];
        Ok((0..self.rows()).map(|row| column.text(row).into_owned()).collect())
    }

    pub(crate) fn reading_notices(&self) -> crate::Notices {
        let mut notices = crate::Notices::default();
        self.notices.iter().for_each(|notice| notices.push(notice.as_str()));
        notices
    }

    /// The file's name, for messages.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            header: Arc::default(),
            columns: Vec::new(),
            places: Places::default(),
            notices: Vec::new(),
            skipped_rows: 0,
        }
    }

    /// The same columns with no rows and no notices.
    pub(super) fn emptied(&self) -> Self {
        Self {
            header: Arc::clone(&self.header),
            columns: self.columns.iter().map(Column::emptied).collect(),
            places: Places { are_lines: self.places.are_lines, jumps: Vec::new() },
            ..Self::named(&self.name)
        }
    }

    pub(super) fn add(&mut self, name: &str, column: Column) -> Result<()> {
        check_columns(self.columns.len() + 1)?;
        check_rows(column.len())?;
        if !self.columns.is_empty() && column.len() != self.rows() {
            let (name, found, rows) = (quoted(name), column.len(), self.rows());
            return Err(Error::data(format!("{name} has {found} rows, but the table has {rows}")));
        }
        self.notices.extend(Arc::make_mut(&mut self.header).push(name));
        self.columns.push(column);
        Ok(())
    }

    pub(super) fn find(&self, name: &str) -> Result<usize> {
        self.header.find(name).map_err(|error| error.within(&*self.name))
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        !self.header.matches(name).is_empty()
    }

    pub(super) fn column_name(&self, column: usize) -> &str {
        &self.header.names()[column]
    }

    /// "line 12" in a text file, "row 11" otherwise.
    pub(super) fn place(&self, row: usize) -> String {
        format!("{} {}", if self.places.are_lines { "line" } else { "row" }, self.places.of(row))
    }

    /// An error that names a cell. `problem` follows the cell's value.
    pub(super) fn cell_error(&self, row: usize, column: usize, problem: &str) -> Error {
        let (name, value) = (self.column_name(column), self.columns[column].text(row));
        let value = if value.is_empty() { "an empty cell".to_owned() } else { quoted(&value) };
        let (file, place) = (&self.name, self.place(row));
        Error::data(format!("{file}, {place}, column {}: {value} {problem}", quoted(name)))
    }

    /// The error for a cell that should be a number. `advice` is for one that is plain text.
    pub(super) fn number_error(&self, row: usize, column: usize, advice: &str) -> Error {
        let cells = &self.columns[column];
        let problem = match Value::of(&cells.text(row), cells.notation()) {
            Value::Infinite => "is not a finite number; correct it or leave the cell empty".into(),
            Value::Ambiguous { with_point, with_comma } => format!(
                "is {} with a decimal point and {} with a decimal comma; \
                 say which with --decimal . or --decimal ,",
                spell(with_point),
                spell(with_comma)
            ),
            Value::OtherNotation => format!(
                "is not a number with a decimal {}; correct it, or set --decimal",
                if cells.notation() == Notation::Comma { "comma" } else { "point" }
            ),
            _ => format!("is not a number; {advice}"),
        };
        self.cell_error(row, column, &problem)
    }
}

impl Default for Table {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("Table").field("name", &self.name).field("rows", &self.rows()))
            .field("columns", &self.header.names())
            .finish_non_exhaustive()
    }
}

pub(super) fn push_checked(column: &mut Column, cell: &str) -> Result<()> {
    if cell.len() > MAX_CELL_BYTES {
        return Err(long_cell());
    }
    column.push_text(trim(cell));
    Ok(())
}

pub(super) fn long_cell() -> Error {
    Error::limit(format!("a cell is longer than the limit of {} MiB", MAX_CELL_BYTES >> 20))
}

#[inline]
pub(super) fn check_columns(columns: usize) -> Result<()> {
    if columns > MAX_COLUMNS {
        return Err(Error::limit(format!(
            "there are more columns than the limit of {MAX_COLUMNS}"
        )));
    }
    Ok(())
}

pub(super) fn check_rows(rows: usize) -> Result<()> {
    if rows > MAX_ROWS {
        return Err(Error::limit(format!("there are more rows than the limit of {MAX_ROWS}")));
    }
    Ok(())
}
