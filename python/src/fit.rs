//! The ways to a model. Each returns it with its report as JSON.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use fairmetric::{LfrParams, MetricParams, RetrievalParams, TuneParams};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::data::{PyJudgements, PyTable};
use crate::model::PyModel;
use crate::options::{self, input};
use crate::work::{interruptibly, json};

/// A model, and its report as JSON.
pub type Reported = (PyModel, String);

pub fn lfr_params(options: &Bound<'_, PyDict>, stop: &Arc<AtomicBool>) -> PyResult<LfrParams> {
    let mut params: LfrParams = options::read(options)?;
    params.triplets = input(options, "triplets")?;
    (params.metric, params.init) = (input(options, "metric")?, input(options, "init")?);
    params.run = params.run.stop_flag(Arc::clone(stop));
    let has_no_groups = options.as_any().get_item("without_groups")?.is_truthy()?;
    Ok(if has_no_groups { params.without_groups() } else { params })
}

#[pyfunction]
pub fn fit_lfr(table: &PyTable, options: &Bound<'_, PyDict>, threads: usize) -> PyResult<Reported> {
    let (stop, table) = (Arc::default(), Arc::clone(&table.0));
    let params = lfr_params(options, &stop)?;
    interruptibly(options.py(), threads, stop, move || {
        let fit = params.fit(&table)?;
        let report = json(&fit);
        Ok((PyModel::of(fit.model), report))
    })
}

/// `search` holds the grid's lists and the rule of selection. Without a model, the last result says why.
#[pyfunction]
pub fn tune(
    table: &PyTable,
    options: &Bound<'_, PyDict>,
    search: &Bound<'_, PyDict>,
    threads: usize,
) -> PyResult<(Option<PyModel>, String, Option<String>)> {
    let (stop, table) = (Arc::default(), Arc::clone(&table.0));
    let params = options::read::<TuneParams>(search)?.around(lfr_params(options, &stop)?);
    interruptibly(options.py(), threads, stop, move || {
        let tuned = params.fit(&table)?;
        let report = json(&tuned);
        Ok((tuned.fit.map(|fit| PyModel::of(fit.model)), report, tuned.miss))
    })
}

#[pyfunction]
pub fn fit_metric(
    table: Option<&PyTable>,
    options: &Bound<'_, PyDict>,
    threads: usize,
) -> PyResult<Reported> {
    let (stop, table) = (Arc::default(), table.map(|table| Arc::clone(&table.0)));
    let mut params: MetricParams = options::read(options)?;
    (params.triplets, params.pairs) = (input(options, "triplets")?, input(options, "pairs")?);
    (params.quadruplets, params.test) = (input(options, "quadruplets")?, input(options, "test")?);
    params.init = input(options, "init")?;
    params.run = params.run.stop_flag(Arc::clone(&stop));
    interruptibly(options.py(), threads, stop, move || {
        let fit = table.map_or_else(|| params.fit_items(), |table| params.fit(&table))?;
        let report = json(&fit);
        Ok((PyModel::of(fit.model), report))
    })
}

#[pyfunction]
pub fn fit_retrieval(
    documents: &PyTable,
    queries: &PyTable,
    relevant: &PyJudgements,
    options: &Bound<'_, PyDict>,
    threads: usize,
) -> PyResult<Reported> {
    let (documents, queries, relevant) =
        (Arc::clone(&documents.0), Arc::clone(&queries.0), Arc::clone(&relevant.0));
    let (stop, mut params) = (Arc::default(), options::read::<RetrievalParams>(options)?);
    (params.init, params.run) = (input(options, "init")?, params.run.stop_flag(Arc::clone(&stop)));
    interruptibly(options.py(), threads, stop, move || {
        let fit = params.fit(&documents, &queries, &relevant)?;
        let report = json(&fit);
        Ok((PyModel::of(fit.model), report))
    })
}
