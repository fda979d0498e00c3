//! The passes over comparisons in f64, on all threads, with duals that the caller holds. Only these
//! may prove convergence: f32 sums alone can show a gap of 1e-4 where the true one is 2e-3.

mod projection;

use std::borrow::Cow;

use fearless_simd::{Simd, dispatch};
use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

pub(crate) use self::projection::{project, projected};
use super::cpu::prefetch;
use crate::data::Features;
use crate::optim::{add_scaled, dot, softplus};
use crate::problem::comparisons::{Comparisons, Loss, NewtonPass, NewtonSums, Rule, Weighting};
use crate::simd;

/// Rows of √h·z that join the curvature in one matrix product.
const BATCH: usize = 128;

/// Both sums are weighted.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Agreement {
    /// Σ of the loss.
    pub loss: f64,
    /// The comparisons whose near pair is strictly nearer.
    pub correct: f64,
}

/// A comparison's two squared distances. A pair has only the near one if it is similar, and else only
/// the far one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Measured {
    pub near: f64,
    pub far: f64,
    pub weight: f64,
    pub similar: Option<bool>,
}

/// Parts that do not depend on the thread count.
fn parts(count: usize) -> impl IndexedParallelIterator<Item = std::ops::Range<usize>> {
    let length = count.div_ceil(64).max(1024);
    (0..count).into_par_iter().step_by(length).map(move |start| start..count.min(start + length))
}

/// Asks for a later comparison's items, since many items lie outside the caches.
#[inline(always)]
fn fetch_ahead<S: Simd>(simd: S, data: &Comparisons, items: &Features, index: usize) {
    for &item in data.triplets.get(index + 8).into_iter().flatten() {
        prefetch(simd, bytemuck::cast_slice(items.dense_row(item as usize)));
    }
}

/// Sets `z` to (c − d)² − (a − b)² over the dense features.
#[inline(always)]
fn dense_z(items: &Features, [[a, b], [c, d]]: [[u32; 2]; 2], z: &mut [f64]) {
    let [a, b, c, d] = [a, b, c, d].map(|item| items.dense_row(item as usize));
    for ((((z, a), b), c), d) in z.iter_mut().zip(a).zip(b).zip(c).zip(d) {
        *z = (c - d) * (c - d) - (a - b) * (a - b);
    }
}

/// Visits the one-hot components of z as (feature, ±1).
#[inline(always)]
fn categorical_z(items: &Features, pairs: [[u32; 2]; 2], mut visit: impl FnMut(usize, f64)) {
    let shape = &items.shape;
    for (column, (offset, &levels)) in shape.offsets().zip(&shape.levels).enumerate() {
        let [near, far] =
            pairs.map(|pair| pair.map(|item| items.code_row(item as usize)[column] as usize));
        for (pair, sign) in [(far, 1.0), (near, -1.0)] {
            // Equal near and far categories cancel exactly, and must leave a tie a tie.
            if pair[0] != pair[1] && near != far {
                let seen = pair.into_iter().filter(|&code| code < levels);
                seen.for_each(|code| visit(offset + code, sign));
            }
        }
    }
}

/// z·w: the far pair's distance less the near pair's.
#[inline(always)]
fn lead(items: &Features, pairs: [[u32; 2]; 2], weights: &[f64], z: &mut [f64]) -> f64 {
    dense_z(items, pairs, z);
    let mut sides = [0.0; 2];
    categorical_z(items, pairs, |feature, sign| sides[usize::from(sign < 0.0)] += weights[feature]);
    dot(z, &weights[..z.len()]) + (sides[0] - sides[1])
}

/// One pair's squared distance.
#[inline(always)]
fn distance(items: &Features, pair @ [a, b]: [u32; 2], weights: &[f64]) -> f64 {
    let (a, b) = (items.dense_row(a as usize), items.dense_row(b as usize));
    let ((a_octets, a_rest), (b_octets, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let (of_octets, of_rest) = weights[..a.len()].as_chunks::<8>();
    let mut sums = [0.0; 8];
    for ((a, b), weights) in a_octets.iter().zip(b_octets).zip(of_octets) {
        for lane in 0..8 {
            sums[lane] += (a[lane] - b[lane]) * (a[lane] - b[lane]) * weights[lane];
        }
    }
    let rest = a_rest.iter().zip(b_rest).zip(of_rest).map(|((a, b), w)| (a - b) * (a - b) * w);
    let mut of_categories = 0.0;
    categorical_z(items, [[pair[0]; 2], pair], |feature, _| of_categories += weights[feature]);
    sums.iter().sum::<f64>() + rest.sum::<f64>() + of_categories
}

impl Weighting<'_> {
    /// Items and weights under which the distance is a weighted sum of squares.
    fn diagonalised(self, items: &Features) -> (Cow<'_, Features>, Vec<f64>) {
        match self {
            Self::Diagonal(weights) => (Cow::Borrowed(items), weights.to_vec()),
            Self::Projection(g) => (Cow::Owned(projected(items, g)), vec![1.0; g.nrows()]),
        }
    }
}

/// The distances of the comparisons at these places.
pub(crate) fn distances(
    data: &Comparisons,
    weighting: Weighting<'_>,
    places: impl Iterator<Item = usize>,
) -> Vec<Measured> {
    let (items, weights) = weighting.diagonalised(&data.items);
    distances_between(data, &items, &weights, places)
}

/// The same, with other `items` in place of the comparisons' own, under these feature weights.
pub(crate) fn distances_between(
    data: &Comparisons,
    items: &Features,
    weights: &[f64],
    places: impl Iterator<Item = usize>,
) -> Vec<Measured> {
    let places = Vec::from_iter(places);
    let mut all = vec![Measured { near: 0.0, far: 0.0, weight: 0.0, similar: None }; places.len()];
    let length = (1_usize << 18).div_ceil(items.shape.columns() + 16);
    all.par_chunks_mut(length).zip(places.par_chunks(length)).for_each(|(part, places)| {
        dispatch!(simd::level(), _simd => for (measured, &index) in part.iter_mut().zip(places) {
            let [near, far] = data.pairs(index);
            let (near, far) = (distance(items, near, weights), distance(items, far, weights));
            *measured = Measured { near, far, weight: data.weight(index), similar: data.similar(index) };
        });
    });
    all
}

/// The weighted mean squared distance within the compared pairs, of those that are finite.
pub(crate) fn mean_distance(measured: &[Measured]) -> f64 {
    let finite = || measured.iter().filter(|own| (own.near + own.far).is_finite());
    let sides = |own: &Measured| own.weight * if own.similar.is_some() { 1.0 } else { 2.0 };
    finite().map(|own| own.weight * (own.near + own.far)).sum::<f64>()
        / finite().map(sides).sum::<f64>()
}

/// That mean, or 1 if nothing can be divided by it.
pub(crate) fn distance_unit(measured: &[Measured]) -> f64 {
    Some(mean_distance(measured)).filter(|mean| mean.is_normal()).unwrap_or(1.0)
}

/// The loss that a pass under this rule sums, and how many comparisons are in order.
pub(crate) fn agreement(data: &Comparisons, weighting: Weighting<'_>, rule: Rule) -> Agreement {
    let (items, weights) = weighting.diagonalised(&data.items);
    let (items, weights) = (&*items, &*weights);
    let side = |pair @ [first, second]: [u32; 2]| {
        let cutoff = rule.cutoff.filter(|_| first == second);
        let distance = cutoff.unwrap_or_else(|| distance(items, pair, weights));
        match rule.loss {
            Loss::Student { freedom } => (freedom + 1.0) / 2.0 * (distance / freedom).ln_1p(),
            _ => distance,
        }
    };
    let score_part = |part| {
        let (mut score, mut z) = (Agreement::default(), vec![0.0; items.shape.dense]);
        dispatch!(simd::level(), simd => for index in part {
            fetch_ahead(simd, data, items, index);
            let (pairs, weight) = (data.pairs(index), data.weight(index));
            let lead = match rule.needs_both_distances() {
                true => side(pairs[1]) - side(pairs[0]),
                false => lead(items, pairs, weights, &mut z),
            };
            let u = rule.margin - lead;
            score.loss += weight * match rule.loss {
                Loss::Hinge { .. } => u.max(0.0),
                Loss::Logistic | Loss::Student { .. } => softplus(u),
            };
            score.correct += weight * f64::from(lead > 0.0);
        });
        score
    };
    let parts: Vec<Agreement> = parts(data.len()).map(score_part).collect();
    Agreement {
        loss: parts.iter().map(|part| part.loss).sum(),
        correct: parts.iter().map(|part| part.correct).sum(),
    }
}

/// Returns Σ weight · s, or if `of_entropy` Σ weight · entropy(s), and then the derivative of
/// Σ weight · s·u by the cut-off.
pub(crate) fn dual_sums(data: &Comparisons, duals: &[f32], of_entropy: bool) -> (f64, f64) {
    let surprise = |p: f64| if p > 0.0 { -p * p.ln() } else { 0.0 };
    let (mut gain, mut by_cutoff) = (0.0, 0.0);
    for (index, dual) in duals.iter().map(|&dual| f64::from(dual)).enumerate() {
        let weight = data.weight(index);
        gain += weight * if of_entropy { surprise(dual) + surprise(1.0 - dual) } else { dual };
        by_cutoff += weight * data.similar(index).map_or(0.0, |is| if is { -dual } else { dual });
    }
    (gain, by_cutoff)
}

/// Σ weight · s·z.
pub(crate) fn diagonal_support(data: &Comparisons, duals: &[f32]) -> Vec<f64> {
    let items = &data.items;
    let support_part = |part: std::ops::Range<usize>| {
        let (mut support, mut z) = (vec![0.0; data.features()], vec![0.0; items.shape.dense]);
        dispatch!(simd::level(), simd => for index in part.filter(|&index| duals[index] > 0.0) {
            fetch_ahead(simd, data, items, index);
            let (pairs, dual) = (data.pairs(index), data.weight(index) * f64::from(duals[index]));
            dense_z(items, pairs, &mut z);
            add_scaled(&mut support, dual, &z);
            categorical_z(items, pairs, |feature, sign| support[feature] += sign * dual);
        });
        support
    };
    let parts: Vec<_> = parts(data.len()).map(support_part).collect();
    let mut total = vec![0.0; data.features()];
    parts.iter().for_each(|part| add_scaled(&mut total, 1.0, part));
    total
}

/// Σ weight · s·((c − d)(c − d)ᵀ − (a − b)(a − b)ᵀ), gathered per item so that no comparison costs D².
pub(crate) fn matrix_support(data: &Comparisons, duals: &[f32]) -> Array2<f64> {
    let (x, width) = (data.items.expanded(), data.features());
    let row = |item: u32| &x.as_slice().expect("just made")[item as usize * width..][..width];
    let mut by_item = vec![0.0; x.len()];
    for index in (0..data.len()).filter(|&index| duals[index] > 0.0) {
        let [[a, b], [c, d]] = data.pairs(index);
        let dual = data.weight(index) * f64::from(duals[index]);
        for (item, from, to) in [(a, b, a), (b, a, b), (c, c, d), (d, d, c)] {
            let target = &mut by_item[item as usize * width..][..width];
            for ((target, from), to) in target.iter_mut().zip(row(from)).zip(row(to)) {
                *target += dual * (from - to);
            }
        }
    }
    x.t().dot(&Array2::from_shape_vec(x.dim(), by_item).expect("sized to match"))
}

/// A Newton pass that moves `duals` in place. A comparison that would add less than `floor` to the
/// curvature's trace is left out of it, which keeps the pass cheap when few lie near their margin.
pub(crate) fn newton(
    data: &Comparisons,
    pass: NewtonPass<'_>,
    duals: &mut [f64],
    floor: f64,
) -> NewtonSums {
    // Parts are few, because each has its own matrix.
    let length = duals.len().div_ceil(32).max(2048);
    let sum_part = |(part, duals): (usize, &mut [f64])| {
        let first = part * length;
        dispatch!(simd::level(), _simd => newton_part(data, first, duals, pass, floor))
    };
    let parts: Vec<NewtonSums> = duals.par_chunks_mut(length).enumerate().map(sum_part).collect();
    let mut total = NewtonSums::zeros(data.features());
    for part in parts {
        total.hinge += part.hinge;
        total.duals += part.duals;
        total.smoothing += part.smoothing;
        add_scaled(&mut total.dual_support, 1.0, &part.dual_support);
        add_scaled(&mut total.smooth_support, 1.0, &part.smooth_support);
        total.curvature += &part.curvature;
    }
    total
}

#[inline(always)]
fn newton_part(
    data: &Comparisons,
    first: usize,
    duals: &mut [f64],
    pass: NewtonPass<'_>,
    floor: f64,
) -> NewtonSums {
    let (items, features) = (&data.items, data.features());
    let mut sums = NewtonSums::zeros(features);
    let (mut z, mut scaled_rows) = (vec![0.0; features], Vec::with_capacity(BATCH * features));
    for (index, dual) in (first..).zip(duals) {
        let (pairs, weight) = (data.pairs(index), data.weight(index));
        dense_z(items, pairs, &mut z);
        z[items.shape.dense..].fill(0.0);
        categorical_z(items, pairs, |feature, sign| z[feature] += sign);
        let u = 1.0 - dot(&z, pass.weights);
        let mut y = 2.0 * *dual - 1.0;
        if let Some((step, last_mu)) = pass.last {
            let change = dot(&z, step);
            let (p, h) = smoothed(u + change, last_mu, y);
            y = (p - h * change).clamp(-1.0, 1.0);
        }
        let (p, h) = smoothed(u, pass.mu, y);
        *dual = (1.0 + y) / 2.0;
        sums.hinge += weight * u.max(0.0);
        sums.duals += weight * *dual;
        sums.smoothing += weight * (u.abs() - p * u) / 2.0;
        add_scaled(&mut sums.dual_support, weight * *dual, &z);
        add_scaled(&mut sums.smooth_support, weight * (1.0 + p) / 2.0, &z);
        if weight * h * dot(&z, &z) > floor {
            let root = (weight * h).sqrt();
            scaled_rows.extend(z.iter().map(|z| root * z));
            if scaled_rows.len() == BATCH * features {
                add_squares(&mut sums.curvature, &mut scaled_rows);
            }
        }
    }
    add_squares(&mut sums.curvature, &mut scaled_rows);
    sums
}

#[inline(always)]
fn smoothed(u: f64, mu: f64, y: f64) -> (f64, f64) {
    let inverse = 1.0 / (u * u + mu * mu).sqrt();
    (u * inverse, (1.0 - y * u * inverse) * inverse)
}

/// Adds the outer product of each of `rows` with itself, and empties them.
fn add_squares(curvature: &mut Array2<f64>, rows: &mut Vec<f64>) {
    let features = curvature.nrows();
    let shape = (rows.len() / features, features);
    let matrix = ArrayView2::from_shape(shape, rows).expect("complete rows");
    general_mat_mul(1.0, &matrix.t(), &matrix, 1.0, curvature);
    rows.clear();
}
