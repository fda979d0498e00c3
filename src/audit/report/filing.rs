//! The sections that a reviewer files: every group's rate and ratio, and what was audited.

use std::collections::BTreeMap;

use super::numbers::{confidence, count, or_dash, percent, percent_at_least, points_at_most};
use super::{Content, Section};
use crate::audit::certificate::among;
use crate::audit::{Audit, GroupAudit};
use crate::model_file::Model;
use crate::problem::strata::TINY_GROUP;

/// The rates of the positive label, or of each label that is predicted. Those of the negative one are
/// folded away.
pub(super) fn ratios(audit: &Audit) -> Vec<Section> {
    let subject = &audit.subject;
    let is_used =
        |label: &&String| audit.groups.values().any(|group| group.decisions[*label].rate > 0.0);
    match subject.two_labels() {
        _ if subject.sensitive.is_empty() => Vec::new(),
        Some([negative, positive]) => vec![
            of_label(audit, "Rates and ratios", Some(positive)),
            of_label(audit, "Rates and ratios of the other decision", Some(negative)).folded(),
        ],
        None if subject.labels.is_empty() => vec![of_label(audit, "The groups", None)],
        None => (subject.labels.iter().filter(is_used))
            .map(|label| of_label(audit, "Rates and ratios", Some(label)))
            .collect(),
    }
}

/// Without a label, the tables have only the counts.
fn of_label(audit: &Audit, title: &'static str, label: Option<&str>) -> Section {
    let level = confidence(audit.confidence);
    let text = match label {
        Some(label) => format!(
            "A group’s rate is the share of its people whose decision is “{label}”, and its ratio is \
             that rate over the highest in its table. Under each is its {level} interval."
        ),
        None => "The rows of each group.".to_owned(),
    };
    let mut section = Section::new(title, text);
    for (spec, attribute) in &audit.attributes {
        section =
            section.with(table(format!("By {spec}"), &attribute.groups, attribute.unknown, label));
        if let Some(certificate) = &attribute.certificate {
            section = section.note(format!(
                "Certified with {level} confidence: a gap of at most {} points{}.",
                points_at_most(certificate.bound),
                among(certificate.criterion)
            ));
        }
    }
    if audit.attributes.len() > 1 {
        let caption = format!("By {} together", audit.subject.sensitive.join(" and "));
        let note = "The attributes were compared one by one, so the gaps and certificates do not cover \
            these crossed groups.";
        section = section.with(table(caption, &audit.groups, audit.unknown, label));
        section = section.note_if(audit.each, note.to_owned());
    }
    let all = audit.attributes.iter().map(|(_, own)| &own.groups).chain([&audit.groups]);
    let is_highest =
        |group: &GroupAudit| label.is_some_and(|own| group.decisions[own].ratio == Some(1.0));
    let rests_on_few =
        all.flat_map(BTreeMap::values).any(|own| own.rows < TINY_GROUP && is_highest(own));
    let few = "Where the highest rate is that of a group with few rows, the ratios to it are mostly noise.";
    section = section.note_if(rests_on_few, few.to_owned());
    let has_left_out = !audit.each && audit.unknown > 0;
    let left_out = "Rows with an unknown value take no part in any figure. They are counted in the whole \
        table, and not only among any rows that were held out.";
    section.note_if(has_left_out, left_out.to_owned())
}

fn table(
    caption: String,
    groups: &BTreeMap<String, GroupAudit>,
    unknown: usize,
    label: Option<&str>,
) -> Content {
    let plain = |text: String| [text, String::new()];
    let ratio = |ratio: f64| format!("{:.2}", percent_at_least(ratio) / 100.0);
    let row = |(name, group): (&String, &GroupAudit)| {
        let size = if group.rows < TINY_GROUP { "few" } else { "" };
        let mut cells = vec![plain(name.clone()), [count(group.rows), size.to_owned()]];
        if let Some(own) = label.map(|label| &group.decisions[label]) {
            let [low, high] = own.rate_interval.map(|end| 100.0 * end);
            cells.push([percent(own.rate), format!("{low:.1}–{high:.1}")]);
            let ends = own.ratio_interval.map(|[low, high]| format!("{}–{high:.2}", ratio(low)));
            cells.push([or_dash(own.ratio, ratio), ends.unwrap_or_default()]);
        }
        cells
    };
    let head = ["Group", "Rows", "Rate", "Ratio"][..if label.is_some() { 4 } else { 2 }].to_vec();
    let mut last = vec![plain("Unknown".into()), plain(count(unknown))];
    last.resize(head.len(), plain("–".into()));
    Content::Figures { caption, head, rows: groups.iter().map(row).chain([last]).collect() }
}

pub(super) fn record(audit: &Audit) -> Section {
    let subject = &audit.subject;
    let which = if subject.is_holdout { ", held out of the fit" } else { "" };
    let mut facts =
        vec![("Data", subject.data.clone()), ("Rows audited", count(audit.rows) + which)];
    if let Some(own) = &subject.own {
        facts.push(("Model’s SHA-256", Model::from(own.model.clone()).digest()));
        facts
            .extend(own.model.score().map(|column| ("Starts from", format!("the score {column}"))));
    }
    facts.push(("Made by", format!("fairmetric {}", env!("CARGO_PKG_VERSION"))));
    let text = "This report measures one model on one table. It does not say whether the model, or any \
        use of it, complies with a law.";
    Section::new("For the record", text).with(Content::Facts(facts))
}
