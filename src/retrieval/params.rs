//! What the user asks of a metric for search.

use std::sync::Arc;
use std::time::Duration;

use super::model::RetrievalModel;
use crate::diagnostic::{Result, bail, message};
use crate::options::{options, require, require_fraction, setter};
use crate::problem::variant::Side;
use crate::run::{Callback, Checkpoint, RunOptions, Sampling, Solver};

/// The numbers of an embedding.
pub(crate) const MAX_WIDTH: usize = 4096;

options! {
    /// Fits a metric for search: a linear map of embeddings, under which a query has a higher cosine with
    /// its relevant documents than with the others. It needs no tuning, and keeps the vectors untouched if
    /// it cannot beat them on queries that it holds out. [The guide](crate::guide) has an example.
    pub struct RetrievalParams {
        /// Compresses to so many dimensions. Their axes are in order, so the first few are an embedding too.
        #[arg(skip)]
        rank: Option<usize>,
        /// What is mapped. Default: both.
        #[arg(skip)]
        side: Option<Side>,
        /// Tests on this share of the queries, which take no part in the fit or in its choices.
        #[arg(skip)]
        holdout: Option<f64>,
        /// The embedding's list, or its columns. Default: the only list, or else the columns of numbers.
        #[arg(skip)]
        features: Vec<String>,
        /// The same for the queries, where one table has both embeddings. Default: as for the documents.
        #[arg(skip)]
        query_features: Vec<String>,
        /// Columns that are no part of the embedding.
        #[arg(skip)]
        ignore: Vec<String>,
    }
    groups {
        run: RunOptions,
    }
    inputs {
        /// Starts from this model, and keeps its columns, rank and side.
        init: RetrievalModel,
    }
    internal {
        checkpoint: Option<Checkpoint<RetrievalModel>>,
    }
}

impl RetrievalParams {
    /// The defaults: both sides, at full rank.
    pub fn new() -> Self {
        Self::default()
    }

    setter! {
        /// The device, the seed and the limits.
        run: RunOptions => run
    }

    /// Calls `save` with the best model so far at this interval.
    #[must_use]
    pub fn checkpoint(
        mut self,
        every: Duration,
        save: impl Fn(&RetrievalModel) + Send + Sync + 'static,
    ) -> Self {
        self.checkpoint = Some(Checkpoint { every, save: Callback(Arc::new(save)) });
        self
    }

    /// With the rank and the side of any init model, unless the settings do not go together.
    pub(super) fn resolved(&self) -> Result<Self> {
        let mut own = Self { run: self.run.with_own_clock(), ..self.clone() };
        require_fraction(message!([holdout]), self.holdout)?;
        require(
            self.rank != Some(0) && self.rank != Some(1),
            message!([rank]),
            "at least 2",
            self.rank.unwrap_or(0),
        )?;
        if let Some(init) = &self.init {
            if self.rank.is_some_and(|rank| rank.min(init.width()) != init.rank())
                || self.side.is_some_and(|side| side != init.side)
            {
                bail!(Usage, [rank] " and " [side] " must be those of the " [init] " model; leave them out");
            }
            (own.side, own.rank) =
                (Some(init.side), self.rank.or((init.rank() < init.width()).then(|| init.rank())));
        }
        if own.rank.is_some() && own.side == Some(Side::Query) {
            bail!(Usage, [side = "query"] " leaves the documents as they are, so it takes no " [rank]);
        } else if self.run.solver != Solver::Auto
            || self.run.sample != Sampling::Auto
            || self.run.tol.is_some()
        {
            bail!(Usage, "a metric for search stops when held-out queries gain no more, so it takes no "
                [solver] ", " [sample] " or " [tol]);
        }
        Ok(own)
    }
}
