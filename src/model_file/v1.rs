//! Format version 1, as released. Nothing here may change.

use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
pub(super) struct Lfr {
    pub params: Settings,
    pub target: Option<Target>,
    pub sensitive: Option<Vec<Split>>,
    pub groups: Vec<String>,
    pub encoder: Option<Encoder>,
    pub metric: Option<Metric<Encoder>>,
    pub prototypes: Vec<Vec<f64>>,
    pub prototype_scores: Vec<f64>,
    pub alpha: Vec<Vec<f64>>,
    pub mean: Vec<f64>,
    pub stop_reason: String,
    pub resume: Option<Position>,
    pub fingerprints: Vec<Fingerprint>,
    pub held_out: Option<Fingerprint>,
    pub frontier: Option<Frontier<Candidate<Settings>>>,
    pub loss_curve: Vec<f64>,
}

#[derive(Deserialize)]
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
}

#[derive(Deserialize)]
pub(super) struct Target {
    pub column: String,
    pub positive: String,
    pub negative: String,
    pub one_against_rest: bool,
}

#[derive(Deserialize)]
pub(super) struct Split {
    pub column: String,
    #[serde(flatten)]
    pub test: Test,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Test {
    Values(Vec<String>),
    Equals(String),
    Above(f64),
    AtLeast(f64),
    Below(f64),
    AtMost(f64),
}

#[derive(Deserialize)]
pub(super) struct Encoder {
    pub numeric: Vec<Numeric>,
    pub categorical: Vec<Categorical>,
    pub bins: usize,
}

#[derive(Deserialize)]
pub(super) struct Numeric {
    pub name: String,
    pub center: f64,
    pub scale: f64,
    pub mean: Option<f64>,
    pub missing_indicator: bool,
    pub bins: Option<Bins>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Bins {
    pub values: Vec<f64>,
    pub upper_edges: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Categorical {
    pub name: String,
    pub levels: Vec<Option<String>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Metric<Encoder> {
    pub params: MetricSettings,
    /// Exactly one of these two is present.
    pub encoder: Option<Encoder>,
    pub items: Option<Vec<String>>,
    /// Exactly one of these two is present.
    pub weights: Option<Vec<f64>>,
    pub components: Option<Vec<Vec<f64>>>,
    pub duality_gap: Option<f64>,
    pub stop_reason: String,
    pub fingerprints: Vec<Fingerprint>,
    pub loss_curve: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct MetricSettings {
    pub kind: String,
    pub cost: f64,
    pub id: Option<String>,
    pub index_base: usize,
    pub labels: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Position {
    pub stage: usize,
    pub iterations: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Fingerprint {
    pub rows: usize,
    pub hash: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Frontier<Candidate> {
    pub candidates: Vec<Candidate>,
    pub selected: usize,
    pub max_gap: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Candidate<Settings> {
    pub params: Settings,
    pub accuracy: f64,
    pub majority_accuracy: f64,
    pub decision_gap: f64,
    pub code_distance: f64,
    pub discrimination: f64,
    pub delta: f64,
    pub gap: f64,
    pub gap_error: f64,
    pub train_gap: f64,
    pub constant: bool,
    pub qualifies: bool,
    pub on_frontier: bool,
    pub stop_reason: String,
}
