//! Distance metrics from comparisons: params → fit → model.

mod dual;
mod fit;
mod implied;
mod lagrangian;
mod mining;
pub(crate) mod model;
mod newton;
pub(crate) mod params;
pub(crate) mod program;
pub(crate) mod search;
pub(crate) mod solve;
mod spectrum;
mod start;

pub use fit::MetricFit;
pub use implied::implied_triplets;
pub use model::MetricModel;
pub use params::MetricParams;
