//! Runs jobs on all threads and merges their f32 sums in job order, so that the total is the same
//! at any thread count.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;

use crate::backend::aligned::Aligned;
use crate::simd::level;

/// Per-thread scratch and a pool of sum buffers, kept between runs.
#[derive(Default)]
pub(crate) struct Workers<Scratch> {
    scratch: Vec<Scratch>,
    free: Vec<Aligned>,
    waiting: Vec<(usize, Aligned)>,
}

struct Merger<'a, Merge> {
    next: usize,
    /// Sums that finished before an earlier job did.
    waiting: &'a mut Vec<(usize, Aligned)>,
    free: &'a mut Vec<Aligned>,
    merge: Merge,
}

impl<Merge: FnMut(usize, &[f32])> Merger<'_, Merge> {
    fn deliver(&mut self, job: usize, sums: Aligned) {
        self.waiting.push((job, sums));
        while let Some(place) = self.waiting.iter().position(|(job, _)| *job == self.next) {
            let (job, sums) = self.waiting.swap_remove(place);
            (self.merge)(job, &sums);
            self.free.push(sums);
            self.next += 1;
        }
    }
}

impl<Scratch: Default + Send> Workers<Scratch> {
    /// Hands each of `jobs` to `work`, which resets and fills a buffer, and then hands the buffers
    /// to `merge` in the jobs' order.
    pub fn run<Job>(
        &mut self,
        jobs: impl Iterator<Item = Job> + Send,
        work: impl Fn(Job, &mut Scratch, &mut Aligned) + Sync,
        merge: impl FnMut(usize, &[f32]) + Send,
    ) {
        let threads = rayon::current_num_threads();
        self.scratch.resize_with(threads, Scratch::default);
        let queue = Mutex::new(jobs.enumerate());
        let merger =
            Mutex::new(Merger { next: 0, waiting: &mut self.waiting, free: &mut self.free, merge });
        let backlog = AtomicUsize::new(0);
        self.scratch.par_iter_mut().with_max_len(1).for_each(|scratch| {
            let mut sums = lock(&merger).free.pop().unwrap_or_default();
            // A stalled thread must not let the others pile up buffers without bound. A thread
            // that leaves here loses nothing: the stalled one finishes the queue.
            while backlog.load(Ordering::Relaxed) * sums.len() <= MAX_BACKLOG_FLOATS {
                let Some((index, job)) = lock(&queue).next() else { break };
                work(job, scratch, &mut sums);
                let mut merger = lock(&merger);
                merger.deliver(index, sums);
                backlog.store(merger.waiting.len(), Ordering::Relaxed);
                sums = merger.free.pop().unwrap_or_default();
            }
            lock(&merger).free.push(sums);
        });
    }
}

const MAX_BACKLOG_FLOATS: usize = 1 << 27;

/// Spins briefly first: these locks are held for microseconds, and a sleep costs far more.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    for _ in 0..2000 {
        if let Ok(guard) = mutex.try_lock() {
            return guard;
        }
        std::hint::spin_loop();
    }
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Adds f32 sums to f64 totals.
pub(crate) fn reduce(totals: &mut [f64], sums: &[f32]) {
    fearless_simd::dispatch!(level(), _simd => {
        for (total, &sum) in totals.iter_mut().zip(sums) {
            *total += f64::from(sum);
        }
    });
}
