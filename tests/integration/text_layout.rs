//! Text files with odd quoting or encoding, or with more in them than a header and rows.

use serde_json::json;

use crate::exports::{CLEAN, FIT, Figures, MEASURE, assert_figures, exports, with_cells};
use crate::support::assert_has;

#[test]
fn each_fault_of_quoting_names_the_flag_that_mends_it() {
    let scratch = exports();
    let unit = |cell: fn(usize) -> &'static str| with_cells(&scratch, 3, |row, _| cell(row).into());
    scratch.write(
        "inches.csv",
        unit(|row| [[r#""big"#, r#"12""#][row % 2], "x"][usize::from(row / 2 != 9)]),
    );
    scratch.write("open.csv", unit(|row| if row == 300 { r#""big"# } else { "x" }));
    scratch.write("ends.csv", unit(|_| r#""pipe 5\"""#));
    scratch.write("comma.csv", unit(|row| if row == 7 { r#""a \", b""# } else { "x" }));
    scratch.write("single.csv", unit(|row| if row == 7 { "'a, b'" } else { "x" }));
    for (file, cause, mend, figures) in [
        (
            "stray-quote.tsv",
            "line 62: a quoted cell runs from here over 201 lines",
            "--quote none",
            Figures(400, 0.1849, 0.688),
        ),
        (
            "backslash.csv",
            "line 2: a quote within a cell has a backslash",
            r"--escape '\'",
            Figures(400, 0.1302, 0.7767),
        ),
        ("inches.csv", "line 20: a quoted cell runs from here over 2 lines", "--quote none", CLEAN),
        ("open.csv", "line 302: a quote opens here", "--quote none", CLEAN),
        ("ends.csv", "line 2: a quote within a cell has a backslash", r"--escape '\'", CLEAN),
        ("comma.csv", "line 9: the row has 7 cells", r"--escape '\'", CLEAN),
        ("single.csv", "line 9: the row has 7 cells", r#"--quote "'""#, CLEAN),
    ] {
        let error = scratch.run(&format!("measure {file} {MEASURE}")).ends(1).err;
        assert_has(&error, cause);
        assert_has(&error, mend);
        assert_figures(
            &scratch.shell(&format!("$F measure {file} {MEASURE} {mend} --json")).json(),
            figures,
        );
    }
    let vectors = "fit metric words.vec --no-header --skip-rows 1 --id c1 --triplets word-triplets.csv -o m.json";
    scratch.refuses(vectors, 1, "--quote none");
    let fit = scratch.json(&format!("{vectors} --quote none"));
    let points = scratch.json("transform m.json words.vec --no-header --skip-rows 1 --quote none");
    assert_eq!((&points["rows"], &fit["feature_count"]), (&json!(120), &json!(8)));
}

#[test]
fn a_cell_of_several_lines_of_prose_is_one_cell() {
    let scratch = exports();
    scratch.write(
        "t.csv",
        with_cells(&scratch, 3, |_, _| "\"one, two, three\nfour, five, six, seven\"".into()),
    );
    assert_figures(&scratch.json(&format!("measure t.csv {MEASURE}")), CLEAN);
    let insisted = scratch.json(&format!("measure stray-quote.tsv {MEASURE} --quote \""));
    assert_eq!(insisted["rows"], 200);
}

#[test]
fn rows_that_describe_the_columns_are_no_data() {
    let scratch = exports();
    let survey = "measure survey-export.csv --sensitive sex --decision call=1";
    scratch.refuses(survey, 1, "line 2: this row seems to describe the columns");
    scratch.refuses(survey, 1, "--skip-after-header 2");
    assert_figures(
        &scratch.json(&format!("{survey} --skip-after-header 2")),
        Figures(400, 0.1148, 0.7984),
    );

    let clean = scratch.read("clean.csv");
    scratch.write("units.csv", clean.replacen('\n', "\n,years,\"dollars\nan hour\",,,\n", 1));
    let answer = |line: &str| {
        format!("{},{}\n", &line[..1], ["no", "yes"][usize::from(line.ends_with('1'))])
    };
    let answers: String = clean.lines().skip(1).map(answer).collect();
    scratch.write("words.csv", format!("sex,call\nYour sex,Did they phone?\n{answers}"));
    scratch.write("year.csv", clean.replacen('\n', "\nSex?,Age?,2020,Unit?,Hired?,Called?\n", 1));
    scratch.write("withheld.csv", clean.replacen('\n', "\n,Withheld,Withheld,,,\n", 1));
    scratch.ok("measure withheld.csv --sensitive unit --decision call");
    assert_has(
        scratch.ok(&format!("measure clean.csv {MEASURE} --skip-after-header 1")).err,
        "looks like data",
    );
    for file in ["units.csv", "words.csv", "year.csv"] {
        scratch.refuses(&format!("measure {file} {MEASURE}"), 1, "--skip-after-header 1");
        assert_figures(
            &scratch.json(&format!("measure {file} {MEASURE} --skip-after-header 1")),
            CLEAN,
        );
    }
    scratch.refuses(
        &format!("measure clean.csv {MEASURE} --skip-after-header 999"),
        1,
        "at most 400 rows",
    );
}

#[test]
fn text_that_is_not_utf8_needs_its_encoding() {
    let scratch = exports();
    scratch.refuses(&format!("measure cyrillic.csv {MEASURE}"), 1, "line 2: the text is not UTF-8");
    scratch.refuses(&format!("measure cyrillic.csv {MEASURE}"), 1, "often --encoding windows-1252");
    scratch.ok(&format!("fit lfr cyrillic.csv {FIT} --encoding windows-1251"));
    assert_has(scratch.read("m.json"), "север");

    // The encoding is that of every text file of the command.
    let legacy = |text: String| encoding_rs::WINDOWS_1252.encode(&text).0.into_owned();
    scratch.write("towns.csv", legacy("town,x\nZürich,1\nGenève,2\nLyon,9\n".into()));
    scratch.write("answers.csv", legacy("anchor,near,far\nZürich,Genève,Lyon\n".into()));
    let fit = "fit metric towns.csv --id town --triplets answers.csv -o m.json";
    scratch.refuses(fit, 1, "--encoding");
    assert_eq!(scratch.json(&format!("{fit} --encoding windows-1252"))["triplets"], 1);
}

#[test]
fn notes_below_the_table_are_skipped_and_damaged_rows_are_not() {
    let scratch = exports();
    let found = scratch.json(&format!("measure footer.csv {MEASURE}"));
    assert_figures(&found, CLEAN);
    assert_has(
        &found["notices"],
        "skipped 2 lines below the table (`Sum lent under plan A: 81250`)",
    );
    let clean = scratch.read("clean.csv");
    for notes in [
        "(400 rows)\n",
        ",,,,,\nSource: HR,,,,,\nConfidential,,,,,\n",
        "\nNotes\n\"Pay is gross,\nby the hour\"",
        "# Exported on 2024-05-01, by HR\n",
    ] {
        scratch.write("t.csv", clean.clone() + notes);
        let found = scratch.json(&format!("measure t.csv {MEASURE}"));
        assert_figures(&found, CLEAN);
        assert_has(&found["notices"], "below the table");
    }
    for damage in [
        "M",
        "Ann Lee,51\n",
        "\nM,51,55.1",
        "\nM;51;55.1;south;0;1\n",
        "Source: HR\nM,51,55.1,south,0,1\n",
    ] {
        scratch.write("t.csv", clean.clone() + damage);
        scratch.refuses(&format!("measure t.csv {MEASURE}"), 1, "the row has");
    }
    for rows in ["Two or more,,,,,0\n", "\nX,,,north,,1\n", &"Two or more,,,,,\n".repeat(9)] {
        scratch.write("t.csv", clean.clone() + rows);
        let table = fairmetric::Table::read(scratch.path("t.csv"), &Default::default()).unwrap();
        assert_eq!(table.rows(), 400 + rows.trim().lines().count(), "{rows}");
    }
    scratch.write("t.csv", "at,x\n2024-05-01 10:00,1\n2024-05-01 11:00,2\nSource: HR\n");
    assert_eq!(
        fairmetric::Table::read(scratch.path("t.csv"), &Default::default()).unwrap().rows(),
        2
    );
    // The end of a long file is found wherever it is cut into pieces.
    let (header, body) = clean.split_once('\n').unwrap();
    for times in [32, 33, 36, 65] {
        scratch.write("t.csv", format!("{header}\n{}\nSource: HR\n", body.repeat(times)));
        let table = fairmetric::Table::read(scratch.path("t.csv"), &Default::default()).unwrap();
        assert_eq!((table.rows(), table.notices().len()), (400 * times, 1));
    }
}

#[test]
fn no_command_takes_a_row_of_totals_for_data() {
    let scratch = exports();
    scratch.ok(&format!("fit lfr clean.csv {FIT}"));
    let clean = scratch.read("clean.csv");
    let (header, body) = clean.split_once('\n').unwrap();
    let calls = body.lines().filter(|line| line.ends_with('1')).count();
    // The longer file is predicted in several blocks.
    for times in [1, 600] {
        scratch.write(
            "t.csv",
            format!("{header}\n{}Total,,,,,{}\n", body.repeat(times), calls * times),
        );
        for command in
            ["predict m.json t.csv -o out.csv", "measure t.csv --sensitive sex --decision call>0"]
        {
            scratch.refuses(command, 1, "`Total` labels a row of totals");
        }
    }
}
