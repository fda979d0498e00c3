//! The WGSL backend. `plan` cuts the work to fit the device, `memory` and `session` run it, and
//! `lfr`, `comparisons`, `nearest`, `retrieval` and `transport` say which kernels each pass needs.

mod adapters;
mod cards;
mod comparisons;
mod context;
mod dense;
mod faults;
mod host;
mod items;
mod kernels;
mod lfr;
mod matrices;
mod memory;
mod nearest;
mod pass;
mod plan;
mod product;
mod projection;
mod retrieval;
mod session;
mod stage;
#[cfg(test)]
mod tests;
mod timing;
#[cfg(test)]
mod translation;
mod transport;
pub(super) mod trees;
mod upload;

pub(crate) use adapters::{adapter_for_seat, choose_adapter, missing_drivers};
pub use adapters::{adapters, unlisted_cards};
pub(crate) use comparisons::GpuComparisons;
pub(crate) use context::GpuContext;
pub use context::{compile_shader, compiled_shaders};
#[cfg(test)]
pub(crate) use faults::TestFaults;
pub(crate) use lfr::GpuLfr;
pub(crate) use nearest::GpuNeighbours;
pub(crate) use projection::GpuProjection;
pub(crate) use retrieval::GpuRetrieval;
pub(crate) use timing::{GpuProfile, KernelTime};
pub(crate) use transport::GpuTransport;

use std::sync::Arc;

/// A device, and how much of its memory a fit may use.
#[derive(Clone)]
pub(crate) struct Gpu {
    pub context: Arc<GpuContext>,
    pub memory: Option<u64>,
}
