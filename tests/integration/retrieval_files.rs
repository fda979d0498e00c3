//! How the program reads the documents, the queries and the judgements of a metric for search.

use fairmetric::ndarray::Array2;

use crate::retrieval::simulated;
use crate::support::{Scratch, assert_has, number};

const FIT: &str =
    "fit metric documents.csv --queries queries.csv --max-iter 4 -o m.json --relevant";

/// Tables whose rows have these ids, and more columns than their embeddings'.
fn with_tables([query_id, document_id]: [fn(usize) -> String; 2]) -> Scratch {
    let (scratch, [documents, queries]) = (Scratch::new(), simulated(80, 120));
    let table = |head: &str, rows: Array2<f64>, id: fn(usize) -> String| {
        let names = String::from_iter((0..24).map(|at| format!(",e{at}")));
        let line = |row: usize| {
            format!(
                "{},text {row},{}{}\n",
                id(row),
                1990 + row % 9,
                String::from_iter(rows.row(row).iter().map(|x| format!(",{x}")))
            )
        };
        format!("{head},title,year{names}\n{}", String::from_iter((0..rows.nrows()).map(line)))
    };
    scratch.write("documents.csv", table("_id", documents, document_id));
    scratch.write("queries.csv", table("qid", queries, query_id));
    scratch
}

fn lines(head: &str, line: impl Fn(usize) -> String) -> String {
    head.to_owned() + &String::from_iter((0..80).map(|row| line(row) + "\n"))
}

#[test]
fn judgements_give_one_model_however_they_are_saved() {
    let scratch = with_tables([|row| format!("q{row}"), |row| format!("D-{row:03}")]);
    let mut expected = None;
    for (flags, text) in [
        ("", lines("", |at| format!("q{at} 0 D-{at:03} 1"))),
        ("", lines("", |at| format!("q{at}\tQ0\tD-{at:03}  2\r"))),
        ("--id _id", lines("query-id\tcorpus-id\tscore\n", |at| format!("q{at}\tD-{at:03}\t1"))),
        ("", lines("\u{feff}", |at| format!("q{at},D-{at:03}"))),
        ("", lines("", |at| format!("q{at} D-{at:03}"))),
        ("", lines("Doc ID;Relevant;Query ID\n", |at| format!("D-{at:03};TRUE;q{at}"))),
        ("", lines(",query,document\n", |at| format!("{at},{at},{at}"))),
        ("", lines("query_id,iteration,doc_id,relevance\n", |at| format!("q{at},0,D-{at:03},1.0"))),
        ("--index-base 1", lines("a,b\n", |at| format!("{0},{0}", at + 1))),
        (
            "--relevant-columns asked,clicked",
            lines("day,clicked,asked\n", |at| format!("3,D-{at:03},q{at}")),
        ),
        (
            "",
            lines("q0 0 D-000 0\nq0 0 D-000 1\nq1 0 gone 1\n", |at| format!("q{at} 0 D-{at:03} 1")),
        ),
    ] {
        scratch.write("pairs.txt", &text);
        let report = scratch.json(&format!("{FIT} pairs.txt {flags}"));
        let matrix = scratch.json("inspect m.json")["matrix"].take();
        assert_eq!((&report["map"], number(&report["pairs"])), (&"learned".into(), 80.0), "{text}");
        assert!(
            *expected.get_or_insert(matrix.clone()) == matrix
                && matrix[0].as_array().unwrap().len() == 24,
            "{text}"
        );
        assert_eq!(
            report["warnings"].as_array().unwrap().len(),
            usize::from(text.contains("gone")),
            "{text}"
        );
    }
    scratch.write("swapped.txt", lines("", |at| format!("D-{at:03},q{at}")));
    scratch.refuses(&format!("{FIT} swapped.txt"), 1, "swap the tables");
    let found = scratch.ok("neighbours m.json documents.csv --queries queries.csv -k 1").out;
    assert!(
        (0..80).filter(|at| found.contains(&format!("q{at},1,D-{at:03},"))).count() > 60,
        "{found}"
    );
    scratch.write("chunks.csv", scratch.read("documents.csv").replacen("_id", "chunk_id", 1));
    scratch.write("new.csv", scratch.read("queries.csv").replacen("qid", "query_id", 1));
    assert_eq!(scratch.ok("neighbours m.json chunks.csv --queries new.csv -k 1").out, found);
    assert!(scratch.ok("transform m.json chunks.csv").out.starts_with("chunk_id,z0,"));
    assert!(scratch.ok("transform m.json documents.csv").out.starts_with("_id,z0,z1,"));
    let audit = "audit m.json documents.csv --queries queries.csv --relevant pairs.txt --html r.html --require";
    scratch.ok(&format!("{audit} mrr>=0.8"));
    scratch.refuses(&format!("{audit} untouched.mrr>=0.8"), 3, "untouched.mrr is 0.");
    assert_has(scratch.read("r.html"), "nDCG@10");
}

#[test]
fn row_numbers_are_not_assumed_where_the_table_has_lost_rows() {
    // In a frame that has dropped rows, the labels have gaps. The pairs may name some of those rows.
    for (head, label) in
        [("", (|row| row + row / 70) as fn(usize) -> usize), ("id", |row| row + row / 2)]
    {
        let scratch = with_tables([|row| row.to_string(); 2]);
        let text = scratch.read("documents.csv");
        let mut rows = text.lines().map(|line| line.split_once(',').unwrap().1);
        let top = format!("{head},{}\n", rows.next().unwrap());
        let rows = rows.enumerate().map(|(row, rest)| format!("{},{rest}\n", label(row)));
        scratch.write("documents.csv", top + &String::from_iter(rows));
        scratch.write("pairs.txt", lines("0,1\n", |at| format!("{at},{at}")));
        scratch.refuses(
            &format!("{FIT} pairs.txt"),
            1,
            "could be the row numbers of documents.csv",
        );
        let report = scratch.json(&format!("{FIT} pairs.txt --index-base 0"));
        assert_has(&report["notices"], "pandas' default header");
    }
}

#[test]
fn what_could_be_misread_is_refused_with_its_cause() {
    // These ids are row numbers too, of other rows.
    let scratch = with_tables([|row| row.to_string(), |row| (119 - row).to_string()]);
    let own = |at: usize| format!("{at},{}", 119 - at);
    for (text, flags, code, cause) in [
        (lines("", own), "", 1, "pass --id _id or --index-base 0"),
        (
            lines("", |at| format!("{0},{0}", at + 1)),
            "--index-base 0",
            1,
            "seem to need --index-base 1",
        ),
        (lines("", |at| format!("{at},doc{at}")), "--id _id", 1, "80 of the 80 pairs name no row"),
        (lines("", |at| format!("{at} Q0 {at} 1 0.5 run")), "", 1, "TREC's qrels, and this has 6"),
        (
            lines("query,document,rank\n", |at| own(at) + ",1"),
            "",
            1,
            "name them with --relevant-columns",
        ),
        (
            lines("query,document,split\n", |at| own(at) + ",train"),
            "--id _id",
            1,
            "`train` is no grade",
        ),
        (
            lines("", |at| format!("{at} 0 {at}")),
            "--id _id",
            1,
            "every pair names the same document",
        ),
        (
            lines("qid,docid,label,score\n", |at| own(at) + ",0,0.9"),
            "--id _id",
            1,
            "could be `score`, or be in `label`",
        ),
        (
            lines("qid,docid,rank,score\n", |at| own(at) + ",1,0.9"),
            "--id _id",
            1,
            "could be `score`, or be in `rank`",
        ),
        (
            lines("qid,docid,rating,rel\n", |at| own(at) + ",3,0"),
            "--id _id",
            1,
            "could be `rel`, or be in `rating`",
        ),
        (lines("", |at| at.to_string()), "", 1, "a column of queries and one of documents"),
        (lines("", |at| own(at) + ",0"), "--id _id", 1, "no pair is relevant"),
        (lines("", |at| format!("{},{at}", own(at))), "--id _id", 1, "may hold negatives"),
        ("0,119\n1,118\n".to_owned(), "--id _id", 1, "at least 5 different queries"),
        (lines("", own), "--id year", 1, "name no row"),
        (lines("", own), "--id _id --side query --rank 4", 2, "takes no --rank"),
        (lines("", own), "--id _id --scale standard", 2, "only --features and --ignore"),
        (lines("", own), "--id _id --ignore titel", 1, "did you mean `title`"),
        (lines("", own), "--id _id --cost 1", 2, "cannot be used with"),
    ] {
        scratch.write("pairs.txt", text);
        scratch.refuses(&format!("{FIT} pairs.txt {flags}"), code, cause);
    }
    scratch.write("pairs.txt", lines("", own));
    assert_eq!(scratch.json(&format!("{FIT} pairs.txt --id _id --ignore year"))["map"], "learned");
    let names = |count: usize| Vec::from_iter((0..count).map(|at| format!("e{at}"))).join(",");
    for (text, cause) in [
        (format!("{}\n{}\n", names(25), ["0.5"; 25].join(",")), "embeddings of 25 numbers"),
        (format!("{}\n{}\n", names(23), ["0.5"; 23].join(",")), "embeddings of 23 numbers"),
        (format!("{}\n{}\n", names(24), ["0"; 24].join(",")), "line 2: the embedding is all zeros"),
        (format!("{}\n{}NaN\n", names(24), "0.5,".repeat(23)), "leaves a gap in an embedding"),
        ("vector\n\"[0.1, 0.2, 0.3, 0.4]\"\n".to_owned(), "holds lists as text"),
    ] {
        scratch.write("new.csv", text);
        scratch.refuses("transform m.json new.csv", 1, cause);
    }
    scratch.refuses(
        "fit lfr rows.csv --sensitive team --metric m.json -o f.json",
        2,
        "metric for search",
    );
}

#[test]
fn one_table_may_have_both_embeddings() {
    let (scratch, [documents, queries]) = (Scratch::new(), simulated(80, 80));
    let head = |list: &str| String::from_iter((0..24).map(|at| format!(",{list}[{at}]")));
    let cells =
        |of: &Array2<f64>, row| String::from_iter(of.row(row).iter().map(|x| format!(",{x}")));
    let line = |row| format!("r{row}{}{}", cells(&documents, row), cells(&queries, row));
    scratch.write("both.csv", lines(&format!("id{}{}\n", head("answer"), head("question")), line));
    scratch.write("pairs.csv", lines("", |row| format!("r{row},r{row}")));
    let inputs = "both.csv --queries both.csv --relevant pairs.csv";
    let fit = format!("fit metric {inputs} -o m.json --features answer");
    scratch.refuses(&fit, 1, "name it with --query-features");
    scratch.write("more.csv", lines("", |row| format!("r{row},r{row}\nr{row},r{}", 79 - row)));
    scratch.refuses(&fit.replace("pairs.csv", "more.csv"), 1, "name it with --query-features");
    let report = scratch.json(&format!("{fit} --query-features question"));
    let audit = scratch.json(&format!("audit m.json {inputs}"));
    let untouched = [&report, &audit].map(|own| number(&own["untouched"]["mrr"]));
    assert!(
        report["map"] == "learned"
            && untouched[0] < 0.9
            && (untouched[0] - untouched[1]).abs() < 1e-9
    );
    scratch.refuses("transform m.json both.csv", 2, "name one with --features");
    let [answers, questions] = ["answer", "question"]
        .map(|list| scratch.ok(&format!("transform m.json both.csv --features {list}")).out);
    assert!(answers.starts_with("id,z0,") && answers != questions);
}
