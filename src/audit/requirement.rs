//! Limits on an audit's figures, for a pipeline that must fail when one is missed.

use std::str::FromStr;

use serde::Serialize;
use serde_json::{Value, json};

use crate::diagnostic::{Error, ErrorKind, Result, bail};
use crate::io::{listed, quoted};
use crate::problem::ranks::is_above;

/// A limit on one figure, written as `KEY>=V` or `KEY<=V`. The key is that of the audit's JSON, with
/// dots between its parts: `certificate.bound`, `groups.Female.positive_rate`, `decision_gap_interval.1`.
///
/// ```
/// use fairmetric::{AuditOptions, ErrorKind, Outputs, ReadOptions, Requirement, Table};
///
/// let table = Table::read("datasets/german.csv", &ReadOptions::new())?;
/// let outputs = Outputs::new().decision("credit=good");
/// let audit = AuditOptions::new().sensitive("age>25").measure(&table, &outputs)?;
/// let error = Requirement::check(&["decision_gap<=0.05".parse()?], &audit).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Missed);
/// # Ok::<(), fairmetric::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Requirement {
    key: String,
    is_least: bool,
    limit: f64,
}

impl FromStr for Requirement {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // A group's name may hold these signs too, as `age<=25` does.
        let parse = |at: usize| {
            let (key, limit) = (text[..at].trim(), text[at + 2..].trim().parse::<f64>().ok()?);
            let parsed = Self { key: key.into(), is_least: text[at..].starts_with('>'), limit };
            (limit.is_finite() && !key.is_empty()).then_some(parsed)
        };
        let parsed = text.rfind(">=").max(text.rfind("<=")).and_then(parse);
        let form = "a key, >= or <=, and a number, as in 'certificate.bound<=0.05'";
        parsed
            .ok_or_else(|| Error::new(ErrorKind::Usage, format!("{} is not {form}", quoted(text))))
    }
}

impl Requirement {
    /// Checks an [`Audit`](crate::Audit) or a [`MetricAudit`](crate::MetricAudit). A key that is no
    /// figure is an error of kind `Usage`. Figures that miss their limit, or are undefined, are all
    /// named in one of kind `Missed`.
    pub fn check(all: &[Self], audit: &impl Serialize) -> Result<()> {
        let mut figures =
            serde_json::to_value(audit).map_err(|e| Error::new(ErrorKind::Usage, e.to_string()))?;
        fill_in(&mut figures);
        let mut misses = Vec::new();
        for Self { key, is_least, limit } in all {
            let unknown = |known| format!("{} is not a figure of the audit{known}", quoted(key));
            let figure = find(&figures, key)
                .map_err(|known| Error::new(ErrorKind::Usage, unknown(known)))?;
            let sign = if *is_least { "at least" } else { "at most" };
            let misses_limit =
                |x| if *is_least { is_above(*limit, x) } else { is_above(x, *limit) };
            if figure.is_none_or(misses_limit) {
                let figure = figure.map_or("null".to_owned(), |figure| figure.to_string());
                misses.push(format!("{key} is {figure}, and must be {sign} {limit}"));
            }
        }
        if !misses.is_empty() {
            bail!(Missed, (misses.join("; ")));
        }
        Ok(())
    }
}

/// Gives the parts that are absent their keys, so that a misspelt key differs from an undefined figure.
fn fill_in(figures: &mut Value) {
    let empty = [
        ("certificate", json!({ "distance": null, "bound": null, "confidence": null })),
        ("decision_gap_interval", json!([null, null])),
    ];
    for (key, keys) in empty {
        if let Some(part @ Value::Null) = figures.get_mut(key) {
            *part = keys;
        }
    }
    if let Some(Value::Object(attributes)) = figures.get_mut("attributes") {
        attributes.values_mut().for_each(fill_in);
    }
    if let Some(Value::Object(leakage)) = figures.get_mut("leakage") {
        for form in
            ["code", "drawn", "memberships", "reconstruction", "decision", "score", "released"]
        {
            leakage.entry(form).or_insert(json!({ "linear": null, "nonlinear": null }));
        }
    }
}

/// The number at a key, or what to say of the keys that there are.
fn find(figures: &Value, key: &str) -> Result<Option<f64>, String> {
    let parts: Vec<(String, &Value)> = match figures {
        Value::Object(parts) => parts.iter().map(|(name, part)| (name.clone(), part)).collect(),
        Value::Array(parts) => {
            parts.iter().zip(0..).map(|(part, at)| (format!("{at}"), part)).collect()
        }
        Value::Null | Value::Number(_) if key.is_empty() => return Ok(figures.as_f64()),
        _ => return Err(String::new()),
    };
    // A group's name may hold dots, so the longest name that fits wins.
    let rest =
        |name: &str| if key == name { Some("") } else { key.strip_prefix(name)?.strip_prefix('.') };
    let fitting = parts.iter().filter_map(|(name, part)| Some((rest(name)?, *part)));
    if let Some((rest, part)) = fitting.min_by_key(|(rest, _)| rest.len()) {
        return find(part, rest);
    }
    let first = key.split('.').next().unwrap_or_default();
    let mut names: Vec<&str> =
        parts.iter().filter(|own| !own.1.is_string()).map(|own| &*own.0).collect();
    names.sort_by_key(|name| strsim::levenshtein(name, first));
    Err(format!("; the keys there are {}", listed(names)))
}
