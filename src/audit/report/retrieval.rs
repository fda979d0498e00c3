//! The report on a metric for search.

use super::numbers::count;
use super::{Content, KeyFigure, Page, PageVerdict, Section};
use crate::audit::retrieval::RetrievalAudit;
use crate::problem::variant::Side;
use crate::retrieval::RetrievalScores;

impl RetrievalAudit {
    /// The audit as one self-contained web page. It has no script and makes no request.
    pub fn html(&self) -> String {
        let (model, RetrievalScores { queries, documents, metric, untouched }) =
            (&*self.model, self.scores);
        let figures = || metric.named().into_iter().zip(untouched.named());
        let tile = |((label, own), (_, plain)): ((_, f64), (_, f64))| KeyFigure {
            label,
            value: format!("{own:.3}"),
            note: format!("untouched: {plain:.3}"),
        };
        let meanings = [
            "The share of a query’s relevant documents that is ranked first.",
            "The share of them that is among the first ten.",
            "One over the rank of the first relevant document.",
            "The grades of the first ten documents, of which the earlier count more, over the best there could be.",
        ];
        let facts = Content::Facts(
            figures().zip(meanings).map(|(own, meaning)| (own.0.0, meaning.to_owned())).collect(),
        );
        let meaning = Section::new(
            "What the figures mean",
            "Each is a mean over the queries, from 0 to 1, and higher is better.",
        );
        let mapped =
            if model.side == Side::Query { "queries alone" } else { "queries and documents" };
        let page = Page {
            title: "Search audit",
            subtitle: format!(
                "A map of {mapped}, from {} dimensions to {}",
                count(model.width()),
                count(model.rank())
            ),
            verdict: PageVerdict {
                is_clear: self.notices.warnings().is_empty(),
                headline: format!(
                    "The metric has an MRR of {:.3}, and the untouched vectors {:.3}.",
                    metric.mrr, untouched.mrr
                ),
                paragraphs: vec![format!(
                    "Each of {} queries ranked all {} documents by their cosine with it. The figures are a \
                     fair test only if these queries took no part in the fit.",
                    count(queries),
                    count(documents)
                )],
            },
            tiles: figures().map(tile).collect(),
            sections: vec![meaning.with(facts)],
            notices: &self.notices,
        };
        page.html()
    }
}
