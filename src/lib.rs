//! Fair representations and distance metrics for tables, trained on GPU compute shaders or SIMD.
//!
//! | To | Start at |
//! |---|---|
//! | read a table or triplets | [`Table`], [`TableReader`], [`Triplets`] |
//! | fit a fair representation | [`LfrParams`], then [`LfrModel`] |
//! | set its gap, or promise one | [`LfrParams::max_gap`], [`LfrParams::confidence`] |
//! | search a grid of weights | [`TuneParams`] |
//! | measure and certify one | [`AuditOptions`] |
//! | do the same for any model's outputs | [`Outputs`] |
//! | fail a pipeline on a figure | [`Requirement`] |
//! | learn a metric from comparisons or labels | [`MetricParams`], then [`MetricModel`] |
//! | save and open models | [`Model`] |
//! | pick a device, a solver or limits | [`RunOptions`] |
//!
//! ```
//! use fairmetric::{Form, LfrParams, ReadOptions, Table};
//!
//! let table = Table::read("datasets/german.csv", &ReadOptions::new())?;
//! let fit = LfrParams::new().sensitive("age>25").target("credit").fit(&table)?;
//! assert!(fit.train_code_distance < 0.05);
//! let codes = fit.model.transform(&table, Form::Code)?;
//! assert_eq!(codes.values.dim(), (1000, 1));
//! # Ok::<(), fairmetric::Error>(())
//! ```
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
mod io;
mod lfr;
mod metric;
mod model_file;
mod optim;
mod options;
mod problem;
mod provenance;
mod run;
#[doc(hidden)]
pub mod synthetic;
mod trees;

pub use audit::{
    Audit, AuditOptions, Certificate, GroupAudit, Leakage, MetricAudit, Outputs, Requirement,
};
pub use backend::cpu::cpu_description;
pub use backend::gpu::{Adapter, adapters};
pub use backend::{Device, DeviceInfo};
pub use data::{Encoding, Scale};
pub use diagnostic::{Error, ErrorKind, Notices, Result, Setting};
pub use io::{
    Float, OneMeans, OutputFile, ReadOptions, Table, TableReader, TripletFormat, TripletOptions,
    Triplets,
};
pub use lfr::{Candidate, LfrFit, LfrModel, LfrParams, LfrSettings, Predictions, Term, Terms};
pub use lfr::{Constrained, Method, Weighted};
pub use lfr::{Selection, TuneParams, Tuned};
pub use metric::{
    MetricFit, MetricModel, MetricParams, MetricPredictions, MetricTrial, Neighbours,
    implied_triplets,
};
pub use model_file::{FORMAT_VERSION, Model};
/// The version of `ndarray` that this crate's arrays come from.
pub use ndarray;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use options::units::duration;
pub use problem::variant::{
    Alphas, Distance, Fairness, Form, Guidance, LossScale, MetricKind, MetricLoss, Mode, Prior,
};
pub use run::{Progress, RunOptions, Sampling, Solver, StopReason, Transformed};
#[doc(hidden)]
pub use {backend::Placement, lfr::LfrConfig};
