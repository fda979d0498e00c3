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
            model.settings().threshold
        ),
        (Some(column), None) => {
            let labels = model.classes().iter().map(|label| format!("`{label}`"));
            format!("{column}, with the labels {}", some_of(labels, 12))
        }
    }
}

pub fn fairness(model: &LfrModel) -> String {
    let weighted = model.weight().map(|column| format!(", with rows weighted by {column}"));
    format!("{}{}", model.settings().fairness, weighted.unwrap_or_default())
}

pub fn lfr_fit(fit: &LfrFit, test: Option<&Audit>) -> String {
    let (model, terms) = (&fit.model, &fit.terms);
    let settings = model.settings();
    let terms = Term::ALL
        .iter()
        .filter_map(|&term| Some(format!("{} {}", term.name, figure(terms.get(term)?))));
    let groups = fit.groups.iter().map(|(name, &rows)| format!("{name} ({})", count(rows)));
    let mut text = format!(
        "Fitted a fair representation in {:.2} s on {}\n",
        fit.seconds,
        device(&fit.device)
    );
    text += &fields(&[
        (
            "Model",
            format!(
                "{} prototypes over {} features, {} mode",
                settings.prototypes,
                count(fit.feature_count),
                settings.mode
            ),
        ),
        ("Target", target(model)),
        ("Fairness", fairness(model)),
        ("Groups", some_of(groups, 12)),
        ("Objective", number(fit.objective)),
        ("Terms", terms.collect::<Vec<_>>().join(", ")),
        (
            "Stopped",
            format!("{} after {} iterations", stop(fit.stop_reason), count(fit.iterations)),
        ),
    ]);

    let (decides, criterion) = (model.target().is_some(), settings.fairness);
    let of_test = |figure: fn(&Audit) -> Option<f64>| test.and_then(figure);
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
            settings.mode == Mode::Code || !decides,
            "code distance",
            [Some(fit.train_code_distance), of_test(|t| Some(t.code_distance))],
        ),
    ];
    columns.retain(|column| column.0);
    let parts = [("training", fit.rows)].into_iter().chain(test.map(|test| ("test", test.rows)));
    let row = |(part, (name, rows)): (usize, (&str, usize))| {
        let figures = columns.iter().map(|column| figure(column.2[part]));
        [name.to_owned(), count(rows)].into_iter().chain(figures).collect()
    };
    let header: Vec<&str> = ["", "rows"].into_iter().chain(columns.iter().map(|c| c.1)).collect();
    text + "\n" + &table(&header, &parts.enumerate().map(row).collect::<Vec<_>>(), 1)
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
