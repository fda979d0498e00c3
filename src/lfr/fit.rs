//! One fit, from table to model and report.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::job::{self, Job, Trained};
use super::large::Large;
use super::sample::Sample;
use super::space::{Located, Space};
use super::twins::{Kind, Twins};
use super::upper_limit::Evidence;
use super::whole::Local;
use super::{LfrModel, LfrParams, LfrSettings, Terms, constrained, copies, doubts};
use crate::Result;
use crate::backend::{Backend, DeviceInfo};
use crate::data::Dataset;
use crate::data::{Columns, Encoding, Weights};
use crate::diagnostic::{Diagnostic, Notices, bail, message};
use crate::io::Table;
use crate::problem::strata::Rows;
use crate::problem::variant::Fairness;
use crate::run::StopReason;
use crate::run::fingerprint::Fingerprint;
use crate::run::random::Purpose;
use crate::run::sketch::{self, Hashed, Sketch};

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
    /// With a guide, the same by trees that never saw the row, which is nearer to that on new rows.
    pub out_of_fold_accuracy: Option<f64>,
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
    /// Where that gap may be in the population, at 95%, allowing for sampling and selection. Only a fit
    /// with a maximum gap and the refit of a search have one.
    pub gap_upper_limit: Option<f64>,
    /// The share of training rows that get the positive decision, if there is a positive label.
    pub train_positive_rate: Option<f64>,
    /// The lowest group's positive rate over the highest's, if anyone is accepted.
    pub train_disparate_impact: Option<f64>,
    /// The share of training rows that has each code.
    pub train_code_shares: Vec<f64>,
    /// The accepted steps of the restart that was kept.
    pub iterations: usize,
    /// Its evaluations of the value and the gradient.
    pub evaluations: usize,
    /// The rows that were evaluated, for all restarts, over the number of training rows.
    pub row_passes: f64,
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
    #[serde(skip)]
    pub(crate) evidence: Evidence,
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

/// What a model will remember of its table.
pub(crate) struct Records {
    /// The whole table and its usable rows, where they are more than the training rows.
    pub wider: Vec<Fingerprint>,
    pub training: Hashed,
    pub held_out: Option<Fingerprint>,
}

impl LfrFit {
    /// How it misses these limits on its training rows, if it does.
    pub(super) fn miss(&self, max_gap: Option<f64>, min_ratio: Option<f64>) -> Option<Diagnostic> {
        let (name, gap) = (self.params.gap_name(), self.train_gap);
        if let Some(most) = max_gap.filter(|&most| gap > most) {
            return Some(message!(
                "has a {name} of {gap:.4} on its own rows, above "[max_gap = most]
            ));
        }
        match (min_ratio?, self.evidence.ratios[0].disparate_impact()) {
            (least, Some(ratio)) => (ratio < least).then(|| {
                message!(
                    "has a ratio of positive rates of {ratio:.4} on its own rows, below "
                        [min_ratio = least]
                )
            }),
            (least, None) => Some(message!("accepts no one, so it has no ratio for "
                [min_ratio = least] "; for a rare outcome set " [positive_rate])),
        }
    }

    /// A fit with a maximum gap, if it has met its limits.
    pub(crate) fn within_limits(self) -> Result<Self> {
        let LfrSettings { max_gap: max_gap @ Some(_), min_ratio, .. } = self.params else {
            return Ok(self);
        };
        let fault = match self.evidence.gaps[0].has_one_code() {
            true => {
                Some(message!("is the same for everyone, at "[max_gap = max_gap.unwrap_or(1.0)]))
            }
            false => self.miss(max_gap, min_ratio),
        };
        let Some(fault) = fault else { return Ok(self) };
        let advice = match self.stop_reason {
            StopReason::MaxTime => message!("The fit ran out of time, so raise "[max_time]),
            StopReason::MaxIter => message!("The fit ran out of iterations, so raise "[max_iter]),
            _ => "It may take looser limits, more rows in each group, or features that say more"
                .into(),
        };
        bail!(Missed, "the best code that was found " fault ". " advice);
    }
}

impl LfrParams {
    /// Fits a model to the table.
    pub fn fit(&self, table: &Table) -> Result<LfrFit> {
        let settings = self.settings()?;
        self.run.install(|| {
            let prepared = Prepared::new(self, table)?;
            prepared.fit(settings, &self.encoding, None, 0.0..1.0)?.within_limits()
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
        let all = Rows { source: &located, roles: dataset.by_row(), rows };
        let whole = Local { rows: all, chances: &OnceLock::new() };
        let large = Large::of(all, &settings, params.run.sample);
        let sample = Sample::new((all, &whole), large.as_ref(), settings.max_gap.is_none());
        let source = &located.encoded;
        let of = |rows: &[u32]| Fingerprint::of(source, rows);
        let (count, usable) = (table.rows(), &dataset.usable);
        let everything = (count > usable.len()).then(|| of(&Vec::from_iter(0..count as u32)));
        let is_split = !self.holdout.is_empty();
        let records = Records {
            wider: everything.into_iter().chain(is_split.then(|| of(usable))).collect(),
            training: sketch::Rows { source, rows, roles: Some(all.roles) }.hashed(rows.len()),
            held_out: is_split.then(|| of(&self.holdout)),
        };
        self.fit_in((&space, &located), (&sample, records), settings, (backend, progress), notices)
    }

    /// The rest of a fit, once its rows have been looked at.
    pub fn fit_in(
        &self,
        (space, located): (&Space, &Located<'_>),
        (sample, records): (&Sample<'_>, Records),
        settings: LfrSettings,
        (backend, progress): (Option<Backend>, Range<f64>),
        mut notices: Notices,
    ) -> Result<LfrFit> {
        let Self { params, table, dataset, .. } = self;
        let mut job = Job::new(params, table, dataset, space, sample, &mut notices)?;
        let Records { wider, training, held_out } = records;
        let new = [wider, vec![training.fingerprint()]].concat();
        let table_was_seen = Fingerprint::record(&mut job.seen, &new);
        Sketch::record(&mut job.sketches, &training);
        // An ancestor that was fitted on this table must have set the same rows aside.
        let inherited = params.init.as_ref().and_then(|init| init.held_out.as_ref());
        job.held_out = held_out.filter(|held_out| !table_was_seen || inherited == Some(held_out));

        let held = sample.held();
        let twins = settings.has_guide().then(|| Twins::find(held.source, held.rows, held.roles));
        let kind = Kind::of(&training.cells, dataset.weights.is_some());
        drop(training);
        let time = self.time_left();
        let Trained { model, mut backend, terms, tally, out_of_fold, iterations, evaluations } =
            match settings.max_gap {
                Some(_) => constrained::train(&job, twins.as_ref(), settings, time, progress)?,
                None => job.train(settings, backend, time, progress, params.checkpoint.as_ref())?,
            };
        let sizes = tally.groups().map(|(_, group)| group.rows);
        notices.merge(std::mem::take(&mut backend.notices));
        copies::warn(space.encoder(), &located.encoded, dataset, self.rows(), &mut notices);
        dataset.warn_of_tiny_groups(&tally, settings.fairness, &mut notices);
        dataset.warn_of_unmeasured(&job.data, &mut notices);
        let scores = || job.scored(&model, held).into_iter().map(|(score, _)| score).collect();
        doubts::warn(&model, &tally, scores, params.run.max_iter, &mut notices);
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
        let (codes, classes) = (model.settings.prototypes, model.classes().len());
        if codes < settings.prototypes {
            notices.push(
                message!("no good way was found to keep " (settings.prototypes) " codes within "
                "the limits, so the model has {codes}"),
            );
        }
        if codes < classes {
            notices.warn(message!("each code predicts one label, so {codes} codes cannot "
                "predict all {classes} labels; raise " [prototypes]));
        }
        let gap_mode = if dataset.target.is_some() { settings.mode } else { crate::Mode::Code };
        let if_supervised = |figure: f64| dataset.target.is_some().then_some(figure);
        // Where the trees have seen few of the rows, all of them tell more than a sample out of fold.
        let has_seen_many = 4 * held.rows.len() > sample.count();
        let views = || std::iter::once(&tally).chain(out_of_fold.iter().filter(|_| has_seen_many));
        let evidence = Evidence {
            gaps: views().map(|view| view.clone().passing_over(&job.data.unmeasured)).collect(),
            ratios: views().map(|view| job.for_ratio(view)).collect(),
            kind,
        };
        let train_gap = evidence.gaps[0].gap(gap_mode, settings.fairness);
        let gap_upper_limit = settings.max_gap.map(|_| {
            // Prices have next to no room to follow noise, and prototypes have some in each feature.
            let freedom = if settings.has_guide() { 1 } else { model.alpha.len() };
            let limit = evidence.upper_limit(gap_mode, settings.fairness, freedom);
            evidence.warn((train_gap, limit), settings.max_gap, settings.min_ratio, &mut notices);
            limit
        });
        Ok(LfrFit {
            device: backend.info(),
            rows: sample.count(),
            feature_count: job.data.shape.width(),
            params: model.settings,
            groups: dataset.groups.names.iter().cloned().zip(sizes).collect(),
            objective: terms.weighted(&settings),
            terms,
            train_accuracy: if_supervised(tally.accuracy()),
            out_of_fold_accuracy: out_of_fold.and_then(|tally| if_supervised(tally.accuracy())),
            train_majority_accuracy: if_supervised(tally.majority_accuracy()),
            train_decision_gap: if_supervised(tally.decision_gap(Fairness::Parity).unwrap_or(0.0)),
            train_code_distance: tally.code_distance(Fairness::Parity),
            train_equal_opportunity_gap: model
                .labels()
                .and(tally.decision_gap(Fairness::Opportunity)),
            train_equalized_odds_gap: tally.equalized_odds_gap().and_then(if_supervised),
            train_gap,
            gap_upper_limit,
            train_positive_rate: model.labels().map(|_| tally.whole().rate(1)),
            train_disparate_impact: tally.disparate_impact().and_then(if_supervised),
            train_code_shares: tally.whole().code_shares().collect(),
            iterations,
            evaluations,
            row_passes: job.meter.rows() as f64 / sample.count() as f64,
            stop_reason: model.stop_reason,
            seconds: self.started.elapsed().as_secs_f64(),
            warnings: notices.warnings(),
            notices: notices.messages(),
            diagnostics: notices.diagnostics(),
            holdout: self.holdout.clone(),
            evidence,
            model,
        })
    }
}
