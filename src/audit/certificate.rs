//! A bound on how unevenly any use of the code can treat the groups. `docs/audit.md` has the proof.

use serde::Serialize;

use crate::problem::tally::{Cell, Tally, pairs};
use crate::problem::variant::Fairness;
use crate::problem::variant::Form;

const ASSUMES: &str = "The audited rows are drawn independently from the population that the \
    release will serve, and none took part in fitting or choosing the model. The very table that \
    the model was fitted on is recognised, but a partial overlap with it cannot be detected.";

/// With this `confidence`, no classifier that sees only the code has a decision gap above `bound`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Certificate {
    /// The release that it is about: always [`Form::Code`].
    pub form: Form,
    /// The code distance on the audited rows.
    pub distance: f64,
    /// The distance plus an allowance for sampling, at most 1.
    pub bound: f64,
    /// The least share of samples for which such a bound is true.
    pub confidence: f64,
    /// What the bound applies to and what it does not, in plain words.
    pub covers: String,
    /// What must be true of the rows, in plain words.
    pub assumes: String,
}

impl Certificate {
    /// `tally` has two or more groups, of equally weighted rows that the model has never seen.
    /// `from_code` says whether the model predicts from the code alone, if it predicts at all.
    pub(super) fn new(tally: &Tally, confidence: f64, from_code: Option<bool>) -> Self {
        let (also, nor) = match from_code {
            None => ("", ""),
            Some(true) => (", and so this model's own predictions", ""),
            Some(false) => ("", "this model's own predictions, "),
        };
        Self {
            form: Form::Code,
            distance: tally.code_distance(Fairness::Parity),
            bound: bound(tally, confidence),
            confidence,
            covers: format!(
                "It covers every decision made from the code alone (the `code` form of transform){also}, \
                 between the groups that were audited. It does not cover {nor}the memberships, \
                 the reconstruction, drawn codes, or a decision that also uses other columns."
            ),
            assumes: ASSUMES.to_owned(),
        }
    }
}

/// Hoeffding's inequality for each pair of groups, with the risk shared among the pairs.
pub(super) fn bound(tally: &Tally, confidence: f64) -> f64 {
    let groups = tally.present();
    let surprise = (pairs(&groups).count() as f64 / (1.0 - confidence)).ln();
    let of_pair = |(a, b): (&Cell, &Cell)| {
        let spread = 1.0 / a.rows as f64 + 1.0 / b.rows as f64;
        a.code_distance(b) + (0.5 * spread * surprise).sqrt()
    };
    pairs(&groups).map(of_pair).fold(0.0, f64::max).min(1.0)
}
