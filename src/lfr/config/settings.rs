//! The settings that a model keeps. Each entry here is also a builder method of `LfrParams`, a flag, a
//! Python parameter and a key of the reports' `params`.

use serde::{Deserialize, Serialize};

use crate::diagnostic::{Error, Result, bail, message};
use crate::options::{require, require_fraction, settings};
use crate::problem::lfr::{LfrData, Packing, Query};
use crate::problem::variant::{Alphas, Distance, Fairness, Guidance, LossScale, Mode};

/// Prototypes of a fair representation.
const MAX_PROTOTYPES: usize = 1024;

/// Those of a code within a gap. More would only add sampling noise to its distance.
pub(crate) const MAX_CONSTRAINED_PROTOTYPES: usize = 64;

/// The gap that a fit aims for, unless it is given one.
pub const DEFAULT_GAP: f64 = 0.02;

/// Prototypes × features.
pub(crate) const MAX_LFR_PARAMETERS: usize = 1 << 24;

#[cfg(feature = "cli")]
pub(crate) const WEIGHTED: &str =
    "The weighted model (selected by any of these, unless a gap or guide is given)";

settings! {
    /// The settings that a model was fitted with, every default filled in.
    #[command(next_help_heading = "Model")]
    pub struct LfrSettings from SharedOptions with shared_methods {
        /// Among whom the groups must be treated alike. Default: parity.
        #[arg(long, value_name = "CRITERION")]
        fairness: Fairness = Fairness::Parity,
        /// The number of codes. Default: as many, up to 4, as the rows can keep even. The weighted
        /// model has 10, or 4 in code mode.
        #[arg(long, value_name = "K")]
        prototypes: usize = 4,
        /// Keeps every label of the target as a class of its own.
        #[arg(long, num_args = 0, default_missing_value = "true")]
        multiclass: bool = false,
        /// The score from which a decision is positive. Default: 0.5.
        #[arg(long, value_name = "T")]
        threshold: f64 = 0.5,
        /// Sets the threshold so that this share of the rows gets the positive label, or the nearest
        /// share that the scores allow.
        #[arg(long, value_name = "R")]
        positive_rate: f64,
        /// Lets the model read the sensitive columns, which some laws forbid.
        #[arg(long, num_args = 0, default_missing_value = "true")]
        use_group: bool = false,
        /// The feature weights inside the distance. Default: shared, or fixed under a metric.
        #[arg(long, help_heading = WEIGHTED)]
        alphas: Alphas = Alphas::Shared,
    }
    derived {
        /// Quantile bins per numeric column; 0 for none.
        bins: usize,
        /// The seed of the starting point.
        seed: u64,
        /// How the groups were evened out.
        #[serde(flatten)]
        method: Method,
    }
}

settings! {
    /// The most accurate code whose gap is within a limit.
    #[command(next_help_heading = "Model")]
    pub struct Constrained from ConstrainedOptions with constrained_methods {
        /// The largest code distance allowed between the groups. A fit that finds no such code
        /// fails. Default: aim for an upper limit of 0.02, or as near as the rows allow.
        #[arg(long, value_name = "G")]
        max_gap: f64,
        /// Makes the maximum gap a promise about the population. The fit meets it with this
        /// confidence, or fails and names the upper limit that it reached.
        #[arg(long, value_name = "P")]
        confidence: f64,
        /// Keeps the lowest group's positive rate above this share of the highest's.
        #[arg(long, value_name = "R")]
        min_ratio: f64,
        /// Holds each sensitive attribute to the limits by itself, in place of their crossing.
        #[arg(long, num_args = 0, default_missing_value = "true", help_heading = None)]
        each: bool = false,
        /// What the codes are placed among. Default: trees.
        #[arg(long)]
        guide: Guidance = Guidance::Trees,
    }
    derived {
        /// Whether the fit chose the number of codes. If so, it also left room for sampling noise.
        auto_prototypes: bool,
        /// The weight of the prediction loss.
        prediction_weight: f64,
        /// The weight of the reconstruction error.
        reconstruction_weight: f64,
    }
}

settings! {
    /// The paper's model, which minimises a weighted sum of terms. A term that the fit has no data
    /// for has weight 0.
    #[command(next_help_heading = WEIGHTED)]
    pub struct Weighted from WeightedOptions with weighted_methods {
        /// What the weighted model is trained to release. Default: soft.
        #[arg(long)]
        mode: Mode = Mode::Soft,
        /// The distance from a row to a prototype. Default: squared.
        #[arg(long)]
        distance: Distance = Distance::Squared,
        /// Whether the losses are normalised. Default: mean.
        #[arg(long, value_name = "SCALE")]
        loss_scale: LossScale = LossScale::Mean,
        /// The weight of the gap between the groups' mean memberships. Default: 0.5, or 1 if
        /// multiclass.
        #[arg(long, value_name = "W")]
        parity_weight: f64 = 0.5,
        /// The weight of the reconstruction error. Default: 0.01. A code within a gap has 0, or 1
        /// without a target.
        #[arg(long, value_name = "W")]
        reconstruction_weight: f64 = 0.01,
        /// The weight of the prediction loss. Default: 1.
        #[arg(long, value_name = "W")]
        prediction_weight: f64 = 1.0,
        /// The weight of the smoothed decision gap. Default: 0.5, or 0 in code mode.
        #[arg(long, value_name = "W")]
        decision_weight: f64 = 0.5,
        /// The weight of how far the prototypes are from the mean, and the alphas from 1. Default: 5.
        #[arg(long, value_name = "W")]
        ridge: f64 = 5.0,
        /// The weight of the mean hinge on the triplets. Default: 0.1.
        #[arg(long, value_name = "W")]
        triplet_weight: f64 = 0.1,
    }
}

/// How a fit evens out the groups.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "FlatMethod", try_from = "FlatMethod")]
#[non_exhaustive]
pub enum Method {
    /// By a constraint on the gap.
    Constrained(Constrained),
    /// By a penalty on the gap.
    Weighted(Weighted),
}

/// Reports and model files have the keys of both methods, and a `guide` tells which it is.
#[derive(Serialize, Deserialize)]
struct FlatMethod {
    #[serde(flatten)]
    weighted: Weighted,
    #[serde(flatten)]
    constrained: ConstrainedOptions,
    auto_prototypes: bool,
}

/// The base that a weighted model's settings are laid over. A fit chooses its method itself.
impl Default for Method {
    fn default() -> Self {
        Self::Weighted(Weighted::default())
    }
}

impl From<Method> for FlatMethod {
    fn from(method: Method) -> Self {
        let (constrained, auto_prototypes) = match method {
            Method::Constrained(own) => (own.into(), own.auto_prototypes),
            Method::Weighted(_) => Default::default(),
        };
        Self { weighted: method.as_weighted(), constrained, auto_prototypes }
    }
}

impl TryFrom<FlatMethod> for Method {
    type Error = Error;

    fn try_from(FlatMethod { weighted, constrained, auto_prototypes }: FlatMethod) -> Result<Self> {
        let own = constrained.over(Constrained { auto_prototypes, ..Constrained::default() });
        match constrained.guide {
            Some(_) => Self::constrained(own, weighted),
            None if constrained == ConstrainedOptions::default() => Ok(Self::Weighted(weighted)),
            None => bail!(Usage, "a limit needs "[guide]),
        }
    }
}

impl Method {
    /// Takes the two weights that serve a constraint from `weighted`, and refuses its other forms.
    pub(crate) fn constrained(own: Constrained, weighted: Weighted) -> Result<Self> {
        let Weighted { prediction_weight, reconstruction_weight, .. } = weighted;
        check_limits(own.max_gap, own.min_ratio)?;
        if let Some(level) = own.confidence {
            let is_sound = (0.5..1.0).contains(&level);
            require(is_sound, message!([confidence]), "from 0.5 to below 1", level)?;
        }
        if own.confidence.is_some() && own.max_gap.is_none() {
            bail!(Usage, [confidence] " needs " [max_gap]);
        } else if weighted.mode == Mode::Soft {
            bail!(Usage, "a fit with " [max_gap] ", " [confidence] ", " [min_ratio] ", " [each] ", "
                [score_column] " or " [guide] " gives a code, and so does one with such a model as " [init] "; leave out "
                [mode] ", or use tune to find a soft model within a gap");
        } else if weighted.distance != Distance::Squared {
            bail!(Usage, "a code within a gap takes no "[distance = weighted.distance]);
        } else if weighted.loss_scale != LossScale::Mean {
            bail!(Usage, "a code within a gap takes no "[loss_scale = weighted.loss_scale]);
        }
        Ok(Self::Constrained(Constrained { prediction_weight, reconstruction_weight, ..own }))
    }

    pub(crate) fn chooses_prototypes(self) -> bool {
        matches!(self, Self::Constrained(Constrained { auto_prototypes: true, .. }))
    }

    /// A code within a gap is applied and measured as a code model without penalties.
    pub fn as_weighted(self) -> Weighted {
        match self {
            Self::Weighted(weighted) => weighted,
            Self::Constrained(own) => Weighted {
                prediction_weight: own.prediction_weight,
                reconstruction_weight: own.reconstruction_weight,
                parity_weight: 0.0,
                ridge: 0.0,
                triplet_weight: 0.0,
                ..Weighted::defaults(Mode::Code, false)
            },
        }
    }
}

impl Weighted {
    pub(crate) fn defaults(mode: Mode, multiclass: bool) -> Self {
        let mut usual = Self { mode, ..Self::default() };
        if multiclass {
            // The loss of several classes is larger, and at 0.5 often outweighs this term.
            usual.parity_weight = 1.0;
        }
        if mode == Mode::Code {
            usual.decision_weight = 0.0;
        }
        usual
    }
}

impl Constrained {
    /// Whoever names both a gap and the number of codes asks about the training rows alone.
    pub(crate) fn aims_at_new_rows(&self) -> bool {
        self.auto_prototypes || self.max_gap.is_none() || self.confidence.is_some()
    }
}

/// Checks a maximum gap and a minimum ratio, of a fit or of a search.
pub(crate) fn check_limits(max_gap: Option<f64>, min_ratio: Option<f64>) -> Result<()> {
    if let Some(gap) = max_gap {
        require((0.0..=1.0).contains(&gap), message!([max_gap]), "from 0 to 1, as in 0.02", gap)?;
    }
    require_fraction(message!([min_ratio]), min_ratio)
}

impl LfrSettings {
    /// The settings of a code within a gap, if this is one.
    pub fn constrained(&self) -> Option<Constrained> {
        if let Method::Constrained(own) = self.method { Some(own) } else { None }
    }

    /// See [`Method::as_weighted`].
    pub fn weighted(&self) -> Weighted {
        self.method.as_weighted()
    }

    /// What the model is trained to release.
    pub fn mode(&self) -> Mode {
        self.weighted().mode
    }

    /// Whether the codes are placed among boosted trees' probabilities.
    pub fn has_guide(&self) -> bool {
        self.constrained().is_some_and(|own| own.guide == Guidance::Trees)
    }

    /// Whether each sensitive attribute was held to the limits by itself.
    pub fn each(&self) -> bool {
        self.constrained().is_some_and(|own| own.each)
    }

    /// The confidence of the fit's upper limit on the gap.
    pub fn level(&self) -> f64 {
        self.constrained().and_then(|own| own.confidence).unwrap_or(0.95)
    }

    pub(crate) fn is_constrained(&self) -> bool {
        self.constrained().is_some()
    }

    /// What a maximum gap limits in such a model, in words.
    pub fn gap_name(&self) -> &'static str {
        match (self.mode(), self.fairness) {
            (Mode::Soft, Fairness::Parity) => "decision gap",
            (Mode::Soft, Fairness::Opportunity) => "gap in true positive rate",
            (Mode::Soft, Fairness::Odds) => "gap in equalised odds",
            (Mode::Code, Fairness::Parity) => "code distance",
            (Mode::Code, Fairness::Opportunity) => "code distance among positives",
            (Mode::Code, Fairness::Odds) => "code distance within labels",
        }
    }

    pub(crate) fn packing(&self, data: &LfrData<'_>) -> Packing {
        Packing {
            prototypes: self.prototypes,
            features: data.shape.width(),
            linear_features: 0,
            classes: self.multiclass.then_some(data.roles.classes),
            alpha_rows: match self.alphas {
                Alphas::Shared => 1,
                Alphas::PerGroup => data.roles.groups,
                Alphas::Fixed => 0,
            },
        }
    }

    /// A question about a model with these settings, at a point of zeros.
    pub(crate) fn query(&self, data: &LfrData<'_>) -> Query {
        Query::new(self.packing(data), self.weighted().distance, self.threshold, data.strata.len())
    }

    /// Refuses shared settings that are out of range, or that the method cannot have.
    pub(crate) fn validate(&self) -> Result<()> {
        let Self { prototypes, multiclass, .. } = *self;
        require(prototypes >= 2, message!([prototypes]), "at least 2", prototypes)?;
        require_fraction(message!([threshold]), self.threshold)?;
        require_fraction(message!([positive_rate]), self.positive_rate)?;
        if prototypes > MAX_PROTOTYPES {
            bail!(Limit, [prototypes = prototypes] " is above the limit of {MAX_PROTOTYPES} prototypes");
        } else if self.is_constrained() && prototypes > MAX_CONSTRAINED_PROTOTYPES {
            bail!(Limit, [prototypes = prototypes] " is above the limit of "
                "{MAX_CONSTRAINED_PROTOTYPES} for a code within a gap; the weighted model, which "
                [mode = "soft"] " selects, takes more");
        } else if self.has_guide() && self.alphas != Alphas::Shared {
            bail!(Usage, [alphas] " weights the features of plain prototypes, so within a gap it "
                "needs " [guide = "none"] "; " [use_group] " lets a guide read the group");
        } else if multiclass && self.mode() == Mode::Soft {
            bail!(Usage, [multiclass] " needs " [mode = "code"]);
        } else if multiclass && self.fairness == Fairness::Opportunity {
            bail!(Usage, "with " [multiclass] " no label is the positive one, so use "
                [fairness = "odds"] " or parity");
        } else if multiclass && self.weighted().decision_weight > 0.0 {
            bail!(Usage, "with " [multiclass] " no label is the positive one, so " [decision_weight]
                " must be 0");
        }
        Ok(())
    }
}
