//! One column of a block of results.

use fairmetric::ndarray::Array2;

pub enum OutputColumn {
    /// In CSV, the shortest spelling that reads back exactly. NaN is an empty cell.
    Numbers(Vec<f64>),
    Integers(Vec<i64>),
    Text(Vec<String>),
    /// Some texts, and each row's place among them. `None` is a missing cell.
    Categories(Vec<Option<String>>, Vec<u32>),
    /// A list for each row. Only Parquet has a type for it, so elsewhere each element is a column.
    Lists(Array2<f64>),
}
