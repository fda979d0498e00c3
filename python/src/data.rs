//! Tables and triplets from NumPy arrays.

use std::sync::Arc;

use fairmetric::ndarray::ArrayView1;
use fairmetric::{Table, TripletOptions, Triplets};
use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::options::{Setting, configure};
use crate::work::{exception, pool};

#[derive(FromPyObject)]
enum Column<'py> {
    Numbers(PyReadonlyArray1<'py, f64>),
    /// Indices into the values; a negative one is a missing cell.
    Categories(PyReadonlyArray1<'py, i64>, Vec<String>),
}

/// A [`Column`] that can be read without the GIL.
enum View<'a> {
    Numbers(ArrayView1<'a, f64>),
    Categories(ArrayView1<'a, i64>, &'a [String]),
}

impl Column<'_> {
    fn view(&self) -> View<'_> {
        match self {
            Self::Numbers(numbers) => View::Numbers(numbers.as_array()),
            Self::Categories(codes, values) => View::Categories(codes.as_array(), values),
        }
    }
}

fn append(table: Table, (name, column): (&String, View<'_>)) -> fairmetric::Result<Table> {
    match column {
        View::Numbers(numbers) => table.with_numbers(name, numbers.iter().copied()),
        View::Categories(codes, values) => {
            table.with_categories(name, values, codes.iter().map(|&code| code.try_into().ok()))
        }
    }
}

#[pyclass(frozen, name = "Table", module = "fairmetric._engine")]
pub struct PyTable(pub Arc<Table>);

#[pymethods]
impl PyTable {
    /// The columns of `matrix` as `c1`, `c2`, …, and then the named columns.
    #[new]
    fn new(
        py: Python<'_>,
        matrix: Option<PyReadonlyArray2<'_, f64>>,
        columns: Vec<(String, Column<'_>)>,
        threads: usize,
    ) -> PyResult<Self> {
        let matrix = matrix.as_ref().map(|matrix| matrix.as_array());
        let views: Vec<_> = columns.iter().map(|(name, column)| (name, column.view())).collect();
        py.detach(|| {
            let start = match matrix {
                Some(matrix) => pool(threads)?.install(|| Table::from_array(matrix)),
                None => Ok(Table::new()),
            };
            let table = start.and_then(|table| views.into_iter().try_fold(table, append));
            Ok(Self(Arc::new(table.map_err(exception)?)))
        })
    }
}

#[pyclass(frozen, name = "Triplets", module = "fairmetric._engine")]
pub struct PyTriplets(pub Arc<Triplets>);

#[pymethods]
impl PyTriplets {
    /// Answers of any format, from a table with a row for each.
    #[new]
    fn new(answers: &PyTable, options: &Bound<'_, PyDict>) -> PyResult<Self> {
        let how = configure!(TripletOptions::new(), options; format, ranked, one_means, weight: String, index_base);
        let triplets = options.py().detach(|| Triplets::from_table(Table::clone(&answers.0), &how));
        Ok(Self(Arc::new(triplets.map_err(exception)?)))
    }

    #[staticmethod]
    fn of_rows(py: Python<'_>, rows: PyReadonlyArray2<'_, usize>) -> PyResult<Self> {
        let rows = rows.as_array();
        if rows.ncols() != 3 {
            return Err(PyValueError::new_err("a triplet needs three columns"));
        }
        let triplets = py.detach(|| {
            Triplets::from_rows(rows.rows().into_iter().map(|row| [row[0], row[1], row[2]]))
        });
        Ok(Self(Arc::new(triplets.map_err(exception)?)))
    }

    /// Where the anchor, the near and the far item are among columns of these names.
    #[staticmethod]
    fn column_order(names: [String; 3]) -> [usize; 3] {
        let order = || -> fairmetric::Result<_> {
            let answer = |table: Table, (at, name)| table.with_numbers(name, [at as f64]);
            let answers = names.into_iter().enumerate().try_fold(Table::new(), answer)?;
            let items = Table::new().with_numbers("row", [0.0; 3])?;
            Ok(Triplets::from_table(answers, &TripletOptions::new())?.to_rows(&items)?[0])
        };
        // Names that cannot head three columns of a file give no roles either.
        order().unwrap_or([0, 1, 2])
    }

    /// Triplets of item names, from a table of the anchors, the near items and the far ones.
    #[staticmethod]
    fn of_names(py: Python<'_>, names: &PyTable) -> PyResult<Self> {
        let triplets =
            py.detach(|| Triplets::from_table(Table::clone(&names.0), &TripletOptions::new()));
        Ok(Self(Arc::new(triplets.map_err(exception)?)))
    }
}

impl Setting for Triplets {
    fn read(_: &str, value: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self::clone(&value.cast::<PyTriplets>()?.get().0))
    }
}

impl Setting for Table {
    fn read(_: &str, value: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self::clone(&value.cast::<PyTable>()?.get().0))
    }
}
