//! How well a row's group can be guessed from each form of release, by cross-validated probes.

pub(super) mod columns;
pub(super) mod folds;
pub(super) mod linear;
mod screen;

use std::cmp::Reverse;

use ndarray::{Array2, Axis, concatenate};
use rand::seq::SliceRandom;
use rayon::prelude::*;
use serde::Serialize;

use super::people::has_equal_weights;
use super::sampling::{RandomChoice, SAMPLE_ROWS};
use super::some_of;
use crate::backend::Backend;
use crate::data::{Dataset, Features};
use crate::diagnostic::Notices;
use crate::problem::ranks::auc;
use crate::trees::rounding::SignedWeight;
use crate::trees::{Binned, Binning, BoostParams, BoostTask, Forest};
use folds::{FOLDS, OneVsRest, ProbeFold};
use linear::Logistic;

/// A smaller group's AUC is mostly noise, and the worst of the groups would report that noise.
const FEWEST_ROWS: usize = 30;
const MOST_GROUPS: usize = 32;
/// A wider release is probed through this many random directions, and through its strongest columns.
pub(super) const MOST_COLUMNS: usize = 64;
/// Rows × columns over all groups' probes, which bounds their time.
const MOST_CELLS: usize = 2_500_000;
const BOOST_PARAMS: BoostParams = BoostParams { trees: 50, leaves: 32, rate: 0.3 };

/// The AUC of two probes that guess a row's group from one form of release: 0.5 is a coin, and 1
/// is certainty. With several groups, each is the worst over one group against the rest.
///
/// A high figure proves a leak. A low one proves nothing; only a
/// [`Certificate`](crate::Certificate) does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Leakage {
    /// Logistic regression.
    pub linear: f64,
    /// Boosted trees. For a code, both probes are the group's rate within each code.
    pub nonlinear: f64,
}

impl Leakage {
    pub(super) fn max(self, other: Self) -> Self {
        Self {
            linear: self.linear.max(other.linear),
            nonlinear: self.nonlinear.max(other.nonlinear),
        }
    }
}

/// The groups of some sampled rows, ready to be guessed from columns about those rows.
pub(super) struct Probes {
    full: Vec<OneVsRest>,
    /// With fewer rows, if the release is wide.
    bounded: Vec<OneVsRest>,
}

impl Probes {
    /// For a `sample` of the audited `rows`. `None` if no group has rows enough. `width` is that of
    /// the widest release.
    pub fn new(
        dataset: &Dataset<'_>,
        rows: &[u32],
        sample: &[u32],
        width: usize,
        seed: u64,
        notices: &mut Notices,
    ) -> Option<Self> {
        if sample.len() < rows.len() {
            let (taken, all) = (sample.len(), rows.len());
            notices.push(format!("leakage and consistency use {taken} of the {all} rows"));
        }
        if !has_equal_weights(dataset, rows) {
            notices.push("leakage and consistency count each row once, whatever its weight");
        }
        let (mut probed, mut order) = (Vec::new(), Vec::from_iter(0..sample.len()));
        order.shuffle(&mut RandomChoice::Folds.stream(seed));
        for attribute in dataset.compared().iter() {
            let group =
                |&row: &u32| attribute.of_crossed[usize::from(dataset.groups.codes[row as usize])];
            if rows.iter().all(|row| group(row) == group(&rows[0])) {
                continue;
            }
            let groups = Vec::from_iter(sample.iter().map(group));
            let is_known = |&place: &usize| usize::from(groups[place]) < attribute.groups.len();
            let known = Vec::from_iter(order.iter().copied().filter(is_known));
            let names = Vec::from_iter(attribute.groups.iter().map(|own| attribute.qualified(own)));
            let of_known = Vec::from_iter(known.iter().map(|&place| groups[place]));
            probed.push((probed_groups(&of_known, &names, notices), known, groups));
        }
        let count: usize = probed.iter().map(|(chosen, ..)| chosen.len()).sum();
        let most_rows = MOST_CELLS.checked_div(count * 2 * width.min(MOST_COLUMNS))?;
        let tasks = |most_rows| {
            let of_attribute = probed.iter().flat_map(|(chosen, known, groups)| {
                chosen.iter().map(move |&group| OneVsRest::new(known, groups, group, most_rows))
            });
            of_attribute.collect()
        };
        Some(Self { full: tasks(SAMPLE_ROWS), bounded: tasks(most_rows.min(SAMPLE_ROWS)) })
    }

    /// `code` gives the code of each place in the sample, which is below `count`.
    pub fn of_code(&self, count: usize, code: impl Fn(usize) -> usize + Sync) -> Leakage {
        let [auc] = worst(&self.full, |fold| [rates_by_code(&code, count, fold)]);
        Leakage { linear: auc, nonlinear: auc }
    }

    /// `white` is `plain` whitened. The trees also see `derived`, and start from a line through it.
    pub fn of_numbers(
        &self,
        plain: &Array2<f64>,
        white: &Array2<f64>,
        derived: &Array2<f64>,
    ) -> Leakage {
        let columns = Features::from_dense(concatenate![Axis(1), *plain, *derived]);
        let rows = Vec::from_iter(0..columns.rows as u32);
        let binned = Binning::fit(&columns, &rows).apply_to(&columns, &rows);
        let [linear, nonlinear] = worst(&self.bounded, |fold| {
            let start = Logistic::fit(derived, fold);
            let trees = boosted(&binned, fold, |rows| start.margins(derived, rows));
            [Logistic::fit(white, fold).margins(white, &fold.test), trees]
        });
        Leakage { linear, nonlinear }
    }
}

/// The groups to set against the rest: the largest, if both sides have rows enough.
fn probed_groups(groups: &[u16], names: &[String], notices: &mut Notices) -> Vec<u16> {
    let mut sizes = vec![0; names.len()];
    groups.iter().for_each(|&group| sizes[usize::from(group)] += 1);
    let mut order: Vec<usize> = (0..names.len()).filter(|&group| sizes[group] > 0).collect();
    order.sort_by_key(|&group| Reverse(sizes[group]));
    let enough = order.partition_point(|&group| sizes[group] >= FEWEST_ROWS).min(MOST_GROUPS);
    if enough < order.len() {
        let others: Vec<_> = order[enough..].iter().map(|&group| &names[group]).collect();
        notices.push(format!(
            "leakage is probed for up to {MOST_GROUPS} groups of {FEWEST_ROWS} rows or more, so \
             not for {}",
            some_of(&others)
        ));
    }
    // With two groups, the second against the first is the same question.
    order.truncate(if order.len() == 2 { enough.min(1) } else { enough });
    order.retain(|&group| groups.len() - sizes[group] >= FEWEST_ROWS);
    if order.is_empty() {
        notices.push(format!("leakage needs {FEWEST_ROWS} rows in a group and as many outside it"));
    }
    order.into_iter().map(|group| group as u16).collect()
}

/// For each of some probes, the highest over the tasks of the mean AUC over the folds. `probe` scores
/// a fold's test rows by each.
fn worst<const N: usize>(
    tasks: &[OneVsRest],
    probe: impl Fn(&ProbeFold) -> [Vec<f64>; N] + Sync,
) -> [f64; N] {
    let of_fold = |index: usize| {
        let fold = tasks[index / FOLDS].fold(index % FOLDS);
        let of_scores =
            |scores: Vec<f64>| auc(scores.into_iter().zip(fold.test_labels.iter().copied()));
        probe(&fold).map(|scores| of_scores(scores).expect("each fold has both sides"))
    };
    let aucs: Vec<[f64; N]> = (0..tasks.len() * FOLDS).into_par_iter().map(of_fold).collect();
    std::array::from_fn(|probe| {
        let mean =
            |folds: &[[f64; N]]| folds.iter().map(|aucs| aucs[probe]).sum::<f64>() / FOLDS as f64;
        aucs.chunks(FOLDS).map(mean).fold(0.0, f64::max)
    })
}

/// The log-odds of the fold's test rows. `start` gives any rows' log-odds before the first tree.
fn boosted(binned: &Binned, fold: &ProbeFold, start: impl Fn(&[usize]) -> Vec<f64>) -> Vec<f64> {
    let weights = fold.train_labels.iter().map(|&label| SignedWeight::new(1.0, label, false));
    let margins = start(&fold.train).into_iter().map(|margin| margin as f32).collect();
    let task = BoostTask::new(binned.columns.len(), BOOST_PARAMS, weights.collect(), margins);
    let grown = Backend::host().boost(&binned.select(&fold.train), &[task], &|| true);
    let forest =
        Forest { start: 0.0, trees: grown.expect("only a GPU can fail").remove(0).finish().0 };
    let added = forest.margins(&binned.select(&fold.test));
    let parts = start(&fold.test).into_iter().zip(added);
    parts.map(|(start, added)| start + f64::from(added)).collect()
}

/// No classifier does better on a single code than the group's rate within it.
fn rates_by_code(code: impl Fn(usize) -> usize, k: usize, fold: &ProbeFold) -> Vec<f64> {
    let overall =
        fold.train_labels.iter().filter(|&&label| label).count() as f64 / fold.train.len() as f64;
    // One imagined row at the overall rate gives a code without rows a rate too.
    let mut counts = vec![(overall, 1.0); k];
    for (&place, &label) in fold.train.iter().zip(&fold.train_labels) {
        let (inside, all) = &mut counts[code(place)];
        *inside += f64::from(label);
        *all += 1.0;
    }
    let counts = fold.test.iter().map(|&place| counts[code(place)]);
    counts.map(|(inside, all)| inside / all).collect()
}
