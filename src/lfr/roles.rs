//! Each row's group and label, and which rows a fit may use.

use super::LfrParams;
use crate::data::{Groups, NO_GROUP, NO_LABEL, Notices, Sensitive, Table, Target};
use crate::random::{self, Purpose};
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
    /// The rows that have both a group and a label, ascending.
    pub usable: Vec<u32>,
}

impl Roles {
    /// Reads the roles of a model's columns; an absent role is no obstacle to any row.
    pub fn read(
        target: Option<Target>,
        sensitive: Option<Sensitive>,
        table: &Table,
        notices: &mut Notices,
    ) -> Result<Self> {
        let labels = target.as_ref().map(|target| target.read(table, notices)).transpose()?;
        let mut groups = match &sensitive {
            Some(sensitive) => sensitive.read(table, notices)?,
            None => Groups { names: vec!["all".to_owned()], codes: vec![0; table.rows()] },
        };
        let is_usable = |&row: &u32| {
            groups.codes[row as usize] != NO_GROUP
                && labels.as_ref().is_none_or(|labels| labels[row as usize] != NO_LABEL)
        };
        let usable: Vec<u32> = (0..table.rows() as u32).filter(is_usable).collect();
        match table.rows() - usable.len() {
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
        Ok(Self { target, sensitive, labels, groups, usable })
    }

    /// Reads the roles that `params` names, and checks that there is something to learn.
    pub fn for_fit(params: &LfrParams, table: &Table, notices: &mut Notices) -> Result<Self> {
        let fit_target = |column: &String| {
            // A resumed fit must not swap the labels under its scores.
            let inherited = params.init.as_ref().and_then(|init| init.target.as_ref());
            match (inherited, &params.positive) {
                (Some(target), None) if target.column().eq_ignore_ascii_case(column) => {
                    Ok(target.clone())
                }
                _ => Target::fit(table, column, params.positive.as_deref(), notices),
            }
        };
        let target = params.target.as_ref().map(fit_target).transpose()?;
        let sensitive = match params.sensitive.as_slice() {
            [] => None,
            specs => Some(Sensitive::fit(table, specs, notices)?),
        };
        let roles = Self::read(target, sensitive, table, notices)?;
        if let Some(target) = &roles.target
            && roles.sensitive_columns().contains(&target.column())
        {
            let column = target.column();
            return Err(Error::usage(format!(
                "`{column}` cannot be both --target and --sensitive"
            )));
        }
        if let ([only], Some(_)) = (roles.groups.names.as_slice(), &roles.sensitive) {
            return Err(Error::data(format!(
                "every usable row is in the one group `{only}`, and fairness needs two; check --sensitive"
            ))
            .within(table.name()));
        }
        if let (Some(target), Some(labels)) = (&roles.target, &roles.labels) {
            let first = labels[roles.usable[0] as usize];
            if roles.usable.iter().all(|&row| labels[row as usize] == first) {
                let (label, column) = (target.label(first == 1), target.column());
                let message = format!("every usable row has the one label `{label}` in `{column}`");
                return Err(Error::data(message).within(table.name()));
            }
        }
        Ok(roles)
    }

    fn sensitive_columns(&self) -> Vec<&str> {
        self.sensitive.as_ref().map(Sensitive::columns).unwrap_or_default()
    }

    /// The columns that are never features.
    pub fn columns(&self) -> Vec<&str> {
        let mut columns = self.sensitive_columns();
        columns.extend(self.target.as_ref().map(Target::column));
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
        let stratum = |row: u32| {
            let label = self.labels.as_ref().map_or(0, |labels| labels[row as usize]);
            2 * usize::from(self.groups.codes[row as usize]) + usize::from(label)
        };
        let parts = random::split(rows, fraction, stratum, random::stream(seed, purpose, 0));
        if parts.1.is_empty() {
            let flag =
                if matches!(purpose, Purpose::Holdout) { "--holdout" } else { "--validation" };
            return Err(Error::data(format!("{flag} {fraction} of {} rows is no row", rows.len())));
        }
        Ok(parts)
    }

    pub fn warn_of_tiny_groups(
        &self,
        sizes: impl Iterator<Item = usize>,
        warnings: &mut Vec<String>,
    ) {
        let tiny: Vec<String> = (self.groups.names.iter().zip(sizes))
            .filter(|&(_, size)| size < TINY_GROUP)
            .map(|(name, size)| format!("{name} ({size})"))
            .collect();
        if !tiny.is_empty() && self.sensitive.is_some() {
            let more = if tiny.len() > 8 { ", …" } else { "" };
            warnings.push(format!(
                "these groups have fewer than {TINY_GROUP} rows, so their rates are mostly noise: {}{more}",
                tiny[..tiny.len().min(8)].join(", ")
            ));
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
