//! A backend holds the data and turns parameters into sums and gradients. `exact` is beside that
//! contract: it runs on the CPU whatever the device.

mod aligned;
mod clock;
mod clumps;
pub(crate) mod cpu;
pub(crate) mod exact;
mod expansion;
pub(crate) mod gpu;
pub(crate) mod neighbours;
mod reference;
mod select;
mod strips;
#[cfg(test)]
pub(crate) mod tests;
mod tiles;
pub(crate) mod trees;

pub(crate) use clock::Clock;
pub(crate) use select::{Backend, Effort, time_of};
pub use select::{Device, DeviceInfo, Placement};

use crate::diagnostic::Result;
use crate::problem::comparisons::{DualRoles, LossSums, NewtonPass, NewtonSums, Rule, Weighting};
use crate::problem::lfr::{Query, RowPass};
use crate::problem::neighbours::Nearest;

/// The passes of a fair representation, for a batch of models. A model's answer does not
/// depend on what else is in the batch.
pub(crate) trait LfrBackend: Send {
    fn pass(&mut self, pass: RowPass, queries: &mut [Query]) -> Result<()>;

    /// What the passes since the last call asked of the device. Only a GPU can tell.
    fn profile(&mut self) -> Option<gpu::GpuProfile> {
        None
    }
}

/// Passes over comparisons. The backend keeps each one's dual between passes.
pub(crate) trait ComparisonBackend: Send {
    /// Sets each dual as the rule says, and sums.
    fn compare(&mut self, weighting: Weighting<'_>, rule: Rule, sums: &mut LossSums) -> Result<()>;

    fn newton(&mut self, pass: NewtonPass<'_>) -> Result<NewtonSums>;

    fn roles(&mut self) -> &mut DualRoles;

    /// Sets every base dual, and forgets the kept ones.
    fn reset(&mut self, dual: f32) -> Result<()>;

    /// The kept duals, one per comparison.
    fn kept(&mut self) -> Result<Vec<f32>>;

    /// As [`LfrBackend::profile`].
    fn profile(&mut self) -> Option<gpu::GpuProfile> {
        None
    }
}

/// Gives the neighbours of each query among the candidates that a backend holds.
type NeighbourSearch<'a> = Box<dyn FnMut(&[u32]) -> Result<Vec<Nearest>> + 'a>;
