//! Metrics for search, from queries and the documents that are relevant to them.
//!
//! `fit` runs the steps in order: the `params` and the tables become a `training_set`, a `descent` takes
//! steps from its `start` on `batches` of it, `validation` chooses how many by the `figures` of a `ranking`
//! of queries that were held out, and the `verdict` says whether the `model` gets that map. A fitted model
//! has its `binding` to a table, and then `apply` or `scoring`.

mod apply;
mod batches;
mod binding;
mod copies;
mod descent;
mod figures;
mod fit;
mod matrices;
pub(crate) mod model;
pub(crate) mod params;
mod ranking;
mod scoring;
mod screening;
mod start;
#[cfg(test)]
mod tests;
mod training_set;
mod validation;
mod verdict;

pub use figures::{RetrievalFigures, RetrievalScores};
pub use fit::RetrievalFit;
pub use model::RetrievalModel;
pub use params::RetrievalParams;
