//! A folder or a glob of files is one table.

use super::*;
use crate::io::OutputFile;

fn folder(files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    folder
}

fn refusal(path: impl AsRef<Path>) -> String {
    Table::read(path, &ReadOptions::new()).unwrap_err().to_string()
}

#[test]
fn parts_are_joined_in_the_order_of_their_numbers_whatever_their_dialects() {
    let folder = folder(&[
        ("part-10.csv", b"B;a\r\nz;5\r\n"),
        ("part-2.csv.gz", &gzip("a,b\n3,y\n4.5,x\n")),
        ("part-1.csv", b"a,b\n1,x\n2,y"),
        ("part-0.csv", b"a,b\n"),
        ("part-3.csv", b""),
        ("_SUCCESS", b"done"),
        (".part-1.csv.crc", b"\x01\x02"),
    ]);
    for path in [folder.path().to_owned(), folder.path().join("part-*")] {
        let joined = Table::read(&path, &ReadOptions::new()).unwrap();
        assert_eq!(joined.text("a").unwrap(), ["1", "2", "3", "4.5", "5"]);
        assert_eq!(joined.text("b").unwrap(), ["x", "y", "y", "x", "z"]);
        let blocks = TableReader::open(&path, &ReadOptions::new()).unwrap();
        let streamed: Vec<_> = blocks.flat_map(|block| block.unwrap().text("b").unwrap()).collect();
        assert_eq!(streamed, joined.text("b").unwrap());
    }
}

#[test]
fn a_fault_names_its_part() {
    let other = folder(&[("1.csv", b"a,b\n1,2\n"), ("2.csv", b"a,c\n1,2\n")]);
    let message = refusal(other.path());
    assert!(message.contains("2.csv has other columns") && message.contains("`b`, and it has `c`"));
    let ragged = folder(&[("1.csv", b"a,b\n1,2\n"), ("2.csv", b"a,b\n1,2\n1,2,3\n")]);
    assert!(refusal(ragged.path()).contains("2.csv, line 3"));

    let word = folder(&[("1.csv", b"a,b\n1,2\n3,4\n"), ("2.csv", b"b,a\n5,6\n7,oops\n")]);
    let table = Table::read(word.path(), &ReadOptions::new()).unwrap();
    let message = Weights::read(&columns(&table), "a").err().unwrap().to_string();
    assert!(message.contains("line 3 of 2.csv, column `a`: `oops`"), "{message}");

    assert!(refusal(word.path().join("*.parquet")).ends_with("there is no file to read"));
    std::fs::create_dir(word.path().join("2020")).unwrap();
    assert!(refusal(word.path()).contains("2020 is a folder among the parts"));
}

#[test]
fn no_output_replaces_a_part() {
    let folder = folder(&[("1.csv", b"a,b\n1,2\n")]);
    for input in [folder.path().to_owned(), folder.path().join("*.csv")] {
        let refused = OutputFile::check(&folder.path().join("1.csv"), &[&input]).unwrap_err();
        assert!(refused.to_string().contains("would overwrite the input"));
    }
    let refused = OutputFile::check(&folder.path().join("2.csv"), &[folder.path()]).unwrap_err();
    assert!(refused.to_string().contains("would become a part"));
}

#[test]
fn answers_may_come_in_parts_too() {
    let folder = folder(&[("1.csv", b"0,1,2\n1,2,3\n"), ("2.csv", b"2,3,0\n")]);
    assert_eq!(Triplets::read(folder.path(), &TripletOptions::new()).unwrap().len(), 3);
}

#[test]
fn each_part_keeps_its_decimal_mark_and_an_unclear_one_is_refused() {
    let numbers = |parts: [&[u8]; 2]| {
        let folder = folder(&[("1.csv", parts[0]), ("2.csv", parts[1])]);
        let table = Table::read(folder.path(), &ReadOptions::new())?;
        Weights::read(&columns(&table), "a").map(|weights| weights.values)
    };
    let (point, comma): (&[u8], &[u8]) = (b"a,b\n6.10,x\n1.384,y\n", b"a;b\n2,50;x\n1,384;y\n");
    assert_eq!(numbers([point, comma]).unwrap(), [6.1, 1.384, 2.5, 1.384]);
    assert_eq!(numbers([comma, point]).unwrap(), [2.5, 1.384, 6.1, 1.384]);
    assert_eq!(numbers([comma, b"a\tb\n1.384\tx\n"]).unwrap()[2], 1384.0);
    let message = numbers([point, b"a;b\n7;x\n1,384;y\n"]).unwrap_err().to_string();
    assert!(message.contains("2.csv, line 3, column `a`: `1,384` is not clear"), "{message}");
}

#[test]
fn a_saved_index_is_no_feature_and_only_some_parts_need_have_one() {
    let folder = folder(&[
        ("1.csv", b"a,__null_dask_index__\n1,0\n5,1\n"),
        ("2.csv", b"a\n2\n"),
        ("3.csv", b"__index_level_0__,a\n7,3\n"),
    ]);
    let table = Table::read(folder.path(), &ReadOptions::new()).unwrap();
    let (rows, notices) = (TrainingRows::plain(&[0, 1, 2, 3]), &mut Notices::default());
    assert_eq!(
        Encoder::fit(&table, rows, &Encoding::new(), &[], notices).unwrap().columns(),
        ["a"]
    );
    assert_eq!(table.text("a").unwrap(), ["1", "5", "2", "3"]);
}

#[test]
fn a_row_of_totals_is_refused_at_the_end_of_any_part() {
    let ones = |rows: usize| format!("firm,x\n{}", "a,1\n".repeat(rows));
    // The longer parts are streamed in several blocks.
    for rows in [3, 40_000, 100_000] {
        for (total, is_refused) in [(rows, true), (rows + 1, false)] {
            let (plain, summed) = (ones(rows), format!("{}Total,{total}\n", ones(rows)));
            let [plain, summed] = [plain.as_bytes(), summed.as_bytes()];
            for (at, parts) in [(1, [summed, plain, plain]), (2, [plain, summed, plain])] {
                let folder =
                    folder(&[("1.csv", parts[0]), ("2.csv", parts[1]), ("3.csv", parts[2])]);
                let mut options = ReadOptions::new();
                options.chunk_bytes = Some(1000);
                let mut blocks = TableReader::open(folder.path(), &options).unwrap();
                let streamed = blocks.try_for_each(|block| block.map(drop));
                for outcome in [Table::read(folder.path(), &options).map(drop), streamed] {
                    match is_refused {
                        true => assert_fails(outcome, &[&format!("of {at}.csv"), "row of totals"]),
                        false => outcome.unwrap(),
                    }
                }
            }
        }
    }
    let grand = folder(&[("1.csv", b"firm,x\na,1\nb,2\n"), ("2.csv", b"firm,x\na,4\nTotal,7\n")]);
    assert_mentions(&refusal(grand.path()), &["line 3 of 2.csv", "row of totals"]);
}
