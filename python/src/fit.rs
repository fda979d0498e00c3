//! The three ways to a model. Each returns it with its report as JSON.

use std::sync::Arc;

use fairmetric::{LfrParams, MetricParams, TuneParams};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::data::PyTable;
use crate::model::PyModel;
use crate::options::{self, configure};
use crate::work::{interruptibly, json};

fn lfr_params(options: &Bound<'_, PyDict>) -> PyResult<LfrParams> {
    let specs: Vec<String> = options::get(options, "sensitive")?.unwrap_or_default();
    let params = specs.into_iter().fold(LfrParams::new(), LfrParams::sensitive);
    Ok(configure!(params.encoding(options::encoding(options)?), options;
        target: String, positive: String, prototypes, mode, distance, alphas, loss_scale,
        parity_weight, reconstruction_weight, prediction_weight, decision_weight, ridge,
        triplet_weight, restarts, triplets, metric, init, weight: String, fairness, threshold,
        multiclass))
}

#[pyfunction]
pub fn fit_lfr(
    table: &PyTable,
    options: &Bound<'_, PyDict>,
    threads: usize,
) -> PyResult<(PyModel, String)> {
    let (stop, table) = (Arc::default(), Arc::clone(&table.0));
    let params = lfr_params(options)?.run(options::run(options)?.stop_flag(Arc::clone(&stop)));
    interruptibly(options.py(), threads, stop, move || {
        let fit = params.fit(&table)?;
        let report = json(&fit);
        Ok((PyModel::of(fit.model), report))
    })
}

/// `search` holds the grid's lists and the rule of selection.
#[pyfunction]
pub fn tune(
    table: &PyTable,
    options: &Bound<'_, PyDict>,
    search: &Bound<'_, PyDict>,
    threads: usize,
) -> PyResult<(Option<PyModel>, String)> {
    let (stop, table) = (Arc::default(), Arc::clone(&table.0));
    let base = lfr_params(options)?.run(options::run(options)?.stop_flag(Arc::clone(&stop)));
    let params = configure!(TuneParams::new(base), search;
        prototypes: Vec<usize>, bins: Vec<usize>, parity_weight: Vec<f64>,
        reconstruction_weight: Vec<f64>, prediction_weight: Vec<f64>, decision_weight: Vec<f64>,
        ridge: Vec<f64>, triplet_weight: Vec<f64>, validation, select, max_gap);
    interruptibly(options.py(), threads, stop, move || {
        let tuned = params.fit(&table)?;
        let report = json(&tuned);
        Ok((tuned.fit.map(|fit| PyModel::of(fit.model)), report))
    })
}

#[pyfunction]
pub fn fit_metric(
    table: Option<&PyTable>,
    options: &Bound<'_, PyDict>,
    threads: usize,
) -> PyResult<(PyModel, String)> {
    let (stop, table) = (Arc::default(), table.map(|table| Arc::clone(&table.0)));
    let params = MetricParams::new().encoding(options::encoding(options)?);
    let params = configure!(params, options; triplets, labels: String, kind, rank, cost, init)
        .run(options::run(options)?.stop_flag(Arc::clone(&stop)));
    interruptibly(options.py(), threads, stop, move || {
        let fit = table.map_or_else(|| params.fit_items(), |table| params.fit(&table))?;
        let report = json(&fit);
        Ok((PyModel::of(fit.model), report))
    })
}
