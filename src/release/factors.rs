//! The directions in which many columns vary together. What several columns share is likelier to matter to
//! a task that nobody has named than one column's own noise, so the distance counts it again.

use nalgebra::DMatrix;
use rand_chacha::ChaCha8Rng;

use super::points::Points;
use crate::run::random::normal;

pub(super) const MOST_FACTORS: usize = 8;
const ITERATIONS: usize = 12;
/// A factor's added weight for each unit of variance that it has beyond chance.
const EMPHASIS: f64 = 4.0;

/// For each feature, how far one unit of it moves each factor.
#[derive(Default)]
pub(super) struct Factors {
    pub count: usize,
    loadings: Vec<[f32; MOST_FACTORS]>,
}

impl Factors {
    /// The principal components within the `strata`, from a sample that has this `variance` in all. Together
    /// they add at most as much again.
    pub fn fit(sample: &Points, strata: &[u32], variance: f64, mut random: ChaCha8Rng) -> Self {
        let (rows, width) = (sample.rows(), MOST_FACTORS.min(sample.features()));
        let mut basis = DMatrix::from_fn(sample.features(), width, |_, _| normal(&mut random));
        for _ in 0..ITERATIONS {
            let (scores, mut next) =
                (scores(sample, strata, &basis), DMatrix::zeros(width, sample.features()));
            for (row, scores) in (0..).zip(scores.column_iter()) {
                sample.for_each(row, |feature, x| {
                    next.column_mut(feature).axpy(x.into(), &scores, 1.0)
                });
            }
            basis = next.transpose().qr().q();
        }
        let scores = scores(sample, strata, &basis);
        let found = (&scores * scores.transpose() / rows as f64).symmetric_eigen();
        // By Marchenko and Pastur, independent columns of variance 1 give no eigenvalue above this.
        let by_chance = (1.0 + (variance / rows as f64).sqrt()).powi(2);
        let weights = found.eigenvalues.map(|value| EMPHASIS * (value - by_chance).max(0.0));
        let shrinkage = (variance / weights.dot(&found.eigenvalues)).min(1.0);
        let (axes, kept) = (
            basis * found.eigenvectors,
            Vec::from_iter((0..width).filter(|&at| weights[at] > 0.0)),
        );
        let loadings = axes.row_iter().map(|axis| {
            let loading = |&at: &usize| (axis[at] * (shrinkage * weights[at]).sqrt()) as f32;
            std::array::from_fn(|place| kept.get(place).map_or(0.0, loading))
        });
        Self { count: kept.len(), loadings: loadings.collect() }
    }

    /// Of a row with these dense values, and these other features that are 1.
    #[inline]
    pub fn of(&self, dense: &[f32], hot: impl Iterator<Item = usize>) -> [f32; MOST_FACTORS] {
        let mut sums = [0.0; MOST_FACTORS];
        let mut add = |feature: usize, value: f32| {
            sums.iter_mut()
                .zip(self.loadings[feature])
                .for_each(|(sum, loading)| *sum += value * loading);
        };
        dense.iter().enumerate().for_each(|(feature, &value)| add(feature, value));
        hot.for_each(|feature| add(feature, 1.0));
        sums
    }
}

/// A column for each row, less the mean of its stratum.
fn scores(sample: &Points, strata: &[u32], basis: &DMatrix<f64>) -> DMatrix<f64> {
    let (by_feature, count) =
        (basis.transpose(), strata.iter().max().map_or(0, |&last| last as usize + 1));
    let mut scores = DMatrix::zeros(basis.ncols(), sample.rows());
    let (mut sums, mut sizes) = (DMatrix::zeros(basis.ncols(), count), vec![0.0; count]);
    for ((row, mut own), &stratum) in (0..).zip(scores.column_iter_mut()).zip(strata) {
        sample.for_each(row, |feature, x| own.axpy(x.into(), &by_feature.column(feature), 1.0));
        sums.column_mut(stratum as usize).axpy(1.0, &own, 1.0);
        sizes[stratum as usize] += 1.0;
    }
    for (mut own, &stratum) in scores.column_iter_mut().zip(strata) {
        own.axpy(-1.0 / sizes[stratum as usize], &sums.column(stratum as usize), 1.0);
    }
    scores
}
