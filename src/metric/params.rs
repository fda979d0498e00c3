//! What the user asks of a metric.

use std::sync::Arc;
use std::time::Duration;

use super::MetricModel;
use super::program::Program;
use crate::data::Encoding;
use crate::diagnostic::{bail, message};
use crate::io::{Table, Triplets, setters};
use crate::problem::variant::{MetricKind, MetricLoss, Prior};
use crate::run::random::{self, Purpose};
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
#[derive(Clone, Debug, Default)]
pub struct MetricParams {
    pub(super) triplets: Option<Arc<Triplets>>,
    pub(super) pairs: Option<Arc<Triplets>>,
    pub(super) quadruplets: Option<Arc<Triplets>>,
    pub(super) test: Option<Arc<Table>>,
    pub(super) test_triplets: Option<Arc<Triplets>>,
    pub(super) labels: Option<String>,
    pub(super) encoding: Encoding,
    pub(super) kind: Option<MetricKind>,
    pub(super) rank: Option<usize>,
    pub(super) cost: Option<f64>,
    pub(super) loss: Option<MetricLoss>,
    pub(super) prior: Option<Prior>,
    pub(super) auto: bool,
    pub(super) holdout: Option<f64>,
    pub(super) init: Option<Arc<MetricModel>>,
    pub(super) run: RunOptions,
    pub(super) checkpoint: Option<Checkpoint<MetricModel>>,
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

    setters! {
        /// The answers to learn from.
        triplets: Triplets => triplets = Some;
        /// More answers, as read with [`TripletFormat::Pairs`](crate::TripletFormat::Pairs).
        pairs: Triplets => pairs = Some;
        /// More answers, as read with
        /// [`TripletFormat::Quadruplets`](crate::TripletFormat::Quadruplets).
        quadruplets: Triplets => quadruplets = Some;
        /// Learns from this class column instead: each row is more like its 3 nearest rows of the
        /// same class than like its 10 nearest of other classes.
        labels: impl Into<String> => labels = Some;
        /// Which columns are features, and how they are encoded.
        encoding: Encoding => encoding;
        /// Default: `diagonal`, or `low-rank` with a [`rank`](Self::rank) or without a table,
        /// or `full` under [`Prior::Identity`] if there are at most 1,024 features.
        kind: MetricKind => kind = Some;
        /// The dimensions of a `low-rank` metric. Default: 16, and at most the number of features.
        rank: usize => rank = Some;
        /// C, the price of each unit by which a triplet misses its margin.
        cost: f64 => cost = Some;
        /// What a comparison costs. Default: `hinge`.
        loss: MetricLoss => loss = Some;
        /// What the penalty draws the metric towards. Default: `none`.
        prior: Prior => prior = Some;
        /// Chooses whichever of the kind, rank, loss and prior are not set, even with a cost.
        /// With [`init`](Self::init) they are that model's, and nothing is searched.
        auto: bool => auto;
        /// Labelled rows to test on, by the label of each one's nearest training row.
        test: Table => test = Some;
        /// Answers to test on.
        test_triplets: Triplets => test_triplets = Some;
        /// Tests on this share of the answers, of their anchors where those recur over a table, or with
        /// labels of the rows, and fits on the rest.
        holdout: f64 => holdout = Some;
        /// Starts from this model, and keeps its encoding, kind and rank, and by default its cost,
        /// loss and prior.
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
