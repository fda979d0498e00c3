//! Splitting text into records and cells.
//!
//! The `csv` crate cannot do this job: it accepts a quote that never closes, and knows neither
//! runs of spaces nor a space before an opening quote. Tests check this code against it.

use std::borrow::Cow;

use memchr::{memchr, memchr2_iter, memrchr2};

use crate::data::spelling::trim;
use crate::data::table::{check_columns, long_cell};
use crate::error::Error;
use crate::limits::{MAX_CELL_BYTES, MAX_COLUMNS, MAX_LINE_BYTES};

/// As a delimiter, a space stands for any run of spaces and tabs.
pub(super) const SPACES: u8 = b' ';

/// An error at a line that is counted from 1 within some piece of a file.
#[derive(Clone, Debug)]
pub(super) struct Fault {
    pub line: usize,
    pub error: Error,
}

impl Fault {
    pub fn placed(self, file: &str, lines_before: usize) -> Error {
        self.error.within(format_args!("{file}, line {}", lines_before + self.line))
    }
}

/// A cell without its quotes and the spaces around it.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    raw: &'a str,
    pub is_quoted: bool,
}

impl<'a> Field<'a> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.raw.is_empty()
    }

    #[inline]
    pub fn text(&self) -> Cow<'a, str> {
        if self.is_quoted && self.raw.bytes().any(|byte| matches!(byte, b'"' | b'\r')) {
            self.raw.replace("\"\"", "\"").replace("\r\n", "\n").replace('\r', "\n").into()
        } else {
            self.raw.into()
        }
    }
}

pub(super) struct Records<'a> {
    text: &'a str,
    delimiter: u8,
    position: usize,
    lines: usize,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, delimiter: u8) -> Self {
        Self { text, delimiter, position: 0, lines: 0 }
    }

    /// The lines that have been read.
    pub fn lines(&self) -> usize {
        self.lines
    }

    /// Reads the next record into `fields`, and returns the line on which it starts.
    #[inline]
    pub fn next(&mut self, fields: &mut Vec<Field<'a>>) -> Result<Option<usize>, Fault> {
        let (bytes, start, line) = (self.text.as_bytes(), self.position, self.lines + 1);
        if start >= bytes.len() {
            return Ok(None);
        }
        let fault = |error| Fault { line, error };
        let mut longest = 0;
        fields.clear();
        loop {
            let field = self.field()?;
            longest = longest.max(field.raw.len());
            fields.push(field);
            if fields.len() > MAX_COLUMNS {
                check_columns(fields.len()).map_err(fault)?;
            }
            if self.delimiter == SPACES {
                self.position = self.skip_padding(self.position);
            }
            match bytes.get(self.position) {
                None | Some(b'\n' | b'\r') => break,
                _ => self.position += usize::from(self.delimiter != SPACES),
            }
        }
        if self.position - start > MAX_LINE_BYTES {
            return Err(fault(long_line()));
        }
        if longest > MAX_CELL_BYTES {
            return Err(fault(long_cell()));
        }
        self.position += if bytes[self.position..].starts_with(b"\r\n") { 2 } else { 1 };
        self.lines += 1;
        Ok(Some(line))
    }

    /// Reads a field, and stops at the delimiter or line end after it.
    #[inline(always)]
    fn field(&mut self) -> Result<Field<'a>, Fault> {
        let start = self.skip_padding(self.position);
        if self.text.as_bytes().get(start) == Some(&b'"') {
            return self.quoted_field(start);
        }
        self.position = self.field_end(start);
        Ok(Field { raw: trim(&self.text[start..self.position]), is_quoted: false })
    }

    fn quoted_field(&mut self, open: usize) -> Result<Field<'a>, Fault> {
        let (bytes, line) = (self.text.as_bytes(), self.lines + 1);
        let unclosed = || Fault {
            line,
            error: Error::data("a quote opens here and is not closed; close it, or double it"),
        };
        let close = closing_quote(bytes, open).ok_or_else(unclosed)?;
        let inside = &self.text[open + 1..close];
        let line_ends = count_line_ends(inside.as_bytes());
        self.position = self.field_end(close + 1);
        if trim(&self.text[close + 1..self.position]).is_empty() {
            self.lines += line_ends;
            Ok(Field { raw: trim(inside), is_quoted: true })
        } else if line_ends == 0 {
            // The quotes are part of the text, as in `"Big" Apple`.
            Ok(Field { raw: trim(&self.text[open..self.position]), is_quoted: false })
        } else {
            // What closed it was the opening quote of some later row.
            Err(unclosed())
        }
    }

    #[inline(always)]
    fn skip_padding(&self, mut position: usize) -> usize {
        while self.text.as_bytes().get(position).is_some_and(|&b| is_padding(b, self.delimiter)) {
            position += 1;
        }
        position
    }

    /// The next delimiter or line end. Cells are too short for `memchr` to pay, so this compares
    /// eight bytes at a time in a register.
    #[inline(always)]
    fn field_end(&self, mut position: usize) -> usize {
        const ONES: u64 = u64::MAX / 255;
        let bytes = self.text.as_bytes();
        let twin = if self.delimiter == SPACES { b'\t' } else { self.delimiter };
        let stops = [self.delimiter, twin, b'\n', b'\r'];
        while let Some(word) = bytes[position..].first_chunk() {
            let found = stops.iter().fold(0, |found, &stop| {
                let difference = u64::from_le_bytes(*word) ^ (ONES * u64::from(stop));
                found | (difference.wrapping_sub(ONES) & !difference & (ONES << 7))
            });
            if found != 0 {
                return position + found.trailing_zeros() as usize / 8;
            }
            position += 8;
        }
        position + bytes[position..].iter().take_while(|byte| !stops.contains(byte)).count()
    }
}

#[inline(always)]
fn is_padding(byte: u8, delimiter: u8) -> bool {
    byte == b' ' || (byte == b'\t' && delimiter != b'\t')
}

/// The quote that closes the one at `open`, past any doubled ones.
#[inline]
fn closing_quote(bytes: &[u8], open: usize) -> Option<usize> {
    let mut position = open + 1;
    loop {
        position += memchr(b'"', &bytes[position..])?;
        if bytes.get(position + 1) != Some(&b'"') {
            return Some(position);
        }
        position += 2;
    }
}

/// The position after each line end, whether that is LF, CRLF or CR.
pub(super) fn line_ends(bytes: &[u8]) -> impl Iterator<Item = usize> {
    memchr2_iter(b'\n', b'\r', bytes)
        .filter(|&at| !bytes[at..].starts_with(b"\r\n"))
        .map(|at| at + 1)
}

#[inline]
pub(super) fn count_line_ends(bytes: &[u8]) -> usize {
    if bytes.iter().all(|&byte| byte > b'\r') { 0 } else { line_ends(bytes).count() }
}

/// The end of the last complete record in `bytes`, which start at a record. It agrees with
/// [`Records`], but looks only at quotes, so that one thread can feed many.
pub(super) fn last_record_end(bytes: &[u8], delimiter: u8) -> Option<usize> {
    // A final CR may be the first half of a CRLF.
    let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
    let starts_field = |quote: usize| {
        let mut before = bytes[..quote].iter().rev().copied();
        match delimiter {
            SPACES => before.next().is_none_or(|byte| b" \t\r\n".contains(&byte)),
            _ => (before.find(|&byte| !is_padding(byte, delimiter)))
                .is_none_or(|byte| [delimiter, b'\r', b'\n'].contains(&byte)),
        }
    };
    let (mut end, mut position) = (None, 0);
    loop {
        let quote = memchr(b'"', &bytes[position..]).map(|offset| position + offset);
        let unquoted = &bytes[position..quote.unwrap_or(bytes.len())];
        end = memrchr2(b'\n', b'\r', unquoted).map(|offset| position + offset + 1).or(end);
        let next =
            quote.and_then(|at| if starts_field(at) { closing_quote(bytes, at) } else { quote });
        let Some(next) = next else { return end };
        position = next + 1;
    }
}

pub(super) fn long_line() -> Error {
    Error::limit(format!("the line is longer than the limit of {} MiB", MAX_LINE_BYTES >> 20))
}
