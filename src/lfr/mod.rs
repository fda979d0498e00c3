//! Fair representations: params → fit → model.

pub(crate) mod apply;
pub(crate) mod blocks;
mod constrained;
mod copies;
mod doubts;
pub(crate) mod drawn;
pub(crate) mod fit;
pub(crate) mod frontier;
pub(crate) mod guide;
pub(crate) mod job;
pub(crate) mod large;
mod meter;
pub(crate) mod model;
pub(crate) mod objective;
mod params;
pub(crate) mod rate;
mod reasons;
pub(crate) mod roles;
pub(crate) mod sample;
pub(crate) mod schedule;
pub(crate) mod settings;
pub(crate) mod space;
pub(crate) mod terms;
mod train;
pub(crate) mod tune;
pub(crate) mod twins;
mod upper_limit;
pub(crate) mod whole;

pub use apply::Predictions;
pub use fit::LfrFit;
pub use frontier::Candidate;
pub use model::LfrModel;
pub use params::LfrParams;
pub use settings::LfrSettings;
pub use terms::{Term, Terms};
