//! Brings released columns of any kind and number into a shape that the probes can take.

use ndarray::{Array1, Array2, Axis};

use super::linear::whitened;
use super::{Leakage, MOST_COLUMNS, Probes};
use crate::audit::sampling::RandomChoice;
use crate::data::Features;
use crate::run::random;

impl Probes {
    pub fn of_plain(&self, columns: &Array2<f64>) -> Leakage {
        let white = whitened(columns);
        self.of_numbers(columns, &white, &white)
    }

    /// Columns of a table, as given. Shares that sum to 1 are probed as memberships are.
    pub fn of_columns(&self, features: &Features, seed: u64) -> Leakage {
        match features.shape.width() {
            // One word for everyone gives no feature.
            0 => return Leakage { linear: 0.5, nonlinear: 0.5 },
            1..=MOST_COLUMNS => {}
            _ => return self.of_many(features, seed),
        }
        let plain = features.expanded();
        let are_shares = features.codes.is_empty()
            && plain.iter().all(|&x| x >= 0.0)
            && plain.sum_axis(Axis(1)).iter().all(|x| (x - 1.0).abs() < 1e-3);
        if !are_shares {
            return self.of_plain(&plain);
        }
        let mut logarithms = plain.clone();
        for mut row in logarithms.rows_mut() {
            centre_logarithms(row.as_slice_mut().expect("rows are contiguous"));
        }
        self.of_numbers(&plain, &whitened(&plain), &whitened(&logarithms))
    }

    /// The most that is found in random directions, which show a leak that is spread thin, in the
    /// strongest numbers, and in any one category.
    fn of_many(&self, features: &Features, seed: u64) -> Leakage {
        let Features { shape, rows, .. } = features;
        let mut random = RandomChoice::Directions.stream(seed);
        let mut mixing =
            Array2::from_shape_fn((shape.width(), MOST_COLUMNS), |_| random::normal(&mut random));
        for column in 0..shape.dense {
            let deviation =
                Array1::from_shape_fn(*rows, |row| features.dense_row(row)[column]).std(0.0);
            mixing
                .row_mut(column)
                .mapv_inplace(|x| if deviation > 1e-100 { x / deviation } else { 0.0 });
        }
        let mut mixed = Array2::zeros((*rows, MOST_COLUMNS));
        for (row, mut out) in mixed.rows_mut().into_iter().enumerate() {
            features.entries(row).for_each(|(at, x)| out.scaled_add(x, &mixing.row(at)));
        }
        let of_category = |(column, &levels): (usize, &usize)| {
            self.of_code(levels, |row| features.code_row(row)[column] as usize)
        };
        let strongest = self.of_strongest(features, &Vec::from_iter(0..*rows as u32));
        let others = shape.levels.iter().enumerate().map(of_category).chain(strongest);
        others.fold(self.of_plain(&mixed), Leakage::max)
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
    let mut random = RandomChoice::Directions.stream(seed);
    let mut narrow = Array2::zeros((mixing.nrows(), MOST_COLUMNS));
    for columns in mixing.axis_chunks_iter(Axis(1), 1024) {
        let shape = (columns.ncols(), MOST_COLUMNS);
        narrow += &columns.dot(&Array2::from_shape_fn(shape, |_| random::normal(&mut random)));
    }
    narrow
}
