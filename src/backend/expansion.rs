//! The host's half of the fast LFR backends.
//!
//! With ‖x − v‖² = ‖x‖² − 2x·v + ‖v‖², all that a kernel needs of the parameters is linear in a
//! row's inputs, and all that the gradient needs of the rows is a few sums of products. This module
//! turns parameters into those *constants*, and those *moments* into a gradient.

use rayon::prelude::*;

use super::aligned::Aligned;
use super::tiles::{Inputs, Tiles};
use crate::problem::lfr::{Layout, LfrData, Query, outcomes};
use crate::problem::variant::{Distance, Variant};

/// Per-row values that come before the memberships in the kernels' planes: the loss's pull under
/// label 0 and under label 1, the decision's pull, and the sum of the row's slopes.
pub(crate) const ROW_PLANES: usize = 4;

/// Offsets into one model's constants and moments. All are multiples of 4.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Offsets {
    pub prototypes: usize,
    /// K rounded up to 4. A table row holds this many logits, then this many terms of the
    /// reconstruction's slope; a row of moments holds Σ input·M, then Σ input·slope.
    pub half: usize,
    /// `2 * half`.
    pub stride: usize,
    /// One per set of alphas.
    pub tables: usize,
    /// A row per input, then one value per dense feature: its alpha among the constants, and
    /// Σ x²·(sum of slopes) among the moments.
    pub table_len: usize,
    /// Where those per-feature values start within a table.
    pub per_feature: usize,
    /// Constants: 2·VVᵀ, K rows of `half`. Moments: Σ (row planes, M)·M, rows of `stride`.
    pub gram: usize,
    /// Constants: three rows of `half` with the scores and the outcomes for labels 0 and 1.
    pub scores: usize,
    /// Constants: per group, `half` pulls on the memberships, then those on the decision, the loss
    /// and the reconstruction.
    pub pulls: usize,
    pub constants_len: usize,
    pub moments_len: usize,
}

impl Offsets {
    pub fn new(inputs: &Inputs, layout: Layout, groups: usize) -> Self {
        let half = layout.prototypes.next_multiple_of(4);
        let stride = 2 * half;
        let tables = layout.alpha_rows.max(1);
        let per_feature = inputs.len() * stride;
        let table_len = per_feature + inputs.dense.next_multiple_of(8);
        let gram = tables * table_len;
        let scores = gram + layout.prototypes * half;
        let pulls = scores + 3 * half;
        Self {
            prototypes: layout.prototypes,
            half,
            stride,
            tables,
            table_len,
            per_feature,
            gram,
            scores,
            pulls,
            constants_len: pulls + groups * (half + 4),
            moments_len: gram + (ROW_PLANES + layout.prototypes) * stride,
        }
    }

    /// The length of one group's forward sums (memberships, decision, loss), and of its pulls.
    pub fn group_len(&self) -> usize {
        self.half + 4
    }

    /// Where the table for `group` starts.
    pub fn table(&self, group: usize) -> usize {
        if self.tables > 1 { group * self.table_len } else { 0 }
    }
}

/// What is fixed for a whole fit.
pub(crate) struct Expander {
    pub tiles: Tiles,
    pub variant: Variant,
    /// What was taken off each feature: its mean if it is dense, else 0.
    centre: Vec<f64>,
    /// Σ‖x − centre‖².
    norms: f64,
}

/// One model's buffers, reused between evaluations.
#[derive(Default)]
pub(crate) struct Expansion {
    pub constants: Aligned,
    /// What the running pass adds its sums to.
    pub totals: Vec<f64>,
    /// The centred prototypes, features × K.
    centred: Vec<f64>,
    gram: Vec<f64>,
    row: Vec<f64>,
    bias: Vec<f64>,
    /// False if f32 could overflow; `max` would hide the NaNs that follow.
    in_range: bool,
}

impl Expander {
    pub fn new(data: &LfrData<'_>, variant: Variant) -> Self {
        let mut centre = data.mean.clone();
        let one_hot = &mut centre[data.shape.dense..];
        let uncentred = data.rows.len() as f64 * one_hot.iter().map(|m| m * m).sum::<f64>();
        one_hot.fill(0.0);
        Self { tiles: Tiles::for_lfr(data), variant, centre, norms: data.spread + uncentred }
    }

    pub fn offsets(&self, layout: Layout) -> Offsets {
        Offsets::new(&self.tiles.inputs, layout, self.tiles.groups.len())
    }

    pub fn euclidean(&self) -> bool {
        self.variant.distance == Distance::Euclidean
    }

    /// Turns each query's point into constants.
    pub fn before_forward(&self, models: &mut Vec<Expansion>, queries: &[Query]) {
        models.resize_with(queries.len(), Expansion::default);
        models.par_iter_mut().zip(queries).for_each(|(out, query)| self.begin_forward(query, out));
    }

    pub fn after_forward(&self, models: &[Expansion], queries: &mut [Query]) {
        models.iter().zip(queries).for_each(|(model, query)| self.end_forward(model, query));
    }

    /// Adds each query's pulls to its constants.
    pub fn before_backward(&self, models: &mut [Expansion], queries: &[Query]) {
        models.iter_mut().zip(queries).for_each(|(out, query)| self.begin_backward(query, out));
    }

    /// Turns each model's moments into its gradient.
    pub fn after_backward(&self, models: &[Expansion], queries: &mut [Query]) {
        models.par_iter().zip(queries).for_each(|(model, query)| self.end_backward(model, query));
    }

    fn begin_forward(&self, query: &Query, out: &mut Expansion) {
        let (layout, point) = (query.layout, query.point.as_slice());
        let (at, k, inputs) = (self.offsets(layout), layout.prototypes, &self.tiles.inputs);
        out.constants.reset(at.constants_len);
        refill(&mut out.totals, self.tiles.groups.len() * at.group_len());
        refill(&mut out.gram, k * k);
        refill(&mut out.row, k);
        out.centred.clear();
        for (feature, centre) in self.centre.iter().enumerate() {
            out.centred.extend((0..k).map(|j| point[j * layout.features + feature] - centre));
        }

        let constants = &mut *out.constants;
        // A softmax ignores what all prototypes share, and f32 is more exact without it.
        let shift_logits = !self.euclidean();
        for (alpha_row, table) in constants[..at.gram].chunks_exact_mut(at.table_len).enumerate() {
            refill(&mut out.bias, k);
            for (feature, v) in out.centred.chunks_exact(k).enumerate() {
                let alpha = layout.alpha(point, alpha_row, feature);
                let dense = feature < inputs.dense;
                // A one-hot feature is its own square, so its part of ‖x‖² goes in the table.
                let own_square = if dense { 0.0 } else { alpha };
                for ((logit, bias), v) in out.row.iter_mut().zip(&mut out.bias).zip(v) {
                    *logit = 2.0 * alpha * v - own_square;
                    *bias -= alpha * v * v;
                }
                let target = &mut table[inputs.of_feature[feature] * at.stride..];
                store(target, &out.row, 1.0, shift_logits);
                store(&mut target[at.half..], v, -2.0, true);
                if dense {
                    table[at.per_feature + feature] = alpha as f32;
                }
            }
            store(&mut table[inputs.dense * at.stride..], &out.bias, 1.0, shift_logits);
        }
        for v in out.centred.chunks_exact(k) {
            for (row, scale) in out.gram.chunks_exact_mut(k).zip(v) {
                row.iter_mut().zip(v).for_each(|(sum, v)| *sum += scale * v);
            }
        }
        for (j, row) in out.gram.chunks_exact(k).enumerate() {
            store(&mut constants[at.gram + j * at.half..], row, 2.0, true);
        }
        for (j, &score) in point[layout.scores()].iter().enumerate() {
            let [negative, positive] = outcomes(self.variant.mode, score).0;
            for (row, value) in [score, negative, positive].into_iter().enumerate() {
                constants[at.scores + row * at.half + j] = value as f32;
            }
        }
        let reach = self.tiles.largest.powi(if self.euclidean() { 2 } else { 1 });
        let ceiling = (1e37 / (reach * inputs.len() as f64)) as f32;
        out.in_range = constants.iter().fold(true, |fine, value| fine & (value.abs() < ceiling));
    }

    fn end_forward(&self, expansion: &Expansion, query: &mut Query) {
        let at = self.offsets(query.layout);
        let sums = &mut query.sums;
        sums.loss = if expansion.in_range { 0.0 } else { f64::NAN };
        for (group, totals) in expansion.totals.chunks_exact(at.group_len()).enumerate() {
            let memberships = &mut sums.memberships[group * at.prototypes..][..at.prototypes];
            memberships.copy_from_slice(&totals[..at.prototypes]);
            sums.decisions[group] = totals[at.half];
            sums.loss += totals[at.half + 1];
        }
    }

    fn begin_backward(&self, query: &Query, out: &mut Expansion) {
        let (at, pulls) = (self.offsets(query.layout), &query.pulls);
        refill(&mut out.totals, at.moments_len);
        let targets = out.constants[at.pulls..].chunks_exact_mut(at.group_len());
        for (group, target) in targets.enumerate() {
            store(target, &pulls.memberships[group * at.prototypes..][..at.prototypes], 1.0, true);
            let scalars = [pulls.decisions[group], pulls.loss, pulls.reconstruction];
            store(&mut target[at.half..], &scalars, 1.0, false);
        }
    }

    fn end_backward(&self, expansion: &Expansion, query: &mut Query) {
        let Query { layout, point, sums, pulls, gradient } = query;
        let (at, k, inputs) = (self.offsets(*layout), layout.prototypes, &self.tiles.inputs);
        let (tables, products) = expansion.totals.split_at(at.gram);
        // Only the upper triangle of MᵀM is summed.
        let overlap = |a: usize, b: usize| products[(ROW_PLANES + a.min(b)) * at.stride + a.max(b)];
        let pull = 2.0 * pulls.reconstruction;
        gradient.fill(0.0);
        sums.reconstruction = if expansion.in_range { self.norms } else { f64::NAN };

        for (alpha_row, table) in tables.chunks_exact(at.table_len).enumerate() {
            let slope_sums = &table[inputs.dense * at.stride + at.half..][..k];
            for (feature, v) in expansion.centred.chunks_exact(k).enumerate() {
                let alpha = layout.alpha(point, alpha_row, feature);
                let row = &table[inputs.of_feature[feature] * at.stride..];
                let (by_membership, by_slope) = (&row[..k], &row[at.half..][..k]);
                // A row's slopes add up to 0 under the squared distance.
                let mut alpha_gradient = match (self.euclidean(), feature < inputs.dense) {
                    (false, _) => 0.0,
                    (true, true) => -table[at.per_feature + feature],
                    (true, false) => -by_slope.iter().sum::<f64>(),
                };
                for j in 0..k {
                    let towards_rows = by_slope[j] - v[j] * slope_sums[j];
                    gradient[j * layout.features + feature] +=
                        2.0 * alpha * towards_rows - pull * by_membership[j];
                    alpha_gradient += v[j] * (by_slope[j] + towards_rows);
                    sums.reconstruction -= 2.0 * v[j] * by_membership[j];
                }
                if let Some(index) = layout.alpha_index(alpha_row, feature) {
                    gradient[index] = alpha_gradient;
                }
            }
        }
        for j in 0..k {
            for other in 0..k {
                let shared = overlap(j, other);
                sums.reconstruction += shared * expansion.gram[j * k + other];
                let v = point[layout.prototype(other)].iter().zip(&self.centre);
                for (gradient, (v, centre)) in gradient[layout.prototype(j)].iter_mut().zip(v) {
                    *gradient += pull * shared * (v - centre);
                }
            }
            let index = layout.scores().start + j;
            let [negative, positive] = outcomes(self.variant.mode, point[index]).1;
            let by_plane = |plane: usize| products[plane * at.stride + j];
            gradient[index] = negative * by_plane(0) + positive * by_plane(1) + by_plane(2);
        }
        if sums.reconstruction < 0.0 {
            sums.reconstruction = 0.0;
        }
    }
}

fn refill(values: &mut Vec<f64>, len: usize) {
    values.clear();
    values.resize(len, 0.0);
}

/// Writes `scale * values` as f32, less their mean if `shift` is set.
fn store(target: &mut [f32], values: &[f64], scale: f64, shift: bool) {
    let mean = if shift { values.iter().sum::<f64>() / values.len() as f64 } else { 0.0 };
    for (target, value) in target.iter_mut().zip(values) {
        *target = (scale * (value - mean)) as f32;
    }
}
