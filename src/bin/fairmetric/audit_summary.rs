//! An audit in plain text.

use fairmetric::{Audit, Fairness};

use crate::summary::{at_most, count, fields, figure, percent, some_of, table};

pub fn describe(audit: &Audit) -> String {
    let percent = percent(audit.confidence);
    let interval = audit
        .decision_gap_interval
        .map(|[low, high]| format!(" ({percent} interval {} to {})", figure(low), figure(high)));
    let paper = [audit.score_accuracy, audit.discrimination, audit.delta].map(figure);
    let weighted = audit.weight_column.as_ref().map(|column| format!(", weighted by {column}"));
    let threshold = audit.threshold.map(|threshold| format!(", at a threshold of {threshold}"));
    let [weighted, threshold] = [weighted, threshold].map(Option::unwrap_or_default);
    let ratios =
        audit.ratios.iter().map(|(label, &ratio)| format!("{} for `{label}`", figure(ratio)));
    let mut text = format!("Audited {} rows{weighted}{threshold}\n", count(audit.rows));
    text += &fields(&[
        (
            "Accuracy",
            format!(
                "{} (majority label {})",
                figure(audit.accuracy),
                figure(audit.majority_accuracy)
            ),
        ),
        ("AUC", figure(audit.auc)),
        ("Decision gap", figure(audit.decision_gap) + &interval.unwrap_or_default()),
        (
            "Disparate impact",
            if audit.ratios.is_empty() { figure(None) } else { some_of(ratios, 12) },
        ),
        ("Opportunity gap", figure(audit.equal_opportunity_gap)),
        ("Equalised-odds gap", figure(audit.equalized_odds_gap)),
        ("Code distance", figure(Some(audit.code_distance).filter(|distance| !distance.is_nan()))),
        ("Consistency", figure(audit.consistency)),
        (
            "On the scores",
            format!("accuracy {}, discrimination {}, delta {}", paper[0], paper[1], paper[2]),
        ),
    ]);
    let mut header = vec!["group", "rows"];
    match audit.groups.values().find_map(|group| group.class_rates.as_ref()) {
        Some(rates) => header.extend(rates.keys().map(String::as_str)),
        None => header.extend(["positive", "true positive", "false positive"]),
    }
    let groups = audit.groups.iter().map(|(name, group)| {
        let rates: Vec<Option<f64>> = match &group.class_rates {
            Some(rates) => rates.values().copied().map(Some).collect(),
            None => vec![group.positive_rate, group.true_positive_rate, group.false_positive_rate],
        };
        [name.clone(), count(group.rows)].into_iter().chain(rates.into_iter().map(figure)).collect()
    });
    text += "\n";
    text += &table(&header, &groups.collect::<Vec<_>>(), 1);
    if !audit.leakage.is_empty() {
        let forms = audit
            .leakage
            .iter()
            .map(|(form, auc)| vec![form.clone(), figure(auc.linear), figure(auc.nonlinear)]);
        text += "\nHow well a probe recovers the group (AUC; 0.5 is guessing)\n";
        text += &table(&["released as", "linear", "non-linear"], &forms.collect::<Vec<_>>(), 1);
    }
    text += &importances(audit);
    let subject = match audit.code_names.is_empty() {
        true => "no rule that sees only these decisions",
        false => "no classifier that sees only the code",
    };
    text + &match &audit.certificate {
        Some(certificate) => format!(
            "\nCertificate: with {percent} confidence, {subject} has a \
             {} gap above {}.\n  {}\n  {}\n",
            match certificate.criterion {
                Fairness::Opportunity => "true-positive",
                Fairness::Odds => "true- or false-positive",
                _ => "decision",
            },
            at_most(certificate.bound),
            certificate.covers,
            certificate.assumes
        ),
        None => "\nNo certificate; the warnings say why.\n".to_owned(),
    }
}

fn importances(audit: &Audit) -> String {
    const SHOWN: usize = 8;
    let is_proxy = |column: &String| audit.group_proxies.contains(column);
    let ranked = audit.decision_importances.iter().enumerate();
    let rows: Vec<_> = (ranked.filter(|(at, (column, _))| *at < SHOWN || is_proxy(column)))
        .map(|(_, (column, share))| vec![column.clone(), figure(*share)])
        .collect();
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
