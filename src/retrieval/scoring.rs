//! Scores a fitted model on judged queries, and says when the figures cannot be trusted.

use super::copies::merge_copies;
use super::figures::RetrievalScores;
use super::model::RetrievalModel;
use super::ranking::{Corpus, Ranker};
use super::screening::check_queries_differ;
use crate::data::{Embeddings, RowNames, Wanted};
use crate::diagnostic::{Notices, Result};
use crate::io::{Judgements, Table};
use crate::problem::retrieval::Maps;
use crate::problem::variant::MapKind;
use crate::provenance::sketch::EncodedRows;
use crate::run::RunOptions;

impl RetrievalModel {
    /// The figures of the judged queries among all the documents.
    pub(crate) fn scores(
        &self,
        [queries, documents]: [&Table; 2],
        judgements: &Judgements,
        run: &RunOptions,
        notices: &mut Notices,
    ) -> Result<RetrievalScores> {
        let (judged, names) =
            judgements.resolve([queries, documents], Some(&self.names), notices)?;
        let ids = Vec::from_iter(names.ids().map(str::to_owned));
        let queries = self.bind_queries(queries, &ids, notices)?;
        let documents = self.bind(documents, Wanted { ids: &ids, ..Wanted::default() }, notices)?;
        let remedy = "leave the documents' out of that table".into();
        check_queries_differ(&judged, &queries, &documents, remedy, notices)?;
        let (judged, corpus) = merge_copies(judged, &queries, &documents, notices)?;
        let rows = Vec::from_iter(judged.iter().map(|own| own.row));
        if self.has_seen(&queries, &rows) == Some(true) {
            notices.warn("the metric was fitted on many of these queries, so its figures flatter it; audit it on new ones");
        }
        self.add_caveats(notices);
        let judged = Vec::from_iter(&judged);
        let mut backend =
            Ranker::choose_backend(&run.placement, &queries, &documents, judged.len())?;
        let scores = backend.retrying(|backend| {
            let mut ranker = Ranker {
                passes: &mut *backend.retrieval()?,
                queries: &queries,
                documents: &documents,
            };
            let asked = [self.maps(), Maps::Untouched].map(|maps| (&judged[..], maps));
            let figures =
                ranker.figures_of_each(&asked, Corpus::All(&corpus, &|| run.interrupted()))?;
            Ok(RetrievalScores::new(&figures[0], &figures[1], corpus.len()))
        })?;
        notices.merge(backend.notices);
        self.warn_of(&scores, &names, notices);
        Ok(scores)
    }

    /// Whether many of these queries took part in its fit, or `None` if they are too few to tell.
    pub(super) fn has_seen(&self, queries: &Embeddings<'_>, rows: &[u32]) -> Option<bool> {
        if self.kind != MapKind::Learned {
            return Some(false);
        }
        let encoded = EncodedRows { source: &queries.directions(), rows, roles: None };
        let has_seen = self.provenance.overlap(encoded, &[rows]).is_some();
        let can_tell = self.provenance.sketches.iter().all(|sketch| sketch.can_test(rows.len()));
        (has_seen || can_tell).then_some(has_seen)
    }

    /// Warns of figures that show a mistake.
    pub(super) fn warn_of(
        &self,
        scores: &RetrievalScores,
        names: &RowNames,
        notices: &mut Notices,
    ) {
        if scores.are_at_chance() {
            notices.warn(format!(
                "the relevant documents rank no higher than by chance; check that one encoder made both \
                 embeddings, and that the pairs name {names}"
            ));
        } else if let Some(warning) = scores.shortfall(self.rank() < self.width()) {
            notices.warn(warning);
        }
    }
}
