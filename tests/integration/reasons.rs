//! The columns that `predict --reasons` gives for a decision.

use fairmetric::{Distance, Encoding, LfrParams, MetricParams, Mode, ReadOptions, Table};
use rand::RngExt;

use crate::loans::{FIT, with_loans};
use crate::support::random;

#[test]
fn a_planted_column_is_the_first_reason_for_either_decision() {
    let scratch = with_loans();
    let fit = FIT.replace("--max-iter 40", "");
    for flags in ["", "--mode soft", "--mode code --bins 4", "--max-gap 0.05 --use-group"] {
        scratch.ok(&format!("{fit} {flags}"));
        let predicted = scratch.json("predict m.json test.csv --reasons 3");
        assert_eq!(
            [&predicted["columns"][6], &predicted["columns"][7]],
            ["reason3", "reason3_value"]
        );
        let table = Table::read(scratch.path("test.csv"), &ReadOptions::new()).unwrap();
        let debts = predicted["data"].as_array().unwrap().iter().zip(table.text("debt").unwrap());
        assert!(debts.filter(|(row, _)| row[2] == "debt").all(|(row, debt)| row[3] == debt));
        for decision in ["no", "yes"] {
            let rows = predicted["data"].as_array().unwrap().iter();
            let rows: Vec<_> = rows.filter(|row| row[1] == decision).collect();
            let share =
                rows.iter().filter(|row| row[2] == "debt").count() as f64 / rows.len() as f64;
            assert!(share >= 0.9 && rows.len() > 400, "{flags}, {decision}: {share}");
        }
    }
    scratch.refuses("predict m.json test.csv --reasons 7", 2, "from 1 to the model's 6 columns");
}

/// Against the definition, with every training row's value in turn.
#[test]
fn reasons_follow_the_mean_shift_over_the_training_values() {
    let column =
        |table: Table, (name, cells): (&str, Vec<&str>)| table.with_text(name, cells).unwrap();
    let mut random = random(0);
    let cells = [(); 3].map(|()| {
        Vec::from_iter((0..200).map(|_| ["p", "q", "r"][random.random_range(0..3_usize)]))
    });
    let label = |row: usize| {
        if cells.iter().filter(|cells| cells[row] == "p").count() > 0 { "1" } else { "0" }
    };
    let names = ["x", "y", "z"];
    let features =
        |cells: &[Vec<&str>; 3]| names.into_iter().zip(cells.clone()).fold(Table::new(), column);
    let table = column(features(&cells), ("t", (0..200).map(label).collect()));
    let table = column(table, ("g", (0..200).map(|row| ["a", "b"][row % 2]).collect()));
    let params = LfrParams::new().sensitive("g").target("t");
    let metric = MetricParams::new().labels("t").encoding(Encoding::new().features(names));
    let metric = metric.rank(3).cost(0.01).fit(&table).unwrap().model;
    let soft = params.mode(Mode::Soft);
    for params in [soft.clone(), soft.clone().distance(Distance::Euclidean), soft.metric(metric)] {
        let model = params.fit(&table).unwrap().model;
        let own = model.predict(&table).unwrap().probabilities;
        let rise = |at: usize| {
            let with = |value: &&str| {
                let mut cells = cells.clone();
                cells[at].fill(value);
                model.predict(&features(&cells)).unwrap().probabilities / 200.0
            };
            let rise = cells[at].iter().map(with).fold(-&own, |sum, part| sum + part);
            rise * own.mapv(|score| if score >= 0.5 { -1.0 } else { 1.0 })
        };
        let rises = [0, 1, 2].map(rise);
        for (row, reasons) in model
            .reasons(&table, 3, &fairmetric::RunOptions::new())
            .unwrap()
            .into_iter()
            .enumerate()
        {
            let mut expected: Vec<usize> = (0..3).filter(|&at| rises[at][row] > 1e-12).collect();
            expected.sort_by(|&a, &b| rises[b][row].total_cmp(&rises[a][row]));
            assert_eq!(reasons, expected.into_iter().map(|at| names[at]).collect::<Vec<_>>());
        }
    }
}
