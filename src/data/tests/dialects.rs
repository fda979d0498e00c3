//! Other ways to save a table give the same features.

use super::*;

const CLEAN: &str = "age,pay,city\n39,1234.5,Zürich\n50,-0.25,Lyon\n28,72000,Zürich\n";

#[track_caller]
fn assert_clean(bytes: impl AsRef<[u8]>) -> Table {
    let table = table(bytes);
    assert_eq!(encode(&table).unwrap(), encode(&self::table(CLEAN)).unwrap());
    table
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn the_clean_file_reads_as_written() {
    let table = table(CLEAN);
    assert_eq!(table.column_names(), ["age", "pay", "city"]);
    assert_eq!(table.text("pay").unwrap(), ["1234.5", "-0.25", "72000"]);
    assert_eq!(table.text("city").unwrap(), ["Zürich", "Lyon", "Zürich"]);
    assert!(table.notices().is_empty());
}

#[test]
fn delimiters() {
    for delimiter in [";", "\t", "|", " ", "    ", " \t ", ", ", " ; "] {
        assert_clean(CLEAN.replace(',', delimiter));
    }
    assert_clean(
        "  age    pay  city\n   39 1234.5  \"Zürich\"\n   50  -0.25  Lyon \n   28  72000  Zürich",
    );
    assert_clean(format!("sep=;\n{}", CLEAN.replace(',', ";")));
    assert_clean(format!("\"sep=~\"\r\n{}", CLEAN.replace(',', "~")));
}

#[test]
fn number_spellings() {
    let with = |d: &str, pay: [&str; 3]| {
        let [a, b, c] = pay;
        format!("age{d}pay{d}city\n39.0{d}{a}{d}Zürich\n+50{d}{b}{d}Lyon\n2.8e1{d}{c}{d}Zürich\n")
    };
    assert_clean(with(",", ["\"1,234.5\"", "-.25", "\"72,000\""]));
    assert_clean(with(",", ["\"1234,5\"", "\"-0,25\"", "72000"]));
    assert_clean(with(";", ["1.234,5", "-0,25", "72.000"]));
    assert_clean(with("\t", ["1\u{a0}234,5", "\u{2212}0,25", "72\u{202f}000"]));
    assert_clean(with(";", ["1'234.5", "-2.5E-1", "７２０００"]));
    assert_clean(CLEAN.replace(',', ";").replace('.', ","));
    assert_clean(CLEAN.replace(',', " ").replace('.', ","));
}

#[test]
fn line_ends_and_blank_rows() {
    for end in ["\r\n", "\r", "\n\n", "\r\r\n", "\n  \n", "\n,,\n", ",\n", ",,\r\n", " \n"] {
        assert_clean(CLEAN.replace('\n', end));
    }
    assert_clean(CLEAN.trim_end());
    assert_clean(format!("\n\n{CLEAN}\u{1a}"));
    assert_clean(CLEAN.replace('\n', ",\n").replacen(",\n", "\n", 1));
    assert_clean(CLEAN.replacen('\n', ",\n", 1));
    assert_clean(CLEAN.lines().map(|line| format!(",{line}\n")).collect::<String>());
}

#[test]
fn encodings_and_gzip() {
    let marked = format!("\u{feff}{CLEAN}");
    assert_clean(&marked);
    assert_clean(utf16(&marked, u16::to_le_bytes));
    assert_clean(utf16(&marked, u16::to_be_bytes));
    assert_clean(gzip(utf16(&marked, u16::to_le_bytes)));
    assert_clean([gzip(&CLEAN[..20]), gzip(&CLEAN[20..])].concat());

    let japanese = encoding_rs::SHIFT_JIS.encode("n,市\n1,東京\n").0;
    let named = read_with(japanese, &ReadOptions::new().encoding("shift_jis")).unwrap();
    assert_eq!(named.text("市").unwrap(), ["東京"]);
    let latin = read_with(b"n,city\n1,Z\xfcrich\n", &ReadOptions::new().encoding("latin-1"));
    assert_eq!(latin.unwrap().text("city").unwrap(), ["Zürich"]);
}

#[test]
fn no_encoding_is_guessed() {
    let legacy = encoding_rs::WINDOWS_1252.encode(CLEAN).0.into_owned();
    let marked = format!("\u{feff}{CLEAN}").into_bytes();
    for (bytes, label, cause) in [
        (legacy.clone(), "windows-1252", "line 2: the text is not UTF-8"),
        (utf16(CLEAN, u16::to_le_bytes), "utf-16le", "text in another encoding"),
        (utf16(CLEAN, u16::to_be_bytes), "utf-16be", "text in another encoding"),
    ] {
        assert_fails(read(&bytes), &[cause, "`encoding"]);
        // A byte-order mark overrules the option.
        for bytes in [&bytes, &marked] {
            let table = read_with(bytes, &ReadOptions::new().encoding(label)).unwrap();
            assert_eq!(table.text("city").unwrap(), ["Zürich", "Lyon", "Zürich"]);
        }
    }
    let late = ["age,pay,city\n", &"1,2,Genève\n".repeat(50_000)].concat().into_bytes();
    assert_fails(read([late, b"3,4,Z\xfcrich\n".to_vec()].concat()), &["line 50002", "not UTF-8"]);
}

#[test]
fn titles_above_the_header() {
    for title in [
        "Staff 2024\n\n",
        "Staff,,\n,,\n",
        "# one\n# two\n",
        "By,me\nOn,2024-01-31\n\n",
        "Person,,Place\n",
    ] {
        let table = assert_clean(format!("{title}{CLEAN}"));
        assert_mentions(&table.notices()[0], &["skipped line"]);
    }
    assert_clean(format!("Pay, by city, 2024, final\n{CLEAN}"));
    let skipping = ReadOptions::new().skip_rows(2);
    let skipped = read_with(format!("a,b,\"c\n1,2,3\n{CLEAN}"), &skipping).unwrap();
    assert_eq!((skipped.rows(), skipped.place(0).as_str()), (3, "line 4"));
}

#[test]
fn quotes() {
    let table = table(
        "n, note\n1, \"a, b\" \n2,\"say \"\"hi\"\"\"\n3,\"two\r\nlines\"\n4,5\" nail\n5,\"Big\" Apple\n",
    );
    let notes = ["a, b", "say \"hi\"", "two\nlines", "5\" nail", "\"Big\" Apple"];
    assert_eq!(table.text("note").unwrap(), notes);
    assert_eq!(table.place(3), "line 6");
}

#[test]
fn joined_files_repeat_their_header() {
    let table = assert_clean(CLEAN.replace("28,", "age,pay,city\n28,"));
    assert_eq!(table.notices(), ["1 repeat of the header was skipped"]);
}

#[test]
fn saved_row_labels_are_not_a_feature() {
    let pandas = ",age,pay,city\n0,39,1234.5,Zürich\n1,50,-0.25,Lyon\n2,28,72000,Zürich\n";
    let r = "\"age\" \"pay\" \"city\"\n\"1\" 39 1234.5 \"Zürich\"\n\"2\" 50 -0.25 \"Lyon\"\n\"3\" 28 72000 \"Zürich\"\n";
    for text in [pandas, r, &format!("Unnamed: 0{pandas}")] {
        assert_mentions(&encode(&assert_clean(text)).unwrap().notices, &["row labels"]);
    }
}

#[test]
fn files_without_a_header() {
    let body = CLEAN.split_once('\n').unwrap().1;
    let named = ReadOptions::new().columns(["age", "pay", "city"]);
    let european = body.replace(',', ";").replace('.', ",");
    for text in [body, &body.replace(',', ", "), &body.replace(',', " "), &european, CLEAN] {
        assert_eq!(
            encode(&read_with(text, &named).unwrap()).unwrap(),
            encode(&table(CLEAN)).unwrap()
        );
    }
    let headless = ReadOptions::new().no_header(true);
    let numbered = read_with("1,5;2,5\n3,5;4,25\n", &headless).unwrap();
    assert_eq!(numbered.text("c2").unwrap(), ["2.5", "4.25"]);

    let after_junk = read_with(format!("|1x3 Cross validator\n{body}"), &named).unwrap();
    assert_eq!(encode(&after_junk).unwrap(), encode(&table(CLEAN)).unwrap());
    assert_eq!(after_junk.notices(), ["skipped line 1 above the table (`|1x3 Cross validator`)"]);
}

#[test]
fn names_may_be_numbers() {
    assert_eq!(table("0,1,2\n0.5,1.5,2.5\n0.1,0.2,0.3\n").column_names(), ["0", "1", "2"]);
    assert_eq!(table("id,2019,2020\n1,5,6\n2,7,8\n").column_names(), ["id", "2019", "2020"]);
    let insisted = read_with("3,1\n5,6\n", &ReadOptions::new().columns(["3", "1"]));
    assert_eq!(insisted.unwrap().text("3").unwrap(), ["5"]);
    assert_eq!(table("PAR1,PAR2\n1,2\n").column_names(), ["PAR1", "PAR2"]);
}

#[test]
fn a_single_column() {
    assert_eq!(
        table("city\nNew York\nLyon\n\"\"\nGraz\n").text("city").unwrap(),
        ["New York", "Lyon", "", "Graz"]
    );
}

#[test]
fn text_columns_keep_their_spelling() {
    let text = "id,x\n007,1\n1.50,2\n12345678901234567890,3\n1e3,4\n";
    let kept = read_with(text, &ReadOptions::new().text_columns(["ID", "absent"])).unwrap();
    assert_eq!(kept.text("id").unwrap(), ["007", "1.50", "12345678901234567890", "1e3"]);
    assert_eq!(table(text).text("id").unwrap(), ["007", "1.5", "12345678901234567890", "1000"]);
}

#[test]
fn a_guessed_decimal_mark_is_announced() {
    let grouped = table("n,pay\n1,\"1,234\"\n2,950\n");
    assert_eq!(grouped.text("pay").unwrap(), ["1234", "950"]);
    assert_mentions(&grouped.notices()[0], &["`1,234`", "`decimal"]);
    assert_mentions(&table("n\tpay\n1\t1.234\n2\t950\n").notices()[0], &["`1.234`", "`decimal"]);
}

#[test]
fn adult_is_stored_in_under_24_bytes_a_row() {
    let adult = dataset("adult-train.csv.gz");
    assert_eq!((adult.rows(), adult.columns.len()), (32_561, 15));
    assert_eq!(adult.columns.iter().map(|column| column.cells.cell_bytes()).sum::<usize>(), 22);
}

#[test]
fn blocks_encode_as_the_whole_file_does() {
    let mut text = "x,kind\n".to_owned();
    for row in 0..150_000 {
        let x = if row % 1000 == 0 { "NA".to_owned() } else { (row as f64 / 8.0).to_string() };
        text += &format!("{x},{}\n", ["a", "b", "7", "A"][row * 4 / 150_000]);
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("long.csv");
    std::fs::write(&path, &text).unwrap();
    let whole = encode(&Table::read(&path, &ReadOptions::new()).unwrap()).unwrap();

    let mut options = ReadOptions::new();
    options.chunk_bytes = Some(2000);
    let (mut dense, mut codes, mut notices, mut blocks) =
        (Vec::new(), Vec::new(), Notices::default(), 0);
    for block in TableReader::open(&path, &options).unwrap() {
        let block = block.unwrap();
        let features = whole.encoder.bind(&block, &mut notices).unwrap().encode(&all_rows(&block));
        dense.extend(features.dense);
        codes.extend(features.codes);
        blocks += 1;
    }
    assert!(blocks >= 3 && dense == whole.features.dense && codes == whole.features.codes);
    assert_mentions(&notices.messages()[0], &["150 cells of `x`"]);

    std::fs::write(&path, text + "\n12O,a\n").unwrap();
    let last = TableReader::open(&path, &options).unwrap().last().unwrap().unwrap();
    assert_fails(apply(&whole.encoder, &last), &["line 150003", "`12O`"]);
}

#[test]
fn the_number_of_threads_makes_no_difference() {
    let [one, five] = [1, 5].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| {
            encode_with(&dataset("adult-test.csv.gz"), &Encoding::new().bins(16)).unwrap()
        })
    });
    assert!(one == five && one.notices == five.notices);
}
