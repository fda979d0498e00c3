//! Working out a file's delimiter and decimal marks from its first rows.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::records::{Fault, Records, SPACES};
use crate::data::number::{Notation, is_numeric, parse};
use crate::data::spelling::{quoted, trim};
use crate::diagnostic::Notices;
use crate::diagnostic::{Error, ErrorKind};

/// Rows that decide the delimiter and the header.
pub(super) const LAYOUT_ROWS: usize = 200;
/// Rows that decide the decimal marks.
pub(super) const NOTATION_ROWS: usize = 2000;
/// A sample of a wide file stops early, at this many cells.
const SAMPLE_CELLS: usize = 1 << 17;

/// A record that is not blank.
pub(super) struct Row<'a> {
    pub cells: Vec<Cow<'a, str>>,
    pub starts_quoted: bool,
    pub first_line: usize,
    pub last_line: usize,
}

impl Row<'_> {
    /// A cell, or nothing beyond the row's end.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", |cell| cell)
    }

    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// The number of cells, not counting empty ones at the end.
    pub fn extent(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

/// The first rows of a file as one delimiter splits them.
pub(super) struct Sample<'a> {
    pub delimiter: u8,
    pub rows: Vec<Row<'a>>,
    /// What ended the sample early.
    pub fault: Option<Fault>,
}

impl<'a> Sample<'a> {
    pub fn new(head: &'a str, delimiter: u8, most_rows: usize) -> Self {
        let mut sample = Self { delimiter, rows: Vec::new(), fault: None };
        let (mut records, mut fields, mut cells) = (Records::new(head, delimiter), Vec::new(), 0);
        while sample.rows.len() < most_rows && (cells < SAMPLE_CELLS || sample.rows.len() < 8) {
            fields.clear();
            let next = records.next(&mut fields).map_err(|fault| sample.fault = Some(fault));
            let Ok(Some(first_line)) = next else { break };
            if fields.iter().any(|field| !field.is_empty()) {
                cells += fields.len();
                sample.rows.push(Row {
                    cells: fields.iter().map(|field| field.text()).collect(),
                    starts_quoted: fields[0].is_quoted,
                    first_line,
                    last_line: records.lines(),
                });
            }
        }
        sample
    }

    /// The commonest number of cells in the rows that the delimiter splits, and how many have it.
    /// `None` if splitting is the exception.
    pub fn usual_width(&self) -> Option<(usize, usize)> {
        let widths = || self.rows.iter().take(LAYOUT_ROWS).map(|row| row.cells.len());
        let (width, rows) = (widths().filter(|&width| width > 1))
            .map(|width| (width, widths().filter(|&other| other == width).count()))
            .min_by_key(|&(_, rows)| Reverse(rows))?;
        let is_usual = rows * 2 > widths().count()
            || (rows > 1 && widths().next_back() == Some(width))
            || (self.delimiter != SPACES && widths().next().is_some_and(|first| first > 1));
        is_usual.then_some((width, rows))
    }

    /// The share of the filled cells that are numbers. A wrong delimiter lowers it.
    fn numeric_share(&self) -> f64 {
        let cells = || self.rows.iter().flat_map(|row| &row.cells).filter(|cell| !cell.is_empty());
        cells().filter(|cell| is_numeric(cell)).count() as f64 / cells().count().max(1) as f64
    }
}

/// The delimiter that Excel's `sep=;` line declares.
pub(super) fn declared_delimiter(head: &str) -> Option<u8> {
    let line = head.lines().next()?.split('\r').next()?.trim_matches('"');
    let (key, value) = line.split_at_checked(4)?;
    let delimiter = value.chars().next().filter(|&c| c.is_ascii() && c != '"')?;
    let is_alone = trim(&value.replace([delimiter, ','], "")).is_empty();
    (key.eq_ignore_ascii_case("sep=") && is_alone).then_some(delimiter as u8)
}

/// The delimiter that splits the most rows into the same number of cells.
pub(super) fn guess_delimiter(head: &str) -> Result<u8, Fault> {
    let present =
        [b',', b';', b'\t', b'|', SPACES].into_iter().filter(|&d| head.contains(d as char));
    let samples: Vec<_> = present.map(|d| Sample::new(head, d, LAYOUT_ROWS)).collect();
    let mut fitting: Vec<_> =
        samples.iter().filter_map(|sample| Some((sample.usual_width()?.1, sample))).collect();
    let spaces = fitting.pop_if(|(_, sample)| sample.delimiter == SPACES);
    fitting.sort_by_key(|&(rows, _)| Reverse(rows));

    let best = match fitting[..] {
        [(rows, first), (tied, second), ..] if rows == tied => (rows, break_tie(first, second)?),
        [best, ..] => best,
        [] => {
            let faults = samples.iter().filter_map(|sample| sample.fault.as_ref());
            return match (spaces, faults.into_iter().find(|f| f.error.kind() == ErrorKind::Limit)) {
                (_, Some(fault)) => Err(fault.clone()),
                (Some(_), None) => Ok(SPACES),
                (None, None) => Ok(b','),
            };
        }
    };
    // Text is full of spaces, so they are the delimiter only if that also makes more numbers.
    let is_spaced = spaces.is_some_and(|(rows, sample)| {
        rows >= best.0 && sample.numeric_share() > best.1.numeric_share()
    });
    Ok(if is_spaced { SPACES } else { best.1.delimiter })
}

/// Without a header, `1,5;2,5` splits evenly either way, but only one way into numbers.
fn break_tie<'s, 'a>(a: &'s Sample<'a>, b: &'s Sample<'a>) -> Result<&'s Sample<'a>, Fault> {
    let (share_a, share_b) = (a.numeric_share(), b.numeric_share());
    let better = if share_a > share_b { a } else { b };
    let width = |sample: &Sample<'_>| sample.usual_width().map_or(1, |(width, _)| width);
    let first = better.rows.iter().find(|row| row.cells.len() == width(better));
    if share_a != share_b && first.is_some_and(|row| row.cells.iter().any(|c| is_numeric(c))) {
        return Ok(better);
    }
    let reading = |sample: &Sample<'_>| {
        format!("{} ({} columns)", quoted(&char::from(sample.delimiter).to_string()), width(sample))
    };
    let (a, b) = (reading(a), reading(b));
    let message = format!("the delimiter could be {a} or {b}; say which with --delimiter");
    Err(Fault { line: first.map_or(1, |row| row.first_line), error: Error::data(message) })
}

/// The cells of a column that can be read with one decimal mark only, and one that has two readings.
#[derive(Default)]
struct Evidence<'a> {
    points: usize,
    commas: usize,
    undecided: Option<&'a str>,
}

impl<'a> Evidence<'a> {
    fn gather(rows: &'a [Row<'_>], column: usize) -> Self {
        let (mut evidence, mut words) = (Self::default(), 0);
        for cell in rows.iter().map(|row| row.cell(column)) {
            if !cell.contains(['.', ',']) {
                words += usize::from(cell.len() > 4 && cell.starts_with(char::is_alphabetic));
                continue;
            }
            match (parse(cell, '.'), parse(cell, ',')) {
                (Some(_), None) => evidence.points += 1,
                (None, Some(_)) => evidence.commas += 1,
                (Some(_), Some(_)) => evidence.undecided = Some(cell),
                (None, None) => words += 1,
            }
        }
        // A stray `1,2` in a column of text says nothing about the file.
        if words * 2 > rows.len() { Self::default() } else { evidence }
    }
}

/// Each column's notation: what its own cells show, else what the other columns agree on, else
/// what the delimiter suggests.
pub(super) fn guess_notations(
    rows: &[Row<'_>],
    width: usize,
    delimiter: u8,
    notices: &mut Notices,
) -> Vec<Notation> {
    let columns: Vec<_> = (0..width).map(|column| Evidence::gather(rows, column)).collect();
    let has_points = columns.iter().any(|column| column.points > column.commas);
    let has_commas = columns.iter().any(|column| column.commas > column.points);
    let undecided = |mark: char| {
        columns.iter().filter_map(|column| column.undecided).find(|c| c.contains(mark)).map(quoted)
    };
    let fallback = match (has_points, has_commas, delimiter) {
        (true, false, _) => Notation::Point,
        (false, true, _) => Notation::Comma,
        (false, false, b',') => {
            if let Some(cell) = undecided(',') {
                notices.push(format!(
                    "the comma in numbers such as {cell} is read as grouping thousands; \
                     if it marks decimals, pass --decimal ,"
                ));
            }
            Notation::Point
        }
        (true, true, _) | (_, _, b';') => Notation::Unknown,
        _ => {
            if let Some(cell) = undecided('.') {
                notices.push(format!(
                    "the point in numbers such as {cell} is read as marking decimals; \
                     if it groups thousands, pass --decimal ,"
                ));
            }
            Notation::LikelyPoint
        }
    };
    let notation = |column: &Evidence<'_>| match column.points.cmp(&column.commas) {
        std::cmp::Ordering::Greater => Notation::Point,
        std::cmp::Ordering::Less => Notation::Comma,
        std::cmp::Ordering::Equal => fallback,
    };
    columns.iter().map(notation).collect()
}
