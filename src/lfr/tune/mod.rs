//! Fits a grid of models and picks one on a validation split.

mod grid;
mod journal;
mod select;

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Instant;

use serde::Serialize;

use self::journal::Journal;
use self::select::Limits;
pub use self::select::Selection;
use super::fit::Prepared;
use super::frontier::{Candidate, Frontier};
use super::job::{self, Job};
use super::large::Large;
use super::sample::Sample;
use super::settings::check_limits;
use super::terms::{Need, Term, with_terms};
use super::train::Batch;
use super::whole::Local;
use super::{LfrFit, LfrParams, LfrSettings, copies};
use crate::Result;
use crate::backend::Backend;
use crate::diagnostic::{Diagnostic, Notices, bail, message};
use crate::io::Table;
use crate::io::setters;
use crate::problem::strata::Rows;
use crate::run::random::Purpose;
use crate::run::{StopReason, require_fraction};

/// Models that step together. An interruption loses no more than one such batch.
const BATCH: usize = 16;
/// Candidates that are refitted, in their order of merit, until one meets the limits on all rows.
const REFITS: usize = 3;

/// Fits a grid of fair representations, picks one on a validation split, and refits it.
///
/// Unless parity or decision weights are listed, the grid climbs a ladder of both from 0, with and
/// without 16 bins. Otherwise it is exactly the product of the lists.
///
/// ```
/// use fairmetric::{LfrParams, ReadOptions, Table, TuneParams};
///
/// let table = Table::read("datasets/german.csv", &ReadOptions::new())?;
/// let base = LfrParams::new().sensitive("age>25").target("credit");
/// let tuned = TuneParams::new(base).parity_weight([0.1, 0.5]).max_gap(0.05).fit(&table)?;
/// let fit = tuned.fit.expect("a candidate met the target");
/// assert!(fit.train_decision_gap.unwrap() <= 0.05);
/// # Ok::<(), fairmetric::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TuneParams {
    base: LfrParams,
    grid: grid::Grid,
    validation: f64,
    select: Selection,
    limits: Limits,
    progress_file: Option<PathBuf>,
}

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

macro_rules! declare {
    ($($name:ident: $type:ty, $setting:ident, $about:literal, $default:literal = $weight:expr,
        $needs:tt, $evaluate:expr;)+) => {
        impl TuneParams {
            $(#[doc = concat!("The weights of ", $about, " to try.")]
            #[must_use]
            pub fn $setting(self, values: impl IntoIterator<Item = f64>) -> Self {
                self.term_weights(Term::named(stringify!($name)), values)
            })+
        }
    };
}
with_terms!(declare);

impl TuneParams {
    /// A search around `base`, which gives the columns and all that is not listed.
    pub fn new(base: LfrParams) -> Self {
        let (grid, select, limits) = Default::default();
        Self { base: base.weighted(), grid, validation: 0.2, select, limits, progress_file: None }
    }

    /// What the candidates have in common.
    pub fn base(&self) -> &LfrParams {
        &self.base
    }

    /// The numbers of prototypes to try.
    #[must_use]
    pub fn prototypes(mut self, values: impl IntoIterator<Item = usize>) -> Self {
        self.grid.prototypes = values.into_iter().collect();
        self
    }

    /// The numbers of quantile bins to try.
    #[must_use]
    pub fn bins(mut self, values: impl IntoIterator<Item = usize>) -> Self {
        self.grid.bins = values.into_iter().collect();
        self
    }

    /// The weights to try for any term.
    #[must_use]
    pub fn term_weights(mut self, term: Term, values: impl IntoIterator<Item = f64>) -> Self {
        self.grid.weights[term.index()] = values.into_iter().collect();
        self
    }

    setters! {
        /// The share of the rows that candidates are judged on. Default: 0.2.
        validation: f64 => validation;
        /// How to choose. Default: `max-delta`.
        select: Selection => select;
        /// Chooses the most accurate candidate whose decision gap, or in `code` mode whose code
        /// distance, is within this among those whom [`LfrParams::fairness`] compares.
        max_gap: f64 => limits.max_gap = Some;
        /// Chooses among the candidates whose lowest group's positive rate is at least this share of
        /// the highest's.
        min_ratio: f64 => limits.min_ratio = Some;
        /// Records finished candidates in this file, and skips those that the same search on the
        /// same rows has recorded there. The caller removes it.
        progress_file: impl Into<PathBuf> => progress_file = Some;
    }

    /// The settings of every candidate. It checks all that needs no table.
    pub fn candidates(&self) -> Result<Vec<LfrSettings>> {
        if self.base.target.is_none() || self.base.sensitive.is_empty() {
            bail!(Usage, "tuning needs " [target] " and " [sensitive]);
        }
        require_fraction(message!([validation]), self.validation)?;
        check_limits(self.limits.max_gap, self.limits.min_ratio)?;
        let base = self.base.settings()?;
        if base.is_constrained() {
            bail!(Usage, "a fit whose own gap is a constraint has no weights to search, so it "
                "cannot be the base or the " [init] " model of a search");
        } else if base.multiclass && self.select == Selection::Auc {
            bail!(Usage, [select = "auc"] " needs a positive label, and so no " [multiclass]);
        }
        self.grid.expand(&self.base)
    }

    /// Runs the search. Rows held out by [`LfrParams::holdout`] take no part in it.
    pub fn fit(&self, table: &Table) -> Result<Tuned> {
        let (grid, started) = (self.candidates()?, Instant::now());
        self.base.run.install(|| {
            let prepared = Prepared::new(&self.base, table)?;
            let mut search = Search::new(self, &prepared, &grid)?;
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
    params: &'a TuneParams,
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
        params: &'a TuneParams,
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
        let Prepared { params, table, dataset, .. } = self.prepared;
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

        let restarts = params.restarts.unwrap_or(1);
        let (trainer, mut loaded) = (job.trainer(), None);
        for batch in new.chunks((BATCH / restarts).max(1)) {
            let mut trainees = Vec::new();
            for &settings in batch {
                trainees.extend(job.trainees(settings)?);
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
