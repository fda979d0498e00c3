//! Fits a grid of models and picks one on a validation split.

mod grid;
mod journal;
mod select;

use std::path::PathBuf;
use std::time::Instant;

use serde::Serialize;

use self::journal::Journal;
pub use self::select::Selection;
use super::fit::Prepared;
use super::frontier::{Candidate, Frontier};
use super::job::{self, Job};
use super::sample::Sample;
use super::terms::{Need, Term, with_terms};
use super::train::Trainer;
use super::{LfrFit, LfrParams, LfrSettings};
use crate::Result;
use crate::backend::Backend;
use crate::diagnostic::{Diagnostic, Notices, bail, message};
use crate::io::Table;
use crate::io::setters;
use crate::run::random::Purpose;
use crate::run::{StopReason, require, require_fraction};

/// Models that step together. An interruption loses no more than one such batch.
const BATCH: usize = 16;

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
    max_gap: Option<f64>,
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
    /// When none meets the target, the one that comes closest.
    pub closest: Option<usize>,
    /// The chosen candidate, refitted on the training and validation rows together.
    pub fit: Option<LfrFit>,
    /// How many candidates were taken from the progress file rather than fitted.
    pub resumed: usize,
    /// Whether the search or the refit was told to stop.
    pub interrupted: bool,
    /// The time that it all took.
    pub seconds: f64,
    /// Reasons not to trust the result, the refit's included.
    pub warnings: Vec<String>,
    /// What was unusual about the input, and how it was read.
    pub notices: Vec<String>,
    /// The warnings and the notices, for an interface that has other names for the settings.
    #[serde(skip)]
    pub diagnostics: Vec<Diagnostic>,
    /// When none meets the target, how close the closest came and what to try.
    #[serde(skip)]
    pub miss: Option<Diagnostic>,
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
        let (grid, select) = Default::default();
        Self { base, grid, validation: 0.2, select, max_gap: None, progress_file: None }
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
        /// How to choose when there is no [`max_gap`](Self::max_gap). Default: `max-delta`.
        select: Selection => select;
        /// Chooses the most accurate candidate whose decision gap, or in `code` mode whose code
        /// distance, is within this among those whom [`LfrParams::fairness`] compares.
        max_gap: f64 => max_gap = Some;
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
        if let Some(gap) = self.max_gap {
            require(
                (0.0..=1.0).contains(&gap),
                message!([max_gap]),
                "from 0 to 1, as in 0.02",
                gap,
            )?;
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
        // The refit meets the same oddities in the table, and reports them.
        let notices = &mut Notices::default();
        let encoding = params.encoding.clone().bins(grid[0].bins);
        let space = job::choose_space(params, &encoding, table, dataset, &self.training, notices)?;
        let located = space.locate(dataset, notices)?;
        let sample = Sample::new(&located, dataset, &self.training);
        let job = Job::new(params, table, dataset, (&space, &located), &sample, notices)?;
        let key = journal::key(self.prepared, &located, &job, [&self.training, &self.validation]);
        let is_new = |settings: &&LfrSettings| self.journal.find(&key, settings).is_none();
        let new: Vec<LfrSettings> = grid.iter().filter(is_new).copied().collect();
        self.resumed += grid.len() - new.len();
        self.done += grid.len() - new.len();

        let restarts = params.restarts.unwrap_or(1);
        let mut trainer = Trainer::new(&job.data, job.triplets.as_ref(), &params.run);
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
            trainer.train(backend, &mut trainees, &schedule, from..to, |_, _| {})?;
            for restarts in trainees.chunks(restarts) {
                if restarts.iter().all(|trainee| trainee.stop != Some(StopReason::Interrupted)) {
                    let model = job.model(job::best(restarts));
                    let tallies = [&self.training, &self.validation]
                        .map(|rows| job.tally(&model, rows).passing_over(&job.data.unmeasured));
                    self.journal.add(&key, Candidate::measure(&model, &tallies[0], &tallies[1]));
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

    fn conclude(self) -> Result<Tuned> {
        let Self { params, prepared, mut candidates, resumed, total, .. } = self;
        let choice = select::choose(&mut candidates, params.select, params.max_gap);
        let interrupted = params.base.run.interrupted();
        let mut tuned = Tuned {
            candidates,
            selected: choice.ok().filter(|_| !interrupted),
            closest: choice.err().filter(|_| !interrupted),
            fit: None,
            resumed,
            interrupted,
            seconds: 0.0,
            warnings: Vec::new(),
            notices: Vec::new(),
            diagnostics: Vec::new(),
            miss: None,
        };
        let Some(selected) = tuned.selected else {
            let mut notices = prepared.notices.clone();
            notices.merge(self.backend.map(|backend| backend.notices).unwrap_or_default());
            tuned.miss = tuned.closest.map(|index| miss(&tuned.candidates[index], params.max_gap));
            (tuned.warnings, tuned.notices) = (notices.warnings(), notices.messages());
            tuned.diagnostics = notices.diagnostics();
            return Ok(tuned);
        };
        let settings = tuned.candidates[selected].params;
        let encoding = params.base.encoding.clone().bins(settings.bins);
        let progress = (total - 1) as f64 / total as f64..1.0;
        let started = Instant::now();
        let mut fit = prepared.fit(settings, &encoding, self.backend, progress)?;
        fit.seconds = started.elapsed().as_secs_f64();
        fit.model.frontier = Some(Frontier {
            candidates: tuned.candidates.clone(),
            selected,
            max_gap: params.max_gap,
        });
        tuned.interrupted = fit.stop_reason == StopReason::Interrupted;
        let mut notices = Notices::default();
        let (name, figure) = (tuned.candidates[selected].gap_name(), fit.train_gap);
        if let Some(max_gap) = params.max_gap.filter(|&max_gap| figure > max_gap) {
            notices.warn(message!("refitted on all rows, the chosen model has a training {name} "
                "of {figure:.4}, above " [max_gap = max_gap] "; try a lower " [max_gap]
                " or another " [seed]));
        }
        let Candidate { gap, gap_error, .. } = tuned.candidates[selected];
        if let Some(max_gap) = params.max_gap.filter(|&max_gap| gap_error > max_gap) {
            notices.warn(message!("the validation rows are too few to check " [max_gap = max_gap]
                ": the chosen model's {name} there is {gap:.4} ± {gap_error:.4}, so new rows "
                "may well miss the target"));
        }
        if tuned.candidates.iter().any(|candidate| candidate.stop_reason == StopReason::MaxTime) {
            notices.warn(message!("some candidates ran out of time; raise "[max_time]));
        }
        fit.warnings.extend(notices.warnings());
        fit.diagnostics.extend(notices.diagnostics());
        tuned.diagnostics.clone_from(&fit.diagnostics);
        (tuned.warnings, tuned.notices) = (fit.warnings.clone(), fit.notices.clone());
        tuned.fit = Some(fit);
        Ok(tuned)
    }
}

fn miss(closest: &Candidate, max_gap: Option<f64>) -> Diagnostic {
    let fair = Term::ALL.iter().filter(|term| term.needs.contains(&Need::Groups));
    let weights = fair.map(|term| term.as_setting()).reduce(|a, b| message!(a " and " b));
    let (weights, name) = (weights.unwrap_or_default(), closest.gap_name());
    let Candidate { accuracy, train_gap, gap, gap_error, .. } = closest;
    match max_gap.filter(|_| !closest.constant) {
        None => message!("every candidate predicts one class for everyone; try lower " weights),
        Some(most) => message!("no candidate meets " [max_gap = most] ". The closest has "
            "accuracy {accuracy:.4} at a {name} of {train_gap:.4} in training and {gap:.4} ± "
            "{gap_error:.4} in validation; raise " [max_gap] ", or try higher " weights),
    }
}
