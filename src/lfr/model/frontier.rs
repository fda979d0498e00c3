//! The candidates of a search, as a tuned model remembers them.

use serde::{Deserialize, Serialize};

use crate::lfr::LfrSettings;
use crate::run::StopReason;

/// One model of a search. Unless they say `train`, figures are on the validation rows, or for a guided
/// code out of fold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Candidate {
    /// Its settings.
    pub params: LfrSettings,
    /// The share of rows decided correctly.
    pub accuracy: f64,
    /// The accuracy of always giving the commoner label.
    pub majority_accuracy: f64,
    /// The largest difference in positive-decision rate between two groups.
    pub decision_gap: f64,
    /// The largest distance between two groups' shares of the codes.
    pub code_distance: f64,
    /// The largest difference in mean score between two groups, under the criterion.
    pub discrimination: f64,
    /// 1 − mean |label − score|, less the discrimination.
    pub delta: f64,
    /// What a maximum gap limits: the criterion's decision gap, or in `code` mode its code distance.
    /// That of a weighted model is less the mean of that under shuffled groups.
    pub gap: f64,
    /// The standard error of `gap`.
    pub gap_error: f64,
    /// That decision gap or code distance on the training rows.
    pub train_gap: f64,
    /// The probability that a positive row outscores a negative one, if there is a positive label.
    pub auc: Option<f64>,
    /// The lowest group's positive rate over the highest's, if anyone is accepted.
    pub disparate_impact: Option<f64>,
    /// The standard error of that ratio.
    pub disparate_impact_error: Option<f64>,
    /// That ratio on the training rows.
    pub train_disparate_impact: Option<f64>,
    /// Whether it gives every row the same decision.
    pub constant: bool,
    /// Whether it could be chosen: it is not constant, and it meets any maximum gap and minimum ratio.
    pub qualifies: bool,
    /// Whether no other candidate is both more accurate and has a smaller `gap`.
    pub on_frontier: bool,
    /// Why its fit ended.
    pub stop_reason: StopReason,
}

/// The decision of a user's own score, cut at one value for everyone. Figures are as in [`Candidate`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ScorePoint {
    /// The share of rows decided correctly.
    pub accuracy: f64,
    /// The criterion's decision gap.
    pub gap: f64,
    /// Of the score itself.
    pub auc: Option<f64>,
    /// The lowest group's positive rate over the highest's, if anyone is accepted.
    pub disparate_impact: Option<f64>,
}

/// What a tuned model remembers of its search.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Frontier {
    pub candidates: Vec<Candidate>,
    pub selected: usize,
    pub max_gap: Option<f64>,
    pub score: Option<ScorePoint>,
}
