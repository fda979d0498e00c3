//! A column of numbers, and how it is scaled.

use serde::{Deserialize, Serialize};

use super::Scale;
use super::bins::Bins;
use super::training::{ROUNDING, TrainingColumn, median_and_spread};
use crate::diagnostic::{Notices, Result};
use crate::io::quoted;

/// Compressed tails start so many scales from the centre.
pub(crate) const KNEE: f64 = 3.0;
/// Cut ones do so here.
pub(crate) const CUT: f64 = 1e6;

/// A column whose feature is `(value - center) / scale`, but for its tails.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Numeric {
    pub name: String,
    pub center: f64,
    pub scale: f64,
    pub tails: Tails,
    /// What stands in for a missing cell. `None` if training had no values: the feature is then 0.
    pub mean: Option<f64>,
    pub missing_indicator: bool,
    pub bins: Option<Bins>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Tails {
    #[default]
    Linear,
    /// They grow as a logarithm.
    Compressed,
    /// The scale is only rounding noise, so a value far beyond it counts as the centre.
    Cut,
}

/// The numbers that are present in a column of some rows.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    weight: f64,
    mean: f64,
    /// Σ weight · (x − mean)².
    squares: f64,
}

impl Summary {
    /// Of cells and their weights. A missing cell is NaN.
    pub(super) fn of(cells: impl Iterator<Item = (f64, f64)>) -> Self {
        // Sums are taken about the first number, so a large offset does not cancel the variance.
        let (mut own, mut origin, mut sum) = (Self::default(), None, 0.0);
        for (x, weight) in cells {
            if x.is_finite() {
                let shifted = x - *origin.get_or_insert(x);
                (own.weight, sum) = (own.weight + weight, sum + weight * shifted);
                own.squares += weight * shifted * shifted;
            }
        }
        let Some(origin) = origin else { return own };
        let shift = sum / own.weight;
        Self { mean: origin + shift, squares: (own.squares - sum * shift).max(0.0), ..own }
    }

    pub fn merge(&mut self, other: Self) {
        let share = other.weight / (self.weight + other.weight).max(f64::MIN_POSITIVE);
        self.squares += other.squares + self.weight * share * (other.mean - self.mean).powi(2);
        self.mean += share * (other.mean - self.mean);
        self.weight += other.weight;
    }
}

impl Numeric {
    /// Takes the mean and deviation of all the rows, in place of those of a sample.
    pub fn restate(&mut self, all: &Summary) {
        let Some(mean) = self.mean.as_mut() else { return };
        if self.tails == Tails::Linear {
            let deviation = (all.squares / all.weight).sqrt();
            // A column of two values, a constant one and an unscaled one have no deviation to take.
            if self.center == *mean && self.scale != 1.0 && deviation.is_normal() {
                (self.center, self.scale) = (all.mean, deviation);
            }
            *mean = all.mean;
        }
    }

    #[inline(always)]
    pub(super) fn feature(&self, value: f64) -> f64 {
        let Some(mean) = self.mean else { return 0.0 };
        let z = (if value.is_nan() { mean } else { value } - self.center) / self.scale;
        match self.tails {
            Tails::Compressed if z.abs() > KNEE => (KNEE + (z.abs() - KNEE).ln_1p()).copysign(z),
            Tails::Cut if z.abs() > CUT && value.is_finite() => 0.0,
            _ => z,
        }
    }

    pub(super) fn original(&self, z: f64) -> f64 {
        let is_tail = self.tails == Tails::Compressed && z.abs() > KNEE;
        let z = if is_tail { (KNEE + (z.abs() - KNEE).exp_m1()).copysign(z) } else { z };
        z * self.scale + self.center
    }

    pub(super) fn is_unscaled(&self) -> bool {
        (self.center, self.scale) == (0.0, 1.0)
    }
}

impl TrainingColumn<'_> {
    /// The column's scaling and bins. Every cell of the training rows is a number or missing.
    pub fn numeric(&self, scaling: Scale, bins: usize, notices: &mut Notices) -> Result<Numeric> {
        let (mut count, mut weight, mut sum) = (0, 0.0, [0.0; 2]);
        let (mut min, mut max) = (f64::MAX, f64::MIN);
        self.numbers().for_each(|(x, w)| {
            (count, weight, sum) = (count + 1, weight + w, add_weighted(sum, x, w));
            (min, max) = (if x < min { x } else { min }, if x > max { x } else { max });
        });
        let tails = if scaling == Scale::Robust { Tails::Compressed } else { Tails::Linear };
        let (name, mean, range) = (quoted(self.cells.name), (sum[0] + sum[1]) / weight, max - min);
        let empty =
            Numeric { name: self.cells.name.into(), scale: 1.0, tails, ..Numeric::default() };
        if count == 0 {
            notices.push(format!("{name} has no values, so it tells nothing"));
            return Ok(empty);
        } else if !(mean.is_finite() && range.is_finite()) {
            return Err(self.cells.error(self.farthest_from(0.0), "is too large to compute with"));
        }
        // A fraction may also have passed through a 32-bit float.
        let is_widened = |a: f64, b: f64| f64::from(a as f32) == b && a.fract() != 0.0;
        let is_noise =
            range <= ROUNDING * max.abs() || is_widened(min, max) || is_widened(max, min);
        let (is_constant, mean) = (range < 1.0 && is_noise, mean.clamp(min, max));
        let missing_indicator = count < self.training.rows.len();
        if is_constant && !missing_indicator {
            notices.push(format!("{name} is constant, so it tells nothing"));
        }
        let (center, scale, fill) = match scaling {
            Scale::None => (0.0, 1.0, mean),
            _ if is_constant => (min, 1.0, mean),
            _ if self.numbers().all(|(x, _)| x == min || x == max) => (min, range, mean),
            Scale::Robust => {
                let robust = median_and_spread(self.numbers().collect());
                robust.map_or((mean, range, mean), |(median, spread)| (median, spread, median))
            }
            Scale::Standard => {
                // In units of the range, the squares neither overflow nor vanish.
                let squares = self.numbers().map(|(x, w)| (((x - mean) / range).powi(2), w));
                let [sum, error] = squares.fold([0.0; 2], |sum, (x, w)| add_weighted(sum, x, w));
                let deviation = (((sum + error) / weight).sqrt() * range).max(f64::MIN_POSITIVE);
                self.warn_if_flattened(deviation, notices);
                (mean, deviation, mean)
            }
        };
        let cells = self.numbers().map(|(x, weight)| (if is_constant { min } else { x }, weight));
        let bins = (bins > 0).then(|| match self.training.weights {
            Some(_) => Bins::fit(cells.collect(), |&cell| cell, bins),
            None => Bins::fit(cells.map(|cell| cell.0).collect(), |&x| (x, 1.0), bins),
        });
        Ok(Numeric { center, scale, mean: Some(fill), missing_indicator, bins, ..empty })
    }
}

/// Whether each column is so small beside the median one that it is only noise, as the dead dimensions of
/// an embedding are. Among a few columns, a small one is more likely in other units.
pub(super) fn are_dead(sizes: &[f64]) -> Vec<bool> {
    let mut sorted = sizes.to_vec();
    sorted.sort_by(f64::total_cmp);
    let least = if sizes.len() < 8 { 0.0 } else { 1e-20 * sorted[sizes.len() / 2] };
    sizes.iter().map(|&size| size < least).collect()
}

/// Adds a product to a sum and its rounding error (Knuth's two-sum), so that a mean hardly ever depends
/// on the order of the rows, or on whether they are repeated or counted.
#[inline]
fn add_weighted([sum, error]: [f64; 2], value: f64, weight: f64) -> [f64; 2] {
    let product = value * weight;
    let lost = if weight == 1.0 { 0.0 } else { value.mul_add(weight, -product) };
    let (next, added) = (sum + product, sum + product - sum);
    [next, error + lost + ((sum - (next - added)) + (product - added))]
}
