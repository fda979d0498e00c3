//! Each row's group, label and weight, and which rows a fit may use.

use super::{LfrParams, LfrSettings};
use crate::data::{Groups, NO_GROUP, NO_LABEL, Sensitive, Table, Target, Weights};
use crate::diagnostic::{Notices, bail, error, message};
use crate::limits::MAX_STRATA;
use crate::problem::strata::RowRoles;
use crate::problem::tally::{Cell, Tally};
use crate::problem::variant::Fairness;
use crate::run::random::{self, Purpose};
use crate::{Error, Result};

/// A group this small has rates that mean little.
const TINY_GROUP: usize = 30;

pub(crate) struct Roles {
    pub target: Option<Target>,
    pub sensitive: Option<Sensitive>,
    /// By row of the table.
    pub labels: Option<Vec<u8>>,
    /// By row of the table. Only groups with a usable row remain.
    pub groups: Groups,
    pub weights: Option<Weights>,
    /// The rows that have a group, a label and some weight, ascending.
    pub usable: Vec<u32>,
}

impl Roles {
    /// Reads the roles of a model's columns; an absent role is no obstacle to any row.
    pub fn read(
        target: Option<Target>,
        sensitive: Option<Sensitive>,
        weights: Option<Weights>,
        table: &Table,
        notices: &mut Notices,
    ) -> Result<Self> {
        let labels = target
            .as_ref()
            .map(|target| target.read(table, weights.as_ref(), notices))
            .transpose()?;
        let mut groups = match &sensitive {
            Some(sensitive) => sensitive.read(table, notices)?,
            None => Groups { names: vec!["all".to_owned()], codes: vec![0; table.rows()] },
        };
        let is_usable = |&row: &u32| {
            Weights::count(weights.as_ref(), row as usize)
                && groups.codes[row as usize] != NO_GROUP
                && labels.as_ref().is_none_or(|labels| labels[row as usize] != NO_LABEL)
        };
        let usable: Vec<u32> = (0..table.rows() as u32).filter(is_usable).collect();
        let weightless = table.rows() - Weights::counted(weights.as_ref(), table).count();
        notices.count(
            weightless,
            "row has weight 0 and takes no part",
            "rows have weight 0 and take no part",
        );
        match table.rows() - weightless - usable.len() {
            _ if usable.is_empty() => {
                let message = "no row has both a target and a sensitive value";
                return Err(Error::data(message).within(table.name()));
            }
            0 => {}
            1 => notices.push("1 row lacks a target or sensitive value and was left out"),
            count if count > table.rows() / 5 => notices.warn(format!(
                "{count} rows lack a target or sensitive value and were left out, of {}; note that \
                 `NA`, `null` and `?` count as missing",
                table.rows()
            )),
            count => notices
                .push(format!("{count} rows lack a target or sensitive value and were left out")),
        }
        drop_empty_groups(&mut groups, &usable);
        let roles = Self { target, sensitive, labels, groups, weights, usable };
        let RowRoles { groups, classes, .. } = roles.by_row();
        if groups * classes > MAX_STRATA {
            let message =
                format!("{groups} groups × {classes} labels is above the limit of {MAX_STRATA}");
            return Err(Error::limit(message).within(table.name()));
        }
        Ok(roles)
    }

    #[inline]
    pub fn by_row(&self) -> RowRoles<'_> {
        RowRoles {
            group_of: &self.groups.codes,
            groups: self.groups.names.len(),
            class_of: self.labels.as_deref(),
            classes: self.target.as_ref().map_or(1, |target| target.classes().len()),
            weights: self.weights.as_ref().map(|weights| weights.values.as_slice()),
        }
    }

    /// Reads the roles that `params` names, and checks that there is something to learn.
    pub fn for_fit(params: &LfrParams, table: &Table, notices: &mut Notices) -> Result<Self> {
        let settings = params.settings()?;
        let weights = params.weight.as_ref().map(|name| Weights::read(table, name)).transpose()?;
        let fit_target = |column: &String| {
            // A resumed fit must not swap the labels under its scores.
            let inherited = params.init.as_ref().and_then(|init| init.target.as_ref());
            match (inherited, &params.positive) {
                (Some(target), None) if target.column().eq_ignore_ascii_case(column) => {
                    Ok(target.clone())
                }
                _ => {
                    let labelling = (params.positive.as_deref(), settings.multiclass);
                    Target::fit(table, column, labelling, weights.as_ref(), notices)
                }
            }
        };
        let target = params.target.as_ref().map(fit_target).transpose()?;
        let sensitive = match params.sensitive.as_slice() {
            [] => None,
            specs => Some(Sensitive::fit(table, specs, notices)?),
        };
        let mut roles = Self::read(target, sensitive, weights, table, notices)?;
        roles.lift_weights();
        if let Some(Weights { column, .. }) = &roles.weights
            && roles.columns().iter().filter(|&role| role == column).count() > 1
        {
            let message = message!("`{column}` cannot be both " [weight] " and " [target] " or "
                [sensitive]);
            return Err(Error::usage(message));
        }
        if let Some(target) = &roles.target
            && roles.sensitive_columns().contains(&target.column())
        {
            let column = target.column();
            bail!(Usage, "`{column}` cannot be both " [target] " and " [sensitive]);
        }
        if let ([only], Some(_)) = (roles.groups.names.as_slice(), &roles.sensitive) {
            return Err(error!(Data, "every usable row is in the one group `{only}`, and "
                "fairness needs two; check " [sensitive])
            .within(table.name()));
        }
        if let (Some(target), Some(labels)) = (&roles.target, &roles.labels) {
            let first = labels[roles.usable[0] as usize];
            if roles.usable.iter().all(|&row| labels[row as usize] == first) {
                let (label, column) = (&target.classes()[usize::from(first)], target.column());
                let message = format!("every usable row has the one label `{label}` in `{column}`");
                return Err(Error::data(message).within(table.name()));
            }
        }
        roles.check_contrasts(&settings).map_err(|error| error.within(table.name()))?;
        Ok(roles)
    }

    /// Weights that sum to 1 would pass for a table of one row, which the ridge flattens.
    fn lift_weights(&mut self) {
        let Some(Weights { values, .. }) = &mut self.weights else { return };
        let total: f64 = self.usable.iter().map(|&row| values[row as usize]).sum();
        let mean = total / self.usable.len() as f64;
        if mean < 1.0 {
            values.iter_mut().for_each(|weight| *weight /= mean.max(f64::MIN_POSITIVE));
        }
    }

    /// Refuses a criterion that has no two groups to compare.
    fn check_contrasts(&self, settings: &LfrSettings) -> Result<()> {
        let roles = self.by_row();
        if settings.fairness == Fairness::Parity || self.sensitive.is_none() {
            return Ok(());
        }
        let mut occurs = vec![false; roles.groups * roles.classes];
        self.usable.iter().for_each(|&row| occurs[roles.stratum(row)] = true);
        let has_pair = settings.fairness.contrasts(roles.classes).iter().any(|contrast| {
            (0..roles.groups).filter(|&group| occurs[contrast.side(group).start]).count() > 1
        });
        has_pair.then_some(()).ok_or_else(|| {
            error!(Data, [fairness = settings.fairness] " compares the groups among people with "
                "the same label, and no two groups have any to compare")
        })
    }

    fn sensitive_columns(&self) -> Vec<&str> {
        self.sensitive.as_ref().map(Sensitive::columns).unwrap_or_default()
    }

    /// The columns that are never features.
    pub fn columns(&self) -> Vec<&str> {
        let mut columns = self.sensitive_columns();
        columns.extend(self.target.as_ref().map(Target::column));
        columns.extend(self.weights.as_ref().map(|weights| weights.column.as_str()));
        columns
    }

    /// Splits `rows` so that both parts have the same mix of groups and labels.
    pub fn split(
        &self,
        rows: &[u32],
        fraction: f64,
        seed: u64,
        purpose: Purpose,
    ) -> Result<(Vec<u32>, Vec<u32>)> {
        let stratum = |row: u32| self.by_row().stratum(row);
        let parts = random::split(rows, fraction, stratum, random::stream(seed, purpose, 0));
        if parts.1.is_empty() {
            let setting = match purpose {
                Purpose::Holdout => message!([holdout = fraction]),
                _ => message!([validation = fraction]),
            };
            bail!(Data, setting " of " (rows.len()) " rows is no row");
        }
        Ok(parts)
    }

    /// Names the groups that have few rows, or few among those whom the criterion compares.
    pub fn warn_of_tiny_groups(&self, tally: &Tally, fairness: Fairness, notices: &mut Notices) {
        let (mut tiny, mut thin) = (Vec::new(), Vec::new());
        let size_if_tiny = |cell: &Cell| match cell.effective_rows().round() as usize {
            TINY_GROUP.. => None,
            worth if worth < cell.rows => {
                Some(format!("{}, with weights worth {worth}", cell.rows))
            }
            _ => Some(cell.rows.to_string()),
        };
        let target = self.target.as_ref().filter(|_| fairness != Fairness::Parity);
        for (name, (by_class, whole)) in self.groups.names.iter().zip(tally.groups()) {
            if let Some(size) = size_if_tiny(&whole) {
                tiny.push(format!("{name} ({size})"));
            } else if let Some(target) = target {
                for class in fairness.contrasts(tally.classes).iter().map(|c| c.within.start) {
                    let (label, size) = (&target.classes()[class], size_if_tiny(&by_class[class]));
                    thin.extend(size.map(|size| format!("{name} with `{label}` ({size})")));
                }
            }
        }
        let compared = message!("rows of a label that " [fairness = fairness] " compares them in");
        for (names, what) in [(tiny, "rows".into()), (thin, compared)] {
            if !names.is_empty() && self.sensitive.is_some() {
                let more = if names.len() > 8 { ", …" } else { "" };
                notices.warn(message!("these groups have fewer than {TINY_GROUP} " what
                    ", so their rates are mostly noise: "
                    (names[..names.len().min(8)].join(", ")) "{more}"));
            }
        }
    }
}

fn drop_empty_groups(groups: &mut Groups, usable: &[u32]) {
    let mut occurs = vec![false; groups.names.len()];
    for &row in usable {
        occurs[usize::from(groups.codes[row as usize])] = true;
    }
    if occurs.iter().all(|&occurs| occurs) {
        return;
    }
    let mut renumbered = Vec::new();
    for (name, occurs) in std::mem::take(&mut groups.names).into_iter().zip(occurs) {
        renumbered.push(if occurs { groups.names.len() as u16 } else { NO_GROUP });
        groups.names.extend(occurs.then_some(name));
    }
    for code in groups.codes.iter_mut().filter(|code| **code != NO_GROUP) {
        *code = renumbered[usize::from(*code)];
    }
}
