//! The two models together.

use fairmetric::ndarray::{Array2, Axis};
use fairmetric::{LfrParams, Mode, Table, Triplets, implied_triplets};

use crate::quality::adult;
use crate::support::{ROWS, Scratch, assert_has, dataset, number, numbers};

/// The encoded rows, rebuilt from the features' names.
fn encoded(table: &Table, features: &[String]) -> Array2<f64> {
    let mut x = Array2::zeros((table.rows(), features.len()));
    for (name, mut column) in features.iter().zip(x.columns_mut()) {
        let (source, level) = name.split_once('=').unwrap_or((name, ""));
        for (x, cell) in column.iter_mut().zip(table.text(source).unwrap()) {
            let matches =
                cell == level || (level == "(missing)" && ["?", ""].contains(&cell.as_str()));
            *x = if level.is_empty() { cell.parse().unwrap() } else { f64::from(matches) };
        }
        if level.is_empty() {
            let (mean, deviation) = (column.mean().unwrap(), column.std(0.0));
            column.mapv_inplace(|x| (x - mean) / deviation);
        }
    }
    x
}

#[test]
fn triplets_teach_the_alphas_a_hidden_metric() {
    let table = dataset("adult-train.csv.gz");
    let plain = adult("sex").mode(Mode::Soft).fit(&table).unwrap().model;
    let features = plain.features();
    let x = encoded(&table, &features);
    let judged_by: Vec<usize> = (0..features.len())
        .filter(|&d| ["education", "hours"].iter().any(|name| features[d].starts_with(name)))
        .collect();
    let rows = implied_triplets(x.select(Axis(1), &judged_by).view(), Some(10_000), 0)
        .unwrap()
        .to_rows(&table)
        .unwrap();
    let (training, held_out) = rows.split_at(5000);
    let params: LfrParams =
        adult("sex").triplets(Triplets::from_rows(training.iter().copied()).unwrap());
    let fit = params.fit(&table).unwrap();
    let [without, with] = [&plain, &fit.model].map(|model| {
        let distance =
            |a: usize, b: usize| (&x.row(a) - &x.row(b)).pow2().dot(&model.alpha().row(0));
        held_out.iter().filter(|&&[i, j, k]| distance(i, j) < distance(i, k)).count() as f64
            / 5000.0
    });
    println!("held-out triplets in order: {with} with the term, {without} without");
    assert!(
        with >= 0.9
            && without < 0.8
            && fit.terms.triplet.is_some()
            && fit.train_decision_gap.unwrap() < 0.02
    );
}

#[test]
fn a_fit_in_a_metrics_space_carries_the_metric() {
    let scratch = Scratch::new();
    scratch
        .ok("fit metric rows.csv --labels hired --ignore id,team --rank 2 --cost 1 -o metric.json");
    let fit = "fit lfr rows.csv --sensitive team --target hired --prototypes 3 --ridge 0.1";
    let report = scratch.json(&format!("{fit} --metric metric.json --holdout 0.25 -o m.json"));
    assert!(report["feature_count"] == 2 && number(&report["train_accuracy"]) > 0.7);
    // The metric was fitted on the held-out rows too.
    assert!(report["test"]["certificate"].is_null());

    let z = numbers(&scratch.json("transform metric.json rows.csv")["data"][0]);
    let under_metric =
        scratch.json("audit m.json rows.csv --metric metric.json")["consistency"].clone();
    assert_ne!(under_metric, scratch.json("audit m.json rows.csv")["consistency"]);
    std::fs::remove_file(scratch.path("metric.json")).unwrap();
    let model = scratch.json("inspect m.json");
    assert_eq!(numbers(&model["alpha"]), [1.0, 1.0]);
    let weights: Vec<f64> = numbers(&model["prototypes"])
        .chunks(2)
        .map(|v| (-(v[0] - z[0]).powi(2) - (v[1] - z[1]).powi(2)).exp())
        .collect();
    let first = number(&scratch.json("transform m.json rows.csv --as memberships")["data"][0]);
    assert!((first - weights[0] / weights.iter().sum::<f64>()).abs() < 1e-12);
}

#[test]
fn a_metric_that_reads_the_sensitive_column_is_refused() {
    let scratch = Scratch::new();
    scratch.ok("fit metric rows.csv --labels hired --ignore id -o metric.json");
    scratch.refuses(
        "fit lfr rows.csv --sensitive team --metric metric.json -o m.json",
        2,
        "--ignore team",
    );
    scratch.refuses(
        &format!("fit lfr {ROWS} --triplets triplets.csv --id id --alphas fixed -o m.json"),
        2,
        "--alphas shared",
    );
    let held_out = scratch
        .ok(&format!("fit lfr {ROWS} --triplets triplets.csv --id id --holdout 0.3 -o m.json"));
    assert_has(held_out.err, "outside the training rows");
}
