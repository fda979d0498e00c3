//! `predict`, `transform`, `inspect`, `audit`, `bench` and `completions`.

use fairmetric::{Model, ReadOptions, Table};
use serde_json::{Value, json};

use crate::support::{ROWS, Scratch, assert_has, number, numbers};

fn fitted(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("fit lfr {ROWS} --prototypes 3 --ridge 0.1 {flags} -o m.json"));
    scratch
}

#[test]
fn outputs_follow_from_the_inspected_parameters() {
    let scratch = Scratch::new();
    scratch.write("t.csv", "x,c,g,y\n1,u,a,0\n2,v,b,0\n4,u,b,1\n7,v,a,1\n3,w,a,0\n6,w,b,1\n");
    scratch.ok("fit lfr t.csv --sensitive g --target y --prototypes 2 --scale none --ridge 0.3 \
         --min-category-rows 1 -o m.json");
    let model = scratch.json("inspect m.json");
    assert_eq!(model["features"], json!(["x", "c=u", "c=v", "c=w"]));
    let [v, w, alpha] = ["prototypes", "prototype_scores", "alpha"].map(|key| numbers(&model[key]));
    scratch.write("new.csv", "C,extra,X\nv,0,3.5\nunseen,0,4\n");
    for (row, x) in [[3.5, 0.0, 1.0, 0.0], [4.0, 0.0, 0.0, 0.0]].into_iter().enumerate() {
        let weight = |k: usize| {
            (-(0..4).map(|d| alpha[d] * (x[d] - v[4 * k + d]).powi(2)).sum::<f64>()).exp()
        };
        let m = [0, 1].map(|k| weight(k) / (weight(0) + weight(1)));
        let close = |command: &str, expected: &[f64]| {
            let cells = scratch.json(command)["data"][row].clone();
            assert!(
                expected.iter().enumerate().all(|(at, e)| (number(&cells[at]) - e).abs() < 1e-12),
                "{command}"
            );
        };
        close("transform m.json new.csv --as memberships", &m);
        close("predict m.json new.csv", &[m[0] * w[0] + m[1] * w[1]]);
        close("transform m.json new.csv", &[f64::from(m[1] > m[0])]);
        close(
            "transform m.json new.csv --as reconstruction",
            &[0, 1, 2, 3].map(|d| m[0] * v[d] + m[1] * v[4 + d]),
        );
    }
    assert_has(scratch.ok("predict m.json new.csv").err, "unseen");
}

#[test]
fn a_code_model_predicts_its_nearest_prototypes_score() {
    let scratch = fitted("--mode code");
    let scores = numbers(&scratch.json("inspect m.json")["prototype_scores"]);
    let codes = scratch.ok("transform m.json rows.csv");
    assert!(!codes.err.contains("certificate"));
    let predictions = scratch.ok("predict m.json rows.csv --keep id").out;
    assert!(predictions.starts_with("id,probability,prediction\nr00,"));
    for (code, line) in codes.out.lines().zip(predictions.lines()).skip(1) {
        let (cells, score): (Vec<&str>, f64) =
            (line.split(',').collect(), scores[code.parse::<usize>().unwrap()]);
        assert_eq!(
            (cells[1].parse(), cells[2]),
            (Ok(score), if score >= 0.5 { "yes" } else { "no" })
        );
    }
    for form in ["drawn", "memberships", "reconstruction"] {
        assert_has(
            scratch.ok(&format!("transform m.json rows.csv --as {form} -q")).err,
            "outside the certificate",
        );
    }
}

#[test]
fn draws_follow_the_memberships_and_not_the_batch() {
    let scratch = fitted("");
    let row = |row: usize| format!("41.{:03},39.{:03},shop,north\n", row % 400, row / 400);
    let write = |name: &str, rows: std::ops::Range<usize>| {
        scratch
            .write(name, format!("age,hours,sector,region\n{}", String::from_iter(rows.map(row))));
    };
    write("many.csv", 0..150_000);
    let drawn = |seed: u64| {
        numbers(
            &scratch.json(&format!("transform m.json many.csv --as drawn --seed {seed}"))["data"],
        )
    };
    let (codes, model) =
        (drawn(3), Model::load(scratch.path("m.json")).unwrap().into_lfr().unwrap());
    let table = Table::read(scratch.path("many.csv"), &ReadOptions::new()).unwrap();
    assert!(model.draw(&table, 3).unwrap().values.iter().eq(&codes) && codes != drawn(4));
    let memberships = model.transform(&table, fairmetric::Form::Memberships).unwrap().values;
    for (k, membership) in
        memberships.mean_axis(fairmetric::ndarray::Axis(0)).unwrap().iter().enumerate()
    {
        let share =
            codes.iter().filter(|&&code| code == k as f64).count() as f64 / codes.len() as f64;
        assert!((share - membership).abs() < 0.01);
    }
    for (row, &code) in codes.iter().enumerate().skip(70_000).take(20) {
        write("one.csv", row..row + 1);
        let alone = scratch.json("transform m.json one.csv --as drawn --seed 3");
        assert_eq!(number(&alone["data"]), code);
    }
}

#[test]
fn a_reconstruction_is_in_original_units() {
    let report = fitted("").json("transform m.json rows.csv --as reconstruction");
    let ages: Vec<f64> = report["data"].as_array().unwrap().iter().map(number).collect();
    assert!(report["columns"][0] == "age" && ages.iter().all(|age| (20.0..65.0).contains(age)));
}

#[test]
fn per_group_alphas_need_a_known_group() {
    let scratch = fitted("--alphas per-group");
    assert_eq!(scratch.json("inspect m.json")["alpha"].as_array().unwrap().len(), 2);
    scratch.write("none.csv", "age,hours,sector,region\n41,39,shop,north\n");
    scratch.write("new.csv", "age,hours,sector,region,team\n41,39,shop,north,z\n");
    scratch.write("b.csv", "age,hours,sector,region,team\n41,39,shop,north,B\n");
    scratch
        .write("ab.csv", "age,hours,sector,region,team\n41,39,shop,north,a\n41,39,shop,north,b\n");
    assert_has(scratch.run("predict m.json none.csv").err, "per-group alphas");
    scratch.refuses("predict m.json new.csv", 1, "`z` was not in training");
    let (alone, both) =
        (scratch.json("predict m.json b.csv"), scratch.json("predict m.json ab.csv"));
    assert!(alone["data"][0] == both["data"][1] && both["data"][0] != both["data"][1]);
}

#[test]
fn parquet_output_holds_what_csv_does() {
    let scratch = fitted("");
    let [csv, parquet] = ["p.csv", "p.parquet"].map(|name| {
        assert_eq!(
            scratch.json(&format!("predict m.json rows.csv --keep id -o {name}"))["rows"],
            48
        );
        let table = Table::read(scratch.path(name), &ReadOptions::new()).unwrap();
        ["id", "probability", "prediction"].map(|column| table.text(column).unwrap())
    });
    assert_eq!(csv, parquet);
}

#[test]
fn an_audit_withholds_its_certificate_on_the_training_table() {
    let scratch = fitted("--mode code");
    let seen = scratch.ok("audit m.json rows.csv --html r.html");
    assert!(
        seen.out.contains("No certificate")
            && seen.err.contains("warning")
            && scratch.read("r.html").contains("<svg")
    );
    scratch.write("new.csv", scratch.read("rows.csv").replace(",north,", ",south,"));
    assert_eq!(
        scratch.json("audit m.json new.csv --confidence 0.9")["certificate"]["confidence"],
        0.9
    );
    assert_has(scratch.ok("audit m.json new.csv").out, "with 95% confidence");
    scratch.refuses("audit m.json new.csv --confidence 95", 2, "--confidence");
}

#[test]
fn bench_verifies_what_it_times() {
    let scratch = Scratch::new();
    for case in [
        "lfr --rows 300 --numeric 2 --levels 3,4 --prototypes 3",
        "metric --triplets 500 --items 20 --features 5 --rank 2",
    ] {
        let result: Value =
            scratch.json(&format!("bench {case} --device cpu"))["results"][0].clone();
        let error = number(&result["max_relative_error"]);
        assert!(result["backend"] == "cpu" && error > 0.0 && error < 1e-4);
        assert!(number(&result["min_ms"]) <= number(&result["median_ms"]));
    }
    scratch.refuses("bench lfr --prototypes 1000000000", 1, "limit of 1024");
}

#[test]
fn bench_does_whole_jobs_with_the_default_fit_first() {
    let scratch = Scratch::new();
    let report = scratch.json("bench jobs --rows 300 --features 8 --queries 200 --device cpu");
    let results = report["results"].as_array().unwrap();
    let names = Vec::from_iter(results.iter().map(|result| &result["case"]["job"]));
    assert_eq!(names, ["fit", "weighted", "release", "metric", "neighbours", "retrieval"]);
    // Chance is a half for the fits, 1 in 30 for the next two, and an MRR of 0.02 for the last. Random
    // clusters of 6 retain a sixth.
    for (result, least) in results.iter().zip([0.6, 0.6, 0.25, 0.1, 0.1, 0.1]) {
        let share = number(&result["backend_share"]);
        assert!(share > 0.0 && share < 1.0 && number(&result["accuracy"]) > least, "{result}");
    }
    scratch.refuses("bench jobs --rows 5", 2, "--rows");
    scratch.refuses("bench jobs neighbours --features 0", 2, "--features");
    scratch.refuses("bench jobs neighbours --queries 0", 2, "--queries");
}

#[test]
fn completions_know_the_commands() {
    assert_has(Scratch::new().ok("completions bash").out, "--sensitive");
}

#[cfg(unix)]
#[test]
fn standard_input_is_read_and_a_closed_pipe_ends_quietly() {
    let scratch = fitted("");
    assert_eq!(
        scratch.shell("$F predict m.json - < rows.csv").ends(0).out,
        scratch.ok("predict m.json rows.csv").out
    );
    let ran = scratch.shell("(echo age,hours,sector,region; yes 41,39,shop,north) | ($F predict m.json -; echo $? >&2) | head -n 2");
    assert_eq!((ran.out.lines().count(), ran.err.as_str()), (2, "0\n"));
}
