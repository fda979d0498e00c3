//! A convex quadratic with lower bounds, by block principal pivoting (Júdice and Pires 1994).

use nalgebra::{DMatrix, DVector};
use ndarray::{Array1, Array2};

/// The d ≥ `lower` that minimises g·d + ½dᵀHd, for a positive definite H. `None` if H is too far
/// from that for a Cholesky factor.
pub(crate) fn solve_box_qp(hessian: &Array2<f64>, g: &[f64], lower: &[f64]) -> Option<Vec<f64>> {
    let n = g.len();
    let mut held: Vec<bool> = (0..n).map(|i| lower[i] >= 0.0 && g[i] > 0.0).collect();
    let (mut fewest, mut patience) = (usize::MAX, 3);
    let mut d = Array1::zeros(n);
    for _ in 0..10 * n + 10 {
        d = Array1::from_shape_fn(n, |i| if held[i] { lower[i] } else { 0.0 });
        let free: Vec<usize> = (0..n).filter(|&i| !held[i]).collect();
        let pushed = hessian.dot(&d);
        let rhs: Vec<f64> = free.iter().map(|&i| -g[i] - pushed[i]).collect();
        for (&i, value) in free.iter().zip(solve_free(hessian, &free, &rhs)?) {
            d[i] = value;
        }
        let pushed = hessian.dot(&d);
        let is_wrong = |&i: &usize| {
            let pulled_free = g[i] + pushed[i] < -1e-12 * (g[i].abs() + pushed[i].abs());
            if held[i] { pulled_free } else { d[i] < lower[i] }
        };
        let mut wrong: Vec<usize> = (0..n).filter(is_wrong).collect();
        if wrong.is_empty() {
            break;
        }
        // Swapping whole blocks can cycle; swapping only the last variable cannot.
        if wrong.len() < fewest {
            (fewest, patience) = (wrong.len(), 3);
        } else if patience > 0 {
            patience -= 1;
        } else {
            wrong.drain(..wrong.len() - 1);
        }
        wrong.iter().for_each(|&i| held[i] = !held[i]);
    }
    Some(d.iter().zip(lower).map(|(d, lower)| d.max(*lower)).collect())
}

fn solve_free(hessian: &Array2<f64>, free: &[usize], rhs: &[f64]) -> Option<Vec<f64>> {
    let n = free.len();
    let scale: Vec<f64> = free.iter().map(|&i| 1.0 / hessian[[i, i]].sqrt()).collect();
    // Rounding in f32 sums can make dependent features look slightly indefinite.
    let factor = [0.0, 1e-6, 1e-4, 1e-2].into_iter().find_map(|ridge| {
        let entry = |a: usize, b: usize| hessian[[free[b], free[a]]] * scale[a] * scale[b];
        DMatrix::from_fn(n, n, |a, b| entry(a, b) + if a == b { ridge } else { 0.0 }).cholesky()
    })?;
    let solution = factor.solve(&DVector::from_fn(n, |a, _| rhs[a] * scale[a]));
    let solution: Vec<f64> = solution.iter().zip(&scale).map(|(x, scale)| x * scale).collect();
    solution.iter().all(|x| x.is_finite()).then_some(solution)
}
