//! Counts what the codes and scores of some rows do to each group.
//! Fits, tuning and audits all take their figures from here.

use std::collections::BTreeMap;
use std::ops::Range;

use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};

use super::cell::{Cell, code_distance, extremes};
use super::strata::RowRoles;
use super::variant::{Fairness, Mode};
use crate::data::{Attribute, Attributes};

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
            Self::ByCode(probabilities) => {
                probabilities.row(code).iter().position(|&p| p == score).unwrap_or(0)
            }
        }
    }

    /// Shows `visit` the probability of each class.
    pub fn with_probabilities(self, code: usize, score: f64, visit: impl FnOnce(&[f64])) {
        match self {
            Self::Threshold(_) => visit(&[1.0 - score, score]),
            Self::ByCode(probabilities) => {
                visit(probabilities.row(code).as_slice().expect("rows are contiguous"))
            }
        }
    }
}

/// For each group, a cell for each class and then one for the rows that lack a label. Without any
/// labels, every row is of the first class.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub classes: usize,
    /// The predictions whose rates are compared: the positive one, or else all.
    pub judged: Range<usize>,
    cells: Vec<Cell>,
    /// By cell, or empty for none.
    passed_over: Vec<bool>,
    /// If the groups are compared within each attribute, the tally of each. A gap or a ratio is then the
    /// worst of theirs.
    apart: Vec<Tally>,
}

impl Tally {
    /// `classes` is `None` for a positive and a negative one.
    pub fn empty(groups: usize, classes: Option<usize>, prototypes: usize) -> Self {
        let (judged, classes) = classes.map_or((1..2, 2), |classes| (0..classes, classes));
        let cells = vec![Cell::empty(classes, prototypes); groups * (classes + 1)];
        Self { classes, judged, cells, passed_over: Vec::new(), apart: Vec::new() }
    }

    pub fn for_decision(decision: Decision<'_>, groups: usize, codes: usize) -> Self {
        let classes = match decision {
            Decision::Threshold(_) => None,
            Decision::ByCode(probabilities) => Some(probabilities.ncols()),
        };
        Self::empty(groups, classes, codes)
    }

    /// The numbers that it holds.
    pub fn size(&self) -> usize {
        self.cells.len() * (3 * self.classes + 2 * self.cells[0].codes.len())
    }

    pub fn merge(&mut self, other: &Self) {
        self.cells.iter_mut().zip(&other.cells).for_each(|(own, other)| own.merge(other));
    }

    /// This tally, with some of its rows counted as in `new` and no longer as in `old`.
    pub fn recounted(mut self, old: &Self, new: &Self) -> Self {
        for (own, (old, new)) in self.cells.iter_mut().zip(old.cells.iter().zip(&new.cells)) {
            own.add_sums(-1.0, old);
            own.add_sums(1.0, new);
        }
        self
    }

    /// Adds a row that has this code and score.
    pub fn record(
        &mut self,
        decision: Decision<'_>,
        roles: RowRoles<'_>,
        row: u32,
        code: usize,
        score: f64,
    ) {
        decision.with_probabilities(code, score, |probabilities| {
            self.add(roles, row, code, decision.class(code, score), probabilities);
        });
    }

    pub fn add(
        &mut self,
        roles: RowRoles<'_>,
        row: u32,
        code: usize,
        predicted: usize,
        probabilities: &[f64],
    ) {
        let (group, class) = (usize::from(roles.group_of[row as usize]), roles.class(row));
        let cell = &mut self.cells[group * (self.classes + 1) + class.unwrap_or(self.classes)];
        cell.add_row(roles.weight(row), roles.square(row), code, predicted, probabilities);
    }

    /// For each label that some rows have, those of all the groups together.
    pub fn by_label(&self) -> Vec<Cell> {
        let of = |class: usize| Vec::from_iter(self.by_group().map(|cells| cells[class].clone()));
        let all = (0..self.classes).map(|class| Cell::sum(&of(class)));
        all.filter(|cell| cell.weight > 0.0).collect()
    }

    /// Each group's cells: one for each class, and last that of the rows without a label.
    pub fn by_group(&self) -> impl Iterator<Item = &[Cell]> {
        self.cells.chunks(self.classes + 1)
    }

    /// Each group's cells by class, and all its rows as one. A group may have no rows.
    pub fn groups(&self) -> impl Iterator<Item = (&[Cell], Cell)> {
        self.by_group().map(|cells| (&cells[..self.classes], Cell::sum(cells)))
    }

    /// The same rows by the groups of one attribute. Any unknown values come last, and are passed over.
    pub fn of_attribute(&self, attribute: &Attribute) -> Self {
        let (each, codes) = (self.classes + 1, self.cells[0].codes.len());
        let mut own = Self::empty(attribute.parts(), Some(self.classes), codes);
        for (cells, &part) in self.by_group().zip(&attribute.of_crossed) {
            let targets = own.cells[usize::from(part) * each..].iter_mut();
            targets.zip(cells).for_each(|(target, cell)| target.merge(cell));
        }
        let passed_over = (0..own.cells.len()).map(|at| at / each == attribute.groups.len());
        Self { judged: self.judged.clone(), passed_over: passed_over.collect(), ..own }
    }

    /// This tally, with gaps and ratios that compare the groups of these attributes. No rows can be added.
    pub fn compared_by(mut self, attributes: &Attributes) -> Self {
        if !attributes.are_crossed() {
            self.apart = attributes.iter().map(|attribute| self.of_attribute(attribute)).collect();
        }
        self
    }

    /// The tally of each attribute that it compares, which for crossed groups is itself.
    pub fn attributes(&self) -> &[Self] {
        if self.apart.is_empty() { std::slice::from_ref(self) } else { &self.apart }
    }

    /// For each of the criterion's contrasts in each attribute, the sides that have rows.
    pub fn contrasts(&self, fairness: Fairness) -> Vec<Vec<Cell>> {
        if !self.apart.is_empty() {
            return self.apart.iter().flat_map(|own| own.contrasts(fairness)).collect();
        }
        let groups = 0..self.by_group().count();
        let counts =
            |side: &Range<usize>| side.clone().any(|at| self.passed_over.get(at) != Some(&true));
        (fairness.contrasts(self.classes, self.classes + 1).iter())
            .map(|contrast| groups.clone().map(|group| contrast.side(group)).filter(counts))
            .map(|sides| sides.map(|side| Cell::sum(&self.cells[side])))
            .map(|sides| sides.filter(|side| side.rows > 0).collect())
            .collect()
    }

    /// This tally, with gaps that also pass over the stacked strata that are marked. Where a group has
    /// fewer strata than cells, the other cells are empty and follow its last.
    pub fn passing_over(mut self, mut strata: &[bool]) -> Self {
        let groups: usize = self.attributes().iter().map(|own| own.by_group().count()).sum();
        let (cells, each) = (self.classes + 1, strata.len() / groups);
        if !self.apart.is_empty() {
            let of_attribute = |own: Self| {
                let marks = strata.split_off(..each * own.by_group().count());
                own.passing_over(marks.expect("each stacked stratum has a mark"))
            };
            self.apart = self.apart.into_iter().map(of_attribute).collect();
            return self;
        }
        self.passed_over.resize(self.cells.len(), false);
        for (at, is_passed_over) in self.passed_over.iter_mut().enumerate() {
            *is_passed_over |= strata[at / cells * each + (at % cells).min(each - 1)];
        }
        self
    }

    /// For each attribute, the groups that have rows.
    pub fn present(&self) -> Vec<Vec<Cell>> {
        self.contrasts(Fairness::Parity)
    }

    /// Whether there are two groups to compare.
    pub fn has_a_pair(&self) -> bool {
        self.present().iter().any(|groups| groups.len() > 1)
    }

    pub fn overall(&self) -> Cell {
        Cell::sum(&self.cells)
    }

    /// The mean over the labelled rows of a cell's sum, which is given the cell's class.
    fn mean(&self, sum: impl Fn(&Cell, usize) -> f64) -> f64 {
        let cells = || self.by_group().flat_map(|cells| cells.iter().zip(0..self.classes));
        let total = cells().map(|(cell, class)| sum(cell, class)).sum::<f64>();
        total / cells().map(|(cell, _)| cell.weight).sum::<f64>()
    }

    pub fn has_labelled_rows(&self) -> bool {
        self.by_group().flat_map(|cells| &cells[..self.classes]).any(|cell| cell.rows > 0)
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

    /// Whether each group's commonest label makes under half the mistakes that the commonest of all does.
    pub fn groups_tell_the_label(&self) -> bool {
        let weights = |cells: &[Cell]| Vec::from_iter(cells.iter().map(|cell| cell.weight));
        let mistakes = |weights: Vec<f64>| {
            weights.iter().sum::<f64>() - weights.iter().fold(0.0, |a, &b| b.max(a))
        };
        let by_group: f64 = self.groups().map(|(cells, _)| mistakes(weights(cells))).sum();
        2.0 * by_group < mistakes(weights(&self.by_label()))
    }

    /// The paper's accuracy, 1 − mean |y − p|: the mean probability of the true class.
    pub fn score_accuracy(&self) -> f64 {
        self.mean(|cell, class| cell.probabilities[class])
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
        let has_both_rates = self.contrasts(Fairness::Odds).iter().all(|sides| sides.len() > 1);
        self.decision_gap(Fairness::Odds).filter(|_| has_both_rates || self.classes > 2)
    }

    /// The lowest group's rate of this prediction over the highest's, if anyone gets it.
    pub fn ratio(&self, class: usize) -> Option<f64> {
        let of_attribute = |groups: &Vec<Cell>| {
            let (low, high) = extremes(groups, |group| group.rate(class))?;
            (high > 0.0).then(|| low / high)
        };
        self.present().iter().filter_map(of_attribute).reduce(f64::min)
    }

    /// That ratio by the name of each class that has one.
    pub fn ratios(&self, labels: &[String]) -> BTreeMap<String, f64> {
        let named = |(class, label): (usize, &String)| Some((label.clone(), self.ratio(class)?));
        labels.iter().enumerate().filter_map(named).collect()
    }

    /// That ratio for the worst of the judged classes.
    pub fn disparate_impact(&self) -> Option<f64> {
        self.judged.clone().filter_map(|class| self.ratio(class)).reduce(f64::min)
    }

    /// The paper's discrimination: the largest difference in mean score.
    pub fn discrimination(&self, fairness: Fairness) -> Option<f64> {
        self.widest(fairness, |cell| &cell.probabilities)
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
        only(&self.overall().predicted)
    }

    /// Whether every row has the same code.
    pub fn has_one_code(&self) -> bool {
        only(&self.overall().codes).is_some()
    }

    /// Whether every row has the same label.
    pub fn has_one_class(&self) -> bool {
        self.by_label().len() == 1
    }
}

/// The place of the one weight that is not 0.
fn only(weights: &[f64]) -> Option<usize> {
    let mut used = (0..weights.len()).filter(|&index| weights[index] > 0.0);
    used.next().filter(|_| used.next().is_none())
}
