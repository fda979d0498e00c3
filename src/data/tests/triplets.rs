//! Triplet files.

use super::*;
use crate::data::Naming;

fn triplets(text: impl AsRef<[u8]>, options: &TripletOptions) -> Result<Triplets> {
    Triplets::from_reader(Cursor::new(text.as_ref().to_vec()), "r.csv", options)
}

fn items() -> Table {
    table("name,code,x\nfig,007,1\n green apple ,7,2\nlime,12,4\nLime,1.50,8\n")
}

fn rows_with(text: impl AsRef<[u8]>, options: &TripletOptions) -> Result<Vec<[usize; 3]>> {
    triplets(text, options)?.to_rows(&items())
}

fn rows(text: impl AsRef<[u8]>) -> Result<Vec<[usize; 3]>> {
    rows_with(text, &TripletOptions::new())
}

const EXPECTED: [[usize; 3]; 2] = [[0, 1, 2], [3, 2, 0]];

#[test]
fn with_or_without_a_header_in_any_dialect() {
    for header in ["", "a,b,c\n", "head,winner,loser\n", "Answers\n\n", "Answers\nx,y,z\n"] {
        for delimiter in [",", ";", "\t", " ", "|", ", "] {
            let text = format!("{header}0,1,2\n3,2,0\n").replace(',', delimiter);
            assert_eq!(rows(&text).unwrap(), EXPECTED, "{text:?}");
        }
    }
    assert_eq!(rows("0.000e+00 1.000e+00 2.000e+00\n3.0 2.0 0.0\n").unwrap(), EXPECTED);
    assert_eq!(rows(",a,b,c\n0,0,1,2\n1,3,2,0\n").unwrap(), EXPECTED);
    assert_eq!(rows(gzip("0,1,2,\r\n\r\n3,2,0,\r\n")).unwrap(), EXPECTED);
    for name in ["triplets.npy", "triplets.parquet"] {
        assert_eq!(rows(std::fs::read(fixture(name)).unwrap()).unwrap(), EXPECTED);
    }
    assert_eq!(Triplets::from_rows(EXPECTED).unwrap().to_rows(&items()).unwrap(), EXPECTED);
}

#[test]
fn numbered_names_from_a_data_frame_are_a_header() {
    assert_eq!(rows(",0,1,2\n0,0,1,2\n1,3,2,0\n").unwrap(), EXPECTED);
    let named = "0,1,2\nfig,green apple,lime\nLime,lime,fig\n";
    assert_eq!(rows_with(named, &TripletOptions::new().id("name")).unwrap(), EXPECTED);
}

#[test]
fn customary_names_give_the_roles() {
    let reordered =
        triplets("winner,loser,head,seconds\n1,2,0,9\n2,0,3,9\n", &TripletOptions::new()).unwrap();
    assert_eq!(reordered.to_rows(&items()).unwrap(), EXPECTED);
    assert_mentions(
        &reordered.answers.notices.messages()[0],
        &["`head`, `winner`, `loser`", "`TripletOptions::columns"],
    );
}

#[test]
fn a_wide_file_needs_its_columns_named() {
    let extra = |cell: &str| (0..19).map(|column| format!("{cell}{column},")).collect::<String>();
    let text =
        format!("{}c,a,b\n{1}lime, fig ,green apple\n{1}fig,Lime,lime\n", extra("x"), extra(""));
    let by_name = TripletOptions::new().id("name");
    assert_fails(rows_with(&text, &by_name), &["22 columns", "`TripletOptions::columns"]);
    assert_eq!(rows_with(&text, &by_name.clone().columns(["a", "B", "c"])).unwrap(), EXPECTED);
    assert_fails(rows_with(&text, &by_name.clone().columns(["a", "a", "c"])), &["different"]);
    assert_fails(
        rows_with(&text, &by_name.columns(["a", "b", "cc"])),
        &["`TripletOptions::columns", "`cc`"],
    );
}

#[test]
fn ids_are_only_trimmed() {
    let by_code = TripletOptions::new().id("code");
    assert_eq!(rows_with("007,7,12\n", &by_code).unwrap(), [[0, 1, 2]]);
    let by_name = TripletOptions::new().id("name");
    assert_eq!(rows_with("fig, green apple, lime\nLime, lime, fig\n", &by_name).unwrap(), EXPECTED);
    assert_fails(
        rows_with("fig,lime,Lime\nfig,lime,figs\n", &by_name),
        &["r.csv, line 2", "`figs`", "`fig`"],
    );
    let repeated = table("name,x\nfig,1\nlime,2\nfig,3\n");
    assert_fails(
        triplets("fig,lime,fig\n", &by_name).unwrap().to_rows(&repeated),
        &["line 4", "line 2", "`TripletOptions::id"],
    );
}

#[test]
fn bad_indices_name_their_line() {
    for (bad, why) in [
        ("-1", "negative"),
        ("1.5", "whole"),
        ("9", "4 rows"),
        ("1e30", "4 rows"),
        ("fig", "`TripletOptions::id"),
        ("", "empty"),
    ] {
        assert_fails(rows(format!("0,1,2\n\n0,{bad},2\n1,2,3\n")), &["r.csv, line 3", bad, why]);
    }
    let from_one = TripletOptions::new().index_base(1);
    assert_fails(rows("1,2,3\n4,3,1\n"), &["line 2", "`index_base(1)`"]);
    assert_eq!(rows_with("1,2,3\n4,3,1\n", &from_one).unwrap(), EXPECTED);
    assert_fails(rows_with("0,1,2\n", &from_one), &["line 1", "`index_base(0)`"]);
    assert_fails(rows_with("0,1,2\n", &TripletOptions::new().index_base(2)), &["0 or 1"]);
}

#[test]
fn a_damaged_first_triplet_is_not_a_header() {
    assert_fails(rows("O,1,2\n3,2,0\n"), &["line 1", "`O`"]);
    assert_fails(rows(",1,2\n3,2,0\n"), &["line 1", "empty"]);
}

#[test]
fn degenerate_answers_are_left_out_whole() {
    let text = "0,0,1\n0,1,2\n0,1,0\n2,1,1\n";
    let odd = TripletOptions::new().format(TripletFormat::OddOneOut);
    for (options, kept, count) in [
        (TripletOptions::new(), &[[0, 1, 2]][..], "3 triplets"),
        (odd.clone(), &[[0, 1, 2], [1, 0, 2]], "6 triplets"),
    ] {
        let mut notices = Notices::default();
        assert_eq!(
            triplets(text, &options)
                .unwrap()
                .resolve(Naming::Rows(&items()), &mut notices)
                .unwrap()
                .triplets,
            kept
        );
        assert_mentions(&notices.messages()[0], &[count, "left out"]);
    }
    assert_eq!(rows_with("odd,a,b\n2,0,1\n", &odd).unwrap(), [[0, 1, 2], [1, 0, 2]]);
}

#[test]
fn files_that_hold_no_triplets() {
    assert_fails(rows(""), &["r.csv is empty"]);
    assert_fails(rows("head,winner,loser\n"), &["no rows"]);
    assert_fails(rows("1,1,2\n"), &["no triplets are left"]);
    assert_fails(rows("0,1\n1,2\n"), &["three columns"]);
    assert_fails(
        rows("0,1,2,3,0\n1,2,3,0,2\n2,3,0,1,1\n"),
        &["three rows of 5 columns", "transpose"],
    );
    assert_fails(Triplets::from_rows([]).unwrap().to_rows(&items()), &["no triplets"]);
}

#[test]
fn items_without_a_table() {
    let options = TripletOptions::new();
    assert_eq!(
        Triplets::item_names([&triplets("10,9,2\n2, 10 ,-1\n", &options).unwrap()]),
        ["-1", "2", "9", "10"]
    );
    assert_eq!(
        Triplets::item_names([&Triplets::read(fixture("names.npy"), &options).unwrap()]),
        ["açaí", "fig", "lime"]
    );

    let named = triplets("fig,lime,plum\nplum,Fig,lime\n", &options).unwrap();
    let (names, mut notices) = (Triplets::item_names([&named]), Notices::default());
    assert_eq!(names, ["Fig", "fig", "lime", "plum"]);
    assert_eq!(
        named.resolve(Naming::Names(&names), &mut notices).unwrap().triplets,
        [[1, 2, 3], [3, 0, 2]]
    );
    assert_eq!(
        named.resolve(Naming::Names(&names[1..]), &mut notices).unwrap().triplets,
        [[0, 1, 2]]
    );
    assert_mentions(
        &notices.messages().join("\n"),
        &["`Fig` and `fig`", "1 triplet names an item unseen"],
    );
}

#[test]
fn a_doubtful_first_row_is_announced() {
    let recurring = format!("x,y,z\n{}", "fig,lime,plum\nplum,fig,lime\n".repeat(3));
    let with_header = triplets(recurring, &TripletOptions::new()).unwrap();
    assert_eq!(with_header.len(), 6);
    assert_mentions(&with_header.answers.notices.messages()[0], &["read as names", "`no_header"]);
    let without = triplets("ant,bee,cow\nfig,lime,plum\n", &TripletOptions::new()).unwrap();
    assert_eq!(without.len(), 2);
    assert_mentions(
        &without.answers.notices.messages()[0],
        &["read as a triplet", "`skip_rows(1)`"],
    );
}
