//! The column to predict, and class labels.

use serde::{Deserialize, Serialize};

use super::levels::{Key, Level, Lookup, are_distinct, present_levels, tally};
use super::spelling::{listed, quoted};
use super::table::Table;
use super::weights::Weights;
use crate::diagnostic::Notices;
use crate::diagnostic::{Error, Result};
use crate::limits::{MAX_CLASSES, MAX_LEVELS};

/// The label of a row whose target is missing.
pub(crate) const NO_LABEL: u8 = u8::MAX;

/// How a column's labels become classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Labelling {
    /// The negative label, then the positive one.
    Binary,
    /// As `Binary`, and every label but the positive one is negative.
    OneAgainstRest,
    /// A class for each label, and none is the positive one.
    Multiclass,
}

/// A column and its classes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Target {
    column: String,
    classes: Vec<String>,
    labelling: Labelling,
}

impl Target {
    pub fn new(column: String, classes: Vec<String>, labelling: Labelling) -> Self {
        Self { column, classes, labelling }
    }

    /// Finds the labels of the rows that take part. `positive` is for a target that is not
    /// `multiclass`.
    pub fn fit(
        table: &Table,
        column: &str,
        (positive, multiclass): (Option<&str>, bool),
        weights: Option<&Weights>,
        notices: &mut Notices,
    ) -> Result<Self> {
        let index = table.find(column)?;
        let (column, cells) = (table.column_name(index), &table.columns[index]);
        let about =
            |problem: String| format!("{}: the target {} {problem}", table.name(), quoted(column));
        let refuse = |problem: String| Err(Error::data(about(problem)));
        let mut levels = tally(cells, Weights::counted(weights, table), MAX_LEVELS + 1);
        levels.as_mut().map(|levels| levels.pop_if(|level| level.key == Key::Missing));
        let limit = if multiclass { MAX_CLASSES } else { MAX_LEVELS };
        let Some(levels) = levels.filter(|levels| levels.len() <= limit) else {
            if multiclass {
                return Err(Error::limit(about(format!(
                    "has more labels than the limit of {limit}"
                ))));
            }
            return refuse(format!("has more than {MAX_LEVELS} values; it needs two labels"));
        };
        let names = || levels.iter().map(|level| level.name.as_str());
        let chosen = match (positive, levels.len()) {
            (_, 0) => return refuse("has no values".into()),
            (_, 1) => {
                return refuse(format!("has only one label, {}; it needs two", listed(names())));
            }
            _ if multiclass => None,
            // The later of the two is also the obvious one of 0/1, false/true and no/yes.
            (None, 2) => Some(1),
            (None, count) => {
                return refuse(format!(
                    "has {count} labels ({}); pick one with --positive, or keep all with --mode \
                     code and --multiclass",
                    listed(names())
                ));
            }
            (Some(wanted), _) => {
                match levels.binary_search_by(|level| level.key.cmp(&Key::of(wanted))) {
                    Ok(chosen) => Some(chosen),
                    Err(_) => {
                        let (wanted, labels) = (quoted(wanted), listed(names()));
                        return refuse(format!(
                            "has no label {wanted} for --positive; it has {labels}"
                        ));
                    }
                }
            }
        };
        Lookup::new(cells, column, names().map(Some), notices);
        let name = |index: usize| levels[index].name.clone();
        let (classes, labelling) = match chosen {
            None => (names().map(str::to_owned).collect(), Labelling::Multiclass),
            Some(chosen) if levels.len() > 2 => {
                (vec![format!("not {}", name(chosen)), name(chosen)], Labelling::OneAgainstRest)
            }
            Some(chosen) => (vec![name(1 - chosen), name(chosen)], Labelling::Binary),
        };
        Ok(Self::new(column.to_owned(), classes, labelling))
    }

    pub fn validate(&self) -> Result<()> {
        let most = if self.is_multiclass() { MAX_CLASSES } else { 2 };
        if !(2..=most).contains(&self.classes.len())
            || !are_distinct(self.classes.iter().map(|class| Some(class.as_str())))
        {
            return Err(Error::model_file("the target's labels are repeated, too few or too many"));
        }
        Ok(())
    }

    pub fn column(&self) -> &str {
        &self.column
    }

    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    pub fn is_multiclass(&self) -> bool {
        self.labelling == Labelling::Multiclass
    }

    pub fn present_in(&self, table: &Table) -> bool {
        table.has(&self.column)
    }

    /// Each row's class, or [`NO_LABEL`] if it has none or takes no part.
    pub fn read(
        &self,
        table: &Table,
        weights: Option<&Weights>,
        notices: &mut Notices,
    ) -> Result<Vec<u8>> {
        const UNKNOWN: u8 = NO_LABEL - 1;
        let (index, names) = (table.find(&self.column)?, self.classes.iter().map(String::as_str));
        let levels = names.clone().map(Some).chain([None]);
        let lookup = Lookup::new(&table.columns[index], &self.column, levels, notices);
        let unseen = if self.labelling == Labelling::OneAgainstRest { 0 } else { UNKNOWN };
        let meanings: Vec<u8> = (0..self.classes.len() as u8).chain([NO_LABEL, unseen]).collect();
        let label = |(row, code): (usize, u32)| match Weights::count(weights, row) {
            true => meanings[code as usize],
            false => NO_LABEL,
        };
        let labels: Vec<u8> = lookup.codes().enumerate().map(label).collect();
        let Some(row) = memchr::memchr(UNKNOWN, &labels) else { return Ok(labels) };
        let problem = match self.classes.as_slice() {
            [a, b] => format!("is neither of the training labels, {} and {}", quoted(a), quoted(b)),
            _ => format!("is none of the training labels, {}", listed(names)),
        };
        Err(table.cell_error(row, index, &problem))
    }
}

/// A column's classes in sort order, and each row's class, if it has one.
pub(crate) fn class_codes(
    table: &Table,
    column: &str,
    notices: &mut Notices,
) -> Result<(Vec<String>, Vec<Option<u32>>)> {
    let index = table.find(column)?;
    let cells = &table.columns[index];
    let levels = present_levels(cells, usize::MAX).into_iter().flatten();
    let classes: Vec<String> = levels.map(|Level { name, .. }| name).collect();
    let names = classes.iter().map(|name| Some(name.as_str()));
    let lookup = Lookup::new(cells, table.column_name(index), names, notices);
    let codes = lookup.codes().map(|code| ((code as usize) < classes.len()).then_some(code));
    let codes = codes.collect();
    Ok((classes, codes))
}
