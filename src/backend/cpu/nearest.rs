//! Nearest neighbours by a blocked matrix product. Only the few rows that it cannot rule out are
//! measured in f64.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use super::level::level;
use crate::backend::strips::{NO_ROW, STRIP, Strips};
use crate::problem::neighbours::{Nearest, Shortlist};

/// Rows that look for neighbours together, sharing each load of the candidates.
const QUERIES: usize = 6;
/// Candidates that a batch of queries finishes with while they are in cache, in floats.
const CACHED: usize = 1 << 15;
const BATCH: usize = 16 * QUERIES;

pub(crate) fn nearest(strips: &Strips<'_>, queries: &[u32]) -> Vec<Nearest> {
    let at_once = (CACHED / STRIP / strips.height()).max(1) * strips.height();
    let search = |batch: &[u32]| {
        let mut lists: Vec<_> =
            batch.iter().map(|&row| Shortlist::new(&strips.among, row)).collect();
        let values: Vec<_> = batch.chunks(QUERIES).map(|rows| strips.queries(rows)).collect();
        for blocks in strips.blocks.as_chunks().0.chunks(at_once) {
            for (values, lists) in values.iter().zip(lists.chunks_mut(QUERIES)) {
                dispatch!(level(), simd => scan(simd, strips, blocks, values, lists));
            }
        }
        lists.into_iter().map(|list| list.nearest)
    };
    queries.par_chunks(BATCH).flat_map_iter(search).collect()
}

#[simd]
fn scan<S: Simd>(
    simd: S,
    strips: &Strips<'_>,
    blocks: &[[f32; STRIP]],
    queries: &[[f32; QUERIES]],
    lists: &mut [Shortlist],
) {
    let (dense, coded) = (strips.among.points.shape.dense, strips.height() - 3);
    // What a candidate's part of the bound must stay below, for each of a query's lists.
    let limits_of = |list: &Shortlist, q: usize| {
        list.limits.map(|limit| (0.5 * limit - f64::from(queries[coded][q])) as f32)
    };
    let mut limits = [[f32::NEG_INFINITY; 2]; QUERIES];
    lists.iter().enumerate().for_each(|(q, list)| limits[q] = limits_of(list, q));
    for block in blocks.chunks_exact(strips.height()) {
        let mut sums = [f32x16::load_array_ref(simd, &block[coded]); QUERIES];
        for (strip, own) in block[..dense].iter().zip(queries) {
            let values = f32x16::load_array_ref(simd, strip);
            for q in 0..QUERIES {
                sums[q] = values.mul_add(own[q], sums[q]);
            }
        }
        for (strip, own) in block[dense..coded].iter().zip(&queries[dense..]) {
            let codes = f32x16::load_array_ref(simd, strip);
            for q in 0..QUERIES {
                sums[q] = codes.simd_eq(own[q]).select(sums[q] - 1.0, sums[q]);
            }
        }
        let classes = f32x16::load_array_ref(simd, &block[coded + 1]);
        let mut least = f32x16::splat(simd, 1.0);
        for q in 0..QUERIES {
            let same = f32x16::splat(simd, limits[q][0]);
            sums[q] -= match strips.among.classes {
                None => same,
                Some(_) => (classes.simd_eq(queries[coded + 1][q]))
                    .select(same, f32x16::splat(simd, limits[q][1])),
            };
            least = least.min(sums[q]);
        }
        if least.simd_le(0.0).any_true() {
            let mut open = [0; QUERIES];
            for q in 0..QUERIES {
                open[q] = sums[q].simd_le(0.0).to_bitmask();
            }
            for (q, list) in lists.iter_mut().enumerate() {
                while open[q] != 0 {
                    let row = block[coded + 2][open[q].trailing_zeros() as usize].to_bits();
                    if row != NO_ROW {
                        list.offer(&strips.among, row);
                        limits[q] = limits_of(list, q);
                    }
                    open[q] &= open[q] - 1;
                }
            }
        }
    }
}
