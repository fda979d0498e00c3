//! Cutting a stream of text into pieces that can be parsed apart. Every line end becomes LF.

use std::io::Read;

use encoding_rs::{Encoding, UTF_8};
use memchr::{memchr_iter, memrchr};

use super::footer::{FOOTER_BYTES, Footer};
use super::quoting::Syntax;
use super::records::{Fault, count_lines};
use crate::diagnostic::{Result, error};
use crate::io::input::read_error;
use crate::io::{Input, Limit};

pub(super) struct Chunks {
    input: Input,
    buffer: Vec<u8>,
    ended: bool,
    after_cr: bool,
    /// The lines that [`Self::skip_lines`] has dropped.
    pub skipped: usize,
    /// What takes notes off the end, until it has been used, and then its notice.
    pub footer: Option<Footer>,
    pub notice: Option<String>,
}

impl Chunks {
    pub fn new(input: Input) -> Self {
        let (buffer, footer, notice) = Default::default();
        Self { input, buffer, ended: false, after_cr: false, skipped: 0, footer, notice }
    }

    /// Where a piece of about `length` bytes ends: at the `cut` of the shortest start that has one.
    fn end(&mut self, mut length: usize, cut: impl Fn(&[u8]) -> Option<usize>) -> Result<usize> {
        loop {
            // Reading ahead keeps any notes out of the pieces until the end is in sight.
            while !self.ended && self.buffer.len() < length + FOOTER_BYTES {
                self.fill(length + FOOTER_BYTES - self.buffer.len())?;
            }
            if let Some(footer) = self.footer.take_if(|_| self.ended) {
                self.notice = footer.cut(&mut self.buffer);
            }
            let start = self.buffer.get(..length);
            match start.map_or(Some(self.buffer.len()), &cut) {
                Some(end) => return Ok(end),
                // The parser will refuse this record, and knows its line and the cause.
                None if length > Limit::LINE.0 + 4 => return Ok(length),
                None => length = (2 * length).min(Limit::LINE.0 + 5),
            }
        }
    }

    fn fill(&mut self, wanted: usize) -> Result<()> {
        let mut block = Vec::with_capacity(wanted);
        let read = self.input.stream.by_ref().take(wanted as u64).read_to_end(&mut block);
        self.ended = read.map_err(|cause| read_error(&self.input.name, &cause))? < wanted;
        let mut start = usize::from(self.after_cr && block.starts_with(b"\n"));
        for at in memchr_iter(b'\r', &block) {
            self.buffer.extend(&block[start..at]);
            self.buffer.push(b'\n');
            start = at + 1 + usize::from(block.get(at + 1) == Some(&b'\n'));
        }
        self.buffer.extend(&block[start..]);
        self.after_cr = block.ends_with(b"\r");
        let is_open = self.ended && self.buffer.last().is_some_and(|&last| last != b'\n');
        self.buffer.extend(is_open.then_some(b'\n'));
        Ok(())
    }

    /// The lines from which a file's dialect is worked out: 256 KiB, or more to reach 16 lines.
    pub fn head(&mut self) -> Result<&[u8]> {
        let enough = |start: &[u8]| count_lines(start) > 16 || start.len() > Limit::LINE.0;
        let cut = |start: &[u8]| Some(memrchr(b'\n', start).filter(|_| enough(start))? + 1);
        self.end(256 << 10, cut).map(|end| &self.buffer[..end])
    }

    pub fn skip_lines(&mut self, mut lines: usize) -> Result<()> {
        while let Some((last, end)) =
            memchr_iter(b'\n', self.head()?).take(lines).enumerate().last()
        {
            self.buffer.drain(..=end);
            (self.skipped, lines) = (self.skipped + last + 1, lines - last - 1);
        }
        Ok(())
    }

    /// About `length` bytes of whole records; none at the end. It looks only at quotes, so that one
    /// thread can feed many.
    pub fn next(&mut self, length: usize, syntax: Syntax) -> Result<Vec<u8>> {
        let end = self.end(length, |bytes| {
            let (mut end, mut from) = (None, 0);
            for (_, open, close) in syntax.quoted_cells(bytes).chain([(0, bytes.len(), None)]) {
                end = memrchr(b'\n', &bytes[from..open]).map(|at| from + at + 1).or(end);
                from = close.unwrap_or(bytes.len());
            }
            end
        })?;
        let rest = self.buffer.split_off(end);
        Ok(std::mem::replace(&mut self.buffer, rest))
    }
}

/// Checks some lines, which a decoder has turned from this `encoding` into UTF-8 or has passed through.
pub(super) fn checked<'a>(bytes: &'a [u8], encoding: &'static Encoding) -> Result<&'a str, Fault> {
    let start = |_| bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let text = str::from_utf8(bytes).unwrap_or_else(start);
    // Only an overlong record is cut within a character, and it is refused for its length.
    let is_invalid =
        text.len() < bytes.len() && (bytes.ends_with(b"\n") || text.len() + 4 < bytes.len());
    let line_of = |at: usize| 1 + count_lines(&bytes[..at]);
    if encoding != UTF_8
        && let Some(at) = text.find(char::REPLACEMENT_CHARACTER)
    {
        let error = error!(Data, "the text is not valid " (encoding.name()) "; set the right "
            [encoding]);
        return Err(Fault(line_of(at), error));
    } else if is_invalid {
        let error = error!(Data, "the text is not UTF-8; name its encoding with " [encoding]
            ". Excel's plain CSV is often " [encoding = "windows-1252"]);
        return Err(Fault(line_of(text.len()), error));
    }
    Ok(text)
}
