//! The engine's two halves of a fit or an audit on a cluster. Python carries the bytes between them.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError};

use fairmetric::cluster::{self, SchemaSample, Shard};
use fairmetric::{Model, Table};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyDict;

use crate::audit::{Audited, auditor};
use crate::data::PyTable;
use crate::fit::{Reported, lfr_params};
use crate::model::PyModel;
use crate::work::{exception, interruptibly, json, pool};

/// A schema sample's table, its rows' numbers, and which were drawn.
#[derive(FromPyObject)]
pub struct Rows<'py>(PyRef<'py, PyTable>, Vec<usize>, Vec<bool>);

impl From<Rows<'_>> for SchemaSample {
    fn from(Rows(table, numbers, is_drawn): Rows<'_>) -> Self {
        Self::new(Table::clone(&table.0), numbers, is_drawn)
    }
}

#[pyclass(frozen, name = "Shard", module = "fairmetric._engine")]
#[derive(Default)]
pub struct PyShard(Mutex<Shard>);

#[pymethods]
impl PyShard {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Works on one thread, since Dask runs a task on each of a worker's.
    fn answer(
        &self,
        py: Python<'_>,
        context: PyBackedBytes,
        question: PyBackedBytes,
        first: u64,
        seat: usize,
        load: Py<PyAny>,
    ) -> PyResult<Vec<u8>> {
        let load = || {
            let table = Python::attach(|py| {
                Ok::<_, PyErr>(Arc::clone(&load.bind(py).call0()?.cast::<PyTable>()?.get().0))
            });
            table.map(Arc::unwrap_or_clone)
        };
        let answer = || {
            let mut shard = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let mut raised = None;
            // An empty table has none of the columns, and so ends the work with an error.
            let load = || Ok(load().map_err(|error| raised = Some(error)).unwrap_or_default());
            let answer = shard.answer(&context, &question, first, seat, load);
            raised.map_or_else(|| answer.map_err(exception), Err)
        };
        py.detach(|| pool(1)?.install(answer))
    }
}

#[pyfunction]
pub fn merge_answers(py: Python<'_>, answers: Vec<PyBackedBytes>) -> PyResult<Vec<u8>> {
    let answers: Vec<&[u8]> = answers.iter().map(|answer| &**answer).collect();
    py.detach(|| cluster::merge(&answers)).map_err(exception)
}

#[pyfunction]
pub fn complete_rows<'py>(
    py: Python<'py>,
    table: &PyTable,
    missing: Option<Vec<String>>,
) -> Bound<'py, PyArray1<bool>> {
    py.detach(|| cluster::complete_rows(&table.0, missing)).into_pyarray(py)
}

/// Runs `work` with a schema sample and a way to ask. What `ask` raises takes the place of the engine's error.
fn with_shards<T: Send + 'static>(
    rows: Rows<'_>,
    ask: Py<PyAny>,
    threads: usize,
    stop: Arc<AtomicBool>,
    work: impl FnOnce(&SchemaSample, cluster::Ask<'_>) -> fairmetric::Result<T> + Send + 'static,
) -> PyResult<T> {
    let (py, sample) = (rows.0.py(), SchemaSample::from(rows));
    let raised = Arc::new(Mutex::new(None));
    let kept = Arc::clone(&raised);
    let ask = move |context: &[u8], question: &[u8]| {
        let answer = Python::try_attach(|py| {
            Ok(ask.call1(py, (context, question))?.extract::<PyBackedBytes>(py)?.to_vec())
        });
        answer?.map_err(|error: PyErr| kept.lock().map(|mut kept| *kept = Some(error))).ok()
    };
    let outcome = interruptibly(py, threads, stop, move || work(&sample, &ask));
    outcome.map_err(|own| raised.lock().ok().and_then(|mut raised| raised.take()).unwrap_or(own))
}

#[pyfunction]
pub fn fit_shards(
    sample: Rows<'_>,
    ask: Py<PyAny>,
    options: &Bound<'_, PyDict>,
    threads: usize,
) -> PyResult<Reported> {
    let stop = Arc::default();
    let params = lfr_params(options, &stop)?;
    with_shards(sample, ask, threads, stop, move |sample, ask| {
        let fit = cluster::fit(&params, sample, ask)?;
        let report = json(&fit);
        Ok((PyModel::of(fit.model), report))
    })
}

#[pyfunction]
pub fn audit_shards(
    model: &PyModel,
    sample: Rows<'_>,
    ask: Py<PyAny>,
    options: &Bound<'_, PyDict>,
    threads: usize,
) -> PyResult<Audited> {
    let (auditor, model) = (auditor(options)?, Model::clone(&model.0));
    with_shards(sample, ask, threads, Arc::default(), move |sample, ask| {
        let audit = cluster::audit(&auditor, &model.into_lfr()?, sample, ask)?;
        Ok((json(&audit), audit.html()))
    })
}
