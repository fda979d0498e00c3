//! From a triplet file's entries to rows of a table, or to a list of items.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

use super::Triplets;
use crate::data::column::{Cell, Column, Numbers};
use crate::data::levels::Key;
use crate::data::number::spell;
use crate::data::spelling::{nearest, quoted};
use crate::data::table::Table;
use crate::diagnostic::Notices;
use crate::diagnostic::{Error, Result};

/// The anchor, the item nearer to it and the item farther from it.
pub(crate) type Triplet = [u32; 3];

/// Finds the item that each cell of a column names, comparing each distinct spelling once.
struct ByName<'a> {
    column: &'a Column,
    items: &'a HashMap<Cow<'a, str>, u32>,
    entries: Vec<Option<u32>>,
    numbers: HashMap<u64, Option<u32>>,
}

impl<'a> ByName<'a> {
    fn new(column: &'a Column, items: &'a HashMap<Cow<'a, str>, u32>) -> Self {
        let entries = column.entries().iter().map(|name| items.get(name).copied()).collect();
        Self { column, items, entries, numbers: HashMap::default() }
    }

    #[inline]
    fn item(&mut self, row: usize) -> Option<u32> {
        match self.column.cell(row) {
            Cell::Entry(entry) => self.entries[entry as usize],
            Cell::Number(number) => *(self.numbers.entry(number.to_bits()))
                .or_insert_with(|| self.items.get(spell(number).as_str()).copied()),
        }
    }
}

impl Triplets {
    /// The triplets as rows of `table`. An entry that is no row is an error.
    pub(crate) fn resolve(&self, table: &Table, notices: &mut Notices) -> Result<Vec<Triplet>> {
        match &self.id {
            Some(id) => {
                self.resolve_ids(table, table.find(id).map_err(|e| e.within("--id"))?, notices)
            }
            None => self.resolve_row_numbers(table, notices),
        }
    }

    /// The distinct entries, sorted: by size if all are numbers.
    pub(crate) fn item_names(&self) -> Vec<String> {
        let (mut names, mut numbers) = (Vec::new(), HashSet::default());
        for column in &self.answers.columns {
            names
                .extend(column.entries().iter().filter(|name| !name.is_empty()).map(str::to_owned));
            for cell in column.cells() {
                if let Cell::Number(number) = cell {
                    numbers.insert(number.to_bits());
                }
            }
        }
        names.extend(numbers.into_iter().map(|bits| spell(f64::from_bits(bits))));
        names.sort_unstable();
        names.dedup();
        if names.iter().all(|name| Key::of(name).as_number().is_some()) {
            names.sort_by_cached_key(|name| Key::of(name));
        }
        names
    }

    /// The triplets as indices into `names`. Those that name any other item are left out.
    pub(crate) fn resolve_items(
        &self,
        names: &[String],
        notices: &mut Notices,
    ) -> Result<Vec<Triplet>> {
        let mut folded = HashMap::default();
        let mut twins =
            names.iter().filter_map(|name| Some((folded.insert(Key::of(name), name)?, name)));
        if let Some((first, second)) = twins.next() {
            let (first, second) = (quoted(first), quoted(second));
            notices
                .push(format!("{first} and {second} are different items: names are only trimmed"));
        }
        let items = names.iter().map(|name| Cow::from(name.as_str())).zip(0..).collect();
        let mut columns = self.by_name(&items);
        self.collect(notices, |row, column| match columns[column].item(row) {
            None if self.answers.columns[column].text(row).is_empty() => {
                Err(self.answers.cell_error(row, column, "names no item"))
            }
            item => Ok(item),
        })
    }

    fn by_name<'a>(&'a self, items: &'a HashMap<Cow<'a, str>, u32>) -> Vec<ByName<'a>> {
        self.answers.columns.iter().map(|column| ByName::new(column, items)).collect()
    }

    fn resolve_ids(&self, table: &Table, id: usize, notices: &mut Notices) -> Result<Vec<Triplet>> {
        let mut rows = HashMap::default();
        for row in 0..table.rows() {
            let name = table.columns[id].text(row);
            if !name.is_empty()
                && let Some(earlier) = rows.insert(name, row as u32)
            {
                let earlier = table.place(earlier as usize);
                return Err(table.cell_error(
                    row,
                    id,
                    &format!("is also the id of {earlier}; --id needs unique values"),
                ));
            }
        }
        let unknown = |row: usize, column: usize| {
            let mut known: Vec<&str> = rows.keys().map(|name| &**name).collect();
            known.sort_unstable();
            let near = nearest(&self.answers.columns[column].text(row), known);
            let hint =
                near.map_or(String::new(), |near| format!("; the nearest is {}", quoted(near)));
            let (id, file) = (quoted(table.column_name(id)), table.name());
            self.answers.cell_error(
                row,
                column,
                &format!("is not an id in column {id} of {file}{hint}"),
            )
        };
        let mut columns = self.by_name(&rows);
        self.collect(notices, |row, column| {
            columns[column].item(row).map(Some).ok_or_else(|| unknown(row, column))
        })
    }

    fn resolve_row_numbers(&self, table: &Table, notices: &mut Notices) -> Result<Vec<Triplet>> {
        let columns: Vec<_> = self.answers.columns.iter().map(Numbers::new).collect();
        let (base, rows) = (self.index_base() as f64, table.rows());
        let triplets = self.collect(notices, |row, column| {
            let index = columns[column].get(row) - base;
            if f64::from(index as u32) == index && (index as usize) < rows {
                return Ok(Some(index as u32));
            }
            let problem = self.index_problem(columns[column].get(row), &columns, table);
            Err(self.answers.cell_error(row, column, &problem))
        })?;
        if self.index_base.is_none() && !triplets.as_flattened().contains(&0) {
            notices.push(format!(
                "rows are counted from 0, but {} never names row 0; if it counts from 1, pass \
                 --index-base 1",
                self.answers.name()
            ));
        }
        if table.skipped_rows() > 0 {
            notices.warn(format!(
                "the triplets' row numbers do not count the rows that were skipped in {}; if they \
                 were meant to, they name the wrong rows, so name the rows by --id",
                table.name()
            ));
        }
        Ok(triplets)
    }

    #[cold]
    fn index_problem(&self, index: f64, columns: &[Numbers<'_>], table: &Table) -> String {
        if !index.is_finite() {
            return "is not a row number; if the entries are ids, name their column with --id"
                .into();
        }
        if index.fract() != 0.0 {
            return "is not a whole number, so it is not a row".into();
        }
        if index < 0.0 {
            return "is negative, so it is not a row".into();
        }
        let indices = || {
            columns.iter().flat_map(|column| (0..self.answers.rows()).map(|row| column.get(row)))
        };
        let (base, rows) = (self.index_base(), table.rows());
        let other = 1 - base;
        let advice = match indices()
            .all(|index| (other as f64..(rows + other) as f64).contains(&index))
        {
            true => format!("the entries seem to count from {other}, so pass --index-base {other}"),
            false => "if the entries are ids, name their column with --id".to_owned(),
        };
        format!("is out of range: {} has {rows} rows, counted from {base}; {advice}", table.name())
    }

    /// The usable triplets. `item` gives the item in a row and column, or `None` if it is unknown.
    fn collect(
        &self,
        notices: &mut Notices,
        mut item: impl FnMut(usize, usize) -> Result<Option<u32>>,
    ) -> Result<Vec<Triplet>> {
        let mut triplets = Vec::with_capacity(self.len());
        let (mut unknown, mut degenerate) = (0, 0);
        let each = self.per_answer();
        for row in 0..self.answers.rows() {
            match (item(row, 0)?, item(row, 1)?, item(row, 2)?) {
                (Some(i), Some(j), Some(k)) if i == j || i == k || j == k => degenerate += each,
                (Some(i), Some(j), Some(k)) => {
                    triplets.push([i, j, k]);
                    triplets.extend((each == 2).then_some([j, i, k]));
                }
                _ => unknown += each,
            }
        }
        if triplets.is_empty() {
            let message = match self.is_empty() {
                true => "there are no triplets".to_owned(),
                false => format!(
                    "no triplets are left: {degenerate} name an item twice, and {unknown} name an unknown item"
                ),
            };
            return Err(Error::data(message).within(self.answers.name()));
        }
        for (count, what) in
            [(degenerate, "the same item twice"), (unknown, "an item unseen in training")]
        {
            let one = format!("triplet names {what} and is left out");
            notices.count(count, one, format!("triplets name {what} and are left out"));
        }
        Ok(triplets)
    }
}
