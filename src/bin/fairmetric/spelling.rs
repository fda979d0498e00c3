//! The library's messages, with flags for their settings.

use fairmetric::{Diagnostic, Setting, Severity};

fn flag(Setting { name, value, .. }: &Setting) -> String {
    let flag = match *name {
        "person_id" => "--id".to_owned(),
        "answer_weight" => "--weight".to_owned(),
        "answer_columns" => "--triplet-columns".to_owned(),
        "neighbours" => "-k".to_owned(),
        "table" => "DATA".to_owned(),
        "unused_columns" => "--ignore".to_owned(),
        name => format!("--{}", name.replace('_', "-")),
    };
    let is_plain = |c: char| c.is_alphanumeric() || "+,-./:=_".contains(c);
    match value {
        None => flag,
        Some(value) if !value.is_empty() && value.chars().all(is_plain) => {
            format!("{flag} {value}")
        }
        Some(value) if value == "'" => format!("{flag} \"'\""),
        Some(value) => format!("{flag} '{}'", value.replace('\'', r"'\''")),
    }
}

pub fn spelled(diagnostic: &Diagnostic) -> String {
    spelled_without(diagnostic, &[])
}

/// Leaves out any advice that needs one of these settings.
pub fn spelled_without(diagnostic: &Diagnostic, settings: &[&str]) -> String {
    diagnostic.spelled(|setting| (!settings.contains(&setting.name)).then(|| flag(setting)))
}

/// The notices, and the warnings.
pub fn both(diagnostics: &[Diagnostic]) -> (Vec<String>, Vec<String>) {
    let of =
        |severity| diagnostics.iter().filter(|d| d.severity() == severity).map(spelled).collect();
    (of(Severity::Notice), of(Severity::Warning))
}
