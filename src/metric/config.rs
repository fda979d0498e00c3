//! Resolves what the user asked for, once, and refuses what does not go together.

use std::time::Instant;

use super::model::MetricModel;
use super::params::{MAX_FULL_FEATURES, MAX_NEWTON_FEATURES, MAX_RANK, MetricParams};
use super::program::MetricForm;
use crate::data::{Columns, Encoding};
use crate::diagnostic::{Result, bail, message};
use crate::io::{Table, Triplets};
use crate::options::{require, require_fraction};
use crate::problem::variant::{MetricKind, MetricLoss, Prior};
use crate::run::{Checkpoint, RunOptions, Solver};

const DEFAULT_RANK: usize = 16;
/// A Newton pass costs D times an ordinary one and saves about seven in eight of them.
const AUTO_NEWTON_FEATURES: usize = 256;

/// All that one fit needs.
pub(super) struct MetricConfig<'a> {
    /// `None` if the items are known only by name.
    pub table: Option<&'a Table>,
    /// A fit learns from one file of answers or more, or else from a column of labels.
    pub answers: Vec<&'a Triplets>,
    pub labels: Option<&'a String>,
    pub holdout: Option<f64>,
    pub test: Option<&'a Table>,
    pub test_triplets: Option<&'a Triplets>,
    pub encoding: &'a Encoding,
    pub strategy: Strategy<'a>,
    /// This and the next four are as given, or else as in the init model. `None` leaves one open.
    pub kind: Option<MetricKind>,
    pub rank: Option<usize>,
    pub loss: Option<MetricLoss>,
    pub prior: Option<Prior>,
    pub cost: Option<f64>,
    pub run: &'a RunOptions,
    pub checkpoint: Option<&'a Checkpoint<MetricModel>>,
    pub started: Instant,
}

/// What becomes of the settings that are open.
#[derive(Clone, Copy)]
pub(super) enum Strategy<'a> {
    /// Cross-validation chooses them.
    Search,
    /// They get their defaults.
    Defaults,
    /// The fit goes on from a model and takes them from it, even if a search was asked for.
    Resume { init: &'a MetricModel, ignores_auto: bool },
}

impl<'a> MetricConfig<'a> {
    pub fn new(params: &'a MetricParams, table: Option<&'a Table>) -> Result<Self> {
        let files = [&params.triplets, &params.pairs, &params.quadruplets];
        let answers: Vec<&Triplets> = files.into_iter().filter_map(Option::as_deref).collect();
        if table.is_some_and(|table| table.roles.weights.is_some()) {
            bail!(Usage, "a metric takes no weights of rows; weight its answers "
                "with " [answer_weight]);
        }
        let of_table = table.and_then(|table| table.roles.labels.as_ref());
        let labels = params.labels.as_ref().or(of_table.filter(|_| answers.is_empty()));
        params.check(!answers.is_empty(), labels.is_some(), table.is_some())?;
        let init = params.init.as_deref();
        let strategy = match init {
            Some(init) => Strategy::Resume { init, ignores_auto: params.auto },
            None if params.auto || params.cost.is_none() => Strategy::Search,
            None => Strategy::Defaults,
        };
        let kind = params.kind.or(params.rank.map(|_| MetricKind::LowRank));
        Ok(Self {
            table,
            answers,
            labels,
            holdout: params.holdout,
            test: params.test.as_deref(),
            test_triplets: params.test_triplets.as_deref(),
            encoding: &params.encoding,
            strategy,
            kind: kind.or(init.map(MetricModel::kind)),
            rank: params.rank.or(init.map(MetricModel::rank)),
            loss: params.loss.or(init.map(MetricModel::loss)),
            prior: params.prior.or(init.map(MetricModel::prior)),
            cost: params.cost.or(init.map(MetricModel::cost)),
            run: &params.run,
            checkpoint: params.checkpoint.as_ref(),
            started: Instant::now(),
        })
    }

    pub fn init(&self) -> Option<&'a MetricModel> {
        let Strategy::Resume { init, .. } = self.strategy else { return None };
        Some(init)
    }

    /// A table's columns, with missing values spelled as the encoder will read them.
    pub fn columns_of<'t>(&self, table: &'t Table) -> Columns<'t> {
        match self.init().and_then(MetricModel::encoder) {
            Some(encoder) => encoder.columns_of(table, self.labels.as_slice()),
            None => Columns::new(table, &self.encoding.missing, self.labels.as_slice()),
        }
    }

    /// Whether the fit was interrupted, or has used this share of its time limit.
    pub fn must_stop(&self, share: f64) -> bool {
        self.run.interrupted() || self.run.has_spent(share, self.started)
    }

    /// Fills in the defaults for a problem with this many features.
    pub fn form(&self, prior: Prior, features: usize) -> MetricForm {
        let kind = self.kind.unwrap_or(match prior {
            _ if self.table.is_none() => MetricKind::LowRank,
            Prior::Identity if features <= MAX_FULL_FEATURES => MetricKind::Full,
            _ => MetricKind::Diagonal,
        });
        let rank = match kind {
            MetricKind::LowRank => self.rank.unwrap_or(DEFAULT_RANK).min(features),
            _ => features,
        };
        MetricForm { kind, rank, loss: self.loss.unwrap_or_default(), prior }
    }

    /// The form of a fit without a search. It refuses settings that no answers could mend.
    pub fn default_form(&self, features: usize) -> Result<MetricForm> {
        let form = self.form(self.prior.unwrap_or_default(), features);
        if self.init().is_some_and(|init| (init.kind, init.rank()) != (form.kind, form.rank)) {
            bail!(Usage, [kind] " and " [rank] " must be those of the " [init] " model; leave "
                "them out");
        }
        self.solver(form, false).map(|_| form)
    }

    /// The solver for a form, unless the form is over its limits.
    pub fn solver(&self, form: MetricForm, has_pairs: bool) -> Result<Solver> {
        // Unless the kind is low-rank, the rank is the number of features.
        let MetricForm { kind, rank, loss, .. } = form;
        let suits_newton = loss == MetricLoss::Hinge && !has_pairs;
        let prefers_newton = suits_newton && rank <= AUTO_NEWTON_FEATURES;
        let solver = match (self.run.solver, kind) {
            (Solver::Auto, MetricKind::Diagonal) if prefers_newton => Solver::Newton,
            (Solver::Auto, _) => Solver::Lbfgs,
            (Solver::Newton, MetricKind::LowRank | MetricKind::Full) => {
                bail!(Usage, [solver = "newton"] " is only for " [kind = "diagonal"]);
            }
            (Solver::Newton, _) if !suits_newton => {
                bail!(Usage, [solver = "newton"] " is only for " [loss = "hinge"] ", without " [pairs]);
            }
            (solver, _) => solver,
        };
        if kind == MetricKind::Full && rank > MAX_FULL_FEATURES {
            bail!(Limit, "{rank} is above the limit of {MAX_FULL_FEATURES} features for a full "
                "metric; use " [kind = "low-rank"]);
        } else if kind == MetricKind::LowRank && rank > MAX_RANK {
            bail!(Limit, "{rank} is above the limit of {MAX_RANK} dimensions for a low-rank "
                "metric; use a lower " [rank]);
        } else if solver == Solver::Newton && rank > MAX_NEWTON_FEATURES {
            bail!(Limit, "{rank} is above the limit of {MAX_NEWTON_FEATURES} features for newton; "
                "use " [solver = "lbfgs"]);
        }
        Ok(solver)
    }
}

impl MetricParams {
    fn check(&self, has_answers: bool, has_labels: bool, has_table: bool) -> Result<()> {
        let MetricParams { holdout, kind, rank, .. } = self;
        if let Some(cost) = self.cost {
            require((1e-12..=1e12).contains(&cost), message!([cost]), "from 1e-12 to 1e12", cost)?;
        }
        require_fraction(message!([holdout]), *holdout)?;
        require(*rank != Some(0), message!([rank]), "at least 1", 0)?;
        if has_answers == has_labels {
            bail!(Usage, "a metric needs either " [triplets] " or " [labels] "; " [pairs] " and "
                [quadruplets] " count as triplets");
        } else if self.test.is_some() && (!has_labels || holdout.is_some()) {
            bail!(Usage, [test] " needs " [labels] " and no " [holdout]
                {"; answers are tested with " [test_triplets]});
        } else if holdout.is_some() && self.test_triplets.is_some() {
            bail!(Usage, "give " [holdout] " or " [test_triplets] ", not both");
        } else if rank.is_some() && kind.is_some_and(|kind| kind != MetricKind::LowRank) {
            bail!(Usage, [rank] " is only for " [kind = "low-rank"]);
        } else if !has_table && (has_labels || !self.encoding.is_default()) {
            bail!(Usage, [labels] " and the encoding options need " [table]);
        } else if !has_table && self.prior == Some(Prior::Identity) {
            bail!(Usage, [prior = "identity"] " needs the columns of " [table]);
        }
        Ok(())
    }
}
