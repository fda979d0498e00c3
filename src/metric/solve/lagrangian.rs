//! An augmented Lagrangian around a smooth optimiser. Each stage minimises a hinge that is rounded
//! about the current multipliers, and then moves them. A smooth loss needs no multipliers, and its
//! stages only set when the gap is measured.

use super::monitor::{Halt, Monitor};
use super::spectrum;
use crate::metric::evaluation::{Evaluation, Values};
use crate::optim::{Optimizer, Outcome};
use crate::run::Solver;

const LBFGS_MEMORY: usize = 20;
const STAGE_STEPS: usize = 100;
/// Stages without a smaller gap, after which rounding is taken to be in the way.
const PATIENCE: usize = 40;
/// The hinge is then rounded over this width, where an error in a distance moves a multiplier less.
const CALM_WIDTH: f64 = 10.0;

/// Returns `Ok` when it can do no better.
pub(super) fn solve(monitor: &mut Monitor<'_>, solver: Solver) -> Result<(), Halt> {
    let program = monitor.problem.program;
    monitor.backend.reset(0.0)?;
    let mut optimizer = solver.optimizer(program.state(monitor.best.point.clone()), LBFGS_MEMORY);
    let (mut mu, mut latest) = (1.0_f64, Evaluation::default());
    // After each stage: the gap, or without one the objective.
    let mut history: Vec<f64> = Vec::new();
    loop {
        minimise(monitor, optimizer.as_mut(), mu, &mut latest)?;
        monitor.backend.roles().commit();
        let gain = program.gain(&monitor.sums);
        if program.is_convex()
            && !program.is_diagonal()
            && let Some(support) = monitor.matrix_support()?
        {
            let eigenvalues = spectrum::eigenvalues(support.view());
            monitor.offer_bound(program.bound(gain, monitor.sums.by_cutoff, eigenvalues));
        }
        let (now, stages, progress) = if program.is_convex() {
            (monitor.gap(), PATIENCE, 0.01)
        } else {
            (monitor.best.objective, if monitor.best.is_rough { 1 } else { 3 }, monitor.tolerance)
        };
        if history.iter().nth_back(stages - 1).is_some_and(|&then| now > then * (1.0 - progress)) {
            if !program.is_convex() || program.is_smooth() || mu == CALM_WIDTH {
                return Ok(());
            }
            history.clear();
            mu = CALM_WIDTH;
        }
        history.push(now);
        if mu < CALM_WIDTH {
            mu = (0.7 * mu).max(0.3);
        }
        optimizer.restart();
    }
}

/// One stage. It ends with the backend's latest duals belonging to the current point.
fn minimise(
    monitor: &mut Monitor<'_>,
    optimizer: &mut dyn Optimizer,
    mu: f64,
    latest: &mut Evaluation,
) -> Result<(), Halt> {
    let program = monitor.problem.program;
    let (mut steps, mut stalled) = (0, false);
    loop {
        let trial = &optimizer.state().trial;
        latest.update(program, &mut *monitor.backend, trial, mu, &mut monitor.sums)?;
        let Values { smooth: value, objective } = latest.values;
        let sums = &monitor.sums;
        // What a stage may leave undone.
        let slack = match program.is_smooth() {
            true => 0.01 * monitor.tolerance * objective,
            false => 1e-4 * program.cost * (sums.loss - sums.weighted),
        };
        if value.is_finite() {
            if program.is_diagonal() && program.is_convex() {
                let support = sums.gradient.iter().map(|x| -x);
                monitor.offer_bound(program.bound(program.gain(sums), sums.by_cutoff, support));
            }
            monitor.offer_point(trial, objective);
        }
        monitor.end_pass()?;
        if stalled {
            return Ok(());
        }
        match optimizer.tell(value, &latest.gradient) {
            Outcome::Accepted => {
                steps += 1;
                if steps == STAGE_STEPS || (steps >= 3 && optimizer.state().decrement < slack) {
                    return Ok(());
                }
            }
            Outcome::Stalled => {
                stalled = true;
                optimizer.restart();
            }
            Outcome::Started | Outcome::Searching => {}
        }
    }
}
