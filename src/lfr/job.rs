//! Turns a table and config into the problem that the trainer solves, and trainees into models.

use std::ops::Range;
use std::sync::OnceLock;
use std::time::Duration;

use ndarray::{Array2, Axis, s};
use rand::RngExt;

use super::apply::Scorer;
use super::meter::Meter;
use super::model::Parameters;
use super::objective::{Evaluation, Objective};
use super::sample::Sample;
use super::schedule::{DEFAULT_ITERATIONS, Position, Schedule};
use super::schema::Schema;
use super::settings::MAX_LFR_PARAMETERS;
use super::space::Space;
use super::terms::class_chances;
use super::train::{Batch, Trainee, Trainer};
use super::whole::Local;
use super::{LfrConfig, LfrModel, LfrSettings, Terms, rate};
use crate::backend::{Backend, Effort, time_of};
use crate::data::Dataset;
use crate::data::Naming;
use crate::data::{Encoder, Encoding, TrainingRows};
use crate::diagnostic::{Notices, bail, message};
use crate::io::Table;
use crate::problem::comparisons::Comparisons;
use crate::problem::lfr::LfrData;
use crate::problem::strata::Rows;
use crate::problem::tally::Tally;
use crate::problem::variant::{Alphas, Fairness};
use crate::provenance::Provenance;
use crate::run::random::{self, Purpose};
use crate::run::{Checkpoint, CheckpointClock, StopReason};
use crate::{Error, Result};

/// The space for a fit on `rows`: the init model's, the metric's, or a new encoding.
pub(crate) fn choose_space(
    config: &LfrConfig,
    encoding: &Encoding,
    table: &Table,
    dataset: &Dataset<'_>,
    rows: &[u32],
    notices: &mut Notices,
) -> Result<Space> {
    let mut reserved = dataset.role_columns();
    reserved.extend(config.triplets.as_ref().and_then(|triplets| triplets.options.id.as_deref()));
    let (space, setting) = match (&config.init, &config.metric) {
        (Some(init), Some(metric)) if init.metric() != Some(metric) => {
            bail!(Usage, "the " [init] " model was not fitted with this " [metric]);
        }
        (Some(init), _) => {
            reserved.extend(init.weight().into_iter().chain(init.id()));
            init.schema.space.encoder().check_same(encoding, table, rows, &reserved)?;
            (init.schema.space.clone(), message!([init]))
        }
        (None, Some(metric)) => {
            metric.require_encoder()?;
            (Space::Metric(Box::new((**metric).clone())), message!([metric]))
        }
        (None, None) => {
            let rows = TrainingRows::of(dataset, rows);
            return Encoder::fit(table, rows, encoding, &reserved, notices).map(Space::Encoded);
        }
    };
    match dataset.role_columns().into_iter().find(|column| space.encoder().uses(column)) {
        Some(column) => bail!(Usage, "the " setting " model has `{column}` among its features, "
            "so that column cannot be the target, sensitive, the id or the weight; fit that model again "
            "with " [ignore = column]),
        None => Ok(space),
    }
}

/// A fit's rows in one space.
pub(crate) struct Job<'a> {
    pub config: &'a LfrConfig,
    pub dataset: &'a Dataset<'a>,
    pub sample: &'a Sample<'a>,
    pub meter: Meter,
    space: &'a Space,
    /// The rows that are held. Of a large table they are a sample, with the table's mean and spread.
    pub data: LfrData<'a>,
    pub triplets: Option<Comparisons>,
    pub provenance: Provenance,
}

/// A model, and how its fit went.
pub(crate) struct Trained {
    pub model: LfrModel,
    pub backend: Backend,
    pub terms: Terms,
    /// Of the training rows.
    pub tally: Tally,
    /// The same with a guide's chances from trees that never saw the row. Rows outside a large table's
    /// sample are such already.
    pub out_of_fold: Option<Tally>,
    pub iterations: usize,
    pub evaluations: usize,
}

impl<'a> Job<'a> {
    pub fn new(
        config: &'a LfrConfig,
        table: &Table,
        dataset: &'a Dataset<'a>,
        space: &'a Space,
        sample: &'a Sample<'a>,
        notices: &mut Notices,
    ) -> Result<Self> {
        let (groups, Rows { source, rows, .. }, held) =
            (&dataset.groups, sample.all, sample.held());
        let mut data = match sample.large.map(|large| &large.moments) {
            Some(all) => LfrData { spread: all.spread, ..LfrData::about(held, &all.mean) },
            None => LfrData::new(held.source, held.rows, held.roles),
        };
        data.unmeasured = data.roles.unmeasured(config.settings.fairness, &data.strata);
        if data.spread == 0.0 {
            let message = "every row has the same features, so there is nothing to learn";
            return Err(Error::data(message).within(table.name()));
        }
        let mut provenance = Provenance::default();
        if let Some(init) = &config.init {
            let is_start = !config.settings.has_guide();
            if is_start
                && init.settings.alphas == Alphas::PerGroup
                && init.schema.groups != groups.names
            {
                bail!(Usage, "the " [init] " model has alphas for the groups "
                    (init.schema.groups.join(", ")) ", and this table has " (groups.names.join(", ")));
            }
            let classes = dataset.target.as_ref().map(|target| &target.classes[..]);
            if init.settings.multiclass && classes != Some(init.classes()) {
                let labels = init.classes().join(", ");
                bail!(Usage, "the " [init] " model has other labels: {labels}");
            }
            provenance = init.provenance.clone();
        } else if let Some(metric) = space.metric() {
            provenance = metric.provenance.clone();
        }
        let mut triplets = None;
        if let Some(given) = &config.triplets {
            let mut resolved = given.resolve(Naming::Rows(table), notices)?.into_triplets()?;
            let count = resolved.len();
            resolved.retain(|triplet| triplet.iter().all(|row| rows.binary_search(row).is_ok()));
            if resolved.is_empty() {
                return Err(Error::data("every triplet names a row that is not a training row"));
            }
            if resolved.len() < count {
                let dropped = count - resolved.len();
                notices.push(format!(
                    "{dropped} triplets name a row outside the training rows and were left out"
                ));
            }
            let items = Comparisons::new(source, resolved.into());
            items.check_cells(items.features())?;
            triplets = Some(items);
        }
        Ok(Self {
            config,
            dataset,
            sample,
            meter: Meter::default(),
            space,
            data,
            triplets,
            provenance,
        })
    }

    /// The backend for so many batches like this one.
    pub fn choose_backend(&self, batch: &[Trainee], batches: usize) -> Result<Backend> {
        let (data, run) = (&self.data, &self.config.run);
        let per_row = |&Trainee { packing, .. }: &Trainee| {
            let (k, columns) = (packing.prototypes, data.shape.dense + data.shape.levels.len());
            k * (5 * columns + 2 * k.min(packing.features) + 40)
        };
        let work = data.rows.len() as f64 * batch.iter().map(per_row).sum::<usize>() as f64;
        let evaluations = run.max_iter.unwrap_or(DEFAULT_ITERATIONS).saturating_mul(batches);
        Backend::choose(&run.placement, Effort { work, evaluations }, |backend, thinning| {
            let data = &data.thinned(thinning);
            let ask = |trainee: &Trainee| {
                let mut query = trainee.settings.query(data);
                query.point.copy_from_slice(trainee.point());
                (query, Evaluation::new(trainee.settings, 1.0))
            };
            let (mut queries, mut evaluations): (Vec<_>, Vec<_>) = batch.iter().map(ask).unzip();
            let mut objective = Objective::new(backend, data, None)?;
            Ok(time_of(|| objective.evaluate(&mut queries, &mut evaluations))?
                .mul_f64(thinning as f64))
        })
    }

    fn first_position(&self) -> Position {
        self.config.init.as_ref().and_then(|init| init.history.resume).unwrap_or_default()
    }

    pub fn schedule(&self, time: Option<Duration>) -> Schedule {
        Schedule::new(self.config.run.max_iter, time, self.first_position())
    }

    pub fn trainer(&self) -> Trainer<'_> {
        let Self { data, sample, meter, .. } = self;
        Trainer { data, sample, meter, triplets: self.triplets.as_ref(), run: &self.config.run }
    }

    /// Minimises the weighted terms, on `backend` if one has been chosen already.
    pub fn train(
        &self,
        settings: LfrSettings,
        backend: Option<Backend>,
        time: Option<Duration>,
        progress: Range<f64>,
        checkpoint: Option<&Checkpoint<LfrModel>>,
    ) -> Result<Trained> {
        let mut trainees = self.trainees(settings);
        let mut backend = backend.map_or_else(|| self.choose_backend(&trainees, 1), Ok)?;
        let mut clock = CheckpointClock::new(checkpoint);
        let watch = &mut |trainees: &[Trainee], urgent| {
            clock.offer(urgent, || self.model(best(trainees)));
        };
        let mut batch = Batch { backend: &mut backend, trainees: &mut trainees, progress, watch };
        self.trainer().train(&mut batch, &self.schedule(time), &mut None)?;
        let trainee = best(&trainees);
        let mut model = self.model(trainee);
        if self.sample.large.is_some() {
            self.set_rate(&mut model)?;
        }
        Ok(Trained {
            tally: self.sample.whole.tally(&model)?,
            model,
            backend,
            terms: trainee.terms.unwrap_or_default(),
            out_of_fold: None,
            iterations: trainee.iterations,
            evaluations: trainee.evaluations,
        })
    }

    pub fn check_size(&self, settings: LfrSettings) -> Result<()> {
        let (k, rows) = (settings.prototypes, self.data.weight.round());
        if k as f64 > rows && !settings.method.chooses_prototypes() {
            bail!(Data, [prototypes = k] " is more than the {rows} training rows");
        }
        let packing = settings.packing(&self.data);
        let restarts = self.config.restarts;
        // Each set of alphas has its own table of logits.
        let size = k * packing.features * packing.alpha_rows.max(1) * restarts;
        if size > MAX_LFR_PARAMETERS {
            bail!(Limit, "prototypes × features × sets of alphas × restarts is {size}, above "
                "the limit of {MAX_LFR_PARAMETERS}; lower " [prototypes] " or " [restarts]
                ", or " [ignore] " wide columns");
        }
        Ok(())
    }

    /// One trainee per restart.
    pub fn trainees(&self, settings: LfrSettings) -> Vec<Trainee> {
        let packing = settings.packing(&self.data);
        let trainee = |restart: usize| {
            let (start, position) = match &self.config.init {
                Some(init) if restart == 0 => (flatten(init), self.first_position()),
                _ => (flatten(&self.random_start(settings, restart)), Position::default()),
            };
            Trainee::new(settings, packing, start, position, self.config.run.solver)
        };
        (0..self.config.restarts).map(trainee).collect()
    }

    /// Prototypes a short way from the mean towards random rows; k-means would spend some on
    /// outliers. Each score is its prototype's mean label.
    fn random_start(&self, settings: LfrSettings, restart: usize) -> LfrModel {
        let (data, k) = (&self.data, settings.prototypes);
        let mut random = random::stream(settings.seed, Purpose::Start, restart);
        let mut pick = || data.rows[random.random_range(0..data.rows.len() as u32) as usize];
        let mut prototypes = Array2::zeros((k, data.mean.len()));
        for index in 0..k {
            // Equal prototypes would get equal gradients and never part.
            for _ in 0..20 {
                let row = data.source.encode(&[pick()]).expanded();
                for (feature, (x, mean)) in row.iter().zip(&data.mean).enumerate() {
                    prototypes[[index, feature]] = mean + 0.1 * (x - mean).clamp(-2.0, 2.0);
                }
                if (0..index).all(|earlier| prototypes.row(earlier) != prototypes.row(index)) {
                    break;
                }
            }
        }
        let packing = settings.packing(data);
        let alpha = Array2::ones((packing.alpha_rows.max(1), data.mean.len()));
        let scores = Array2::from_elem((k, packing.classes.unwrap_or(1)), 0.5);
        let mut model = self.model_with(settings, prototypes, scores, alpha);
        if data.roles.class_of.is_some() {
            let sample: Vec<u32> =
                data.rows.iter().copied().step_by(data.rows.len().div_ceil(4096)).collect();
            let mut shares = Array2::from_elem((k, data.roles.classes), 1e-12);
            self.scorer(&model).each(&sample, |row| {
                let Some(class) = data.roles.class(row.row) else { return };
                let mut of_class = shares.column_mut(class);
                of_class.scaled_add(data.roles.weight(row.row), &ndarray::aview1(row.memberships));
            });
            shares /= &shares.sum_axis(Axis(1)).insert_axis(Axis(1));
            model.parameters.set_scores(match packing.classes {
                None => shares.slice(s![.., 1..]).clamp(0.05, 0.95),
                Some(_) => shares.clamp(1e-3, 1.0),
            });
        }
        model
    }

    pub fn model_with(
        &self,
        settings: LfrSettings,
        prototypes: Array2<f64>,
        scores: Array2<f64>,
        alpha: Array2<f64>,
    ) -> LfrModel {
        LfrModel {
            settings,
            schema: Schema::new(self.space.clone(), self.dataset),
            parameters: Parameters::new(prototypes, scores, alpha, self.data.mean.clone()),
            provenance: self.provenance.clone(),
            history: Default::default(),
        }
    }

    /// The model at a trainee's last accepted point. Any positive rate is that of the held rows.
    pub fn model(&self, trainee: &Trainee) -> LfrModel {
        let (packing, point) = (trainee.packing, trainee.point());
        let (k, features) = (packing.prototypes, packing.features);
        let scores = match packing.classes {
            None => point[packing.scores()].to_vec(),
            Some(classes) => {
                point[packing.scores()].chunks(classes).flat_map(class_chances).collect()
            }
        };
        let mut model = self.model_with(
            trainee.settings,
            Array2::from_shape_fn((k, features), |(k, d)| point[k * features + d]),
            Array2::from_shape_vec((k, scores.len() / k), scores).expect("a row per prototype"),
            Array2::from_shape_fn((packing.alpha_rows.max(1), features), |(set, d)| {
                packing.alpha(point, set, d)
            }),
        );
        model.history.stop_reason = trainee.stop.unwrap_or(StopReason::Interrupted);
        model.history.resume =
            (model.history.stop_reason == StopReason::Interrupted).then_some(trainee.position);
        model.history.loss_curve = crate::run::curve::thinned(&trainee.curve);
        if let Some(rate) = model.settings.positive_rate {
            let found = rate::threshold_among(self.scored(&model, self.sample.held()), rate);
            model.settings.threshold = found.unwrap_or(model.settings.threshold);
        }
        model
    }

    /// Sets the threshold by the positive rate among all the training rows, if there is such a rate.
    pub fn set_rate(&self, model: &mut LfrModel) -> Result<()> {
        if let Some(rate) = model.settings.positive_rate {
            let found = self.sample.whole.threshold(model, rate)?;
            model.settings.threshold = found.unwrap_or(model.settings.threshold);
        }
        Ok(())
    }

    /// Each row's score and weight.
    pub fn scored(&self, model: &LfrModel, rows: Rows<'_>) -> Vec<(f64, f64)> {
        Local { rows, chances: &OnceLock::new() }.scored(model)
    }

    /// The groups' tally, less those that have too few rows to measure a ratio of positive rates.
    pub fn for_ratio(&self, tally: &Tally) -> Tally {
        let unmeasured = self.data.roles.unmeasured(Fairness::Parity, &self.data.strata);
        tally.clone().passing_over(&unmeasured)
    }

    /// For the rows that are held.
    pub fn scorer<'b>(&'b self, model: &'b LfrModel) -> Scorer<'b> {
        Scorer::new(model, self.data.source, self.data.roles.group_of)
    }
}

/// The restart with the lowest objective; the first of several.
pub(crate) fn best(restarts: &[Trainee]) -> &Trainee {
    let lowest = restarts.iter().min_by(|a, b| a.objective().total_cmp(&b.objective()));
    lowest.expect("there is at least one restart")
}

pub(super) fn flatten(model: &LfrModel) -> Vec<f64> {
    let learned = model.parameters.alpha.iter().filter(|_| model.settings.alphas != Alphas::Fixed);
    // Logits are centred, which keeps them within their bounds.
    let logits = |chances: ndarray::ArrayView1<'_, f64>| {
        let logits = chances.mapv(|chance| chance.max(f64::MIN_POSITIVE).ln());
        let middle =
            (logits.fold(0.0, |a, &b| b.min(a)) + logits.fold(f64::MIN, |a, &b| b.max(a))) / 2.0;
        logits - middle
    };
    let scores: Vec<f64> = match &model.parameters.class_scores {
        Some(scores) => scores.rows().into_iter().flat_map(logits).collect(),
        None => model.parameters.scores.to_vec(),
    };
    model.parameters.prototypes.iter().chain(&scores).chain(learned).copied().collect()
}
