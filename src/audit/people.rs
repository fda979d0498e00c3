//! Rows that an id says are of one person.

use foldhash::{HashMap, HashSet};
use rand::RngExt;

use super::sampling::Draw;
use crate::data::Dataset;
use crate::diagnostic::{Notices, Result};
use crate::io::quoted;

/// One of each person's `rows`, drawn at random, since the first or the last may not be typical.
pub(super) fn one_row_each(
    dataset: &Dataset<'_>,
    rows: &[u32],
    (id, seed): (&str, u64),
    notices: &mut Notices,
) -> Result<Vec<u32>> {
    let cells = dataset.columns.ids(id)?;
    let (people, mut random) = (cells.people(rows)?, Draw::People.stream(seed));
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
        notices.push(format!(
            "the {all} rows are {people} people by {id}, and each counts by one row drawn at random"
        ));
    }
    Ok(kept)
}

/// Whether anyone has a row in each of two sets, which are some rows of a table.
pub(super) fn any_in_both(id: &str, sets: [(&Dataset<'_>, &[u32]); 2]) -> Result<bool> {
    let [one, other] = sets.map(|(dataset, rows)| -> Result<HashSet<_>> {
        let column = dataset.columns.ids(id)?.column;
        Ok(rows.iter().map(|&row| column.text(row as usize)).collect())
    });
    Ok(!one?.is_disjoint(&other?))
}
