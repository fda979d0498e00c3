//! Fused f32 kernels on all cores, dispatched at run time to the widest SIMD the processor has.
//! Each kernel, and each of its stages, has the name of its counterpart in `shaders`.

mod backward;
mod basis;
mod categories;
mod compare_diagonal;
mod compare_projected;
mod compare_wide;
mod comparisons;
mod contenders;
mod count;
mod crosses;
mod dense;
mod differences;
mod forward;
mod gram;
mod judge;
mod lanes;
mod lfr;
mod lookups;
mod moments;
mod nearest;
mod newton;
pub(crate) mod peak;
mod permutes;
mod product;
mod project_items;
mod pull_back;
mod reduce;
mod retrieval;
mod stage;
mod transport;
pub(super) mod trees;

pub(crate) use comparisons::CpuComparisons;
pub(crate) use judge::ln_1p;
pub(crate) use lanes::{exp, ln, prefetch};
pub(crate) use lfr::CpuLfr;
pub(crate) use nearest::nearest;
pub(crate) use project_items::Projector;
pub(crate) use retrieval::CpuRetrieval;
pub(crate) use transport::choices;

/// The instruction set and the thread count, as in "AVX2, 2 threads".
pub fn cpu_description() -> String {
    let level = format!("{:?}", crate::simd::level());
    let name = level.split('(').next().unwrap_or_default().to_uppercase().replace('_', ".");
    let threads = rayon::current_num_threads();
    format!("{name}, {threads} thread{}", if threads == 1 { "" } else { "s" })
}
