//! The objective as a function of a backend's sums. It is written once, for all backends.

pub(crate) mod terms;

use self::terms::{Derivatives, Scope, Term, Terms};
use super::config::settings::LfrSettings;
use crate::backend::{Backend, ComparisonBackend, LfrBackend};
use crate::diagnostic::Result;
use crate::optim::add_scaled;
use crate::problem::comparisons::{Comparisons, LossSums, Rule, Weighting, Workload};
use crate::problem::lfr::{LfrData, Query, RowPass};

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
        self.settings.weighted().objective(self.smoothed)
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
        Self::over(backend.lfr(data)?, backend, data, triplets)
    }

    /// `rows` are passes over the `data`, or over other rows whose strata weigh as much.
    pub fn over(
        rows: Box<dyn LfrBackend + 'a>,
        backend: &Backend,
        data: &'a LfrData<'a>,
        triplets: Option<&'a Comparisons>,
    ) -> Result<Self> {
        let load = |triplets: &'a Comparisons| -> Result<_> {
            let mut passes = backend.comparisons(triplets, Workload::Diagonal { newton: false })?;
            // The smoothed hinge's slope is clamp(½ + u/2μ, 0, 1): a dual that moves from ½.
            passes.reset(0.5)?;
            Ok((passes, triplets.total_weight()))
        };
        let triplets = triplets.map(load).transpose()?;
        Ok(Self { data, rows, triplets, hinge: LossSums::default() })
    }

    /// Fills each evaluation's terms and each query's gradient.
    pub fn evaluate(
        &mut self,
        queries: &mut [Query],
        evaluations: &mut [Evaluation],
    ) -> Result<()> {
        self.rows.pass(RowPass::Forward, queries)?;
        let mut by_points = Vec::new();
        for (query, evaluation) in queries.iter_mut().zip(&mut *evaluations) {
            by_points.push(self.differentiate(query, evaluation));
        }
        self.rows.pass(RowPass::Backward, queries)?;
        for ((query, evaluation), by_point) in queries.iter_mut().zip(evaluations).zip(by_points) {
            add_scaled(&mut query.gradient, 1.0, &by_point);
            let scale = terms::reconstruction_scale(self.data, &evaluation.settings);
            evaluation.exact.reconstruction = Some(scale * query.totals.reconstruction);
            evaluation.smoothed.reconstruction = evaluation.exact.reconstruction;
            self.triplet(query, evaluation)?;
        }
        Ok(())
    }

    /// Takes the terms of the totals, and sets the gradient by them. Returns the terms' gradient with the totals
    /// fixed.
    fn differentiate(&self, query: &mut Query, evaluation: &mut Evaluation) -> Vec<f64> {
        let Query { packing, point, totals, totals_gradient, .. } = query;
        let Evaluation { settings, mu, .. } = *evaluation;
        let scope = &Scope { data: self.data, settings, mu, packing: *packing, point, totals };
        let mut by_point = vec![0.0; point.len()];
        totals_gradient.clear();
        let out = &mut Derivatives { by_totals: totals_gradient, by_point: &mut by_point };
        for &term in Term::ALL {
            if let Some(value) = (term.evaluate)(scope, term.weight(settings.weighted()), out) {
                *term.value_mut(&mut evaluation.smoothed) = Some(value.smoothed);
                *term.value_mut(&mut evaluation.exact) = Some(value.exact);
            }
        }
        by_point
    }

    /// The mean hinge under the shared alphas. Adds its weighted gradient.
    fn triplet(&mut self, query: &mut Query, evaluation: &mut Evaluation) -> Result<()> {
        let Some((passes, count)) = &mut self.triplets else { return Ok(()) };
        let (alphas, sums) = (query.packing.alphas(), &mut self.hinge);
        let rule = Rule::hinge((0.5 / evaluation.mu).min(1e30));
        passes.compare(Weighting::Diagonal(&query.point[alphas.clone()]), rule, sums)?;
        let weight = evaluation.settings.weighted().triplet_weight / *count;
        add_scaled(&mut query.gradient[alphas], weight, &sums.gradient);
        let smoothed = (sums.weighted - evaluation.mu * sums.moved) / *count;
        evaluation.smoothed.triplet = Some(smoothed);
        evaluation.exact.triplet = Some(sums.loss / *count);
        Ok(())
    }
}
