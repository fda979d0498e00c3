//! Dense matrices that are kept between passes, and their products on all threads.

use fearless_simd::{Level, dispatch};
use ndarray::ArrayView2;
use rayon::prelude::*;

use super::lanes::{Ahead, LANES};
use super::product::{Left, Out, Product, Right, multiply};
use crate::backend::aligned::Aligned;

/// The rows of a job.
pub(super) const STRIP: usize = 96;
/// The rows of a matrix that are transposed together: as many lanes as a product keeps in the cache.
pub(super) const BLOCK: usize = 192;

/// Rows that another type holds.
#[derive(Clone, Copy)]
pub(super) struct DenseView<'a> {
    pub values: &'a [f32],
    pub rows: usize,
    pub width: usize,
    pub stride: usize,
}

impl<'a> DenseView<'a> {
    pub fn of(matrix: ArrayView2<'a, f32>) -> Self {
        let (rows, width) = matrix.dim();
        Self { values: matrix.to_slice().expect("it is row by row"), rows, width, stride: width }
    }

    /// Up to so many rows, from `first`.
    pub fn part(self, first: usize, most: usize) -> Self {
        Self {
            values: &self.values[first * self.stride..],
            rows: most.min(self.rows - first),
            ..self
        }
    }

    pub fn row(self, row: usize) -> &'a [f32] {
        &self.values[row * self.stride..][..self.width]
    }
}

/// Rows that are padded with zeros to whole vectors.
#[derive(Default)]
pub(super) struct Dense {
    pub values: Aligned,
    rows: usize,
    width: usize,
    pub stride: usize,
}

impl Dense {
    /// For a caller that will write every row, with its padding.
    pub fn resize(&mut self, rows: usize, width: usize) {
        // An odd number of cache lines spreads a column over the cache's sets.
        (self.rows, self.width, self.stride) = (rows, width, (width.div_ceil(LANES) | 1) * LANES);
        self.values.resize(rows * self.stride);
    }

    /// The floats of a row that are written.
    pub fn lanes(&self) -> usize {
        self.width.next_multiple_of(LANES)
    }

    pub fn view(&self) -> DenseView<'_> {
        DenseView { values: &self.values, rows: self.rows, width: self.width, stride: self.stride }
    }

    pub fn copy(&mut self, from: DenseView<'_>) {
        self.resize(from.rows, from.width);
        for (at, row) in self.values.chunks_exact_mut(self.stride).enumerate() {
            row[..from.width].copy_from_slice(from.row(at));
            row[from.width..].fill(0.0);
        }
    }

    /// Sets this to `left` × `right`.
    pub fn set_product(&mut self, level: Level, left: DenseView<'_>, right: &Self) {
        self.resize(left.rows, right.width);
        self.multiply(level, right, false, |first| {
            Left::rows(&left.values[first * left.stride..], left.stride)
        });
    }

    /// Sets this to the transpose of `left` × `right`, or `adds` that to it.
    pub fn set_moments(&mut self, level: Level, left: DenseView<'_>, right: &Self, adds: bool) {
        self.resize(left.width, right.width);
        self.multiply(level, right, adds, |first| {
            Left::columns(&left.values[first..], left.stride)
        });
    }

    fn multiply<'a>(
        &mut self,
        level: Level,
        right: &Self,
        adds: bool,
        left_from: impl Fn(usize) -> Left<'a> + Sync,
    ) {
        let (stride, lanes, depth) = (self.stride, self.lanes(), right.rows);
        let right = Right { values: &right.values, stride: right.stride };
        self.values.par_chunks_mut(STRIP * stride).enumerate().for_each(|(strip, values)| {
            let (left, rows) = (left_from(strip * STRIP), values.len() / stride);
            let (product, out) =
                (Product { left, right, rows, depth, lanes }, Out { values, stride, adds });
            dispatch!(level, simd => multiply(simd, &product, out, &mut Ahead::default()));
        });
    }

    /// Sets this to `left` × the transpose of `right`.
    pub fn set_dots(&mut self, level: Level, left: DenseView<'_>, right: &Transposed) {
        self.resize(left.rows, right.rows);
        let (stride, lanes, depth) = (self.stride, self.lanes(), left.width);
        self.values.par_chunks_mut(STRIP * stride).enumerate().for_each(|(strip, values)| {
            let own = left.part(strip * STRIP, STRIP);
            for (first, block) in (0..).step_by(BLOCK).zip(right.blocks.chunks_exact(BLOCK * depth))
            {
                let product = Product {
                    left: Left::rows(own.values, own.stride),
                    right: Right { values: block, stride: BLOCK },
                    rows: own.rows,
                    depth,
                    lanes: BLOCK.min(lanes - first),
                };
                let out = Out { values: &mut values[first..], stride, adds: false };
                dispatch!(level, simd => multiply(simd, &product, out, &mut Ahead::default()));
            }
        });
    }
}

/// A matrix in blocks of rows, each of which lies column by column.
#[derive(Default)]
pub(super) struct Transposed {
    blocks: Aligned,
    rows: usize,
}

impl Transposed {
    pub fn set(&mut self, matrix: DenseView<'_>) {
        self.rows = matrix.rows;
        self.blocks.resize(matrix.rows.next_multiple_of(BLOCK) * matrix.width);
        self.blocks.par_chunks_mut(BLOCK * matrix.width).enumerate().for_each(|(at, block)| {
            let own = matrix.part(at * BLOCK, BLOCK);
            if own.rows < BLOCK {
                block.fill(0.0);
            }
            // So many rows at a time fill whole cache lines.
            for first in (0..own.rows).step_by(LANES) {
                let rows = own.part(first, LANES);
                for (column, line) in block.chunks_exact_mut(BLOCK).enumerate() {
                    let cells = rows.values[column..].iter().step_by(rows.stride);
                    line[first..][..rows.rows].iter_mut().zip(cells).for_each(|(to, &x)| *to = x);
                }
            }
        });
    }
}
