//! The optimisation problem of a metric: its penalty, and the bound that its dual gives.

use ndarray::ArrayView2;

use crate::optim::dot;
use crate::problem::comparisons::{Weighting, Workload};
use crate::problem::variant::MetricKind;
use crate::run::Solver;

/// The problem's kind, sizes and cost. Its parameters are the weights, or G row by row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Program {
    pub kind: MetricKind,
    pub features: usize,
    pub rank: usize,
    pub cost: f64,
}

impl Program {
    pub fn is_diagonal(self) -> bool {
        self.kind == MetricKind::Diagonal
    }

    /// Below full rank the problem is not convex, and has no useful lower bound.
    pub fn is_convex(self) -> bool {
        self.rank == self.features
    }

    pub fn matrix(self, parameters: &[f64]) -> ArrayView2<'_, f64> {
        ArrayView2::from_shape((parameters.len() / self.features, self.features), parameters)
            .expect("parameters come in rows")
    }

    pub fn weighting(self, parameters: &[f64]) -> Weighting<'_> {
        if self.is_diagonal() {
            Weighting::Diagonal(parameters)
        } else {
            Weighting::Projection(self.matrix(parameters))
        }
    }

    pub fn workload(self, solver: Solver) -> Workload {
        match self.kind {
            MetricKind::Diagonal => Workload::Diagonal { newton: solver == Solver::Newton },
            _ => Workload::Projection { rank: self.rank },
        }
    }

    /// The penalty. Its gradient goes into `gradient`.
    pub fn penalty(self, parameters: &[f64], gradient: &mut Vec<f64>) -> f64 {
        gradient.clear();
        if self.kind != MetricKind::Full {
            gradient.extend_from_slice(parameters);
            return 0.5 * dot(parameters, parameters);
        }
        let g = self.matrix(parameters);
        let gram = g.dot(&g.t());
        gradient.extend(gram.dot(&g).iter().map(|x| 2.0 * x));
        0.5 * gram.pow2().sum()
    }

    /// The lower bound from the best multiple of some shares, given their sum and the eigenvalues of
    /// their support Σ s·Z (for a diagonal metric, the entries of Σ s·z).
    pub fn bound(self, shares: f64, support: impl Iterator<Item = f64>) -> f64 {
        let (total, support) =
            (self.cost * shares, support.map(|value| (self.cost * value).max(0.0)));
        if self.kind == MetricKind::LowRank {
            return total / support.fold(0.5, f64::max) / 2.0;
        }
        let squares: f64 = support.map(|value| value * value).sum();
        let scale = if squares > total { total / squares } else { 1.0 };
        scale * total - 0.5 * scale * scale * squares
    }
}
