//! Each row's group, label and weight, and which rows take part. It is built once for a table.

use serde::{Deserialize, Serialize};

use super::attributes::Attributes;
use super::cells::{Columns, RowIter};
use super::sensitive::{Groups, Sensitive};
use super::{NO_GROUP, NO_LABEL, People, Target};
use crate::diagnostic::{Diagnostic, Notices, Result, bail, message};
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

/// A table's rows, those that take no part, and those that take part without a label.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Presence {
    rows: usize,
    lacking: usize,
    weightless: usize,
    pub unlabelled: usize,
}

impl Presence {
    pub fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.lacking += other.lacking;
        self.weightless += other.weightless;
        self.unlabelled += other.unlabelled;
    }
}

pub(crate) struct Dataset<'a> {
    pub columns: Columns<'a>,
    pub target: Option<Target>,
    pub sensitive: Option<Sensitive>,
    /// By row of the table. A fit to a score alone has some that stand in for a target's.
    pub labels: Option<Vec<u8>>,
    /// By row of the table. Only usable rows have a group.
    pub groups: Groups,
    pub weights: Option<Weights>,
    /// The rows that have a group and some weight, ascending.
    pub usable: Vec<u32>,
    /// Whether some of those lack a label. They still count wherever no label is needed, since who
    /// has an outcome often depends on a past decision.
    pub has_unlabelled: bool,
    /// The column that names the people, and those people if any has several rows.
    pub id: Option<String>,
    pub people: Option<People>,
}

impl<'a> Dataset<'a> {
    /// An absent role is no obstacle to any row.
    pub fn read(
        columns: Columns<'a>,
        target: Option<Target>,
        sensitive: Option<Sensitive>,
        weights: Option<Weights>,
        notices: &mut Notices,
    ) -> Result<Self> {
        let dataset = Self::read_whole(columns, target, sensitive, weights, notices)?;
        dataset.mention_unusable(dataset.presence(), notices).map(|()| dataset)
    }

    /// The same, for a caller that says itself what becomes of the rows that lack something.
    pub fn read_whole(
        columns: Columns<'a>,
        target: Option<Target>,
        sensitive: Option<Sensitive>,
        weights: Option<Weights>,
        notices: &mut Notices,
    ) -> Result<Self> {
        columns.table.refuse_totals()?;
        let counts = Weights::counts(&weights);
        let splits = sensitive.iter().flat_map(|sensitive| &sensitive.splits);
        for split in splits.chain(target.as_ref().map(|target| &target.split)) {
            let rows = (0..columns.table.rows()).filter(move |&row| counts(row));
            split.refuse_codes(&columns, rows)?;
        }
        let dataset = Self::read_part(columns, target, sensitive, weights, notices)?;
        if !dataset.usable.iter().any(|&row| dataset.is_labelled(row)) {
            bail!(Data, (dataset.columns.table.name()) ": no row has both a target and a sensitive value");
        }
        Ok(dataset)
    }

    /// Of part of a table, where no row need be usable.
    pub fn read_part(
        columns: Columns<'a>,
        target: Option<Target>,
        sensitive: Option<Sensitive>,
        weights: Option<Weights>,
        notices: &mut Notices,
    ) -> Result<Self> {
        let (table, counts) = (columns.table, Weights::counts(&weights));
        let mut of_groups = Notices::default();
        let (labels, groups) = rayon::join(
            || target.as_ref().map(|target| target.read(&columns, counts, notices)),
            || sensitive.clone().unwrap_or_default().read(&columns, &mut of_groups),
        );
        let (labels, Groups { names, values, codes }) = (labels.transpose()?, groups?);
        notices.merge(of_groups);
        let is_usable = |row: usize| counts(row) && codes[row] != NO_GROUP;
        let group_of = (0..table.rows()).map(|row| is_usable(row).then(|| codes[row].into()));
        let describe = |group: usize| (names[group].clone(), values[group].clone());
        let groups = Groups::occurring(names.len(), group_of, describe)?;
        let usable: Vec<_> = (0..table.rows() as u32).filter(|&r| is_usable(r as usize)).collect();
        let (count, classes) = (groups.names.len(), target.as_ref().map_or(1, |t| t.classes.len()));
        if count * classes > MAX_STRATA {
            bail!(Limit, "{count} groups × {classes} labels is above the limit of {MAX_STRATA}");
        }
        let has_unlabelled = (labels.as_ref())
            .is_some_and(|labels| usable.iter().any(|&row| labels[row as usize] == NO_LABEL));
        Ok(Self {
            columns,
            target,
            sensitive,
            labels,
            groups,
            weights,
            usable,
            has_unlabelled,
            id: None,
            people: None,
        })
    }

    /// Makes each person count once, by the ids in this column.
    pub fn count_by(&mut self, id: &str, notices: &mut Notices) -> Result<()> {
        let cells = self.columns.ids(id)?;
        let weights = self.weights.as_ref().map(|weights| weights.values.as_slice());
        self.people = People::new(cells.people(&self.usable)?, weights);
        if let Some(People { of_row, .. }) = &self.people {
            let people = self.usable.iter().filter(|&&row| of_row[row as usize].first == row);
            notices.push(message!("the " (self.usable.len()) " rows are " (people.count())
                " people by " (quoted(cells.name)) ", and each person counts once"));
        }
        self.id = Some(cells.name.to_owned());
        Ok(())
    }

    /// The attributes within which the groups are compared.
    pub fn compared(&self) -> Attributes {
        Sensitive::compared(self.sensitive.as_ref(), &self.groups.names, &self.groups.values)
    }

    /// Without a target, no row lacks a label.
    pub fn is_labelled(&self, row: u32) -> bool {
        self.labels.as_ref().is_none_or(|labels| labels[row as usize] != NO_LABEL)
    }

    /// What each row of the table weighs, unless all weigh 1.
    pub fn row_weights(&self) -> Option<&[f64]> {
        let given = self.weights.as_ref().map(|weights| weights.values.as_slice());
        self.people.as_ref().map(|people| people.weights.as_slice()).or(given)
    }

    /// The columns that are never features.
    pub fn role_columns(&self) -> Vec<&str> {
        let sensitive = self.sensitive.iter().flat_map(Sensitive::columns);
        let weights = self.weights.iter().map(|weights| weights.column.as_str());
        let target = self.target.iter().map(Target::column);
        sensitive.chain(target).chain(weights).chain(self.id.as_deref()).collect()
    }

    /// The rows that have some weight, and lack a group.
    fn lacking(&self) -> impl RowIter {
        let (rows, counts) = (self.columns.table.rows(), Weights::counts(&self.weights));
        (0..rows).filter(move |&row| self.groups.codes[row] == NO_GROUP && counts(row))
    }

    /// How many of those lack each attribute, and last how many there are.
    pub fn left_out(&self) -> Result<Vec<usize>> {
        let (rows, mut counts) = (Vec::from_iter(self.lacking()), Vec::new());
        for split in self.sensitive.iter().flat_map(|sensitive| &sensitive.splits) {
            let read = || split.read(&self.columns.get(&split.column)?, &mut Notices::default());
            let parts = if rows.is_empty() { Vec::new() } else { read()? };
            counts.push(rows.iter().filter(|&&row| parts[row] == NO_GROUP).count());
        }
        Ok([counts, vec![rows.len()]].concat())
    }

    fn unlabelled(&self) -> impl RowIter {
        self.usable.iter().filter(|&&row| !self.is_labelled(row)).map(|&row| row as usize)
    }

    pub fn presence(&self) -> Presence {
        let (rows, lacking) = (self.columns.table.rows(), self.lacking().count());
        let weightless = rows - self.usable.len() - lacking;
        Presence { rows, lacking, weightless, unlabelled: self.unlabelled().count() }
    }

    /// The `presence` is of this table, or of one that it is a sample of.
    pub fn mention_unusable(&self, presence: Presence, notices: &mut Notices) -> Result<()> {
        let Presence { rows, lacking, weightless, unlabelled } = presence;
        notices.count(weightless, "row[s] [has|have] weight 0 and take[s|] no part");
        if lacking > 0 {
            let text = match lacking {
                1 => message!("1 row lacks a sensitive value and was left out"),
                n => message!("{n} rows lack a sensitive value and were left out, of {rows}"),
            };
            self.mention_lacking(text, lacking > rows / 5, notices)?;
        }
        if let Some(target) = self.target.as_ref().filter(|_| unlabelled > 0) {
            let text = match unlabelled {
                1 => message!("1 row lacks a label, and counts only where none is needed"),
                n => {
                    message!("{n} rows of {rows} lack a label, and count only where none is needed")
                }
            };
            let is_grave = unlabelled > rows / 5;
            self.mention_gaps(text, is_grave, &[target.column()], self.unlabelled(), notices)?;
        }
        Ok(())
    }

    /// Gives this message about the rows that lack a group.
    pub fn mention_lacking(
        &self,
        text: Diagnostic,
        is_grave: bool,
        notices: &mut Notices,
    ) -> Result<()> {
        let columns = self.sensitive.as_ref().map(Sensitive::columns).unwrap_or_default();
        self.mention_gaps(text, is_grave, &columns, self.lacking(), notices)
    }

    /// Adds any spelling that made a cell of these columns and rows count as missing.
    fn mention_gaps(
        &self,
        mut text: Diagnostic,
        mut is_grave: bool,
        columns: &[&str],
        rows: impl RowIter,
        notices: &mut Notices,
    ) -> Result<()> {
        let complete = self.usable.iter().find(|&&row| self.is_labelled(row)).map_or(0, |&row| row);
        for name in columns.iter().filter(|_| self.columns.missing.is_none()) {
            let cells = self.columns.get(name)?;
            let mut gaps = rows.clone().filter(|&row| cells.number(row).is_nan());
            let Some(row) = gaps.find(|&r| !cells.column.text(r).is_empty()) else { continue };
            // `NA` beside `EU` is North America or Namibia.
            let [mark, other] = [row, complete as usize].map(|row| cells.column.text(row));
            let is_code = |text: &str| text.bytes().all(|byte| byte.is_ascii_uppercase());
            is_grave |= mark.len() == other.len() && is_code(&mark) && is_code(&other);
            let (name, setting) = (quoted(name), cells.with_mark_toggled(row));
            text = message!(text "; `{mark}` in {name} is missing, but a value with " setting);
        }
        match is_grave {
            true => notices.warn(text),
            false => notices.push(text),
        }
        Ok(())
    }
}
