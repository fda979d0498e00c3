//! Fits a grid of models and picks one on a validation split.

mod journal;
mod params;
mod select;

use std::sync::OnceLock;
use std::time::Instant;

use serde::Serialize;

use self::journal::Journal;
pub use self::params::{TuneConfig, TuneParams};
use self::select::Limits;
pub use self::select::Selection;
use super::fit::Prepared;
use super::frontier::{Candidate, Frontier};
use super::job::{self, Job};
use super::large::Large;
use super::sample::Sample;
use super::terms::{Need, Term};
use super::train::Batch;
use super::whole::Local;
use super::{LfrFit, LfrSettings, copies};
use crate::Result;
use crate::backend::Backend;
use crate::diagnostic::{Diagnostic, Notices, message};
use crate::io::Table;
use crate::problem::strata::Rows;
use crate::run::StopReason;
use crate::run::random::Purpose;

/// Models that step together. An interruption loses no more than one such batch.
const BATCH: usize = 16;
/// Candidates that are refitted, in their order of merit, until one meets the limits on all rows.
const REFITS: usize = 3;

/// Every candidate's figures, and the chosen one refitted. It serialises without the model.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Tuned {
    /// The candidates that finished, in the grid's order.
    pub candidates: Vec<Candidate>,
    /// The chosen candidate; `None` if none meets the target or the search was interrupted.
    pub selected: Option<usize>,
    /// When none meets the target, the one that comes closest, or the best whose refit misses it.
    pub closest: Option<usize>,
    /// The chosen candidate, refitted on the training and validation rows together.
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
        self.resolve()?.fit(table)
    }
}

impl TuneConfig {
    /// Runs the search.
    pub fn fit(&self, table: &Table) -> Result<Tuned> {
        let (grid, started) = (&self.candidates, Instant::now());
        self.base.run.install(|| {
            let prepared = Prepared::new(&self.base, table)?;
            let mut search = Search::new(self, &prepared, grid)?;
            for alike in grid.chunk_by(|a, b| a.bins == b.bins) {
                search.try_all(alike)?;
            }
            let mut tuned = search.conclude()?;
            tuned.seconds = started.elapsed().as_secs_f64();
            Ok(tuned)
        })
    }
}

struct Search<'a> {
    params: &'a TuneConfig,
    prepared: &'a Prepared<'a>,
    training: Vec<u32>,
    validation: Vec<u32>,
    journal: Journal<'a>,
    backend: Option<Backend>,
    candidates: Vec<Candidate>,
    resumed: usize,
    /// What to say of the table if there is no refit to say it.
    notices: Notices,
    /// Fits to do in all, the refit included, and fits done.
    total: usize,
    done: usize,
}

impl<'a> Search<'a> {
    fn new(
        params: &'a TuneConfig,
        prepared: &'a Prepared<'a>,
        grid: &[LfrSettings],
    ) -> Result<Self> {
        let (rows, seed) = (prepared.rows(), params.base.run.seed);
        let (training, validation) =
            prepared.dataset.split(rows, params.validation, seed, Purpose::Validation)?;
        Ok(Self {
            params,
            prepared,
            training,
            validation,
            journal: Journal::open(params.progress_file.as_deref()),
            backend: None,
            candidates: Vec::new(),
            resumed: 0,
            notices: prepared.notices.clone(),
            total: grid.len() + 1,
            done: 0,
        })
    }

    /// Fits and measures candidates that share an encoding, over one upload.
    fn try_all(&mut self, grid: &[LfrSettings]) -> Result<()> {
        let Prepared { config: params, table, dataset, .. } = self.prepared;
        if params.run.interrupted() {
            return Ok(());
        }
        let notices = &mut Notices::default();
        let encoding = params.encoding.clone().bins(grid[0].bins);
        let space = job::choose_space(params, &encoding, table, dataset, &self.training, notices)?;
        let located = space.locate(dataset, notices)?;
        let rows = Rows { source: &located, roles: dataset.by_row(), rows: &self.training };
        let whole = Local { rows, chances: &OnceLock::new() };
        let largest = grid.iter().max_by_key(|settings| settings.prototypes).unwrap_or(&grid[0]);
        let large = Large::of(rows, largest, params.run.sample);
        let sample = Sample::new((rows, &whole), large.as_ref(), true);
        let job = Job::new(params, table, dataset, &space, &sample, notices)?;
        if self.done == 0 {
            copies::warn(space.encoder(), &located.encoded, dataset, &self.training, notices);
            dataset.name_unmeasured(&job.data.strata, &job.data.unmeasured, notices);
            self.notices.merge(std::mem::take(notices));
        }
        let key = journal::key(self.prepared, &located, &job, &self.validation);
        let is_new = |settings: &&LfrSettings| self.journal.find(&key, settings).is_none();
        let new: Vec<LfrSettings> = grid.iter().filter(is_new).copied().collect();
        self.resumed += grid.len() - new.len();
        self.done += grid.len() - new.len();

        let restarts = params.restarts;
        let (trainer, mut loaded) = (job.trainer(), None);
        for batch in new.chunks((BATCH / restarts).max(1)) {
            let mut trainees = Vec::new();
            for &settings in batch {
                job.check_size(settings)?;
                trainees.extend(job.trainees(settings));
            }
            let backend = match &mut self.backend {
                Some(backend) => backend,
                empty => {
                    let batches = (self.total - self.done).div_ceil(batch.len());
                    empty.insert(job.choose_backend(&trainees, batches)?)
                }
            };
            let share = batch.len() as f64 / (self.total - self.done) as f64;
            let schedule = job.schedule(self.prepared.time_left().map(|time| time.mul_f64(share)));
            let [from, to] =
                [0, batch.len()].map(|more| (self.done + more) as f64 / self.total as f64);
            let mut on_its_way = Batch {
                backend,
                trainees: &mut trainees,
                progress: from..to,
                watch: &mut |_, _| {},
            };
            trainer.train(&mut on_its_way, &schedule, &mut loaded)?;
            for (restarts, &settings) in trainees.chunks(restarts).zip(batch) {
                if restarts.iter().all(|trainee| trainee.stop != Some(StopReason::Interrupted)) {
                    let fitted = (&job.model(job::best(restarts)), settings);
                    let measured = Candidate::measure(&job, fitted, &self.validation);
                    self.journal.add(&key, measured);
                }
            }
            self.journal.save()?;
            self.done += batch.len();
            if params.run.interrupted() {
                break;
            }
        }
        self.candidates
            .extend(grid.iter().filter_map(|settings| self.journal.find(&key, settings)));
        Ok(())
    }

    fn conclude(mut self) -> Result<Tuned> {
        let (params, limits) = (self.params, self.params.limits);
        let order = select::rank(&mut self.candidates, params.select, limits);
        let mut tuned = Tuned {
            candidates: std::mem::take(&mut self.candidates),
            selected: None,
            closest: None,
            fit: None,
            gap_upper_limit: None,
            resumed: self.resumed,
            interrupted: params.base.run.interrupted(),
            seconds: 0.0,
            notices: Notices::default(),
            miss: None,
        };
        let order = if tuned.interrupted { &[] } else { order.as_slice() };
        for &index in order.iter().take(REFITS) {
            let candidate = &tuned.candidates[index];
            if !candidate.qualifies {
                tuned.miss.get_or_insert_with(|| miss(candidate, limits).to_string());
                break;
            }
            let fit = self.refit(candidate.params)?;
            let is_whole = fit.stop_reason != StopReason::Interrupted;
            let Some(miss) = fit.miss(limits.max_gap, limits.min_ratio).filter(|_| is_whole) else {
                return Ok(tuned.with_fit(fit, index, limits));
            };
            tuned.miss.get_or_insert(
                message!("refitted on all rows, the best candidate " miss
                ", and no runner-up did better; loosen that limit, or try another " [seed])
                .to_string(),
            );
        }
        let mut notices = self.notices;
        notices.merge(self.backend.map(|backend| backend.notices).unwrap_or_default());
        (tuned.closest, tuned.notices) = (order.first().copied(), notices);
        Ok(tuned)
    }

    fn refit(&self, settings: LfrSettings) -> Result<LfrFit> {
        let encoding = self.params.base.encoding.clone().bins(settings.bins);
        let (started, progress) =
            (Instant::now(), (self.total - 1) as f64 / self.total as f64..1.0);
        let fit = self.prepared.fit(settings, &encoding, self.backend.clone(), progress)?;
        Ok(LfrFit { seconds: started.elapsed().as_secs_f64(), ..fit })
    }
}

impl Tuned {
    fn with_fit(
        self,
        mut fit: LfrFit,
        selected: usize,
        Limits { max_gap, min_ratio }: Limits,
    ) -> Self {
        fit.model.history.frontier =
            Some(Frontier { candidates: self.candidates.clone(), selected, max_gap });
        let own = fit.evidence.upper_limit(&fit.params, fit.feature_count);
        let optimism = select::optimism(&self.candidates, &self.candidates[selected], max_gap);
        let limit = (own + optimism).min(1.0);
        let mut notices = Notices::default();
        fit.evidence.warn((fit.train_gap, limit), max_gap, min_ratio, &mut notices);
        if self.candidates.iter().any(|candidate| candidate.stop_reason == StopReason::MaxTime) {
            notices.warn(message!("some candidates ran out of time; raise "[max_time]));
        }
        fit.gap_upper_limit = Some(limit);
        fit.notices.merge(notices);
        Self {
            selected: Some(selected),
            gap_upper_limit: Some(limit),
            interrupted: fit.stop_reason == StopReason::Interrupted,
            notices: fit.notices.clone(),
            miss: None,
            fit: Some(fit),
            ..self
        }
    }
}

fn miss(closest: &Candidate, Limits { max_gap, min_ratio }: Limits) -> Diagnostic {
    let fair = Term::ALL.iter().filter(|term| term.needs.contains(&Need::Groups));
    let weights = fair.map(|term| term.as_setting()).reduce(|a, b| message!(a " and " b));
    let (weights, name) = (weights.unwrap_or_default(), closest.gap_name());
    if closest.constant {
        return message!("every candidate predicts one class for everyone; try lower " weights
            ", or for a rare outcome " [positive_rate]);
    }
    let Candidate { accuracy, train_gap, gap, gap_error, .. } = closest;
    let [train_ratio, ratio] =
        [closest.train_disparate_impact, closest.disparate_impact].map(|r| r.unwrap_or(0.0));
    let limits =
        [max_gap.map(|g| message!([max_gap = g])), min_ratio.map(|r| message!([min_ratio = r]))];
    let limits =
        limits.into_iter().flatten().reduce(|a, b| message!(a " and " b)).unwrap_or_default();
    let ratios = min_ratio.map(|_| format!(", and ratios of {train_ratio:.4} and {ratio:.4}"));
    message!("no candidate meets " limits ". The closest has accuracy {accuracy:.4} at a {name} of "
        "{train_gap:.4} in training and {gap:.4} ± {gap_error:.4} in validation"
        (ratios.unwrap_or_default()) "; loosen the limit, or try higher " weights)
}
