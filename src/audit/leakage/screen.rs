//! Finds the few among many columns that say most about the group, which random directions would blur.

use ndarray::Array2;

use super::folds::ProbeFold;
use super::linear::{Logistic, whitened};
use super::{Leakage, Probes, boosted, worst};
use crate::data::FeatureSource;
use crate::trees::Binning;

const STRONGEST: usize = 16;
/// A column is judged by so many ranges of its values.
const RANGES: usize = 16;

impl Probes {
    /// Probes the strongest dense features of the probes' `rows`, if there are any. Each fold chooses
    /// them on its own training rows, or the best of many columns of noise would seem to leak.
    pub fn of_strongest(&self, source: &dyn FeatureSource, rows: &[u32]) -> Option<Leakage> {
        let count @ 1.. = source.shape().dense else { return None };
        let binned = Binning::fit(source, rows).apply_to(source, rows);
        let strongest = |fold: &ProbeFold| {
            let mut ranked: Vec<_> =
                (0..count).map(|at| (strength(&binned.columns[at], fold), at)).collect();
            ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
            let chosen = binned.with_columns(ranked.iter().take(STRONGEST).map(|column| column.1));
            let bin = |(row, column): (usize, usize)| chosen.columns[column][row].into();
            let white = whitened(&Array2::from_shape_fn((rows.len(), chosen.columns.len()), bin));
            let line = Logistic::fit(&white, fold);
            let start = |rows: &[usize]| line.margins(&white, rows);
            [start(&fold.test), boosted(&chosen, fold, start)]
        };
        let [linear, nonlinear] = worst(&self.bounded, strongest);
        Some(Leakage { linear, nonlinear })
    }
}

/// Pearson's χ² of the group against a column's ranges, in standard deviations above what chance gives.
/// It sees a difference in spread as well as one in the mean.
fn strength(bins: &[u8], fold: &ProbeFold) -> f64 {
    let highest = usize::from(bins.iter().copied().max().unwrap_or(0));
    let mut counts = [[0.0; 2]; RANGES];
    for (&row, &is_inside) in fold.train.iter().zip(&fold.train_labels) {
        let [inside, all] = &mut counts[usize::from(bins[row]) * RANGES / (highest + 1)];
        (*inside, *all) = (*inside + f64::from(is_inside), *all + 1.0);
    }
    let share = counts.iter().map(|range| range[0]).sum::<f64>() / fold.train.len() as f64;
    let used = || counts.iter().filter(|range| range[1] > 0.0);
    let term =
        |[inside, all]: &[f64; 2]| (inside - share * all).powi(2) / (all * share * (1.0 - share));
    let freedom = (used().count() as f64 - 1.0).max(1.0);
    (used().map(term).sum::<f64>() - freedom) / (2.0 * freedom).sqrt()
}
