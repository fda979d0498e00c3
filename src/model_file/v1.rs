//! Format version 1. A metric is as in version 2. A fair representation differs in its target and
//! its scores, and lacks keys whose defaults say what it meant: `parity`, a threshold of 0.5, two
//! classes and no weights.

use serde::Deserialize;

use super::v2;
use crate::data::{Labelling, Target};

#[derive(Deserialize)]
pub(super) struct TwoLabels {
    column: String,
    positive: String,
    negative: String,
    one_against_rest: bool,
}

/// A prototype's probability of the positive label.
#[derive(Deserialize)]
pub(super) struct Score(f64);

pub(super) type Lfr = v2::Lfr<TwoLabels, Score>;

impl From<TwoLabels> for Target {
    fn from(TwoLabels { column, positive, negative, one_against_rest }: TwoLabels) -> Self {
        let labelling =
            if one_against_rest { Labelling::OneAgainstRest } else { Labelling::Binary };
        Self::new(column, vec![negative, positive], labelling)
    }
}

impl From<Score> for Vec<f64> {
    fn from(Score(score): Score) -> Self {
        vec![score]
    }
}
