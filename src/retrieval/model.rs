//! A fitted metric for search.

use ndarray::{Array1, Array2};
use serde_json::{Value, json};

use crate::data::{DOCUMENT_IDS, EmbeddingColumns, QUERY_IDS, RowNames, is_customary_id};
use crate::diagnostic::{Notices, message};
use crate::io::{Table, bare_name, is_in};
use crate::metric::LinearMap;
use crate::problem::retrieval::Maps;
use crate::problem::variant::{MapKind, Side};
use crate::provenance::fingerprint::Fingerprint;
use crate::provenance::{FileDigest, Provenance};
use crate::run::StopReason;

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

impl RetrievalModel {
    /// The map on the columns as given. [`transform`](Self::transform) scales its result to unit length.
    pub fn linear_map(&self) -> LinearMap {
        LinearMap { matrix: self.matrix.mapv(f64::from), offset: Array1::zeros(self.rank()) }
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
        Maps::new(self.side, &self.matrix)
    }
}

/// What the program and the Python package read.
#[doc(hidden)]
impl RetrievalModel {
    /// The `params` of its reports.
    pub fn settings(&self) -> Value {
        json!({
            "rank": self.rank(),
            "side": self.side,
            "id": self.names.document_id,
            "query_id": self.names.query_id,
            "index_base": self.names.index_base,
        })
    }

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
        self.names.ids()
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

    /// The column that names these documents, if its judgements named theirs by id.
    pub fn document_id_in<'a>(&'a self, table: &'a Table) -> Option<&'a str> {
        id_in(table, self.document_id()?, DOCUMENT_IDS)
    }

    /// The same for queries.
    pub fn query_id_in<'a>(&'a self, table: &'a Table) -> Option<&'a str> {
        id_in(table, self.query_id()?, QUERY_IDS)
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

/// The `usual` column if the table has it, or else one with a `customary` name.
fn id_in<'a>(table: &'a Table, usual: &'a str, customary: &str) -> Option<&'a str> {
    let mut names = table.header.names.iter().map(String::as_str);
    table
        .has(usual)
        .then_some(usual)
        .or_else(|| names.find(|name| is_in(customary, &bare_name(name))))
}
