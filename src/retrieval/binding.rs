//! Finds a model's embedding in a table of documents or of queries.

use super::model::RetrievalModel;
use crate::data::{Embeddings, Wanted};
use crate::diagnostic::{Notices, Result, bail};
use crate::io::Table;
use crate::provenance::fingerprint::{Fingerprint, HashSum};

pub(super) fn first_row(of: &Embeddings<'_>) -> Option<Fingerprint> {
    (of.rows() > 0).then(|| HashSum::of(&of.directions(), &[0]).into())
}

impl RetrievalModel {
    pub(super) fn bind<'a>(
        &self,
        table: &'a Table,
        wanted: Wanted<'_>,
        notices: &mut Notices,
    ) -> Result<Embeddings<'a>> {
        let ids = Vec::from_iter(self.ids().map(str::to_owned).chain(wanted.ids.iter().cloned()));
        Embeddings::new(table, &self.columns.find(table, Wanted { ids: &ids, ..wanted }, notices)?)
    }

    pub(super) fn bind_queries<'a>(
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

    pub(super) fn check_are_queries(&self, rows: &Embeddings<'_>) -> Result<()> {
        if self.first_document.is_some() && self.first_document == first_row(rows) {
            bail!(Usage, (rows.table.name()) " has the documents of the fit, and this metric maps queries "
                "alone; leave the documents as they are");
        }
        Ok(())
    }
}
