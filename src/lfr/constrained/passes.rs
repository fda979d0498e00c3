//! The training rows on a backend, with one set of a guide's probabilities.

use ndarray::{Array2, aview1};

use super::code::Code;
use super::constraint::Shares;
use super::goal::Observed;
use crate::diagnostic::Result;
use crate::lfr::training_set::meter::BoxedPasses;
use crate::problem::lfr::{Packing, Query, RowPass};
use crate::problem::variant::Distance;

pub(super) struct CodePasses<'a> {
    passes: BoxedPasses<'a>,
    query: [Query; 1],
    /// Of the stacked rows.
    weight: f64,
    stacked: usize,
    /// Each of the backend's strata with each stacked one that it is part of.
    strata: Vec<[usize; 2]>,
    attributes: f64,
}

impl<'a> CodePasses<'a> {
    /// `passes` are over the observed rows, or over others whose strata weigh as much.
    pub fn new(passes: BoxedPasses<'a>, observed: Observed<'_>, packing: Packing) -> Self {
        let Observed { crossed, data, attributes, .. } = observed;
        Self {
            passes,
            query: [Query::new(packing, Distance::Squared, 0.5, crossed.strata.len())],
            weight: data.weight,
            stacked: data.strata.len(),
            strata: attributes.strata(data.roles.per_group()),
            attributes: attributes.len() as f64,
        }
    }

    /// The soft shares of a forward pass, or the hard ones of a count.
    pub fn shares(&mut self, pass: RowPass, code: &Code) -> Result<Shares> {
        code.pack(self.query[0].packing, &mut self.query[0].point);
        self.passes.pass(pass, &mut self.query)?;
        let Query { packing, totals, .. } = &self.query[0];
        let mut shares = Shares::zeros((self.stacked, packing.prototypes));
        for &[crossed, stacked] in &self.strata {
            shares.row_mut(stacked).scaled_add(1.0, &aview1(&totals.strata[crossed].memberships));
        }
        Ok(shares / self.weight)
    }

    /// After a forward pass: the mean reconstruction error times its weight, and the gradient by the
    /// prototypes as they are packed.
    pub fn backward(&mut self, by_shares: &Shares, by_distance: f64) -> Result<(f64, Array2<f64>)> {
        let own = &mut self.query[0].totals_gradient;
        own.reconstruction = by_distance * self.attributes / self.weight;
        let mut by_crossed = Shares::zeros((own.strata.len(), by_shares.ncols()));
        for &[crossed, stacked] in &self.strata {
            by_crossed.row_mut(crossed).scaled_add(1.0, &by_shares.row(stacked));
        }
        for (own, by_shares) in own.strata.iter_mut().zip(by_crossed.rows()) {
            own.memberships = by_shares.iter().map(|gradient| gradient / self.weight).collect();
        }
        self.passes.pass(RowPass::Backward, &mut self.query)?;
        let Query { packing, totals, totals_gradient, gradient, .. } = &self.query[0];
        let at = |(k, d): (usize, usize)| gradient[k * packing.features + d];
        let gradient = Array2::from_shape_fn((packing.prototypes, packing.features), at);
        Ok((totals_gradient.reconstruction * totals.reconstruction, gradient))
    }
}
