//! A table of results, written block by block.

mod column;
mod npy;
mod parquet;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use fairmetric::{OutputFile, Table};
use flate2::write::GzEncoder;
use rayon::prelude::*;

pub use self::column::OutputColumn;
use self::column::OutputColumn::{Categories, Integers, Lists, Numbers, Text};
use crate::console::printable;
use crate::failure::{Failure, Outcome, bail};

/// Formats that are not written. Text under such a name would mislead whatever opens it.
const OTHER_FORMATS: &str = "arrow bz2 feather json jsonl npz ods pkl xls xlsx xz zip zst";

enum Sink {
    Csv(OutputFile),
    Gzip(Box<GzEncoder<OutputFile>>),
    Npy(Box<npy::Array>),
    Parquet(Box<parquet::Writer>),
}

/// Writes CSV or TSV, gzipped or not, Parquet or `.npy`. A file appears only when `finish` succeeds.
pub struct TableWriter {
    pub temporary: Option<PathBuf>,
    /// Whether numbers are rounded to `f32`.
    pub is_f32: bool,
    name: String,
    sink: Sink,
    delimiter: u8,
    /// Cells that were given a `'` so that no spreadsheet runs them, unless text stays exact.
    defused: Option<usize>,
    /// A table without rows, once there is a block. It makes repeated names unique.
    header: Option<Table>,
}

impl TableWriter {
    /// Opens `path`, whose ending decides the format.
    pub fn create(path: &Path, exact: bool) -> Outcome<Self> {
        let (name, lowered) = (path.display().to_string(), path.to_string_lossy().to_lowercase());
        let stem = lowered.strip_suffix(".gz").unwrap_or(&lowered);
        let (ending, is_gzip) = (Path::new(stem).extension().unwrap_or_default(), stem != lowered);
        let is_other = OTHER_FORMATS.split(' ').any(|other| other == ending);
        if is_other || (is_gzip && (ending == "parquet" || ending == "npy")) {
            bail!(usage, "{name} names a format that is not written; end it in .csv, .tsv, "
                ".csv.gz, .parquet or .npy");
        }
        let file = OutputFile::create(path)?;
        let temporary = file.temporary_path().map(Path::to_owned);
        let sink = match file {
            file if ending == "parquet" => Sink::Parquet(parquet::Writer::new(file).into()),
            file if ending == "npy" => {
                Sink::Npy(npy::Array::new(file).map_err(|cause| failure(&name, cause))?.into())
            }
            file if is_gzip => Sink::Gzip(GzEncoder::new(file, flate2::Compression::new(3)).into()),
            file => Sink::Csv(file),
        };
        let delimiter = if ending == "tsv" { b'\t' } else { b',' };
        let defused = (!exact).then_some(0);
        Ok(Self { temporary, is_f32: false, name, sink, delimiter, defused, header: None })
    }

    pub fn is_array(&self) -> bool {
        matches!(self.sink, Sink::Npy(_))
    }

    pub fn has_lists(&self) -> bool {
        matches!(self.sink, Sink::Parquet(_))
    }

    /// Whether the format tells numbers from text.
    pub fn has_types(&self) -> bool {
        matches!(self.sink, Sink::Npy(_) | Sink::Parquet(_))
    }

    /// Adds rows. Every block has the same columns.
    pub fn write(&mut self, block: Vec<(String, OutputColumn)>, rows: usize) -> Outcome {
        let has_lists = self.has_lists();
        let spread = |(name, column): (String, OutputColumn)| match column {
            Lists(lists) if !has_lists => {
                let elements = lists.columns().into_iter().enumerate();
                elements.map(|(at, own)| (format!("{name}[{at}]"), Numbers(own.to_vec()))).collect()
            }
            column => vec![(name, column)],
        };
        let (names, columns): (Vec<_>, Vec<_>) = block.into_iter().flat_map(spread).unzip();
        let is_too_large = |number: &f64| number.is_finite() && (*number as f32).is_infinite();
        let overflows = |column: &OutputColumn| match column {
            Numbers(values) => values.iter().any(is_too_large),
            Lists(values) => values.iter().any(is_too_large),
            _ => false,
        };
        if self.is_f32 && columns.iter().any(overflows) {
            bail!(failed, "a number is too large for --float32");
        }
        let is_first = self.header.is_none();
        if is_first {
            self.header =
                Some(names.iter().try_fold(Table::new(), |t, name| t.with_numbers(name, []))?);
        }
        let names = self.header.iter().flat_map(Table::column_names);
        let is_terminal = matches!(&self.sink, Sink::Csv(file) if file.is_terminal());
        let out: &mut dyn Write = match &mut self.sink {
            Sink::Csv(file) => file,
            Sink::Gzip(encoder) => encoder,
            Sink::Npy(array) => {
                let numbers = |(column, name)| match column {
                    Numbers(values) => Ok(values),
                    Integers(values) => Ok(values.into_iter().map(|own| own as f64).collect()),
                    Text(_) | Categories(..) | Lists(_) => {
                        bail!(usage, "an array holds only numbers, and "
                        "`{name}` is text; write .csv or .parquet")
                    }
                };
                let columns =
                    columns.into_iter().zip(names).map(numbers).collect::<Outcome<Vec<_>>>()?;
                let written = array.write(&columns, rows, self.is_f32);
                return written.map_err(|cause| failure(&self.name, cause));
            }
            Sink::Parquet(writer) => {
                let written = writer.write(names.zip(columns), self.is_f32);
                return written.map_err(|cause| failure(&self.name, cause.into()));
            }
        };
        let header: Vec<_> = names.map(|name| Text(vec![name.to_owned()])).collect();
        let format = |columns, rows| {
            format_rows(columns, rows, self.delimiter, self.defused.is_some(), self.is_f32)
        };
        let step = 8192_usize.div_ceil(columns.len());
        let starts = (0..rows).into_par_iter().step_by(step);
        let pieces: Vec<_> =
            starts.map(|start| format(&columns, start..rows.min(start + step))).collect();
        let first = is_first.then(|| format(&header, 0..1));
        for (mut text, defused) in first.into_iter().chain(pieces) {
            if is_terminal {
                text = printable(&String::from_utf8_lossy(&text)).into_bytes();
            }
            out.write_all(&text).map_err(|cause| failure(&self.name, cause))?;
            self.defused = self.defused.map(|count| count + defused);
        }
        Ok(())
    }

    /// Completes the output, and returns notices about it.
    pub fn finish(self) -> Outcome<Vec<String>> {
        let file = match self.sink {
            Sink::Csv(file) => Ok(file),
            Sink::Gzip(encoder) => encoder.finish(),
            Sink::Npy(array) => array.finish(),
            Sink::Parquet(writer) => writer.finish().map_err(Into::into),
        };
        file.map_err(|cause| failure(&self.name, cause))?.commit()?;
        let what =
            "given a leading ' so that no spreadsheet runs a formula; --exact-text turns this off";
        let defused = self.defused.filter(|&count| count > 0).map(|count| {
            format!("{count} {} {what}", if count == 1 { "cell was" } else { "cells were" })
        });
        Ok(self.header.iter().flat_map(Table::notices).chain(defused).collect())
    }
}

/// A closed pipe is known as one, however deep the Parquet writer has wrapped it.
fn failure(name: &str, cause: io::Error) -> Failure {
    let causes =
        std::iter::successors(Some(&cause as &dyn std::error::Error), |error| error.source());
    match causes.filter_map(|error| error.downcast_ref::<io::Error>()).last().map(io::Error::kind) {
        Some(io::ErrorKind::BrokenPipe) => Failure::closed_pipe(),
        _ if name == "-" => Failure::failed(format!("cannot write standard output: {cause}")),
        _ => Failure::failed(format!("cannot write {name}: {cause}")),
    }
}

/// The rows as CSV, and the number of cells that were defused.
fn format_rows(
    columns: &[OutputColumn],
    rows: std::ops::Range<usize>,
    delimiter: u8,
    defuses: bool,
    is_f32: bool,
) -> (Vec<u8>, usize) {
    let mut csv = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
    let (mut record, mut number, mut defused) = (csv::StringRecord::new(), zmij::Buffer::new(), 0);
    let mut push_text = |record: &mut csv::StringRecord, text: &str| {
        if defuses && is_formula(text.trim_start()) {
            defused += 1;
            record.push_field(&format!("'{text}"));
        } else {
            record.push_field(text);
        }
    };
    for row in rows {
        record.clear();
        columns.iter().for_each(|column| match column {
            Numbers(values) if values[row].is_nan() => record.push_field(""),
            Numbers(values) if is_f32 => record.push_field(number.format(values[row] as f32)),
            Lists(_) => unreachable!("its elements are columns by now"),
            Numbers(values) => record.push_field(number.format(values[row])),
            Integers(values) => record.push_field(itoa::Buffer::new().format(values[row])),
            Text(values) => push_text(&mut record, &values[row]),
            Categories(texts, codes) => {
                push_text(&mut record, texts[codes[row] as usize].as_deref().unwrap_or_default());
            }
        });
        csv.write_byte_record(record.as_byte_record()).expect("rows of one width go to memory");
    }
    (csv.into_inner().expect("it goes to memory"), defused)
}

/// Whether a spreadsheet would run this text. A lone sign and a signed number are harmless.
fn is_formula(text: &str) -> bool {
    let rest = text.strip_prefix(['=', '+', '-', '@', '＝', '＋', '－', '＠']).unwrap_or_default();
    !rest.is_empty() && text.replace([',', ' ', '\''], "").parse::<f64>().is_err()
}
