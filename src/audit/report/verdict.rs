//! What an audit comes to, in plain words.

use super::numbers::{confidence, count, percent, percent_at_least, points, points_at_most};
use super::{KeyFigure, PageVerdict};
use crate::audit::certificate::among;
use crate::audit::subject::{Certifiable, Obstacle};
use crate::audit::{Audit, Certificate, GroupAudit};
use crate::lfr::LfrModel;
use crate::problem::ranks::is_above;
use crate::problem::variant::Fairness;
use crate::provenance::Overlap;

/// The report sounds a caution above this gap, or below this ratio of rates. They are prompts to
/// look, and no legal test.
const SMALL_GAP: f64 = 0.05;
pub(super) const FOUR_FIFTHS: f64 = 0.8;
/// The verdict mentions an equalised-odds gap above this, which a certificate of parity does not limit.
const UNEVEN_MISTAKES: f64 = 0.1;
/// A probe with this AUC has found something.
const LEAK: f64 = 0.6;

pub(super) fn verdict(audit: &Audit) -> PageVerdict {
    let subject = &audit.subject;
    let leak = |form: &str| {
        let auc = audit.leakage.get(form).map(|leak| leak.linear.max(leak.nonlinear));
        auc.filter(|&auc| auc >= LEAK)
    };
    let low_ratio = lowest_ratio(audit).filter(|&(_, ratio)| is_above(FOUR_FIFTHS, ratio));
    let low_ratio = low_ratio.map(|(label, ratio)| (label, share_at_least(ratio)));
    let mut paragraphs = Vec::from_iter(decisions(audit));
    if let Some((label, ratio)) = &low_ratio {
        paragraphs.push(format!(
            "The lowest group’s rate of “{label}” is {ratio} of the highest’s, which is under the \
             four fifths that is often taken as a sign of disparate impact. Where a decision is \
             rare, even a small gap can be a large ratio."
        ));
    }
    paragraphs.extend(subject.own.iter().flat_map(|own| about_the_fit(&own.model, audit)));
    if !audit.group_proxies.is_empty() {
        paragraphs.push(format!(
            "The model does not read the group, but it infers it, and that is the main use that it \
             makes of “{}”. Two people who differ only there can be treated differently. Any model \
             that evens out the groups without reading them does this, and some laws treat it as \
             using the group.",
            audit.group_proxies.join("”, “")
        ));
    }
    if let Some(certificate) = &audit.certificate {
        paragraphs.extend(guarantee(certificate, audit));
    } else if let Some(Obstacle::Seen(_)) = subject.obstacle {
        let advice = "A model looks better on rows that it has learned from. Audit it on rows that \
            it has never seen to get figures that can be trusted, and a certificate.";
        paragraphs.push(advice.to_owned());
    }
    if let Some((distance, distinct)) = audit.released_distance.zip(audit.released_rows) {
        paragraphs.push(format!(
            "The released columns have {} distinct rows, and the groups’ shares of those differ by {} \
             points{}. No use of those columns can have a larger gap on these rows.",
            count(distinct),
            points_at_most(distance),
            among(subject.criterion)
        ));
    }
    let detailed = "the memberships or the reconstruction (the model’s more detailed outputs)";
    let probed = "the columns that were probed";
    for (form, what) in [("memberships", detailed), ("released", probed), ("score", "the scores")] {
        let is_released = form != "memberships" || subject.releases_memberships();
        let Some(auc) = leak(form).filter(|_| is_released) else { continue };
        paragraphs.push(format!(
            "If the group must stay hidden, do not release {what}. From them, a program told members \
             of a group from others in {:.0} of 100 pairs, where guessing gets 50.",
            100.0 * auc
        ));
    }
    let is_clear = audit.notices.warnings().is_empty()
        && (audit.certificate.as_ref().is_some_and(|certificate| certificate.bound <= SMALL_GAP)
            || even_release(audit).is_some())
        && subject.release != Certifiable::Code(Some(false))
        && low_ratio.is_none()
        && audit.group_proxies.is_empty()
        && leak("released").is_none();
    let tail = match (low_ratio, leak("memberships"), leak("released")) {
        (Some((label, ratio)), ..) => {
            format!(", and one group’s rate of “{label}” is only {ratio} of another’s")
        }
        (.., Some(_)) => ", and the released columns give the group away".to_owned(),
        (_, Some(_), _) if subject.release == Certifiable::Code(Some(false)) => {
            ", and its memberships give the group away".to_owned()
        }
        _ => String::new(),
    };
    PageVerdict { is_clear, headline: headline(audit, &tail), paragraphs }
}

/// The distance of released columns, if they are all that was measured and it is small.
fn even_release(audit: &Audit) -> Option<f64> {
    let is_alone = audit.subject.obstacle == Some(Obstacle::NoCode);
    audit.released_distance.filter(|&distance| is_alone && distance <= SMALL_GAP)
}

/// The headline for released columns with this distance.
pub(super) fn release_headline(distance: f64, criterion: Fairness) -> String {
    format!(
        "On these rows, no decision made from the released columns alone can favour one group by more \
         than {} points{}.",
        points_at_most(distance),
        among(criterion)
    )
}

/// Whichever label it is of, since nothing says which of them people would rather get.
fn lowest_ratio(audit: &Audit) -> Option<(&String, f64)> {
    audit.ratios.iter().map(|(label, &ratio)| (label, ratio)).min_by(|a, b| a.1.total_cmp(&b.1))
}

fn share_at_least(ratio: f64) -> String {
    format!("{}%", percent_at_least(ratio))
}

/// `tail` follows a gap or a bound.
fn headline(audit: &Audit, tail: &str) -> String {
    let subject = &audit.subject;
    if let Some(distance) = even_release(audit) {
        return release_headline(distance, subject.criterion);
    }
    let reason = match subject.obstacle {
        Some(Obstacle::NoGroups | Obstacle::OneGroup) => {
            return "There is only one group here, so nothing can be said about fairness.".into();
        }
        _ if !subject.labels.is_empty() && subject.tally.constant_decision().is_some() => {
            return "The model gives everyone the same decision, so its evenness means nothing."
                .into();
        }
        None => return gap_or_bound(audit, tail),
        Some(Obstacle::Seen(Overlap::All)) => "these rows were used to build the model",
        Some(Obstacle::Seen(Overlap::Part)) => "many of these rows were used to build the model",
        Some(Obstacle::DuplicateRows) => "many of these rows are duplicates of one another",
        Some(Obstacle::Weighted) => "the rows have unequal weights, which the proof does not cover",
        Some(Obstacle::NoLabels) => "the rows lack the true outcomes",
        Some(Obstacle::NoIds) => "nothing says which rows are of one person",
        Some(Obstacle::RepeatedIds(_)) => "some people seem to have several rows",
        Some(Obstacle::UnevenLabels) => "the rows with a known outcome are not like the others",
        Some(Obstacle::NoCode) => {
            &format!("the groups do not share the released rows evenly{tail}")
        }
    };
    format!("No guarantee: {reason}.")
}

fn gap_or_bound(audit: &Audit, tail: &str) -> String {
    let (subject, among) = (&audit.subject, among(audit.subject.criterion));
    let gap = match subject.criterion {
        Fairness::Parity => audit.decision_gap,
        Fairness::Opportunity => audit.equal_opportunity_gap,
        Fairness::Odds => audit.equalized_odds_gap,
    };
    let bound = audit.certificate.as_ref().map(|certificate| certificate.bound);
    let word = subject.code_word();
    match (bound.filter(|&bound| bound < 1.0), gap) {
        (_, Some(gap)) if subject.release != Certifiable::Code(Some(true)) => format!(
            "The model’s decisions differ between the groups by {} points{among}{tail}.",
            points(gap)
        ),
        (None, _) => format!("These rows are not enough to guarantee anything about the {word}."),
        (Some(bound), _) => format!(
            "With {} confidence, no decision made from the {word} alone can favour one group by more \
             than {} points{among}{}.",
            confidence(audit.confidence),
            points_at_most(bound),
            tail.replacen(", and", ", but", 1)
        ),
    }
}

fn about_the_fit(model: &LfrModel, audit: &Audit) -> Vec<String> {
    let (fairness, limits) = (model.settings.fairness, model.settings.constrained());
    let is_own = model.sensitive() == audit.subject.sensitive;
    let mut paragraphs = Vec::new();
    if !is_own {
        paragraphs.push("The model was not fitted to be fair to these groups.".to_owned());
    } else if model.settings.each() && !audit.each {
        paragraphs.push(
            "The model was fitted to each attribute by itself, and not to their crossing.".into(),
        );
    } else if let Some(limits) = limits
        && let Some(gap) = limits.max_gap
    {
        let ratio = limits.min_ratio.map(|least| format!(", and a ratio of at least {least}"));
        paragraphs.push(format!(
            "The model was fitted to a gap of at most {} points{} on its training rows.",
            points(gap),
            ratio.unwrap_or_default()
        ));
    }
    if model.reads_group() {
        paragraphs.push(format!(
            "This model reads each person’s group (“{}”), so two people who differ in nothing else \
             can be treated differently. Some laws forbid that.",
            model.sensitive_columns().join("”, “")
        ));
    }
    if is_own && fairness != Fairness::Parity {
        paragraphs.push(format!(
            "This model was fitted to treat the groups alike{}. Where the groups’ outcomes differ, \
             their overall rates differ too.",
            among(fairness)
        ));
    }
    paragraphs
}

/// The groups' rates of one label, ascending.
fn rates_of<'a>(groups: &'a [(String, &GroupAudit)], label: &str) -> Vec<(&'a String, f64)> {
    let mut rates: Vec<_> =
        groups.iter().map(|(name, group)| (name, group.decisions[label].rate)).collect();
    rates.sort_by(|a, b| a.1.total_cmp(&b.1));
    rates
}

/// The rates of the positive label, or of the label whose rates differ most, in the attribute where they do.
fn decisions(audit: &Audit) -> Option<String> {
    let width = |rates: &[(&String, f64)]| rates[rates.len() - 1].1 - rates[0].1;
    let attributes = audit.compared_groups();
    let labels = &audit.subject.labels[usize::from(audit.subject.two_labels().is_some())..];
    let all = labels
        .iter()
        .flat_map(|label| attributes.iter().map(move |own| (label, rates_of(own, label))));
    let (label, rates) =
        all.filter(|own| !own.1.is_empty()).max_by(|a, b| width(&a.1).total_cmp(&width(&b.1)))?;
    let mut text = match rates.as_slice() {
        [(lowest, low), between @ .., (highest, high)] => format!(
            "The model predicts “{label}” for {} of the group “{highest}” and {} of “{lowest}”{}.",
            percent(*high),
            percent(*low),
            if between.is_empty() { "" } else { "; the other groups lie between" }
        ),
        only => {
            format!("The model predicts “{label}” for {} of the rows.", percent(only.first()?.1))
        }
    };
    if let Some((accuracy, majority)) = audit.accuracy.zip(audit.majority_accuracy) {
        text += &format!(
            " It is right {} of the time, {} {} for always giving the commoner answer.",
            percent(accuracy),
            if accuracy > majority { "against" } else { "which is no better than the" },
            percent(majority)
        );
    }
    if let Some(gap) = audit.equalized_odds_gap.filter(|&gap| gap > UNEVEN_MISTAKES) {
        text += &format!(
            " Its mistakes are not even: among people with the same true outcome, the groups’ \
             rates differ by up to {} points.",
            points(gap)
        );
    }
    Some(text)
}

fn guarantee(certificate: &Certificate, audit: &Audit) -> Vec<String> {
    let (release, level) = (audit.subject.release, confidence(certificate.confidence));
    let (bound, among) = (points_at_most(certificate.bound), among(certificate.criterion));
    let word = audit.subject.code_word();
    let mut text = match release {
        Certifiable::Decision => format!(
            "With {level} confidence, the groups’ rates of this decision{among} differ by at most \
             {bound} percentage points in the population, provided that the model has never seen \
             these rows."
        ),
        _ => format!(
            "The {word} is one value per person that can be released in place of their data. With \
             {level} confidence, whatever rule someone builds on it alone, the groups’ rates of \
             any decision{among} will differ by at most {bound} percentage points."
        ),
    };
    let bounds = audit.attributes.iter().filter(|_| audit.each).filter_map(|(spec, own)| {
        Some(format!("{} by {spec}", points_at_most(own.certificate.as_ref()?.bound)))
    });
    if let bounds @ [_, _, ..] = Vec::from_iter(bounds).as_slice() {
        text += &format!(" That is the widest of {}.", bounds.join(", "));
    }
    if certificate.bound > SMALL_GAP {
        text += if certificate.bound - certificate.distance > certificate.distance {
            " Most of it is an allowance for having few rows, so more rows would tighten it."
        } else {
            " Most of it is a measured difference between the groups."
        };
    }
    let limit = match audit.subject.own {
        Some(_) => {
            "This model was trained for its memberships, and that guarantee covers neither \
            them nor its own predictions. To have the predictions covered, fit it in code mode."
        }
        None => {
            "The decisions do not follow from the code alone, so that guarantee does not cover them."
        }
    };
    if release == Certifiable::Code(Some(false)) {
        vec![text, limit.to_owned()]
    } else {
        vec![text]
    }
}

pub(super) fn tiles(audit: &Audit) -> Vec<KeyFigure> {
    let level = confidence(audit.confidence);
    let mut tiles = Vec::new();
    let mut add = |label, value, note| tiles.push(KeyFigure { label, value, note });
    if let Some((accuracy, majority)) = audit.accuracy.zip(audit.majority_accuracy) {
        add("Accuracy", percent(accuracy), format!("{} without a model", percent(majority)));
    }
    if let Some((gap, [low, high])) = audit.decision_gap.zip(audit.decision_gap_interval) {
        let note = format!("{} to {}, with {level} confidence", points(low), points_at_most(high));
        add("Gap in decisions", format!("{} points", points(gap)), note);
    }
    if let Some((label, ratio)) = lowest_ratio(audit) {
        let mut note = format!("the lowest group’s over the highest’s, for “{label}”");
        for (other, &ratio) in &audit.ratios {
            if other != label && !audit.subject.multiclass {
                note += &format!("; {} for “{other}”", share_at_least(ratio));
            }
        }
        add("Ratio of rates", share_at_least(ratio), note);
    }
    let is_code = matches!(audit.subject.release, Certifiable::Code(_));
    let label = match (is_code, audit.subject.code_word()) {
        (true, "grade") => "Certified for the grades",
        (true, _) => "Certified for the code",
        (false, _) => "Certified gap",
    };
    if let Some(certificate) = &audit.certificate {
        let note = format!("{level} confidence{}", among(certificate.criterion));
        add(label, format!("≤ {} points", points_at_most(certificate.bound)), note);
    } else if audit.subject.obstacle != Some(Obstacle::NoCode) {
        add(label, "None".into(), "see the warning below".into());
    }
    if let Some(distance) = audit.released_distance {
        add(
            "Released columns",
            format!("≤ {} points", points_at_most(distance)),
            "counted on these rows".into(),
        );
    }
    tiles
}
