//! The column to predict, and class labels.

use serde::{Deserialize, Serialize};

use super::cells::{Cells, Columns, Remedy, RowIter};
use super::key::{ValueKey, are_flags, finder, flag, is_number, place_of};
use super::measurement::Measurement;
use super::split::{MAX_LEVELS, NO_GROUP, RowSplit, Test};
use crate::diagnostic::{Notices, Result, bail, message};
use crate::io::{listed, quoted, strings};

/// The label of a row whose target is missing.
pub(crate) const NO_LABEL: u8 = u8::MAX;
const ROLE: &str = "the target ";
/// So few numbers are grades, even if they have fractions.
const FEW_LABELS: usize = 11;

/// A column and its classes. Of two, the positive one is the last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Target {
    pub split: RowSplit,
    pub classes: Vec<String>,
    /// Whether the class that passes the test is the split's first part.
    is_reversed: bool,
}

impl Target {
    pub const MAX_CLASSES: usize = 100;

    pub fn new(split: RowSplit) -> Self {
        let is_reversed = matches!(split.test, Test::Equals(..) | Test::Compare("<" | "<=", _));
        let mut classes = split.names();
        classes.rotate_left(is_reversed.into());
        Self { split, classes, is_reversed }
    }

    /// Finds the labels of the given rows. `positive` is for a target that is not `multiclass`.
    pub fn fit(
        columns: &Columns<'_>,
        spec: &str,
        positive: Option<&str>,
        multiclass: bool,
        rows: impl RowIter,
    ) -> Result<Self> {
        let (cells, rule) = RowSplit::parse(columns, spec)?;
        let (about, column) = (cells.about(ROLE), cells.name.to_owned());
        if !rule.is_empty() && (positive.is_some() || multiclass) {
            bail!(Usage, "{about} has a rule, which takes no " [positive] " or " [multiclass]);
        } else if rule.starts_with(['<', '>']) {
            return RowSplit::by_rule(&cells, rule, ROLE).map(Self::new);
        }
        let rule = positive.map_or(rule.to_owned(), |label| format!("={label}"));
        if rule.get(1..).is_none_or(is_number) {
            cells.refuse_words(rows.clone(), columns.remedy)?;
        }
        let limit = if multiclass { Self::MAX_CLASSES } else { MAX_LEVELS };
        let labels = cells.values(rows, limit);
        let count = labels.as_ref().map_or(usize::MAX, Vec::len);
        if (labels.is_none() || (rule.is_empty() && !multiclass && count > FEW_LABELS))
            && let Some(measurement) = Measurement::of(&cells)
            && (count > Self::MAX_CLASSES || measurement.has_fractions())
        {
            let problem = measurement.as_target();
            if labels.is_none() {
                bail!(Limit, "{about} has more labels than the limit of {limit}; it " problem);
            }
            bail!(Data, "{about} " problem);
        }
        let Some(mut labels) = labels else {
            bail!(Limit, "{about} has more labels than the limit of {limit}");
        };
        match (rule.get(1..).map(|label| place_of(label, &labels)), labels.len()) {
            (_, 0) => bail!(Data, "{about} has no values"),
            (None | Some(Some(_)), 1) => bail!(Data, "{about} has only one label, "
                (listed(&labels)) "; it needs two"),
            (Some(Some(place)), 2) => labels.swap(place, 1),
            (Some(_), _) => return RowSplit::by_rule(&cells, &rule, ROLE).map(Self::new),
            // The later of the two is also the obvious one of 0/1, false/true and no/yes.
            (None, count) if count == 2 || multiclass => {}
            (None, count) if count > Self::MAX_CLASSES => {
                bail!(Data, "{about} has {count} different values (" (listed(&labels)) "), as names "
                    "and ids do; pick one with " [positive])
            }
            (None, count) => bail!(Data, "{about} has {count} labels (" (listed(&labels))
                "); pick one with " [positive] ", or give a rule such as 'grade>=10'"
                {", or keep all with " [multiclass]}),
        }
        Ok(Self::new(RowSplit { column, test: Test::Values(labels) }))
    }

    /// A column of predicted labels, with its classes in the order of the `truth`'s. It is an error if
    /// nothing says which decision is the positive one, since a ratio of rates depends on that.
    pub fn of_decisions(
        columns: &Columns<'_>,
        spec: &str,
        truth: Option<&Self>,
        positive: Option<&str>,
        multiclass: bool,
    ) -> Result<Self> {
        const ROLE: &str = "the decision ";
        let columns = &Columns { remedy: Remedy::RemoveRows, ..columns.clone() };
        let (cells, rule) = RowSplit::parse(columns, spec)?;
        let (about, rows) = (cells.about(ROLE), 0..columns.table.rows());
        let column = cells.name.to_owned();
        let of = |labels| Ok(Self::new(RowSplit { column, test: Test::Values(labels) }));
        if !rule.is_empty() && multiclass {
            bail!(Usage, "{about} has a rule, which takes no "[multiclass]);
        } else if !rule.is_empty() {
            let split = RowSplit::by_rule(&cells, rule, ROLE)?;
            return split.refuse_codes(columns, rows).map(|()| Self::new(split));
        } else if positive.is_none_or(is_number)
            && truth.is_none_or(|truth| truth.classes.iter().all(|own| is_number(own)))
        {
            cells.refuse_words(rows.clone(), columns.remedy)?;
        }
        let Some(values) = cells.values(rows, Self::MAX_CLASSES) else {
            bail!(Limit, "{about} has more values than the limit of " (Self::MAX_CLASSES)
                "; numbers go to " [score]);
        };
        let are_among =
            |truth: &&Self| values.iter().all(|v| place_of(v, &truth.classes).is_some());
        let rule_for = message!([decision = format!("{}=VALUE", cells.name)]);
        if let Some(Self { classes, .. }) = truth.filter(are_among) {
            // `yes` would stand for the negative label, as "approved" never does.
            let is_positive_false = flag(&classes[classes.len() - 1]).is_some_and(|(_, is)| !is);
            let is_respelled =
                |v: &String| classes.iter().all(|own| ValueKey::of(own) != ValueKey::of(v));
            if is_positive_false && !multiclass && values.iter().any(is_respelled) {
                bail!(Usage, "{about} has the values " (listed(&values)) ", and the positive label "
                    "is " (listed(&classes[1..])) "; say which decision stands for that with a rule "
                    "such as " rule_for);
            }
            return of(classes.clone());
        }
        match (positive, &values[..]) {
            _ if multiclass => of(values),
            (Some(label), _) if place_of(label, &values).is_some() => {
                RowSplit::by_rule(&cells, &format!("={label}"), ROLE).map(Self::new)
            }
            (Some(label), [only]) if truth.is_none() => of(vec![only.clone(), label.to_owned()]),
            (Some(label), _) if truth.is_none() => bail!(Usage, "{about} has no value "
                (quoted(label)) " for " [positive] "; it has " (listed(&values))),
            _ if are_flags(&values) => of(strings(["no", "yes"])),
            _ => bail!(Usage, "{about} has the values " (listed(&values)) "; say which is the "
                "positive one with " [positive] " or a rule such as " rule_for
                ", or keep all with " [multiclass]),
        }
    }

    /// This target, with any further labels that a model predicts and no row has.
    pub fn with_labels_of(mut self, cells: &Cells<'_>) -> Result<Self> {
        let values = cells.values(0..cells.table.rows(), Self::MAX_CLASSES).unwrap_or_default();
        let (known, new): (Vec<_>, Vec<_>) =
            values.into_iter().partition(|value| place_of(value, &self.classes).is_some());
        if known.is_empty() || self.classes.len() + new.len() > Self::MAX_CLASSES {
            bail!(Data, (cells.about("the decision ")) " must hold the target's labels: "
                (listed(&self.classes)));
        }
        self.classes.extend(new);
        Ok(Self::new(RowSplit { test: Test::Values(self.classes), ..self.split }))
    }

    /// Whether only their order made one of two labels the positive one.
    pub fn is_positive_a_guess(&self) -> bool {
        matches!(self.split.test, Test::Values(_)) && !are_flags(&self.classes)
    }

    pub fn column(&self) -> &str {
        &self.split.column
    }

    /// Labels that cannot be read count as present, so that reading them reports the error.
    pub fn has_labels(&self, columns: &Columns<'_>) -> bool {
        columns.table.has(self.column()) && !columns.get(self.column()).is_ok_and(|c| c.is_blank())
    }

    /// Each row's class, or [`NO_LABEL`] if it has none or does not `count`.
    pub fn read(
        &self,
        columns: &Columns<'_>,
        counts: impl Fn(usize) -> bool,
        notices: &mut Notices,
    ) -> Result<Vec<u8>> {
        let cells = columns.get(self.column())?;
        let none = if self.classes.len() == 2 { "neither" } else { "none" };
        let problem = format!("is {none} of the training labels, {}", listed(&self.classes));
        let class = |(row, part): (usize, u16)| match part {
            _ if part == NO_GROUP || !counts(row) => Ok(NO_LABEL),
            _ if usize::from(part) == self.classes.len() => Err(cells.error(row, &*problem)),
            _ => Ok(part as u8 ^ u8::from(self.is_reversed)),
        };
        self.split.read(&cells, notices)?.into_iter().enumerate().map(class).collect()
    }
}

impl Cells<'_> {
    /// The column's classes in sort order, and each row's class, if it has one.
    pub fn classes(&self, notices: &mut Notices) -> (Vec<String>, Vec<Option<u32>>) {
        let classes = self.values(0..self.table.rows(), usize::MAX).unwrap_or_default();
        let lookup = self.lookup(&Vec::from_iter(classes.iter().cloned().map(Some)), notices);
        let class = |row| Some(lookup.code(row)).filter(|&code| (code as usize) < classes.len());
        (classes.clone(), (0..self.table.rows()).map(class).collect())
    }

    /// Each row's place among another table's classes, or their number if it has none of them.
    pub fn classes_among(&self, known: &[String]) -> Vec<Option<u32>> {
        let (own, of_row) = self.classes(&mut Notices::default());
        let find = finder(known.iter().map(|k| &**k).enumerate(), &own);
        let places = Vec::from_iter(own.iter().map(|name| find(name).unwrap_or(known.len())));
        of_row.into_iter().map(|class| Some(places[class? as usize] as u32)).collect()
    }
}
