//! Audits a model of either kind.

use std::sync::Arc;

use fairmetric::{AuditOptions, Model, Table, Triplets};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::data::PyTable;
use crate::model::{PyModel, metric};
use crate::options::{self, configure};
use crate::spelling::both;
use crate::work::{interruptibly, json};

/// The figures as JSON, and the web page.
#[pyfunction]
pub fn audit(
    model: &PyModel,
    table: Option<&PyTable>,
    options: &Bound<'_, PyDict>,
    threads: usize,
) -> PyResult<(String, String)> {
    let auditor =
        configure!(AuditOptions::new(), options; confidence, metric, seed, probes, weight: String);
    let triplets: Option<Triplets> = options::get(options, "triplets")?;
    let (model, table) = (Arc::clone(&model.0), table.map(|table| Arc::clone(&table.0)));
    interruptibly(options.py(), threads, Arc::default(), move || match &*model {
        Model::Lfr(model) => {
            let mut audit = auditor.audit(model, table.as_deref().unwrap_or(&Table::new()))?;
            (audit.notices, audit.warnings) = both(&audit.diagnostics);
            Ok((json(&audit), audit.html()))
        }
        other => {
            let model = metric(other)?;
            let mut audit = auditor.audit_metric(&model, table.as_deref(), triplets.as_ref())?;
            (audit.notices, audit.warnings) = both(&audit.diagnostics);
            Ok((json(&audit), audit.html()))
        }
    })
}
