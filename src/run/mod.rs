//! What fits of both kinds share: their options, checkpoints, seeds, and the records that a model keeps.

mod checkpoint;
pub(crate) mod curve;
pub(crate) mod fingerprint;
mod options;
pub(crate) mod random;
pub(crate) mod sketch;
mod transformed;

pub(crate) use checkpoint::{Checkpoint, CheckpointClock};
pub(crate) use options::{Callback, require, require_fraction};
pub use options::{Progress, RunOptions, Sampling, Solver, StopReason};
pub use transformed::Transformed;
