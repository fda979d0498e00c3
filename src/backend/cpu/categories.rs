//! Products with one-hot columns, as table look-ups by code.

use fearless_simd::f32x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::lanes::Octet;
use crate::backend::tiles::{Inputs, Plane, TILE_ROWS, Tile, TileCodes};

/// Where each of a tile's categories is in a table with a row per input.
#[derive(Default)]
pub(crate) struct CodeLookup {
    /// Per column and row, in octets.
    places: Vec<[u32; TILE_ROWS]>,
}

impl CodeLookup {
    /// `stride` is the table's octets per row.
    #[inline(always)]
    pub fn locate(&mut self, codes: &TileCodes<'_>, inputs: &Inputs, stride: usize) {
        self.places.resize(inputs.columns.len(), [0; TILE_ROWS]);
        match codes {
            TileCodes::Narrow(codes) => self.fill(codes, inputs, stride as u32),
            TileCodes::Wide(codes) => self.fill(codes, inputs, stride as u32),
            TileCodes::Full(codes) => self.fill(codes, inputs, stride as u32),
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

/// Calls `$kernel` for up to three octets at a time, which with four rows fills the registers.
macro_rules! by_octets {
    ($kernel:ident, $simd:ident, $lookup:ident, $octets:ident, $stride:ident, $from:ident, $to:ident) => {
        let mut first = 0;
        while first < $octets {
            let (places, from, to) = (&$lookup.places, &$from[first..], &mut $to[first..]);
            first += match $octets - first {
                1 => $kernel::<S, 1>($simd, places, $stride, from, to),
                2 | 4 => $kernel::<S, 2>($simd, places, $stride, from, to),
                _ => $kernel::<S, 3>($simd, places, $stride, from, to),
            };
        }
    };
}

/// Sets the first `octets` of each tile row, `stride` apart, to the sum of its categories' rows.
#[simd]
pub(crate) fn gather<S: Simd>(
    simd: S,
    lookup: &CodeLookup,
    octets: usize,
    stride: usize,
    table: &[Octet],
    rows: &mut [Octet],
) {
    by_octets!(gather_octets, simd, lookup, octets, stride, table, rows);
}

/// Adds the first `octets` of each tile row, `stride` apart, to its categories' rows.
#[simd]
pub(crate) fn scatter<S: Simd>(
    simd: S,
    lookup: &CodeLookup,
    octets: usize,
    stride: usize,
    rows: &[Octet],
    table: &mut [Octet],
) {
    by_octets!(scatter_octets, simd, lookup, octets, stride, rows, table);
}

#[inline(always)]
fn gather_octets<S: Simd, const OCTETS: usize>(
    simd: S,
    places: &[[u32; TILE_ROWS]],
    stride: usize,
    table: &[Octet],
    rows: &mut [Octet],
) -> usize {
    for quad in 0..TILE_ROWS / 4 {
        let mut sums = [[f32x8::splat(simd, 0.0); OCTETS]; 4];
        for column in places {
            for (sums, &place) in sums.iter_mut().zip(&column.as_chunks::<4>().0[quad]) {
                for (sum, entry) in
                    sums.iter_mut().zip(&table[place as usize..place as usize + OCTETS])
                {
                    *sum += f32x8::load_array_ref(simd, entry);
                }
            }
        }
        for (row, sums) in sums.iter().enumerate() {
            for (target, sum) in rows[(4 * quad + row) * stride..][..OCTETS].iter_mut().zip(sums) {
                *target = sum.to_array();
            }
        }
    }
    OCTETS
}

#[inline(always)]
fn scatter_octets<S: Simd, const OCTETS: usize>(
    simd: S,
    places: &[[u32; TILE_ROWS]],
    stride: usize,
    rows: &[Octet],
    table: &mut [Octet],
) -> usize {
    // Neighbouring rows often share a level, and the other columns hide the wait for its sum.
    for row in 0..TILE_ROWS {
        let mut values = [f32x8::splat(simd, 0.0); OCTETS];
        for (value, source) in values.iter_mut().zip(&rows[row * stride..][..OCTETS]) {
            *value = f32x8::load_array_ref(simd, source);
        }
        for place in places.iter().map(|column| column[row] as usize) {
            for (entry, &value) in table[place..place + OCTETS].iter_mut().zip(&values) {
                *entry = (f32x8::load_array_ref(simd, entry) + value).to_array();
            }
        }
    }
    OCTETS
}
