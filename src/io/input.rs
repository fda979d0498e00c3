//! From a path or a stream to bytes of a known format.

use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read, Seek, Take};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::{ExpansionLimit, ReadOptions};
use crate::diagnostic::{Error, Result, bail, error};

/// Files that people mistake for tables, by their first bytes.
const FOREIGN: [(&[&[u8]], &str); 18] = [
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
    (&[b"7z\xbc\xaf", b"Rar!\x1a"], "a 7z or rar archive"),
    (&[b"Obj\x01"], "an Avro file"),
    (&[b"<stata_dta>"], "a Stata file"),
    (&[b"$FL2", b"$FL3"], "an SPSS file"),
    (&[b"HEADER RECORD*******"], "a SAS transport file"),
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

pub(super) enum Format {
    /// Without a byte-order mark, and turned into UTF-8 from this encoding. UTF-8 is not yet checked.
    Text(Input, &'static Encoding),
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
            let decoder = MultiGzDecoder::new(self.stream.take(u64::MAX));
            self = Self::new(Gunzip { decoder, unpacked: 0 }, &self.name);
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
        let refuse = |name: &str, kind: &str| {
            error!(Data, "{name} is {kind}; save the table as CSV (UTF-8, plain or gzipped), "
                "Parquet or .npy")
        };
        if let Some(kind) = foreign_kind(&start) {
            return Err(refuse(&self.name, kind));
        }
        let encoding = Encoding::for_bom(&start).map(|marked| marked.0).or(given).unwrap_or(UTF_8);
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(Some(encoding).filter(|&e| e != UTF_8));
        decoder.utf8_passthru(true).strip_bom(true);
        self = Self::new(decoder.build(self.stream), &self.name);
        let start = self.peek()?;
        let visible: Vec<u8> = start.iter().copied().filter(u8::is_ascii_graphic).take(2).collect();
        if matches!(&visible[..], b"{\"" | b"[{" | b"[[") {
            return Err(refuse(&self.name, "JSON"));
        } else if is_binary(&start, options.delimiter) {
            bail!(Data, (self.name) " is a binary file, or text in another encoding than "
                (encoding.name()) "; if it is text, name its encoding, as in "
                [encoding = "utf-16le"]);
        }
        Ok(Format::Text(self, encoding))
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

/// A gzip stream, within the limit on what it may expand to.
struct Gunzip {
    /// `Take` counts the packed bytes, downwards.
    decoder: MultiGzDecoder<Take<Box<dyn Read + Send>>>,
    unpacked: u64,
}

impl Read for Gunzip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decoder.read(buffer)?;
        self.unpacked += count as u64;
        let packed = u64::MAX - self.decoder.get_ref().limit();
        ExpansionLimit::GZIP.check(packed, self.unpacked).map(|()| count).map_err(io::Error::other)
    }
}

pub(super) fn encrypted() -> Error {
    error!(Data, "this is an encrypted Parquet file; save a copy without encryption")
}

/// Damaged content is the data's fault, and anything else the operating system's.
pub(super) fn read_error(name: &str, cause: &io::Error) -> Error {
    if let Some(own) = cause.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) {
        return own.clone().within(name);
    }
    match (cause.raw_os_error(), cause.kind()) {
        (None, ErrorKind::UnexpectedEof) => error!(Data, "{name}: the gzip data is cut off"),
        (None, ErrorKind::InvalidInput) => error!(Data, "{name}: the gzip data is damaged"),
        (None, ErrorKind::InvalidData) => error!(Data, "{name}: {cause}"),
        _ => Error::io(format_args!("read {name}"), cause),
    }
}

fn foreign_kind(start: &[u8]) -> Option<&'static str> {
    let known = FOREIGN.iter().find(|(marks, _)| marks.iter().any(|mark| start.starts_with(mark)));
    // A tar header begins with a name that is padded with zeros. The oldest kind has no magic word.
    let is_tar = start.len() >= 512
        && (start[257..].starts_with(b"ustar") && start[..257].contains(&0)
            || (start[0] != 0 && start[99] == 0 && start[100..106].iter().all(u8::is_ascii_digit)));
    known.map(|(_, kind)| *kind).or(is_tar.then_some("a tar archive, which must be unpacked"))
}

fn is_binary(start: &[u8], delimiter: Option<char>) -> bool {
    let count = |is: &dyn Fn(u8) -> bool| start.iter().filter(|&&byte| is(byte)).count();
    let is_control = |b| matches!(b, 1..=8 | 14..=25 | 28..=31) && delimiter != Some(char::from(b));
    (40 * count(&is_control)).max(10 * count(&|byte| byte == 0)) > start.len()
}
