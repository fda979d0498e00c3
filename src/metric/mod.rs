//! Distance metrics from comparisons.
//!
//! `fit` runs the steps in order: the `params` become a `config`, the answers or labels become a
//! `training_set`, a `search` settles the `program` if it is open, `train` has `solve` minimise it and
//! gives the `model` its `calibration`, and the `report` judges the result.

pub(crate) mod calibration;
mod config;
mod evaluation;
mod fit;
pub(crate) mod model;
pub(crate) mod params;
pub(crate) mod program;
mod report;
mod search;
pub(crate) mod solve;
mod train;
mod training_set;

pub use model::MetricModel;
pub use model::apply::MetricPredictions;
pub use model::implied::implied_triplets;
pub use model::linear::LinearMap;
pub use model::neighbours::Neighbours;
pub use params::MetricParams;
pub use report::MetricFit;
pub use search::climb::MetricTrial;
