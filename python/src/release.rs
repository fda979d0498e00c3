//! Releases a table in memory, or the parts of one on a cluster.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use fairmetric::cluster::{self, ReleasePlanner};
use fairmetric::{ReleaseParams, ReleasedCells, ReleasedRows, RunOptions};
use numpy::{IntoPyArray, PyArray1};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyDict;

use crate::audit::Audited;
use crate::cluster::Rows;
use crate::data::PyTable;
use crate::options::{self, input};
use crate::work::{exception, interruptibly, json, pool};

/// Each column's name and cells by cluster, and each row's cluster.
type Columns<'py> = (Vec<(String, Bound<'py, PyAny>)>, Bound<'py, PyArray1<u32>>);

fn params(options: &Bound<'_, PyDict>, stop: &Arc<AtomicBool>) -> PyResult<ReleaseParams> {
    let mut params: ReleaseParams = options::read(options)?;
    params.metric = input(options, "metric")?;
    Ok(params.run(options::read::<RunOptions>(options)?.stop_flag(Arc::clone(stop))))
}

/// Numbers and lists are arrays of floats, and a column that is copied is `None`. A category is an array of
/// rows that hold it, with −1 for none.
fn columns(py: Python<'_>, rows: ReleasedRows) -> PyResult<Columns<'_>> {
    let column = |(name, cells)| {
        let cells = match cells {
            ReleasedCells::Numbers(values) => values.into_pyarray(py).into_any(),
            ReleasedCells::Lists(lists) => lists.into_pyarray(py).into_any(),
            ReleasedCells::Categories { codes, examples, .. } => {
                let example = |&code: &u32| examples[code as usize].map_or(-1, i64::from);
                PyArray1::from_iter(py, codes.iter().map(example)).into_any()
            }
            ReleasedCells::Copied(_) => py.None().into_bound_py_any(py)?,
        };
        Ok((name, cells))
    };
    Ok((
        rows.columns.into_iter().map(column).collect::<PyResult<_>>()?,
        rows.cluster_of.into_pyarray(py),
    ))
}

#[pyfunction]
pub fn release<'py>(
    table: &PyTable,
    options: &Bound<'py, PyDict>,
    threads: usize,
) -> PyResult<(Columns<'py>, Audited)> {
    let (stop, table) = (Arc::default(), Arc::clone(&table.0));
    let params = params(options, &stop)?;
    let release = interruptibly(options.py(), threads, stop, move || params.release(&table))?;
    Ok((columns(options.py(), release.rows)?, (json(&release.summary), release.summary.html())))
}

#[pyclass(name = "ReleasePlanner", module = "fairmetric._engine")]
pub struct PyPlanner(ReleasePlanner);

fn borrowed(messages: &[PyBackedBytes]) -> Vec<&[u8]> {
    messages.iter().map(|own| &**own).collect()
}

/// Works on one thread and without the GIL, since Dask runs a task on each of a worker's.
fn as_task<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> fairmetric::Result<T> + Send,
) -> PyResult<T> {
    py.detach(|| pool(1)?.install(work).map_err(exception))
}

#[pymethods]
impl PyPlanner {
    #[new]
    fn new(sample: Rows<'_>, options: &Bound<'_, PyDict>) -> PyResult<Self> {
        let (params, sample) = (params(options, &Arc::default())?, sample.into());
        as_task(options.py(), || ReleasePlanner::new(params, sample)).map(Self)
    }

    fn schema(&self) -> Vec<u8> {
        self.0.schema()
    }

    fn plan(
        &mut self,
        py: Python<'_>,
        counts: Vec<PyBackedBytes>,
        batch_rows: usize,
    ) -> PyResult<(Vec<u8>, Vec<Vec<usize>>)> {
        as_task(py, || self.0.plan(&borrowed(&counts), batch_rows))
    }

    fn conclude(&self, py: Python<'_>, counts: Vec<PyBackedBytes>) -> PyResult<Audited> {
        let summary = as_task(py, || self.0.conclude(&borrowed(&counts)))?;
        Ok((json(&summary), summary.html()))
    }
}

#[pyfunction]
pub fn count_groups(py: Python<'_>, schema: PyBackedBytes, table: &PyTable) -> PyResult<Vec<u8>> {
    as_task(py, || cluster::count_groups(&schema, &table.0))
}

#[pyfunction]
pub fn strata<'py>(
    py: Python<'py>,
    plan: PyBackedBytes,
    table: &PyTable,
) -> PyResult<Bound<'py, PyArray1<u32>>> {
    Ok(as_task(py, || cluster::strata(&plan, &table.0))?.into_pyarray(py))
}

#[pyfunction]
pub fn release_batch<'py>(
    plan: PyBackedBytes,
    batch: usize,
    seat: usize,
    table: &PyTable,
    options: &Bound<'py, PyDict>,
) -> PyResult<(Columns<'py>, Vec<u8>)> {
    let (py, params) = (options.py(), params(options, &Arc::default())?);
    let (rows, counts) =
        as_task(py, || cluster::release_batch(&params, &plan, batch, seat, &table.0))?;
    Ok((columns(py, rows)?, counts))
}
