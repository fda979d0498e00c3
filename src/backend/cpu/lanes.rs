//! Vector loads, prefetches, `exp`, `ln` and a transpose.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f32x16, u32x16};

use crate::backend::tiles::{Plane, TILE_ROWS};

/// One AVX-512 register, two of AVX2 or four of NEON.
pub(crate) type Lanes<S> = f32x16<S>;
pub(crate) const LANES: usize = 16;
pub(crate) type Octet = [f32; 8];
/// The [`Lanes`] of a plane.
pub(crate) const STRIPS: usize = TILE_ROWS / LANES;

/// Whether there are 32 registers of 16 lanes.
#[inline(always)]
pub(crate) const fn is_wide<S: Simd>() -> bool {
    S::f32s::LEN == LANES
}

#[inline(always)]
pub(crate) fn splat<S: Simd>(simd: S, value: f32) -> Lanes<S> {
    Lanes::splat(simd, value)
}

#[inline(always)]
pub(crate) fn load<S: Simd>(simd: S, values: &[f32], at: usize) -> Lanes<S> {
    Lanes::from_slice(simd, &values[at..at + LANES])
}

#[inline(always)]
pub(crate) fn store<S: Simd>(lanes: Lanes<S>, values: &mut [f32], at: usize) {
    lanes.store_slice(&mut values[at..at + LANES]);
}

#[inline(always)]
pub(crate) fn load_plane<S: Simd>(simd: S, plane: &Plane) -> [Lanes<S>; STRIPS] {
    let mut strips = [splat(simd, 0.0); STRIPS];
    for (strip, lanes) in strips.iter_mut().enumerate() {
        *lanes = load(simd, plane, strip * LANES);
    }
    strips
}

/// eˣ for x ≤ 40, to 3e-7. Arguments below −40 count as −40, so that products of two results stay
/// clear of subnormal numbers, which are slow on many processors.
#[inline(always)]
pub(crate) fn exp<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    // Adding this rounds to an integer n and leaves n + 127 in the low bits.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    let x = x.max(-40.0);
    let rounded = x.mul_add(std::f32::consts::LOG2_E, ROUNDER);
    let r = (rounded - ROUNDER).mul_add(-std::f32::consts::LN_2, x);
    let power: Lanes<S> = (rounded.bitcast::<u32x16<S>>() << 23).bitcast();
    // A minimax fit of (eʳ − 1)/r on |r| ≤ ln(2)/2.
    let series = (r.mul_add(0.008_289_291, 0.041_897_82).mul_add(r, 0.166_676_52))
        .mul_add(r, 0.499_991_5)
        .mul_add(r, 0.999_999_7);
    series.mul_add(r * power, power)
}

/// ln x for normal, positive x.
#[inline(always)]
pub(crate) fn ln<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    const ROOT_HALF: u32 = std::f32::consts::FRAC_1_SQRT_2.to_bits();
    // x = m·2ᵉ with m in [√½, √2).
    let shifted = x.bitcast::<u32x16<S>>() + (1.0_f32.to_bits() - ROOT_HALF);
    let exponent = (shifted >> 23).cast_signed().to_float::<Lanes<S>>() - 127.0;
    let m: Lanes<S> = ((shifted & 0x007f_ffff) + ROOT_HALF).bitcast();
    // ln m = 2·atanh(s).
    let s = (m - 1.0) / (m + 1.0);
    let s2 = s * s;
    let series = s2.mul_add(2.0 / 7.0, 2.0 / 5.0).mul_add(s2, 2.0 / 3.0).mul_add(s2, 2.0);
    exponent.mul_add(std::f32::consts::LN_2, s * series)
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    // The portable interleave crosses 128-bit halves in every round; this crosses them once.
    #[inline(always)]
    fn transpose_avx2(_token: Avx2, rows: [[f32; 8]; 8]) -> [[f32; 8]; 8] {
        use std::arch::x86_64::*;
        let r: [__m256; 8] = bytemuck::cast(rows);
        let mut out = r;
        let mut quads = r;
        for half in [0, 4] {
            let low01 = _mm256_unpacklo_ps(r[half], r[half + 1]);
            let high01 = _mm256_unpackhi_ps(r[half], r[half + 1]);
            let low23 = _mm256_unpacklo_ps(r[half + 2], r[half + 3]);
            let high23 = _mm256_unpackhi_ps(r[half + 2], r[half + 3]);
            quads[half] = _mm256_shuffle_ps::<0x44>(low01, low23);
            quads[half + 1] = _mm256_shuffle_ps::<0xee>(low01, low23);
            quads[half + 2] = _mm256_shuffle_ps::<0x44>(high01, high23);
            quads[half + 3] = _mm256_shuffle_ps::<0xee>(high01, high23);
        }
        for i in 0..4 {
            out[i] = _mm256_permute2f128_ps::<0x20>(quads[i], quads[i + 4]);
            out[i + 4] = _mm256_permute2f128_ps::<0x31>(quads[i], quads[i + 4]);
        }
        bytemuck::cast(out)
    }
);

#[inline(always)]
pub(crate) fn transpose<S: Simd>(simd: S, mut rows: [[f32; 8]; 8]) -> [[f32; 8]; 8] {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = simd.level().as_avx2() {
        return transpose_avx2(avx2, rows);
    }
    for _ in 0..3 {
        let before = rows;
        for i in 0..4 {
            let (low, high) = f32x8::load_array(simd, before[i])
                .interleave(f32x8::load_array(simd, before[i + 4]));
            (rows[2 * i], rows[2 * i + 1]) = (low.to_array(), high.to_array());
        }
    }
    rows
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    #[inline(always)]
    fn prefetch_avx2(_token: Avx2, values: &[f32]) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        for line in values.as_chunks::<LANES>().0 {
            _mm_prefetch::<_MM_HINT_T1>(line.as_ptr().cast());
        }
    }
);

/// Starts to load `values` into the cache, on processors where that can be asked for.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(crate) fn prefetch<S: Simd>(simd: S, values: &[f32]) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = simd.level().as_avx2() {
        prefetch_avx2(avx2, values);
    }
}

/// What a kernel will read next. It is asked for a little at a time, since a burst of prefetches
/// stalls as loads would.
#[derive(Default)]
pub(crate) struct Ahead<'a>(pub [&'a [f32]; 2]);

impl Ahead<'_> {
    /// Asks for up to so many cache lines.
    #[inline(always)]
    pub fn fetch<S: Simd>(&mut self, simd: S, lines: usize) {
        let [first, second] = &mut self.0;
        if !first.is_empty() {
            let (now, later) = first.split_at(first.len().min(lines * LANES));
            prefetch(simd, now);
            *first = if later.is_empty() { std::mem::take(second) } else { later };
        }
    }
}

/// Planes turn into rows this many at a time, so that the rows stay in the cache at any K.
pub(crate) const BAND: usize = 128;
/// The floats of such a row, padded so that a column of rows does not crowd a few cache sets.
pub(crate) const BAND_STRIDE: usize = BAND + LANES;

/// Turns up to a [`BAND`] of planes into rows. The planes come in multiples of 8.
#[inline(always)]
pub(crate) fn planes_to_rows<S: Simd>(simd: S, planes: &[Plane], rows: &mut [f32]) {
    let rows = &mut rows.as_chunks_mut::<BAND_STRIDE>().0[..TILE_ROWS];
    for (octet, planes) in (0..BAND / 8).zip(planes.as_chunks::<8>().0) {
        for (block, rows) in (0..TILE_ROWS / 8).zip(rows.as_chunks_mut::<8>().0) {
            let mut square = [[0.0; 8]; 8];
            for i in 0..8 {
                square[i] = planes[i].as_chunks().0[block];
            }
            let square = transpose(simd, square);
            for i in 0..8 {
                rows[i].as_chunks_mut().0[octet] = square[i];
            }
        }
    }
}

/// The inverse of [`planes_to_rows`].
#[inline(always)]
pub(crate) fn rows_to_planes<S: Simd>(simd: S, rows: &[f32], planes: &mut [Plane]) {
    let rows = &rows.as_chunks::<BAND_STRIDE>().0[..TILE_ROWS];
    for (octet, planes) in (0..BAND / 8).zip(planes.as_chunks_mut::<8>().0) {
        for (block, rows) in (0..TILE_ROWS / 8).zip(rows.as_chunks::<8>().0) {
            let mut square = [[0.0; 8]; 8];
            for i in 0..8 {
                square[i] = rows[i].as_chunks().0[octet];
            }
            let square = transpose(simd, square);
            for i in 0..8 {
                planes[i].as_chunks_mut().0[block] = square[i];
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;
    use crate::simd::levels;

    #[test]
    fn exp_and_ln_match_the_standard_library() {
        for level in levels() {
            for step in 0..8000 {
                let x = -40.0 + step as f32 * 0.01;
                let got = dispatch!(level, simd => exp(splat(simd, x))[0]);
                let error = (f64::from(got) / f64::from(x).exp() - 1.0).abs();
                assert!(error < 3e-7 + 6e-8 * f64::from(x.abs()), "exp({x}) is off by {error}");
                let back = dispatch!(level, simd => ln(splat(simd, got))[0]);
                let exact = f64::from(got).ln();
                assert!((f64::from(back) - exact).abs() <= 4e-7 * exact.abs(), "ln({got})");
            }
        }
    }

    #[test]
    fn transpose_swaps_rows_and_columns_at_every_level() {
        let square: [[f32; 8]; 8] =
            std::array::from_fn(|i| std::array::from_fn(|j| (8 * i + j) as f32));
        let expected = std::array::from_fn(|i| std::array::from_fn(|j| square[j][i]));
        for level in levels() {
            assert_eq!(dispatch!(level, simd => transpose(simd, square)), expected);
        }
    }
}
