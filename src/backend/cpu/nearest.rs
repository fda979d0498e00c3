//! Nearest neighbours by a blocked matrix product. Only the few rows that it cannot rule out are
//! measured in f64.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use super::contenders::Contenders;
use super::lanes::{Ahead, is_wide};
use super::product::{Left, Right, register_tile};
use crate::backend::strips::{STRIP, Strips};
use crate::problem::neighbours::Nearest;
use crate::simd::level;

/// Rows that look for neighbours together, sharing each load of the candidates.
const QUERIES: usize = 6;
/// The blocks of candidates in the widest register tile.
const WIDEST: usize = 4;
/// Candidates that a batch of queries finishes with while they are in cache, in floats.
const CACHED: usize = 1 << 15;
/// The most queries of a batch, and about the most floats that they may take in the cache.
const BATCH: usize = 32 * QUERIES;
const BATCH_FLOATS: usize = 1 << 16;

type Strip = [f32; STRIP];

pub(crate) fn nearest(strips: &Strips<'_>, queries: &[u32]) -> Vec<Nearest> {
    nearest_under(level(), strips, queries)
}

fn nearest_under(level: Level, strips: &Strips<'_>, queries: &[u32]) -> Vec<Nearest> {
    let height = strips.height();
    let at_once = (CACHED / STRIP / height).max(1).next_multiple_of(WIDEST) * height;
    let search = |batch: &[u32]| {
        let values: Vec<_> = batch.chunks(QUERIES).map(|rows| strips.queries(rows)).collect();
        let half_square = |at: usize| values[at / QUERIES][height - 3][at % QUERIES];
        let start = |(at, &row)| Contenders::new(strips, row, half_square(at));
        let mut lists: Vec<_> = batch.iter().enumerate().map(start).collect();
        let mut chunks = strips.blocks.as_chunks().0.chunks(at_once).peekable();
        while let Some(blocks) = chunks.next() {
            let ahead = &mut Ahead([chunks.peek().map_or(&[], |next| next.as_flattened()), &[]]);
            for (values, lists) in values.iter().zip(lists.chunks_mut(QUERIES)) {
                dispatch!(level, simd => scan(simd, strips, blocks, values, lists, ahead));
            }
        }
        let finish = |list: Contenders| dispatch!(level, _simd => list.finish(strips));
        lists.into_iter().map(finish).collect::<Vec<_>>()
    };
    // Every thread gets as many batches as the others.
    let most = (BATCH_FLOATS / height).clamp(8 * QUERIES, BATCH);
    let batches = queries.len().div_ceil(most).next_multiple_of(rayon::current_num_threads());
    let batch = queries.len().div_ceil(batches.max(1)).max(1).next_multiple_of(QUERIES);
    queries.par_chunks(batch).with_max_len(1).flat_map_iter(search).collect()
}

#[simd]
fn scan<S: Simd>(
    simd: S,
    strips: &Strips<'_>,
    mut blocks: &[Strip],
    queries: &[[f32; QUERIES]],
    lists: &mut [Contenders],
    ahead: &mut Ahead<'_>,
) {
    let height = strips.height();
    let mut limits = [[f32::NEG_INFINITY; 2]; QUERIES];
    lists.iter().zip(&mut limits).for_each(|(list, limits)| *limits = list.limits);
    if const { is_wide::<S>() } {
        while let Some(blocks) = blocks.split_off(..WIDEST * height) {
            ahead.fetch(simd, height.div_ceil(4));
            sift::<S, WIDEST>(simd, strips, blocks, queries, lists, &mut limits);
        }
    }
    while let Some(block) = blocks.split_off(..height) {
        ahead.fetch(simd, height.div_ceil(8));
        sift::<S, 1>(simd, strips, block, queries, lists, &mut limits);
    }
}

/// Bounds the distances of the queries to `WIDTH` blocks, and hands on the rows within the `limits`.
#[inline(always)]
fn sift<S: Simd, const WIDTH: usize>(
    simd: S,
    strips: &Strips<'_>,
    blocks: &[Strip],
    queries: &[[f32; QUERIES]],
    lists: &mut [Contenders],
    limits: &mut [[f32; 2]; QUERIES],
) {
    let (height, dense) = (strips.height(), strips.among.points.shape.dense);
    let coded = height - 3;
    let (left, right) = (
        Left::columns(queries.as_flattened(), QUERIES),
        Right { values: blocks.as_flattened(), stride: STRIP },
    );
    let half_squares = load_across::<S, WIDTH>(simd, &blocks[coded..], height);
    let mut sums = register_tile(simd, left, right, height * STRIP, dense, [half_squares; QUERIES]);
    for (column, own) in queries[..coded].iter().enumerate().skip(dense) {
        let codes = load_across::<S, WIDTH>(simd, &blocks[column..], height);
        for q in 0..QUERIES {
            for (sum, codes) in sums[q].iter_mut().zip(codes) {
                *sum = codes.simd_eq(own[q]).select(*sum - 1.0, *sum);
            }
        }
    }
    let mut excess = [f32x16::splat(simd, 1.0); QUERIES];
    if strips.among.classes.is_none() {
        for q in 0..QUERIES {
            let mut least = sums[q][0];
            sums[q][1..].iter().for_each(|&sum| least = least.min(sum));
            excess[q] = least - limits[q][0];
        }
    } else {
        let classes = load_across::<S, WIDTH>(simd, &blocks[coded + 1..], height);
        for q in 0..QUERIES {
            let (same, other) =
                (f32x16::splat(simd, limits[q][0]), f32x16::splat(simd, limits[q][1]));
            for (&sum, classes) in sums[q].iter().zip(classes) {
                let limit = classes.simd_eq(queries[coded + 1][q]).select(same, other);
                excess[q] = excess[q].min(sum - limit);
            }
        }
    }
    let mut least = excess[0];
    excess[1..].iter().for_each(|&excess| least = least.min(excess));
    if !least.simd_le(0.0).any_true() {
        return;
    }
    // Copies, so that only this rare path takes the sums out of the registers.
    let (mut bounds, mut open) = ([[[0.0; STRIP]; WIDTH]; QUERIES], 0_u32);
    for q in 0..QUERIES {
        (0..WIDTH).for_each(|block| bounds[q][block] = sums[q][block].to_array());
        open |= u32::from(excess[q].simd_le(0.0).any_true()) << q;
    }
    while open != 0 {
        let q = open.trailing_zeros() as usize;
        open &= open - 1;
        let Some(list) = lists.get_mut(q) else { break };
        let (same, other) = (f32x16::splat(simd, limits[q][0]), f32x16::splat(simd, limits[q][1]));
        let mut places = 0;
        for (block, bounds) in bounds[q].iter().enumerate() {
            let classes = f32x16::load_array_ref(simd, &blocks[block * height + coded + 1]);
            let limit = classes.simd_eq(queries[coded + 1][q]).select(same, other);
            places |=
                f32x16::load_array_ref(simd, bounds).simd_le(limit).to_bitmask() << (block * STRIP);
        }
        while places != 0 {
            let place = places.trailing_zeros() as usize;
            places &= places - 1;
            let (block, lane) = (place / STRIP, place % STRIP);
            let tail = &blocks[block * height + coded..][..3];
            list.enter(strips, tail[2][lane].to_bits(), bounds[q][block][lane], tail[0][lane]);
        }
        limits[q] = list.limits;
    }
}

/// The first of the `strips`, and the same strip of the next blocks.
#[inline(always)]
fn load_across<S: Simd, const WIDTH: usize>(
    simd: S,
    strips: &[Strip],
    height: usize,
) -> [f32x16<S>; WIDTH] {
    let mut vectors = [f32x16::splat(simd, 0.0); WIDTH];
    for (block, vector) in vectors.iter_mut().enumerate() {
        *vector = f32x16::load_array_ref(simd, &strips[block * height]);
    }
    vectors
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::reference;
    use crate::backend::tests::neighbours::points;
    use crate::problem::neighbours::Neighbourhood;
    use crate::simd::levels;

    #[test]
    fn every_instruction_set_finds_the_neighbours_of_the_reference() {
        // Many ties; gaps that f32 cannot see; several chunks; and values that are clamped, or underflow.
        for (dense, below, apart, scale) in [
            (1, 3, 0.0, 1.0),
            (5, 1000, 1e7, 0.1),
            (70, 1000, 0.0, 0.003),
            (4, 1000, 0.0, 1e13),
            (4, 1000, 0.0, 1e-22),
        ] {
            let (mut points, classes) = points(1100, dense, below, apart);
            points.dense.iter_mut().for_each(|x| *x = (*x - 1e9) * scale);
            let queries = Vec::from_iter((0..1100).step_by(13));
            for (classes, wanted) in [(Some(&classes[..]), [2, 90]), (None, [10, 0])] {
                let among = Neighbourhood { points: &points, candidates: 1061, classes, wanted };
                let (strips, expected) = (Strips::new(among), reference::nearest(&among, &queries));
                for level in levels() {
                    let found = nearest_under(level, &strips, &queries);
                    assert!(found == expected, "{dense} features × {scale} under {level:?}");
                }
            }
        }
    }
}
