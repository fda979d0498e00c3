//! Each row's group, label and weight, and which rows take part. It is built once for a table.

use serde::{Deserialize, Serialize};

use super::cells::Columns;
use super::sensitive::{Groups, Sensitive};
use super::{Bound, Encoder, NO_GROUP, NO_LABEL, Target};
use crate::diagnostic::{Notices, Result, bail, message};
use crate::io::quoted;

const MAX_WEIGHT: f64 = 1e15;
/// Groups × classes.
const MAX_STRATA: usize = 8192;

pub(crate) struct Weights {
    pub column: String,
    /// By row of the table. None is negative, and some are positive.
    pub values: Vec<f64>,
}

impl Weights {
    pub fn read(columns: &Columns<'_>, column: &str) -> Result<Self> {
        let weights = Self::read_part(columns, column)?;
        if !weights.values.is_empty() && weights.values.iter().all(|&weight| weight == 0.0) {
            bail!(Data, (columns.get(column)?.about("every weight in ")) " is zero, so no row is left");
        }
        Ok(weights)
    }

    /// Of part of a table, where all may be zero.
    pub fn read_part(columns: &Columns<'_>, column: &str) -> Result<Self> {
        let cells = columns.get(column).map_err(|error| error.within(message!([weight])))?;
        let weight = |row: usize| match cells.number(row) {
            weight @ 0.0..=MAX_WEIGHT => Ok(weight),
            f64::INFINITY => Err(cells.number_error(row, "a weight must be one".into())),
            ..0.0 => Err(cells.error(row, "is a negative weight; a weight is 0 or more")),
            0.0.. => Err(cells.error(row, format!("is above the limit of {MAX_WEIGHT:e}"))),
            _ => Err(cells.error(row, "is a missing weight; give one, or 0 to leave the row out")),
        };
        let values = (0..columns.table.rows()).map(weight).collect::<Result<Vec<f64>>>()?;
        Ok(Self { column: cells.name.to_owned(), values })
    }

    /// Whether a row has any weight.
    pub fn counts(weights: &Option<Self>) -> impl Fn(usize) -> bool + Copy {
        move |row| weights.as_ref().is_none_or(|weights| weights.values[row] > 0.0)
    }
}

/// A table's rows, and those that take no part.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Presence {
    rows: usize,
    lacking: usize,
    weightless: usize,
}

impl Presence {
    pub fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.lacking += other.lacking;
        self.weightless += other.weightless;
    }
}

pub(crate) struct Dataset<'a> {
    pub columns: Columns<'a>,
    pub target: Option<Target>,
    pub sensitive: Option<Sensitive>,
    /// By row of the table.
    pub labels: Option<Vec<u8>>,
    /// By row of the table. Only usable rows have a group.
    pub groups: Groups,
    pub weights: Option<Weights>,
    /// The rows that have a group, a label and some weight, ascending.
    pub usable: Vec<u32>,
}

impl<'a> Dataset<'a> {
    /// An absent role is no obstacle to any row.
    pub fn read(
        columns: Columns<'a>,
        roles: (Option<Target>, Option<Sensitive>),
        weights: Option<Weights>,
        notices: &mut Notices,
    ) -> Result<Self> {
        let dataset = Self::read_part(columns, roles, weights, notices)?;
        if dataset.usable.is_empty() {
            bail!(Data, (dataset.columns.table.name()) ": no row has both a target and a sensitive value");
        }
        dataset.mention_unusable(dataset.presence(), notices).map(|()| dataset)
    }

    /// Of part of a table, where no row need be usable.
    pub fn read_part(
        columns: Columns<'a>,
        (target, sensitive): (Option<Target>, Option<Sensitive>),
        weights: Option<Weights>,
        notices: &mut Notices,
    ) -> Result<Self> {
        let (table, counts) = (columns.table, Weights::counts(&weights));
        let labels = target.as_ref().map(|t| t.read(&columns, counts, notices)).transpose()?;
        let Groups { names, codes } =
            sensitive.clone().unwrap_or_default().read(&columns, notices)?;
        let is_labelled = |row: usize| labels.as_ref().is_none_or(|labels| labels[row] != NO_LABEL);
        let is_usable = |row: usize| counts(row) && is_labelled(row) && codes[row] != NO_GROUP;
        let group_of = (0..table.rows()).map(|row| is_usable(row).then(|| codes[row].into()));
        let groups = Groups::occurring(names.len(), group_of, |group| names[group].clone())?;
        let usable: Vec<_> = (0..table.rows() as u32).filter(|&r| is_usable(r as usize)).collect();
        let (count, classes) = (groups.names.len(), target.as_ref().map_or(1, |t| t.classes.len()));
        if count * classes > MAX_STRATA {
            bail!(Limit, "{count} groups × {classes} labels is above the limit of {MAX_STRATA}");
        }
        Ok(Self { columns, target, sensitive, labels, groups, weights, usable })
    }

    /// The features of the table's rows, of which only the usable ones are checked and counted.
    pub fn features(&self, encoder: &'a Encoder, notices: &mut Notices) -> Result<Bound<'a>> {
        encoder.bind_rows(&self.columns, Some(&self.usable), notices)
    }

    /// The columns that are never features.
    pub fn role_columns(&self) -> Vec<&str> {
        let sensitive = self.sensitive.iter().flat_map(Sensitive::columns);
        let weights = self.weights.iter().map(|weights| weights.column.as_str());
        sensitive.chain(self.target.iter().map(Target::column)).chain(weights).collect()
    }

    /// The rows that have some weight, and lack a group or a label.
    fn lacking(&self) -> impl Iterator<Item = usize> + Clone {
        let (rows, counts) = (self.columns.table.rows(), Weights::counts(&self.weights));
        (0..rows).filter(move |&row| self.groups.codes[row] == NO_GROUP && counts(row))
    }

    pub fn presence(&self) -> Presence {
        let (rows, lacking) = (self.columns.table.rows(), self.lacking().count());
        Presence { rows, lacking, weightless: rows - self.usable.len() - lacking }
    }

    /// The `presence` is of this table, or of one that it is a sample of.
    pub fn mention_unusable(&self, presence: Presence, notices: &mut Notices) -> Result<()> {
        let Presence { rows, lacking: count, weightless } = presence;
        notices.count(weightless, "row[s] [has|have] weight 0 and take[s|] no part");
        let mut is_grave = count > rows / 5;
        let mut text = match count {
            0 => return Ok(()),
            1 => message!("1 row lacks a target or sensitive value and was left out"),
            n => message!("{n} rows lack a target or sensitive value and were left out, of {rows}"),
        };
        for name in self.role_columns().into_iter().filter(|_| self.columns.missing.is_none()) {
            let cells = self.columns.get(name)?;
            let mut gaps = self.lacking().filter(|&row| cells.number(row).is_nan());
            let Some(row) = gaps.find(|&r| !cells.column.text(r).is_empty()) else { continue };
            // `NA` beside `EU` is North America or Namibia.
            let [mark, other] = [row, self.usable[0] as usize].map(|row| cells.column.text(row));
            let is_code = |text: &str| text.bytes().all(|byte| byte.is_ascii_uppercase());
            is_grave |= mark.len() == other.len() && is_code(&mark) && is_code(&other);
            let (name, setting) = (quoted(name), cells.with_mark_toggled(row));
            text = message!(text "; `{mark}` in {name} is missing, but a value with " setting);
        }
        (if is_grave { Notices::warn } else { Notices::push })(notices, text);
        Ok(())
    }
}
