//! Products with one-hot columns, as table look-ups by code.

use std::ops::Range;

use fearless_simd::f32x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::backend::tiles::{Codes, TILE_ROWS};

type Octet = [f32; 8];

/// A tile's codes, and how they index a table with a row per input.
#[derive(Clone, Copy)]
pub(crate) struct Lookup<'a> {
    pub codes: &'a Codes<'a>,
    /// Each column's inputs.
    pub columns: &'a [Range<usize>],
    /// Octets per table row.
    pub table_stride: usize,
    /// Octets per tile row.
    pub row_stride: usize,
    /// How many octets of each row take part.
    pub octets: usize,
}

/// Calls `$kernel` for up to three octets at a time, which with four rows fills the registers.
macro_rules! by_octets {
    ($kernel:ident, $simd:ident, $lookup:ident, $from:ident, $to:ident) => {
        match $lookup.codes {
            Codes::Narrow(codes) => by_octets!(@ $kernel, $simd, $lookup, codes, $from, $to),
            Codes::Wide(codes) => by_octets!(@ $kernel, $simd, $lookup, codes, $from, $to),
            Codes::Full(codes) => by_octets!(@ $kernel, $simd, $lookup, codes, $from, $to),
        }
    };
    (@ $kernel:ident, $simd:ident, $lookup:ident, $codes:ident, $from:ident, $to:ident) => {{
        let mut first = 0;
        while first < $lookup.octets {
            let (from, to) = (&$from[first..], &mut $to[first..]);
            first += match $lookup.octets - first {
                1 => $kernel::<S, _, 1>($simd, $lookup, $codes, from, to),
                2 | 4 => $kernel::<S, _, 2>($simd, $lookup, $codes, from, to),
                _ => $kernel::<S, _, 3>($simd, $lookup, $codes, from, to),
            };
        }
    }};
}

/// Sets each tile row to the sum of its categories' table rows.
#[simd]
pub(crate) fn gather<S: Simd>(simd: S, lookup: Lookup<'_>, table: &[Octet], rows: &mut [Octet]) {
    by_octets!(gather_octets, simd, lookup, table, rows);
}

/// Adds each tile row to its categories' table rows.
#[simd]
pub(crate) fn scatter<S: Simd>(simd: S, lookup: Lookup<'_>, rows: &[Octet], table: &mut [Octet]) {
    by_octets!(scatter_octets, simd, lookup, rows, table);
}

#[inline(always)]
fn gather_octets<S: Simd, Code: Copy + Into<u32>, const OCTETS: usize>(
    simd: S,
    lookup: Lookup<'_>,
    codes: &[[Code; TILE_ROWS]],
    table: &[Octet],
    rows: &mut [Octet],
) -> usize {
    let last = table.len() - OCTETS;
    for first in (0..TILE_ROWS).step_by(4) {
        let mut sums = [[f32x8::splat(simd, 0.0); OCTETS]; 4];
        for (codes, column) in codes.iter().zip(lookup.columns) {
            for row in 0..4 {
                let at = (column.start + codes[first + row].into() as usize) * lookup.table_stride;
                assert!(at <= last);
                let entry = &table[at..at + OCTETS];
                for octet in 0..OCTETS {
                    sums[row][octet] += f32x8::load_array_ref(simd, &entry[octet]);
                }
            }
        }
        for row in 0..4 {
            let target = &mut rows[(first + row) * lookup.row_stride..][..OCTETS];
            for octet in 0..OCTETS {
                target[octet] = sums[row][octet].to_array();
            }
        }
    }
    OCTETS
}

#[inline(always)]
fn scatter_octets<S: Simd, Code: Copy + Into<u32>, const OCTETS: usize>(
    simd: S,
    lookup: Lookup<'_>,
    codes: &[[Code; TILE_ROWS]],
    rows: &[Octet],
    table: &mut [Octet],
) -> usize {
    let last = table.len() - OCTETS;
    for first in (0..TILE_ROWS).step_by(4) {
        let mut values = [[f32x8::splat(simd, 0.0); OCTETS]; 4];
        for row in 0..4 {
            let source = &rows[(first + row) * lookup.row_stride..][..OCTETS];
            for octet in 0..OCTETS {
                values[row][octet] = f32x8::load_array_ref(simd, &source[octet]);
            }
        }
        for (codes, column) in codes.iter().zip(lookup.columns) {
            for row in 0..4 {
                let at = (column.start + codes[first + row].into() as usize) * lookup.table_stride;
                assert!(at <= last);
                let entry = &mut table[at..at + OCTETS];
                for octet in 0..OCTETS {
                    let sum = f32x8::load_array_ref(simd, &entry[octet]) + values[row][octet];
                    entry[octet] = sum.to_array();
                }
            }
        }
    }
    OCTETS
}
