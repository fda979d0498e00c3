//! What the scores would do at other thresholds, and whether they mean the same in each group.

use super::lfr::portraits::FEWEST_ROWS;
use crate::data::Dataset;
use crate::problem::strata::RowRoles;

/// The acceptance rates are the steps of one in so many.
const STEPS: usize = 100;
const BANDS: f64 = 10.0;

#[derive(Debug, Default)]
pub(super) struct Curves {
    /// At each acceptance rate from 1% to 99%.
    pub cuts: Vec<Cut>,
    /// By group: for bands of scores, their mean and the share of rows that proved it right.
    pub calibration: Vec<(String, Vec<Band>)>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Cut {
    pub rate: f64,
    pub gap: f64,
    pub ratio: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Band {
    pub rows: usize,
    pub weight: f64,
    pub score: f64,
    pub outcome: f64,
}

/// A row's number and score, and whether it has the label that the score is for, if that is known.
pub(super) type Scored = (u32, f64, Option<bool>);

/// `sorted` has the highest score first. Rows with equal scores are accepted at random.
pub(super) fn cuts(sorted: &[Scored], roles: RowRoles<'_>) -> Vec<Cut> {
    let add = |sums: &mut [f64], rows: &[Scored]| {
        for &(row, ..) in rows {
            sums[usize::from(roles.group_of[row as usize])] += roles.weight(row);
        }
    };
    let (mut totals, mut above) = (vec![0.0; roles.groups], vec![0.0; roles.groups]);
    add(&mut totals, sorted);
    let (total, mut passed, mut cuts) = (totals.iter().sum::<f64>(), 0.0, Vec::new());
    let mut due = (1..STEPS).map(|step| step as f64 / STEPS as f64).peekable();
    for tied in sorted.chunk_by(|a, b| a.1 == b.1) {
        let weight: f64 = tied.iter().map(|&(row, ..)| roles.weight(row)).sum();
        let is_reached = |rate: &f64| rate * total <= passed + weight;
        let before = if due.peek().is_some_and(is_reached) { above.clone() } else { Vec::new() };
        add(&mut above, tied);
        while let Some(rate) = due.next_if(is_reached) {
            let part = (rate * total - passed) / weight;
            let rates = (0..roles.groups).filter(|&group| totals[group] > 0.0).map(|group| {
                (before[group] + part * (above[group] - before[group])) / totals[group]
            });
            let (low, high) = rates.fold((1.0, 0.0), |ends, x| (x.min(ends.0), x.max(ends.1)));
            cuts.push(Cut { rate, gap: high - low, ratio: low / high });
        }
        passed += weight;
    }
    cuts
}

/// The bands are tenths of the scale, so that they are the same for every group.
pub(super) fn calibration(scored: &[Scored], dataset: &Dataset<'_>) -> Vec<(String, Vec<Band>)> {
    let roles = dataset.by_row();
    let mut groups = vec![[Band::default(); BANDS as usize]; roles.groups];
    for &(row, score, came_true) in scored {
        let Some(came_true) = came_true else { continue };
        let (group, weight) = (usize::from(roles.group_of[row as usize]), roles.weight(row));
        let band = &mut groups[group][(score * BANDS).min(BANDS - 1.0) as usize];
        band.rows += 1;
        band.weight += weight;
        band.score += weight * score;
        band.outcome += weight * f64::from(came_true);
    }
    let mean = |b: Band| Band { score: b.score / b.weight, outcome: b.outcome / b.weight, ..b };
    let shown = |bands: [Band; _]| bands.into_iter().filter(|b| b.rows >= FEWEST_ROWS).map(mean);
    let groups = groups.into_iter().map(|bands| shown(bands).collect());
    dataset.groups.names.iter().cloned().zip(groups).collect()
}
