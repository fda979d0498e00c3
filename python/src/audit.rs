//! Audits a model of any kind, or any model's outputs.

use std::sync::Arc;

use fairmetric::{AuditOptions, Model, Outputs, Requirement, RunOptions, Table, Triplets};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::data::{PyJudgements, PyTable};
use crate::model::{PyModel, metric};
use crate::options::{self, input};
use crate::work::{exception, interruptibly, json};

/// An audit's figures as JSON, and its web page.
pub type Audited = (String, String);

pub fn auditor(options: &Bound<'_, PyDict>) -> PyResult<AuditOptions> {
    let mut auditor: AuditOptions = options::read(options)?;
    (auditor.metric, auditor.built_on) = (input(options, "metric")?, input(options, "built_on")?);
    Ok(auditor)
}

/// As [`audit`], for the outputs that a table holds.
#[pyfunction]
pub fn measure(table: &PyTable, options: &Bound<'_, PyDict>, threads: usize) -> PyResult<Audited> {
    let (auditor, table) = (auditor(options)?, Arc::clone(&table.0));
    let outputs: Outputs = options::read(options)?;
    interruptibly(options.py(), threads, Arc::default(), move || {
        let audit = auditor.measure(&table, &outputs)?;
        Ok((json(&audit), audit.html()))
    })
}

/// Raises unless an audit's figures, as JSON, meet all the requirements.
#[pyfunction]
pub fn require(figures: &str, requirements: Vec<String>) -> PyResult<()> {
    let figures: serde_json::Value = serde_json::from_str(figures).unwrap_or_default();
    let all: fairmetric::Result<Vec<Requirement>> =
        requirements.iter().map(|text| text.parse()).collect();
    all.and_then(|all| Requirement::check(&all, &figures)).map_err(exception)
}

#[pyfunction]
pub fn audit(
    model: &PyModel,
    table: Option<&PyTable>,
    options: &Bound<'_, PyDict>,
    threads: usize,
) -> PyResult<Audited> {
    let auditor = auditor(options)?;
    let triplets = input::<Triplets>(options, "triplets")?;
    let (model, table) = (Arc::clone(&model.0), table.map(|table| Arc::clone(&table.0)));
    interruptibly(options.py(), threads, Arc::default(), move || match &*model {
        Model::Lfr(model) => {
            let audit = auditor.audit(model, table.as_deref().unwrap_or(&Table::new()))?;
            Ok((json(&audit), audit.html()))
        }
        other => {
            let model = metric(other)?;
            let audit = auditor.audit_metric(&model, table.as_deref(), triplets.as_deref())?;
            Ok((json(&audit), audit.html()))
        }
    })
}

#[pyfunction]
pub fn audit_retrieval(
    model: &PyModel,
    documents: &PyTable,
    queries: &PyTable,
    relevant: &PyJudgements,
    options: &Bound<'_, PyDict>,
    threads: usize,
) -> PyResult<Audited> {
    let (documents, queries, relevant) =
        (Arc::clone(&documents.0), Arc::clone(&queries.0), Arc::clone(&relevant.0));
    let (stop, model) = (Arc::default(), Model::clone(&model.0));
    let run = options::read::<RunOptions>(options)?.stop_flag(Arc::clone(&stop));
    interruptibly(options.py(), threads, stop, move || {
        let audit = model.into_retrieval()?.audit(&documents, &queries, &relevant, &run)?;
        Ok((json(&audit), audit.html()))
    })
}
