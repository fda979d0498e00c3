//! Counts what the codes and scores of some rows do to each group.
//! Fits, tuning and audits all take their figures from here.

use std::ops::Range;

use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};

use super::strata::RowRoles;
use crate::optim::add_scaled;
use crate::problem::variant::{Fairness, Mode};

/// How a row's code and score become a class.
#[derive(Clone, Copy)]
pub(crate) enum Decision<'a> {
    /// The score is the probability of the positive class, which is predicted from this one on.
    Threshold(f64),
    /// Each code's probability of each class. The score is the largest of them.
    ByCode(ArrayView2<'a, f64>),
}

impl Decision<'_> {
    /// Of equally likely classes, the first.
    pub fn class(self, code: usize, score: f64) -> usize {
        match self {
            Self::Threshold(threshold) => usize::from(score >= threshold),
            Self::ByCode(chances) => {
                chances.row(code).iter().position(|&p| p == score).unwrap_or(0)
            }
        }
    }

    /// Shows `visit` the probability of each class.
    pub fn with_chances(self, code: usize, score: f64, visit: impl FnOnce(&[f64])) {
        match self {
            Self::Threshold(_) => visit(&[1.0 - score, score]),
            Self::ByCode(chances) => {
                visit(chances.row(code).as_slice().expect("rows are contiguous"))
            }
        }
    }
}

/// Weighted sums over some rows: one stratum, or one group's side of a contrast.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Cell {
    pub rows: usize,
    pub weight: f64,
    /// Σ weight².
    squares: f64,
    /// By the class that was predicted.
    pub predicted: Vec<f64>,
    /// Σ weight · probability, by class.
    chances: Vec<f64>,
    pub codes: Vec<f64>,
}

impl Cell {
    /// Unweighted rows of which only the codes are known.
    pub fn of_codes(prototypes: usize, codes: &[u16]) -> Self {
        let (rows, weight) = (codes.len(), codes.len() as f64);
        let mut cell =
            Self { rows, weight, squares: weight, codes: vec![0.0; prototypes], ..Self::default() };
        codes.iter().for_each(|&code| cell.codes[usize::from(code)] += 1.0);
        cell
    }

    fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        self.weight += other.weight;
        self.squares += other.squares;
        add_scaled(&mut self.predicted, 1.0, &other.predicted);
        add_scaled(&mut self.chances, 1.0, &other.chances);
        add_scaled(&mut self.codes, 1.0, &other.codes);
    }

    /// The unweighted rows that would give a rate the same variance (Kish's effective size).
    pub fn effective_rows(&self) -> f64 {
        (self.weight / self.squares * self.weight).min(self.rows as f64)
    }

    /// The share for which this class is predicted.
    pub fn rate(&self, class: usize) -> f64 {
        self.predicted[class] / self.weight
    }

    pub fn code_shares(&self) -> impl Iterator<Item = f64> + '_ {
        self.codes.iter().map(|&weight| weight / self.weight)
    }

    /// Half the summed difference in code shares.
    pub fn code_distance(&self, other: &Self) -> f64 {
        self.code_shares().zip(other.code_shares()).map(|(a, b)| (a - b).abs()).sum::<f64>() / 2.0
    }
}

pub(crate) fn pairs(cells: &[Cell]) -> impl Iterator<Item = (&Cell, &Cell)> {
    cells.iter().enumerate().flat_map(|(index, a)| cells[..index].iter().map(move |b| (a, b)))
}

/// The largest code distance between two of `cells`.
pub(crate) fn code_distance(cells: &[Cell]) -> f64 {
    pairs(cells).map(|(a, b)| a.code_distance(b)).fold(0.0, f64::max)
}

/// The least and the greatest of a rate, if there are two or more cells.
pub(crate) fn extremes(cells: &[Cell], rate: impl Fn(&Cell) -> f64) -> Option<(f64, f64)> {
    let rates = || cells.iter().map(&rate);
    (cells.len() > 1).then_some((rates().reduce(f64::min)?, rates().reduce(f64::max)?))
}

/// One cell per stratum. Without labels, every row is of the first class.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub classes: usize,
    /// The predictions whose rates are compared: the positive one, or else all.
    pub judged: Range<usize>,
    cells: Vec<Cell>,
    /// By cell, or empty for none.
    passed_over: Vec<bool>,
}

impl Tally {
    /// `classes` is `None` for a positive and a negative one.
    pub fn empty(groups: usize, classes: Option<usize>, prototypes: usize) -> Self {
        let (judged, classes) = classes.map_or((1..2, 2), |classes| (0..classes, classes));
        let [predicted, chances, codes] = [classes, classes, prototypes].map(|len| vec![0.0; len]);
        let cell = Cell { predicted, chances, codes, ..Cell::default() };
        Self { classes, judged, cells: vec![cell; groups * classes], passed_over: Vec::new() }
    }

    pub fn for_decision(decision: Decision<'_>, groups: usize, codes: usize) -> Self {
        let classes = match decision {
            Decision::Threshold(_) => None,
            Decision::ByCode(chances) => Some(chances.ncols()),
        };
        Self::empty(groups, classes, codes)
    }

    /// The numbers that it holds.
    pub fn size(&self) -> usize {
        self.cells.len() * (2 * self.classes + self.cells[0].codes.len())
    }

    pub fn merge(&mut self, other: &Self) {
        self.cells.iter_mut().zip(&other.cells).for_each(|(own, other)| own.merge(other));
    }

    /// Adds a row that has this code and score.
    pub fn record(
        &mut self,
        decision: Decision<'_>,
        roles: RowRoles<'_>,
        row: u32,
        (code, score): (usize, f64),
    ) {
        let stratum = (roles.group_of[row as usize].into(), roles.class(row));
        decision.with_chances(code, score, |chances| {
            self.add(stratum, roles.weight(row), (code, decision.class(code, score)), chances);
        });
    }

    pub fn add(
        &mut self,
        (group, class): (usize, usize),
        weight: f64,
        (code, predicted): (usize, usize),
        chances: &[f64],
    ) {
        let cell = &mut self.cells[group * self.classes + class];
        cell.rows += 1;
        cell.weight += weight;
        cell.squares += weight * weight;
        cell.predicted[predicted] += weight;
        cell.codes[code] += weight;
        cell.chances.iter_mut().zip(chances).for_each(|(sum, chance)| *sum += weight * chance);
    }

    fn merged(&self, strata: Range<usize>) -> Cell {
        let mut sum = self.cells[strata.start].clone();
        self.cells[strata][1..].iter().for_each(|cell| sum.merge(cell));
        sum
    }

    /// Each group's cells by class, and all of them as one. A group may have no rows.
    pub fn groups(&self) -> impl Iterator<Item = (&[Cell], Cell)> {
        let whole = |group: usize| self.merged(group * self.classes..(group + 1) * self.classes);
        self.cells.chunks(self.classes).enumerate().map(move |(group, cells)| (cells, whole(group)))
    }

    /// For each of the criterion's contrasts, the sides that have rows.
    pub fn contrasts(&self, fairness: Fairness) -> Vec<Vec<Cell>> {
        let groups = 0..self.cells.len() / self.classes;
        let counts =
            |side: &Range<usize>| side.clone().any(|at| self.passed_over.get(at) != Some(&true));
        (fairness.contrasts(self.classes).iter())
            .map(|contrast| groups.clone().map(|group| contrast.side(group)).filter(counts))
            .map(|sides| sides.map(|side| self.merged(side)).filter(|side| side.rows > 0).collect())
            .collect()
    }

    /// This tally, with gaps that pass over the strata that are marked. An unlabelled group is one
    /// stratum.
    pub fn passing_over(mut self, strata: &[bool]) -> Self {
        let each = self.cells.len() / strata.len();
        self.passed_over = (0..self.cells.len()).map(|cell| strata[cell / each]).collect();
        self
    }

    /// The groups that have rows.
    pub fn present(&self) -> Vec<Cell> {
        self.contrasts(Fairness::Parity).remove(0)
    }

    pub fn whole(&self) -> Cell {
        self.merged(0..self.cells.len())
    }

    /// The mean over all rows of a cell's sum, which is given the cell's class.
    fn mean(&self, sum: impl Fn(&Cell, usize) -> f64) -> f64 {
        let sums = self.cells.iter().enumerate().map(|(at, cell)| sum(cell, at % self.classes));
        sums.sum::<f64>() / self.cells.iter().map(|cell| cell.weight).sum::<f64>()
    }

    pub fn accuracy(&self) -> f64 {
        self.mean(|cell, class| cell.predicted[class])
    }

    /// The accuracy of always giving the commonest label.
    pub fn majority_accuracy(&self) -> f64 {
        let share =
            |of: usize| self.mean(|cell, class| if class == of { cell.weight } else { 0.0 });
        (0..self.classes).map(share).fold(0.0, f64::max)
    }

    /// The paper's accuracy, 1 − mean |y − p|: the mean probability of the true class.
    pub fn score_accuracy(&self) -> f64 {
        self.mean(|cell, class| cell.chances[class])
    }

    /// The largest difference between two sides in a judged class's mean, if any contrast has two.
    fn widest(&self, fairness: Fairness, sums: fn(&Cell) -> &[f64]) -> Option<f64> {
        let contrasts = self.contrasts(fairness);
        let ranges = contrasts.iter().flat_map(|sides| {
            (self.judged.clone())
                .filter_map(move |class| extremes(sides, |side| sums(side)[class] / side.weight))
        });
        ranges.map(|(lowest, highest)| highest - lowest).reduce(f64::max)
    }

    /// The largest difference in the rate of a prediction.
    pub fn decision_gap(&self, fairness: Fairness) -> Option<f64> {
        self.widest(fairness, |cell| &cell.predicted)
    }

    /// The gap under `odds`. With two classes, it needs both the true and the false positive rates.
    pub fn equalized_odds_gap(&self) -> Option<f64> {
        let is_whole = self.contrasts(Fairness::Odds).iter().all(|sides| sides.len() > 1);
        self.decision_gap(Fairness::Odds).filter(|_| is_whole || self.classes > 2)
    }

    /// The lowest rate of a prediction over the highest, for the worst of the judged classes.
    pub fn disparate_impact(&self) -> Option<f64> {
        let groups = self.present();
        let ranges = self.judged.clone().filter_map(|class| extremes(&groups, |g| g.rate(class)));
        ranges.filter(|range| range.1 > 0.0).map(|(low, high)| low / high).reduce(f64::min)
    }

    /// The paper's discrimination: the largest difference in mean score.
    pub fn discrimination(&self, fairness: Fairness) -> Option<f64> {
        self.widest(fairness, |cell| &cell.chances)
    }

    pub fn code_distance(&self, fairness: Fairness) -> f64 {
        self.contrasts(fairness).iter().map(|sides| code_distance(sides)).fold(0.0, f64::max)
    }

    /// What a maximum gap limits: the criterion's decision gap, or in `code` mode its code distance.
    pub fn gap(&self, mode: Mode, fairness: Fairness) -> f64 {
        match mode {
            Mode::Soft => self.decision_gap(fairness).unwrap_or(0.0),
            Mode::Code => self.code_distance(fairness),
        }
    }

    /// The one class that is predicted for every row, if there is only one.
    pub fn constant_decision(&self) -> Option<usize> {
        only(&self.whole().predicted)
    }

    /// Whether every row has the same code.
    pub fn has_one_code(&self) -> bool {
        only(&self.whole().codes).is_some()
    }

    /// Whether every row has the same label.
    pub fn has_one_class(&self) -> bool {
        self.contrasts(Fairness::Odds).iter().filter(|sides| !sides.is_empty()).count() == 1
    }
}

/// The place of the one weight that is not 0.
fn only(weights: &[f64]) -> Option<usize> {
    let mut used = (0..weights.len()).filter(|&index| weights[index] > 0.0);
    used.next().filter(|_| used.next().is_none())
}
