//! A fitted metric for search.

use ndarray::{Array1, Array2};

use super::copies::merge_copies;
use super::figures::RetrievalScores;
use super::ranking::{Corpus, Ranker, exact_units};
use crate::data::{EmbeddingColumns, Embeddings, RowNames, Wanted, is_customary_id};
use crate::diagnostic::{Notices, Result, bail, message};
use crate::io::{Judgements, Table, listed, quoted};
use crate::metric::{LinearMap, Neighbours};
use crate::problem::retrieval::Maps;
use crate::problem::variant::{MapKind, Side};
use crate::provenance::fingerprint::{Fingerprint, HashSum};
use crate::provenance::sketch::EncodedRows;
use crate::provenance::{FileDigest, Provenance};
use crate::run::{RunOptions, StopReason, Transformed};

/// A linear map of embeddings, after which they are compared by their cosine.
#[derive(Clone, Debug, PartialEq)]
pub struct RetrievalModel {
    pub(crate) columns: EmbeddingColumns,
    /// What told the queries' embedding, if its name was not the documents'.
    pub(crate) query_features: Vec<String>,
    pub(crate) names: RowNames,
    pub(crate) side: Side,
    pub(crate) kind: MapKind,
    /// Rank × width.
    pub(crate) matrix: Array2<f32>,
    pub(crate) stop_reason: StopReason,
    pub(crate) loss_curve: Vec<f64>,
    /// Of the queries that it was fitted on.
    pub(crate) provenance: Provenance,
    /// Under [`Side::Query`], tells the table of documents, which must not be mapped.
    pub(crate) first_document: Option<Fingerprint>,
    pub(crate) file: FileDigest,
}

impl Side {
    pub(super) fn maps(self, matrix: &Array2<f32>) -> Maps<'_> {
        Maps { queries: Some(matrix), documents: (self == Self::Both).then_some(matrix) }
    }
}

fn all_units(of: &Embeddings<'_>, map: Option<&Array2<f32>>) -> Array2<f64> {
    exact_units(of, &Vec::from_iter(0..of.rows() as u32), map)
}

pub(super) fn first_row(of: &Embeddings<'_>) -> Option<Fingerprint> {
    (of.rows() > 0).then(|| HashSum::of(&of.directions(), &[0]).into())
}

impl RetrievalModel {
    /// Each row as a unit vector, so that cosine, inner product and Euclidean distance rank alike. Under
    /// [`Side::Query`] the rows must be queries.
    pub fn transform(&self, table: &Table) -> Result<Transformed> {
        self.transform_features(table, &[])
    }

    /// As [`transform`](Self::transform), of the list or the columns that `features` names, if it names any.
    pub fn transform_features(&self, table: &Table, features: &[String]) -> Result<Transformed> {
        let (mut notices, of_queries) = (Notices::default(), self.query_features_in(table));
        let has_both =
            !of_queries.is_empty() && self.columns.names.iter().all(|name| table.has(name));
        if features.is_empty() && has_both && self.side == Side::Both {
            bail!(Usage, (table.name()) " has the documents' embedding, " (quoted(self.list().unwrap_or(&self.columns.names[0])))
                ", and the queries', " (listed(of_queries)) "; name one with " [features]);
        }
        let features = if features.is_empty() { of_queries } else { features };
        let wanted = Wanted { features, setting: Some("features"), ..Wanted::default() };
        let rows = self.bind(table, wanted, &mut notices)?;
        self.check_are_queries(&rows)?;
        let values = all_units(&rows, Some(&self.matrix));
        self.mention_side(&mut notices);
        self.add_caveats(&mut notices);
        Ok(Transformed { columns: self.output_columns(), values, notices })
    }

    /// The `count` best of the `documents` for each of the `queries`, or without those for each other
    /// document. A distance is that between the unit vectors: the root of 2 − 2 × their cosine.
    ///
    /// The search is exact, and the same on every device of `run`.
    pub fn neighbours(
        &self,
        documents: &Table,
        queries: Option<&Table>,
        count: usize,
        run: &RunOptions,
    ) -> Result<Neighbours> {
        if queries.is_none() && self.side == Side::Query {
            bail!(Usage, "this metric maps queries alone, so its search needs "[queries]);
        }
        let maps = self.maps();
        Neighbours::find(count, run, |notices| {
            self.add_caveats(notices);
            [documents]
                .into_iter()
                .chain(queries)
                .for_each(|own| notices.merge(own.notices.clone()));
            let queries = queries.map(|own| self.bind_queries(own, &[], notices)).transpose()?;
            let documents = self.bind(documents, Wanted::default(), notices)?;
            Ok((
                all_units(&documents, maps.documents),
                queries.map(|own| all_units(&own, maps.queries)),
            ))
        })
    }

    /// The map on the columns as given. [`transform`](Self::transform) scales its result to unit length.
    pub fn linear_map(&self) -> LinearMap {
        LinearMap { matrix: self.matrix.mapv(f64::from), offset: Array1::zeros(self.rank()) }
    }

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
        let ids = Vec::from_iter(names.query_id.iter().chain(&names.document_id).cloned());
        let queries = self.bind_queries(queries, &ids, notices)?;
        let documents = self.bind(documents, Wanted { ids: &ids, ..Wanted::default() }, notices)?;
        let (judged, corpus) = merge_copies(judged, &queries, &documents, notices);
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
            let asked = [self.maps(), Maps::default()].map(|maps| (&judged[..], maps));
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

    pub(crate) fn add_caveats(&self, notices: &mut Notices) {
        if self.stop_reason == StopReason::Interrupted {
            notices.warn(message!("this metric's fit was interrupted; go on with "[init]));
        }
    }

    pub(crate) fn mention_side(&self, notices: &mut Notices) {
        if self.side == Side::Query && self.kind == MapKind::Learned {
            notices.push("this metric maps queries alone; search with them among the documents as they are, by cosine");
        }
    }

    pub(super) fn maps(&self) -> Maps<'_> {
        self.side.maps(&self.matrix)
    }

    fn bind<'a>(
        &self,
        table: &'a Table,
        wanted: Wanted<'_>,
        notices: &mut Notices,
    ) -> Result<Embeddings<'a>> {
        let ids = Vec::from_iter(self.ids().map(str::to_owned).chain(wanted.ids.iter().cloned()));
        Embeddings::new(table, &self.columns.find(table, Wanted { ids: &ids, ..wanted }, notices)?)
    }

    fn bind_queries<'a>(
        &self,
        table: &'a Table,
        ids: &[String],
        notices: &mut Notices,
    ) -> Result<Embeddings<'a>> {
        let wanted = Wanted { features: self.query_features_in(table), ids, ..Wanted::default() };
        let queries = self.bind(table, wanted, notices)?;
        self.check_are_queries(&queries).map(|()| queries)
    }

    /// Its queries' own columns, if the table has them.
    pub(super) fn query_features_in(&self, table: &Table) -> &[String] {
        let has_all = self.query_features.iter().all(|name| table.find_all(name, &[]).is_ok());
        if has_all { &self.query_features } else { &[] }
    }

    fn check_are_queries(&self, rows: &Embeddings<'_>) -> Result<()> {
        if self.first_document.is_some() && self.first_document == first_row(rows) {
            bail!(Usage, (rows.table.name()) " has the documents of the fit, and this metric maps queries "
                "alone; leave the documents as they are");
        }
        Ok(())
    }
}

/// What the program and the Python package read.
#[doc(hidden)]
impl RetrievalModel {
    pub fn side(&self) -> Side {
        self.side
    }

    pub fn kind(&self) -> MapKind {
        self.kind
    }

    /// The length of the vectors that [`transform`](Self::transform) gives.
    pub fn rank(&self) -> usize {
        self.matrix.nrows()
    }

    /// The length of those that it takes.
    pub fn width(&self) -> usize {
        self.matrix.ncols()
    }

    /// The embedding's columns in the documents of the fit.
    pub fn columns(&self) -> &[String] {
        &self.columns.names
    }

    /// The name of the list that those are, if they are one.
    pub fn list(&self) -> Option<&str> {
        self.columns.list()
    }

    pub fn document_id(&self) -> Option<&str> {
        self.names.document_id.as_deref()
    }

    pub fn query_id(&self) -> Option<&str> {
        self.names.query_id.as_deref()
    }

    /// Those of the two that there are.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.query_id().into_iter().chain(self.document_id())
    }

    /// How its judgements named the queries and the documents.
    pub fn naming(&self) -> String {
        self.names.to_string()
    }

    /// The columns that name the rows of a table of queries or of documents.
    pub fn ids_in<'a>(&self, table: &'a Table) -> Vec<&'a str> {
        let names = table.header.names.iter().map(String::as_str);
        names.filter(|&name| is_customary_id(name) || self.ids().any(|id| id == name)).collect()
    }

    /// The number that its judgements gave to the first row: 0 or 1.
    pub fn index_base(&self) -> usize {
        self.names.index_base
    }

    pub fn stop_reason(&self) -> StopReason {
        self.stop_reason
    }

    /// The mean loss of each step's queries.
    pub fn loss_curve(&self) -> &[f64] {
        &self.loss_curve
    }

    pub fn output_columns(&self) -> Vec<String> {
        (0..self.rank()).map(|index| format!("z{index}")).collect()
    }
}
