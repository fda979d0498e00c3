//! What releases promise to keep: model files, flags and JSON keys.
//!
//! `FAIRMETRIC_BLESS=1` rewrites the snapshots after a flag or key is added, and writes fixtures that
//! do not exist yet. It never rewrites a model fixture: those stand for files that users hold.

use std::collections::BTreeSet;
use std::path::PathBuf;

use fairmetric::{FORMAT_VERSION, Model};
use serde_json::{Value, json};

use crate::support::{ROWS, SEARCH, Scratch, in_repository};

/// A fixture's name, the command that first made it, and the command whose output is kept.
pub const MODELS: [(&str, &str, &str); 8] = [
    (
        "lfr-soft",
        "fit lfr ROWS --prototypes 3 --bins 3 --holdout 0.2 --ridge 0.1 --max-iter 20",
        "predict M rows.csv",
    ),
    (
        "lfr-code",
        "tune ROWS --mode code --parity-weight 0,0.2 --ridge 0.1 --max-iter 20",
        "transform M rows.csv",
    ),
    (
        "lfr-per-group",
        "fit lfr rows.csv --sensitive age>40 --sensitive team=a --ignore id --prototypes 2 --alphas per-group --distance euclidean --reconstruction-weight 1 --max-iter 20",
        "transform M rows.csv --as reconstruction",
    ),
    (
        "metric-diagonal",
        "fit metric rows.csv --triplets triplets.csv --id id --ignore hired --cost 1",
        "transform M rows.csv",
    ),
    (
        "metric-full",
        "fit metric rows.csv --labels hired --features age,hours,region --kind full --cost 0.01 --max-iter 30",
        "transform M rows.csv",
    ),
    (
        "metric-low-rank",
        "fit metric rows.csv --labels hired --ignore id,team --rank 2 --cost 0.01 --max-iter 30",
        "transform M rows.csv",
    ),
    (
        "metric-items",
        "fit metric --triplets triplets.csv --rank 2 --cost 1 --max-iter 30",
        "transform M",
    ),
    (
        "lfr-in-metric",
        "fit lfr rows.csv --sensitive team --target hired --metric metric-low-rank.json --prototypes 3 --ridge 0.1 --max-iter 20",
        "transform M rows.csv --as memberships",
    ),
];

/// The kinds that version 2 added.
pub const NEWER_MODELS: [(&str, &str, &str); 15] = [
    (
        "retrieval",
        "fit metric SEARCH --rank 4",
        "neighbours M documents.csv --queries queries.csv -k 2",
    ),
    (
        "retrieval-query",
        "fit metric SEARCH --side query",
        "neighbours M documents.csv --queries queries.csv -k 2",
    ),
    (
        "lfr-each",
        "fit lfr ROWS --sensitive age>40 --each --max-gap 0.3",
        "transform M rows.csv --as memberships",
    ),
    ("lfr-score", "tune ROWS --score age --max-gap 0.3", "transform M rows.csv --as memberships"),
    (
        "lfr-score-alone",
        "fit lfr rows.csv --sensitive team --score age --max-gap 0.3 --prototypes 3",
        "transform M rows.csv",
    ),
    ("lfr-default", "fit lfr rows.csv --sensitive team --target hired", "predict M rows.csv"),
    (
        "lfr-by-person",
        "fit lfr rows.csv --sensitive team --target hired --id age --max-gap 0.9 --confidence 0.9",
        "transform M rows.csv --as drawn --seed 5",
    ),
    (
        "metric-prior",
        "fit metric rows.csv --labels hired --features age,hours --prior identity --loss logistic --cost 0.01",
        "neighbours M rows.csv -k 1",
    ),
    (
        "metric-calibrated",
        "fit metric --triplets triplets.csv --rank 2 --loss t-ste --cost 1",
        "predict M --triplets triplets.csv",
    ),
    (
        "lfr-sketched",
        "fit lfr rows.csv --sensitive team --target hired --ignore id --weight age --mode soft --prototypes 3 --max-iter 20",
        "predict M rows.csv",
    ),
    (
        "lfr-guided",
        "fit lfr ROWS --max-gap 0.2 --prototypes 3 --reconstruction-weight 0.5 --positive-rate 0.4",
        "transform M rows.csv --as memberships",
    ),
    (
        "lfr-use-group",
        "fit lfr ROWS --max-gap 0.2 --min-ratio 0.5 --prototypes 2 --use-group",
        "predict M rows.csv",
    ),
    (
        "lfr-rule",
        "fit lfr rows.csv --sensitive team --target hours>=40 --ignore id --scale robust --missing NA,?,farm --mode soft --prototypes 3 --max-iter 20",
        "predict M rows.csv",
    ),
    (
        "lfr-odds",
        "fit lfr ROWS --fairness odds --threshold 0.4 --weight age --mode soft --prototypes 3 --max-iter 20",
        "predict M rows.csv",
    ),
    (
        "lfr-multiclass",
        "fit lfr rows.csv --sensitive age>40 --target sector --ignore id --mode code --multiclass --ridge 0.1 --max-iter 20",
        "predict M rows.csv",
    ),
];

pub fn fixture(version: u64, name: &str) -> PathBuf {
    in_repository(&format!("tests/fixtures/models/v{version}")).join(name)
}

fn blessing() -> bool {
    std::env::var_os("FAIRMETRIC_BLESS").is_some()
}

#[track_caller]
fn assert_snapshot(name: &str, actual: &str) {
    let path = in_repository("tests/fixtures/snapshots").join(name);
    if blessing() {
        std::fs::write(&path, actual).unwrap();
    }
    assert_eq!(std::fs::read_to_string(path).unwrap(), actual);
}

/// What version 2 makes of a file of version 1, spelled out apart from the library's migration.
fn migrated(mut file: Value) -> Value {
    let new_params = |params: &mut Value| {
        (params["fairness"], params["threshold"]) = (json!("parity"), json!(0.5));
        params["multiclass"] = json!(false);
    };
    (file["format_version"], file["requires"]) = (json!(2), json!([]));
    if file["kind"] == "metric" {
        return file;
    }
    new_params(&mut file["params"]);
    let candidates = file.pointer_mut("/frontier/candidates").and_then(Value::as_array_mut);
    candidates.into_iter().flatten().for_each(|candidate| new_params(&mut candidate["params"]));
    (file["weight"], file["fitted_threshold"]) = (Value::Null, Value::Null);
    file["quoted_groups"] = json!(false);
    let scores = file["prototype_scores"].as_array_mut().unwrap();
    scores.iter_mut().for_each(|score| *score = json!([score]));
    if let Some(old) = file["target"].as_object() {
        file["target"] = match old["one_against_rest"] == true {
            true => json!({ "column": old["column"], "equals": old["positive"] }),
            false => {
                json!({ "column": old["column"], "values": [old["negative"], old["positive"]] })
            }
        };
    }
    file
}

#[test]
fn models_of_every_version_open_whole_and_give_the_outputs_they_gave() {
    let scratch = Scratch::with_search();
    let newest = MODELS.into_iter().chain(NEWER_MODELS).map(|model| (FORMAT_VERSION, model));
    for (version, (name, make, apply)) in MODELS.map(|model| (1, model)).into_iter().chain(newest) {
        let fixture = |name: &str| fixture(version, name);
        let (model, output) = (format!("{name}.json"), fixture(&format!("{name}.csv")));
        let apply = apply.replace('M', &model);
        if blessing() && version == FORMAT_VERSION && !fixture(&model).exists() {
            scratch.ok(&format!(
                "{} -o {model}",
                make.replace("ROWS", ROWS).replace("SEARCH", SEARCH)
            ));
            std::fs::write(&output, scratch.ok(&apply).out).unwrap();
            std::fs::copy(scratch.path(&model), fixture(&model)).unwrap();
        }
        std::fs::copy(fixture(&model), scratch.path(&model)).unwrap();
        let parsed = |text: &str| serde_json::from_str::<Value>(text).unwrap();
        let file = parsed(&scratch.read(&model));
        assert_eq!(
            parsed(&Model::load(fixture(&model)).unwrap().to_json()),
            if version == 1 { migrated(file) } else { file }
        );
        assert_eq!(scratch.json(&format!("inspect {model}"))["format_version"], version);

        let (expected, got) = (std::fs::read_to_string(output).unwrap(), scratch.ok(&apply).out);
        assert_eq!(expected.split([',', '\n']).count(), got.split([',', '\n']).count(), "{name}");
        for (expected, got) in expected.split([',', '\n']).zip(got.split([',', '\n'])) {
            let error = || (expected.parse::<f64>().unwrap() - got.parse::<f64>().unwrap()).abs();
            assert!(expected == got || error() < 1e-9, "{name}: {got} for {expected}");
        }
        if name.starts_with("lfr") {
            let audit = scratch.json(&format!("audit {model} rows.csv"));
            assert!(audit["certificate"].is_null(), "{name} no longer recognises its table");
        }
    }
}

#[test]
fn help_lists_the_flags_that_it_listed() {
    let scratch = Scratch::new();
    let commands = [
        "",
        "fit",
        "fit lfr",
        "fit metric",
        "tune",
        "predict",
        "transform",
        "release",
        "neighbours",
        "audit",
        "measure",
        "export",
        "inspect",
        "devices",
        "bench",
        "bench jobs",
        "bench lfr",
        "bench metric",
        "completions",
    ];
    let help = |command: &str| {
        let output =
            scratch.command(&format!("{command} --help")).env("COLUMNS", "100").output().unwrap();
        format!("$ fairmetric {command} --help\n{}\n", String::from_utf8(output.stdout).unwrap())
    };
    assert_snapshot(
        "help.txt",
        &commands.map(help).concat().replace("fairmetric.exe", "fairmetric"),
    );
}

fn keys(value: &Value, path: &str, all: &mut BTreeSet<String>) {
    match value {
        Value::Object(map) => map.iter().for_each(|(key, value)| {
            let by_name = [
                ".groups",
                "ratios",
                "decision_importances",
                "retained",
                ".attributes",
                ".decisions",
            ];
            let key = if by_name.iter().any(|map| path.ends_with(map)) { "NAME" } else { key };
            keys(value, &format!("{path}.{key}"), all);
        }),
        Value::Array(items) if items.first().is_some_and(Value::is_object) => {
            keys(&items[0], &format!("{path}[]"), all)
        }
        _ => drop(all.insert(format!("{path}\n"))),
    }
}

#[test]
fn reports_have_the_keys_that_they_had() {
    let scratch = Scratch::with_search();
    let mut all = BTreeSet::new();
    let german = crate::support::GERMAN;
    for (name, command) in [
        ("fit lfr", format!("fit lfr {german} --holdout 0.5 -o d.json")),
        ("fit lfr", format!("fit lfr {german} --mode soft --holdout 0.5 -o m.json")),
        ("fit lfr", format!("fit lfr {german} --each -o e.json")),
        ("export", "export e.json -o e.onnx".to_owned()),
        ("tune", format!("tune {german} --score duration -o s.json")),
        ("tune", format!("tune {german} --parity-weight 0.1 -o t.json")),
        ("fit metric", "fit metric @wine.csv --labels cultivar --cost 0.01 -o w.json".to_owned()),
        ("fit metric", "fit metric --triplets triplets.csv --auto -o a.json".to_owned()),
        ("fit retrieval", format!("fit metric {SEARCH} -o r.json")),
        ("inspect retrieval", "inspect r.json".to_owned()),
        ("audit retrieval", format!("audit r.json {SEARCH}")),
        ("neighbours", "neighbours a.json".to_owned()),
        ("inspect lfr", "inspect m.json".to_owned()),
        ("inspect metric", "inspect w.json".to_owned()),
        ("audit metric", "audit w.json @wine.csv --html r.html".to_owned()),
        ("predict", "predict m.json @german.csv".to_owned()),
        ("release", "release rows.csv --sensitive team -o r.csv".to_owned()),
        ("bench", "bench lfr --rows 100 --device cpu".to_owned()),
        ("bench jobs", "bench jobs neighbours --rows 100 --features 4 --device cpu".to_owned()),
    ] {
        keys(&scratch.json(&command), &format!("{name}: "), &mut all);
    }
    assert_snapshot("keys.txt", &all.into_iter().collect::<String>());
}
