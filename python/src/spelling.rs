//! Spells the settings in the library's messages as Python's parameters.

use fairmetric::Setting;

pub fn parameter(Setting { name, value }: &Setting) -> Option<String> {
    let name = match *name {
        // Arrays and frames have been read already.
        "answer_columns" | "columns" | "decimal" | "delimiter" | "id" | "index_base"
        | "test_triplets" | "no_header" | "released_file" | "skip_rows" => return None,
        "without_groups" => "sensitive=()",
        // It takes the ids themselves, not a column's name.
        "person_id" => return Some("ids".to_owned()),
        "document_id" => "id",
        "first_row" => "index_base",
        "answer_weight" => "weights",
        "neighbours" => "n_neighbors",
        "labels" | "target" => "y",
        "sql_table" => "table",
        "seed" => "random_state",
        "table" => "X",
        "threads" => "n_jobs",
        "triplet_columns" => "the triplets' columns",
        "weight" => "sample_weight",
        name => name,
    };
    Some(match value {
        // A rule such as `pay>50` is for y to follow.
        Some(rule) if name == "y" && rule.contains('>') => {
            let (sign, number) =
                rule[rule.rfind('>').unwrap_or(0)..].split_at(1 + usize::from(rule.contains(">=")));
            format!("y {sign} {number}")
        }
        None => name.to_owned(),
        Some(list) if name == "missing" && list.contains(',') => {
            format!("{name}=[{}]", list.split(',').map(literal).collect::<Vec<_>>().join(", "))
        }
        Some(value) => format!("{name}={}", literal(value)),
    })
}

fn literal(value: &str) -> String {
    match value.parse::<f64>() {
        Ok(number) if number.to_string() == value => value.to_owned(),
        _ => format!("'{}'", value.replace('\\', r"\\").replace('\'', r"\'")),
    }
}
