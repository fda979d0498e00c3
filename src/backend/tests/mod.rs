//! One suite, run on every backend. The GPU's tests need an adapter, and fail without one unless
//! `FAIRMETRIC_SKIP_GPU_TESTS=1`.

pub(crate) mod comparisons;
mod engine_vectors;
pub(crate) mod lfr;
pub(crate) mod neighbours;
mod retrieval;
mod transport;
mod trees;
mod vectors;

use super::gpu::{Gpu, GpuContext, TestFaults, choose_adapter};
use super::{Backend, Device, Placement};

pub(crate) fn on(device: Device) -> Backend {
    Backend::named(&Placement { device, ..Placement::default() }).unwrap()
}

/// A device of its own with these limits, or `None` if GPU tests are switched off.
pub(crate) fn open_gpu(limits: wgpu::Limits, faults: TestFaults) -> Option<Gpu> {
    if std::env::var("FAIRMETRIC_SKIP_GPU_TESTS").is_ok_and(|value| value == "1") {
        return None;
    }
    let adapter =
        choose_adapter(None).expect("set FAIRMETRIC_SKIP_GPU_TESTS=1 to test without a GPU");
    Some(Gpu { context: GpuContext::open(&adapter, limits, faults).unwrap(), memory: None })
}

/// Under `Limits::default()`.
pub(crate) fn default_gpu() -> Option<Gpu> {
    static SHARED: std::sync::OnceLock<Option<Gpu>> = std::sync::OnceLock::new();
    SHARED.get_or_init(|| open_gpu(wgpu::Limits::default(), TestFaults::default())).clone()
}

/// Under the adapter's own limits, as in a real fit.
pub(crate) fn own_gpu() -> Option<Gpu> {
    let context = GpuContext::shared(&default_gpu()?.context.adapter).unwrap();
    Some(Gpu { context, memory: None })
}

/// Under limits so small that rows take several pieces and kernels several dispatches.
pub(crate) fn tiny_gpu() -> Option<Gpu> {
    static SHARED: std::sync::OnceLock<Option<Gpu>> = std::sync::OnceLock::new();
    let limits = wgpu::Limits {
        max_storage_buffer_binding_size: 64 << 10,
        max_compute_workgroups_per_dimension: 5,
        max_compute_workgroup_storage_size: 9216,
        ..wgpu::Limits::default()
    };
    SHARED.get_or_init(|| open_gpu(limits, TestFaults::default())).clone()
}

/// Written so that NaN fails.
#[track_caller]
pub(crate) fn assert_close(
    got: &[f64],
    expected: &[f64],
    tolerance: f64,
    what: impl std::fmt::Debug,
) {
    let error = crate::synthetic::problems::relative_error(got, expected);
    assert!(error <= tolerance, "{what:?} is off by {error:e}");
}

/// The gradient of `value` at `point`, by central differences.
fn finite_differences(point: &[f64], mut value: impl FnMut(Vec<f64>) -> f64) -> Vec<f64> {
    let difference = |index: usize| {
        let [ahead, behind] = [1e-6, -1e-6].map(|step| {
            let mut moved = point.to_vec();
            moved[index] += step;
            value(moved)
        });
        (ahead - behind) / 2e-6
    };
    (0..point.len()).map(difference).collect()
}

/// Declares a module with a test per backend for a function of one.
macro_rules! on_backends {
    ($($check:ident: $($backend:ident),+;)+) => {
        $(mod $check {
            $(#[test]
            fn $backend() {
                if let Some(backend) = $crate::backend::tests::backend_named(stringify!($backend)) {
                    super::$check(&backend);
                }
            })+
        })+
    };
}
pub(crate) use on_backends;

pub(crate) fn backend_named(name: &str) -> Option<Backend> {
    match name {
        "gpu" => default_gpu().map(|gpu| Backend::on(gpu, false)),
        "gpu_own_limits" => own_gpu().map(|gpu| Backend::on(gpu, false)),
        "gpu_tiny_limits" => tiny_gpu().map(|gpu| Backend::on(gpu, false)),
        _ => Some(on(serde_json::from_value(name.into()).unwrap())),
    }
}
