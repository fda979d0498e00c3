//! Cross-validation: rough fits that each leave out a fifth of the answers, their anchors or the
//! labelled rows.

use rand::RngExt;
use rayon::prelude::*;

use super::calibration::Calibration;
use super::evidence::{Evidence, SAMPLE};
use super::labels::{Classes, Quiz};
use super::program::Program;
use super::units::Units;
use super::{solve, start};
use crate::backend::exact::{self, Measured, distance_unit};
use crate::backend::{Backend, ComparisonBackend, Device};
use crate::data::Answers;
use crate::diagnostic::Result;
use crate::optim::{Outcome, add_scaled};
use crate::problem::comparisons::{Comparisons, LossSums, Weighting};
use crate::run::Solver;
use crate::run::random::{self, Purpose};

pub(super) const FOLDS: usize = 5;
/// The multiply-adds of one pass over all folds. A larger problem uses fewer folds, and at least one.
const AFFORDABLE: f64 = 2e9;
/// Left-out rows whose neighbours are looked for.
const MOST_ASKED: usize = 5000;
/// The width over which a rough fit rounds the hinge.
const ROUNDING: f64 = 0.5;
/// A rough fit ends once so many steps lower the objective by less than this share.
const SETTLED: (usize, f64) = (4, 2e-3);
const MOST_PASSES: usize = 150;

struct Fold {
    training: Comparisons,
    /// What the cost is multiplied by, since a left-out row takes its neighbours' triplets with it.
    dearer: f64,
    /// The left-out answers, or for labels some random ones about the left-out rows.
    probes: Comparisons,
    quiz: Option<Quiz>,
}

pub(super) struct Folds {
    folds: Vec<Fold>,
    seed: u64,
}

/// How well some fits predict what they left out.
#[derive(Clone, Copy, Debug)]
pub(super) struct Validation {
    /// Of the answers, or of the labels by the nearest neighbour.
    pub accuracy: f64,
    /// The mean squared error of the calibrated probabilities. It is less noisy than the accuracy.
    pub brier: f64,
    /// The answers or rows that were left out.
    pub count: usize,
}

/// One form of metric on every fold. The data stay on the device as it is fitted at one cost after
/// another.
pub(super) struct Fits<'a> {
    folds: &'a Folds,
    backend: Backend,
    each: Vec<FoldFit<'a>>,
}

struct FoldFit<'a> {
    passes: Box<dyn ComparisonBackend + 'a>,
    fresh: Vec<f64>,
    parameters: Vec<f64>,
    /// The least objective at the latest cost, over that of the zero metric.
    left: f64,
    /// The passes of all its fits.
    evaluations: usize,
}

impl Folds {
    /// As many folds as suit a problem like this one, or `None` if there is too little to split.
    pub fn new(evidence: &Evidence<'_>, program: Program, seed: u64) -> Option<Self> {
        let all = &evidence.training;
        let of_answers = Units::of(all, evidence.has_features() && evidence.classes.is_none());
        let mut units = evidence
            .classes
            .map_or(Vec::from_iter(0..of_answers.count as u32), |c| c.training.clone());
        let class = |unit: u32| evidence.classes.map(|classes| classes.of_row[unit as usize]);
        units.sort_by_cached_key(|&unit| (class(unit), scrambled(unit, seed)));
        let mut fold_of = vec![0; units.iter().max().map_or(0, |&last| last as usize + 1)];
        units
            .iter()
            .zip((0..FOLDS).cycle())
            .for_each(|(&unit, fold)| fold_of[unit as usize] = fold);
        let items =
            all.triplets.iter().flatten().max().map_or(0, |&last| last as usize).min(3 * all.len());
        let work =
            solve::work(all.len(), (items, &evidence.source.shape()), program, Solver::Lbfgs);
        // Folds beyond those that leave out a whole sample would tell nothing more.
        let enough = (FOLDS * SAMPLE).div_ceil(evidence.observations());
        let used = ((AFFORDABLE / work) as usize).min(enough).clamp(1, FOLDS);
        let fold = |fold: usize| {
            let is_out = |index: usize| match evidence.classes {
                Some(_) => all.triplets[index].iter().any(|&row| fold_of[row as usize] == fold),
                None => fold_of[of_answers.of_answer(all.number(index))] == fold,
            };
            let training = all.filter(|index| !is_out(index));
            let (probes, quiz, dearer) = match evidence.classes {
                None => (all.filter(is_out).thinned(SAMPLE / used), None, 1.0),
                Some(classes) => {
                    let (mut asked, kept): (Vec<u32>, Vec<u32>) =
                        classes.training.iter().partition(|&&row| fold_of[row as usize] == fold);
                    let share = kept.len() as f64 / classes.training.len() as f64;
                    asked = asked
                        .iter()
                        .copied()
                        .step_by(asked.len().div_ceil(MOST_ASKED).max(1))
                        .collect();
                    let probes =
                        random_answers(classes, (&asked, &kept), SAMPLE / used, (seed, fold));
                    let dearer = share * all.len() as f64 / training.len() as f64;
                    (probes, Some(evidence.quiz(classes, &kept, &asked)), dearer)
                }
            };
            (!training.is_empty() && !probes.is_empty()).then(|| {
                let [training, probes] =
                    [training, probes].map(|part| Comparisons::new(&*evidence.source, part));
                Fold { training, dearer, probes, quiz }
            })
        };
        let folds: Vec<Fold> = (0..used).filter_map(fold).collect();
        (!folds.is_empty()).then_some(Self { folds, seed })
    }

    pub fn len(&self) -> usize {
        self.folds.len()
    }

    /// The first fold's training comparisons.
    pub fn first(&self) -> &Comparisons {
        &self.folds[0].training
    }

    pub fn fits(&self, program: Program, backend: &Backend) -> Result<Fits<'_>> {
        let each = self.folds.iter().map(|fold| {
            fold.training.check_cells(program.rank)?;
            let mut passes =
                backend.comparisons(&fold.training, program.workload(Solver::Lbfgs))?;
            passes.reset(0.5)?;
            let fresh = start::first(&fold.training, program, None, self.seed);
            Ok(FoldFit { passes, parameters: fresh.clone(), fresh, left: 0.0, evaluations: 0 })
        });
        Ok(Fits { folds: self, backend: backend.clone(), each: each.collect::<Result<_>>()? })
    }

    /// Scores a distance for each fold. `None` is the Euclidean one.
    pub fn validate(
        &self,
        each: &[Option<Weighting<'_>>],
        backend: &Backend,
    ) -> Result<Validation> {
        self.errors(each, backend).map(|(validation, _)| validation)
    }

    /// The same, with each left-out answer's part of the Brier score, and of the share that is wrong.
    pub fn errors(
        &self,
        each: &[Option<Weighting<'_>>],
        backend: &Backend,
    ) -> Result<(Validation, Vec<[f64; 2]>)> {
        let of_fold = |(fold, &weighting): (&Fold, &Option<Weighting<'_>>)| {
            let Some(quiz) = &fold.quiz else { return Ok((fold.probe(weighting), None)) };
            let (measured, right): (Vec<_>, Vec<_>) =
                quiz.sit(weighting, &mut backend.clone(), || false)?.into_iter().unzip();
            Ok((in_mean_distances(measured), Some(right)))
        };
        let found: Vec<_> = self.folds.par_iter().zip(each).map(of_fold).collect::<Result<_>>()?;
        let measured: Vec<Measured> =
            found.iter().flat_map(|(measured, _)| measured).copied().collect();
        let mut right = found.iter().flat_map(|(_, right)| right).flatten();
        let calibration = Calibration::rough(&measured);
        let (mut total, mut correct, mut errors) = (0.0, 0.0, Vec::new());
        for answer in &measured {
            let chance = calibration.of(answer);
            let by_distance =
                if answer.similar.is_some() { chance > 0.5 } else { answer.near < answer.far };
            total += answer.weight;
            let is_right = right.next().copied().unwrap_or(by_distance);
            correct += answer.weight * f64::from(is_right);
            errors.push([(1.0 - chance).powi(2), f64::from(!is_right)].map(|x| answer.weight * x));
        }
        let brier = errors.iter().map(|error| error[0]).sum::<f64>() / total;
        errors.iter_mut().flatten().for_each(|error| *error /= total);
        Ok((Validation { accuracy: correct / total, brier, count: measured.len() }, errors))
    }

    /// Calibrates the `fitted` metric by how those of the folds did on what they left out.
    pub fn calibrate(
        &self,
        program: Program,
        each: &[Vec<f64>],
        fitted: Weighting<'_>,
    ) -> Calibration {
        let folds = self.folds.iter().zip(each);
        let left_out = folds.flat_map(|(fold, own)| fold.probe(Some(program.weighting(own))));
        let all = |fold: &Fold| exact::distances(&fold.probes, fitted, 0..fold.probes.len());
        let unit = distance_unit(&Vec::from_iter(self.folds.iter().flat_map(all)));
        Calibration::fit(&Vec::from_iter(left_out)).scaled(unit)
    }
}

impl Fold {
    fn probe(&self, weighting: Option<Weighting<'_>>) -> Vec<Measured> {
        let plain = vec![1.0; self.probes.features()];
        let under = |by: Weighting<'_>| exact::distances(&self.probes, by, 0..self.probes.len());
        in_mean_distances(weighting.map_or_else(|| under(Weighting::Diagonal(&plain)), under))
    }
}

/// The order in which answers are dealt to the folds. It is a plain formula (SplitMix64's), so that
/// another program can be compared on the same folds.
fn scrambled(unit: u32, seed: u64) -> u64 {
    let mut key = seed.wrapping_add((u64::from(unit) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    for (shift, factor) in [(30, 0xbf58_476d_1ce4_e5b9), (27, 0x94d0_49bb_1331_11eb)] {
        key = (key ^ key >> shift).wrapping_mul(factor);
    }
    key ^ key >> 31
}

/// Fits differ in their overall scale, which says nothing.
fn in_mean_distances(mut measured: Vec<Measured>) -> Vec<Measured> {
    let unit = distance_unit(&measured);
    measured.iter_mut().for_each(|own| (own.near, own.far) = (own.near / unit, own.far / unit));
    measured
}

/// About `count` triplets and pairs that labels answer, each of one of `anchors` with random
/// `others`. Mined triplets would not do for a calibration: they are chosen to be hard.
pub(super) fn random_answers(
    classes: &Classes,
    (anchors, others): (&[u32], &[u32]),
    count: usize,
    (seed, stream): (u64, usize),
) -> Answers {
    let (mut random, mut answers) =
        (random::stream(seed, Purpose::Validation, stream), Answers::default());
    let class = |row: u32| classes.of_row[row as usize];
    let mut sorted = others.to_vec();
    sorted.sort_by_key(|&row| class(row));
    let anchors = anchors.iter().cycle().step_by(anchors.len().div_ceil(count / 2).max(1));
    for &a in anchors.take((count / 2).min(10 * others.len())) {
        let own = sorted.partition_point(|&row| class(row) < class(a))
            ..sorted.partition_point(|&row| class(row) <= class(a));
        let mut pick = |places: std::ops::Range<usize>| {
            random.random_range(places.start as u64..places.end as u64) as usize
        };
        let any = sorted[pick(0..sorted.len())];
        if any != a {
            let sides =
                if class(any) == class(a) { [[a, any], [a, a]] } else { [[a, a], [a, any]] };
            answers.push(sides, 1.0, true);
        }
        if !own.is_empty() && own.len() < sorted.len() {
            let (near, far) = (sorted[pick(own.clone())], pick(own.end..own.start + sorted.len()));
            if near != a {
                answers.push([[a, near], [a, sorted[far % sorted.len()]]], 1.0, true);
            }
        }
    }
    answers
}

impl Fits<'_> {
    /// Fits each fold at this program's cost, from where the last cost left it.
    pub fn fit(
        &mut self,
        program: Program,
        stopped: &(dyn Fn() -> bool + Sync),
    ) -> Result<Validation> {
        let fit = |(own, fold): (&mut FoldFit<'_>, &Fold)| {
            let program = Program { cost: program.cost * fold.dearer, ..program };
            let at_zero = program.cost * program.loss_at_zero() * fold.training.total_weight();
            own.fit(program, stopped).map(|objective| own.left = objective / at_zero)
        };
        match self.backend.info().backend {
            Device::Gpu => self.each.iter_mut().zip(&self.folds.folds).try_for_each(fit)?,
            _ => self.each.par_iter_mut().zip(&self.folds.folds).try_for_each(fit)?,
        }
        let each = self.each.iter().map(|own| Some(program.weighting(&own.parameters)));
        self.folds.validate(&Vec::from_iter(each), &self.backend)
    }

    /// Whether a fit may be on its way to the zero metric. Scores ignore scale, and would not tell.
    pub fn have_collapsed(&self) -> bool {
        self.each.iter().any(|own| own.left > 1.0 - SETTLED.1)
    }

    /// The multiply-adds of all its fits so far.
    pub fn work(&self, program: Program) -> f64 {
        let of_fold = |(own, Fold { training, .. }): (&FoldFit<'_>, &Fold)| {
            let items = (training.items.rows, &training.items.shape);
            own.evaluations as f64 * solve::work(training.len(), items, program, Solver::Lbfgs)
        };
        self.each.iter().zip(&self.folds.folds).map(of_fold).sum()
    }

    pub fn parameters(&self) -> Vec<Vec<f64>> {
        self.each.iter().map(|own| own.parameters.clone()).collect()
    }

    pub fn restart_at(&mut self, each: Vec<Vec<f64>>) {
        self.each.iter_mut().zip(each).for_each(|(own, parameters)| own.parameters = parameters);
    }
}

impl FoldFit<'_> {
    /// Returns the least objective that it met.
    fn fit(&mut self, program: Program, stopped: &dyn Fn() -> bool) -> Result<f64> {
        let mut start = std::mem::take(&mut self.parameters);
        // A dimension that a lower cost closed has no gradient, and could never open again.
        if !program.is_diagonal() && program.prior.is_none() && start != self.fresh {
            add_scaled(&mut start[..program.len()], 0.1, &self.fresh);
        }
        let mut optimizer = Solver::Lbfgs.optimizer(program.state(start), 10);
        let (mut sums, mut gradient, mut values) = (LossSums::default(), Vec::new(), Vec::new());
        let mut least = f64::INFINITY;
        for _ in (0..MOST_PASSES).take_while(|_| !stopped()) {
            let at = (&optimizer.state().trial[..], ROUNDING);
            let value = program.evaluate(&mut *self.passes, at, &mut sums, &mut gradient)?;
            (least, self.evaluations) = (least.min(value.1), self.evaluations + 1);
            // The rounded hinge has an offset, so progress is set against the objective.
            let is_settled = |then: &f64| then - value.0 < SETTLED.1 * value.1;
            match optimizer.tell(value.0, &gradient) {
                Outcome::Stalled => break,
                Outcome::Searching => {}
                _ if values.iter().nth_back(SETTLED.0 - 1).is_some_and(is_settled) => break,
                _ => values.push(value.0),
            }
        }
        self.parameters = optimizer.state().point.clone();
        Ok(least)
    }
}
