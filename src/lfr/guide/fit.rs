//! Cross-fits a guide, so that each training row also has probabilities from trees that never saw it.

use std::sync::Arc;

use rand::RngExt;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::calibration::{self, Counts};
use super::{Fold, Guide, Probabilities, forests_for, outcomes};
use crate::backend::{Backend, Placement};
use crate::data::{Attribute, Attributes, NO_LABEL};
use crate::diagnostic::Result;
use crate::lfr::training_set::duplicates::Duplicates;
use crate::lfr::{Duplication, LfrSettings};
use crate::problem::strata::Rows;
use crate::problem::variant::Fairness;
use crate::run::random::{self, Purpose};
use crate::trees::rounding::{HEAVIEST, SignedWeight};
use crate::trees::{Binned, Binning, BoostParams, BoostTask, Forest, GoOn};

pub(crate) const FOLDS: u8 = 4;
const BOOST_PARAMS: BoostParams = BoostParams { trees: 180, leaves: 12, rate: 0.12 };
/// Large trees learn the groups of a few rows by heart. The code is then even on those rows by what the
/// trees remember, and less so on new ones. So a tree for the group has a leaf for so many rows.
const ROWS_TO_A_LEAF: usize = 300;
const FEWEST_LEAVES: usize = 3;
/// Rows × forests that are handed to a backend at a time. Each takes up to 30 bytes.
const MOST_HANDED: usize = 1 << 23;

/// What one forest tells from the rest.
#[derive(Clone, Copy)]
enum ForestTarget {
    Class(usize),
    /// An attribute, and one of its groups.
    Group(usize, usize),
}

/// What a guide is about, besides the rows' classes.
#[derive(Clone, Copy)]
pub(crate) struct GuideRoles<'a> {
    pub attributes: &'a Attributes,
    /// The feature that is calibrated in place of trees for the class.
    pub score: Option<usize>,
}

/// The training rows, by their place among themselves.
struct GuideRows {
    /// The table's columns, and then what is given: the group if the guide reads it, or else the class.
    binned: Binned,
    reads_group: bool,
    /// Of the forests for the group.
    leaves_for_groups: usize,
    /// [`NO_LABEL`] for a row that takes no part.
    classes: Vec<u8>,
    /// By attribute.
    groups: Vec<Vec<u8>>,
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
    /// Where it was grown.
    pub backend: Backend,
}

impl Guide {
    /// `go_on` is asked before each tree, and is told how many there may be.
    ///
    /// Parity is about everyone, so there a row that lacks its label is given one, drawn by its
    /// out-of-fold probabilities. Otherwise the trees for the group would know only those with an outcome,
    /// and a code could even out the groups at no cost by accepting the others at random.
    pub fn fit(
        all: Rows<'_>,
        GuideRoles { attributes, score }: GuideRoles<'_>,
        settings: &LfrSettings,
        placement: &Placement,
        go_on: &(dyn Fn(usize) -> bool + Sync),
    ) -> Result<Fitted> {
        let (Rows { source, roles, rows }, reads_group) = (all, settings.use_group);
        let (binning, duplicates) =
            rayon::join(|| Binning::fit(source, rows), || Duplicates::find(all));
        let mut training = GuideRows::new(all, attributes, &binning, &duplicates, settings);
        let last = |outcomes: usize| outcomes - forests_for(outcomes)..outcomes;
        let folds = if training.folds.is_some() { FOLDS } else { 1 };
        let in_folds = |target| (0..folds).map(move |fold| (fold, target));
        let on_classes = last(roles.classes).filter(|_| score.is_none());
        let on_classes = on_classes.map(ForestTarget::Class).flat_map(in_folds);
        let guessed = attributes.iter().enumerate().filter(|_| !reads_group);
        let on_groups = guessed
            .flat_map(|(at, own)| {
                last(own.parts()).map(move |group| ForestTarget::Group(at, group))
            })
            .flat_map(in_folds);
        let mut wanted = Vec::from_iter(on_classes.chain(on_groups));
        // A fit that runs out of time should still have some forests of each kind.
        let fills_labels = roles.has_unlabelled && settings.fairness == Fairness::Parity;
        let is_late =
            |target: ForestTarget| fills_labels && matches!(target, ForestTarget::Group(..));
        wanted.sort_by_key(|&(fold, target)| (is_late(target), fold));
        let (early, late) = wanted.split_at(wanted.partition_point(|own| !is_late(own.1)));

        let go_on = || go_on(wanted.len() * BOOST_PARAMS.trees);
        let mut growing = Growing {
            placement,
            backend: None,
            forests: wanted.len(),
            go_on: &go_on,
            folds: vec![Fold { of_class: Vec::new(), of_group: Vec::new() }; folds.into()],
            importances: vec![0.0; binning.width() + usize::from(reads_group)],
        };
        if let Some(column) = score {
            let counts = |fold| training.counts(column, binning.edges[column].len() + 1, fold);
            let rises = calibration::rises(&counts(None));
            for (fold, number) in growing.folds.iter_mut().zip(0..) {
                fold.of_class.push(calibration::forest(counts(Some(number)), rises, column));
            }
            growing.importances[column] = 1.0;
        }
        training.hiding(score, |training| growing.add(training, early))?;
        if fills_labels {
            let backend = match &mut growing.backend {
                Some(backend) => backend,
                empty => empty.insert(Backend::named(placement)?),
            };
            backend
                .retrying(|backend| training.fill_labels(&growing.folds, settings.seed, backend))?;
            training.hiding(score, |training| growing.add(training, late))?;
        }
        let Growing { backend, folds, mut importances, .. } = growing;
        let mut backend = backend.map_or_else(|| Backend::named(placement), Ok)?;
        let total = importances.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        importances.iter_mut().for_each(|gain| *gain /= total);
        let (attributes, classes) = (attributes.clone(), roles.classes);
        let guide = Self { binning, attributes, classes, reads_group, folds, importances };
        let classes = fills_labels.then(|| {
            let mut classes = vec![NO_LABEL; roles.group_of.len()];
            for (&row, &class) in rows.iter().zip(&training.classes) {
                classes[row as usize] = class;
            }
            classes
        });
        let probabilities = backend.retrying(|backend| {
            guide.of_training(all, &training.binned, training.folds.as_deref(), backend)
        })?;
        Ok(Fitted { guide: Arc::new(guide), probabilities, classes, backend })
    }
}

/// The forests so far.
struct Growing<'a> {
    placement: &'a Placement,
    /// The first forests choose it.
    backend: Option<Backend>,
    /// How many there will be.
    forests: usize,
    go_on: GoOn<'a>,
    folds: Vec<Fold>,
    importances: Vec<f64>,
}

impl Growing<'_> {
    /// Grows a forest for each of some folds and targets.
    fn add(&mut self, training: &GuideRows, wanted: &[(u8, ForestTarget)]) -> Result<()> {
        let binned = &training.binned;
        for wanted in wanted.chunks((MOST_HANDED / binned.rows).max(FOLDS.into())) {
            let (starts, tasks): (Vec<f32>, Vec<BoostTask>) =
                wanted.par_iter().map(|&(fold, target)| training.task(target, fold)).unzip();
            let backend = match &mut self.backend {
                Some(backend) => backend,
                empty => empty.insert(Backend::choose_for_trees(
                    self.placement,
                    binned,
                    &tasks,
                    self.forests,
                )?),
            };
            let growths = backend.boost_anywhere(binned, &tasks, self.go_on)?;
            for ((&(fold, target), start), growth) in wanted.iter().zip(starts).zip(growths) {
                let ((trees, gains), fold) = (growth.finish(), &mut self.folds[usize::from(fold)]);
                match target {
                    ForestTarget::Class(_) => {
                        crate::optim::add_scaled(&mut self.importances, 1.0, &gains);
                        fold.of_class.push(Forest { start, trees });
                    }
                    ForestTarget::Group(..) => fold.of_group.push(Forest { start, trees }),
                }
            }
        }
        Ok(())
    }
}

impl GuideRows {
    fn new(
        all: Rows<'_>,
        attributes: &Attributes,
        binning: &Binning,
        duplicates: &Duplicates,
        settings: &LfrSettings,
    ) -> Self {
        let Rows { source, roles, rows } = all;
        let class = |&row: &u32| roles.class(row).map_or(NO_LABEL, |class| class as u8);
        let classes: Vec<u8> = rows.iter().map(class).collect();
        let crossed = || rows.iter().map(|&row| usize::from(roles.group_of[row as usize]));
        let parts = |own: &Attribute| crossed().map(|group| own.of_crossed[group] as u8).collect();
        let groups = attributes.iter().map(parts).collect();
        let is_counts = duplicates.kind == Duplication::Counts;
        let weights = roles.weights.map(|_| {
            let all = || rows.iter().map(|&row| roles.weight(row));
            // Any other row is one observation, whatever it stands for.
            let unit = match is_counts {
                true => all().fold(1.0, |unit: f64, count| unit.max(count / f64::from(HEAVIEST))),
                false => all().sum::<f64>() / rows.len() as f64,
            };
            all().map(|weight| (weight / unit) as f32).collect()
        });
        // To hold out a whole count would tell the trees that there are no such people.
        let folds = (!is_counts).then(|| {
            let is_original = |at: &u32| duplicates.originals[*at as usize] == *at;
            let mut order: Vec<u32> = (0..rows.len() as u32).filter(is_original).collect();
            order.shuffle(&mut random::stream(settings.seed, Purpose::Folds, 0));
            let mut by_stratum = vec![Vec::new(); roles.strata()];
            order.iter().for_each(|&at| by_stratum[roles.stratum(rows[at as usize])].push(at));
            let mut folds = vec![0; rows.len()];
            for (&at, fold) in by_stratum.iter().flatten().zip((0..FOLDS).cycle()) {
                folds[at as usize] = fold;
            }
            // A duplicate in another fold would let the trees see a row that is held out.
            duplicates.originals.iter().map(|&original| folds[original as usize]).collect()
        });
        let (mut binned, reads_group) = (binning.apply_to(source, rows), settings.use_group);
        let given = classes.iter().map(|&class| if class == NO_LABEL { 0 } else { class });
        binned.columns.push(if reads_group {
            crossed().map(|group| group as u8).collect()
        } else {
            given.collect()
        });
        let mut leaves_for_groups = BOOST_PARAMS.leaves;
        if !is_counts && settings.constrained().is_some_and(|own| own.aims_at_new_rows()) {
            leaves_for_groups =
                (rows.len() / ROWS_TO_A_LEAF).clamp(FEWEST_LEAVES, BOOST_PARAMS.leaves);
        }
        Self { binned, reads_group, leaves_for_groups, classes, groups, weights, folds }
    }

    /// Runs `grow` on the rows without a column. Trees for the group that read the score would let a
    /// higher score lower a row's code.
    fn hiding<T>(&mut self, column: Option<usize>, grow: impl FnOnce(&Self) -> T) -> T {
        let Some(column) = column else { return grow(self) };
        let bins = std::mem::replace(&mut self.binned.columns[column], vec![0; self.binned.rows]);
        let grown = grow(self);
        self.binned.columns[column] = bins;
        grown
    }

    /// The labelled rows outside a fold, by their bin in a column.
    fn counts(&self, column: usize, bins: usize, held_out: Option<u8>) -> Counts {
        let mut counts = vec![[0.0; 2]; bins];
        for (at, (&bin, &class)) in
            self.binned.columns[column].iter().zip(&self.classes).enumerate()
        {
            let is_held_out = self.folds.as_ref().is_some_and(|folds| Some(folds[at]) == held_out);
            if class != NO_LABEL && !is_held_out {
                let weight = self.weights.as_ref().map_or(1.0, |weights| weights[at]);
                counts[usize::from(bin)][usize::from(class)] += f64::from(weight);
            }
        }
        counts
    }

    /// Draws each missing class by the forests of the fold that holds its row out.
    fn fill_labels(&mut self, by_fold: &[Fold], seed: u64, backend: &Backend) -> Result<()> {
        let mut filled = self.classes.clone();
        let mut random = random::stream(seed, Purpose::Draw, 1);
        for (forests, fold) in by_fold.iter().zip(0..) {
            let is_own = |at: usize| self.folds.as_ref().is_none_or(|folds| folds[at] == fold);
            let unlabelled = (0..self.classes.len()).filter(|&at| self.classes[at] == NO_LABEL);
            let lacking: Vec<usize> = unlabelled.filter(|&at| is_own(at)).collect();
            let binned = self.binned.select(&lacking);
            let probabilities = outcomes(&backend.walk(&forests.of_class, &binned)?, binned.rows);
            for (place, at) in lacking.into_iter().enumerate() {
                let mut left: f32 = random.random();
                let is_reached = |of_class: &Vec<f32>| {
                    left -= of_class[place];
                    left < 0.0
                };
                filled[at] = probabilities.iter().position(is_reached).unwrap_or(0) as u8;
            }
        }
        if !self.reads_group {
            self.binned.columns.pop();
            self.binned.columns.push(filled.clone());
        }
        self.classes = filled;
        Ok(())
    }

    /// A forest's first log-odds, and what it must learn from all rows but one fold's.
    fn task(&self, target: ForestTarget, fold: u8) -> (f32, BoostTask) {
        let (rows, all_columns) = (self.binned.rows, self.binned.columns.len());
        let (outcomes, wanted, columns, leaves) = match target {
            ForestTarget::Class(class) => (
                &self.classes,
                class,
                all_columns - usize::from(!self.reads_group),
                BOOST_PARAMS.leaves,
            ),
            ForestTarget::Group(attribute, group) => {
                (&self.groups[attribute], group, all_columns, self.leaves_for_groups)
            }
        };
        // Half an imagined row on each side keeps the log-odds finite.
        let (mut yes, mut no) = (0.5, 0.5);
        let of_row = |at: usize| {
            if self.classes[at] == NO_LABEL {
                return SignedWeight::default();
            }
            let label = usize::from(outcomes[at]) == wanted;
            let is_held_out = self.folds.as_ref().is_some_and(|folds| folds[at] == fold);
            let weight = self.weights.as_ref().map_or(1.0, |weights| weights[at]);
            yes += f64::from(weight) * f64::from(!is_held_out & label);
            no += f64::from(weight) * f64::from(!is_held_out & !label);
            SignedWeight::new(weight, label, is_held_out)
        };
        let weights = (0..rows).map(of_row).collect();
        let (start, params) = ((yes / no).ln() as f32, BoostParams { leaves, ..BOOST_PARAMS });
        (start, BoostTask::new(columns, params, weights, vec![start; rows]))
    }
}
