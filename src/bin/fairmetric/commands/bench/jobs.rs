//! `fairmetric bench jobs`

use fairmetric::Placement;
use fairmetric::synthetic::{Job, JobTiming};
use serde_json::json;

use super::devices::{devices, name};
use crate::console::Console;
use crate::failure::Outcome;
use crate::summary::{count, figure, table};

#[derive(clap::Args)]
#[command(after_help = "A software adapter is timed only if --device or --adapter names it.")]
pub struct JobFlags {
    /// The jobs to time [default: all]
    #[arg(value_name = "JOB")]
    jobs: Vec<JobName>,
    /// Rows [default: 1000000, or 770 for metric and 100000 for neighbours and retrieval]
    #[arg(long, value_name = "N")]
    rows: Option<usize>,
    /// The embeddings' dimensions, for metric, neighbours and retrieval
    #[arg(long, value_name = "D", default_value_t = 384)]
    features: usize,
    /// The rows to find neighbours for, or the queries to fit a search on
    #[arg(long, value_name = "N", default_value_t = 1000)]
    queries: usize,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum JobName {
    /// The default fit lfr, from a CSV file of Adult's shape
    Fit,
    /// The same with --mode soft
    Weighted,
    /// A release of that table
    Release,
    /// The default fit metric, on labelled embeddings
    Metric,
    /// The 10 nearest neighbours among embeddings
    Neighbours,
    /// The default fit metric --queries, with the rows as documents
    Retrieval,
}

pub fn run(flags: &JobFlags, placement: &Placement, console: &Console) -> Outcome {
    let &JobFlags { rows, features, queries, .. } = flags;
    let job = |name: &JobName| match name {
        JobName::Fit => Job::Fit { rows: rows.unwrap_or(1_000_000) },
        JobName::Weighted => Job::Weighted { rows: rows.unwrap_or(1_000_000) },
        JobName::Release => Job::Release { rows: rows.unwrap_or(1_000_000) },
        JobName::Metric => Job::Metric { rows: rows.unwrap_or(770), features },
        JobName::Neighbours => Job::Neighbours { rows: rows.unwrap_or(100_000), features, queries },
        JobName::Retrieval => Job::Retrieval { rows: rows.unwrap_or(100_000), features, queries },
    };
    let all = <JobName as clap::ValueEnum>::value_variants();
    let jobs =
        Vec::from_iter(if flags.jobs.is_empty() { all } else { &flags.jobs }.iter().map(job));
    jobs.iter().try_for_each(|job| job.check())?;
    let runs = devices(placement, false, false);
    let timings = jobs.iter().map(|job| job.time(&runs)).collect::<Result<Vec<_>, _>>()?;
    let text = || {
        let jobs: String = timings.iter().map(|timings| describe(timings)).collect();
        format!(
            "Whole jobs, each run once. The share is of the time in the device's passes.\n{jobs}"
        )
    };
    console.result(|| json!({ "results": timings.concat() }), text)
}

fn describe(timings: &[JobTiming]) -> String {
    let rows = count(timings[0].case.rows());
    let title = match timings[0].case {
        Job::Fit { .. } => format!("fit: {rows} rows of Adult's shape"),
        Job::Weighted { .. } => format!("weighted: {rows} rows of Adult's shape"),
        Job::Release { .. } => format!("release: {rows} rows of Adult's shape"),
        Job::Metric { features, .. } => format!("metric: {rows} rows, {features} features"),
        Job::Neighbours { features, queries, .. } => {
            format!("neighbours: {} queries among {rows} rows, {features} features", count(queries))
        }
        Job::Retrieval { features, queries, .. } => {
            format!(
                "retrieval: {} queries and {rows} documents, {features} features",
                count(queries)
            )
        }
    };
    let row = |timing: &JobTiming| {
        vec![
            timing.device.backend.to_string(),
            name(&timing.device),
            format!("{:.3}", timing.seconds),
            format!("{:.2}", timing.backend_share),
            figure(timing.accuracy),
        ]
    };
    let header = ["backend", "device", "seconds", "share", "accuracy"];
    format!("\n{title}\n{}", table(&header, &Vec::from_iter(timings.iter().map(row)), 2))
}
