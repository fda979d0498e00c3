//! The linear probe: logistic regression by Newton's method, on whitened columns.

use nalgebra::{DMatrix, DVector};
use ndarray::{Array2, Axis};

use super::folds::ProbeFold;
use crate::optim::{add_scaled, dot, sigmoid, softplus};

/// The same rows in uncorrelated columns of variance 1, less the directions in which they do not
/// vary. A faint direction can give a group away as well as a strong one.
pub(in crate::audit) fn whitened(columns: &Array2<f64>) -> Array2<f64> {
    let (rows, width) = columns.dim();
    let mut standard = columns.clone();
    for mut column in standard.axis_iter_mut(Axis(1)) {
        let mean = column.sum() / rows as f64;
        column -= mean;
        let spread = (column.dot(&column) / rows as f64).sqrt();
        // What is left of a constant column is rounding.
        column *= if spread > 1e-12 * mean.abs() + 1e-100 { 1.0 / spread } else { 0.0 };
    }
    let correlation = standard.t().dot(&standard) / rows as f64;
    let eigen = DMatrix::from_fn(width, width, |a, b| correlation[[a, b]]).symmetric_eigen();
    let kept: Vec<usize> = (0..width).filter(|&axis| eigen.eigenvalues[axis] > 1e-11).collect();
    let rotation = Array2::from_shape_fn((width, kept.len()), |(column, axis)| {
        eigen.eigenvectors[(column, kept[axis])] / eigen.eigenvalues[kept[axis]].sqrt()
    });
    standard.dot(&rotation)
}

/// Minimises the summed log loss plus ½‖weights‖², as scikit-learn's `LogisticRegression` does.
pub(in crate::audit) struct Logistic {
    /// A weight for each column, then the intercept.
    weights: Vec<f64>,
}

impl Logistic {
    pub fn fit(columns: &Array2<f64>, fold: &ProbeFold) -> Self {
        const MOST_STEPS: usize = 30;
        let width = columns.ncols() + 1;
        let rows = with_ones(columns, &fold.train);
        let labelled = || rows.chunks_exact(width).zip(&fold.train_labels);
        let loss = |weights: &[f64]| {
            let of_row = |(row, &label): (&[f64], &bool)| {
                softplus(dot(row, weights) * if label { -1.0 } else { 1.0 })
            };
            let slopes = &weights[..width - 1];
            labelled().map(of_row).sum::<f64>() + 0.5 * dot(slopes, slopes)
        };

        let mut weights = vec![0.0; width];
        let mut current = loss(&weights);
        for _ in 0..MOST_STEPS {
            let (mut gradient, mut hessian) = (weights.clone(), DMatrix::identity(width, width));
            (gradient[width - 1], hessian[(width - 1, width - 1)]) = (0.0, 0.0);
            for (row, &label) in labelled() {
                let p = sigmoid(dot(row, &weights));
                add_scaled(&mut gradient, p - f64::from(label), row);
                // Cholesky reads the lower triangle alone.
                for (a, column) in hessian.as_mut_slice().chunks_exact_mut(width).enumerate() {
                    add_scaled(&mut column[a..], p * (1.0 - p) * row[a], &row[a..]);
                }
            }
            let Some(factor) = hessian.cholesky() else { break };
            let step = factor.solve(&DVector::from_column_slice(&gradient));
            let mut halved = (0..20).map(|halvings| {
                let mut moved = weights.clone();
                add_scaled(&mut moved, -(0.5_f64.powi(halvings)), step.as_slice());
                (loss(&moved), moved)
            });
            let Some(better) = halved.find(|(loss, _)| *loss <= current) else { break };
            (current, weights) = better;
            if dot(&gradient, step.as_slice()) < 1e-6 {
                break;
            }
        }
        Self { weights }
    }

    /// The log-odds of the given rows.
    pub fn margins(&self, columns: &Array2<f64>, rows: &[usize]) -> Vec<f64> {
        let rows = with_ones(columns, rows);
        rows.chunks_exact(self.weights.len()).map(|row| dot(row, &self.weights)).collect()
    }
}

/// The chosen rows, each followed by a 1 for the intercept.
fn with_ones(columns: &Array2<f64>, rows: &[usize]) -> Vec<f64> {
    let mut values = Vec::with_capacity(rows.len() * (columns.ncols() + 1));
    for &row in rows {
        values.extend(columns.row(row));
        values.push(1.0);
    }
    values
}
