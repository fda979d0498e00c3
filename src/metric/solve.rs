//! Chooses a backend and a solver for a metric, and runs them to the end.

use std::time::Instant;

use ndarray::ArrayView2;

use super::program::Program;
use super::search::{Halt, Record, Search, Solution, Watcher};
use super::{dual, lagrangian, newton, samples, start};
use crate::backend::{Backend, Effort, exact, time_of};
use crate::data::Shape;
use crate::diagnostic::Result;
use crate::problem::comparisons::{Comparisons, LossSums, NewtonPass, Rule};
use crate::run::{RunOptions, Sampling, Solver, StopReason};

/// A sample's optimum is only near the whole's, so it is not worth finding exactly.
const SAMPLE_TOLERANCE: f64 = 3e-3;
const SAMPLE_PASSES: usize = 500;

/// The multiply-adds of one pass over so many comparisons between so many items.
pub(super) fn work(
    comparisons: usize,
    (items, shape): (usize, &Shape),
    program: Program,
    solver: Solver,
) -> f64 {
    let per_dimension = if solver == Solver::Newton { 12 + program.rank / 2 } else { 12 };
    // A projection goes to every item and back, however few the comparisons.
    let columns = shape.dense + shape.levels.len();
    let per_item = if program.is_diagonal() { 0 } else { 2 * columns * program.rank };
    comparisons as f64 * (program.rank * per_dimension) as f64 + items as f64 * per_item as f64
}

/// The backend for this problem, by its usual number of passes.
pub(super) fn choose_backend(
    data: &Comparisons,
    (program, solver): (Program, Solver),
    run: &RunOptions,
) -> Result<Backend> {
    let is_newton = solver == Solver::Newton;
    let passes = if is_newton { 20 } else { 500 };
    let effort = Effort {
        work: work(data.len(), (data.items.rows, &data.items.shape), program, solver),
        evaluations: run.max_iter.unwrap_or(passes).min(passes),
    };
    // Near zero every margin is missed, which is the most that a pass can have to do.
    let point = vec![1e-6; program.len()];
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

/// The one among some parameters that has the lowest objective.
pub(super) fn best_of<'a>(
    data: &Comparisons,
    program: Program,
    points: &'a [Vec<f64>],
) -> Option<ArrayView2<'a, f64>> {
    let objective = |point: &[f64]| {
        let loss = exact::agreement(data, program.weighting(point), program.rule(point, 0.0)).loss;
        program.penalty(point, &mut Vec::new()) + program.cost * loss
    };
    if let [only] = points {
        return Some(program.matrix(only));
    }
    let scored = points.iter().map(|point| (objective(point), program.matrix(point)));
    scored.min_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
}

/// Solves from `init`, or else from a fresh start that growing samples improve if there are many
/// comparisons.
pub(crate) fn solve(
    data: &Comparisons,
    (program, solver): (Program, Solver),
    init: Option<ArrayView2<'_, f64>>,
    (run, started): (&RunOptions, Instant),
    backend: &mut Backend,
    watcher: Watcher<'_>,
) -> Result<Solution> {
    if program.is_untouched() {
        return Ok(untouched(data, program));
    }
    let (mut point, mut sampled) = (start::first(data, program, init, run.seed), 0.0);
    // A given start is likely nearer the optimum than a sample's would be.
    if run.sample != Sampling::Off && init.is_none() {
        for (sample, own) in samples::growing(data, program, run.seed) {
            // A limit on the passes is one on their work.
            let most = run.max_iter.unwrap_or(usize::MAX).saturating_mul(data.len() / sample.len());
            let rough = &run.for_sample(SAMPLE_TOLERANCE, most.min(SAMPLE_PASSES));
            let mut record = Record::starting_at(point);
            record.is_rough = true;
            let found =
                solve_from(record, &sample, (own, solver), (rough, started), backend, watcher)?;
            (point, sampled) = (found.parameters, sampled + (found.passes * sample.len()) as f64);
        }
    }
    let record = Record::starting_at(point);
    let found = solve_from(record, data, (program, solver), (run, started), backend, watcher)?;
    Ok(Solution { row_passes: found.passes as f64 + sampled / data.len() as f64, ..found })
}

/// The prior itself.
fn untouched(data: &Comparisons, program: Program) -> Solution {
    let parameters = start::first(data, program, None, 0);
    let hinge =
        exact::agreement(data, program.weighting(&parameters), program.rule(&parameters, 0.0)).loss;
    let penalty = program.penalty(&parameters, &mut Vec::new());
    let objective = penalty + program.cost * hinge;
    let (gap, stop, curve) = (None, StopReason::Completed, vec![objective]);
    Solution { parameters, penalty, hinge, objective, gap, stop, passes: 0, row_passes: 0.0, curve }
}

/// After a fall back to the CPU it goes on from the best point.
fn solve_from(
    mut record: Record,
    data: &Comparisons,
    (program, solver): (Program, Solver),
    (run, started): (&RunOptions, Instant),
    backend: &mut Backend,
    watcher: Watcher<'_>,
) -> Result<Solution> {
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
    let program = search.program;
    let is_textbook = !(program.is_smooth() || program.has_pairs || program.is_traced())
        && program.prior.is_none();
    match solver {
        Solver::Newton => {
            newton::solve(search).and_then(|()| lagrangian::solve(search, Solver::Lbfgs))
        }
        Solver::ProjectedGradient if is_textbook => dual::solve(search),
        _ => lagrangian::solve(search, solver),
    }
}
