//! Reasons not to trust a fitted metric.

use foldhash::HashSet;

use super::MetricFit;
use super::folds::{FOLDS, Validation};
use super::program::Program;
use super::search::Solution;
use crate::diagnostic::{Diagnostic, message};
use crate::problem::comparisons::Comparisons;
use crate::run::StopReason;

/// Fewer answers cannot show that they are noise.
const ENOUGH_ANSWERS: usize = 100;
/// A fit looks overfitted if it does so much better on its own answers, beyond chance.
const OVERFITTED: f64 = 0.03;
/// The comparisons among which repeats are looked for.
const MOST_COMPARED: usize = 1 << 20;

pub(super) fn stop(solution: &Solution, program: Program) -> Option<Diagnostic> {
    let (event, advice) = match solution.stop {
        StopReason::Converged | StopReason::Completed => return None,
        StopReason::Stalled if !program.is_convex() => return None,
        StopReason::Stalled => (
            "stalled",
            message!("try a lower " [cost] ", " [scale = "standard"] " or "
                [device = "reference"]),
        ),
        StopReason::MaxIter => ("ran out of passes", message!("raise "[max_iter])),
        StopReason::MaxTime => ("ran out of time", message!("raise "[max_time])),
        StopReason::Interrupted => ("was interrupted", message!("go on with "[init])),
    };
    let state = match solution.gap {
        Some(gap) => format!("with a duality gap of {gap:.1e}, so the optimum is not proven"),
        None => "while it was still improving".to_owned(),
    };
    Some(message!("the fit {event} {state}; " advice))
}

pub(super) fn collapse(
    solution: &Solution,
    (data, program): (&Comparisons, Program),
    from_labels: bool,
) -> Option<Diagnostic> {
    let (source, advice) = match from_labels {
        true => ("labels", "".into()),
        false => ("triplets", message!({ "; check the order of "[triplet_columns] })),
    };
    let at_zero = data.total_weight() * program.loss_at_zero();
    (program.prior.is_none() && solution.hinge >= at_zero * (1.0 - 1e-6)).then(|| {
        message!("the metric is no better than one that puts all items in one place: the "
            "features do not explain the {source}, or " [cost] " is too low" advice)
    })
}

fn try_a_search(has_searched: bool) -> Diagnostic {
    match has_searched {
        true => "".into(),
        false => message!("; without " [cost] " the fit chooses its settings by cross-validation"),
    }
}

/// Whether the fit predicts answers that it has not seen. `count` is the number of answers.
pub(super) fn of_answers(fit: &MetricFit, data: &Comparisons, count: usize) -> Option<Diagnostic> {
    // Pairs can be guessed by the commoner kind.
    let weight_of = |kind| {
        (0..data.len())
            .filter(|&at| data.similar(at) == kind)
            .map(|at| data.weight(at))
            .sum::<f64>()
    };
    let guessed = weight_of(None) / 2.0 + weight_of(Some(true)).max(weight_of(Some(false)));
    let (chance, own) = (guessed / data.total_weight(), fit.train_accuracy);
    let unseen = fit.validation_accuracy.unwrap_or(own);
    let tested = count as f64 * if fit.folds == 0 { 1.0 } else { fit.folds as f64 / FOLDS as f64 };
    let error = |share: f64| (share * (1.0 - share) / tested).sqrt();
    let advice = try_a_search(!fit.trials.is_empty());
    if count >= ENOUGH_ANSWERS && unseen < chance + 2.5 * error(chance) {
        Some(message!("the metric predicts answers no better than chance ({unseen:.3} against "
            "{chance:.3}), so they may be noise or misread; check " [triplet_format] " and "
            [triplet_columns] advice))
    } else {
        (fit.trials.is_empty() && count >= ENOUGH_ANSWERS && own - unseen > OVERFITTED + 2.0 * error(unseen)).then(|| {
            message!("the metric looks overfitted: it agrees with {own:.3} of its training answers, "
                "but with {unseen:.3} under cross-validation" advice)
        })
    }
}

/// Whether the same comparisons come far more often than random questions would, so that what a
/// holdout or a fold leaves out is among what it keeps.
pub(super) fn of_repeats(data: &Comparisons, has_pairs: bool) -> Option<Diagnostic> {
    let (count, items) = (data.len().min(MOST_COMPARED), data.items.rows as f64);
    let distinct = HashSet::from_iter((0..count).map(|at| data.pairs(at))).len();
    let possible = items * (items - 1.0) / 2.0 * if has_pairs { 1.0 } else { items - 2.0 };
    let expected = -possible * (-(count as f64) / possible).exp_m1();
    (count >= ENOUGH_ANSWERS && (distinct as f64) < 0.7 * expected).then(|| {
        message!("only {distinct} of {count} comparisons differ, so the held-out and validation "
            "figures flatter the metric on new questions; write each answer once, and count it "
            "with " [answer_weight])
    })
}

/// Whether the metric finds better neighbours than the Euclidean distance: on the test rows, or else
/// by cross-validation.
pub(super) fn of_labels(
    fit: &MetricFit,
    plain: Option<Validation>,
    has_searched: bool,
) -> Option<Diagnostic> {
    let (learned, plain, how) = match (fit.knn_accuracy, fit.euclidean_knn_accuracy) {
        (Some(learned), Some(plain)) => {
            (learned, plain.max(fit.unscaled_knn_accuracy.unwrap_or(0.0)), "of the test rows")
        }
        _ => {
            let (learned, Validation { accuracy, count, .. }) =
                fit.validation_accuracy.zip(plain)?;
            let error = (learned * (1.0 - learned) / count as f64).sqrt();
            (accuracy - learned > 2.0 * error).then_some((
                learned,
                accuracy,
                "of the rows under cross-validation",
            ))?
        }
    };
    let advice = try_a_search(has_searched);
    (learned < plain && !fit.untouched).then(|| {
        message!("the metric is worse than the Euclidean distance: the nearest neighbour has the "
            "right label for {learned:.3} {how}, against {plain:.3}" advice)
    })
}
