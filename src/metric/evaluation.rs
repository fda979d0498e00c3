//! A program's value and gradient at a point, from one pass.

use super::program::Program;
use crate::backend::ComparisonBackend;
use crate::diagnostic::Result;
use crate::optim::{add_scaled, dot};
use crate::problem::comparisons::LossSums;

/// Under the prior the penalty is what remains of GGᵀ/s without the identity. Below this objective,
/// the rounding of that in f32 would mislead a line search.
const LEAST_FOR_BACKEND: f64 = 0.1;

#[derive(Clone, Copy, Default)]
pub(super) struct Values {
    /// The objective with the hinge rounded, which is what an optimiser sees.
    pub smooth: f64,
    pub objective: f64,
}

impl Values {
    /// From twice the metric's penalty, and the sums of a pass that rounded the hinge over a width of
    /// `mu`. With a cut-off, they come with the slope by its parameter.
    pub fn new(
        program: Program,
        squares: f64,
        cutoff: Option<f64>,
        mu: f64,
        sums: &LossSums,
    ) -> (Self, Option<f64>) {
        let (of_cutoff, slope) = cutoff.map(|cutoff| program.cutoff_penalty(cutoff)).unzip();
        let slope = slope.map(|own| (own + program.cost * sums.by_cutoff) / program.cutoff_scale());
        let smooth =
            if program.is_smooth() { sums.loss } else { sums.weighted - 0.5 * mu * sums.moved };
        let penalty = 0.5 * squares + of_cutoff.unwrap_or(0.0);
        let [smooth, objective] = [smooth, sums.loss].map(|loss| penalty + program.cost * loss);
        (Self { smooth, objective }, slope)
    }

    /// Whether the penalty needs f64.
    pub fn is_near_prior(self, program: Program) -> bool {
        program.prior.is_some() && self.objective < LEAST_FOR_BACKEND
    }
}

/// The latest of a fit's evaluations.
#[derive(Default)]
pub(super) struct Evaluation {
    pub values: Values,
    /// That of the smooth value.
    pub gradient: Vec<f64>,
    /// Whether the fit has come so near the prior that the host takes the penalty, in f64.
    is_near_prior: bool,
}

impl Evaluation {
    /// Makes a pass, with the hinge rounded over a width of `mu` about the backend's base duals.
    /// Afterwards `sums` has that pass's scalars, and for a diagonal metric its gradient.
    pub fn update(
        &mut self,
        program: Program,
        backend: &mut dyn ComparisonBackend,
        parameters: &[f64],
        mu: f64,
        sums: &mut LossSums,
    ) -> Result<()> {
        let (g, rule) = (program.matrix(parameters), program.rule(parameters, 1.0 / mu));
        let on_backend = program.backend_offset().filter(|_| !self.is_near_prior);
        let squares = if let Some(offset) = on_backend {
            let squares = backend.compare_with_gram(g, rule, offset, sums)?;
            std::mem::swap(&mut self.gradient, &mut sums.gradient);
            self.gradient.iter_mut().for_each(|x| *x *= program.cost);
            squares
        } else {
            backend.compare(program.weighting(parameters), rule, sums)?;
            let squares = self.penalise(program, parameters);
            add_scaled(&mut self.gradient, program.cost, &sums.gradient);
            squares
        };
        let (values, by_cutoff) = Values::new(program, squares, rule.cutoff, mu, sums);
        self.values = values;
        self.gradient.extend(by_cutoff);
        if on_backend.is_some() && values.is_near_prior(program) {
            self.is_near_prior = true;
            return self.update(program, backend, parameters, mu, sums);
        }
        Ok(())
    }

    /// Sets the gradient to that of the metric's penalty, and returns twice that penalty.
    fn penalise(&mut self, program: Program, parameters: &[f64]) -> f64 {
        self.gradient.clear();
        if let Some(offset) = program.gram_offset() {
            self.gradient.resize(program.len(), 0.0);
            return offset.add_to(program.matrix(parameters), &mut self.gradient);
        }
        let ((unit, centre), own) = (program.unit_and_centre(), &parameters[..program.len()]);
        self.gradient.extend(own.iter().map(|x| (x / unit - centre) / unit));
        dot(&self.gradient, &self.gradient) * unit * unit
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::Device;
    use crate::backend::tests::{assert_close, on};
    use crate::data::Shape;
    use crate::metric::solve::start;
    use crate::problem::variant::{MetricKind, MetricLoss};
    use crate::run::Solver;
    use crate::synthetic::problems;

    #[test]
    fn values_and_slopes_are_those_of_the_f64_objective_wherever_the_penalty_is_taken() {
        // On the host, on the backend, and on the host again because G has hardly left the prior.
        for (features, cost, moved) in [(9, 0.3, 0.1), (67, 0.3, 0.1), (67, 1e-11, 1e-6)] {
            let mut data =
                problems::triplets(50, Shape { dense: features, levels: Vec::new() }, 400, 0);
            for (at, triplet) in data.triplets.iter_mut().enumerate().step_by(3) {
                triplet[1 + at % 2] = triplet[0];
            }
            let (kind, loss, prior) = (MetricKind::Full, MetricLoss::Logistic, Some(0.07));
            let program =
                Program { kind, features, rank: features, cost, loss, prior, has_pairs: true };
            let mut origin = start::first(&data, program, None, 0);
            origin[program.len()] = 10.0 * program.cutoff_scale();
            let mut along = problems::metric(&data, Some(features), 1);
            along.push(0.5);
            let at = |length: f64| {
                Vec::from_iter(origin.iter().zip(&along).map(|(x, d)| x + length * d))
            };
            let exact = |length: f64| program.exact(&data, &at(length)).objective;

            let mut passes =
                on(Device::Cpu).comparisons(&data, program.workload(Solver::Lbfgs)).unwrap();
            let mut found = Evaluation::default();
            found.update(program, &mut *passes, &at(moved), 1.0, &mut LossSums::default()).unwrap();
            assert_close(&[found.values.objective], &[exact(moved)], 1e-5, (features, cost));
            let slope = (exact(1.001 * moved) - exact(0.999 * moved)) / (0.002 * moved);
            assert_close(&[dot(&found.gradient, &along)], &[slope], 1e-4, (features, cost));
        }
    }
}
