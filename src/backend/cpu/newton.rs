//! The Newton pass over a span of comparisons.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::differences::{
    BlockScratch, SCALARS, add_support, diagonal_margins, positive, vector, write_scalars,
};
use super::judge::{BLOCK, ComparisonSpan, judge_newton};
use super::lanes::{Ahead, Octet, splat};
use super::product::{Left, Out, Product, Right, multiply};
use crate::backend::aligned::Aligned;

/// The Newton pass's parameters in f32.
pub(crate) struct NewtonInputs<'a> {
    pub weights: &'a [Octet],
    pub step: &'a [Octet],
    pub mu: f32,
    pub last_mu: Option<f32>,
}

/// A Newton pass. The vectors are the two supports, then the curvature's upper triangle.
#[simd]
pub(crate) fn newton<S: Simd>(
    simd: S,
    span: ComparisonSpan<'_>,
    pass: &NewtonInputs<'_>,
    scratch: &mut BlockScratch,
    sums: &mut Aligned,
) {
    let (octets, stride) = (span.octets, span.octets * 8);
    sums.reset(SCALARS + (2 + stride) * stride);
    scratch.z.reset(BLOCK * stride);
    scratch.scaled.reset(BLOCK * stride);
    let (supports, curvature) = sums[SCALARS..].split_at_mut(2 * stride);
    let (dual_support, smooth_support) = supports.as_chunks_mut().0.split_at_mut(octets);
    let mut totals = [splat(simd, 0.0); 3];
    for mut block in span.chunks(BLOCK) {
        let (z, vectors) = (scratch.z.as_chunks_mut().0, [pass.weights, pass.step]);
        let dots = match block.far_anchors {
            None => diagonal_margins::<S, true, 2>(simd, &block, vectors, z),
            Some(_) => diagonal_margins::<S, false, 2>(simd, &block, vectors, z),
        };
        let [dual, smooth, curvatures] =
            judge_newton(simd, &mut block, dots, pass.mu, pass.last_mu, &mut totals);
        add_support(simd, z, &dual, block.len(), dual_support);
        add_support(simd, z, &smooth, block.len(), smooth_support);
        add_curvature(simd, &curvatures, block.len(), stride, scratch, curvature);
    }
    write_scalars(&totals, sums);
}

/// Adds the upper triangle of Σ h·zzᵀ.
#[inline(always)]
fn add_curvature<S: Simd>(
    simd: S,
    curvatures: &[f32; BLOCK],
    len: usize,
    stride: usize,
    scratch: &mut BlockScratch,
    curvature: &mut [f32],
) {
    let octets = stride / 8;
    let (z, scaled) = (scratch.z.as_chunks::<8>().0, scratch.scaled.as_chunks_mut::<8>().0);
    let curved = positive(simd, curvatures, len);
    for (row, index) in curved.clone().enumerate() {
        let root = curvatures[index].sqrt();
        let source = &z[index * octets..][..octets];
        for (target, z) in scaled[row * octets..][..octets].iter_mut().zip(source) {
            *target = (vector(simd, z) * root).to_array();
        }
    }
    let (left, depth) = (Left::columns(&scratch.scaled, stride), curved.len());
    let mut end = stride;
    while end > 0 {
        let first = end.saturating_sub(16);
        let right = Right { values: &scratch.scaled[first..], stride };
        let product = Product { left, right, rows: end, depth, lanes: end - first };
        let out = Out { values: &mut curvature[first..], stride, adds: true };
        multiply(simd, &product, out, &mut Ahead::default());
        end = first;
    }
}
