//! Records, as the `csv` crate parses them, and the thin layer for what it lacks: noticing an open
//! quote, runs of spaces, a space before a quote, and text after one.

use csv::{ReaderBuilder, StringRecord, Terminator};
use memchr::{memchr, memchr_iter};

use crate::diagnostic::{Error, Result, error};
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

/// Where a record is.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub first_line: usize,
    pub last_line: usize,
    pub starts_quoted: bool,
}

pub(super) fn count_lines(bytes: &[u8]) -> usize {
    memchr_iter(b'\n', bytes).count()
}

/// Shows `visit` each record of some whole lines, until it returns false. Cells are not yet trimmed.
pub(super) fn each_record(
    text: &str,
    delimiter: u8,
    mut visit: impl FnMut(&mut StringRecord, Extent) -> Result<bool, Error>,
) -> Result<(), Fault> {
    let (strict, is_unclosed) = strict(text, delimiter);
    let (bytes, mut csv) = (strict.as_bytes(), ReaderBuilder::new());
    csv.has_headers(false).flexible(true).delimiter(delimiter).terminator(Terminator::Any(b'\n'));
    let (mut reader, mut record) = (csv.from_reader(bytes), StringRecord::new());
    loop {
        let (start, line) = (reader.position().byte() as usize, reader.position().line() as usize);
        if !reader.read_record(&mut record).expect("text in memory, of any width") {
            break;
        }
        let blank = bytes[start..].iter().take_while(|&&byte| byte == b'\n').count();
        let raw = &bytes[start + blank..reader.position().byte() as usize];
        // The strict text has one more line, at its start.
        let (first_line, last_line) = (line + blank - 1, reader.position().line() as usize - 2);
        let fault = |error| Fault(first_line, error);
        Limit::COLUMNS.check(record.len()).and(Limit::LINE.check(raw.len() - 1)).map_err(fault)?;
        if raw.len() > Limit::CELL.0 {
            record.iter().try_for_each(|cell| Limit::CELL.check(cell.len())).map_err(fault)?;
        }
        let extent = Extent { first_line, last_line, starts_quoted: raw.starts_with(b"\"") };
        if raw.ends_with(b"\n") && !visit(&mut record, extent).map_err(fault)? {
            return Ok(());
        }
    }
    let unclosed = || error!(Data, "a quote opens here and is not closed; close it, or double it");
    if is_unclosed { Err(Fault(count_lines(bytes), unclosed())) } else { Ok(()) }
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
fn strict(text: &str, delimiter: u8) -> (String, bool) {
    let push_unquoted = |strict: &mut String, text: &str| match delimiter {
        SPACES => text.chars().for_each(|c| match c {
            ' ' | '\t' if strict.ends_with([' ', '\n']) => {}
            '\n' if strict.ends_with(' ') => strict.replace_range(strict.len() - 1.., "\n"),
            c => strict.push(if c == '\t' { ' ' } else { c }),
        }),
        _ => strict.push_str(text),
    };
    // After a line end, the crate takes no byte-order mark away, so a cut between chunks cannot show.
    let (mut strict, mut copied) = (String::with_capacity(text.len() + 1) + "\n", 0);
    let stops = ['\n', delimiter.into(), if delimiter == SPACES { '\t' } else { '\n' }];
    for (start, open, close) in quoted_cells(text.as_bytes(), delimiter) {
        push_unquoted(&mut strict, &text[copied..start]);
        let Some(close) = close else { return (strict, true) };
        copied = text[close..].find(stops).map_or(text.len(), |length| close + length);
        match &text[open..copied] {
            cell if trim(&text[close + 1..copied]).is_empty() => strict += cell,
            // What closed it was the opening quote of some later row.
            cell if cell.contains('\n') => return (strict, true),
            // The quotes are part of the text, as in `"Big" Apple`.
            cell => strict += &format!("\"{}\"", cell.replace('"', "\"\"")),
        }
    }
    push_unquoted(&mut strict, &text[copied..]);
    (strict, false)
}
