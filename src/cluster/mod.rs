//! Fits and audits a table whose parts are in other processes. It serves `fairmetric.dask`, which
//! carries the bytes, and is no part of the stable interface.
//!
//! The client asks every [`Shard`] the same question, and gets their answers [merged](merge). No
//! question relies on an earlier one, so a shard that is lost can be made anew from its rows.

mod client;
mod device;
mod messages;
mod release;
mod remote;
mod shard;

pub use client::{SchemaSample, audit, complete_rows, fit};
pub use messages::merge;
pub use release::{ReleasePlanner, count_groups, release_batch, strata};
pub use remote::Ask;
pub use shard::Shard;
