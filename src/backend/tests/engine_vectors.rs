//! Criteria, weights, classes, thresholds and losses against JAX, from scripts/make_engine_vectors.py.

use serde_json::Value;

use super::comparisons::open;
use super::lfr::evaluate_at;
use super::vectors::{coded, get, numbers};
use super::{assert_close, on_backends};
use crate::backend::{Backend, Device};
use crate::lfr::{LfrSettings, Method, Weighted};
use crate::problem::comparisons::{Comparisons, Loss, LossSums, Rule};
use crate::problem::lfr::LfrData;
use crate::problem::strata::RowRoles;
use crate::synthetic::problems::weighting;

/// The file, and the tolerances for a value and a gradient.
fn vectors(backend: &Backend) -> (Value, (f64, f64)) {
    let text = include_str!("../../../tests/fixtures/vectors/engine.json");
    let is_exact = backend.info().backend == Device::Reference;
    (serde_json::from_str(text).unwrap(), if is_exact { (1e-9, 1e-9) } else { (1e-5, 1e-4) })
}

fn criteria_weights_classes_and_thresholds(backend: &Backend) {
    let (file, tolerances) = vectors(backend);
    let (features, groups): (_, Vec<u16>) = (coded(&file["x"]), get(&file["group"]));
    let cases = file["lfr"].as_array().unwrap();
    assert_eq!(cases.len(), 16);
    for case in cases {
        let term = |name: &str| get(&file["term_weights"][name]);
        let weighted = Weighted {
            distance: get(&case["distance"]),
            decision_weight: get(&case["decision_weight"]),
            parity_weight: term("parity"),
            reconstruction_weight: term("reconstruction"),
            prediction_weight: term("prediction"),
            ridge: term("ridge"),
            ..Weighted::defaults(get(&case["mode"]), false)
        };
        let settings = LfrSettings {
            prototypes: get(&case["prototypes"]),
            alphas: get(&case["alphas"]),
            fairness: get(&case["fairness"]),
            threshold: get(&case["threshold"]),
            multiclass: get(&case["multiclass"]),
            method: Method::Weighted(weighted),
            ..LfrSettings::default()
        };
        let (labels, weights): (Vec<u8>, _) = (get(&case["y"]), numbers(&case["weights"]));
        let roles = RowRoles {
            has_unlabelled: false,
            people: None,
            group_of: &groups,
            groups: 3,
            class_of: Some(&labels),
            classes: if settings.multiclass { 3 } else { 2 },
            weights: weights.iter().any(|&weight| weight != 1.0).then_some(&weights),
        };
        let data = LfrData::new(&features, &Vec::from_iter(0..labels.len() as u32), roles);
        let mut query = settings.query(&data);
        query.point = numbers(&case["point"]);
        let (value, gradient) = evaluate_at(backend, &data, settings, &query, get(&case["mu"]));
        assert_close(&[value], &numbers(&case["objective"]), tolerances.0, settings);
        assert_close(&gradient, &numbers(&case["gradient"]), tolerances.1, settings);
    }
}

fn every_loss_and_kind_of_comparison(backend: &Backend) {
    let (file, tolerances) = vectors(backend);
    let cases = file["comparisons"].as_array().unwrap();
    assert_eq!(cases.len(), 18);
    for case in cases {
        let items: Vec<[u32; 4]> = get(&case["items"]);
        let weights: Vec<f32> = get(&case["weights"]);
        let data = Comparisons {
            items: coded(&file["x"]),
            triplets: items.iter().map(|&[a, b, _, d]| [a, b, d]).collect(),
            far_anchors: (case["kind"] == "quadruplets")
                .then(|| items.iter().map(|items| items[2]).collect()),
            weights: weights.iter().any(|&weight| weight != 1.0).then_some(weights),
        };
        let rule = Rule {
            loss: match case["loss"].as_str().unwrap() {
                // So steep that every dual is 0 or 1.
                "hinge" => Loss::Hinge { slope: 1e12 },
                "logistic" => Loss::Logistic,
                _ => Loss::Student { freedom: get(&case["freedom"]) },
            },
            margin: get(&case["margin"]),
            cutoff: (case["kind"] == "pairs").then(|| get(&case["cutoff"])),
        };
        let (metric, rank) = (numbers(&case["metric"]), case["metric"][0].is_array().then_some(3));
        let mut sums = LossSums::default();
        open(backend, &data, rank).compare(weighting(&metric, rank), rule, &mut sums).unwrap();
        let what = (rule, &case["kind"], rank);
        assert_close(&[sums.loss], &numbers(&case["value"]), tolerances.0, what);
        assert_close(&sums.gradient, &numbers(&case["gradient"]), tolerances.1, what);
        let by_cutoff: f64 = get(&case["by_cutoff"]);
        assert!((sums.by_cutoff - by_cutoff).abs() <= tolerances.0 * sums.duals, "{what:?}");
    }
}

on_backends! {
    criteria_weights_classes_and_thresholds: reference, cpu, gpu, gpu_tiny_limits;
    every_loss_and_kind_of_comparison: reference, cpu, gpu, gpu_tiny_limits;
}
