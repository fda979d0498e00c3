//! Rows that an id says are of one person.

use foldhash::{HashMap, HashSet};
use rand::RngExt;

use super::sampling::Draw;
use crate::Result;
use crate::data::Dataset;
use crate::diagnostic::{Notices, message};
use crate::io::quoted;

/// One of each person's `rows`, drawn at random, since the first or the last may not be typical.
pub(super) fn one_row_each(
    dataset: &Dataset<'_>,
    rows: &[u32],
    (id, seed): (&str, u64),
    notices: &mut Notices,
) -> Result<Vec<u32>> {
    let cells = dataset.columns.get(id).map_err(|error| error.within(message!([person_id])))?;
    let (people, mut random) = (cells.classes(notices).1, Draw::People.stream(seed));
    let mut chosen = HashMap::<u32, (u32, u32)>::default();
    for &row in rows {
        let lacking = || cells.error(row as usize, "is a missing id; every row needs one");
        let (seen, kept) = chosen.entry(people[row as usize].ok_or_else(lacking)?).or_default();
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

/// Whether anyone has a row among each of two sets.
pub(super) fn any_in_both(
    dataset: &Dataset<'_>,
    id: &str,
    one: &[u32],
    other: &[u32],
) -> Result<bool> {
    let people = dataset.columns.get(id)?.classes(&mut Notices::default()).1;
    let known: HashSet<u32> = one.iter().filter_map(|&row| people[row as usize]).collect();
    Ok(other.iter().filter_map(|&row| people[row as usize]).any(|person| known.contains(&person)))
}
