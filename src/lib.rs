//! Fair representations and distance metrics for tables, trained on GPU compute shaders or SIMD.
//!
//! [The guide](guide) shows the main jobs, and `examples/` has whole programs.
//!
//! | To | Start at |
//! |---|---|
//! | give it rows or answers | [`Table`], [`Triplets`] |
//! | fit a fair representation | [`LfrParams`], then [`LfrModel`] |
//! | trace the trade-off between accuracy and gap | [`TuneParams`] |
//! | release a whole table that hides the group | [`ReleaseParams`], then [`Release`] |
//! | measure and certify a model | [`AuditOptions`], and [`Outputs`] for another tool's |
//! | fail a pipeline on a figure | [`Requirement`] |
//! | learn a metric from comparisons or labels | [`MetricParams`], then [`MetricModel`] |
//! | learn a metric for search | [`RetrievalParams`] with [`Judgements`], then [`RetrievalModel`] |
//! | save and open models | [`Model`] |
//! | hand a model to ONNX or SQL | [`ExportOptions`] |
//! | pick a device, a solver or limits | [`RunOptions`] |
//!
//! Nothing here prints. A result has its warnings in its [`Notices`], and an [`Error`] names the
//! setting that mends it, such as [`RunOptions::max_iter`].

#![warn(missing_docs)]
#![deny(unsafe_code)]

mod audit;
mod backend;
#[doc(hidden)]
pub mod cluster;
mod data;
mod diagnostic;
mod export;
mod io;
mod lfr;
mod metric;
mod model_file;
mod optim;
mod options;
mod problem;
mod provenance;
mod release;
mod retrieval;
mod run;
mod simd;
#[doc(hidden)]
pub mod synthetic;
mod trees;

#[doc = include_str!("../docs/rust.md")]
pub mod guide {}

pub use audit::{
    AttributeAudit, Audit, AuditOptions, Certificate, DecisionRate, GroupAudit, Leakage,
    MetricAudit, Outputs, Requirement, RetrievalAudit,
};
pub use backend::{Device, DeviceInfo};
pub use data::{Encoding, Scale};
pub use diagnostic::{Error, ErrorKind, Notices, Result};
pub use export::{Export, ExportOptions};
pub use io::{
    Float, JudgementOptions, Judgements, OneMeans, ReadOptions, Table, TripletFormat,
    TripletOptions, Triplets,
};
pub use lfr::{
    AttributeFit, Candidate, Constrained, LfrFit, LfrModel, LfrParams, LfrSettings, Method,
    Predictions, Reason, ScorePoint, Selection, Terms, TuneParams, Tuned, Weighted,
};
pub use metric::{
    LinearMap, MetricFit, MetricModel, MetricParams, MetricPredictions, MetricTrial, Neighbours,
    implied_triplets,
};
pub use model_file::Model;
/// The version of `ndarray` that this crate's arrays come from.
pub use ndarray;
pub use problem::variant::{
    Alphas, Distance, Fairness, Form, Guidance, LossScale, MapKind, MetricKind, MetricLoss, Mode,
    Prior, Side,
};
pub use release::{ClusterSizes, Release, ReleaseParams, ReleaseSummary};
pub use retrieval::{
    RetrievalFigures, RetrievalFit, RetrievalModel, RetrievalParams, RetrievalScores,
};
pub use run::{Progress, RunOptions, Sampling, Solver, StopReason, Transformed};

// What only the program and the Python package need.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use options::units::duration;
#[doc(hidden)]
pub use {
    backend::{Placement, cpu::cpu_description, gpu::adapters, gpu::unlisted_cards},
    diagnostic::Setting,
    io::{OutputFile, TableReader},
    lfr::{Term, config::settings::DEFAULT_GAP},
    model_file::FORMAT_VERSION,
    release::{ReleasedCells, ReleasedRows},
};
