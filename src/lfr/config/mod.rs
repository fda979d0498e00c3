//! Resolves what the user asked for, once: chooses the method, fills in the defaults, and refuses what
//! does not go together.

pub(crate) mod params;
pub(crate) mod settings;

use std::sync::Arc;

use self::params::LfrParams;
use self::settings::{
    Constrained, ConstrainedOptions, DEFAULT_GAP, LfrSettings, Method, Weighted, WeightedOptions,
};
use super::objective::terms::Need;
use super::{LfrModel, Term};
use crate::data::Encoding;
use crate::diagnostic::{Result, bail, message};
use crate::io::Triplets;
use crate::metric::MetricModel;
use crate::options::{require, require_fraction};
use crate::problem::variant::{Alphas, Fairness, Guidance, Mode};
use crate::run::{Checkpoint, RunOptions, Solver};

/// Starting points of one fit.
const MAX_RESTARTS: usize = 1000;

/// All that a fit needs besides its table.
#[derive(Clone, Debug)]
pub struct LfrConfig {
    pub(crate) roles: RoleSpecs,
    pub(crate) encoding: Encoding,
    pub(crate) settings: LfrSettings,
    /// Plain prototypes to try if no guided code evens out the rows, unless the user chose the guide.
    pub(crate) fallback: Option<LfrSettings>,
    pub(crate) restarts: usize,
    pub(crate) triplets: Option<Arc<Triplets>>,
    pub(crate) metric: Option<Arc<MetricModel>>,
    pub(crate) init: Option<Arc<LfrModel>>,
    pub(crate) run: RunOptions,
    pub(crate) checkpoint: Option<Checkpoint<LfrModel>>,
}

/// The columns that are not features, as the user named them, and the share of the rows to hold out.
#[derive(Clone, Debug)]
pub(crate) struct RoleSpecs {
    pub sensitive: Vec<String>,
    pub target: Option<String>,
    pub positive: Option<String>,
    pub score: Option<String>,
    pub weight: Option<String>,
    pub id: Option<String>,
    pub holdout: Option<f64>,
}

impl LfrConfig {
    /// For a fit that serves this one, such as that of a search's candidate.
    pub(crate) fn with_settings(&self, settings: LfrSettings) -> Self {
        Self { settings, encoding: self.encoding.clone().bins(settings.bins), ..self.clone() }
    }
}

impl LfrParams {
    /// Checks all that needs no table, so that a caller can fail before it reads one.
    #[doc(hidden)]
    pub fn resolve(&self) -> Result<LfrConfig> {
        let settings = self.settings()?;
        let score = self.score_column().map(String::from);
        let is_open = self.constrained.guide.is_none() && self.init.is_none() && score.is_none();
        let may_fall_back = settings.has_guide() && is_open;
        let mut encoding = self.encoding.clone();
        if !encoding.features.is_empty() {
            encoding.features.extend(score.clone());
        }
        let fallback = may_fall_back.then(|| self.clone().guide(Guidance::None).settings().ok());
        let Self { sensitive, target, positive, weight, id, holdout, .. } = self.clone();
        Ok(LfrConfig {
            roles: RoleSpecs { sensitive, target, positive, score, weight, id, holdout },
            encoding,
            settings,
            fallback: fallback.flatten(),
            restarts: self.restarts.unwrap_or(1),
            triplets: self.triplets.clone(),
            metric: self.metric.clone(),
            init: self.init.clone(),
            run: self.run.with_own_clock(),
            checkpoint: self.checkpoint.clone(),
        })
    }

    /// The settings that a fit would have, or the reason that it would refuse these.
    pub fn settings(&self) -> Result<LfrSettings> {
        let inherited = self.init.as_ref().map(|init| init.settings);
        let method = self.method(inherited)?;
        let mut base = inherited.unwrap_or_else(|| self.defaults(method));
        if method.chooses_prototypes() {
            base.prototypes = LfrSettings::default().prototypes;
        }
        if self.shared.threshold.is_some() {
            base.positive_rate = None;
        }
        let mut settings = LfrSettings { method, seed: self.run.seed, ..self.shared.over(base) };
        if self.shared.alphas.is_none() && settings.has_guide() {
            settings.alphas = Alphas::Shared;
        } else if self.shared.alphas.is_none() && settings.use_group {
            settings.alphas = Alphas::PerGroup;
        }
        settings.validate()?;
        self.check_roles(&settings)?;
        self.check_method(&settings)?;
        inherited.map_or(Ok(()), |inherited| check_inherited(&settings, &inherited))?;
        Ok(settings)
    }

    /// The column of the score, which an init model passes on.
    fn score_column(&self) -> Option<&str> {
        self.score.as_deref().or(self.init.as_ref().and_then(|init| init.score()))
    }

    /// Whether there is something for the codes to predict.
    fn has_labels(&self) -> bool {
        self.target.is_some() || self.score_column().is_some()
    }

    fn defaults(&self, method: Method) -> LfrSettings {
        let mut usual = LfrSettings { bins: self.encoding.bins, ..LfrSettings::default() };
        if method.as_weighted().mode == Mode::Soft {
            usual.prototypes = 10;
        }
        if self.metric.is_some() {
            usual.alphas = Alphas::Fixed;
        }
        usual
    }

    /// Whether a setting was given that only the weighted model has.
    fn names_the_weighted_model(&self) -> bool {
        self.weighted != WeightedOptions::default()
            || self.shared.alphas.is_some()
            || self.restarts.is_some()
            || self.triplets.is_some()
    }

    /// The same for a code within a gap.
    pub(super) fn names_a_constraint(&self) -> bool {
        self.constrained != ConstrainedOptions::default() || self.score.is_some()
    }

    fn method(&self, inherited: Option<LfrSettings>) -> Result<Method> {
        let is_constrained = match inherited {
            _ if self.names_a_constraint() => true,
            Some(inherited) => inherited.is_constrained(),
            None => !self.has_no_groups && !self.names_the_weighted_model(),
        };
        let weighted = self.weighted(is_constrained, inherited)?;
        if !is_constrained {
            return Ok(Method::Weighted(weighted));
        }
        let base = inherited.and_then(|inherited| inherited.constrained());
        let mut own = self.constrained.over(base.unwrap_or_default());
        own.max_gap = own.max_gap.or(own.confidence.map(|_| DEFAULT_GAP));
        // Plain prototypes start from those of the init model, so their number is settled.
        let is_open = inherited.is_none_or(|init| init.has_guide() && own.auto_prototypes);
        let auto_prototypes = is_open && self.shared.prototypes.is_none();
        let method = Method::constrained(Constrained { auto_prototypes, ..own }, weighted)?;
        for term in Term::ALL.iter().filter(|term| !term.serves_a_constraint()) {
            if term.weight(self.weighted.over(method.as_weighted())) > 0.0 {
                let setting = term.as_setting();
                bail!(Usage, "a code within a gap has the gap as a constraint, so it takes no " setting);
            }
        }
        Ok(method)
    }

    /// The form and the terms' weights.
    fn weighted(&self, is_constrained: bool, inherited: Option<LfrSettings>) -> Result<Weighted> {
        let multiclass = self.shared.multiclass == Some(true);
        let is_open = inherited.is_none() && !self.names_the_weighted_model();
        let mut base = inherited.map_or_else(Weighted::default, |init| init.weighted());
        if is_constrained || (multiclass && is_open) {
            base.mode = Mode::Code;
        }
        let mut usual = Weighted::defaults(self.weighted.mode.unwrap_or(base.mode), multiclass);
        if !self.has_labels() && (is_constrained || is_open) {
            usual.reconstruction_weight = 1.0;
        } else if is_constrained {
            usual.reconstruction_weight = 0.0;
        }
        // A term that the first fit lacked has weight 0 there, which is not a choice to inherit.
        let init =
            self.init.as_ref().filter(|init| init.settings.is_constrained() == is_constrained);
        let was_fitted = |term: Term| init.is_some_and(|init| init.has_term(term));
        for &term in Term::ALL.iter().filter(|&&term| !was_fitted(term)) {
            *term.weight_mut(&mut base) = term.weight(usual);
        }
        let mut weighted = self.weighted.over(base);
        weighted.check_weights()?;
        let is_met = |need: &Need| match need {
            Need::Groups => !self.sensitive.is_empty(),
            Need::Labels => self.has_labels(),
            Need::Triplets => self.triplets.is_some(),
        };
        for term in Term::ALL.iter().filter(|term| !term.needs.iter().all(is_met)) {
            *term.weight_mut(&mut weighted) = 0.0;
        }
        Ok(weighted)
    }

    /// Refuses settings that lack the column that they are about.
    fn check_roles(&self, settings: &LfrSettings) -> Result<()> {
        require_fraction(message!([holdout]), self.holdout)?;
        let has_threshold = self.shared.threshold.is_some();
        if self.sensitive.is_empty() {
            if !self.has_no_groups {
                bail!(Usage, "a fair model needs the groups to treat alike: name them with " [sensitive]
                    {", or say that there are none with " [without_groups]});
            } else if settings.is_constrained() {
                bail!(Usage, "a code within a gap needs "[sensitive]);
            } else if settings.use_group {
                bail!(Usage, [use_group] " needs " [sensitive]);
            } else if settings.alphas == Alphas::PerGroup {
                bail!(Usage, [alphas = "per-group"] " needs " [sensitive]);
            }
        }
        if settings.positive_rate.is_some() && (self.target.is_none() || settings.multiclass) {
            bail!(Usage, [positive_rate] " needs " [target] ", and no " [multiclass]);
        } else if settings.positive_rate.is_some() && has_threshold {
            bail!(Usage, [positive_rate] " sets the threshold, so leave out " [threshold]);
        }
        if self.target.is_none() {
            if settings.constrained().is_some_and(|own| own.min_ratio.is_some()) {
                bail!(Usage, [min_ratio] " needs " [target]);
            } else if self.positive.is_some() {
                bail!(Usage, [positive] " needs " [target]);
            } else if has_threshold {
                bail!(Usage, [threshold] " needs " [target]);
            } else if settings.multiclass {
                bail!(Usage, [multiclass] " needs " [target]);
            } else if settings.fairness != Fairness::Parity {
                bail!(Usage, [fairness = settings.fairness] " compares people by their labels, so "
                    "it needs " [target]);
            }
        } else if settings.multiclass && (self.positive.is_some() || has_threshold) {
            bail!(Usage, [multiclass] " predicts the likeliest label, so it takes no " [positive]
                " or " [threshold]);
        }
        Ok(())
    }

    /// Refuses inputs and ways to run that the method cannot use.
    fn check_method(&self, settings: &LfrSettings) -> Result<()> {
        let restarts = self.restarts.unwrap_or(1);
        let range = format!("from 1 to the limit of {MAX_RESTARTS}");
        require((1..=MAX_RESTARTS).contains(&restarts), message!([restarts]), &range, restarts)?;
        let (has_metric, has_guide) = (self.metric.is_some(), settings.has_guide());
        let Weighted { prediction_weight, reconstruction_weight, .. } = settings.weighted();
        let has_group_alphas = !has_metric && settings.alphas == Alphas::PerGroup;
        if settings.is_constrained() && self.triplets.is_some() {
            bail!(Usage, "a code within a gap takes no "[triplets]);
        } else if self.score.is_some() && !has_guide {
            bail!(Usage, [score_column] " is part of a guide, so it takes no " [guide = "none"]);
        } else if self.score_column().is_some() && (settings.multiclass || has_metric) {
            bail!(Usage, [score_column] " takes no " [multiclass] " and no " [metric]);
        } else if has_guide && restarts > 1 {
            bail!(Usage, "a guided code has one start, so " [restarts] " needs " [guide = "none"]);
        } else if settings.use_group && !has_guide && !has_group_alphas {
            bail!(Usage, "without a guide, " [use_group] " means " [alphas = "per-group"]
                ", so it takes no other " [alphas] " and no " [metric]);
        } else if settings.is_constrained() && prediction_weight + reconstruction_weight == 0.0 {
            bail!(Usage, "the code would have nothing to keep; give " [reconstruction_weight]
                ", or " [target] " and " [prediction_weight] ", above 0");
        } else if self.run.solver == Solver::Newton {
            bail!(Usage, [solver = "newton"] " is only for diagonal metrics");
        } else if has_metric && !has_guide && settings.alphas != Alphas::Fixed {
            bail!(Usage, [metric] " already weights the features, so it needs " [alphas = "fixed"]);
        } else if self.triplets.is_some() && settings.alphas != Alphas::Shared {
            bail!(Usage, [triplets] " shape the shared alphas, so they need " [alphas = "shared"]
                " and no " [metric]);
        } else if self.triplets.is_none() && self.weighted.triplet_weight.is_some() {
            bail!(Usage, [triplet_weight] " needs " [triplets]);
        } else if has_metric && !self.encoding.is_default() {
            bail!(Usage, [metric] " brings its own encoding: leave out " [features] ", " [ignore]
                ", " [categorical] ", " [missing] ", " [scale] " and " [bins]);
        }
        Ok(())
    }
}

/// Refuses to change what the parameters of the init model depend on.
fn check_inherited(own: &LfrSettings, init: &LfrSettings) -> Result<()> {
    if init.has_guide() && !own.has_guide() {
        bail!(Usage, [guide] " must be as in the " [init] " model; leave it out");
    } else if own.multiclass != init.multiclass {
        bail!(Usage, [multiclass] " must be as in the " [init] " model; leave it out");
    } else if !own.has_guide() && (own.prototypes, own.alphas) != (init.prototypes, init.alphas) {
        bail!(Usage, [prototypes] " and " [alphas] " must be those of the " [init] " model; leave "
            "them out");
    }
    Ok(())
}
