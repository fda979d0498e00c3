//! `fit lfr --max-gap`: the gap as a constraint.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fairmetric::{
    Device, ErrorKind, Fairness, Form, Guidance, LfrParams, Model, RunOptions, Table, TuneParams,
};

use crate::population::{COMMON, People, audit, draw, params};
use crate::support::{GERMAN, ROWS, Scratch, assert_has, number, numbers, skips_gpu};

const ADULT: &str = "@adult-train.csv.gz --target income --ignore fnlwgt --test @adult-test.csv.gz";

/// The accuracy of the best decisions that may read the group and have equal rates: each group's
/// likeliest positives, at the best common rate.
fn best_fair_accuracy(people: &People) -> f64 {
    let sorted = [false, true].map(|group| {
        let own = people.chances.iter().zip(&people.in_b).filter(|row| *row.1 == group);
        let mut chances: Vec<f64> = own.map(|row| *row.0).collect();
        chances.sort_by(|a, b| b.total_cmp(a));
        chances
    });
    let correct = |percent: usize, chances: &Vec<f64>| {
        let (accepted, refused) = chances.split_at(chances.len() * percent / 100);
        accepted.iter().sum::<f64>() + refused.iter().map(|p| 1.0 - p).sum::<f64>()
    };
    let at = |percent| sorted.iter().map(|chances| correct(percent, chances)).sum::<f64>();
    (1..100).map(at).fold(0.0, f64::max) / people.chances.len() as f64
}

#[test]
fn a_code_that_reads_the_group_comes_near_the_known_optimum_and_a_blind_one_behind_it() {
    let (train, fresh) = (draw(12_000, 0, COMMON), draw(40_000, 1, COMMON));
    let base = params().max_gap(0.01).prototypes(2);
    let variants = [base.clone().use_group(true), base.clone(), base.guide(Guidance::None)];
    let [seeing, blind, plain] = variants.map(|params| {
        let fit = params.fit(&train.table).unwrap();
        let saved = Model::from_json(Model::from(fit.model.clone()).to_json()).unwrap();
        assert_eq!(saved, Model::from(fit.model.clone()));
        // The figures are those of the saved model, which may be applied to its own table.
        let (own, new) = (audit(&fit.model, &train.table), audit(&fit.model, &fresh.table));
        assert!(own.code_distance == fit.train_gap && fit.train_gap <= 0.01, "{}", fit.train_gap);
        assert!(new.code_distance <= fit.gap_upper_limit.unwrap());
        new.accuracy.unwrap()
    });
    let best = best_fair_accuracy(&fresh);
    assert!((seeing - best).abs() < 0.01, "{seeing} against {best}");
    assert!(plain + 0.02 < blind && blind < seeing, "{plain}, {blind}, {seeing}");
}

#[test]
fn on_adult_each_criterion_reaches_its_accuracy() {
    let scratch = Scratch::new();
    let fit = |flags: &str| scratch.json(&format!("fit lfr {ADULT} {flags} -o m.json"));
    for (flags, accuracy, key, most) in [
        ("--prototypes 2", 0.846, "/certificate/bound", 0.035),
        ("--prototypes 2 --use-group", 0.849, "/certificate/bound", 0.035),
        ("--fairness opportunity", 0.865, "/equal_opportunity_gap", 0.04),
        ("--fairness odds --prototypes 2", 0.845, "/equalized_odds_gap", 0.05),
    ] {
        let test = &fit(&format!("--sensitive sex --max-gap 0.01 {flags}"))["test"];
        let (got, gap) = (number(&test["accuracy"]), number(test.pointer(key).unwrap()));
        assert!(got >= accuracy && gap <= most, "{flags}: {got} at {gap}");
    }
    let race = fit("--sensitive race --max-gap 0.05");
    assert!(number(&race["train_gap"]) <= 0.05 && number(&race["test"]["accuracy"]) >= 0.83);
}

#[test]
fn twelve_codes_are_rising_grades_that_are_fair_at_any_cut() {
    let scratch = Scratch::new();
    let flags = "--sensitive sex --max-gap 0.02 --prototypes 12 -o m.json";
    let test = &scratch.json(&format!("fit lfr {ADULT} {flags}"))["test"];
    assert!(numbers(&scratch.json("inspect m.json")["prototype_scores"]).is_sorted());
    let [women, men] = ["Female", "Male"].map(|name| numbers(&test["groups"][name]["code_shares"]));
    assert!(
        men.iter().filter(|&&share| share > 0.01).count() >= 9 && number(&test["auc"]) >= 0.878
    );
    for cut in 1..men.len() {
        let [a, b] = [&women, &men].map(|shares| shares[cut..].iter().sum::<f64>());
        assert!(b < 0.1 || a.min(b) / a.max(b) >= 0.85, "{a} and {b} above {cut}");
    }
}

#[test]
fn a_reconstruction_weight_keeps_what_the_target_ignores() {
    let (train, fresh) = (draw(5000, 2, COMMON), draw(5000, 3, COMMON));
    let other = fresh.table.text("other").unwrap();
    // How often a code's commoner value of the other label is right.
    let [without, with] = [0.0, 3.0].map(|weight| {
        let params = params().max_gap(0.05).prototypes(12).reconstruction_weight(weight);
        let codes = params.fit(&train.table).unwrap().model.transform(&fresh.table, Form::Code);
        let mut counts = [[0, 0]; 12];
        for (&code, label) in codes.unwrap().values.iter().zip(&other) {
            counts[code as usize][usize::from(label == "1")] += 1;
        }
        counts.iter().map(|[a, b]| f64::from(*a.max(b))).sum::<f64>() / 5000.0
    });
    assert!(without < 0.56 && with > 0.7, "{without}, {with}");
}

#[test]
fn several_classes_crossed_groups_and_no_target_all_meet_the_gap() {
    let (train, fresh) = (draw(6000, 4, COMMON), draw(6000, 5, COMMON));
    let classes = params().target("grade").multiclass(true).max_gap(0.05);
    let crossed = params().sensitive("other").fairness(Fairness::Odds).max_gap(0.08).prototypes(2);
    for params in [classes, crossed] {
        let fit = params.fit(&train.table).unwrap();
        let new = audit(&fit.model, &fresh.table);
        assert!(fit.train_gap <= fit.params.constrained().unwrap().max_gap.unwrap());
        assert!(new.accuracy.unwrap() > new.majority_accuracy.unwrap() + 0.1, "{:?}", new.accuracy);
    }
    let encoding = fairmetric::Encoding::new().features(["c1", "c2", "c3", "c4"]);
    let params = LfrParams::new().sensitive("group").encoding(encoding).max_gap(0.03);
    let fit = params.fit(&train.table).unwrap();
    assert!(fit.train_gap <= 0.03 && fit.terms.reconstruction.unwrap() < 0.8, "{:?}", fit.terms);
}

#[test]
fn weights_move_the_constraint_to_the_people_that_rows_stand_for() {
    let people = draw(8000, 6, COMMON);
    let weight = |(&in_b, &chance): (&bool, &f64)| if in_b && chance > 0.5 { 9e3 } else { 1e3 };
    let weights: Vec<f64> = people.in_b.iter().zip(&people.chances).map(weight).collect();
    let table = people.table.with_numbers("w", weights).unwrap();
    let fit = params().weight("w").max_gap(0.02).prototypes(2).fit(&table).unwrap();
    let options = fairmetric::AuditOptions::new().probes(false).weight("w");
    assert!(options.audit(&fit.model, &table).unwrap().code_distance <= 0.02);
    assert!(audit(&fit.model, &table).code_distance > 0.1);
}

#[test]
fn a_table_of_counts_is_learned_as_its_people_would_be() {
    let scratch = Scratch::new();
    let mut text = "level,team,hired,people\n".to_owned();
    for (level, team) in (0..10).flat_map(|level| ["a", "b"].map(|team| (level, team))) {
        let hired = 50 + 100 * level;
        text += &format!("{level},{team},yes,{hired}\n{level},{team},no,{}\n", 1000 - hired);
    }
    scratch.write("counts.csv", text);
    let roles = "--sensitive team --target hired --weight people";
    let fit = scratch.json(&format!("fit lfr counts.csv {roles} --max-gap 0.01 -o m.json"));
    assert!((number(&fit["train_accuracy"]) - 0.75).abs() < 1e-9, "{fit}");
    assert!(number(&fit["gap_upper_limit"]) < 0.03, "{fit}");
}

#[test]
fn the_true_gap_is_rarely_above_the_upper_limit_and_small_tables_are_warned() {
    let everyone = draw(30_000, 99, COMMON).table;
    let mut exceeded = [0, 0];
    for seed in 0..20 {
        let table = draw(1000, 100 + seed, COMMON).table;
        let search = TuneParams::new(params().run(RunOptions::new().max_iter(100)));
        let search = search.parity_weight([0.5, 2.0]).decision_weight([0.5]).max_gap(0.02);
        let fits = [params().max_gap(0.02).fit(&table).ok(), search.fit(&table).unwrap().fit];
        for (index, fit) in fits.iter().enumerate().filter_map(|(i, fit)| Some((i, fit.as_ref()?)))
        {
            let truth = audit(&fit.model, &everyone);
            let (gap, limit) =
                ([truth.code_distance, truth.decision_gap.unwrap()], fit.gap_upper_limit.unwrap());
            exceeded[index] += usize::from(gap[index] > limit);
            assert!(limit < 0.3, "{limit} says nothing");
            assert_has(fit.notices.warnings().concat(), "rows like these would");
        }
        assert!(fits[0].is_some(), "seed {seed}");
    }
    assert!(exceeded.iter().all(|&count| count <= 2), "{exceeded:?}");
}

#[test]
fn copies_of_rows_neither_leak_across_folds_nor_narrow_the_limit() {
    let (people, everyone) = (draw(1000, 10, COMMON).table, draw(30_000, 99, COMMON).table);
    let tripled =
        ["c1", "c2", "c3", "c4", "group", "y"].map(|name| (name, people.text(name).unwrap()));
    let scratch = Scratch::new();
    let line = |row: usize| {
        tripled.each_ref().map(|column| column.1[row % 1000].as_str()).join(",") + "\n"
    };
    scratch.write(
        "t.csv",
        "c1,c2,c3,c4,group,y\n".to_owned() + &String::from_iter((0..3000).map(line)),
    );
    let tripled = Table::read(scratch.path("t.csv"), &fairmetric::ReadOptions::new()).unwrap();
    let [once, thrice] =
        [people, tripled].map(|t| params().max_gap(0.02).prototypes(2).fit(&t).unwrap());
    assert_has(thrice.notices.warnings().concat(), "the 3000 count as 1000");
    assert!(!once.notices.warnings().concat().contains("duplicates"));
    let new = audit(&thrice.model, &everyone);
    let [single, limit] = [&once, &thrice].map(|fit| fit.gap_upper_limit.unwrap());
    // Counted as 3,000 rows, the allowance would be √3 times as small.
    assert!(
        limit > 0.7 * single && limit > new.code_distance,
        "{limit}, {single}, {}",
        new.code_distance
    );
    assert!((thrice.out_of_fold_accuracy.unwrap() - new.accuracy.unwrap()).abs() < 0.04);
}

#[test]
fn the_file_is_the_same_at_any_number_of_threads() {
    let table = draw(5000, 7, COMMON).table;
    let [one, three] = [1, 3].map(|threads| {
        let params = params().max_gap(0.02).reconstruction_weight(0.2);
        Model::from(params.run(RunOptions::new().threads(threads)).fit(&table).unwrap().model)
            .to_json()
    });
    assert!(one == three && one.contains("\"requires\": [\n    \"guide\""));
}

#[test]
fn the_gpu_and_the_reference_find_as_good_a_code_as_the_cpu() {
    let table = draw(2000, 8, COMMON).table;
    let on = |device: Device| {
        let run = RunOptions::new().device(device).max_iter(60);
        let fit = params().max_gap(0.03).prototypes(2).run(run).fit(&table).unwrap();
        assert!(fit.device.backend == device && fit.train_gap <= 0.03);
        fit.train_accuracy.unwrap()
    };
    let cpu = on(Device::Cpu);
    for device in [Device::Reference, Device::Gpu].into_iter().take(if skips_gpu() { 1 } else { 2 })
    {
        assert!((on(device) - cpu).abs() < 0.01, "{device}");
    }
}

#[test]
fn a_stop_at_any_stage_gives_no_model() {
    let table: Table = draw(2000, 9, COMMON).table;
    for fraction in [0.0, 0.7] {
        let stop = Arc::new(AtomicBool::new(false));
        let run = RunOptions::new().stop_flag(stop.clone());
        let run =
            run.on_progress(move |now| stop.store(now.fraction >= fraction, Ordering::SeqCst));
        let error = params().max_gap(0.02).run(run).fit(&table).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Interrupted);
    }
}

#[test]
fn a_miss_exits_3_and_leaves_the_output_alone() {
    let scratch = Scratch::new();
    // The one feature all but gives the group away, so any two codes differ between the groups.
    let row =
        |row: usize| format!("{},{},{}\n", row % 2, (row + usize::from(row < 20)) % 2, row % 2);
    scratch.write("t.csv", "x,team,y\n".to_owned() + &String::from_iter((0..400).map(row)));
    scratch.write("m.json", "the old model");
    let command = "fit lfr t.csv --sensitive team --target y --max-gap 0.05 -o m.json";
    scratch.refuses(command, 3, "no model was saved");
    let hurried = format!("fit lfr {GERMAN} --max-gap 0.001 --max-iter 1 -o m.json");
    scratch.refuses(&hurried, 3, "raise --max-iter");
    let no_one =
        format!("fit lfr {GERMAN} --max-gap 0.1 --min-ratio 0.8 --threshold 0.99 -o m.json");
    scratch.refuses(&no_one, 3, "gives no one the positive decision");
    assert_eq!(scratch.read("m.json"), "the old model");
}

#[test]
fn a_model_that_reads_the_group_says_so_everywhere_and_needs_it() {
    let scratch = Scratch::new();
    scratch.write("blind.csv", scratch.read("rows.csv").replacen("team", "other", 1));
    for guide in ["trees", "none"] {
        let fit = format!("fit lfr {ROWS} --max-gap 0.2 --guide {guide} -o m.json");
        assert!(!scratch.ok(&fit).out.contains("forbid"));
        scratch.ok("predict m.json blind.csv");
        assert_has(scratch.ok(&format!("{fit} --use-group")).out, "some laws forbid");
        assert_has(scratch.ok("inspect m.json").out, "some laws forbid");
        scratch.ok("audit m.json rows.csv --html r.html");
        assert_has(scratch.read("r.html"), "Some laws forbid");
        scratch.refuses("predict m.json blind.csv", 1, "read the group");
    }
}

#[test]
fn settings_that_do_not_go_with_a_constraint_are_refused() {
    let scratch = Scratch::new();
    for (flags, code, cause) in [
        ("--max-gap 2", 2, "from 0 to 1"),
        ("--max-gap 0.1 --mode soft", 2, "gives a code"),
        ("--max-gap 0.1 --parity-weight 1", 2, "takes no --parity-weight"),
        ("--max-gap 0.1 --alphas per-group", 2, "--use-group"),
        ("--max-gap 0.1 --restarts 3", 2, "--guide none"),
        ("--max-gap 0.1 --prediction-weight 0", 2, "nothing to keep"),
        ("--max-gap 0.1 --prototypes 65", 1, "limit of 64"),
        (
            "--max-gap 0.1 --sensitive purpose --sensitive savings --sensitive job",
            1,
            "limit of 128",
        ),
        ("--max-gap 0.1 --min-ratio 80", 2, "between 0 and 1"),
        ("--min-ratio 0.8 --mode soft", 2, "--min-ratio"),
        ("--guide none --mode soft", 2, "--guide"),
        ("--confidence 0.95 --mode soft", 2, "--confidence"),
        ("--confidence 95", 2, "from 0.5 to below 1"),
    ] {
        scratch.refuses(&format!("fit lfr {GERMAN} {flags} -o m.json"), code, cause);
    }
}
