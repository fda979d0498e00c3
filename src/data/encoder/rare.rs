//! Categories that so few people have that a model file would give them away.

use foldhash::HashSet;

use super::training::TrainingColumn;
use crate::data::levels::Level;
use crate::data::{Dataset, People};
use crate::diagnostic::Notices;

impl TrainingColumn<'_> {
    /// The levels that the `fewest` people have, from all of them with their rows. The others are
    /// pooled with those that training never saw. Any `counts` are the people in each row.
    pub fn common_levels(
        &self,
        levels: Vec<(Level, usize)>,
        fewest: usize,
        counts: Option<&[f64]>,
    ) -> Vec<Level> {
        let (levels, rows): (Vec<Level>, Vec<usize>) = levels.into_iter().unzip();
        let mut sizes: Vec<f64> = rows.into_iter().map(|rows| rows as f64).collect();
        let people = self.training.dataset.and_then(|dataset| dataset.people.as_ref());
        if people.is_some() || counts.is_some() {
            let (lookup, mut seen) =
                (self.cells.lookup(&levels, &mut Notices::default()), HashSet::default());
            sizes = vec![0.0; levels.len() + 1];
            for (row, code) in self.rows().map(|row| (row, lookup.code(row) as usize)) {
                let is_new =
                    |People { of_row, .. }: &People| seen.insert((code, of_row[row].first));
                if sizes[code] < fewest as f64 && people.is_none_or(is_new) {
                    sizes[code] += counts.map_or(1.0, |counts| counts[row]);
                }
            }
        }
        // That a cell is missing names no one.
        let is_common = |(level, size): &(Level, f64)| level.is_none() || *size >= fewest as f64;
        levels.into_iter().zip(sizes).filter(is_common).map(|(level, _)| level).collect()
    }
}

/// The weights, if this is a table of counts: whole numbers, with one row for each group and label
/// among people who have the same `features`. In a survey, a heavy row is still one person.
pub(super) fn counts<'a>(
    dataset: &'a Dataset<'_>,
    rows: &[u32],
    features: &[usize],
) -> Option<&'a [f64]> {
    let weights = &dataset.weights.as_ref().filter(|_| dataset.people.is_none())?.values;
    let (columns, mut kinds, mut cells) =
        (&dataset.columns.table.columns, HashSet::default(), HashSet::default());
    let hasher = foldhash::quality::FixedState::default();
    for row in rows.iter().map(|&row| row as usize) {
        let values: Vec<u64> = features.iter().map(|&at| columns[at].identity(row)).collect();
        let kind = std::hash::BuildHasher::hash_one(&hasher, values);
        let stratum = (dataset.groups.codes[row], dataset.labels.as_ref().map(|all| all[row]));
        kinds.insert(kind);
        if weights[row].fract() != 0.0 || !cells.insert((kind, stratum)) {
            return None;
        }
    }
    (4 * kinds.len() <= 3 * rows.len()).then_some(weights)
}
