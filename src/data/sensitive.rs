//! The groups that a model must treat alike.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::attributes::{Attributes, GroupValues};
use super::cells::{Cells, Columns};
use super::key::{finder, is_number};
use super::measurement::Measurement;
use super::split::{NO_GROUP, RowSplit, Test};
use crate::diagnostic::{Notices, Result, bail};
use crate::io::quoted;

/// After crossing.
pub(crate) const MAX_GROUPS: usize = 1024;
const ROLE: &str = "the sensitive column ";

/// The groups that occur in a table, and each row's.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Groups {
    pub names: Vec<String>,
    pub values: Vec<GroupValues>,
    pub codes: Vec<u16>,
}

/// Ways to split the rows, which are crossed. With none, all rows are one group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sensitive {
    pub splits: Vec<RowSplit>,
    /// Whether a value with `&` in it is quoted in the groups' names, which would otherwise clash.
    pub quotes_values: bool,
    /// Whether each split is compared by itself. A row that lacks one value then still counts for the
    /// others, so "unknown" is a value in the crossing.
    pub each: bool,
}

impl Sensitive {
    pub fn fit(columns: &Columns<'_>, specs: &[String], each: bool) -> Result<Self> {
        let mut sensitive = Self { each, ..Self::default() };
        for spec in specs {
            if !columns.table.has(spec) && spec.split(',').all(|name| columns.table.has(name)) {
                bail!(Usage, (quoted(spec)) " is a list; give " [sensitive] " for each column");
            }
            let (cells, rule) = RowSplit::parse(columns, spec)?;
            let split = if rule.is_empty() {
                cells.refuse_words(0..cells.table.rows(), columns.remedy)?;
                RowSplit { column: cells.name.into(), test: Test::Values(values(&cells, true)?) }
            } else {
                RowSplit::by_rule(&cells, rule, ROLE)?
            };
            sensitive.splits.extend((!sensitive.splits.contains(&split)).then_some(split));
        }
        if sensitive.splits.iter().flat_map(RowSplit::names).any(|name| name.contains('&')) {
            sensitive.quotes_values = sensitive.cross(columns, &mut Notices::default())?.clash();
        }
        Ok(sensitive)
    }

    /// The columns in use, each once.
    pub fn columns(&self) -> Vec<&str> {
        let mut seen = HashSet::default();
        self.splits.iter().map(|split| &*split.column).filter(|&name| seen.insert(name)).collect()
    }

    /// An attribute for each split. `values` are those of the crossed groups.
    pub fn attributes(&self, values: &[GroupValues]) -> Attributes {
        Attributes::each(self.splits.iter().map(RowSplit::spec), values)
    }

    /// The attributes within which a fit compares the crossed groups that have these names and values.
    pub fn compared(
        sensitive: Option<&Self>,
        names: &[String],
        values: &[GroupValues],
    ) -> Attributes {
        match sensitive.filter(|own| own.each) {
            Some(own) => own.attributes(values),
            None => Attributes::crossed(names),
        }
    }

    /// The name of a crossed group, from its name in the splits `before` this one and its value here.
    pub fn name(&self, before: &str, split: usize, value: Option<&str>) -> String {
        let column = &self.splits[split].column;
        let part = match value {
            None => format!("{column} unknown"),
            // "0 & 1" would not say which is which.
            Some(n) if self.splits.len() > 1 && is_number(n) => format!("{column}={n}"),
            Some(part) if self.quotes_values && part.contains(['&', '"']) => format!("{part:?}"),
            Some(part) => part.to_owned(),
        };
        if split == 0 { part } else { format!("{before} & {part}") }
    }

    pub fn read(&self, columns: &Columns<'_>, notices: &mut Notices) -> Result<Groups> {
        let groups = self.cross(columns, notices)?;
        let quoting = Self { quotes_values: true, ..self.clone() };
        if groups.clash() { quoting.cross(columns, notices) } else { Ok(groups) }
    }

    fn cross(&self, columns: &Columns<'_>, notices: &mut Notices) -> Result<Groups> {
        let (names, codes) = (vec!["all".to_owned()], vec![0; columns.table.rows()]);
        let mut groups = Groups { names, values: vec![Vec::new()], codes };
        for (index, split) in self.splits.iter().enumerate() {
            let cells = columns.get(&split.column)?;
            let split = with_values_of(split, &cells)?;
            let (known, part_of) = (split.names(), split.read(&cells, notices)?);
            let parts = known.len() + usize::from(self.each);
            let describe = |at: usize| {
                let (before, value) = (at / parts, known.get(at % parts));
                let values = groups.values[before].iter().cloned().chain([value.cloned()]);
                (self.name(&groups.names[before], index, value.map(|v| &**v)), values.collect())
            };
            let crossed = groups.codes.iter().zip(&part_of).map(|(&group, &part)| {
                let part = usize::from(part).min(known.len());
                (group != NO_GROUP && part < parts).then(|| usize::from(group) * parts + part)
            });
            groups = Groups::occurring(groups.names.len() * parts, crossed, describe)?;
        }
        Ok(groups)
    }
}

/// The split, with the values that this column has. One that training lacked is a group of its own.
fn with_values_of(split: &RowSplit, cells: &Cells<'_>) -> Result<RowSplit> {
    let Test::Values(trained) = &split.test else { return Ok(split.clone()) };
    let (values, mut seen) = (values(cells, false)?, HashSet::default());
    let find = finder(trained.iter().map(|v| &**v).enumerate(), &values);
    let names = values.iter().map(|value| find(value).map_or(value, |at| &trained[at]));
    let test = Test::Values(names.filter(|&name| seen.insert(name)).cloned().collect());
    Ok(RowSplit { column: split.column.clone(), test })
}

impl Groups {
    /// Those of `count` possible groups that some row has.
    pub(super) fn occurring(
        count: usize,
        rows: impl Iterator<Item = Option<usize>> + Clone,
        describe: impl Fn(usize) -> (String, GroupValues),
    ) -> Result<Self> {
        let (mut codes, mut found) = (vec![NO_GROUP; count], Vec::new());
        rows.clone().flatten().for_each(|group| codes[group] = 0);
        for (group, code) in codes.iter_mut().enumerate().filter(|(_, code)| **code == 0) {
            if found.len() == MAX_GROUPS {
                bail!(Limit, [sensitive] " gives more groups than the limit of {MAX_GROUPS}");
            }
            *code = found.len() as u16;
            found.push(describe(group));
        }
        let (names, values) = found.into_iter().unzip();
        Ok(Self {
            names,
            values,
            codes: rows.map(|at| at.map_or(NO_GROUP, |at| codes[at])).collect(),
        })
    }

    /// Numbers the groups by their places among `names`, which has them all. Their values are lost.
    pub fn renumber(&mut self, names: &[String]) {
        let place = |own: &String| Some(names.iter().position(|name| name == own)? as u16);
        let places = Vec::from_iter(self.names.iter().map(|own| place(own).unwrap_or(NO_GROUP)));
        for code in self.codes.iter_mut().filter(|code| **code != NO_GROUP) {
            *code = places[usize::from(*code)];
        }
        (self.names, self.values) = (names.to_vec(), Vec::new());
    }

    fn clash(&self) -> bool {
        HashSet::from_iter(&self.names).len() < self.names.len()
    }
}

/// The values of a column that is split by value. In a fit, they must not be a measurement.
fn values(cells: &Cells<'_>, is_fit: bool) -> Result<Vec<String>> {
    let (rows, name, about) = (cells.table.rows(), cells.name, cells.about(ROLE));
    if let Some(values) = cells.values(0..rows, MAX_GROUPS) {
        // In a small table, a measurement shows in how seldom its values repeat.
        let numbers = values.iter().filter(|value| is_number(value)).count();
        if !is_fit || numbers <= (rows / 4).clamp(8, 32) {
            return Ok(values);
        }
    }
    match Measurement::of(cells).map(|measurement| measurement.as_groups()) {
        Some(problem) => bail!(Data, "{about} " problem),
        None => bail!(Limit, "{about} has more values than the limit of {MAX_GROUPS} groups; set "
            "one against the rest with " [sensitive = format!("{name}=VALUE")]),
    }
}
