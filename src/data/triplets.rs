//! From a triplet file's entries to rows of a table, or to a list of items.

use std::borrow::Cow;
use std::collections::BTreeSet;

use foldhash::HashMap;

use super::cells::Cells;
use super::key::{Key, is_number};
use crate::diagnostic::{Notices, Result, bail, message};
use crate::io::{Spellings, Table, Triplets, nearest, quoted, strings};

/// The anchor, the item nearer to it and the item farther from it.
pub(crate) type Triplet = [u32; 3];

/// The item that has each name.
type Items<'a> = HashMap<Cow<'a, str>, u32>;

impl Triplets {
    /// The triplets as row numbers of `table`, from 0. Those that name a row twice are left out.
    pub fn to_rows(&self, table: &Table) -> Result<Vec<[usize; 3]>> {
        let rows = self.resolve(table, &mut Notices::default())?;
        Ok(rows.into_iter().map(|triplet| triplet.map(|row| row as usize)).collect())
    }

    /// The triplets as rows of `table`. An entry that is no row is an error.
    pub(crate) fn resolve(&self, table: &Table, notices: &mut Notices) -> Result<Vec<Triplet>> {
        let Some(id) = &self.options.id else { return self.resolve_row_numbers(table, notices) };
        let id = table.find(id, &[]).map_err(|error| error.within(message!([id])))?;
        let mut rows = Items::default();
        for (row, name) in (0..table.rows()).map(|row| (row, table.columns[id].text(row))) {
            if let Some(Some(earlier)) = (!name.is_empty()).then(|| rows.insert(name, row as u32)) {
                let earlier = table.place(earlier as usize);
                let problem = message!("is also the id of {earlier}; " [id] " needs unique values");
                return Err(table.cell_error(row, id, problem));
            }
        }
        let find = self.finder(&rows);
        self.collect(notices, |row, at| {
            find(row, at).map(Some).ok_or_else(|| {
                let known = BTreeSet::from_iter(rows.keys().map(|name| &**name));
                let near = nearest(&self.answers.columns[at].text(row), known.into_iter());
                let hint =
                    near.map_or("".into(), |near| format!("; the nearest is {}", quoted(near)));
                let (id, file) = (quoted(&table.header.names[id]), table.name());
                self.answers.cell_error(row, at, message!("is not an id in {id} of {file}{hint}"))
            })
        })
    }

    /// The distinct entries, sorted: by size if all are numbers.
    pub(crate) fn item_names(&self) -> Vec<String> {
        let names = BTreeSet::from_iter(self.spellings().into_iter().flat_map(|found| found.texts));
        let mut names = strings(names.into_iter().filter(|name| !name.is_empty()));
        if names.iter().all(|name| is_number(name)) {
            names.sort_by_cached_key(|name| Key::of(name));
        }
        names
    }

    /// The triplets as indices into `names`. Those that name any other item are left out.
    pub(crate) fn among(&self, names: &[String], notices: &mut Notices) -> Result<Vec<Triplet>> {
        let mut folded = HashMap::default();
        let twins = names.iter().find_map(|name| Some([folded.insert(Key::of(name), name)?, name]));
        if let Some([a, b]) = twins.map(|names| names.map(|name| quoted(name))) {
            notices.push(format!("{a} and {b} are different items: names are only trimmed"));
        }
        let find = self.finder(&names.iter().map(|name| Cow::from(&**name)).zip(0..).collect());
        self.collect(notices, |row, at| match find(row, at) {
            None if self.answers.columns[at].text(row).is_empty() => {
                Err(self.answers.cell_error(row, at, "names no item".into()))
            }
            item => Ok(item),
        })
    }

    fn spellings(&self) -> Vec<Spellings<'_>> {
        let columns = self.answers.columns.iter();
        columns.filter_map(|column| column.spellings(0..column.len(), usize::MAX)).collect()
    }

    /// Finds the item in a row and column, having compared each distinct spelling once.
    fn finder<'a>(&'a self, items: &Items<'_>) -> impl Fn(usize, usize) -> Option<u32> + use<'a> {
        let find =
            |s: &Spellings<'_>| s.texts.iter().map(|name| items.get(&**name).copied()).collect();
        let spellings = self.spellings();
        let items: Vec<Vec<_>> = spellings.iter().map(find).collect();
        move |row, at| items[at][spellings[at].place(row)]
    }

    fn resolve_row_numbers(&self, table: &Table, notices: &mut Notices) -> Result<Vec<Triplet>> {
        let columns = [0, 1, 2].map(|at| Cells::new(&self.answers, at, &None));
        let (base, rows, file) = (self.options.index_base.unwrap_or(0), table.rows(), table.name());
        let is_row = |index: f64| f64::from(index as u32) == index && (index as usize) < rows;
        let problem = |entry: f64| {
            let other = 1 - base;
            let fits = |cells: &Cells<'_>, row| is_row(cells.number(row) - other as f64);
            let all_fit = (0..self.answers.rows()).all(|row| columns.iter().all(|c| fits(c, row)));
            let advice = match all_fit {
                true => message!({ "; the entries seem to need "[index_base = other] }),
                false => message!({ "; if the entries are ids, name their column with "[id] }),
            };
            match entry {
                _ if !entry.is_finite() => message!("is not a row number" advice),
                _ if entry.fract() != 0.0 => "is not a whole number, so it is not a row".into(),
                ..0.0 => "is negative, so it is not a row".into(),
                _ => message!("is out of range: {file} has {rows} rows, counted from {base}"
                    advice),
            }
        };
        let triplets = self.collect(notices, |row, at| match columns[at].number(row) {
            entry if is_row(entry - base as f64) => Ok(Some(entry as u32 - base as u32)),
            entry => Err(columns[at].error(row, problem(entry))),
        })?;
        if self.options.index_base.is_none() && !triplets.as_flattened().contains(&0) {
            notices.push(message!("rows are counted from 0, but " (self.answers.name())
                " never names row 0" {"; if it counts from 1, pass " [index_base = 1]}));
        }
        if table.skipped_rows() > 0 {
            notices.warn(message!("the triplets' row numbers do not count the rows that were "
                "skipped in {file}; if they were meant to, they name the wrong rows, so name "
                "the rows by " [id]));
        }
        Ok(triplets)
    }

    /// The usable triplets. `item` gives the item in a row and column, or `None` if it is unknown.
    fn collect(
        &self,
        notices: &mut Notices,
        mut item: impl FnMut(usize, usize) -> Result<Option<u32>>,
    ) -> Result<Vec<Triplet>> {
        let (mut triplets, each) = (Vec::with_capacity(self.len()), self.per_answer());
        let (mut unknown, mut twice, file) = (0, 0, self.answers.name());
        for row in 0..self.answers.rows() {
            match (item(row, 0)?, item(row, 1)?, item(row, 2)?) {
                (Some(i), Some(j), Some(k)) if i == j || i == k || j == k => twice += each,
                (Some(i), Some(j), Some(k)) => triplets.extend(&[[i, j, k], [j, i, k]][..each]),
                _ => unknown += each,
            }
        }
        if self.is_empty() {
            bail!(Data, "{file}: there are no triplets");
        } else if triplets.is_empty() {
            bail!(Data, "{file}: no triplets are left: {twice} name an item twice, and "
                "{unknown} name an unknown item");
        }
        notices.count(twice, "triplet[s] name[s|] the same item twice and [is|are] left out");
        notices
            .count(unknown, "triplet[s] name[s|] an item unseen in training and [is|are] left out");
        Ok(triplets)
    }
}
