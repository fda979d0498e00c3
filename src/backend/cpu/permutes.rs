//! Look-ups of categories within AVX-512's registers.
//!
//! One permute picks 16 rows' entries from 16 levels, straight into a plane. So few levels need
//! neither a load for each row nor a transpose.

use fearless_simd::Level;
use fearless_simd::prelude::*;

use super::lanes::{LANES, Lanes, STRIPS, load, splat, store};
use super::product::{even_parts, with_height};
use crate::backend::aligned::Aligned;
use crate::backend::expansion::Offsets;
use crate::backend::tiles::{Inputs, Plane, TILE_ROWS};

/// Up to 16 levels of one column, from the `first`.
#[derive(Clone, Copy)]
pub(super) struct Segment {
    column: usize,
    first: usize,
}

/// The segments of all columns, or none if a look-up by row is faster here.
pub(super) fn segments(inputs: &Inputs, level: Level) -> Vec<Segment> {
    let mut all = Vec::new();
    for (column, levels) in inputs.columns.iter().enumerate() {
        // The spare level's entries are zeros.
        all.extend((0..levels.len() - 1).step_by(LANES).map(|first| Segment { column, first }));
    }
    let pays = inputs.code_bytes == 1 && all.len() <= 2 * inputs.columns.len() + 4;
    if pays && can_permute(level) { all } else { Vec::new() }
}

/// Lays a model's tables out as sets of alphas × segments × a table row's places × 16 levels.
pub(super) fn transpose_tables(
    segments: &[Segment],
    inputs: &Inputs,
    constants: &[f32],
    at: Offsets,
    transposed: &mut Aligned,
) {
    transposed.reset(at.tables * segments.len() * at.stride * LANES);
    let sources = constants.chunks(at.table_len).flat_map(|t| segments.iter().map(move |s| (t, s)));
    for (target, (table, segment)) in transposed.chunks_exact_mut(at.stride * LANES).zip(sources) {
        let own = inputs.columns[segment.column].clone().skip(segment.first).take(LANES);
        for (lane, input) in own.enumerate() {
            let places = target.as_chunks_mut::<LANES>().0.iter_mut();
            places.zip(&table[input * at.stride..]).for_each(|(levels, &x)| levels[lane] = x);
        }
    }
}

/// Sets each of the `planes` to the sums of the rows' entries at one place, from the `first`.
#[inline(always)]
pub(super) fn gather<S: Simd>(
    simd: S,
    segments: &[Segment],
    codes: &[[u8; TILE_ROWS]],
    transposed: &[f32],
    stride: usize,
    first: usize,
    planes: &mut [Plane],
) {
    let transposed = transposed.as_chunks::<LANES>().0;
    for places in even_parts(planes.len(), 5) {
        let place = places.start;
        with_height!(places.len(), 5, |HEIGHT| {
            let mut sums = [[splat(simd, 0.0); STRIPS]; HEIGHT];
            for (index, segment) in segments.iter().enumerate() {
                let entries = &transposed[index * stride + first + place..][..HEIGHT];
                for (strip, &codes) in codes[segment.column].as_chunks().0.iter().enumerate() {
                    for (sums, levels) in sums.iter_mut().zip(entries) {
                        sums[strip] += permute(simd, load(simd, levels, 0), codes, segment.first);
                    }
                }
            }
            for (sums, plane) in sums.iter().zip(&mut planes[place..][..HEIGHT]) {
                (0..STRIPS).for_each(|strip| store(sums[strip], plane, strip * LANES));
            }
        });
    }
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    #[inline(always)]
    fn permute_avx512(_token: Avx512, levels: [f32; 16], codes: [u8; 16], first: i32) -> [f32; 16] {
        use std::arch::x86_64::*;
        let codes = _mm512_cvtepu8_epi32(bytemuck::cast(codes));
        let places = _mm512_sub_epi32(codes, _mm512_set1_epi32(first));
        let within = _mm512_cmplt_epu32_mask(places, _mm512_set1_epi32(16));
        bytemuck::cast(_mm512_maskz_permutexvar_ps(within, places, bytemuck::cast(levels)))
    }
);

#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
#[inline(always)]
pub(super) fn can_permute(level: Level) -> bool {
    #[cfg(target_arch = "x86_64")]
    return level.as_avx512().is_some();
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Each code's entry among the `levels`, which start at `first`, or 0 if it has none there.
#[inline(always)]
fn permute<S: Simd>(simd: S, levels: Lanes<S>, codes: [u8; LANES], first: usize) -> Lanes<S> {
    let levels = levels.to_array();
    #[cfg(target_arch = "x86_64")]
    if let Some(avx512) = simd.level().as_avx512() {
        return Lanes::load_array(simd, permute_avx512(avx512, levels, codes, first as i32));
    }
    let entry = |code: u8| levels.get(usize::from(code).wrapping_sub(first)).copied();
    Lanes::load_array(simd, codes.map(|code| entry(code).unwrap_or(0.0)))
}
