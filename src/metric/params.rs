//! What the user asks of a metric.

use std::sync::Arc;
use std::time::Duration;

use super::MetricModel;
use super::program::Program;
use crate::data::Encoding;
use crate::diagnostic::{Error, Result, bail, message};
use crate::io::{Table, Triplets};
use crate::options::{options, require, require_fraction, setter};
use crate::problem::variant::{MetricKind, MetricLoss, Prior};
use crate::run::random::{self, Purpose};
use crate::run::{Callback, Checkpoint, RunOptions, Solver};

/// Features of a `full` metric.
pub(crate) const MAX_FULL_FEATURES: usize = 1024;
/// Features for the `newton` solver.
pub(crate) const MAX_NEWTON_FEATURES: usize = 512;
/// Rank of a `low-rank` metric.
pub(crate) const MAX_RANK: usize = 1024;

const DEFAULT_RANK: usize = 16;
/// A Newton pass costs D times an ordinary one and saves about seven in eight of them.
const AUTO_NEWTON_FEATURES: usize = 256;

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
        /// labels of the rows, and fits on the rest.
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
        /// with a cost 16.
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

/// A metric's settings but for its cost, with the defaults filled in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Form {
    pub kind: MetricKind,
    pub rank: usize,
    pub loss: MetricLoss,
    pub prior: Prior,
}

impl From<Program> for Form {
    fn from(Program { kind, rank, loss, prior, .. }: Program) -> Self {
        Self { kind, rank, loss, prior: prior.map_or(Prior::None, |_| Prior::Identity) }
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

    pub(super) fn check(&self) -> Result<()> {
        if let Some(cost) = self.cost {
            require((1e-12..=1e12).contains(&cost), message!([cost]), "from 1e-12 to 1e12", cost)?;
        }
        require_fraction(message!([holdout]), self.holdout)?;
        if let Some(rank) = self.rank {
            require(rank > 0, message!([rank]), "at least 1", rank)?;
        }
        let conflict = if self.answers().next().is_some() == self.labels.is_some() {
            message!("a metric needs either " [triplets] " or " [labels] "; " [pairs] " and " [quadruplets] " count as triplets")
        } else if self.test.is_some() && (self.labels.is_none() || self.holdout.is_some()) {
            message!([test] " needs " [labels] " and no " [holdout] {"; answers are tested with " [test_triplets]})
        } else if self.holdout.is_some() && self.test_triplets.is_some() {
            message!("give " [holdout] " or " [test_triplets] ", not both")
        } else if self.rank.is_some() && self.kind.is_some_and(|kind| kind != MetricKind::LowRank) {
            message!([rank] " is only for " [kind = "low-rank"])
        } else {
            return Ok(());
        };
        Err(Error::usage(conflict))
    }

    /// The files of answers to learn from.
    pub(super) fn answers(&self) -> impl Iterator<Item = &Triplets> {
        [&self.triplets, &self.pairs, &self.quadruplets].into_iter().filter_map(Option::as_deref)
    }

    pub(super) fn holdout_stream(&self) -> rand_chacha::ChaCha8Rng {
        random::stream(self.run.seed, Purpose::Holdout, 0)
    }

    pub(super) fn usual_prior(&self) -> Prior {
        self.prior.or(self.init.as_ref().map(|init| init.prior)).unwrap_or_default()
    }

    /// Fills in the defaults for a problem with this many features.
    pub(super) fn form(&self, prior: Prior, features: usize, has_table: bool) -> Form {
        let init = self.init.as_deref();
        let default_kind = match prior {
            _ if !has_table => MetricKind::LowRank,
            Prior::Identity if features <= MAX_FULL_FEATURES => MetricKind::Full,
            _ => MetricKind::Diagonal,
        };
        let kind = (self.kind.or(self.rank.map(|_| MetricKind::LowRank)))
            .or(init.map(|init| init.kind))
            .unwrap_or(default_kind);
        let rank = match kind {
            MetricKind::LowRank => {
                self.rank.or(init.map(MetricModel::rank)).unwrap_or(DEFAULT_RANK)
            }
            _ => features,
        };
        let loss = self.loss.or(init.map(|init| init.loss)).unwrap_or_default();
        Form { kind, rank: rank.min(features), loss, prior }
    }

    /// Whether any setting is left to the fit.
    pub(super) fn searches(&self) -> bool {
        (self.auto || self.cost.is_none()) && self.init.is_none()
    }

    /// A search sets its own.
    pub(super) fn usual_cost(&self) -> f64 {
        self.cost.or(self.init.as_ref().map(|init| init.cost)).unwrap_or(1.0)
    }

    /// Refuses settings that no answers could mend.
    pub(super) fn check_form(&self, features: usize, has_table: bool) -> Result<()> {
        let form = self.form(self.usual_prior(), features, has_table);
        if self.init.as_ref().is_some_and(|init| (init.kind, init.rank()) != (form.kind, form.rank))
        {
            bail!(Usage, [kind] " and " [rank] " must be those of the " [init] " model; leave "
                "them out");
        }
        self.solver(form, features, false).map(drop)
    }

    /// The solver for a form, unless the form is over its limits.
    pub(super) fn solver(&self, form: Form, features: usize, has_pairs: bool) -> Result<Solver> {
        let (kind, suits_newton) = (form.kind, form.loss == MetricLoss::Hinge && !has_pairs);
        let solver = match (self.run.solver, kind) {
            (Solver::Auto, MetricKind::Diagonal)
                if suits_newton && features <= AUTO_NEWTON_FEATURES =>
            {
                Solver::Newton
            }
            (Solver::Auto, _) => Solver::Lbfgs,
            (Solver::Newton, MetricKind::LowRank | MetricKind::Full) => {
                bail!(Usage, [solver = "newton"] " is only for " [kind = "diagonal"]);
            }
            (Solver::Newton, _) if !suits_newton => {
                bail!(Usage, [solver = "newton"] " is only for " [loss = "hinge"] ", without " [pairs]);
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
                form.rank,
                MAX_RANK,
                "dimensions for a low-rank metric",
                message!("a lower "[rank]),
            ),
            (_, Solver::Newton) => {
                (features, MAX_NEWTON_FEATURES, "features for newton", message!([solver = "lbfgs"]))
            }
            _ => return Ok(solver),
        };
        if size > limit {
            bail!(Limit, "{size} is above the limit of {limit} {what}; use " advice);
        }
        Ok(solver)
    }
}
