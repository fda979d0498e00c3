//! Lays results out for people.

use fairmetric::{
    AttributeFit, Audit, Device, DeviceInfo, Fairness, LfrFit, LfrModel, Mode, StopReason, Term,
};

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
pub fn some_of(names: impl IntoIterator<Item = impl ToString>, most: usize) -> String {
    let names: Vec<String> = names.into_iter().map(|name| name.to_string()).collect();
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
pub fn table(header: &[impl ToString], rows: &[Vec<String>], text_columns: usize) -> String {
    let header: Vec<String> = header.iter().map(ToString::to_string).collect();
    let lines = || std::iter::once(&header).chain(rows);
    let width = |column: usize| lines().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..header.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let mut line = String::new();
        for (column, (cell, &width)) in row.iter().zip(&widths).enumerate() {
            let is_text = column < text_columns;
            line +=
                &if is_text { format!("  {cell:<width$}") } else { format!("  {cell:>width$}") };
        }
        line.trim_end().to_owned() + "\n"
    };
    lines().map(line).collect()
}

/// Whom a criterion compares, to follow "between the groups".
pub fn among(criterion: Fairness) -> &'static str {
    match criterion {
        Fairness::Opportunity => " among those with the positive label",
        Fairness::Odds => " among those with the same label",
        _ => "",
    }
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
            "{column}, with `{positive}` as the positive label against `{negative}`, from a probability of {}",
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
    let settings = model.settings();
    let limits = settings.constrained().unwrap_or_default();
    let mut text = settings.fairness.to_string();
    text.extend(limits.max_gap.map(|gap| format!(", within a {} of {gap}", settings.gap_name())));
    text.extend(limits.confidence.map(|level| format!(" with {} confidence", percent(level))));
    text.extend(limits.min_ratio.map(|ratio| format!(", with a ratio of at least {ratio}")));
    text.extend(limits.each.then_some(", for each attribute by itself"));
    text.extend(model.weight().map(|column| format!(", with rows weighted by {column}")));
    text.extend(model.id().map(|column| format!(", with each {column} counted once")));
    text
}

/// A line for a model that starts from another's score.
pub fn score(model: &LfrModel) -> Option<(&'static str, String)> {
    let means = some_of(model.mean_scores()?.into_iter().map(number), 12);
    Some(("Starts from", format!("{}, whose mean by code is {means}", model.score()?)))
}

/// A line for a model that reads the sensitive columns.
pub fn reads_group(model: &LfrModel) -> Option<(&'static str, String)> {
    let columns = model.sensitive_columns().join(" and ");
    let text = format!("yes: it reads {columns} for every row, which some laws forbid");
    model.reads_group().then_some(("Uses the group", text))
}

pub fn lfr_fit(fit: &LfrFit, test: Option<&Audit>) -> String {
    let (mut text, settings) = (String::new(), fit.model.settings());
    let unmeasured = &fit.unmeasured_groups;
    if let Some(limit) = fit.gap_upper_limit.map(at_most) {
        let (name, level) = (settings.gap_name(), percent(settings.level()));
        text +=
            &format!("The {name} is at most {limit} in the population, with {level} confidence");
        if !unmeasured.is_empty() {
            text += &format!(", leaving out {}", some_of(unmeasured, 4));
        }
        text += "\n";
    }
    let (seconds, device) = (fit.seconds, device(&fit.device));
    text += &format!("Fitted a fair representation in {seconds:.2} s on {device}\n");
    let measured = test.map(|test| test.leaving_out(unmeasured));
    text += &format!("{}\n{}", about_the_fit(fit), training_and_test(fit, measured.as_ref()));
    if !unmeasured.is_empty() {
        text += "  Left out of every gap and ratio above, with too few rows to measure: ";
        text += &(some_of(unmeasured, 12) + "\n");
    }
    text + &by_attribute(fit, test)
}

/// A row for each attribute that was held to the limits by itself.
fn by_attribute(fit: &LfrFit, test: Option<&Audit>) -> String {
    if fit.attributes.is_empty() {
        return String::new();
    }
    let mut header = vec!["attribute", "training gap", "upper limit", "ratio"];
    header.extend(test.iter().flat_map(|_| ["test gap", "test ratio", "certified"]));
    let row = |(at, (spec, own)): (usize, &(String, AttributeFit))| {
        let [gap, ratio] = [Some(own.train_gap), own.train_disparate_impact].map(figure);
        let mut row = vec![spec.clone(), gap, at_most(own.gap_upper_limit), ratio];
        if let Some((_, own)) = test.map(|test| &test.attributes[at]) {
            let certificate = own.certificate.as_ref();
            let gap = own.code_distance.filter(|_| fit.params.fairness == Fairness::Parity);
            row.extend(
                [certificate.map(|own| own.distance).or(gap), own.disparate_impact].map(figure),
            );
            row.push(certificate.map_or_else(|| figure(None), |own| at_most(own.bound)));
        }
        row
    };
    format!("\n{}", table(&header, &Vec::from_iter(fit.attributes.iter().enumerate().map(row)), 1))
}

fn about_the_fit(fit: &LfrFit) -> String {
    let (model, settings) = (&fit.model, fit.model.settings());
    let (k, features) = (settings.prototypes, count(fit.feature_count));
    let in_use = fit.train_code_shares.iter().filter(|&&share| share > 0.0).count();
    let kind = match settings.has_guide() {
        true => format!("{k} codes, {in_use} in use, guided by trees over {features} features"),
        false => format!("{k} prototypes over {features} features, {} mode", settings.mode()),
    };
    let mut lines = vec![("Model", kind)];
    lines.extend(reads_group(model));
    lines.push(("Target", target(model)));
    lines.extend(score(model));
    let share = settings.positive_rate.and(fit.train_positive_rate);
    if let (Some(share), Some([_, label])) = (share, model.labels()) {
        let percent = 100.0 * share;
        lines.push(("Predicts", format!("`{label}` for {percent:.2}% of the training rows")));
    }
    lines.push(("Fairness", fairness(model)));
    if fit.gap_upper_limit.is_some() && settings.fairness != Fairness::Parity {
        let (name, gap) = (settings.gap_name(), figure(fit.train_gap));
        lines.push(("Gap", format!("the {name} is {gap} on the training rows")));
    }
    if let Some(accuracy) = fit.out_of_fold_accuracy.map(figure) {
        lines.push(("Accuracy", format!("{accuracy} on rows that the trees had not seen")));
    }
    let groups = fit.groups.iter().map(|(name, &rows)| format!("{name} ({})", count(rows)));
    lines.extend(fit.attributes.is_empty().then(|| ("Groups", some_of(groups, 12))));
    for (spec, own) in &fit.attributes {
        let groups = own.groups.iter().map(|(name, &rows)| format!("{name} ({})", count(rows)));
        let unknown = (own.unknown > 0).then(|| format!("unknown ({})", count(own.unknown)));
        lines.push(("Groups", format!("by {spec}: {}", some_of(groups.chain(unknown), 12))));
    }
    if settings.constrained().is_none() {
        let term = |&term: &Term| Some(format!("{} {}", term.name, figure(term.value(fit.terms)?)));
        lines.push(("Objective", number(fit.objective)));
        lines.push(("Terms", Term::ALL.iter().filter_map(term).collect::<Vec<_>>().join(", ")));
    }
    let (stop, iterations, passes) = (stop(fit.stop_reason), count(fit.iterations), fit.row_passes);
    let work = format!("{iterations} iterations, or {passes:.0} passes over the rows");
    lines.push(("Stopped", format!("{stop} after {work}")));
    fields(&lines)
}

/// A row of figures for the training rows, and one for any test rows.
fn training_and_test(fit: &LfrFit, test: Option<&Audit>) -> String {
    let (model, settings) = (&fit.model, fit.model.settings());
    let mut header = vec![String::new(), "rows".to_owned()];
    let mut rows = vec![vec!["training".to_owned(), count(fit.rows)]];
    rows.extend(test.map(|test| vec!["test".to_owned(), count(test.rows)]));
    let mut add = |name: &str, training: Option<f64>, of_test: &dyn Fn(&Audit) -> Option<f64>| {
        header.push(name.to_owned());
        for (row, value) in rows.iter_mut().zip([training, test.and_then(of_test)]) {
            row.push(figure(value));
        }
    };
    let decides = model.target().is_some();
    if decides {
        add("accuracy", fit.train_accuracy, &|t| t.accuracy);
        add("majority", fit.train_majority_accuracy, &|t| t.majority_accuracy);
    }
    if settings.fairness == Fairness::Opportunity {
        add("opportunity gap", fit.train_equal_opportunity_gap, &|t| t.equal_opportunity_gap);
    } else if settings.fairness == Fairness::Odds {
        add("equalised-odds gap", fit.train_equalized_odds_gap, &|t| t.equalized_odds_gap);
    }
    if decides {
        add("decision gap", fit.train_decision_gap, &|t| t.decision_gap);
    }
    if settings.mode() == Mode::Code || !decides {
        add("code distance", Some(fit.train_code_distance), &|t| Some(t.code_distance));
    }
    if let Some([negative, positive]) = model.labels() {
        for label in [positive, negative] {
            let training = fit.train_ratios.get(label).copied();
            add(&format!("ratio of `{label}`"), training, &|t| t.ratios.get(label).copied());
        }
    } else if decides {
        add("least ratio", fit.train_disparate_impact, &|t| t.disparate_impact);
    }
    table(&header, &rows, 1)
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
