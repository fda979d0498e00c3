//! How well a row's group can be guessed from each form of release, by cross-validated probes.

pub(super) mod linear;
pub(super) mod trees;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ndarray::{Array2, Axis, concatenate};
use rand::seq::SliceRandom;
use rayon::prelude::*;
use serde::Serialize;

use super::measures::auc;
use super::{AuditOptions, Draw, SAMPLE_ROWS, some_of};
use crate::data::Notices;
use crate::lfr::apply::Scorer;
use crate::lfr::roles::Roles;
use crate::lfr::{Form, LfrModel};
use crate::optim::add_scaled;
use crate::random;
use linear::{Logistic, whitened};
use trees::Binned;

const FOLDS: usize = 5;
/// A smaller group's AUC is mostly noise, and the worst of the groups would report that noise.
const FEWEST_ROWS: usize = 30;
const MOST_GROUPS: usize = 32;
/// A wider release is probed through this many random directions.
const MOST_COLUMNS: usize = 64;
/// Rows × columns over all groups' probes, which bounds their time.
const MOST_CELLS: usize = 2_500_000;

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

/// The leakage of every form, from the sampled `rows`.
pub(super) fn measure(
    options: &AuditOptions,
    model: &LfrModel,
    scorer: &Scorer<'_>,
    roles: &Roles,
    rows: &[u32],
    notices: &mut Notices,
) -> BTreeMap<String, Leakage> {
    let k = model.scores.len();
    let groups: Vec<u16> = rows.iter().map(|&row| roles.groups.codes[row as usize]).collect();
    let probed = probed_groups(&groups, &roles.groups.names, notices);
    if probed.is_empty() {
        return BTreeMap::new();
    }
    let most_rows = (MOST_CELLS / (probed.len() * 2 * k.min(MOST_COLUMNS))).min(SAMPLE_ROWS);
    let mut order: Vec<usize> = (0..rows.len()).collect();
    order.shuffle(&mut options.stream(Draw::Folds));
    let contests = |most_rows| -> Vec<Contest> {
        probed.iter().map(|&group| Contest::new(&order, &groups, group, most_rows)).collect()
    };

    let (full, bounded) = (contests(SAMPLE_ROWS), contests(most_rows));
    let of_code = |form| {
        let codes = scorer.release(rows, form, options.seed, 0);
        let auc = worst(&full, |fold| rates_by_code(&codes, k, fold));
        Leakage { linear: auc, nonlinear: auc }
    };
    let of_numbers = |plain: &Array2<f64>, white: &Array2<f64>, derived: &Array2<f64>| {
        let columns = concatenate![Axis(1), *plain, *derived];
        let binned = Binned::new(columns.view());
        Leakage {
            linear: worst(&bounded, |fold| Logistic::fit(white, fold).margins(white, &fold.test)),
            nonlinear: worst(&bounded, |fold| {
                let start = Logistic::fit(derived, fold);
                trees::boost(&binned, fold, |rows| start.margins(derived, rows))
            }),
        }
    };

    let mixing = narrowed(Array2::eye(k), options);
    let memberships = mixed(scorer, rows, &mixing, false);
    let white = whitened(&memberships);
    // Log-ratios of memberships are differences of distances, which for squared distances are
    // linear in the features. Trees alone find such slanted boundaries poorly.
    let of_memberships =
        of_numbers(&memberships, &white, &whitened(&mixed(scorer, rows, &mixing, true)));

    let reconstruction = mixed(scorer, rows, &narrowed(model.prototypes.clone(), options), false);
    let rebuilt_white = whitened(&reconstruction);
    // The reconstruction is linear in the memberships. If that loses no dimension it can be undone,
    // and whatever the memberships give away, it gives away too.
    let of_reconstruction =
        if white.ncols() < MOST_COLUMNS && rebuilt_white.ncols() >= white.ncols() {
            of_memberships
        } else {
            of_numbers(&reconstruction, &rebuilt_white, &rebuilt_white)
        };
    let forms = [
        (Form::Code, of_code(Form::Code)),
        (Form::Drawn, of_code(Form::Drawn)),
        (Form::Memberships, of_memberships),
        (Form::Reconstruction, of_reconstruction),
    ];
    forms.into_iter().map(|(form, leakage)| (form.to_string(), leakage)).collect()
}

/// The groups to set against the rest: the largest, if both sides have rows enough.
fn probed_groups(groups: &[u16], names: &[String], notices: &mut Notices) -> Vec<u16> {
    let mut sizes = vec![0; names.len()];
    groups.iter().for_each(|&group| sizes[usize::from(group)] += 1);
    let mut order: Vec<usize> = (0..names.len()).collect();
    order.sort_by_key(|&group| Reverse(sizes[group]));
    let has_enough =
        |&&group: &&usize| sizes[group].min(groups.len() - sizes[group]) >= FEWEST_ROWS;
    let mut count = order.iter().take(MOST_GROUPS).take_while(has_enough).count();
    if count == 0 {
        notices.push(format!("leakage needs {FEWEST_ROWS} rows in a group and as many outside it"));
    } else if count < names.len() {
        let others: Vec<&str> = order[count..].iter().map(|&group| names[group].as_str()).collect();
        notices.push(format!(
            "leakage is probed for up to {MOST_GROUPS} groups of {FEWEST_ROWS} rows or more, so \
             not for {}",
            some_of(&others)
        ));
    } else if count == 2 {
        // The second against the first is the same question.
        count = 1;
    }
    order[..count].iter().map(|&group| group as u16).collect()
}

/// One group against the rest, as places in the sample, in random order.
struct Contest {
    inside: Vec<usize>,
    outside: Vec<usize>,
}

/// Places in the sample, and whether each is in the group.
pub(super) struct Fold {
    pub train: Vec<usize>,
    pub train_labels: Vec<bool>,
    pub test: Vec<usize>,
    pub test_labels: Vec<bool>,
}

impl Contest {
    /// Thins the larger side first. The AUC does not depend on the sides' sizes.
    fn new(order: &[usize], groups: &[u16], group: u16, most_rows: usize) -> Self {
        let (mut inside, mut outside): (Vec<_>, Vec<_>) =
            order.iter().partition(|&&place| groups[place] == group);
        inside.truncate(most_rows - outside.len().min(most_rows / 2));
        outside.truncate(most_rows - inside.len());
        Self { inside, outside }
    }

    fn fold(&self, fold: usize) -> Fold {
        let part = |is_test: bool| {
            let sides = [(&self.inside, true), (&self.outside, false)];
            let mut rows: Vec<(usize, bool)> = (sides.into_iter())
                .flat_map(|(side, label)| side.iter().map(move |&place| (place, label)).enumerate())
                .filter_map(|(index, row)| ((index % FOLDS == fold) == is_test).then_some(row))
                .collect();
            rows.sort_unstable();
            rows.into_iter().unzip()
        };
        let ((train, train_labels), (test, test_labels)) = (part(false), part(true));
        Fold { train, train_labels, test, test_labels }
    }
}

/// The highest over the contests of the mean AUC over the folds. `probe` scores a fold's test rows.
fn worst(contests: &[Contest], probe: impl Fn(&Fold) -> Vec<f64> + Sync) -> f64 {
    let of_fold = |index: usize| {
        let fold = contests[index / FOLDS].fold(index % FOLDS);
        auc(probe(&fold).into_iter().zip(fold.test_labels)).expect("each fold has both sides")
    };
    let aucs: Vec<f64> = (0..contests.len() * FOLDS).into_par_iter().map(of_fold).collect();
    aucs.chunks(FOLDS).map(|aucs| aucs.iter().sum::<f64>() / FOLDS as f64).fold(0.0, f64::max)
}

/// No classifier does better on a single code than the group's rate within it.
fn rates_by_code(codes: &Array2<f64>, k: usize, fold: &Fold) -> Vec<f64> {
    let overall =
        fold.train_labels.iter().filter(|&&label| label).count() as f64 / fold.train.len() as f64;
    // One imagined row at the overall rate gives a code without rows a rate too.
    let mut counts = vec![(overall, 1.0); k];
    for (&place, &label) in fold.train.iter().zip(&fold.train_labels) {
        let (inside, all) = &mut counts[codes[[place, 0]] as usize];
        *inside += f64::from(label);
        *all += 1.0;
    }
    let counts = fold.test.iter().map(|&place| counts[codes[[place, 0]] as usize]);
    counts.map(|(inside, all)| inside / all).collect()
}

/// `mixing` itself, or if it is too wide, random combinations of its columns.
fn narrowed(mixing: Array2<f64>, options: &AuditOptions) -> Array2<f64> {
    if mixing.ncols() <= MOST_COLUMNS {
        return mixing;
    }
    let mut random = options.stream(Draw::Directions);
    let mut narrow = Array2::zeros((mixing.nrows(), MOST_COLUMNS));
    for columns in mixing.axis_chunks_iter(Axis(1), 1024) {
        let shape = (columns.ncols(), MOST_COLUMNS);
        narrow += &columns.dot(&Array2::from_shape_fn(shape, |_| random::normal(&mut random)));
    }
    narrow
}

/// Each row's memberships, or their centred logarithms, times `mixing`.
fn mixed(scorer: &Scorer<'_>, rows: &[u32], mixing: &Array2<f64>, logarithms: bool) -> Array2<f64> {
    let width = mixing.ncols();
    let mixing: Vec<f64> = mixing.iter().copied().collect();
    scorer.collect(rows, width, |row, out| {
        let mut values = row.memberships.to_vec();
        if logarithms {
            values.iter_mut().for_each(|value| *value = value.max(f64::MIN_POSITIVE).ln());
            let mean = values.iter().sum::<f64>() / values.len() as f64;
            values.iter_mut().for_each(|value| *value -= mean);
        }
        for (value, mix) in values.into_iter().zip(mixing.chunks_exact(width)) {
            add_scaled(out, value, mix);
        }
    })
}
