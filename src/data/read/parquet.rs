//! Parquet files with flat columns.

use std::fs::File;
use std::sync::Arc;

use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::{DataType, Int96};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::ColumnDescriptor;
use rayon::prelude::*;

use super::options::ReadOptions;
use super::pages::Pages;
use super::{Source, block_rows};
use crate::data::column::Column;
use crate::data::number::widen;
use crate::data::spelling::quoted;
use crate::data::table::{Table, check_columns, push_checked};
use crate::diagnostic::Notices;
use crate::diagnostic::{Error, Result};

/// The slots of a small cache of text values; prime, so that addresses spread over them.
const RECENT: usize = 251;

pub(super) struct ParquetSource {
    file: SerializedFileReader<File>,
    file_bytes: u64,
    leaves: Vec<Leaf>,
    next_group: usize,
    /// One for each leaf, in the current row group.
    readers: Vec<ColumnReader>,
    left_in_group: usize,
    done: usize,
}

/// A column of the file that can be read.
#[derive(Clone, Copy)]
struct Leaf {
    index: usize,
    meaning: Meaning,
    /// The definition level of a value that is present.
    present: i16,
}

/// What a column's stored integers or bytes stand for.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Plain,
    Unsigned,
    Decimal { scale: i32 },
    Date,
    Timestamp { per_second: i64 },
    Hexadecimal,
}

impl ParquetSource {
    pub fn open(
        file: File,
        options: &ReadOptions,
        table: &mut Table,
        notices: &mut Notices,
    ) -> Result<Self> {
        let name = table.name().to_owned();
        guarded(&name, || {
            let file_bytes = file.metadata().map_err(|cause| Error::io("read it", &cause))?.len();
            let file = SerializedFileReader::new(file).map_err(damaged)?;
            let schema = file.metadata().file_metadata().schema_descr_ptr();
            check_columns(schema.num_columns())?;
            let given = options.given_names(schema.num_columns())?;
            let mut leaves = Vec::new();
            for (index, column) in schema.columns().iter().enumerate() {
                let name =
                    given.as_ref().map_or(schema.get_column_root(index).name(), |n| &n[index]);
                let Some(meaning) = meaning(column) else {
                    let name = quoted(name);
                    notices.push(format!(
                        "{name} is left out: it is nested or of an unsupported type"
                    ));
                    continue;
                };
                table.add(name, options.column(name, options.notation().unwrap_or_default()))?;
                leaves.push(Leaf { index, meaning, present: column.max_def_level() });
            }
            if leaves.is_empty() {
                return Err(Error::data("there is no column of plain numbers or text"));
            }
            Ok(Self {
                file,
                file_bytes,
                leaves,
                next_group: 0,
                readers: Vec::new(),
                left_in_group: 0,
                done: 0,
            })
        })
    }

    /// Moves on to a row group that has rows left, if there is one.
    fn advance(&mut self) -> Result<bool> {
        while self.left_in_group == 0 {
            if self.next_group == self.file.num_row_groups() {
                return Ok(false);
            }
            let group = self.file.get_row_group(self.next_group).map_err(damaged)?;
            let cursor = Arc::default();
            let reader = |leaf: &Leaf| {
                let chunk = group.metadata().column(leaf.index);
                // The reader would trust these, and allocate by them.
                let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
                let fits = |bytes| u64::try_from(bytes).is_ok_and(|bytes| bytes <= self.file_bytes);
                if !fits(start) || !fits(chunk.compressed_size()) {
                    return Err(damaged("a column lies outside the file"));
                }
                let pages = group.get_column_page_reader(leaf.index).map_err(damaged)?;
                let pages = Pages::new(pages, chunk.column_type(), &cursor);
                Ok(get_column_reader(chunk.column_descr_ptr(), Box::new(pages)))
            };
            self.readers = self.leaves.iter().map(reader).collect::<Result<_>>()?;
            self.left_in_group = group.metadata().num_rows().try_into().map_err(damaged)?;
            self.next_group += 1;
        }
        Ok(true)
    }
}

impl Source for ParquetSource {
    fn read_more(&mut self, table: &mut Table, _: &mut Notices) -> Result<bool> {
        let name = table.name().to_owned();
        guarded(&name, || {
            if !self.advance()? {
                return Ok(false);
            }
            let rows = self.left_in_group.min(block_rows(self.leaves.len()));
            table.places.mark(table.rows(), self.done + 1);
            let columns = (&self.leaves, &mut self.readers, &mut table.columns).into_par_iter();
            let reads: Vec<_> =
                columns.map(|(leaf, reader, column)| leaf.read(reader, rows, column)).collect();
            for (read, name) in reads.into_iter().zip(table.header.names()) {
                read.map_err(|error| error.within(format!("column {}", quoted(name))))?;
            }
            self.left_in_group -= rows;
            self.done += rows;
            Ok(true)
        })
    }
}

/// The `parquet` crate panics on some damaged pages. The reader is dropped after any error, so
/// nothing sees the state that a panic leaves.
fn guarded<T>(name: &str, read: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(read)).ok();
    outcome.unwrap_or_else(|| Err(damaged("a page cannot be decoded"))).map_err(|e| e.within(name))
}

fn damaged(cause: impl ToString) -> Error {
    let cause = cause.to_string();
    if cause.contains("Disabled feature") || cause.contains("codec") {
        return Error::data(format!(
            "this Parquet compression is not supported ({cause}); use snappy, zstd, gzip or lz4"
        ));
    }
    Error::data(format!("the Parquet data is damaged or cut off ({})", cause.escape_debug()))
}

fn meaning(column: &ColumnDescriptor) -> Option<Meaning> {
    use ConvertedType as Converted;
    if column.max_rep_level() > 0 || column.path().parts().len() > 1 {
        return None;
    }
    Some(match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Timestamp(timestamp)), _) => Meaning::Timestamp {
            per_second: match timestamp.unit {
                TimeUnit::MILLIS => 1_000,
                TimeUnit::MICROS => 1_000_000,
                TimeUnit::NANOS => 1_000_000_000,
            },
        },
        (_, Converted::TIMESTAMP_MILLIS) => Meaning::Timestamp { per_second: 1_000 },
        (_, Converted::TIMESTAMP_MICROS) => Meaning::Timestamp { per_second: 1_000_000 },
        (_, Converted::DATE) => Meaning::Date,
        (_, Converted::DECIMAL) => Meaning::Decimal { scale: column.type_scale() },
        (_, Converted::UINT_32 | Converted::UINT_64) => Meaning::Unsigned,
        (Some(LogicalType::Uuid), _) => Meaning::Hexadecimal,
        _ if column.physical_type() == Physical::FIXED_LEN_BYTE_ARRAY => return None,
        _ => Meaning::Plain,
    })
}

impl Leaf {
    fn read(self, reader: &mut ColumnReader, rows: usize, column: &mut Column) -> Result<()> {
        let is_unsigned = self.meaning == Meaning::Unsigned;
        let mut fault = Ok(());
        // Values from a dictionary page share their bytes, and all stay alive during this call,
        // so an address that was seen before needs no second look.
        let mut recent = [None; RECENT];
        let mut push_bytes = |column: &mut Column, bytes: &[u8]| {
            let identity = (bytes.as_ptr().addr(), bytes.len());
            match &mut recent[identity.0 % RECENT] {
                Some((seen, cell)) if *seen == identity => column.push(*cell),
                slot => match self.push_bytes(column, bytes) {
                    Ok(()) => *slot = Some((identity, column.cell(column.len() - 1))),
                    Err(error) => fault = Err(error),
                },
            }
        };
        match reader {
            ColumnReader::BoolColumnReader(reader) => self.each(reader, rows, column, |c, &v| {
                c.push_text(if v { "true" } else { "false" });
            }),
            ColumnReader::Int32ColumnReader(reader) => self.each(reader, rows, column, |c, &v| {
                self.push_integer(c, if is_unsigned { (v as u32).into() } else { v.into() });
            }),
            ColumnReader::Int64ColumnReader(reader) => self.each(reader, rows, column, |c, &v| {
                self.push_integer(c, if is_unsigned { (v as u64).into() } else { v.into() });
            }),
            ColumnReader::Int96ColumnReader(reader) => self.each(reader, rows, column, |c, v| {
                c.push_text(&timestamp(Int96::to_micros(v).into(), 1_000_000));
            }),
            ColumnReader::FloatColumnReader(reader) => {
                self.each(reader, rows, column, |c, &v| c.push_number(widen(v)))
            }
            ColumnReader::DoubleColumnReader(reader) => {
                self.each(reader, rows, column, |c, &v| c.push_number(v))
            }
            ColumnReader::ByteArrayColumnReader(reader) => {
                self.each(reader, rows, column, |c, v| push_bytes(c, v.data()))
            }
            ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                self.each(reader, rows, column, |c, v| push_bytes(c, v.data()))
            }
        }?;
        fault
    }

    /// Calls `push` for each of the next values, and adds a missing cell for each null.
    fn each<T: DataType>(
        self,
        reader: &mut ColumnReaderImpl<T>,
        rows: usize,
        column: &mut Column,
        mut push: impl FnMut(&mut Column, &T::T),
    ) -> Result<()> {
        let (mut levels, mut values) = (Vec::new(), Vec::new());
        let read = reader.read_records(rows, Some(&mut levels), None, &mut values);
        let short = || damaged("it has fewer values than rows");
        if read.map_err(damaged)?.0 != rows {
            return Err(short());
        }
        let mut values = values.iter();
        for row in 0..rows {
            match levels.get(row) {
                Some(&level) if level > self.present => return Err(damaged("a level is too high")),
                Some(&level) if level < self.present => column.push_text(""),
                _ => push(column, values.next().ok_or_else(short)?),
            }
        }
        Ok(())
    }

    #[inline]
    fn push_integer(self, column: &mut Column, integer: i128) {
        match self.meaning {
            Meaning::Decimal { scale: scale @ 1.. } => {
                column.push_number(format!("{integer}e-{scale}").parse().unwrap_or(f64::INFINITY));
            }
            Meaning::Date => column.push_text(&timestamp(integer * 86_400, 1)),
            Meaning::Timestamp { per_second } => column.push_text(&timestamp(integer, per_second)),
            _ => column.push_integer(integer),
        }
    }

    #[inline]
    fn push_bytes(self, column: &mut Column, bytes: &[u8]) -> Result<()> {
        match (self.meaning, std::str::from_utf8(bytes)) {
            (Meaning::Decimal { .. }, _) => {
                // Big-endian two's complement.
                let sign = bytes.first().map_or(0, |&first| i128::from(first as i8 >> 7));
                let integer = (bytes.iter())
                    .try_fold(sign, |high, &low| Some(high.checked_mul(256)? | i128::from(low)));
                let too_long = || Error::data("a decimal has more than 38 digits");
                self.push_integer(column, integer.ok_or_else(too_long)?);
                Ok(())
            }
            (Meaning::Plain, Ok(text)) => push_checked(column, text),
            _ => {
                let digits: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
                push_checked(column, &format!("0x{}", digits.concat()))
            }
        }
    }
}

/// A moment as a CSV would hold it: the date, and the time unless that is midnight.
fn timestamp(ticks: i128, per_second: i64) -> String {
    let per_second = i128::from(per_second);
    let (seconds, fraction) = (ticks.div_euclid(per_second), ticks.rem_euclid(per_second));
    let (days, time) = (seconds.div_euclid(86_400), seconds.rem_euclid(86_400));
    // Beyond some thousand years the calendar gives up.
    if days.abs() > 3_000_000 {
        return format!("day {days}");
    }
    let mut text = Field::Date(days as i32).to_string();
    if time != 0 || fraction != 0 {
        text += &format!(" {:02}:{:02}:{:02}", time / 3600, time / 60 % 60, time % 60);
    }
    if fraction != 0 {
        text += &format!(".{fraction:0digits$}", digits = per_second.ilog10() as usize);
    }
    text
}
