//! Metrics that choose their own settings, and say truly how good they are.

use fairmetric::ndarray::{Array1, Array2, ArrayView1, Axis};
use fairmetric::{
    Device, MetricFit, MetricLoss, MetricParams, Prior, RunOptions, Table, TripletOptions, Triplets,
};
use rand::RngExt;

use crate::support::{Scratch, assert_has, number, points, random, skips_gpu};

pub fn apart(a: ArrayView1<'_, f64>, b: ArrayView1<'_, f64>) -> f64 {
    (&a - &b).pow2().sum().sqrt()
}

/// Answers about 25 hidden points, whose distances are each misjudged by up to 40%.
fn judged(dimensions: usize, count: usize, seed: u64) -> Triplets {
    let (hidden, mut random) = (points(25, dimensions, 0), random(seed));
    let answer = |_| {
        let [i, j, k] = rand::seq::index::sample_array(&mut random, 25).unwrap();
        let [near, far] = [j, k]
            .map(|other| apart(hidden.row(i), hidden.row(other)) * random.random_range(0.6..1.4));
        if near < far { format!("s{i},s{j},s{k}\n") } else { format!("s{i},s{k},s{j}\n") }
    };
    let text = "anchor,near,far\n".to_owned() + &String::from_iter((0..count).map(answer));
    Triplets::from_reader(std::io::Cursor::new(text), "answers", &TripletOptions::new()).unwrap()
}

fn fit(dimensions: usize, count: usize, params: MetricParams) -> MetricFit {
    let params = params.triplets(judged(dimensions, count, 1));
    params.test_triplets(judged(dimensions, 3000, 2)).fit_items().unwrap()
}

#[test]
fn the_default_finds_a_hidden_rank_where_a_fixed_cost_overfits() {
    let (usual, auto) =
        (fit(2, 300, MetricParams::new().cost(1.0)), fit(2, 300, MetricParams::new()));
    assert_has(usual.notices.warnings().concat(), "looks overfitted");
    assert!(auto.test_accuracy.unwrap() > usual.test_accuracy.unwrap() + 0.04);
    assert!(auto.model.rank() <= 3 && auto.notices.warnings().is_empty());
    assert!((4..=8).contains(&fit(5, 3000, MetricParams::new()).model.rank()));
}

#[test]
fn auto_keeps_what_is_given_and_reports_what_it_chose() {
    let auto = || MetricParams::new().auto(true);
    let trials = fit(2, 300, auto().rank(3).loss(MetricLoss::Hinge)).trials;
    assert!(trials.len() > 2 && trials.iter().all(|t| (t.rank, t.loss) == (3, MetricLoss::Hinge)));
    let MetricFit { trials, model, .. } = fit(2, 300, auto().cost(0.7));
    assert!(trials.len() > 2 && trials.iter().all(|trial| trial.cost == 0.7));
    let chosen = trials.iter().filter(|trial| trial.chosen).map(|trial| (trial.rank, trial.loss));
    assert_eq!(Vec::from_iter(chosen), [(model.rank(), model.loss())]);
    let alone = fit(2, 300, auto().cost(0.7).run(RunOptions::new().threads(1)));
    assert_eq!(alone.model.matrix(), model.matrix());
}

#[test]
fn auto_on_the_gpu_does_as_well_as_on_the_cpu() {
    if skips_gpu() {
        return;
    }
    let [gpu, cpu] = [Device::Gpu, Device::Cpu].map(|device| {
        fit(2, 300, MetricParams::new().auto(true).rank(2).run(RunOptions::new().device(device)))
    });
    assert_eq!(gpu.device.backend, Device::Gpu);
    assert!((gpu.test_accuracy.unwrap() - cpu.test_accuracy.unwrap()).abs() < 0.02);
}

#[test]
fn probabilities_come_true_even_from_an_overfitted_metric() {
    for (count, auto) in [(300, false), (300, true), (4000, true)] {
        let params = if auto { MetricParams::new() } else { MetricParams::new().cost(1.0) };
        let model = fit(2, count, params).model;
        let said = model.predict(None, &judged(2, 5000, 3)).unwrap().probabilities;
        // Each answer is asked both ways round, since `near` is always what happened.
        let mut excess = [0.0; 10];
        for (probability, happened) in said.iter().flat_map(|&p| [(p, 1.0), (1.0 - p, 0.0)]) {
            excess[((10.0 * probability) as usize).min(9)] += (probability - happened) / 10_000.0;
        }
        let error: f64 = excess.iter().map(|bin| bin.abs()).sum();
        assert!(error < if count == 300 { 0.06 } else { 0.02 }, "{count} {auto}: {error}");
    }
}

/// Twenty classes that differ a little in each of 40 columns, as embeddings do.
fn embeddings(rows: usize, seed: u64) -> (Array2<f64>, Vec<usize>, Table) {
    let classes = Vec::from_iter((0..rows).map(|row| row % 20));
    let spread = Array1::linspace(1.0, 0.2, 40);
    let x = (points(rows, 40, seed) + 0.8 * points(20, 40, 9).select(Axis(0), &classes)) * spread;
    let names = classes.iter().map(|class| format!("k{class}"));
    let table = Table::from_array(x.view()).unwrap().with_text("y", names).unwrap();
    (x, classes, table)
}

#[test]
fn the_summary_counts_right_neighbours_and_warns_of_a_worse_metric() {
    let ((x, y, table), (new_x, new_y, new)) = (embeddings(120, 1), embeddings(400, 2));
    let accuracy = |known: &Array2<f64>, asked: &Array2<f64>| {
        let is_right = |&row: &usize| {
            let distance = |other: &usize| apart(known.row(*other), asked.row(row));
            y[(0..120).min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap()] == new_y[row]
        };
        Some((0..400).filter(is_right).count() as f64 / 400.0)
    };
    let params = MetricParams::new().labels("y").test(new.clone());
    let narrow = params.clone().rank(3).cost(0.01).fit(&table).unwrap();
    let [known, asked] = [&table, &new].map(|rows| narrow.model.transform(rows).unwrap().values);
    assert_eq!(narrow.knn_accuracy, accuracy(&known, &asked));
    assert_eq!(narrow.unscaled_knn_accuracy, accuracy(&x, &new_x));
    let spread = x.std_axis(Axis(0), 0.0);
    assert_eq!(narrow.euclidean_knn_accuracy, accuracy(&(&x / &spread), &(&new_x / &spread)));
    assert_has(narrow.notices.warnings().concat(), "worse than the Euclidean distance");

    let drawn = params.clone().prior(Prior::Identity).cost(1e-9).fit(&table).unwrap();
    assert_eq!((drawn.knn_accuracy, drawn.converged), (accuracy(&x, &new_x), true));
    let auto = params.auto(true).fit(&table).unwrap();
    assert!(auto.knn_accuracy > drawn.knn_accuracy, "{auto:?}");
}

#[test]
fn held_out_rows_lead_the_summary() {
    let scratch = Scratch::new();
    let fit = "fit metric @wine.csv --labels cultivar --auto --holdout 0.3 -o m.json";
    let (report, text) = (scratch.json(fit), scratch.ok(fit).out);
    assert!(report["test_rows"] == 53 && number(&report["knn_accuracy"]) > 0.94, "{report}");
    assert!(text.find("This metric").unwrap() < text.find("Objective").unwrap());
    // The flags that it prints give the same model.
    let chosen = text.split_once("and chose ").unwrap().1.lines().next().unwrap();
    let again = scratch.json(&fit.replace("--auto", chosen));
    assert!((number(&again["objective"]) / number(&report["objective"]) - 1.0).abs() < 1e-2);
}

#[test]
fn a_time_limit_never_saves_a_metric_of_zeros() {
    let scratch = Scratch::new();
    for flags in ["@wine.csv --labels cultivar", "@wine.csv --labels cultivar --cost 1"] {
        scratch.refuses(
            &format!("fit metric {flags} --max-time 0.001ms -o m.json"),
            3,
            "--max-time",
        );
        assert!(!scratch.path("m.json").exists());
    }
}

#[test]
fn auto_never_ends_at_the_zero_metric() {
    let scratch = Scratch::new();
    for seed in 0..12 {
        let fit = "fit metric @wine.csv --labels cultivar --auto --kind low-rank --prior none";
        let report = scratch.json(&format!("{fit} --holdout 0.5 --seed {seed} -o m.json"));
        let is_learned = number(&report["penalty"]) > 1e-4 * number(&report["objective"]);
        assert!(is_learned || report["untouched"] == true, "{report}");
    }
}

#[test]
fn a_prior_that_meets_every_margin_is_optimal_and_duplicate_rows_are_no_test() {
    let scratch = Scratch::new();
    let rows = (0..40).map(|row| format!("{},{},{}\n", 1000 * (row % 2) + row, row % 7, row % 2));
    scratch.write("x.csv", "a,b,y\n".to_owned() + &String::from_iter(rows));
    for kind in ["diagonal", "full"] {
        let fit = "fit metric x.csv --labels y --prior identity --cost 0.01 --test x.csv -o m.json";
        let report = scratch.json(&format!("{fit} --kind {kind}"));
        assert!(report["converged"] == true && number(&report["objective"]) < 1e-12, "{report}");
        assert_has(&report["warnings"], "40 of the 40 test rows have a duplicate");
    }
}

#[test]
fn one_answer_or_thirty_give_a_mild_metric_and_the_same_file_twice() {
    let scratch = Scratch::new();
    let answers = scratch.read("triplets.csv");
    for count in [1, 30, 60] {
        scratch.write("t.csv", Vec::from_iter(answers.lines().take(1 + count)).join("\n"));
        for table in ["", "rows.csv --id id --ignore hired"] {
            let [one, other] = ["", "--threads 1"].map(|flag| {
                scratch.ok(&format!("fit metric {table} --triplets t.csv {flag} -o m.json"));
                scratch.read("m.json")
            });
            assert!(one == other, "{count} {table}");
            assert!(
                count == 60 || number(&scratch.json("inspect m.json")["params"]["cost"]) <= 1.0
            );
        }
    }
}

/// Each anchor leans towards its match in a way of its own, which no metric can carry to new anchors.
#[test]
fn answers_that_share_anchors_are_held_out_together_and_the_untouched_distance_can_win() {
    let (anchors, mut random) = (points(60, 40, 0), random(0));
    let matches = &anchors + &(2.2 * points(60, 40, 1));
    let x = fairmetric::ndarray::concatenate![Axis(0), anchors, matches];
    let answer = |at: usize| [at % 60, 60 + at % 60, 60 + (at + random.random_range(1..60)) % 60];
    let params = MetricParams::new().triplets(Triplets::from_rows((0..1800).map(answer)).unwrap());
    let table = Table::from_array(x.view()).unwrap();
    let fixed = params.clone().rank(40).cost(1.0).holdout(0.3).fit(&table).unwrap();
    assert!(fixed.train_accuracy > 0.99 && fixed.test_accuracy < fixed.euclidean_accuracy);
    assert_eq!(fixed.triplets, 42 * 30);

    let chosen = params.holdout(0.3).fit(&table).unwrap();
    assert!(chosen.test_accuracy.unwrap() >= chosen.euclidean_accuracy.unwrap() - 0.005);
    let scratch = Scratch::new();
    let rows = (0..40).map(|row| format!("{},{},{}\n", 1000 * (row % 2) + row, row % 7, row % 2));
    scratch.write("x.csv", "a,b,y\n".to_owned() + &String::from_iter(rows));
    assert_has(scratch.ok("fit metric x.csv --labels y -o m.json").out, "untouched");
}
