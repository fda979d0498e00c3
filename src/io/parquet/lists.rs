//! Lists of numbers, such as embeddings, as a column for each element.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrowPrimitiveType, ListArray};
use arrow_schema::DataType;
use ndarray::ArrayView2;

use super::damage::damaged;
use crate::diagnostic::Result;
use crate::io::{Column, Float, append_rows};

fn element(of: &DataType) -> Option<&DataType> {
    use DataType::*;
    match of {
        List(element)
        | LargeList(element)
        | FixedSizeList(element, _)
        | ListView(element)
        | LargeListView(element) => Some(element.data_type()),
        _ => None,
    }
}

pub(super) fn is_list_of_numbers(of: &DataType) -> bool {
    element(of).is_some_and(|element| element.is_numeric() || *element == DataType::Boolean)
}

/// Whether there is a list of floats somewhere within, as in a matrix or in Spark's vector.
pub(super) fn hides_floats(of: &DataType) -> bool {
    match (of, element(of)) {
        (DataType::Struct(fields), _) => fields.iter().any(|field| hides_floats(field.data_type())),
        (_, element) => element.is_some_and(|own| own.is_floating() || hides_floats(own)),
    }
}

/// Each row's length, unless its list is missing.
pub(super) fn lengths(lists: &ListArray) -> impl Iterator<Item = Option<usize>> {
    (0..lists.len()).map(|row| lists.is_valid(row).then(|| lists.value_length(row) as usize))
}

/// Completes "the column …" if some list is not of this `length`. So many rows came `before` these.
pub(super) fn uneven(lists: &ListArray, length: usize, before: usize) -> Option<String> {
    let mut rows = (before + 1..).zip(lengths(lists));
    let (row, own) = rows.find_map(|(row, own)| Some((row, own.filter(|&own| own != length)?)))?;
    let lengths = format!("{own} in row {row}, and {length} in another");
    Some(format!("has lists of uneven lengths: {lengths}; give each row the same length"))
}

/// Each list is missing, or has an element for each of the `columns`.
pub(super) fn push(lists: &ListArray, columns: &mut [Column]) -> Result<()> {
    match lists.value_type() {
        DataType::Float32 | DataType::Float16 | DataType::Int8 | DataType::Int16 => {
            push_as::<Float32Type>(lists, columns, f32::NAN)
        }
        _ => push_as::<Float64Type>(lists, columns, f64::NAN),
    }
}

fn push_as<T: ArrowPrimitiveType<Native: Float>>(
    lists: &ListArray,
    columns: &mut [Column],
    missing: T::Native,
) -> Result<()> {
    let values = arrow_cast::cast(lists.values(), &T::DATA_TYPE).map_err(damaged)?;
    let (values, shape) = (values.as_primitive::<T>(), (lists.len(), columns.len()));
    let mut filled = Vec::new();
    if lists.null_count() + values.null_count() > 0 {
        for (row, &start) in lists.value_offsets()[..lists.len()].iter().enumerate() {
            let is_present = |at| lists.is_valid(row) && values.is_valid(at);
            let cell = |at| if is_present(at) { values.value(at) } else { missing };
            filled.extend((start as usize..).take(shape.1).map(cell));
        }
    }
    let numbers = if filled.is_empty() { &values.values()[..] } else { &filled };
    append_rows(columns, ArrayView2::from_shape(shape, numbers).map_err(damaged)?);
    Ok(())
}
