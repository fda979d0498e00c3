//! Cross-fits a guide, so that each training row also has chances from trees that never saw it.

use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::{Chances, Fold, Guide, forests_for, mean};
use crate::data::FeatureSource;
use crate::lfr::twins::{Kind, Twins};
use crate::problem::moments::block_rows;
use crate::problem::strata::{RowRoles, Rows};
use crate::run::random::{self, Purpose};
use crate::trees::{Binned, Binning, Forest, Lesson, Recipe, boost};

const FOLDS: u8 = 4;
const RECIPE: Recipe = Recipe { trees: 180, leaves: 12, rate: 0.12 };

/// What one forest tells from the rest.
#[derive(Clone, Copy)]
enum Question {
    Class(usize),
    Group(usize),
}

/// The training rows, by their place among themselves.
struct Study {
    /// The columns from which to learn the class, and the group.
    binned: [Binned; 2],
    classes: Vec<u8>,
    groups: Vec<u8>,
    weights: Option<Vec<f32>>,
    /// Each row's fold. A table of counts has none.
    folds: Option<Vec<u8>>,
}

impl Guide {
    /// The guide, and the chances of `rows`: as it will always give them, and out of fold.
    /// `go_on` is asked before each tree, and is told how many there may be.
    pub fn fit(
        source: &dyn FeatureSource,
        (rows, twins): (&[u32], &Twins),
        roles: RowRoles<'_>,
        (reads_group, seed): (bool, u64),
        go_on: &(dyn Fn(usize) -> bool + Sync),
    ) -> (Self, [Chances; 2]) {
        let binning = Binning::fit(source, rows);
        let study =
            Study::new(binning.apply_to(source, rows), (rows, twins), roles, reads_group, seed);
        let last = |outcomes: usize| outcomes - forests_for(outcomes)..outcomes;
        let of_groups = last(if reads_group { 1 } else { roles.groups }).map(Question::Group);
        let questions: Vec<_> = last(roles.classes).map(Question::Class).chain(of_groups).collect();
        let folds = if study.folds.is_some() { FOLDS.into() } else { 1 };
        let jobs = folds * questions.len();
        let grow = |job: usize| {
            study.learn(questions[job % questions.len()], job / questions.len(), || {
                !go_on(jobs * RECIPE.trees)
            })
        };
        let mut forests = (0..jobs).into_par_iter().with_max_len(1).map(grow).collect::<Vec<_>>();
        let mut importances = vec![0.0; binning.width() + usize::from(reads_group)];
        let mut fold = || {
            let (mut of_class, gains): (Vec<_>, Vec<_>) = forests.drain(..questions.len()).unzip();
            let of_group = of_class.split_off(forests_for(roles.classes));
            for gains in &gains[..of_class.len()] {
                crate::optim::add_scaled(&mut importances, 1.0, gains);
            }
            Fold { of_class, of_group }
        };
        let folds = (0..folds).map(|_| fold()).collect();
        let total = importances.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        importances.iter_mut().for_each(|gain| *gain /= total);
        let (groups, classes) = (roles.groups, roles.classes);
        let guide = Self { binning, groups, classes, reads_group, folds, importances };
        let chances = guide.of_training(source, rows, roles, study.folds.as_deref());
        (guide, chances)
    }

    /// The chances of some rows, which ascend, as it will always give them.
    pub fn of_rows(&self, Rows { source, roles, rows }: Rows<'_>) -> Chances {
        let (strata, size) = (self.strata(), block_rows(self.binning.width()));
        let mut values = vec![0.0; roles.group_of.len() * strata];
        values.par_chunks_mut(size * strata).enumerate().for_each(|(block, values)| {
            let place = |block: usize| rows.partition_point(|&row| (row as usize) < block * size);
            let rows = &rows[place(block)..place(block + 1)];
            let found = self.chances(&source.encode(rows), |at| roles.group_of[rows[at] as usize]);
            for (&row, chances) in rows.iter().zip(found.chunks_exact(strata)) {
                values[row as usize % size * strata..][..strata].copy_from_slice(chances);
            }
        });
        Chances { strata, values }
    }

    fn of_training(
        &self,
        source: &dyn FeatureSource,
        rows: &[u32],
        roles: RowRoles<'_>,
        folds: Option<&[u8]>,
    ) -> [Chances; 2] {
        let (strata, size) = (self.strata(), block_rows(self.binning.width()));
        let of_block = |(block, rows): (usize, &[u32])| {
            let all = self.by_fold(&source.encode(rows), |at| roles.group_of[rows[at] as usize]);
            let fold = |at: usize| folds.map_or(0, |folds| usize::from(folds[block * size + at]));
            let own = (0..rows.len()).flat_map(|at| &all[fold(at)][at * strata..][..strata]);
            [mean(&all), own.copied().collect()]
        };
        let blocks: Vec<_> = rows.par_chunks(size).enumerate().map(of_block).collect();
        [0, 1].map(|view| {
            let mut values = vec![0.0; roles.group_of.len() * strata];
            let found = blocks.iter().flat_map(|block| block[view].chunks_exact(strata));
            for (&row, chances) in rows.iter().zip(found) {
                values[row as usize * strata..][..strata].copy_from_slice(chances);
            }
            Chances { strata, values }
        })
    }
}

impl Study {
    fn new(
        binned: Binned,
        (rows, twins): (&[u32], &Twins),
        roles: RowRoles<'_>,
        reads_group: bool,
        seed: u64,
    ) -> Self {
        let classes: Vec<u8> = rows.iter().map(|&row| roles.class(row) as u8).collect();
        let groups: Vec<u8> = rows.iter().map(|&row| roles.group_of[row as usize] as u8).collect();
        let stratum = |at: usize| roles.stratum(rows[at]);
        let is_counts = twins.kind == Kind::Counts;
        let weights = roles.weights.map(|_| {
            let all = || rows.iter().map(|&row| roles.weight(row));
            // Any other row is one observation, whatever it stands for.
            let unit = if is_counts { 1.0 } else { all().sum::<f64>() / rows.len() as f64 };
            all().map(|weight| (weight / unit) as f32).collect()
        });
        // To hold out a whole count would tell the trees that there are no such people.
        let folds = (!is_counts).then(|| {
            let is_original = |at: &u32| twins.originals[*at as usize] == *at;
            let mut order: Vec<u32> = (0..rows.len() as u32).filter(is_original).collect();
            order.shuffle(&mut random::stream(seed, Purpose::Folds, 0));
            order.sort_by_cached_key(|&at| stratum(at as usize));
            let mut folds = vec![0; rows.len()];
            for (&at, fold) in order.iter().zip((0..FOLDS).cycle()) {
                folds[at as usize] = fold;
            }
            // A copy in another fold would let the trees see a row that is held out.
            twins.originals.iter().map(|&original| folds[original as usize]).collect()
        });
        let mut binned = [binned.clone(), binned];
        binned[0].columns.extend(reads_group.then(|| groups.clone()));
        binned[1].columns.push(classes.clone());
        Self { binned, classes, groups, weights, folds }
    }

    fn learn(
        &self,
        question: Question,
        fold: usize,
        should_stop: impl Fn() -> bool,
    ) -> (Forest, Vec<f64>) {
        let (binned, outcomes, wanted) = match question {
            Question::Class(class) => (&self.binned[0], &self.classes, class),
            Question::Group(group) => (&self.binned[1], &self.groups, group),
        };
        let labels: Vec<bool> = outcomes.iter().map(|&own| usize::from(own) == wanted).collect();
        let is_held_out = |at: &u32| {
            self.folds.as_ref().is_some_and(|all| usize::from(all[*at as usize]) == fold)
        };
        let (check, train): (Vec<u32>, Vec<u32>) = (0..binned.rows as u32).partition(is_held_out);
        let weights = self.weights.as_deref();
        // Half an imagined row on each side keeps the log-odds finite.
        let mut sides = [0.5; 2];
        for at in train.iter().map(|&at| at as usize) {
            sides[usize::from(labels[at])] += f64::from(weights.map_or(1.0, |weights| weights[at]));
        }
        let start = (sides[1] / sides[0]).ln() as f32;
        let lesson = Lesson { binned, labels: &labels, weights, train: &train, check: &check };
        let (trees, gains) = boost(&lesson, RECIPE, vec![start; binned.rows], should_stop);
        (Forest { start, trees }, gains)
    }
}
