use ndarray::{Array2, aview1};
use serde::Deserialize;
use serde_json::Value;

use super::*;
use crate::audit::leakage::folds::Fold;
use crate::audit::leakage::linear::Logistic;
use crate::audit::lfr::portraits::Typical;
use crate::data::{Encoding, Scale};
use crate::io::Triplets;
use crate::metric::MetricParams;
use crate::problem::ranks::{auc, normal_quantile};
use crate::problem::variant::{Form, MetricKind, Mode};

/// From `scripts/make_audit_fixtures.py`.
#[derive(Deserialize)]
struct Case {
    mode: Mode,
    confidence: f64,
    prototypes: Vec<[f64; 3]>,
    prototype_scores: Vec<f64>,
    x: Vec<[f64; 3]>,
    labels: Vec<u8>,
    groups: Vec<String>,
    expected: Value,
    logistic_margins: Vec<f64>,
}

fn cases() -> Vec<Case> {
    let text = std::fs::read(in_repository("tests/fixtures/audit/cases.json")).unwrap();
    serde_json::from_slice(&text).unwrap()
}

/// Compares every number of `expected`, and counts them.
fn assert_matches(got: &Value, expected: &Value, path: &str) -> usize {
    match expected {
        Value::Object(keys) => (keys.iter())
            .map(|(key, value)| assert_matches(&got[key], value, &format!("{path}.{key}")))
            .sum(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(at, item)| assert_matches(&got[at], item, path)).sum()
        }
        _ => {
            let error = got.as_f64().unwrap_or(f64::NAN) - expected.as_f64().unwrap();
            assert!(error.abs() < 1e-9, "{path} is {got}, not {expected}");
            1
        }
    }
}

#[test]
fn figures_match_fairlearn_and_scikit_learn() {
    let mut compared = 0;
    for case in cases() {
        let table = Table::from_array(Array2::from(case.x).view()).unwrap();
        let table = table.with_text("group", &case.groups).unwrap();
        let table = table.with_numbers("hired", case.labels.into_iter().map(f64::from)).unwrap();
        let params = params().mode(case.mode).encoding(Encoding::new().scale(Scale::None));
        let mut model = params.fit(&table).unwrap().model;
        model.parameters.prototypes = case.prototypes.into();
        model.parameters.scores = case.prototype_scores.into();
        model.parameters.alpha.fill(1.0);
        let audit = AuditOptions::new().confidence(case.confidence).audit(&model, &table).unwrap();
        compared += assert_matches(&serde_json::to_value(audit).unwrap(), &case.expected, "audit");
    }
    assert_eq!(compared, 4 * 13 + 14 * 6);
}

#[test]
fn the_linear_probe_matches_scikit_learn() {
    for case in cases() {
        let (train, x) = ((0..case.x.len()).collect(), Array2::from(case.x));
        let train_labels = case.labels.iter().map(|&label| label == 1).collect();
        let fold = Fold { train, train_labels, test: (0..10).collect(), test_labels: Vec::new() };
        let margins = Logistic::fit(&x, &fold).margins(&x, &fold.test);
        let errors = &aview1(&margins) - &aview1(&case.logistic_margins);
        assert!(errors.iter().all(|error| error.abs() < 1e-6), "{errors}");
    }
}

#[test]
fn auc_is_the_share_of_pairs_in_order() {
    let mut random = stream(0);
    for rows in 0..60 {
        let scored: Vec<(f64, bool)> =
            (0..rows).map(|_| (f64::from(random.random_range(-3..3)), random.random())).collect();
        let side = |label| scored.iter().filter(move |row| row.1 == label).map(|row| row.0);
        let win = |a: f64, b: f64| if a == b { 0.5 } else { f64::from(a > b) };
        let wins: Vec<f64> = side(true).flat_map(|a| side(false).map(move |b| win(a, b))).collect();
        assert_eq!(auc(scored.iter().copied()), aview1(&wins).mean());
    }
}

#[test]
fn normal_quantiles_match_scipy() {
    let quantiles = [
        (0.25, 0.674489750196),
        (0.025, 1.95996398454),
        (1e-3, 3.090232306168),
        (1e-12, 7.034483825301),
    ];
    for (tail, z) in quantiles {
        assert!((normal_quantile(tail) - z).abs() < 1e-9, "{tail}");
    }
}

#[test]
fn consistency_under_a_metric_uses_its_neighbours() {
    let (train, test) = (table(&people(300, 2, 0)), table(&people(200, 2, 1)));
    let model = params().fit(&train).unwrap().model;
    let metric = MetricParams::new().labels("hired").encoding(Encoding::new().ignore(["group"]));
    let mut metric = metric.run(quick()).fit(&train).unwrap().model;
    metric.parameters.assign(&aview1(&[0.013, 1.0, 0.0, 0.2, 0.0]));

    let scores = model.predict(&test).unwrap().probabilities;
    let distances = metric.squared_distances(&test, &test).unwrap();
    let surprise = |row: usize| {
        let mut others: Vec<usize> = (0..200).filter(|&other| other != row).collect();
        others.sort_by(|&a, &b| distances[[row, a]].total_cmp(&distances[[row, b]]));
        (scores[row] - others[..5].iter().map(|&other| scores[other] / 5.0).sum::<f64>()).abs()
    };
    let expected = 1.0 - (0..200).map(surprise).sum::<f64>() / 200.0;
    let measured = AuditOptions::new().metric(metric).audit(&model, &test).unwrap().consistency;
    assert!((measured.unwrap() - expected).abs() < 1e-9);
    assert!(audit(&model, &test).consistency.unwrap() < expected - 0.005);
}

#[test]
fn a_portrait_is_the_average_of_the_people_with_that_code() {
    let people = people(400, 2, 0);
    let table = table(&people);
    let model =
        params().mode(Mode::Code).encoding(Encoding::new().bins(4)).fit(&table).unwrap().model;
    let codes = model.transform(&table, Form::Code).unwrap().values;
    let audit = audit(&model, &table);
    let portraits = &audit.subject.own.as_ref().unwrap().portraits;
    assert_eq!((portraits.columns.len(), portraits.columns[0].as_str()), (3, "skill"));
    assert!(portraits.codes.len() >= 2);
    for (code, values) in &portraits.codes {
        let members = || people.iter().zip(&codes).filter(|(_, its)| **its == *code as f64);
        for (name, typical) in portraits.columns.iter().zip(values) {
            let column = COLUMNS.iter().position(|column| column == name).unwrap();
            let cells = members().map(|(person, _)| &person[column]);
            let (total, figure) = match typical {
                Typical::Mean(mean) => (cells.map(|cell| cell.parse::<f64>().unwrap()).sum(), mean),
                Typical::Commonest { level, share } => {
                    assert!(*share >= 1.0 / 3.0);
                    (cells.filter(|cell| *cell == level).count() as f64, share)
                }
            };
            assert!((total / members().count() as f64 - figure).abs() < 1e-9, "{name}");
        }
    }
}

#[test]
fn a_metric_audit_counts_the_triplets_in_order_and_maps_a_plane_exactly() {
    let table = table(&people(60, 2, 0));
    let fit = MetricParams::new().labels("hired").encoding(Encoding::new().ignore(["group"]));
    let mut metric = fit.kind(MetricKind::LowRank).rank(2).run(quick()).fit(&table).unwrap().model;
    metric.parameters = ndarray::array![[0.0, 1.0, 0.0, 0.0, 0.3], [0.4, 0.0, 0.0, 0.1, 0.0]];
    let distances = metric.squared_distances(&table, &table).unwrap();
    let rows: Vec<[usize; 3]> = (0..58).map(|row| [row, row + 1, row + 2]).collect();
    let correct = rows.iter().filter(|&&[i, j, k]| distances[[i, j]] < distances[[i, k]]).count();

    let triplets = Triplets::from_rows(rows).unwrap();
    let audit = AuditOptions::new().audit_metric(&metric, Some(&table), Some(&triplets)).unwrap();
    assert_eq!((audit.triplets, audit.accuracy), (58, Some(correct as f64 / 58.0)));

    let map = audit.map.unwrap();
    let apart =
        |a: usize, b: usize| (&aview1(&map.points[a].at) - &aview1(&map.points[b].at)).pow2().sum();
    let scale = distances[[0, 1]] / apart(0, 1);
    assert!(distances.indexed_iter().all(|((a, b), d)| (scale * apart(a, b) - d).abs() < 1e-6));
    assert!((map.explained - 1.0).abs() < 1e-9 && map.classes == ["no", "yes"]);

    let untested = AuditOptions::new().audit_metric(&metric, None, None).unwrap();
    assert_eq!((untested.triplets, untested.accuracy, untested.map.is_none()), (0, None, true));
    let error = AuditOptions::new().audit_metric(&metric, None, Some(&triplets)).unwrap_err();
    assert!(error.to_string().contains("needs `table`"));
}
