//! Measures how much of a fit's time goes to its backend's passes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use ndarray::ArrayView2;
use rayon::prelude::*;

use super::gpu::GpuProfile;
use super::{ComparisonBackend, LfrBackend, RetrievalBackend, SubspaceBackend};
use crate::diagnostic::Result;
use crate::problem::comparisons::{
    DualRoles, GramOffset, LossSums, NewtonPass, NewtonSums, Rule, SubspacePass, SubspaceSums,
    Weighting,
};
use crate::problem::lfr::{Query, RowPass};
use crate::problem::retrieval::{Cosines, Scan, Softmax, SoftmaxSums};

/// Runs while a pass does. Of jobs that run side by side, it takes the share that are in a pass at each
/// moment, as a profiler would. Its clones are the same clock.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clock(Arc<Mutex<Reading>>);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Work {
    Pass,
    Host,
}

#[derive(Debug, Default)]
struct Reading {
    busy: Duration,
    /// What each thread's innermost job is doing. A thread that waits for its pass may take up
    /// another job meanwhile, and one that only helps with another's has none.
    threads: HashMap<ThreadId, Work>,
    /// How many of those are in a pass.
    passes: u32,
    /// When they last changed.
    since: Option<Instant>,
}

impl Reading {
    /// Returns what the thread did until `now`.
    fn switch(&mut self, thread: ThreadId, work: Option<Work>, now: Instant) -> Option<Work> {
        if let Some(since) = self.since.replace(now).filter(|_| self.passes > 0) {
            self.busy +=
                now.saturating_duration_since(since) * self.passes / self.threads.len() as u32;
        }
        let before = match work {
            Some(work) => self.threads.insert(thread, work),
            None => self.threads.remove(&thread),
        };
        self.passes += u32::from(work == Some(Work::Pass));
        self.passes -= u32::from(before == Some(Work::Pass));
        before
    }
}

impl Clock {
    pub fn time<T>(&self, pass: impl FnOnce() -> T) -> T {
        self.during(Some(Work::Pass), pass)
    }

    /// Runs a job for each of `items`, on all threads. Jobs that make passes must run through this, or
    /// one's pass would hide the host's work in the others.
    pub fn side_by_side<Item, T: Send, All: FromParallelIterator<T>>(
        &self,
        items: impl IntoParallelIterator<Item = Item>,
        job: impl Fn(Item) -> T + Sync,
    ) -> All {
        let job = |item| self.during(Some(Work::Host), || job(item));
        self.during(None, || items.into_par_iter().map(job).collect())
    }

    fn during<T>(&self, work: Option<Work>, run: impl FnOnce() -> T) -> T {
        let thread = thread::current().id();
        let before = self.reading().switch(thread, work, Instant::now());
        let value = run();
        self.reading().switch(thread, before, Instant::now());
        value
    }

    fn reading(&self) -> MutexGuard<'_, Reading> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The part of so many seconds that it ran for.
    pub fn share_of(&self, seconds: f64) -> f64 {
        self.reading().busy.as_secs_f64() / seconds.max(f64::MIN_POSITIVE)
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

    fn compare_with_gram(
        &mut self,
        g: ArrayView2<'_, f64>,
        rule: Rule,
        offset: GramOffset,
        sums: &mut LossSums,
    ) -> Result<f64> {
        self.1.time(|| self.0.compare_with_gram(g, rule, offset, sums))
    }

    fn subspace(&mut self) -> Option<&mut dyn SubspaceBackend> {
        self.0.subspace()?;
        Some(self)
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

impl<B: RetrievalBackend> RetrievalBackend for Timed<B> {
    fn softmax(&mut self, of: Cosines<'_>, softmax: Softmax<'_>) -> Result<SoftmaxSums> {
        self.1.time(|| self.0.softmax(of, softmax))
    }

    fn scan(&mut self, of: Cosines<'_>, scan: Scan<'_>) -> Result<Vec<u32>> {
        self.1.time(|| self.0.scan(of, scan))
    }
}

const HAS_SUBSPACE: &str = "it is only handed out if the backend has one";

/// Handing a matrix over or back is no pass.
impl<B: ComparisonBackend> SubspaceBackend for Timed<B> {
    fn start(&mut self, g: ArrayView2<'_, f64>) -> Result<()> {
        self.0.subspace().expect(HAS_SUBSPACE).start(g)
    }

    fn compare(&mut self, pass: SubspacePass<'_>, sums: &mut LossSums) -> Result<SubspaceSums> {
        self.1.time(|| self.0.subspace().expect(HAS_SUBSPACE).compare(pass, sums))
    }

    fn finish(&mut self, multiples: &[f64]) -> Result<Vec<f64>> {
        self.0.subspace().expect(HAS_SUBSPACE).finish(multiples)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_counts_by_its_share_of_the_jobs_under_way() {
        let [a, b] = [(); 2].map(|()| thread::spawn(|| thread::current().id()).join().unwrap());
        let (mut reading, start) = (Reading::default(), Instant::now());
        let (pass, host) = (Some(Work::Pass), Some(Work::Host));
        // At each second, a thread's new work and the seconds that have counted by then.
        for (second, thread, work, counted) in [
            (0, a, host, 0),
            (4, a, pass, 0),
            (8, b, host, 4),
            (12, b, pass, 6),
            (16, a, host, 10),
            (20, a, None, 12),
            (24, b, None, 16),
            (28, a, pass, 16),
        ] {
            reading.switch(thread, work, start + Duration::from_secs(second));
            assert_eq!(reading.busy, Duration::from_secs(counted), "at {second}");
        }
    }

    #[test]
    fn a_job_that_a_waiting_pass_takes_up_is_not_part_of_that_pass() {
        let clock = Clock::default();
        let counts = || {
            let reading = clock.reading();
            (reading.passes, reading.threads.len())
        };
        let seen: Vec<_> = clock.time(|| {
            let seen = clock.side_by_side([()], |()| [counts(), clock.time(counts), counts()]);
            assert_eq!(counts(), (1, 1));
            seen
        });
        assert_eq!((seen, counts()), (vec![[(0, 1), (1, 1), (0, 1)]], (0, 0)));
    }
}
