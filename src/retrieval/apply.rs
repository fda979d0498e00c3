//! Maps the rows of a table, and searches among them.

use ndarray::Array2;

use super::model::RetrievalModel;
use super::ranking::exact_units;
use crate::data::{Embeddings, Wanted};
use crate::diagnostic::{Notices, Result, bail};
use crate::io::{Table, listed, quoted};
use crate::metric::Neighbours;
use crate::problem::variant::Side;
use crate::run::{RunOptions, Transformed};

fn all_units(of: &Embeddings<'_>, map: Option<&Array2<f32>>) -> Array2<f64> {
    exact_units(of, &Vec::from_iter(0..of.rows() as u32), map)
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
                all_units(&documents, maps.documents()),
                queries.map(|own| all_units(&own, maps.queries())),
            ))
        })
    }
}
