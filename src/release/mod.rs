//! A whole table that hides the group: each row is released as the centre of a small cluster, and every
//! cluster holds the groups in the table's own proportions.
//!
//! ```text
//! schema ▶ census ▶ plan (quotas) ▶ points ▶ start ▶ exchange ▶ centres ▶ recount ▶ summary
//! ```
//!
//! The plan alone decides the gap. What follows it only chooses which rows fill the quotas, so a poor
//! choice costs detail and never fairness.

mod auction;
mod axis;
mod block;
pub(crate) mod census;
mod centres;
mod clusters;
mod exchange;
mod factors;
pub(crate) mod job;
mod normal_scores;
mod params;
pub(crate) mod plan;
mod points;
mod quotas;
pub(crate) mod recount;
mod retained;
mod rows;
pub(crate) mod schema;
mod space;
mod start;
pub(crate) mod summary;
#[cfg(test)]
mod tests;

pub use job::Release;
pub use params::ReleaseParams;
pub use rows::{ReleasedCells, ReleasedRows};
pub use summary::{ClusterSizes, ReleaseSummary};
