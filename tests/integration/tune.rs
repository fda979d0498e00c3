//! `tune`: grids, targets, and going on after an interruption.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fairmetric::{Device, LfrParams, Mode, RunOptions, TuneParams};

use crate::support::{GERMAN, ROWS, Scratch, assert_has, dataset, number, skips_gpu};

fn german(run: RunOptions) -> TuneParams {
    TuneParams::new(LfrParams::new().sensitive("age>25").target("credit").mode(Mode::Soft).run(run))
}

#[test]
fn a_grid_of_fifty_runs_in_one_command() {
    let scratch = Scratch::new();
    let weights = "--parity-weight 0.1,0.5,1,5,10 --prediction-weight 0.1,0.5,1,5,10 --reconstruction-weight 0,0.01";
    let report = scratch.json(&format!(
        "tune {GERMAN} {weights} --max-iter 100 --holdout 0.2 --html r.html -o m.json"
    ));
    let candidates = report["candidates"].as_array().unwrap();
    let useful = candidates.iter().filter(|c| {
        c["constant"] == false && number(&c["accuracy"]) > number(&c["majority_accuracy"])
    });
    let chosen = &candidates[number(&report["selected"]) as usize];
    assert_eq!(
        (candidates.len(), number(&chosen["delta"])),
        (50, useful.map(|c| number(&c["delta"])).fold(0.0, f64::max))
    );
    assert_eq!(scratch.json("inspect m.json")["params"], chosen["params"]);
    assert!(
        report["fit"]["rows"] == 800
            && report["test"]["rows"] == 200
            && scratch.read("r.html").contains("<svg")
    );
    assert!(!scratch.path("m.tune-progress.json").exists());
}

#[test]
fn a_candidate_is_the_same_alone_or_in_a_batch_on_each_backend() {
    let table = dataset("german.csv");
    for device in [Device::Cpu, Device::Reference, Device::Gpu]
        .into_iter()
        .filter(|&d| d != Device::Gpu || !skips_gpu())
    {
        let params = german(RunOptions::new().device(device).max_iter(12));
        let batch =
            params.clone().prototypes([3, 5]).parity_weight([0.1, 1.0]).fit(&table).unwrap();
        let alone = params.prototypes([5]).parity_weight([0.1]).fit(&table).unwrap();
        let figures = |c: &fairmetric::Candidate| (c.params, c.delta, c.discrimination, c.accuracy);
        assert_eq!(figures(&batch.candidates[2]), figures(&alone.candidates[0]), "{device}");
    }
}

#[test]
fn the_test_rows_take_no_part() {
    let scratch = Scratch::new();
    scratch.write("test.csv", scratch.read("rows.csv").replace("yes", "no"));
    let [without, with] = ["", "--test test.csv"].map(|test| {
        assert_has(scratch.ok(&format!("tune {ROWS} --ridge 0.1 {test} -o m.json")).out, "chosen");
        scratch.read("m.json")
    });
    assert_eq!(without, with);
}

#[test]
fn a_missed_target_exits_3_with_the_closest_and_saves_nothing() {
    let scratch = Scratch::new();
    let command = format!(
        "tune {GERMAN} --parity-weight 0,0.01 --decision-weight 0 --max-gap 0.001 -o m.json"
    );
    let ran = scratch.run(&command).ends(3);
    assert!(ran.out.contains("closest") && ran.err.contains("no candidate meets --max-gap 0.001"));
    assert!(scratch.run(&format!("{command} --json")).json()["selected"].is_null());
    scratch.refuses(
        &format!("tune {GERMAN} --parity-weight 1 --ridge 1e6 -o m.json"),
        3,
        "one class for everyone",
    );
    assert!(!scratch.path("m.json").exists());
}

#[test]
fn an_interrupted_search_goes_on_without_redoing_finished_candidates() {
    let (scratch, table) = (Scratch::new(), dataset("german.csv"));
    let run = RunOptions::new().max_iter(60);
    let search = |run: RunOptions| {
        german(run).progress_file(scratch.path("progress.json")).fit(&table).unwrap()
    };
    let stop = Arc::new(AtomicBool::new(false));
    let stopping = run
        .clone()
        .stop_flag(stop.clone())
        .on_progress(move |p| stop.store(p.fraction > 0.6, Ordering::SeqCst));
    let first = search(stopping);
    assert!(first.interrupted && first.fit.is_none() && first.candidates.len() == 8);

    let (second, whole) = (search(run.clone()), german(run.clone()).fit(&table).unwrap());
    assert_eq!((second.resumed, whole.resumed), (8, 0));
    assert_eq!(second.fit.unwrap().model, whole.fit.unwrap().model);
    assert_eq!(search(run.seed(1)).resumed, 0);
}
