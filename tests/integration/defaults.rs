//! `fit lfr` with no flag but the columns' roles, and what it promises of new rows.

use fairmetric::{ErrorKind, Form, Guidance, LfrParams, Mode, Model, Table};
use rand::RngExt;

use crate::cases::cases;
use crate::population::{COMMON, audit, draw, params};
use crate::support::{GERMAN, ROWS, Scratch, assert_has, number, points, random};

#[test]
fn on_adult_the_default_is_accurate_hides_sex_and_names_the_column_that_infers_it() {
    let scratch = Scratch::new();
    let roles = "--sensitive sex --target income --ignore fnlwgt";
    let summary = scratch.ok(&format!("fit lfr @adult-train.csv.gz {roles} -o m.json")).out;
    assert_has(summary.lines().next().unwrap(), "95% confidence");
    let audit = scratch.json("audit m.json @adult-test.csv.gz --html r.html");
    assert!(number(&audit["accuracy"]) >= 0.846 && number(&audit["code_distance"]) <= 0.02);
    assert!(number(&audit["leakage"]["code"]["nonlinear"]) <= 0.52);
    assert!(scratch.ok("transform m.json @adult-test.csv.gz").out.starts_with("code\n"));

    assert_has(&audit["group_proxies"], "relationship");
    assert!(!audit["group_proxies"].to_string().contains("education"));
    assert!(number(&audit["decision_importances"]["relationship"]) > 0.05);
    assert_has(scratch.read("r.html"), "mainly infers the group");
    assert!(!scratch.read("r.html").contains("verdict clear"));
}

#[test]
fn each_setting_of_the_weighted_model_selects_it_and_no_other_does() {
    let scratch = Scratch::new();
    let is_guided = |flags: &str| {
        scratch.ok(&format!("fit lfr {ROWS} {flags} -o m.json"));
        assert!(scratch.ok("transform m.json rows.csv").out.starts_with("code\n"), "{flags}");
        scratch.read("m.json").contains("\"folds\"")
    };
    let weighted = "--mode=soft --mode=code --parity-weight=1 --decision-weight=0 --ridge=1 \
        --prediction-weight=2 --reconstruction-weight=1 --alphas=shared --distance=squared \
        --loss-scale=mean --restarts=2";
    weighted.split(' ').for_each(|flag| assert!(!is_guided(flag), "{flag}"));
    assert!(!is_guided("--triplets triplets.csv --id id"));
    for flags in ["", "--prototypes 3", "--bins 2", "--positive-rate 0.4", "--fairness odds"] {
        assert!(is_guided(flags), "{flags}");
    }
}

#[test]
fn a_fit_without_groups_must_say_that_it_has_none() {
    let (table, params) = (draw(200, 0, COMMON).table, LfrParams::new().target("y"));
    assert_eq!(params.fit(&table).unwrap_err().kind(), ErrorKind::Usage);
    assert!(params.without_groups().fit(&table).unwrap().train_accuracy > Some(0.7));
}

#[test]
fn the_default_always_gives_a_model_and_its_limit_holds() {
    let everyone = draw(30_000, 99, COMMON).table;
    let is_exceeded = |&seed: &u64| {
        let rows = [40, 300, 1000][seed as usize % 3];
        let fit = params().fit(&draw(rows, seed, COMMON).table).unwrap();
        let limit = fit.gap_upper_limit.unwrap();
        assert!(rows < 1000 || limit < 0.12, "{limit}");
        audit(&fit.model, &everyone).code_distance > limit
    };
    assert!((0..30).filter(is_exceeded).count() <= 3);
}

/// Ten kinds of row, of which four are of one sex.
fn coarse(rows: usize, seed: u64) -> Table {
    let mut random = random(seed);
    let mut row = |_| {
        let is_man = random.random_bool(0.5);
        let job =
            if random.random_bool(0.5) { is_man.into() } else { random.random_range(2..5_u8) };
        let is_high = random.random_bool(if is_man { 0.6 } else { 0.5 });
        let fails =
            random.random_bool(if is_high { 0.15 } else { 0.45 } - 0.06 * f64::from(is_man));
        [is_man.into(), job, is_high.into(), fails.into()].map(|cell: u8| format!("v{cell}"))
    };
    let rows = Vec::from_iter((0..rows).map(&mut row));
    let add = |table: Table, (name, at): (&str, usize)| {
        table.with_text(name, rows.iter().map(|row| &row[at])).unwrap()
    };
    ["sex", "job", "band", "y"].into_iter().zip(0..).fold(Table::new(), add)
}

#[test]
fn a_table_of_few_kinds_of_row_is_evened_out_without_the_guide_if_need_be() {
    let (everyone, params) = (coarse(40_000, 99), LfrParams::new().sensitive("sex").target("y"));
    let mut plain = 0;
    for seed in 0..8 {
        let fit = params.fit(&coarse(5000, seed)).unwrap();
        let gap = audit(&fit.model, &everyone).code_distance;
        assert!(gap < 0.05 && gap <= fit.gap_upper_limit.unwrap(), "{seed}: {gap}");
        plain += usize::from(fit.params.constrained().unwrap().guide == Guidance::None);
    }
    assert!(plain > 0, "no table needed it");
}

/// From whether the row is a man's, its first column and a normal draw.
type Label = fn(bool, f64, f64) -> bool;

fn sex_of(row: usize) -> &'static str {
    ["f", "m"][row % 2]
}

/// Normal columns, of which the first is higher for men by `shift`.
fn shifted(rows: usize, seed: u64, columns: usize, shift: f64, label: Label) -> Table {
    let (mut x, luck) = (points(rows, columns, seed), points(rows, 1, !seed));
    let is_man = |row: usize| sex_of(row) == "m";
    (0..rows).for_each(|row| x[[row, 0]] += shift * f64::from(is_man(row)));
    let labels = (0..rows).map(|row| u8::from(label(is_man(row), x[[row, 0]], luck[[row, 0]])));
    let table = Table::from_array(&x).unwrap().with_labels(labels).unwrap();
    table.with_groups((0..rows).map(sex_of)).unwrap()
}

#[test]
fn labels_that_the_trees_are_sure_of_still_give_a_useful_code() {
    let draw = |rows, seed| {
        let table = shifted(rows, seed, 2, 1.0, |_, skill, luck| skill + 0.3 * luck > 0.5);
        table.with_text("proxy", (0..rows).map(sex_of)).unwrap()
    };
    let (everyone, mut plain) = (draw(10_000, 99), 0);
    for seed in 0..20 {
        let fit = LfrParams::new().fit(&draw(600, seed)).unwrap();
        let accuracy = audit(&fit.model, &everyone).accuracy;
        assert!(accuracy > Some(0.65), "{seed}: {accuracy:?}");
        plain += usize::from(fit.params.constrained().unwrap().guide == Guidance::None);
    }
    assert!(plain > 0, "no table needed it");
}

#[test]
fn where_the_label_is_all_but_the_group_no_code_has_a_gap_without_a_use() {
    let draw = |rows, seed| shifted(rows, seed, 11, 3.0, |is_man, _, luck| is_man != (luck > 1.9));
    let (everyone, mut exceeded) = (draw(20_000, 99), 0);
    for seed in 0..20 {
        let table = draw(1000, seed);
        let fit = LfrParams::new().fit(&table).unwrap();
        assert_has(format!("{:?}", fit.notices.warnings()), "the label is all but the group");
        let saved = Model::from_json(Model::from(fit.model).to_json()).unwrap().into_lfr().unwrap();
        assert_eq!(audit(&saved, &everyone).code_distance, 0.0);

        // A code that was asked for by its size stays, with a limit that allows for the noise.
        let fit = LfrParams::new().max_gap(0.02).prototypes(2).fit(&table).unwrap();
        assert_has(format!("{:?}", fit.notices.warnings()), "no better than chance");
        exceeded +=
            usize::from(audit(&fit.model, &everyone).code_distance > fit.gap_upper_limit.unwrap());
    }
    assert!(exceeded <= 3);
}

#[test]
fn a_weak_signal_keeps_its_codes() {
    let draw = |rows, seed| shifted(rows, seed, 11, 0.5, |_, skill, luck| 0.2 * skill + luck > 0.0);
    let mut chance = 0;
    for seed in 0..10 {
        let fit = LfrParams::new().fit(&draw(1000, seed)).unwrap();
        chance +=
            usize::from(format!("{:?}", fit.notices.warnings()).contains("no better than chance"));
        assert!(audit(&fit.model, &draw(1000, 99)).code_distance > 0.0, "{seed} has one code");
    }
    assert!(chance >= 3, "only {chance} look like chance");
}

#[test]
fn a_maximum_gap_is_aimed_at_for_new_rows_with_as_many_codes_as_stay_even() {
    let everyone = draw(30_000, 99, COMMON).table;
    let fit = |rows, seed, gap| params().max_gap(gap).fit(&draw(rows, seed, COMMON).table).unwrap();
    let truth = |seed| audit(&fit(1000, seed, 0.02).model, &everyone).code_distance;
    let mean = (0..20).map(truth).sum::<f64>() / 20.0;
    assert!(mean <= 0.04, "{mean}");
    assert_eq!([0.02, 0.2].map(|gap| fit(1000, 0, gap).params.prototypes), [2, 4]);
}

#[test]
fn a_confidence_is_met_or_a_gap_is_named_that_can_be_had() {
    let scratch = Scratch::new();
    let fit = format!("fit lfr {GERMAN} --confidence 0.95 -o m.json --max-gap");
    let refused = scratch.run(&format!("{fit} 0.01")).ends(3).err;
    assert!(!scratch.path("m.json").exists());
    let least = refused.split_once("the fit came is --max-gap ").unwrap().1;
    let least: f64 = least[..6].trim_end_matches(['.', ' ', '\n']).parse().unwrap();
    assert!(number(&scratch.json(&format!("{fit} {least}"))["gap_upper_limit"]) <= least);

    let everyone = draw(30_000, 99, COMMON).table;
    let promised = params().max_gap(0.12).confidence(0.95);
    let saved = (0..12).filter_map(|seed| promised.fit(&draw(1000, seed, COMMON).table).ok());
    let gaps = Vec::from_iter(saved.map(|fit| audit(&fit.model, &everyone).code_distance));
    assert!(gaps.len() >= 10 && gaps.iter().filter(|&&gap| gap > 0.12).count() <= 1, "{gaps:?}");
}

#[test]
fn several_classes_are_tested_without_a_mode() {
    let scratch = Scratch::new();
    let roles = "--sensitive age>25 --target housing --multiclass --max-gap 0.2";
    for test in ["--test @german.csv", "--holdout 0.3"] {
        let fit = scratch.json(&format!("fit lfr @german.csv {roles} {test} -o m.json"));
        assert!(number(&fit["test"]["accuracy"]) > 0.6);
    }
}

#[test]
fn a_collapse_exits_3_with_the_weight_to_raise() {
    let scratch = Scratch::new();
    let fit = "fit lfr @german.csv --sensitive age>25 -o m.json";
    scratch.refuses(&format!("{fit} --mode soft"), 3, "raise --reconstruction-weight");
    assert!(!scratch.path("m.json").exists());
    for flags in ["", "--reconstruction-weight 1"] {
        let report = scratch.json(&format!("{fit} {flags}"));
        assert!(number(&report["terms"]["reconstruction"]) < 0.99, "{flags}");
    }
}

#[test]
fn a_miss_keeps_its_warnings() {
    let scratch = Scratch::new();
    let row =
        |row: usize| format!("{},{},{}\n", (row + usize::from(row == 7)) % 2, row % 2, row % 2);
    scratch.write("t.csv", "x,team,y\n".to_owned() + &String::from_iter((0..400).map(row)));
    let fit = "fit lfr t.csv --sensitive team --target y --max-gap 0.05 -o m.json";
    scratch.refuses(fit, 3, "`x` all but repeats the groups");
}

#[test]
fn a_rare_category_is_pooled_and_its_name_is_not_stored() {
    let scratch = cases();
    let lfr = "lfr --sensitive sex --target hired";
    for job in [lfr, &format!("{lfr} --mode soft"), "metric --labels hired"] {
        scratch.ok(&format!("fit {job} rare-value.csv -o m.json"));
        let model = scratch.read("m.json");
        assert!(model.contains("west") && !model.contains("Invented Row"), "{job}");
        assert!(!scratch.ok("transform m.json rare-value.csv").err.contains("warning"), "{job}");
    }
    scratch.ok(&format!("fit {lfr} rare-value.csv --min-category-rows 1 -o m.json"));
    assert_has(scratch.read("m.json"), "Invented Row");
}

#[test]
fn a_fit_has_one_set_of_figures_and_names_the_groups_that_they_leave_out() {
    let scratch = cases();
    let fit = "fit lfr stray-group.csv --sensitive sex --target hired --max-gap 0.1 \
               --min-ratio 0.8 -o m.json";
    let (report, summary) = (scratch.json(fit), scratch.ok(fit).out);
    assert!(
        report["unmeasured_groups"][0] == "X" && number(&report["train_disparate_impact"]) >= 0.8
    );
    assert_eq!(report["train_gap"], report["train_code_distance"]);
    let figures = summary.lines().find(|line| line.trim().starts_with("training")).unwrap();
    for key in ["train_gap", "train_disparate_impact"] {
        assert_has(figures, &format!("{:.4}", number(&report[key])));
    }
    assert_has(&summary, "with too few rows to measure: X");
    assert_has(summary.lines().next().unwrap(), "leaving out X");
    // No promise can be made for such a group.
    let promise = "fit lfr stray-group.csv --sensitive sex --target hired --max-gap 0.5 \
                   --confidence 0.9 -o p.json";
    scratch.refuses(promise, 3, "too small to measure: `X`");
}

#[test]
fn importances_are_the_share_of_decisions_that_a_shuffle_changes() {
    let (train, test) = (draw(3000, 1, COMMON).table, draw(6000, 2, COMMON).table);
    let variants = [
        params(),
        params().use_group(true),
        params().guide(Guidance::None),
        params().max_gap(0.1).reconstruction_weight(0.5),
        params().mode(Mode::Soft),
    ];
    for params in variants {
        let model = params.fit(&train).unwrap().model;
        let before = model.predict(&test).unwrap().decisions;
        let audit = fairmetric::AuditOptions::new().audit(&model, &test).unwrap();
        assert!(
            audit.decision_importances.len() >= 4 && model.transform(&test, Form::Code).is_ok()
        );
        for (column, share) in &audit.decision_importances {
            // The rows are independent, so a rotation is a shuffle.
            let shuffled = |table: fairmetric::Table, name: &str| {
                let mut cells = test.text(name).unwrap();
                cells.rotate_left(usize::from(name == column));
                table.with_text(name, cells).unwrap()
            };
            let table = test.column_names().into_iter().fold(fairmetric::Table::new(), shuffled);
            let after = model.predict(&table).unwrap().decisions;
            let changed = before.iter().zip(&after).filter(|(a, b)| a != b).count() as f64 / 6e3;
            assert!((share - changed).abs() < 0.02, "{column}: {share} for {changed}");
        }
        // `c3` says nothing of the label but through the group, and `c2` nothing of the group.
        assert!(!audit.group_proxies.contains(&"c2".into()));
        assert_eq!(audit.group_proxies.contains(&"c3".into()), !model.reads_group());
    }
}

#[test]
fn a_label_that_no_one_wants_is_named_and_both_labels_have_a_ratio() {
    let scratch = Scratch::new();
    scratch.ok(&format!("fit lfr {GERMAN} --positive bad --mode soft -o m.json"));
    let audit = scratch.json("audit m.json @german.csv --html r.html");
    let groups = audit["groups"].as_object().unwrap().values();
    let rates = Vec::from_iter(groups.map(|group| number(&group["positive_rate"])));
    for (label, [a, b]) in
        [("bad", [rates[0], rates[1]]), ("good", [1.0 - rates[0], 1.0 - rates[1]])]
    {
        assert!((number(&audit["ratios"][label]) - a.min(b) / a.max(b)).abs() < 1e-12, "{label}");
    }
    let said = scratch.read("r.html") + &scratch.ok("audit m.json @german.csv").out;
    assert!(said.contains("“bad”") && !said.to_lowercase().contains("accept"));
}
