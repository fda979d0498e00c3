//! Eigendecompositions of symmetric matrices.

use nalgebra::DMatrix;
use ndarray::{Array1, Array2, ArrayView2};

fn symmetrised(matrix: ArrayView2<'_, f64>) -> DMatrix<f64> {
    let n = matrix.nrows();
    DMatrix::from_fn(n, n, |a, b| 0.5 * (matrix[[a, b]] + matrix[[b, a]]))
}

/// In no order. The matrix must be finite.
pub(crate) fn eigenvalues(matrix: ArrayView2<'_, f64>) -> Vec<f64> {
    symmetrised(matrix).symmetric_eigenvalues().iter().copied().collect()
}

/// The eigenvalues, descending, and the eigenvectors as rows. The matrix must be finite.
pub(crate) fn eigen(matrix: ArrayView2<'_, f64>) -> (Array1<f64>, Array2<f64>) {
    let found = symmetrised(matrix).symmetric_eigen();
    let mut order: Vec<usize> = (0..matrix.nrows()).collect();
    order.sort_by(|&a, &b| found.eigenvalues[b].total_cmp(&found.eigenvalues[a]));
    let vectors =
        Array2::from_shape_fn(matrix.dim(), |(row, d)| found.eigenvectors[(d, order[row])]);
    (order.iter().map(|&index| found.eigenvalues[index]).collect(), vectors)
}

/// The G for which GᵀG is the nearest positive semidefinite matrix.
pub(crate) fn positive_factor(matrix: ArrayView2<'_, f64>) -> Array2<f64> {
    let (values, vectors) = eigen(matrix);
    vectors * values.mapv(|value| value.max(0.0).sqrt()).insert_axis(ndarray::Axis(1))
}

/// Rotates G, which changes no distance, so that its rows are orthogonal, the longest comes first,
/// and each row's largest entry is positive.
pub(crate) fn principal_axes(g: ArrayView2<'_, f64>) -> Array2<f64> {
    let mut axes = eigen(g.dot(&g.t()).view()).1.dot(&g).as_standard_layout().into_owned();
    for mut row in axes.rows_mut() {
        let largest = row.fold(0.0, |most: f64, &x| if x.abs() > most.abs() { x } else { most });
        if largest < 0.0 {
            row.mapv_inplace(|x| -x);
        }
    }
    axes
}
