//! Cutting a stream of text into pieces that can be parsed apart.

use std::borrow::Cow;
use std::io::Read;

use encoding_rs::WINDOWS_1252;

use super::input::{Charset, Stream, read_error};
use super::records::{Fault, count_line_ends, last_record_end, line_ends, long_line};
use crate::diagnostic::{Error, Result};
use crate::limits::MAX_LINE_BYTES;

/// The head, from which a file's layout is worked out, has this many bytes, or more if it needs
/// them to reach this many lines.
const HEAD_BYTES: usize = 256 << 10;
const HEAD_LINES: usize = 16;
/// Enough bytes to be sure that a line without an end is over the limit.
const OVERLONG: usize = MAX_LINE_BYTES + 2;

pub(super) struct Chunks {
    name: String,
    stream: Stream,
    buffer: Vec<u8>,
    ended: bool,
    skipped: usize,
}

impl Chunks {
    pub fn new(stream: Stream, name: &str) -> Self {
        Self { name: name.to_owned(), stream, buffer: Vec::new(), ended: false, skipped: 0 }
    }

    /// The lines that [`Self::skip_lines`] has dropped.
    pub fn skipped(&self) -> usize {
        self.skipped
    }

    fn fill(&mut self, length: usize) -> Result<()> {
        if !self.ended && self.buffer.len() < length {
            let wanted = length - self.buffer.len();
            self.buffer.reserve_exact(wanted);
            let read = self.stream.by_ref().take(wanted as u64).read_to_end(&mut self.buffer);
            self.ended = read.map_err(|cause| read_error(&self.name, &cause))? < wanted;
        }
        Ok(())
    }

    /// The next lines, whole, without consuming them. Empty at the end of the file.
    pub fn head(&mut self) -> Result<&[u8]> {
        let mut length = HEAD_BYTES;
        loop {
            self.fill(length)?;
            if self.ended {
                return Ok(&self.buffer);
            }
            // A final CR may be the first half of a CRLF.
            let complete = || line_ends(&self.buffer).filter(|&end| end < length);
            if complete().nth(HEAD_LINES).is_some() || length == OVERLONG {
                let fault = Fault { line: 1, error: long_line() };
                let end =
                    complete().last().ok_or_else(|| fault.placed(&self.name, self.skipped))?;
                return Ok(&self.buffer[..end]);
            }
            length = OVERLONG.min(length * 2);
        }
    }

    pub fn skip_lines(&mut self, mut lines: usize) -> Result<()> {
        while lines > 0 {
            let head = self.head()?;
            if head.is_empty() {
                break;
            }
            let last = line_ends(head).take(lines).enumerate().last();
            let (found, end) = last.map_or((1, head.len()), |(index, end)| (index + 1, end));
            self.buffer.drain(..end);
            self.skipped += found;
            lines -= found;
        }
        Ok(())
    }

    /// About `length` bytes of whole records.
    pub fn next(&mut self, mut length: usize, delimiter: u8) -> Result<Option<Vec<u8>>> {
        loop {
            self.fill(length)?;
            if self.buffer.len() < length {
                return Ok(Some(std::mem::take(&mut self.buffer)).filter(|rest| !rest.is_empty()));
            }
            if let Some(end) = last_record_end(&self.buffer[..length], delimiter) {
                let rest = self.buffer.split_off(end);
                return Ok(Some(std::mem::replace(&mut self.buffer, rest)));
            }
            if length > OVERLONG {
                // The parser will refuse this record, and knows its line and the cause.
                self.ended = true;
                return Ok(Some(std::mem::take(&mut self.buffer)));
            }
            length = (length * 2).min(OVERLONG + 1);
        }
    }
}

/// The text of some whole lines. It is owned if any of them had to be read as Windows-1252, which
/// is decided line by line so that the cuts between chunks make no difference.
pub(super) fn decode(bytes: &[u8], charset: Charset) -> Result<Cow<'_, str>, Fault> {
    let invalid = |position: usize, encoding: &str| Fault {
        line: 1 + count_line_ends(&bytes[..position]),
        error: Error::data(format!("the text is not valid {encoding}; set the right --encoding")),
    };
    match (std::str::from_utf8(bytes), charset) {
        (Ok(text), Charset::Converted(encoding)) => match text.find(char::REPLACEMENT_CHARACTER) {
            Some(position) => Err(invalid(position, encoding.name())),
            None => Ok(text.into()),
        },
        (Ok(text), _) => Ok(text.into()),
        (Err(_), Charset::Guessed) => {
            let lines = bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r'));
            let decoded = lines.map(|line| match std::str::from_utf8(line) {
                Ok(text) => text.into(),
                Err(_) => WINDOWS_1252.decode_without_bom_handling(line).0,
            });
            Ok(Cow::Owned(decoded.collect()))
        }
        // Only an overlong record is cut within a character.
        (Err(cut), _) if cut.error_len().is_none() && bytes.len() > OVERLONG => {
            decode(&bytes[..cut.valid_up_to()], charset)
        }
        (Err(error), _) => Err(invalid(error.valid_up_to(), "UTF-8")),
    }
}
