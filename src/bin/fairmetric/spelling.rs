//! Spells the settings in the library's messages as flags.

use fairmetric::Setting;

pub fn flag(Setting { name, value }: &Setting) -> String {
    let flag = match *name {
        "person_id" | "document_id" => "--id".to_owned(),
        "first_row" => "--index-base".to_owned(),
        "score_column" => "--score".to_owned(),
        "sql_table" => "--table".to_owned(),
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
