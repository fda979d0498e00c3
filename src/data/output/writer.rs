//! A table of results, written block by block.

use std::borrow::Cow;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::{fmt, mem};

use flate2::Compression;
use flate2::write::GzEncoder;
use rayon::prelude::*;

use super::destination::{Destination, is_standard, write_error};
use super::parquet::ParquetWriter;
use crate::data::header::Header;
use crate::data::number::is_numeric;
use crate::diagnostic::Notices;
use crate::diagnostic::{Error, Result};

/// Rows are formatted in parallel, in pieces of about this many cells.
const PIECE_CELLS: usize = 1 << 13;

/// One column of a block of results.
#[derive(Clone, Debug, PartialEq)]
pub enum OutputColumn {
    /// In CSV, the shortest spelling that reads back exactly. NaN is an empty cell.
    Numbers(Vec<f64>),
    /// Codes or counts.
    Integers(Vec<u32>),
    /// Labels or copied cells.
    Text(Vec<String>),
}

impl OutputColumn {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Numbers(values) => values.len(),
            Self::Integers(values) => values.len(),
            Self::Text(values) => values.len(),
        }
    }
}

/// Writes CSV or TSV, gzipped or not, or Parquet. A file appears, whole, only when
/// [`finish`](Self::finish) succeeds.
pub struct TableWriter {
    name: String,
    sink: Sink,
    style: Style,
    /// The names and kinds of the first block's columns.
    columns: Option<Vec<(String, mem::Discriminant<OutputColumn>)>>,
    notices: Notices,
}

/// Formats that are not written. Text under such a name would mislead whatever opens it.
const OTHER_FORMATS: [&str; 14] = [
    "arrow", "bz2", "feather", "json", "jsonl", "npy", "npz", "ods", "pkl", "xls", "xlsx", "xz",
    "zip", "zst",
];

#[derive(Clone, Copy)]
struct Style {
    delimiter: u8,
    exact: bool,
}

enum Sink {
    Csv(Destination),
    Gzip(Box<GzEncoder<Destination>>),
    Parquet(Box<ParquetWriter>),
}

impl TableWriter {
    /// Opens `path`, whose extension decides the format. `None` or `-` is standard output.
    ///
    /// Unless `exact`, CSV text that a spreadsheet would run as a formula gets a leading `'`.
    pub fn create(path: Option<&Path>, exact: bool) -> Result<Self> {
        let path = path.unwrap_or(Path::new("-"));
        let name =
            if is_standard(path) { "standard output".into() } else { path.display().to_string() };
        let lowered = name.to_ascii_lowercase();
        let (stem, is_gzip) =
            lowered.strip_suffix(".gz").map_or((&*lowered, false), |stem| (stem, true));
        let extension = Path::new(stem).extension().and_then(|text| text.to_str()).unwrap_or("");
        if OTHER_FORMATS.contains(&extension) || (is_gzip && extension == "parquet") {
            return Err(Error::usage(format!(
                "{name} names a format that is not written; end it in .csv, .tsv, .csv.gz or .parquet"
            )));
        }
        let destination = Destination::open(path).map_err(|cause| write_error(&name, &cause))?;
        let sink = match extension {
            "parquet" => Sink::Parquet(Box::new(ParquetWriter::new(destination))),
            _ if is_gzip => Sink::Gzip(Box::new(GzEncoder::new(destination, Compression::new(3)))),
            _ => Sink::Csv(destination),
        };
        let style = Style { delimiter: if extension == "tsv" { b'\t' } else { b',' }, exact };
        Ok(Self { name, sink, style, columns: None, notices: Notices::default() })
    }

    /// Adds rows. Every block has the same columns, and its columns have the same length.
    pub fn write(&mut self, block: &[(String, OutputColumn)]) -> Result<()> {
        let columns: Vec<_> =
            block.iter().map(|(name, values)| (name.clone(), mem::discriminant(values))).collect();
        let rows = block.first().map_or(0, |(_, values)| values.len());
        if block.is_empty()
            || block.iter().any(|(_, values)| values.len() != rows)
            || self.columns.as_ref().is_some_and(|first| *first != columns)
        {
            return Err(Error::usage("a block of output has other columns or uneven ones"));
        }
        // A kept column may be called `prediction` too.
        let header = self.columns.replace(columns).is_none().then(|| {
            let mut header = Header::default();
            block
                .iter()
                .filter_map(|(name, _)| header.push(name))
                .for_each(|n| self.notices.push(n));
            header
        });
        let names = header.as_ref().map(Header::names);
        let defused = match &mut self.sink {
            Sink::Csv(out) => write_csv(out, names, block, self.style),
            Sink::Gzip(out) => write_csv(out, names, block, self.style),
            Sink::Parquet(out) => out.write(names, block).map(|()| 0),
        };
        let what = "a leading ' so that no spreadsheet runs a formula; --exact-text turns this off";
        let defused = defused.map_err(|cause| write_error(&self.name, &cause))?;
        self.notices.count(
            defused,
            format!("cell was given {what}"),
            format!("cells were given {what}"),
        );
        Ok(())
    }

    /// Completes the output, and returns notices about it.
    pub fn finish(self) -> Result<Vec<String>> {
        let destination = match self.sink {
            Sink::Csv(destination) => Ok(destination),
            Sink::Gzip(encoder) => encoder.finish(),
            Sink::Parquet(writer) => writer.finish(),
        };
        destination
            .and_then(Destination::commit)
            .map_err(|cause| write_error(&self.name, &cause))?;
        Ok(self.notices.messages())
    }
}

impl fmt::Debug for TableWriter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("TableWriter").field("name", &self.name).finish_non_exhaustive()
    }
}

/// Writes the header, if there is one, and the rows. Returns the number of defused cells.
fn write_csv(
    out: &mut impl Write,
    header: Option<&[String]>,
    block: &[(String, OutputColumn)],
    style: Style,
) -> io::Result<usize> {
    let header = header.map(|names| {
        let cells =
            names.iter().map(|name| (String::new(), OutputColumn::Text(vec![name.clone()])));
        format_rows(&cells.collect::<Vec<_>>(), 0..1, style)
    });
    let (rows, step) = (block[0].1.len(), PIECE_CELLS.div_ceil(block.len()));
    let starts = (0..rows).into_par_iter().step_by(step);
    let pieces: Vec<_> =
        starts.map(|start| format_rows(block, start..rows.min(start + step), style)).collect();
    header.into_iter().chain(pieces).try_fold(0, |total, piece| {
        let (text, defused) = piece?;
        out.write_all(&text).map(|()| total + defused)
    })
}

fn format_rows(
    block: &[(String, OutputColumn)],
    rows: Range<usize>,
    style: Style,
) -> io::Result<(Vec<u8>, usize)> {
    let mut csv = csv::WriterBuilder::new().delimiter(style.delimiter).from_writer(Vec::new());
    let (mut record, mut defused) = (csv::ByteRecord::new(), 0);
    let (mut number, mut integer) = (zmij::Buffer::new(), itoa::Buffer::new());
    for row in rows {
        record.clear();
        for (_, column) in block {
            let cell: Cow<'_, str> = match column {
                OutputColumn::Numbers(values) if values[row].is_nan() => "".into(),
                OutputColumn::Numbers(values) => number.format(values[row]).into(),
                OutputColumn::Integers(values) => integer.format(values[row]).into(),
                OutputColumn::Text(values) if !style.exact && is_formula(&values[row]) => {
                    defused += 1;
                    format!("'{}", values[row]).into()
                }
                OutputColumn::Text(values) => values[row].as_str().into(),
            };
            record.push_field(cell.as_bytes());
        }
        csv.write_byte_record(&record)?;
    }
    Ok((csv.into_inner().map_err(|error| error.into_error())?, defused))
}

/// Whether a spreadsheet would run this text. A lone sign and a signed number are harmless.
fn is_formula(text: &str) -> bool {
    let text = text.trim_start();
    text.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        && text.chars().nth(1).is_some()
        && !is_numeric(text)
}
