//! NumPy's `.npy` arrays of one or two dimensions.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use npyz::TypeChar::{Bool, ByteStr, Float, Int, Uint, UnicodeStr};
use npyz::{DType, Deserialize, NpyHeader, Order, TypeRead};
use rayon::prelude::*;

use super::{
    Column, Limit, Notation, ReadOptions, Source, Table, block_rows, numbered, trim, widen,
};
use crate::diagnostic::{Result, bail, error};

/// Adds the items that start at every so many bytes to a column.
type Decoder = fn(&DType, &[u8], usize, &mut Column) -> io::Result<()>;

pub(super) fn open(mut file: File, options: &ReadOptions, table: &mut Table) -> Result<Source> {
    let damaged = |cause: io::Error| error!(Data, "the .npy file is damaged or cut off ({cause})");
    let mut start = Vec::new();
    (&file).take(4096).read_to_end(&mut start).map_err(damaged)?;
    // The library's parser takes exponential time over nested brackets.
    let byte = |at: usize| start.get(at).map_or(0, |&byte| usize::from(byte));
    let text = start.iter().skip(if byte(6) == 1 { 10 } else { 12 }).take(byte(8) | byte(9) << 8);
    if text.filter(|byte| b"([{".contains(byte)).count() > 2 {
        bail!(Data, "the array has named fields or a damaged header; save a plain array");
    }
    let mut rest = &start[..];
    let header = NpyHeader::from_reader(&mut rest).map_err(damaged)?;
    let (rows, width) = match *header.shape() {
        [rows] => (rows, 1),
        [rows, width] => (rows, usize::try_from(width).unwrap_or(usize::MAX)),
        ref shape => bail!(Data, "the array has " (shape.len()) " dimensions; a table has two"),
    };
    Limit::COLUMNS.check(width)?;
    let (dtype, data_start) = (header.dtype(), (start.len() - rest.len()) as u64);
    let Some((decoder, item)) = decoder(&dtype).zip(dtype.num_bytes()) else {
        bail!(Data, "arrays of type " (dtype.descr()) " are not supported; save it as float64");
    };
    Limit::CELL.check(item)?;
    let needed = u128::from(data_start) + u128::from(rows) * (width * item) as u128;
    match file.metadata().map_err(damaged)?.len() {
        _ if rows == 0 || width == 0 => bail!(Data, "the array is empty ({rows} × {width})"),
        length if needed > length.into() => bail!(Data, "the array is cut off: {rows} × {width} "
            "needs {needed} bytes, and there are {length}"),
        _ => {}
    }
    for name in options.names((0..width).map(numbered))? {
        table.add(&name, options.column(&name, Notation::Point))?;
    }

    let (mut done, most) = (0, block_rows(width).min((16 << 20) / width / item).max(1));
    Ok(Box::new(move |table| {
        let count @ 1.. = (rows - done).min(most as u64) as usize else { return Ok(false) };
        // In C order the block is one run of the file, and otherwise each column is one.
        let (run, first, column_step, row_step) = match header.order() {
            Order::C => (count * width, done * width as u64, item, width * item),
            Order::Fortran => (count, done, count * item, item),
        };
        let mut bytes = vec![0; count * width * item];
        for (column, buffer) in (0..).zip(bytes.chunks_mut(run * item)) {
            let at = SeekFrom::Start(data_start + (first + column * rows) * item as u64);
            file.seek(at).and_then(|_| file.read_exact(buffer)).map_err(damaged)?;
        }
        table.places.mark(table.rows(), done as usize + 1);
        done += count as u64;
        let items = |index: usize| &bytes[index * column_step..][..(count - 1) * row_step + item];
        let decode = |(index, column)| decoder(&dtype, items(index), row_step, column);
        let decoded = table.columns.par_iter_mut().enumerate().try_for_each(decode);
        decoded.map(|()| true).map_err(damaged)
    }))
}

fn decoder(dtype: &DType) -> Option<Decoder> {
    macro_rules! each {
        ($integer:ty) => {
            each!($integer, |column, value| column.push_integer(value.into()))
        };
        ($type:ty, |$column:ident, $value:ident| $push:expr) => {
            |dtype, bytes, step, $column| {
                let reader = <$type>::reader(dtype).map_err(io::Error::other)?;
                bytes.chunks(step).try_for_each(|item| reader.read_one(item).map(|$value| $push))
            }
        };
    }
    let DType::Plain(plain) = dtype else { return None };
    Some(match (plain.type_char(), plain.size_field()) {
        (Float, 8) => each!(f64, |column, value| column.push_number(value)),
        (Float, 4) => each!(f32, |column, value| column.push_number(widen(value))),
        (Int, 8) => each!(i64),
        (Int, 4) => each!(i32),
        (Int, 2) => each!(i16),
        (Int, 1) => each!(i8),
        (Uint, 8) => each!(u64),
        (Uint, 4) => each!(u32),
        (Uint, 2) => each!(u16),
        (Uint, 1) => each!(u8),
        (Bool, 1) => each!(bool),
        (UnicodeStr | ByteStr, 1..) => each!(String, |column, text| column.push_text(trim(&text))),
        _ => return None,
    })
}
