//! Metrics: proofs of optimality, awkward triplets, labels and the commands.

use fairmetric::ndarray::{Array1, Array2, Axis, concatenate};
use fairmetric::{
    Encoding, MetricFit, MetricKind, MetricParams, RunOptions, Scale, Solver, StopReason, Table,
    Triplets, implied_triplets,
};
use proptest::prelude::*;
use rand::RngExt;
use serde_json::json;

use crate::support::{Scratch, assert_has, dataset, number, numbers, points, random};

const KINDS: [MetricKind; 3] = [MetricKind::Diagonal, MetricKind::LowRank, MetricKind::Full];

/// Triplets under a hidden diagonal metric, with a share of them flipped.
fn answers(x: &Array2<f64>, count: usize, flipped: f64, seed: u64) -> Vec<[usize; 3]> {
    let mut random = random(seed);
    let hidden = x * &Array1::from_shape_simple_fn(x.ncols(), || random.random::<f64>());
    let implied = implied_triplets(hidden.view(), Some(count), seed).unwrap();
    let rows = implied.to_rows(&Table::from_array(x.view()).unwrap()).unwrap();
    rows.into_iter()
        .map(|[i, j, k]| if random.random_bool(flipped) { [i, k, j] } else { [i, j, k] })
        .collect()
}

fn fit(x: &Array2<f64>, triplets: &[[usize; 3]], params: MetricParams) -> MetricFit {
    let params = params.triplets(Triplets::from_rows(triplets.iter().copied()).unwrap());
    params
        .encoding(Encoding::new().scale(Scale::None))
        .fit(&Table::from_array(x.view()).unwrap())
        .unwrap()
}

/// The objective from its definition, by way of the saved matrix.
fn objective(fit: &MetricFit, x: &Array2<f64>, triplets: &[[usize; 3]]) -> f64 {
    let a = fit.model.matrix();
    let distance =
        |i: usize, j: usize| (&x.row(i) - &x.row(j)).dot(&a).dot(&(&x.row(i) - &x.row(j)));
    let hinge: f64 =
        triplets.iter().map(|&[i, j, k]| (1.0 + distance(i, j) - distance(i, k)).max(0.0)).sum();
    let size =
        if fit.model.kind() == MetricKind::LowRank { a.diag().sum() } else { a.pow2().sum() };
    0.5 * size + fit.model.cost() * hinge
}

#[test]
fn newton_certifies_the_whole_grid_within_forty_passes() {
    for (count, features, flipped) in [1000, 10_000, 100_000]
        .into_iter()
        .flat_map(|r| [(r, 10, 0.0), (r, 10, 0.15), (r, 100, 0.0), (r, 100, 0.15)])
    {
        let x = points(1000, features, 0);
        let triplets = answers(&x, count, flipped, 1);
        for cost in [0.01, 1.0, 100.0] {
            let fit = fit(&x, &triplets, MetricParams::new().cost(cost));
            let is_certified = fit.converged && fit.duality_gap.unwrap() <= 1e-4;
            assert!(
                is_certified && fit.passes <= 40,
                "{count} {features} {flipped} {cost}: {} passes",
                fit.passes
            );
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 60,
        rng_seed: proptest::test_runner::RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// No point, however it was found, may lie below what a gap claims.
    #[test]
    fn a_claimed_gap_is_true_and_no_weight_is_negative(
        seed in 0..1000_u64,
        features in 1..6_usize,
        count in 1..150_usize,
        scale in prop::sample::select(vec![0.01, 1.0, 30.0, 1000.0]),
        cost in prop::sample::select(vec![0.01, 1.0, 100.0]),
        kind in prop::sample::select(KINDS.to_vec()),
        solver in prop::sample::select(vec![Solver::Auto, Solver::Lbfgs, Solver::ProjectedGradient]),
        passes in prop::sample::select(vec![3, 30, 1500]),
    ) {
        let x = points(20, features, seed) * scale;
        let triplets = answers(&x, count, 0.1 * (seed % 3) as f64, seed);
        let params = MetricParams::new().kind(kind).cost(cost);
        let found = fit(&x, &triplets, params.clone().run(RunOptions::new().solver(solver).max_iter(passes)));
        let exact = RunOptions::new().device(fairmetric::Device::Reference).tol(1e-7).max_iter(1500);
        let lowest = objective(&fit(&x, &triplets, params.run(exact)), &x, &triplets);
        let (value, gap) = (objective(&found, &x, &triplets), found.duality_gap.unwrap());
        prop_assert!((value / found.objective - 1.0).abs() < 1e-6, "{} {}", value, found.objective);
        prop_assert!(value * (1.0 - gap) <= lowest * (1.0 + 1e-6));
        prop_assert_eq!(found.converged, gap <= 1e-4);
        prop_assert_eq!(found.converged, found.stop_reason == StopReason::Converged);
        prop_assert!(found.model.feature_weights().iter().all(|&weight| weight >= 0.0));
    }
}

#[test]
fn awkward_problems_give_finite_truthful_metrics() {
    let x = points(30, 4, 1);
    let usual = answers(&x, 200, 0.1, 1);
    let sum = (&x.column(0) + &x.column(1)).insert_axis(Axis(1));
    let duplicates = Array2::from_shape_fn((30, 4), |(row, column)| x[[row % 3, column]]);
    let contradictory: Vec<_> =
        usual.iter().flat_map(|&[i, j, k]| [[i, j, k], [i, k, j]]).collect();
    for (name, x, triplets) in [
        ("repeated", x.clone(), vec![usual[0]; 50]),
        ("contradictory", x.clone(), contradictory),
        ("fewer triplets than features", points(30, 12, 2), usual[..3].to_vec()),
        ("identical rows", duplicates, usual.clone()),
        ("a dependent column", concatenate![Axis(1), x, sum], usual.clone()),
        ("large features", &x * 1000.0, usual.clone()),
        (
            "every margin met",
            fairmetric::ndarray::array![[0.0, 0.0], [0.1, 0.0], [90.0, 70.0]],
            vec![[0, 1, 2], [1, 0, 2]],
        ),
    ] {
        for params in KINDS
            .map(|kind| MetricParams::new().kind(kind))
            .into_iter()
            .chain([MetricParams::new().rank(1)])
        {
            let fit = fit(&x, &triplets, params.cost(1.0));
            assert!((objective(&fit, &x, &triplets) / fit.objective - 1.0).abs() < 1e-6, "{name}");
            assert_eq!(fit.converged, fit.duality_gap.is_some_and(|gap| gap <= 1e-4), "{name}");
            assert!(
                fit.converged || fit.duality_gap.is_none() || !fit.notices.warnings().is_empty(),
                "{name}"
            );
            assert_eq!(
                name == "contradictory",
                fit.notices.warnings().concat().contains("one place"),
                "{name}"
            );
            let points = fit.model.transform(&Table::from_array(x.view()).unwrap()).unwrap().values;
            assert!(
                points.ncols() == fit.model.rank() && points.iter().all(|z| z.is_finite()),
                "{name}"
            );
        }
    }
}

#[test]
fn distances_are_those_of_the_matrix() {
    let x = points(12, 3, 0);
    let table = Table::from_array(x.view()).unwrap();
    for kind in KINDS {
        let model = fit(&x, &answers(&x, 100, 0.0, 0), MetricParams::new().kind(kind)).model;
        for ((a, b), distance) in model.squared_distances(&table, &table).unwrap().indexed_iter() {
            let difference = &x.row(a) - &x.row(b);
            assert!((difference.dot(&model.matrix()).dot(&difference) - distance).abs() < 1e-9);
        }
    }
}

#[test]
fn implied_triplets_are_complete_distinct_and_free_of_ties() {
    let line = Array2::from_shape_fn((30, 1), |(row, _)| 0.1 * row as f64);
    let rows = |sample, seed| {
        implied_triplets(line.view(), sample, seed)
            .unwrap()
            .to_rows(&Table::from_array(line.view()).unwrap())
            .unwrap()
    };
    let ties: usize = (0..30).map(|row: usize| row.min(29 - row)).sum();
    assert_eq!(rows(None, 0).len(), 30 * 29 * 28 / 2 - ties);
    for count in [100, 9000] {
        let sample = rows(Some(count), 1);
        assert!(sample.iter().all(|&[i, j, k]| i != j && i.abs_diff(j) < i.abs_diff(k)));
        assert_eq!(sample.iter().collect::<std::collections::HashSet<_>>().len(), count);
        assert!(sample == rows(Some(count), 1) && sample != rows(Some(count), 2));
    }
}

#[test]
fn labels_become_triplets_without_unlabelled_rows_or_self_pairs() {
    let table = |labels: [&str; 9]| {
        Table::new()
            .with_numbers("x", [0.0, 0.0, 1.0, 5.0, 6.0, 7.0, 8.0, 9.0, 3.0])
            .unwrap()
            .with_text("y", labels)
            .unwrap()
    };
    let params = MetricParams::new().labels("y").cost(0.01);
    let fit = params.fit(&table(["a", "a", "a", "b", "b", "b", "b", "alone", ""])).unwrap();
    // Three rows with 2 near and 5 far ones, and four with 3 and 4.
    assert_eq!((fit.triplets, fit.items), (3 * 2 * 5 + 4 * 3 * 4, 8));
    assert_has(fit.notices.messages().concat(), "lack of a label in `y`: 1");
    assert_has(
        params.fit(&table(["a", "b", "c", "d", "e", "f", "g", "h", "i"])).unwrap_err(),
        "different label in every row",
    );
    assert_has(params.fit(&table(["a"; 9])).unwrap_err(), "fewer than two classes");
}

#[test]
fn the_stop_flag_ends_the_search_for_neighbours() {
    let run = RunOptions::new().stop_flag(std::sync::Arc::new(true.into()));
    let error = MetricParams::new().labels("cultivar").run(run).fit(&dataset("wine.csv"));
    assert_eq!(error.unwrap_err().kind(), fairmetric::ErrorKind::Interrupted);
}

#[test]
fn a_full_metric_separates_the_wines_better() {
    let fit = MetricParams::new()
        .labels("cultivar")
        .kind(MetricKind::Full)
        .cost(0.01)
        .fit(&dataset("wine.csv"))
        .unwrap();
    assert!(fit.converged && fit.train_accuracy > 0.995 && fit.euclidean_accuracy.unwrap() < 0.98);
}

#[cfg(target_os = "linux")]
#[test]
fn mining_a_hundred_thousand_rows_fits_in_a_gigabyte() {
    let scratch = Scratch::new();
    let line = |row: usize| format!("{},{},{}\n", row * 7919 % 1009, row * 104_729 % 997, row % 3);
    scratch.write("big.csv", "a,b,y\n".to_owned() + &(0..100_000).map(line).collect::<String>());
    let ran = scratch.shell("ulimit -v 1000000; $F fit metric big.csv --labels y --cost 0.01 --max-iter 2 --device cpu --threads 2 --json -o m.json");
    assert_eq!(ran.ends(0).json()["triplets"], 3_000_000);
}

#[test]
fn a_table_with_ids_is_fitted_inspected_and_audited() {
    let scratch = Scratch::new();
    let report = scratch.json("fit metric rows.csv --triplets triplets.csv --id id --ignore hired --cost 1 --holdout 0.25 -o m.json");
    assert_eq!(
        (&report["triplets"], &report["test_triplets"], &report["converged"]),
        (&json!(44), &json!(16), &json!(true))
    );
    assert!(number(&report["test_accuracy"]) > 0.85 && number(&report["euclidean_accuracy"]) > 0.5);
    let model = scratch.json("inspect m.json");
    let weights = numbers(&model["weights"]);
    assert!(
        model["features"][0] == "age" && weights[1..].iter().all(|&weight| weight < weights[0])
    );
    assert_has(scratch.ok("inspect m.json").out, "Feature weights");
    let audit = scratch.json("audit m.json rows.csv --triplets triplets.csv");
    let expected =
        (44.0 * number(&report["train_accuracy"]) + 16.0 * number(&report["test_accuracy"])) / 60.0;
    assert!(audit["triplets"] == 60 && (number(&audit["accuracy"]) - expected).abs() < 1e-12);
    assert!(scratch.ok("transform m.json rows.csv --keep id").out.starts_with("id,z0,z1,"));
    scratch.refuses("transform m.json", 2, "needs DATA");
    scratch.refuses("predict m.json rows.csv", 2, "use transform");
}

#[test]
fn triplets_alone_embed_their_items() {
    let scratch = Scratch::new();
    let report = scratch.json("fit metric --triplets triplets.csv --rank 2 --cost 1 -o m.json");
    assert!(
        number(&report["train_accuracy"]) > 0.9
            && report["duality_gap"].is_null()
            && report["converged"] == false
    );
    let embedding = scratch.ok("transform m.json").out;
    assert!(embedding.starts_with("item,z0,z1\nr00,") && embedding.lines().count() == 13);
    assert_eq!(
        scratch.json("audit m.json --triplets triplets.csv")["accuracy"],
        report["train_accuracy"]
    );
    let resumed =
        scratch.json("fit metric --triplets triplets.csv --init m.json --max-iter 1 -o next.json");
    assert!(number(&resumed["objective"]) < 1.05 * number(&report["objective"]));
    let odd = scratch.json(
        "fit metric --triplets triplets.csv --triplet-format odd-one-out --holdout 0.5 -o m.json",
    );
    assert_eq!((&odd["triplets"], &odd["test_triplets"]), (&json!(60), &json!(60)));
    scratch.refuses("transform m.json rows.csv", 2, "by name");
}

#[test]
fn limits_and_conflicts_are_named() {
    let scratch = Scratch::new();
    scratch.write(
        "wide.csv",
        (0..400).map(|n| format!("a{n},b{n},c{n}\n")).collect::<String>() + "a0,b1,c2\n",
    );
    for (flags, code, cause) in [
        ("--kind full", 1, "limit of 1024 features"),
        ("--kind diagonal --solver newton", 1, "limit of 512 features"),
        ("--rank 1100", 1, "limit of 1024 dimensions"),
        ("--solver newton", 2, "only for --kind diagonal"),
        ("--kind full --rank 2", 2, "--rank"),
        ("--cost 0", 2, "--cost"),
    ] {
        scratch.refuses(&format!("fit metric --triplets wide.csv {flags} -o m.json"), code, cause);
    }
}
