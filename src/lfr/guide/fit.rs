//! Cross-fits a guide, so that each training row also has probabilities from trees that never saw it.

use std::sync::Arc;

use rand::RngExt;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::{Fold, Guide, Probabilities, forests_for, mean, outcomes};
use crate::data::NO_LABEL;
use crate::lfr::training_set::duplicates::Duplicates;
use crate::lfr::{Duplication, LfrSettings};
use crate::problem::moments::block_rows;
use crate::problem::strata::Rows;
use crate::problem::variant::Fairness;
use crate::run::random::{self, Purpose};
use crate::trees::{Binned, Binning, BoostData, BoostParams, Forest, boost};

const FOLDS: u8 = 4;
const BOOST_PARAMS: BoostParams = BoostParams { trees: 180, leaves: 12, rate: 0.12 };
/// Large trees learn the groups of a few rows by heart. The code is then even on those rows by what the
/// trees remember, and less so on new ones. So a tree for the group has a leaf for so many rows.
const ROWS_TO_A_LEAF: usize = 300;
const FEWEST_LEAVES: usize = 3;

/// What one forest tells from the rest.
#[derive(Clone, Copy)]
enum ForestTarget {
    Class(usize),
    Group(usize),
}

/// The training rows, by their place among themselves.
struct GuideRows {
    /// The columns from which to learn the class, and the group.
    binned: [Binned; 2],
    /// [`NO_LABEL`] for a row that takes no part.
    classes: Vec<u8>,
    groups: Vec<u8>,
    weights: Option<Vec<f32>>,
    /// Each row's fold. A table of counts has none.
    folds: Option<Vec<u8>>,
}

pub(crate) struct Fitted {
    pub guide: Arc<Guide>,
    /// Of the training rows: as it will always give them, and out of fold.
    pub probabilities: [Probabilities; 2],
    /// By row of the table, if some labels were missing and have been filled in.
    pub classes: Option<Vec<u8>>,
}

impl Guide {
    /// `go_on` is asked before each tree, and is told how many there may be.
    ///
    /// Parity is about everyone, so there a row that lacks its label is given one, drawn by its
    /// out-of-fold probabilities. Otherwise the trees for the group would know only those with an outcome,
    /// and a code could even out the groups at no cost by accepting the others at random.
    pub fn fit(
        all: Rows<'_>,
        settings: &LfrSettings,
        go_on: &(dyn Fn(usize) -> bool + Sync),
    ) -> Fitted {
        let (Rows { source, roles, rows }, reads_group) = (all, settings.use_group);
        let binning = Binning::fit(source, rows);
        let mut training = GuideRows::new(all, &binning, settings);
        let last = |outcomes: usize| outcomes - forests_for(outcomes)..outcomes;
        let on_classes = Vec::from_iter(last(roles.classes).map(ForestTarget::Class));
        let guessed = if reads_group { 1 } else { roles.groups };
        let on_groups = Vec::from_iter(last(guessed).map(ForestTarget::Group));
        let folds = if training.folds.is_some() { FOLDS.into() } else { 1 };
        let trees = folds * (on_classes.len() + on_groups.len()) * BOOST_PARAMS.trees;
        let mut for_groups = BOOST_PARAMS;
        if folds > 1 && settings.constrained().is_some_and(|own| own.aims_at_new_rows()) {
            for_groups.leaves =
                (rows.len() / ROWS_TO_A_LEAF).clamp(FEWEST_LEAVES, BOOST_PARAMS.leaves);
        }
        // By fold, the forests and their gains.
        let grow = |training: &GuideRows, targets: &[ForestTarget], params: BoostParams| {
            let of_fold = |fold: usize| -> (Vec<Forest>, Vec<Vec<f64>>) {
                let learn = |&target| training.learn(target, fold, params, || !go_on(trees));
                targets.par_iter().with_max_len(1).map(learn).unzip()
            };
            (0..folds).into_par_iter().with_max_len(1).map(of_fold).collect::<Vec<_>>()
        };
        let fills_labels = roles.has_unlabelled && settings.fairness == Fairness::Parity;
        let grow_classes = |training: &GuideRows| grow(training, &on_classes, BOOST_PARAMS);
        let (of_class, of_group) = if fills_labels {
            let of_class = grow_classes(&training);
            training.fill_labels(of_class.iter().map(|(forests, _)| &forests[..]), settings.seed);
            (of_class, grow(&training, &on_groups, for_groups))
        } else {
            rayon::join(|| grow_classes(&training), || grow(&training, &on_groups, for_groups))
        };
        let mut importances = vec![0.0; binning.width() + usize::from(reads_group)];
        for gains in of_class.iter().flat_map(|(_, gains)| gains) {
            crate::optim::add_scaled(&mut importances, 1.0, gains);
        }
        let total = importances.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        importances.iter_mut().for_each(|gain| *gain /= total);
        let fold = |((of_class, _), (of_group, _))| Fold { of_class, of_group };
        let folds = of_class.into_iter().zip(of_group).map(fold).collect();
        let (groups, classes) = (roles.groups, roles.classes);
        let guide = Self { binning, groups, classes, reads_group, folds, importances };
        let classes = fills_labels.then(|| {
            let mut classes = vec![NO_LABEL; roles.group_of.len()];
            for (&row, &class) in rows.iter().zip(&training.classes) {
                classes[row as usize] = class;
            }
            classes
        });
        let probabilities = guide.of_training(all, training.folds.as_deref());
        Fitted { guide: Arc::new(guide), probabilities, classes }
    }

    /// The probabilities of some rows, which ascend, as it will always give them.
    pub fn of_rows(&self, Rows { source, roles, rows }: Rows<'_>) -> Probabilities {
        let (strata, size) = (self.strata(), block_rows(self.binning.width()));
        let mut values = vec![0.0; roles.group_of.len() * strata];
        values.par_chunks_mut(size * strata).enumerate().for_each(|(block, values)| {
            let place = |block: usize| rows.partition_point(|&row| (row as usize) < block * size);
            let rows = &rows[place(block)..place(block + 1)];
            let found =
                self.probabilities(&source.encode(rows), |at| roles.group_of[rows[at] as usize]);
            for (&row, probabilities) in rows.iter().zip(found.chunks_exact(strata)) {
                values[row as usize % size * strata..][..strata].copy_from_slice(probabilities);
            }
        });
        Probabilities { strata, values }
    }

    fn of_training(&self, all: Rows<'_>, folds: Option<&[u8]>) -> [Probabilities; 2] {
        let Rows { source, roles, rows } = all;
        let (strata, size) = (self.strata(), block_rows(self.binning.width()));
        let of_block = |(block, rows): (usize, &[u32])| {
            let all = self.by_fold(&source.encode(rows), |at| roles.group_of[rows[at] as usize]);
            let fold = |at: usize| folds.map_or(0, |folds| usize::from(folds[block * size + at]));
            let own = (0..rows.len()).flat_map(|at| &all[fold(at)][at * strata..][..strata]);
            [mean(&all), own.copied().collect()]
        };
        let blocks: Vec<_> = rows.par_chunks(size).enumerate().map(of_block).collect();
        [0, 1].map(|estimate| {
            let mut values = vec![0.0; roles.group_of.len() * strata];
            let found = blocks.iter().flat_map(|block| block[estimate].chunks_exact(strata));
            for (&row, probabilities) in rows.iter().zip(found) {
                values[row as usize * strata..][..strata].copy_from_slice(probabilities);
            }
            Probabilities { strata, values }
        })
    }
}

impl GuideRows {
    fn new(all: Rows<'_>, binning: &Binning, settings: &LfrSettings) -> Self {
        let (Rows { source, roles, rows }, duplicates) = (all, Duplicates::find(all));
        let class = |&row: &u32| roles.class(row).map_or(NO_LABEL, |class| class as u8);
        let classes: Vec<u8> = rows.iter().map(class).collect();
        let groups: Vec<u8> = rows.iter().map(|&row| roles.group_of[row as usize] as u8).collect();
        let is_counts = duplicates.kind == Duplication::Counts;
        let weights = roles.weights.map(|_| {
            let all = || rows.iter().map(|&row| roles.weight(row));
            // Any other row is one observation, whatever it stands for.
            let unit = if is_counts { 1.0 } else { all().sum::<f64>() / rows.len() as f64 };
            all().map(|weight| (weight / unit) as f32).collect()
        });
        // To hold out a whole count would tell the trees that there are no such people.
        let folds = (!is_counts).then(|| {
            let is_original = |at: &u32| duplicates.originals[*at as usize] == *at;
            let mut order: Vec<u32> = (0..rows.len() as u32).filter(is_original).collect();
            order.shuffle(&mut random::stream(settings.seed, Purpose::Folds, 0));
            order.sort_by_cached_key(|&at| roles.stratum(rows[at as usize]));
            let mut folds = vec![0; rows.len()];
            for (&at, fold) in order.iter().zip((0..FOLDS).cycle()) {
                folds[at as usize] = fold;
            }
            // A duplicate in another fold would let the trees see a row that is held out.
            duplicates.originals.iter().map(|&original| folds[original as usize]).collect()
        });
        let binned = binning.apply_to(source, rows);
        let mut binned = [binned.clone(), binned];
        let given = classes.iter().map(|&class| if class == NO_LABEL { 0 } else { class });
        binned[0].columns.extend(settings.use_group.then(|| groups.clone()));
        binned[1].columns.push(given.collect());
        Self { binned, classes, groups, weights, folds }
    }

    /// Draws each missing class by the forests of the fold that holds its row out.
    fn fill_labels<'a>(&mut self, by_fold: impl Iterator<Item = &'a [Forest]>, seed: u64) {
        let mut random = random::stream(seed, Purpose::Draw, 1);
        for (forests, fold) in by_fold.zip(0..) {
            let is_own = |at: usize| self.folds.as_ref().is_none_or(|folds| folds[at] == fold);
            let unlabelled = (0..self.classes.len()).filter(|&at| self.classes[at] == NO_LABEL);
            let lacking: Vec<usize> = unlabelled.filter(|&at| is_own(at)).collect();
            let binned = self.binned[0].select(&lacking);
            let margins: Vec<_> = forests.iter().map(|forest| forest.margins(&binned)).collect();
            let probabilities = outcomes(&margins, binned.rows);
            for (place, at) in lacking.into_iter().enumerate() {
                let mut left: f32 = random.random();
                let is_reached = |of_class: &Vec<f32>| {
                    left -= of_class[place];
                    left < 0.0
                };
                self.classes[at] = probabilities.iter().position(is_reached).unwrap_or(0) as u8;
            }
        }
        self.binned[1].columns.pop();
        self.binned[1].columns.push(self.classes.clone());
    }

    fn learn(
        &self,
        target: ForestTarget,
        fold: usize,
        params: BoostParams,
        should_stop: impl Fn() -> bool,
    ) -> (Forest, Vec<f64>) {
        let (binned, outcomes, wanted) = match target {
            ForestTarget::Class(class) => (&self.binned[0], &self.classes, class),
            ForestTarget::Group(group) => (&self.binned[1], &self.groups, group),
        };
        let labels: Vec<bool> = outcomes.iter().map(|&own| usize::from(own) == wanted).collect();
        let folds = self.folds.as_ref();
        let is_held_out = |&at: &u32| folds.is_some_and(|all| all[at as usize] as usize == fold);
        let labelled = (0..binned.rows as u32).filter(|&at| self.classes[at as usize] != NO_LABEL);
        let (check, train): (Vec<u32>, Vec<u32>) = labelled.partition(is_held_out);
        let weights = self.weights.as_deref();
        // Half an imagined row on each side keeps the log-odds finite.
        let mut sides = [0.5; 2];
        for at in train.iter().map(|&at| at as usize) {
            sides[usize::from(labels[at])] += f64::from(weights.map_or(1.0, |weights| weights[at]));
        }
        let start = (sides[1] / sides[0]).ln() as f32;
        let data = BoostData { binned, labels: &labels, weights, train: &train, check: &check };
        let (trees, gains) = boost(&data, params, vec![start; binned.rows], should_stop);
        (Forest { start, trees }, gains)
    }
}
