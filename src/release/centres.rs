//! What each cluster is released as: the mean of a number, and the commonest category.

use super::retained::Errors;
use super::schema::{FieldCells, Kind};
use crate::data::{Cells, Level, LevelCodes};

/// A level's spelling is looked for in so many of its rows.
const SPELLINGS: usize = 64;

/// One field, by cluster.
pub(super) enum FieldCentres {
    /// NaN is a missing cell.
    Numbers(Vec<f64>),
    /// The levels, and a row that has each. The last level is an empty cell, for a cluster that has only
    /// rare categories.
    Categories(Vec<u32>, Vec<Option<u32>>),
}

impl FieldCentres {
    /// Also returns how far the rows are from their centres.
    pub fn of(own: &FieldCells<'_>, clusters: &[&[u32]]) -> (Self, Errors) {
        match (&own.field.kind, &own.codes) {
            (Kind::Category(levels), Some(codes)) => {
                categories(&own.cells, codes, levels, clusters)
            }
            (&Kind::Number { mean, deviation }, _) => {
                numbers(&own.cells, mean, deviation, clusters)
            }
            (Kind::Category(_), None) => unreachable!("a category's cells have codes"),
        }
    }

    /// A number that is the same for two clusters just if they are released alike.
    pub fn identity(&self, cluster: usize) -> u64 {
        match self {
            Self::Numbers(values) => values[cluster].to_bits(),
            Self::Categories(codes, _) => codes[cluster].into(),
        }
    }
}

fn numbers(
    cells: &Cells<'_>,
    mean: f64,
    deviation: f64,
    clusters: &[&[u32]],
) -> (FieldCentres, Errors) {
    let values = Vec::from_iter((0..cells.table.rows()).map(|row| cells.number(row)));
    let standard = |x: f64| if x.is_nan() { 0.0 } else { (x - mean) / deviation };
    let (mut members, mut moments, mut error) = (Vec::new(), [0.0; 3], 0.0);
    let centre = |rows: &&[u32]| {
        members.clear();
        members.extend(rows.iter().map(|&row| values[row as usize]));
        let centre = mean_of(&members, deviation);
        for z in members.iter().map(|&x| standard(x)) {
            moments = [moments[0] + 1.0, moments[1] + z, moments[2] + z * z];
            error += (z - standard(centre)).powi(2);
        }
        centre
    };
    (
        FieldCentres::Numbers(clusters.iter().map(centre).collect()),
        Errors::Numbers { moments, error },
    )
}

/// Missing if most values are. It is rounded to a thousandth of the column's deviation or of its own size,
/// whichever is less, and never beyond whole numbers.
fn mean_of(values: &[f64], deviation: f64) -> f64 {
    let present = values.iter().copied().filter(|x| !x.is_nan());
    let (count, first) = (present.clone().count(), present.clone().next().unwrap_or(f64::NAN));
    if 2 * count < values.len() {
        return f64::NAN;
    } else if present.clone().all(|x| x == first) {
        return first + 0.0;
    }
    let mean = first + present.clone().map(|x| (x - first) / count as f64).sum::<f64>();
    // Values that cancel leave a residue, which is no size to round by.
    let largest = present.fold(0.0, |most, x| x.abs().max(most));
    let size = mean.abs().max(1e-6 * largest).min(deviation);
    match (3.0 - size.log10().floor()).max(0.0) as i32 {
        digits @ 0..=22 => (mean * 10_f64.powi(digits)).round() / 10_f64.powi(digits) + 0.0,
        _ => mean + 0.0,
    }
}

fn categories(
    cells: &Cells<'_>,
    lookup: &LevelCodes<'_>,
    levels: &[Level],
    clusters: &[&[u32]],
) -> (FieldCentres, Errors) {
    let (rare, codes) =
        (levels.len(), Vec::from_iter((0..cells.table.rows()).map(|row| lookup.code(row) as u16)));
    let (mut counts, mut examples) = (vec![0; rare + 1], vec![(None, false); rare + 1]);
    for (row, code) in codes.iter().map(|&code| usize::from(code)).enumerate() {
        counts[code] += 1;
        if counts[code] <= SPELLINGS && code < rare && !examples[code].1 {
            let is_usual =
                levels[code].as_deref().is_none_or(|name| cells.column.text(row) == name);
            if is_usual || counts[code] == 1 {
                examples[code] = (Some(row as u32), is_usual);
            }
        }
    }
    let (mut votes, mut wrong) = (vec![0; rare + 1], 0);
    let commonest = |rows: &&[u32]| {
        let own = rows.iter().map(|&row| usize::from(codes[row as usize]));
        own.clone().for_each(|code| votes[code] += usize::from(code < rare));
        // A tie goes to the category that is commoner in the table.
        let best =
            own.clone().max_by_key(|&code| (votes[code], counts[code], code)).unwrap_or(rare);
        wrong += rows.len() - votes[best];
        own.for_each(|code| votes[code] = 0);
        best as u32
    };
    let centres = clusters.iter().map(commonest).collect();
    let examples = examples.into_iter().map(|example| example.0).collect();
    (FieldCentres::Categories(centres, examples), Errors::Categories { counts, wrong })
}
