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
pub(crate) mod projection;
mod reference;
mod select;
mod strips;
#[cfg(test)]
pub(crate) mod tests;
mod tiles;
pub(crate) mod transport;
mod trees;

use ndarray::ArrayView2;

pub(crate) use clock::Clock;
pub(crate) use select::{Backend, Effort, time_of};
pub use select::{Device, DeviceInfo, Placement};

use crate::diagnostic::Result;
use crate::problem::comparisons::{
    DualRoles, GramOffset, LossSums, NewtonPass, NewtonSums, Rule, SubspacePass, SubspaceSums,
    Weighting,
};
use crate::problem::lfr::{Query, RowPass};
use crate::problem::neighbours::Nearest;
use crate::problem::retrieval::{Cosines, Scan, Softmax, SoftmaxSums};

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

    /// As [`Self::compare`] under the projection `g`. It also adds pull·O·G to the gradient, and
    /// returns Σ O².
    fn compare_with_gram(
        &mut self,
        g: ArrayView2<'_, f64>,
        rule: Rule,
        offset: GramOffset,
        sums: &mut LossSums,
    ) -> Result<f64> {
        self.compare(Weighting::Projection(g), rule, sums)?;
        Ok(offset.add_to(g, &mut sums.gradient))
    }

    /// `None` if the backend cannot keep a subspace's matrices.
    fn subspace(&mut self) -> Option<&mut dyn SubspaceBackend>;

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

/// Passes under projections that are combinations of a basis of matrices, which the backend keeps. Only
/// a few numbers come and go, however large the matrices are.
pub(crate) trait SubspaceBackend {
    /// Makes `g` the first matrix of the basis.
    fn start(&mut self, g: ArrayView2<'_, f64>) -> Result<()>;

    /// As [`ComparisonBackend::compare_with_gram`], but the gradient joins the basis, not `sums`.
    fn compare(&mut self, pass: SubspacePass<'_>, sums: &mut LossSums) -> Result<SubspaceSums>;

    /// The sum of these multiples of the first matrices, row by row. Only a new start can follow.
    fn finish(&mut self, multiples: &[f64]) -> Result<Vec<f64>>;
}

/// The passes of a metric for search. A corpus may be too large to copy, so each brings its own vectors.
pub(crate) trait RetrievalBackend {
    fn softmax(&mut self, of: Cosines<'_>, softmax: Softmax<'_>) -> Result<SoftmaxSums>;

    fn scan(&mut self, of: Cosines<'_>, scan: Scan<'_>) -> Result<Vec<u32>>;
}

/// Gives the neighbours of each query among the candidates that a backend holds.
type NeighbourSearch<'a> = Box<dyn FnMut(&[u32]) -> Result<Vec<Nearest>> + 'a>;
