//! Brings released columns of any kind and number into a shape that the probes can take.

use ndarray::{Array2, Axis};

use super::linear::whitened;
use super::{Leakage, MOST_COLUMNS, Probes};
use crate::audit::sampling::Draw;
use crate::data::{Bound, FeatureSource};
use crate::run::random;

impl Probes {
    pub fn of_plain(&self, columns: &Array2<f64>) -> Leakage {
        let white = whitened(columns);
        self.of_numbers(columns, &white, &white)
    }

    /// Columns of a table. Shares that sum to 1 are probed as memberships are.
    pub fn of_columns(&self, source: &Bound<'_>, rows: &[u32], seed: u64) -> Leakage {
        let (features, width) = (source.encode(rows), source.shape().width());
        if width > MOST_COLUMNS {
            let mut random = Draw::Directions.stream(seed);
            let mixing =
                Array2::from_shape_fn((width, MOST_COLUMNS), |_| random::normal(&mut random));
            let mut mixed = Array2::zeros((rows.len(), MOST_COLUMNS));
            for (row, mut out) in mixed.rows_mut().into_iter().enumerate() {
                features.entries(row).for_each(|(at, x)| out.scaled_add(x, &mixing.row(at)));
            }
            return self.of_plain(&mixed);
        }
        // The scaled features would have lost the digits of a tiny share.
        let given = source.as_given(rows).filter(|given| {
            given.iter().all(|&x| x >= 0.0)
                && given.sum_axis(Axis(1)).iter().all(|x| (x - 1.0).abs() < 1e-3)
        });
        let Some(mut shares) = given else {
            return self.of_plain(&features.expanded());
        };
        let plain = shares.clone();
        for mut row in shares.rows_mut() {
            centre_logarithms(row.as_slice_mut().expect("rows are contiguous"));
        }
        self.of_numbers(&plain, &whitened(&plain), &whitened(&shares))
    }
}

pub(in crate::audit) fn centre_logarithms(values: &mut [f64]) {
    values.iter_mut().for_each(|value| *value = value.max(f64::MIN_POSITIVE).ln());
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    values.iter_mut().for_each(|value| *value -= mean);
}

/// `mixing` itself, or if it is too wide, random combinations of its columns.
pub(in crate::audit) fn narrowed(mixing: Array2<f64>, seed: u64) -> Array2<f64> {
    if mixing.ncols() <= MOST_COLUMNS {
        return mixing;
    }
    let mut random = Draw::Directions.stream(seed);
    let mut narrow = Array2::zeros((mixing.nrows(), MOST_COLUMNS));
    for columns in mixing.axis_chunks_iter(Axis(1), 1024) {
        let shape = (columns.ncols(), MOST_COLUMNS);
        narrow += &columns.dot(&Array2::from_shape_fn(shape, |_| random::normal(&mut random)));
    }
    narrow
}
