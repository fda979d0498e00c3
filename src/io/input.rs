//! From a path or a stream to bytes of a known format.

use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read, Seek};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::ReadOptions;
use crate::diagnostic::{Error, Result, bail, error};

/// Files that people mistake for tables, by their first bytes.
const FOREIGN: [(&[&[u8]], &str); 13] = [
    (&[b"PK\x03\x04"], "a zip archive, such as an Excel workbook (xlsx) or an npz file"),
    (&[b"\xd0\xcf\x11\xe0"], "an Excel workbook (xls)"),
    (&[b"%PDF-"], "a PDF document"),
    (&[b"\x28\xb5\x2f\xfd"], "compressed with zstd"),
    (&[b"\xfd7zXZ\0"], "compressed with xz"),
    (&[b"BZh91AY"], "compressed with bzip2"),
    (&[b"\x1f\x8b"], "gzipped twice"),
    (&[b"SQLite format 3"], "an SQLite database"),
    (&[b"ARROW1\0"], "an Arrow or Feather file"),
    (&[b"\x89HDF"], "an HDF5 file"),
    (&[b"\xff\xfe\0\0", b"\0\0\xfe\xff"], "UTF-32 text"),
    (&[b"<?xml"], "XML"),
    (&[b"<!DOCTYPE", b"<html"], "a web page"),
];

pub(super) struct Input {
    pub name: String,
    pub stream: Box<dyn Read + Send>,
    /// The same bytes, if they can be read out of order.
    file: Option<File>,
}

/// A text's encoding, if anything has shown it.
pub(super) type Known = Option<&'static Encoding>;

pub(super) enum Format {
    /// Without its byte-order mark, and turned into UTF-8 if its encoding is known.
    Text(Input, Known),
    Parquet(File),
    Npy(File),
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::new(io::stdin(), "standard input"));
        }
        let name = path.display().to_string();
        let file = File::open(path).map_err(|cause| read_error(&name, &cause))?;
        let seekable = file.try_clone().ok().filter(|_| path.is_file());
        Ok(Self { file: seekable, ..Self::new(file, &name) })
    }

    pub fn new(reader: impl Read + Send + 'static, name: &str) -> Self {
        Self { name: name.to_owned(), stream: Box::new(reader), file: None }
    }

    pub fn identify(mut self, options: &ReadOptions) -> Result<Format> {
        let (given, mut start) = (options.checked_encoding()?, self.peek()?);
        if start.starts_with(b"\x1f\x8b") {
            self = Self::new(MultiGzDecoder::new(self.stream), &self.name);
            start = self.peek()?;
        }
        // A header may well begin `PAR1,PAR2` or `PARENT`.
        let is_text = |b: &u8| b.is_ascii_alphanumeric() || b",;| _\t\r\n".contains(b);
        if start.starts_with(b"PAR1") && start.get(4).is_some_and(|next| !is_text(next)) {
            return self.into_file().map(Format::Parquet);
        } else if start.starts_with(b"\x93NUMPY") {
            return self.into_file().map(Format::Npy);
        } else if start.starts_with(b"PARE") && !start.is_ascii() && start.contains(&0) {
            return Err(encrypted().within(self.name));
        }
        let marked = Encoding::for_bom(&start).map(|(encoding, _)| encoding);
        let encoding = marked.or(given).or_else(|| unmarked_utf16(&start));
        let is_wide = encoding == Some(UTF_16LE) || encoding == Some(UTF_16BE);
        if let Some(kind) = foreign_kind(&start, is_wide, options.delimiter) {
            bail!(Data, (self.name) " is {kind}; save the table as CSV (UTF-8, plain or "
                "gzipped), Parquet or .npy");
        }
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(encoding.filter(|&e| e != UTF_8)).utf8_passthru(true).strip_bom(true);
        Ok(Format::Text(Self::new(decoder.build(self.stream), &self.name), encoding))
    }

    /// The first bytes, which stay in the stream.
    fn peek(&mut self) -> Result<Vec<u8>> {
        let mut start = Vec::new();
        let read = self.stream.by_ref().take(4096).read_to_end(&mut start);
        // A terminal would wait for a second end of file.
        let more = if read.map_err(|e| read_error(&self.name, &e))? < 4096 { 0 } else { u64::MAX };
        let rest = std::mem::replace(&mut self.stream, Box::new(io::empty()));
        self.stream = Box::new(Cursor::new(start.clone()).chain(rest.take(more)));
        Ok(start)
    }

    /// Binary formats are read out of order, so a stream goes through a temporary file.
    fn into_file(mut self) -> Result<File> {
        let spool = |mut file| io::copy(&mut self.stream, &mut file).map(|_| file);
        let file = self.file.map_or_else(|| tempfile::tempfile().and_then(spool), Ok);
        let rewound = file.and_then(|mut file| file.rewind().map(|()| file));
        rewound.map_err(|cause| read_error(&self.name, &cause))
    }
}

pub(super) fn encrypted() -> Error {
    error!(Data, "this is an encrypted Parquet file; save a copy without encryption")
}

/// Damaged content is the data's fault, and anything else the operating system's.
pub(super) fn read_error(name: &str, cause: &io::Error) -> Error {
    match (cause.raw_os_error(), cause.kind()) {
        (None, ErrorKind::UnexpectedEof) => error!(Data, "{name}: the gzip data is cut off"),
        (None, ErrorKind::InvalidInput) => error!(Data, "{name}: the gzip data is damaged"),
        (None, ErrorKind::InvalidData) => error!(Data, "{name}: {cause}"),
        _ => Error::io(format_args!("read {name}"), cause),
    }
}

/// ASCII characters in UTF-16 have a zero in every other byte. The decoders look only for a
/// byte-order mark, and files without one have always opened.
fn unmarked_utf16(start: &[u8]) -> Known {
    let zeros = |parity| start.iter().skip(parity).step_by(2).filter(|&&byte| byte == 0).count();
    let (even, odd, pairs) = (zeros(0), zeros(1), start.len() / 2);
    let lopsided = |many: usize, few: usize| many * 2 > pairs.max(2) && few * 20 <= many;
    lopsided(odd, even).then_some(UTF_16LE).or(lopsided(even, odd).then_some(UTF_16BE))
}

fn foreign_kind(start: &[u8], is_wide: bool, delimiter: Option<char>) -> Option<&'static str> {
    let known = FOREIGN.iter().find(|(marks, _)| marks.iter().any(|mark| start.starts_with(mark)));
    let visible: Vec<u8> = start.iter().copied().filter(u8::is_ascii_graphic).take(2).collect();
    let count = |is: &dyn Fn(u8) -> bool| start.iter().filter(|&&byte| is(byte)).count();
    let is_control = |b| matches!(b, 1..=8 | 14..=25 | 28..=31) && delimiter != Some(char::from(b));
    let is_binary = (40 * count(&is_control)).max(3 * count(&|byte| byte == 0)) > start.len();
    (known.map(|(_, kind)| *kind))
        .or(matches!(&visible[..], b"{\"" | b"[{" | b"[[").then_some("JSON"))
        .or((is_binary && !is_wide).then_some("a binary file, not text"))
}
