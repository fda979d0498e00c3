//! The passes over comparisons, one at a time.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

use crate::backend::{ComparisonBackend, SubspaceBackend};
use crate::diagnostic::Result;
use crate::problem::comparisons::{
    Comparisons, DualRoles, Loss, LossSums, NewtonPass, NewtonSums, Rule, SubspacePass,
    SubspaceSums, Weighting,
};

pub(crate) struct ReferenceComparisons<'a> {
    data: &'a Comparisons,
    duals: [Vec<f64>; 3],
    roles: DualRoles,
    basis: Vec<Array2<f64>>,
}

impl<'a> ReferenceComparisons<'a> {
    pub fn new(data: &'a Comparisons) -> Self {
        let duals = std::array::from_fn(|_| vec![0.0; data.triplets.len()]);
        Self { data, duals, roles: DualRoles::default(), basis: Vec::new() }
    }

    fn combined(&self, multiples: &[f64]) -> Array2<f64> {
        let terms = self.basis.iter().zip(multiples).map(|(matrix, &multiple)| matrix * multiple);
        terms.fold(Array2::zeros(self.basis[0].dim()), |sum, term| sum + term)
    }

    /// a − b and c − d.
    fn differences(&self, index: usize) -> [Array1<f64>; 2] {
        self.data.pairs(index).map(|[first, second]| {
            let mut difference = Array1::zeros(self.data.features());
            for (item, sign) in [(first, 1.0), (second, -1.0)] {
                for (feature, value) in self.data.items.entries(item as usize) {
                    difference[feature] += sign * value;
                }
            }
            difference
        })
    }
}

/// The squared length of a difference, and its gradient by the weighting.
fn distance(weighting: Weighting<'_>, difference: &Array1<f64>) -> (f64, Array1<f64>) {
    match weighting {
        Weighting::Diagonal(w) => (difference.pow2().dot(&ArrayView1::from(w)), difference.pow2()),
        Weighting::Projection(g) => {
            let image = g.dot(difference);
            let by_entry = g.indexed_iter().map(|((r, d), _)| 2.0 * image[r] * difference[d]);
            (image.dot(&image), by_entry.collect())
        }
    }
}

impl ComparisonBackend for ReferenceComparisons<'_> {
    fn compare(&mut self, weighting: Weighting<'_>, rule: Rule, sums: &mut LossSums) -> Result<()> {
        let (base, latest) = self.roles.begin_pass();
        let len = match weighting {
            Weighting::Diagonal(w) => w.len(),
            Weighting::Projection(g) => g.len(),
        };
        *sums = LossSums { gradient: vec![0.0; len], ..LossSums::default() };
        for index in 0..self.data.len() {
            let (weight, differences) = (self.data.weight(index), self.differences(index));
            // Each side's part of u, and its slopes by the cut-off and by the weighting.
            let [near, far] = [0, 1].map(|side| {
                let (mut d, by_weighting) = distance(weighting, &differences[side]);
                let [first, second] = self.data.pairs(index)[side];
                let cutoff = rule.cutoff.filter(|_| first == second);
                d += cutoff.unwrap_or(0.0);
                let (value, slope) = match rule.loss {
                    Loss::Student { freedom } => {
                        let power = (freedom + 1.0) / 2.0;
                        (power * (1.0 + d / freedom).ln(), power / (freedom + d))
                    }
                    _ => (d, 1.0),
                };
                (value, cutoff.map_or(0.0, |_| slope), by_weighting * slope)
            });
            let u = rule.margin + near.0 - far.0;
            let before = self.duals[base][index];
            let (loss, dual) = match rule.loss {
                Loss::Hinge { slope } => (u.max(0.0), (before + slope * u).clamp(0.0, 1.0)),
                Loss::Logistic | Loss::Student { .. } => {
                    (u.max(0.0) + (-u.abs()).exp().ln_1p(), 1.0 / (1.0 + (-u).exp()))
                }
            };
            self.duals[latest][index] = dual;
            sums.loss += weight * loss;
            sums.duals += weight * dual;
            sums.weighted += weight * dual * u;
            sums.moved += weight * (dual - before).powi(2);
            sums.by_cutoff += weight * dual * (near.1 - far.1);
            for (sum, by_weighting) in sums.gradient.iter_mut().zip(near.2 - far.2) {
                *sum += weight * dual * by_weighting;
            }
        }
        Ok(())
    }

    fn subspace(&mut self) -> Option<&mut dyn SubspaceBackend> {
        Some(self)
    }

    fn newton(&mut self, pass: NewtonPass<'_>) -> Result<NewtonSums> {
        let (base, latest) = self.roles.begin_pass();
        let features = self.data.features();
        let mut sums = NewtonSums::zeros(features);
        let terms = |u: f64, mu: f64, y: f64| {
            let n = u.hypot(mu);
            (u / n, (1.0 - y * u / n) / n)
        };
        for index in 0..self.data.len() {
            let (weight, [near, far]) = (self.data.weight(index), self.differences(index));
            let z = &far * &far - &near * &near;
            let u = 1.0 - z.dot(&ArrayView1::from(pass.weights));
            let mut y = 2.0 * self.duals[base][index] - 1.0;
            if let Some((step, last_mu)) = pass.last {
                let change = z.dot(&ArrayView1::from(step));
                let (p, h) = terms(u + change, last_mu, y);
                y = (p - h * change).clamp(-1.0, 1.0);
            }
            let (p, h) = terms(u, pass.mu, y);
            let dual = (1.0 + y) / 2.0;
            self.duals[latest][index] = dual;
            sums.hinge += weight * u.max(0.0);
            sums.duals += weight * dual;
            sums.smoothing += weight * (u.abs() - p * u) / 2.0;
            for d in 0..features {
                sums.dual_support[d] += weight * dual * z[d];
                sums.smooth_support[d] += weight * (1.0 + p) / 2.0 * z[d];
                sums.curvature.row_mut(d).scaled_add(weight * h * z[d], &z);
            }
        }
        Ok(sums)
    }

    fn roles(&mut self) -> &mut DualRoles {
        &mut self.roles
    }

    fn reset(&mut self, dual: f32) -> Result<()> {
        self.roles = DualRoles::default();
        self.duals[self.roles.base].fill(f64::from(dual));
        Ok(())
    }

    fn kept(&mut self) -> Result<Vec<f32>> {
        Ok(self.duals[self.roles.kept].iter().map(|&dual| dual as f32).collect())
    }
}

impl SubspaceBackend for ReferenceComparisons<'_> {
    fn start(&mut self, g: ArrayView2<'_, f64>) -> Result<()> {
        self.basis = vec![g.to_owned()];
        Ok(())
    }

    fn compare(&mut self, pass: SubspacePass<'_>, sums: &mut LossSums) -> Result<SubspaceSums> {
        let g = self.combined(pass.multiples);
        let squares = self.compare_with_gram(g.view(), pass.rule, pass.offset, sums)?;
        let new =
            &ArrayView2::from_shape(g.dim(), &sums.gradient).expect("shaped as G") * pass.scale;
        self.basis.truncate(pass.multiples.len());
        self.basis.push(new.clone());
        let products = self.basis.iter().map(|matrix| (matrix * &new).sum()).collect();
        Ok(SubspaceSums { squares, products })
    }

    fn finish(&mut self, multiples: &[f64]) -> Result<Vec<f64>> {
        Ok(self.combined(multiples).into_iter().collect())
    }
}
