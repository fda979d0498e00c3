//! The triplet passes, one triplet at a time.

use ndarray::{Array1, ArrayView1};

use crate::Result;
use crate::backend::TripletBackend;
use crate::problem::triplets::{
    HingeSums, NewtonPass, NewtonSums, ShareRoles, TripletData, Weighting,
};

pub(crate) struct ReferenceTriplets<'a> {
    data: &'a TripletData,
    shares: [Vec<f64>; 3],
    roles: ShareRoles,
}

impl<'a> ReferenceTriplets<'a> {
    pub fn new(data: &'a TripletData) -> Self {
        let shares = std::array::from_fn(|_| vec![0.0; data.triplets.len()]);
        Self { data, shares, roles: ShareRoles::default() }
    }

    /// xᵢ − xⱼ and xᵢ − xₖ.
    fn differences(&self, [i, j, k]: [u32; 3]) -> [Array1<f64>; 2] {
        [j, k].map(|other| {
            let mut difference = Array1::zeros(self.data.features());
            for (item, sign) in [(i, 1.0), (other, -1.0)] {
                for (feature, value) in self.data.items.entries(item as usize) {
                    difference[feature] += sign * value;
                }
            }
            difference
        })
    }
}

impl TripletBackend for ReferenceTriplets<'_> {
    fn hinge(&mut self, weighting: Weighting<'_>, slope: f64, sums: &mut HingeSums) -> Result<()> {
        let (base, latest) = self.roles.begin_pass();
        let len = match weighting {
            Weighting::Diagonal(w) => w.len(),
            Weighting::Projection(g) => g.len(),
        };
        *sums = HingeSums { gradient: vec![0.0; len], ..HingeSums::default() };
        for (index, &triplet) in self.data.triplets.iter().enumerate() {
            let [near, far] = self.differences(triplet);
            let (u, u_gradient): (f64, Vec<f64>) = match weighting {
                Weighting::Diagonal(w) => {
                    let by_weight = &near * &near - &far * &far;
                    (1.0 + by_weight.dot(&ArrayView1::from(w)), by_weight.to_vec())
                }
                Weighting::Projection(g) => {
                    let (a, b) = (g.dot(&near), g.dot(&far));
                    let by_entry =
                        |((r, d), _): ((usize, usize), _)| 2.0 * (a[r] * near[d] - b[r] * far[d]);
                    (1.0 + a.dot(&a) - b.dot(&b), g.indexed_iter().map(by_entry).collect())
                }
            };
            let before = self.shares[base][index];
            let share = (before + slope * u).clamp(0.0, 1.0);
            self.shares[latest][index] = share;
            sums.hinge += u.max(0.0);
            sums.shares += share;
            sums.weighted += share * u;
            sums.moved += (share - before).powi(2);
            sums.gradient.iter_mut().zip(u_gradient).for_each(|(sum, g)| *sum += share * g);
        }
        Ok(())
    }

    fn newton(&mut self, pass: NewtonPass<'_>) -> Result<NewtonSums> {
        let (base, latest) = self.roles.begin_pass();
        let features = self.data.features();
        let mut sums = NewtonSums::zeros(features);
        let terms = |u: f64, mu: f64, y: f64| {
            let n = u.hypot(mu);
            (u / n, (1.0 - y * u / n) / n)
        };
        for (index, &triplet) in self.data.triplets.iter().enumerate() {
            let [near, far] = self.differences(triplet);
            let z = &far * &far - &near * &near;
            let u = 1.0 - z.dot(&ArrayView1::from(pass.weights));
            let mut y = 2.0 * self.shares[base][index] - 1.0;
            if let Some((step, last_mu)) = pass.last {
                let change = z.dot(&ArrayView1::from(step));
                let (p, h) = terms(u + change, last_mu, y);
                y = (p - h * change).clamp(-1.0, 1.0);
            }
            let (p, h) = terms(u, pass.mu, y);
            let share = (1.0 + y) / 2.0;
            self.shares[latest][index] = share;
            sums.hinge += u.max(0.0);
            sums.shares += share;
            sums.smoothing += (u.abs() - p * u) / 2.0;
            for d in 0..features {
                sums.dual_pull[d] += share * z[d];
                sums.smooth_pull[d] += (1.0 + p) / 2.0 * z[d];
                sums.curvature.row_mut(d).scaled_add(h * z[d], &z);
            }
        }
        Ok(sums)
    }

    fn roles(&mut self) -> &mut ShareRoles {
        &mut self.roles
    }

    fn reset(&mut self, share: f32) -> Result<()> {
        self.roles = ShareRoles::default();
        self.shares[self.roles.base].fill(f64::from(share));
        Ok(())
    }

    fn kept(&mut self) -> Result<Vec<f32>> {
        Ok(self.shares[self.roles.kept].iter().map(|&share| share as f32).collect())
    }
}
