//! `--weight`, against the same rows written out.

use fairmetric::ndarray::Array2;
use fairmetric::{AuditOptions, Outputs, Table};
use rand::RngExt;
use serde_json::Value;

use crate::criteria::people;
use crate::population::{COMMON, audit, draw, params};
use crate::support::{Scratch, assert_has, number, numbers, random};

const ROLES: &str = "--sensitive team --target grade --positive top --mode soft --bins 4";

/// `counted.csv` has a count for each row, and `repeated.csv` has each row that often, in reverse.
fn tables(rows: usize) -> Scratch {
    let (scratch, mut counted, mut repeated) = (Scratch::new(), String::new(), Vec::new());
    for (index, row) in people(rows, 0).into_iter().enumerate() {
        let count = (index % 3) * if row.contains(",a,top") { 2 } else { 1 };
        counted += &format!("{row},{count}\n");
        repeated.extend(std::iter::repeat_n(row, count));
    }
    repeated.reverse();
    // A row of weight 0 brings no group, label or bad cell with it.
    scratch.write(
        "counted.csv",
        format!("skill,clue,team,grade,count\n{counted}1e300,oops,c,odd,0\n"),
    );
    scratch.write("repeated.csv", format!("skill,clue,team,grade\n{}\n", repeated.join("\n")));
    scratch
}

#[test]
fn a_small_table_of_counts_gives_the_model_of_its_repeated_rows() {
    let scratch = tables(600);
    let models = ["counted.csv --weight count", "repeated.csv"].map(|table| {
        let fit = scratch
            .json(&format!("fit lfr {table} {ROLES} --fairness odds --max-iter 60 -o m.json"));
        let model = scratch.json("inspect m.json");
        (
            fit["objective"].clone(),
            ["features", "groups", "prototypes"].map(|key| model[key].clone()),
        )
    });
    assert_eq!(models[0], models[1]);
}

#[test]
fn a_large_table_of_counts_has_the_objective_and_figures_of_its_repeated_rows() {
    let scratch = tables(60_000);
    let encoders = ["counted.csv --weight count", "repeated.csv"].map(|table| {
        scratch.ok(&format!("fit lfr {table} {ROLES} --max-iter 12 -o m.json"));
        let mut model = serde_json::from_str::<Value>(&scratch.read("m.json")).unwrap();
        // The profile describes the file's own rows too, which differ.
        model["encoder"]["profile"].take();
        model["encoder"].take()
    });
    assert_eq!(encoders[0], encoders[1]);
    let [counted, repeated] = ["counted.csv --weight count", "repeated.csv"].map(|table| {
        scratch.json(&format!("fit lfr {table} {ROLES} --init m.json --max-iter 0 -o n.json"))
    });
    for key in ["objective", "train_accuracy", "train_decision_gap", "train_equalized_odds_gap"] {
        assert!((number(&counted[key]) - number(&repeated[key])).abs() < 1e-6, "{key}");
    }
}

#[test]
fn a_weighted_audit_has_the_figures_of_the_repeated_rows_and_no_certificate() {
    let scratch = tables(900);
    scratch.write("train.csv", format!("skill,clue,team,grade\n{}\n", people(500, 1).join("\n")));
    scratch.ok(&format!("fit lfr train.csv {ROLES} --max-iter 60 -o m.json"));
    let counted = scratch.json("audit m.json counted.csv --weight count --html r.html");
    let repeated = scratch.json("audit m.json repeated.csv");
    let same = |path: &str| {
        let [a, b] = [&counted, &repeated].map(|audit| numbers(audit.pointer(path).unwrap()));
        assert!(a.iter().zip(b).all(|(a, b)| (a - b).abs() < 1e-12), "{path}");
    };
    ("accuracy majority_accuracy auc decision_gap disparate_impact equal_opportunity_gap \
      equalized_odds_gap delta code_distance groups/a/weight groups/a/base_rate groups/b/code_shares")
        .split_whitespace()
        .for_each(|key| same(&format!("/{key}")));
    assert!(counted["rows"] == 600 && counted["certificate"].is_null());
    assert_has(&counted["warnings"], "count equally");
    assert_has(scratch.read("r.html"), "unequal weights");
    let width = |audit: &Value| numbers(&audit["decision_gap_interval"])[1];
    assert!(width(&counted) > width(&repeated));
}

#[test]
fn weights_that_sum_to_one_do_not_flatten_the_model_and_equal_ones_can_be_certified() {
    let scratch = Scratch::new();
    let rows = people(1000, 0).join(",0.001\n");
    scratch.write("t.csv", format!("skill,clue,team,grade,w\n{rows},0.001\n"));
    let [weighted, plain] = ["--weight w", "--ignore w"]
        .map(|flag| scratch.json(&format!("fit lfr t.csv {ROLES} {flag} --holdout 0.3 -o m.json")));
    assert!((number(&weighted["objective"]) / number(&plain["objective"]) - 1.0).abs() < 0.02);
    assert!(
        weighted["test"]["weight_column"] == "w" && weighted["test"]["certificate"].is_object()
    );
}

#[test]
fn a_bad_weight_is_an_error_with_its_line() {
    let scratch = Scratch::new();
    let fit = "fit lfr t.csv --sensitive g --target y --weight w -o m.json";
    for (cell, cause) in [
        ("-1", "`-1` is a negative weight"),
        ("", "an empty cell is a missing weight"),
        ("NaN", "`NaN` is a missing weight"),
        ("inf", "`inf` is not a finite number"),
        ("1e16", "is above the limit"),
        ("many", "`many` is not a number"),
    ] {
        scratch.write("t.csv", format!("x,g,y,w\n1,a,0,1\n2,b,1,{cell}\n3,a,1,2\n"));
        let error = scratch.run(fit).ends(1).err;
        assert_has(&error, "t.csv, line 3, column `w`");
        assert_has(&error, cause);
    }
    scratch.write("t.csv", "x,g,y,w\n1,a,0,0\n2,b,1,0\n");
    scratch.refuses(fit, 1, "every weight in `w` is zero");
    scratch.write("t.csv", "x,g,y\n1,a,1\n2,b,2\n");
    scratch.refuses(&fit.replace("t w", "t y"), 2, "cannot be both --weight");
}

#[test]
fn a_cross_table_has_as_many_rows_as_it_counts() {
    let scratch = Scratch::new();
    scratch.write("t.csv", "x,g,y,n\n0,a,0,90\n1,a,1,70\n0,b,0,50\n1,b,1,40\n");
    let fit = "fit lfr t.csv --sensitive g --target y --mode soft --max-iter 9";
    assert_eq!(scratch.json(&format!("{fit} --weight n -o m.json"))["params"]["prototypes"], 10);
    let small = scratch.json(
        "fit lfr t.csv --sensitive g --target y --weight n --mode soft --prototypes 2 -o m.json",
    );
    assert_eq!(small["rows"], 4);
    assert_has(
        scratch.ok(&format!("{fit} --init m.json --categorical g -o n.json")).err,
        "for lack of --weight",
    );
}

/// The accepted are sampled at a tenth, and weighted to make up for it.
#[test]
fn the_interval_covers_the_gap_of_a_case_control_sample() {
    let (mut random, rates) = (random(0), [0.9, 0.8]);
    let is_covered = |_: &u32| {
        let mut rows = Vec::new();
        for group in (0..10_000).map(|row| row % 2) {
            let is_accepted = random.random_bool(rates[group]);
            if !is_accepted || random.random_bool(0.1) {
                rows.push([group as f64, is_accepted.into(), if is_accepted { 10.0 } else { 1.0 }]);
            }
        }
        let table = Table::from_array(Array2::from(rows).view()).unwrap();
        let options = AuditOptions::new().sensitive("c1").weight("c3").probes(false);
        let audit = options.measure(&table, &Outputs::new().decision("c2")).unwrap();
        let [low, high] = audit.decision_gap_interval.unwrap();
        assert!(high - low < 0.08, "[{low}, {high}] says nothing");
        (low..=high).contains(&0.1)
    };
    let covered = (0..500).filter(is_covered).count();
    assert!(covered >= 465, "{covered} of 500");
}

#[test]
fn the_upper_limit_holds_where_a_few_rows_of_a_large_table_have_most_of_the_weight() {
    let (rows, everyone) = (300_000, draw(50_000, 99, COMMON).table);
    for seed in 0..3 {
        let weights = (0..rows).map(|row| if row % 500 == 0 { 3000.0 } else { 1.0 });
        let table = draw(rows, seed, COMMON).table.with_numbers("w", weights).unwrap();
        let fit = params().weight("w").max_gap(0.02).prototypes(4).fit(&table).unwrap();
        let (truth, limit) = (audit(&fit.model, &everyone).code_distance, fit.gap_upper_limit);
        assert!((truth..0.25).contains(&limit.unwrap()), "{truth} under {limit:?}");
    }
}
