//! A table in memory.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ndarray::Array2;

use super::{
    Column, RawCell, TableHeader, Unread, element_name, fold_name, listed, nearest, quoted,
};
use crate::diagnostic::{Diagnostic, Error, Notices, Result, bail, error, message};

/// Named columns of numbers and text, stored compactly.
///
/// Read one from a file with [`Table::read`], or build one from columns. Either way the same rules
/// decide what is a number, what is missing and which spellings are one category.
#[derive(Clone, Default)]
pub struct Table {
    /// The file's name.
    pub(super) name: Option<String>,
    pub(crate) header: Arc<TableHeader>,
    pub(crate) columns: Vec<Column>,
    pub(super) places: Places,
    /// Whether the places are lines of text rather than row numbers.
    pub(crate) are_lines: bool,
    pub(super) skipped_rows: usize,
    /// Whether the file is known to have no rows, and so cannot show how long its lists are.
    pub(super) is_rowless: bool,
    /// Whether a list column is missing in every row, which leaves its length unknown too.
    pub(super) has_missing_list: bool,
    pub(crate) notices: Notices,
    pub(crate) roles: GivenRoles,
    /// How long its file took to read.
    pub(crate) reading: Duration,
}

/// The columns that were added to a table for a role. They are never features.
#[derive(Clone, Debug, Default)]
pub(crate) struct GivenRoles {
    pub labels: Option<String>,
    pub groups: Option<String>,
    pub weights: Option<String>,
}

/// Adds some of a file's next rows to a table. Returns false, having added none, at the end.
pub(super) type RowSource = Box<dyn FnMut(&mut Table) -> Result<bool> + Send>;

/// Where each row is in its file.
#[derive(Clone, Debug, Default)]
pub(super) struct Places {
    /// The rows that do not follow the one before, and their places.
    jumps: Vec<(usize, usize)>,
    /// In a table of several files, each one's first row, its name, and whether it has lines.
    parts: Vec<(usize, String, bool)>,
}

impl Places {
    fn of(&self, row: usize) -> usize {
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

    /// Records that the rows from this one on are of that part.
    pub fn enter(&mut self, row: usize, part: &Table) {
        if self.parts.last().is_none_or(|(_, name, _)| name != part.name()) {
            self.parts.push((row, part.name().to_owned(), part.are_lines));
        }
    }

    pub fn append(&mut self, other: &Self, rows_before: usize, before: usize) {
        other.jumps.iter().for_each(|(row, place)| self.mark(rows_before + row, before + place));
        let parts = other.parts.iter().cloned();
        self.parts.extend(parts.map(|(row, name, are_lines)| (rows_before + row, name, are_lines)));
    }
}

impl Table {
    /// A table with no columns yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.columns.first().map_or(0, Column::len)
    }

    /// The names of the columns, in order. A list has one for each element.
    pub fn column_names(&self) -> Vec<&str> {
        self.header.names.iter().map(String::as_str).collect()
    }

    /// What was skipped, renamed or guessed while the table was read.
    pub fn notices(&self) -> Vec<String> {
        self.notices.messages()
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
        let column = &self.columns[self.find(column, &[])?];
        Ok((0..self.rows()).map(|row| column.text(row).into_owned()).collect())
    }

    /// The rows of a list column, with NaN for a missing number. `None` if no list has this name.
    pub fn list(&self, name: &str) -> Option<Array2<f64>> {
        let elements = &self.columns[self.header.list(name)?];
        Some(Array2::from_shape_fn((self.rows(), elements.len()), |(row, at)| {
            match elements[at].cell(row) {
                RawCell::Number(number) => number,
                RawCell::Entry(_) => elements[at].text(row).parse().unwrap_or(f64::NAN),
            }
        }))
    }

    /// The file's name, for messages.
    pub(crate) fn name(&self) -> &str {
        self.name.as_deref().unwrap_or("the table")
    }

    /// The same table, which messages call by this name unless it has one.
    #[doc(hidden)]
    #[must_use]
    pub fn or_named(self, name: &str) -> Self {
        Self { name: self.name.or_else(|| Some(name.into())), ..self }
    }

    /// The same rows, which messages call by this name and these numbers from 0, and any further ones by counting on.
    pub(crate) fn numbered(mut self, name: &str, numbers: impl IntoIterator<Item = usize>) -> Self {
        numbers.into_iter().enumerate().for_each(|(row, number)| self.places.mark(row, number + 1));
        Self { name: Some(name.into()), ..self }
    }

    /// The same columns with no rows and no notices.
    pub(super) fn emptied(&self) -> Self {
        let columns = self.columns.iter().map(Column::emptied).collect();
        let (name, header, are_lines) = (self.name.clone(), self.header.clone(), self.are_lines);
        Self { name, header, columns, are_lines, ..Self::new() }
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        !self.header.matches(name).is_empty()
    }

    /// The one column that a user's name means. Those that are `taken` are never suggested for it.
    pub(crate) fn find(&self, name: &str, taken: &[String]) -> Result<usize> {
        let index = self.find_first(name, taken)?;
        let (file, name) = (self.name(), &self.header.names[index]);
        if self.header.last_suffixes.contains_key(name) {
            bail!(Data, "{file}: the column name " (quoted(name)) " is repeated, so it does not "
                "say which is meant; rename one"
                {", or name all columns with " [skip_rows = 1] " " [columns]});
        }
        Ok(index)
    }

    /// As [`Self::find`], where the name may be that of a list.
    pub(crate) fn find_all(&self, name: &str, taken: &[String]) -> Result<Range<usize>> {
        let element = |index| self.header.matches(&element_name(name, index));
        match (self.header.list(name), element(0)) {
            (Some(elements), _) => Ok(elements),
            // A CSV file has a list as the columns of its elements.
            (_, &[first]) if !self.has(name) => {
                Ok(first..first + (0..).take_while(|&at| element(at) == [first + at]).count())
            }
            _ => self.find(name, taken).map(|at| at..at + 1),
        }
    }

    /// As [`Self::find`], but of repeated names the first, which is the one that a model stored.
    pub(crate) fn find_first(&self, name: &str, taken: &[String]) -> Result<usize> {
        let (file, wanted, names) = (self.name(), quoted(name), &self.header.names);
        match *self.header.matches(name) {
            [index] => return Ok(index),
            [] => {}
            ref several => bail!(Data, "{file}: {wanted} could mean any of the columns "
                (listed(several.iter().map(|&at| &*names[at]))) "; spell it exactly"),
        }
        let list =
            name.rsplit_once('[').filter(|_| name.ends_with(']')).map_or(name, |split| split.0);
        let unread =
            [name, list].into_iter().find_map(|name| Some((name, self.header.why_unread(name)?)));
        if let Some((name, Unread::Skipped(reason) | Unread::Faulty(reason))) = unread {
            bail!(Data, "{file}: the column " (quoted(name)) " {reason}");
        } else if let Some(elements) = self.header.list(name) {
            bail!(Data, "{file}: {wanted} is a list of " (elements.len()) " numbers, where one value "
                "is needed, such as " (quoted(&element_name(name, 0))));
        }
        let is_wanted = |cell: &str| fold_name(&cell.replace('"', "")) == fold_name(name);
        let holds_it = |&row: &usize| self.columns.iter().any(|c| is_wanted(&c.text(row)));
        let joins_it = |&mark: &char| names.len() == 1 && names[0].split(mark).any(is_wanted);
        let taken: Vec<_> = taken.iter().flat_map(|name| self.header.matches(name)).collect();
        let shown = |at: usize| self.header.shown_name(at);
        let free = (0..names.len()).filter(|at| !taken.contains(&at)).map(shown);
        let mut all = Vec::from_iter((0..names.len()).map(shown));
        all.dedup();
        let below = (0..self.rows().min(3)).find(holds_it).filter(|_| self.are_lines);
        let cause = match (below, ",;|".chars().find(joins_it), nearest(name, free).map(quoted)) {
            (Some(row), ..) => message!((self.place(row)) " seems to be a second header"
                {"; take it with " [skip_rows = self.places.of(row) - 1]}),
            (_, Some(mark), _) => message!("each line is one cell, as when it is wrapped in quotes"
                {"; split it with " [delimiter = mark]}),
            (.., Some(near)) => message!("did you mean {near}?"),
            _ => message!("the columns are "(listed(all))),
        };
        bail!(Data, "{file}: no column is named {wanted}; " cause)
    }

    /// The rows from each file, if this is a table of several.
    pub(super) fn rows_of_parts(&self) -> Vec<Range<usize>> {
        let starts = self.places.parts.iter().map(|part| part.0);
        let ends = starts.clone().skip(1).chain([self.rows()]);
        starts.zip(ends).map(|(start, end)| start..end).collect()
    }

    /// "line 12" in a text file, "row 11" otherwise, and then any part's name.
    pub(crate) fn place(&self, row: usize) -> String {
        let part = self.places.parts.iter().rfind(|part| part.0 <= row);
        let unit = if part.map_or(self.are_lines, |part| part.2) { "line" } else { "row" };
        let of_part = part.map(|(_, name, _)| {
            let name = Path::new(name);
            format!(" of {}", name.strip_prefix(self.name()).unwrap_or(name).display())
        });
        format!("{unit} {}{}", self.places.of(row), of_part.unwrap_or_default())
    }

    /// An error that names a cell. `problem` follows the cell's value.
    pub(crate) fn cell_error(&self, row: usize, column: usize, problem: Diagnostic) -> Error {
        let (name, value) = (quoted(&self.header.names[column]), self.columns[column].text(row));
        let value = if value.is_empty() { "an empty cell".to_owned() } else { quoted(&value) };
        error!(Data, (self.name()) ", " (self.place(row)) ", column {name}: {value} " problem)
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Table({:?}, {} rows, {:?})", self.name(), self.rows(), self.header.names)
    }
}
