//! Fused f32 kernels on all cores, dispatched at run time to the widest SIMD the processor has.

mod categories;
mod comparison_kernels;
mod comparisons;
mod judge;
mod lanes;
mod lfr;
mod lfr_kernels;
mod ordered;
pub(crate) mod peak;
mod products;
mod projection;

pub(crate) use comparisons::CpuComparisons;
pub(crate) use lfr::CpuLfr;

/// The instruction set and the thread count, as in "AVX2, 2 threads".
pub fn description() -> String {
    let level = format!("{:?}", fearless_simd::Level::new());
    let name = level.split('(').next().unwrap_or_default().to_uppercase().replace('_', ".");
    let threads = rayon::current_num_threads();
    format!("{name}, {threads} thread{}", if threads == 1 { "" } else { "s" })
}
