//! NumPy's `.npy` arrays of one or two dimensions.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use npyz::{DType, Deserialize, NpyHeader, Order, TypeChar, TypeRead};
use rayon::prelude::*;

use super::input::read_error;
use super::options::ReadOptions;
use super::{Source, block_rows};
use crate::data::column::Column;
use crate::data::header::numbered;
use crate::data::number::widen;
use crate::data::spelling::trim;
use crate::data::table::{Table, check_columns, long_cell};
use crate::diagnostic::Notices;
use crate::diagnostic::{Error, Result};
use crate::limits::MAX_CELL_BYTES;

/// NumPy writes 128 bytes for a plain array.
const HEADER_BYTES: u64 = 4096;
const BLOCK_BYTES: usize = 16 << 20;

/// Adds the items that start at every `stride`th byte to a column.
type Decoder = fn(&DType, &[u8], usize, &mut Column) -> io::Result<()>;

pub(super) struct NpySource {
    file: File,
    dtype: DType,
    decoder: Decoder,
    item_bytes: usize,
    order: Order,
    data_start: u64,
    rows: u64,
    done: u64,
}

impl NpySource {
    pub fn open(file: File, options: &ReadOptions, table: &mut Table) -> Result<Self> {
        let name = table.name().to_owned();
        Self::open_unplaced(file, options, table).map_err(|error| error.within(name))
    }

    fn open_unplaced(file: File, options: &ReadOptions, table: &mut Table) -> Result<Self> {
        let mut start = Vec::new();
        let length = (&file).take(HEADER_BYTES).read_to_end(&mut start).and(file.metadata());
        let length = length.map_err(|cause| Error::io("read it", &cause))?.len();
        let data_start = screen_header(&start)?;
        let header = NpyHeader::from_reader(&start[..]).map_err(|_| damaged_header())?;

        let (rows, columns) = match *header.shape() {
            [rows] => (rows, 1),
            [rows, columns] => (rows, usize::try_from(columns).unwrap_or(usize::MAX)),
            ref shape => {
                let found = shape.len();
                return Err(Error::data(format!(
                    "the array has {found} dimensions; a table has two"
                )));
            }
        };
        check_columns(columns)?;
        if rows == 0 || columns == 0 {
            return Err(Error::data(format!("the array is empty ({rows} × {columns})")));
        }
        let dtype = header.dtype();
        let (decoder, item_bytes) = decoder(&dtype)?;
        let needed = data_start as u128 + u128::from(rows) * columns as u128 * item_bytes as u128;
        if needed > length.into() {
            return Err(Error::data(format!(
                "the array is cut off: {rows} × {columns} needs {needed} bytes, and there are {length}"
            )));
        }
        let names = options.given_names(columns)?;
        for name in names.unwrap_or_else(|| (0..columns).map(numbered).collect()) {
            table.add(&name, options.column(&name, options.notation().unwrap_or_default()))?;
        }
        let (order, data_start) = (header.order(), data_start as u64);
        Ok(Self { file, dtype, decoder, item_bytes, order, data_start, rows, done: 0 })
    }

    fn read_rows(&mut self, rows: usize, columns: &mut [Column]) -> io::Result<()> {
        let (item, width) = (self.item_bytes, columns.len());
        let mut bytes = vec![0; rows * width * item];
        let mut read_at = |first_item: u64, buffer: &mut [u8]| {
            self.file.seek(SeekFrom::Start(self.data_start + first_item * item as u64))?;
            self.file.read_exact(buffer)
        };
        let (column_step, row_step) = match self.order {
            Order::C => {
                read_at(self.done * width as u64, &mut bytes)?;
                (item, width * item)
            }
            Order::Fortran => {
                for (column, buffer) in (0..).zip(bytes.chunks_mut(rows * item)) {
                    read_at(column * self.rows + self.done, buffer)?;
                }
                (rows * item, item)
            }
        };
        columns.par_iter_mut().enumerate().try_for_each(|(index, column)| {
            let items = &bytes[index * column_step..][..(rows - 1) * row_step + item];
            (self.decoder)(&self.dtype, items, row_step, column)
        })
    }
}

impl Source for NpySource {
    fn read_more(&mut self, table: &mut Table, _: &mut Notices) -> Result<bool> {
        let width = table.columns.len();
        let most = block_rows(width).min(BLOCK_BYTES / width / self.item_bytes).max(1);
        let rows = (self.rows - self.done).min(most as u64);
        if rows > 0 {
            table.places.mark(table.rows(), self.done as usize + 1);
            let read = self.read_rows(rows as usize, &mut table.columns);
            read.map_err(|cause| read_error(table.name(), &cause))?;
            self.done += rows;
        }
        Ok(rows > 0)
    }
}

fn damaged_header() -> Error {
    Error::data("the .npy header is damaged or cut off")
}

/// Returns where the data starts. `npyz` trusts the header's length, nesting and sizes, so
/// anything beyond what a plain array needs is refused before it sees them.
fn screen_header(start: &[u8]) -> Result<usize> {
    let (offset, length) = match *start.get(6..12).ok_or_else(damaged_header)? {
        [1, _, a, b, ..] => (10, usize::from(u16::from_le_bytes([a, b]))),
        [2 | 3, _, a, b, c, d] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        _ => return Err(damaged_header()),
    };
    let text = start[offset..].get(..length).ok_or_else(damaged_header)?;
    let text = std::str::from_utf8(text).map_err(|_| damaged_header())?;
    if text.contains("[(") {
        return Err(Error::data("the array has named fields; save a plain array, or Parquet"));
    }
    let shape = text.split_once('(').and_then(|(_, rest)| rest.split_once(')'));
    let mut sizes = shape.ok_or_else(damaged_header)?.0.split(',').map(str::trim);
    let items = sizes.try_fold(1_u64, |items, size| match size {
        "" => Some(items),
        _ => items.checked_mul(size.parse::<u64>().ok()?.max(1)),
    });
    let is_flat = text.matches(['(', '[', '{']).count() <= 3 && text.matches('(').count() == 1;
    if items.is_some() && is_flat { Ok(offset + length) } else { Err(damaged_header()) }
}

fn decoder(dtype: &DType) -> Result<(Decoder, usize)> {
    let unsupported = || {
        let dtype = dtype.descr();
        Error::data(format!("arrays of type {dtype} are not supported; save it as float64"))
    };
    let DType::Plain(plain) = dtype else { return Err(unsupported()) };
    let decoder: Decoder = match (plain.type_char(), plain.size_field()) {
        (TypeChar::Float, 8) => |t, b, s, c| each(t, b, s, |v: f64| c.push_number(v)),
        (TypeChar::Float, 4) => |t, b, s, c| each(t, b, s, |v: f32| c.push_number(widen(v))),
        (TypeChar::Int, 8) => integers::<i64>,
        (TypeChar::Int, 4) => integers::<i32>,
        (TypeChar::Int, 2) => integers::<i16>,
        (TypeChar::Int, 1) => integers::<i8>,
        (TypeChar::Uint, 8) => integers::<u64>,
        (TypeChar::Uint, 4) => integers::<u32>,
        (TypeChar::Uint, 2) => integers::<u16>,
        (TypeChar::Uint, 1) => integers::<u8>,
        (TypeChar::Bool, 1) => integers::<bool>,
        (TypeChar::UnicodeStr | TypeChar::ByteStr, 1..) => {
            |t, b, s, c| each(t, b, s, |v: String| c.push_text(trim(&v)))
        }
        _ => return Err(unsupported()),
    };
    let item_bytes = dtype.num_bytes().filter(|&bytes| bytes <= MAX_CELL_BYTES);
    Ok((decoder, item_bytes.ok_or_else(long_cell)?))
}

fn integers<T: Deserialize + Into<i128>>(
    dtype: &DType,
    bytes: &[u8],
    stride: usize,
    column: &mut Column,
) -> io::Result<()> {
    each(dtype, bytes, stride, |value: T| column.push_integer(value.into()))
}

fn each<T: Deserialize>(
    dtype: &DType,
    bytes: &[u8],
    stride: usize,
    mut push: impl FnMut(T),
) -> io::Result<()> {
    let reader = T::reader(dtype).map_err(|e| io::Error::new(io::ErrorKind::InvalidData, e))?;
    bytes.chunks(stride).try_for_each(|item| reader.read_one(item).map(&mut push))
}
