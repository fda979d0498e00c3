//! From a path or a stream to bytes of a known format.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::options::ReadOptions;
use crate::diagnostic::{Error, Result};

pub(super) type Stream = Box<dyn Read + Send>;

/// Bytes that are enough to recognise a format.
const PEEK: u64 = 4096;

/// Files that people mistake for tables, by their first bytes.
const FOREIGN: [(&[u8], &str); 15] = [
    (b"PK\x03\x04", "a zip archive, such as an Excel workbook (xlsx) or an npz file"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook (xls)"),
    (b"%PDF-", "a PDF document"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (b"\xfd7zXZ\0", "compressed with xz"),
    (b"BZh91AY", "compressed with bzip2"),
    (b"\x1f\x8b", "gzipped twice"),
    (b"SQLite format 3", "an SQLite database"),
    (b"ARROW1\0", "an Arrow or Feather file"),
    (b"\x89HDF", "an HDF5 file"),
    (b"\xff\xfe\0\0", "UTF-32 text"),
    (b"\0\0\xfe\xff", "UTF-32 text"),
    (b"<?xml", "XML"),
    (b"<!DOCTYPE", "a web page"),
    (b"<html", "a web page"),
];

pub(in crate::data) struct Input {
    name: String,
    stream: Stream,
    /// The same bytes, if they can be read out of order.
    file: Option<File>,
}

pub(super) enum Format {
    Text(Text),
    Parquet(File),
    Npy(File),
}

/// Text without a byte-order mark, as UTF-8 unless `charset` says that this is a guess.
pub(super) struct Text {
    pub stream: Stream,
    pub charset: Charset,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Charset {
    /// UTF-8, with Windows-1252 for the lines that are not.
    Guessed,
    Utf8,
    /// Converted from this encoding, with U+FFFD in place of what was not valid in it.
    Converted(&'static Encoding),
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::stream(io::stdin(), "standard input"));
        }
        let name = path.display().to_string();
        let open = || {
            let file = File::open(path)?;
            let seekable = file.metadata()?.is_file().then(|| file.try_clone()).transpose()?;
            Ok(Self { file: seekable, ..Self::stream(file, &name) })
        };
        open().map_err(|cause| read_error(&name, &cause))
    }

    pub fn stream(reader: impl Read + Send + 'static, name: &str) -> Self {
        Self { name: name.to_owned(), stream: Box::new(reader), file: None }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn identify(mut self, options: &ReadOptions) -> Result<Format> {
        let mut start = self.peek()?;
        if start.starts_with(b"\x1f\x8b") {
            let decoder = MultiGzDecoder::new(self.stream);
            self = Self::stream(Gunzip { decoder, unpacked: 0 }, &self.name);
            start = self.peek()?;
        }
        // A header may well begin `PAR1,PAR2`.
        let continues_as_text = |b: &u8| b.is_ascii_alphanumeric() || b",;| _\t\r\n".contains(b);
        if start.starts_with(b"PAR1") && !start.get(4).is_some_and(continues_as_text) {
            return self.into_file().map(Format::Parquet);
        }
        if start.starts_with(b"\x93NUMPY") {
            return self.into_file().map(Format::Npy);
        }
        let marked = Encoding::for_bom(&start).map(|(encoding, _)| encoding);
        let encoding = marked.or(options.text_encoding()?).or_else(|| unmarked_utf16(&start));
        let is_wide = encoding == Some(UTF_16LE) || encoding == Some(UTF_16BE);
        if let Some(kind) = foreign_kind(&start, is_wide, options.delimiter) {
            return Err(Error::data(format!(
                "{} is {kind}; save the table as CSV (UTF-8, plain or gzipped), Parquet or .npy",
                self.name
            )));
        }
        let charset = match encoding {
            None => Charset::Guessed,
            Some(encoding) if encoding == UTF_8 => Charset::Utf8,
            Some(encoding) => Charset::Converted(encoding),
        };
        let stream = DecodeReaderBytesBuilder::new()
            .encoding(encoding.filter(|&encoding| encoding != UTF_8))
            .utf8_passthru(true)
            .strip_bom(true)
            .build(self.stream);
        Ok(Format::Text(Text { stream: Box::new(stream), charset }))
    }

    /// The first bytes, which stay in the stream.
    fn peek(&mut self) -> Result<Vec<u8>> {
        let mut start = Vec::new();
        let read = self.stream.by_ref().take(PEEK).read_to_end(&mut start);
        let ended = read.map_err(|cause| read_error(&self.name, &cause))? < PEEK as usize;
        let rest = std::mem::replace(&mut self.stream, Box::new(io::empty()));
        // A terminal would wait for a second end of file.
        let rest = rest.take(if ended { 0 } else { u64::MAX });
        self.stream = Box::new(Cursor::new(start.clone()).chain(rest));
        Ok(start)
    }

    /// Binary formats are read out of order, so a stream goes through a temporary file.
    fn into_file(mut self) -> Result<File> {
        let mut spool = || {
            let mut file = match self.file.take() {
                Some(file) => file,
                None => {
                    let mut file = tempfile::tempfile()?;
                    io::copy(&mut self.stream, &mut file)?;
                    file
                }
            };
            file.rewind().map(|()| file)
        };
        spool().map_err(|cause| read_error(&self.name, &cause))
    }
}

/// Damaged content is the data's fault, and anything else the operating system's.
pub(super) fn read_error(name: &str, cause: &io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::InvalidData => Error::data(format!("{name}: {cause}")),
        _ => Error::io(format_args!("read {name}"), cause),
    }
}

/// ASCII characters in UTF-16 have a zero in every other byte.
fn unmarked_utf16(start: &[u8]) -> Option<&'static Encoding> {
    let zeros = |parity| start.iter().skip(parity).step_by(2).filter(|&&byte| byte == 0).count();
    let (even, odd, pairs) = (zeros(0), zeros(1), start.len() / 2);
    let lopsided = |many: usize, few: usize| many * 2 > pairs.max(2) && few * 20 <= many;
    lopsided(odd, even).then_some(UTF_16LE).or(lopsided(even, odd).then_some(UTF_16BE))
}

fn foreign_kind(start: &[u8], is_wide: bool, delimiter: Option<char>) -> Option<&'static str> {
    if let Some((_, kind)) = FOREIGN.iter().find(|(magic, _)| start.starts_with(magic)) {
        return Some(kind);
    }
    let visible: Vec<u8> = start.iter().copied().filter(u8::is_ascii_graphic).take(2).collect();
    if matches!(&visible[..], b"{\"" | b"[{" | b"[[") {
        return Some("JSON");
    }
    let is_control = |&&byte: &&u8| {
        matches!(byte, 1..=8 | 14..=25 | 28..=31) && delimiter != Some(char::from(byte))
    };
    let controls = start.iter().filter(is_control).count();
    let zeros = start.iter().filter(|&&byte| byte == 0).count();
    let is_binary = controls * 40 > start.len() || zeros * 3 > start.len();
    (is_binary && !is_wide).then_some("a binary file, not text")
}

/// Says what is wrong with a gzip stream, and where.
struct Gunzip {
    decoder: MultiGzDecoder<Stream>,
    unpacked: usize,
}

impl Read for Gunzip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.decoder.read(buffer).map_err(|cause| {
            let fault = match cause.kind() {
                io::ErrorKind::UnexpectedEof => "cut off",
                io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => "damaged",
                _ => return cause,
            };
            let message =
                format!("the gzip data is {fault} after {} unpacked bytes", self.unpacked);
            io::Error::new(io::ErrorKind::InvalidData, message)
        })?;
        self.unpacked = self.unpacked.saturating_add(read);
        Ok(read)
    }
}
