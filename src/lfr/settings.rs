//! The settings of a fit, with every default filled in.

use serde::{Deserialize, Serialize};

use super::terms::{Need, Term, with_terms};
use crate::diagnostic::{bail, message};
use crate::problem::lfr::{LfrData, Packing, Query};
use crate::problem::variant::{Alphas, Distance, Fairness, Guidance, LossScale, Mode};
use crate::run::{require, require_fraction};
use crate::{Error, Result};

/// Prototypes of a fair representation.
pub(crate) const MAX_PROTOTYPES: usize = 1024;

/// Those of a code within a gap. More would only add sampling noise to its distance.
pub(super) const MAX_CONSTRAINED_PROTOTYPES: usize = 64;

/// The gap that a fit aims for, unless it is given one.
pub(super) const DEFAULT_GAP: f64 = 0.02;

/// Prototypes × features.
pub(crate) const MAX_LFR_PARAMETERS: usize = 1 << 24;

/// The score from which a decision is positive, unless the user says otherwise.
fn default_threshold() -> f64 {
    0.5
}

macro_rules! declare {
    ($($name:ident: $type:ty, $setting:ident, $about:literal, $default:literal = $weight:expr,
        $needs:tt, $evaluate:expr;)+) => {
        /// The settings that a model was fitted with, every default filled in.
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub struct LfrSettings {
            /// K.
            pub prototypes: usize,
            /// What the model is trained to release.
            pub mode: Mode,
            /// The distance from a row to a prototype.
            pub distance: Distance,
            /// The feature weights inside the distance.
            pub alphas: Alphas,
            /// Whether the losses are normalised.
            pub loss_scale: LossScale,
            /// Quantile bins per numeric column; 0 for none.
            pub bins: usize,
            $(#[doc = concat!("The weight of ", $about, "; 0 if the fit lacks what that needs.")]
            #[serde(default)]
            pub $setting: f64,)+
            /// The seed of the starting point.
            pub seed: u64,
            /// Among whom the parity and decision terms compare the groups.
            #[serde(default)]
            pub fairness: Fairness,
            /// The score from which a decision is positive. A `multiclass` model has no use for it.
            #[serde(default = "default_threshold")]
            pub threshold: f64,
            /// Whether every label of the target is a class of its own.
            #[serde(default)]
            pub multiclass: bool,
            /// The code distance that the fit had to stay within, if it was given one.
            #[serde(default)]
            pub max_gap: Option<f64>,
            /// The confidence with which the population's had to be within it too, if any.
            #[serde(default)]
            pub confidence: Option<f64>,
            /// Whether the fit chose the number of codes, and how far below the gap to aim.
            #[serde(default)]
            pub auto_prototypes: bool,
            /// The least ratio of the groups' positive rates, if it was given one.
            #[serde(default)]
            pub min_ratio: Option<f64>,
            /// What the codes of a code within a gap are placed among; `None` for the weighted model.
            #[serde(default)]
            pub guide: Option<Guidance>,
            /// Whether the code was allowed to read the sensitive columns.
            #[serde(default)]
            pub use_group: bool,
            /// The share of the training rows that the threshold was set to accept.
            #[serde(default)]
            pub positive_rate: Option<f64>,
        }

        impl LfrSettings {
            /// One term's weight.
            pub fn weight_of(&self, term: Term) -> f64 {
                [$(self.$setting),+][term.index()]
            }

            pub(super) fn set_weight(&mut self, term: Term, weight: f64) {
                *[$(&mut self.$setting),+][term.index()] = weight;
            }

            pub(crate) fn defaults(mode: Mode, multiclass: bool) -> Self {
                let weight = |name| (Term::named(name).default_weight)(mode, multiclass);
                Self {
                    prototypes: if mode == Mode::Soft { 10 } else { 4 },
                    mode,
                    distance: Distance::default(),
                    alphas: Alphas::default(),
                    loss_scale: LossScale::default(),
                    bins: 0,
                    $($setting: weight(stringify!($name)),)+
                    seed: 0,
                    fairness: Fairness::default(),
                    threshold: default_threshold(),
                    multiclass,
                    max_gap: None,
                    confidence: None,
                    auto_prototypes: false,
                    min_ratio: None,
                    guide: None,
                    use_group: false,
                    positive_rate: None,
                }
            }
        }
    };
}
with_terms!(declare);

/// Checks a maximum gap and a minimum ratio, of a fit or of a search.
pub(super) fn check_limits(max_gap: Option<f64>, min_ratio: Option<f64>) -> Result<()> {
    if let Some(gap) = max_gap {
        require((0.0..=1.0).contains(&gap), message!([max_gap]), "from 0 to 1, as in 0.02", gap)?;
    }
    min_ratio.map_or(Ok(()), |ratio| require_fraction(message!([min_ratio]), ratio))
}

impl LfrSettings {
    /// Whether this is a code within a gap, and not the weighted model.
    pub fn is_constrained(&self) -> bool {
        self.guide.is_some()
    }

    /// The confidence of the fit's upper limit on the gap.
    pub fn level(&self) -> f64 {
        self.confidence.unwrap_or(0.95)
    }

    /// Whoever names both a gap and the number of codes asks about the training rows alone.
    pub(crate) fn aims_at_new_rows(&self) -> bool {
        self.auto_prototypes || self.max_gap.is_none() || self.confidence.is_some()
    }

    pub(crate) fn has_guide(&self) -> bool {
        self.guide == Some(Guidance::Trees)
    }

    /// What a maximum gap limits in such a model, in words.
    pub fn gap_name(&self) -> &'static str {
        match (self.mode, self.fairness) {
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
            priced: 0,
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
        Query::new(self.packing(data), self.distance, self.threshold, data.strata.len())
    }

    pub(crate) fn validate(&self) -> Result<()> {
        require(self.prototypes >= 2, message!([prototypes]), "at least 2", self.prototypes)?;
        if self.prototypes > MAX_PROTOTYPES {
            bail!(Limit, [prototypes = self.prototypes] " is above the limit of "
                "{MAX_PROTOTYPES} prototypes");
        }
        for &term in Term::ALL {
            let (setting, weight) = (term.as_setting(), self.weight_of(term));
            if self.multiclass
                && self.mode == Mode::Code
                && weight > 0.0
                && term.needs.contains(&Need::PositiveLabel)
            {
                bail!(Usage, "with " [multiclass] " no label is the positive one, so " setting
                    " must be 0");
            }
            require((0.0..=1e12).contains(&weight), setting, "from 0 to 1e12", weight)?;
        }
        require_fraction(message!([threshold]), self.threshold)?;
        self.positive_rate
            .map_or(Ok(()), |rate| require_fraction(message!([positive_rate]), rate))?;
        check_limits(self.max_gap, self.min_ratio)?;
        if let Some(level) = self.confidence {
            require(
                (0.5..1.0).contains(&level),
                message!([confidence]),
                "from 0.5 to below 1",
                level,
            )?;
        }
        if self.is_constrained() && self.prototypes > MAX_CONSTRAINED_PROTOTYPES {
            bail!(Limit, [prototypes = self.prototypes] " is above the limit of "
                "{MAX_CONSTRAINED_PROTOTYPES} for a code within a gap; the weighted model, which "
                [mode = "soft"] " selects, takes more");
        }
        let conflict = match self {
            Self { guide: None, max_gap: Some(_), .. }
            | Self { guide: None, min_ratio: Some(_), .. }
            | Self { max_gap: None, confidence: Some(_), .. } => {
                message!([confidence] " needs " [max_gap] ", and a limit needs " [guide])
            }
            Self { guide: Some(_), mode: Mode::Soft, .. } => {
                message!("a fit with " [max_gap] ", " [confidence] ", " [min_ratio] " or " [guide]
                    " gives a code, and so does one with such a model as " [init] "; leave out "
                    [mode] ", or use tune to find a soft model within a gap")
            }
            Self { guide: Some(_), distance: Distance::Euclidean, .. } => {
                message!("a code within a gap takes no "[distance = self.distance])
            }
            Self { guide: Some(_), loss_scale: LossScale::Sum, .. } => {
                message!("a code within a gap takes no "[loss_scale = self.loss_scale])
            }
            Self {
                guide: Some(Guidance::Trees), alphas: Alphas::PerGroup | Alphas::Fixed, ..
            } => {
                message!([alphas] " weights the features of plain prototypes, so within a gap it "
                    "needs " [guide = "none"] "; " [use_group] " lets a guide read the group")
            }
            Self { multiclass: false, .. } => return Ok(()),
            Self { mode: Mode::Soft, .. } => message!([multiclass] " needs " [mode = "code"]),
            Self { fairness: Fairness::Opportunity, .. } => {
                message!("with " [multiclass] " no label is the positive one, so use "
                    [fairness = "odds"] " or parity")
            }
            _ => return Ok(()),
        };
        Err(Error::usage(conflict))
    }
}
