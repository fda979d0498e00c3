//! Reasons not to trust a fitted model, whatever its table.

use super::schedule::DEFAULT_ITERATIONS;
use super::{LfrModel, Term, rate};
use crate::diagnostic::{Diagnostic, Notices, message};
use crate::problem::ranks::score_range;
use crate::problem::tally::Tally;
use crate::run::StopReason;

/// With one label this common, few rows reach a score of ½ however well they are told apart.
const LOPSIDED: f64 = 0.8;

/// `tally` and `scores` are of the training rows.
pub(super) fn warn(
    model: &LfrModel,
    tally: &Tally,
    scores: impl FnOnce() -> Vec<f64>,
    max_iter: Option<usize>,
    notices: &mut Notices,
) {
    let doubts =
        stop_warning(model, max_iter).into_iter().chain(collapse_warning(model, tally, scores));
    doubts.for_each(|doubt| notices.warn(doubt));
    if let Some(asked) = model.settings.positive_rate {
        let got = tally.whole().rate(1);
        let nearest = message!("the share nearest to " [positive_rate = asked] " that the scores "
            "allow is {got:.4}");
        match rate::miss(got, asked) {
            rate::FAR.. => notices.warn(nearest),
            0.02.. => notices.push(nearest),
            _ => {}
        }
    }
}

fn stop_warning(model: &LfrModel, max_iter: Option<usize>) -> Option<Diagnostic> {
    let warning = match (model.history.stop_reason, max_iter, model.settings.constrained()) {
        (StopReason::MaxTime, ..) => {
            message!("the fit ran out of time, so its stages were shortened and it may be "
                "less fair and less accurate than it could be; raise " [max_time])
        }
        (StopReason::MaxIter, Some(iterations @ ..DEFAULT_ITERATIONS), None) => message!(
            "the fit ran out of iterations at {iterations} of the usual "
            "{DEFAULT_ITERATIONS}, so it may be less fair and less accurate than it could "
            "be; raise " [max_iter]),
        _ => return None,
    };
    Some(warning)
}

/// A model that treats everyone alike looks perfectly fair, and is useless.
fn collapse_warning(
    model: &LfrModel,
    tally: &Tally,
    scores: impl FnOnce() -> Vec<f64>,
) -> Option<Diagnostic> {
    let settings = &model.settings;
    let Some(target) = &model.schema.target else {
        return tally
            .has_one_code()
            .then(|| "every row has the same code, so the perfect parity is empty".into());
    };
    let label = &target.classes[tally.constant_decision()?];
    let empty =
        message!("the model predicts `{label}` for everyone, so its perfect parity is empty");
    // Scores that still tell people apart only lack a cut between them.
    let is_lopsided = tally.majority_accuracy() > LOPSIDED || settings.threshold != 0.5;
    if (is_lopsided || settings.is_constrained())
        && !settings.multiclass
        && let Some(range) = score_range(scores().into_iter())
    {
        return Some(
            message!(empty "; " range ", so set " [positive_rate] " or another " [threshold]),
        );
    }
    if settings.is_constrained() {
        return Some(message!(empty "; allow a larger " [max_gap] ", or merge any small groups"));
    }
    // The ridge term is divided by the number of rows.
    let weight = |term: &Term| {
        term.weight(settings.weighted())
            / if term.name == "ridge" { tally.whole().weight } else { 1.0 }
    };
    let rivals = Term::ALL.iter().filter(|term| !["prediction", "triplet"].contains(&term.name));
    let heaviest = rivals.rev().max_by(|a, b| weight(a).total_cmp(&weight(b)))?.as_setting();
    Some(message!(empty "; lower " heaviest " or raise " [prediction_weight]))
}
