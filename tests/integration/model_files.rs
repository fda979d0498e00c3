//! Damaged model files each get their own message, and none causes a panic.

use fairmetric::{ErrorKind, Form, Model, ReadOptions, Table};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::frozen::{MODELS, NEWER_MODELS, fixture};
use crate::support::{assert_has, in_repository};

fn text(name: &str) -> String {
    let version = if NEWER_MODELS.iter().any(|model| model.0 == name) { 2 } else { 1 };
    std::fs::read_to_string(fixture(version, &format!("{name}.json"))).unwrap()
}

fn changed(name: &str, pointer: &str, value: Value) -> String {
    let mut file: Value = serde_json::from_str(&text(name)).unwrap();
    *file.pointer_mut(pointer).unwrap() = value;
    format!("{file:#}")
}

#[test]
fn each_kind_of_damage_is_named() {
    let spelt = |word: &str| {
        changed("lfr-soft", "/prototypes/0/0", json!(123_456))
            .replace("123456,", &format!("{word},"))
    };
    for (file, cause) in [
        (String::new(), "is empty"),
        ("age,hours\n1,2\n".to_owned(), "not a fairmetric model"),
        ("{\"kind\": \"lfr\"}".to_owned(), "not a fairmetric model"),
        (text("lfr-soft")[..900].to_owned(), "cut off"),
        (changed("lfr-soft", "/format_version", json!(3)), "format version 3"),
        (changed("lfr-soft", "/kind", json!("tree")), "unknown kind"),
        (changed("lfr-soft", "/prototypes/1", json!([1.0])), "`prototypes` has the wrong shape"),
        (changed("lfr-soft", "/prototype_scores/0", json!(1.5)), "`prototype_scores` holds 1.5"),
        (changed("lfr-per-group", "/groups", json!(["a"])), "`alpha` has the wrong shape"),
        (changed("metric-diagonal", "/weights/0", json!(-1)), "`weights` holds -1"),
        (changed("metric-full", "/components", json!([])), "`components` has the wrong shape"),
        (changed("lfr-odds", "/requires", json!(["oracle"])), "requires `oracle`"),
        (changed("lfr-guided", "/guide", json!(null)), "does not agree"),
        (changed("lfr-guided", "/guide/prices/0", json!([1.0])), "`prices` has the wrong shape"),
        (changed("lfr-guided", "/guide/edges/0", json!([2, 1])), "do not suit"),
        (changed("lfr-guided", "/guide/folds/0/of_group", json!([])), "wrong number of forests"),
        (
            changed(
                "lfr-guided",
                "/guide/folds/0/of_class/0/trees",
                json!([{"splits": [[0, 99, 0, 1]], "values": [0, 1]}]),
            ),
            "a tree of the `guide`",
        ),
        (changed("lfr-odds", "/params/threshold", json!(1.5)), "between 0 and 1"),
        (changed("lfr-odds", "/target/values", json!(["a", "b", "c"])), "too few or too many"),
        (changed("lfr-multiclass", "/params/multiclass", json!(false)), "too few or too many"),
        (changed("lfr-soft", "/params/mode", json!("hard")), "`hard`, expected `soft` or `code`"),
        (changed("lfr-soft", "/target/negative", json!("YES")), "`hired` are repeated"),
        (changed("lfr-soft", "/sensitive/0/values/0", json!("B")), "`team` are repeated"),
        (changed("lfr-soft", "/encoder/numeric/0/scale", json!(0)), "`age` is not valid"),
        (changed("lfr-soft", "/encoder/numeric/0/bins/upper_edges", json!([3, 1])), "not valid"),
        (changed("lfr-soft", "/encoder/numeric/0/bins/upper_edges", json!([])), "not valid"),
        (changed("lfr-soft", "/encoder/categorical/0/levels/0", json!("MILL")), "not valid"),
        (changed("lfr-soft", "/encoder/categorical/0/levels", json!([])), "not valid"),
        (changed("lfr-soft", "/encoder/categorical/0/name", json!("age")), "repeated or too many"),
        (changed("lfr-multiclass", "/prototype_scores/0", json!([1, 1, 1])), "does not sum to 1"),
        (spelt("NaN"), "not finite"),
        (spelt("-Infinity"), "not finite"),
        (spelt("1e999"), "not finite"),
        (spelt("null"), "not finite"),
    ] {
        let error = Model::from_json(file).unwrap_err();
        assert_has(&error, cause);
        assert_eq!(error.kind(), ErrorKind::ModelFile);
    }
    assert_has(
        Model::load(in_repository("datasets/wine.csv")).unwrap_err(),
        "wine.csv: this is not",
    );
}

fn pointers(value: &Value, path: String, all: &mut Vec<String>) {
    match value {
        Value::Object(map) => {
            map.iter().for_each(|(key, value)| pointers(value, format!("{path}/{key}"), all))
        }
        Value::Array(items) => items
            .iter()
            .take(2)
            .enumerate()
            .for_each(|(at, value)| pointers(value, format!("{path}/{at}"), all)),
        _ => {}
    }
    all.push(path);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: proptest::test_runner::RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_changed_model_is_refused_or_usable(
        model in prop::sample::select([&MODELS[..], &NEWER_MODELS].concat()),
        place in any::<prop::sample::Index>(),
        value in prop::sample::select(vec![json!(null), json!(0), json!(-1), json!(1e300), json!(1e-300), json!(u64::MAX), json!(""), json!([]), json!([[]]), json!({})]),
    ) {
        let mut all = Vec::new();
        pointers(&serde_json::from_str(&text(model.0)).unwrap(), String::new(), &mut all);
        let rows = Table::read(fixture(1, "rows.csv"), &ReadOptions::new()).unwrap();
        let values = match Model::from_json(changed(model.0, place.get::<String>(&all), value)) {
            Ok(Model::Lfr(model)) => model.transform(&rows, Form::Memberships),
            Ok(Model::Metric(model)) => model.transform(&rows).or_else(|_| model.transform_items()),
            Ok(Model::Retrieval(model)) => model.transform(&Table::read(fixture(2, "queries.csv"), &ReadOptions::new()).unwrap()),
            _ => return Ok(()),
        };
        prop_assert!(values.iter().flat_map(|result| &result.values).all(|x| x.is_finite()));
    }
}
