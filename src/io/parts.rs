//! A folder or a glob of files as one table.

use std::path::{Path, PathBuf};

use super::{Source, Table, listed};
use crate::diagnostic::{Error, Result, bail};

/// The files that a folder holds or a pattern matches, in the order of their names, with `part-2`
/// before `part-10`. `None` if the path is neither.
pub(super) fn list(path: &Path) -> Result<Option<Vec<PathBuf>>> {
    let name = path.display().to_string();
    let failed = |cause: &std::io::Error| Error::io(format_args!("read {name}"), cause);
    let mut parts: Vec<PathBuf> = if path.is_dir() {
        let entries = path.read_dir().and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
        entries.map_err(|cause| failed(&cause))?
    } else if let (false, true, Ok(found)) =
        (path.exists(), name.contains(['*', '?', '[']), glob::glob(&name))
    {
        found.collect::<Result<_, _>>().map_err(|cause| failed(cause.error()))?
    } else {
        return Ok(None);
    };
    // Spark and Dask leave markers and checksums beside the parts, and some parts empty.
    let is_marker = |name: &std::ffi::OsStr| name.to_string_lossy().starts_with(['.', '_']);
    let is_empty = |part: &Path| part.metadata().is_ok_and(|m| m.is_file() && m.len() == 0);
    parts.retain(|part| !part.file_name().is_some_and(is_marker) && !is_empty(part));
    parts.sort_by_cached_key(|part| (in_natural_order(&part.to_string_lossy()), part.clone()));
    if let Some(folder) = parts.iter().find(|part| part.is_dir()) {
        bail!(Data, (folder.display()) " is a folder among the parts of {name}; match the files "
            "with a pattern such as 'data/*/*.parquet', and mind that a folder's name does not "
            "become a column");
    } else if parts.is_empty() {
        bail!(Data, "{name}: there is no file to read");
    }
    Ok(Some(parts))
}

/// A key in which each run of digits is as long as any other.
fn in_natural_order(name: &str) -> Vec<u8> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let padding = |run: &[u8]| if run[0].is_ascii_digit() { 40 - run.len().min(40) } else { 0 };
    runs.flat_map(|run| std::iter::repeat_n(b'0', padding(run)).chain(run.iter().copied()))
        .collect()
}

/// One open part.
struct Part {
    source: Source,
    /// Its own columns, without rows.
    own: Table,
    /// The place of each of those in the whole table.
    order: Vec<usize>,
}

/// Adds the first part's columns to `table`. Every part's cells are then read as that part's are, so
/// that a number means the same in all of them.
pub(super) fn open(
    parts: Vec<PathBuf>,
    open_one: impl Fn(&Path) -> Result<(Source, Table)> + Send + 'static,
    table: &mut Table,
) -> Result<Source> {
    let mut parts = parts.into_iter();
    let (source, first) = open_one(&parts.next().expect("there are parts"))?;
    *table = Table { name: table.name.take(), ..first.clone() };
    let order = (0..first.columns.len()).collect();
    let mut current = Some(Part { source, own: first.emptied(), order });
    Ok(Box::new(move |table| {
        while let Some(part) = &mut current {
            if part.read_into(table)? {
                return Ok(true);
            }
            current = None;
            if let Some((source, mut own)) = parts.next().map(|path| open_one(&path)).transpose()? {
                table.notices.merge(std::mem::take(&mut own.notices));
                current = Some(Part { source, order: matched(&own, &first)?, own });
            }
        }
        Ok(false)
    }))
}

/// Where each of a part's columns is in the first part.
fn matched(part: &Table, first: &Table) -> Result<Vec<usize>> {
    let place = |name: &String, table: &Table| table.header.names.iter().position(|n| n == name);
    let only_in = |a: &Table, b: &Table, verb: &str| {
        let names = Vec::from_iter(a.header.names.iter().filter(|name| place(name, b).is_none()));
        (!names.is_empty()).then(|| format!("{verb} {}", listed(names)))
    };
    let differences = [only_in(first, part, "lacks"), only_in(part, first, "has")];
    if differences.iter().any(Option::is_some) {
        bail!(Data, "the part " (part.name()) " has other columns than " (first.name()) ": it "
            (Vec::from_iter(differences.into_iter().flatten()).join(", and it ")));
    }
    Ok(part.header.names.iter().filter_map(|name| place(name, first)).collect())
}

impl Part {
    /// For the while, the table has this part's name and order of columns.
    fn read_into(&mut self, table: &mut Table) -> Result<bool> {
        table.places.enter(table.rows(), &self.own);
        for (own, &at) in self.own.columns.iter_mut().zip(&self.order) {
            std::mem::swap(own, &mut table.columns[at]);
        }
        let mut exchange = |table: &mut Table| {
            std::mem::swap(&mut self.own.columns, &mut table.columns);
            std::mem::swap(&mut self.own.header, &mut table.header);
            std::mem::swap(&mut self.own.name, &mut table.name);
        };
        exchange(table);
        let more = (self.source)(table);
        exchange(table);
        for (own, &at) in self.own.columns.iter_mut().zip(&self.order) {
            std::mem::swap(own, &mut table.columns[at]);
        }
        more
    }
}
