//! One fit, from table to model and report.

use std::ops::Range;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::job::{self, Job, Trained};
use super::large::Large;
use super::sample::Sample;
use super::settings::DEFAULT_GAP;
use super::space::{Located, Space};
use super::terms::reconstruction_scale;
use super::twins::Kind;
use super::upper_limit::Evidence;
use super::whole::Local;
use super::{LfrConfig, LfrFit, LfrModel, LfrParams, LfrSettings, constrained, copies, doubts};
use crate::Result;
use crate::backend::Backend;
use crate::data::Dataset;
use crate::data::{Columns, Encoding, Weights};
use crate::diagnostic::{Notices, message};
use crate::io::Table;
use crate::problem::strata::Rows;
use crate::problem::variant::Fairness;
use crate::provenance::Digest;
use crate::provenance::sketch::EncodedRows;
use crate::run::random::Purpose;

/// A table with its roles read and its holdout set aside.
pub(crate) struct Prepared<'a> {
    pub config: &'a LfrConfig,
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
        self.resolve()?.fit(table)
    }
}

impl LfrConfig {
    /// Fits a model to the table.
    pub fn fit(&self, table: &Table) -> Result<LfrFit> {
        let settings = self.settings;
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
    pub fn new(config: &'a LfrConfig, table: &'a Table) -> Result<Self> {
        let started = Instant::now();
        let mut notices = Notices::default();
        notices.merge(table.notices.clone());
        config.triplets.iter().for_each(|triplets| notices.merge(triplets.answers.notices.clone()));
        let dataset = Dataset::for_fit(config, table, &mut notices)?;
        let split =
            |fraction| dataset.split(&dataset.usable, fraction, config.run.seed, Purpose::Holdout);
        let (kept, holdout) = config.roles.holdout.map(split).transpose()?.unzip();
        Ok(Self {
            config,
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
        self.config.run.max_time.map(|time| time.saturating_sub(self.started.elapsed()))
    }

    /// Fits on all training rows, on `backend` if one has been chosen already.
    pub fn fit(
        &self,
        settings: LfrSettings,
        encoding: &Encoding,
        backend: Option<Backend>,
        progress: Range<f64>,
    ) -> Result<LfrFit> {
        let Self { config, table, dataset, .. } = self;
        let (rows, mut notices) = (self.rows(), self.notices.clone());
        let space = job::choose_space(config, encoding, table, dataset, rows, &mut notices)?;
        let located = space.locate(dataset, &mut notices)?;
        let all = Rows { source: &located, roles: dataset.by_row(), rows };
        let whole = Local { rows: all, chances: &OnceLock::new() };
        let large = Large::of(all, &settings, config.run.sample);
        let sample = Sample::new((all, &whole), large.as_ref(), !settings.is_constrained());
        let source = &located.encoded;
        let records =
            Digest::new(EncodedRows { source, rows, roles: Some(all.roles) }, rows.len(), &[])
                .leaving_out(source, &self.holdout, &dataset.unusable());
        self.fit_in((&space, &located), (&sample, records), settings, (backend, progress), notices)
    }

    /// The rest of a fit, once its rows have been looked at.
    pub fn fit_in(
        &self,
        (space, located): (&Space, &Located<'_>),
        (sample, records): (&Sample<'_>, Digest),
        settings: LfrSettings,
        (backend, progress): (Option<Backend>, Range<f64>),
        mut notices: Notices,
    ) -> Result<LfrFit> {
        let Self { config, table, dataset, .. } = self;
        let mut job = Job::new(config, table, dataset, space, sample, &mut notices)?;
        job.provenance = std::mem::take(&mut job.provenance).after_fit(&records);

        let held = sample.held();
        let kind = match dataset.people {
            Some(_) => Kind::Sample,
            None => Kind::of(&records.hashed.cells, dataset.weights.is_some()),
        };
        drop(records);
        let time = self.time_left();
        job.check_size(settings)?;
        let trained = match settings.is_constrained() {
            true => constrained::train(&job, kind, settings, time, progress)?,
            false => job.train(settings, backend, time, progress, config.checkpoint.as_ref())?,
        };
        let evidence = Evidence::new(&job, &trained, kind);
        let Trained { model, mut backend, terms, tally, out_of_fold, iterations, evaluations } =
            trained;
        let sizes = tally.groups().map(|(_, group)| group.rows);
        notices.merge(std::mem::take(&mut backend.notices));
        copies::warn(space.encoder(), &located.encoded, dataset, self.rows(), &mut notices);
        dataset.warn_of_tiny_groups(&tally, settings.fairness, &mut notices);
        let among_all = job.data.roles.unmeasured(Fairness::Parity, &job.data.strata);
        let unmeasured =
            Vec::from_iter(among_all.iter().zip(&job.data.unmeasured).map(|(a, b)| a | b));
        let unmeasured_groups =
            dataset.name_unmeasured(&job.data.strata, &unmeasured, &mut notices);
        let scores = || job.scored(&model, held).into_iter().map(|(score, _)| score).collect();
        doubts::warn(&model, &tally, scores, config.run.max_iter, &mut notices);
        model.add_caveats(&mut notices);
        if let (None, Some(column)) =
            (&dataset.target, config.init.as_deref().and_then(LfrModel::target))
        {
            notices.warn(message!("the " [init] " model predicts `{column}`, but this one does "
                "not, for lack of " [target]));
        }
        if let (None, Some(column)) =
            (&dataset.weights, config.init.as_deref().and_then(LfrModel::weight))
        {
            notices.warn(message!("the " [init] " model's rows were weighted by `{column}`, but "
                "these are not, for lack of " [weight]));
        }
        if let (None, Some(column)) = (&dataset.id, config.init.as_deref().and_then(LfrModel::id)) {
            notices
                .warn(message!("the " [init] " model counted people by `{column}`, but this one "
                "counts rows, for lack of " [person_id]));
        }
        let (codes, classes) = (model.settings.prototypes, model.classes().len());
        if codes < settings.prototypes && !settings.method.chooses_prototypes() {
            notices.push(
                message!("no good way was found to keep " (settings.prototypes) " codes within "
                "the limits, so the model has {codes}"),
            );
        }
        if settings.has_guide() && !model.settings.has_guide() {
            notices.push("no guided code evened out these rows, so the model has plain prototypes");
        }
        if codes < classes {
            notices.warn(message!("each code predicts one label, so {codes} codes cannot "
                "predict all {classes} labels; raise " [prototypes]));
        }
        let gap_mode = if dataset.target.is_some() { settings.mode() } else { crate::Mode::Code };
        let if_supervised = |figure: f64| dataset.target.is_some().then_some(figure);
        let train_gap = evidence.gaps[0].gap(gap_mode, settings.fairness);
        let gap_upper_limit = settings.constrained().map(|limits| {
            let limit = evidence.upper_limit(&model.settings, job.data.shape.width());
            let aim = Some(limits.max_gap.unwrap_or(DEFAULT_GAP));
            evidence.warn((train_gap, limit), aim, limits.min_ratio, &mut notices);
            limit
        });
        let (overall, by_label) = (&evidence.ratios[0], tally.clone().passing_over(&unmeasured));
        let rates_say_something = !tally.has_a_decision_without_labels();
        let scale = reconstruction_scale(&job.data, settings.weighted().loss_scale);
        Ok(LfrFit {
            device: backend.info(),
            rows: sample.count(),
            feature_count: job.data.shape.width(),
            params: model.settings,
            groups: dataset.groups.names.iter().cloned().zip(sizes).collect(),
            unmeasured_groups,
            explained: 1.0 - terms.reconstruction.unwrap_or(0.0) / scale / job.data.spread,
            id: dataset.id.clone(),
            objective: settings.weighted().objective(terms),
            terms,
            train_accuracy: if_supervised(tally.accuracy()),
            out_of_fold_accuracy: out_of_fold.and_then(|tally| if_supervised(tally.accuracy())),
            train_majority_accuracy: if_supervised(tally.majority_accuracy()),
            train_decision_gap: if_supervised(
                overall.decision_gap(Fairness::Parity).unwrap_or(0.0),
            ),
            train_code_distance: overall.code_distance(Fairness::Parity),
            train_equal_opportunity_gap: model
                .labels()
                .and(by_label.decision_gap(Fairness::Opportunity))
                .filter(|_| rates_say_something),
            train_equalized_odds_gap: by_label
                .equalized_odds_gap()
                .and_then(if_supervised)
                .filter(|_| rates_say_something),
            train_gap,
            gap_upper_limit,
            train_positive_rate: model.labels().map(|_| tally.whole().rate(1)),
            train_disparate_impact: overall.disparate_impact().and_then(if_supervised),
            train_ratios: overall.ratios(model.classes()),
            train_code_shares: tally.whole().code_shares().collect(),
            iterations,
            evaluations,
            row_passes: job.meter.rows() as f64 / sample.count() as f64,
            stop_reason: model.history.stop_reason,
            seconds: self.started.elapsed().as_secs_f64(),
            notices,
            holdout: self.holdout.clone(),
            evidence,
            model,
        })
    }
}
