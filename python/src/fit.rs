//! The three ways to a model. Each returns it with its report as JSON.

use std::sync::Arc;

use fairmetric::{LfrParams, MetricParams, Term, TuneParams};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::data::PyTable;
use crate::model::PyModel;
use crate::options::{self, configure};
use crate::work::{interruptibly, json};

pub fn lfr_params(options: &Bound<'_, PyDict>) -> PyResult<LfrParams> {
    let specs: Vec<String> = options::get(options, "sensitive")?.unwrap_or_default();
    let mut params = specs.into_iter().fold(LfrParams::new(), LfrParams::sensitive);
    if options::get(options, "without_groups")? == Some(true) {
        params = params.without_groups();
    }
    for &term in Term::ALL {
        if let Some(weight) = options::get(options, term.setting)? {
            params = params.term_weight(term, weight);
        }
    }
    Ok(configure!(params.encoding(options::encoding(options)?), options;
        target: String, positive: String, prototypes, mode, distance, alphas, loss_scale,
        restarts, triplets, metric, init, weight: String, fairness, threshold, multiclass,
        max_gap, confidence, min_ratio, guide, use_group, positive_rate, id: String))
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

/// `search` holds the grid's lists and the rule of selection. Without a model, the last result says why.
#[pyfunction]
pub fn tune(
    table: &PyTable,
    options: &Bound<'_, PyDict>,
    search: &Bound<'_, PyDict>,
    threads: usize,
) -> PyResult<(Option<PyModel>, String, Option<String>)> {
    let (stop, table) = (Arc::default(), Arc::clone(&table.0));
    let base = lfr_params(options)?.run(options::run(options)?.stop_flag(Arc::clone(&stop)));
    let mut params = configure!(TuneParams::new(base), search;
        prototypes: Vec<usize>, bins: Vec<usize>, validation, select, max_gap, min_ratio);
    for &term in Term::ALL {
        let weights: Option<Vec<f64>> = options::get(search, term.setting)?;
        params = params.term_weights(term, weights.unwrap_or_default());
    }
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
) -> PyResult<(PyModel, String)> {
    let (stop, table) = (Arc::default(), table.map(|table| Arc::clone(&table.0)));
    let params = MetricParams::new().encoding(options::encoding(options)?);
    let params = configure!(params, options; 
        triplets, pairs, quadruplets, labels: String, test, holdout, auto, kind, rank, cost, loss,
        prior, init)
    .run(options::run(options)?.stop_flag(Arc::clone(&stop)));
    interruptibly(options.py(), threads, stop, move || {
        let fit = table.map_or_else(|| params.fit_items(), |table| params.fit(&table))?;
        let report = json(&fit);
        Ok((PyModel::of(fit.model), report))
    })
}
