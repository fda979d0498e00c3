//! Writing results.

use std::fs;

use super::*;
use crate::io::OutputFile;

#[test]
fn unusable_paths_are_found_early() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("data.csv"), "a").unwrap();
    assert_fails(OutputFile::check(folder.path(), &[]), &["folder"]);
    assert_fails(OutputFile::check(&path("new/"), &[]), &["folder"]);
    assert_fails(OutputFile::check(&path("absent/m.json"), &[]), &["absent", "does not exist"]);
    assert_fails(OutputFile::check(&path(&"x".repeat(300)), &[]), &["cannot write"]);
    assert_fails(OutputFile::check(&path("./data.csv"), &[&path("data.csv")]), &["overwrite"]);
    OutputFile::check(&path("m.json"), &[&path("data.csv")]).unwrap();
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
    OutputFile::save(&path("link"), b"one").unwrap();
    fs::write(path("plain"), "").unwrap();
    assert_eq!(mode("real"), mode("plain"));

    fs::set_permissions(path("real"), fs::Permissions::from_mode(0o640)).unwrap();
    OutputFile::save(&path("link"), b"two").unwrap();
    assert!(path("link").is_symlink());
    assert_eq!((fs::read(path("real")).unwrap(), mode("real")), (b"two".to_vec(), 0o640));

    fs::hard_link(path("real"), path("hard")).unwrap();
    for alias in ["link", "hard"] {
        assert_fails(OutputFile::check(&path(alias), &[&path("real")]), &["overwrite"]);
    }
    fs::set_permissions(path("real"), fs::Permissions::from_mode(0o444)).unwrap();
    assert_fails(OutputFile::save(&path("real"), b"three"), &["read-only"]);
}

#[test]
fn an_output_that_is_not_committed_leaves_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("o.csv");
    OutputFile::save(&path, b"old").unwrap();
    OutputFile::create(&path).unwrap().write_all(b"new").unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}
