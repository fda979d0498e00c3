//! L-BFGS on a large projection whose entries never leave the backend.
//!
//! Every iterate is a combination of the start and the gradients so far. The backend keeps those, and the
//! optimiser works on a few coordinates in an orthonormal basis of them (Gill and Leonard 2003). It takes
//! the steps that it would take on the entries themselves, until the basis is full. Then it starts afresh
//! from where it is, which few rough fits last long enough to need.

use crate::backend::SubspaceBackend;
use crate::diagnostic::Result;
use crate::metric::evaluation::Values;
use crate::metric::program::Program;
use crate::optim::{Lbfgs, Optimizer, Outcome, State, add_scaled, dot};
use crate::problem::comparisons::{GramOffset, LossSums, MOST_IN_BASIS, SubspacePass};

/// A gradient with less than this share of its square outside the subspace adds no dimension, since
/// f32 cannot tell which.
const LEAST_NEW: f64 = 1e-4;

pub(super) struct SubspaceDescent<'a> {
    backend: &'a mut dyn SubspaceBackend,
    program: Program,
    offset: GramOffset,
    memory: usize,
    /// Its variables are the coordinates, of which the unused ones stay 0, and then any cut-off.
    optimizer: Lbfgs,
    /// The coordinates of each of the backend's matrices. Each has one more than the last.
    basis: Vec<Vec<f64>>,
    /// What the gradients are stored times.
    scale: f64,
    total_weight: f64,
}

impl<'a> SubspaceDescent<'a> {
    /// `offset` is the program's for a backend, and `total_weight` that of its comparisons.
    pub fn new(
        backend: &'a mut dyn SubspaceBackend,
        program: Program,
        offset: GramOffset,
        total_weight: f64,
        start: &[f64],
        memory: usize,
    ) -> Result<Self> {
        let (optimizer, basis) = (Lbfgs::new(State::free(0), memory), Vec::new());
        let mut descent =
            Self { backend, program, offset, memory, optimizer, basis, scale: 0.0, total_weight };
        descent.start_at(start).map(|()| descent)
    }

    fn start_at(&mut self, parameters: &[f64]) -> Result<()> {
        let (g, cutoff) = parameters.split_at(self.program.len());
        let norm = dot(g, g).sqrt().max(f64::MIN_POSITIVE);
        self.backend.start(self.program.matrix(&Vec::from_iter(g.iter().map(|x| x / norm))))?;
        // A gradient times the parameters is of the order of the loss.
        (self.basis, self.scale) = (vec![vec![1.0]], norm / self.total_weight);
        let point = [&[norm], &[0.0; MOST_IN_BASIS - 1][..], cutoff].concat();
        let state = State::new(point, vec![0.0; cutoff.len()], vec![f64::INFINITY; cutoff.len()]);
        self.optimizer = Lbfgs::new(state, self.memory);
        Ok(())
    }

    /// Evaluates the trial point, with the hinge rounded over a width of `mu`, and moves on from it.
    pub fn step(&mut self, mu: f64) -> Result<(Values, Outcome)> {
        let is_full = self.basis.len() == MOST_IN_BASIS;
        if is_full {
            let parameters = self.finish()?;
            self.start_at(&parameters)?;
        }
        let (program, mut sums) = (self.program, LossSums::default());
        let (coordinates, cutoff) = self.optimizer.state().trial.split_at(MOST_IN_BASIS);
        let cutoff = cutoff.first().map(|parameter| parameter / program.cutoff_scale());
        let pass = SubspacePass {
            multiples: &self.multiples(coordinates),
            norm: dot(coordinates, coordinates).sqrt(),
            rule: program.rule_at(cutoff, 1.0 / mu),
            offset: self.offset,
            scale: self.scale,
        };
        let found = self.backend.compare(pass, &mut sums)?;
        let (values, by_cutoff) = Values::new(program, found.squares, cutoff, mu, &sums);
        let stored = self.coordinates(&found.products);
        let mut gradient = vec![0.0; MOST_IN_BASIS];
        add_scaled(&mut gradient, program.cost / self.scale, &stored);
        gradient.extend(by_cutoff);
        let outcome = self.optimizer.tell(values.smooth, &gradient);
        // The optimiser forgets the gradient of a point that it does not move to.
        if matches!(outcome, Outcome::Started | Outcome::Accepted)
            && stored.len() > self.basis.len()
        {
            self.basis.push(stored);
        }
        Ok((values, if is_full { Outcome::Searching } else { outcome }))
    }

    /// The parameters of the last accepted point.
    pub fn finish(&mut self) -> Result<Vec<f64>> {
        let (coordinates, cutoff) = self.optimizer.state().point.split_at(MOST_IN_BASIS);
        let mut parameters = self.backend.finish(&self.multiples(coordinates))?;
        parameters.extend(cutoff);
        Ok(parameters)
    }

    /// The multiples of the backend's matrices that have these coordinates.
    fn multiples(&self, coordinates: &[f64]) -> Vec<f64> {
        let mut multiples = coordinates[..self.basis.len()].to_vec();
        for (at, own) in self.basis.iter().enumerate().rev() {
            let multiple = multiples[at] / own[at];
            add_scaled(&mut multiples, -multiple, own);
            multiples[at] = multiple;
        }
        multiples
    }

    /// The coordinates of a matrix that has these products with the backend's, and last with itself.
    fn coordinates(&self, products: &[f64]) -> Vec<f64> {
        let mut coordinates = Vec::new();
        for (at, (own, product)) in self.basis.iter().zip(products).enumerate() {
            coordinates.push((product - dot(&own[..at], &coordinates)) / own[at]);
        }
        let square = products[self.basis.len()];
        let outside = square - dot(&coordinates, &coordinates);
        coordinates.extend((outside > LEAST_NEW * square).then(|| outside.sqrt()));
        coordinates
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::Device;
    use crate::backend::tests::{assert_close, on};
    use crate::data::Shape;
    use crate::metric::evaluation::Evaluation;
    use crate::metric::solve::start;
    use crate::problem::variant::{MetricKind, MetricLoss};
    use crate::run::Solver;
    use crate::synthetic::problems;

    #[test]
    fn it_steps_as_lbfgs_does_on_all_the_entries_and_goes_on_when_the_basis_is_full() {
        for (loss, prior, has_pairs, size) in [
            (MetricLoss::Logistic, Some(0.07), false, 1.0),
            (MetricLoss::TSte, Some(0.07e-24), true, 1e12),
            (MetricLoss::Hinge, None, true, 1.0),
        ] {
            let mut data = problems::triplets(90, Shape { dense: 67, levels: Vec::new() }, 900, 0);
            data.items.dense.iter_mut().for_each(|x| *x *= size);
            for (at, triplet) in
                data.triplets.iter_mut().enumerate().filter(|_| has_pairs).step_by(3)
            {
                triplet[1 + at % 2] = triplet[0];
            }
            let (kind, cost) = (MetricKind::Full, 0.3);
            let program = Program { kind, features: 67, rank: 67, cost, loss, prior, has_pairs };
            let (start, offset) = (start::first(&data, program, None, 0), program.backend_offset());
            let open =
                || on(Device::Cpu).comparisons(&data, program.workload(Solver::Lbfgs)).unwrap();
            let (mut whole, mut reduced) = (open(), open());
            let backend = reduced.subspace().unwrap();
            let mut descent =
                SubspaceDescent::new(backend, program, offset.unwrap(), 900.0, &start, 10).unwrap();
            let (mut optimizer, mut latest) =
                (Lbfgs::new(program.state(start), 10), Evaluation::default());
            let (mut least, mut halfway, mut has_filled) = (f64::INFINITY, f64::INFINITY, false);
            for pass in 0..120 {
                let (values, outcome) = descent.step(0.5).unwrap();
                least = least.min(values.smooth);
                if pass < 60 {
                    let trial = &optimizer.state().trial;
                    latest
                        .update(program, &mut *whole, trial, 0.5, &mut LossSums::default())
                        .unwrap();
                    let expected = optimizer.tell(latest.values.smooth, &latest.gradient);
                    halfway = halfway.min(latest.values.smooth);
                    if pass < 25 {
                        assert_close(&[values.smooth], &[latest.values.smooth], 1e-4, (loss, pass));
                        assert_eq!(outcome, expected);
                    }
                }
                has_filled |= descent.basis.len() == MOST_IN_BASIS;
                if outcome == Outcome::Stalled {
                    break;
                }
            }
            // A fresh start forgets the curvature, which may cost a hard problem as many passes again.
            assert!(has_filled && least < halfway, "{loss:?}: {least} against {halfway}");
            let found = descent.finish().unwrap();
            latest.update(program, &mut *whole, &found, 0.5, &mut LossSums::default()).unwrap();
            assert_close(&[latest.values.smooth], &[least], 1e-4, loss);
        }
    }
}
