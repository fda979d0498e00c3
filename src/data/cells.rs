//! A table's columns as a fit or a model understands them: which cells are missing, and which numbers.

use std::collections::BTreeSet;

use super::key::ValueKey;
use crate::diagnostic::{Diagnostic, Error, Result, message};
use crate::io::{
    CellValue, Column, Notation, RawCell, Table, fold, is_missing, parse, quoted, spell, trim,
};

/// The spellings of a missing cell besides an empty one, unless they are the usual ones.
pub(crate) type MissingMarks = Option<Vec<String>>;

/// How typed values become numbers. A model keeps the rules that it was fitted under.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ReadingRules {
    /// A duration is the whole number that its file holds, in whatever unit.
    Raw,
    /// A duration is in seconds.
    #[default]
    Typed,
}

/// What a user can do about a code that means no value.
#[derive(Clone, Copy)]
pub(crate) enum Remedy {
    SetMissing,
    /// A model has fixed the spellings of a missing value.
    FitAgain,
    /// Every row needs a value here.
    RemoveRows,
}

/// Some of a table's rows.
pub(crate) trait RowIter: Iterator<Item = usize> + Clone {}
impl<T: Iterator<Item = usize> + Clone> RowIter for T {}

/// A table, and the settings under which its columns are found and read.
#[derive(Clone)]
pub(crate) struct Columns<'a> {
    pub table: &'a Table,
    pub missing: MissingMarks,
    /// Columns that have a role, and so are never suggested for another.
    pub taken: Vec<String>,
    pub remedy: Remedy,
    pub rules: ReadingRules,
}

impl<'a> Columns<'a> {
    pub fn new(table: &'a Table, missing: &MissingMarks, taken: &[impl ToString]) -> Self {
        let (missing, taken) = (missing.clone(), taken.iter().map(ToString::to_string).collect());
        Self { table, missing, taken, remedy: Remedy::SetMissing, rules: ReadingRules::Typed }
    }

    pub fn get(&self, name: &str) -> Result<Cells<'a>> {
        Ok(self.at(self.table.find(name, &self.taken)?))
    }

    /// The column of that name, or a list's elements.
    pub fn get_all(&self, name: &str) -> Result<Vec<Cells<'a>>> {
        Ok(self.table.find_all(name, &self.taken)?.map(|index| self.at(index)).collect())
    }

    pub fn at(&self, index: usize) -> Cells<'a> {
        let table = self.table;
        let marks = self.missing.clone();
        let (name, column) = (&table.header.names[index], &table.columns[index]);
        let ticks = column.ticks.as_deref().filter(|_| self.rules == ReadingRules::Raw);
        let column = ticks.unwrap_or(column);
        let keys = marks.iter().flatten().map(|mark| ValueKey::of(mark)).collect();
        let sentinels = marks.iter().flatten().filter_map(|mark| trim(mark).parse().ok()).collect();
        let mut cells =
            Cells { table, index, name, column, entries: vec![], marks, keys, sentinels };
        let entry = |text: &str| match CellValue::of(text, column.notation) {
            CellValue::Number(number) => cells.unless_sentinel(number),
            _ if cells.is_missing(text) => f64::NAN,
            _ => f64::INFINITY,
        };
        cells.entries = column.entries().map(entry).collect();
        cells
    }
}

/// One column, read under those settings.
pub(crate) struct Cells<'a> {
    pub table: &'a Table,
    pub index: usize,
    pub name: &'a str,
    pub column: &'a Column,
    /// Each entry's [`number`](Self::number).
    pub entries: Vec<f64>,
    /// Any given marks, their keys, and the numbers among them.
    marks: MissingMarks,
    keys: Vec<ValueKey>,
    sentinels: Vec<f64>,
}

impl<'a> Cells<'a> {
    pub fn new(table: &'a Table, index: usize, marks: &MissingMarks) -> Self {
        Columns::new(table, marks, &[""; 0]).at(index)
    }

    pub fn is_missing(&self, text: &str) -> bool {
        match self.marks {
            None => is_missing(text),
            Some(_) => text.is_empty() || self.keys.contains(&ValueKey::of(text)),
        }
    }

    /// Whether every cell is missing.
    pub fn is_blank(&self) -> bool {
        (0..self.table.rows()).all(|row| self.number(row).is_nan())
    }

    /// A missing cell is NaN, and one that is no usable number is infinite.
    #[inline(always)]
    pub fn number(&self, row: usize) -> f64 {
        self.number_of(self.column.cell(row))
    }

    /// Sets each of `out` from its row's [`number`](Self::number).
    #[inline(always)]
    pub fn map_into<'o, T: 'o>(
        &self,
        rows: &[u32],
        out: impl Iterator<Item = &'o mut T>,
        of: impl Fn(f64) -> T,
    ) {
        self.column.cells.map_into(rows, out, |cell| of(self.number_of(cell)));
    }

    #[inline(always)]
    fn number_of(&self, cell: RawCell) -> f64 {
        match cell {
            RawCell::Number(number) => self.unless_sentinel(number),
            RawCell::Entry(entry) => self.entries[entry as usize],
        }
    }

    #[inline(always)]
    fn unless_sentinel(&self, number: f64) -> f64 {
        let is_sentinel = !self.sentinels.is_empty() && self.sentinels.contains(&number);
        if is_sentinel { f64::NAN } else { number }
    }

    /// The file and the column, to begin a message.
    pub fn about(&self, role: &str) -> String {
        format!("{}: {role}{}", self.table.name(), quoted(self.name))
    }

    pub fn error(&self, row: usize, problem: impl Into<Diagnostic>) -> Error {
        self.table.cell_error(row, self.index, problem.into())
    }

    /// The setting under which this cell is missing if it was not, or the reverse, and the rest of
    /// the table reads as it did.
    pub fn with_mark_toggled(&self, row: usize) -> Diagnostic {
        let (cell, mut marks) = (self.column.text(row), self.marks());
        marks.retain(|mark| fold(mark) != fold(&cell));
        marks.extend((!self.number(row).is_nan()).then_some(&*cell));
        message!([missing = Vec::from_iter(marks).join(",")])
    }

    /// The setting under which these values are missing too.
    pub fn with_marks(&self, more: &[String]) -> Diagnostic {
        let mut marks = self.marks();
        marks.extend(more.iter().map(String::as_str));
        message!([missing = Vec::from_iter(marks).join(",")])
    }

    /// The spellings of a missing value that were given, or else the usual ones that the table has.
    fn marks(&self) -> BTreeSet<&str> {
        let usual = self.table.columns.iter().flat_map(Column::entries).filter(|t| is_missing(t));
        let given = self.marks.as_ref().map(|marks| marks.iter().map(String::as_str).collect());
        let mut marks: BTreeSet<&str> = given.unwrap_or_else(|| usual.collect());
        marks.remove("");
        marks
    }

    /// The error for a cell that should be a number. `advice` is for one that is plain text.
    pub fn number_error(&self, row: usize, advice: Diagnostic) -> Error {
        let (cell, notation) = (self.column.text(row), self.column.notation);
        let mark = if notation == Notation::Comma { "comma" } else { "point" };
        let problem = match (parse(&cell, '.'), parse(&cell, ',')) {
            (None, None) => message!("a number; " advice),
            (Some(a), Some(b)) if a != b => message!("clear: it is " (spell(a)) " with a decimal "
                "point and " (spell(b)) " with a decimal comma" {"; say which with " [decimal]}),
            (Some(x), _) | (_, Some(x)) if x.is_infinite() => "a finite number; correct it".into(),
            _ => message!("a number with a decimal {mark}; correct it" {", or set " [decimal]}),
        };
        self.error(row, message!("is not " problem))
    }
}
