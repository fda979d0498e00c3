//! The files that a folder holds or a pattern matches, and what their folders' names say.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use foldhash::HashSet;
use percent_encoding::percent_decode_str;

use super::Limit;
use crate::diagnostic::{Error, Result, bail};

const WILDCARDS: [char; 3] = ['*', '?', '['];

pub(super) struct Listing {
    /// In the order of their names, with `part-2` before `part-10`.
    pub files: VecDeque<PathBuf>,
    /// The names in the folder's path, or in the pattern before its first wildcard.
    depth: usize,
}

fn names(path: &Path) -> impl Iterator<Item = &OsStr> {
    let named = path.components().filter(|part| matches!(part, Component::Normal(_)));
    named.map(Component::as_os_str)
}

/// The column and the value of a folder that is named as `unit=north` is.
fn partition(folder: &OsStr) -> Option<(&str, &str)> {
    folder.to_str()?.split_once('=').filter(|(column, _)| !column.is_empty())
}

pub(super) fn is_partition(folder: &Path) -> bool {
    folder.file_name().and_then(partition).is_some()
}

/// Spark and Dask leave markers, checksums and unfinished work beside the parts.
fn is_hidden(name: &OsStr) -> bool {
    let bytes = name.as_encoded_bytes();
    bytes.starts_with(b".") || (bytes.starts_with(b"_") && partition(name).is_none())
}

impl Listing {
    /// `None` if the path is neither a folder nor a pattern.
    pub fn of(path: &Path) -> Result<Option<Self>> {
        let name = path.display().to_string();
        let failed = |cause: &std::io::Error| Error::io(format_args!("read {name}"), cause);
        // Each path, and whether it is known to be a plain file.
        let mut pending = Vec::new();
        let mut count = 0;
        let mut add = |pending: &mut Vec<(PathBuf, bool)>, found| {
            count += 1;
            pending.push(found);
            Limit::PARTS.check(count).map_err(|error| error.within(&*name))
        };
        let is_folder = path.is_dir();
        let is_literal = |name: &&OsStr| is_folder || !name.to_string_lossy().contains(WILDCARDS);
        let depth = names(path).take_while(is_literal).count();
        let mut checked = HashSet::default();
        if is_folder {
            pending.push((path.to_owned(), false));
        } else if !path.exists() && name.contains(WILDCARDS) {
            let Ok(matches) = glob::glob(&name) else { return Ok(None) };
            for found in matches {
                let found = found.map_err(|cause| failed(cause.error()))?;
                let is_unasked = |name| is_hidden(name) && !names(path).any(|own| own == name);
                refuse_lake(found.parent().unwrap_or(&found), &mut checked)?;
                if !names(&found).skip(depth).any(is_unasked) {
                    add(&mut pending, (found, false))?;
                }
            }
        } else {
            return Ok(None);
        }
        let mut files = Vec::new();
        while let Some((found, is_file)) = pending.pop() {
            if is_file || !found.is_dir() {
                files.push(found);
                continue;
            }
            refuse_lake(&found, &mut checked)?;
            if found != path && !is_partition(&found) {
                bail!(Data, (found.display()) " is a folder among the parts of {name}, and is not "
                    "named like a partition (year=2020); match the files with a pattern such as "
                    "'data/*/*.parquet'");
            }
            for entry in found.read_dir().map_err(|cause| failed(&cause))? {
                let entry = entry.map_err(|cause| failed(&cause))?;
                if !is_hidden(&entry.file_name()) {
                    let is_file = entry.file_type().is_ok_and(|kind| kind.is_file());
                    add(&mut pending, (entry.path(), is_file))?;
                }
            }
        }
        files.retain(|file| !file.metadata().is_ok_and(|own| own.is_file() && own.len() == 0));
        files.sort_by_cached_key(|file| (in_natural_order(&file.to_string_lossy()), file.clone()));
        // A pattern with `**` matches a partition and its files too.
        files.dedup();
        if files.is_empty() {
            bail!(Data, "{name}: there is no file to read");
        }
        Ok(Some(Self { files: files.into(), depth }))
    }

    /// The columns and values that one of the files has from its folders, as Hive writes them.
    pub fn partitions(&self, file: &Path) -> Vec<(String, String)> {
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let folders = names(file.parent().unwrap_or(file)).skip(self.depth);
        let cell = |(column, value)| match value {
            "__HIVE_DEFAULT_PARTITION__" => (decoded(column), String::new()),
            value => (decoded(column), decoded(value)),
        };
        folders.filter_map(partition).map(cell).collect()
    }
}

/// A key in which each run of digits is as long as any other.
fn in_natural_order(name: &str) -> Vec<u8> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let padding = |run: &[u8]| if run[0].is_ascii_digit() { 40 - run.len().min(40) } else { 0 };
    runs.flat_map(|run| std::iter::repeat_n(b'0', padding(run)).chain(run.iter().copied()))
        .collect()
}

/// A lake table keeps the files of its old versions, and only its log says which rows are current.
fn refuse_lake(folder: &Path, checked: &mut HashSet<PathBuf>) -> Result<()> {
    if !checked.insert(folder.to_owned()) {
        return Ok(());
    }
    let folder = Path::new(".").join(folder).canonicalize().unwrap_or_default();
    for root in folder.ancestors() {
        let is_iceberg = || {
            let mut files = root.join("metadata").read_dir().into_iter().flatten().flatten();
            files.any(|file| file.file_name().to_string_lossy().contains(".metadata.json"))
        };
        let (kind, export) = if root.join("_delta_log").is_dir() {
            ("a Delta", "deltalake.DeltaTable(path).to_pandas()")
        } else if root.join(".hoodie").is_dir() {
            ("a Hudi", "spark.read.format(\"hudi\").load(path).toPandas()")
        } else if (root == folder || folder.starts_with(root.join("data"))) && is_iceberg() {
            ("an Iceberg", "pyiceberg's catalog.load_table(name).scan().to_pandas()")
        } else {
            continue;
        };
        bail!(Data, (root.display()) " is {kind} table, whose files also hold rows that were "
            "deleted or replaced; export its current rows to another folder, as with "
            "{export}.to_parquet(\"table.parquet\")");
    }
    Ok(())
}
