//! Fair representations: params → fit → model.

pub(crate) mod apply;
mod copies;
mod fit;
mod job;
pub(crate) mod model;
pub(crate) mod objective;
mod params;
pub(crate) mod roles;
mod sample;
pub(crate) mod schedule;
pub(crate) mod space;
pub(crate) mod tally;
mod terms;
mod train;
pub(crate) mod tune;

pub use apply::{Form, Predictions};
pub use fit::{LfrFit, check_test_table};
pub use model::LfrModel;
pub use objective::Terms;
pub use params::{LfrParams, LfrSettings};
