//! The guide: each row's probability of each stratum, as boosted trees see it. The most accurate
//! fair code depends on a row through these alone.

mod calibration;
mod fit;
mod probabilities;
mod revision;
mod walk;

use std::ops::Range;

pub(crate) use self::fit::{FOLDS, Fitted, GuideRoles};
pub(crate) use self::probabilities::{Guided, Probabilities};
pub(crate) use self::revision::Revision;
use serde::{Deserialize, Serialize};

use crate::data::{Attributes, Features};
use crate::trees::{Binned, Binning, Forest, sigmoid};

/// Groups × classes of a code within a gap.
pub(crate) const MAX_STRATA: usize = 128;

/// P(class | x) · P(group | x, class), or for a guide that reads the group, P(class | x, group) in
/// the row's own group and 0 in the others. What is given is one more column, after the table's.
///
/// The strata are stacked, and each attribute has an equal share of the probability.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Guide {
    pub binning: Binning,
    pub attributes: Attributes,
    pub classes: usize,
    pub reads_group: bool,
    pub folds: Vec<Fold>,
    /// Each column's share of what the trees gain in predicting the class, and then any given group's.
    pub importances: Vec<f64>,
}

/// The forests that learned from all rows but one fold's. See [`forests_for`] for their number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fold {
    pub of_class: Vec<Forest>,
    /// Attribute by attribute.
    pub of_group: Vec<Forest>,
}

/// Two outcomes need a forest for the last. Of more, each is set against the rest.
pub(crate) fn forests_for(outcomes: usize) -> usize {
    if outcomes > 2 { outcomes } else { outcomes - 1 }
}

impl Guide {
    pub fn strata(&self) -> usize {
        self.attributes.parts() * self.classes
    }

    /// Rows × strata: the mean over the folds. `group_of` takes a row's place among the `features`.
    pub fn probabilities(&self, features: &Features, group_of: impl Fn(usize) -> u16) -> Vec<f32> {
        let (mut binned, groups) = self.bin(features, group_of);
        let of_fold =
            |fold| self.probabilities_from(&self.margins(fold, &mut binned, &groups), &groups);
        mean(&Vec::from_iter(self.folds.iter().map(of_fold)))
    }

    /// The rows with a last column for what is given, and each one's group if the guide reads it.
    fn bin(&self, features: &Features, group_of: impl Fn(usize) -> u16) -> (Binned, Vec<u8>) {
        let mut binned = self.binning.apply(features);
        binned.columns.push(vec![0; binned.rows]);
        let group = |row| if self.reads_group { group_of(row) as u8 } else { 0 };
        (binned, (0..features.rows).map(group).collect())
    }

    fn margins(&self, fold: &Fold, binned: &mut Binned, groups: &[u8]) -> Margins {
        let of = |forests: &[Forest], binned: &Binned| -> Vec<Vec<f32>> {
            forests.iter().map(|forest| forest.margins(binned)).collect()
        };
        let given = binned.columns.len() - 1;
        binned.columns[given].copy_from_slice(groups);
        let of_class = of(&fold.of_class, binned);
        let within = |class: usize| {
            binned.columns[given].fill(class as u8);
            of(&fold.of_group, binned)
        };
        Margins { of_class, of_group: (0..self.classes).map(within).collect() }
    }

    /// Rows × strata.
    fn probabilities_from(&self, margins: &Margins, groups: &[u8]) -> Vec<f32> {
        let (rows, strata, share) =
            (groups.len(), self.strata(), 1.0 / self.attributes.len() as f32);
        let mut probabilities = vec![0.0; rows * strata];
        for (class, of_class) in outcomes(&margins.of_class, rows).iter().enumerate() {
            for ((attribute, stacked), forests) in self.attributes.stacked().zip(self.forests_of())
            {
                let of_groups = outcomes(&margins.of_group[class][forests], rows);
                for (row, probabilities) in probabilities.chunks_exact_mut(strata).enumerate() {
                    let own = if self.reads_group {
                        attribute.of_crossed[usize::from(groups[row])]
                    } else {
                        0
                    };
                    for (group, of_group) in (stacked.start + usize::from(own)..).zip(&of_groups) {
                        probabilities[group * self.classes + class] =
                            of_class[row] * of_group[row] * share;
                    }
                }
            }
        }
        probabilities
    }

    /// Each attribute's part of a fold's forests for the group.
    pub fn forests_of(&self) -> impl Iterator<Item = Range<usize>> {
        self.attributes.iter().scan(0, |end, attribute| {
            let count = if self.reads_group { 0 } else { forests_for(attribute.parts()) };
            Some(std::mem::replace(end, *end + count)..*end)
        })
    }
}

/// One fold's log-odds for some rows, by forest.
#[derive(Clone)]
struct Margins {
    of_class: Vec<Vec<f32>>,
    /// For each class that may be given.
    of_group: Vec<Vec<Vec<f32>>>,
}

/// Outcomes × rows. Without a forest there is one outcome, which is certain.
fn outcomes(margins: &[Vec<f32>], rows: usize) -> Vec<Vec<f32>> {
    // The floor keeps a row's sum above 0.
    let probability = |&margin: &f32| sigmoid(margin).max(1e-30);
    let of_forest = |margins: &Vec<f32>| margins.iter().map(probability).collect();
    let mut all: Vec<Vec<f32>> = margins.iter().map(of_forest).collect();
    match all.as_slice() {
        [] => all.push(vec![1.0; rows]),
        [last] => all.insert(0, last.iter().map(|probability| 1.0 - probability).collect()),
        _ => {
            for row in 0..rows {
                let total: f32 = all.iter().map(|outcome| outcome[row]).sum();
                all.iter_mut().for_each(|outcome| outcome[row] /= total);
            }
        }
    }
    all
}

fn mean(folds: &[Vec<f32>]) -> Vec<f32> {
    let at = |index: usize| folds.iter().map(|fold| fold[index]).sum::<f32>() / folds.len() as f32;
    (0..folds[0].len()).map(at).collect()
}
