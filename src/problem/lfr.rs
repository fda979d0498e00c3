//! The rows of a fair-representation fit, and what a backend computes from them.

use std::ops::Range;

use rayon::prelude::*;

use super::strata::{RowRoles, Stratum};
use super::totals::Totals;
use super::variant::Distance;
use crate::data::{FeatureSource, Shape};

/// Keeps the Euclidean distance differentiable where a prototype sits on a row.
pub(crate) const ROOT_EPSILON: f64 = 1e-4;
/// The width of the sigmoid that stands in for the decision.
pub(crate) const DECISION_WIDTH: f64 = 0.05;
/// Prototype scores stay this far from 0 and 1.
pub(crate) const SCORE_MARGIN: f64 = 1e-4;

/// How many rows to encode at a time, so that a block of wide rows stays small.
pub(crate) fn block_rows(cells_per_row: usize) -> usize {
    ((1 << 17) / cells_per_row.max(1)).clamp(16, 2048)
}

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
        let (sorted, strata) = roles.sort(rows);
        let weight = strata.iter().map(|stratum| stratum.weight).sum();
        let (mean, spread) = mean_and_spread(source, rows, roles, weight);
        let unmeasured = vec![false; strata.len()];
        Self {
            source,
            shape: source.shape(),
            roles,
            rows: sorted,
            strata,
            unmeasured,
            weight,
            mean,
            spread,
        }
    }

    /// One in so many of the rows, to time an evaluation on. The mean and the spread stay.
    pub fn thinned(&self, thinning: usize) -> Self {
        let rows: Vec<u32> = self.rows.iter().copied().step_by(thinning).collect();
        let (rows, strata) = self.roles.sort(&rows);
        let weight = strata.iter().map(|stratum| stratum.weight).sum();
        Self {
            rows,
            strata,
            unmeasured: self.unmeasured.clone(),
            weight,
            shape: self.shape.clone(),
            mean: self.mean.clone(),
            ..*self
        }
    }
}

fn mean_and_spread(
    source: &dyn FeatureSource,
    rows: &[u32],
    roles: RowRoles<'_>,
    total: f64,
) -> (Vec<f64>, f64) {
    let shape = source.shape();
    // Sums are taken about the first row, so a large offset does not cancel the variance.
    let mut origin = source.encode(&rows[..1]).dense;
    origin.resize(shape.width(), 0.0);
    let block = block_rows(shape.dense + shape.levels.len());
    let part_rows = rows.len().div_ceil(64).next_multiple_of(block);
    let parts: Vec<(Vec<f64>, f64)> = (rows.par_chunks(part_rows))
        .map(|part| {
            let (mut sums, mut squares) = (vec![0.0; origin.len()], 0.0);
            for rows in part.chunks(block) {
                let features = source.encode(rows);
                for (index, &row) in rows.iter().enumerate() {
                    let weight = roles.weight(row);
                    features.entries(index).for_each(|(feature, value)| {
                        let shifted = value - origin[feature];
                        sums[feature] += weight * shifted;
                        squares += weight * shifted * shifted;
                    });
                }
            }
            (sums, squares)
        })
        .collect();
    let mut spread: f64 = parts.iter().map(|part| part.1).sum();
    let mut mean = origin;
    for (feature, mean) in mean.iter_mut().enumerate() {
        let shift = parts.iter().map(|part| part.0[feature]).sum::<f64>() / total;
        *mean += shift;
        spread -= total * shift * shift;
    }
    (mean, spread.max(0.0))
}

/// Where each parameter sits in a flat vector: prototypes (K×D), scores, alphas (rows×D).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Packing {
    pub prototypes: usize,
    pub features: usize,
    /// The first so many features, which are dense, are not in the squared distance. A prototype holds
    /// a price for each, and its distance grows by price × feature. They are rebuilt as their mean.
    pub priced: usize,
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
#[derive(Clone, Debug)]
pub(crate) struct Query {
    pub packing: Packing,
    pub distance: Distance,
    /// The score from which a decision is positive.
    pub threshold: f64,
    pub point: Vec<f64>,
    /// From the forward pass or a count. The reconstruction comes from the backward pass, which
    /// has its sums anyway; it is linear in the objective, so no pull waits for it.
    pub totals: Totals,
    /// The objective's derivative by each of `totals`; set between the passes.
    pub pulls: Totals,
    /// From the backward pass: the gradient of `pulls · totals`. That of other rows adds to it.
    pub gradient: Vec<f64>,
}

impl Query {
    pub fn new(packing: Packing, distance: Distance, threshold: f64, strata: usize) -> Self {
        let (totals, point) = (Totals::zeros(strata, packing.prototypes), vec![0.0; packing.len()]);
        let (pulls, gradient) = (totals.clone(), point.clone());
        Self { packing, distance, threshold, point, totals, pulls, gradient }
    }
}

/// What a backend is asked of the rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RowPass {
    /// Fills the totals, except the reconstruction.
    Forward,
    /// Fills the gradient and the reconstruction. It follows `Forward` on the same queries.
    Backward,
    /// Fills the totals with hard counts. A row's code is the first of its nearest prototypes.
    Count,
}
