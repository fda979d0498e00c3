//! The rows of a fair-representation fit, and what a backend computes from them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::moments::Moments;
use super::strata::{RowRoles, Rows, Stratum};
use super::totals::Totals;
use super::variant::Distance;
use crate::data::{FeatureSource, Shape};

/// Keeps the Euclidean distance differentiable where a prototype sits on a row.
pub(crate) const ROOT_EPSILON: f64 = 1e-4;
/// The width of the sigmoid that stands in for the decision.
pub(crate) const DECISION_WIDTH: f64 = 0.05;
/// Prototype scores stay this far from 0 and 1.
pub(crate) const SCORE_MARGIN: f64 = 1e-4;

/// The training rows, sorted by stratum.
pub(crate) struct LfrData<'a> {
    pub source: &'a dyn FeatureSource,
    pub shape: Shape,
    pub roles: RowRoles<'a>,
    /// Row numbers in `source`: all of the first stratum, then all of the second, and so on.
    pub rows: Vec<u32>,
    pub strata: Vec<Stratum>,
    /// By stratum, whether the terms that compare groups pass it over.
    pub unmeasured: Vec<bool>,
    /// Σ weight.
    pub weight: f64,
    /// x̄, one value per feature.
    pub mean: Vec<f64>,
    /// Σ weight · ‖x − x̄‖².
    pub spread: f64,
}

impl<'a> LfrData<'a> {
    pub fn new(source: &'a dyn FeatureSource, rows: &[u32], roles: RowRoles<'a>) -> Self {
        let Moments { mean, spread, .. } = Moments::of(Rows { source, roles, rows });
        Self { spread, ..Self::sorted(source, rows, roles, mean) }
    }

    /// Rows for a backend alone, which needs only some centre near their mean and no spread.
    pub fn about(Rows { source, roles, rows }: Rows<'a>, centre: &[f64]) -> Self {
        Self::sorted(source, rows, roles, centre.to_vec())
    }

    /// One in so many of the rows, to time an evaluation on. The mean and the spread stay.
    pub fn thinned(&self, thinning: usize) -> Self {
        let rows: Vec<u32> = self.rows.iter().copied().step_by(thinning).collect();
        let thinned = Self::sorted(self.source, &rows, self.roles, self.mean.clone());
        Self { unmeasured: self.unmeasured.clone(), spread: self.spread, ..thinned }
    }

    /// The strata that have a label: each one's place and class.
    pub fn labelled(&self) -> impl Iterator<Item = (usize, usize)> {
        self.strata.iter().enumerate().filter_map(|(at, stratum)| Some((at, stratum.class?)))
    }

    pub fn labelled_weight(&self) -> f64 {
        self.labelled().map(|(at, _)| self.strata[at].weight).sum()
    }

    fn sorted(
        source: &'a dyn FeatureSource,
        rows: &[u32],
        roles: RowRoles<'a>,
        mean: Vec<f64>,
    ) -> Self {
        let (rows, strata) = roles.sort(rows);
        let (shape, unmeasured) = (source.shape(), vec![false; strata.len()]);
        let weight = strata.iter().map(|stratum| stratum.weight).sum();
        Self { source, shape, roles, rows, strata, unmeasured, weight, mean, spread: 0.0 }
    }
}

/// Where each parameter sits in a flat vector: prototypes (K×D), scores, alphas (rows×D).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Packing {
    pub prototypes: usize,
    pub features: usize,
    /// The first so many features, which are dense, enter a distance linearly: a prototype has a
    /// coefficient for each, and adds coefficient × feature. They are rebuilt as their mean.
    pub linear_features: usize,
    /// `None` for one score a prototype. With a logit for each of so many classes, the scores are
    /// the host's business alone, and a backend takes every one as ½.
    pub classes: Option<usize>,
    /// 0 when the alphas are fixed.
    pub alpha_rows: usize,
}

impl Packing {
    pub fn len(self) -> usize {
        self.alphas().end
    }

    pub fn prototype(self, k: usize) -> Range<usize> {
        k * self.features..(k + 1) * self.features
    }

    pub fn scores(self) -> Range<usize> {
        let start = self.prototypes * self.features;
        start..start + self.prototypes * self.classes.unwrap_or(1)
    }

    /// The score that a backend blends into p.
    pub fn score(self, point: &[f64], k: usize) -> f64 {
        self.score_index(k).map_or(0.5, |index| point[index])
    }

    pub fn score_index(self, k: usize) -> Option<usize> {
        self.classes.is_none().then(|| self.scores().start + k)
    }

    pub fn alphas(self) -> Range<usize> {
        let start = self.scores().end;
        start..start + self.alpha_rows * self.features
    }

    /// Which set of alphas the rows of `group` use.
    pub fn alpha_row(self, group: usize) -> usize {
        if self.alpha_rows > 1 { group } else { 0 }
    }

    /// The index of one alpha, or `None` when alphas are fixed at 1.
    pub fn alpha_index(self, row: usize, feature: usize) -> Option<usize> {
        (self.alpha_rows > 0).then(|| self.alphas().start + row * self.features + feature)
    }

    pub fn alpha(self, point: &[f64], row: usize, feature: usize) -> f64 {
        self.alpha_index(row, feature).map_or(1.0, |index| point[index])
    }
}

/// One model's question to a backend, and the answer. It is reused between evaluations.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Query {
    pub packing: Packing,
    pub distance: Distance,
    /// The score from which a decision is positive.
    pub threshold: f64,
    pub point: Vec<f64>,
    /// From the forward pass or a count. The reconstruction comes from the backward pass, which
    /// has its sums anyway; it is linear in the objective, so no derivative depends on it.
    pub totals: Totals,
    /// The objective's derivative by each of `totals`; set between the passes.
    pub totals_gradient: Totals,
    /// From the backward pass: the gradient of `totals_gradient · totals`. That of other rows adds to it.
    pub gradient: Vec<f64>,
}

impl Query {
    pub fn new(packing: Packing, distance: Distance, threshold: f64, strata: usize) -> Self {
        let (totals, point) = (Totals::zeros(strata, packing.prototypes), vec![0.0; packing.len()]);
        let (totals_gradient, gradient) = (totals.clone(), point.clone());
        Self { packing, distance, threshold, point, totals, totals_gradient, gradient }
    }
}

/// What a backend is asked of the rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum RowPass {
    /// Fills the totals, except the reconstruction.
    Forward,
    /// Fills the gradient and the reconstruction. It follows `Forward` on the same queries.
    Backward,
    /// Fills the totals with hard counts. A row's code is the first of its nearest prototypes.
    Count,
}
