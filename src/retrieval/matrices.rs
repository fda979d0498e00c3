//! The factorisations of a start. Nearly all their work is in matrix products, since an embedding may have
//! thousands of dimensions.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array1, Array2, ArrayView2, Axis, LinalgScalar, s};
use rayon::prelude::*;

use crate::metric::solve::spectrum;
use crate::run::random::{self, Purpose};

/// More steps would sharpen the last axes, which the descent moves anyway.
const POWER_STEPS: usize = 6;
/// A thread takes at most so many rows of a product, and at least so many multiply-adds.
const MOST_ROWS: usize = 96;
const JOB: usize = 1 << 20;

/// On all threads, in parts that do not depend on their number.
pub(super) fn product<T: LinalgScalar + Send + Sync>(
    a: ArrayView2<'_, T>,
    b: ArrayView2<'_, T>,
) -> Array2<T> {
    let (mut out, rows) =
        (Array2::zeros((a.nrows(), b.ncols())), a.nrows().div_ceil(2).min(MOST_ROWS));
    let parts = Vec::from_iter(
        out.axis_chunks_iter_mut(Axis(0), rows).zip(a.axis_chunks_iter(Axis(0), rows)),
    );
    let parts = parts.into_par_iter().with_min_len(JOB.div_ceil(rows * b.len()));
    parts.for_each(|(mut out, a)| general_mat_mul(T::one(), &a, &b, T::zero(), &mut out));
    out
}

pub(super) fn mean(rows: &Array2<f32>) -> Array1<f64> {
    rows.mean_axis(Axis(0)).expect("there are rows").mapv(f64::from)
}

/// The mean of a·bᵀ over the rows of both.
pub(super) fn moments(a: ArrayView2<'_, f32>, b: ArrayView2<'_, f32>) -> Array2<f64> {
    product(a.t(), b).mapv(|sum| f64::from(sum) / a.nrows() as f64)
}

/// W·A·Wᵀ: the moments of vectors that have been mapped.
pub(super) fn seen_by(map: &Array2<f64>, moments: &Array2<f64>) -> Array2<f64> {
    product(product(map.view(), moments.view()).view(), map.t())
}

pub(super) fn with_ridge(mut matrix: Array2<f64>, ridge: f64) -> Array2<f64> {
    matrix.diag_mut().mapv_inplace(|x| x + ridge);
    matrix
}

/// The lower triangular W for which W·A·Wᵀ is the identity. A is positive definite.
pub(super) fn whitening(a: ArrayView2<'_, f64>) -> Array2<f64> {
    let (size, half) = (a.nrows(), a.nrows() / 2);
    if size == 1 {
        return a.mapv(|x| x.max(f64::MIN_POSITIVE).sqrt().recip());
    }
    let first = whitening(a.slice(s![..half, ..half]));
    let mixed = product(a.slice(s![half.., ..half]), first.t());
    let second =
        whitening((&a.slice(s![half.., half..]) - product(mixed.view(), mixed.t())).view());
    let mut whole = Array2::zeros((size, size));
    whole
        .slice_mut(s![half.., ..half])
        .assign(&-product(second.view(), product(mixed.view(), first.view()).view()));
    whole.slice_mut(s![..half, ..half]).assign(&first);
    whole.slice_mut(s![half.., half..]).assign(&second);
    whole
}

/// The eigenvectors of a positive semidefinite matrix that have the largest eigenvalues, as rows, by
/// subspace iteration.
pub(super) fn leading_axes(a: Array2<f64>, count: usize) -> Array2<f64> {
    let (size, block) = (a.nrows(), count + count / 2 + 8);
    if 2 * block >= size {
        return spectrum::eigen(a.view()).1.slice_move(s![..count, ..]);
    }
    // The ridge keeps the basis whole where the matrix has a low rank.
    let ridge = 1e-5 * a.diag().sum() + 1e-100;
    let (a, mut random) = (with_ridge(a, ridge), random::stream(0, Purpose::Start, 0));
    let mut basis = Array2::from_shape_simple_fn((block, size), || random::normal(&mut random));
    for _ in 0..POWER_STEPS {
        let turned = product(basis.view(), a.view());
        basis = product(whitening(product(turned.view(), turned.t()).view()).view(), turned.view());
    }
    spectrum::eigen(seen_by(&basis, &a).view()).1.slice(s![..count, ..]).dot(&basis)
}

/// In `f32` and row by row, with rows of length 1 on average. No cosine depends on a map's scale.
pub(super) fn normalised(map: ArrayView2<'_, f64>) -> Array2<f32> {
    let scale = (map.nrows() as f64 / map.pow2().sum()).sqrt();
    let kept = |x: f64| if x.abs() > 1e-15 { x as f32 } else { 0.0 };
    Array2::from_shape_fn(map.dim(), |at| kept(map[at] * scale))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With the eigenvalues 0.8ⁱ, or 0 from `rank` on, and their eigenvectors.
    fn matrix(size: usize, rank: usize) -> (Array2<f64>, Array2<f64>) {
        let mut random = random::stream(size as u64, Purpose::Synthetic, 0);
        let noise = Array2::from_shape_simple_fn((size, size), || random::normal(&mut random));
        let axes = spectrum::eigen(noise.dot(&noise.t()).view()).1;
        let values =
            Array1::from_shape_fn(size, |at| if at < rank { 0.8_f64.powi(at as i32) } else { 0.0 });
        (axes.t().dot(&Array2::from_diag(&values)).dot(&axes), axes)
    }

    #[test]
    fn whitening_turns_a_matrix_into_the_identity() {
        for size in [1, 2, 7, 33] {
            let a = matrix(size, size).0;
            let w = whitening(a.view());
            assert!(
                (w.dot(&a).dot(&w.t()) - Array2::<f64>::eye(size)).abs().sum() < 1e-8,
                "{size}"
            );
        }
    }

    #[test]
    fn the_leading_axes_are_the_first_eigenvectors_and_stay_orthonormal_beyond_the_rank() {
        for (size, rank, count) in [(9, 9, 4), (80, 80, 6), (80, 3, 6)] {
            let (a, axes) = matrix(size, rank);
            let found = leading_axes(a, count);
            assert!((found.dot(&found.t()) - Array2::<f64>::eye(count)).abs().sum() < 1e-5);
            for at in 0..count.min(rank) {
                assert!(
                    found.row(at).dot(&axes.row(at)).abs() > 0.9999,
                    "{size}, {rank}: axis {at}"
                );
            }
        }
    }
}
