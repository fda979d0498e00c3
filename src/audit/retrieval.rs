//! The audit of a metric for search.

use std::sync::Arc;

use serde::Serialize;

use crate::diagnostic::{Notices, Result};
use crate::io::{Judgements, Table};
use crate::retrieval::{RetrievalModel, RetrievalScores};
use crate::run::RunOptions;

/// How well a metric for search ranks the documents for some queries.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RetrievalAudit {
    /// The figures, beside those of the untouched vectors. They serialise at the top.
    #[serde(flatten)]
    pub scores: RetrievalScores,
    /// Reasons not to trust the result, and what was unusual about the input.
    #[serde(flatten)]
    pub notices: Notices,
    #[serde(skip)]
    pub(super) model: Arc<RetrievalModel>,
}

impl RetrievalModel {
    /// Ranks all the documents for each query that has a relevant one. The figures are the same on every
    /// device of `run`.
    pub fn audit(
        &self,
        documents: &Table,
        queries: &Table,
        relevant: &Judgements,
        run: &RunOptions,
    ) -> Result<RetrievalAudit> {
        let mut notices = documents.notices.clone();
        notices.merge(queries.notices.clone());
        let scores =
            run.install(|| self.scores([queries, documents], relevant, run, &mut notices))?;
        Ok(RetrievalAudit { scores, notices, model: Arc::new(self.clone()) })
    }
}
