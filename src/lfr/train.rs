//! Steps a batch of models through the schedule in lock-step, over one copy of the data.

use std::ops::Range;

use rayon::prelude::*;

use super::meter::Meter;
use super::objective::{Evaluation, Objective};
use super::sample::Sample;
use super::schedule::{Position, Schedule};
use super::whole::Aspect;
use super::{LfrSettings, Terms, rate};
use crate::Result;
use crate::backend::{Backend, LfrBackend};
use crate::diagnostic::bail;
use crate::optim::{Optimizer, Outcome, State};
use crate::problem::comparisons::Comparisons;
use crate::problem::lfr::{LfrData, Packing, Query, SCORE_MARGIN};
use crate::run::{RunOptions, Solver, StopReason};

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
    pub fn new(
        settings: LfrSettings,
        packing: Packing,
        start: Vec<f64>,
        at: Position,
        solver: Solver,
    ) -> Self {
        let mut lower = vec![f64::NEG_INFINITY; packing.len()];
        let mut upper = vec![f64::INFINITY; packing.len()];
        let (least, most) = match packing.classes {
            None => (SCORE_MARGIN, 1.0 - SCORE_MARGIN),
            Some(_) => (SCORE_MARGIN.ln() / 2.0, -SCORE_MARGIN.ln() / 2.0),
        };
        lower[packing.scores()].fill(least);
        upper[packing.scores()].fill(most);
        lower[packing.alphas()].fill(0.0);
        let state = State::new(start, lower, upper);
        Self {
            settings,
            packing,
            optimizer: solver.optimizer(state, LBFGS_MEMORY),
            position: at,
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
        if outcome == Outcome::Started
            && !(evaluation.value().is_finite() && query.gradient.iter().all(|g| g.is_finite()))
        {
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

/// The data of one or more batches.
pub(crate) struct Trainer<'a> {
    pub data: &'a LfrData<'a>,
    pub sample: &'a Sample<'a>,
    pub triplets: Option<&'a Comparisons>,
    pub run: &'a RunOptions,
    pub meter: &'a Meter,
}

/// One batch on its way.
pub(crate) struct Batch<'b> {
    pub backend: &'b mut Backend,
    pub trainees: &'b mut [Trainee],
    /// Its part of the whole job.
    pub progress: Range<f64>,
    /// Sees the trainees after each step, and with `true` before an error ends the fit.
    pub watch: &'b mut dyn FnMut(&[Trainee], bool),
}

/// Puts some rows on a backend.
type Load<'l, 'r> = &'l dyn Fn(&Backend) -> Result<Box<dyn LfrBackend + 'r>>;

impl<'a> Trainer<'a> {
    /// Runs until every trainee has stopped. `loaded` keeps a small table on the backend for the next
    /// batch.
    pub fn train(
        &self,
        batch: &mut Batch<'_>,
        schedule: &Schedule,
        loaded: &mut Option<Objective<'a>>,
    ) -> Result<()> {
        let (&Self { data, sample, meter, .. }, last) = (self, Schedule::STAGES - 1);
        let Some(large) = sample.large else {
            let load = |backend: &Backend| Ok(meter.watch(backend.lfr(data)?, sample.count()));
            return self.step(batch, (schedule, last), loaded, &load);
        };
        if large.plan.climbs {
            let on_samples = schedule.on_samples();
            for stage in 0..=last {
                let rung = large.rung(stage);
                let rung = &LfrData::about(rung.view(), &data.mean);
                let load = |backend: &Backend| Ok(meter.watch(backend.lfr(rung)?, rung.rows.len()));
                self.step(batch, (&on_samples, stage), &mut None, &load)?;
            }
            batch
                .trainees
                .iter_mut()
                .for_each(|trainee| trainee.take_up_all_rows(on_samples.end()));
        }
        let aspect = Aspect { guide: None, with_table: true, centre: &data.mean };
        let load = |on: &Backend| Ok(meter.watch(sample.whole.passes(on, aspect), large.rows()));
        self.step(batch, (schedule, last), &mut None, &load)
    }

    /// Runs until every trainee has stopped or is past `stage`.
    fn step<'r>(
        &self,
        Batch { backend, trainees, progress, watch }: &mut Batch<'_>,
        (schedule, stage): (&Schedule, usize),
        loaded: &mut Option<Objective<'r>>,
        load: Load<'_, 'r>,
    ) -> Result<()>
    where
        'a: 'r,
    {
        let mut queries = Vec::new();
        loop {
            let is_active = |t: &&mut Trainee| t.stop.is_none() && t.position.stage <= stage;
            let mut active: Vec<_> = trainees.iter_mut().filter(is_active).collect();
            if active.len() != queries.len() {
                queries = active.iter().map(|t| t.settings.query(self.data)).collect();
            }
            if active.is_empty() {
                return Ok(());
            }
            let objective = loaded.take().map_or_else(
                || Objective::over(load(backend)?, backend, self.data, self.triplets),
                Ok,
            );
            let evaluations = match objective
                .and_then(|objective| evaluate(loaded.insert(objective), &mut active, &mut queries))
            {
                Ok(evaluations) => evaluations,
                Err(error) => {
                    *loaded = None;
                    backend.recover(error).inspect_err(|_| watch(trainees, true))?;
                    continue;
                }
            };
            (active.par_iter_mut().zip(&queries).zip(&evaluations)).try_for_each(
                |((trainee, query), evaluation)| {
                    trainee.tell(query, evaluation, schedule, self.run)
                },
            )?;

            let done = active.iter().map(|t| schedule.fraction(t.position)).fold(1.0, f64::min);
            let lowest = active.iter().map(|t| t.objective()).fold(f64::INFINITY, f64::min);
            self.run.report(progress.start + done * (progress.end - progress.start), lowest);
            if self.run.interrupted() {
                for trainee in trainees.iter_mut() {
                    trainee.stop.get_or_insert(StopReason::Interrupted);
                }
            }
            watch(trainees, false);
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
