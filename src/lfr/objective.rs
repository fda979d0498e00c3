//! The objective as a function of a backend's sums. It is written once, for all backends.

use serde::Serialize;

use super::LfrSettings;
use crate::Result;
use crate::backend::{Backend, LfrBackend, TripletBackend};
use crate::problem::lfr::{LfrData, Query};
use crate::problem::triplets::{HingeSums, TripletData, Weighting, Workload};
use crate::problem::variant::{LossScale, Variant};

/// The parts of the objective, before their weights.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Terms {
    /// Lz: the gap between the groups' mean memberships.
    pub parity: f64,
    /// Lx: the reconstruction error.
    pub reconstruction: f64,
    /// Ly: the prediction loss, if there is a target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prediction: Option<f64>,
    /// The smoothed decision gap, if there is a target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<f64>,
    /// How far the prototypes are from the mean and the alphas from 1.
    pub ridge: f64,
    /// The mean triplet hinge, if there are triplets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub triplet: Option<f64>,
}

impl Terms {
    pub(crate) fn weighted(&self, settings: &LfrSettings) -> f64 {
        settings.parity_weight * self.parity
            + settings.reconstruction_weight * self.reconstruction
            + settings.prediction_weight * self.prediction.unwrap_or(0.0)
            + settings.decision_weight * self.decision.unwrap_or(0.0)
            + settings.ridge * self.ridge
            + settings.triplet_weight * self.triplet.unwrap_or(0.0)
    }
}

/// One model's weights and smoothing, and the terms at its query's point.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Score {
    pub settings: LfrSettings,
    pub mu: f64,
    /// At `mu`: what the solver minimises, and what the gradient belongs to.
    pub smoothed: Terms,
    /// At μ = 0: what is reported.
    pub exact: Terms,
}

impl Score {
    pub fn new(settings: LfrSettings, mu: f64) -> Self {
        Self { settings, mu, smoothed: Terms::default(), exact: Terms::default() }
    }

    pub fn value(&self) -> f64 {
        self.smoothed.weighted(&self.settings)
    }
}

pub(crate) struct Objective<'a> {
    data: &'a LfrData<'a>,
    variant: Variant,
    pub rows: Box<dyn LfrBackend + 'a>,
    triplets: Option<(Box<dyn TripletBackend + 'a>, f64)>,
    hinge: HingeSums,
}

impl<'a> Objective<'a> {
    pub fn new(
        backend: &Backend,
        data: &'a LfrData<'a>,
        variant: Variant,
        triplets: Option<&'a TripletData>,
    ) -> Result<Self> {
        let load = |triplets: &'a TripletData| -> Result<_> {
            let mut passes = backend.triplets(triplets, Workload::Diagonal { newton: false })?;
            // The smoothed hinge's slope is clamp(½ + u/2μ, 0, 1): a share that moves from ½.
            passes.reset(0.5)?;
            Ok((passes, triplets.triplets.len() as f64))
        };
        let (rows, triplets) = (backend.lfr(data, variant)?, triplets.map(load).transpose()?);
        Ok(Self { data, variant, rows, triplets, hinge: HingeSums::default() })
    }

    /// Fills each score's terms and each query's gradient.
    pub fn evaluate(&mut self, queries: &mut [Query], scores: &mut [Score]) -> Result<()> {
        let (count, supervised) = (self.data.rows.len() as f64, self.data.labels.is_some());
        let (per_row, per_spread) = match self.variant.loss_scale {
            LossScale::Mean if self.data.spread > 0.0 => (1.0 / count, 1.0 / self.data.spread),
            LossScale::Mean => (1.0 / count, 1.0 / count),
            LossScale::Sum => (1.0, 1.0),
        };
        self.rows.forward(queries)?;
        for (Query { sums, pulls, .. }, score) in queries.iter_mut().zip(&mut *scores) {
            let (settings, mu) = (score.settings, score.mu);
            pulls.clear();
            let parity =
                self.gap(&sums.memberships, mu, settings.parity_weight, &mut pulls.memberships);
            let decision =
                self.gap(&sums.decisions, mu, settings.decision_weight, &mut pulls.decisions);
            pulls.loss = settings.prediction_weight * per_row;
            pulls.reconstruction = settings.reconstruction_weight * per_spread;
            for (which, terms) in [&mut score.smoothed, &mut score.exact].into_iter().enumerate() {
                terms.parity = parity[which];
                terms.decision = supervised.then_some(decision[which]);
                terms.prediction = supervised.then_some(sums.loss * per_row);
            }
        }
        self.rows.backward(queries)?;
        for (query, score) in queries.iter_mut().zip(scores) {
            let ridge = self.ridge(query, score.settings.ridge / count) / count;
            let triplet = self.triplet(query, score)?;
            for (which, terms) in [&mut score.smoothed, &mut score.exact].into_iter().enumerate() {
                terms.reconstruction = query.sums.reconstruction * per_spread;
                terms.ridge = ridge;
                terms.triplet = triplet.map(|values| values[which]);
            }
        }
        Ok(())
    }

    /// The mean over pairs of groups of Σ|difference of means|, smoothed and exact. Adds the
    /// derivative of `weight` times the smoothed one to `pulls`.
    fn gap(&self, sums: &[f64], mu: f64, weight: f64, pulls: &mut [f64]) -> [f64; 2] {
        let groups = &self.data.groups;
        let width = sums.len() / groups.len();
        let per_pair = 1.0 / (groups.len() * (groups.len() - 1) / 2).max(1) as f64;
        let (mut smoothed, mut exact) = (0.0, 0.0);
        for g in 0..groups.len() {
            for h in 0..g {
                let [per_g, per_h] = [g, h].map(|group| 1.0 / groups[group].len() as f64);
                for (a, b) in (g * width..).zip(h * width..(h + 1) * width) {
                    let difference = sums[a] * per_g - sums[b] * per_h;
                    let (value, slope) = huber(difference, mu);
                    smoothed += value;
                    exact += difference.abs();
                    pulls[a] += weight * per_pair * slope * per_g;
                    pulls[b] -= weight * per_pair * slope * per_h;
                }
            }
        }
        [smoothed * per_pair, exact * per_pair]
    }

    /// Σ‖v − x̄‖² + ‖α − 1‖². Adds `weight` times its gradient.
    fn ridge(&self, query: &mut Query, weight: f64) -> f64 {
        let layout = query.layout;
        let prototypes = (0..layout.scores().start).zip(self.data.mean.iter().copied().cycle());
        let mut total = 0.0;
        for (index, centre) in prototypes.chain(layout.alphas().map(|index| (index, 1.0))) {
            let offset = query.point[index] - centre;
            total += offset * offset;
            query.gradient[index] += 2.0 * weight * offset;
        }
        total
    }

    /// The mean hinge under the shared alphas, smoothed and exact. Adds its weighted gradient.
    fn triplet(&mut self, query: &mut Query, score: &Score) -> Result<Option<[f64; 2]>> {
        let Some((passes, count)) = &mut self.triplets else { return Ok(None) };
        let (alphas, sums) = (query.layout.alphas(), &mut self.hinge);
        let slope = (0.5 / score.mu).min(1e30);
        passes.hinge(Weighting::Diagonal(&query.point[alphas.clone()]), slope, sums)?;
        let weight = score.settings.triplet_weight / *count;
        crate::optim::add_scaled(&mut query.gradient[alphas], weight, &sums.gradient);
        Ok(Some([(sums.weighted - score.mu * sums.moved) / *count, sums.hinge / *count]))
    }
}

/// |a| with its corner rounded over [−μ, μ], and the slope of that.
fn huber(a: f64, mu: f64) -> (f64, f64) {
    if a.abs() < mu {
        (a * a / (2.0 * mu), a / mu)
    } else {
        (a.abs() - mu / 2.0, if a == 0.0 { 0.0 } else { a.signum() })
    }
}
