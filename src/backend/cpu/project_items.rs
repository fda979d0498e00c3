//! Projects items through G once per pass.

use fearless_simd::{Level, Simd, dispatch};
use ndarray::ArrayView2;
use rayon::prelude::*;

use super::categories::{CodeLookup, gather};
use super::lanes::{Ahead, Octet, transpose};
use super::product::{Left, Out, Product, Right, multiply};
use super::reduce::Workers;
use crate::backend::aligned::Aligned;
use crate::backend::tiles::{TILE_ROWS, Tiles};
use crate::data::Features;

/// Less work than this, in floats converted, is not worth handing to another thread.
const SMALLEST_JOB: usize = 1 << 13;

pub(crate) struct Projector {
    pub tiles: Tiles,
    pub(super) items: usize,
    /// Gᵀ with a row per input.
    table: Aligned,
    /// The projected items, in rows of the rank rounded up to 8.
    pub points: Aligned,
    pub stride: usize,
    pub(super) workers: Workers<PullScratch>,
}

#[derive(Default)]
pub(super) struct PullScratch {
    /// A band of a tile's gradients, in f32.
    pub rows: Aligned,
    /// A band of the gradient by Gᵀ, with a row per input.
    pub table: Aligned,
    pub lookup: CodeLookup,
}

impl Projector {
    pub fn new(items: &Features) -> Self {
        let rows: Vec<u32> = (0..items.rows as u32).collect();
        let everything = 0..items.rows;
        let no_shift = vec![0.0; items.shape.dense];
        Self {
            tiles: Tiles::new(items, &rows, &[everything], &no_shift, None),
            items: items.rows,
            table: Aligned::default(),
            points: Aligned::default(),
            stride: 0,
            workers: Workers::default(),
        }
    }

    pub fn project_items(&mut self, level: Level, g: ArrayView2<'_, f64>) {
        let (tiles, stride) = (&self.tiles, g.nrows().next_multiple_of(8));
        // Every pass writes the same places, and the others stay zero.
        if stride != self.stride {
            self.stride = stride;
            self.table.reset(tiles.inputs.len() * stride);
            self.points.reset(tiles.strata[0].len() * TILE_ROWS * stride);
        }
        let (inputs, g) = (&tiles.inputs, g.as_standard_layout());
        let g = g.as_slice().expect("in the standard layout");
        let at_once = (SMALLEST_JOB / stride).next_multiple_of(8).max(32);
        let (mut jobs, mut table, mut feature) = (Vec::new(), &mut *self.table, 0);
        // The bias follows the dense features, as a spare follows each column's levels.
        for len in std::iter::once(inputs.planes()).chain(inputs.columns.iter().map(|c| c.len())) {
            let own = table.split_off_mut(..len * stride).expect("a row for each input");
            let parts = own[..(len - 1) * stride].chunks_mut(at_once * stride);
            jobs.extend(parts.zip((feature..).step_by(at_once)));
            feature += len - 1;
        }
        jobs.into_par_iter().for_each(|(rows, first)| {
            let (rows, features) = (rows.as_chunks_mut().0, inputs.of_feature.len());
            dispatch!(level, simd => store_columns(simd, &g[first..], features, rows, stride / 8));
        });

        let (table, items) = (&*self.table, self.items);
        let fewest = (32 * SMALLEST_JOB).div_ceil(TILE_ROWS * stride * inputs.planes());
        let blocks = self.points.par_chunks_mut(TILE_ROWS * stride).with_min_len(fewest.min(4));
        blocks.enumerate().for_each_init(CodeLookup::default, |lookup, (index, points)| {
            let (tile, adds) = (tiles.tile(index), !inputs.columns.is_empty());
            let product = Product {
                left: Left::columns(tile.planes.as_flattened(), TILE_ROWS),
                right: Right { values: table, stride },
                rows: TILE_ROWS.min(items - index * TILE_ROWS),
                depth: inputs.dense,
                lanes: stride,
            };
            dispatch!(level, simd => {
                if adds {
                    lookup.locate(&tile.codes, inputs, stride);
                    gather(simd, lookup, stride, stride, table, points);
                }
                let ahead = &mut Ahead([tiles.words_of(index + 1), &[]]);
                multiply(simd, &product, Out { values: points, stride, adds }, ahead);
            });
        });
    }
}

/// Sets each of the `rows` of so many `octets` to a column of `matrix`, and zeros after its end.
#[inline(always)]
fn store_columns<S: Simd>(
    simd: S,
    matrix: &[f64],
    stride: usize,
    rows: &mut [Octet],
    octets: usize,
) {
    for (octet, band) in matrix.chunks(8 * stride).enumerate() {
        for (block, rows) in rows.chunks_mut(8 * octets).enumerate() {
            if rows.len() == 8 * octets && band.len() > 7 * stride {
                let mut square = [[0.0; 8]; 8];
                for (i, target) in square.iter_mut().enumerate() {
                    let source = &band[i * stride + 8 * block..][..8];
                    (0..8).for_each(|j| target[j] = source[j] as f32);
                }
                let square = transpose(simd, square);
                (0..8).for_each(|j| rows[j * octets + octet] = square[j]);
            } else {
                for (j, row) in rows.chunks_mut(octets).enumerate() {
                    let column = band[8 * block + j..].iter().step_by(stride);
                    row[octet] = [0.0; 8];
                    row[octet].iter_mut().zip(column).for_each(|(cell, &x)| *cell = x as f32);
                }
            }
        }
    }
}
