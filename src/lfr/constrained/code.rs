//! The parameters that decide a row's code: the least of α‖x − v‖² + θ·P(x).

use ndarray::{Array1, Array2, Axis, s};

use crate::problem::lfr::Packing;

#[derive(Clone)]
pub(super) struct Code {
    /// v, K × D.
    pub prototypes: Array2<f64>,
    /// α, 1 × D or a row per group.
    pub alpha: Array2<f64>,
    /// θ, K × strata. Without a guide it has no columns.
    pub coefficients: Array2<f64>,
}

impl Code {
    /// The table's features are left out if no distance counts.
    pub fn packing(&self) -> Packing {
        let (prototypes, linear_features) = self.coefficients.dim();
        let (alpha_rows, width) = self.alpha.dim();
        let features = linear_features + if self.alpha.sum() > 0.0 { width } else { 0 };
        Packing { prototypes, features, linear_features, classes: None, alpha_rows }
    }

    pub fn pack(&self, packing: Packing, point: &mut [f64]) {
        let used = s![.., ..packing.features - packing.linear_features];
        let (prototypes, alpha) = (self.prototypes.slice(used), self.alpha.slice(used));
        let rows = self.coefficients.rows().into_iter().zip(prototypes.rows());
        let mut values = Vec::from_iter(rows.flat_map(|(a, b)| a.into_iter().chain(b)).copied());
        values.resize(packing.scores().end, 0.5);
        for alpha in alpha.rows() {
            values.resize(values.len() + packing.linear_features, 0.0);
            values.extend(alpha);
        }
        point.copy_from_slice(&values);
    }

    /// What the polish moves: the coefficients if there are any, and otherwise the prototypes. They are
    /// the first columns of a packed point's prototypes.
    pub fn free(&mut self) -> &mut Array2<f64> {
        if self.coefficients.is_empty() { &mut self.prototypes } else { &mut self.coefficients }
    }

    /// The same hard code, with memberships that are so many times as sharp.
    pub fn sharpen(&mut self, factor: f64) {
        self.alpha *= factor;
        self.coefficients *= factor;
    }

    pub fn reordered(&self, order: &[usize]) -> Self {
        let select = |all: &Array2<f64>| all.select(Axis(0), order).as_standard_layout().to_owned();
        let (prototypes, coefficients) = (select(&self.prototypes), select(&self.coefficients));
        Self { prototypes, coefficients, alpha: self.alpha.clone() }
    }
}

/// A temperature: the lead of the best code over the next that this `share` of the rows fall short of.
/// It is lower where the bulk of the rows would otherwise leak enough to swamp a rare code.
pub(super) fn width_at(mut leads: Vec<f64>, share: f64, code_shares: Array1<f64>) -> f64 {
    leads.sort_unstable_by(f64::total_cmp);
    let at = |share: f64| leads[((share * leads.len() as f64) as usize).min(leads.len() - 1)];
    let outside_largest = 1.0 - code_shares.fold(0.0, |a, &b| b.max(a));
    at(share).min(at(0.5) / (2.0 - outside_largest.max(1e-3).ln()))
}
