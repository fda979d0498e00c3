//! What a fit says about itself.

pub(super) mod knn;
mod warnings;

use serde::Serialize;

use super::model::MetricModel;
use super::search::climb::MetricTrial;
use super::train::TrainedMetric;
use crate::backend::DeviceInfo;
use crate::diagnostic::{Notices, Result, message};
use crate::problem::comparisons::Comparisons;
use crate::run::{Solver, StopReason};
use knn::{KnnAccuracy, TestRows};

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
    /// The relative duality gap, in f64: no metric of this kind has an objective lower by more.
    /// `None` below full rank or with the `t-ste` loss, where the problem is not convex.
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
    /// The time that the fit took, with that of reading its files.
    pub seconds: f64,
    /// The part of that time spent in the passes that the device runs.
    pub backend_share: f64,
    /// The seconds that turned labels into triplets.
    pub mining_seconds: Option<f64>,
    /// Reasons not to trust the result, and what was unusual about the input.
    #[serde(flatten)]
    pub notices: Notices,
}

impl MetricFit {
    pub(super) fn new(
        trained: TrainedMetric<'_>,
        test_rows: Option<TestRows<'_>>,
        mut notices: Notices,
    ) -> Result<Self> {
        let accuracies = |data| trained.model.accuracies(data, &trained.training);
        let (train_accuracy, train_euclidean_accuracy) = accuracies(&trained.training);
        let tested = trained.test.as_ref().map(accuracies);
        warnings::of_training(&trained, train_accuracy, &mut notices);
        let TrainedMetric { config, model, program, solution, training, test, .. } = trained;
        let (triplets, items) = (training.len(), training.items.rows);
        let test_triplets = test.as_ref().map_or(0, Comparisons::len);
        // The search for neighbours encodes the rows again, and needs the memory.
        drop((training, test));
        let knn = match test_rows {
            Some(rows) => rows.test(&model, &mut notices)?,
            None => KnnAccuracy::default(),
        };
        if config.init().is_some() && config.holdout.is_some() {
            notices.push(message!("what " [holdout] " sets aside is unseen only if the " [init]
                " model did not train on it"));
        }
        let validation = trained.validation.as_ref();
        let validations = validation.zip(trained.euclidean_validation.as_ref());
        if !model.is_untouched()
            && let Some(warning) = warnings::of_labels(config, &knn, validations)
        {
            notices.warn(warning);
        }
        // The calibration or the test may be missing, even if the solver had finished.
        let stop_reason =
            if config.run.interrupted() { StopReason::Interrupted } else { solution.stop };
        let reading = config.table.map(|table| table.reading).unwrap_or_default();
        let seconds = (reading + config.started.elapsed()).as_secs_f64();
        Ok(Self {
            untouched: model.is_untouched(),
            model,
            knn_accuracy: knn.learned,
            euclidean_knn_accuracy: knn.euclidean,
            unscaled_knn_accuracy: knn.unscaled,
            test_rows: knn.rows,
            device: trained.device,
            solver: trained.solver,
            triplets,
            items,
            feature_count: program.features,
            objective: solution.objective,
            penalty: solution.penalty,
            hinge: solution.loss,
            cutoff: program.cutoff(&solution.parameters),
            prior_scale: program.prior,
            duality_gap: solution.gap,
            converged: solution.stop == StopReason::Converged,
            passes: solution.passes,
            row_passes: solution.row_passes,
            stop_reason,
            train_accuracy,
            test_accuracy: tested.map(|accuracies| accuracies.0),
            euclidean_accuracy: tested.map_or(train_euclidean_accuracy, |accuracies| accuracies.1),
            train_euclidean_accuracy,
            test_triplets,
            validation_accuracy: validation.map(|own| own.accuracy),
            folds: validation.map_or(0, |own| own.folds),
            trials: trained.trials,
            seconds,
            backend_share: config.run.placement.clock.share_of(seconds),
            mining_seconds: trained.mining_seconds,
            notices,
        })
    }
}
