//! Inputs that can be read, but that would mislead without a word about them.

use crate::support::{GERMAN, ROWS, Scratch, assert_has, number};

/// Items on a line, beside a column of noise.
fn write_items(scratch: &Scratch) {
    let rows: String = (0..40).map(|row| format!("{},{}\n", row * 17 % 40, row * 7 % 11)).collect();
    scratch.write("items.csv", format!("place,noise\n{rows}"));
}

/// Answers about all items but the last, so that either base is in range.
fn answers(base: usize) -> String {
    let place = |row: usize| row * 17 % 40;
    let answer = |n: usize| {
        let (i, j, k) = (n % 39, (n * 5 + n / 39 + 1) % 39, (n * 11 + 2 * (n / 39) + 7) % 39);
        let [near, far] = [j, k].map(|other| place(i).abs_diff(place(other)));
        (0 < near && near < far).then(|| format!("{},{},{}\n", i + base, j + base, k + base))
    };
    (0..400).filter_map(answer).collect()
}

fn insert_row(scratch: &Scratch, from: &str, row: &str, to: &str) {
    let text = scratch.read(from);
    let mut lines: Vec<&str> = text.lines().collect();
    lines.insert(5, row);
    scratch.write(to, lines.join("\n"));
}

#[test]
fn a_skipped_row_earns_a_warning_wherever_positions_matter() {
    let scratch = Scratch::new();
    write_items(&scratch);
    scratch.write("t.csv", answers(0));
    scratch.write("padded.csv", scratch.read("items.csv") + ",\n\n");
    assert_eq!(scratch.ok("fit metric padded.csv --triplets t.csv -o m.json").err, "");
    for row in [",", "", "place,noise"] {
        insert_row(&scratch, "items.csv", row, "holed.csv");
        for command in ["fit metric holed.csv -o other.json", "audit m.json holed.csv"] {
            let report = scratch.json(&format!("{command} --triplets t.csv"));
            assert_has(&report["notices"], "was skipped");
            assert_has(&report["warnings"], "name the wrong rows");
        }
        assert_has(&scratch.json("transform m.json holed.csv")["warnings"], "does not line up");
        assert_eq!(scratch.ok("transform m.json holed.csv --keep place --quiet").err, "");
    }
}

#[test]
fn a_metric_remembers_how_its_triplets_counted_rows() {
    let scratch = Scratch::new();
    write_items(&scratch);
    scratch.write("from0.csv", answers(0));
    scratch.write("from1.csv", answers(1));
    let doubted = scratch.ok("fit metric items.csv --triplets from1.csv -o m.json");
    assert_has(doubted.err, "never names row 0");
    scratch.ok("fit metric items.csv --triplets from1.csv --index-base 1 -o m.json");
    for triplets in ["from1.csv", "from0.csv --index-base 0"] {
        let audit = scratch.json(&format!("audit m.json items.csv --triplets {triplets}"));
        assert!(number(&audit["accuracy"]) > 0.99, "{audit}");
    }
    let again = scratch.json("fit metric items.csv --triplets from1.csv --init m.json -o n.json");
    assert!(number(&again["train_accuracy"]) > 0.99, "{again}");
}

#[test]
fn a_continued_fit_is_certified_only_on_the_same_holdout() {
    let scratch = Scratch::new();
    let is_certified = |flags: &str| {
        let fit = scratch
            .json(&format!("fit lfr {GERMAN} --mode soft --max-iter 20 --holdout 0.3 {flags}"));
        fit["test"]["certificate"].is_object()
    };
    assert!(is_certified("-o a.json"));
    assert!(is_certified("--init a.json -o b.json"));
    assert!(!is_certified("--init b.json --seed 1 -o c.json"));
    assert!(!is_certified("--init c.json -o d.json"));
    assert!(!is_certified("--init c.json --seed 1 -o d.json"));
}

#[test]
fn doubtful_results_say_why_even_when_quiet() {
    let scratch = Scratch::new();
    scratch.ok(&format!("fit lfr {ROWS} --reconstruction-weight 1 --ridge 0.1 -o m.json"));
    let mut interrupted: serde_json::Value = serde_json::from_str(&scratch.read("m.json")).unwrap();
    interrupted["resume"] = serde_json::json!({ "stage": 0, "iterations": 1 });
    scratch.write("cut.json", interrupted.to_string());
    scratch.ok("fit lfr @wine.csv --sensitive alcohol>13 --target cultivar --positive 1 -o w.json");
    let wine = std::fs::read_to_string(crate::support::in_repository("datasets/wine.csv")).unwrap();
    let lines: Vec<&str> = wine.lines().collect();
    scratch.write("others.csv", [&lines[..1], &lines[100..]].concat().join("\n"));
    for (command, cause) in [
        ("predict cut.json rows.csv", "fairness was not reached"),
        ("transform cut.json rows.csv --as code", "fairness was not reached"),
        ("audit w.json others.csv", "only one of the labels"),
        (
            &format!("tune {GERMAN} --parity-weight 0.5 --max-gap 0.03 -o t.json"),
            "too few to vouch for",
        ),
        ("fit lfr rows.csv --sensitive team --init m.json -o n.json", "for lack of --target"),
        ("fit metric @wine.csv --labels colour-intensity -o n.json", "alone in their class"),
        (&format!("fit lfr {ROWS} --device cpu --adapter 0 -o n.json"), "uses no --adapter"),
    ] {
        assert_has(scratch.ok(&format!("{command} --quiet")).err, cause);
    }
}

#[test]
fn flags_that_would_not_do_what_they_seem_to_are_refused() {
    let scratch = Scratch::new();
    scratch.ok(&format!("fit lfr {ROWS} -o m.json"));
    for (command, cause) in [
        ("fit metric rows.csv --labels hired --id id -o n.json", "use --ignore"),
        ("audit m.json rows.csv --index-base 1", "--index-base needs --triplets"),
        ("fit lfr rows.csv --sensitive team,region -o n.json", "--sensitive for each column"),
        ("predict m.json rows.csv -o out.XLSX", "a format that is not written"),
        ("predict m.json rows.csv -o out.parquet.gz", "a format that is not written"),
    ] {
        scratch.refuses(command, 2, cause);
    }
    scratch.ok("predict m.json rows.csv -o out.tsv");
    assert!(scratch.read("out.tsv").starts_with("probability\tprediction\n"));
}

#[test]
fn an_unreadable_test_table_is_refused_before_the_fit() {
    let scratch = Scratch::new();
    for column in ["hours", "team"] {
        scratch.write("test.csv", scratch.read("rows.csv").replacen(column, "other", 1));
        scratch.refuses(&format!("fit lfr {ROWS} --test test.csv -o m.json"), 1, column);
        assert!(!scratch.path("m.interrupted.json").exists());
    }
}

#[test]
fn copies_of_a_role_and_a_group_read_as_missing_are_named() {
    let scratch = Scratch::new();
    let row = |n: usize| {
        let (group, label) = (n % 3, n / 3 % 2);
        let region = ["EU", "AS", "NA"][group];
        let near_copy = if n == 299 { 1 - label } else { label };
        format!("{},g{group},{label},{},{},{near_copy},{region}\n", n % 7, group == 1, 5 * label)
    };
    let rows: String = (0..300).map(row).collect();
    scratch.write("t.csv", format!("x,group,label,is_g1,paid,close,region\n{rows}"));
    let warnings = |flags: &str| {
        let fit = scratch.json(&format!("fit lfr t.csv --target label -o m.json {flags}"));
        fit["warnings"].to_string()
    };
    let copies = warnings("--sensitive group --ignore region");
    assert_has(&copies, "`is_g1` only repeats the groups");
    assert_has(&copies, "`paid`, among others, only repeats the target");
    assert_has(warnings("--sensitive group --features x,close"), "`close` all but repeats the");
    assert!(!warnings("--sensitive group --features x").contains("repeats"));
    assert_has(warnings("--sensitive region --features x,close"), "100 rows lack");
}
