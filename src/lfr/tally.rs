//! Counts what a model does to each group. Fits, tuning and audits all take their figures from here.

use rayon::prelude::*;

use super::apply::Scorer;
use super::roles::Roles;

#[derive(Clone, Debug, Default)]
pub(crate) struct GroupTally {
    /// Rows by `[label][decision]`. Without a target, every label is 0.
    pub confusion: [[usize; 2]; 2],
    /// Σ p.
    pub scores: f64,
    /// Σ |y − p|.
    pub errors: f64,
    /// Rows by code.
    pub codes: Vec<usize>,
}

impl GroupTally {
    fn merge(&mut self, other: &Self) {
        let counts = self.confusion.as_flattened_mut().iter_mut().chain(&mut self.codes);
        let others = other.confusion.as_flattened().iter().chain(&other.codes);
        counts.zip(others).for_each(|(count, other)| *count += other);
        self.scores += other.scores;
        self.errors += other.errors;
    }

    pub fn rows(&self) -> usize {
        self.confusion.as_flattened().iter().sum()
    }

    pub fn accepted(&self) -> usize {
        self.confusion[0][1] + self.confusion[1][1]
    }

    pub fn positive_rate(&self) -> f64 {
        self.accepted() as f64 / self.rows() as f64
    }

    pub fn code_shares(&self) -> impl Iterator<Item = f64> + '_ {
        let rows = self.rows() as f64;
        self.codes.iter().map(move |&count| count as f64 / rows)
    }

    /// Half the summed difference in code shares.
    pub fn code_distance(&self, other: &Self) -> f64 {
        self.code_shares().zip(other.code_shares()).map(|(a, b)| (a - b).abs()).sum::<f64>() / 2.0
    }
}

/// One entry per group; the measures skip groups without rows.
#[derive(Clone, Debug)]
pub(crate) struct Tally {
    pub groups: Vec<GroupTally>,
}

impl Tally {
    pub fn empty(groups: usize, prototypes: usize) -> Self {
        let group = GroupTally { codes: vec![0; prototypes], ..GroupTally::default() };
        Self { groups: vec![group; groups] }
    }

    /// Tallies usable `rows`, in parts that do not depend on the thread count.
    pub fn of(scorer: &Scorer<'_>, prototypes: usize, roles: &Roles, rows: &[u32]) -> Self {
        let empty = Self::empty(roles.groups.names.len(), prototypes);
        let tally_part = |rows: &[u32]| {
            let mut tally = empty.clone();
            scorer.each(rows, |result| {
                let row = result.row as usize;
                let label = roles.labels.as_ref().map_or(0, |labels| labels[row]);
                tally.add(usize::from(roles.groups.codes[row]), label, result.score, result.code);
            });
            tally
        };
        let parts: Vec<Self> =
            rows.par_chunks(rows.len().div_ceil(32).max(2048)).map(tally_part).collect();
        let mut total = empty;
        for part in &parts {
            total.groups.iter_mut().zip(&part.groups).for_each(|(total, part)| total.merge(part));
        }
        total
    }

    pub fn add(&mut self, group: usize, label: u8, score: f64, code: usize) {
        let group = &mut self.groups[group];
        group.confusion[usize::from(label)][usize::from(score >= 0.5)] += 1;
        group.scores += score;
        group.errors += (f64::from(label) - score).abs();
        group.codes[code] += 1;
    }

    pub fn present(&self) -> impl Iterator<Item = &GroupTally> + Clone {
        self.groups.iter().filter(|group| group.rows() > 0)
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&GroupTally, &GroupTally)> {
        self.present()
            .enumerate()
            .flat_map(|(index, a)| self.present().take(index).map(move |b| (a, b)))
    }

    pub fn rows(&self) -> usize {
        self.present().map(GroupTally::rows).sum()
    }

    fn mean(&self, total: impl Fn(&GroupTally) -> f64) -> f64 {
        self.present().map(total).sum::<f64>() / self.rows() as f64
    }

    /// The largest difference in `rate` between two groups.
    fn range(&self, rate: impl Fn(&GroupTally) -> f64) -> f64 {
        let rates = self.present().map(&rate);
        rates.clone().fold(f64::NEG_INFINITY, f64::max) - rates.fold(f64::INFINITY, f64::min)
    }

    pub fn accuracy(&self) -> f64 {
        self.mean(|group| (group.confusion[0][0] + group.confusion[1][1]) as f64)
    }

    /// The accuracy of always giving the commoner label.
    pub fn majority_accuracy(&self) -> f64 {
        let share =
            |label: usize| self.mean(|group| group.confusion[label].iter().sum::<usize>() as f64);
        share(0).max(share(1))
    }

    pub fn decision_gap(&self) -> f64 {
        self.range(GroupTally::positive_rate)
    }

    /// The paper's accuracy, 1 − mean |y − p|.
    pub fn score_accuracy(&self) -> f64 {
        1.0 - self.mean(|group| group.errors)
    }

    /// The paper's discrimination: the largest difference in mean score.
    pub fn discrimination(&self) -> f64 {
        self.range(|group| group.scores / group.rows() as f64)
    }

    /// The largest code distance between two groups.
    pub fn code_distance(&self) -> f64 {
        self.pairs().map(|(a, b)| a.code_distance(b)).fold(0.0, f64::max)
    }

    /// The one decision that every row gets, if there is only one.
    pub fn constant_decision(&self) -> Option<bool> {
        let accepted: usize = self.present().map(GroupTally::accepted).sum();
        (accepted == 0 || accepted == self.rows()).then_some(accepted > 0)
    }

    /// Whether every row has the same code.
    pub fn has_one_code(&self) -> bool {
        let prototypes = self.groups[0].codes.len();
        (0..prototypes).filter(|&k| self.present().any(|group| group.codes[k] > 0)).count() == 1
    }
}
