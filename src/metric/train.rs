//! Solves the chosen program on all the training comparisons, and calibrates the result.

use super::calibration::Calibration;
use super::config::MetricConfig;
use super::model::MetricModel;
use super::program::Program;
use super::search::climb::{ChosenSettings, MetricTrial};
use super::search::folds::{FoldModels, FoldSolvers, Folds, Validation};
use super::solve::monitor::Solution;
use super::solve::problem::MetricProblem;
use super::solve::spectrum;
use super::training_set::{MetricTrainingSet, SAMPLE};
use crate::backend::{Backend, DeviceInfo, exact};
use crate::diagnostic::{Notices, Result, bail};
use crate::problem::comparisons::{Comparisons, Weighting};
use crate::run::curve::thinned;
use crate::run::{CheckpointClock, Solver, StopReason};

/// With so many answers or rows for each parameter, a fit does hardly better on its own than on new
/// ones, and needs no cross-validation.
const PLENTY: usize = 50;

/// A finished model, and what its report is made from.
pub(super) struct TrainedMetric<'a> {
    pub config: &'a MetricConfig<'a>,
    pub model: MetricModel,
    pub program: Program,
    pub solver: Solver,
    pub solution: Solution,
    pub device: DeviceInfo,
    pub training: Comparisons,
    /// The number of answers that those comparisons come from.
    pub answers: usize,
    pub test: Option<Comparisons>,
    pub validation: Option<Validation>,
    /// For labels, how the Euclidean distance does on the same folds.
    pub euclidean_validation: Option<Validation>,
    pub trials: Vec<MetricTrial>,
    pub mining_seconds: Option<f64>,
}

pub(super) fn train<'a>(
    set: MetricTrainingSet<'a>,
    chosen: ChosenSettings,
    notices: &mut Notices,
) -> Result<TrainedMetric<'a>> {
    let config = set.config;
    let ChosenSettings { program, validated, trials, .. } = chosen;
    let for_calibration = match validated {
        Some((folds, models)) => CalibrationData::Folds(folds, Some(models)),
        None => CalibrationData::new(&set, program),
    };
    let (unfitted, answers) = (unfitted_model(&set, program), set.training.count());
    let solver = config.solver(program.form(), program.has_pairs)?;
    let training = Comparisons::new(&*set.source, set.training);
    training.check_cells(program.rank)?;
    let checkpoint = |parameters: &[f64], curve: &[f64]| {
        let parameters = match program.matrix(parameters) {
            weights if program.is_diagonal() => weights.to_owned(),
            g => spectrum::principal_axes(g),
        };
        MetricModel { parameters, loss_curve: thinned(curve), ..unfitted.clone() }
    };

    let MetricConfig { run, started, .. } = *config;
    let problem = MetricProblem { data: &training, program, solver, run, started };
    let mut backend = problem.choose_backend()?;
    // The best of the folds' fits is a start that has already found its way round local minima.
    let start = match &for_calibration {
        CalibrationData::Folds(_, Some(models)) => {
            Some(backend.retrying(|backend| models.best_on(&training, backend))?)
        }
        _ => config.init().map(|init| init.parameters.view()),
    };
    let mut clock = CheckpointClock::new(config.checkpoint);
    let solution = problem.solve(start, &mut backend, &mut |best, curve, urgent| {
        clock.offer(urgent, || checkpoint(best, curve))
    })?;
    if solution.stop == StopReason::MaxTime && solution.parameters.iter().all(|&x| x == 0.0) {
        bail!(Missed, "the time ran out while the metric was still zero, so there is no model; "
            "raise " [max_time]);
    }

    let last = checkpoint(&solution.parameters, &solution.curve);
    let (calibration, validated) =
        for_calibration.fit(config, program, last.weighting(), &mut backend)?;
    let euclidean_validation = match &validated {
        Some((folds, _)) if set.classes.is_some() => Some(folds.validate_euclidean(&backend)?),
        _ => None,
    };
    notices.merge(backend.notices.clone());
    let (duality_gap, stop_reason) = (solution.gap, solution.stop);
    Ok(TrainedMetric {
        config,
        model: MetricModel { calibration, duality_gap, stop_reason, ..last },
        program,
        solver,
        solution,
        device: backend.info(),
        training,
        answers,
        test: (!set.test.is_empty()).then(|| Comparisons::new(&*set.source, set.test)),
        validation: validated.map(|(_, validation)| validation),
        euclidean_validation,
        trials,
        mining_seconds: set.mining_time.map(|time| time.as_secs_f64()),
    })
}

/// All that is known of the model before the solver starts.
fn unfitted_model(set: &MetricTrainingSet<'_>, program: Program) -> MetricModel {
    let naming = set.config.answers.first().map(|answers| &answers.options);
    MetricModel {
        kind: program.kind,
        cost: program.cost,
        loss: program.loss,
        prior: program.form().prior,
        items: set.items.clone(),
        id: naming.and_then(|options| options.id.clone()),
        index_base: naming.and_then(|options| options.index_base).unwrap_or(0),
        labels: set.config.labels.cloned(),
        parameters: Default::default(),
        calibration: Calibration::default(),
        duality_gap: None,
        stop_reason: StopReason::Interrupted,
        loss_curve: Vec::new(),
        provenance: set.provenance(),
        file: Default::default(),
    }
}

/// The answers that a model's probabilities are fitted to.
enum CalibrationData {
    /// A sample of the training answers, if there are plenty.
    Training(Comparisons),
    /// What folds leave out, with their models if a search has fitted those.
    Folds(Folds, Option<FoldModels>),
    TooFew,
}

impl CalibrationData {
    fn new(set: &MetricTrainingSet<'_>, program: Program) -> Self {
        if set.observations() < PLENTY * program.degrees_of_freedom() {
            return Folds::new(set, program).map_or(Self::TooFew, |own| Self::Folds(own, None));
        }
        let sample = match set.classes {
            Some(all) => all.random_answers(&all.training, &all.training, SAMPLE, 0),
            None => set.training.thinned(SAMPLE),
        };
        Self::Training(Comparisons::new(&*set.source, sample))
    }

    /// The calibration of the `fitted` metric, and any folds behind it. There is none if the folds
    /// still need fitting and the time has run out.
    fn fit(
        self,
        config: &MetricConfig<'_>,
        program: Program,
        fitted: Weighting<'_>,
        backend: &mut Backend,
    ) -> Result<(Calibration, Option<(Folds, Validation)>)> {
        let stopped = || config.must_stop(1.0);
        let (folds, models) = match self {
            Self::Training(sample) => {
                let distances = exact::distances(&sample, fitted, 0..sample.len());
                return Ok((Calibration::fit(&distances), None));
            }
            Self::Folds(folds, Some(models)) => (folds, models),
            Self::Folds(folds, None) if !stopped() => {
                let models = backend.retrying(|backend| {
                    FoldSolvers::new(&folds, program, backend)?.fit(program, &stopped)
                })?;
                if stopped() {
                    return Ok((Calibration::default(), None));
                }
                (folds, models)
            }
            _ => return Ok((Calibration::default(), None)),
        };
        Ok((folds.calibrate(&models, fitted), Some((folds, models.validation))))
    }
}
