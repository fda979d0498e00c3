//! Reasons not to trust a fitted metric.

use foldhash::HashSet;

use super::knn::KnnAccuracy;
use crate::diagnostic::{Diagnostic, Notices, message};
use crate::metric::calibration::Calibration;
use crate::metric::config::{MetricConfig, Strategy};
use crate::metric::search::folds::{FOLDS, Validation};
use crate::metric::train::TrainedMetric;
use crate::problem::comparisons::Comparisons;
use crate::run::StopReason;

/// Fewer answers cannot show that they are noise.
const ENOUGH_ANSWERS: usize = 100;
/// A fit looks overfitted if it does so much better on its own answers, beyond chance.
const OVERFITTED: f64 = 0.03;
/// The comparisons among which duplicates are looked for.
const MOST_COMPARED: usize = 1 << 20;

/// Adds the warnings that need no test rows.
pub(super) fn of_training(trained: &TrainedMetric<'_>, accuracy: f64, notices: &mut Notices) {
    let config = trained.config;
    let from_labels = config.labels.is_some();
    let (stop, collapse) = (stop(trained), collapse(trained));
    // The folds' fits are their own, so they tell even of a fit that was cut short.
    let is_sound = (stop.is_none() || trained.validation.is_some()) && collapse.is_none();
    let mut warnings = vec![stop, collapse];
    if !from_labels && is_sound {
        warnings.push(generalisation(trained, accuracy));
    }
    if !from_labels && (!trained.trials.is_empty() || config.holdout.is_some()) {
        warnings.push(duplicates(&trained.training, trained.program.has_pairs));
    }
    warnings.into_iter().flatten().for_each(|warning| notices.warn(warning));
    let is_cut = matches!(trained.solution.stop, StopReason::MaxTime | StopReason::Interrupted);
    let is_late = !is_cut && config.run.has_spent(1.0, config.started);
    if is_late && trained.model.calibration == Calibration::default() {
        notices.warn(message!("the time ran out before the metric had probabilities; "
            "raise " [max_time]));
    }
}

fn stop(TrainedMetric { solution, program, .. }: &TrainedMetric<'_>) -> Option<Diagnostic> {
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

fn collapse(trained: &TrainedMetric<'_>) -> Option<Diagnostic> {
    let TrainedMetric { config, solution, program, training, .. } = trained;
    let (source, advice) = match config.labels {
        Some(_) => ("labels", "".into()),
        None => ("triplets", message!({ "; check the order of "[triplet_columns] })),
    };
    let at_zero = training.total_weight() * program.loss_at_zero();
    (program.prior.is_none() && solution.loss >= at_zero * (1.0 - 1e-6)).then(|| {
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

/// Whether a fit with this training `accuracy` predicts answers that it has not seen.
fn generalisation(trained: &TrainedMetric<'_>, accuracy: f64) -> Option<Diagnostic> {
    let TrainedMetric { training: data, answers, validation, trials, .. } = trained;
    if *answers < ENOUGH_ANSWERS {
        return None;
    }
    // Pairs can be guessed by the commoner kind.
    let of_kind = |kind| (0..data.len()).filter(move |&at| data.similar(at) == kind);
    let weight_of = |kind| of_kind(kind).map(|at| data.weight(at)).sum::<f64>();
    let guessed = weight_of(None) / 2.0 + weight_of(Some(true)).max(weight_of(Some(false)));
    let baseline = guessed / data.total_weight();
    let unseen = validation.as_ref().map_or(accuracy, |own| own.accuracy);
    let tested =
        *answers as f64 * validation.as_ref().map_or(1.0, |own| own.folds as f64 / FOLDS as f64);
    let error = |share: f64| (share * (1.0 - share) / tested).sqrt();
    let advice = try_a_search(!trials.is_empty());
    if unseen < baseline + 2.5 * error(baseline) {
        return Some(message!("the metric predicts answers no better than chance ({unseen:.3} "
            "against {baseline:.3}), so they may be noise or misread; check " [triplet_format]
            " and " [triplet_columns] advice));
    }
    (trials.is_empty() && accuracy - unseen > OVERFITTED + 2.0 * error(unseen)).then(|| {
        message!("the metric looks overfitted: it agrees with {accuracy:.3} of its training "
            "answers, but with {unseen:.3} under cross-validation" advice)
    })
}

/// Whether the same comparisons come far more often than random questions would, so that what a
/// holdout or a fold leaves out is among what it keeps.
fn duplicates(data: &Comparisons, has_pairs: bool) -> Option<Diagnostic> {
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
/// by the `validations` of both.
pub(super) fn of_labels(
    config: &MetricConfig<'_>,
    knn: &KnnAccuracy,
    validations: Option<(&Validation, &Validation)>,
) -> Option<Diagnostic> {
    let tested = knn.learned.zip(knn.euclidean);
    let (learned, euclidean, how) = if let Some((learned, euclidean)) = tested {
        (learned, euclidean.max(knn.unscaled.unwrap_or(0.0)), "of the test rows")
    } else {
        let (&Validation { accuracy: learned, .. }, euclidean) = validations?;
        let error = (learned * (1.0 - learned) / euclidean.errors.len() as f64).sqrt();
        let is_clear = euclidean.accuracy - learned > 2.0 * error;
        is_clear.then_some((learned, euclidean.accuracy, "of the rows under cross-validation"))?
    };
    let advice = try_a_search(matches!(config.strategy, Strategy::Search));
    (learned < euclidean).then(|| {
        message!("the metric is worse than the Euclidean distance: the nearest neighbour has the "
            "right label for {learned:.3} {how}, against {euclidean:.3}" advice)
    })
}
