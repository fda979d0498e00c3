//! A folder or a glob of files as one table.

use std::path::Path;

use rayon::prelude::*;

use super::{Column, Listing, Notation, ReadOptions, Source, Table, fold_name, listed, quoted};
use crate::diagnostic::{Result, bail, message};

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
    mut listing: Listing,
    mut options: ReadOptions,
    open_file: fn(&Path, &ReadOptions) -> Result<(Source, Table)>,
    table: &mut Table,
) -> Result<Source> {
    let mut parts = std::mem::take(&mut listing.files).into_iter();
    let open_one = move |path: &Path, options: &ReadOptions| -> Result<(Source, Table)> {
        let (mut source, mut own) = open_file(path, options)?;
        for (name, value) in listing.partitions(path) {
            // Among answers, one column more would change which are the items.
            let is_named =
                |names: &Vec<String>| names.iter().any(|n| fold_name(n) == fold_name(&name));
            // Some writers keep the column in the files too.
            if !own.has(&name) && options.answers.as_ref().is_none_or(is_named) {
                let column = options.column(&name, Notation::Point);
                source = own.add_computed(source, &name, column, move |column, _| {
                    column.push_text(super::trim(&value))
                })?;
            }
        }
        Ok((source, own))
    };
    // A part in which every list is missing takes their length from the first that shows it. A pipe can be
    // opened only once.
    for path in parts.as_slice().iter().take_while(|path| path.is_file()) {
        let (_, own) = open_one(path, &options)?;
        let lengths = own.header.lists.iter().map(|(name, columns)| (name.clone(), columns.len()));
        options.list_lengths.extend(lengths);
        if !own.is_void && own.missing_lists.is_empty() {
            break;
        }
    }
    let mut next_part = move || loop {
        match parts.next().map(|path| open_one(&path, &options)).transpose() {
            Ok(Some((_, own))) if own.is_void => {}
            opened => return opened,
        }
    };
    let Some((source, first)) = next_part()? else {
        bail!(Data, (table.name()) ": there are column names but no rows");
    };
    *table = Table { name: table.name.take(), ..first.clone() };
    let mut current = Some(Part::new(source, &first, &first)?);
    Ok(Box::new(move |table| {
        while let Some(part) = &mut current {
            if part.read_into(table)? {
                return Ok(true);
            }
            current = None;
            if let Some((source, own)) = next_part()? {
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
                place(&a.header.names[at], (a, b)).is_none() && !a.header.is_row_labels(at)
            };
            let names =
                Vec::from_iter((0..a.columns.len()).filter(is_odd).map(|at| &a.header.names[at]));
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
