//! The objective and its lower bound in f64, apart from any backend. Only these may prove
//! convergence: f32 sums alone can show a gap of 1e-4 where the true one is 2e-3.

use fearless_simd::{Level, dispatch};
use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use crate::data::Features;
use crate::optim::{add_scaled, dot};
use crate::problem::triplets::{TripletData, Weighting};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Score {
    /// Σ max(u, 0).
    pub hinge: f64,
    /// Triplets whose near item is strictly nearer.
    pub correct: usize,
}

/// A part length that does not depend on the thread count.
fn part_len(count: usize) -> usize {
    count.div_ceil(64).max(1024)
}

/// Each row times Gᵀ. A row's result does not depend on the other rows.
pub(crate) fn project(features: &Features, g: ArrayView2<'_, f64>) -> Array2<f64> {
    let (rank, dense) = (g.nrows(), features.shape.dense);
    let by_feature: Vec<f64> = g.t().iter().take(dense * rank).copied().collect();
    let mut points = Array2::zeros((features.rows, rank));
    for (row, mut point) in points.rows_mut().into_iter().enumerate() {
        for feature in features.hot(row) {
            point += &g.column(feature);
        }
        let point = point.as_slice_mut().expect("rows are contiguous");
        for (&x, column) in features.dense_row(row).iter().zip(by_feature.chunks_exact(rank)) {
            add_scaled(point, x, column);
        }
    }
    points
}

/// Sets `z` to (xᵢ−xₖ)² − (xᵢ−xⱼ)² over the dense features.
#[inline(always)]
pub(super) fn dense_z(items: &Features, triplet: [u32; 3], z: &mut [f64]) {
    let [anchor, near, far] = triplet.map(|item| items.dense_row(item as usize));
    for (((z, x), near), far) in z.iter_mut().zip(anchor).zip(near).zip(far) {
        *z = (x - far) * (x - far) - (x - near) * (x - near);
    }
}

/// Visits the one-hot components of z as (feature, ±1).
#[inline(always)]
pub(super) fn categorical_z(
    items: &Features,
    [i, j, k]: [u32; 3],
    mut visit: impl FnMut(usize, f64),
) {
    let shape = &items.shape;
    for (column, (offset, &levels)) in shape.offsets().zip(&shape.levels).enumerate() {
        let [anchor, near, far] =
            [i, j, k].map(|item| items.code_row(item as usize)[column] as usize);
        for (other, sign) in [(far, 1.0), (near, -1.0)] {
            // Equal near and far categories cancel exactly, and must leave a tie a tie.
            if other != anchor && near != far {
                let seen = [anchor, other].into_iter().filter(|&code| code < levels);
                seen.for_each(|code| visit(offset + code, sign));
            }
        }
    }
}

pub(crate) fn score(data: &TripletData, weighting: Weighting<'_>) -> Score {
    let (projected, ones);
    let (items, weights) = match weighting {
        Weighting::Diagonal(weights) => (&data.items, weights),
        Weighting::Projection(g) => {
            (projected, ones) =
                (Features::from_dense(&project(&data.items, g)), vec![1.0; g.nrows()]);
            (&projected, ones.as_slice())
        }
    };
    let score_part = |triplets: &[[u32; 3]]| {
        let (mut score, mut z) = (Score::default(), vec![0.0; items.shape.dense]);
        dispatch!(Level::new(), _simd => for &triplet in triplets {
            dense_z(items, triplet, &mut z);
            let mut sides = [0.0; 2];
            categorical_z(items, triplet, |feature, sign| sides[usize::from(sign < 0.0)] += weights[feature]);
            let margin = dot(&z, &weights[..z.len()]) + (sides[0] - sides[1]);
            score.hinge += (1.0 - margin).max(0.0);
            score.correct += usize::from(margin > 0.0);
        });
        score
    };
    let parts: Vec<Score> =
        data.triplets.par_chunks(part_len(data.triplets.len())).map(score_part).collect();
    Score {
        hinge: parts.iter().map(|part| part.hinge).sum(),
        correct: parts.iter().map(|part| part.correct).sum(),
    }
}

/// Σ s·z.
pub(crate) fn diagonal_pull(data: &TripletData, shares: &[f32]) -> Vec<f64> {
    let (items, length) = (&data.items, part_len(shares.len()));
    let pull_part = |(triplets, shares): (&[[u32; 3]], &[f32])| {
        let (mut pull, mut z) = (vec![0.0; data.features()], vec![0.0; items.shape.dense]);
        dispatch!(Level::new(), _simd => for (&triplet, &share) in triplets.iter().zip(shares) {
            if share > 0.0 {
                dense_z(items, triplet, &mut z);
                add_scaled(&mut pull, f64::from(share), &z);
                categorical_z(items, triplet, |feature, sign| pull[feature] += sign * f64::from(share));
            }
        });
        pull
    };
    let parts: Vec<_> =
        data.triplets.par_chunks(length).zip(shares.par_chunks(length)).map(pull_part).collect();
    let mut total = vec![0.0; data.features()];
    parts.iter().for_each(|part| add_scaled(&mut total, 1.0, part));
    total
}

/// Σ s·(e_ik e_ikᵀ − e_ij e_ijᵀ), gathered per item so that no triplet costs D².
pub(crate) fn matrix_pull(data: &TripletData, shares: &[f32]) -> Array2<f64> {
    let (x, width) = (data.items.expanded(), data.features());
    let row = |item: u32| &x.as_slice().expect("just made")[item as usize * width..][..width];
    let mut by_item = vec![0.0; x.len()];
    for (&[i, j, k], &share) in data.triplets.iter().zip(shares).filter(|(_, share)| **share > 0.0)
    {
        for (item, from, to) in [(i, j, k), (j, i, j), (k, k, i)] {
            let target = &mut by_item[item as usize * width..][..width];
            for ((target, from), to) in target.iter_mut().zip(row(from)).zip(row(to)) {
                *target += f64::from(share) * (from - to);
            }
        }
    }
    x.t().dot(&Array2::from_shape_vec(x.dim(), by_item).expect("sized to match"))
}
