//! Grows and walks trees on a backend. Every backend gives the same trees and the same log-odds.

use std::time::{Duration, Instant};

use super::select::BackendKind;
use super::{Backend, Effort, Placement, cpu, gpu, reference};
use crate::diagnostic::{Result, message};
use crate::simd;
use crate::trees::{Binned, BoostTask, Forest, GoOn, Growth};

/// The trees of each forest by which a backend is timed.
const TRIAL_TREES: usize = 8;

impl Backend {
    /// The CPU, for work that is no part of a fit's passes.
    pub fn host() -> Self {
        Self::named(&Placement::default()).expect("the CPU is always at hand")
    }

    /// As [`Self::choose`], for so many `forests` like these `tasks`.
    pub fn choose_for_trees(
        placement: &Placement,
        binned: &Binned,
        tasks: &[BoostTask],
        forests: usize,
    ) -> Result<Self> {
        let trees = tasks.iter().map(|task| task.params.trees).max().unwrap_or(0);
        // A row's gradient takes as long as 20 multiply-adds, and its way into a tree's histograms 5 a column.
        let work = (forests * binned.rows) as f64 * (20 + 5 * binned.columns.len()) as f64;
        Self::choose(placement, Effort { work, evaluations: trees }, |backend, thinning| {
            let rows = binned.select(&Vec::from_iter((0..binned.rows).step_by(thinning)));
            let time_of = |trees: usize| -> Result<Duration> {
                let tasks = Vec::from_iter(tasks.iter().map(|task| task.thinned(trees, thinning)));
                let started = Instant::now();
                backend.boost(&rows, &tasks, &|| true).map(|_| started.elapsed())
            };
            // The first call compiles the shaders, and the second is mostly the rows' way to the device.
            let (_, first, more) = (time_of(1)?, time_of(1)?, time_of(1 + TRIAL_TREES)?);
            let each = more.saturating_sub(first) / TRIAL_TREES as u32 + first / trees as u32;
            Ok(each.mul_f64((thinning * forests) as f64 / tasks.len() as f64))
        })
    }

    /// As [`Self::boost`], but on the CPU if a GPU has no room for one forest. The trees are the same.
    pub fn boost_anywhere(
        &mut self,
        binned: &Binned,
        tasks: &[BoostTask],
        go_on: GoOn,
    ) -> Result<Vec<Growth>> {
        if matches!(&self.kind, BackendKind::Gpu(gpu) if !gpu::trees::has_room(gpu, binned, tasks))
        {
            self.notices.push(message!("the trees grew on the CPU, since the GPU has no room for "
                "one forest within its buffers and any " [gpu_memory]));
            return Self::host().boost(binned, tasks, go_on);
        }
        self.retrying(|backend| backend.boost(binned, tasks, go_on))
    }

    /// Grows a forest for each task.
    pub fn boost(&self, binned: &Binned, tasks: &[BoostTask], go_on: GoOn) -> Result<Vec<Growth>> {
        match &self.kind {
            _ if tasks.is_empty() => Ok(Vec::new()),
            BackendKind::Gpu(gpu) => self.timed(|| gpu::trees::boost(gpu, binned, tasks, go_on)),
            BackendKind::Cpu => {
                let bundles = cpu::trees::Bundles::new(binned);
                Ok(self.timed(|| cpu::trees::boost(simd::level(), &bundles, tasks, go_on)))
            }
            BackendKind::Reference => {
                Ok(self.timed(|| reference::trees::boost(binned, tasks, go_on)))
            }
        }
    }

    /// Forests × rows: the log-odds, to the bit as [`Forest::margins`] gives them.
    pub fn walk(&self, forests: &[Forest], binned: &Binned) -> Result<Vec<Vec<f32>>> {
        self.timed(|| match &self.kind {
            BackendKind::Gpu(gpu) => gpu::trees::walk(gpu, forests, binned),
            BackendKind::Cpu => Ok(cpu::trees::walk(simd::level(), forests, binned)),
            BackendKind::Reference => Ok(reference::trees::walk(forests, binned)),
        })
    }

    /// The last histograms of the task's last tree: those of its leaves before any split that filled it.
    #[cfg(test)]
    pub(super) fn histograms(&self, binned: &Binned, task: &BoostTask) -> crate::trees::Histograms {
        match &self.kind {
            BackendKind::Gpu(gpu) => gpu::trees::histograms(gpu, binned, task),
            BackendKind::Cpu => cpu::trees::histograms(binned, task),
            BackendKind::Reference => reference::trees::histograms(binned, task),
        }
    }
}
