//! What the scores would do at other thresholds, and whether they mean the same in each group.

use super::lfr::portraits::FEWEST_ROWS;
use crate::data::{Attribute, Attributes, Dataset};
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

/// `sorted` has the highest score first. Rows with equal scores are accepted at random. A cut has the
/// worst attribute's gap, and the worst ratio.
pub(super) fn cuts(sorted: &[Scored], roles: RowRoles<'_>, attributes: &Attributes) -> Vec<Cut> {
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
            let mut cut = Cut { rate, gap: 0.0, ratio: 1.0 };
            for attribute in attributes.iter() {
                let mut sums = vec![[0.0; 2]; attribute.parts()];
                for (group, &own) in attribute.of_crossed.iter().enumerate() {
                    let [accepted, all] = &mut sums[usize::from(own)];
                    *accepted += before[group] + part * (above[group] - before[group]);
                    *all += totals[group];
                }
                let known = sums[..attribute.groups.len()].iter().filter(|[_, all]| *all > 0.0);
                let rates = known.map(|[accepted, all]| accepted / all);
                let (low, high) = rates.fold((1.0, 0.0), |ends, x| (x.min(ends.0), x.max(ends.1)));
                (cut.gap, cut.ratio) = (cut.gap.max(high - low), cut.ratio.min(low / high));
            }
            cuts.push(cut);
        }
        passed += weight;
    }
    cuts
}

/// The bands are tenths of the scale, so that they are the same for every group.
pub(super) fn calibration(scored: &[Scored], dataset: &Dataset<'_>) -> Vec<(String, Vec<Band>)> {
    dataset.compared().iter().flat_map(|own| bands(scored, dataset.by_row(), own)).collect()
}

fn bands(
    scored: &[Scored],
    roles: RowRoles<'_>,
    attribute: &Attribute,
) -> Vec<(String, Vec<Band>)> {
    let mut groups = vec![[Band::default(); BANDS as usize]; attribute.parts()];
    for &(row, score, came_true) in scored {
        let Some(came_true) = came_true else { continue };
        let crossed = usize::from(roles.group_of[row as usize]);
        let (group, weight) = (usize::from(attribute.of_crossed[crossed]), roles.weight(row));
        let band = &mut groups[group][(score * BANDS).min(BANDS - 1.0) as usize];
        band.rows += 1;
        band.weight += weight;
        band.score += weight * score;
        band.outcome += weight * f64::from(came_true);
    }
    let mean = |b: Band| Band { score: b.score / b.weight, outcome: b.outcome / b.weight, ..b };
    let shown = |bands: [Band; _]| bands.into_iter().filter(|b| b.rows >= FEWEST_ROWS).map(mean);
    let groups = groups.into_iter().map(|bands| shown(bands).collect());
    attribute.groups.iter().map(|name| attribute.qualified(name)).zip(groups).collect()
}
