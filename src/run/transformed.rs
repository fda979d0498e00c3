//! The output of a model's `transform`.

use ndarray::Array2;

use crate::diagnostic::Notices;

/// A row of numbers for each row of a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Transformed {
    /// The names of the columns of `values`.
    pub columns: Vec<String>,
    /// Rows × columns.
    pub values: Array2<f64>,
    /// Reasons not to trust the model, and what was unusual about the rows.
    pub notices: Notices,
}
