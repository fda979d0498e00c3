//! Queries, and the judgements of which documents are relevant to them.

use std::path::{Path, PathBuf};

use fairmetric::{JudgementOptions, Judgements, RetrievalModel, Table, TripletOptions};

use super::{Needs, ReadingFlags, TripletFlags, failure_beside};
use crate::failure::{Outcome, bail};

#[derive(clap::Args)]
pub struct SearchFlags {
    /// For search: the queries' embeddings. DATA then has the documents'
    #[arg(
        long,
        value_name = "FILE",
        requires = "relevant",
        requires = "data",
        help_heading = "Search"
    )]
    queries: Option<PathBuf>,
    /// Lines of a query, a relevant document and perhaps a grade, or TREC's or BEIR's qrels
    #[arg(long, value_name = "PAIRS", requires = "queries", help_heading = "Search")]
    relevant: Option<PathBuf>,
    #[command(flatten)]
    options: JudgementOptions,
}

pub struct SearchInputs {
    pub documents: Table,
    pub queries: Table,
    pub relevant: Judgements,
}

impl SearchFlags {
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.queries.iter().chain(&self.relevant)
    }

    pub fn are_given(&self) -> bool {
        self.queries.is_some()
    }

    /// `how` has the command's `--id` and `--index-base`. Any `model` knows more columns of ids.
    pub fn read(
        &self,
        (documents, needs): (Option<&Path>, Needs),
        how: &TripletFlags,
        model: Option<&RetrievalModel>,
        reading: &ReadingFlags,
    ) -> Outcome<SearchInputs> {
        let (Some(documents), Some(queries), Some(relevant)) =
            (documents, &self.queries, &self.relevant)
        else {
            bail!(usage, "a metric for search needs the documents, --queries and --relevant");
        };
        let (mut options, mut others) =
            (self.options.clone().reading(reading.beside()), how.clone());
        let TripletOptions { id, index_base, .. } = &mut others.options;
        (options.id, options.index_base) = (id.take(), index_base.take());
        others.check_used(false)?;
        let relevant = Judgements::read(relevant, &options).map_err(failure_beside)?;
        let needs =
            needs.text(relevant.id_columns()).text(model.into_iter().flat_map(RetrievalModel::ids));
        // The smaller table comes first, so that a fault in it shows at once.
        let queries = reading.table(queries, &needs)?;
        Ok(SearchInputs { documents: reading.table(documents, &needs)?, queries, relevant })
    }
}
