//! An encoder joined to a table whose every cell has been checked.

use rayon::prelude::*;

use super::{Categorical, Encoder, Numeric};
use crate::data::column::Numbers;
use crate::data::features::{FeatureSource, Features, Shape};
use crate::data::levels::Lookup;
use crate::data::spelling::quoted;
use crate::data::table::Table;
use crate::data::weights::Weights;
use crate::diagnostic::Notices;
use crate::diagnostic::{Error, Result};

/// The square of a larger feature, summed over many, would overflow an `f32`.
const LARGEST_FEATURE: f64 = 1e15;
/// Rows are encoded column by column, in tiles of about this many cells that stay in cache.
const TILE_CELLS: usize = 1 << 14;

pub(crate) struct Bound<'a> {
    shape: Shape,
    numeric: Vec<(&'a Numeric, Numbers<'a>)>,
    categorical: Vec<Lookup<'a>>,
}

impl Encoder {
    /// Finds the columns by name, and checks and counts what is unusual in all the rows.
    pub fn bind<'a>(&'a self, table: &'a Table, notices: &mut Notices) -> Result<Bound<'a>> {
        self.bind_weighted(table, None, notices)
    }

    /// As [`Self::bind`], but rows of weight 0 are not looked at, and their features may be infinite.
    pub fn bind_weighted<'a>(
        &'a self,
        table: &'a Table,
        weights: Option<&Weights>,
        notices: &mut Notices,
    ) -> Result<Bound<'a>> {
        let indices = self.locate(table).map_err(|error| error.within(table.name()))?;
        let (numeric, categorical) = indices.split_at(self.numeric.len());
        let numeric = (self.numeric.par_iter().zip(numeric)).map(|(column, &index)| {
            with_notices(|notices| Ok((column, column.bind(table, index, weights, notices)?)))
        });
        let categorical = (self.categorical.par_iter().zip(categorical)).map(|(column, &index)| {
            with_notices(|notices| Ok(column.bind(table, index, weights, notices)))
        });
        Ok(Bound {
            shape: self.shape(),
            numeric: in_order(numeric.collect(), notices)?,
            categorical: in_order(categorical.collect(), notices)?,
        })
    }

    fn locate(&self, table: &Table) -> Result<Vec<usize>> {
        let mut taken_by = vec![None; table.columns.len()];
        let locate = |name| {
            let index = table.header.find_stored(name)?;
            match taken_by[index].replace(name) {
                None => Ok(index),
                Some(other) => Err(Error::data(format!(
                    "the model needs both {} and {}, and only one is here",
                    quoted(other),
                    quoted(name)
                ))),
            }
        };
        self.columns().into_iter().map(locate).collect()
    }
}

fn with_notices<T>(work: impl FnOnce(&mut Notices) -> Result<T>) -> Result<(T, Notices)> {
    let mut notices = Notices::default();
    work(&mut notices).map(|value| (value, notices))
}

/// Takes parallel results in column order, so that messages do not depend on the threads.
fn in_order<T>(results: Vec<Result<(T, Notices)>>, notices: &mut Notices) -> Result<Vec<T>> {
    let take = |result: Result<(T, Notices)>| {
        let (value, more) = result?;
        notices.merge(more);
        Ok(value)
    };
    results.into_iter().map(take).collect()
}

impl Numeric {
    #[inline(always)]
    fn feature(&self, value: f64) -> f64 {
        self.mean.map_or(0.0, |mean| {
            (if value.is_nan() { mean } else { value } - self.center) / self.scale
        })
    }

    fn bind<'a>(
        &self,
        table: &'a Table,
        index: usize,
        weights: Option<&Weights>,
        notices: &mut Notices,
    ) -> Result<Numbers<'a>> {
        let numbers = Numbers::new(&table.columns[index]);
        if self.mean.is_none() {
            return Ok(numbers);
        }
        let mut missing = 0;
        for row in Weights::counted(weights, table) {
            let value = numbers.get(row);
            missing += usize::from(value.is_nan());
            if self.feature(value).abs() > LARGEST_FEATURE {
                return Err(match value.is_infinite() {
                    true => {
                        table.number_error(row, index, "the model reads this column as numbers")
                    }
                    false => table.cell_error(
                        row,
                        index,
                        "is too large: its feature would exceed 1e15; correct it, or check --scale",
                    ),
                });
            }
        }
        notices.count_cells(missing, &self.name, "missing and filled with the training mean");
        Ok(numbers)
    }
}

impl Categorical {
    fn bind<'a>(
        &self,
        table: &'a Table,
        index: usize,
        weights: Option<&Weights>,
        notices: &mut Notices,
    ) -> Lookup<'a> {
        let levels = self.levels.iter().map(Option::as_deref);
        let lookup = Lookup::new(&table.columns[index], &self.name, levels, notices);
        let missing_code = self.levels.iter().position(Option::is_none);
        let (mut missing, mut unseen) = (0, 0);
        for code in Weights::counted(weights, table).map(|row| lookup.code(row) as usize) {
            missing += usize::from(Some(code) == missing_code);
            unseen += usize::from(code == self.levels.len());
        }
        notices.count_cells(missing, &self.name, "missing, which is a category of its own");
        notices.count_cells(
            unseen,
            &self.name,
            "of a category unseen in training, encoded as all zeros",
        );
        lookup
    }
}

impl Bound<'_> {
    fn fill_dense(&self, rows: &[u32], dense: &mut [f64]) {
        let width = self.shape.dense;
        let mut indicator = self.numeric.len();
        for (feature, (column, numbers)) in self.numeric.iter().enumerate() {
            for (out, &row) in dense.chunks_exact_mut(width).zip(rows) {
                let value = numbers.get(row as usize);
                out[feature] = column.feature(value);
                if column.missing_indicator {
                    out[indicator] = value.is_nan().into();
                }
            }
            indicator += usize::from(column.missing_indicator);
        }
    }

    fn fill_codes(&self, rows: &[u32], codes: &mut [u32]) {
        let width = self.shape.levels.len();
        for (slot, lookup) in self.categorical.iter().enumerate() {
            for (out, &row) in codes.chunks_exact_mut(width).zip(rows) {
                out[slot] = lookup.code(row as usize);
            }
        }
        let binned = self
            .numeric
            .iter()
            .filter_map(|(column, numbers)| Some((column.bins.as_ref()?, numbers)));
        for (slot, (bins, numbers)) in (self.categorical.len()..).zip(binned) {
            for (out, &row) in codes.chunks_exact_mut(width).zip(rows) {
                out[slot] = bins.code(numbers.get(row as usize));
            }
        }
    }
}

/// A row-major matrix with a row for each of `rows`, filled tile by tile.
fn tiled<T: Clone + Default + Send>(
    rows: &[u32],
    width: usize,
    fill: impl Fn(&[u32], &mut [T]) + Sync,
) -> Vec<T> {
    let Some(tile) = TILE_CELLS.checked_div(width).map(|rows| rows.max(32)) else {
        return Vec::new();
    };
    let mut matrix = vec![T::default(); rows.len() * width];
    let tiles = matrix.par_chunks_mut(tile * width).zip(rows.par_chunks(tile));
    tiles.for_each(|(out, rows)| fill(rows, out));
    matrix
}

impl FeatureSource for Bound<'_> {
    fn shape(&self) -> Shape {
        self.shape.clone()
    }

    fn encode(&self, rows: &[u32]) -> Features {
        Features {
            shape: self.shape(),
            rows: rows.len(),
            dense: tiled(rows, self.shape.dense, |rows, out| self.fill_dense(rows, out)),
            codes: tiled(rows, self.shape.levels.len(), |rows, out| self.fill_codes(rows, out)),
        }
    }
}
