//! What a solver is given, and the backend that suits it.

use std::time::Instant;

use crate::backend::{Backend, Effort, time_of};
use crate::diagnostic::Result;
use crate::metric::program::Program;
use crate::problem::comparisons::{Comparisons, LossSums, NewtonPass, Rule};
use crate::run::{RunOptions, Solver};

/// A program with its comparisons, its solver and its limits.
#[derive(Clone, Copy)]
pub(crate) struct MetricProblem<'a> {
    pub data: &'a Comparisons,
    pub program: Program,
    pub solver: Solver,
    pub run: &'a RunOptions,
    /// When the time limit began.
    pub started: Instant,
}

impl MetricProblem<'_> {
    /// The backend for this problem, by its usual number of passes.
    pub fn choose_backend(self) -> Result<Backend> {
        let Self { data, program, solver, run, .. } = self;
        let is_newton = solver == Solver::Newton;
        let passes = if is_newton { 20 } else { 500 };
        let effort = Effort {
            work: program.work(solver, data.len(), data.items.rows, &data.items.shape),
            evaluations: run.max_iter.unwrap_or(passes).min(passes),
        };
        // Near zero every margin is missed, which is the most that a pass can have to do.
        let point = vec![1e-6; program.len()];
        let newton = NewtonPass { weights: &point, mu: 1.0, last: None };
        let time = |backend: &Backend, data: &Comparisons| {
            let mut passes = backend.comparisons(data, program.workload(solver))?;
            let mut sums = LossSums::default();
            time_of(|| match is_newton {
                true => passes.newton(newton).map(drop),
                false => passes.compare(program.weighting(&point), Rule::hinge(1.0), &mut sums),
            })
        };
        Backend::choose(&run.placement, effort, |backend, thinning| {
            if thinning == 1 {
                return time(backend, data);
            }
            let of_items = time(backend, &data.first(1))?;
            let of_some = time(backend, &data.first(data.len().div_ceil(thinning)))?;
            Ok(of_items + of_some.saturating_sub(of_items).mul_f64(thinning as f64))
        })
    }
}
