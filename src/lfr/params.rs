//! What the user asks of a fair representation.

use std::sync::Arc;
use std::time::Duration;

use super::settings::DEFAULT_GAP;
use super::terms::{Need, Term, with_terms};
use super::{LfrModel, LfrSettings};
use crate::data::Encoding;
use crate::diagnostic::{bail, message};
use crate::io::Triplets;
use crate::io::setters;
use crate::metric::MetricModel;
use crate::problem::variant::{Alphas, Distance, Fairness, Guidance, LossScale, Mode};
use crate::run::{Callback, Checkpoint, RunOptions, Solver, require, require_fraction};
use crate::{Error, Result};

/// Starting points of one fit.
pub(crate) const MAX_RESTARTS: usize = 1000;

/// Builds and fits a fair representation (Zemel et al. 2013).
///
/// By default that is the most accurate code within a gap, guided by trees. A setting that only the
/// paper's weighted model has selects that model instead: [`mode`](Self::mode), a term's weight,
/// [`alphas`](Self::alphas), [`distance`](Self::distance), [`loss_scale`](Self::loss_scale),
/// [`restarts`](Self::restarts) or [`triplets`](Self::triplets).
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
    has_no_groups: bool,
    pub(crate) id: Option<String>,
    pub(crate) target: Option<String>,
    pub(crate) positive: Option<String>,
    pub(crate) weight: Option<String>,
    fairness: Option<Fairness>,
    threshold: Option<f64>,
    multiclass: Option<bool>,
    max_gap: Option<f64>,
    confidence: Option<f64>,
    min_ratio: Option<f64>,
    pub(super) guide: Option<Guidance>,
    use_group: Option<bool>,
    positive_rate: Option<f64>,
    pub(crate) encoding: Encoding,
    pub(crate) prototypes: Option<usize>,
    mode: Option<Mode>,
    distance: Option<Distance>,
    alphas: Option<Alphas>,
    loss_scale: Option<LossScale>,
    /// By term, where given.
    pub(super) weights: [Option<f64>; Term::ALL.len()],
    pub(crate) restarts: Option<usize>,
    pub(crate) holdout: Option<f64>,
    pub(crate) triplets: Option<Arc<Triplets>>,
    pub(crate) metric: Option<Arc<MetricModel>>,
    pub(crate) init: Option<Arc<LfrModel>>,
    pub(crate) run: RunOptions,
    pub(crate) checkpoint: Option<Checkpoint<LfrModel>>,
}

macro_rules! declare {
    ($($name:ident: $type:ty, $setting:ident, $about:literal, $default:literal = $weight:expr,
        $needs:tt, $evaluate:expr;)+) => {
        impl LfrParams {
            $(#[doc = concat!("The weight of ", $about, ". Default: ", $default, ".")]
            #[must_use]
            pub fn $setting(self, weight: f64) -> Self {
                self.term_weight(Term::named(stringify!($name)), weight)
            })+
        }
    };
}
with_terms!(declare);

impl LfrParams {
    /// The defaults, with no sensitive column and no target yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the groups, as `sex`, `race=Black` or `age>25`. A second call crosses the groups.
    #[must_use]
    pub fn sensitive(mut self, spec: impl Into<String>) -> Self {
        self.sensitive.push(spec.into());
        self
    }

    /// Says that there are no groups, in place of [`sensitive`](Self::sensitive). The fit is then
    /// the weighted model without its fairness terms.
    #[must_use]
    pub fn without_groups(self) -> Self {
        Self { has_no_groups: true, ..self }
    }

    setters! {
        /// The column that names the people. Each counts once, however many rows they have, and is
        /// held out whole.
        id: impl Into<String> => id = Some;
        /// The column to predict, or a rule for the positive rows such as `grade>=10`. Without one,
        /// the model only represents.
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
        /// Sets the threshold so that this share of the training rows is accepted, or the nearest share
        /// that the scores allow.
        positive_rate: f64 => positive_rate = Some;
        /// The most that the code distance may be, among those whom [`fairness`](Self::fairness)
        /// compares. A fit that misses it on its own rows fails with
        /// [`ErrorKind::Missed`](crate::ErrorKind::Missed). Without it, the fit aims for an upper limit
        /// of 0.02 in the population, or as near as the rows allow.
        max_gap: f64 => max_gap = Some;
        /// Makes the maximum gap, 0.02 unless given, a promise about the population: the fit fails
        /// unless its upper limit at this confidence is within the gap.
        confidence: f64 => confidence = Some;
        /// Also keeps the lowest group's positive rate above this share of the highest's.
        min_ratio: f64 => min_ratio = Some;
        /// What the codes are placed among. Default: `trees`.
        guide: Guidance => guide = Some;
        /// Lets the model read the sensitive columns, which some laws forbid. Without a guide, this is
        /// `per-group` alphas. Default: false.
        use_group: bool => use_group = Some;
        /// Which columns are features, and how they are encoded.
        encoding: Encoding => encoding;
        /// K. Default: as many codes, up to 4, as the rows can keep even. The weighted model has 10 in
        /// `soft` mode and 4 in `code` mode.
        prototypes: usize => prototypes = Some;
        /// What the weighted model is trained to release. Default: `soft`.
        mode: Mode => mode = Some;
        /// Default: `squared`.
        distance: Distance => distance = Some;
        /// Default: `shared`, or `fixed` with a [`metric`](Self::metric).
        alphas: Alphas => alphas = Some;
        /// Default: `mean`.
        loss_scale: LossScale => loss_scale = Some;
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

    /// The weight of any term, as the method with the name of its [`setting`](Term::setting) sets it.
    #[must_use]
    pub fn term_weight(mut self, term: Term, weight: f64) -> Self {
        self.weights[term.index()] = Some(weight);
        self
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

    /// Whether a setting was given that only the weighted model has.
    fn names_the_weighted_model(&self) -> bool {
        let forms = [self.mode.is_some(), self.alphas.is_some(), self.distance.is_some()];
        let others = [self.loss_scale.is_some(), self.restarts.is_some(), self.triplets.is_some()];
        forms.contains(&true) || others.contains(&true) || self.weights.iter().any(Option::is_some)
    }

    /// These params, with the weighted model as their default.
    pub(super) fn weighted(self) -> Self {
        let mode = self.mode.or(self.init.is_none().then_some(Mode::Soft));
        Self { mode, ..self }
    }

    fn is_constrained(&self) -> bool {
        let has_limit = self.max_gap.or(self.confidence).or(self.min_ratio).is_some();
        match &self.init {
            _ if has_limit || self.guide.is_some() => true,
            Some(init) => init.settings.is_constrained(),
            None => !self.has_no_groups && !self.names_the_weighted_model(),
        }
    }

    /// Fills in the defaults and checks all that needs no table, so that a caller can fail before
    /// it reads one.
    pub fn settings(&self) -> Result<LfrSettings> {
        let inherited = self.init.as_ref().map(|init| init.settings);
        let (is_constrained, multiclass) = (self.is_constrained(), self.multiclass == Some(true));
        let max_gap = self.max_gap.or(inherited.and_then(|settings| settings.max_gap));
        let is_left_to_us = inherited.is_none() && !self.names_the_weighted_model();
        let needs_code = is_constrained || (multiclass && is_left_to_us);
        let mode = self.mode.or(needs_code.then_some(Mode::Code));
        let mode = mode.or(inherited.map(|settings| settings.mode)).unwrap_or_default();
        let mut defaults = LfrSettings::defaults(mode, multiclass);
        defaults.bins = self.encoding.bins;
        if self.metric.is_some() {
            defaults.alphas = Alphas::Fixed;
        }
        if is_constrained {
            Term::ALL.iter().for_each(|&term| defaults.set_weight(term, 0.0));
            defaults.prediction_weight = 1.0;
        }
        if self.target.is_none() && (is_constrained || is_left_to_us) {
            defaults.reconstruction_weight = 1.0;
        }
        let base = inherited.unwrap_or(defaults);
        let guide = self.guide.or(base.guide).or(is_constrained.then_some(Guidance::Trees));
        // Plain prototypes start from those of the init model, so their number is settled.
        let inherits_auto = |init: LfrSettings| init.auto_prototypes && init.has_guide();
        let auto_prototypes =
            is_constrained && self.prototypes.is_none() && inherited.is_none_or(inherits_auto);
        let use_group = self.use_group.unwrap_or(base.use_group);
        let alphas = match (guide, use_group) {
            (Some(Guidance::Trees), _) => Alphas::Shared,
            (_, true) => Alphas::PerGroup,
            (_, false) => base.alphas,
        };
        let mut settings = LfrSettings {
            prototypes: self
                .prototypes
                .unwrap_or(if auto_prototypes { defaults } else { base }.prototypes),
            auto_prototypes,
            mode,
            distance: self.distance.unwrap_or(base.distance),
            alphas: self.alphas.unwrap_or(alphas),
            loss_scale: self.loss_scale.unwrap_or(base.loss_scale),
            seed: self.run.seed,
            fairness: self.fairness.unwrap_or(base.fairness),
            threshold: self.threshold.unwrap_or(base.threshold),
            multiclass: self.multiclass.unwrap_or(base.multiclass),
            max_gap: max_gap.or(self.confidence.map(|_| DEFAULT_GAP)),
            confidence: self.confidence.or(base.confidence),
            min_ratio: self.min_ratio.or(base.min_ratio),
            guide,
            use_group,
            positive_rate: self
                .positive_rate
                .or(base.positive_rate.filter(|_| self.threshold.is_none())),
            ..base
        };
        for &term in Term::ALL {
            // A term that the first fit lacked has weight 0 there, which is not a choice to inherit.
            let had_it = self.init.as_ref().is_some_and(|init| init.has_term(term));
            let is_alike = base.is_constrained() == is_constrained;
            let fallback = if had_it && is_alike { base } else { defaults }.weight_of(term);
            settings.set_weight(term, self.weights[term.index()].unwrap_or(fallback));
        }
        settings.validate()?;
        self.check_combination(&settings, &base)?;
        let is_met = |need: &Need| match need {
            Need::Groups => !self.sensitive.is_empty(),
            Need::Labels | Need::PositiveLabel => self.target.is_some(),
            Need::Triplets => self.triplets.is_some(),
        };
        let has_no_use = |term: &&Term| is_constrained && !term.serves_a_constraint();
        if let Some(term) =
            Term::ALL.iter().filter(has_no_use).find(|t| settings.weight_of(**t) > 0.0)
        {
            let setting = term.as_setting();
            bail!(Usage, "a code within a gap has the gap as a constraint, so it takes no " setting);
        }
        for &term in Term::ALL.iter().filter(|term| !term.needs.iter().all(is_met)) {
            if term.needs.contains(&Need::Triplets) && self.weights[term.index()].is_some() {
                return Err(Error::usage(term.as_setting().then(message!(" needs "[triplets]))));
            }
            settings.set_weight(term, 0.0);
        }
        Ok(settings)
    }

    fn check_combination(&self, settings: &LfrSettings, base: &LfrSettings) -> Result<()> {
        let restarts = self.restarts.unwrap_or(1);
        let range = format!("from 1 to the limit of {MAX_RESTARTS}");
        require((1..=MAX_RESTARTS).contains(&restarts), message!([restarts]), &range, restarts)?;
        self.holdout.map_or(Ok(()), |fraction| require_fraction(message!([holdout]), fraction))?;
        let (has_metric, has_init) = (self.metric.is_some(), self.init.is_some());
        let (has_guide, is_constrained) = (settings.has_guide(), settings.is_constrained());
        let has_positives = self.target.is_some() && !settings.multiclass;
        let conflicts = [
            (
                self.sensitive.is_empty() && !self.has_no_groups,
                message!("a fair model needs the groups to treat alike: name them with " [sensitive]
                    {", or say that there are none with " [without_groups]}),
            ),
            (
                is_constrained && self.sensitive.is_empty(),
                message!("a code within a gap needs "[sensitive]),
            ),
            (
                settings.use_group && self.sensitive.is_empty(),
                message!([use_group] " needs " [sensitive]),
            ),
            (
                settings.min_ratio.is_some() && self.target.is_none(),
                message!([min_ratio] " needs " [target]),
            ),
            (
                settings.positive_rate.is_some() && !has_positives,
                message!([positive_rate] " needs " [target] ", and no " [multiclass]),
            ),
            (
                self.positive_rate.is_some() && self.threshold.is_some(),
                message!([positive_rate] " sets the threshold, so leave out " [threshold]),
            ),
            (
                is_constrained && self.triplets.is_some(),
                message!("a code within a gap takes no "[triplets]),
            ),
            (
                has_guide && restarts > 1,
                message!("a guided code has one start, so " [restarts] " needs " [guide = "none"]),
            ),
            (
                base.has_guide() && !has_guide,
                message!([guide] " must be as in the " [init] " model; leave it out"),
            ),
            (
                settings.use_group
                    && !has_guide
                    && (has_metric || settings.alphas != Alphas::PerGroup),
                message!("without a guide, " [use_group] " means " [alphas = "per-group"]
                    ", so it takes no other " [alphas] " and no " [metric]),
            ),
            (
                is_constrained
                    && settings.reconstruction_weight == 0.0
                    && (self.target.is_none() || settings.prediction_weight == 0.0),
                message!("the code would have nothing to keep; give " [reconstruction_weight]
                    ", or " [target] " and " [prediction_weight] ", above 0"),
            ),
            (
                self.run.solver == Solver::Newton,
                message!([solver = "newton"] " is only for "
                "diagonal metrics"),
            ),
            (
                self.positive.is_some() && self.target.is_none(),
                message!([positive] " needs "
                [target]),
            ),
            (
                self.threshold.is_some() && self.target.is_none(),
                message!([threshold] " needs "
                [target]),
            ),
            (
                settings.multiclass && self.target.is_none(),
                message!([multiclass] " needs "
                [target]),
            ),
            (
                settings.fairness != Fairness::Parity && self.target.is_none(),
                message!([fairness = settings.fairness] " compares people by their labels, so "
                    "it needs " [target]),
            ),
            (
                settings.multiclass && (self.positive.is_some() || self.threshold.is_some()),
                message!([multiclass] " predicts the likeliest label, so it takes no " [positive]
                    " or " [threshold]),
            ),
            (
                has_init && settings.multiclass != base.multiclass,
                message!([multiclass] " must be as in the " [init] " model; leave it out"),
            ),
            (
                has_metric && !has_guide && settings.alphas != Alphas::Fixed,
                message!([metric] " already weights the features, so it needs " [alphas = "fixed"]),
            ),
            (
                self.triplets.is_some() && settings.alphas != Alphas::Shared,
                message!([triplets] " shape the shared alphas, so they need " [alphas = "shared"]
                    " and no " [metric]),
            ),
            (
                has_metric && self.encoding != Encoding::default(),
                message!([metric] " brings its own encoding: leave out " [features] ", " [ignore]
                    ", " [categorical] ", " [missing] ", " [scale] " and " [bins]),
            ),
            (
                settings.alphas == Alphas::PerGroup && self.sensitive.is_empty(),
                message!([alphas = "per-group"] " needs " [sensitive]),
            ),
            (
                has_init
                    && !has_guide
                    && (settings.prototypes, settings.alphas) != (base.prototypes, base.alphas),
                message!([prototypes] " and " [alphas] " must be those of the " [init]
                    " model; leave them out"),
            ),
        ];
        match conflicts.into_iter().find(|(holds, _)| *holds) {
            Some((_, message)) => Err(Error::usage(message)),
            None => Ok(()),
        }
    }
}
