//! One fit, from its tables to its report.

use std::time::Instant;

use ndarray::Array2;
use serde::Serialize;

use super::binding::first_row;
use super::descent::Descent;
use super::figures::RetrievalScores;
use super::matrices::normalised;
use super::model::RetrievalModel;
use super::params::RetrievalParams;
use super::ranking::Ranker;
use super::start::{Pairs, untouched_map};
use super::training_set::RetrievalSet;
use super::validation::{Choice, DEFAULT_STEPS, FOLDS, Validation};
use super::verdict::{Verdict, Winner};
use crate::backend::{Backend, DeviceInfo};
use crate::data::JudgedQuery;
use crate::diagnostic::{Notices, Result, bail, message};
use crate::io::{Judgements, Table};
use crate::problem::retrieval::Maps;
use crate::problem::variant::{MapKind, Side};
use crate::provenance::Digest;
use crate::provenance::sketch::EncodedRows;
use crate::run::curve::thinned;
use crate::run::random::{self, Purpose};
use crate::run::{CheckpointClock, StopReason};

/// Where a fold lacks no more than this share of the queries, its map is the model.
const NOT_WORTH_A_REFIT: f64 = 0.05;
/// About how often a fit scores each query against a corpus that fits a shard.
const SWEEPS: usize = 40;

/// A fitted metric for search, and how it does on queries that it has not seen. It serialises as the
/// report alone.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RetrievalFit {
    /// The model.
    #[serde(skip)]
    pub model: RetrievalModel,
    /// The figures of held-out queries. They serialise at the top.
    #[serde(flatten)]
    pub held_out: RetrievalScores,
    /// Whether those are the queries of [`holdout`](RetrievalParams::holdout), under this very model.
    /// Otherwise they chose the number of steps, which flatters a little, under a fit to the other queries.
    pub is_test: bool,
    /// Whether the map was learned, or nothing clearly beat the untouched one.
    pub map: MapKind,
    /// The number of distinct queries that it was fitted on.
    pub training_queries: usize,
    /// Their relevant pairs.
    pub pairs: usize,
    /// The steps that the model took.
    pub steps: usize,
    /// The steps that were tried.
    pub steps_tried: usize,
    /// Why the fit ended.
    pub stop_reason: StopReason,
    /// Where it ran.
    pub device: DeviceInfo,
    /// The time that it took, with that of reading its files.
    pub seconds: f64,
    /// The part of that time spent in the passes that the device runs.
    pub backend_share: f64,
    /// Reasons not to trust the result, and what was unusual about the input.
    #[serde(flatten)]
    pub notices: Notices,
}

impl RetrievalParams {
    /// Fits to the embeddings of two tables, whose rows the judgements name.
    pub fn fit(
        &self,
        documents: &Table,
        queries: &Table,
        relevant: &Judgements,
    ) -> Result<RetrievalFit> {
        let (params, started) = (self.resolved()?, Instant::now());
        params.run.install(|| {
            let mut notices = Notices::default();
            let set = RetrievalSet::new(&params, [queries, documents], relevant, &mut notices)?;
            let job = Job::new(&params, &set, started)?;
            let mut backend = Ranker::choose_backend(
                &params.run.placement,
                &set.queries,
                &set.documents,
                SWEEPS * job.training.len(),
            )?;
            let mut fit = backend.retrying(|backend| job.fit(backend, notices.clone()))?;
            fit.notices.merge(backend.notices);
            fit.seconds =
                (documents.reading + queries.reading + relevant.pairs.reading + started.elapsed())
                    .as_secs_f64();
            fit.backend_share = params.run.placement.clock.share_of(fit.seconds);
            Ok(fit)
        })
    }
}

struct Job<'a> {
    params: &'a RetrievalParams,
    set: &'a RetrievalSet<'a>,
    started: Instant,
    training: Vec<&'a JudgedQuery>,
    test: Vec<&'a JudgedQuery>,
}

impl<'a> Job<'a> {
    fn new(
        params: &'a RetrievalParams,
        set: &'a RetrievalSet<'a>,
        started: Instant,
    ) -> Result<Self> {
        let (count, random) = (set.judged.len(), random::stream(set.seed, Purpose::Holdout, 0));
        let parts = random::split(
            &Vec::from_iter(0..count as u32),
            params.holdout.unwrap_or(0.0),
            |_| 0,
            random,
        );
        let [training, test] = [parts.0, parts.1]
            .map(|own| Vec::from_iter(own.into_iter().map(|at| &set.judged[at as usize])));
        if let Some(fraction) = params.holdout.filter(|_| test.is_empty()) {
            bail!(Data, [holdout = fraction] " of {count} queries is none");
        } else if training.len() < FOLDS {
            bail!(Data, "a metric for search needs at least {FOLDS} different queries with a relevant "
                "document to fit on, and there are " (training.len()));
        }
        Ok(Self { params, set, started, training, test })
    }

    fn is_over(&self) -> bool {
        self.params.run.interrupted() || self.params.run.has_spent(1.0, self.started)
    }

    fn fit(&self, backend: &Backend, mut notices: Notices) -> Result<RetrievalFit> {
        let (Self { set, params, .. }, run) = (self, &self.params.run);
        let ranker = &mut Ranker {
            passes: &mut *backend.retrieval()?,
            queries: &set.queries,
            documents: &set.documents,
        };
        let (validation, untouched) = (Validation::new(set, &self.training), untouched_map(set));
        let first = &validation.folds[0];
        let refits = first.held_out.len() as f64 > NOT_WORTH_A_REFIT * self.training.len() as f64;
        self.question_init(&validation, &mut notices);

        let mut clock = CheckpointClock::new(params.checkpoint.as_ref());
        let of_first_fold = |best: &Choice<'_>| {
            self.model(MapKind::Learned, &best.maps[0], &first.training, &best.losses)
        };
        let keep = |best: &Choice<'_>| {
            clock.offer(false, || RetrievalModel {
                stop_reason: StopReason::Interrupted,
                ..of_first_fold(best)
            })
        };
        let given = params.init.as_ref().map_or(&untouched, |init| &init.matrix);
        let limits = (run, self.started, if refits { 0.55 } else { 0.85 });
        let (best, steps_tried) = validation.choose(ranker, given, limits, keep)?;
        let ran_out = run.has_spent(limits.2, self.started);

        let (init, is_over) = (params.init.as_deref(), || self.is_over());
        let verdict = Verdict::new(ranker, &validation, &best, (&untouched, init), &is_over)?;
        run.report(0.8, f64::NAN);
        let mut model = match verdict.winner {
            Winner::Choice => {
                let refitted = if refits { self.refit(ranker, &best)? } else { None };
                refitted.unwrap_or_else(|| of_first_fold(&best))
            }
            Winner::Init(init) => RetrievalModel { file: Default::default(), ..init.clone() },
            Winner::Untouched(kind) => self.model(kind, &untouched, &self.training, &[]),
        };
        verdict.explain(&mut notices);

        let is_test = !self.test.is_empty() && !run.interrupted();
        let held_out = if is_test { self.test(ranker, &model)? } else { verdict.scores };
        if held_out.documents < set.corpus.len() {
            notices.warn(format!("the fit was cut short, so its figures are among {} of the documents, and higher than among all", held_out.documents));
        }
        model.warn_of(&held_out, &set.names, &mut notices);
        model.stop_reason = match () {
            () if run.interrupted() => StopReason::Interrupted,
            () if ran_out || self.is_over() => StopReason::MaxTime,
            () if steps_tried == run.max_iter.unwrap_or(DEFAULT_STEPS) => StopReason::MaxIter,
            () => StopReason::Stalled,
        };
        Ok(RetrievalFit {
            held_out,
            is_test,
            map: model.kind,
            training_queries: self.training.len(),
            pairs: self.training.iter().map(|own| own.relevant.len()).sum(),
            steps: if matches!(verdict.winner, Winner::Choice) { best.steps } else { 0 },
            steps_tried,
            stop_reason: model.stop_reason,
            device: backend.info(),
            seconds: 0.0,
            backend_share: 0.0,
            notices,
            model,
        })
    }

    /// Says if an init model may know the held-out queries.
    fn question_init(&self, validation: &Validation<'_>, notices: &mut Notices) {
        let Some(init) = &self.params.init else { return };
        let held_out = validation.folds.iter().flat_map(|fold| &fold.held_out).chain(&self.test);
        match init.has_seen(&self.set.queries, &Vec::from_iter(held_out.map(|own| own.row))) {
            Some(true) => notices
                .warn(message!("the " [init] " model was fitted on many of the held-out "
                "queries, so the figures flatter it; audit this one on new queries")),
            None => notices
                .push(message!("the figures hold only if the " [init] " model was not fitted "
                "on these queries, which are too few to be recognised")),
            Some(false) => {}
        }
    }

    /// The figures of the queries that took no part.
    fn test(&self, ranker: &mut Ranker<'_>, model: &RetrievalModel) -> Result<RetrievalScores> {
        let asked = [model.maps(), Maps::Untouched].map(|maps| (&self.test[..], maps));
        let (documents, figures) = self
            .set
            .among_all(&|| self.is_over(), |corpus| ranker.figures_of_each(&asked, corpus))?;
        Ok(RetrievalScores::new(&figures[0], &figures[1], documents))
    }

    /// Takes the chosen steps again on all the training queries, unless the fit must end first.
    fn refit(
        &self,
        ranker: &mut Ranker<'_>,
        choice: &Choice<'_>,
    ) -> Result<Option<RetrievalModel>> {
        let pairs = Pairs::new(self.set, &self.training);
        let mut descent = Descent::new(self.set, &self.training, &pairs, choice.start.map(&pairs));
        for step in 0..choice.steps {
            if self.is_over() {
                return Ok(None);
            }
            descent.step(ranker.passes)?;
            self.params
                .run
                .report(0.8 + 0.2 * step as f64 / choice.steps as f64, descent.losses[step]);
        }
        Ok(Some(self.model(MapKind::Learned, &descent.map, &self.training, &descent.losses)))
    }

    /// The model of a map that was fitted on these queries.
    fn model(
        &self,
        kind: MapKind,
        map: &Array2<f32>,
        judged: &[&JudgedQuery],
        losses: &[f64],
    ) -> RetrievalModel {
        let (set, rows) = (self.set, Vec::from_iter(judged.iter().map(|own| own.row)));
        let matrix = match set.rank.filter(|_| kind == MapKind::Learned) {
            Some(_) => Pairs::new(set, judged).ordered(map),
            None => normalised(map.mapv(f64::from).view()),
        };
        let inherited =
            self.params.init.as_ref().map(|init| init.provenance.clone()).unwrap_or_default();
        let encoded = EncodedRows { source: &set.queries.directions(), rows: &rows, roles: None };
        RetrievalModel {
            columns: set.columns.clone(),
            query_features: set.query_features.clone(),
            names: set.names.clone(),
            side: set.side,
            kind,
            matrix,
            stop_reason: StopReason::Stalled,
            loss_curve: thinned(losses),
            provenance: inherited.after_fit(&Digest::new(encoded, rows.len(), &[])),
            // The documents may be their own queries.
            first_document: first_row(&set.documents).filter(|own| {
                set.side == Side::Query
                    && kind == MapKind::Learned
                    && Some(own) != first_row(&set.queries).as_ref()
            }),
            file: Default::default(),
        }
    }
}
