use std::fs;

use fairmetric::ReadOptions;

use super::*;

#[track_caller]
fn assert_mentions(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} are not all in {text}");
}

fn block(text: &[&str]) -> Vec<(String, OutputColumn)> {
    let rows = 0..text.len() as u32;
    vec![
        (
            "p".into(),
            OutputColumn::Numbers(rows.clone().map(|row| -1.0 / f64::from(row + 3)).collect()),
        ),
        ("code".into(), OutputColumn::Integers(rows.map(i64::from).collect())),
        ("label".into(), OutputColumn::Text(text.iter().map(|&cell| cell.to_owned()).collect())),
    ]
}

fn write(path: &Path, exact: bool, blocks: &[&[&str]]) -> Vec<String> {
    let mut writer = TableWriter::create(path, exact).unwrap();
    blocks.iter().for_each(|text| writer.write(block(text), text.len()).unwrap());
    writer.finish().unwrap()
}

#[test]
fn every_format_reads_back_exactly() {
    let folder = tempfile::tempdir().unwrap();
    let long = vec!["c"; 180_000];
    for (name, magic) in
        [("o.csv", &b"p,code,label\n"[..]), ("o.csv.gz", b"\x1f\x8b"), ("o.PARQUET", b"PAR1")]
    {
        let path = folder.path().join(name);
        assert!(write(&path, false, &[&["a, \"b\"", "two\nlines"], &long, &["é"]]).is_empty());
        assert!(fs::read(&path).unwrap().starts_with(magic));
        let table = Table::read(&path, &ReadOptions::new()).unwrap();
        let labels = table.text("label").unwrap();
        assert_eq!([&labels[0], &labels[1], &labels[180_002]], ["a, \"b\"", "two\nlines", "é"]);
        assert_eq!(table.text("code").unwrap()[180_001], "179999");
        assert_eq!(table.text("p").unwrap()[6].parse(), Ok(-1.0 / 7.0));
    }
}

#[test]
fn formulas_are_defused_unless_exact() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("o.csv");
    let cells = ["=SUM(A1)", "@x", "-1+2", "-1.5", "+3", "<=50K", "-", "<script>"];
    let notices = write(&path, false, &[&cells]);
    assert_mentions(&notices[0], &["3 cells", "--exact-text"]);
    let written = fs::read_to_string(&path).unwrap();
    assert_mentions(
        &written,
        &[",'=SUM(A1)\n", ",'@x\n", ",'-1+2\n", ",-1.5\n", ",+3\n", ",<=50K\n", ",-\n", "\n-0.25,"],
    );
    assert!(write(&path, true, &[&cells]).is_empty());
    assert_eq!(
        Table::read(&path, &ReadOptions::new()).unwrap().text("label").unwrap()[0],
        "=SUM(A1)"
    );

    let mut writer = TableWriter::create(&path, false).unwrap();
    let named = |name: &str| (name.to_owned(), OutputColumn::Numbers(vec![f64::NAN]));
    writer.write(vec![named("=x"), named("y"), named("y")], 1).unwrap();
    writer.finish().unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "'=x,y,y.2\n,,\n");
}

#[test]
fn an_unfinished_write_leaves_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["o.csv", "o.gz", "o.parquet"] {
        let path = folder.path().join(name);
        OutputFile::save(&path, b"old").unwrap();
        OutputFile::check(&path, &[]).unwrap();
        let mut writer = TableWriter::create(&path, false).unwrap();
        writer.write(block(&["a"]), 1).unwrap();
        drop(writer);
        assert_eq!(fs::read(&path).unwrap(), b"old");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
}

#[cfg(target_os = "linux")]
#[test]
fn pipes_are_written_through_and_a_closed_one_is_no_failure() {
    use std::io::Read;
    use std::os::fd::AsRawFd;
    let folder = tempfile::tempdir().unwrap();
    for name in ["o.csv", "o.gz", "o.parquet"] {
        let (mut reader, pipe) = std::io::pipe().unwrap();
        let path = folder.path().join(name);
        std::os::unix::fs::symlink(format!("/proc/self/fd/{}", pipe.as_raw_fd()), &path).unwrap();
        OutputFile::save(&path, b"hi").unwrap();
        let mut received = [0; 2];
        reader.read_exact(&mut received).unwrap();
        assert_eq!(&received, b"hi");

        let mut writer = TableWriter::create(&path, false).unwrap();
        drop(reader);
        let outcome = writer.write(block(&["a"; 50_000]), 50_000).and_then(|()| writer.finish());
        assert_eq!(outcome.unwrap_err().code, 0, "{name}");
    }
}
