//! Times one value and gradient on a backend.

use std::time::{Duration, Instant};

use fairmetric::synthetic::{Case, Traffic};
use fairmetric::{Device, DeviceInfo, Result, RunOptions};
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Timing {
    #[serde(flatten)]
    pub device: DeviceInfo,
    pub case: Case,
    pub median_ms: f64,
    pub min_ms: f64,
    /// The larger of the value's and the gradient's error against the reference.
    pub max_relative_error: f64,
    /// The rows or triplets that the error was measured on: all, unless the reference would crawl.
    pub verified_on: usize,
    /// The products' operations per second, counting nothing that is recomputed or padded.
    pub gflops: f64,
    #[serde(flatten)]
    pub traffic: Traffic,
}

/// Checks the device of `run` against the reference, then times it for about `duration`.
pub fn measure(case: &Case, run: &RunOptions, duration: Duration) -> Result<Timing> {
    let (max_relative_error, verified_on) = case.verify(run)?;
    case.with_evaluator(run, |problem, device| {
        problem.evaluate()?;
        let (started, mut times) = (Instant::now(), Vec::new());
        while times.len() < 3 || (started.elapsed() < duration && times.len() < 10_000) {
            let start = Instant::now();
            problem.evaluate()?;
            times.push(1e3 * start.elapsed().as_secs_f64());
        }
        times.sort_by(f64::total_cmp);
        problem.traffic();
        if device.backend == Device::Gpu {
            problem.evaluate()?;
        }
        let median_ms = times[times.len() / 2];
        Ok(Timing {
            device,
            case: case.clone(),
            median_ms,
            min_ms: times[0],
            max_relative_error,
            verified_on,
            gflops: flops(case) / median_ms / 1e6,
            traffic: problem.traffic(),
        })
    })
}

fn flops(case: &Case) -> f64 {
    2.0 * match *case {
        // Logits, x·v, and the two moments; then VVᵀM and half of MᵀM, or three products with x̂.
        Case::Lfr { rows, numeric, ref levels, prototypes: k, .. } => {
            let features = numeric + levels.iter().sum::<usize>();
            let mixing = if k > features { 3 * k * features } else { 3 * k * k / 2 };
            rows as f64 * (4 * k * numeric + 2 * k * levels.len() + mixing) as f64
        }
        Case::Metric { triplets, features, rank: None, .. } => 4.0 * (triplets * features) as f64,
        Case::Metric { triplets, items, features, rank: Some(rank), .. } => {
            (6 * triplets * rank + 2 * items * features * rank) as f64
        }
    }
}
