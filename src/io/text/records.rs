//! Records, as the `csv` crate's core parses them.

use csv_core::{ReadRecordResult, ReaderBuilder, Terminator};
use memchr::memchr_iter;

use super::quoting::Syntax;
use crate::diagnostic::Error;
use crate::io::{Limit, trim};

/// An error at a line that is counted from 1 within some piece of a file.
#[derive(Clone, Debug)]
pub(super) struct Fault(pub usize, pub Error);

impl Fault {
    pub fn placed(self, file: &str, lines_before: usize) -> Error {
        self.1.within(format!("{file}, line {}", lines_before + self.0))
    }
}

/// Which cells a record has, and where it is.
#[derive(Clone, Copy, Default)]
pub(super) struct CsvRecord {
    pub first_cell: usize,
    pub width: usize,
    pub first_line: usize,
    pub last_line: usize,
    pub starts_quoted: bool,
}

/// Some whole lines, parsed into one buffer. `csv::Reader` would fill a buffer for each record, which
/// costs a copy and a check of the text, and keeps the cells from being stored column by column.
pub(super) struct CsvRecords {
    /// The cells, not yet trimmed, one after another, and then some padding.
    pub text: String,
    /// Where each cell starts, and where the last one ends.
    pub bounds: Vec<usize>,
    pub list: Vec<CsvRecord>,
    pub lines: usize,
    /// What ended the list early.
    pub fault: Option<Fault>,
}

pub(super) fn count_lines(bytes: &[u8]) -> usize {
    memchr_iter(b'\n', bytes).count()
}

impl CsvRecords {
    pub fn parse(text: &str, syntax: Syntax) -> Self {
        let ((strict, early_end), Syntax { delimiter, quote, escape }) =
            (syntax.strict(text), syntax);
        let (mut rest, end) = (strict.as_bytes(), Terminator::Any(b'\n'));
        let (delimiters, lines) = (memchr_iter(delimiter, rest).count(), count_lines(rest));
        let (mut out, mut bounds) = (vec![0; rest.len() + 32], vec![0; delimiters + lines + 2]);
        let (mut list, mut first_cell, mut fault) = (Vec::with_capacity(lines), 0, None);
        let mut csv = ReaderBuilder::new();
        csv.delimiter(delimiter).terminator(end).escape(escape);
        let mut csv = csv.quoting(quote.is_some()).quote(quote.unwrap_or(b'"')).build();
        // After a line end it takes no byte-order mark away, so a cut between chunks cannot show.
        csv.read_record(b"\n", &mut [0], &mut [0]);
        while let Some(blank) = rest.iter().position(|&byte| byte != b'\n') {
            let (start, first_line) = (bounds[first_cell], csv.line() as usize + blank - 1);
            let ends = &mut bounds[first_cell + 1..];
            let (outcome, read, _, width) = csv.read_record(rest, &mut out[start..], ends);
            ends[..width].iter_mut().for_each(|end| *end += start);
            let cells = bounds[first_cell..=first_cell + width].windows(2).map(|b| b[1] - b[0]);
            let longest = if read > Limit::CELL.0 { cells.max().unwrap_or(0) } else { 0 };
            let checked = Limit::COLUMNS.check(width).and(Limit::LINE.check(read - blank - 1));
            if let Err(error) = checked.and(Limit::CELL.check(longest)) {
                fault = Some(Fault(first_line, error));
                break;
            } else if outcome == ReadRecordResult::Record {
                let (last_line, starts_quoted) =
                    (csv.line() as usize - 2, Some(rest[blank]) == quote);
                list.push(CsvRecord { first_cell, width, first_line, last_line, starts_quoted });
            }
            (rest, first_cell) = (&rest[read..], first_cell + width);
        }
        let text = String::from_utf8(out).expect("only quotes and delimiters were taken out");
        let fault = fault.or(early_end.map(|error| Fault(lines + 1, error)));
        Self { text, bounds, list, lines, fault }
    }

    /// A record's cells, trimmed.
    pub fn cells(&self, record: CsvRecord) -> impl Iterator<Item = &str> {
        let bounds = self.bounds[record.first_cell..][..=record.width].windows(2);
        bounds.map(|bounds| trim(&self.text[bounds[0]..bounds[1]]))
    }
}
