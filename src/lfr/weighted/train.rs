//! Steps a batch of models through the schedule in lock-step, over one copy of the data.

use ndarray::Array2;
use rayon::prelude::*;

use super::schedule::{Position, Schedule};
use crate::backend::Backend;
use crate::diagnostic::{Result, bail};
use crate::lfr::model::rate;
use crate::lfr::objective::terms::class_probabilities;
use crate::lfr::objective::{Evaluation, Objective};
use crate::lfr::training_set::all_rows::FeatureSet;
use crate::lfr::training_set::meter::BoxedPasses;
use crate::lfr::{LfrConfig, LfrModel, LfrParameters, LfrSettings, Terms, TrainingSet};
use crate::optim::{Optimizer, Outcome, State};
use crate::problem::lfr::{LfrData, Packing, Query, SCORE_MARGIN};
use crate::run::{Budget, RunOptions, Solver, StopReason, curve};

const LBFGS_MEMORY: usize = 10;
/// Iterations after which a threshold that follows a positive rate is set anew.
const BETWEEN_THRESHOLDS: usize = 40;

/// One model on its way through the schedule.
pub(crate) struct Trainee {
    pub settings: LfrSettings,
    pub packing: Packing,
    optimizer: Box<dyn Optimizer>,
    pub position: Position,
    /// At the last accepted point; `None` before the first evaluation.
    pub terms: Option<Terms>,
    pub iterations: usize,
    pub evaluations: usize,
    /// The exact objective at the start and after each iteration.
    pub curve: Vec<f64>,
    /// `None` while there is more to do.
    pub stop: Option<StopReason>,
    hurried: bool,
    /// The iteration from which the threshold is due to be set.
    threshold_due: usize,
}

impl Trainee {
    pub fn new(data: &LfrData<'_>, solver: Solver, settings: LfrSettings, from: &LfrModel) -> Self {
        let packing = settings.packing(data);
        let mut lower = vec![f64::NEG_INFINITY; packing.len()];
        let mut upper = vec![f64::INFINITY; packing.len()];
        let (least, most) = match packing.classes {
            None => (SCORE_MARGIN, 1.0 - SCORE_MARGIN),
            Some(_) => (SCORE_MARGIN.ln() / 2.0, -SCORE_MARGIN.ln() / 2.0),
        };
        lower[packing.scores()].fill(least);
        upper[packing.scores()].fill(most);
        lower[packing.alphas()].fill(0.0);
        let state = State::new(from.point(), lower, upper);
        Self {
            settings,
            packing,
            optimizer: solver.optimizer(state, LBFGS_MEMORY),
            position: from.history.resume.unwrap_or_default(),
            terms: None,
            iterations: 0,
            evaluations: 0,
            curve: Vec::new(),
            stop: None,
            hurried: false,
            threshold_due: 0,
        }
    }

    pub fn point(&self) -> &[f64] {
        &self.optimizer.state().point
    }

    /// The exact objective at the last accepted point.
    pub fn objective(&self) -> f64 {
        self.terms.map_or(f64::INFINITY, |terms| self.settings.weighted().objective(terms))
    }

    /// The model at the last accepted point. Any positive rate is that of the sample.
    pub fn model(&self, set: &TrainingSet<'_>) -> LfrModel {
        let (packing, point) = (self.packing, self.point());
        let (k, features, sets) = (packing.prototypes, packing.features, packing.alpha_rows.max(1));
        let scores = &point[packing.scores()];
        let scores = match packing.classes {
            None => scores.to_vec(),
            Some(classes) => scores.chunks(classes).flat_map(class_probabilities).collect(),
        };
        let parameters = LfrParameters::new(
            Array2::from_shape_fn((k, features), |(k, d)| point[k * features + d]),
            Array2::from_shape_vec((k, scores.len() / k), scores).expect("a row per prototype"),
            Array2::from_shape_fn((sets, features), |(set, d)| packing.alpha(point, set, d)),
            set.data.mean.clone(),
        );
        let mut model = set.model(self.settings, parameters);
        let history = &mut model.history;
        history.stop_reason = self.stop.unwrap_or(StopReason::Interrupted);
        history.resume = (history.stop_reason == StopReason::Interrupted).then_some(self.position);
        history.loss_curve = curve::thinned(&self.curve);
        if let Some(rate) = model.settings.positive_rate {
            let found = rate::threshold_among(set.scorer(&model).scored(set.sample), rate);
            model.settings.threshold = found.unwrap_or(model.settings.threshold);
        }
        model
    }

    /// Keeps the threshold at which decisions are evened out where the positive rate puts it.
    fn follow_rate(&mut self, objective: &mut Objective<'_>, query: &mut Query) -> Result<()> {
        let is_due =
            self.settings.weighted().decision_weight > 0.0 && self.iterations >= self.threshold_due;
        if let Some(rate) = self.settings.positive_rate.filter(|_| is_due) {
            query.point.copy_from_slice(self.point());
            self.settings.threshold = rate::threshold_on(objective.rows.as_mut(), query, rate)?;
            // The scores move fastest at first.
            self.threshold_due = self.iterations + self.iterations.clamp(5, BETWEEN_THRESHOLDS);
            self.optimizer.restart();
        }
        Ok(())
    }

    fn tell(
        &mut self,
        query: &Query,
        evaluation: &Evaluation,
        schedule: &Schedule,
        run: &RunOptions,
    ) -> Result<()> {
        self.evaluations += 1;
        let outcome = self.optimizer.tell(evaluation.value(), &query.gradient);
        let is_finite =
            || query.gradient.iter().chain([&evaluation.value()]).all(|x| x.is_finite());
        if outcome == Outcome::Started && !is_finite() {
            bail!(Data, "the objective overflows at the starting point: the features are too "
                "large, or the weights too far apart; use " [scale = "standard"]
                ", and check any " [weight]);
        }
        let moved = matches!(outcome, Outcome::Started | Outcome::Accepted);
        if moved {
            self.terms = Some(evaluation.exact);
        }
        if outcome == Outcome::Accepted || self.curve.is_empty() {
            self.curve.push(self.objective());
        }
        if outcome == Outcome::Accepted {
            self.iterations += 1;
            self.position.iterations += 1;
        }
        let converged =
            moved && run.tol.is_some_and(|tol| self.optimizer.state().stationarity() <= tol);
        let mut ended = match outcome {
            _ if converged => Some(StopReason::Converged),
            Outcome::Stalled => Some(StopReason::Stalled),
            _ => self.limit_reached(schedule),
        };
        while let Some(reason) = ended {
            if self.position.stage + 1 == Schedule::STAGES {
                self.stop = Some(match reason {
                    StopReason::Converged => reason,
                    _ if self.hurried => StopReason::MaxTime,
                    _ if run.max_iter.is_none() => StopReason::Completed,
                    _ => reason,
                });
                break;
            }
            self.position = Position { stage: self.position.stage + 1, iterations: 0 };
            self.optimizer.restart();
            ended = self.limit_reached(schedule);
        }
        Ok(())
    }

    /// Goes on from the end of its samples' schedule, unless it was interrupted.
    fn take_up_all_rows(&mut self, end: Position) {
        if self.stop.take_if(|stop| *stop != StopReason::Interrupted).is_some() {
            self.position.iterations = self.position.iterations.max(end.iterations);
            // Each new threshold would take a dozen passes.
            self.threshold_due = usize::MAX;
            self.optimizer.restart();
        }
    }

    fn limit_reached(&mut self, schedule: &Schedule) -> Option<StopReason> {
        if schedule.is_used_up(self.position) {
            return Some(StopReason::MaxIter);
        }
        let overdue = schedule.is_overdue(self.position.stage);
        self.hurried |= overdue;
        overdue.then_some(StopReason::MaxTime)
    }
}

/// Trainees that step together.
pub(crate) struct Batch<'a, 'b> {
    pub set: &'a TrainingSet<'a>,
    pub config: &'b LfrConfig,
    pub backend: &'b mut Backend,
    pub trainees: &'b mut [Trainee],
    pub budget: Budget,
    /// Sees the trainees after each step, and with `true` before an error ends the fit.
    pub watch: &'b mut dyn FnMut(&[Trainee], bool),
}

impl<'a> Batch<'a, '_> {
    /// Runs until every trainee has stopped. `loaded` keeps a small table on the backend for the next
    /// batch.
    pub fn train(mut self, loaded: &mut Option<Objective<'a>>) -> Result<()> {
        let (set @ TrainingSet { data, meter, .. }, last) = (self.set, Schedule::STAGES - 1);
        let first =
            self.config.init.as_ref().and_then(|init| init.history.resume).unwrap_or_default();
        let schedule = &Schedule::new(self.config.run.max_iter, self.budget.time, first);
        let Some(nested) = set.nested else {
            let load = |on: &Backend| Ok(meter.watch(on.lfr(data)?, set.count()));
            return self.step(schedule, last, loaded, load);
        };
        if nested.plan.climbs {
            let on_samples = &schedule.on_samples();
            for stage in 0..=last {
                let level = nested.level(stage);
                let level = &LfrData::about(level.weighted(), &data.mean);
                let load = |on: &Backend| Ok(meter.watch(on.lfr(level)?, level.rows.len()));
                self.step(on_samples, stage, &mut None, load)?;
            }
            self.trainees.iter_mut().for_each(|trainee| trainee.take_up_all_rows(on_samples.end()));
        }
        let features = FeatureSet { guide: None, with_table: true, centre: &data.mean };
        let load = |on: &Backend| Ok(meter.watch(set.all_rows.passes(on, features), set.count()));
        self.step(schedule, last, &mut None, load)
    }

    /// Runs until every trainee has stopped or is past `stage`. `load` puts the rows on a backend.
    fn step<'r>(
        &mut self,
        schedule: &Schedule,
        stage: usize,
        loaded: &mut Option<Objective<'r>>,
        load: impl Fn(&Backend) -> Result<BoxedPasses<'r>>,
    ) -> Result<()>
    where
        'a: 'r,
    {
        let (TrainingSet { data, triplets, .. }, run) = (self.set, &self.config.run);
        let mut queries = Vec::new();
        loop {
            let is_active = |t: &&mut Trainee| t.stop.is_none() && t.position.stage <= stage;
            let mut active: Vec<_> = self.trainees.iter_mut().filter(is_active).collect();
            if active.is_empty() {
                return Ok(());
            } else if active.len() != queries.len() {
                queries = active.iter().map(|t| t.settings.query(data)).collect();
            }
            let evaluations = self.backend.retrying(|backend| {
                // It stays loaded only if the backend did not fail.
                let fresh = || Objective::over(load(backend)?, backend, data, triplets.as_ref());
                let mut objective = loaded.take().map_or_else(fresh, Ok)?;
                evaluate(&mut objective, &mut active, &mut queries)
                    .inspect(|_| *loaded = Some(objective))
            });
            let Ok(evaluations) = evaluations else {
                (self.watch)(self.trainees, true);
                return evaluations.map(drop);
            };
            let told = active.par_iter_mut().zip(&queries).zip(&evaluations);
            told.try_for_each(|((own, query), found)| own.tell(query, found, schedule, run))?;

            let done = active.iter().map(|t| schedule.fraction(t.position)).fold(1.0, f64::min);
            let lowest = active.iter().map(|t| t.objective()).fold(f64::INFINITY, f64::min);
            run.report(self.budget.progress_at(done), lowest);
            if run.interrupted() {
                for trainee in self.trainees.iter_mut() {
                    trainee.stop.get_or_insert(StopReason::Interrupted);
                }
            }
            (self.watch)(self.trainees, false);
        }
    }
}

fn evaluate(
    objective: &mut Objective<'_>,
    trainees: &mut [&mut Trainee],
    queries: &mut [Query],
) -> Result<Vec<Evaluation>> {
    let mut evaluations = Vec::new();
    for (trainee, query) in trainees.iter_mut().zip(&mut *queries) {
        trainee.follow_rate(objective, query)?;
        query.threshold = trainee.settings.threshold;
        query.point.copy_from_slice(&trainee.optimizer.state().trial);
        evaluations.push(Evaluation::new(trainee.settings, Schedule::mu(trainee.position.stage)));
    }
    objective.evaluate(queries, &mut evaluations).map(|()| evaluations)
}
