//! Warnings about columns that are far from what a model was fitted on.

use fairmetric::{AuditOptions, Encoding, Form, LfrParams, MetricParams, Mode, RunOptions, Table};

use crate::loans::{FIT, loans, with_loans};
use crate::support::{assert_has, dataset, in_repository, points};

/// The columns that some warnings call far.
fn drifted(warnings: &[String]) -> Vec<&str> {
    warnings
        .iter()
        .filter_map(|warning| warning.split_once("` is far from")?.0.strip_prefix('`'))
        .collect()
}

#[test]
fn other_units_and_swapped_columns_of_adult_are_named() {
    let (train, test) = (dataset("adult-train.csv.gz"), dataset("adult-test.csv.gz"));
    let params = LfrParams::new()
        .sensitive("sex")
        .target("income")
        .encoding(Encoding::new().ignore(["fnlwgt"]));
    let model =
        params.mode(Mode::Soft).run(RunOptions::new().max_iter(2)).fit(&train).unwrap().model;
    let changed = |change: &dyn Fn(&str) -> Vec<String>| {
        let add = |table: Table, name: &str| table.with_text(name, change(name)).unwrap();
        test.column_names().into_iter().fold(Table::new(), add)
    };
    assert!(drifted(&model.predict(&test).unwrap().notices.warnings()).is_empty());
    let numeric = &model.columns()[..5];
    for (at, &column) in numeric.iter().enumerate() {
        for factor in [100.0, 0.01] {
            let table = changed(&|name| {
                let scaled = |cell: String| (factor * cell.parse::<f64>().unwrap()).to_string();
                test.text(name)
                    .unwrap()
                    .into_iter()
                    .map(|cell| if name == column { scaled(cell) } else { cell })
                    .collect()
            });
            assert_eq!(
                drifted(&model.transform(&table, Form::Code).unwrap().notices.warnings()),
                [column]
            );
        }
        for &other in &numeric[..at] {
            let swap = |name: &str| {
                [(column, other), (other, column)].into_iter().find(|pair| pair.0 == name)
            };
            let table = changed(&|name| test.text(swap(name).map_or(name, |pair| pair.1)).unwrap());
            let audit = AuditOptions::new().probes(false).audit(&model, &table).unwrap();
            assert_eq!(drifted(&audit.notices.warnings()), [other, column]);
        }
    }
}

#[test]
fn drift_is_judged_on_the_whole_file_and_on_a_single_row() {
    let scratch = with_loans();
    scratch.ok(FIT);
    scratch.ok("fit metric train.csv --labels paid --cost 0.01 --max-iter 2 -o metric.json");
    // No block of a sorted file is typical.
    let big = loans(150_000, 2);
    let mut lines: Vec<&str> = big.lines().collect();
    lines[1..].sort_by_key(|line| line.split(',').nth(3));
    scratch.write("sorted.csv", lines.join("\n"));
    assert_eq!(scratch.ok("predict m.json sorted.csv -o out.csv").err, "");
    scratch.write("part.csv", lines[..1000].join("\n"));
    assert_has(scratch.ok("predict m.json part.csv").err, "warning: `town` is far");

    scratch.write("cents.csv", format!("{}\n40,30,91000,t1,r1,a,no\n", lines[0]));
    for command in ["predict m.json", "transform m.json", "transform metric.json"] {
        assert_has(&scratch.json(&format!("{command} cents.csv"))["warnings"], "`debt` is far");
    }
    // A file of version 1 knows only each column's scale.
    std::fs::copy(
        in_repository("tests/fixtures/models/v1/lfr-soft.json"),
        scratch.path("old.json"),
    )
    .unwrap();
    assert!(!scratch.ok("predict old.json rows.csv").err.contains("far from"));
    let old = scratch.read("rows.csv");
    scratch.write(
        "old.csv",
        old.replacen("age", "years", 1)
            .lines()
            .zip(0..)
            .map(|(line, at)| match at {
                0 => format!("{line},age\n"),
                _ => format!("{line},4000\n"),
            })
            .collect::<String>(),
    );
    assert_has(scratch.ok("predict old.json old.csv --reasons 2").err, "`age` is far");
}

#[test]
fn dead_dimensions_of_an_embedding_raise_no_alarm() {
    let table = |seed: u64, dead: f64| {
        let mut values = points(400, 16, seed);
        values.column_mut(5).mapv_inplace(|x| (x + 3.0) * dead);
        let labels = values.column(0).mapv(|x| f64::from(x > 0.0));
        Table::from_array(values.view()).unwrap().with_numbers("y", labels).unwrap()
    };
    let model = MetricParams::new().labels("y").cost(0.01).fit(&table(0, 1e-33)).unwrap().model;
    let drift = |dead: f64| model.transform(&table(1, dead)).unwrap().notices.warnings();
    assert_eq!(drift(1e-31), [""; 0]);
}
