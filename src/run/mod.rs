//! What fits of both kinds share: their options, checkpoints and seeds.

mod checkpoint;
pub(crate) mod curve;
mod options;
pub(crate) mod random;
mod transformed;

pub(crate) use checkpoint::{Checkpoint, CheckpointClock};
pub(crate) use options::{Budget, Callback};
pub use options::{Progress, RunOptions, Sampling, Solver, StopReason};
pub use transformed::Transformed;
