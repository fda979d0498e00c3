//! Runs a metric's solver to the end.

mod dual;
mod lagrangian;
pub(crate) mod monitor;
mod newton;
pub(crate) mod problem;
pub(crate) mod spectrum;
pub(super) mod start;

use ndarray::ArrayView2;

use super::program::{ExactValue, Program};
use super::training_set::samples;
use crate::backend::Backend;
use crate::diagnostic::Result;
use crate::run::{Sampling, Solver, StopReason};
use monitor::{BestSoFar, Halt, Monitor, Solution, Watcher};
use problem::MetricProblem;

/// A sample's optimum is only near that of all the comparisons, so it is not worth finding exactly.
const SAMPLE_TOLERANCE: f64 = 3e-3;
const SAMPLE_PASSES: usize = 500;

impl MetricProblem<'_> {
    /// Solves from `init`, or else from a fresh start that growing samples improve if there are many
    /// comparisons.
    pub fn solve(
        self,
        init: Option<ArrayView2<'_, f64>>,
        backend: &mut Backend,
        watcher: Watcher<'_>,
    ) -> Result<Solution> {
        let Self { data, program, run, .. } = self;
        if program.is_untouched() {
            return Ok(self.untouched());
        }
        let (mut point, mut sampled) = (start::first(data, program, init, run.seed), 0.0);
        // A given start is likely nearer the optimum than a sample's would be.
        if run.sample != Sampling::Off && init.is_none() {
            for sample in samples::growing(data, program, run.seed) {
                // At this cost the sample's loss stands for that of all the comparisons.
                let cost = program.cost * data.total_weight() / sample.total_weight();
                // A limit on the passes is one on their work.
                let most =
                    run.max_iter.unwrap_or(usize::MAX).saturating_mul(data.len() / sample.len());
                let run = &run.for_sample(SAMPLE_TOLERANCE, most.min(SAMPLE_PASSES));
                let program = Program { cost, ..program };
                let rough = MetricProblem { data: &sample, program, run, ..self };
                let found = rough.solve_from(BestSoFar::new(point, true), backend, watcher)?;
                point = found.parameters;
                sampled += (found.passes * sample.len()) as f64;
            }
        }
        let found = self.solve_from(BestSoFar::new(point, false), backend, watcher)?;
        Ok(Solution { row_passes: found.passes as f64 + sampled / data.len() as f64, ..found })
    }

    /// The prior itself.
    fn untouched(self) -> Solution {
        let parameters = start::first(self.data, self.program, None, 0);
        let ExactValue { penalty, loss, objective } = self.program.exact(self.data, &parameters);
        let (gap, stop, curve) = (None, StopReason::Completed, vec![objective]);
        let (passes, row_passes) = (0, 0.0);
        Solution { parameters, penalty, loss, objective, gap, stop, passes, row_passes, curve }
    }

    /// After a fall back to the CPU it goes on from the best point.
    fn solve_from(
        self,
        mut best: BestSoFar,
        backend: &mut Backend,
        watcher: Watcher<'_>,
    ) -> Result<Solution> {
        let solution = backend.retrying(|backend| {
            let passes = backend.comparisons(self.data, self.program.workload(self.solver))?;
            let mut monitor = Monitor::new(self, passes, &mut best, watcher);
            let outcome = run_solver(&mut monitor);
            monitor.conclude(outcome)
        });
        if solution.is_err() && best.passes > 0 {
            watcher(&best.point, &best.curve, true);
        }
        solution
    }
}

fn run_solver(monitor: &mut Monitor<'_>) -> Result<(), Halt> {
    let MetricProblem { program, solver, .. } = monitor.problem;
    let is_textbook = !(program.is_smooth() || program.has_pairs || program.is_traced())
        && program.prior.is_none();
    match solver {
        Solver::Newton => {
            newton::solve(monitor).and_then(|()| lagrangian::solve(monitor, Solver::Lbfgs))
        }
        Solver::ProjectedGradient if is_textbook => dual::solve(monitor),
        _ => lagrangian::solve(monitor, solver),
    }
}
