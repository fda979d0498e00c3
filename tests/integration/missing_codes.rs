//! Words and far numbers that stand for a missing value.

use crate::exports::{FIT, Figures, assert_figures, exports, with_cells};
use crate::support::assert_has;

#[test]
fn a_word_among_numbers_is_no_group_label_or_decision() {
    let scratch = exports();
    let dots = "measure dot-groups.csv --sensitive sex=1 --decision call";
    scratch.refuses(dots, 1, "column `sex`: `.` is a word in a column that is otherwise numbers");
    scratch.refuses(dots, 1, "--missing .");
    assert_figures(&scratch.json(&format!("{dots} --missing .")), Figures(306, 0.2191, 0.6652));
    assert_eq!(scratch.json(&format!("{dots} --literal sex"))["rows"], 400);

    let words = |column, word: &'static str| {
        with_cells(&scratch, column, move |row, own| (if row % 9 == 8 { word } else { own }).into())
    };
    scratch.write("labels.csv", words(4, "pending"));
    scratch.write("calls.csv", words(5, ".a"));
    for (command, word) in [
        ("fit lfr labels.csv --sensitive sex --target hired=1 -o m.json", "pending"),
        ("fit lfr labels.csv --sensitive sex --target hired --multiclass -o m.json", "pending"),
        ("fit lfr labels.csv --sensitive hired --target call -o m.json", "pending"),
        ("fit metric labels.csv --labels hired --cost 1 -o m.json", "pending"),
        ("measure calls.csv --sensitive sex --decision hired --target call=1", ".a"),
    ] {
        scratch.refuses(command, 1, "line 10, column");
        scratch.refuses(command, 1, &format!("set --missing {word};"));
        scratch.ok(&format!("{command} --literal hired,call"));
    }
    for decision in ["call", "call=1"] {
        scratch.refuses(
            &format!("measure calls.csv --sensitive sex --decision {decision}"),
            1,
            "remove those rows",
        );
    }
    // A model's own words are values, and new ones among its numbers are not.
    scratch.ok("fit lfr labels.csv --sensitive hired --target call --literal hired -o words.json");
    scratch.ok("audit words.json labels.csv");
    scratch.ok("fit lfr clean.csv --sensitive hired --target call -o numbers.json");
    scratch.refuses("audit numbers.json labels.csv", 1, "fit again with --missing pending");
}

#[test]
fn a_far_code_is_on_neither_side_of_a_threshold() {
    let scratch = exports();
    let by_age = "--sensitive age>=62 --decision call";
    scratch.refuses(
        &format!("measure age-code.csv {by_age}"),
        1,
        "`8888` is in 91 rows, far outside",
    );
    assert_figures(
        &scratch.json(&format!("measure age-code.csv {by_age} --missing 8888")),
        Figures(309, 0.3935, 0.4027),
    );
    assert_eq!(scratch.json(&format!("measure age-code.csv {by_age} --literal age"))["rows"], 400);
    for codes in ["-9", "997,998,999", "-999,999"] {
        let each = Vec::from_iter(codes.split(','));
        scratch.write(
            "t.csv",
            with_cells(&scratch, 1, |row, own| (*each.get(row % 10).unwrap_or(&own)).into()),
        );
        scratch.refuses(&format!("measure t.csv {by_age}"), 1, &format!("--missing {codes};"));
        scratch.refuses(
            "fit lfr t.csv --sensitive sex --target age>40 -o m.json",
            1,
            "far outside",
        );
        let left = scratch.json(&format!("measure t.csv {by_age} --missing {codes}"));
        assert_eq!(left["rows"], 400 - 40 * each.len());
    }
    for (scale, codes) in [(2, "-8,-9"), (3, "97,98,99")] {
        let each = Vec::from_iter(codes.split(','));
        scratch.write(
            "t.csv",
            with_cells(&scratch, 1, |row, _| {
                each.get(row % 10).map_or((row % scale + 1).to_string(), |&code| code.into())
            }),
        );
        scratch.refuses(
            "measure t.csv --sensitive age>=2 --decision call",
            1,
            &format!("--missing {codes};"),
        );
    }
    // `--missing 0` would empty half of the decisions too.
    scratch.write(
        "t.csv",
        with_cells(
            &scratch,
            1,
            |row, own| if row % 9 == 0 { "0".into() } else { format!("7{own}") },
        ),
    );
    scratch.refuses(
        "measure t.csv --sensitive age>750 --decision call",
        1,
        "empty those cells; if",
    );
    // A long tail, a cap, and a rule about the far value itself are all meant.
    scratch.ok("measure @adult-test.csv.gz --sensitive capital-gain>5000 --decision income=>50K");
    scratch.write(
        "t.csv",
        with_cells(
            &scratch,
            2,
            |row, own| if row % 3 == 0 { "0".into() } else { format!("10{own}") },
        ),
    );
    scratch.ok("measure t.csv --sensitive pay>0 --decision call");
}

#[test]
fn a_far_value_in_a_feature_is_named_even_if_it_is_the_commonest() {
    let scratch = exports();
    for (code, tenths) in [("8888", 2), ("8888", 5), ("8888", 8), ("-9999", 6)] {
        scratch.write(
            "t.csv",
            with_cells(&scratch, 1, |row, own| (if row % 10 < tenths { code } else { own }).into()),
        );
        assert_has(
            &scratch.json(&format!("fit lfr t.csv {FIT}"))["warnings"],
            &format!("--missing {code}"),
        );
    }
}
