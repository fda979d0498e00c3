//! Where a fit runs, when it stops, and who watches it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::backend::{Clock, Device, Placement};
use crate::diagnostic::{Result, error, message};
use crate::optim::{Lbfgs, Optimizer, Spectral, State};
#[cfg(feature = "cli")]
use crate::options::units;
use crate::options::{choice, options, require, seconds, setter};

choice! {
    /// The method that takes the steps.
    Solver {
        /// `newton` for a diagonal metric of up to 256 features, else `lbfgs`
        #[default]
        Auto = "auto",
        /// Projected L-BFGS
        Lbfgs = "lbfgs",
        /// Primal-dual Newton steps, for diagonal metrics
        Newton = "newton",
        /// Spectral projected gradient: the textbook method, and slower
        ProjectedGradient = "projected-gradient",
    }
}

impl Solver {
    /// The first-order method that it stands for. L-BFGS remembers `memory` steps.
    pub(crate) fn optimizer(self, state: State, memory: usize) -> Box<dyn Optimizer> {
        match self {
            Self::ProjectedGradient => Box::new(Spectral::new(state)),
            _ => Box::new(Lbfgs::new(state, memory)),
        }
    }
}

choice! {
    /// Whether a large fit starts on samples.
    Sampling {
        /// Take the early stages of a large fit on growing samples, and finish on everything
        #[default]
        Auto = "auto",
        /// Pass over all rows or comparisons throughout
        Off = "off",
    }
}

choice! {
    /// Why a fit ended.
    StopReason {
        /// A fair representation finished its default schedule
        #[default]
        Completed = "completed",
        /// The tolerance was met
        Converged = "converged",
        /// No step improved the objective any more
        Stalled = "stalled",
        /// The iterations ran out
        MaxIter = "max-iter",
        /// The time ran out
        MaxTime = "max-time",
        /// The fit was told to stop
        Interrupted = "interrupted",
    }
}

/// How far a fit has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// An estimate, from 0 to 1.
    pub fraction: f64,
    /// The objective at the current point; NaN while there is none yet.
    pub objective: f64,
}

/// What one stage of a job may spend.
pub(crate) struct Budget {
    pub time: Option<Duration>,
    /// Its part of the job's progress, from 0 to 1.
    pub progress: Range<f64>,
}

impl Budget {
    /// The job's progress when this much of the stage is done.
    pub fn progress_at(&self, done: f64) -> f64 {
        self.progress.start + done * (self.progress.end - self.progress.start)
    }
}

/// A callback that settings can hold, clone and print.
pub(crate) struct Callback<T: ?Sized>(pub Arc<dyn Fn(&T) + Send + Sync>);

impl<T: ?Sized> Clone for Callback<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: ?Sized> fmt::Debug for Callback<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Callback")
    }
}

options! {
    /// The settings that every kind of fit has: its device, its solver and its limits.
    #[command(next_help_heading = "Running")]
    pub struct RunOptions {
        /// Seeds the starting point and any split of the rows.
        #[arg(long, value_name = "N", default_value_t = 0)]
        seed: u64,
        /// The method that takes the steps.
        #[arg(long, default_value_t)]
        solver: Solver,
        /// Whether a large fit starts on samples.
        #[arg(long, default_value_t)]
        sample: Sampling,
        /// The iterations of all stages together, or a metric's passes over its comparisons. Default:
        /// 500, or 20,000 for a metric, or 400 steps for search.
        #[arg(long, value_name = "N")]
        max_iter: Option<usize>,
        /// A metric's relative duality gap, by default 1e-4. For a fair representation, the largest
        /// projected gradient that ends a stage early.
        #[arg(long, value_name = "X", allow_negative_numbers = true)]
        tol: Option<f64>,
        /// Ends the fit normally after this long, such as 90s, 15m or 2h. Stages are shortened, not
        /// dropped.
        #[arg(long, value_name = "TIME", value_parser = units::duration)]
        #[serde(deserialize_with = "seconds")]
        max_time: Option<Duration>,
        /// How many CPU threads to use. The result does not depend on it.
        #[arg(skip)]
        threads: Option<usize>,
    }
    groups {
        placement: Placement,
    }
    internal {
        stop: Option<Arc<AtomicBool>>,
        progress: Option<Callback<Progress>>,
    }
}

impl From<Placement> for RunOptions {
    fn from(placement: Placement) -> Self {
        Self { placement, ..Self::default() }
    }
}

impl RunOptions {
    /// The defaults: `auto` device and solver, all cores, seed 0.
    pub fn new() -> Self {
        Self::default()
    }

    setter! {
        /// Where the sums are computed.
        device: Device => placement.device
    }
    setter! {
        /// Picks a GPU by its index or part of its name, as `fairmetric devices` lists them.
        adapter: Option<String> => placement.adapter
    }
    setter! {
        /// The most GPU memory to use, in bytes. Rows that do not fit stream through.
        gpu_memory: Option<u64> => placement.gpu_memory
    }

    /// Once this flag is set, the fit returns its last accepted point as [`StopReason::Interrupted`],
    /// or an error if it has no model yet.
    #[must_use]
    pub fn stop_flag(self, flag: Arc<AtomicBool>) -> Self {
        Self { stop: Some(flag), ..self }
    }

    /// Calls `report` after each evaluation, from a worker thread.
    #[must_use]
    pub fn on_progress(mut self, report: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        self.progress = Some(Callback(Arc::new(report)));
        self
    }

    /// For a rough fit to a sample, which has half of any time and reports no progress.
    pub(crate) fn for_sample(&self, tol: f64, max_iter: usize) -> Self {
        Self {
            tol: Some(self.tol.map_or(tol, |own| own.max(tol))),
            max_iter: Some(max_iter),
            max_time: self.max_time.map(|time| time / 2),
            progress: None,
            ..self.clone()
        }
    }

    /// For one fit, whose passes no other fit's are added to.
    pub(crate) fn with_own_clock(&self) -> Self {
        let mut run = self.clone();
        run.placement.clock = Clock::default();
        run
    }

    pub(crate) fn interrupted(&self) -> bool {
        self.stop.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed))
    }

    pub(crate) fn time_left(&self, started: Instant) -> Option<Duration> {
        self.max_time.map(|time| time.saturating_sub(started.elapsed()))
    }

    /// Whether a fit that `started` then has used this share of its time limit.
    pub(crate) fn has_spent(&self, share: f64, started: Instant) -> bool {
        let spent = started.elapsed().as_secs_f64();
        self.max_time.is_some_and(|time| spent >= share * time.as_secs_f64())
    }

    pub(crate) fn report(&self, fraction: f64, objective: f64) {
        if let Some(Callback(report)) = &self.progress {
            report(&Progress { fraction: fraction.clamp(0.0, 1.0), objective });
        }
    }

    /// Checks the settings and runs `work` on a pool thread, which then takes part in each parallel
    /// step without a hand-over.
    pub(crate) fn install<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        if let Some(tol) = self.tol {
            require(tol.is_finite() && tol > 0.0, message!([tol]), "a positive number", tol)?;
        }
        let Some(threads) = self.threads else { return rayon::scope(|_| work()) };
        require((1..=1024).contains(&threads), message!([threads]), "from 1 to 1024", threads)?;
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        pool.map_err(|cause| error!(Usage, "cannot start {threads} threads: {cause}"))?
            .install(work)
    }
}
