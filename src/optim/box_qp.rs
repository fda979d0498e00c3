//! A convex quadratic with lower bounds, by block principal pivoting (Júdice and Pires 1994), and
//! where that goes in circles, by a primal active-set method.

use nalgebra::{DMatrix, DVector};
use ndarray::{Array1, Array2};

/// The d ≥ `lower` that minimises g·d + ½dᵀHd, for a positive definite H. `None` if H is too far
/// from that for a Cholesky factor.
pub(crate) fn solve_box_qp(hessian: &Array2<f64>, g: &[f64], lower: &[f64]) -> Option<Vec<f64>> {
    let (problem, n) = (BoxQp { hessian, g, lower }, g.len());
    let mut active: Vec<bool> = (0..n).map(|i| lower[i] >= 0.0 && g[i] > 0.0).collect();
    let (mut fewest, mut patience) = (usize::MAX, 0);
    loop {
        let d = problem.minimum_with(&active)?;
        let descents = problem.descents(&d);
        let is_wrong = |&i: &usize| if active[i] { descents[i] > 0.0 } else { d[i] < lower[i] };
        let wrong: Vec<usize> = (0..n).filter(is_wrong).collect();
        if wrong.is_empty() {
            return Some(d.to_vec());
        } else if wrong.len() < fewest {
            (fewest, patience) = (wrong.len(), 3);
        } else if patience > 0 {
            patience -= 1;
        } else {
            return problem.descend();
        }
        wrong.iter().for_each(|&i| active[i] = !active[i]);
    }
}

struct BoxQp<'a> {
    hessian: &'a Array2<f64>,
    g: &'a [f64],
    lower: &'a [f64],
}

impl BoxQp<'_> {
    /// The minimum with the `active` set at its bounds and the other variables unbounded.
    fn minimum_with(&self, active: &[bool]) -> Option<Array1<f64>> {
        let Self { hessian, g, lower } = *self;
        let mut d = Array1::from_shape_fn(g.len(), |i| if active[i] { lower[i] } else { 0.0 });
        let pushed = hessian.dot(&d);
        let free: Vec<usize> = (0..g.len()).filter(|&i| !active[i]).collect();
        let n = free.len();
        let scale: Vec<f64> = free.iter().map(|&i| 1.0 / hessian[[i, i]].sqrt()).collect();
        let entry = |a: usize, b: usize| hessian[[free[b], free[a]]] * scale[a] * scale[b];
        // Rounding in f32 sums can make dependent features look slightly indefinite.
        let factor = [0.0, 1e-6, 1e-4, 1e-2].into_iter().find_map(|ridge| {
            DMatrix::from_fn(n, n, |a, b| entry(a, b) + if a == b { ridge } else { 0.0 }).cholesky()
        })?;
        let rhs = DVector::from_fn(n, |a, _| (-g[free[a]] - pushed[free[a]]) * scale[a]);
        for (a, solution) in factor.solve(&rhs).iter().enumerate() {
            d[free[a]] = solution * scale[a];
        }
        free.iter().all(|&i| d[i].is_finite()).then_some(d)
    }

    /// Positive for each variable that, beyond rounding, would gain from rising.
    fn descents(&self, d: &Array1<f64>) -> Vec<f64> {
        let descent = |(g, pushed): (&f64, f64)| -g - pushed - 1e-12 * (g.abs() + pushed.abs());
        self.g.iter().zip(self.hessian.dot(d)).map(descent).collect()
    }

    /// Changes one bound at a time. Every point is feasible and none is worse than the last, so even
    /// an answer that is cut short is a sound step.
    fn descend(&self) -> Option<Vec<f64>> {
        let (lower, n) = (self.lower, self.lower.len());
        let mut d: Array1<f64> = lower.iter().map(|lower| lower.max(0.0)).collect();
        let mut active: Vec<bool> = lower.iter().map(|&lower| lower >= 0.0).collect();
        for _ in 0..10 * n + 10 {
            let target = self.minimum_with(&active)?;
            let reach = |i: usize| (i, (d[i] - lower[i]) / (d[i] - target[i]));
            let blocked = (0..n).filter(|&i| target[i] < lower[i]).map(reach);
            if let Some((first, share)) = blocked.min_by(|a, b| a.1.total_cmp(&b.1)) {
                d = (0..n).map(|i| (d[i] + share * (target[i] - d[i])).max(lower[i])).collect();
                active[first] = true;
                continue;
            }
            d = target;
            let descents = self.descents(&d);
            let descending = (0..n).filter(|&i| active[i] && descents[i] > 0.0);
            let steepest = descending.max_by(|&a, &b| descents[a].total_cmp(&descents[b]));
            let Some(freed) = steepest else { break };
            active[freed] = false;
        }
        Some(d.to_vec())
    }
}
