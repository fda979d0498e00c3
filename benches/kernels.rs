//! Criterion benchmarks of one value and gradient: `cargo bench`. They run on the CPU, or with
//! `FAIRMETRIC_BENCH_DEVICE=gpu` on the best adapter.

use criterion::{Criterion, Throughput};
use fairmetric::synthetic::Case;
use fairmetric::{Device, MetricLoss, Result, RunOptions};

fn cases() -> [(&'static str, Case); 6] {
    let lfr = |rows, numeric, levels: &[usize], prototypes| Case::Lfr {
        rows,
        numeric,
        levels: levels.to_vec(),
        prototypes,
        groups: 2,
    };
    let metric = |rank| Case::Metric {
        triplets: 1_000_000,
        items: 10_000,
        features: 64,
        rank,
        loss: MetricLoss::Hinge,
    };
    let adult = [9, 16, 7, 15, 6, 5, 42];
    [
        ("adult-k4", lfr(32_561, 5, &adult, 4)),
        ("adult-k10", lfr(32_561, 5, &adult, 10)),
        ("dense", lfr(200_000, 64, &[], 64)),
        ("categorical", lfr(200_000, 0, &[100; 10], 16)),
        ("triplets-diagonal", metric(None)),
        ("triplets-rank16", metric(Some(16))),
    ]
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device = std::env::var("FAIRMETRIC_BENCH_DEVICE")
        .map_or(Ok(Device::Cpu), |name| serde_json::from_value(name.into()))?;
    let run = RunOptions::new().device(device);
    for (name, case) in cases() {
        case.verify(&run)?;
        let (Case::Lfr { rows: size, .. } | Case::Metric { triplets: size, .. }) = case;
        case.with_evaluator(&run, |problem, _| {
            let mut criterion = Criterion::default().sample_size(20).configure_from_args();
            let mut group = criterion.benchmark_group(device.to_string());
            group.throughput(Throughput::Elements(size as u64));
            group.bench_function(name, |bencher| {
                bencher.iter(|| problem.evaluate().map(|result| result.0))
            });
            group.finish();
            Ok(())
        })?;
    }
    Ok(())
}
