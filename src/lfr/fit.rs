//! One fit, from table to model and report.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::job::{self, Job};
use super::sample::Sample;
use super::schedule::DEFAULT_ITERATIONS;
use super::train::Trainer;
use super::{LfrModel, LfrParams, LfrSettings, Term, Terms, copies};
use crate::Result;
use crate::backend::{Backend, DeviceInfo};
use crate::data::Dataset;
use crate::data::{Columns, Encoding, Weights};
use crate::diagnostic::{Diagnostic, Notices, message};
use crate::io::Table;
use crate::problem::tally::Tally;
use crate::problem::variant::Fairness;
use crate::run::fingerprint::Fingerprint;
use crate::run::random::Purpose;
use crate::run::{CheckpointClock, StopReason};

/// A fitted model and what happened on the way. It serialises as the report alone.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LfrFit {
    /// The model.
    #[serde(skip)]
    pub model: LfrModel,
    /// Where the fit ran.
    pub device: DeviceInfo,
    /// The number of training rows.
    pub rows: usize,
    /// The number of encoded features.
    pub feature_count: usize,
    /// The settings, with the defaults filled in.
    pub params: LfrSettings,
    /// The training rows in each group.
    pub groups: BTreeMap<String, usize>,
    /// The weighted sum of the terms, without smoothing.
    pub objective: f64,
    /// The parts of the objective, before their weights.
    pub terms: Terms,
    /// The share of training rows decided correctly, if there is a target.
    pub train_accuracy: Option<f64>,
    /// The accuracy of always giving the commoner label, if there is a target.
    pub train_majority_accuracy: Option<f64>,
    /// The largest difference in positive-decision rate between two groups, if there is a target.
    pub train_decision_gap: Option<f64>,
    /// The largest distance between two groups' shares of the codes.
    pub train_code_distance: f64,
    /// The largest difference in true positive rate between two groups, if there is a positive label.
    pub train_equal_opportunity_gap: Option<f64>,
    /// The larger of the gaps in true and in false positive rate, if there is a target.
    pub train_equalized_odds_gap: Option<f64>,
    /// What a maximum gap would limit: the decision gap, or in `code` mode or without a target the
    /// code distance, among those whom the criterion compares. Groups too small to measure are left out.
    pub train_gap: f64,
    /// The accepted steps of the restart that was kept.
    pub iterations: usize,
    /// Its evaluations of the value and the gradient.
    pub evaluations: usize,
    /// Why the fit ended.
    pub stop_reason: StopReason,
    /// The time that the fit took.
    pub seconds: f64,
    /// Reasons not to trust the model.
    pub warnings: Vec<String>,
    /// What was unusual about the input, and how it was read.
    pub notices: Vec<String>,
    /// The warnings and the notices, for an interface that has other names for the settings.
    #[serde(skip)]
    pub diagnostics: Vec<Diagnostic>,
    /// The rows that were kept out of the fit.
    #[serde(skip)]
    pub(crate) holdout: Vec<u32>,
}

/// A table with its roles read and its holdout set aside.
pub(crate) struct Prepared<'a> {
    pub params: &'a LfrParams,
    pub table: &'a Table,
    pub dataset: Dataset<'a>,
    /// The training rows, if some usable rows are held out.
    kept: Option<Vec<u32>>,
    holdout: Vec<u32>,
    pub notices: Notices,
    started: Instant,
}

impl LfrParams {
    /// Fits a model to the table.
    pub fn fit(&self, table: &Table) -> Result<LfrFit> {
        let settings = self.settings()?;
        self.run.install(|| {
            let prepared = Prepared::new(self, table)?;
            prepared.fit(settings, &self.encoding, None, 0.0..1.0)
        })
    }

    /// Checks, before a long fit on `table`, that its model will be able to read `test`.
    pub fn check_test_table(&self, table: &Table, test: &Table) -> Result<()> {
        let prepared = Prepared::new(self, table)?;
        let (dataset, notices) = (&prepared.dataset, &mut Notices::default());
        let space =
            job::choose_space(self, &self.encoding, table, dataset, prepared.rows(), notices)?;
        let columns = Columns { table: test, ..dataset.columns.clone() };
        let target = dataset.target.clone().filter(|target| target.has_labels(&columns));
        let weight = dataset.weights.as_ref().filter(|weights| test.has(&weights.column));
        let weights = weight.map(|weights| Weights::read(&columns, &weights.column)).transpose()?;
        let tested = Dataset::read(columns, (target, dataset.sensitive.clone()), weights, notices)?;
        space.locate(&tested, notices).map(drop)
    }
}

impl<'a> Prepared<'a> {
    pub fn new(params: &'a LfrParams, table: &'a Table) -> Result<Self> {
        let started = Instant::now();
        let mut notices = Notices::default();
        notices.merge(table.notices.clone());
        params.triplets.iter().for_each(|triplets| notices.merge(triplets.answers.notices.clone()));
        let dataset = Dataset::for_fit(params, table, &mut notices)?;
        let split =
            |fraction| dataset.split(&dataset.usable, fraction, params.run.seed, Purpose::Holdout);
        let (kept, holdout) = params.holdout.map(split).transpose()?.unzip();
        Ok(Self {
            params,
            table,
            dataset,
            kept,
            holdout: holdout.unwrap_or_default(),
            notices,
            started,
        })
    }

    pub fn rows(&self) -> &[u32] {
        self.kept.as_deref().unwrap_or(&self.dataset.usable)
    }

    pub fn time_left(&self) -> Option<Duration> {
        self.params.run.max_time.map(|time| time.saturating_sub(self.started.elapsed()))
    }

    /// Fits on all training rows, on `backend` if one has been chosen already.
    pub fn fit(
        &self,
        settings: LfrSettings,
        encoding: &Encoding,
        backend: Option<Backend>,
        progress: Range<f64>,
    ) -> Result<LfrFit> {
        let Self { params, table, dataset, .. } = self;
        let (rows, mut notices) = (self.rows(), self.notices.clone());
        let space = job::choose_space(params, encoding, table, dataset, rows, &mut notices)?;
        let located = space.locate(dataset, &mut notices)?;
        let sample = Sample::new(&located, dataset, rows);
        let mut job = Job::new(params, table, dataset, (&space, &located), &sample, &mut notices)?;
        let everything: Vec<u32> = (0..table.rows() as u32).collect();
        let table_was_seen = Fingerprint::record(
            &mut job.seen,
            &located.encoded,
            &[&everything, &dataset.usable, rows],
        );
        drop(everything);
        if !self.holdout.is_empty() {
            // An ancestor that was fitted on this table must have set the same rows aside.
            let inherited = params.init.as_ref().and_then(|init| init.held_out.as_ref());
            job.held_out = Some(Fingerprint::of(&located.encoded, &self.holdout))
                .filter(|held_out| !table_was_seen || inherited == Some(held_out));
        }

        let mut trainees = job.trainees(settings)?;
        let mut backend = backend.map_or_else(|| job.choose_backend(&trainees, 1), Ok)?;
        let mut clock = CheckpointClock::new(params.checkpoint.as_ref());
        let schedule = job.schedule(self.time_left());
        Trainer::new(&job.data, job.triplets.as_ref(), &params.run).train(
            &mut backend,
            &mut trainees,
            &schedule,
            progress,
            |trainees, urgent| clock.offer(urgent, || job.model(job::best(trainees))),
        )?;

        let trainee = job::best(&trainees);
        let model = job.model(trainee);
        let tally = job.tally(&model, rows);
        let sizes = tally.groups().map(|(_, group)| group.rows);
        notices.merge(std::mem::take(&mut backend.notices));
        copies::warn(space.encoder(), &located.encoded, dataset, rows, &mut notices);
        dataset.warn_of_tiny_groups(&tally, settings.fairness, &mut notices);
        dataset.warn_of_unmeasured(&job.data.unmeasured, &mut notices);
        let doubts = self.stop_warning(&model).into_iter().chain(collapse_warning(&model, &tally));
        doubts.for_each(|doubt| notices.warn(doubt));
        model.add_caveats(&mut notices);
        if dataset.sensitive.is_none() {
            notices.warn("no sensitive column was given, so the fairness terms were left out");
        }
        if let (None, Some(column)) =
            (&dataset.target, params.init.as_deref().and_then(LfrModel::target))
        {
            notices.warn(message!("the " [init] " model predicts `{column}`, but this one does "
                "not, for lack of " [target]));
        }
        if let (None, Some(column)) =
            (&dataset.weights, params.init.as_deref().and_then(LfrModel::weight))
        {
            notices.warn(message!("the " [init] " model's rows were weighted by `{column}`, but "
                "these are not, for lack of " [weight]));
        }
        let (codes, classes) = (settings.prototypes, model.classes().len());
        if codes < classes {
            notices.warn(message!("each code predicts one label, so {codes} codes cannot "
                "predict all {classes} labels; raise " [prototypes]));
        }
        let gap_mode = if dataset.target.is_some() { settings.mode } else { crate::Mode::Code };
        let if_supervised = |figure: f64| dataset.target.is_some().then_some(figure);
        Ok(LfrFit {
            device: backend.info(),
            rows: rows.len(),
            feature_count: trainee.packing.features,
            params: settings,
            groups: dataset.groups.names.iter().cloned().zip(sizes).collect(),
            objective: trainee.objective(),
            terms: trainee.terms.unwrap_or_default(),
            train_accuracy: if_supervised(tally.accuracy()),
            train_majority_accuracy: if_supervised(tally.majority_accuracy()),
            train_decision_gap: if_supervised(tally.decision_gap(Fairness::Parity).unwrap_or(0.0)),
            train_code_distance: tally.code_distance(Fairness::Parity),
            train_equal_opportunity_gap: model
                .labels()
                .and(tally.decision_gap(Fairness::Opportunity)),
            train_equalized_odds_gap: tally.equalized_odds_gap().and_then(if_supervised),
            train_gap: tally
                .clone()
                .passing_over(&job.data.unmeasured)
                .gap(gap_mode, settings.fairness),
            iterations: trainee.iterations,
            evaluations: trainee.evaluations,
            stop_reason: model.stop_reason,
            seconds: self.started.elapsed().as_secs_f64(),
            warnings: notices.warnings(),
            notices: notices.messages(),
            diagnostics: notices.diagnostics(),
            holdout: self.holdout.clone(),
            model,
        })
    }

    fn stop_warning(&self, model: &LfrModel) -> Option<Diagnostic> {
        let warning = match (model.stop_reason, self.params.run.max_iter) {
            (StopReason::MaxTime, _) => {
                message!("the fit ran out of time, so its stages were shortened and it may be "
                    "less fair and less accurate than it could be; raise " [max_time])
            }
            (StopReason::MaxIter, Some(iterations @ ..DEFAULT_ITERATIONS)) => message!(
                "the fit ran out of iterations at {iterations} of the usual "
                "{DEFAULT_ITERATIONS}, so it may be less fair and less accurate than it could "
                "be; raise " [max_iter]),
            _ => return None,
        };
        Some(warning)
    }
}

/// A model that treats everyone alike looks perfectly fair, and is useless.
fn collapse_warning(model: &LfrModel, tally: &Tally) -> Option<Diagnostic> {
    let settings = &model.settings;
    let Some(target) = &model.target else {
        return tally.has_one_code().then(|| {
            message!("every row has the same code, so the perfect parity is empty; lower "
                [parity_weight] " or raise " [reconstruction_weight])
        });
    };
    let label = &target.classes[tally.constant_decision()?];
    // The ridge term is divided by the number of rows.
    let weight = |term: &Term| {
        settings.weight_of(*term) / if term.name == "ridge" { tally.whole().weight } else { 1.0 }
    };
    let rivals = Term::ALL.iter().filter(|term| !["prediction", "triplet"].contains(&term.name));
    let heaviest = rivals.rev().max_by(|a, b| weight(a).total_cmp(&weight(b)))?.as_setting();
    let or_threshold =
        if settings.multiclass { "".into() } else { message!(", or set another "[threshold]) };
    Some(message!("the model predicts `{label}` for everyone, so its perfect parity is empty; "
        "lower " heaviest " or raise " [prediction_weight] or_threshold))
}
