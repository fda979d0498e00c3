//! The figures of `measure` and `audit`, and the gates that `--require` sets on them.

use fairmetric::{AuditOptions, Table};
use serde_json::Value;

use crate::loans::{FIT, with_loans};
use crate::support::{Scratch, assert_has, number, numbers, points};

/// Files side by side, as `paste` would put them.
fn pasted(files: &[String]) -> String {
    let mut lines: Vec<_> = files.iter().map(|file| file.lines()).collect();
    let next =
        || Some(lines.iter_mut().map(Iterator::next).collect::<Option<Vec<_>>>()?.join(",") + "\n");
    std::iter::from_fn(next).collect()
}

#[track_caller]
fn assert_agree(ours: &Value, theirs: &Value, key: &str) {
    match ours {
        Value::Object(parts) => {
            parts.iter().for_each(|(key, part)| assert_agree(part, &theirs[key], key))
        }
        Value::Number(_) | Value::Array(_) if key != "code_names" => {
            let mut pairs = numbers(ours).into_iter().zip(numbers(theirs));
            assert!(pairs.all(|(a, b)| (a - b).abs() < 1e-9), "{key}: {ours} and {theirs}");
        }
        _ => assert!(
            ours == theirs || ["covers", "assumes", "code_names"].contains(&key),
            "{key}: {theirs}"
        ),
    }
}

#[test]
fn measure_agrees_with_audit_on_our_own_outputs() {
    let scratch = with_loans();
    for (fit, outputs) in [
        (
            "--mode soft --prototypes 3",
            "--score probability --released m0,m1,m2 --features age,hours,debt,town,region",
        ),
        (
            "--mode code --prototypes 3 --fairness odds",
            "--score probability --decision prediction --fairness odds",
        ),
    ] {
        scratch.ok(&format!("{FIT} {fit}"));
        let parts = [
            "predict m.json test.csv",
            "transform m.json test.csv --as code",
            "transform m.json test.csv --as memberships",
        ];
        let files: Vec<_> = parts
            .iter()
            .map(|command| scratch.ok(command).out)
            .chain([scratch.read("test.csv")])
            .collect();
        scratch.write("all.csv", pasted(&files));
        let mut audit = scratch.json("audit m.json test.csv");
        let mut measured = scratch
            .json(&format!("measure all.csv --sensitive team --target paid --code code {outputs}"));
        let keys = |report: &Value| report.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
        assert_eq!(keys(&audit), keys(&measured));
        let [own, other] = [&mut audit, &mut measured].map(|report| report["leakage"].take());
        assert_eq!(own["code"], other["code"]);
        let [near, far] = [&mut audit, &mut measured].map(|report| report["consistency"].take());
        if outputs.contains("--released") {
            for probe in ["linear", "nonlinear"] {
                assert!(
                    (number(&own["memberships"][probe]) - number(&other["released"][probe])).abs()
                        < 0.01
                );
            }
            // No two people have the same memberships, and only `measure` recounts them.
            assert_eq!(measured["released_distance"].take(), 1.0);
            assert_eq!(measured["released_rows"].take(), audit["rows"]);
            // Each table is scaled by its own rows.
            assert!((number(&near) - number(&far)).abs() < 0.01);
        } else {
            assert!(measured["threshold"].is_null() && audit["threshold"].take() == 0.5);
        }
        for key in ["notices", "warnings"] {
            assert_eq!(audit[key].take(), measured[key].take());
        }
        // Outputs do not say which columns they rest on.
        for key in ["decision_importances", "group_proxies"] {
            audit[key] = measured[key].clone();
        }
        assert!(audit["certificate"].is_object());
        assert_agree(&audit, &measured, "");
    }
}

#[test]
fn measure_reads_decisions_as_they_are_spelled_or_says_why_not() {
    let scratch = Scratch::new();
    let row = |n: usize| {
        let (call, grade) = (["hire", "pass"][usize::from(n % 6 < 2 + 2 * (n % 2))], n % 7);
        format!(
            "{},{call},{},{},{grade},{}\n",
            n % 2,
            call == "hire",
            300 + n,
            if n == 9 { "" } else { "k" }
        )
    };
    scratch.write(
        "d.csv",
        format!("g,call,flag,points,grade,kind\n{}", (0..122).map(row).collect::<String>()),
    );
    let measure = |flags: &str| format!("measure d.csv --sensitive g {flags}");
    let ratio =
        |flags: &str| number(&scratch.json(&measure(flags))["groups"]["0"]["positive_rate"]);
    for flags in [
        "--decision call=hire",
        "--decision call --positive hire",
        "--decision flag --target grade>=3",
    ] {
        assert_eq!(ratio(flags), 40.0 / 61.0, "{flags}");
    }
    assert_eq!(ratio("--decision call --target call"), 21.0 / 61.0);
    assert_eq!(ratio("--score points --threshold 400"), 11.0 / 61.0);
    let reversed = scratch.json(&measure("--decision call=hire --target flag --positive false"));
    assert_has(&reversed["warnings"], "may be for the other label");
    let released = scratch.json(&measure("--released points,call"));
    assert!(
        ["certificate", "code_distance", "accuracy"].iter().all(|&key| released[key].is_null())
    );
    for (flags, code, cause) in [
        ("", 2, "nothing to measure"),
        ("--decision call", 2, "which is the positive one"),
        ("--decision flag --target g --positive 0", 2, "which decision stands for that"),
        ("--decision flag --positive 7", 2, "has no value"),
        ("--score points", 2, "not probabilities"),
        ("--score call", 1, "labels go to --decision"),
        ("--decision points", 1, "numbers go to --score"),
        ("--code kind", 1, "missing output"),
        ("--decision flag --threshold 0.3", 2, "takes no --decision"),
        ("--score points --multiclass", 2, "takes no --score"),
    ] {
        scratch.refuses(&measure(flags), code, cause);
    }
}

#[test]
fn a_requirement_that_is_missed_or_null_exits_with_3_after_the_outputs() {
    let scratch = with_loans();
    scratch.ok(&format!("{FIT} --mode code"));
    let audit = "audit m.json test.csv --json --html r.html";
    scratch.refuses(&format!("{audit} --require certificate.bund<=1"), 2, "`bound`");
    scratch.refuses("audit m.json train.csv --require certificate.bund<=1", 2, "not a figure");
    for wrong in ["groups<=1", "certificate.form>=0", "rows.x>=0", "accuracy>0.5", "accuracy>=nan"]
    {
        scratch.run(&format!("{audit} --require {wrong}")).ends(2);
    }
    assert!(!scratch.path("r.html").exists());
    let missed = scratch
        .run(&format!("{audit} --require accuracy>=0.999 --require rows>=5 --require rows<=5"))
        .ends(3);
    assert_has(&missed.err, "must be at least 0.999; rows is 1000, and must be at most 5");
    assert!(missed.json()["rows"] == 1000 && scratch.path("r.html").exists());
    scratch.ok(&format!(
        "{audit} --require certificate.bound<=0.2 --require rows>=1000 --require rows<=1000 \
        --require decision_gap_interval.1<=0.2 --require leakage.code.linear<=0.6"
    ));
    scratch.refuses(
        "audit m.json train.csv --require certificate.bound<=1",
        3,
        "certificate.bound is null",
    );
    let measure = "measure test.csv --sensitive hours<=30.5 --decision paid --require";
    scratch.ok(&format!("{measure} groups.hours<=30.5.rows>=100"));
    scratch.refuses(&format!("{measure} code_distance<=1"), 3, "is null");
    scratch.refuses(&format!("{measure} leakage.score.linear<=1"), 3, "is null");
}

#[test]
fn an_audit_takes_other_groups_and_another_criterion() {
    let scratch = with_loans();
    scratch.ok(&format!("{FIT} --mode code --fairness opportunity --ignore region"));
    let audit = |flags: &str| scratch.json(&format!("audit m.json test.csv {flags}"));
    let (own, odds) = (audit(""), audit("--fairness odds"));
    assert!(
        own["certificate"]["criterion"] == "opportunity"
            && odds["certificate"]["criterion"] == "odds"
    );
    assert!(
        number(&own["certificate"]["distance"]) >= number(&own["equal_opportunity_gap"]) - 1e-12
    );
    assert!(number(&odds["certificate"]["distance"]) >= number(&own["equalized_odds_gap"]) - 1e-12);
    let other = audit("--sensitive region --sensitive debt>900 --fairness parity");
    assert_eq!(
        (other["groups"].as_object().unwrap().len(), &other["warnings"]),
        (6, &Value::Array(vec![]))
    );
    assert!(number(&other["certificate"]["bound"]) > 0.8);
    assert!(scratch.json("audit m.json train.csv --sensitive region")["certificate"].is_null());

    scratch.write("test.csv", scratch.read("test.csv").replacen("paid", "unknown", 1));
    assert_eq!(audit("")["certificate"]["criterion"], "parity");
    assert!(audit("--fairness odds")["certificate"].is_null());
}

#[test]
fn codes_and_released_columns_are_compared_as_a_recipient_sees_them() {
    let scratch = crate::cases::cases();
    let digits = [(",a\n", ",1\n"), (",A\n", ",1.0\n"), (",b\n", ",2\n"), (",B\n", ",2.0\n")];
    let letters = scratch.read("code-case.csv");
    let spaces = [(",A\n", ",\"a \"\n"), (",B\n", ", b\n")];
    for (file, changes) in [("digits.csv", &digits[..]), ("spaces.csv", &spaces)] {
        scratch
            .write(file, changes.iter().fold(letters.clone(), |text, (a, b)| text.replace(a, b)));
    }
    for file in ["code-case.csv", "digits.csv", "spaces.csv"] {
        let report =
            scratch.json(&format!("measure {file} --sensitive sex --code band --released band"));
        assert!(
            number(&report["code_distance"]) > 0.999 && report["certificate"]["bound"] == 1.0,
            "{file}"
        );
        assert!(number(&report["leakage"]["released"]["nonlinear"]) > 0.99, "{file}");
    }
}

#[test]
fn spaces_around_a_code_count_in_a_table_in_memory_too() {
    let groups = || (0..200).map(|row| row % 2);
    let table = || Table::new().with_numbers("group", groups().map(f64::from)).unwrap();
    let spellings = ["a", "a "];
    for table in [
        table().with_text("code", groups().map(|group| spellings[group as usize])),
        table().with_categories("code", &spellings, groups().map(Some)),
    ] {
        let outputs = fairmetric::Outputs::new().code("code");
        let audit = AuditOptions::new().sensitive("group").measure(&table.unwrap(), &outputs);
        assert_eq!(audit.unwrap().code_distance, 1.0);
    }
}

#[test]
fn one_column_among_hundreds_is_found_and_noise_is_not() {
    let mut values = points(2000, 400, 0);
    let groups = Vec::from_iter((0..2000).map(|row| f64::from(row % 2)));
    let leakage = |values: &fairmetric::ndarray::Array2<f64>| {
        let table = Table::from_array(values.view()).unwrap();
        let outputs = fairmetric::Outputs::new().released(table.column_names());
        let table = table.with_numbers("g", groups.clone()).unwrap();
        AuditOptions::new().sensitive("g").measure(&table, &outputs).unwrap().leakage["released"]
    };
    let noise = leakage(&values);
    assert!(noise.linear.max(noise.nonlinear) < 0.55, "{noise:?}");
    values.column_mut(237).iter_mut().zip(&groups).for_each(|(x, group)| *x = *group);
    assert!(leakage(&values).linear > 0.99);
    // Only the spread tells.
    values = points(2000, 400, 0);
    values.column_mut(11).iter_mut().zip(&groups).for_each(|(x, group)| *x *= 0.1 + group);
    assert!(leakage(&values).nonlinear > 0.85);
}

#[cfg(unix)]
#[test]
fn a_gate_is_decided_without_rounding_and_whoever_reads_the_output() {
    let scratch = crate::cases::cases();
    let measure = "measure four-fifths.csv --sensitive sex --decision call";
    scratch.ok(&format!("{measure} --require disparate_impact>=0.8 --require decision_gap<=0.15"));
    scratch.run(&format!("{measure} --require disparate_impact>=0.800001")).ends(3);
    for output in ["--html -", "--json", ""] {
        let gate = format!("$F {measure} --require 'disparate_impact>=0.9' {output}");
        let ran = scratch.shell(&format!("(sleep 0.2; {gate}; echo exit $? >&2) | true"));
        assert_has(ran.err, "exit 3");
    }
}
