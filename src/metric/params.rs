//! What the user asks of a metric.

use std::sync::Arc;
use std::time::Duration;

use super::MetricModel;
use super::program::Program;
use crate::data::Encoding;
use crate::diagnostic::{bail, message};
use crate::io::Triplets;
use crate::io::setters;
use crate::problem::variant::MetricKind;
use crate::run::{Callback, Checkpoint, RunOptions, Solver, require, require_fraction};
use crate::{Error, Result};

/// Features of a `full` metric.
pub(crate) const MAX_FULL_FEATURES: usize = 1024;
/// Features for the `newton` solver.
pub(crate) const MAX_NEWTON_FEATURES: usize = 512;
/// Rank of a `low-rank` metric.
pub(crate) const MAX_RANK: usize = 1024;

const DEFAULT_RANK: usize = 16;
/// A Newton pass costs D times an ordinary one and saves about seven in eight of them.
const AUTO_NEWTON_FEATURES: usize = 256;

/// Builds and fits a distance metric (Schultz and Joachims 2003) from triplets or class labels.
///
/// ```
/// use fairmetric::{MetricKind, MetricParams, ReadOptions, Table};
///
/// let wine = Table::read("datasets/wine.csv", &ReadOptions::new())?;
/// let fit = MetricParams::new().labels("cultivar").kind(MetricKind::Full).fit(&wine)?;
/// assert!(fit.converged && fit.train_accuracy > fit.euclidean_accuracy.unwrap());
/// let embedding = fit.model.transform(&wine)?;
/// assert_eq!(embedding.values.dim(), (178, 13));
/// # Ok::<(), fairmetric::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct MetricParams {
    pub(super) triplets: Option<Arc<Triplets>>,
    pub(super) test_triplets: Option<Arc<Triplets>>,
    pub(super) labels: Option<String>,
    pub(super) encoding: Encoding,
    kind: Option<MetricKind>,
    rank: Option<usize>,
    cost: Option<f64>,
    pub(super) holdout: Option<f64>,
    pub(super) init: Option<Arc<MetricModel>>,
    pub(super) run: RunOptions,
    pub(super) checkpoint: Option<Checkpoint<MetricModel>>,
}

impl MetricParams {
    /// The defaults, with neither triplets nor labels yet.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// The answers to learn from.
        triplets: Triplets => triplets = Some;
        /// Learns from this class column instead: each row is more like its 3 nearest rows of the
        /// same class than like its 10 nearest of other classes.
        labels: impl Into<String> => labels = Some;
        /// Which columns are features, and how they are encoded.
        encoding: Encoding => encoding;
        /// Default: `diagonal`, or `low-rank` with a [`rank`](Self::rank) or without a table.
        kind: MetricKind => kind = Some;
        /// The dimensions of a `low-rank` metric. Default: 16, and at most the number of features.
        rank: usize => rank = Some;
        /// C, the price of each unit by which a triplet misses its margin. Default: 1, or 0.01
        /// with [`labels`](Self::labels).
        cost: f64 => cost = Some;
        /// Answers to test on.
        test_triplets: Triplets => test_triplets = Some;
        /// Tests on this share of the answers, or with labels of the rows, and fits on the rest.
        holdout: f64 => holdout = Some;
        /// Starts from this model, and keeps its encoding, kind and rank, and by default its cost.
        init: MetricModel => init = Some;
        /// The device, the solver and the limits.
        run: RunOptions => run;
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

    pub(super) fn check(&self) -> Result<()> {
        if let Some(cost) = self.cost {
            require((1e-12..=1e12).contains(&cost), message!([cost]), "from 1e-12 to 1e12", cost)?;
        }
        self.holdout.map_or(Ok(()), |fraction| require_fraction(message!([holdout]), fraction))?;
        if let Some(rank) = self.rank {
            require(rank > 0, message!([rank]), "at least 1", rank)?;
        }
        let conflict = if self.triplets.is_some() == self.labels.is_some() {
            message!("a metric needs either " [triplets] " or " [labels])
        } else if self.holdout.is_some() && self.test_triplets.is_some() {
            message!("give " [holdout] " or " [test_triplets] ", not both")
        } else if self.rank.is_some() && self.kind.is_some_and(|kind| kind != MetricKind::LowRank) {
            message!([rank] " is only for " [kind = "low-rank"])
        } else {
            return Ok(());
        };
        Err(Error::usage(conflict))
    }

    /// Fills in the defaults for a problem with this many features.
    pub(super) fn resolve(&self, features: usize, has_table: bool) -> Result<(Program, Solver)> {
        let init = self.init.as_deref();
        let default_kind = if has_table { MetricKind::Diagonal } else { MetricKind::LowRank };
        let kind = (self.kind.or(self.rank.map(|_| MetricKind::LowRank)))
            .or(init.map(|init| init.kind))
            .unwrap_or(default_kind);
        let rank = match kind {
            MetricKind::LowRank => {
                self.rank.or(init.map(MetricModel::rank)).unwrap_or(DEFAULT_RANK)
            }
            _ => features,
        };
        let default_cost = if self.labels.is_some() { 0.01 } else { 1.0 };
        let cost = self.cost.or(init.map(|init| init.cost)).unwrap_or(default_cost);
        let program = Program { kind, features, rank: rank.min(features), cost };
        if init.is_some_and(|init| (init.kind, init.rank()) != (kind, program.rank)) {
            bail!(Usage, [kind] " and " [rank] " must be those of the " [init] " model; leave "
                "them out");
        }
        let solver = match (self.run.solver, kind) {
            (Solver::Auto, MetricKind::Diagonal) if features <= AUTO_NEWTON_FEATURES => {
                Solver::Newton
            }
            (Solver::Auto, _) => Solver::Lbfgs,
            (Solver::Newton, MetricKind::LowRank | MetricKind::Full) => {
                bail!(Usage, [solver = "newton"] " is only for " [kind = "diagonal"]);
            }
            (solver, _) => solver,
        };
        let (size, limit, what, advice) = match (kind, solver) {
            (MetricKind::Full, _) => (
                features,
                MAX_FULL_FEATURES,
                "features for a full metric",
                message!([kind = "low-rank"]),
            ),
            (MetricKind::LowRank, _) => (
                program.rank,
                MAX_RANK,
                "dimensions for a low-rank metric",
                message!("a lower "[rank]),
            ),
            (_, Solver::Newton) => {
                (features, MAX_NEWTON_FEATURES, "features for newton", message!([solver = "lbfgs"]))
            }
            _ => return Ok((program, solver)),
        };
        if size > limit {
            bail!(Limit, "{size} is above the limit of {limit} {what}; use " advice);
        }
        Ok((program, solver))
    }
}
