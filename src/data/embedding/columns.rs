//! Which of a table's columns are its embedding. One stray column would swamp every cosine.

use crate::data::cells::Cells;
use crate::data::encoder::ids::is_named_as_id;
use crate::diagnostic::{Diagnostic, Notices, Result, bail, message};
use crate::io::{Table, Unread, fold_name, listed, quoted};

/// The rows that show what a column holds.
const LOOKED_AT: usize = 1000;

/// What the user has said of the columns.
#[derive(Clone, Copy, Default)]
pub(crate) struct Wanted<'a> {
    pub features: &'a [String],
    /// Those that a table lacks may be another's.
    pub ignore: &'a [String],
    /// Columns that may hold ids.
    pub ids: &'a [String],
    /// The setting that gives `features`, if the caller has one.
    pub setting: Option<&'static str>,
}

/// The columns that a model reads.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct EmbeddingColumns {
    pub names: Vec<String>,
    /// Whether the user picked them from a longer list or run, so that a table may have more like them.
    pub are_picked: bool,
}

/// A name without the number that it ends with, which may be in brackets.
fn stem(name: &str) -> &str {
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == ']')
}

/// The name of the list that some columns are the elements of, if they are.
pub(crate) fn list_of<'a>(mut names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let own = stem(names.next()?);
    own.strip_suffix('[').filter(|_| names.all(|name| stem(name) == own))
}

/// Whether the table has the column that would follow this one.
fn goes_on(table: &Table, last: &str) -> bool {
    let (stem, end) = (stem(last), &last[last.trim_end_matches(']').len()..]);
    let digits = &last[stem.len()..last.len() - end.len()];
    let next = |at: u32| format!("{stem}{:01$}{end}", u64::from(at) + 1, digits.len());
    digits.parse().is_ok_and(|at| table.has(&next(at)))
}

impl EmbeddingColumns {
    /// Those that are `wanted`, or else the table's one list, or else its run of numbers.
    pub fn choose(table: &Table, wanted: Wanted<'_>, notices: &mut Notices) -> Result<Self> {
        let named = |names: &[String], setting: Diagnostic| {
            let find = |name: &String| {
                table.find_all(name, &[]).map_err(|error| error.within(setting.clone()))
            };
            Result::<Vec<usize>>::Ok(
                names.iter().map(find).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect(),
            )
        };
        let ignore = wanted.ignore.iter().filter(|name| table.find_all(name, &[]).is_ok());
        let mut is_free = vec![true; table.columns.len()];
        named(&Vec::from_iter(ignore.cloned()), message!([ignore]))?
            .into_iter()
            .for_each(|at| is_free[at] = false);
        let mut columns = named(wanted.features, message!([features]))?;
        columns.retain(|&at| std::mem::take(&mut is_free[at]));
        if wanted.features.is_empty() {
            columns = by_default(table, &is_free, wanted, notices)?;
        }
        if columns.len() < 2 {
            bail!(Data, (table.name()) ": an embedding is a list of numbers, or at least two columns of them, "
                "and there is no such thing among " (listed(&table.header.names)) "; an array needs a row for each");
        }
        let names = Vec::from_iter(columns.into_iter().map(|at| table.header.names[at].clone()));
        Ok(Self { are_picked: goes_on(table, &names[names.len() - 1]), names })
    }

    /// The name of the list that they are the elements of, if they are.
    pub fn list(&self) -> Option<&str> {
        list_of(self.names.iter().map(String::as_str))
    }

    /// Their places in another table, or else those of an embedding that is as long: queries may come as
    /// an array, or in a list of another name. Any `wanted` features come first.
    pub fn find(
        &self,
        table: &Table,
        wanted: Wanted<'_>,
        notices: &mut Notices,
    ) -> Result<Vec<usize>> {
        let by_name =
            |names: &[String]| names.iter().map(|name| table.find_first(name, &[])).collect();
        let is_longer = !self.are_picked && goes_on(table, &self.names[self.names.len() - 1]);
        let is_guess = wanted.features.is_empty();
        if is_guess && !is_longer && self.names.iter().all(|name| table.has(name)) {
            return by_name(&self.names);
        }
        let own = Self::choose(table, wanted, notices)?;
        // An array's names only count its columns. Others that are partly there show that some are missing.
        let is_array = own.names.iter().all(|name| stem(name) == "c");
        if own.names.len() == self.names.len()
            && is_guess
            && !is_array
            && own.names != self.names
            && self.names.iter().any(|name| table.has(name))
        {
            return by_name(&self.names);
        } else if own.names.len() != self.names.len() {
            bail!(Data, (table.name()) " has embeddings of " (own.names.len()) " numbers, and the "
                "documents of the fit have " (self.names.len()));
        }
        by_name(&own.names)
    }
}

fn by_default(
    table: &Table,
    is_free: &[bool],
    wanted: Wanted<'_>,
    notices: &mut Notices,
) -> Result<Vec<usize>> {
    let (header, file) = (&table.header, table.name());
    for (name, why) in &header.unread {
        if let Unread::Faulty(reason) = why
            && !wanted.ignore.iter().any(|own| fold_name(own) == fold_name(name))
        {
            bail!(Data, "{file}: the column " (quoted(name)) " {reason}, or leave it out with " [ignore = name]);
        }
    }
    let free = || (0..is_free.len()).filter(|&at| is_free[at]);
    match Vec::from_iter(free().filter_map(|at| header.names[at].strip_suffix("[0]")))[..] {
        [] => {}
        [list] => return Ok(table.find_all(list, &[])?.filter(|&at| is_free[at]).collect()),
        ref lists => {
            let advice = match wanted.setting.map(|name| Diagnostic::setting(name, None)) {
                Some(setting) => message!("name it with " setting),
                None => "leave the others out of the table".into(),
            };
            bail!(Data, "{file}: any of " (listed(lists)) " could be the embedding; " advice)
        }
    }

    let rows = 0..table.rows().min(LOOKED_AT);
    let count = |at: usize, is_counted: fn(f64) -> bool| {
        let cells = Cells::new(table, at, &None);
        rows.clone().filter(|&row| is_counted(cells.number(row))).count()
    };
    let holds_lists = |&at: &usize| {
        let cell = table.columns[at].text(0);
        let mut numbers = cell.split(['[', '{', ',', ' ', '\n']).filter(|part| !part.is_empty());
        cell.starts_with(['[', '{'])
            && numbers.by_ref().take(3).filter(|part| part.parse::<f64>().is_ok()).count() == 3
    };
    if let Some(at) = free().filter(|_| !rows.is_empty()).find(holds_lists) {
        bail!(Data, "{file}: " (quoted(&header.names[at])) " holds lists as text; save the table as "
            "Parquet, or give each number a column, or leave it out with " [ignore = header.names[at]]);
    }
    let is_id = |at: usize| {
        let name = &header.names[at];
        header.is_row_labels(at)
            || is_named_as_id(name)
            || wanted.ids.iter().any(|id| fold_name(id) == fold_name(name))
    };
    let numeric = Vec::from_iter(
        free().filter(|&at| !is_id(at) && count(at, f64::is_finite) > count(at, f64::is_infinite)),
    );
    // Where most columns are named alike, or have fractions, the others are about something else.
    let (mut columns, middle) =
        (numeric.clone(), numeric.get(numeric.len() / 2).map(|&at| stem(&header.names[at])));
    let mut keep_most = |is_usual: &dyn Fn(usize) -> bool| {
        let usual = Vec::from_iter(columns.iter().copied().filter(|&at| is_usual(at)));
        if 2 * usual.len() > columns.len() {
            columns = usual;
        }
    };
    keep_most(&|at| Some(stem(&header.names[at])) == middle);
    // A dimension may be dead, or constant.
    keep_most(&|at| count(at, |x| x.fract().abs() > 0.0) > 0 || count(at, |x| x.abs() > 1.0) == 0);
    let left_out = Vec::from_iter(
        numeric.iter().filter(|at| columns.binary_search(at).is_err()).map(|&at| &header.names[at]),
    );
    if !left_out.is_empty() {
        notices.push(
            message!("the embedding of {file} is taken to be without " (listed(left_out)) "; "
            [features] " names its columns"),
        );
    }
    Ok(columns)
}
