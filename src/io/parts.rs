//! A folder or a glob of files as one table.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::{Column, Notation, Source, Table, is_row_labels, listed};
use crate::diagnostic::{Error, Result, bail, message};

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
    /// For each of the whole table's columns, its place among those.
    places: Vec<Option<usize>>,
}

/// Adds the first part's columns to `table`. Every part is read as it would be alone.
pub(super) fn open(
    parts: Vec<PathBuf>,
    open_one: impl Fn(&Path) -> Result<(Source, Table)> + Send + 'static,
    table: &mut Table,
) -> Result<Source> {
    let mut parts = parts.into_iter();
    let (source, first) = open_one(&parts.next().expect("there are parts"))?;
    *table = Table { name: table.name.take(), ..first.clone() };
    let mut current = Some(Part::new(source, &first, &first)?);
    Ok(Box::new(move |table| {
        while let Some(part) = &mut current {
            if part.read_into(table)? {
                return Ok(true);
            }
            current = None;
            if let Some((source, own)) = parts.next().map(|path| open_one(&path)).transpose()? {
                current = Some(Part::new(source, &own, &first)?);
                table.notices.merge(own.notices);
            }
        }
        Ok(false)
    }))
}

impl Part {
    fn new(source: Source, own: &Table, first: &Table) -> Result<Self> {
        // Names may differ in case and punctuation, as long as each means only the other.
        let place = |name: &String, (from, to): (&Table, &Table)| match *to.header.matches(name) {
            [at] if from.header.matches(&to.header.names[at]) == from.header.matches(name) => {
                Some(at)
            }
            _ => None,
        };
        // pandas saves an index only if it does more than count the rows.
        let only_in = |a: &Table, b: &Table, verb: &str| {
            let is_odd = |name: &&String| place(name, (a, b)).is_none() && !is_row_labels(name);
            let names = Vec::from_iter(a.header.names.iter().filter(is_odd));
            (!names.is_empty()).then(|| format!("{verb} {}", listed(names)))
        };
        let differences = [only_in(first, own, "lacks"), only_in(own, first, "has")];
        if differences.iter().any(Option::is_some) {
            bail!(Data, "the part " (own.name()) " has other columns than " (first.name()) ": it "
                (Vec::from_iter(differences.into_iter().flatten()).join(", and it "))
                "; if either is no part of the table, match the others with a pattern");
        }
        let places: Vec<_> =
            first.header.names.iter().map(|name| place(name, (first, own))).collect();
        let mut own = own.emptied();
        for (at, shown) in places.iter().zip(&first.columns).filter_map(|(at, c)| Some(((*at)?, c)))
        {
            // What the first part has shown is better than a guess.
            if (own.columns[at].notation, shown.notation)
                == (Notation::LikelyPoint, Notation::Comma)
            {
                own.columns[at].notation = Notation::Comma;
            }
        }
        Ok(Self { source, own, places })
    }

    fn read_into(&mut self, table: &mut Table) -> Result<bool> {
        let mut block = self.own.emptied();
        let more = (self.source)(&mut block)?;
        table.places.enter(table.rows(), &block);
        table.places.append(&block.places, table.rows(), 0);
        let append = |(column, place): (&mut Column, &Option<usize>)| {
            let Some(at) = *place else {
                (0..block.rows()).for_each(|_| column.push_text(""));
                return Ok(());
            };
            column.append_translated(&block.columns[at]).map_err(|row| {
                let problem = message!("is not clear, since nothing in this part shows its decimal "
                    "mark; save the parts alike" {", or say which with " [decimal]});
                block.cell_error(row, at, problem)
            })
        };
        let appended: Vec<_> = table.columns.par_iter_mut().zip(&self.places).map(append).collect();
        appended.into_iter().collect::<Result<()>>()?;
        table.skipped_rows += block.skipped_rows;
        table.notices.merge(block.notices);
        Ok(more)
    }
}
