//! The matrices that span a subspace, in f32.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};
use ndarray::ArrayView2;
use rayon::prelude::*;

use super::lanes::{LANES, splat};

/// The entries of one job, which stay in the cache while the matrices go by.
const PART: usize = 1 << 12;

/// Each matrix is padded with zeros to whole vectors.
#[derive(Default)]
pub(crate) struct Basis {
    matrices: Vec<Vec<f32>>,
    /// Their rank and features.
    pub shape: (usize, usize),
}

impl Basis {
    /// Makes `g` the first matrix. The room for the others is used again.
    pub fn start(&mut self, level: Level, g: ArrayView2<'_, f64>) {
        if std::mem::replace(&mut self.shape, g.dim()) != g.dim() {
            self.matrices.clear();
        }
        self.set(level, 0, 1.0, g.as_standard_layout().as_slice().expect("in rows"));
    }

    /// Sets `out` to the sum of these multiples of the first matrices.
    pub fn combine(&self, level: Level, multiples: &[f64], out: &mut Vec<f64>) {
        out.resize(self.shape.0 * self.shape.1, 0.0);
        out.par_chunks_mut(PART).enumerate().for_each(|(part, out)| {
            let mut sums = [0.0; PART];
            dispatch!(level, _simd => {
                // The start is the largest term, so it comes last.
                for (matrix, &multiple) in self.matrices.iter().zip(multiples).rev() {
                    let pairs = sums.iter_mut().zip(&matrix[part * PART..]);
                    pairs.for_each(|(sum, x)| *sum += multiple as f32 * x);
                }
                out.iter_mut().zip(&sums).for_each(|(out, &sum)| *out = sum.into());
            });
        });
    }

    /// Puts `scale` times `values` in this place, and returns its products with the matrices up to itself.
    pub fn set(&mut self, level: Level, place: usize, scale: f64, values: &[f64]) -> Vec<f64> {
        if place == self.matrices.len() {
            self.matrices.push(vec![0.0; values.len().next_multiple_of(LANES)]);
        }
        let (earlier, rest) = self.matrices.split_at_mut(place);
        let parts = rest[0].par_chunks_mut(PART).zip(values.par_chunks(PART)).enumerate();
        let parts = parts.map(|(part, (new, values))| {
            let mut products = Vec::with_capacity(place + 1);
            dispatch!(level, simd => {
                new.iter_mut().zip(values).for_each(|(new, value)| *new = (scale * value) as f32);
                for other in earlier.iter().map(|matrix| &matrix[part * PART..]).chain([&*new]) {
                    products.push(product(simd, new, other));
                }
            });
            products
        });
        let parts: Vec<_> = parts.collect();
        (0..=place).map(|at| parts.iter().map(|part| f64::from(part[at])).sum()).collect()
    }
}

#[inline(always)]
fn product<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    // Two sums take turns, so that neither waits for its last multiply-add.
    let (mut sum, mut other) = (splat(simd, 0.0), splat(simd, 0.0));
    for (a, b) in a.as_chunks().0.iter().zip(b.as_chunks().0) {
        let (a, b) = (f32x16::load_array_ref(simd, a), f32x16::load_array_ref(simd, b));
        (sum, other) = (other, a.mul_add(b, sum));
    }
    (sum + other).reduce_sum()
}
