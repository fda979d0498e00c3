//! The WGSL backend. `plan` cuts the work to fit the device, `memory` and `session` run it, and
//! `lfr`, `comparisons` and `nearest` say which kernels each pass needs.

mod comparisons;
mod context;
mod faults;
mod items;
mod kernels;
mod lfr;
mod memory;
mod nearest;
mod pass;
mod plan;
mod session;
#[cfg(test)]
mod tests;
mod timing;
mod upload;

pub(crate) use comparisons::GpuComparisons;
pub use context::{Adapter, adapters};
pub(crate) use context::{Context, choose_adapter};
#[cfg(test)]
pub(crate) use faults::Faults;
pub(crate) use lfr::GpuLfr;
pub(crate) use nearest::GpuNeighbours;
pub(crate) use timing::{KernelTime, Profile};

use std::sync::Arc;

/// A device, and how much of its memory a fit may use.
#[derive(Clone)]
pub(crate) struct Gpu {
    pub context: Arc<Context>,
    pub memory: Option<u64>,
}

impl Gpu {
    fn room(&self) -> plan::Room {
        plan::Room::new(&self.context.limits, self.context.is_discrete, self.memory)
    }
}
