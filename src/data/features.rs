//! Encoded rows: a dense block plus category codes. One-hot columns are implied, not built.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

/// The layout of an encoded row: the dense features, then each categorical column's levels.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub dense: usize,
    /// The number of levels of each categorical column.
    pub levels: Vec<usize>,
}

impl Shape {
    /// The values that are stored for a row: one for each dense feature and each categorical column.
    pub fn columns(&self) -> usize {
        self.dense + self.levels.len()
    }

    /// The number of features, counting one per level.
    pub fn width(&self) -> usize {
        self.dense + self.levels.iter().sum::<usize>()
    }

    /// The feature index of each categorical column's first level.
    pub fn offsets(&self) -> impl Iterator<Item = usize> + '_ {
        self.levels.iter().scan(self.dense, |next, n| Some(std::mem::replace(next, *next + n)))
    }
}

/// A block of encoded rows, row-major.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Features {
    pub shape: Shape,
    pub rows: usize,
    /// `rows × shape.dense`, all finite.
    pub dense: Vec<f64>,
    /// `rows × shape.levels.len()`. A code equal to the column's level count is a category unseen
    /// in training, and stands for all zeros.
    pub codes: Vec<u32>,
}

impl Features {
    pub fn from_dense(matrix: Array2<f64>) -> Self {
        let (shape, rows) = (Shape { dense: matrix.ncols(), levels: Vec::new() }, matrix.nrows());
        // A matrix that is already row by row is not copied.
        let (mut dense, first) = matrix.into_flat().into_raw_vec_and_offset();
        dense.drain(..first.unwrap_or(0));
        dense.truncate(rows * shape.dense);
        Self { shape, rows, dense, codes: Vec::new() }
    }

    pub fn dense_row(&self, row: usize) -> &[f64] {
        &self.dense[row * self.shape.dense..][..self.shape.dense]
    }

    pub fn code_row(&self, row: usize) -> &[u32] {
        &self.codes[row * self.shape.levels.len()..][..self.shape.levels.len()]
    }

    /// The indices of the one-hot features that are 1 in this row, ascending.
    pub fn hot(&self, row: usize) -> impl Iterator<Item = usize> + '_ {
        (self.code_row(row).iter().zip(&self.shape.levels).zip(self.shape.offsets()))
            .filter(|&((&code, &levels), _)| (code as usize) < levels)
            .map(|((&code, _), offset)| offset + code as usize)
    }

    /// The row's dense features and its ones, as (feature index, value).
    pub fn entries(&self, row: usize) -> impl Iterator<Item = (usize, f64)> + '_ {
        let dense = self.dense_row(row).iter().copied().enumerate();
        dense.chain(self.hot(row).map(|feature| (feature, 1.0)))
    }

    /// The rows with their one-hot columns written out.
    pub fn expanded(&self) -> Array2<f64> {
        let mut matrix = Array2::zeros((self.rows, self.shape.width()));
        for row in 0..self.rows {
            self.entries(row).for_each(|(feature, value)| matrix[[row, feature]] = value);
        }
        matrix
    }
}

/// Other values for a few features of a block of rows: each one's place, and a value for each row.
#[derive(Clone, Default)]
pub(crate) struct Patch {
    pub dense: Vec<(usize, Vec<f64>)>,
    pub codes: Vec<(usize, Vec<u32>)>,
}

impl Patch {
    /// The same features, with the values that these `rows` of another block have.
    pub fn taken_from(&self, other: &Features, rows: &[u32]) -> Self {
        let rows = rows.iter().map(|&row| row as usize);
        let mut taken = Self::default();
        for &(at, _) in &self.dense {
            taken.dense.push((at, rows.clone().map(|row| other.dense_row(row)[at]).collect()));
        }
        for &(at, _) in &self.codes {
            taken.codes.push((at, rows.clone().map(|row| other.code_row(row)[at]).collect()));
        }
        taken
    }
}

/// Anything that can encode chosen rows on demand, so that no one holds a whole table in f64.
pub(crate) trait FeatureSource: Sync {
    fn shape(&self) -> Shape;

    /// The given rows, in the given order.
    fn encode(&self, rows: &[u32]) -> Features;
}

impl FeatureSource for Features {
    fn shape(&self) -> Shape {
        self.shape.clone()
    }

    fn encode(&self, rows: &[u32]) -> Features {
        let indices = || rows.iter().map(|&row| row as usize);
        let mut dense = Vec::with_capacity(rows.len() * self.shape.dense);
        let mut codes = Vec::with_capacity(rows.len() * self.shape.levels.len());
        indices().for_each(|row| dense.extend_from_slice(self.dense_row(row)));
        indices().for_each(|row| codes.extend_from_slice(self.code_row(row)));
        Features { shape: self.shape(), rows: rows.len(), dense, codes }
    }
}
