//! Fair representations: params → fit → model.

pub(crate) mod apply;
mod constrained;
mod copies;
mod doubts;
mod fit;
pub(crate) mod frontier;
pub(crate) mod guide;
mod job;
pub(crate) mod model;
pub(crate) mod objective;
mod params;
mod rate;
mod reasons;
pub(crate) mod roles;
mod sample;
pub(crate) mod schedule;
pub(crate) mod settings;
pub(crate) mod space;
pub(crate) mod terms;
mod train;
pub(crate) mod tune;
mod twins;
mod upper_limit;

pub use apply::Predictions;
pub use fit::LfrFit;
pub use frontier::Candidate;
pub use model::LfrModel;
pub use params::LfrParams;
pub use settings::LfrSettings;
pub use terms::{Term, Terms};
