//! The one seam: a backend holds the data and turns parameters into sums and gradients.

mod aligned;
pub(crate) mod cpu;
mod expansion;
pub(crate) mod gpu;
mod reference;
mod select;
#[cfg(test)]
pub(crate) mod tests;
mod tiles;

pub(crate) use select::{Backend, Placement};
pub use select::{Device, DeviceInfo};

use crate::Result;
use crate::problem::lfr::Query;
use crate::problem::triplets::{HingeSums, NewtonPass, NewtonSums, ShareRoles, Weighting};

/// The two passes of a fair representation, for a batch of models. A model's answer does not
/// depend on what else is in the batch.
pub(crate) trait LfrBackend: Send {
    /// Fills each query's `sums`, except the reconstruction.
    fn forward(&mut self, queries: &mut [Query]) -> Result<()>;

    /// Fills `gradient` and the reconstruction from `pulls`. It follows `forward` on the same
    /// queries.
    fn backward(&mut self, queries: &mut [Query]) -> Result<()>;

    /// Where the time of the passes since the last call went. Only a GPU can tell.
    fn profile(&mut self) -> Vec<gpu::KernelTime> {
        Vec::new()
    }
}

/// Passes over triplets. The backend keeps each triplet's share between passes.
pub(crate) trait TripletBackend: Send {
    /// Moves each share to clamp(base + slope·u, 0, 1) and sums.
    fn hinge(&mut self, weighting: Weighting<'_>, slope: f64, sums: &mut HingeSums) -> Result<()>;

    fn newton(&mut self, pass: NewtonPass<'_>) -> Result<NewtonSums>;

    fn roles(&mut self) -> &mut ShareRoles;

    /// Sets every base share, and forgets the kept ones.
    fn reset(&mut self, share: f32) -> Result<()>;

    /// The kept shares, one per triplet.
    fn kept(&mut self) -> Result<Vec<f32>>;

    /// As [`LfrBackend::profile`].
    fn profile(&mut self) -> Vec<gpu::KernelTime> {
        Vec::new()
    }
}
