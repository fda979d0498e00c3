//! An audit in plain text.

use fairmetric::{Audit, Fairness};

use crate::summary::{count, fields, figure, table};

pub fn describe(audit: &Audit) -> String {
    let percent = format!("{}%", (audit.confidence * 1e6).round() / 1e4);
    let interval = audit
        .decision_gap_interval
        .map(|[low, high]| format!(" ({percent} interval {} to {})", figure(low), figure(high)));
    let paper = [audit.score_accuracy, audit.discrimination, audit.delta].map(figure);
    let weighted = audit.weight_column.as_ref().map(|column| format!(", weighted by {column}"));
    let threshold = audit.threshold.map(|threshold| format!(", at a threshold of {threshold}"));
    let [weighted, threshold] = [weighted, threshold].map(Option::unwrap_or_default);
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
        ("Disparate impact", figure(audit.disparate_impact)),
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
    let subject = match audit.code_names.is_empty() {
        true => "no rule that sees only these decisions",
        false => "no classifier that sees only the code",
    };
    text + &match &audit.certificate {
        Some(certificate) => format!(
            "\nCertificate: with {percent} confidence, {subject} has a \
             {} gap above {:.4}.\n  {}\n  {}\n",
            match certificate.criterion {
                Fairness::Opportunity => "true-positive",
                Fairness::Odds => "true- or false-positive",
                _ => "decision",
            },
            // Rounding a bound down would claim more than was shown.
            (certificate.bound * 1e4).ceil() / 1e4,
            certificate.covers,
            certificate.assumes
        ),
        None => "\nNo certificate; the warnings say why.\n".to_owned(),
    }
}
