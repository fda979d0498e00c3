//! Using a metric: neighbours, predictions, and arrays in and out.

use fairmetric::ndarray::s;
use fairmetric::{Device, MetricKind, MetricParams, RunOptions, Table};
use serde_json::json;

use crate::auto::apart;
use crate::support::{Scratch, assert_has, dataset, number, points};

#[test]
fn neighbours_are_the_nearest_transformed_rows() {
    let wine = dataset("wine.csv");
    let model =
        MetricParams::new().labels("cultivar").kind(MetricKind::Full).fit(&wine).unwrap().model;
    let z = model.transform(&wine).unwrap().values;
    for (device, queries) in [(Device::Cpu, None), (Device::Reference, Some(&wine))] {
        let run = RunOptions::new().device(device);
        let found = model.neighbours(Some(&wine), queries, 5, &run).unwrap();
        for query in 0..178 {
            let distance = |row: usize| apart(z.row(query), z.row(row));
            let mut rows =
                Vec::from_iter((0..178).filter(|&row| row != query || queries.is_some()));
            rows.sort_by(|&a, &b| distance(a).total_cmp(&distance(b)));
            assert_eq!(found.rows.row(query).to_vec(), rows[..5]);
            assert!((found.distances[[query, 4]] - distance(rows[4])).abs() < 1e-5);
        }
    }
}

#[test]
fn rows_are_named_as_the_metrics_own_triplets_named_them() {
    let scratch = Scratch::new();
    scratch.ok("fit metric rows.csv --triplets triplets.csv --id id --ignore hired -o m.json");
    let found = scratch.json("neighbours m.json rows.csv -k 1");
    assert_eq!(found["columns"], json!(["query", "rank", "neighbour", "distance"]));
    let first = &found["data"][0];
    assert!(first[0] == "r00" && first[1] == 1 && first[2] != "r00");
    scratch.write("ask.csv", format!("anchor,near,far\nr00,{0},r11\nr00,r11,{0}\n", first[2]));
    let said = scratch.json("predict m.json rows.csv --triplets ask.csv");
    let columns = ["anchor", "near", "far", "near_distance", "far_distance", "probability"];
    assert_eq!(said["columns"], json!(columns));
    let cell = |row: usize, column: usize| number(&said["data"][row][column]);
    assert!((cell(0, 3) - number(&first[3])).abs() < 1e-5 && cell(0, 3) == cell(1, 4));
    assert!(cell(0, 5) > 0.5 && (cell(0, 5) + cell(1, 5) - 1.0).abs() < 1e-12);
    scratch.refuses("neighbours m.json rows.csv -k 0", 2, "from 1 to 10000");
    scratch.refuses("neighbours m.json", 2, "needs DATA");
}

#[test]
fn items_without_a_table_are_searched_by_name() {
    let scratch = Scratch::new();
    scratch.ok("fit metric --triplets triplets.csv --rank 2 -o m.json");
    scratch.write("ask.csv", "item\nr03\n");
    let ran = scratch.ok("neighbours m.json --queries ask.csv -k 50");
    assert!(ran.out.lines().skip(1).filter(|line| line.starts_with("r03,")).count() == 11);
    assert_has(ran.err, "only 11 rows");
    scratch.write("ask.csv", "anchor,near,far\nr00,r01,r11\nr00,r01,new\n");
    let said = scratch.json("predict m.json --triplets ask.csv");
    assert!(said["data"][0][5].is_number() && said["data"][1][5].is_null());
}

#[test]
fn a_released_metric_predicts_distances_and_says_why_it_has_no_probabilities() {
    let scratch = Scratch::new();
    std::fs::copy(crate::frozen::fixture(1, "metric-items.json"), scratch.path("m.json")).unwrap();
    let ran = scratch.ok("predict m.json --triplets triplets.csv --json");
    assert!(ran.json()["data"][0][3].is_number() && ran.json()["data"][0][5].is_null());
    assert_has(ran.err, "no calibration");
}

#[test]
fn an_array_takes_its_labels_from_a_file_and_comes_back_as_an_array() {
    let (scratch, x) = (Scratch::new(), points(60, 3, 0));
    let rows = x.rows().into_iter().map(|row| format!("{},{},{}\n", row[0], row[1], row[2]));
    scratch.write("x.csv", "c1,c2,c3\n".to_owned() + &String::from_iter(rows));
    let labels = x.slice(s![.., 0]).mapv(|x| if x > 0.0 { "high" } else { "low" }).to_vec();
    let table = Table::from_array(x.view()).unwrap().with_text("y", labels.clone()).unwrap();
    let expected = MetricParams::new().labels("y").fit(&table).unwrap().objective;
    for header in ["", "kind\n"] {
        scratch.write("y.txt", format!("{header}{}\n", labels.join("\n")));
        let report = scratch.json("fit metric x.csv --labels-file y.txt -o m.json");
        assert!((number(&report["objective"]) / expected - 1.0).abs() < 1e-6);
    }
    scratch.ok("transform m.json x.csv -o z.npy");
    let z = Table::read(scratch.path("z.npy"), &Default::default()).unwrap();
    let (written, printed) = (z.text("c1").unwrap(), scratch.json("transform m.json x.csv"));
    assert!((0..60).all(|row| written[row].parse() == Ok(number(&printed["data"][row][0]))));
    scratch.write("y.txt", labels[2..].join("\n"));
    scratch.refuses(
        "fit metric x.csv --labels-file y.txt -o m.json",
        1,
        "58 labels, but there are 60",
    );
}
