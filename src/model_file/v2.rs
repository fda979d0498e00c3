//! Format version 2. It shares with version 1 the parts that did not change.
//!
//! Once released, these structs only gain keys whose absence means what the file meant before. Any
//! other change needs a new version and a migration.

use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::to_raw_value;

pub(super) use super::v1::{Bins, Categorical, Fingerprint, MetricSettings, Position, Test};

pub(super) type Frontier = super::v1::Frontier<Candidate>;
pub(super) type Figures = super::v1::Candidate<Settings>;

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
    /// Under `each`, what those groups are in each attribute. The file then `requires` it.
    #[serde(default, skip_serializing_if = "Vec::is_empty", serialize_with = "line_by_line")]
    pub group_values: Vec<Vec<Option<String>>>,
    pub weight: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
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
    #[serde(default, skip_serializing_if = "Vec::is_empty", serialize_with = "line_by_line")]
    pub sketches: Vec<Sketch>,
    pub held_out: Option<Fingerprint>,
    pub frontier: Option<Frontier>,
    /// Where the score that a search started from lies beside its `frontier`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score_point: Option<ScorePoint>,
    pub loss_curve: Vec<f64>,
    /// The file then `requires` it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guide: Option<Guide>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ScorePoint {
    pub accuracy: f64,
    pub gap: f64,
    pub auc: Option<f64>,
    pub disparate_impact: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Metric {
    pub params: MetricSettings,
    /// Exactly one of these two is present.
    pub encoder: Option<Encoder>,
    pub items: Option<Vec<String>>,
    /// Exactly one of these two is present.
    pub weights: Option<Vec<f64>>,
    pub components: Option<Vec<Vec<f64>>>,
    /// Absent for the hinge, and for no prior.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loss: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prior: Option<String>,
    /// The probability that the near side is called nearer, and that a pair is called similar.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order_curve: Option<Curve>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub similarity_curve: Option<Curve>,
    pub duality_gap: Option<f64>,
    pub stop_reason: String,
    pub fingerprints: Vec<Fingerprint>,
    #[serde(default, skip_serializing_if = "Vec::is_empty", serialize_with = "line_by_line")]
    pub sketches: Vec<Sketch>,
    pub loss_curve: Vec<f64>,
}

/// A metric for search.
#[derive(Serialize, Deserialize)]
pub(super) struct Retrieval {
    pub side: String,
    pub map: String,
    /// The embedding's columns, and whether they are part of a longer list or run.
    pub columns: Vec<String>,
    pub picked_columns: bool,
    /// The queries' own list or columns, if they had others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub query_features: Vec<String>,
    pub query_id: Option<String>,
    pub document_id: Option<String>,
    pub index_base: usize,
    /// A row for each dimension. A vector is this times the columns, scaled to unit length.
    #[serde(serialize_with = "line_by_line")]
    pub matrix: Vec<Vec<f32>>,
    pub stop_reason: String,
    /// If the queries alone are mapped, tells the table of documents.
    pub first_document: Option<Fingerprint>,
    /// Of the training queries, at unit length.
    pub fingerprints: Vec<Fingerprint>,
    #[serde(serialize_with = "line_by_line")]
    pub sketches: Vec<Sketch>,
    pub loss_curve: Vec<f64>,
}

/// sigmoid(intercept + slope · ln((offset + far) / (offset + near))) of two squared distances,
/// squeezed to between `lapse` and 1 − `lapse`. A pair's far distance is 0.
#[derive(Serialize, Deserialize)]
pub(super) struct Curve {
    pub offset: f64,
    pub slope: f64,
    pub intercept: f64,
    pub lapse: f64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Sketch {
    pub rows: usize,
    pub counts: Vec<u64>,
    pub stratum_counts: Vec<u64>,
    pub doubles: usize,
    pub signs: Vec<i64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Guide {
    /// Prototypes × strata, group by group and within a group by class. Under `each` they are the
    /// groups of one attribute after another, sorted by value and with any unknown one last.
    pub prices: Vec<Vec<f64>>,
    pub importances: Vec<f64>,
    /// For each dense feature, the edges of its bins.
    #[serde(serialize_with = "line_by_line")]
    pub edges: Vec<Vec<f64>>,
    /// For each categorical column, the levels that have a bin of their own.
    #[serde(serialize_with = "line_by_line")]
    pub levels: Vec<Vec<u32>>,
    pub folds: Vec<Fold>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Fold {
    pub of_class: Vec<Forest>,
    pub of_group: Vec<Forest>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Forest {
    pub start: f32,
    #[serde(serialize_with = "line_by_line")]
    pub trees: Vec<Tree>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Tree {
    /// A leaf, a column, and the lowest and highest bin that move from it to a new leaf.
    pub splits: Vec<(u8, u32, u8, u8)>,
    pub values: Vec<f32>,
}

/// A line for each number would make a guide ten times as large.
fn line_by_line<S: Serializer>(items: &[impl Serialize], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(items.iter().map(|item| to_raw_value(item).expect("a model is plain data")))
}

#[derive(Serialize, Deserialize)]
pub(super) struct Candidate {
    #[serde(flatten)]
    pub figures: Figures,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auc: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disparate_impact: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disparate_impact_error: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub train_disparate_impact: Option<f64>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_gap: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confidence: Option<f64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub auto_prototypes: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_ratio: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guide: Option<String>,
    #[serde(skip_serializing_if = "is_off")]
    pub each: Option<bool>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub use_group: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub positive_rate: Option<f64>,
}

fn is_off(switch: &Option<bool>) -> bool {
    *switch != Some(true)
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
    /// Without it, typed values are read as they are stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reading: Option<Reading>,
    /// Each list column's name and length.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lists: Vec<(String, usize)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub durations: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<Profile>,
    /// The place among `numeric` of another model's score. The file then `requires` it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<usize>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Reading {
    Typed,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Profile {
    pub rows: usize,
    /// The numeric columns, then the categorical ones.
    #[serde(serialize_with = "line_by_line")]
    pub columns: Vec<Usual>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Usual {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread: Option<Spread>,
    pub counts: Vec<Vec<u32>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Spread {
    pub common: Option<f64>,
    pub edges: Vec<f64>,
    pub fences: Option<[f64; 2]>,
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
