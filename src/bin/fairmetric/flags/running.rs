//! Where a fit runs and when it stops.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use fairmetric::{Device, RunOptions, Sampling, Solver};

use super::{given, units};
use crate::signals::Signals;

#[derive(Args)]
#[command(next_help_heading = "Running")]
pub struct DeviceFlags {
    /// Where the sums are computed [default: auto]
    #[arg(long, global = true)]
    pub device: Option<Device>,
    /// A GPU's index or part of its name; see `fairmetric devices`
    #[arg(long, global = true, value_name = "NAME_OR_INDEX")]
    pub adapter: Option<String>,
    /// The most GPU memory to use, such as 2G; rows that do not fit stream through
    #[arg(long, global = true, value_name = "SIZE", value_parser = units::bytes)]
    gpu_memory: Option<u64>,
}

impl DeviceFlags {
    pub fn options(&self) -> RunOptions {
        let run = RunOptions::new().device(self.device.unwrap_or_default());
        let run = given(run, self.adapter.clone(), RunOptions::adapter);
        given(run, self.gpu_memory, RunOptions::gpu_memory)
    }
}

#[derive(Args)]
pub struct RunFlags {
    #[command(flatten)]
    device: DeviceFlags,
    /// Seeds the starting point and any split of the rows
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// The method that takes the steps
    #[arg(long, default_value_t)]
    solver: Solver,
    /// Whether a large fit starts on samples
    #[arg(long, default_value_t)]
    sample: Sampling,
    /// Iterations of all stages together [default: 500], or a metric's passes [default: 20000]
    #[arg(long, value_name = "N")]
    max_iter: Option<usize>,
    /// A metric's relative duality gap [default: 1e-4], or the gradient that ends a stage early
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    tol: Option<f64>,
    /// End normally after this long, such as 90s, 15m or 2h
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    max_time: Option<Duration>,
    /// Start from this model and keep its encoding; an interrupted fit resumes
    #[arg(long, value_name = "MODEL")]
    pub init: Option<PathBuf>,
    /// How often a long fit saves NAME.interrupted.json
    #[arg(long, value_name = "TIME", value_parser = units::duration, default_value = "60s")]
    pub checkpoint_every: Duration,
}

impl RunFlags {
    pub fn options(&self, signals: &Signals) -> RunOptions {
        let run = self
            .device
            .options()
            .seed(self.seed)
            .solver(self.solver)
            .sample(self.sample)
            .stop_flag(signals.stop.clone());
        let run = given(run, self.max_iter, RunOptions::max_iter);
        given(given(run, self.tol, RunOptions::tol), self.max_time, RunOptions::max_time)
    }
}
