//! Lays results out for people.

use fairmetric::{Audit, Device, DeviceInfo, Fairness, LfrFit, LfrModel, Mode, StopReason, Term};

/// 32561 as "32,561".
pub fn count(value: usize) -> String {
    let digits = value.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// A rate or another figure of about 1; a dash if there is none.
pub fn figure(value: impl Into<Option<f64>>) -> String {
    value.into().map_or_else(|| "-".to_owned(), |value| format!("{value:.4}"))
}

/// A confidence, as "95%".
pub fn percent(level: f64) -> String {
    format!("{}%", (level * 1e6).round() / 1e4)
}

/// Rounding a bound down would claim more than was shown.
pub fn at_most(bound: f64) -> String {
    figure((bound * 1e4).ceil() / 1e4)
}

/// A figure of any size, to about five digits.
pub fn number(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        size @ 1e-4..1e7 => {
            format!("{value:.*}", (4 - size.log10().floor() as i32).clamp(0, 6) as usize)
        }
        _ => format!("{value:.3e}"),
    }
}

/// The first few of many names.
pub fn some_of(names: impl IntoIterator<Item = String>, most: usize) -> String {
    let names: Vec<String> = names.into_iter().collect();
    match names.len().saturating_sub(most) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names[..most].join(", ")),
    }
}

/// Indented lines of a name and its value.
pub fn fields(rows: &[(&str, String)]) -> String {
    let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    rows.iter().map(|(name, value)| format!("  {name:width$}  {value}\n")).collect()
}

/// A table whose first `text_columns` columns are aligned left, and the rest right.
pub fn table(header: &[&str], rows: &[Vec<String>], text_columns: usize) -> String {
    let header: Vec<String> = header.iter().map(|&name| name.to_owned()).collect();
    let lines = || std::iter::once(&header).chain(rows);
    let widths: Vec<usize> = (0..header.len())
        .map(|column| lines().map(|row| row[column].chars().count()).max().unwrap_or(0))
        .collect();
    let line = |row: &Vec<String>| {
        let cell = |(column, (cell, &width)): (usize, (&String, &usize))| {
            if column < text_columns {
                format!("  {cell:<width$}")
            } else {
                format!("  {cell:>width$}")
            }
        };
        row.iter().zip(&widths).enumerate().map(cell).collect::<String>().trim_end().to_owned()
            + "\n"
    };
    lines().map(line).collect()
}

pub fn device(device: &DeviceInfo) -> String {
    match device.backend {
        Device::Gpu if device.software => format!("the software adapter {}", device.name),
        Device::Gpu => format!("the GPU {}", device.name),
        Device::Cpu => format!("the CPU ({})", device.name),
        other => format!("the {other} backend ({})", device.name),
    }
}

pub fn stop(reason: StopReason) -> String {
    match reason {
        StopReason::Completed => "completed its schedule".to_owned(),
        StopReason::Stalled => "stopped improving".to_owned(),
        StopReason::MaxIter => "ran out of iterations".to_owned(),
        StopReason::MaxTime => "ran out of time".to_owned(),
        other => other.to_string(),
    }
}

pub fn target(model: &LfrModel) -> String {
    match (model.target(), model.labels()) {
        (None, _) => "none".to_owned(),
        (Some(column), Some([negative, positive])) => format!(
            "{column}, with `{positive}` as the positive label against `{negative}`, from a score of {}",
            // One that a positive rate has set has all the digits of a double.
            (model.settings().threshold * 1e6).round() / 1e6
        ),
        (Some(column), None) => {
            let labels = model.classes().iter().map(|label| format!("`{label}`"));
            format!("{column}, with the labels {}", some_of(labels, 12))
        }
    }
}

pub fn fairness(model: &LfrModel) -> String {
    let weighted = model.weight().map(|column| format!(", with rows weighted by {column}"));
    let settings = model.settings();
    let limits = settings.constrained().unwrap_or_default();
    let gap = limits.max_gap.map(|gap| format!(", within a {} of {gap}", settings.gap_name()));
    let level = limits.confidence.map(|level| format!(" with {} confidence", percent(level)));
    let ratio = limits.min_ratio.map(|ratio| format!(", with a ratio of at least {ratio}"));
    let people = model.id().map(|column| format!(", with each {column} counted once"));
    let parts = [Some(settings.fairness.to_string()), gap, level, ratio, weighted, people];
    parts.into_iter().flatten().collect()
}

/// A line for a model that reads the sensitive columns.
pub fn reads_group(model: &LfrModel) -> Option<(&'static str, String)> {
    let columns = model.sensitive_columns().join(" and ");
    let text = format!("yes: it reads {columns} for every row, which some laws forbid");
    model.reads_group().then_some(("Uses the group", text))
}

pub fn lfr_fit(fit: &LfrFit, test: Option<&Audit>) -> String {
    let (model, terms) = (&fit.model, &fit.terms);
    let settings = model.settings();
    let terms = Term::ALL
        .iter()
        .filter_map(|&term| Some(format!("{} {}", term.name, figure(term.value(*terms)?))));
    let groups = fit.groups.iter().map(|(name, &rows)| format!("{name} ({})", count(rows)));
    let limit = fit.gap_upper_limit.map(|limit| {
        let (name, level) = (settings.gap_name(), percent(settings.level()));
        let but = match &fit.unmeasured_groups[..] {
            [] => String::new(),
            small => format!(", leaving out {}", some_of(small.iter().cloned(), 4)),
        };
        format!(
            "The {name} is at most {} in the population, with {level} confidence{but}\n",
            at_most(limit)
        )
    });
    let mut text = limit.unwrap_or_default()
        + &format!(
            "Fitted a fair representation in {:.2} s on {}\n",
            fit.seconds,
            device(&fit.device)
        );
    let (k, features) = (settings.prototypes, count(fit.feature_count));
    let in_use = fit.train_code_shares.iter().filter(|&&share| share > 0.0).count();
    let kind = match settings.has_guide() {
        true => {
            format!("{k} codes, {in_use} in use, guided by trees over {features} features")
        }
        false => format!("{k} prototypes over {features} features, {} mode", settings.mode()),
    };
    let share = settings.positive_rate.and(fit.train_positive_rate).zip(model.labels());
    let share = share.map(|(share, [_, label])| {
        format!("`{label}` for {:.2}% of the training rows", 100.0 * share)
    });
    let is_weighed = settings.constrained().is_none();
    let (iterations, passes) = (count(fit.iterations), fit.row_passes);
    let stopped = format!(
        "{} after {iterations} iterations, or {passes:.0} passes over the rows",
        stop(fit.stop_reason)
    );
    let lines = [
        Some(("Model", kind)),
        reads_group(model),
        Some(("Target", target(model))),
        share.map(|share| ("Predicts", share)),
        Some(("Fairness", fairness(model))),
        (fit.gap_upper_limit.is_some() && settings.fairness != Fairness::Parity).then(|| {
            (
                "Gap",
                format!(
                    "the {} is {} on the training rows",
                    settings.gap_name(),
                    figure(fit.train_gap)
                ),
            )
        }),
        fit.out_of_fold_accuracy.map(|own| {
            ("Accuracy", format!("{} on rows that the trees had not seen", figure(own)))
        }),
        Some(("Groups", some_of(groups, 12))),
        is_weighed.then(|| ("Objective", number(fit.objective))),
        is_weighed.then(|| ("Terms", terms.collect::<Vec<_>>().join(", "))),
        Some(("Stopped", stopped)),
    ];
    text += &fields(&Vec::from_iter(lines.into_iter().flatten()));

    let (decides, criterion) = (model.target().is_some(), settings.fairness);
    let test = test.map(|test| test.leaving_out(&fit.unmeasured_groups));
    let of_test = |figure: fn(&Audit) -> Option<f64>| test.as_ref().and_then(figure);
    // Whether a column is shown, its name, and its figures for the training and the test rows.
    let mut columns = vec![
        (decides, "accuracy", [fit.train_accuracy, of_test(|t| t.accuracy)]),
        (decides, "majority", [fit.train_majority_accuracy, of_test(|t| t.majority_accuracy)]),
        (
            criterion == Fairness::Opportunity,
            "opportunity gap",
            [fit.train_equal_opportunity_gap, of_test(|t| t.equal_opportunity_gap)],
        ),
        (
            criterion == Fairness::Odds,
            "equalised-odds gap",
            [fit.train_equalized_odds_gap, of_test(|t| t.equalized_odds_gap)],
        ),
        (decides, "decision gap", [fit.train_decision_gap, of_test(|t| t.decision_gap)]),
        (
            settings.mode() == Mode::Code || !decides,
            "code distance",
            [Some(fit.train_code_distance), of_test(|t| Some(t.code_distance))],
        ),
    ];
    columns.retain(|column| column.0);
    let mut columns: Vec<_> =
        columns.into_iter().map(|(_, name, figures)| (name.to_owned(), figures)).collect();
    if let Some(labels) = model.labels() {
        let ratio = |label: &str| {
            [Some(&fit.train_ratios), test.as_ref().map(|test| &test.ratios)]
                .map(|ratios| ratios?.get(label).copied())
        };
        columns.extend(
            labels.into_iter().rev().map(|label| (format!("ratio of `{label}`"), ratio(label))),
        );
    } else if decides {
        columns.push((
            "least ratio".into(),
            [fit.train_disparate_impact, of_test(|t| t.disparate_impact)],
        ));
    }
    let parts =
        [("training", fit.rows)].into_iter().chain(test.as_ref().map(|test| ("test", test.rows)));
    let row = |(part, (name, rows)): (usize, (&str, usize))| {
        let figures = columns.iter().map(|column| figure(column.1[part]));
        [name.to_owned(), count(rows)].into_iter().chain(figures).collect()
    };
    let header: Vec<&str> = ["", "rows"].into_iter().chain(columns.iter().map(|c| &*c.0)).collect();
    text = text + "\n" + &table(&header, &parts.enumerate().map(row).collect::<Vec<_>>(), 1);
    if !fit.unmeasured_groups.is_empty() {
        let groups = some_of(fit.unmeasured_groups.iter().cloned(), 12);
        text += &format!(
            "  Left out of every gap and ratio above, with too few rows to measure: {groups}\n"
        );
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_well_at_any_size() {
        assert_eq!([0, 999, 32_561, 1_000_000].map(count), ["0", "999", "32,561", "1,000,000"]);
        assert_eq!(
            [0.0, 0.412_347, 153.894_9, -2e-7].map(number),
            ["0", "0.41235", "153.89", "-2.000e-7"]
        );
    }
}
