//! From judgements to the rows of the queries and the documents that they name.

mod entries;

use std::fmt;

use foldhash::HashSet;

use self::entries::Entries;
pub(crate) use self::entries::{DOCUMENT_IDS, QUERY_IDS, is_customary_id};
use super::cells::Cells;
use super::key::flag;
use crate::diagnostic::{Notices, Result, bail, message};
use crate::io::{Judgements, Table, heads_judgements, quoted};

/// Sums of such grades stay finite in an `f32`.
const GRADES: std::ops::RangeInclusive<f64> = 1e-15..=1e15;
/// An unnamed column with more whole numbers than this holds ids, as the negatives of triples are.
const MOST_GRADES: usize = 20;

/// How judgements name a table's rows.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RowNames {
    pub query_id: Option<String>,
    pub document_id: Option<String>,
    /// The number of the first row, for a table that is named without ids.
    pub index_base: usize,
}

impl RowNames {
    /// Those of the two columns that there are.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.query_id.iter().chain(&self.document_id).map(String::as_str)
    }
}

impl fmt::Display for RowNames {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [queries, documents] = [&self.query_id, &self.document_id].map(|id| match id {
            Some(id) => quoted(id).to_string(),
            None => format!("row number from {}", self.index_base),
        });
        write!(out, "queries by {queries} and documents by {documents}")
    }
}

/// A query that has a relevant document.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct JudgedQuery {
    pub row: u32,
    /// Documents in ascending order, with their grades.
    pub relevant: Vec<(u32, f64)>,
    /// Those that were judged, and are not.
    pub irrelevant: Vec<u32>,
}

impl JudgedQuery {
    pub fn is_relevant(&self, document: u32) -> bool {
        self.relevant.binary_search_by_key(&document, |own| own.0).is_ok()
    }

    /// From (query, document, grade), in the order of the queries. A pair that is repeated has its highest
    /// grade.
    pub fn gather(mut pairs: Vec<(u32, u32, f64)>) -> Vec<Self> {
        pairs.sort_unstable_by(|a, b| (a.0, a.1).cmp(&(b.0, b.1)).then(b.2.total_cmp(&a.2)));
        pairs.dedup_by_key(|pair| (pair.0, pair.1));
        let of_query = |own: &[(u32, u32, f64)]| Self {
            row: own[0].0,
            relevant: own.iter().filter(|pair| pair.2 > 0.0).map(|pair| (pair.1, pair.2)).collect(),
            irrelevant: own.iter().filter(|pair| pair.2 <= 0.0).map(|pair| pair.1).collect(),
        };
        pairs.chunk_by(|a, b| a.0 == b.0).map(of_query).collect()
    }
}

impl Judgements {
    /// `usual` is how a model's own judgements named rows, and holds where these say nothing.
    pub(crate) fn resolve(
        &self,
        [queries, documents]: [&Table; 2],
        usual: Option<&RowNames>,
        notices: &mut Notices,
    ) -> Result<(Vec<JudgedQuery>, RowNames)> {
        let (options, file) = (&self.options, self.pairs.name());
        notices.merge(self.pairs.notices.clone());
        let index_base = options.index_base.or(usual.map(|own| own.index_base)).unwrap_or(0);
        let entries = |column, table, setting| Entries { judgements: self, column, table, setting };
        let or_swapped = |error| {
            let are_in = |column, table| entries(column, table, "").are_some_ids();
            if are_in(self.document, queries)
                && are_in(self.query, documents)
                && !are_in(self.document, documents)
            {
                bail!(Data, "{file}: its queries are ids of " (documents.name()) ", and its documents of "
                    (queries.name()) "; swap the tables, or the columns with " [relevant_columns]);
            }
            Err(error)
        };
        let (document_id, documents) = entries(self.document, documents, "document_id")
            .rows(
                options.id.as_ref(),
                usual.and_then(|own| own.document_id.as_ref()),
                DOCUMENT_IDS,
                index_base,
                notices,
            )
            .or_else(or_swapped)?;
        let given = options.query_id.as_ref().or(options.id.as_ref().filter(|id| queries.has(id)));
        let (query_id, queries) = entries(self.query, queries, "query_id").rows(
            given,
            usual.and_then(|own| own.query_id.as_ref()),
            QUERY_IDS,
            index_base,
            notices,
        )?;
        let sides = [(&query_id, &queries), (&document_id, &documents)];
        let numbered = Vec::from_iter(
            sides.into_iter().filter(|side| side.0.is_none()).map(|side| side.1.contains(&Some(0))),
        );
        let is_unsaid = options.index_base.is_none() && usual.is_none();
        if is_unsaid && !numbered.is_empty() && !numbered.contains(&true) {
            notices.push(
                message!("rows are counted from 0, but {file} never names row 0; if it counts "
                "from 1, pass " [first_row = 1]),
            );
        }

        let named = queries.into_iter().zip(documents).zip(self.grades()?);
        let pairs = Vec::from_iter(
            named.filter_map(|((query, document), grade)| Some((query?, document?, grade))),
        );
        if pairs.len() > 4 && pairs.iter().all(|pair| pair.1 == pairs[0].1) {
            bail!(Data, "{file}: every pair names the same document; name the columns that matter "
                "with " [relevant_columns]);
        }
        self.check_are_grades(&pairs)?;
        let (count, mut judged) = (pairs.len(), JudgedQuery::gather(pairs));
        let distinct: usize =
            judged.iter().map(|own| own.relevant.len() + own.irrelevant.len()).sum();
        notices.count(
            count - distinct,
            "pair[s] [is a repeat|are repeats], and a pair counts once, with its highest grade",
        );
        let count = judged.len();
        judged.retain(|own| !own.relevant.is_empty());
        if judged.is_empty() {
            bail!(Data, "{file}: no pair is relevant, which takes a grade above 0");
        }
        notices.count(
            count - judged.len(),
            "judged quer[y|ies] [has|have] no relevant document and [is|are] left out",
        );
        Ok((judged, RowNames { query_id, document_id, index_base }))
    }

    fn grades(&self) -> Result<Vec<f64>> {
        let Some(column) = self.grade else { return Ok(vec![1.0; self.pairs.rows()]) };
        let cells = Cells::new(&self.pairs, column, &None);
        let grade = |row: usize| match cells.number(row) {
            grade if grade.is_finite() && (grade <= 0.0 || GRADES.contains(&grade)) => Ok(grade),
            grade if grade.is_finite() => {
                Err(cells.error(row, "is no grade: one above 0 is from 1e-15 to 1e15"))
            }
            _ => flag(&cells.column.text(row)).map(|(_, truth)| truth.into()).ok_or_else(|| {
                cells.error(
                    row,
                    message!("is no grade; correct it, or if this column holds none, name "
                    "the others with " [relevant_columns]),
                )
            }),
        };
        (0..self.pairs.rows()).map(grade).collect()
    }

    /// Refuses a column that was only guessed to hold the grades, and looks like one of ids.
    fn check_are_grades(&self, pairs: &[(u32, u32, f64)]) -> Result<()> {
        let Some(name) = self.grade.map(|at| &self.pairs.header.names[at]) else { return Ok(()) };
        let is_guess = self.options.relevant_columns.is_empty() && !heads_judgements(name);
        let count = HashSet::from_iter(pairs.iter().map(|pair| pair.2.to_bits())).len();
        if is_guess && count > MOST_GRADES && pairs.iter().all(|pair| pair.2.fract() == 0.0) {
            bail!(Data, (self.pairs.name()) ": " (quoted(name)) " has {count} different whole numbers, so it "
                "may hold negatives and not grades; name the columns that matter with " [relevant_columns]);
        }
        Ok(())
    }
}
