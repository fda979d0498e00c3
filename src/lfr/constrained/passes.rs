//! The training rows on a backend, with one set of a guide's probabilities.

use ndarray::Array2;

use super::code::Code;
use super::constraint::Shares;
use crate::diagnostic::Result;
use crate::lfr::training_set::meter::BoxedPasses;
use crate::problem::lfr::{LfrData, Packing, Query, RowPass};
use crate::problem::variant::Distance;

pub(super) struct CodePasses<'a> {
    passes: BoxedPasses<'a>,
    query: [Query; 1],
    weight: f64,
}

impl<'a> CodePasses<'a> {
    /// `passes` are over the `data`, or over other rows whose strata weigh as much.
    pub fn new(passes: BoxedPasses<'a>, data: &LfrData<'_>, packing: Packing) -> Self {
        let query = [Query::new(packing, Distance::Squared, 0.5, data.strata.len())];
        Self { passes, query, weight: data.weight }
    }

    /// The soft shares of a forward pass, or the hard ones of a count.
    pub fn shares(&mut self, pass: RowPass, code: &Code) -> Result<Shares> {
        code.pack(self.query[0].packing, &mut self.query[0].point);
        self.passes.pass(pass, &mut self.query)?;
        let Query { packing, totals, .. } = &self.query[0];
        let share = |(stratum, k): (usize, usize)| totals.strata[stratum].memberships[k];
        Ok(Shares::from_shape_fn((totals.strata.len(), packing.prototypes), share) / self.weight)
    }

    /// After a forward pass: the mean reconstruction error times its weight, and the gradient by the
    /// prototypes as they are packed.
    pub fn backward(&mut self, by_shares: &Shares, by_distance: f64) -> Result<(f64, Array2<f64>)> {
        let own = &mut self.query[0].totals_gradient;
        own.reconstruction = by_distance / self.weight;
        for (own, by_shares) in own.strata.iter_mut().zip(by_shares.rows()) {
            own.memberships = by_shares.iter().map(|gradient| gradient / self.weight).collect();
        }
        self.passes.pass(RowPass::Backward, &mut self.query)?;
        let Query { packing, totals, totals_gradient, gradient, .. } = &self.query[0];
        let at = |(k, d): (usize, usize)| gradient[k * packing.features + d];
        let gradient = Array2::from_shape_fn((packing.prototypes, packing.features), at);
        Ok((totals_gradient.reconstruction * totals.reconstruction, gradient))
    }
}
