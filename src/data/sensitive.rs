//! The groups that a model must treat alike.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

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
    pub codes: Vec<u16>,
}

/// Ways to split the rows, which are crossed. With none, all rows are one group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sensitive {
    pub splits: Vec<RowSplit>,
    /// Whether a value with `&` in it is quoted in the groups' names, which would otherwise clash.
    pub quotes_values: bool,
}

impl Sensitive {
    pub fn fit(columns: &Columns<'_>, specs: &[String]) -> Result<Self> {
        let mut sensitive = Self::default();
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

    pub fn read(&self, columns: &Columns<'_>, notices: &mut Notices) -> Result<Groups> {
        let groups = self.cross(columns, notices)?;
        let quoting = Self { quotes_values: true, ..self.clone() };
        if groups.clash() { quoting.cross(columns, notices) } else { Ok(groups) }
    }

    fn cross(&self, columns: &Columns<'_>, notices: &mut Notices) -> Result<Groups> {
        let (mut names, mut codes) = (vec!["all".to_owned()], vec![0; columns.table.rows()]);
        for (index, split) in self.splits.iter().enumerate() {
            let cells = columns.get(&split.column)?;
            let split = with_values_of(split, &cells)?;
            let (parts, part_of) = (split.names(), split.read(&cells, notices)?);
            let name = |at: usize| {
                let part = match &parts[at % parts.len()] {
                    // "0 & 1" would not say which is which.
                    n if self.splits.len() > 1 && is_number(n) => format!("{}={n}", split.column),
                    part if self.quotes_values && part.contains(['&', '"']) => format!("{part:?}"),
                    part => part.clone(),
                };
                if index == 0 { part } else { format!("{} & {part}", names[at / parts.len()]) }
            };
            let crossed = codes.iter().zip(&part_of).map(|(&group, &part)| {
                let (is_known, part) = (group != NO_GROUP, usize::from(part));
                (is_known && part < parts.len()).then(|| usize::from(group) * parts.len() + part)
            });
            Groups { names, codes } = Groups::occurring(names.len() * parts.len(), crossed, name)?;
        }
        Ok(Groups { names, codes })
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
        name: impl Fn(usize) -> String,
    ) -> Result<Self> {
        let (mut codes, mut names) = (vec![NO_GROUP; count], Vec::new());
        rows.clone().flatten().for_each(|group| codes[group] = 0);
        for (group, code) in codes.iter_mut().enumerate().filter(|(_, code)| **code == 0) {
            if names.len() == MAX_GROUPS {
                bail!(Limit, [sensitive] " gives more groups than the limit of {MAX_GROUPS}");
            }
            *code = names.len() as u16;
            names.push(name(group));
        }
        Ok(Self { names, codes: rows.map(|at| at.map_or(NO_GROUP, |at| codes[at])).collect() })
    }

    /// Numbers the groups by their places among `names`, which has them all.
    pub fn renumber(&mut self, names: &[String]) {
        let place = |own: &String| Some(names.iter().position(|name| name == own)? as u16);
        let places = Vec::from_iter(self.names.iter().map(|own| place(own).unwrap_or(NO_GROUP)));
        for code in self.codes.iter_mut().filter(|code| **code != NO_GROUP) {
            *code = places[usize::from(*code)];
        }
        self.names = names.to_vec();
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
