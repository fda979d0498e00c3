//! Splitting text into records and cells.
//!
//! The `csv` crate cannot do this job: it accepts a quote that never closes, and knows neither
//! runs of spaces nor a space before an opening quote. Tests check this code against it.

use std::borrow::Cow;

use memchr::{memchr, memchr2_iter, memrchr2};

use crate::data::spelling::trim;
use crate::data::table::{check_columns, long_cell};
use crate::diagnostic::Error;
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
        self.error.within(format!("{file}, line {}", lines_before + self.line))
    }
}

/// A cell without its quotes and the spaces around it.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    raw: &'a str,
    pub is_quoted: bool,
    /// Whether it holds doubled quotes or line ends.
    is_escaped: bool,
}

impl<'a> Field<'a> {
    #[inline(always)]
    fn bare(text: &'a str) -> Self {
        Self { raw: trim(text), is_quoted: false, is_escaped: false }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.raw.is_empty()
    }

    #[inline(always)]
    pub fn text(&self) -> Cow<'a, str> {
        if self.is_escaped { self.unescaped().into() } else { self.raw.into() }
    }

    #[cold]
    fn unescaped(&self) -> String {
        self.raw.replace("\"\"", "\"").replace("\r\n", "\n").replace('\r', "\n")
    }
}

pub(super) struct Records<'a> {
    text: &'a str,
    delimiter: u8,
    position: usize,
    lines: usize,
    stops: Stops<'a>,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, delimiter: u8) -> Self {
        Self {
            text,
            delimiter,
            position: 0,
            lines: 0,
            stops: Stops::new(text.as_bytes(), delimiter),
        }
    }

    /// The lines that have been read.
    pub fn lines(&self) -> usize {
        self.lines
    }

    /// Adds the next record's fields to `fields`, and returns the line on which it starts.
    #[inline]
    pub fn next(&mut self, fields: &mut Vec<Field<'a>>) -> Result<Option<usize>, Fault> {
        let (bytes, start, line) = (self.text.as_bytes(), self.position, self.lines + 1);
        if start >= bytes.len() {
            return Ok(None);
        }
        let fault = |error| Fault { line, error };
        let before = fields.len();
        if self.delimiter == SPACES || !self.plain_fields(fields) {
            loop {
                fields.push(self.field()?);
                check_columns(fields.len() - before).map_err(fault)?;
                if self.delimiter == SPACES {
                    self.position = self.skip_padding(self.position);
                }
                match bytes.get(self.position) {
                    None | Some(b'\n' | b'\r') => break,
                    _ => self.position += usize::from(self.delimiter != SPACES),
                }
            }
        }
        let length = self.position - start;
        if length > MAX_LINE_BYTES {
            return Err(fault(long_line()));
        }
        if length > MAX_CELL_BYTES && fields[before..].iter().any(|f| f.raw.len() > MAX_CELL_BYTES)
        {
            return Err(fault(long_cell()));
        }
        self.position += if bytes[self.position..].starts_with(b"\r\n") { 2 } else { 1 };
        self.lines += 1;
        Ok(Some(line))
    }

    /// The fast path: reads fields for as long as none is quoted. Returns whether that reached
    /// the record's end.
    #[inline(always)]
    fn plain_fields(&mut self, fields: &mut Vec<Field<'a>>) -> bool {
        let (text, mut stops, mut start) = (self.text, self.stops, self.position);
        let most = fields.len() + MAX_COLUMNS;
        stops.seek(start);
        let is_complete = loop {
            let end = stops.pop();
            let field = Field::bare(&text[start..end]);
            if field.raw.starts_with('"') || fields.len() == most {
                stops = self.stops;
                break false;
            }
            fields.push(field);
            if text.as_bytes().get(end) != Some(&self.delimiter) {
                start = end;
                break true;
            }
            start = end + 1;
        };
        (self.stops, self.position) = (stops, start);
        is_complete
    }

    /// Reads a field, and stops at the delimiter or line end after it.
    #[inline(always)]
    fn field(&mut self) -> Result<Field<'a>, Fault> {
        let start = self.skip_padding(self.position);
        if self.text.as_bytes().get(start) == Some(&b'"') {
            return self.quoted_field(start);
        }
        self.position = self.field_end(start);
        Ok(Field::bare(&self.text[start..self.position]))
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
            let is_escaped = line_ends > 0 || inside.contains('"');
            Ok(Field { raw: trim(inside), is_quoted: true, is_escaped })
        } else if line_ends == 0 {
            // The quotes are part of the text, as in `"Big" Apple`.
            Ok(Field::bare(&self.text[open..self.position]))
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

    /// The next delimiter or line end.
    #[inline(always)]
    fn field_end(&mut self, position: usize) -> usize {
        self.stops.seek(position);
        self.stops.peek()
    }
}

/// The positions of delimiters and line ends. Cells are too short for `memchr` to pay, so 64
/// bytes at a time are compared into a bit mask.
#[derive(Clone, Copy)]
struct Stops<'a> {
    bytes: &'a [u8],
    delimiters: [u8; 2],
    /// The position of the mask's lowest bit.
    base: usize,
    mask: u64,
}

impl<'a> Stops<'a> {
    fn new(bytes: &'a [u8], delimiter: u8) -> Self {
        let delimiters = [delimiter, if delimiter == SPACES { b'\t' } else { delimiter }];
        Self { bytes, delimiters, base: 0, mask: stop_mask(bytes, delimiters) }
    }

    /// Drops the stops before `position`, which is not before any that were popped.
    #[inline(always)]
    fn seek(&mut self, position: usize) {
        match position - self.base {
            offset @ 0..64 => self.mask &= u64::MAX << offset,
            _ => self.load(position),
        }
    }

    /// The next stop. The end of the text is one.
    #[inline(always)]
    fn peek(&mut self) -> usize {
        while self.mask == 0 {
            self.load(self.base + 64);
        }
        self.base + self.mask.trailing_zeros() as usize
    }

    #[inline(always)]
    fn pop(&mut self) -> usize {
        let stop = self.peek();
        self.mask &= self.mask - 1;
        stop
    }

    #[inline(always)]
    fn load(&mut self, base: usize) {
        (self.base, self.mask) = (base, stop_mask(&self.bytes[base..], self.delimiters));
    }
}

/// A bit for each of the first 64 bytes, set where it is a stop or past the end. Written so that
/// the compiler uses vector instructions.
fn stop_mask(bytes: &[u8], delimiters: [u8; 2]) -> u64 {
    let block = bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [b'\n'; 64];
        padded[..bytes.len()].copy_from_slice(bytes);
        padded
    });
    let mut flags = [0; 64];
    for (flag, byte) in flags.iter_mut().zip(block) {
        let is_delimiter = (byte == delimiters[0]) | (byte == delimiters[1]);
        *flag = u8::from(is_delimiter | (byte == b'\n') | (byte == b'\r'));
    }
    // The product gathers the low bits of eight bytes in its top byte.
    let pack =
        |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |mask, eight| mask << 8 | pack(eight))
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
