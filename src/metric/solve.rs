//! Chooses a backend and a solver for a metric, and runs them to the end.

use std::time::Instant;

use ndarray::{Array2, ArrayView2};

use super::program::Program;
use super::search::{Halt, Record, Search, Solution, Watcher};
use super::{dual, lagrangian, newton, start};
use crate::Result;
use crate::backend::{Backend, Effort, time_of};
use crate::problem::comparisons::{Comparisons, LossSums, NewtonPass, Rule};
use crate::problem::variant::MetricKind;
use crate::run::{RunOptions, Solver};

/// The backend for this problem, by its usual number of passes.
pub(super) fn choose_backend(
    data: &Comparisons,
    (program, solver): (Program, Solver),
    run: &RunOptions,
) -> Result<Backend> {
    let is_newton = solver == Solver::Newton;
    let (per_dimension, passes) = if is_newton { (12 + program.rank / 2, 20) } else { (12, 500) };
    // A projection goes to every item and back, however few the comparisons.
    let columns = data.items.shape.dense + data.items.shape.levels.len();
    let per_item = if program.is_diagonal() { 0 } else { 2 * columns * program.rank };
    let effort = Effort {
        work: data.len() as f64 * (program.rank * per_dimension) as f64
            + data.items.rows as f64 * per_item as f64,
        evaluations: run.max_iter.unwrap_or(passes).min(passes),
    };
    // Near zero every margin is missed, which is the most that a pass can have to do.
    let point = vec![1e-6; program.features * if program.is_diagonal() { 1 } else { program.rank }];
    let time = |backend: &Backend, data: &Comparisons| {
        let (mut passes, mut sums) =
            (backend.comparisons(data, program.workload(solver))?, LossSums::default());
        time_of(|| match is_newton {
            true => passes.newton(NewtonPass { weights: &point, mu: 1.0, last: None }).map(drop),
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

/// Solves from `init` or a fresh start. After a fall back to the CPU it goes on from the best point.
pub(crate) fn solve(
    data: &Comparisons,
    (program, solver): (Program, Solver),
    init: Option<ArrayView2<'_, f64>>,
    (run, started): (&RunOptions, Instant),
    backend: &mut Backend,
    watcher: Watcher<'_>,
) -> Result<Solution> {
    let first = match (init, program.is_diagonal()) {
        (Some(weights), true) => weights.to_owned(),
        (None, true) => Array2::zeros((1, program.features)),
        (Some(g), false) => start::revived(g, run.seed),
        (None, false) => start::fresh(data, program, run.seed),
    };
    let mut record = Record::starting_at(first.into_iter().collect());
    loop {
        let attempt = backend.comparisons(data, program.workload(solver)).and_then(|backend| {
            let mut search =
                Search::new(program, backend, data, (run, started), &mut record, watcher);
            let outcome = run_solver(&mut search, solver);
            search.conclude(outcome)
        });
        match attempt {
            Ok(solution) => return Ok(solution),
            Err(error) => backend.recover(error).inspect_err(|_| {
                if record.passes > 0 {
                    watcher(&record.best, &record.curve, true);
                }
            })?,
        }
    }
}

fn run_solver(search: &mut Search<'_>, solver: Solver) -> Result<(), Halt> {
    match (solver, search.program.kind) {
        (Solver::Newton, _) => {
            newton::solve(search).and_then(|()| lagrangian::solve(search, Solver::Lbfgs))
        }
        (Solver::ProjectedGradient, MetricKind::Diagonal | MetricKind::Full) => dual::solve(search),
        _ => lagrangian::solve(search, solver),
    }
}
