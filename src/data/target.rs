//! The column to predict, and class labels.

use serde::{Deserialize, Serialize};

use super::levels::{Key, Level, Lookup, are_distinct, present_levels};
use super::notices::Notices;
use super::spelling::{listed, quoted};
use super::table::Table;
use crate::error::{Error, Result};
use crate::limits::MAX_LEVELS;

/// The label of a row whose target is missing.
pub(crate) const NO_LABEL: u8 = u8::MAX;

/// A column with a positive and a negative label.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Target {
    column: String,
    positive: String,
    negative: String,
    /// Whether every label but the positive one is negative.
    one_against_rest: bool,
}

impl Target {
    pub fn fit(
        table: &Table,
        column: &str,
        positive: Option<&str>,
        notices: &mut Notices,
    ) -> Result<Self> {
        let index = table.find(column)?;
        let (column, cells) = (table.column_name(index), &table.columns[index]);
        let refuse = |problem: String| {
            Err(Error::data(format!("{}: the target {} {problem}", table.name(), quoted(column))))
        };
        let Some(levels) = present_levels(cells, MAX_LEVELS) else {
            return refuse(format!("has more than {MAX_LEVELS} values; it needs two labels"));
        };
        let names = || levels.iter().map(|level| level.name.as_str());
        let chosen = match (positive, levels.len()) {
            (_, 0) => return refuse("has no values".into()),
            (_, 1) => {
                return refuse(format!("has only one label, {}; it needs two", listed(names())));
            }
            // The later of the two is also the obvious one of 0/1, false/true and no/yes.
            (None, 2) => 1,
            (None, count) => {
                let labels = listed(names());
                return refuse(format!("has {count} labels ({labels}); pick one with --positive"));
            }
            (Some(wanted), _) => {
                match levels.binary_search_by(|level| level.key.cmp(&Key::of(wanted))) {
                    Ok(chosen) => chosen,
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
        let (positive, one_against_rest) = (levels[chosen].name.clone(), levels.len() > 2);
        let negative = match one_against_rest {
            true => format!("not {positive}"),
            false => levels[1 - chosen].name.clone(),
        };
        Ok(Self { column: column.to_owned(), positive, negative, one_against_rest })
    }

    pub fn validate(&self) -> Result<()> {
        if !are_distinct([Some(self.positive.as_str()), Some(&self.negative)]) {
            return Err(Error::model_file("the target does not have two distinct labels"));
        }
        Ok(())
    }

    pub fn column(&self) -> &str {
        &self.column
    }

    pub fn label(&self, positive: bool) -> &str {
        if positive { &self.positive } else { &self.negative }
    }

    pub fn present_in(&self, table: &Table) -> bool {
        table.has(&self.column)
    }

    /// Each row's label: 0, 1 or [`NO_LABEL`].
    pub fn read(&self, table: &Table, notices: &mut Notices) -> Result<Vec<u8>> {
        const UNKNOWN: u8 = 2;
        let index = table.find(&self.column)?;
        let levels = [Some(self.negative.as_str()), Some(&self.positive), None];
        let lookup = Lookup::new(&table.columns[index], &self.column, levels, notices);
        let meanings = [0, 1, NO_LABEL, if self.one_against_rest { 0 } else { UNKNOWN }];
        let labels: Vec<u8> = lookup.codes().map(|code| meanings[code as usize]).collect();
        match memchr::memchr(UNKNOWN, &labels) {
            None => Ok(labels),
            Some(row) => {
                let (negative, positive) = (quoted(&self.negative), quoted(&self.positive));
                let problem =
                    format!("is neither of the training labels, {negative} and {positive}");
                Err(table.cell_error(row, index, &problem))
            }
        }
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
