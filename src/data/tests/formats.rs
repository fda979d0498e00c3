//! Parquet and `.npy`, as other tools write them.

use super::*;

fn open(name: &str) -> Result<Table> {
    Table::read(fixture(name), &ReadOptions::new())
}

fn bytes(name: &str) -> Vec<u8> {
    std::fs::read(fixture(name)).unwrap()
}

fn npy(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

#[test]
fn parquet_encodes_as_its_csv_does() {
    let expected = encode(&open("mixed.csv").unwrap()).unwrap();
    assert_eq!(expected.encoder.shape(), Shape { dense: 6, levels: vec![4, 4, 2] });
    for name in ["pandas-snappy", "pandas-indexed-gzip", "polars-zstd", "polars-lz4"] {
        let name = format!("{name}.parquet");
        assert_eq!(encode(&open(&name).unwrap()).unwrap(), expected, "{name}");
        assert_eq!(encode(&table(gzip(bytes(&name)))).unwrap(), expected, "{name} as a stream");
    }
}

#[test]
fn parquet_types_read_as_what_they_mean() {
    let table = open("types.parquet").unwrap();
    assert_eq!(table.text("price").unwrap(), ["-12.5", "0.07"]);
    assert_eq!(table.text("id").unwrap(), ["18446744073709551615", "9007199254740993"]);
    assert_eq!(table.text("day").unwrap(), ["2024-02-29", "1969-12-31"]);
    assert_eq!(table.text("moment").unwrap(), ["2024-02-29 12:30:15.250", ""]);
    assert_eq!(table.text("nothing").unwrap(), ["", ""]);
    assert_mentions(&table.notices()[0], &["`tags` is left out"]);
}

#[test]
fn parquet_times_and_ids_read_as_their_usual_text() {
    let table = open("times.parquet").unwrap();
    assert_eq!(
        table.text("zoned").unwrap(),
        ["2024-02-29 11:30:15+00:00", "2024-03-01 00:00:00+00:00"]
    );
    assert_eq!(table.text("clock").unwrap(), ["12:30:15.250000", "00:00:00"]);
    assert_eq!(table.text("uuid").unwrap(), ["00010203-0405-0607-0809-0a0b0c0d0e0f", ""]);
    assert_eq!(table.text("raw").unwrap(), ["text", "0xff00"]);
    assert_eq!(
        open("int96.parquet").unwrap().text("until").unwrap(),
        ["9999-12-31", "2024-02-29 12:30:15"]
    );
}

#[test]
fn parquet_with_a_dictionary_offset_of_zero_is_read() {
    let expected = encode(&open("checksummed.parquet").unwrap()).unwrap();
    assert_eq!(encode(&open("zero-offset.parquet").unwrap()).unwrap(), expected);
}

#[test]
fn parquet_that_cannot_be_trusted_is_refused_by_name() {
    let mut changed = bytes("checksummed.parquet");
    let at = changed.windows(5).position(|window| window == b"baker").unwrap();
    changed[at] = b'm';
    assert_fails(read(changed), &["damaged", "checksum"]);
    assert_fails(open("encrypted.parquet"), &["encrypted.parquet", "an encrypted Parquet"]);
    assert_fails(open("encrypted-columns.parquet"), &["an encrypted Parquet"]);
    // Without our guard, the library would fill 16 GiB for this dictionary before it failed.
    assert_fails(open("huge-dictionary.parquet"), &["fewer values than it claims"]);
}

#[test]
fn arrays_encode_as_their_csv_does() {
    let expected = encode(&open("matrix.csv").unwrap()).unwrap();
    for name in ["c-f64", "c-f32", "fortran-f64", "fortran-f32", "big-endian"] {
        assert_eq!(encode(&open(&format!("{name}.npy")).unwrap()).unwrap(), expected, "{name}");
    }
    let named = read_with(bytes("c-f64.npy"), &ReadOptions::new().columns(["x", "y", "z"]));
    assert_eq!(named.unwrap().column_names(), ["x", "y", "z"]);
}

#[test]
fn long_arrays_are_read_in_blocks_in_either_order() {
    const ROWS: u32 = 70_000;
    let data: Vec<u8> = (0..2 * ROWS).flat_map(u32::to_le_bytes).collect();
    for (fortran, last) in [("False", 2 * ROWS - 2), ("True", ROWS - 1)] {
        let header =
            format!("{{'descr': '<u4', 'fortran_order': {fortran}, 'shape': ({ROWS}, 2), }}");
        let table = table(npy(&header, &data));
        assert_eq!(table.text("c1").unwrap().last(), Some(&last.to_string()));
        assert_eq!(table.place(69_999), "row 70000");
    }
}

#[test]
fn arrays_that_are_not_tables() {
    assert_fails(open("cube.npy"), &["cube.npy", "3 dimensions"]);
    assert_fails(open("complex.npy"), &["c16", "not supported"]);
    let claiming = |descr: &str, shape: &str| {
        read(npy(
            &format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}"),
            &[0; 8],
        ))
    };
    assert_fails(claiming("'|O'", "(1, 1)"), &["not supported"]);
    assert_fails(claiming("[('a', '<f8')]", "(1,)"), &["named fields"]);
    assert_fails(claiming("'<f8'", "(0, 3)"), &["empty"]);
    assert_fails(claiming("'<f8'", "(1, 1000000)"), &["limit"]);
    assert_fails(claiming("'<f8'", "(1000000000000, 2)"), &["cut off"]);
    assert_fails(claiming("'<f8'", "(99999999999999, 99999999999999)"), &["damaged"]);
    // Without our guard, the library's parser would not finish this in years.
    assert_fails(claiming("'<f8'", &("(".repeat(60) + &")".repeat(60))), &["damaged header"]);
    assert_fails(claiming("'}'", &"{".repeat(60)), &["damaged header"]);
    let brackets = npy("{'descr': '|u1', 'fortran_order': False, 'shape': (4,), }\n", b"([{(");
    assert_eq!(read(brackets).unwrap().text("c1").unwrap(), ["40", "91", "123", "40"]);
}

#[test]
fn cut_off_files() {
    for name in ["pandas-snappy.parquet", "c-f64.npy"] {
        let whole = bytes(name);
        for length in [9, 100, whole.len() / 2, whole.len() - 1] {
            assert_fails(read(&whole[..length]), &["t.csv", "cut off"]);
        }
    }
}
