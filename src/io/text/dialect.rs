//! Working out a file's delimiter and decimal marks from its first rows.

use std::cmp::{Ordering, Reverse};

use super::quoting::{SPACES, Syntax};
use super::records::{CsvRecord, CsvRecords, Fault};
use crate::diagnostic::{ErrorKind, Notices, Result, error, message};
use crate::io::{Notation, ReadOptions, is_numeric, parse, quoted, strings, trim};

/// Rows that decide the delimiter and the header.
pub(super) const HEADING_ROWS: usize = 200;
/// Rows that decide the decimal marks.
pub(super) const NOTATION_ROWS: usize = 2000;

/// A record that is not blank.
pub(super) struct TextRow {
    pub cells: Vec<String>,
    pub at: CsvRecord,
}

impl TextRow {
    /// A cell, or nothing beyond the row's end.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", |cell| cell)
    }

    /// The number of cells that are not empty.
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// The number of cells, not counting empty ones at the end.
    pub fn reach(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

/// The first rows of a file as one delimiter splits them.
pub(super) struct FirstRows {
    pub delimiter: u8,
    pub rows: Vec<TextRow>,
    /// What ended the sample early.
    pub fault: Option<Fault>,
}

impl FirstRows {
    pub fn new(head: &str, syntax: Syntax, most_rows: usize) -> Self {
        let records = CsvRecords::parse(head, syntax);
        let (delimiter, mut rows, mut cells) = (syntax.delimiter, Vec::new(), 0);
        let row = |&at: &CsvRecord| TextRow { cells: strings(records.cells(at)), at };
        for row in records.list.iter().map(row).filter(|row| row.reach() > 0) {
            cells += row.cells.len();
            rows.push(row);
            // A sample of a wide file stops early.
            if rows.len() >= most_rows || (cells >= 1 << 17 && rows.len() >= 8) {
                return Self { delimiter, rows, fault: None };
            }
        }
        Self { delimiter, rows, fault: records.fault }
    }

    /// The commonest number of cells in the rows that the delimiter splits, and how many have it.
    /// `None` if splitting is the exception.
    pub fn usual_width(&self) -> Option<(usize, usize)> {
        let widths = || self.rows.iter().take(HEADING_ROWS).map(|row| row.cells.len());
        let (width, rows) = (widths().filter(|&width| width > 1))
            .map(|width| (width, widths().filter(|&other| other == width).count()))
            .min_by_key(|&(_, rows)| Reverse(rows))?;
        let is_usual = rows * 2 > widths().count()
            || (rows > 1 && widths().next_back() == Some(width))
            || (self.delimiter != SPACES && widths().next().is_some_and(|first| first > 1));
        is_usual.then_some((width, rows))
    }

    pub fn width(&self) -> usize {
        self.usual_width().map_or(1, |(width, _)| width)
    }

    /// The share of the filled cells that are numbers. A wrong delimiter lowers it.
    fn numeric_share(&self) -> f64 {
        let cells = || self.rows.iter().flat_map(|row| &row.cells).filter(|cell| !cell.is_empty());
        cells().filter(|cell| is_numeric(cell)).count() as f64 / cells().count().max(1) as f64
    }
}

/// The delimiter that Excel's `sep=;` line declares.
pub(super) fn declared_delimiter(head: &str) -> Option<u8> {
    let (key, value) = head.lines().next()?.trim_matches('"').split_at_checked(4)?;
    let delimiter = value.chars().next().filter(|&c| c.is_ascii() && c != '"')?;
    let is_alone = trim(&value.replace([delimiter, ','], "")).is_empty();
    (key.eq_ignore_ascii_case("sep=") && is_alone).then_some(delimiter as u8)
}

/// The delimiter that splits the most rows into the same number of cells.
pub(super) fn guess_delimiter(head: &str, options: &ReadOptions) -> Result<u8, Fault> {
    let present = b",;\t| ".iter().filter(|&&delimiter| head.contains(char::from(delimiter)));
    let samples: Vec<_> =
        present.map(|&d| FirstRows::new(head, Syntax::new(d, options), HEADING_ROWS)).collect();
    let fitting = samples.iter().filter_map(|sample| Some((sample.usual_width()?.1, sample)));
    let mut fitting: Vec<_> = fitting.collect();
    let spaces = fitting.pop_if(|(_, sample)| sample.delimiter == SPACES);
    fitting.sort_by_key(|&(rows, _)| Reverse(rows));
    let (rows, best) = match fitting[..] {
        [(rows, first), (tied, second), ..] if rows == tied => (rows, break_tie(first, second)?),
        [best, ..] => best,
        [] => {
            let mut faults = samples.iter().filter_map(|sample| sample.fault.clone());
            let over_a_limit = faults.find(|fault| fault.1.kind() == ErrorKind::Limit);
            return over_a_limit.map_or(Ok(if spaces.is_some() { SPACES } else { b',' }), Err);
        }
    };
    // Text is full of spaces, so they are the delimiter only if that also makes more numbers.
    let spaces = spaces.filter(|s| s.0 >= rows && s.1.numeric_share() > best.numeric_share());
    Ok(spaces.map_or(best.delimiter, |_| SPACES))
}

/// Without a header, `1,5;2,5` splits evenly either way, but only one way into numbers.
fn break_tie<'a>(a: &'a FirstRows, b: &'a FirstRows) -> Result<&'a FirstRows, Fault> {
    let (share_a, share_b) = (a.numeric_share(), b.numeric_share());
    let (better, width) = if share_a > share_b { (a, a.width()) } else { (b, b.width()) };
    let first = better.rows.iter().find(|row| row.cells.len() == width);
    if share_a != share_b && first.is_some_and(|row| row.cells.iter().any(|c| is_numeric(c))) {
        return Ok(better);
    }
    let mark = |sample: &FirstRows| quoted(&char::from(sample.delimiter).to_string());
    let [a, b] = [a, b].map(|sample| format!("{} ({} columns)", mark(sample), sample.width()));
    let error = error!(Data, "the delimiter could be {a} or {b}; say which with "[delimiter]);
    Err(Fault(first.map_or(1, |row| row.at.first_line), error))
}

/// Whether more of a column's cells need a decimal point than a comma, and a cell that takes either.
fn evidence(rows: &[TextRow], column: usize) -> (Ordering, Option<&str>) {
    let (mut points, mut commas, mut words, mut undecided) = (0, 0, 0, None);
    for cell in rows.iter().map(|row| row.cell(column)) {
        match cell.contains(['.', ',']).then(|| (parse(cell, '.'), parse(cell, ','))) {
            None => words += usize::from(cell.len() > 4 && cell.starts_with(char::is_alphabetic)),
            Some((Some(_), None)) => points += 1,
            Some((None, Some(_))) => commas += 1,
            Some((Some(_), Some(_))) => undecided = Some(cell),
            Some((None, None)) => words += 1,
        }
    }
    // A stray `1,2` in a column of text says nothing about the file.
    if words * 2 > rows.len() { (Ordering::Equal, None) } else { (points.cmp(&commas), undecided) }
}

/// Each column's notation: what its own cells show, else what the other columns agree on, else
/// what the delimiter suggests.
pub(super) fn guess_notations(
    rows: &[TextRow],
    width: usize,
    delimiter: u8,
    notices: &mut Notices,
) -> Vec<Notation> {
    let columns: Vec<_> = (0..width).map(|column| evidence(rows, column)).collect();
    let has = |lean| columns.iter().any(|column| column.0 == lean);
    let mut with_notice = |notation, mark: char, reading: &str| {
        if let Some(cell) = columns.iter().filter_map(|c| c.1).find(|cell| cell.contains(mark)) {
            notices.push(message!("the `{mark}` in numbers such as " (quoted(cell)) " is read as "
                "{reading}, pass " [decimal = ',']));
        }
        notation
    };
    let fallback = match (has(Ordering::Greater), has(Ordering::Less), delimiter) {
        (true, false, _) => Notation::Point,
        (false, true, _) => Notation::Comma,
        (true, true, _) | (_, _, b';') => Notation::Unknown,
        (.., b',') => with_notice(Notation::Point, ',', "grouping thousands; if it marks decimals"),
        _ => with_notice(Notation::LikelyPoint, '.', "marking decimals; if it groups thousands"),
    };
    let notation = |(lean, _): &(Ordering, _)| match lean {
        Ordering::Greater => Notation::Point,
        Ordering::Less => Notation::Comma,
        Ordering::Equal => fallback,
    };
    columns.iter().map(notation).collect()
}
