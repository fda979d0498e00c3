//! Rows times Gᵀ in f64. A saved model's points come from here, so each sum takes its terms in one
//! order and rounds every product, whatever the processor.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f64x8};
use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use crate::data::{Features, Shape};
use crate::simd;

/// The rows that share each load of G.
const ROWS: usize = 4;
/// The rows of a job.
const JOB: usize = 16 * ROWS;

/// Each row times Gᵀ. A row's result does not depend on the other rows.
pub(crate) fn project(features: &Features, g: ArrayView2<'_, f64>) -> Array2<f64> {
    Array2::from_shape_vec((features.rows, g.nrows()), projected(features, g).dense)
        .expect("sized to match")
}

/// The same, as rows of features.
pub(crate) fn projected(features: &Features, g: ArrayView2<'_, f64>) -> Features {
    let (rank, dense) = (g.nrows(), features.shape.dense);
    // For each eight dimensions, what each dense feature adds to them.
    let mut table = vec![[0.0; 8]; rank.div_ceil(8) * dense];
    for (dimension, row) in g.rows().into_iter().enumerate() {
        let octets = table[dimension / 8 * dense..][..dense].iter_mut();
        octets.zip(row).for_each(|(octet, &x)| octet[dimension % 8] = x);
    }
    let mut points = vec![0.0; features.rows * rank];
    points.par_chunks_mut(JOB * rank).enumerate().for_each(|(job, points)| {
        for (row, point) in (JOB * job..).zip(points.chunks_exact_mut(rank)) {
            for feature in features.hot(row) {
                point.iter_mut().zip(g.column(feature)).for_each(|(sum, x)| *sum += x);
            }
        }
        if dense > 0 {
            let rows = &features.dense[JOB * job * dense..];
            dispatch!(simd::level(), simd => add_dense(simd, rows, &table, rank, points));
        }
    });
    let shape = Shape { dense: rank, levels: Vec::new() };
    Features { shape, rows: features.rows, dense: points, codes: Vec::new() }
}

#[inline(always)]
fn add_dense<S: Simd>(simd: S, rows: &[f64], table: &[[f64; 8]], rank: usize, points: &mut [f64]) {
    let (mut first, dense) = (0, table.len() / rank.div_ceil(8));
    while first < rank {
        // Only AVX-512 has the registers for the sums of four octets.
        let octets = if S::f64s::LEN == 8 && rank - first > 24 { 4 } else { 1 };
        let table = &table[first / 8 * dense..][..octets * dense];
        for (points, rows) in points.chunks_mut(ROWS * rank).zip(rows.chunks(ROWS * dense)) {
            match octets {
                4 => add_block::<S, 4>(simd, rows, table, rank, first, points),
                _ => add_block::<S, 1>(simd, rows, table, rank, first, points),
            }
        }
        first += 8 * octets;
    }
}

/// Adds to so many `OCTETS` of dimensions from `first`, for up to [`ROWS`] points.
#[inline(always)]
fn add_block<S: Simd, const OCTETS: usize>(
    simd: S,
    rows: &[f64],
    table: &[[f64; 8]],
    rank: usize,
    first: usize,
    points: &mut [f64],
) {
    let (dense, width) = (table.len() / OCTETS, (rank - first).min(8 * OCTETS));
    let mut staged = [[[0.0; 8]; OCTETS]; ROWS];
    let (mut inputs, mut columns) = ([&rows[..dense]; ROWS], [&table[..dense]; OCTETS]);
    for (row, point) in points.chunks_exact(rank).enumerate() {
        staged[row].as_flattened_mut()[..width].copy_from_slice(&point[first..][..width]);
        inputs[row] = &rows[row * dense..][..dense];
    }
    let mut sums = [[f64x8::splat(simd, 0.0); OCTETS]; ROWS];
    for octet in 0..OCTETS {
        columns[octet] = &table[octet * dense..][..dense];
        for row in 0..ROWS {
            sums[row][octet] = f64x8::load_array(simd, staged[row][octet]);
        }
    }
    for feature in 0..dense {
        for (sums, input) in sums.iter_mut().zip(inputs) {
            for (sum, column) in sums.iter_mut().zip(columns) {
                *sum += f64x8::load_array_ref(simd, &column[feature]) * input[feature];
            }
        }
    }
    for (staged, sums) in staged.iter_mut().zip(sums) {
        for (octet, sum) in staged.iter_mut().zip(sums) {
            *octet = sum.to_array();
        }
    }
    for (point, staged) in points.chunks_exact_mut(rank).zip(&staged) {
        point[first..][..width].copy_from_slice(&staged.as_flattened()[..width]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::synthetic::problems;

    #[test]
    fn points_are_the_plain_sums_to_the_last_bit() {
        for (dense, levels, rank) in
            [(1, vec![], 1), (0, vec![7], 3), (13, vec![3, 5], 9), (70, vec![4], 61)]
        {
            let data = problems::triplets(135, Shape { dense, levels }, 900, 0);
            let g = problems::metric(&data, Some(rank), 0);
            let g = ArrayView2::from_shape((rank, data.features()), &g).unwrap();
            let items = &data.items;
            let expected = Array2::from_shape_fn((items.rows, rank), |(row, dimension)| {
                let ones = items.hot(row).map(|feature| g[[dimension, feature]]);
                let products =
                    items.dense_row(row).iter().zip(g.row(dimension)).map(|(x, g)| x * g);
                ones.chain(products).sum::<f64>()
            });
            assert_eq!(project(items, g), expected);
        }
    }
}
