//! A pass over a span of comparisons between points of many dimensions.
//!
//! Neighbouring comparisons often share a pair: the 30 triplets that labels give a row have 13 between
//! them. So a block measures each of its pairs once, and moves that pair's items once.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::differences::{SCALARS, write_scalars};
use super::judge::{BLOCK, ComparisonSpan, judge};
use super::lanes::{LANES, Lanes, splat};
use crate::backend::aligned::Aligned;
use crate::problem::comparisons::Rule;

/// With fewer dimensions, finding the shared pairs would cost more than it saves.
pub(crate) const FEWEST_DIMENSIONS: usize = 48;

/// A block's pairs. A few may be there twice.
struct Pairs {
    items: [[u32; 2]; 2 * BLOCK],
    len: usize,
    /// By the last byte of a second item, the place of the latest pair that had such a one.
    latest: [u8; 256],
}

impl Pairs {
    #[inline(always)]
    fn place(&mut self, pair: [u32; 2]) -> u8 {
        let latest = &mut self.latest[pair[1] as usize % 256];
        if self.items[..self.len].get(usize::from(*latest)) != Some(&pair) {
            (self.items[self.len], *latest) = (pair, self.len as u8);
            self.len += 1;
        }
        *latest
    }
}

/// As `compare_projected`, for points of whole vectors.
#[simd]
pub(crate) fn compare_wide<S: Simd>(
    simd: S,
    span: ComparisonSpan<'_>,
    rule: Rule,
    sums: &mut Aligned,
) {
    let (points, vectors) = (span.points.as_flattened().as_chunks::<LANES>().0, span.octets / 2);
    sums.reset(SCALARS + points.len() * LANES);
    let by_point = sums[SCALARS..].as_chunks_mut::<LANES>().0;
    let (mut totals, mut values) = ([splat(simd, 0.0); 5], [[0.0; BLOCK]; 2]);
    let mut pairs = Pairs { items: [[0; 2]; 2 * BLOCK], len: 0, latest: [0; 256] };
    let mut places = [[0; 2]; BLOCK];
    let row = |item: u32| item as usize * vectors..(item as usize + 1) * vectors;
    for mut block in span.chunks(BLOCK) {
        pairs.len = 0;
        let places = &mut places[..block.len()];
        for (index, places) in places.iter_mut().enumerate() {
            let [a, b, c, d] = block.items::<false>(index);
            *places = [pairs.place([a, b]), pairs.place([c, d])];
        }
        let (mut distances, mut slopes) = ([0.0; 2 * BLOCK], [0.0; 2 * BLOCK]);
        for (distance, &[a, b]) in distances.iter_mut().zip(&pairs.items[..pairs.len]) {
            let mut sum = splat(simd, 0.0);
            for (a, b) in points[row(a)].iter().zip(&points[row(b)]) {
                let difference = Lanes::load_array_ref(simd, a) - Lanes::load_array_ref(simd, b);
                sum = difference.mul_add(difference, sum);
            }
            *distance = sum.reduce_sum();
        }
        for (index, &[near, far]) in places.iter().enumerate() {
            values[0][index] = distances[usize::from(near)];
            values[1][index] = distances[usize::from(far)];
        }
        judge::<S, false>(simd, &mut block, &mut values, rule, &mut totals);
        for (index, &[near, far]) in places.iter().enumerate() {
            slopes[usize::from(near)] += 2.0 * values[0][index];
            slopes[usize::from(far)] -= 2.0 * values[1][index];
        }
        for (&slope, &[a, b]) in slopes.iter().zip(&pairs.items[..pairs.len]) {
            // An item's distance from itself has no gradient.
            let targets = by_point.get_disjoint_mut([row(a), row(b)]).ok();
            let Some([by_a, by_b]) = targets.filter(|_| slope != 0.0) else { continue };
            let ends = points[row(a)].iter().zip(&points[row(b)]);
            for ((a, b), (by_a, by_b)) in ends.zip(by_a.iter_mut().zip(by_b)) {
                let difference = Lanes::load_array_ref(simd, a) - Lanes::load_array_ref(simd, b);
                *by_a = difference.mul_add(slope, Lanes::load_array_ref(simd, by_a)).to_array();
                *by_b = difference.mul_add(-slope, Lanes::load_array_ref(simd, by_b)).to_array();
            }
        }
    }
    write_scalars(&totals, sums);
}
