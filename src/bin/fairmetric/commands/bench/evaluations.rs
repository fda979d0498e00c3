//! `fairmetric bench`, `bench lfr` and `bench metric`, which time one value and gradient.

use std::time::Duration;

use fairmetric::synthetic::{ADULT_LEVELS, ADULT_NUMERIC, Case, peak_gflops};
use fairmetric::{MetricLoss, Placement, RunOptions};
use serde_json::json;

use super::devices::{devices, name};
use crate::benchmark::{Timing, measure};
use crate::console::Console;
use crate::failure::Outcome;
use crate::summary::{count, number, table};

/// Beyond so many rows or triplets, a software adapter is timed only on request.
const SOFTWARE_LIMIT: usize = 50_000;

#[derive(clap::Subcommand)]
pub enum CaseFlags {
    /// A fair representation's value and gradient; by default on a table of Adult's shape
    Lfr {
        /// Rows
        #[arg(long, value_name = "N", default_value_t = 32_561)]
        rows: usize,
        /// Numeric columns
        #[arg(long, value_name = "A")]
        numeric: Option<usize>,
        /// Each categorical column's number of levels
        #[arg(long, value_name = "L1,L2,…", value_delimiter = ',')]
        levels: Vec<usize>,
        /// Prototypes
        #[arg(long, value_name = "K", default_value_t = 10)]
        prototypes: usize,
        /// Sensitive groups
        #[arg(long, value_name = "G", default_value_t = 2)]
        groups: usize,
    },
    /// A metric's value and gradient
    Metric {
        /// Triplets
        #[arg(long, value_name = "R", default_value_t = 1_000_000)]
        triplets: usize,
        /// Items
        #[arg(long, value_name = "N", default_value_t = 10_000)]
        items: usize,
        /// Numeric features
        #[arg(long, value_name = "D", default_value_t = 64)]
        features: usize,
        /// The rank of a low-rank metric; without it, the metric is diagonal
        #[arg(long, value_name = "R")]
        rank: Option<usize>,
        /// What a missed comparison costs
        #[arg(long, default_value_t)]
        loss: MetricLoss,
    },
}

fn adult(rows: usize) -> Case {
    Case::Lfr {
        rows,
        numeric: ADULT_NUMERIC,
        levels: ADULT_LEVELS.to_vec(),
        prototypes: 10,
        groups: 2,
    }
}

fn cases(flags: Option<&CaseFlags>) -> Vec<Case> {
    let loss = MetricLoss::Hinge;
    let metric =
        |triplets, rank| Case::Metric { triplets, items: 10_000, features: 64, rank, loss };
    match flags {
        Some(&CaseFlags::Lfr { rows, numeric, ref levels, prototypes, groups }) => {
            let (numeric, levels) = match numeric {
                None if levels.is_empty() => (ADULT_NUMERIC, ADULT_LEVELS.to_vec()),
                _ => (numeric.unwrap_or(0), levels.clone()),
            };
            vec![Case::Lfr { rows, numeric, levels, prototypes, groups }]
        }
        Some(&CaseFlags::Metric { triplets, items, features, rank, loss }) => {
            vec![Case::Metric { triplets, items, features, rank, loss }]
        }
        None => vec![
            adult(1000),
            adult(32_561),
            adult(1_000_000),
            Case::Lfr { rows: 200_000, numeric: 64, levels: Vec::new(), prototypes: 64, groups: 2 },
            metric(10_000, None),
            metric(1_000_000, None),
            metric(10_000, Some(16)),
            metric(1_000_000, Some(16)),
        ],
    }
}

pub fn run(flags: Option<&CaseFlags>, placement: &Placement, console: &Console) -> Outcome {
    let duration = Duration::from_millis(if flags.is_some() { 1500 } else { 400 });
    let mut results = Vec::new();
    for case in cases(flags) {
        let (Case::Lfr { rows: size, .. } | Case::Metric { triplets: size, .. }) = case;
        for run in devices(placement, size <= SOFTWARE_LIMIT, case.suits_the_reference()) {
            results.push(measure(&case, &run, duration)?);
        }
    }
    let peak = peak_gflops(&RunOptions::new())?;
    let text = || {
        let cases: String = results.chunk_by(|a, b| a.case == b.case).map(describe).collect();
        format!(
            "One value and gradient. The error is against the f64 reference.\n{cases}\n\
             The CPU threads' measured peak is {peak:.0} GFLOP/s.\n"
        )
    };
    console.result(|| json!({ "results": results, "cpu_peak_gflops": peak }), text)
}

fn describe(timings: &[Timing]) -> String {
    let title = match timings[0].case {
        Case::Lfr { rows, numeric, ref levels, prototypes, groups } => {
            let columns = format!("{numeric} numeric and {} categorical columns", levels.len());
            format!("lfr: {} rows, {columns}, K = {prototypes}, {groups} groups", count(rows))
        }
        Case::Metric { triplets, items, features, rank, loss } => {
            let kind = rank.map_or("diagonal".to_owned(), |rank| format!("rank {rank}"));
            let sizes = format!("{} triplets, {} items", count(triplets), count(items));
            format!("metric: {sizes}, {features} features, {kind}, {loss}")
        }
    };
    let mut rows = Vec::new();
    for timing in timings {
        rows.push(vec![
            timing.device.backend.to_string(),
            name(&timing.device),
            number(timing.median_ms),
            number(timing.min_ms),
            format!("{:.1}", timing.gflops),
            String::new(),
            format!("{:.1e}", timing.max_relative_error),
        ]);
        for kernel in &timing.traffic.kernels {
            let (name, ms) = (format!("  {}", kernel.name), number(kernel.ms));
            let [flops, bytes] =
                [kernel.gflops, kernel.gigabytes_per_second].map(|rate| format!("{rate:.1}"));
            rows.push(["", &name, &ms, "", &flops, &bytes, ""].map(String::from).into());
        }
    }
    let header = ["backend", "device or kernel", "median ms", "min ms", "GFLOP/s", "GB/s", "error"];
    let traffic = timings.iter().filter_map(|Timing { device, traffic, .. }| {
        let (name, dispatches) = (&device.name, traffic.dispatches?);
        let times = traffic.global_bytes? as f64 / traffic.data_bytes? as f64;
        Some(format!("  On {name}, {dispatches} dispatches move {times:.2} times the data.\n"))
    });
    format!("\n{title}\n{}{}", table(&header, &rows, 2), traffic.collect::<String>())
}
