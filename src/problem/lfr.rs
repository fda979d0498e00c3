//! The rows of a fair-representation fit, and what a backend computes from them.

use std::ops::Range;

use rayon::prelude::*;

use super::variant::{Alphas, Mode, Variant};
use crate::data::{FeatureSource, Shape};

/// Keeps the Euclidean distance differentiable where a prototype sits on a row.
pub(crate) const ROOT_EPSILON: f64 = 1e-4;
/// The width of the sigmoid that stands in for the decision at 0.5.
pub(crate) const DECISION_WIDTH: f64 = 0.05;
/// Prototype scores stay this far from 0 and 1.
pub(crate) const SCORE_MARGIN: f64 = 1e-4;

/// How many rows to encode at a time, so that a block of wide rows stays small.
pub(crate) fn block_rows(cells_per_row: usize) -> usize {
    ((1 << 17) / cells_per_row.max(1)).clamp(16, 2048)
}

/// The training rows, sorted by group.
pub(crate) struct LfrData<'a> {
    pub source: &'a dyn FeatureSource,
    pub shape: Shape,
    /// Row numbers in `source`: all of the first group, then all of the second, and so on.
    pub rows: Vec<u32>,
    /// Each group's range of `rows`. None is empty.
    pub groups: Vec<Range<usize>>,
    /// 0 or 1 by row number in `source`.
    pub labels: Option<&'a [u8]>,
    /// x̄, one value per feature.
    pub mean: Vec<f64>,
    /// Σ‖x − x̄‖².
    pub spread: f64,
}

impl<'a> LfrData<'a> {
    /// `group_of` is indexed by row number, and every group below `group_count` occurs in `rows`.
    pub fn new(
        source: &'a dyn FeatureSource,
        rows: &[u32],
        group_of: &[u16],
        group_count: usize,
        labels: Option<&'a [u8]>,
    ) -> Self {
        let mut sizes = vec![0; group_count];
        for &row in rows {
            sizes[usize::from(group_of[row as usize])] += 1;
        }
        let mut groups = Vec::new();
        let mut start = 0;
        for size in sizes {
            groups.push(start..start);
            start += size;
        }
        let mut sorted = vec![0; rows.len()];
        for &row in rows {
            let group = &mut groups[usize::from(group_of[row as usize])];
            sorted[group.end] = row;
            group.end += 1;
        }
        let (mean, spread) = mean_and_spread(source, rows);
        Self { source, shape: source.shape(), rows: sorted, groups, labels, mean, spread }
    }

    pub fn label(&self, row: u32) -> u8 {
        self.labels.map_or(0, |labels| labels[row as usize])
    }

    /// How many sets of alphas a model of this variant learns.
    pub fn alpha_rows(&self, variant: Variant) -> usize {
        match variant.alphas {
            Alphas::Shared => 1,
            Alphas::PerGroup => self.groups.len(),
            Alphas::Fixed => 0,
        }
    }

    pub fn layout(&self, variant: Variant, prototypes: usize) -> Layout {
        Layout { prototypes, features: self.shape.width(), alpha_rows: self.alpha_rows(variant) }
    }
}

fn mean_and_spread(source: &dyn FeatureSource, rows: &[u32]) -> (Vec<f64>, f64) {
    let shape = source.shape();
    // Sums are taken about the first row, so a large offset does not cancel the variance.
    let mut origin = source.encode(&rows[..1]).dense;
    origin.resize(shape.width(), 0.0);
    let block = block_rows(shape.dense + shape.levels.len());
    let part_rows = rows.len().div_ceil(64).next_multiple_of(block);
    let parts: Vec<(Vec<f64>, f64)> = (rows.par_chunks(part_rows))
        .map(|part| {
            let (mut sums, mut squares) = (vec![0.0; origin.len()], 0.0);
            for features in part.chunks(block).map(|rows| source.encode(rows)) {
                for row in 0..features.rows {
                    features.entries(row).for_each(|(feature, value)| {
                        let shifted = value - origin[feature];
                        sums[feature] += shifted;
                        squares += shifted * shifted;
                    });
                }
            }
            (sums, squares)
        })
        .collect();
    let count = rows.len() as f64;
    let mut spread: f64 = parts.iter().map(|part| part.1).sum();
    let mut mean = origin;
    for (feature, mean) in mean.iter_mut().enumerate() {
        let shift = parts.iter().map(|part| part.0[feature]).sum::<f64>() / count;
        *mean += shift;
        spread -= count * shift * shift;
    }
    (mean, spread.max(0.0))
}

/// Where each parameter sits in a flat vector: prototypes (K×D), scores (K), alphas (rows×D).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub prototypes: usize,
    pub features: usize,
    /// 0 when the alphas are fixed.
    pub alpha_rows: usize,
}

impl Layout {
    pub fn len(self) -> usize {
        self.alphas().end
    }

    pub fn prototype(self, k: usize) -> Range<usize> {
        k * self.features..(k + 1) * self.features
    }

    pub fn scores(self) -> Range<usize> {
        let start = self.prototypes * self.features;
        start..start + self.prototypes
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

/// The sums over rows that the objective is a function of.
#[derive(Clone, Debug)]
pub(crate) struct RowSums {
    /// Σ M by group, groups × K.
    pub memberships: Vec<f64>,
    /// Σ sigmoid((p − 0.5) / width) by group.
    pub decisions: Vec<f64>,
    /// Σ of the prediction loss.
    pub loss: f64,
    /// Σ‖x − x̂‖².
    pub reconstruction: f64,
}

impl RowSums {
    pub fn clear(&mut self) {
        self.memberships.fill(0.0);
        self.decisions.fill(0.0);
        (self.loss, self.reconstruction) = (0.0, 0.0);
    }
}

/// One model's question to a backend, and the answer. It is reused between evaluations.
#[derive(Clone, Debug)]
pub(crate) struct Query {
    pub layout: Layout,
    pub point: Vec<f64>,
    /// From the forward pass, except `reconstruction`, which comes from the backward pass.
    pub sums: RowSums,
    /// The objective's derivative with respect to each of `sums`; set between the passes.
    pub pulls: RowSums,
    /// From the backward pass: the gradient of `pulls · sums`.
    pub gradient: Vec<f64>,
}

impl Query {
    pub fn new(layout: Layout, groups: usize) -> Self {
        let sums = RowSums {
            memberships: vec![0.0; groups * layout.prototypes],
            decisions: vec![0.0; groups],
            loss: 0.0,
            reconstruction: 0.0,
        };
        let point = vec![0.0; layout.len()];
        Self { layout, gradient: point.clone(), point, pulls: sums.clone(), sums }
    }
}

/// What a prototype with this score adds to a row's outcome, for labels 0 and 1, and the two
/// derivatives. A `soft` row's loss is −ln of its membership-weighted outcome; a `code` row's loss
/// is that outcome itself.
pub(crate) fn outcomes(mode: Mode, score: f64) -> ([f64; 2], [f64; 2]) {
    match mode {
        Mode::Soft => ([1.0 - score, score], [-1.0, 1.0]),
        Mode::Code => ([-(1.0 - score).ln(), -score.ln()], [1.0 / (1.0 - score), -1.0 / score]),
    }
}
