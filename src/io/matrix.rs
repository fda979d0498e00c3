//! From rows of floats to columns.

#![expect(private_interfaces, reason = "`Column` keeps other crates from implementing `Float`")]

use ndarray::{ArrayView2, Axis};
use rayon::prelude::*;

use super::Column;

/// A tile of so many rows and columns is transposed within the first-level cache.
const ROWS: usize = 128;
const COLUMNS: usize = 16;

/// `f64`, or `f32`, which a table keeps in four bytes and reads as its shortest decimal.
pub trait Float: Copy + Default + Send + Sync {
    #[doc(hidden)]
    fn store(numbers: &[Self], column: &mut Column);
}

impl Float for f32 {
    fn store(numbers: &[Self], column: &mut Column) {
        column.push_f32(numbers);
    }
}

impl Float for f64 {
    fn store(numbers: &[Self], column: &mut Column) {
        numbers.iter().for_each(|&number| column.push_number(number));
    }
}

/// Adds each column of `matrix` to its own of `columns`. NaN is a missing cell.
pub(super) fn append_rows<T: Float>(columns: &mut [Column], matrix: ArrayView2<'_, T>) {
    let strips: Vec<_> = matrix.axis_chunks_iter(Axis(1), COLUMNS).collect();
    columns.par_chunks_mut(COLUMNS).zip(strips).for_each(|(columns, strip)| {
        let mut transposed = [[T::default(); ROWS]; COLUMNS];
        for tile in strip.axis_chunks_iter(Axis(0), ROWS) {
            for (at, row) in tile.rows().into_iter().enumerate() {
                transposed.iter_mut().zip(row).for_each(|(column, &number)| column[at] = number);
            }
            for (column, numbers) in columns.iter_mut().zip(&transposed) {
                T::store(&numbers[..tile.nrows()], column);
            }
        }
    });
}
