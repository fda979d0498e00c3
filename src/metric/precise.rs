//! The Newton pass in f64 on the host, for the last passes of nearly separable problems.
//!
//! There the weights grow until z·w is a small difference of large terms, and the curvature spans
//! more orders of magnitude than f32 has digits. Few triplets then lie near their margin, and only
//! those add to the curvature, so the pass stays cheap.

use fearless_simd::{Level, dispatch};
use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use super::exact::{categorical_z, dense_z};
use crate::optim::{add_scaled, dot};
use crate::problem::triplets::{NewtonPass, NewtonSums, TripletData};

/// Rows of √h·z that join the curvature in one matrix product.
const BATCH: usize = 128;
/// What all the triplets left out may add to the Hessian's mean eigenvalue, beside the penalty's 1.
const NEGLIGIBLE: f64 = 0.02;

/// Moves `shares` in place, and returns the sums.
pub(super) fn newton_pass(
    data: &TripletData,
    cost: f64,
    pass: NewtonPass<'_>,
    shares: &mut [f64],
) -> NewtonSums {
    let features = data.features();
    let floor = NEGLIGIBLE * features as f64 / (0.5 * cost * shares.len() as f64);
    // Parts do not depend on the thread count, and are few because each has its own matrix.
    let length = shares.len().div_ceil(32).max(2048);
    let parts: Vec<NewtonSums> = (data.triplets.par_chunks(length).zip(shares.par_chunks_mut(length)))
        .map(|(triplets, shares)| dispatch!(Level::new(), _simd => sum_part(data, triplets, shares, pass, floor)))
        .collect();
    let mut total = NewtonSums::zeros(features);
    for part in parts {
        total.hinge += part.hinge;
        total.shares += part.shares;
        total.smoothing += part.smoothing;
        add_scaled(&mut total.dual_pull, 1.0, &part.dual_pull);
        add_scaled(&mut total.smooth_pull, 1.0, &part.smooth_pull);
        total.curvature += &part.curvature;
    }
    total
}

#[inline(always)]
fn sum_part(
    data: &TripletData,
    triplets: &[[u32; 3]],
    shares: &mut [f64],
    pass: NewtonPass<'_>,
    floor: f64,
) -> NewtonSums {
    let (items, features) = (&data.items, data.features());
    let mut sums = NewtonSums::zeros(features);
    let (mut z, mut bent) = (vec![0.0; features], Vec::with_capacity(BATCH * features));
    for (&triplet, share) in triplets.iter().zip(shares) {
        dense_z(items, triplet, &mut z);
        z[items.shape.dense..].fill(0.0);
        categorical_z(items, triplet, |feature, sign| z[feature] += sign);
        let u = 1.0 - dot(&z, pass.weights);
        let mut y = 2.0 * *share - 1.0;
        if let Some((step, last_mu)) = pass.last {
            let change = dot(&z, step);
            let (p, h) = smoothed(u + change, last_mu, y);
            y = (p - h * change).clamp(-1.0, 1.0);
        }
        let (p, h) = smoothed(u, pass.mu, y);
        *share = (1.0 + y) / 2.0;
        sums.hinge += u.max(0.0);
        sums.shares += *share;
        sums.smoothing += (u.abs() - p * u) / 2.0;
        add_scaled(&mut sums.dual_pull, *share, &z);
        add_scaled(&mut sums.smooth_pull, (1.0 + p) / 2.0, &z);
        if h * dot(&z, &z) > floor {
            let root = h.sqrt();
            bent.extend(z.iter().map(|z| root * z));
            if bent.len() == BATCH * features {
                add_squares(&mut sums.curvature, &mut bent);
            }
        }
    }
    add_squares(&mut sums.curvature, &mut bent);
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
    let matrix =
        ArrayView2::from_shape((rows.len() / features, features), rows).expect("whole rows");
    general_mat_mul(1.0, &matrix.t(), &matrix, 1.0, curvature);
    rows.clear();
}
