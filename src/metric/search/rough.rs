//! The rough fits of a search, which stop as soon as they have all but settled.

use super::subspace::SubspaceDescent;
use crate::backend::ComparisonBackend;
use crate::diagnostic::Result;
use crate::metric::evaluation::{Evaluation, Values};
use crate::metric::program::Program;
use crate::optim::{Lbfgs, Optimizer, Outcome};
use crate::problem::comparisons::LossSums;

/// The width over which a rough fit rounds the hinge.
pub(super) const ROUNDING: f64 = 0.5;
/// A rough fit ends once so many steps lower the objective by less than this share.
const SETTLED: (usize, f64) = (4, 2e-3);
const MOST_PASSES: usize = 150;
const LBFGS_MEMORY: usize = 10;

pub(super) type Stopped<'a> = &'a (dyn Fn() -> bool + Sync);

pub(super) struct RoughFit {
    pub passes: usize,
    /// The least objective that it saw.
    least: f64,
    /// The value after each step.
    accepted: Vec<f64>,
}

impl RoughFit {
    /// Moves `parameters` to the fit. `total_weight` is that of the backend's comparisons.
    pub fn run(
        program: Program,
        backend: &mut dyn ComparisonBackend,
        total_weight: f64,
        parameters: &mut Vec<f64>,
        stopped: Stopped<'_>,
    ) -> Result<Self> {
        let mut fit = Self { passes: 0, least: f64::INFINITY, accepted: Vec::new() };
        if let Some((offset, backend)) = program.backend_offset().zip(backend.subspace()) {
            let mut descent = SubspaceDescent::new(
                backend,
                program,
                offset,
                total_weight,
                parameters,
                LBFGS_MEMORY,
            )?;
            let mut is_precise = true;
            while is_precise && !stopped() {
                let (values, outcome) = descent.step(ROUNDING)?;
                is_precise = !values.is_near_prior(program);
                if is_precise && fit.ends_with(values, outcome) {
                    break;
                }
            }
            if is_precise {
                *parameters = descent.finish()?;
                return Ok(fit);
            }
            fit.accepted.clear();
        }
        let mut optimizer = Lbfgs::new(program.state(std::mem::take(parameters)), LBFGS_MEMORY);
        let (mut sums, mut latest) = (LossSums::default(), Evaluation::default());
        while !stopped() {
            latest.update(program, backend, &optimizer.state().trial, ROUNDING, &mut sums)?;
            if fit.ends_with(latest.values, optimizer.tell(latest.values.smooth, &latest.gradient))
            {
                break;
            }
        }
        parameters.clone_from(&optimizer.state().point);
        Ok(fit)
    }

    /// Records a pass, and returns whether it is the last.
    fn ends_with(&mut self, Values { smooth, objective }: Values, outcome: Outcome) -> bool {
        (self.passes, self.least) = (self.passes + 1, self.least.min(objective));
        // The rounded hinge has an offset, so progress is set against the objective.
        let is_settled = |then: &f64| then - smooth < SETTLED.1 * objective;
        match outcome {
            Outcome::Stalled => return true,
            Outcome::Searching => {}
            _ if self.accepted.iter().nth_back(SETTLED.0 - 1).is_some_and(is_settled) => {
                return true;
            }
            _ => self.accepted.push(smooth),
        }
        self.passes >= MOST_PASSES
    }

    /// Whether it did hardly better than this objective.
    pub fn is_no_better_than(&self, objective: f64) -> bool {
        self.least / objective > 1.0 - SETTLED.1
    }
}
