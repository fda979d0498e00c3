//! `release` as users run it. python/tests/test_release.py recounts its guarantee on random tables.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::process::Stdio;

use fairmetric::{ReadOptions, ReleaseParams, Table};
use rand::RngExt;

use crate::support::{Scratch, assert_has, dataset, number, random};

const GERMAN: &str = "release @german.csv --sensitive age>25";

/// people.csv: 400 rows with an id, a code, a formula, a rare category and gaps.
fn people() -> Scratch {
    let (scratch, mut random) = (Scratch::new(), random(0));
    let mut text = "person_id,zip,<b>job</b>,pay,sex,hired\n".to_owned();
    for row in 0..400 {
        let (sex, zip) = (["f", "m"][random.random_range(0..2)], ["007", "0420"][row % 2]);
        let job = if row < 4 { "astronaut" } else { ["=1+1", "cook", "?"][row % 3] };
        let pay = if row % 2 == 0 { String::new() } else { random.random_range(0..99).to_string() };
        writeln!(text, "{},{zip},{job},{pay},{sex},{}", 9000 + row, random.random_range(0..2))
            .unwrap();
    }
    scratch.write("people.csv", text);
    scratch
}

fn read(scratch: &Scratch, name: &str) -> Table {
    Table::read(scratch.path(name), &ReadOptions::new().text_columns(["zip"])).unwrap()
}

fn values(table: &Table, column: &str) -> Vec<String> {
    BTreeSet::from_iter(table.text(column).unwrap()).into_iter().collect()
}

#[test]
fn ids_and_rare_categories_stay_out_and_text_stays_text() {
    let scratch = people();
    let job = "release people.csv --sensitive sex --categorical zip --keep hired";
    let ran = scratch.ok(&format!("{job} -o out.csv --html page.html"));
    assert_has(&ran.out, "hired: outside the guarantee");
    assert_has(&ran.err, "4 cells of `<b>job</b>` are of a category too rare to release");
    let (out, page) = (read(&scratch, "out.csv"), scratch.read("page.html"));
    assert_eq!(out.column_names(), ["zip", "<b>job</b>", "pay", "hired"]);
    assert_eq!(values(&out, "zip"), ["007", "0420"]);
    assert_eq!(values(&out, "<b>job</b>"), ["'=1+1", "?", "cook"]);
    assert_eq!(out.text("hired").unwrap(), read(&scratch, "people.csv").text("hired").unwrap());
    let gaps = out.text("pay").unwrap().iter().step_by(2).filter(|pay| pay.is_empty()).count();
    assert!(gaps > 190, "{gaps}");
    assert!(!page.contains("<b>job") && page.contains("outside the guarantee: “hired”"));

    scratch.ok(&format!("{job} -o out.parquet"));
    let pay = |table: &Table| {
        Vec::from_iter(table.text("pay").unwrap().iter().map(|own| own.parse::<f64>().ok()))
    };
    assert_eq!(pay(&read(&scratch, "out.parquet")), pay(&out));
    let piped = scratch.ok(job);
    assert!(piped.out == scratch.read("out.csv") && piped.err.contains("recounted"));
}

#[test]
fn the_library_gives_the_programs_table_at_any_number_of_threads() {
    let scratch = Scratch::new();
    let job = "release @adult-test.csv.gz --sensitive sex --keep income --ignore fnlwgt";
    let [one, three] = [1, 3].map(|threads| scratch.ok(&format!("{job} --threads {threads}")).out);
    assert!(one == three);

    let summary = scratch.json(&format!("{GERMAN} --keep credit -o out.csv"));
    assert!(scratch.read("out.csv") != scratch.ok(&format!("{GERMAN} --keep credit --seed 1")).out);
    let params = ReleaseParams::new().sensitive("age>25").keep(["credit"]);
    let release = params.release(&dataset("german.csv")).unwrap();
    let (table, written) = (release.table().unwrap(), read(&scratch, "out.csv"));
    assert_eq!(
        (release.summary.gap, table.column_names()),
        (number(&summary["gap"]), written.column_names())
    );
    for name in ["purpose", "amount", "credit"] {
        assert_eq!(table.text(name).unwrap(), written.text(name).unwrap());
    }
}

#[test]
fn measure_recounts_a_release_and_catches_a_leak() {
    let scratch = Scratch::new();
    let summary = scratch.json(&format!("{GERMAN} --keep credit -o out.csv"));
    let check = "measure @german.csv --sensitive age>25 --released-file out.csv --require released_distance<=0.02";
    let audit = scratch.json(&format!("{check} --ignore credit --html page.html"));
    assert_eq!(
        [&audit["released_distance"], &audit["released_rows"]],
        [&summary["gap"], &summary["clusters"]]
    );
    assert!(audit["warnings"].as_array().unwrap().is_empty());
    assert_has(scratch.read("page.html"), "verdict clear");
    scratch.refuses(check, 3, "released_distance is 0.");

    // One group's rows differ only in how a number is spelled.
    let (ages, text) = (dataset("german.csv").text("age").unwrap(), scratch.read("out.csv"));
    let marks =
        ages.iter().map(|age| if age.parse::<u32>().unwrap() > 25 { "1234.5" } else { "1234.50" });
    let lines = text.lines().zip(std::iter::once("mark").chain(marks));
    scratch
        .write("out.csv", lines.map(|(line, mark)| format!("{line},{mark}\n")).collect::<String>());
    scratch.refuses(&format!("{check} --ignore credit"), 3, "released_distance is 1");
    scratch.refuses(
        "measure rows.csv --sensitive team --released-file out.csv",
        1,
        "is not a release of",
    );
}

#[test]
fn what_cannot_be_done_is_refused_and_leaves_the_old_output() {
    let scratch = people();
    let text = scratch.read("people.csv");
    scratch.write("lone.csv", text.replacen(",m,", ",x,", 1));
    scratch.write("twice.csv", text.replace("9001", "9000"));
    scratch.write("few.csv", text.lines().take(10).collect::<Vec<_>>().join("\n"));
    scratch.write("out.csv", "the old file");
    for (arguments, code, cause) in [
        ("lone.csv", 3, "the group `x` has only 1 row; --max-gap 0.5"),
        ("few.csv", 3, "only 9 rows have a group"),
        ("twice.csv --id person_id", 1, "`9000` is a repeated id"),
        ("people.csv --weight pay", 2, "balances whole rows"),
        ("people.csv --target hired", 2, "name it in --keep"),
        ("people.csv --fairness odds", 2, "needs --target"),
        ("people.csv --max-gap 0", 2, "between 0 and 1"),
        ("people.csv --preserve sex", 2, "is left out or copied"),
        ("people.csv --html ./out.csv", 2, "name the same file"),
        ("people.csv --html people.csv", 2, "would overwrite the input"),
    ] {
        scratch.refuses(&format!("release {arguments} --sensitive sex -o out.csv"), code, cause);
        assert_eq!(scratch.read("out.csv"), "the old file");
    }
}

#[test]
fn rows_that_lack_a_group_or_a_label_are_released_near_themselves_and_told_of() {
    let (scratch, mut random) = (Scratch::new(), random(1));
    let mut text = "x,group,label\n".to_owned();
    for row in 0..600 {
        let group = if row % 100 == 0 { "" } else { ["a", "b"][random.random_range(0..2)] };
        let label = if row == 301 { "" } else { ["no", "yes"][random.random_range(0..2)] };
        writeln!(text, "{row},{group},{label}").unwrap();
    }
    scratch.write("gaps.csv", text);
    let job = "release gaps.csv --sensitive group --fairness odds --target label -o out.csv";
    let summary = scratch.json(job);
    assert!(summary["ungrouped_rows"] == 6 && summary["rows"] == 600);
    assert_has(&summary["warnings"], "6 rows lack a sensitive value");
    assert_has(&summary["warnings"], "without a label are too few");
    let released = read(&scratch, "out.csv").text("x").unwrap();
    for row in [0, 100, 200, 300, 301, 400, 500] {
        assert!((released[row].parse::<f64>().unwrap() - row as f64).abs() < 40.0, "{row}");
    }
}

#[test]
fn names_stay_out_even_if_each_has_several_rows_and_codes_stay_whole() {
    let (scratch, mut random) = (Scratch::new(), random(2));
    let mut text = "who,seen,zip,dose,sex\n".to_owned();
    for row in 0..600 {
        let (person, zip) = (row % 100, ["02139", "10001", "00501"][random.random_range(0..3)]);
        let (seen, sex) = (
            format!("20{}-03-{}", 10 + row % 15, 10 + row % 19),
            ["f", "m"][random.random_range(0..2)],
        );
        writeln!(text, "Someone {person},{seen},{zip},{},{sex}", person % 7).unwrap();
    }
    scratch.write("visits.csv", text);
    let ran = scratch.ok("release visits.csv --sensitive sex -o out.csv --quiet");
    assert_has(ran.err, "are left out: `who`, `seen`; --keep copies one");
    let out = read(&scratch, "out.csv");
    assert_eq!(out.column_names(), ["zip", "dose"]);
    assert_eq!(values(&out, "zip"), ["00501", "02139", "10001"]);
    assert_has(scratch.ok("release visits.csv --sensitive sex --categorical who").out, "Someone 1");
    scratch.refuses(
        "release visits.csv --sensitive sex --ignore zip,dose",
        1,
        "no column is left to release",
    );
}

#[test]
fn the_gap_that_is_named_does_for_every_label() {
    let scratch = Scratch::new();
    let rows = [("a", "f", 3), ("a", "m", 40), ("b", "f", 1), ("b", "m", 40), ("c", "m", 3)];
    let rows = rows
        .iter()
        .flat_map(|&(label, sex, count)| (0..count).map(move |x| format!("{x},{label},{sex}\n")));
    scratch.write("few.csv", "x,label,sex\n".to_owned() + &rows.collect::<String>());
    let job = "release few.csv --sensitive sex --fairness odds --target label -o out.csv";
    scratch.refuses(
        &format!("{job} --max-gap 0.001"),
        3,
        "only 1 row with the label `b`; --max-gap 0.501 can",
    );
    assert_has(
        scratch.ok(&format!("{job} --max-gap 0.501")).err,
        "`f` has no rows with the label `c`",
    );
    let check = "measure few.csv --sensitive sex --fairness odds --target label --multiclass --released-file out.csv";
    assert_has(scratch.ok(check).out, "among those with the same label");
}

#[test]
fn a_kill_leaves_the_older_output_whole() {
    let (scratch, mut random) = (people(), random(0));
    let (job, old) = ("release people.csv --sensitive sex -o out.csv", "the old file");
    let started = std::time::Instant::now();
    scratch.ok(job);
    let (whole_run, new) = (started.elapsed(), scratch.read("out.csv"));
    for _ in 0..30 {
        scratch.write("out.csv", old);
        let mut child =
            scratch.command(job).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(whole_run.mul_f64(random.random_range(0.0..1.1)));
        child.kill().unwrap();
        child.wait().unwrap();
        assert!([old, &new].contains(&&*scratch.read("out.csv")));
    }
    // At the limit of a file's size, the system kills the program in the middle of its write.
    scratch.write("out.csv", old);
    let killed = scratch.shell(&format!("ulimit -c 0; ulimit -f 1; exec $F {job}"));
    assert!(killed.code.is_none() && scratch.read("out.csv") == old);
}
