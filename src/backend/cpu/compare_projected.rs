//! A pass over a span of comparisons between projected items.

use fearless_simd::f32x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::differences::{
    SCALARS, differences, item_rows, positive, sum_octets, vector, write_scalars,
};
use super::judge::{BLOCK, ComparisonSpan, judge};
use super::lanes::{Octet, splat};
use crate::backend::aligned::Aligned;
use crate::problem::comparisons::Rule;

/// A pass over projected items. The vectors are the gradient by each projected item.
#[simd]
pub(crate) fn compare_projected<S: Simd>(
    simd: S,
    span: ComparisonSpan<'_>,
    rule: Rule,
    sums: &mut Aligned,
) {
    // With a constant length, the short loops of common ranks unroll.
    match (span.is_plain(rule), span.octets) {
        (true, 1) => projected_octets::<S, true>(simd, span, 1, rule, sums),
        (true, 2) => projected_octets::<S, true>(simd, span, 2, rule, sums),
        (true, octets) => projected_octets::<S, true>(simd, span, octets, rule, sums),
        (false, octets) => projected_octets::<S, false>(simd, span, octets, rule, sums),
    }
}

#[inline(always)]
fn projected_octets<S: Simd, const PLAIN: bool>(
    simd: S,
    span: ComparisonSpan<'_>,
    octets: usize,
    rule: Rule,
    sums: &mut Aligned,
) {
    sums.reset(SCALARS + span.points.len() * 8);
    let by_point: &mut [Octet] = sums[SCALARS..].as_chunks_mut().0;
    let (mut totals, mut values) = ([splat(simd, 0.0); 5], [[0.0; BLOCK]; 2]);
    let mut partial = [[[0.0; 8]; BLOCK]; 2];
    for mut block in span.chunks(BLOCK) {
        #[expect(clippy::needless_range_loop, reason = "the index names the comparison too")]
        for index in 0..block.len() {
            let rows = item_rows(&block, octets, block.items::<PLAIN>(index));
            let [mut to_near, mut to_far] = [f32x8::splat(simd, 0.0); 2];
            for octet in 0..octets {
                let [near, far] = differences(simd, rows, octet);
                if PLAIN {
                    to_far = (far - near).mul_add(far + near, to_far);
                } else {
                    (to_near, to_far) = (near.mul_add(near, to_near), far.mul_add(far, to_far));
                }
            }
            partial[1][index] = to_far.to_array();
            if !PLAIN {
                partial[0][index] = to_near.to_array();
            }
        }
        for side in usize::from(PLAIN)..2 {
            values[side] = sum_octets(simd, &partial[side]);
        }
        judge::<S, PLAIN>(simd, &mut block, &mut values, rule, &mut totals);
        for index in positive(simd, &values[1], block.len()) {
            let items @ [a, b, c, d] = block.items::<PLAIN>(index);
            let rows = item_rows(&block, octets, items);
            let (by_near, by_far) = (values[usize::from(PLAIN)][index], values[1][index]);
            for octet in 0..octets {
                let [near, far] = differences(simd, rows, octet);
                let (near, far) = (near * (2.0 * by_near), far * (2.0 * by_far));
                let changes =
                    [(a, if PLAIN { near - far } else { near }), (b, -near), (d, far), (c, -far)];
                for &(item, change) in &changes[..4 - usize::from(PLAIN)] {
                    let target = &mut by_point[item as usize * octets + octet];
                    *target = (vector(simd, target) + change).to_array();
                }
            }
        }
    }
    write_scalars(&totals, sums);
}
