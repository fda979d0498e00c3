//! What either method hands to the report.

use super::{LfrModel, Terms};
use crate::backend::Backend;
use crate::problem::tally::Tally;

/// A model, and how its fit went.
pub(crate) struct Trained {
    pub model: LfrModel,
    pub backend: Backend,
    pub terms: Terms,
    /// Of the training rows.
    pub tally: Tally,
    /// The same with a guide's probabilities from trees that never saw the row. Rows outside a large table's
    /// sample are such already.
    pub out_of_fold: Option<Tally>,
    pub iterations: usize,
    pub evaluations: usize,
    /// What it was fitted or chosen to meet. The report then has an upper limit on its gap.
    pub limits: Option<Limits>,
    /// How much of its gap the choice among candidates may hide.
    pub optimism: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Limits {
    pub max_gap: Option<f64>,
    pub min_ratio: Option<f64>,
}
