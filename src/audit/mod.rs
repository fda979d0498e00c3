//! Measures a model on rows, certifies its code, and writes the report.
//!
//! The figures, the probes and the certificate take columns of scores, codes and groups. `lfr` and
//! `metric` get those from a model, and `outputs` from a table.

mod attributes;
mod certificate;
mod conclude;
mod consistency;
mod curves;
mod duplicates;
mod figures;
mod interval;
mod leakage;
mod lfr;
mod measures;
mod metric;
mod options;
mod outputs;
mod people;
mod report;
mod requirement;
mod retrieval;
mod sampling;
mod subject;
#[cfg(test)]
mod tests;

pub use attributes::AttributeAudit;
pub use certificate::Certificate;
pub use figures::Audit;
pub use leakage::Leakage;
pub(crate) use lfr::counted::Counted;
pub use measures::{DecisionRate, GroupAudit};
pub use metric::MetricAudit;
pub use options::AuditOptions;
pub use outputs::Outputs;
pub use requirement::Requirement;
pub use retrieval::RetrievalAudit;

/// The first few names, for a message.
fn some_of(names: &[impl std::fmt::Display]) -> String {
    const SHOWN: usize = 8;
    let shown: Vec<String> = names.iter().take(SHOWN).map(|name| format!("`{name}`")).collect();
    shown.join(", ") + if names.len() > SHOWN { ", …" } else { "" }
}
