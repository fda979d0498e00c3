//! Records, as the `csv` crate's core parses them, and the thin layer for what it lacks: noticing an
//! open quote, runs of spaces, a space before a quote, and text after one.

use std::borrow::Cow;

use csv_core::{ReadRecordResult, ReaderBuilder, Terminator};
use memchr::{memchr, memchr_iter};

use crate::diagnostic::{Error, error};
use crate::io::{Limit, trim};

/// As a delimiter, a space stands for any run of spaces and tabs.
pub(super) const SPACES: u8 = b' ';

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
pub(super) struct Record {
    pub first_cell: usize,
    pub width: usize,
    pub first_line: usize,
    pub last_line: usize,
    pub starts_quoted: bool,
}

/// Some whole lines, parsed into one buffer. `csv::Reader` would fill a buffer for each record, which
/// costs a copy and a check of the text, and keeps the cells from being stored column by column.
pub(super) struct Records {
    /// The cells, not yet trimmed, one after another, and then some padding.
    pub text: String,
    /// Where each cell starts, and where the last one ends.
    pub bounds: Vec<usize>,
    pub list: Vec<Record>,
    pub lines: usize,
    /// What ended the list early.
    pub fault: Option<Fault>,
}

pub(super) fn count_lines(bytes: &[u8]) -> usize {
    memchr_iter(b'\n', bytes).count()
}

impl Records {
    pub fn parse(text: &str, delimiter: u8) -> Self {
        let (strict, is_unclosed) = strict(text, delimiter);
        let (mut rest, end) = (strict.as_bytes(), Terminator::Any(b'\n'));
        let (delimiters, lines) = (memchr_iter(delimiter, rest).count(), count_lines(rest));
        let (mut out, mut bounds) = (vec![0; rest.len() + 32], vec![0; delimiters + lines + 2]);
        let (mut list, mut first_cell, mut fault) = (Vec::with_capacity(lines), 0, None);
        let mut csv = ReaderBuilder::new().delimiter(delimiter).terminator(end).build();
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
                let (last_line, starts_quoted) = (csv.line() as usize - 2, rest[blank] == b'"');
                list.push(Record { first_cell, width, first_line, last_line, starts_quoted });
            }
            (rest, first_cell) = (&rest[read..], first_cell + width);
        }
        let open = error!(Data, "a quote opens here and is not closed; close it, or double it");
        let text = String::from_utf8(out).expect("only quotes and delimiters were taken out");
        let fault = fault.or(is_unclosed.then_some(Fault(lines + 1, open)));
        Self { text, bounds, list, lines, fault }
    }

    /// A record's cells, trimmed.
    pub fn cells(&self, record: Record) -> impl Iterator<Item = &str> {
        let bounds = self.bounds[record.first_cell..][..=record.width].windows(2);
        bounds.map(|bounds| trim(&self.text[bounds[0]..bounds[1]]))
    }
}

/// Where a cell starts, the quote that opens it, and any that closes it.
type Quoted = (usize, usize, Option<usize>);

pub(super) fn quoted_cells(bytes: &[u8], delimiter: u8) -> impl Iterator<Item = Quoted> {
    let is_stop = move |&b: &u8| b == delimiter || b == b'\n' || (b, delimiter) == (b'\t', SPACES);
    let next_quote = |from: usize| Some(from + memchr(b'"', bytes.get(from..)?)?);
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let open = next_quote(from)?;
            let is_padding = |byte: &&u8| b" \t".contains(byte) && !is_stop(byte);
            let start = open - bytes[..open].iter().rev().take_while(is_padding).count();
            from = open + 1;
            if bytes[..start].last().is_none_or(is_stop) {
                let mut close = next_quote(from);
                while let Some(doubled) = close.filter(|&at| bytes.get(at + 1) == Some(&b'"')) {
                    close = next_quote(doubled + 2);
                }
                from = close.map_or(bytes.len(), |close| close + 1);
                return Some((start, open, close));
            }
        }
    })
}

/// The text as strict CSV, and whether it ends early at a quote that is not closed.
fn strict(text: &str, delimiter: u8) -> (Cow<'_, str>, bool) {
    if delimiter != SPACES && memchr(b'"', text.as_bytes()).is_none() {
        return (text.into(), false);
    }
    let push_unquoted = |strict: &mut String, text: &str| match delimiter {
        SPACES => text.chars().for_each(|c| match c {
            ' ' | '\t' if matches!(strict.as_bytes(), [] | [.., b' ' | b'\n']) => {}
            '\n' if strict.ends_with(' ') => strict.replace_range(strict.len() - 1.., "\n"),
            c => strict.push(if c == '\t' { ' ' } else { c }),
        }),
        _ => strict.push_str(text),
    };
    let (mut strict, mut copied) = (String::with_capacity(text.len()), 0);
    let stops = ['\n', delimiter.into(), if delimiter == SPACES { '\t' } else { '\n' }];
    for (start, open, close) in quoted_cells(text.as_bytes(), delimiter) {
        push_unquoted(&mut strict, &text[copied..start]);
        let Some(close) = close else { return (strict.into(), true) };
        copied = text[close..].find(stops).map_or(text.len(), |length| close + length);
        match &text[open..copied] {
            cell if trim(&text[close + 1..copied]).is_empty() => strict += cell,
            // What closed it was the opening quote of some later row.
            cell if cell.contains('\n') => return (strict.into(), true),
            // The quotes are part of the text, as in `"Big" Apple`.
            cell => strict += &format!("\"{}\"", cell.replace('"', "\"\"")),
        }
    }
    push_unquoted(&mut strict, &text[copied..]);
    (strict.into(), false)
}
