//! Parquet files with flat columns, through Arrow's arrays.

use std::fs::File;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type};
use arrow_array::{Array, downcast_integer_array};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, Schema, TimeUnit};
use parquet::arrow::{ProjectionMask, arrow_reader as arrow};
use parquet::basic::{LogicalType, Type as Physical};
use parquet::column::page::PageReader;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescriptor;
use rayon::prelude::*;
use uuid::Uuid;

use super::{Column, Notation, ReadOptions, Source, Table, block_rows, quoted, widen};
use crate::diagnostic::{Error, Result, bail, error};

pub(super) fn open(file: File, options: &ReadOptions, table: &mut Table) -> Result<Source> {
    let metadata = Arc::new(sound_metadata(&file)?);
    let load = |how| arrow::ArrowReaderMetadata::try_new(metadata.clone(), how).map_err(damaged);
    let plain = arrow::ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let (schema, mut kept) = (metadata.file_metadata().schema_descr(), Vec::new());
    let mut fields = load(plain.clone())?.schema().fields().to_vec();
    let root_name = |leaf| schema.get_column_root(leaf).name().to_owned();
    for (name, leaf) in options.names((0..schema.num_columns()).map(root_name))?.iter().zip(0..) {
        let field = Arc::make_mut(&mut fields[schema.get_column_root_idx(leaf)]);
        if let Some(wanted) = type_to_read(&schema.column(leaf), field.data_type()) {
            field.set_data_type(wanted);
            table.add(name, options.column(name, Notation::Point))?;
            kept.push(leaf);
        } else {
            table.notices.push(quoted(name) + " is left out: its type is nested or unsupported");
        }
    }
    if kept.is_empty() {
        bail!(Data, "there is no column of plain numbers or text");
    }
    let (rows, typed) = (block_rows(kept.len()), plain.with_schema(Schema::new(fields).into()));
    let reader = arrow::ParquetRecordBatchReaderBuilder::new_with_metadata(file, load(typed)?);
    let reader = reader.with_batch_size(rows).with_projection(ProjectionMask::leaves(schema, kept));
    let mut batches = reader.build().map_err(damaged)?;
    let (mut ahead, mut done) = (batches.next(), 0);
    Ok(Box::new(move |table| {
        let Some(batch) = ahead.take().transpose().map_err(damaged)? else { return Ok(false) };
        table.places.mark(table.rows(), done + 1);
        done += batch.num_rows();
        let columns = (batch.columns(), &mut table.columns, &table.header.names).into_par_iter();
        let fill =
            columns.map(|(array, to, name)| push(array, to).map_err(|e| e.within(quoted(name))));
        let filled: Vec<Result<()>>;
        (ahead, filled) = rayon::join(|| batches.next(), || fill.collect());
        filled.into_iter().collect::<Result<()>>().map(|()| true)
    }))
}

fn type_to_read(column: &ColumnDescriptor, stored: &DataType) -> Option<DataType> {
    use DataType::*;
    let (physical, logical) = (column.physical_type(), column.logical_type_ref());
    Some(match stored {
        // Each distinct text is then looked at once.
        Utf8 | Binary => Dictionary(Int32.into(), stored.clone().into()),
        // Nanoseconds would wrap round within a few centuries.
        Timestamp(..) if physical == Physical::INT96 => Timestamp(TimeUnit::Microsecond, None),
        Timestamp(unit, Some(_)) => Timestamp(*unit, Some("+00:00".into())),
        FixedSizeBinary(16) if logical == Some(&LogicalType::Uuid) => stored.clone(),
        Float16 | Interval(_) | FixedSizeBinary(_) => return None,
        _ => (!stored.is_nested()).then(|| stored.clone())?,
    })
}

/// The file's metadata, mended where a writer is known to err and checked where the reader trusts it.
fn sound_metadata(file: &File) -> Result<ParquetMetaData> {
    let shared = Arc::new(file.try_clone().map_err(damaged)?);
    let metadata = ParquetMetaDataReader::new().parse_and_finish(file).map_err(damaged)?;
    let mut metadata = metadata.into_builder();
    let mut row_groups = metadata.take_row_groups();
    for chunk in row_groups.iter_mut().flat_map(|row_group| row_group.columns_mut()) {
        chunk.crypto_metadata().map_or(Ok(()), |_| Err(super::input::encrypted()))?;
        // Some Java writers give 0 for "none".
        let offset = chunk.dictionary_page_offset().filter(|&offset| offset > 0);
        let mended = chunk.clone().into_builder().set_dictionary_page_offset(offset);
        *chunk = mended.build().map_err(damaged)?;
        // The reader allocates for as many values as a dictionary claims.
        let mut pages =
            SerializedPageReader::new(shared.clone(), chunk, 0, None).map_err(damaged)?;
        if pages.peek_next_page().is_ok_and(|page| page.is_some_and(|page| page.is_dict))
            && let Ok(Some(page)) = pages.get_next_page()
            && page.num_values() as usize > page.buffer().len().max(2)
        {
            return Err(damaged("a dictionary has fewer values than it claims"));
        }
    }
    Ok(metadata.set_row_groups(row_groups).build())
}

fn damaged(cause: impl ToString) -> Error {
    let cause = cause.to_string().escape_debug().to_string();
    match cause.contains("Disabled feature") || cause.contains("codec") {
        true => error!(Data, "this Parquet compression is not supported ({cause}); use snappy, "
            "zstd, gzip or lz4"),
        false => error!(Data, "the Parquet data is damaged or cut off ({cause})"),
    }
}

fn push(array: &dyn Array, column: &mut Column) -> Result<()> {
    if let Some(dictionary) = array.as_dictionary_opt::<Int32Type>() {
        let values = arrow_cast::cast(dictionary.values(), &DataType::Binary).map_err(damaged)?;
        let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
        let bytes = |code| values.as_binary::<i32>().value(code);
        let in_hex = |code| format!("0x{}", hex(bytes(code))).into();
        let text = |code| str::from_utf8(bytes(code)).map_or_else(|_| in_hex(code), Into::into);
        let codes = dictionary.keys().iter().map(|key| Some(key? as u32));
        return column.push_categories(codes, (values.len(), text));
    }
    let mut number = |number: Option<f64>| column.push_number(number.unwrap_or(f64::NAN));
    downcast_integer_array!(
        array => array.iter().for_each(|value| match value {
            Some(integer) => column.push_integer(integer.into()),
            None => column.push_text(""),
        }),
        DataType::Float64 => array.as_primitive::<Float64Type>().iter().for_each(number),
        DataType::Float32 => array.as_primitive::<Float32Type>().iter().for_each(|x| number(x.map(widen))),
        _ => return push_as_text(array, column),
    );
    Ok(())
}

/// Adds booleans, decimals, UUIDs, dates and times as a CSV would hold them.
fn push_as_text(array: &dyn Array, column: &mut Column) -> Result<()> {
    let (kind, digits) = match array.data_type() {
        kind @ (DataType::Timestamp(TimeUnit::Millisecond, _) | DataType::Time32(_)) => (kind, 3),
        kind @ DataType::Timestamp(TimeUnit::Nanosecond, _) => (kind, 9),
        kind => (kind, 6),
    };
    let [time, moment] = ["%T", "%F %T"].map(|start| format!("{start}%.{digits}f"));
    let how = FormatOptions::new().with_time_format(Some(&time));
    let how = how.with_timestamp_format(Some(&moment)).with_timestamp_tz_format(Some(&moment));
    let texts = ArrayFormatter::try_new(array, &how).map_err(damaged)?;
    for text in (0..array.len()).map(|row| texts.value(row).to_string()) {
        let whole = text.trim_end_matches('0').strip_suffix('.').unwrap_or(&text);
        match kind {
            _ if text.is_empty() => column.push_text(""),
            DataType::Timestamp(_, Some(_)) => column.push_text(&format!("{whole}+00:00")),
            DataType::FixedSizeBinary(_) => {
                column.push_text(&Uuid::parse_str(&text).map_err(damaged)?.to_string())
            }
            // A decimal without a fraction may be a long id.
            _ if kind.is_numeric() && text.contains('.') => {
                column.push_number(text.parse().map_err(damaged)?)
            }
            _ => column.push_text(whole.strip_suffix(" 00:00:00").unwrap_or(whole)),
        }
    }
    Ok(())
}
