//! Tables as people really keep them, each of which could be misread without a word.

use fairmetric::{LfrModel, Model};
use serde_json::{Value, json};

use crate::support::{Scratch, assert_has, in_repository, number};

const ROLES: &str = "--target hired --sensitive sex -o m.json";

pub fn cases() -> Scratch {
    let scratch = Scratch::new();
    for file in std::fs::read_dir(in_repository("tests/fixtures/cases")).unwrap().flatten() {
        std::fs::copy(file.path(), scratch.path("").join(file.file_name())).unwrap();
    }
    scratch
}

fn model(scratch: &Scratch) -> LfrModel {
    Model::load(scratch.path("m.json")).unwrap().into_lfr().unwrap()
}

/// The column of scores that `predict` prints.
fn scores(csv: &str) -> Vec<f64> {
    let at = csv.lines().next().unwrap().split(',').position(|name| name == "probability").unwrap();
    csv.lines().skip(1).map(|line| line.split(',').nth(at).unwrap().parse().unwrap()).collect()
}

#[track_caller]
fn assert_close(found: &str, expected: &str) {
    let (found, expected) = (scores(found), scores(expected));
    assert_eq!(found.len(), expected.len());
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5));
}

#[test]
fn a_stray_group_does_not_steer_the_fit() {
    let scratch = cases();
    for more in ["", "--seed 1", "--seed 2"] {
        let fit = scratch.json(&format!("fit lfr stray-group.csv {ROLES} --mode soft {more}"));
        assert_has(
            &fit["warnings"],
            "left out of its gaps and ratios, so the model may be unfair to them: `X`",
        );
        let gap = number(&scratch.json("audit m.json two-groups.csv")["decision_gap"]);
        assert!(gap <= 0.02, "{more}: {gap}");
    }
}

#[test]
fn flags_in_words_and_in_digits_give_the_same_predictions() {
    let scratch = cases();
    scratch.ok(&format!("fit lfr flag-words.csv {ROLES}"));
    for model in ["m.json", "flag-words.v1.json"] {
        let predict = |file| scratch.ok(&format!("predict {model} {file}"));
        let (words, digits) = (predict("flag-words.csv"), predict("flag-digits.csv"));
        assert_eq!((words.out, digits.err.as_str()), (digits.out, ""));
    }
    scratch.write("other.csv", scratch.read("flag-words.csv").replace("e\n", "ish\n"));
    assert_has(
        scratch.ok("predict m.json other.csv").err,
        "warning: nearly all values of `insured`",
    );
}

#[test]
fn flags_match_as_labels_and_as_groups() {
    let scratch = cases();
    for roles in ["--target insured --sensitive sex", "--target hired --sensitive insured"] {
        scratch.ok(&format!("fit lfr flag-words.csv {roles} -o m.json"));
        let [words, digits] =
            ["words", "digits"].map(|kind| scratch.json(&format!("audit m.json flag-{kind}.csv")));
        assert_eq!((&words["rows"], &words["groups"]), (&json!(200), &digits["groups"]));
    }
}

#[test]
fn codes_that_are_equal_as_numbers_stay_apart() {
    let scratch = cases();
    let roles = "--target hired --sensitive unit --categorical diagnosis -o m.json";
    let fit = scratch.json(&format!("fit lfr codes.csv {roles}"));
    assert_eq!(fit["groups"], json!({"2.1": 75, "2.10": 69, "2.2": 56}));
    for code in ["0420", "420", "42", "V10"] {
        assert!(model(&scratch).features().contains(&format!("diagnosis={code}")), "{code}");
    }
    // A model that learnt them as one category goes on reading them so.
    assert_close(&scratch.ok("predict codes.v1.json codes.csv").out, &scratch.read("codes.v1.csv"));
}

#[test]
fn a_point_and_zero_from_a_joined_export_make_no_new_label_or_group() {
    let scratch = cases();
    let fit = |spell: fn(usize, usize) -> String, roles: &str| {
        let row =
            |at: usize| format!("{},{},{}\n", at % 17, spell(at, at % 2 + 1), spell(at, at % 3));
        scratch.write("t.csv", format!("x,g,y\n{}", String::from_iter((0..120).map(row))));
        scratch
            .ok(&format!("fit lfr t.csv --sensitive g --target y {roles} --max-iter 9 -o m.json"));
        scratch.read("m.json")
    };
    for roles in ["--positive 2", "--multiclass --mode code"] {
        let joined = fit(|at, n| if at < 60 { format!("{n}") } else { format!("{n}.0") }, roles);
        assert_eq!(joined, fit(|_, n| n.to_string(), roles));
    }
}

#[test]
fn a_rule_takes_the_code_that_it_names() {
    let scratch = cases();
    scratch.write("t.csv", scratch.read("codes.csv").replace(",2.2\n", ",2.1\n"));
    for file in ["codes.csv", "t.csv"] {
        scratch.ok(&format!(
            "fit lfr {file} --sensitive sex --target unit=2.10 --features pay -o m.json"
        ));
        let majority = number(&scratch.json(&format!("audit m.json {file}"))["majority_accuracy"]);
        assert_eq!(majority, 131.0 / 200.0);
    }
}

#[test]
fn north_america_is_not_missing() {
    let scratch = cases();
    let fit = |more| scratch.json(&format!("fit lfr group-na.csv --target hired -o m.json {more}"));
    assert_eq!(fit("--sensitive region=NA")["rows"], 200);
    let dropped = fit("--sensitive region");
    assert_has(&dropped["warnings"], "`NA` in `region` is missing");
    assert_has(&dropped["warnings"], "--missing ''");
    assert_eq!(fit("--sensitive region --missing=")["groups"]["NA"], 69);
    assert_eq!(scratch.json("audit m.json group-na.csv")["groups"]["NA"]["rows"], 69);
}

#[test]
fn a_word_or_a_number_may_stand_for_a_missing_value() {
    let scratch = cases();
    scratch.refuses(&format!("fit lfr withheld.csv {ROLES}"), 1, "--missing Withheld");
    let [empty, word, number] = ["", "Withheld", "-999"].map(|mark| {
        scratch.write("t.csv", scratch.read("withheld.csv").replace("Withheld", mark));
        let flag = if mark.is_empty() { String::new() } else { format!("--missing {mark}") };
        scratch.ok(&format!("fit lfr t.csv {ROLES} {flag}"));
        scratch.ok("predict m.json t.csv").out
    });
    assert!(empty == word && empty == number);
}

#[test]
fn crossed_groups_have_names_of_their_own() {
    let roles = "--target hired --sensitive first --sensitive second -o m.json";
    let fit = cases().json(&format!("fit lfr crossed-names.csv {roles}"));
    assert_eq!(fit["groups"], json!({"\"A & B\" & C": 62, "A & \"B & C\"": 73, "A & C": 65}));
}

#[test]
fn a_rule_gives_the_labels_that_a_column_of_its_outcomes_would() {
    let scratch = cases();
    let passed = |line: &str| {
        let (features, grade) = line.rsplit_once(',').unwrap();
        format!(
            "{features},{}\n",
            grade.parse().map_or(grade, |g: u8| ["0", "1"][usize::from(g >= 10)])
        )
    };
    scratch.write("passed.csv", scratch.read("grades.csv").lines().map(passed).collect::<String>());
    let [rule, column] = [("grades", "grade>=10"), ("passed", "grade")].map(|(file, target)| {
        scratch.ok(&format!("fit lfr {file}.csv --target {target} --sensitive sex -o m.json"));
        let audit = scratch.json(&format!("audit m.json {file}.csv"));
        // The labels' own names differ.
        let names = [("grade<10", "0"), ("grade>=10", "1")];
        let groups =
            names.iter().fold(audit["groups"].to_string(), |text, (a, b)| text.replace(a, b));
        (scores(&scratch.ok("predict m.json grades.csv").out), groups)
    });
    assert_eq!(rule, column);
}

#[test]
fn an_odd_layout_is_refused_with_the_flag_that_mends_it() {
    let scratch = cases();
    for (file, cause, mend) in [
        ("two-headers.csv", "the true header, take it with --skip-rows 1", "--skip-rows 1"),
        ("wrapped-lines.csv", "wrapped in quotes; split it with --delimiter ';'", "--delimiter ;"),
        ("table.arff", "is an ARFF file", "--skip-rows 9 --columns pay,years,sex,hired"),
    ] {
        scratch.refuses(&format!("fit lfr {file} {ROLES}"), 1, cause);
        let fit = scratch.json(&format!("fit lfr {file} {ROLES} {mend}"));
        assert_eq!((&fit["rows"], &fit["feature_count"]), (&json!(80), &json!(2)), "{file}");
    }
}

#[test]
fn rounding_noise_is_no_scale() {
    let scratch = cases();
    scratch.write("later.csv", scratch.read("rounding-noise.csv").replace(",0.3\n", ",0.31\n"));
    assert_has(
        scratch.ok(&format!("fit lfr rounding-noise.csv {ROLES}")).err,
        "`rate` is constant",
    );
    for model in ["m.json", "rounding-noise.v1.json"] {
        let audit = |file| number(&scratch.json(&format!("audit {model} {file}"))["auc"]);
        let (before, later) = (audit("rounding-noise.csv"), audit("later.csv"));
        assert!(before > 0.6 && (before - later).abs() < 0.01, "{model}: {before}, {later}");
    }
}

#[test]
fn an_outlier_is_named_and_a_robust_scale_withstands_it() {
    let scratch = cases();
    scratch.write("clean.csv", scratch.read("outlier.csv").replace("9999999.0", "50"));
    for job in ["lfr --target hired --sensitive sex", "metric --labels hired --cost 0.01"] {
        let warned = scratch.ok(&format!("fit {job} outlier.csv -o m.json")).err;
        assert_has(&warned, "warning: far values such as `9999999` in line 9");
        assert_has(&warned, "`pay`; correct them, use --scale robust");
    }
    let accuracy = |rest: &str| {
        scratch.ok(&format!("fit lfr {rest} {ROLES} --parity-weight 0 --decision-weight 0"));
        number(&scratch.json("audit m.json clean.csv")["accuracy"])
    };
    let [clean, flat, robust] =
        ["clean.csv", "outlier.csv", "outlier.csv --scale robust"].map(accuracy);
    assert!(robust >= clean - 0.02 && flat < clean - 0.02, "{clean}, {flat}, {robust}");
}

/// `two-groups.csv`, with each data line changed by its index.
fn changed(change: impl Fn(usize, &str) -> String) -> Scratch {
    let scratch = cases();
    let text = scratch.read("two-groups.csv");
    let (header, rows) = text.split_once('\n').unwrap();
    let rows: Vec<_> = rows.lines().enumerate().map(|(at, line)| change(at, line)).collect();
    scratch.write("t.csv", format!("{header}\n{}\n", rows.join("\n")));
    scratch
}

#[test]
fn leakage_is_probed_from_thirty_rows() {
    for (rows, is_probed) in [(40, true), (30, true), (29, false)] {
        let scratch =
            changed(|at, line| line.replace(['F', 'M'], if at < rows { "F" } else { "M" }));
        scratch.ok(&format!("fit lfr two-groups.csv {ROLES}"));
        let audit = scratch.json("audit m.json t.csv");
        assert_eq!(audit["leakage"]["code"]["linear"] != Value::Null, is_probed, "{rows}");
    }
}

#[test]
fn a_row_that_is_left_out_has_no_unseen_category() {
    let scratch = changed(|at, line| if at == 5 { "50,,Q,1".into() } else { line.into() });
    let fit = scratch.json("fit lfr t.csv --target hired --sensitive years>15 -o m.json");
    assert!(fit["rows"] == 599 && !fit.to_string().contains("unseen"), "{fit}");
}

#[test]
fn a_class_of_one_row_is_mentioned() {
    let scratch = changed(|at, line| if at == 5 { "50,9,F,7".into() } else { line.into() });
    for job in
        ["metric --labels hired", "lfr --target hired --sensitive sex --multiclass --mode code"]
    {
        assert_has(scratch.ok(&format!("fit {job} t.csv -o m.json")).err, "their spelling: `7`");
    }
}

#[test]
fn no_column_that_has_a_role_is_offered_for_another() {
    let scratch = cases();
    let refused = |roles| scratch.run(&format!("fit lfr two-groups.csv {roles} -o m.json")).err;
    assert_has(refused("--target hired --sensitive yeras"), "did you mean `years`?");
    for roles in ["--target hired --sensitive hire", "--target se --sensitive sex"] {
        assert_has(refused(roles), "the columns are `pay`");
    }
}
