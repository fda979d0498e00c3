//! Projects items through G once per pass.

use fearless_simd::{Level, dispatch};
use ndarray::ArrayView2;
use rayon::prelude::*;

use super::categories::{CodeLookup, gather};
use super::products::{Matrix, MatrixSums, add_transposed_product};
use super::reduce::Workers;
use crate::backend::aligned::Aligned;
use crate::backend::tiles::{TILE_ROWS, Tiles};
use crate::data::Features;

pub(crate) struct Projector {
    pub tiles: Tiles,
    /// Gᵀ with a row per input.
    table: Aligned,
    /// The projected items, in rows of the rank rounded up to 8.
    pub points: Aligned,
    pub stride: usize,
    pub totals: Vec<f64>,
    pub workers: Workers<(Aligned, CodeLookup)>,
}

impl Projector {
    pub fn new(items: &Features) -> Self {
        let rows: Vec<u32> = (0..items.rows as u32).collect();
        let everything = 0..items.rows;
        let no_shift = vec![0.0; items.shape.dense];
        Self {
            tiles: Tiles::new(items, &rows, &[everything], &no_shift, None),
            table: Aligned::default(),
            points: Aligned::default(),
            stride: 0,
            totals: Vec::new(),
            workers: Workers::default(),
        }
    }

    pub fn project_items(&mut self, level: Level, g: ArrayView2<'_, f64>) {
        let (tiles, stride) = (&self.tiles, g.nrows().next_multiple_of(8));
        self.stride = stride;
        self.table.reset(tiles.inputs.len() * stride);
        for (column, &input) in g.columns().into_iter().zip(&tiles.inputs.of_feature) {
            for (target, &value) in self.table[input * stride..].iter_mut().zip(column) {
                *target = value as f32;
            }
        }
        self.points.reset(tiles.strata[0].len() * TILE_ROWS * stride);
        let table = &*self.table;
        let blocks = self.points.par_chunks_mut(TILE_ROWS * stride).with_min_len(4).enumerate();
        blocks.for_each_init(CodeLookup::default, |lookup, (index, points)| {
            let (tile, octets) = (tiles.tile(index), stride / 8);
            let values = tile.planes[..tiles.inputs.dense].as_flattened();
            dispatch!(level, simd => {
                lookup.locate(&tile.codes, &tiles.inputs, octets);
                gather(simd, lookup, octets, octets, table.as_chunks().0, points.as_chunks_mut().0);
                let left = Matrix { values, stride: TILE_ROWS };
                let right = Matrix { values: table, stride };
                let sums = MatrixSums { out: points, stride, lanes: 0..stride };
                add_transposed_product(simd, left, TILE_ROWS, right, sums);
            });
        });
    }
}
