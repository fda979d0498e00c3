//! An augmented Lagrangian around a smooth optimiser. Each stage minimises a hinge that is rounded
//! about the current multipliers, and then moves them.

use super::search::{Halt, Search};
use super::spectrum;
use crate::optim::{Optimizer, Outcome, State, add_scaled};
use crate::run::Solver;

const LBFGS_MEMORY: usize = 20;
const STAGE_STEPS: usize = 100;
/// Stages without a smaller gap, after which rounding is taken to be in the way.
const PATIENCE: usize = 40;

/// Returns `Ok` when it can do no better.
pub(super) fn solve(search: &mut Search<'_>, solver: Solver) -> Result<(), Halt> {
    let program = search.program;
    search.backend.reset(0.0)?;
    let start = search.best().0.to_vec();
    let lower = vec![if program.is_diagonal() { 0.0 } else { f64::NEG_INFINITY }; start.len()];
    let upper = vec![f64::INFINITY; start.len()];
    let state = State::new(start, lower, upper);
    let mut optimizer = solver.optimizer(state, LBFGS_MEMORY);
    let mut mu: f64 = 1.0;
    // After each stage: the gap, or without one the objective.
    let mut history: Vec<f64> = Vec::new();
    loop {
        minimise(search, optimizer.as_mut(), mu)?;
        search.backend.roles().commit();
        if program.is_convex()
            && !program.is_diagonal()
            && let Some(support) = search.matrix_support()?
        {
            let eigenvalues = spectrum::eigenvalues(support.view());
            search.offer_bound(program.bound(search.sums.shares, eigenvalues.into_iter()));
        }
        let (now, stages, progress) = if program.is_convex() {
            (search.gap(), PATIENCE, 0.01)
        } else {
            (search.best().1, 3, search.tolerance)
        };
        if history.iter().nth_back(stages - 1).is_some_and(|&then| now > then * (1.0 - progress)) {
            return Ok(());
        }
        history.push(now);
        mu = (0.7 * mu).max(0.3);
        optimizer.restart();
    }
}

/// One stage. It ends with the backend's latest shares belonging to the current point.
fn minimise(search: &mut Search<'_>, optimizer: &mut dyn Optimizer, mu: f64) -> Result<(), Halt> {
    let (program, cost) = (search.program, search.program.cost);
    let (mut steps, mut stalled, mut gradient) = (0, false, Vec::new());
    loop {
        let trial = &optimizer.state().trial;
        search.hinge(trial, 1.0 / mu)?;
        let penalty = program.penalty(trial, &mut gradient);
        let sums = &search.sums;
        add_scaled(&mut gradient, cost, &sums.gradient);
        let value = penalty + cost * (sums.weighted - 0.5 * mu * sums.moved);
        let (objective, slack) = (penalty + cost * sums.loss, cost * (sums.loss - sums.weighted));
        if value.is_finite() {
            if program.is_diagonal() {
                search.offer_bound(program.bound(sums.shares, sums.gradient.iter().map(|x| -x)));
            }
            search.offer_point(trial, objective);
        }
        search.end_pass()?;
        if stalled {
            return Ok(());
        }
        match optimizer.tell(value, &gradient) {
            Outcome::Accepted => {
                steps += 1;
                if steps == STAGE_STEPS
                    || (steps >= 3 && optimizer.state().decrement < 1e-4 * slack)
                {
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
