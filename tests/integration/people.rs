//! Ids: no feature, and the unit of holdouts, folds, limits and certificates.

use fairmetric::Table;

use crate::cases::cases;
use crate::population::{COMMON, audit, draw, params};
use crate::support::{Scratch, assert_has, number, points};

/// So many people, each in so many rows that differ a little, under a first column of this name.
fn visits(id: &str, people: usize, each: usize) -> String {
    let (table, noise) = (draw(people, 0, COMMON).table, points(people * each, 1, 1));
    let [c1, c2, group, y] = ["c1", "c2", "group", "y"].map(|name| table.text(name).unwrap());
    let line = |row: usize| {
        let at = row % people;
        let c1 = c1[at].parse::<f64>().unwrap() + 0.01 * noise[[row, 0]];
        format!("{},{c1},{},{},{}\n", 7000 + 13 * at, c2[at], group[at], y[at])
    };
    format!("{id},c1,c2,group,y\n") + &String::from_iter((0..people * each).map(line))
}

const ROLES: &str = "t.csv --sensitive group --target y -o m.json";

#[test]
fn a_column_of_ids_is_no_feature_unless_it_is_named() {
    let scratch = Scratch::new();
    let features = |flags: &str| {
        scratch.ok(&format!("fit lfr {ROLES} {flags}"));
        scratch.json("inspect m.json")["features"].to_string()
    };
    scratch.write("t.csv", visits("ID", 300, 1));
    assert_eq!(features(""), r#"["c1","c2"]"#);
    assert_eq!(features("--features ID,c1"), r#"["ID","c1"]"#);
    scratch.write("t.csv", visits("paid", 300, 1));
    assert_has(features(""), "paid");
    scratch.write("t.csv", visits("ID", 100, 3));
    for flag in ["--id ID", "--ignore ID"] {
        scratch.refuses(&format!("fit lfr {ROLES}"), 1, flag);
        assert_eq!(features(flag), r#"["c1","c2"]"#);
    }
}

#[test]
fn a_holdout_and_its_certificate_go_by_person() {
    let scratch = Scratch::new();
    scratch.write("t.csv", visits("who", 500, 4));
    for job in ["fit lfr", "fit lfr --mode code", "tune --mode code --parity-weight 1 --bins 0"] {
        let report = scratch.json(&format!("{job} {ROLES} --id who --holdout 0.3"));
        let test = &report["test"];
        let rows = number(report.pointer("/fit/rows").unwrap_or(&report["rows"]));
        assert_eq!(rows / 4.0 + number(&test["rows"]), 500.0, "{job}");
        assert!(test["certificate"].is_object() && (number(&test["rows"]) - 150.0).abs() < 3.0);
    }
    // The model remembers that rows are not people.
    assert_has(&scratch.json("audit m.json t.csv")["notices"], "are 500 people");
    // One person's other rows are no test.
    scratch.write("later.csv", visits("who", 500, 1).replace("\n7", "\n8") + "7000,0.5,0.5,1,1\n");
    let tested = scratch.json(&format!("fit lfr {ROLES} --id who --test later.csv"));
    assert!(tested["test"]["certificate"].is_null());
}

#[test]
fn the_upper_limit_and_the_folds_go_by_person() {
    let scratch = Scratch::new();
    let everyone = draw(30_000, 99, COMMON).table;
    let [once, often] = [1, 8].map(|each| {
        scratch.write("t.csv", visits("who", 600, each));
        let table = Table::read(scratch.path("t.csv"), &fairmetric::ReadOptions::new()).unwrap();
        let encoding = fairmetric::Encoding::new().features(["c1", "c2"]);
        params().encoding(encoding).id("who").fit(&table).unwrap()
    });
    let truth = audit(
        &often.model.clone(),
        &everyone.with_numbers("who", (0..30_000).map(f64::from)).unwrap(),
    );
    let [single, limit] = [&once, &often].map(|fit| fit.gap_upper_limit.unwrap());
    assert!(limit > 0.8 * single && limit > truth.code_distance, "{limit}, {single}");
    assert!((often.out_of_fold_accuracy.unwrap() - truth.accuracy.unwrap()).abs() < 0.05);
}

#[test]
fn ids_of_people_that_repeat_withhold_the_certificate_until_they_are_named() {
    let scratch = Scratch::new();
    let shifted = |table: String| table.replace(",0.", ",1.");
    scratch.write("t.csv", shifted(visits("applicant_id", 300, 1)));
    scratch.ok(&format!("fit lfr {ROLES}"));
    for job in ["audit m.json new.csv", "measure new.csv --sensitive group --decision y"] {
        scratch.write("new.csv", visits("applicant_id", 200, 4));
        let report = scratch.json(job);
        assert!(report["certificate"].is_null(), "{job}");
        assert_has(&report["warnings"], "ids repeat in `applicant_id`");
        let named = scratch.json(&format!("{job} --id applicant_id"));
        assert!(named["certificate"].is_object() && named["rows"] == 200, "{job}");
        scratch.write("new.csv", visits("branch_id", 200, 4));
        assert!(!scratch.json(job)["warnings"].to_string().contains("ids repeat"), "{job}");
    }
}

#[test]
fn ids_that_differ_in_case_are_different_people() {
    let measured = cases().json("measure id-case.csv --sensitive sex --decision call --id key");
    assert_eq!(measured["rows"], 400);
}
