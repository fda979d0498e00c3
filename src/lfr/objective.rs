//! The objective as a function of a backend's sums. It is written once, for all backends.

use serde::Serialize;

use super::LfrSettings;
use super::terms::{self, Derivatives, Scope, Value};
use crate::Result;
use crate::backend::{Backend, ComparisonBackend, LfrBackend};
use crate::optim::add_scaled;
use crate::problem::comparisons::{Comparisons, LossSums, Rule, Weighting, Workload};
use crate::problem::lfr::{LfrData, Query, RowPass};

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
    /// The smoothed decision gap, if there is a positive label.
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
pub(crate) struct Evaluation {
    pub settings: LfrSettings,
    pub mu: f64,
    /// At `mu`: what the solver minimises, and what the gradient belongs to.
    pub smoothed: Terms,
    /// At μ = 0: what is reported.
    pub exact: Terms,
}

impl Evaluation {
    pub fn new(settings: LfrSettings, mu: f64) -> Self {
        Self { settings, mu, smoothed: Terms::default(), exact: Terms::default() }
    }

    pub fn value(&self) -> f64 {
        self.smoothed.weighted(&self.settings)
    }

    fn set(&mut self, value: Value, set: impl Fn(&mut Terms, f64)) {
        set(&mut self.smoothed, value.smoothed);
        set(&mut self.exact, value.exact);
    }
}

pub(crate) struct Objective<'a> {
    data: &'a LfrData<'a>,
    pub rows: Box<dyn LfrBackend + 'a>,
    triplets: Option<(Box<dyn ComparisonBackend + 'a>, f64)>,
    hinge: LossSums,
}

impl<'a> Objective<'a> {
    pub fn new(
        backend: &Backend,
        data: &'a LfrData<'a>,
        triplets: Option<&'a Comparisons>,
    ) -> Result<Self> {
        let load = |triplets: &'a Comparisons| -> Result<_> {
            let mut passes = backend.comparisons(triplets, Workload::Diagonal { newton: false })?;
            // The smoothed hinge's slope is clamp(½ + u/2μ, 0, 1): a share that moves from ½.
            passes.reset(0.5)?;
            Ok((passes, triplets.total_weight()))
        };
        let (rows, triplets) = (backend.lfr(data)?, triplets.map(load).transpose()?);
        Ok(Self { data, rows, triplets, hinge: LossSums::default() })
    }

    /// Fills each evaluation's terms and each query's gradient.
    pub fn evaluate(
        &mut self,
        queries: &mut [Query],
        evaluations: &mut [Evaluation],
    ) -> Result<()> {
        self.rows.pass(RowPass::Forward, queries)?;
        let by_points: Vec<Vec<f64>> = queries
            .iter_mut()
            .zip(&mut *evaluations)
            .map(|(q, evaluation)| self.pull(q, evaluation))
            .collect();
        self.rows.pass(RowPass::Backward, queries)?;
        for ((query, evaluation), by_point) in queries.iter_mut().zip(evaluations).zip(by_points) {
            add_scaled(&mut query.gradient, 1.0, &by_point);
            let scale = terms::reconstruction_scale(self.data, evaluation.settings.loss_scale);
            evaluation
                .set((scale * query.totals.reconstruction).into(), |t, x| t.reconstruction = x);
            self.triplet(query, evaluation)?;
        }
        Ok(())
    }

    /// Takes the terms of the totals, and sets the pulls. Returns the terms' gradient with the totals
    /// held.
    fn pull(&self, query: &mut Query, evaluation: &mut Evaluation) -> Vec<f64> {
        let (data, settings, Query { packing, point, totals, pulls, .. }) =
            (self.data, evaluation.settings, query);
        let scope = &Scope {
            data,
            settings: &settings,
            mu: evaluation.mu,
            packing: *packing,
            point,
            totals,
        };
        let mut by_point = vec![0.0; point.len()];
        pulls.clear();
        pulls.reconstruction =
            settings.reconstruction_weight * terms::reconstruction_scale(data, settings.loss_scale);
        let out = &mut Derivatives { by_totals: pulls, by_point: &mut by_point };
        evaluation.set(terms::parity(scope, settings.parity_weight, out), |t, x| t.parity = x);
        evaluation.set(terms::ridge(scope, settings.ridge, out), |t, x| t.ridge = x);
        if data.roles.class_of.is_some() {
            let loss = terms::prediction(scope, settings.prediction_weight, out);
            evaluation.set(loss, |t, x| t.prediction = Some(x));
        }
        if data.roles.class_of.is_some() && !settings.multiclass {
            let gap = terms::decision(scope, settings.decision_weight, out);
            evaluation.set(gap, |t, x| t.decision = Some(x));
        }
        by_point
    }

    /// The mean hinge under the shared alphas. Adds its weighted gradient.
    fn triplet(&mut self, query: &mut Query, evaluation: &mut Evaluation) -> Result<()> {
        let Some((passes, count)) = &mut self.triplets else { return Ok(()) };
        let (alphas, sums) = (query.packing.alphas(), &mut self.hinge);
        let rule = Rule::hinge((0.5 / evaluation.mu).min(1e30));
        passes.compare(Weighting::Diagonal(&query.point[alphas.clone()]), rule, sums)?;
        let weight = evaluation.settings.triplet_weight / *count;
        add_scaled(&mut query.gradient[alphas], weight, &sums.gradient);
        let smoothed = (sums.weighted - evaluation.mu * sums.moved) / *count;
        evaluation.set(Value { smoothed, exact: sums.loss / *count }, |t, x| t.triplet = Some(x));
        Ok(())
    }
}
