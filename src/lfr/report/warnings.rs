//! Reasons not to trust a fitted model.

use super::leaks::leaking_columns;
use crate::data::Dataset;
use crate::diagnostic::{Diagnostic, Notices, message};
use crate::io::listed;
use crate::lfr::model::rate;
use crate::lfr::weighted::schedule::DEFAULT_ITERATIONS;
use crate::lfr::{LfrConfig, LfrModel, Term, Trained, TrainingSet};
use crate::problem::ranks::score_range;
use crate::problem::tally::Tally;
use crate::run::StopReason;

/// With one label this common, few rows reach a score of ½ however well they are told apart.
const LOPSIDED: f64 = 0.8;
/// The share of the rows that may be out of a score's order without a warning.
const OUT_OF_ORDER: f64 = 0.01;

/// Warns of features that repeat the groups or the labels under another name.
pub(crate) fn of_features(set: &TrainingSet<'_>, notices: &mut Notices) {
    let mut warn = |columns: Vec<(usize, bool)>, consequence: &str| {
        let Some(&(column, is_exact)) = columns.first() else { return };
        let name = set.space.encoder().column_of(column);
        let how = if is_exact { "only" } else { "all but" };
        let others = if columns.len() > 1 { ", among others," } else { "" };
        notices.warn(message!("the feature `{name}`{others} {how} repeats {consequence}; "
            "leave it out with " [ignore]));
    };
    let (encoded, rows) = (&set.located.encoded, &set.partition.training);
    let roles = set.dataset.by_row();
    for attribute in set.attributes.iter() {
        let groups = attribute.groups.len();
        let part = |row: u32| attribute.of_crossed[usize::from(roles.group_of[row as usize])];
        let group = |row: u32| Some(usize::from(part(row))).filter(|&part| part < groups);
        let of_groups = leaking_columns(encoded, rows, groups, group);
        warn(of_groups, "the groups, so the model can treat people by their group");
    }
    let roles = set.dataset.as_given();
    let of_labels = leaking_columns(encoded, rows, roles.classes, |row| roles.class(row));
    warn(of_labels, "the target, so the accuracy means nothing");
}

/// The groups that have rows in the `unmeasured` stacked strata, with a warning of them.
pub(crate) fn of_unmeasured(
    set: &TrainingSet<'_>,
    unmeasured: &[bool],
    notices: &mut Notices,
) -> Vec<String> {
    let (strata, all) = (set.data.stacked(&set.attributes).strata, set.attributes.names());
    let left_out = strata.iter().zip(unmeasured).filter(|(own, is)| **is && own.weight > 0.0);
    let mut names: Vec<_> = left_out.filter_map(|(own, _)| all[own.group].clone()).collect();
    names.dedup();
    let crosses =
        set.dataset.sensitive.as_ref().is_some_and(|own| own.splits.len() > 1 && !own.each);
    let apart = crosses.then(|| message!("; " [each] " compares the attributes one by one"));
    if !names.is_empty() {
        notices.warn(message!("where these groups have too few rows to measure, they did "
            "not steer the fit and are left out of its gaps and ratios, so the model may be unfair "
            "to them: " (listed(&names)) (apart.unwrap_or_default())));
    }
    names
}

pub(super) fn of_model(
    set: &TrainingSet<'_>,
    config: &LfrConfig,
    trained: &Trained,
    notices: &mut Notices,
) {
    let Trained { model, tally, .. } = trained;
    let is_weighted = !model.settings.is_constrained();
    match (model.history.stop_reason, config.run.max_iter) {
        (StopReason::MaxTime, _) => notices.warn(message!("the fit ran out of time, so "
            "its stages were shortened and it may be less fair and less accurate than it could "
            "be; raise " [max_time])),
        (StopReason::MaxIter, Some(most @ ..DEFAULT_ITERATIONS)) if is_weighted => {
            notices.warn(message!("the fit ran out of iterations at {most} of the usual "
                "{DEFAULT_ITERATIONS}, so it may be less fair and less accurate than it could "
                "be; raise " [max_iter]));
        }
        _ => {}
    }
    collapse_warning(set, model, tally).into_iter().for_each(|own| notices.warn(own));
    if let Some(asked) = model.settings.positive_rate {
        let got = tally.overall().rate(1);
        let nearest = message!("the share nearest to " [positive_rate = asked] " that the scores "
            "allow is {got:.4}");
        match rate::miss(got, asked) {
            rate::FAR.. => notices.warn(nearest),
            0.02.. => notices.push(nearest),
            _ => {}
        }
    }
    model.add_caveats(notices);
    config.init.iter().for_each(|init| of_lost_roles(init, set.dataset, notices));
    let asked = config.settings;
    let (codes, classes) = (model.settings.prototypes, model.classes().len());
    if codes < asked.prototypes && !asked.method.chooses_prototypes() {
        notices.push(message!("no good way was found to keep " (asked.prototypes) " codes within "
            "the limits, so the model has {codes}; a larger " [max_gap] " allows more"));
    }
    if asked.has_guide() && !model.settings.has_guide() {
        notices.push("no guided code was both even and useful, so the model has plain prototypes");
    }
    of_score(set, model, notices);
    if codes < classes {
        notices.warn(message!("each code predicts one label, so {codes} codes cannot predict all "
            "{classes} labels; raise " [prototypes]));
    }
}

/// Says which way a score runs, and warns if the codes do not keep its order.
fn of_score(set: &TrainingSet<'_>, model: &LfrModel, notices: &mut Notices) {
    let (Some(column), Some(means)) = (model.score(), model.mean_scores()) else { return };
    if let Some([_, label]) = model.labels().filter(|_| means.first() > means.last()) {
        notices.push(
            message!("a higher `{column}` makes `{label}` less likely, so the codes rise as it "
            "falls"),
        );
    }
    let rows = set.few_rows();
    let groups = Vec::from_iter(rows.iter().map(|&row| set.data.roles.group_of[row as usize]));
    let share = model.out_of_order(&set.data.source.encode(&rows), &groups);
    if let Some(percent) = share.filter(|&share| share > OUT_OF_ORDER).map(|share| 100.0 * share) {
        notices.warn(message!("for {percent:.0}% of the rows, a better `{column}` could give a lower "
            "code, because the other columns tell too little of the groups; allow a larger " [max_gap]
            ", or where the law allows it, give " [use_group]));
    }
}

/// Warns of each role that the init model had, and this fit was not given.
fn of_lost_roles(init: &LfrModel, dataset: &Dataset<'_>, notices: &mut Notices) {
    if let (None, Some(column)) = (&dataset.target, init.target()) {
        notices.warn(message!("the " [init] " model predicts `{column}`, but this one "
            "does not, for lack of " [target]));
    }
    if let (None, Some(column)) = (&dataset.weights, init.weight()) {
        notices.warn(message!("the " [init] " model's rows were weighted by `{column}`, "
            "but these are not, for lack of " [weight]));
    }
    if let (None, Some(column)) = (&dataset.id, init.id()) {
        notices.warn(message!("the " [init] " model counted people by `{column}`, but "
            "this one counts rows, for lack of " [person_id]));
    }
}

/// A model that treats everyone alike looks perfectly fair, and is useless.
fn collapse_warning(set: &TrainingSet<'_>, model: &LfrModel, tally: &Tally) -> Option<Diagnostic> {
    let settings = &model.settings;
    let Some(target) = &model.schema.target else {
        let empty = "every row has the same code, so the perfect parity is empty";
        return tally.has_one_code().then(|| empty.into());
    };
    let label = &target.classes[tally.constant_decision()?];
    let empty =
        message!("the model predicts `{label}` for everyone, so its perfect parity is empty");
    // Scores that still tell people apart only lack a cut between them.
    let is_lopsided = tally.majority_accuracy() > LOPSIDED || settings.threshold != 0.5;
    let scores = || set.scorer(model).scored(set.sample).into_iter().map(|row| row.0);
    if (is_lopsided || settings.is_constrained())
        && !settings.multiclass
        && let Some(range) = score_range(scores())
    {
        let advice = message!("so set " [positive_rate] " or another " [threshold]);
        return Some(message!(empty "; " range ", " advice));
    }
    if settings.is_constrained() && tally.has_one_code() && tally.groups_tell_the_label() {
        return Some(
            message!(empty "; the label is all but the group, so no even code was found to predict it"),
        );
    } else if settings.is_constrained() {
        return Some(message!(empty "; allow a larger " [max_gap] ", or merge any small groups"));
    }
    // The ridge term is divided by the number of rows.
    let divisor = |term: &Term| if term.name == "ridge" { tally.overall().weight } else { 1.0 };
    let weight = |term: &Term| term.weight(settings.weighted()) / divisor(term);
    let rivals = Term::ALL.iter().filter(|term| !["prediction", "triplet"].contains(&term.name));
    let heaviest = rivals.rev().max_by(|a, b| weight(a).total_cmp(&weight(b)))?.as_setting();
    Some(message!(empty "; lower " heaviest " or raise " [prediction_weight]))
}
