//! Cutting a stream of text into pieces that can be parsed apart. Every line end becomes LF.

use std::borrow::Cow;
use std::io::Read;

use encoding_rs::{UTF_8, WINDOWS_1252};
use memchr::{memchr_iter, memrchr};

use super::records::{Fault, count_lines, quoted_cells};
use crate::diagnostic::{Notices, Result, error, message};
use crate::io::input::read_error;
use crate::io::{Input, Known, Limit};

pub(super) struct Chunks {
    input: Input,
    buffer: Vec<u8>,
    ended: bool,
    after_cr: bool,
    /// The lines that [`Self::skip_lines`] has dropped.
    pub skipped: usize,
}

impl Chunks {
    pub fn new(input: Input) -> Self {
        Self { input, buffer: Vec::new(), ended: false, after_cr: false, skipped: 0 }
    }

    /// Where a piece of about `length` bytes ends: at the `cut` of the shortest start that has one.
    fn end(&mut self, mut length: usize, cut: impl Fn(&[u8]) -> Option<usize>) -> Result<usize> {
        loop {
            while !self.ended && self.buffer.len() < length {
                self.fill(length - self.buffer.len())?;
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
    pub fn next(&mut self, length: usize, delimiter: u8) -> Result<Vec<u8>> {
        let end = self.end(length, |bytes| {
            let (mut end, mut from) = (None, 0);
            for (_, open, close) in quoted_cells(bytes, delimiter).chain([(0, bytes.len(), None)]) {
                end = memrchr(b'\n', &bytes[from..open]).map(|at| from + at + 1).or(end);
                from = close.unwrap_or(bytes.len());
            }
            end
        })?;
        let rest = self.buffer.split_off(end);
        Ok(std::mem::replace(&mut self.buffer, rest))
    }
}

/// The text of some lines, which are UTF-8 by now if their `encoding` is known. Otherwise a line that
/// is not UTF-8 is Windows-1252: files of mixed lines have always opened, and no decoder reads those.
pub(super) fn decode<'a>(
    bytes: &'a [u8],
    encoding: Known,
    notices: &mut Notices,
) -> Result<Cow<'a, str>, Fault> {
    let (text, is_mended) = UTF_8.decode_without_bom_handling(bytes);
    let Some(encoding) = encoding.or((!is_mended).then_some(UTF_8)) else {
        notices.push(message!("the text is not UTF-8 and is read as Windows-1252; if that is "
            "wrong, set " [encoding]));
        let legacy = |line| WINDOWS_1252.decode_without_bom_handling(line).0;
        let line = |line| str::from_utf8(line).map_or_else(|_| legacy(line), Cow::from);
        return Ok(String::from_iter(bytes.split_inclusive(|&byte| byte == b'\n').map(line)).into());
    };
    // Only an overlong record is cut within a character, and it is refused for its length.
    let may_be_invalid = (encoding != UTF_8 || is_mended) && bytes.ends_with(b"\n");
    let Some(Some(at)) = may_be_invalid.then(|| text.find('\u{fffd}')) else { return Ok(text) };
    let error = error!(Data, "the text is not valid " (encoding.name()) "; set the right "
        [encoding]);
    Err(Fault(1 + count_lines(&text.as_bytes()[..at]), error))
}
