//! Turns a table and params into the problem that the trainer solves, and trainees into models.

use std::time::Duration;

use ndarray::{Array1, Array2};
use rand::RngExt;

use super::apply::Scorer;
use super::roles::Roles;
use super::schedule::{Position, Schedule};
use super::space::{Located, Space};
use super::tally::Tally;
use super::train::Trainee;
use super::{LfrModel, LfrParams, LfrSettings};
use crate::data::{Encoder, Encoding, FeatureSource, Notices, Table};
use crate::fingerprint::Fingerprint;
use crate::limits::MAX_LFR_PARAMETERS;
use crate::problem::lfr::LfrData;
use crate::problem::triplets::TripletData;
use crate::problem::variant::Alphas;
use crate::random::{self, Purpose};
use crate::run::StopReason;
use crate::{Error, Result};

/// The space for a fit on `rows`: the init model's, the metric's, or a new encoding.
pub(crate) fn choose_space(
    params: &LfrParams,
    encoding: &Encoding,
    table: &Table,
    roles: &Roles,
    rows: &[u32],
    notices: &mut Notices,
) -> Result<Space> {
    let mut reserved = roles.columns();
    reserved.extend(params.triplets.as_ref().and_then(|triplets| triplets.id_column()));
    let (space, flag) = match (&params.init, &params.metric) {
        (Some(init), Some(metric)) if init.metric() != Some(metric) => {
            return Err(Error::usage("the --init model was not fitted with this --metric"));
        }
        (Some(init), _) => {
            init.space.encoder().check_same(encoding, table, rows, &reserved)?;
            (init.space.clone(), "--init")
        }
        (None, Some(metric)) => {
            metric.require_encoder()?;
            (Space::Metric(Box::new((**metric).clone())), "--metric")
        }
        (None, None) => {
            return Ok(Space::Encoded(Encoder::fit(table, rows, encoding, &reserved, notices)?));
        }
    };
    match roles.columns().into_iter().find(|column| space.encoder().uses(column)) {
        Some(column) => Err(Error::usage(format!(
            "the {flag} model has `{column}` among its features, so that column cannot be the \
             target or sensitive; fit that model again with --ignore {column}"
        ))),
        None => Ok(space),
    }
}

/// A fit's rows in one space.
pub(crate) struct Job<'a> {
    params: &'a LfrParams,
    roles: &'a Roles,
    space: &'a Space,
    located: &'a Located<'a>,
    pub data: LfrData<'a>,
    pub triplets: Option<TripletData>,
    pub seen: Vec<Fingerprint>,
    pub held_out: Option<Fingerprint>,
}

impl<'a> Job<'a> {
    pub fn new(
        params: &'a LfrParams,
        table: &Table,
        roles: &'a Roles,
        (space, located): (&'a Space, &'a Located<'a>),
        rows: &[u32],
        notices: &mut Notices,
    ) -> Result<Self> {
        let groups = &roles.groups;
        let data =
            LfrData::new(located, rows, &groups.codes, groups.names.len(), roles.labels.as_deref());
        if data.spread == 0.0 {
            let message = "every row has the same features, so there is nothing to learn";
            return Err(Error::data(message).within(table.name()));
        }
        let mut seen = Vec::new();
        if let Some(init) = &params.init {
            if init.settings.alphas == Alphas::PerGroup && init.groups != groups.names {
                return Err(Error::usage(format!(
                    "the --init model has alphas for the groups {}, and this table has {}",
                    init.groups.join(", "),
                    groups.names.join(", ")
                )));
            }
            seen.clone_from(&init.seen);
        } else if let Some(metric) = space.metric() {
            seen.clone_from(&metric.seen);
        }
        let mut triplets = None;
        if let Some(given) = &params.triplets {
            let mut resolved = given.resolve(table, notices)?;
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
            let items = TripletData::new(located, resolved);
            items.check_cells(items.features())?;
            triplets = Some(items);
        }
        Ok(Self { params, roles, space, located, data, triplets, seen, held_out: None })
    }

    /// Multiply-adds per evaluation of one model that a GPU could take over.
    pub fn work(&self, settings: &LfrSettings) -> f64 {
        let (shape, k) = (&self.data.shape, settings.prototypes);
        // The GPU walks the rows once for every hundred or so levels, where the CPU does so once.
        if shape.levels.iter().sum::<usize>() > 2000 * (shape.levels.len() + shape.dense / 8) {
            return 0.0;
        }
        self.data.rows.len() as f64
            * (k * (5 * (shape.dense + shape.levels.len()) + 2 * k + 40)) as f64
    }

    fn first_position(&self) -> Position {
        self.params.init.as_ref().and_then(|init| init.resume).unwrap_or_default()
    }

    pub fn schedule(&self, time: Option<Duration>) -> Schedule {
        Schedule::new(self.params.run.max_iter, time, self.first_position())
    }

    /// One trainee per restart.
    pub fn trainees(&self, settings: LfrSettings) -> Result<Vec<Trainee>> {
        let (k, rows) = (settings.prototypes, self.data.rows.len());
        if k > rows {
            return Err(Error::data(format!(
                "--prototypes {k} is more than the {rows} training rows"
            )));
        }
        let layout = self.data.layout(settings.variant(), k);
        let restarts = self.params.restarts.unwrap_or(1);
        // Each set of alphas has its own table of logits.
        let size = k * layout.features * layout.alpha_rows.max(1) * restarts;
        if size > MAX_LFR_PARAMETERS {
            return Err(Error::limit(format!(
                "prototypes × features × sets of alphas × restarts is {size}, above the limit of \
                 {MAX_LFR_PARAMETERS}; lower --prototypes or --restarts, or --ignore wide columns"
            )));
        }
        let trainee = |restart: usize| {
            let (start, position) = match &self.params.init {
                Some(init) if restart == 0 => (flatten(init), self.first_position()),
                _ => (flatten(&self.random_start(settings, restart)), Position::default()),
            };
            Trainee::new(settings, layout, start, position, self.params.run.solver)
        };
        Ok((0..restarts).map(trainee).collect())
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
                let row = self.located.encode(&[pick()]).expanded();
                for (feature, (x, mean)) in row.iter().zip(&data.mean).enumerate() {
                    prototypes[[index, feature]] = mean + 0.1 * (x - mean).clamp(-2.0, 2.0);
                }
                if (0..index).all(|earlier| prototypes.row(earlier) != prototypes.row(index)) {
                    break;
                }
            }
        }
        let alpha = Array2::ones((data.alpha_rows(settings.variant()).max(1), data.mean.len()));
        let mut model = self.model_with(settings, prototypes, Array1::from_elem(k, 0.5), alpha);
        if data.labels.is_some() {
            let sample: Vec<u32> =
                data.rows.iter().copied().step_by(data.rows.len().div_ceil(4096)).collect();
            let (mut positive, mut total) = (Array1::<f64>::zeros(k), Array1::from_elem(k, 1e-12));
            self.scorer(&model).each(&sample, |row| {
                let memberships = ndarray::aview1(row.memberships);
                positive.scaled_add(f64::from(data.label(row.row)), &memberships);
                total += &memberships;
            });
            model.scores = (positive / total).clamp(0.05, 0.95);
        }
        model
    }

    fn model_with(
        &self,
        settings: LfrSettings,
        prototypes: Array2<f64>,
        scores: Array1<f64>,
        alpha: Array2<f64>,
    ) -> LfrModel {
        LfrModel {
            settings,
            space: self.space.clone(),
            target: self.roles.target.clone(),
            sensitive: self.roles.sensitive.clone(),
            groups: self.roles.groups.names.clone(),
            prototypes,
            scores,
            alpha,
            mean: self.data.mean.clone(),
            stop_reason: StopReason::Interrupted,
            resume: None,
            loss_curve: Vec::new(),
            frontier: None,
            seen: self.seen.clone(),
            held_out: self.held_out.clone(),
        }
    }

    /// The model at a trainee's last accepted point.
    pub fn model(&self, trainee: &Trainee) -> LfrModel {
        let (layout, point) = (trainee.layout, trainee.point());
        let (k, features) = (layout.prototypes, layout.features);
        let mut model = self.model_with(
            trainee.settings,
            Array2::from_shape_fn((k, features), |(k, d)| point[k * features + d]),
            Array1::from(point[layout.scores()].to_vec()),
            Array2::from_shape_fn((layout.alpha_rows.max(1), features), |(set, d)| {
                layout.alpha(point, set, d)
            }),
        );
        model.stop_reason = trainee.stop.unwrap_or(StopReason::Interrupted);
        model.resume = (model.stop_reason == StopReason::Interrupted).then_some(trainee.position);
        model.loss_curve = crate::curve::thinned(&trainee.curve);
        model
    }

    pub fn scorer<'b>(&'b self, model: &'b LfrModel) -> Scorer<'b> {
        Scorer::new(model, self.located, &self.roles.groups.codes)
    }

    pub fn tally(&self, model: &LfrModel, rows: &[u32]) -> Tally {
        Tally::of(&self.scorer(model), model.scores.len(), self.roles, rows)
    }
}

/// The restart with the lowest objective; the first of several.
pub(crate) fn best(restarts: &[Trainee]) -> &Trainee {
    let lowest = restarts.iter().min_by(|a, b| a.objective().total_cmp(&b.objective()));
    lowest.expect("there is at least one restart")
}

fn flatten(model: &LfrModel) -> Vec<f64> {
    let learned = model.alpha.iter().filter(|_| model.settings.alphas != Alphas::Fixed);
    model.prototypes.iter().chain(&model.scores).chain(learned).copied().collect()
}
