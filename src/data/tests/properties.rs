//! Seeded searches for inputs that are misread or cause a panic.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;
use crate::data::Naming;

fn config() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Everything that a read gave, for comparing two reads.
fn outcome(bytes: &[u8], options: &ReadOptions) -> Result<(Vec<Vec<String>>, Vec<String>), String> {
    let table = read_with(bytes, options).map_err(|error| error.to_string())?;
    let row =
        |row| table.columns.iter().map(|c| c.text(row).into()).chain([table.place(row)]).collect();
    let mut notices = table.notices().to_vec();
    notices.sort();
    Ok(((0..table.rows()).map(row).collect(), notices))
}

/// Runs every reader. Whatever is accepted must give finite features and rows that exist.
fn assert_sound(bytes: &[u8], options: &ReadOptions) {
    if let Ok(table) = read_with(bytes, options) {
        assert!(table.columns.iter().all(|column| column.len() == table.rows()));
        if let Ok(encoded) = encode_with(&table, &Encoding::new().bins(3)) {
            assert!(encoded.features.expanded().iter().all(|feature| feature.is_finite()));
            assert_eq!(encoded.encoder.feature_names().len(), encoded.features.shape.width());
            assert!(!encoded.notices.contains("unseen"), "{}", encoded.notices);
        }
        let (name, notices) = (table.column_names()[0], &mut Notices::default());
        if let Ok(target) = Target::fit(&columns(&table), name, None, false, 0..table.rows()) {
            assert!(target.read(&columns(&table), |_| true, notices).unwrap().contains(&1));
        }
        if let Ok(sensitive) = Sensitive::fit(&columns(&table), &[name.to_owned()], false) {
            let Groups { names, codes, .. } = sensitive.read(&columns(&table), notices).unwrap();
            assert!(codes.iter().all(|&code| code == NO_GROUP || usize::from(code) < names.len()));
        }
    }
    let options = TripletOptions::new().reading(options.clone());
    if let Ok(triplets) = Triplets::from_reader(Cursor::new(bytes.to_vec()), "r", &options) {
        let names = Triplets::item_names([&triplets]);
        let items = triplets
            .resolve(Naming::Names(&names), &mut Notices::default())
            .unwrap_or_default()
            .triplets;
        assert!(items.as_flattened().iter().all(|&item| (item as usize) < names.len()));
        let rows = triplets.to_rows(&table("x\n1\n2\n4\n")).unwrap_or_default();
        assert!(rows.as_flattened().iter().all(|&row| row < 3));
    }
}

/// Text made of the pieces that the reader treats specially.
fn tricky_bytes() -> impl Strategy<Value = Vec<u8>> {
    let pieces: &[&[u8]] = &[
        b",",
        b",",
        b",",
        b";",
        b"\t",
        b" ",
        b"|",
        b"\"",
        b"\"",
        b"\n",
        b"\n",
        b"\n",
        b"\r",
        b"\r\n",
        b"0",
        b"1",
        b"2",
        b"234",
        b".",
        b"-",
        b"e308",
        b"a",
        b"B",
        b"NA",
        b"\xc3\xa9",
        b"\xe9",
        b"\xc2\xa0",
        b"\0",
        b"sep=",
        b"\xef\xbb\xbf",
        b"#",
        b"\\",
        b"a: b",
    ];
    vec(select(pieces), 0..40).prop_map(|pieces| pieces.concat())
}

fn any_options() -> impl Strategy<Value = ReadOptions> {
    (prop::option::of(select(&[',', ' ', '\t'][..])), any::<bool>(), 0..4).prop_map(
        |(delimiter, no_header, quoting)| {
            let options = match ReadOptions::new().no_header(no_header) {
                options if quoting == 0 => options.quote(None),
                options if quoting == 1 => options.escape('\\'),
                options => options,
            };
            delimiter.into_iter().fold(options, ReadOptions::delimiter)
        },
    )
}

fn to_csv(rows: &[Vec<String>], builder: &csv::WriterBuilder) -> Vec<u8> {
    let mut writer = builder.from_writer(Vec::new());
    rows.iter().for_each(|row| writer.write_record(row).unwrap());
    writer.into_inner().unwrap()
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn arbitrary_bytes_never_panic(bytes in prop_oneof![tricky_bytes(), vec(any::<u8>(), 0..200)], options in any_options()) {
        assert_sound(&bytes, &options);
    }

    #[test]
    fn damaged_files_never_panic(
        name in select(&["mixed.csv", "pandas-snappy.parquet", "polars-zstd.parquet", "types.parquet", "fortran-f32.npy", "names.npy"][..]),
        changes in vec((any::<Index>(), any::<u8>()), 1..4),
    ) {
        let mut bytes = std::fs::read(fixture(name)).unwrap();
        for (index, byte) in changes {
            *index.get_mut(&mut bytes) = byte;
        }
        assert_sound(&bytes, &ReadOptions::new());
    }

    #[test]
    fn chunk_size_makes_no_difference(
        cells in vec((tricky_bytes(), 0..8_usize), 1..6),
        options in any_options(),
        chunk_bytes in 1..30_usize,
    ) {
        let rows = cells.iter().map(|(bytes, length)| [b"1,", &bytes[..bytes.len().min(*length)], b"\n"].concat());
        let bytes = [b"a,b\n".to_vec(), rows.collect::<Vec<_>>().concat()].concat();
        let mut chunked = options.clone();
        chunked.chunk_bytes = Some(chunk_bytes);
        prop_assert_eq!(outcome(&bytes, &chunked), outcome(&bytes, &options));
    }

    #[test]
    fn cells_read_as_the_csv_crate_wrote_them(
        rows in vec(vec("[a-c1é]([a-c,;|\t\n\"' é]{0,12}[b\",])?", 3), 1..20),
        delimiter in select(&b",;\t|"[..]),
        (quote, is_escaped) in (select(&b"\"'"[..]), any::<bool>()),
        chunk_bytes in 1..200_usize,
    ) {
        let bytes = to_csv(&rows, csv::WriterBuilder::new().delimiter(delimiter).quote(quote).double_quote(!is_escaped));
        let options = ReadOptions::new().delimiter(delimiter.into()).quote(Some(quote.into())).no_header(true);
        let mut options = if is_escaped { options.escape('\\') } else { options };
        (options.chunk_bytes, options.answers) = (Some(chunk_bytes), Some(Vec::new()));
        let mut found = outcome(&bytes, &options).unwrap().0;
        found.iter_mut().for_each(|row| drop(row.pop()));
        prop_assert_eq!(found, rows);
    }

    #[test]
    fn a_table_saved_another_way_encodes_the_same(
        rows in vec((0..200_000_u32, -5000..5000_i32, select(&["red", "dark blue", "a;b", "é, ü", "NA"][..])), 2..30),
        (delimiter, line_end) in (select(&b",;\t|"[..]), select(&["\n", "\r\n", "\r", "\n\n"][..])),
        (quote_all, decimal_comma, titled, packed) in any::<(bool, bool, bool, bool)>(),
    ) {
        let cells = |mark: &str| -> Vec<Vec<String>> {
            let body = rows.iter().map(|(whole, hundredths, text)| {
                let fraction = format!("{:.2}", f64::from(*hundredths) / 100.0).replace('.', mark);
                vec![whole.to_string(), fraction, text.to_string()]
            });
            [strings(["count", "size", "colour"])].into_iter().chain(body).collect()
        };
        let clean = to_csv(&cells("."), &csv::WriterBuilder::new());
        let style = if quote_all { csv::QuoteStyle::Always } else { csv::QuoteStyle::Necessary };
        let saved = to_csv(&cells(if decimal_comma { "," } else { "." }), csv::WriterBuilder::new().delimiter(delimiter).quote_style(style));
        let title = if titled { "Sizes of things\n\n" } else { "" };
        let saved = (title.to_owned() + &String::from_utf8(saved).unwrap()).replace('\n', line_end);
        let saved = if packed { gzip(saved) } else { saved.into_bytes() };
        prop_assert_eq!(encode(&table(saved)).unwrap(), encode(&table(clean)).unwrap());
    }

    #[test]
    fn narrow_floats_stay_narrow_and_read_as_their_csv_does(
        blocks in vec(vec(prop_oneof![any::<f32>(), -9.0..9.0_f32, select(&[f32::NAN, f32::INFINITY, -0.0, 2.0][..])], 0..300), 1..4),
    ) {
        let mut column = crate::io::Column::new(crate::io::Notation::Point, false);
        for block in &blocks {
            column.append(&Table::new().with_floats("x", ndarray::aview1(block)).unwrap().columns[0]);
        }
        prop_assert!(column.len() == 0 || column.cells.cell_bytes() == 4);
        for (row, number) in blocks.concat().into_iter().enumerate() {
            let found = column.text(row).parse().unwrap_or(f64::NAN);
            let spelled: f64 = zmij::Buffer::new().format(number).parse().unwrap();
            prop_assert!(found == spelled || (found.is_nan() && spelled.is_nan()), "{found} for {number}");
        }
    }

    #[test]
    fn numbers_survive_spelling_and_storage(numbers in vec(prop_oneof![any::<f64>(), any::<u32>().prop_map(f64::from), (0..300).prop_map(f64::from)], 1..30)) {
        let text: String = numbers.iter().map(|number| format!("x,{number:?}\n")).collect();
        let mut options = ReadOptions::new().no_header(true).decimal('.');
        options.chunk_bytes = Some(40);
        let cells = read_with(text, &options).unwrap().text("c2").unwrap();
        prop_assert_eq!(cells.iter().map(|cell| cell.parse().unwrap()).collect::<Vec<f64>>(), numbers);
    }
}
