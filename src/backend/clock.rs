//! Measures how much of a fit's time goes to its backend's passes.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::gpu::GpuProfile;
use super::{ComparisonBackend, LfrBackend};
use crate::diagnostic::Result;
use crate::problem::comparisons::{DualRoles, LossSums, NewtonPass, NewtonSums, Rule, Weighting};
use crate::problem::lfr::{Query, RowPass};

/// Runs while any pass does. Its clones are the same clock.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clock(Arc<Mutex<Reading>>);

#[derive(Debug, Default)]
struct Reading {
    busy: Duration,
    /// The passes under way, and when their number last changed.
    passes: usize,
    since: Option<Instant>,
}

impl Clock {
    pub fn time<T>(&self, pass: impl FnOnce() -> T) -> T {
        self.count(1);
        let value = pass();
        self.count(-1);
        value
    }

    fn count(&self, change: isize) {
        let (mut reading, now) =
            (self.0.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
        if let Some(since) = reading.since.replace(now).filter(|_| reading.passes > 0) {
            reading.busy += now.saturating_duration_since(since);
        }
        reading.passes = reading.passes.saturating_add_signed(change);
    }

    /// The part of so many seconds that it ran for.
    pub fn share_of(&self, seconds: f64) -> f64 {
        let busy = self.0.lock().unwrap_or_else(PoisonError::into_inner).busy;
        busy.as_secs_f64() / seconds.max(f64::MIN_POSITIVE)
    }
}

/// A backend whose passes run the clock.
pub(super) struct Timed<B>(pub B, pub Clock);

impl<B: LfrBackend> LfrBackend for Timed<B> {
    fn pass(&mut self, pass: RowPass, queries: &mut [Query]) -> Result<()> {
        self.1.time(|| self.0.pass(pass, queries))
    }

    fn profile(&mut self) -> Option<GpuProfile> {
        self.0.profile()
    }
}

impl<B: ComparisonBackend> ComparisonBackend for Timed<B> {
    fn compare(&mut self, weighting: Weighting<'_>, rule: Rule, sums: &mut LossSums) -> Result<()> {
        self.1.time(|| self.0.compare(weighting, rule, sums))
    }

    fn newton(&mut self, pass: NewtonPass<'_>) -> Result<NewtonSums> {
        self.1.time(|| self.0.newton(pass))
    }

    fn roles(&mut self) -> &mut DualRoles {
        self.0.roles()
    }

    fn reset(&mut self, dual: f32) -> Result<()> {
        self.0.reset(dual)
    }

    fn kept(&mut self) -> Result<Vec<f32>> {
        self.0.kept()
    }

    fn profile(&mut self) -> Option<GpuProfile> {
        self.0.profile()
    }
}
