//! What a fit says about itself.

use serde::Serialize;

use super::{MetricModel, MetricTrial};
use crate::backend::DeviceInfo;
use crate::diagnostic::Notices;
use crate::run::{Solver, StopReason};

/// A fitted metric and how close to optimal it is. It serialises as the report alone.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MetricFit {
    /// The model.
    #[serde(skip)]
    pub model: MetricModel,
    /// Whether nothing that was tried beat the untouched distance, so that the model is that.
    pub untouched: bool,
    /// With labels and rows to test on: the share of those rows that have the label of their
    /// nearest training row.
    pub knn_accuracy: Option<f64>,
    /// The same under the Euclidean distance between the encoded rows.
    pub euclidean_knn_accuracy: Option<f64>,
    /// The same with the numeric columns as given, if the encoding scales them.
    pub unscaled_knn_accuracy: Option<f64>,
    /// The number of rows behind those figures: at most 10,000.
    pub test_rows: usize,
    /// Where the fit ran.
    pub device: DeviceInfo,
    /// The solver that started the fit; never [`Solver::Auto`].
    pub solver: Solver,
    /// The number of training comparisons: triplets, pairs and quadruplets.
    pub triplets: usize,
    /// The number of items that they name.
    pub items: usize,
    /// The number of encoded features.
    pub feature_count: usize,
    /// `penalty` + C × `hinge`, in f64.
    pub objective: f64,
    /// The penalty on the metric's size.
    pub penalty: f64,
    /// The weighted sum of the comparisons' losses, before C, whichever the loss is.
    pub hinge: f64,
    /// With pairs, the squared distance that the loss sets between similar and dissimilar ones.
    pub cutoff: Option<f64>,
    /// Under [`Prior::Identity`](crate::Prior::Identity), the s of the penalty ½‖A/s − I‖².
    pub prior_scale: Option<f64>,
    /// See [`MetricModel::duality_gap`].
    pub duality_gap: Option<f64>,
    /// Whether that gap is within the tolerance. Never true without a gap.
    pub converged: bool,
    /// Passes over all the triplets.
    pub passes: usize,
    /// The triplets that were evaluated, in samples too, over their number.
    pub row_passes: f64,
    /// Why the fit ended.
    pub stop_reason: StopReason,
    /// The share of training triplets whose near item is strictly nearer, by weight. A pair must be
    /// on the right side of the cut-off that best divides the training pairs.
    pub train_accuracy: f64,
    /// The same for the test triplets, if there are any.
    pub test_accuracy: Option<f64>,
    /// The plain Euclidean distance's accuracy: on the test triplets if there are any, else on the
    /// training triplets. `None` for items without features.
    pub euclidean_accuracy: Option<f64>,
    /// The plain Euclidean distance's accuracy on the training triplets.
    pub train_euclidean_accuracy: Option<f64>,
    /// The number of test triplets.
    pub test_triplets: usize,
    /// The cross-validated share of answers, or of labels by the nearest neighbour. `None` if there
    /// are so many that the fit needs no such check. It flatters a setting that was chosen by it.
    pub validation_accuracy: Option<f64>,
    /// How many of five folds that figure is from.
    pub folds: usize,
    /// The settings that were tried, if any were left to the fit.
    pub trials: Vec<MetricTrial>,
    /// The time that the fit took.
    pub seconds: f64,
    /// The part of it that turned labels into triplets.
    pub mining_seconds: Option<f64>,
    /// Reasons not to trust the result, and what was unusual about the input.
    #[serde(flatten)]
    pub notices: Notices,
}
