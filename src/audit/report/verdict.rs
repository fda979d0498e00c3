//! What an audit comes to, in plain words.

use super::numbers::{confidence, percent, points, points_at_most};
use super::{Tile, Verdict};
use crate::audit::{Audit, Certificate, GroupAudit};
use crate::problem::variant::Form;
use crate::problem::variant::{Fairness, Mode};

/// The report sounds a caution above this gap. It is a prompt to look, and no legal threshold.
const SMALL_GAP: f64 = 0.05;
/// The verdict mentions an equalised-odds gap above this, which no certificate limits.
const UNEVEN_MISTAKES: f64 = 0.1;
/// A probe with this AUC has found something.
const LEAK: f64 = 0.6;

pub(super) fn verdict(audit: &Audit) -> Verdict {
    let model = &audit.subject.model;
    let is_soft = model.settings.mode == Mode::Soft;
    let leak = audit.leakage.get(&Form::Memberships.to_string());
    let leak = leak.map(|leak| leak.linear.max(leak.nonlinear)).filter(|&auc| auc >= LEAK);
    // What a model that is not fitted for parity is fitted for.
    let own_gap = match model.settings.fairness {
        Fairness::Parity => None,
        Fairness::Opportunity => {
            audit.equal_opportunity_gap.zip(Some("whose outcome is truly positive"))
        }
        Fairness::Odds => audit.equalized_odds_gap.zip(Some("with the same true outcome")),
    };

    let headline = match (&audit.certificate, audit.decision_gap) {
        _ if audit.groups.len() < 2 => {
            "There is only one group here, so nothing can be said about \
                                        fairness."
                .to_owned()
        }
        _ if audit.subject.is_constant => {
            "The model gives everyone the same decision, so its evenness means nothing.".to_owned()
        }
        _ if audit.subject.was_seen => {
            "No guarantee: these rows were used to build the model.".to_owned()
        }
        (None, _) => "No guarantee: the rows have unequal weights, which the proof does not cover."
            .to_owned(),
        (Some(_), Some(gap)) if is_soft => format!(
            "The model’s decisions differ between the groups by {} points{}.",
            points(gap),
            if leak.is_some() { ", and its memberships give the group away" } else { "" }
        ),
        (Some(certificate), _) if certificate.bound >= 1.0 => {
            "These rows are not enough to guarantee anything about the code.".to_owned()
        }
        (Some(certificate), _) => format!(
            "With {} confidence, no decision made from the code alone can favour one group by more \
             than {} points.",
            confidence(certificate.confidence),
            points_at_most(certificate.bound)
        ),
    };

    let headline = match own_gap.filter(|_| !audit.subject.is_constant && !audit.subject.was_seen) {
        Some((gap, among)) => format!(
            "Among people {among}, the model’s decisions differ between the groups by {} points.",
            points(gap)
        ),
        None => headline,
    };

    let mut paragraphs = Vec::from_iter(decisions(audit));
    paragraphs.extend(model.settings.max_gap.map(|gap| {
        let ratio =
            model.settings.min_ratio.map(|least| format!(", and a ratio of at least {least}"));
        format!(
            "The model was fitted to a gap of at most {} points{} on its training rows.",
            points(gap),
            ratio.unwrap_or_default()
        )
    }));
    paragraphs.extend(model.reads_group().then(|| {
        format!(
            "This model reads each person’s group (“{}”), so two people who differ in nothing else \
             can be treated differently. Some laws forbid that.",
            model.sensitive_columns().join("”, “")
        )
    }));
    paragraphs.extend(own_gap.map(|(_, among)| {
        format!(
            "This model was fitted to treat the groups alike among people {among}. Where the groups’ \
             outcomes differ, their overall rates differ too, and it is those that a certificate limits."
        )
    }));
    match &audit.certificate {
        Some(certificate) => paragraphs.extend(guarantee(certificate, is_soft)),
        None if audit.subject.was_seen => paragraphs.push(
            "A model looks better on rows that it has learned from. Audit it on rows that it has \
             never seen to get figures that can be trusted, and a certificate."
                .to_owned(),
        ),
        None => {}
    }
    paragraphs.extend(leak.map(|auc| {
        format!(
            "If the group must stay hidden, do not release the memberships or the reconstruction \
             (the model’s more detailed outputs). From them, a program told members of a group \
             from others in {:.0} of 100 pairs, where guessing gets 50.",
            100.0 * auc
        )
    }));
    let is_clear = audit.warnings.is_empty()
        && audit.certificate.as_ref().is_some_and(|certificate| certificate.bound <= SMALL_GAP)
        && !is_soft;
    Verdict { is_clear, headline, paragraphs }
}

/// The groups' rates of one label, ascending.
fn rates_of<'a>(audit: &'a Audit, label: &str) -> Vec<(&'a String, f64)> {
    let rate = |group: &GroupAudit| {
        group.class_rates.as_ref().map(|rates| rates[label]).or(group.positive_rate)
    };
    let mut rates: Vec<_> =
        audit.groups.iter().filter_map(|(name, group)| Some((name, rate(group)?))).collect();
    rates.sort_by(|a, b| a.1.total_cmp(&b.1));
    rates
}

/// The rates of the positive label, or of the label whose rates differ most.
fn decisions(audit: &Audit) -> Option<String> {
    let width = |rates: &[(&String, f64)]| rates[rates.len() - 1].1 - rates[0].1;
    let all = audit.subject.model.classes().iter().map(|label| (label, rates_of(audit, label)));
    // Of equals this takes the last, which is the positive one.
    let (label, rates) = all.max_by(|a, b| width(&a.1).total_cmp(&width(&b.1)))?;
    let mut text = match rates.as_slice() {
        [lowest, between @ .., highest] => format!(
            "The model predicts “{label}” for {} of the group “{}” and {} of “{}”{}.",
            percent(highest.1),
            highest.0,
            percent(lowest.1),
            lowest.0,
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

fn guarantee(certificate: &Certificate, is_soft: bool) -> Vec<String> {
    let mut text = format!(
        "The code is one number per person that can be released in place of their data. With {} \
         confidence, whatever rule someone builds on it alone, the groups’ rates of a “yes” will \
         differ by at most {} percentage points.",
        confidence(certificate.confidence),
        points_at_most(certificate.bound)
    );
    if certificate.bound > SMALL_GAP {
        text += if certificate.bound - certificate.distance > certificate.distance {
            " Most of that is an allowance for having few rows, so more rows would tighten it."
        } else {
            " Most of that is a measured difference between the groups’ codes."
        };
    }
    let limit = "This model was trained for its memberships, and that guarantee covers neither them \
        nor its own predictions. To have the predictions covered, fit it in code mode.";
    [text].into_iter().chain(is_soft.then(|| limit.to_owned())).collect()
}

pub(super) fn tiles(audit: &Audit) -> Vec<Tile> {
    let level = confidence(audit.confidence);
    let accuracy = audit.accuracy.zip(audit.majority_accuracy).map(|(accuracy, majority)| Tile {
        label: "Accuracy",
        value: percent(accuracy),
        note: format!("{} without a model", percent(majority)),
    });
    let gap = audit.decision_gap.zip(audit.decision_gap_interval).map(|(gap, [low, high])| Tile {
        label: "Gap in decisions",
        value: format!("{} points", points(gap)),
        note: format!("{} to {}, with {level} confidence", points(low), points_at_most(high)),
    });
    let (value, note) = match &audit.certificate {
        Some(certificate) => (
            format!("≤ {} points", points_at_most(certificate.bound)),
            format!("{level} confidence"),
        ),
        None => ("None".to_owned(), "see the warning below".to_owned()),
    };
    let certificate = Tile { label: "Certified gap, code only", value, note };
    accuracy.into_iter().chain(gap).chain([certificate]).collect()
}
