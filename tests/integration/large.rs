//! Fits that start on samples, against those that do not and against counts of their own outputs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use fairmetric::{
    Form, LfrFit, MetricKind, MetricParams, RunOptions, Sampling, StopReason, Table, Triplets,
    TuneParams,
};
use rand::RngExt;

use crate::population::{COMMON, People, audit, draw, params};
use crate::support::{points, random};

const ROWS: usize = 600_000;

/// In `team`, a row in 500 is in a third group, of people with a high `c4`.
static PEOPLE: LazyLock<(People, Vec<usize>)> = LazyLock::new(|| {
    let mut people = draw(ROWS, 0, COMMON);
    let is_high = people.table.text("other").unwrap().into_iter().map(|cell| cell == "1");
    let team = |(row, is_high): (usize, bool)| match row % 250 {
        0 if is_high => 2,
        _ => usize::from(people.in_b[row]),
    };
    let teams: Vec<usize> = is_high.enumerate().map(team).collect();
    people.table = people.table.with_numbers("team", teams.iter().map(|&t| t as f64)).unwrap();
    (people, teams)
});

fn weighted() -> fairmetric::LfrParams {
    params().mode(fairmetric::Mode::Soft)
}

fn off() -> RunOptions {
    RunOptions::new().sample(Sampling::Off)
}

/// Each group's share of the rows that have something.
fn rates(groups: &[usize], has: impl Fn(usize) -> bool) -> Vec<f64> {
    let mut counts = vec![[0.0; 2]; groups.iter().max().unwrap() + 1];
    (0..groups.len()).for_each(|row| counts[groups[row]][usize::from(has(row))] += 1.0);
    counts.into_iter().map(|[no, yes]| yes / (no + yes)).collect()
}

#[test]
fn a_sampled_fit_is_as_good_as_a_full_one_and_reports_on_all_rows() {
    let (people, _) = &*PEOPLE;
    let fit = |run: RunOptions| weighted().prototypes(6).run(run.max_iter(200)).fit(&people.table);
    let [sampled, full] = [RunOptions::new(), off()].map(|run| fit(run).unwrap());
    assert_eq!(full.row_passes, full.evaluations as f64);
    assert!(sampled.row_passes < 0.4 * full.row_passes, "{}", sampled.row_passes);
    assert!(sampled.objective < 1.005 * full.objective, "{} {}", sampled.objective, full.objective);

    let decisions = sampled.model.predict(&people.table).unwrap().decisions;
    let groups: Vec<usize> = people.in_b.iter().map(|&b| b.into()).collect();
    let rates = rates(&groups, |row| decisions[row]);
    assert!((sampled.train_decision_gap.unwrap() - (rates[0] - rates[1]).abs()).abs() < 1e-12);
    assert_eq!((sampled.rows, &sampled.groups), (ROWS, &full.groups));
    // A fit that takes no step gives the terms of all the rows at that model.
    let again = weighted().init(sampled.model.clone()).run(off().max_iter(0));
    assert!((again.fit(&people.table).unwrap().objective / sampled.objective - 1.0).abs() < 1e-5);
    assert!(audit(&sampled.model, &people.table).certificate.is_none());
    assert_eq!(fit(RunOptions::new().threads(1)).unwrap().model, sampled.model);
}

#[test]
fn a_table_of_adults_size_is_not_sampled() {
    let table = draw(50_000, 1, COMMON).table;
    let fit = |run: RunOptions| weighted().run(run.max_iter(20)).fit(&table).unwrap().model;
    assert_eq!(fit(RunOptions::new()), fit(off()));
}

#[test]
fn a_maximum_gap_and_a_rate_hold_on_all_rows_and_for_a_small_group() {
    let (people, teams) = &*PEOPLE;
    let encoding = fairmetric::Encoding::new().features(["c1", "c2", "c3", "c4"]);
    let params = fairmetric::LfrParams::new().sensitive("team").target("y").encoding(encoding);
    let fit = params.max_gap(0.02).prototypes(4).positive_rate(0.3).fit(&people.table).unwrap();
    let codes = fit.model.transform(&people.table, Form::Code).unwrap().values;
    let shares: Vec<_> =
        (0..4).map(|code| rates(teams, |row| codes[[row, 0]] == code as f64)).collect();
    let distance =
        |(a, b): (usize, usize)| shares.iter().map(|of| (of[a] - of[b]).abs() / 2.0).sum();
    let widest = [(0, 1), (0, 2), (1, 2)].map(distance).into_iter().fold(0.0, f64::max);
    assert!(widest <= 0.02 && (widest - fit.train_gap).abs() < 1e-12, "{widest}");
    assert!((fit.train_positive_rate.unwrap() - 0.3).abs() < 0.01);
    assert!(fit.train_accuracy.unwrap() > 0.72, "{:?}", fit.train_accuracy);
}

#[test]
fn copies_in_a_large_table_are_seen_although_its_sample_parts_them() {
    let few = draw(20_000, 2, COMMON).table;
    let repeat = |table: Table, name: &str| {
        let cells: Vec<f64> = few.text(name).unwrap().iter().map(|x| x.parse().unwrap()).collect();
        table.with_numbers(name, cells.repeat(15)).unwrap()
    };
    let table = few.column_names().into_iter().fold(Table::new(), repeat);
    let plain = params().max_gap(0.05).guide(fairmetric::Guidance::None).prototypes(2);
    let fit = plain.run(RunOptions::new().max_iter(60)).fit(&table).unwrap();
    assert!(
        fit.notices.warnings().concat().contains("300000 count as 20000"),
        "{:?}",
        fit.notices.warnings()
    );
}

#[test]
fn a_fit_that_is_stopped_on_a_sample_resumes_and_a_search_samples_too() {
    let (table, stop) = (&PEOPLE.0.table, Arc::new(AtomicBool::new(false)));
    let run = || RunOptions::new().max_iter(60);
    let stopping = run().stop_flag(stop.clone());
    let stopping = stopping.on_progress(move |at| stop.store(at.fraction > 0.3, Ordering::Relaxed));
    let stopped = weighted().run(stopping).fit(table).unwrap();
    assert!(stopped.stop_reason == StopReason::Interrupted && stopped.row_passes < 4.0);
    let resumed = weighted().init(stopped.model).run(run()).fit(table).unwrap();
    assert_eq!(stopped.iterations + resumed.iterations, 60);

    let tuned = TuneParams::new(weighted().run(run())).prototypes([3, 4]).max_gap(0.1).fit(table);
    let refit: LfrFit = tuned.unwrap().fit.unwrap();
    assert!(refit.train_gap <= 0.1 && refit.row_passes < 0.5 * refit.evaluations as f64);
}

#[test]
fn samples_start_a_metric_near_an_optimum_that_is_proved_on_all_triplets() {
    let (x, mut random) = (points(3000, 4, 3), random(4));
    let distance = |a: usize, b: usize| {
        (x[[a, 0]] - x[[b, 0]] + x[[a, 1]] - x[[b, 1]]).powi(2) + (x[[a, 2]] - x[[b, 2]]).powi(2)
    };
    let answer = |_| {
        let [a, b, c] = [0; 3].map(|_| random.random_range(0..3000));
        let lead = distance(a, c) - distance(a, b) + random.random_range(-2.0..2.0);
        if lead > 0.0 { [a, b, c] } else { [a, c, b] }
    };
    let triplets = Triplets::from_rows((0..1_100_000).map(answer)).unwrap();
    let (table, params) =
        (Table::from_array(x.view()).unwrap(), MetricParams::new().triplets(triplets).cost(1.0));
    for kind in [MetricKind::Diagonal, MetricKind::Full] {
        let fit = |run: RunOptions| params.clone().kind(kind).run(run).fit(&table).unwrap();
        let (sampled, full) = (fit(RunOptions::new().tol(1e-3)), fit(off().tol(1e-3)));
        assert!(sampled.converged && sampled.row_passes > sampled.passes as f64);
        assert_eq!(full.row_passes, full.passes as f64);
        assert!(sampled.objective * (1.0 - sampled.duality_gap.unwrap()) <= full.objective);
        let early = fit(RunOptions::new().max_iter(3));
        assert!(early.objective < 1.01 * full.objective && early.row_passes < 6.1);
    }
}
