//! Parquet files with flat columns.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{DataType, Int96};
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::ColumnDescriptor;

use super::options::ReadOptions;
use super::{Source, block_rows};
use crate::data::column::Column;
use crate::data::notices::Notices;
use crate::data::number::widen;
use crate::data::spelling::quoted;
use crate::data::table::{Table, check_columns, push_checked};
use crate::error::{Error, Result};

pub(super) struct ParquetSource {
    file: SerializedFileReader<File>,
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
            Ok(Self { file, leaves, next_group: 0, readers: Vec::new(), left_in_group: 0, done: 0 })
        })
    }

    /// Moves on to a row group that has rows left, if there is one.
    fn advance(&mut self) -> Result<bool> {
        while self.left_in_group == 0 {
            if self.next_group == self.file.num_row_groups() {
                return Ok(false);
            }
            let group = self.file.get_row_group(self.next_group).map_err(damaged)?;
            for chunk in group.metadata().columns() {
                // The reader asserts these instead of returning an error.
                let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
                if start < 0 || chunk.compressed_size() < 0 {
                    return Err(damaged("a column has a negative offset or size"));
                }
            }
            let readers = self.leaves.iter().map(|leaf| group.get_column_reader(leaf.index));
            self.readers = readers.collect::<Result<_, ParquetError>>().map_err(damaged)?;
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
            // In turn, because the readers share the file's cursor.
            for (index, (leaf, reader)) in self.leaves.iter().zip(&mut self.readers).enumerate() {
                let read = leaf.read(reader, rows, &mut table.columns[index]);
                read.map_err(|e| {
                    e.within(format_args!("column {}", quoted(table.column_name(index))))
                })?;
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
    let outcome = catch_unwind(AssertUnwindSafe(read));
    outcome.unwrap_or_else(|_| Err(damaged("a page cannot be decoded"))).map_err(|e| e.within(name))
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
        let mut push_bytes = |column: &mut Column, bytes: &[u8]| {
            if let Err(error) = self.push_bytes(column, bytes) {
                fault = Err(error);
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
