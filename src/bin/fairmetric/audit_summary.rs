//! An audit in plain text.

use std::collections::BTreeMap;

use fairmetric::{AttributeAudit, Audit, Certificate, Fairness, GroupAudit, Leakage};

use crate::summary::{among, at_most, count, fields, figure, percent, some_of, table};

pub fn describe(audit: &Audit) -> String {
    let mut text = format!("Audited {} rows", count(audit.rows));
    text.extend(audit.weight_column.as_ref().map(|column| format!(", weighted by {column}")));
    text.extend(audit.threshold.map(|threshold| format!(", at a threshold of {threshold}")));
    let is_only_released =
        audit.released_rows.is_some() && audit.code_names.is_empty() && audit.ratios.is_empty();
    if is_only_released {
        let rows = audit.groups.iter().map(|(name, group)| vec![name.clone(), count(group.rows)]);
        text += &format!("\n{}", table(&["group", "rows"], &Vec::from_iter(rows), 1));
    } else if audit.each {
        text += &format!(". A gap or a ratio is the worst attribute's\n{}", figures(audit));
        text.extend(audit.attributes.iter().map(|(spec, own)| attribute(spec, own)));
    } else {
        text += &format!("\n{}\n{}", figures(audit), groups("group", &audit.groups));
    }
    if let Some((distance, distinct)) = audit.released_distance.zip(audit.released_rows) {
        text += &format!(
            "\nThe released columns have {} distinct rows, and a distance of {} between the groups{}.\n  \
             No use of them has a larger gap there, on these rows.\n",
            count(distinct),
            at_most(distance),
            among(audit.criterion())
        );
    }
    if !audit.leakage.is_empty() {
        let row = |(form, auc): (&String, &Leakage)| {
            vec![form.clone(), figure(auc.linear), figure(auc.nonlinear)]
        };
        let rows: Vec<_> = audit.leakage.iter().map(row).collect();
        text += "\nHow well a probe recovers the group (AUC; 0.5 is guessing)\n";
        text += &table(&["released as", "linear", "non-linear"], &rows, 1);
    }
    if is_only_released { text } else { text + &importances(audit) + &certificate(audit) }
}

fn figures(audit: &Audit) -> String {
    let [accuracy, majority] = [audit.accuracy, audit.majority_accuracy].map(figure);
    let mut gap = figure(audit.decision_gap);
    if let Some([low, high]) = audit.decision_gap_interval {
        let level = percent(audit.confidence);
        gap += &format!(" ({level} interval {} to {})", figure(low), figure(high));
    }
    let ratios =
        audit.ratios.iter().map(|(label, &ratio)| format!("{} for `{label}`", figure(ratio)));
    let ratios = if audit.ratios.is_empty() { figure(None) } else { some_of(ratios, 12) };
    let [of_scores, discrimination, delta] =
        [audit.score_accuracy, audit.discrimination, audit.delta].map(figure);
    let scores = format!("accuracy {of_scores}, discrimination {discrimination}, delta {delta}");
    fields(&[
        ("Accuracy", format!("{accuracy} (majority label {majority})")),
        ("AUC", figure(audit.auc)),
        ("Decision gap", gap),
        ("Disparate impact", ratios),
        ("Opportunity gap", figure(audit.equal_opportunity_gap)),
        ("Equalised-odds gap", figure(audit.equalized_odds_gap)),
        ("Code distance", figure(Some(audit.code_distance).filter(|distance| !distance.is_nan()))),
        ("Consistency", figure(audit.consistency)),
        ("On the scores", scores),
    ])
}

fn attribute(spec: &str, own: &AttributeAudit) -> String {
    let [gap, ratio] = [own.decision_gap, own.disparate_impact].map(figure);
    let mut text = format!("\n{}  Decision gap {gap}, ratio {ratio}", groups(spec, &own.groups));
    text.extend(
        own.certificate.as_ref().map(|own| format!(", certified within {}", at_most(own.bound))),
    );
    text.extend(
        Some(own.unknown).filter(|&rows| rows > 0).map(|rows| format!("; {} unknown", count(rows))),
    );
    text + "\n"
}

fn groups(title: &str, groups: &BTreeMap<String, GroupAudit>) -> String {
    let mut header = vec![title, "rows"];
    match groups.values().find_map(|group| group.class_rates.as_ref()) {
        Some(rates) => header.extend(rates.keys().map(String::as_str)),
        None => header.extend(["positive", "true positive", "false positive"]),
    }
    let groups = groups.iter().map(|(name, group)| {
        let rates: Vec<Option<f64>> = match &group.class_rates {
            Some(rates) => rates.values().copied().map(Some).collect(),
            None => vec![group.positive_rate, group.true_positive_rate, group.false_positive_rate],
        };
        [name.clone(), count(group.rows)].into_iter().chain(rates.into_iter().map(figure)).collect()
    });
    table(&header, &groups.collect::<Vec<_>>(), 1)
}

fn certificate(audit: &Audit) -> String {
    let Some(Certificate { criterion, bound, covers, assumes, .. }) = &audit.certificate else {
        return "\nNo certificate; the warnings say why.\n".to_owned();
    };
    let subject = match audit.code_names.is_empty() {
        true => "no rule that sees only these decisions",
        false => "no classifier that sees only the code",
    };
    let rate = match criterion {
        Fairness::Opportunity => "true-positive",
        Fairness::Odds => "true- or false-positive",
        _ => "decision",
    };
    let (level, bound) = (percent(audit.confidence), at_most(*bound));
    format!(
        "\nCertificate: with {level} confidence, {subject} has a {rate} gap above {bound}.\n  \
         {covers}\n  {assumes}\n"
    )
}

fn importances(audit: &Audit) -> String {
    const SHOWN: usize = 8;
    let is_proxy = |column: &String| audit.group_proxies.contains(column);
    let ranked = audit.decision_importances.iter().enumerate();
    let shown = ranked.filter(|(at, (column, _))| *at < SHOWN || is_proxy(column));
    let rows =
        Vec::from_iter(shown.map(|(_, (column, share))| vec![column.clone(), figure(*share)]));
    if rows.is_empty() {
        return String::new();
    }
    let what =
        if audit.ratios.is_empty() && audit.threshold.is_none() { "codes" } else { "decisions" };
    let mut text = format!("\nThe share of {what} that change when a column is shuffled\n");
    text += &table(&["column", "share"], &rows, 1);
    if !audit.group_proxies.is_empty() {
        let columns = audit.group_proxies.join(", ");
        text += &format!("  The model uses these mainly to infer the group: {columns}\n");
    }
    text
}
