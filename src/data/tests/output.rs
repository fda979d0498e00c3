//! Writing results.

use std::fs;

use super::*;

fn block(text: &[&str]) -> Vec<(String, OutputColumn)> {
    let rows = 0..text.len() as u32;
    vec![
        (
            "p".into(),
            OutputColumn::Numbers(rows.clone().map(|row| -1.0 / f64::from(row + 3)).collect()),
        ),
        ("code".into(), OutputColumn::Integers(rows.collect())),
        ("label".into(), OutputColumn::Text(strings(text.iter().copied()))),
    ]
}

fn write(path: &Path, exact: bool, blocks: &[&[&str]]) -> Vec<String> {
    let mut writer = TableWriter::create(Some(path), exact).unwrap();
    blocks.iter().for_each(|text| writer.write(&block(text)).unwrap());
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
    assert_eq!(table(fs::read(&path).unwrap()).text("label").unwrap()[0], "=SUM(A1)");

    let mut writer = TableWriter::create(Some(&path), false).unwrap();
    let named = |name: &str| (name.to_owned(), OutputColumn::Numbers(vec![f64::NAN]));
    writer.write(&[named("=x"), named("y"), named("y")]).unwrap();
    assert_fails(writer.write(&[named("z")]), &["other columns"]);
    writer.finish().unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "'=x,y,y.2\n,,\n");
}

#[test]
fn an_unfinished_write_leaves_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["o.csv", "o.gz", "o.parquet"] {
        let path = folder.path().join(name);
        write_atomically(&path, b"old").unwrap();
        check_output(&path, &[]).unwrap();
        let mut writer = TableWriter::create(Some(&path), false).unwrap();
        writer.write(&block(&["a"])).unwrap();
        drop(writer);
        assert_eq!(fs::read(&path).unwrap(), b"old");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
}

#[test]
fn unusable_paths_are_found_early() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("data.csv"), "a").unwrap();
    assert_fails(check_output(folder.path(), &[]), &["folder"]);
    assert_fails(check_output(&path("new/"), &[]), &["folder"]);
    assert_fails(check_output(&path("absent/m.json"), &[]), &["absent", "does not exist"]);
    assert_fails(check_output(&path(&"x".repeat(300)), &[]), &["cannot write"]);
    assert_fails(check_output(&path("./data.csv"), &[&path("data.csv")]), &["overwrite"]);
    check_output(&path("m.json"), &[&path("data.csv")]).unwrap();
    assert!(!path("m.json").exists());
}

#[cfg(unix)]
#[test]
fn links_and_permissions_are_kept() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let mode = |name| fs::metadata(path(name)).unwrap().permissions().mode() & 0o777;
    symlink("real", path("link")).unwrap();
    write_atomically(&path("link"), b"one").unwrap();
    fs::write(path("plain"), "").unwrap();
    assert_eq!(mode("real"), mode("plain"));

    fs::set_permissions(path("real"), fs::Permissions::from_mode(0o640)).unwrap();
    write_atomically(&path("link"), b"two").unwrap();
    assert!(path("link").is_symlink());
    assert_eq!((fs::read(path("real")).unwrap(), mode("real")), (b"two".to_vec(), 0o640));

    fs::hard_link(path("real"), path("hard")).unwrap();
    for alias in ["link", "hard"] {
        assert_fails(check_output(&path(alias), &[&path("real")]), &["overwrite"]);
    }
    fs::set_permissions(path("real"), fs::Permissions::from_mode(0o444)).unwrap();
    assert_fails(write_atomically(&path("real"), b"three"), &["read-only"]);
}

#[cfg(target_os = "linux")]
#[test]
fn pipes_are_written_through_and_their_errors_keep_their_kind() {
    use std::io::Read;
    use std::os::fd::AsRawFd;
    let folder = tempfile::tempdir().unwrap();
    for name in ["o.csv", "o.gz", "o.parquet"] {
        let (mut reader, pipe) = std::io::pipe().unwrap();
        let path = folder.path().join(name);
        std::os::unix::fs::symlink(format!("/proc/self/fd/{}", pipe.as_raw_fd()), &path).unwrap();
        write_atomically(&path, b"hi").unwrap();
        let mut received = [0; 2];
        reader.read_exact(&mut received).unwrap();
        assert_eq!(&received, b"hi");

        let mut writer = TableWriter::create(Some(&path), false).unwrap();
        drop(reader);
        let outcome = writer.write(&block(&["a"; 50_000])).and_then(|()| writer.finish());
        let broken = crate::diagnostic::ErrorKind::Io(std::io::ErrorKind::BrokenPipe);
        assert_eq!(outcome.unwrap_err().kind(), broken, "{name}");
    }
}
