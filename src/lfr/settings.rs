//! The settings of a fit, with every default filled in.

use serde::{Deserialize, Serialize};

use crate::problem::lfr::{LfrData, Packing, Query};
use crate::problem::variant::{Alphas, Distance, Fairness, LossScale, Mode};
use crate::run::{require, require_fraction};
use crate::{Error, Result};

/// Prototypes of a fair representation.
pub(crate) const MAX_PROTOTYPES: usize = 1024;

/// Prototypes × features.
pub(crate) const MAX_LFR_PARAMETERS: usize = 1 << 24;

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
    /// The weight of the gap between the groups' mean memberships.
    pub parity_weight: f64,
    /// The weight of the reconstruction error.
    pub reconstruction_weight: f64,
    /// The weight of the prediction loss; 0 without a target.
    pub prediction_weight: f64,
    /// The weight of the smoothed decision gap; 0 without a target.
    pub decision_weight: f64,
    /// The weight of the pull of prototypes to the mean and of alphas to 1.
    pub ridge: f64,
    /// The weight of the triplet hinge; 0 without triplets.
    pub triplet_weight: f64,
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

fn default_threshold() -> f64 {
    0.5
}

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

    pub(crate) fn defaults(mode: Mode) -> Self {
        let soft = mode == Mode::Soft;
        Self {
            prototypes: if soft { 10 } else { 4 },
            mode,
            distance: Distance::default(),
            alphas: Alphas::default(),
            loss_scale: LossScale::default(),
            bins: 0,
            parity_weight: 0.5,
            reconstruction_weight: 0.01,
            prediction_weight: 1.0,
            decision_weight: if soft { 0.5 } else { 0.0 },
            ridge: 5.0,
            triplet_weight: 0.1,
            seed: 0,
            fairness: Fairness::default(),
            threshold: default_threshold(),
            multiclass: false,
        }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        require(self.prototypes >= 2, "--prototypes", "at least 2", self.prototypes)?;
        if self.prototypes > MAX_PROTOTYPES {
            return Err(Error::limit(format!(
                "--prototypes {} is above the limit of {MAX_PROTOTYPES} prototypes",
                self.prototypes
            )));
        }
        for (flag, weight) in [
            ("--parity-weight", self.parity_weight),
            ("--reconstruction-weight", self.reconstruction_weight),
            ("--prediction-weight", self.prediction_weight),
            ("--decision-weight", self.decision_weight),
            ("--ridge", self.ridge),
            ("--triplet-weight", self.triplet_weight),
        ] {
            require((0.0..=1e12).contains(&weight), flag, "from 0 to 1e12", weight)?;
        }
        require_fraction("--threshold", self.threshold)?;
        let conflict = match self {
            Self { multiclass: false, .. } => return Ok(()),
            Self { mode: Mode::Soft, .. } => "--multiclass needs --mode code",
            Self { fairness: Fairness::Opportunity, .. } => {
                "with --multiclass no label is the positive one, so use --fairness odds or parity"
            }
            _ if self.decision_weight > 0.0 => {
                "with --multiclass no label is the positive one, so --decision-weight must be 0"
            }
            _ => return Ok(()),
        };
        Err(Error::usage(conflict))
    }
}
