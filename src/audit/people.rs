//! Makes each person count once, as the certificate needs.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use rand::RngExt;

use super::AuditOptions;
use super::sampling::RandomChoice;
use crate::data::Dataset;
use crate::diagnostic::{Notices, Result, message};
use crate::io::quoted;

impl AuditOptions {
    /// The usable rows. With an id, one of each person's is drawn at random, since the first or the
    /// last may not be typical.
    pub(super) fn people(&self, dataset: &Dataset<'_>, notices: &mut Notices) -> Result<Vec<u32>> {
        let rows = &dataset.usable;
        let Some(id) = &self.id else { return Ok(rows.clone()) };
        let cells = dataset.columns.ids(id)?;
        let (people, mut random) = (cells.people(rows)?, RandomChoice::People.stream(self.seed));
        let mut chosen = HashMap::<u32, (u32, u32)>::default();
        for &row in rows {
            let (seen, kept) = chosen.entry(people[row as usize].first).or_default();
            *seen += 1;
            *kept = if random.random_range(0..*seen) == 0 { row } else { *kept };
        }
        let mut kept: Vec<u32> = chosen.into_values().map(|(_, row)| row).collect();
        kept.sort_unstable();
        if kept.len() < rows.len() {
            let (all, people, id) = (rows.len(), kept.len(), quoted(cells.name));
            notices
                .push(message!("the {all} rows are {people} people by {id}, and each counts by "
                "one row drawn at random"));
        }
        Ok(kept)
    }
}

/// The ids of some rows.
pub(super) fn ids<'a>(
    dataset: &Dataset<'a>,
    id: &str,
    rows: &[u32],
) -> Result<HashSet<Cow<'a, str>>> {
    let column = dataset.columns.ids(id)?.column;
    Ok(rows.iter().map(|&row| column.text(row as usize)).collect())
}

pub(super) fn has_equal_weights(dataset: &Dataset<'_>, rows: &[u32]) -> bool {
    let roles = dataset.by_row();
    rows.iter().all(|&row| roles.weight(row) == roles.weight(rows[0]))
}
