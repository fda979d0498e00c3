//! What the user asks of a metric.

use std::sync::Arc;
use std::time::Duration;

use super::model::MetricModel;
use crate::data::Encoding;
use crate::io::{Table, Triplets};
use crate::options::{options, setter};
use crate::problem::variant::{MetricKind, MetricLoss, Prior};
use crate::run::{Callback, Checkpoint, RunOptions};

/// Features of a `full` metric.
pub(crate) const MAX_FULL_FEATURES: usize = 1024;
/// Features for the `newton` solver.
pub(crate) const MAX_NEWTON_FEATURES: usize = 512;
/// Rank of a `low-rank` metric.
pub(crate) const MAX_RANK: usize = 1024;

options! {
    /// Builds and fits a distance metric (Schultz and Joachims 2003) from triplets or class labels.
    ///
    /// Without a [`cost`](Self::cost), the fit chooses by cross-validation whichever settings are not
    /// given, and keeps the untouched distance if nothing beats that. With one it solves the stated
    /// problem, and the defaults below apply.
    ///
    /// ```
    /// use fairmetric::{MetricKind, MetricParams, ReadOptions, Table};
    ///
    /// let wine = Table::read("datasets/wine.csv", &ReadOptions::new())?;
    /// let fit = MetricParams::new().labels("cultivar").kind(MetricKind::Full).cost(0.01).fit(&wine)?;
    /// assert!(fit.converged && fit.train_accuracy > fit.euclidean_accuracy.unwrap());
    /// let embedding = fit.model.transform(&wine)?;
    /// assert_eq!(embedding.values.dim(), (178, 13));
    /// # Ok::<(), fairmetric::Error>(())
    /// ```
    #[command(next_help_heading = None)]
    pub struct MetricParams {
        /// Learns from this class column: each row is more like its 3 nearest rows of the same class
        /// than like its 10 nearest of other classes.
        #[arg(long, value_name = "COL")]
        labels: Option<String>,
        /// Tests on this share of the answers, of their anchors where those recur over a table, or with
        /// labels of the rows, and fits on the rest. For search, it is a share of the queries.
        #[arg(long, value_name = "FRACTION")]
        holdout: Option<f64>,
        /// C, the cost of each unit by which a comparison misses its margin. Lower is smoother.
        /// Without it, the fit chooses by cross-validation whatever is not given.
        #[arg(long, value_name = "C", help_heading = "Model")]
        cost: Option<f64>,
        /// Chooses whichever of the kind, rank, loss and prior are not given, even with a cost.
        #[arg(long, help_heading = "Model")]
        auto: bool,
        /// The form of the metric. Default: chosen. With a cost it is diagonal, or low-rank with a rank
        /// or without a table, or full under the identity prior for up to 1,024 features.
        #[arg(long, help_heading = "Model")]
        kind: Option<MetricKind>,
        /// The dimensions of a low-rank metric, at most the number of features. Default: chosen, or
        /// with a cost 16, or for search all.
        #[arg(long, value_name = "R", help_heading = "Model")]
        rank: Option<usize>,
        /// What a comparison costs. Default: chosen, or with a cost hinge.
        #[arg(long, help_heading = "Model")]
        loss: Option<MetricLoss>,
        /// What the penalty draws the metric towards. Default: chosen, or with a cost none.
        #[arg(long, help_heading = "Model")]
        prior: Option<Prior>,
    }
    groups {
        encoding: Encoding,
        run: RunOptions,
    }
    inputs {
        /// The answers to learn from.
        triplets: Triplets,
        /// More answers, as read with [`TripletFormat::Pairs`](crate::TripletFormat::Pairs).
        pairs: Triplets,
        /// More answers, as read with
        /// [`TripletFormat::Quadruplets`](crate::TripletFormat::Quadruplets).
        quadruplets: Triplets,
        /// Labelled rows to test on, by the label of each one's nearest training row.
        test: Table,
        /// Answers to test on.
        test_triplets: Triplets,
        /// Starts from this model, and keeps its encoding, kind and rank, and by default its cost,
        /// loss and prior. Nothing is searched.
        init: MetricModel,
    }
    internal {
        checkpoint: Option<Checkpoint<MetricModel>>,
    }
}

impl MetricParams {
    /// The defaults, with neither triplets nor labels yet.
    pub fn new() -> Self {
        Self::default()
    }

    setter! {
        /// Which columns are features, and how they are encoded.
        encoding: Encoding => encoding
    }
    setter! {
        /// The device, the solver and the limits.
        run: RunOptions => run
    }

    /// Calls `save` with the best model so far at this interval, and before a GPU fault ends the
    /// fit.
    #[must_use]
    pub fn checkpoint(
        mut self,
        every: Duration,
        save: impl Fn(&MetricModel) + Send + Sync + 'static,
    ) -> Self {
        self.checkpoint = Some(Checkpoint { every, save: Callback(Arc::new(save)) });
        self
    }
}
