//! Files that cannot be read get an error that says why and where.

use std::io::{Read, repeat};

use super::*;
use crate::diagnostic::ErrorKind;
use crate::io::Limit;

#[test]
fn a_data_row_is_never_taken_for_names() {
    for text in [
        "39, State-gov, 77516, <=50K\n50, Private, 83311, >50K\n",
        "A11 6 A34 1169 1\nA12 48 A32 5951 2\n",
        "?,Private,7.5\n50,Private,8.5\n",
        "red,small\nblue,small\nred,large\n",
        "0,1,2\n3,4,5\n",
        "1.5,2.5\n",
    ] {
        assert_fails(read(text), &["t.csv, line 1", "`no_header", "`columns"]);
    }
    assert_fails(read("junk\n25,Private\n38,Private\n"), &["line 2", "`no_header"]);
    let too_few = ReadOptions::new().columns(["a", "b"]);
    assert_fails(read_with("1,2,3\n", &too_few), &["2 names", "3 columns"]);
}

#[test]
fn two_readings_are_both_named() {
    let tied = "a,b;c\nx,y;z\n";
    assert_fails(read(tied), &["`,`", "`;`", "`delimiter"]);
    assert_eq!(
        read_with(tied, &ReadOptions::new().delimiter(';')).unwrap().text("c").unwrap(),
        ["z"]
    );

    for (text, with_point, with_comma) in
        [("n;x\n1;1,234\n2;2,500\n", "1234", "1.234"), ("n;x\n1;1.234\n2;2.500\n", "1.234", "1234")]
    {
        assert_fails(encode(&table(text)), &["line 2", "`x`", "1.234", "1234", "`decimal"]);
        for (mark, expected) in [('.', with_point), (',', with_comma)] {
            let table = read_with(text, &ReadOptions::new().decimal(mark)).unwrap();
            assert_eq!(table.text("x").unwrap()[0], expected);
        }
    }
}

#[test]
fn the_wrong_decimal_mark_does_not_make_categories() {
    let commas = read_with("n;x\n1;1,5\n2;2,25\n", &ReadOptions::new().decimal('.')).unwrap();
    assert_fails(encode(&commas), &["line 2", "`1,5`", "`decimal"]);
    assert_fails(encode(&table("n;x\n1;1,5\n2;2,5\n3;3.5\n")), &["line 4", "`3.5`", "comma"]);
}

#[test]
fn ragged_rows() {
    assert_fails(read("a,b,c\n1,2,3\n\n4,5\n6,7,8\n"), &["line 4", "2 cells", "3 columns"]);
    assert_fails(read("a,b,c\n1,2,3\n4,5,6,7\n"), &["line 3", "4 cells"]);
    assert_fails(read("a,b,c\n1,2,3,4\n5,6,7,8\n"), &["line 2", "4 cells"]);
    assert_fails(read("a,b,c\n1,2\n3,4\n"), &["line 2", "2 cells"]);
    // An unquoted comma has pushed an empty last cell out of the table.
    assert_fails(read("a,b,c\n1,x,3\n4,y,z,\n7,x,9\n"), &["line 3", "4 cells"]);
    let headless = ReadOptions::new().no_header(true);
    assert_fails(read_with("1,2\n3,4,5\n6,7,8\n", &headless), &["line 1", "2 cells"]);
}

#[test]
fn a_short_first_row_is_not_a_title() {
    assert_fails(read("a,b,c\nx,y\nu,v,w\n"), &["line 2", "2 cells"]);
    assert_fails(read("a,b\nx,y,z\nu,v,w\n"), &["line 2", "3 cells"]);
}

#[test]
fn open_quotes() {
    assert_fails(read("a,b\n1,x\n2,\"y\n3,z\n"), &["line 3", "quote"]);
    assert_fails(read("a,b\n1,\"x\n2,\"y\"\n3,\"z\"\n"), &["line 2", "quote"]);
    assert_fails(read("\"a,b\n1,2\n"), &["line 1", "quote"]);
}

#[test]
fn damaged_gzip() {
    let text: String = (0..5000).map(|row| format!("{row},{}\n", row * 7)).collect();
    let mut packed = gzip(format!("a,b\n{text}"));
    for length in [5, packed.len() / 2, packed.len() - 1] {
        assert_fails(read(&packed[..length]), &["t.csv", "gzip", "cut off"]);
    }
    let checksum = packed.len() - 6;
    packed[checksum] ^= 1;
    assert_fails(read(packed), &["gzip", "damaged"]);
}

#[test]
fn nothing_to_read() {
    for text in ["", "\n \n", "\u{feff}", ",,\n"] {
        assert_fails(read(text), &["t.csv is empty"]);
    }
    assert_fails(read("a,b\n\n"), &["no rows"]);
    assert_fails(read_with("a,b\n1,2", &ReadOptions::new().skip_rows(usize::MAX)), &["`skip_rows"]);
    let missing = Table::read("no-such-file.csv", &ReadOptions::new()).unwrap_err();
    assert_eq!(missing.kind(), ErrorKind::Io(std::io::ErrorKind::NotFound));
    assert_fails(
        Table::read(in_repository("src"), &ReadOptions::new()),
        &["is a folder among the parts", "src"],
    );
}

#[test]
fn other_kinds_of_file() {
    assert_fails(read(b"PK\x03\x04\x14\0"), &["xlsx", "CSV"]);
    assert_fails(read(b"\xd0\xcf\x11\xe0\xa1\xb1"), &["xls"]);
    assert_fails(read("[\n {\"a\": 1}]"), &["JSON"]);
    assert_fails(read((0..=255).cycle().take(999).collect::<Vec<u8>>()), &["binary"]);
}

#[test]
fn unusable_options() {
    for (options, flag) in [
        (ReadOptions::new().delimiter('"'), "`delimiter"),
        (ReadOptions::new().delimiter('§'), "`delimiter"),
        (ReadOptions::new().decimal(';'), "`decimal"),
        (ReadOptions::new().encoding("klingon"), "`encoding"),
    ] {
        let error = read_with("a,b\n1,2\n", &options).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Usage);
        assert_mentions(&error.to_string(), &[flag]);
    }
    let strict = ReadOptions::new().encoding("utf-8");
    assert_fails(read_with(b"a,b\n1,x\n2,\xfc\n", &strict), &["line 3", "UTF-8", "`encoding"]);
}

#[test]
fn limits_stop_endless_input() {
    let rows = "1,2\n".repeat(100_000);
    for (start, filler, parts) in [
        (String::new(), b'x', &["line 1", "(16 MiB) in a line"]),
        (format!("a,b\n{rows}"), b'x', &["line 100002", "(16 MiB) in a line"]),
        (format!("a,b\n{rows}"), b',', &["line 100002", "limit of 65536"]),
        (format!("a,b\n{rows}3,\""), b'\n', &["line 100002", "quote"]),
    ] {
        let endless = Cursor::new(start).chain(repeat(filler));
        assert_fails(Table::from_reader(endless, "t.csv", &ReadOptions::new()), parts);
    }
}

#[test]
fn limits_on_columns_and_cells() {
    let wide = |columns: usize| {
        let names: Vec<_> = (0..columns).map(|column| format!("x{column}")).collect();
        read(format!("{}\n{}\n", names.join(";"), vec!["1"; columns].join(";")))
    };
    assert_fails(encode(&wide(Limit::COLUMNS.0).unwrap()), &["limit of 16384", "`features"]);
    assert_eq!(wide(Limit::COLUMNS.0 + 1).unwrap_err().kind(), ErrorKind::Limit);
    assert_fails(read(format!("a,b\n1,{}\n", "x".repeat(Limit::CELL.0 + 1))), &["line 2", "1 MiB"]);
}

#[test]
fn columns_built_in_memory_are_checked() {
    let two_rows = || Table::new().with_numbers("x", [1.0, f64::INFINITY]).unwrap();
    assert_fails(two_rows().with_text("y", ["a"]), &["`y` has 1 rows", "has 2"]);
    assert_fails(two_rows().with_categories("y", &["a"], [Some(0), Some(1)]), &["row 2", "code 1"]);
    assert_fails(encode(&two_rows()), &["row 2", "`x`", "`inf`"]);
}
