//! Searches for a model: along the guided code's frontier, or in a grid of weighted models, of which one is
//! picked on a validation split.

mod frontier;
mod journal;
mod params;
mod select;

use std::time::Instant;

use serde::Serialize;

use self::journal::{Journal, TrialKey};
pub use self::params::{TuneConfig, TuneParams};
pub use self::select::Selection;
use super::model::frontier::Frontier;
use super::objective::terms::Need;
use super::report::warnings;
use super::training_set::roles::Partition;
use super::weighted::train::{Batch, Trainee};
use super::{
    Candidate, LfrFit, LfrSettings, Limits, ScorePoint, Term, Trained, TrainingSet, weighted,
};
use crate::backend::Backend;
use crate::data::Dataset;
use crate::diagnostic::{Diagnostic, Notices, Result, message};
use crate::io::Table;
use crate::run::random::Purpose;
use crate::run::{Budget, StopReason};

/// Models that step together. An interruption loses no more than one such batch.
const BATCH: usize = 16;
/// Candidates that are refitted, in their order of merit, until one meets the limits on all rows.
const REFITS: usize = 3;

/// Every candidate's figures, and the chosen one. It serialises without the model.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Tuned {
    /// The candidates that finished, in the order of the search.
    pub candidates: Vec<Candidate>,
    /// The chosen candidate; `None` if none meets the target or the search was interrupted.
    pub selected: Option<usize>,
    /// When none meets the target, the one that comes closest, or the best whose refit misses it.
    pub closest: Option<usize>,
    /// Where a user's own score lies beside them, if the search started from one.
    pub score: Option<ScorePoint>,
    /// The chosen candidate, fitted on the training and validation rows together.
    pub fit: Option<LfrFit>,
    /// Where the chosen model's gap may be in the population, at 95%, allowing for sampling and for
    /// the choice.
    pub gap_upper_limit: Option<f64>,
    /// How many candidates were taken from the progress file rather than fitted.
    pub resumed: usize,
    /// Whether the search or the refit was told to stop.
    pub interrupted: bool,
    /// The time that it all took.
    pub seconds: f64,
    /// Reasons not to trust the result, and what was unusual about the input.
    #[serde(flatten)]
    pub notices: Notices,
    /// When none meets the target, how close the closest came and what to try.
    #[serde(skip)]
    pub miss: Option<String>,
}

impl TuneParams {
    /// Runs the search. Rows held out by [`LfrParams::holdout`](crate::LfrParams::holdout) take no part in it.
    pub fn fit(&self, table: &Table) -> Result<Tuned> {
        self.clone().around(self.base.with_roles_of(table)).resolve()?.fit(table, None)
    }
}

impl TuneConfig {
    /// Runs the search. It first checks that its models will be able to read any `test` table.
    pub fn fit(&self, table: &Table, test: Option<&Table>) -> Result<Tuned> {
        self.base.run.install(|| self.search(table, test))
    }

    fn search(&self, table: &Table, test: Option<&Table>) -> Result<Tuned> {
        let (base, started) = (&self.base, Instant::now());
        let (dataset, notices) = Dataset::for_fit(base, table)?;
        let partition = dataset.hold_out(base)?;
        if base.settings.is_constrained() {
            return TrainingSet::in_memory(base, &dataset, &partition, notices, |set| {
                test.map_or(Ok(()), |test| set.check_readable(test))?;
                let tuned = self.trace(set, started)?;
                Ok(Tuned { seconds: started.elapsed().as_secs_f64(), ..tuned })
            });
        }
        let (rows, seed) = (&partition.training, base.run.seed);
        let validated = dataset.split(rows, self.validation, seed, Purpose::Validation)?;
        let journal = Journal::open(self.progress_file.as_deref());
        let tuned = Tuned { notices: notices.clone(), ..Tuned::default() };
        let mut search = GridSearch { config: self, started, journal, backend: None, tuned };
        let by_encoding = self.candidates.chunk_by(|a, b| a.bins == b.bins);
        for alike in by_encoding.take_while(|_| !base.run.interrupted()) {
            // The samples of a large table must be enough for the largest of them.
            let largest = alike.iter().max_by_key(|own| own.prototypes).unwrap_or(&alike[0]);
            let config = base.with_settings(*largest);
            TrainingSet::in_memory(&config, &dataset, &validated, notices.clone(), |set| {
                test.map_or(Ok(()), |test| set.check_readable(test))?;
                search.try_all(set, alike)
            })?;
        }
        let tuned = search.conclude(&dataset, &partition, notices)?;
        Ok(Tuned { seconds: started.elapsed().as_secs_f64(), ..tuned })
    }
}

struct GridSearch<'a> {
    config: &'a TuneConfig,
    started: Instant,
    journal: Journal<'a>,
    backend: Option<Backend>,
    /// The candidates so far, and what to say of the table if there is no refit to say it.
    tuned: Tuned,
}

impl GridSearch<'_> {
    /// Fits and measures candidates that share an encoding, over one upload.
    fn try_all(&mut self, set: &TrainingSet<'_>, grid: &[LfrSettings]) -> Result<()> {
        let (config, tuned) = (&self.config.base, &mut self.tuned);
        if tuned.candidates.is_empty() {
            tuned.notices = set.notices.clone();
            warnings::of_features(set, &mut tuned.notices);
            warnings::of_unmeasured(set, &set.unmeasured.for_gap, &mut tuned.notices);
        }
        let key = TrialKey::new(set, config);
        let is_new = |settings: &&LfrSettings| self.journal.find(&key, settings).is_none();
        let new: Vec<LfrSettings> = grid.iter().filter(is_new).copied().collect();
        tuned.resumed += grid.len() - new.len();
        let mut done = tuned.candidates.len() + grid.len() - new.len();
        // The refit counts as one more fit.
        let total = self.config.candidates.len() + 1;
        let mut loaded = None;
        let batches = new.chunks((BATCH / config.restarts).max(1));
        for batch in batches.take_while(|_| !config.run.interrupted()) {
            let trainees = &mut Vec::new();
            for &settings in batch {
                set.check_size(settings, config.restarts)?;
                trainees.extend(Trainee::restarts(set, config, settings));
            }
            let backend = match &mut self.backend {
                Some(backend) => backend,
                empty => {
                    let batches = (total - done).div_ceil(batch.len());
                    empty.insert(weighted::choose_backend(set, &config.run, trainees, batches)?)
                }
            };
            let share = batch.len() as f64 / (total - done) as f64;
            let budget = Budget {
                time: config.run.time_left(self.started).map(|time| time.mul_f64(share)),
                progress: done as f64 / total as f64..(done + batch.len()) as f64 / total as f64,
            };
            Batch { set, config, backend, trainees, budget, watch: &mut |_, _| {} }
                .train(&mut loaded)?;
            for (restarts, &settings) in trainees.chunks(config.restarts).zip(batch) {
                if restarts.iter().all(|trainee| trainee.stop != Some(StopReason::Interrupted)) {
                    let model = weighted::best(restarts).model(set);
                    self.journal.add(&key, Candidate::measure(set, &model, settings));
                }
            }
            self.journal.save()?;
            done += batch.len();
        }
        let finished = grid.iter().filter_map(|settings| self.journal.find(&key, settings));
        tuned.candidates.extend(finished);
        Ok(())
    }

    /// Refits the best candidates on all the training rows, until one meets the limits there.
    fn conclude(
        mut self,
        dataset: &Dataset<'_>,
        partition: &Partition<'_>,
        notices: Notices,
    ) -> Result<Tuned> {
        let TuneConfig { base, select, limits, .. } = self.config;
        let mut order =
            select::rank(&mut self.tuned.candidates, select.unwrap_or_default(), *limits);
        self.tuned.interrupted = base.run.interrupted();
        order.truncate(if self.tuned.interrupted { 0 } else { REFITS });
        for &index in &order {
            let candidate = &self.tuned.candidates[index];
            if !candidate.qualifies {
                self.tuned.miss.get_or_insert(miss(candidate, *limits).to_string());
                break;
            }
            let fit = self.refit(index, dataset, partition, notices.clone())?;
            let interrupted = fit.stop_reason == StopReason::Interrupted;
            let Some(miss) = fit.miss(*limits).filter(|_| !interrupted) else {
                return Ok(Tuned {
                    selected: Some(index),
                    gap_upper_limit: fit.gap_upper_limit,
                    interrupted,
                    notices: fit.notices.clone(),
                    miss: None,
                    fit: Some(fit),
                    ..self.tuned
                });
            };
            let miss = message!("refitted on all rows, the best candidate " miss ", and no runner-up did "
                "better; loosen that limit, or try another " [seed]);
            self.tuned.miss.get_or_insert(miss.to_string());
        }
        self.tuned.notices.merge(self.backend.map(|backend| backend.notices).unwrap_or_default());
        Ok(Tuned { closest: order.first().copied(), ..self.tuned })
    }

    fn refit(
        &self,
        selected: usize,
        dataset: &Dataset<'_>,
        partition: &Partition<'_>,
        notices: Notices,
    ) -> Result<LfrFit> {
        let (candidates, started) = (&self.tuned.candidates, Instant::now());
        let limits @ Limits { max_gap, .. } = self.config.limits;
        let config = &self.config.base.with_settings(candidates[selected].params);
        TrainingSet::in_memory(config, dataset, partition, notices, |set| {
            let done = candidates.len() as f64 / (candidates.len() + 1) as f64;
            let budget = Budget { time: config.run.time_left(self.started), progress: done..1.0 };
            let mut trained = weighted::fit(set, config, self.backend.clone(), budget)?;
            let optimism = select::optimism(candidates, &candidates[selected], max_gap);
            let frontier =
                Frontier { candidates: candidates.clone(), selected, max_gap, score: None };
            trained.model.history.frontier = Some(frontier);
            let trained = Trained { limits: Some(limits), optimism, ..trained };
            let mut fit = LfrFit::new(set, config, trained, started);
            if candidates.iter().any(|candidate| candidate.stop_reason == StopReason::MaxTime) {
                fit.notices.warn(message!("some candidates ran out of time; raise "[max_time]));
            }
            Ok(fit)
        })
    }
}

fn miss(closest: &Candidate, Limits { max_gap, min_ratio }: Limits) -> Diagnostic {
    let fair = Term::ALL.iter().filter(|term| term.needs.contains(&Need::Groups));
    let weights = fair.map(|term| term.as_setting()).reduce(|a, b| message!(a " and " b));
    let (weights, name) = (weights.unwrap_or_default(), closest.gap_name());
    let [looser, tighter] = match closest.params.is_constrained() {
        true => [message!("a larger "[max_gap]), "more rows in each group".into()],
        false => [message!("lower "(weights.clone())), message!("higher " weights)],
    };
    if closest.constant {
        return message!("every candidate that could be chosen predicts one class for everyone; try "
            looser ", or for a rare outcome " [positive_rate]);
    }
    let Candidate { accuracy, train_gap, gap, gap_error, .. } = closest;
    let [train_ratio, ratio] =
        [closest.train_disparate_impact, closest.disparate_impact].map(|r| r.unwrap_or(0.0));
    let gap_limit = max_gap.map(|most| message!([max_gap = most]));
    let limits = gap_limit.into_iter().chain(min_ratio.map(|least| message!([min_ratio = least])));
    let limits = limits.reduce(|a, b| message!(a " and " b)).unwrap_or_default();
    let ratios = min_ratio.map(|_| format!(", and ratios of {train_ratio:.4} and {ratio:.4}"));
    message!("no candidate meets " limits ". The closest has accuracy {accuracy:.4} at a {name} of "
        "{train_gap:.4} in training and {gap:.4} ± {gap_error:.4} in validation"
        (ratios.unwrap_or_default()) "; loosen the limit, or try " tighter)
}
