//! The instruction set that the kernels run on.

use std::sync::LazyLock;

use fearless_simd::Level;

/// The widest set that the processor has, unless `FAIRMETRIC_SIMD` is `avx2` or `baseline`. That
/// lets one machine time and test the kernels of narrower ones.
pub(crate) fn level() -> Level {
    static LEVEL: LazyLock<Level> =
        LazyLock::new(|| at_most(&std::env::var("FAIRMETRIC_SIMD").unwrap_or_default()));
    *LEVEL
}

fn at_most(name: &str) -> Level {
    match name.to_ascii_lowercase().as_str() {
        #[cfg(target_arch = "x86_64")]
        "avx2" => Level::new().as_avx2().map_or_else(Level::new, Level::Avx2),
        "baseline" => Level::baseline(),
        _ => Level::new(),
    }
}

/// Each set that the kernels treat differently, as far as the processor has it.
#[cfg(test)]
pub(crate) fn levels() -> [Level; 3] {
    ["", "avx2", "baseline"].map(at_most)
}
