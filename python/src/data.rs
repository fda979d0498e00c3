//! Tables, triplets and judgements from NumPy arrays.

use std::path::PathBuf;
use std::sync::Arc;

use fairmetric::{JudgementOptions, Judgements, Result, Table, TripletOptions, Triplets};
use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::options::{self, Input};
use crate::work::{exception, pool};

#[derive(FromPyObject)]
enum Matrix<'py> {
    F64(PyReadonlyArray2<'py, f64>),
    F32(PyReadonlyArray2<'py, f32>),
}

#[derive(FromPyObject)]
enum Column<'py> {
    F64(PyReadonlyArray1<'py, f64>),
    F32(PyReadonlyArray1<'py, f32>),
    Lists(Matrix<'py>),
    /// Indices into the values; a negative one is a missing cell.
    Categories(PyReadonlyArray1<'py, i64>, Vec<String>),
    /// Why it was not read.
    Unread(String),
}

/// Adds a column to a table, without the GIL.
type Step<'a> = Box<dyn FnOnce(Table) -> Result<Table> + Send + 'a>;

/// Makes a [`Step`] of a call on a view of an array.
macro_rules! step {
    ($array:expr, |$table:pat_param, $view:ident| $call:expr) => {{
        let $view = $array.as_array();
        Box::new(move |$table: Table| $call) as Step<'_>
    }};
}

impl Column<'_> {
    fn step<'a>(&'a self, name: &'a str) -> Step<'a> {
        match self {
            Self::F64(array) => step!(array, |table, view| table.with_floats(name, view)),
            Self::F32(array) => step!(array, |table, view| table.with_floats(name, view)),
            Self::Lists(Matrix::F64(all)) => step!(all, |table, view| table.with_list(name, view)),
            Self::Lists(Matrix::F32(all)) => step!(all, |table, view| table.with_list(name, view)),
            Self::Categories(codes, values) => step!(codes, |table, view| {
                table.with_categories(name, values, view.iter().map(|&code| code.try_into().ok()))
            }),
            Self::Unread(reason) => Box::new(move |table| Ok(table.without_column(name, reason))),
        }
    }
}

#[pyclass(frozen, name = "Table", module = "fairmetric._engine")]
pub struct PyTable(pub Arc<Table>);

#[pymethods]
impl PyTable {
    /// The columns of `matrix` as `c1`, `c2`, …, and then the named columns. Messages call it by any `title`.
    #[new]
    #[pyo3(signature = (matrix, columns, threads, literal = Vec::new(), title = None))]
    fn new(
        py: Python<'_>,
        matrix: Option<Matrix<'_>>,
        columns: Vec<(String, Column<'_>)>,
        threads: usize,
        literal: Vec<String>,
        title: Option<&str>,
    ) -> PyResult<Self> {
        let start = matrix.as_ref().map(|matrix| match matrix {
            Matrix::F64(array) => step!(array, |_, view| Table::from_array(view)),
            Matrix::F32(array) => step!(array, |_, view| Table::from_array(view)),
        });
        let mut steps = Vec::from_iter(start);
        steps.extend(columns.iter().map(|(name, column)| column.step(name)));
        py.detach(|| {
            let build = || steps.into_iter().try_fold(Table::new(), |table, step| step(table));
            let table = pool(threads)?.install(build);
            let table = table.map_err(exception)?.literal(literal);
            Ok(Self(Arc::new(title.into_iter().fold(table, Table::or_named))))
        })
    }
}

#[pyclass(frozen, name = "Triplets", module = "fairmetric._engine")]
pub struct PyTriplets(pub Arc<Triplets>);

impl PyTriplets {
    /// Reads them without the GIL.
    fn of(py: Python<'_>, read: impl Send + FnOnce() -> Result<Triplets>) -> PyResult<Self> {
        Ok(Self(Arc::new(py.detach(read).map_err(exception)?)))
    }
}

#[pymethods]
impl PyTriplets {
    /// Answers of any format, from a table with a row for each.
    #[new]
    fn new(answers: &PyTable, options: &Bound<'_, PyDict>) -> PyResult<Self> {
        let how: TripletOptions = options::read(options)?;
        Self::of(options.py(), || Triplets::from_table(Table::clone(&answers.0), &how))
    }

    #[staticmethod]
    fn of_rows(py: Python<'_>, rows: PyReadonlyArray2<'_, usize>) -> PyResult<Self> {
        let rows = rows.as_array();
        if rows.ncols() != 3 {
            return Err(PyValueError::new_err("a triplet needs three columns"));
        }
        let triplets = || rows.rows().into_iter().map(|row| [row[0], row[1], row[2]]);
        Self::of(py, || Triplets::from_rows(triplets()))
    }

    /// Where the anchor, the near and the far item are among columns of these names.
    #[staticmethod]
    fn column_order(names: [String; 3]) -> [usize; 3] {
        let order = || -> Result<_> {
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
        Self::of(py, || Triplets::from_table(Table::clone(&names.0), &TripletOptions::new()))
    }
}

#[pyclass(frozen, name = "Judgements", module = "fairmetric._engine")]
pub struct PyJudgements(pub Arc<Judgements>);

#[pymethods]
impl PyJudgements {
    /// From a table with a row for each pair, or from a file's path.
    #[new]
    fn new(pairs: &Bound<'_, PyAny>, options: &Bound<'_, PyDict>) -> PyResult<Self> {
        let how: JudgementOptions = options::read(options)?;
        let read = match pairs.cast::<PyTable>() {
            Ok(table) => Judgements::from_table(Table::clone(&table.get().0), &how),
            Err(_) => {
                let path: PathBuf = pairs.extract()?;
                options.py().detach(|| Judgements::read(path, &how))
            }
        };
        Ok(Self(Arc::new(read.map_err(exception)?)))
    }
}

impl Input for Triplets {
    fn read(value: &Bound<'_, PyAny>) -> PyResult<Arc<Self>> {
        Ok(Arc::clone(&value.cast::<PyTriplets>()?.get().0))
    }
}

impl Input for Table {
    fn read(value: &Bound<'_, PyAny>) -> PyResult<Arc<Self>> {
        Ok(Arc::clone(&value.cast::<PyTable>()?.get().0))
    }
}
