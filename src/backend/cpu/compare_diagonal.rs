//! A pass over a span of comparisons, under feature weights.

use fearless_simd::f32x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::differences::{
    BlockScratch, SCALARS, add_support, diagonal_margins, differences, item_rows, sum_octets,
    vector, write_scalars,
};
use super::judge::{BLOCK, ComparisonSpan, judge};
use super::lanes::{Octet, splat};
use crate::backend::aligned::Aligned;
use crate::problem::comparisons::Rule;

/// A pass under feature weights. The vector is the gradient, negated.
#[simd]
pub(crate) fn compare_diagonal<S: Simd>(
    simd: S,
    span: ComparisonSpan<'_>,
    weights: &[Octet],
    rule: Rule,
    scratch: &mut BlockScratch,
    sums: &mut Aligned,
) {
    let is_plain = span.is_plain(rule);
    sums.reset(SCALARS + span.octets * 8);
    scratch.z.reset(if is_plain { 1 } else { 2 } * BLOCK * span.octets * 8);
    let (z, near_z) = scratch.z.as_chunks_mut().0.split_at_mut(BLOCK * span.octets);
    let (mut totals, mut values) = ([splat(simd, 0.0); 5], [[0.0; BLOCK]; 2]);
    for mut block in span.chunks(BLOCK) {
        let support = sums[SCALARS..].as_chunks_mut().0;
        if is_plain {
            [values[1]] = diagonal_margins::<S, true, 1>(simd, &block, [weights], z);
            judge::<S, true>(simd, &mut block, &mut values, rule, &mut totals);
        } else {
            values = diagonal_distances(simd, &block, weights, near_z, z);
            judge::<S, false>(simd, &mut block, &mut values, rule, &mut totals);
            add_support(simd, near_z, &values[0], block.len(), support);
        }
        add_support(simd, z, &values[1], block.len(), support);
    }
    write_scalars(&totals, sums);
}

/// Writes −(a − b)² and (c − d)² for each comparison, and returns its two distances.
#[inline(always)]
fn diagonal_distances<S: Simd>(
    simd: S,
    block: &ComparisonSpan<'_>,
    weights: &[Octet],
    near_z: &mut [Octet],
    far_z: &mut [Octet],
) -> [[f32; BLOCK]; 2] {
    let octets = weights.len();
    let mut partial = [[[0.0; 8]; BLOCK]; 2];
    for index in 0..block.len() {
        let rows = item_rows(block, octets, block.items::<false>(index));
        let [mut to_near, mut to_far] = [f32x8::splat(simd, 0.0); 2];
        for (octet, weights) in weights.iter().enumerate() {
            let [near, far] = differences(simd, rows, octet);
            near_z[index * octets + octet] = (-near * near).to_array();
            far_z[index * octets + octet] = (far * far).to_array();
            to_near = (near * near).mul_add(vector(simd, weights), to_near);
            to_far = (far * far).mul_add(vector(simd, weights), to_far);
        }
        (partial[0][index], partial[1][index]) = (to_near.to_array(), to_far.to_array());
    }
    [sum_octets(simd, &partial[0]), sum_octets(simd, &partial[1])]
}
