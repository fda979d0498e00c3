//! The groups that a model must treat alike.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::column::Numbers;
use super::levels::{Key, Level, Lookup, are_distinct, present_levels};
use super::number::{Notation, Value, spell};
use super::spelling::{listed, quoted, trim};
use super::table::Table;
use crate::diagnostic::Notices;
use crate::diagnostic::{Error, Result};
use crate::limits::{MAX_GROUPS, MAX_LEVELS};

/// The group of a row with a missing sensitive value.
pub(crate) const NO_GROUP: u16 = u16::MAX;

/// More distinct numbers than this are a measurement, not codes for groups.
const MOST_NUMBERED_GROUPS: usize = 32;

/// The groups that occur in a table, and each row's.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Groups {
    pub names: Vec<String>,
    pub codes: Vec<u16>,
}

/// One or more ways to split the rows, which are crossed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Sensitive {
    splits: Vec<Split>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Split {
    column: String,
    #[serde(flatten)]
    rule: Rule,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Rule {
    /// A group for each value. These are the ones seen in training.
    Values(Vec<String>),
    Equals(String),
    Above(f64),
    AtLeast(f64),
    Below(f64),
    AtMost(f64),
}

impl Sensitive {
    pub fn fit(table: &Table, specs: &[String], notices: &mut Notices) -> Result<Self> {
        let mut splits = Vec::new();
        for spec in specs {
            let split = Split::fit(table, spec)?;
            if !splits.contains(&split) {
                splits.push(split);
            }
        }
        // The notices about spellings belong to the fit.
        for split in &splits {
            if let Rule::Values(names) = &split.rule {
                let cells = &table.columns[table.find(&split.column)?];
                Lookup::new(cells, &split.column, names.iter().map(|n| Some(n.as_str())), notices);
            }
        }
        Ok(Self { splits })
    }

    pub fn validate(&self) -> Result<()> {
        let is_sound = |split: &Split| match &split.rule {
            Rule::Values(names) => {
                names.len() <= MAX_GROUPS && are_distinct(names.iter().map(|n| Some(n.as_str())))
            }
            Rule::Equals(value) => are_distinct([Some(value.as_str())]),
            Rule::Above(x) | Rule::AtLeast(x) | Rule::Below(x) | Rule::AtMost(x) => x.is_finite(),
        };
        match self.splits.iter().find(|split| !is_sound(split)) {
            None => Ok(()),
            Some(split) => Err(Error::model_file(format!(
                "the groups of the sensitive column {} are not valid",
                quoted(&split.column)
            ))),
        }
    }

    /// The columns in use, each once.
    pub fn columns(&self) -> Vec<&str> {
        let mut columns = Vec::new();
        for split in &self.splits {
            if !columns.contains(&split.column.as_str()) {
                columns.push(split.column.as_str());
            }
        }
        columns
    }

    /// The splits as `--sensitive` takes them.
    pub fn specs(&self) -> Vec<String> {
        self.splits.iter().map(Split::spec).collect()
    }

    /// With no splits, all rows are one group.
    pub fn read(&self, table: &Table, notices: &mut Notices) -> Result<Groups> {
        let mut groups = Groups { names: vec!["all".to_owned()], codes: vec![0; table.rows()] };
        for (index, split) in self.splits.iter().enumerate() {
            let mut part = split.read(table, notices)?;
            if self.splits.len() > 1 && matches!(split.rule, Rule::Values(_) | Rule::Equals(_)) {
                // "0 & 1" would not say which is which.
                for name in part.names.iter_mut().filter(|name| Key::of(name).as_number().is_some())
                {
                    *name = format!("{}={name}", split.column);
                }
            }
            groups.cross(&part, index == 0).map_err(|error| error.within(table.name()))?;
        }
        Ok(groups)
    }
}

impl Groups {
    /// Splits each group by `other`, and keeps the combinations that occur.
    fn cross(&mut self, other: &Groups, is_first: bool) -> Result<()> {
        let width = other.names.len();
        let cell = |a: u16, b: u16| {
            (a != NO_GROUP && b != NO_GROUP).then(|| usize::from(a) * width + usize::from(b))
        };
        let mut renumbered = vec![NO_GROUP; self.names.len() * width];
        for cell in self.codes.iter().zip(&other.codes).filter_map(|(&a, &b)| cell(a, b)) {
            renumbered[cell] = 0;
        }
        let mut names = Vec::new();
        for (cell, code) in renumbered.iter_mut().enumerate().filter(|(_, code)| **code == 0) {
            if names.len() == MAX_GROUPS {
                return Err(Error::limit(format!(
                    "the --sensitive columns cross into more groups than the limit of {MAX_GROUPS}"
                )));
            }
            *code = names.len() as u16;
            let (outer, inner) = (&self.names[cell / width], &other.names[cell % width]);
            names.push(if is_first { inner.clone() } else { format!("{outer} & {inner}") });
        }
        for (code, &inner) in self.codes.iter_mut().zip(&other.codes) {
            *code = cell(*code, inner).map_or(NO_GROUP, |cell| renumbered[cell]);
        }
        self.names = names;
        Ok(())
    }
}

impl Split {
    fn fit(table: &Table, spec: &str) -> Result<Self> {
        // A column's own name may hold these signs, so the longest name that exists wins.
        let signs = || spec.match_indices(['=', '<', '>']).map(|(position, _)| position);
        let named = signs().chain([spec.len()]).rfind(|&end| table.has(&spec[..end]));
        let (name, test) = spec.split_at(named.or(signs().next()).unwrap_or(spec.len()));
        if named.is_none() && name.contains(',') && name.split(',').all(|part| table.has(part)) {
            let spec = quoted(spec);
            return Err(Error::usage(format!(
                "{spec} is a list; give --sensitive once for each column"
            )));
        }
        let index = table.find(name)?;
        let column = table.column_name(index).to_owned();
        let threshold = |number: &str| match Value::of(trim(number), Notation::LikelyPoint) {
            Value::Number(number) => Ok(number),
            _ => Err(Error::usage(format!(
                "--sensitive {} must compare with a number, as in 'age>25'",
                quoted(spec)
            ))),
        };
        let rule = match test.as_bytes() {
            [] => Rule::Values(group_values(table, index)?),
            [b'=', ..] => Rule::Equals(own_spelling(table, index, &test[1..])?),
            [b'>', b'=', ..] => Rule::AtLeast(threshold(&test[2..])?),
            [b'<', b'=', ..] => Rule::AtMost(threshold(&test[2..])?),
            [b'>', ..] => Rule::Above(threshold(&test[1..])?),
            _ => Rule::Below(threshold(&test[1..])?),
        };
        Ok(Self { column, rule })
    }

    fn spec(&self) -> String {
        let test = match &self.rule {
            Rule::Values(_) => String::new(),
            Rule::Equals(value) => format!("={value}"),
            Rule::Above(x) => format!(">{}", spell(*x)),
            Rule::AtLeast(x) => format!(">={}", spell(*x)),
            Rule::Below(x) => format!("<{}", spell(*x)),
            Rule::AtMost(x) => format!("<={}", spell(*x)),
        };
        format!("{}{test}", self.column)
    }

    /// The groups of this split alone, some of which may be empty.
    fn read(&self, table: &Table, notices: &mut Notices) -> Result<Groups> {
        let index = table.find(&self.column)?;
        let cells = &table.columns[index];
        match &self.rule {
            Rule::Values(trained) => {
                let levels =
                    present_levels(cells, MAX_GROUPS).ok_or_else(|| too_many(table, index))?;
                let trained: HashMap<_, _> =
                    trained.iter().map(|name| (Key::of(name), name)).collect();
                let name =
                    |level: Level| trained.get(&level.key).map_or(level.name, |&n| n.clone());
                let names: Vec<String> = levels.into_iter().map(name).collect();
                let lookup =
                    Lookup::new(cells, &self.column, names.iter().map(|n| Some(&**n)), notices);
                let group =
                    |code| if (code as usize) < names.len() { code as u16 } else { NO_GROUP };
                let codes = lookup.codes().map(group).collect();
                Ok(Groups { names, codes })
            }
            Rule::Equals(value) => {
                let lookup =
                    Lookup::new(cells, &self.column, [Some(value.as_str()), None], notices);
                let codes = lookup.codes().map(|code| [0, NO_GROUP, 1][code as usize]).collect();
                Ok(Groups { names: vec![value.clone(), format!("not {value}")], codes })
            }
            Rule::Above(x) | Rule::AtMost(x) => {
                self.compare(table, index, *x, ["<=", ">"], |v| v > *x)
            }
            Rule::AtLeast(x) | Rule::Below(x) => {
                self.compare(table, index, *x, ["<", ">="], |v| v >= *x)
            }
        }
    }

    fn compare(
        &self,
        table: &Table,
        index: usize,
        threshold: f64,
        signs: [&str; 2],
        is_upper: impl Fn(f64) -> bool,
    ) -> Result<Groups> {
        let numbers = Numbers::new(&table.columns[index]);
        let mut codes = Vec::with_capacity(table.rows());
        for row in 0..table.rows() {
            let value = numbers.get(row);
            if value.is_infinite() {
                let advice = format!("--sensitive {} needs numbers", quoted(&self.spec()));
                return Err(table.number_error(row, index, &advice));
            }
            codes.push(if value.is_nan() { NO_GROUP } else { is_upper(value).into() });
        }
        let names = signs.map(|sign| format!("{}{sign}{}", self.column, spell(threshold)));
        Ok(Groups { names: names.into(), codes })
    }
}

/// The values of a column that is to be split by value.
fn group_values(table: &Table, index: usize) -> Result<Vec<String>> {
    let levels =
        present_levels(&table.columns[index], MAX_GROUPS).ok_or_else(|| too_many(table, index))?;
    let numbers = levels.iter().filter(|level| level.key.as_number().is_some()).count();
    // In a small table, a measurement shows in how seldom its values repeat.
    if numbers > MOST_NUMBERED_GROUPS || (numbers > 8 && numbers * 4 > table.rows()) {
        return Err(too_many(table, index));
    }
    Ok(levels.into_iter().map(|level| level.name).collect())
}

fn too_many(table: &Table, index: usize) -> Error {
    let (file, name) = (table.name(), table.column_name(index));
    let numbers = Numbers::new(&table.columns[index]);
    let sample = (0..table.rows().min(10_000)).map(|row| numbers.get(row));
    let mut sample: Vec<f64> = sample.filter(|value| value.is_finite()).collect();
    sample.sort_by(f64::total_cmp);
    let start = format!("{file}: the sensitive column {}", quoted(name));
    match sample.get(sample.len() / 2) {
        Some(&median) => Error::data(format!(
            "{start} has too many different numbers to make each a group; split it at a \
             threshold in the form 'age>25', such as its median: --sensitive '{name}>{}'",
            spell(median)
        )),
        None => Error::limit(format!(
            "{start} has more values than the limit of {MAX_GROUPS} groups; \
             set one against the rest with --sensitive '{name}=VALUE'"
        )),
    }
}

/// How the column spells a value that the user typed.
fn own_spelling(table: &Table, index: usize, value: &str) -> Result<String> {
    let levels =
        present_levels(&table.columns[index], MAX_LEVELS).ok_or_else(|| too_many(table, index))?;
    // `race==Black` is a programmer's `race=Black`.
    let keys = [Some(value), value.strip_prefix('=')].into_iter().flatten().map(Key::of);
    let found = keys.filter_map(|key| levels.iter().find(|level| level.key == key)).next();
    found.map(|level| level.name.clone()).ok_or_else(|| {
        Error::data(format!(
            "{}: the sensitive column {} has no value {}; it has {}",
            table.name(),
            quoted(table.column_name(index)),
            quoted(value),
            listed(levels.iter().map(|level| level.name.as_str()))
        ))
    })
}
