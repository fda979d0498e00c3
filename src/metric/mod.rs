//! Distance metrics from comparisons: params → fit → model.

mod apply;
mod auto;
pub(crate) mod calibration;
mod choice;
mod config;
mod doubts;
mod dual;
mod evidence;
mod fit;
mod folds;
mod implied;
mod labels;
mod lagrangian;
mod margin;
mod mining;
pub(crate) mod model;
mod newton;
pub(crate) mod params;
pub(crate) mod problem;
pub(crate) mod program;
mod report;
mod samples;
pub(crate) mod search;
pub(crate) mod solve;
mod spectrum;
mod start;
mod testing;
mod train;
mod units;

pub use apply::{MetricPredictions, Neighbours};
pub use auto::MetricTrial;
pub use implied::implied_triplets;
pub use model::MetricModel;
pub use params::MetricParams;
pub use report::MetricFit;
