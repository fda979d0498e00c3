//! Arrow's arrays of single values as columns.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, downcast_integer_array};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, TimeUnit};
use parquet::basic::{LogicalType, Type as Physical};
use parquet::schema::types::ColumnDescriptor;
use uuid::Uuid;

use super::damage::damaged;
use crate::diagnostic::Result;
use crate::io::Column;

/// `None` if the column cannot be read as single values.
pub(super) fn type_to_read(column: &ColumnDescriptor, stored: &DataType) -> Option<DataType> {
    use DataType::*;
    let (physical, logical) = (column.physical_type(), column.logical_type_ref());
    Some(match stored {
        // Each distinct text is then looked at once.
        Utf8 | Binary => Dictionary(Int32.into(), stored.clone().into()),
        // Nanoseconds would wrap round within a few centuries.
        Timestamp(..) if physical == Physical::INT96 => Timestamp(TimeUnit::Microsecond, None),
        Timestamp(unit, Some(_)) => Timestamp(*unit, Some("+00:00".into())),
        FixedSizeBinary(16) if logical == Some(&LogicalType::Uuid) => stored.clone(),
        Interval(_) | FixedSizeBinary(_) => return None,
        _ => (!stored.is_nested()).then(|| stored.clone())?,
    })
}

/// Adds durations as seconds.
pub(super) fn push_durations(array: &dyn Array, unit: TimeUnit, column: &mut Column) -> Result<()> {
    let per_second = match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    };
    // Whole seconds are taken apart first, so that every unit rounds alike.
    let seconds =
        |ticks: i64| (ticks / per_second) as f64 + (ticks % per_second) as f64 / per_second as f64;
    let cells = array.as_primitive::<Int64Type>().iter();
    cells.for_each(|ticks| column.push_number(ticks.map_or(f64::NAN, seconds)));
    column.ticks.iter_mut().try_for_each(|ticks| push(array, ticks))
}

pub(super) fn push(array: &dyn Array, column: &mut Column) -> Result<()> {
    if let Some(dictionary) = array.as_dictionary_opt::<Int32Type>() {
        let values = arrow_cast::cast(dictionary.values(), &DataType::Binary).map_err(damaged)?;
        let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
        let bytes = |code| values.as_binary::<i32>().value(code);
        let in_hex = |code| format!("0x{}", hex(bytes(code))).into();
        let text = |code| str::from_utf8(bytes(code)).map_or_else(|_| in_hex(code), Into::into);
        let codes = dictionary.keys().iter().map(|key| Some(key? as u32));
        return column.push_categories(codes, values.len(), text);
    }
    let number = |number: Option<f64>| column.push_number(number.unwrap_or(f64::NAN));
    downcast_integer_array!(
        array => array.iter().for_each(|value| match value {
            Some(integer) => column.push_integer(integer.into()),
            None => column.push_text(""),
        }),
        DataType::Float64 => array.as_primitive::<Float64Type>().iter().for_each(number),
        DataType::Float32 | DataType::Float16 => {
            let array = arrow_cast::cast(array, &DataType::Float32).map_err(damaged)?;
            let numbers = array.as_primitive::<Float32Type>().iter();
            column.push_f32(&Vec::from_iter(numbers.map(|x| x.unwrap_or(f32::NAN))));
        },
        _ => return push_as_text(array, column),
    );
    Ok(())
}

/// Adds booleans, decimals, UUIDs, dates and times as a CSV would hold them.
fn push_as_text(array: &dyn Array, column: &mut Column) -> Result<()> {
    let kind = array.data_type();
    let digits = match kind {
        DataType::Timestamp(TimeUnit::Millisecond, _) | DataType::Time32(_) => 3,
        DataType::Timestamp(TimeUnit::Nanosecond, _) => 9,
        _ => 6,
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
