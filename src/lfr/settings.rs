//! The settings of a fit, with every default filled in.

use serde::{Deserialize, Serialize};

use super::terms::{Need, Term, with_terms};
use crate::diagnostic::{bail, message};
use crate::problem::lfr::{LfrData, Packing, Query};
use crate::problem::variant::{Alphas, Distance, Fairness, LossScale, Mode};
use crate::run::{require, require_fraction};
use crate::{Error, Result};

/// Prototypes of a fair representation.
pub(crate) const MAX_PROTOTYPES: usize = 1024;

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
                }
            }
        }
    };
}
with_terms!(declare);

impl LfrSettings {
    pub(crate) fn packing(&self, data: &LfrData<'_>) -> Packing {
        Packing {
            prototypes: self.prototypes,
            features: data.shape.width(),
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
        let conflict = match self {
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
