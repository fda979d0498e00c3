//! Format version 2. It shares with version 1 the parts that did not change.
//!
//! Once released, these structs only gain keys whose absence means what the file meant before. Any
//! other change needs a new version and a migration.

use serde::{Deserialize, Serialize};

pub(super) use super::v1::{Bins, Categorical, Fingerprint, MetricSettings, Position, Test};

pub(super) type Metric = super::v1::Metric<Encoder>;
pub(super) type Frontier = super::v1::Frontier<Settings>;
pub(super) type Candidate = super::v1::Candidate<Settings>;

#[derive(Serialize, Deserialize)]
pub(super) struct Lfr {
    pub params: Settings,
    /// Its `values` are the classes; of two, the positive one is the last. Any other test says
    /// which rows are positive.
    pub target: Option<Split>,
    pub sensitive: Option<Vec<Split>>,
    pub groups: Vec<String>,
    /// Whether the groups' names quote the values that hold `&`.
    pub quoted_groups: bool,
    pub weight: Option<String>,
    /// Exactly one of these two is present.
    pub encoder: Option<Encoder>,
    pub metric: Option<Metric>,
    pub prototypes: Vec<Vec<f64>>,
    /// For each prototype, its probability of the positive label, or of each class.
    pub prototype_scores: Vec<Vec<f64>>,
    /// The threshold of the fit, if `params` has another.
    pub fitted_threshold: Option<f64>,
    pub alpha: Vec<Vec<f64>>,
    pub mean: Vec<f64>,
    pub stop_reason: String,
    pub resume: Option<Position>,
    pub fingerprints: Vec<Fingerprint>,
    pub held_out: Option<Fingerprint>,
    pub frontier: Option<Frontier>,
    pub loss_curve: Vec<f64>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Settings {
    pub prototypes: usize,
    pub mode: String,
    pub distance: String,
    pub alphas: String,
    pub loss_scale: String,
    pub bins: usize,
    pub parity_weight: f64,
    pub reconstruction_weight: f64,
    pub prediction_weight: f64,
    pub decision_weight: f64,
    pub ridge: f64,
    pub triplet_weight: f64,
    pub seed: u64,
    pub fairness: String,
    pub threshold: f64,
    pub multiclass: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Split {
    pub column: String,
    #[serde(flatten)]
    pub test: Test,
    /// For `equals`: codes that are the same number, and do not pass.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Encoder {
    pub numeric: Vec<Numeric>,
    pub categorical: Vec<Categorical>,
    pub bins: usize,
    /// The spellings of a missing value, unless they are the usual ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Numeric {
    pub name: String,
    pub center: f64,
    pub scale: f64,
    /// Absent if they are linear.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tails: Option<Tails>,
    /// What fills a gap.
    pub mean: Option<f64>,
    pub missing_indicator: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bins: Option<Bins>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Tails {
    Compressed,
    Cut,
}
