//! A projection's penalty: the offset O of GGᵀ from a multiple of the identity, and O·G.

use fearless_simd::{Level, dispatch};
use ndarray::ArrayView2;
use rayon::prelude::*;

use super::lanes::Ahead;
use super::product::{Left, Out, Product, Right, multiply};
use crate::backend::aligned::Aligned;
use crate::problem::comparisons::GramOffset;

/// The most columns of a panel.
const PANEL: usize = 64;

/// Each matrix is cut into panels of adjacent columns, which lie one after another.
#[derive(Default)]
pub(crate) struct Gram {
    /// G's rank and features.
    shape: (usize, usize),
    g: Aligned,
    transposed: Aligned,
    offset: Aligned,
}

/// The number and the width of the panels of so many columns.
fn panels(columns: usize) -> (usize, usize) {
    let count = columns.div_ceil(PANEL);
    (count, columns.div_ceil(count).next_multiple_of(16))
}

/// Sets `out` to leftᵀ·right, for two panels and their widths. The right one has the rows that count.
fn multiply_panels(
    level: Level,
    (left, rows): (&[f32], usize),
    (right, lanes): (&[f32], usize),
    out: &mut [f32],
) {
    let (left, depth) = (Left::columns(left, rows), right.len() / lanes);
    let product =
        Product { left, right: Right { values: right, stride: lanes }, rows, depth, lanes };
    let out = Out { values: out, stride: lanes, adds: false };
    dispatch!(level, simd => multiply(simd, &product, out, &mut Ahead([&[], &[]])));
}

impl Gram {
    /// Adds pull·O·G to `gradient`, and returns Σ O².
    pub fn add(
        &mut self,
        level: Level,
        g: ArrayView2<'_, f64>,
        GramOffset { unit, centre, pull }: GramOffset,
        gradient: &mut [f64],
    ) -> f64 {
        let (rank, features) = g.dim();
        let ((bands, height), (_, width)) = (panels(rank), panels(features));
        self.lay_out(level, g, unit.sqrt().recip());
        let Self { g, transposed, offset, .. } = self;
        let band = |at: usize| (&transposed[at * features * height..][..features * height], height);
        let (square, panel) = (height * height, bands * height * height);

        // O is symmetric, so the squares below its diagonal are copies of those above.
        offset.par_chunks_mut(square).enumerate().for_each(|(at, out)| {
            let (row, column) = (at % bands, at / bands);
            if row <= column {
                multiply_panels(level, band(row), band(column), out);
            }
            if row == column {
                let diagonal = out.iter_mut().step_by(height + 1).take(rank - row * height);
                diagonal.for_each(|x| *x -= centre as f32);
            }
        });
        for column in 0..bands {
            let (before, after) = offset.split_at_mut((column + 1) * panel);
            for (row, later) in (column + 1..).zip(after.chunks_exact(panel)) {
                let above = &later[column * square..][..square];
                let below = &mut before[column * panel + row * square..][..square];
                for (at, line) in below.chunks_exact_mut(height).enumerate() {
                    line.iter_mut()
                        .zip(above.chunks_exact(height))
                        .for_each(|(x, row)| *x = row[at]);
                }
            }
        }

        let pull = pull * unit.sqrt();
        let jobs = gradient.par_chunks_mut(height * features).zip(offset.par_chunks(panel));
        let squares = jobs.map(|(gradient, offset)| {
            let mut product = Aligned::zeros(height * width);
            for (at, columns) in g.chunks_exact(rank * width).enumerate() {
                multiply_panels(level, (offset, height), (columns, width), &mut product);
                let rows = gradient.chunks_exact_mut(features).zip(product.chunks_exact(width));
                dispatch!(level, _simd => for (row, product) in rows {
                    let pairs = row[at * width..].iter_mut().zip(product);
                    pairs.for_each(|(sum, &x)| *sum += pull * f64::from(x));
                });
            }
            let mut sums = [0.0; 16];
            dispatch!(level, _simd => for values in offset.as_chunks::<16>().0 {
                sums.iter_mut().zip(values).for_each(|(sum, &x)| *sum += f64::from(x).powi(2));
            });
            sums.iter().sum()
        });
        squares.collect::<Vec<f64>>().iter().sum()
    }

    /// Writes `scale`·G and its transpose as panels. Only the padding of the last ones stays zero.
    fn lay_out(&mut self, level: Level, g: ArrayView2<'_, f64>, scale: f64) {
        let (rank, features) = g.dim();
        let ((bands, height), (count, width)) = (panels(rank), panels(features));
        if std::mem::replace(&mut self.shape, g.dim()) != g.dim() {
            self.g.reset(count * rank * width);
            self.transposed.reset(bands * features * height);
            self.offset.reset((bands * height).pow(2));
        }
        let g = g.as_standard_layout();
        let g = g.as_slice().expect("in rows");
        self.g.par_chunks_mut(rank * width).enumerate().for_each(|(at, panel)| {
            let rows = panel.chunks_exact_mut(width).zip(g.chunks_exact(features));
            dispatch!(level, _simd => for (target, row) in rows {
                target.iter_mut().zip(&row[at * width..]).for_each(|(x, g)| *x = (scale * g) as f32);
            });
        });
        let panels = &*self.g;
        self.transposed.par_chunks_mut(features * height).enumerate().for_each(|(band, out)| {
            for (out, panel) in
                out.chunks_mut(width * height).zip(panels.chunks_exact(rank * width))
            {
                let rows = panel[band * height * width..].chunks_exact(width);
                for (at, line) in out.chunks_exact_mut(height).enumerate() {
                    line.iter_mut().zip(rows.clone()).for_each(|(x, row)| *x = row[at]);
                }
            }
        });
    }
}
