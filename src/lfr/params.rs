//! What the user asks of a fair representation.

use std::sync::Arc;
use std::time::Duration;

use super::{LfrModel, LfrSettings};
use crate::data::{Encoding, Triplets};
use crate::metric::MetricModel;
use crate::problem::variant::{Alphas, Distance, Fairness, LossScale, Mode};
use crate::run::{Callback, Checkpoint, RunOptions, Solver, require, require_fraction, setters};
use crate::{Error, Result};

/// The value of `--restarts`.
pub(crate) const MAX_RESTARTS: usize = 1000;

/// Builds and fits a fair representation (Zemel et al. 2013).
///
/// A setting that is left alone takes its value from the [`init`](Self::init) model if there is
/// one, and otherwise the default given here.
///
/// ```
/// use fairmetric::{LfrParams, ReadOptions, Table};
///
/// let table = Table::read("datasets/german.csv", &ReadOptions::new())?;
/// let fit = LfrParams::new().sensitive("age>25").target("credit").positive("good").fit(&table)?;
/// assert!(fit.train_decision_gap.unwrap() < 0.05);
/// let predictions = fit.model.predict(&table)?;
/// assert_eq!(predictions.probabilities.len(), 1000);
/// # Ok::<(), fairmetric::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct LfrParams {
    pub(crate) sensitive: Vec<String>,
    pub(crate) target: Option<String>,
    pub(crate) positive: Option<String>,
    pub(crate) weight: Option<String>,
    fairness: Option<Fairness>,
    threshold: Option<f64>,
    multiclass: Option<bool>,
    pub(crate) encoding: Encoding,
    pub(crate) prototypes: Option<usize>,
    mode: Option<Mode>,
    distance: Option<Distance>,
    alphas: Option<Alphas>,
    loss_scale: Option<LossScale>,
    pub(crate) parity_weight: Option<f64>,
    pub(crate) reconstruction_weight: Option<f64>,
    pub(crate) prediction_weight: Option<f64>,
    pub(crate) decision_weight: Option<f64>,
    pub(crate) ridge: Option<f64>,
    pub(crate) triplet_weight: Option<f64>,
    pub(crate) restarts: Option<usize>,
    pub(crate) holdout: Option<f64>,
    pub(crate) triplets: Option<Arc<Triplets>>,
    pub(crate) metric: Option<Arc<MetricModel>>,
    pub(crate) init: Option<Arc<LfrModel>>,
    pub(crate) run: RunOptions,
    pub(crate) checkpoint: Option<Checkpoint<LfrModel>>,
}

impl LfrParams {
    /// The defaults, with no sensitive column and no target yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the groups, as `sex`, `race=Black` or `age>25`. A second call crosses the groups.
    /// Without one, the fit leaves out the fairness terms and warns.
    #[must_use]
    pub fn sensitive(mut self, spec: impl Into<String>) -> Self {
        self.sensitive.push(spec.into());
        self
    }

    setters! {
        /// The column to predict. Without one, the model only represents.
        target: impl Into<String> => target = Some;
        /// The target's positive label. By default it is 1, true or yes, or else the later of two.
        positive: impl Into<String> => positive = Some;
        /// Keeps every label of the target as a class, in `code` mode. Default: false.
        multiclass: bool => multiclass = Some;
        /// The column that says how many rows each row stands for. Rows of weight 0 take no part.
        weight: impl Into<String> => weight = Some;
        /// Among whom the groups must be treated alike. Default: `parity`.
        fairness: Fairness => fairness = Some;
        /// The score from which a decision is positive. Default: 0.5.
        threshold: f64 => threshold = Some;
        /// Which columns are features, and how they are encoded.
        encoding: Encoding => encoding;
        /// K. Default: 10 in `soft` mode and 4 in `code` mode.
        prototypes: usize => prototypes = Some;
        /// What the model is trained to release. Default: `soft`.
        mode: Mode => mode = Some;
        /// Default: `squared`.
        distance: Distance => distance = Some;
        /// Default: `shared`, or `fixed` with a [`metric`](Self::metric).
        alphas: Alphas => alphas = Some;
        /// Default: `mean`.
        loss_scale: LossScale => loss_scale = Some;
        /// The weight of the gap between the groups' mean memberships. Default: 0.5, or 1 if
        /// [`multiclass`](Self::multiclass).
        parity_weight: f64 => parity_weight = Some;
        /// The weight of the reconstruction error. Default: 0.01.
        reconstruction_weight: f64 => reconstruction_weight = Some;
        /// The weight of the prediction loss. Default: 1.
        prediction_weight: f64 => prediction_weight = Some;
        /// The weight of the smoothed decision gap. Default: 0.5 in `soft` mode, 0 in `code` mode.
        decision_weight: f64 => decision_weight = Some;
        /// The weight of the pull of prototypes to the mean and of alphas to 1. Default: 5.
        ridge: f64 => ridge = Some;
        /// The weight of the [`triplets`](Self::triplets)' hinge. Default: 0.1.
        triplet_weight: f64 => triplet_weight = Some;
        /// Fits from this many starting points and keeps the lowest objective. Default: 1.
        restarts: usize => restarts = Some;
        /// Keeps this share of the rows out of the fit, for
        /// [`AuditOptions::audit_holdout`](crate::AuditOptions::audit_holdout).
        holdout: f64 => holdout = Some;
        /// Judgements of which rows are alike, which then shape the shared alphas.
        triplets: Triplets => triplets = Some;
        /// Fits in this metric's space, with fixed alphas. The model carries the metric with it.
        metric: MetricModel => metric = Some;
        /// Starts from this model and keeps its encoding. An interrupted one resumes its schedule.
        init: LfrModel => init = Some;
        /// The device, the solver and the limits.
        run: RunOptions => run;
    }

    /// Calls `save` with the model as it stands at this interval, and before a GPU fault ends the
    /// fit.
    #[must_use]
    pub fn checkpoint(
        mut self,
        every: Duration,
        save: impl Fn(&LfrModel) + Send + Sync + 'static,
    ) -> Self {
        self.checkpoint = Some(Checkpoint { every, save: Callback(Arc::new(save)) });
        self
    }

    /// Fills in the defaults and checks all that needs no table, so that a caller can fail before
    /// it reads one.
    pub fn settings(&self) -> Result<LfrSettings> {
        let inherited = self.init.as_ref().map(|init| init.settings);
        let mode = self.mode.or(inherited.map(|settings| settings.mode)).unwrap_or_default();
        let mut defaults = LfrSettings::defaults(mode);
        // The loss of several classes is larger, and at 0.5 often outweighs the parity term.
        if self.multiclass == Some(true) {
            defaults.parity_weight = 1.0;
        }
        defaults.bins = self.encoding.bins;
        if self.metric.is_some() {
            defaults.alphas = Alphas::Fixed;
        }
        let base = inherited.unwrap_or(defaults);
        // A term that the first fit lacked has weight 0 there, which is not a choice to inherit.
        let had = |part: fn(&LfrModel) -> bool| {
            if self.init.as_deref().is_some_and(part) { base } else { defaults }
        };
        let (supervised, fair) = (had(|m| m.target.is_some()), had(|m| m.sensitive.is_some()));
        let deciding = had(|model| model.target.is_some() && model.sensitive.is_some());
        let judged = had(|model| model.settings.triplet_weight > 0.0);
        let mut settings = LfrSettings {
            prototypes: self.prototypes.unwrap_or(base.prototypes),
            mode,
            distance: self.distance.unwrap_or(base.distance),
            alphas: self.alphas.unwrap_or(base.alphas),
            loss_scale: self.loss_scale.unwrap_or(base.loss_scale),
            bins: base.bins,
            parity_weight: self.parity_weight.unwrap_or(fair.parity_weight),
            reconstruction_weight: self.reconstruction_weight.unwrap_or(base.reconstruction_weight),
            prediction_weight: self.prediction_weight.unwrap_or(supervised.prediction_weight),
            decision_weight: self.decision_weight.unwrap_or(deciding.decision_weight),
            ridge: self.ridge.unwrap_or(base.ridge),
            triplet_weight: self.triplet_weight.unwrap_or(judged.triplet_weight),
            seed: self.run.seed,
            fairness: self.fairness.unwrap_or(base.fairness),
            threshold: self.threshold.unwrap_or(base.threshold),
            multiclass: self.multiclass.unwrap_or(base.multiclass),
        };
        settings.validate()?;
        self.check_combination(&settings, &base)?;
        if self.target.is_none() {
            (settings.prediction_weight, settings.decision_weight) = (0.0, 0.0);
        }
        if self.sensitive.is_empty() {
            (settings.parity_weight, settings.decision_weight) = (0.0, 0.0);
        }
        if self.triplets.is_none() {
            settings.triplet_weight = 0.0;
        }
        Ok(settings)
    }

    fn check_combination(&self, settings: &LfrSettings, base: &LfrSettings) -> Result<()> {
        let restarts = self.restarts.unwrap_or(1);
        let range = format!("from 1 to the limit of {MAX_RESTARTS}");
        require((1..=MAX_RESTARTS).contains(&restarts), "--restarts", &range, restarts)?;
        self.holdout.map_or(Ok(()), |fraction| require_fraction("--holdout", fraction))?;
        let (has_metric, has_init) = (self.metric.is_some(), self.init.is_some());
        let conflicts = [
            (self.run.solver == Solver::Newton, "--solver newton is only for diagonal metrics"),
            (self.positive.is_some() && self.target.is_none(), "--positive needs --target"),
            (self.threshold.is_some() && self.target.is_none(), "--threshold needs --target"),
            (settings.multiclass && self.target.is_none(), "--multiclass needs --target"),
            (
                settings.fairness != Fairness::Parity && self.target.is_none(),
                "--fairness opportunity and odds compare people by their labels, so they need --target",
            ),
            (
                settings.multiclass && (self.positive.is_some() || self.threshold.is_some()),
                "--multiclass predicts the likeliest label, so it takes no --positive or --threshold",
            ),
            (
                has_init && settings.multiclass != base.multiclass,
                "--multiclass must be as in the --init model; leave it out",
            ),
            (
                self.triplet_weight.is_some() && self.triplets.is_none(),
                "--triplet-weight needs --triplets",
            ),
            (
                has_metric && settings.alphas != Alphas::Fixed,
                "--metric already weights the features, so it needs --alphas fixed",
            ),
            (
                self.triplets.is_some() && settings.alphas != Alphas::Shared,
                "--triplets shape the shared alphas, so they need --alphas shared and no --metric",
            ),
            (
                has_metric && self.encoding != Encoding::default(),
                "--metric brings its own encoding: leave out --features, --ignore, --categorical, \
                 --scale and --bins",
            ),
            (
                settings.alphas == Alphas::PerGroup && self.sensitive.is_empty(),
                "--alphas per-group needs --sensitive",
            ),
            (
                has_init
                    && (settings.prototypes, settings.alphas) != (base.prototypes, base.alphas),
                "--prototypes and --alphas must be those of the --init model; leave them out",
            ),
        ];
        match conflicts.into_iter().find(|(holds, _)| *holds) {
            Some((_, message)) => Err(Error::usage(message)),
            None => Ok(()),
        }
    }
}
