//! A folder or a glob of files as one table.

use std::path::Path;

use rayon::prelude::*;

use super::{
    Column, Input, Listing, Notation, ReadOptions, RowSource, Table, fold_name, listed, quoted,
    trim,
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

/// Opens a file, and gives its rows to come and its columns.
type Opener = fn(Input, &ReadOptions) -> Result<(RowSource, Table)>;

/// The parts that are still to be read.
struct Unopened {
    listing: Listing,
    options: ReadOptions,
    opener: Opener,
}

/// Adds the first part's columns to `table`. Every part is read as it would be alone.
pub(super) fn open(
    listing: Listing,
    options: ReadOptions,
    opener: Opener,
    table: &mut Table,
) -> Result<RowSource> {
    let mut parts = Unopened { listing, options, opener };
    let Some((source, first)) = parts.open_first()? else {
        bail!(Data, (table.name()) ": there are column names but no rows");
    };
    *table = Table { name: table.name.take(), ..first.clone() };
    let mut current = Some(OpenPart::new(source, &first, &first)?);
    Ok(Box::new(move |table| {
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
    }))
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
        let (mut source, mut own) = (self.opener)(Input::open(path)?, &self.options)?;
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
        let length =
            |table: &Table, name: &str| table.header.list(name).map(|columns| columns.len());
        let mut lists = first.header.lists.iter().chain(&own.header.lists).map(|list| &list.0);
        if let Some(name) = lists.find(|name| length(first, name) != length(own, name)) {
            bail!(Data, (first.name()) " and " (own.name()) " do not both have lists of one length in "
                (quoted(name)) "; mend that, or leave it out with " [unused_columns = name]);
        }
        // pandas saves an index only if it does more than count the rows.
        let only_in = |a: &Table, b: &Table, verb: &str| {
            let is_odd = |&at: &usize| {
                counterpart(&a.header.names[at], a, b).is_none() && !a.header.is_row_labels(at)
            };
            let names =
                Vec::from_iter((0..a.columns.len()).filter(is_odd).map(|at| &a.header.names[at]));
            (!names.is_empty()).then(|| format!("{verb} {}", listed(names)))
        };
        let differences = [only_in(first, own, "lacks"), only_in(own, first, "has")];
        let differences = Vec::from_iter(differences.into_iter().flatten());
        if !differences.is_empty() {
            bail!(Data, "the part " (own.name()) " has other columns than " (first.name()) ": it "
                (differences.join(", and it "))
                "; if either is no part of the table, match the others with a pattern");
        }
        let places: Vec<_> =
            first.header.names.iter().map(|name| counterpart(name, first, own)).collect();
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
