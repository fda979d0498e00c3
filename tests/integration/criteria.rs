//! `--fairness`, `--threshold` and `--multiclass`, through the program.

use rand::RngExt;

use crate::support::{GERMAN, ROWS, Scratch, assert_has, number, numbers, points, random};

/// People whose `grade` follows `skill`, and whose `skill` and `clue` follow their `team`.
pub fn people(rows: usize, seed: u64) -> Vec<String> {
    let (noise, mut random) = (points(rows, 3, seed), random(seed));
    let person = |noise: fairmetric::ndarray::ArrayView1<'_, f64>| {
        let in_a = random.random_bool(0.5);
        let skill = noise[0] + f64::from(in_a);
        let level = skill + 0.6 * noise[1];
        let grade = ["low", "mid", "top"][usize::from(level > -0.6) + usize::from(level > 1.0)];
        let clue = 0.5 * noise[2] + 2.0 * f64::from(in_a);
        format!("{skill:.3},{clue:.3},{},{grade}", if in_a { "a" } else { "b" })
    };
    noise.rows().into_iter().map(person).collect()
}

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    for (name, seed) in [("train.csv", 0), ("test.csv", 1)] {
        scratch.write(name, format!("skill,clue,team,grade\n{}\n", people(6000, seed).join("\n")));
    }
    scratch
}

const PEOPLE: &str = "train.csv --sensitive team --target grade --test test.csv -o m.json";

#[test]
fn tune_limits_the_gap_of_the_criterion() {
    let scratch = scratch();
    for (fairness, key) in
        [("opportunity", "equal_opportunity_gap"), ("odds", "equalized_odds_gap")]
    {
        let tuned = scratch.json(&format!(
            "tune {PEOPLE} --positive top --fairness {fairness} --max-gap 0.03 --bins 0 \
             --parity-weight 0 --decision-weight 0,0.5 --prototypes 3 --max-iter 150"
        ));
        let (free, fit) = (&tuned["candidates"][0], &tuned["fit"]);
        assert!(free["qualifies"] == false && number(&free["train_gap"]) > 0.1, "{free}");
        assert_eq!(fit["train_gap"], fit[format!("train_{key}")]);
        assert!(
            number(&fit["train_gap"]) <= 0.03 && number(&tuned["test"][key]) <= 0.07,
            "{tuned}"
        );
        // Parity is not what was asked for.
        assert!(number(&tuned["test"]["decision_gap"]) > 0.08);
    }
}

#[test]
fn a_threshold_is_fitted_at_saved_and_can_be_overridden() {
    let scratch = scratch();
    let fit = scratch.json(&format!(
        "fit lfr {PEOPLE} --positive top --threshold 0.25 --mode soft --max-iter 150"
    ));
    assert!(fit["test"]["threshold"] == 0.25 && number(&fit["train_decision_gap"]) <= 0.02);
    for (flag, threshold) in [("", 0.25), ("--threshold 0.6", 0.6)] {
        let predicted = scratch.json(&format!("predict m.json test.csv {flag}"));
        let rows = predicted["data"].as_array().unwrap();
        assert!(rows.iter().all(|row| (number(&row[0]) >= threshold) == (row[1] == "top")));
        assert_eq!(predicted["warnings"].to_string().contains("evened out at"), !flag.is_empty());
        let audit = scratch.json(&format!("audit m.json test.csv {flag}"));
        let groups = audit["groups"].as_object().unwrap().values();
        let accepted: f64 = groups.map(|g| number(&g["positive_rate"]) * number(&g["rows"])).sum();
        assert_eq!(accepted.round() as usize, rows.iter().filter(|row| row[1] == "top").count());
    }
    let resumed = scratch.json(
        "fit lfr train.csv --sensitive team --target grade --init m.json --max-iter 1 -o n.json",
    );
    assert_eq!(resumed["params"]["threshold"], 0.25);
}

#[test]
fn multiclass_predicts_every_label_and_reports_the_worst_class() {
    let scratch = scratch();
    let fit = format!("fit lfr {PEOPLE} --mode code --multiclass");
    let free = scratch.json(&format!("{fit} --parity-weight 0"));
    assert_has(scratch.ok(&format!("{fit} --prototypes 2")).err, "cannot predict all 3 labels");
    let fair = scratch.json(&fit);
    let test = &fair["test"];
    assert!(number(&free["test"]["decision_gap"]) > 0.25 && number(&test["decision_gap"]) < 0.05);
    assert!(number(&test["accuracy"]) > number(&test["majority_accuracy"]) + 0.15, "{test}");
    assert!(number(&test["certificate"]["bound"]) >= number(&test["decision_gap"]));

    let (labels, predicted) =
        (["low", "mid", "top"], scratch.json("predict m.json test.csv --keep team"));
    assert_eq!(
        predicted["columns"].to_string(),
        r#"["team","prediction","probability_low","probability_mid","probability_top"]"#
    );
    let mut counts = [[0.0; 3]; 2];
    for row in predicted["data"].as_array().unwrap() {
        let chances: Vec<f64> = (2..5).map(|at| number(&row[at])).collect();
        let class = labels.iter().position(|label| row[1] == *label).unwrap();
        assert!(chances.iter().all(|&chance| chance <= chances[class]));
        assert!((chances.iter().sum::<f64>() - 1.0).abs() < 1e-12);
        counts[usize::from(row[0] == "b")][class] += 1.0;
    }
    let [a, b] = counts.map(|counts| counts.map(|count| count / counts.iter().sum::<f64>()));
    let worst = (0..3).map(|class| (a[class] - b[class]).abs()).fold(0.0, f64::max);
    assert!(
        a.iter().all(|&rate| rate > 0.05) && (worst - number(&test["decision_gap"])).abs() < 1e-12
    );

    scratch.ok("audit m.json test.csv --html r.html");
    assert_has(scratch.read("r.html"), "Predicted to be “mid”");
    let scores = |name: &str| numbers(&scratch.json(&format!("inspect {name}"))["class_scores"]);
    scratch.ok("fit lfr train.csv --sensitive team --target grade --init m.json --max-iter 0 -o again.json");
    assert!(scores("m.json").iter().zip(scores("again.json")).all(|(a, b)| (a - b).abs() < 1e-9));
    scratch.refuses("predict m.json test.csv --threshold 0.3", 2, "has a positive label");
    scratch.write("new.csv", "skill,clue,team,grade\n1,1,a,low\n1,1,b,superb\n");
    scratch.refuses("audit m.json new.csv", 1, "line 3, column `grade`: `superb` is none of");
}

#[test]
fn settings_that_do_not_go_together_are_refused() {
    let scratch = Scratch::new();
    for (flags, cause) in [
        ("--multiclass --mode soft", "needs --mode code"),
        ("--mode code --multiclass --fairness opportunity", "use --fairness odds or parity"),
        ("--mode code --multiclass --threshold 0.3", "no --positive or --threshold"),
        ("--mode code --multiclass --decision-weight 1", "--decision-weight must be 0"),
        ("--threshold 1", "between 0 and 1"),
        ("--threshold nan", "between 0 and 1"),
    ] {
        scratch.refuses(&format!("fit lfr {ROWS} {flags} -o m.json"), 2, cause);
    }
    scratch.refuses(
        "fit lfr rows.csv --sensitive team --fairness odds -o m.json",
        2,
        "needs --target",
    );
    let many =
        "fit lfr @german.csv --sensitive age>25 --target amount --mode code --multiclass -o m.json";
    scratch.refuses(many, 1, "the limit of 100");
}

#[test]
fn a_group_with_few_or_no_positives_is_named() {
    let scratch = Scratch::new();
    let fit = |groups: &str| {
        let row = |row: usize| {
            format!("{row}.5,{},{}", &groups[row % groups.len()..][..1], u8::from(row % 6 < 2))
        };
        scratch.write(
            "t.csv",
            format!("x,g,y\n{}\n", (0..600).map(row).collect::<Vec<_>>().join("\n")),
        );
        scratch.run(
            "fit lfr t.csv --sensitive g --target y --fairness opportunity --max-iter 5 -o m.json",
        )
    };
    assert_has(fit("abc").ends(0).err, "c with `1` (0)");
    assert_has(fit("aab").ends(1).err, "no two groups have any to compare");
    assert!(
        !scratch.ok(&format!("fit lfr {GERMAN} --fairness odds -o m.json")).err.contains("fewer")
    );
}
