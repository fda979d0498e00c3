//! The native half of the `fairmetric` Python package: a thin layer over the public Rust API.
//! `fairmetric/_engine.pyi` describes it, and the Python half holds the logic.

#![forbid(unsafe_code)]

mod audit;
mod cluster;
mod data;
mod fit;
mod model;
mod options;
mod release;
mod spelling;
mod work;

#[pyo3::pymodule]
mod _engine {
    #[pymodule_export]
    use crate::{
        audit::{audit, audit_retrieval, measure, require},
        cluster::{PyShard, audit_shards, complete_rows, fit_shards, merge_answers},
        data::{PyJudgements, PyTable, PyTriplets},
        fit::{fit_lfr, fit_metric, fit_retrieval, tune},
        model::PyModel,
        release::{PyPlanner, count_groups, release, release_batch, strata},
    };

    #[pymodule_init]
    fn init(_module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        fairmetric::Setting::spell_with(crate::spelling::parameter);
        Ok(())
    }

    /// The settings that weight the objective's terms.
    #[pyo3::pyfunction]
    fn weight_names() -> Vec<&'static str> {
        fairmetric::Term::ALL.iter().map(|term| term.setting).collect()
    }

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
