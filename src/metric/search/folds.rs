//! Cross-validation: rough fits that each leave out a fifth of the answers, their anchors or the
//! labelled rows.

use ndarray::ArrayView2;
use rayon::prelude::*;

use super::rough::{ROUNDING, RoughFit, Stopped};
use crate::backend::exact::{self, Measured, distance_unit};
use crate::backend::projection::Projection;
use crate::backend::{Backend, ComparisonBackend, Device};
use crate::data::Features;
use crate::diagnostic::Result;
use crate::metric::calibration::Calibration;
use crate::metric::evaluation::Evaluation;
use crate::metric::program::Program;
use crate::metric::solve::start;
use crate::metric::training_set::labels::KnnTest;
use crate::metric::training_set::units::SplitUnits;
use crate::metric::training_set::{MetricTrainingSet, SAMPLE};
use crate::optim::add_scaled;
use crate::problem::comparisons::{Comparisons, LossSums, Weighting};
use crate::provenance::fingerprint::mix;
use crate::run::Solver;

pub(crate) const FOLDS: usize = 5;
/// The multiply-adds of one pass over all folds. A larger problem uses fewer folds, and at least one.
const AFFORDABLE: f64 = 2e9;
/// Left-out rows whose neighbours are looked for.
const MOST_QUERIES: usize = 5000;

struct ValidationFold {
    training: Comparisons,
    /// What the cost is multiplied by, since a left-out row takes its neighbours' triplets with it.
    cost_factor: f64,
    /// The left-out answers, or for labels some random ones about the left-out rows.
    left_out: Comparisons,
    knn_test: Option<KnnTest>,
}

/// The distances of what a fold left out, and for labels whether each row's nearest has its label.
type Unseen = (Vec<Measured>, Vec<bool>);

pub(crate) struct Folds {
    folds: Vec<ValidationFold>,
    seed: u64,
}

/// How well some fits predict what they left out.
pub(crate) struct Validation {
    /// Of the answers, or of the labels by the nearest neighbour.
    pub accuracy: f64,
    /// The mean squared error of the calibrated probabilities. It is less noisy than the accuracy.
    pub brier: f64,
    /// Each left-out answer's or row's part of the Brier score, and of the error rate.
    pub errors: Vec<[f64; 2]>,
    pub folds: usize,
}

/// One program, fitted on each fold.
pub(crate) struct FoldModels {
    pub program: Program,
    pub parameters: Vec<Vec<f64>>,
    pub validation: Validation,
}

/// One form of metric on every fold. The data stay on the device as it is fitted at one cost after
/// another.
pub(crate) struct FoldSolvers<'a> {
    folds: &'a Folds,
    backend: &'a Backend,
    each: Vec<FoldSolver<'a>>,
    /// Whether one of the latest fits may be on its way to the zero metric. Scores ignore scale, and
    /// would not tell.
    pub have_collapsed: bool,
}

struct FoldSolver<'a> {
    fold: &'a ValidationFold,
    passes: Box<dyn ComparisonBackend + 'a>,
    /// Of the rows that the fold is tested on, unless the metric is diagonal.
    projection: Option<Projection<'a>>,
    fresh: Vec<f64>,
    parameters: Vec<f64>,
    /// The passes of all its fits.
    evaluations: usize,
}

impl Folds {
    /// As many folds as suit a problem like this one, or `None` if there is too little to split.
    pub fn new(set: &MetricTrainingSet<'_>, program: Program) -> Option<Self> {
        let all = &set.training;
        let seed = set.config.run.seed;
        let of_answers =
            SplitUnits::of(all, set.items.encoder().is_some() && set.classes.is_none());
        let mut units = match set.classes {
            Some(classes) => classes.training.clone(),
            None => Vec::from_iter(0..of_answers.count as u32),
        };
        let class = |unit: u32| set.classes.map(|classes| classes.of_row[unit as usize]);
        units.sort_by_cached_key(|&unit| (class(unit), scrambled(unit, seed)));
        let mut fold_of = vec![0; units.iter().max().map_or(0, |&last| last as usize + 1)];
        for (place, &unit) in units.iter().enumerate() {
            fold_of[unit as usize] = place % FOLDS;
        }
        let items =
            all.triplets.iter().flatten().max().map_or(0, |&last| last as usize).min(3 * all.len());
        let work = program.work(Solver::Lbfgs, all.len(), items, &set.source.shape());
        // More folds would tell nothing more, once they leave out `SAMPLE` observations between them.
        let enough = (FOLDS * SAMPLE).div_ceil(set.observations());
        let used = ((AFFORDABLE / work) as usize).min(enough).clamp(1, FOLDS);
        let of_fold = |fold: usize| {
            let is_out = |index: usize| match set.classes {
                Some(_) => all.triplets[index].iter().any(|&row| fold_of[row as usize] == fold),
                None => fold_of[of_answers.of_answer(all.number(index))] == fold,
            };
            let training = all.filter(|index| !is_out(index));
            let (left_out, knn_test, cost_factor) = match set.classes {
                None => (all.filter(is_out).thinned(SAMPLE / used), None, 1.0),
                Some(classes) => {
                    let (out, kept): (Vec<u32>, Vec<u32>) =
                        classes.training.iter().partition(|&&row| fold_of[row as usize] == fold);
                    let step = out.len().div_ceil(MOST_QUERIES).max(1);
                    let queries: Vec<u32> = out.into_iter().step_by(step).collect();
                    let left_out = classes.random_answers(&queries, &kept, SAMPLE / used, fold);
                    let rows = [&kept[..], &queries].concat();
                    let (features, of_rows) = (set.source.encode(&rows), classes.of(&rows));
                    let knn_test = KnnTest { features, classes: of_rows, training: kept.len() };
                    let share = kept.len() as f64 / classes.training.len() as f64;
                    (left_out, Some(knn_test), share * all.len() as f64 / training.len() as f64)
                }
            };
            (!training.is_empty() && !left_out.is_empty()).then(|| {
                let training = Comparisons::new(&*set.source, training);
                let left_out = Comparisons::new(&*set.source, left_out);
                ValidationFold { training, cost_factor, left_out, knn_test }
            })
        };
        let folds: Vec<_> = (0..used).into_par_iter().filter_map(of_fold).collect();
        (!folds.is_empty()).then_some(Self { folds, seed })
    }

    pub fn len(&self) -> usize {
        self.folds.len()
    }

    /// The first fold's training comparisons.
    pub fn first(&self) -> &Comparisons {
        &self.folds[0].training
    }

    pub fn validate_euclidean(&self, backend: &Backend) -> Result<Validation> {
        let found: Result<_> =
            backend.clock.side_by_side(&self.folds, |fold| fold.test(None, backend));
        Ok(self.validate(found?))
    }

    fn validate(&self, each: Vec<Unseen>) -> Validation {
        let (measured, has_right_label): (Vec<_>, Vec<_>) = each.into_iter().unzip();
        let (measured, has_right_label) = (measured.concat(), has_right_label.concat());
        let calibration = Calibration::rough(&measured);
        let (mut total, mut correct, mut errors) = (0.0, 0.0, Vec::new());
        for (index, answer) in measured.iter().enumerate() {
            let probability = calibration.of(answer);
            let is_right = match has_right_label.get(index) {
                Some(&is_right) => is_right,
                None if answer.similar.is_some() => probability > 0.5,
                None => answer.near < answer.far,
            };
            total += answer.weight;
            correct += answer.weight * f64::from(is_right);
            let squared_error = (1.0 - probability).powi(2);
            errors.push([answer.weight * squared_error, answer.weight * f64::from(!is_right)]);
        }
        let brier = errors.iter().map(|error| error[0]).sum::<f64>() / total;
        errors.iter_mut().flatten().for_each(|error| *error /= total);
        Validation { accuracy: correct / total, brier, errors, folds: self.len() }
    }

    /// Calibrates the `fitted` metric by how the folds' `models` did on what they left out.
    pub fn calibrate(&self, models: &FoldModels, fitted: Weighting<'_>) -> Calibration {
        let of_fold = |(fold, parameters): (&ValidationFold, &Vec<f64>)| {
            let unseen = fold.measure(Some(models.program.weighting(parameters)));
            (unseen, exact::distances(&fold.left_out, fitted, 0..fold.left_out.len()))
        };
        let (unseen, under_fitted): (Vec<_>, Vec<_>) =
            self.folds.par_iter().zip(&models.parameters).map(of_fold).unzip();
        Calibration::fit(&unseen.concat()).scaled(distance_unit(&under_fitted.concat()))
    }
}

impl ValidationFold {
    /// Without a `weighting`, under the Euclidean distance.
    fn test(&self, weighting: Option<Weighting<'_>>, backend: &Backend) -> Result<Unseen> {
        match &self.knn_test {
            Some(test) => test.run(weighting, &mut backend.clone(), || false).map(of_nearest),
            None => Ok((self.measure(weighting), Vec::new())),
        }
    }

    /// The rows that it is tested on.
    fn rows(&self) -> &Features {
        self.knn_test.as_ref().map_or(&self.left_out.items, |test| &test.features)
    }

    /// Tests on the points that a projection gives those rows.
    fn test_points(&self, points: &Features, backend: &Backend) -> Result<Unseen> {
        if let Some(test) = &self.knn_test {
            return test.among(points, &mut backend.clone(), || false).map(of_nearest);
        }
        let (data, ones) = (&self.left_out, vec![1.0; points.shape.dense]);
        Ok((
            in_mean_distances(exact::distances_between(data, points, &ones, 0..data.len())),
            Vec::new(),
        ))
    }

    fn measure(&self, weighting: Option<Weighting<'_>>) -> Vec<Measured> {
        let ones = vec![1.0; self.left_out.features()];
        let under =
            |by: Weighting<'_>| exact::distances(&self.left_out, by, 0..self.left_out.len());
        in_mean_distances(weighting.map_or_else(|| under(Weighting::Diagonal(&ones)), under))
    }
}

impl FoldModels {
    /// The parameters that have the lowest objective on `data`.
    pub fn best_on(&self, data: &Comparisons, backend: &Backend) -> Result<ArrayView2<'_, f64>> {
        let (program, mut best) = (self.program, (f64::INFINITY, &self.parameters[0]));
        if self.parameters.len() > 1 && !program.is_untouched() {
            let mut passes = backend.comparisons(data, program.workload(Solver::Lbfgs))?;
            let (mut sums, mut latest) = (LossSums::default(), Evaluation::default());
            for at in &self.parameters {
                latest.update(program, &mut *passes, at, ROUNDING, &mut sums)?;
                if latest.values.objective < best.0 {
                    best = (latest.values.objective, at);
                }
            }
        }
        Ok(program.matrix(best.1))
    }
}

/// The order in which answers are dealt to the folds. It is a plain formula (SplitMix64's), so that
/// another program can be compared on the same folds.
fn scrambled(unit: u32, seed: u64) -> u64 {
    mix(0, seed.wrapping_add(u64::from(unit).wrapping_mul(0x9e37_79b9_7f4a_7c15)))
}

fn of_nearest(found: Vec<(Measured, bool)>) -> Unseen {
    let (measured, has_right_label) = found.into_iter().unzip();
    (in_mean_distances(measured), has_right_label)
}

/// Fits differ in their overall scale, which says nothing.
fn in_mean_distances(mut measured: Vec<Measured>) -> Vec<Measured> {
    let unit = distance_unit(&measured);
    measured.iter_mut().for_each(|own| (own.near, own.far) = (own.near / unit, own.far / unit));
    measured
}

impl<'a> FoldSolvers<'a> {
    pub fn new(folds: &'a Folds, program: Program, backend: &'a Backend) -> Result<Self> {
        let workload = program.workload(Solver::Lbfgs);
        let mut each = Vec::new();
        for fold in &folds.folds {
            fold.training.check_cells(program.rank)?;
            let mut passes = backend.comparisons(&fold.training, workload)?;
            passes.reset(0.5)?;
            let fresh = start::first(&fold.training, program, None, folds.seed);
            let parameters = fresh.clone();
            let projection = (!program.is_diagonal())
                .then(|| backend.projection(fold.rows(), program.rank))
                .transpose()?;
            each.push(FoldSolver { fold, passes, projection, fresh, parameters, evaluations: 0 });
        }
        Ok(Self { folds, backend, each, have_collapsed: false })
    }

    /// Fits each fold at this program's cost, from where the last cost left it.
    pub fn fit(&mut self, program: Program, stopped: Stopped<'_>) -> Result<FoldModels> {
        let backend = self.backend;
        let fit = |own: &mut FoldSolver<'_>| {
            Ok((own.fit(program, stopped)?, own.test(program, backend)?))
        };
        let found: Result<(Vec<bool>, Vec<_>)> = match backend.info().backend {
            Device::Gpu => self.each.iter_mut().map(fit).collect(),
            _ => backend.clock.side_by_side(&mut self.each, fit),
        };
        let (collapsed, unseen) = found?;
        self.have_collapsed = collapsed.contains(&true);
        let parameters = Vec::from_iter(self.each.iter().map(|own| own.parameters.clone()));
        let validation = self.folds.validate(unseen);
        Ok(FoldModels { program, parameters, validation })
    }

    /// The multiply-adds of all its fits so far.
    pub fn work(&self, program: Program) -> f64 {
        let of_fold = |own: &FoldSolver<'_>| {
            let Comparisons { triplets, items, .. } = &own.fold.training;
            own.evaluations as f64
                * program.work(Solver::Lbfgs, triplets.len(), items.rows, &items.shape)
        };
        self.each.iter().map(of_fold).sum()
    }

    pub fn restart_at(&mut self, models: &FoldModels) {
        for (own, at) in self.each.iter_mut().zip(&models.parameters) {
            own.parameters.clone_from(at);
        }
    }
}

impl FoldSolver<'_> {
    fn test(&mut self, program: Program, backend: &Backend) -> Result<Unseen> {
        match &mut self.projection {
            Some(project) => {
                self.fold.test_points(&project(program.matrix(&self.parameters))?, backend)
            }
            None => self.fold.test(Some(program.weighting(&self.parameters)), backend),
        }
    }

    /// Returns whether it did hardly better than the zero metric.
    fn fit(&mut self, program: Program, stopped: Stopped<'_>) -> Result<bool> {
        let program = Program { cost: program.cost * self.fold.cost_factor, ..program };
        let Self { parameters, fresh, .. } = self;
        // A dimension that a lower cost closed has no gradient, and could never open again.
        if !program.is_diagonal() && program.prior.is_none() && parameters != fresh {
            add_scaled(&mut parameters[..program.len()], 0.1, fresh);
        }
        let weight = self.fold.training.total_weight();
        let fit = RoughFit::run(program, &mut *self.passes, weight, parameters, stopped)?;
        self.evaluations += fit.passes;
        Ok(fit.is_no_better_than(program.cost * program.loss_at_zero() * weight))
    }
}
