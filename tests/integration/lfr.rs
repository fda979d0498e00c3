//! `fit lfr`: its options, its warnings and its refusals.

use serde_json::json;

use crate::support::{GERMAN, ROWS, Scratch, assert_has, number, numbers};

#[test]
fn the_report_has_its_keys_and_the_summary_reads_well() {
    let scratch = Scratch::new();
    let report = scratch.json(&format!("fit lfr {GERMAN} --mode soft --holdout 0.3 -o m.json"));
    assert_eq!(report["groups"], json!({ "age<=25": 133, "age>25": 567 }));
    assert_eq!(
        (&report["device"]["backend"], &report["stop_reason"]),
        (&json!("cpu"), &json!("completed"))
    );
    let weights = [
        ("parity", 0.5),
        ("reconstruction", 0.01),
        ("prediction", 1.0),
        ("decision", 0.5),
        ("ridge", 5.0),
    ];
    let weighted: f64 =
        weights.iter().map(|(term, weight)| weight * number(&report["terms"][term])).sum();
    assert!((weighted - number(&report["objective"])).abs() < 1e-12);
    assert!(
        number(&report["test"]["certificate"]["bound"]) > 0.0
            && number(&report["test"]["consistency"]) > 0.5
    );
    let summary = scratch.ok(&format!("fit lfr {GERMAN} --mode soft --holdout 0.3 -o m.json")).out;
    for part in [
        "age<=25 (133)",
        "`good` as the positive label",
        "completed its schedule",
        "decision gap",
        "test",
    ] {
        assert_has(&summary, part);
    }
}

#[test]
fn the_model_file_is_the_same_at_any_thread_count() {
    let scratch = Scratch::new();
    for job in [
        "fit lfr @adult-test.csv.gz --sensitive race --target income --max-iter 40 --restarts 2",
        "fit lfr @german.csv --sensitive age>25 --target credit",
        "fit metric @adult-test.csv.gz --labels income --features age,education --rank 3 --cost 0.01 --max-iter 20",
        "fit metric @german.csv --labels credit",
    ] {
        let [one, two, five] = [1, 2, 5].map(|threads| {
            scratch.ok(&format!("{job} --threads {threads} -o m.json"));
            scratch.read("m.json")
        });
        assert!(one == two && one == five, "{job}");
    }
}

#[test]
fn every_form_of_the_model_lowers_its_objective_with_both_solvers() {
    let scratch = Scratch::new();
    for form in [
        "--alphas per-group --loss-scale sum --decision-weight 0 --ridge 0",
        "--distance euclidean --alphas fixed --bins 4",
        "--mode code --sensitive region --ridge 0.1 --parity-weight 0.1",
        "--mode soft --prototypes 20 --scale none",
    ] {
        let objective = |flags: &str| {
            number(&scratch.json(&format!("fit lfr {ROWS} {form} {flags} -o m.json"))["objective"])
        };
        let start = objective("--max-iter 0");
        for solver in ["lbfgs", "projected-gradient"] {
            assert!(objective(&format!("--solver {solver}")) < 0.95 * start, "{form} {solver}");
        }
    }
}

#[test]
fn restarts_keep_the_best_and_init_starts_where_a_model_ended() {
    let scratch = Scratch::new();
    let objective =
        |flags: &str| number(&scratch.json(&format!("fit lfr {ROWS} {flags}"))["objective"]);
    let single = objective("--mode code --ridge 0.5 -o one.json");
    assert!(objective("--mode code --ridge 0.5 --restarts 6 -o m.json") <= single);
    assert!((objective("--init one.json --max-iter 0 -o m.json") / single - 1.0).abs() < 1e-9);
    scratch.refuses(
        &format!("fit lfr {ROWS} --init one.json --prototypes 7 -o m.json"),
        2,
        "--init",
    );
    scratch.refuses(
        &format!("fit lfr {ROWS} --init one.json --bins 3 -o m.json"),
        2,
        "other --bins",
    );
    scratch.refuses(&format!("fit lfr {ROWS},age --init one.json -o m.json"), 2, "--ignore");
}

#[test]
fn without_a_target_the_model_represents_and_cannot_predict() {
    let scratch = Scratch::new();
    let report = scratch.json("fit lfr rows.csv --sensitive team --ignore id --reconstruction-weight 1 --ridge 0 -o m.json");
    assert!(report["train_accuracy"].is_null() && report["terms"].get("prediction").is_none());
    assert!(number(&report["terms"]["reconstruction"]) < 0.5);
    assert_eq!(scratch.ok("transform m.json rows.csv").out.lines().count(), 49);
    scratch.refuses("predict m.json rows.csv", 2, "without --target");
}

#[test]
fn a_constant_model_and_a_hurried_one_are_called_out() {
    let scratch = Scratch::new();
    let constant = scratch.ok(&format!("fit lfr {GERMAN} --ridge 1e6 -o m.json")).err;
    assert_has(
        constant,
        "predicts `good` for everyone, so its perfect parity is empty; lower --ridge",
    );
    for (flags, reason, said) in [
        ("--max-iter 7", "max-iter", "ran out of iterations"),
        ("--max-iter 99999999 --max-time 0.001ms", "max-time", "ran out of time"),
    ] {
        let command = format!("fit lfr {GERMAN} --mode soft {flags} -o m.json");
        assert_eq!(scratch.json(&command)["stop_reason"], reason);
        let ran = scratch.ok(&command);
        assert!(ran.out.contains(said) && ran.err.contains(said));
    }
    let hurried = format!("fit lfr {GERMAN} --mode soft --max-iter 7 -o m.json");
    assert_eq!(scratch.json(&hurried)["iterations"], 7);
}

#[test]
fn rows_without_a_role_are_counted_and_small_groups_are_named() {
    let scratch = Scratch::new();
    let rows = scratch.read("rows.csv")
        + "x1,30,40,mill,north,a,\nx2,30,40,mill,north,?,yes\nx3,30,40,mill,east,c,NA\nx4,31,40,mill,east,a,no\n";
    scratch.write("rows.csv", rows);
    let report = scratch.json(&format!("fit lfr {ROWS} --sensitive region -o m.json"));
    assert_has(&report["notices"], "1 row lacks a sensitive value");
    assert_has(&report["notices"], "2 rows of 52 lack a label");
    assert_has(&report["warnings"], "a & east (1)");
    assert_eq!((&report["rows"], report["groups"].as_object().unwrap().len()), (&json!(51), 6));
}

#[test]
fn extreme_and_dead_columns_give_finite_models() {
    let scratch = Scratch::new();
    let line = |row: usize| {
        format!(
            "{},{}e-9,7,,{},{}\n",
            1_000_000_000 + row % 9,
            row % 5,
            row % 2,
            u8::from(row % 9 > 4)
        )
    };
    scratch.write(
        "odd.csv",
        "huge,tiny,constant,empty,g,y\n".to_owned() + &(0..90).map(line).collect::<String>(),
    );
    for scale in ["standard", "none"] {
        let report = scratch
            .json(&format!("fit lfr odd.csv --sensitive g --target y --scale {scale} -o m.json"));
        assert_eq!(report["train_accuracy"], 1.0, "{scale}");
        assert_has(&report["notices"], "constant");
        assert!(
            numbers(&scratch.json("transform m.json odd.csv --as reconstruction")["data"])
                .iter()
                .all(|x| x.is_finite())
        );
    }
}

#[test]
fn bad_requests_name_their_cause_and_leave_the_old_model_alone() {
    let scratch = Scratch::new();
    scratch.write("m.json", "the old model");
    scratch.write("same.csv", "x,g,y\n1,a,0\n2,a,1\n3,a,1\n4,,0\n");
    for (arguments, code, cause) in [
        (format!("{ROWS} --prototypes 1"), 2, "at least 2"),
        (format!("{ROWS} --prototypes 49"), 1, "more than the 48 training rows"),
        (format!("{ROWS} --parity-weight -1"), 2, "--parity-weight"),
        (format!("{ROWS} --ridge nan"), 2, "--ridge"),
        (format!("{ROWS} --holdout 1"), 2, "--holdout"),
        (format!("{ROWS} --solver newton"), 2, "diagonal"),
        (format!("{ROWS} --sensitive hired"), 2, "both"),
        (format!("{ROWS} --test same.csv"), 1, "team"),
        ("same.csv --sensitive g --target y".to_owned(), 1, "one group"),
        ("absent.csv --sensitive g".to_owned(), 1, "absent.csv"),
    ] {
        scratch.refuses(&format!("fit lfr {arguments} -o m.json"), code, cause);
    }
    assert_has(scratch.run("fit lfr rows.csv --sensitive taem -o m.json").err, "`team`");
    assert_eq!(scratch.read("m.json"), "the old model");
}
