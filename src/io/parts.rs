//! Opening the files of a table: one alone, or the parts in a folder or a glob.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use rayon::prelude::*;

use super::{
    Column, Format, Input, Listing, Notation, ReadOptions, RowSource, Table, fold_name, listed,
    npy, parquet, quoted, text, trim,
};
use crate::diagnostic::{Result, bail, message};

/// One open part.
struct OpenPart {
    source: RowSource,
    /// Its own columns, without rows.
    own: Table,
    /// For each column of the joined table, its place among those.
    places: Vec<Option<usize>>,
}

/// The parts that are still to be read.
struct Unopened {
    listing: Listing,
    options: ReadOptions,
}

/// A table's rows to come, and its columns. Every part is read as it would be alone.
pub(super) fn open(path: &Path, options: &ReadOptions) -> Result<(RowSource, Table)> {
    let Some(listing) = Listing::of(path)? else { return open_file(Input::open(path)?, options) };
    let mut parts = Unopened { listing, options: options.clone() };
    let Some((source, first)) = parts.open_first()? else {
        bail!(Data, (path.display()) ": there are column names but no rows");
    };
    let template = Table { name: Some(path.display().to_string()), ..first.clone() };
    let mut current = Some(OpenPart::new(source, &first, &first)?);
    let source: RowSource = Box::new(move |table| {
        while let Some(part) = &mut current {
            if part.read_into(table)? {
                return Ok(true);
            }
            current = None;
            if let Some((source, own)) = parts.open_next()? {
                current = Some(OpenPart::new(source, &own, &first)?);
                table.notices.merge(own.notices);
            }
        }
        Ok(false)
    });
    Ok((source, template))
}

/// One file's rows to come, and its columns.
pub(super) fn open_file(input: Input, options: &ReadOptions) -> Result<(RowSource, Table)> {
    let mut template = Table { name: Some(input.name.clone()), ..Table::new() };
    let source = match input.identify(options)? {
        Format::Text(input, encoding) => text::open(input, encoding, options, &mut template)?,
        Format::Parquet(file) => guarded(&mut template, |t| parquet::open(file, options, t))?,
        Format::Npy(file) => guarded(&mut template, |table| npy::open(file, options, table))?,
    };
    Ok((source, template))
}

/// The decoders of binary formats panic on some damaged files. A source is dropped after any error,
/// so nothing sees the state that a panic leaves.
fn guarded(
    table: &mut Table,
    open: impl FnOnce(&mut Table) -> Result<RowSource>,
) -> Result<RowSource> {
    fn caught<T>(table: &mut Table, read: impl FnOnce(&mut Table) -> Result<T>) -> Result<T> {
        let outcome = catch_unwind(AssertUnwindSafe(|| read(table)));
        outcome.unwrap_or_else(|_| bail!(Data, "it is damaged")).map_err(|e| e.within(table.name()))
    }
    let mut source = caught(table, open)?;
    Ok(Box::new(move |table| caught(table, &mut source)))
}

impl Unopened {
    /// Also learns the lengths of the lists, which a part needs if a list is missing in all its rows.
    /// Parts are opened twice only if the first does not show them all.
    fn open_first(&mut self) -> Result<Option<(RowSource, Table)>> {
        // A pipe can be opened only once.
        for (at, path) in self.listing.files.iter().take_while(|path| path.is_file()).enumerate() {
            let (source, own) = self.open(path)?;
            let lengths = own.header.lists.iter().map(|(name, list)| (name.clone(), list.len()));
            self.options.list_lengths.extend(lengths);
            if own.is_rowless || own.has_missing_list {
                continue;
            } else if at > 0 {
                break;
            }
            self.listing.files.pop_front();
            return Ok(Some((source, own)));
        }
        self.open_next()
    }

    /// Passes over parts that are known to have no rows.
    fn open_next(&mut self) -> Result<Option<(RowSource, Table)>> {
        while let Some(path) = self.listing.files.pop_front() {
            let (source, own) = self.open(&path)?;
            if !own.is_rowless {
                return Ok(Some((source, own)));
            }
        }
        Ok(None)
    }

    /// A part, with a column for each partition folder that it is in.
    fn open(&self, path: &Path) -> Result<(RowSource, Table)> {
        let (mut source, mut own) = open_file(Input::open(path)?, &self.options)?;
        for (name, value) in self.listing.partitions(path) {
            // Among answers, one column more would change which are the items.
            let is_named =
                |names: &Vec<String>| names.iter().any(|n| fold_name(n) == fold_name(&name));
            // Some writers keep the column in the files too.
            if !own.has(&name) && self.options.answers.as_ref().is_none_or(is_named) {
                let column = self.options.column(&name, Notation::Point);
                let push = move |column: &mut Column, _| column.push_text(trim(&value));
                source = own.add_computed(source, &name, column, push)?;
            }
        }
        Ok((source, own))
    }
}

impl OpenPart {
    fn new(source: RowSource, own: &Table, first: &Table) -> Result<Self> {
        let length = |table: &Table, name: &str| Some(table.header.list(name)?.len());
        let mut lists = first.header.lists.iter().chain(&own.header.lists).map(|list| &list.0);
        if let Some(name) = lists.find(|name| length(first, name) != length(own, name)) {
            bail!(Data, (first.name()) " and " (own.name()) " do not both have lists of one length in "
                (quoted(name)) "; mend that, or leave it out with " [unused_columns = name]);
        }
        let mut differences = Vec::new();
        for (verb, a, b) in [("lacks", first, own), ("has", own, first)] {
            // pandas saves an index only if it does more than count the rows.
            let columns = (0..a.columns.len()).filter(|&at| !a.header.is_row_labels(at));
            let mut names = Vec::from_iter(columns.map(|at| &a.header.names[at]));
            names.retain(|name| counterpart(name, a, b).is_none());
            differences.extend((!names.is_empty()).then(|| format!("{verb} {}", listed(names))));
        }
        if !differences.is_empty() {
            bail!(Data, "the part " (own.name()) " has other columns than " (first.name()) ": it "
                (differences.join(", and it "))
                "; if either is no part of the table, match the others with a pattern");
        }
        let places = Vec::from_iter(first.header.names.iter().map(|n| counterpart(n, first, own)));
        let mut own = own.emptied();
        for (place, shown) in places.iter().zip(&first.columns) {
            // What the first part has shown is better than a guess.
            if let Some(column) = place.map(|at| &mut own.columns[at])
                && (column.notation, shown.notation) == (Notation::LikelyPoint, Notation::Comma)
            {
                column.notation = Notation::Comma;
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

/// A column's place in another part. Names may differ in case and punctuation, as long as each
/// means only the other.
fn counterpart(name: &str, from: &Table, to: &Table) -> Option<usize> {
    let &[at] = to.header.matches(name) else { return None };
    (from.header.matches(&to.header.names[at]) == from.header.matches(name)).then_some(at)
}
