//! Products with one-hot columns, as table look-ups by code.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f32x16};
use fearless_simd_macros::simd;

use super::crosses::Crosses;
use super::lanes::is_wide;
use crate::backend::tiles::{Inputs, Plane, TILE_ROWS, Tile, TileCodes};

/// Where each of a tile's categories is in a table with a row per input.
#[derive(Default)]
pub(crate) struct CodeLookup {
    /// Per column and row, in pairs of floats, which is the most that an address can scale by.
    places: Vec<[u32; TILE_ROWS]>,
}

impl CodeLookup {
    /// `stride` is the table's floats per row.
    #[inline(always)]
    pub fn locate(&mut self, codes: &TileCodes<'_>, inputs: &Inputs, stride: usize) {
        self.places.resize(inputs.columns.len(), [0; TILE_ROWS]);
        match codes {
            TileCodes::Narrow(codes) => self.fill(codes, inputs, stride as u32 / 2),
            TileCodes::Wide(codes) => self.fill(codes, inputs, stride as u32 / 2),
            TileCodes::Full(codes) => self.fill(codes, inputs, stride as u32 / 2),
        }
    }

    /// As [`Self::locate`], in a table of the `crosses` if there are any.
    #[inline(always)]
    pub fn locate_crossed(
        &mut self,
        codes: &TileCodes<'_>,
        inputs: &Inputs,
        crosses: &Crosses,
        stride: usize,
    ) {
        let (TileCodes::Narrow(codes), false) = (codes, crosses.is_empty()) else {
            return self.locate(codes, inputs, stride);
        };
        self.places.resize(crosses.lookups.len(), [0; TILE_ROWS]);
        for (places, cross) in self.places.iter_mut().zip(&crosses.lookups) {
            // A table of crosses is small enough for 16 bits.
            let [start, step, unit] = [cross.start, cross.step, stride / 2].map(|x| x as u16);
            let others = cross.other.map_or([0; TILE_ROWS], |other| codes[other]);
            for ((place, code), other) in places.iter_mut().zip(codes[cross.column]).zip(others) {
                let row = u16::from(code).wrapping_mul(step).wrapping_add(other.into());
                *place = row.wrapping_add(start).wrapping_mul(unit).into();
            }
        }
    }

    #[inline(always)]
    fn fill(&mut self, codes: &[[impl Copy + Into<u32>; TILE_ROWS]], inputs: &Inputs, stride: u32) {
        for ((places, &codes), column) in self.places.iter_mut().zip(codes).zip(&inputs.columns) {
            let first = column.start as u32;
            for (place, code) in places.iter_mut().zip(codes) {
                *place = first.wrapping_add(code.into()).wrapping_mul(stride);
            }
        }
    }
}

/// Takes a tile's rows off `features`, which has a plane per feature.
#[inline(always)]
pub(crate) fn subtract_rows(tile: &Tile<'_>, inputs: &Inputs, features: &mut [Plane]) {
    let (dense, mut rest) = features.split_at_mut(inputs.dense);
    dense.as_flattened_mut().iter_mut().zip(tile.planes.as_flattened()).for_each(|(a, x)| *a -= x);
    for (index, column) in inputs.columns.iter().enumerate() {
        let levels = rest.split_off_mut(..column.len() - 1).unwrap_or_default();
        for row in 0..TILE_ROWS {
            let code = match tile.codes {
                TileCodes::Narrow(codes) => codes[index][row].into(),
                TileCodes::Wide(codes) => codes[index][row].into(),
                TileCodes::Full(codes) => codes[index][row] as usize,
            };
            // An unseen category has no feature.
            if let Some(plane) = levels.get_mut(code) {
                plane[row] -= 1.0;
            }
        }
    }
}

/// Calls `$kernel` until it has covered the `$lanes`, with up to `$most` vectors at a time.
macro_rules! across_lanes {
    ($kernel:ident, $most:literal, $simd:ident, $lookup:ident, $lanes:ident, $stride:ident, $from:ident, $to:ident) => {
        let mut first = 0;
        while first < $lanes {
            let (places, from, to) = (&$lookup.places, &$from[first..], &mut $to[first..]);
            first += match $lanes - first {
                64.. if const { is_wide::<S>() } => {
                    $kernel::<S, f32x16<S>, 4>($simd, places, $stride, from, to)
                }
                32.. if const { is_wide::<S>() } => {
                    $kernel::<S, f32x16<S>, 2>($simd, places, $stride, from, to)
                }
                16 if const { is_wide::<S>() } => {
                    $kernel::<S, f32x16<S>, 1>($simd, places, $stride, from, to)
                }
                8 => $kernel::<S, f32x8<S>, 1>($simd, places, $stride, from, to),
                24 => $kernel::<S, f32x8<S>, 3>($simd, places, $stride, from, to),
                lanes if lanes >= 8 * $most => {
                    $kernel::<S, f32x8<S>, $most>($simd, places, $stride, from, to)
                }
                _ => $kernel::<S, f32x8<S>, 2>($simd, places, $stride, from, to),
            };
        }
    };
}

/// Sets the first `lanes` of each tile row, `stride` apart, to the sum of its categories' rows.
#[simd]
pub(crate) fn gather<S: Simd>(
    simd: S,
    lookup: &CodeLookup,
    lanes: usize,
    stride: usize,
    table: &[f32],
    rows: &mut [f32],
) {
    across_lanes!(gather_vectors, 3, simd, lookup, lanes, stride, table, rows);
}

/// Adds the first `lanes` of each tile row, `stride` apart, to its categories' rows.
#[simd]
pub(crate) fn scatter<S: Simd>(
    simd: S,
    lookup: &CodeLookup,
    lanes: usize,
    stride: usize,
    rows: &[f32],
    table: &mut [f32],
) {
    across_lanes!(scatter_vectors, 8, simd, lookup, lanes, stride, rows, table);
}

#[inline(always)]
fn gather_vectors<S: Simd, V: SimdFloat<S, Element = f32>, const WIDTH: usize>(
    simd: S,
    places: &[[u32; TILE_ROWS]],
    stride: usize,
    table: &[f32],
    rows: &mut [f32],
) -> usize {
    let (lanes, table) = (WIDTH * V::LEN, table.as_chunks::<2>().0);
    for quad in 0..TILE_ROWS / 4 {
        let mut sums = [[V::splat(simd, 0.0); WIDTH]; 4];
        for column in places {
            for (sums, &place) in sums.iter_mut().zip(&column.as_chunks::<4>().0[quad]) {
                let entries = table[place as usize..place as usize + lanes / 2].as_flattened();
                for (sum, entry) in sums.iter_mut().zip(entries.chunks_exact(V::LEN)) {
                    *sum += V::from_slice(simd, entry);
                }
            }
        }
        for (row, sums) in sums.iter().enumerate() {
            let targets = rows[(4 * quad + row) * stride..][..lanes].chunks_exact_mut(V::LEN);
            sums.iter().zip(targets).for_each(|(sum, target)| sum.store_slice(target));
        }
    }
    lanes
}

#[inline(always)]
fn scatter_vectors<S: Simd, V: SimdFloat<S, Element = f32>, const WIDTH: usize>(
    simd: S,
    places: &[[u32; TILE_ROWS]],
    stride: usize,
    rows: &[f32],
    table: &mut [f32],
) -> usize {
    let (lanes, table) = (WIDTH * V::LEN, table.as_chunks_mut::<2>().0);
    // Neighbouring rows often share a level, and the other columns hide the wait for its sum.
    for row in 0..TILE_ROWS {
        let mut values = [V::splat(simd, 0.0); WIDTH];
        let sources = rows[row * stride..][..lanes].chunks_exact(V::LEN);
        values.iter_mut().zip(sources).for_each(|(value, x)| *value = V::from_slice(simd, x));
        for place in places.iter().map(|column| column[row] as usize) {
            let entries = table[place..place + lanes / 2].as_flattened_mut();
            for (entry, &value) in entries.chunks_exact_mut(V::LEN).zip(&values) {
                (V::from_slice(simd, entry) + value).store_slice(entry);
            }
        }
    }
    lanes
}
