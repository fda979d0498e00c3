//! NumPy's `.npy` arrays of one or two dimensions.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use ndarray::{ArrayView2, ShapeBuilder};
use npyz::TypeChar::{Bool, ByteStr, Float, Int, Uint, UnicodeStr};
use npyz::half::f16;
use npyz::{DType, Deserialize, NpyHeader, Order, TypeRead};
use rayon::prelude::*;

use super::{
    Column, Limit, Notation, ReadOptions, RowSource, Table, append_rows, block_rows, numbered, trim,
};
use crate::diagnostic::{Result, bail, error};

/// Some whole rows of the array, as the file orders them, and the columns that they go to.
struct ArrayRows<'a> {
    dtype: &'a DType,
    bytes: &'a [u8],
    /// The bytes of one item.
    item: usize,
    order: Order,
    columns: &'a mut [Column],
}

type Decoder = fn(ArrayRows<'_>) -> io::Result<()>;

pub(super) fn open(mut file: File, options: &ReadOptions, table: &mut Table) -> Result<RowSource> {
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

    let order = header.order();
    let (mut done, most) = (0, block_rows(width).min((16 << 20) / width / item).max(1));
    Ok(Box::new(move |table| {
        let count @ 1.. = (rows - done).min(most as u64) as usize else { return Ok(false) };
        // In C order the block is one run of the file, and otherwise each column is one.
        let (run, first) = match order {
            Order::C => (count * width, done * width as u64),
            Order::Fortran => (count, done),
        };
        let mut bytes = vec![0; count * width * item];
        for (column, buffer) in (0..).zip(bytes.chunks_mut(run * item)) {
            let at = SeekFrom::Start(data_start + (first + column * rows) * item as u64);
            file.seek(at).and_then(|_| file.read_exact(buffer)).map_err(damaged)?;
        }
        table.places.mark(table.rows(), done as usize + 1);
        done += count as u64;
        let columns = &mut table.columns[..];
        let block = ArrayRows { dtype: &dtype, bytes: &bytes, item, order, columns };
        decoder(block).map(|()| true).map_err(damaged)
    }))
}

impl ArrayRows<'_> {
    fn floats<T: Deserialize, F: super::Float>(self, convert: impl Fn(T) -> F) -> io::Result<()> {
        let reader = T::reader(self.dtype).map_err(io::Error::other)?;
        let mut numbers = Vec::with_capacity(self.bytes.len() / self.item);
        for item in self.bytes.chunks_exact(self.item) {
            numbers.push(convert(reader.read_one(item)?));
        }
        let width = self.columns.len();
        let shape = (numbers.len() / width, width).set_f(self.order == Order::Fortran);
        let matrix = ArrayView2::from_shape(shape, &numbers).map_err(io::Error::other)?;
        append_rows(self.columns, matrix);
        Ok(())
    }

    fn cells<T: Deserialize>(self, push: fn(&mut Column, T)) -> io::Result<()> {
        let (width, rows) = (self.columns.len(), self.bytes.len() / self.item / self.columns.len());
        let (column_step, row_step) = if self.order == Order::C { (1, width) } else { (rows, 1) };
        self.columns.par_iter_mut().enumerate().try_for_each(|(index, column)| {
            let reader = T::reader(self.dtype).map_err(io::Error::other)?;
            let items = self.bytes[index * column_step * self.item..].chunks(row_step * self.item);
            for item in items.take(rows) {
                push(column, reader.read_one(item)?);
            }
            Ok(())
        })
    }
}

fn decoder(dtype: &DType) -> Option<Decoder> {
    fn integers<T: Deserialize + Into<i128>>(block: ArrayRows<'_>) -> io::Result<()> {
        block.cells(|column, integer: T| column.push_integer(integer.into()))
    }
    let DType::Plain(plain) = dtype else { return None };
    Some(match (plain.type_char(), plain.size_field()) {
        (Float, 8) => |block| block.floats(|number: f64| number),
        (Float, 4) => |block| block.floats(|number: f32| number),
        (Float, 2) => |block| block.floats(f16::to_f32),
        (Int, 8) => integers::<i64>,
        (Int, 4) => integers::<i32>,
        (Int, 2) => integers::<i16>,
        (Int, 1) => integers::<i8>,
        (Uint, 8) => integers::<u64>,
        (Uint, 4) => integers::<u32>,
        (Uint, 2) => integers::<u16>,
        (Uint, 1) => integers::<u8>,
        (Bool, 1) => integers::<bool>,
        (UnicodeStr | ByteStr, 1..) => {
            |block| block.cells(|column, text: String| column.push_text(trim(&text)))
        }
        _ => return None,
    })
}
