//! From judgements to the rows of the queries and the documents that they name.

use std::borrow::Cow;
use std::fmt;

use foldhash::{HashMap, HashSet};

use super::cells::Cells;
use super::encoder::ids::is_named_as_id;
use super::key::flag;
use crate::diagnostic::{Diagnostic, Notices, Result, bail, message};
use crate::io::{Judgements, Table, bare_name, heads_judgements, is_in, quoted};

/// The customary names of a table's column of ids, without their punctuation.
const QUERY_IDS: &str = "id queryid qid questionid topicid";
const DOCUMENT_IDS: &str = "id documentid docid corpusid passageid pid docno";
/// Published judgements name a few documents that their corpus lacks. More show a mistake.
const MOST_UNKNOWN: f64 = 0.1;
/// Sums of such grades stay finite in an `f32`.
const GRADES: std::ops::RangeInclusive<f64> = 1e-15..=1e15;
/// An unnamed column with more whole numbers than this holds ids, as the negatives of triples are.
const MOST_GRADES: usize = 20;

pub(crate) fn is_customary_id(name: &str) -> bool {
    [QUERY_IDS, DOCUMENT_IDS].iter().any(|names| is_in(names, &bare_name(name)))
}

/// How judgements name a table's rows.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RowNames {
    pub query_id: Option<String>,
    pub document_id: Option<String>,
    /// The number of the first row, for a table that is named without ids.
    pub index_base: usize,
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

/// A column of the judgements, and the table whose rows it names.
struct Entries<'a> {
    judgements: &'a Judgements,
    column: usize,
    table: &'a Table,
    /// The setting that names the table's column of ids.
    setting: &'static str,
}

/// The row that each pair names, if the table has it.
type NamedRows = Vec<Option<u32>>;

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

impl Entries<'_> {
    /// The table's column of ids, if the entries are those, and the rows. Unless a column is `given`, it is
    /// the `usual` one, or one with a `customary` name, or with that of the entries' own column.
    fn rows(
        &self,
        given: Option<&String>,
        usual: Option<&String>,
        customary: &str,
        base: usize,
        notices: &mut Notices,
    ) -> Result<(Option<String>, NamedRows)> {
        let (Self { table, judgements, .. }, setting) =
            (self, Diagnostic::setting(self.setting, None));
        let (names, file) = (&table.header.names, judgements.pairs.name());
        let may_guess = judgements.options.index_base.is_none();
        if let Some(name) = given.or(usual.filter(|name| may_guess && table.has(name))) {
            let id = table.find(name, &[]).map_err(|error| error.within(setting))?;
            return self.known(id, self.by_id(id), notices);
        }
        let own_name = bare_name(&judgements.pairs.header.names[self.column]);
        let is_likely = |&at: &usize| {
            let name = bare_name(&names[at]);
            is_in(customary, &name)
                || (name == own_name && !name.ends_with(|c: char| c.is_ascii_digit()))
        };
        let likely =
            (0..names.len()).filter(|_| may_guess).filter(is_likely).map(|id| (id, self.by_id(id)));
        let others = (0..names.len()).filter(|&at| may_guess && is_named_as_id(&names[at]));
        let best = likely.min_by_key(|(_, (rows, _))| unknown(rows)).or_else(|| {
            let mut others = others.map(|id| (id, self.by_id(id)));
            others.find(|(_, (rows, twins))| twins.is_none() && is_mostly_known(rows))
        });
        match (best, self.by_number(base)) {
            (Some((id, (by_id, _))), Ok(numbered))
                if is_mostly_known(&by_id) && by_id != numbered =>
            {
                let (id, table) = (&names[id], table.name());
                let setting = Diagnostic::setting(self.setting, Some(id.clone()));
                bail!(Data, "the entries of {file} could be the row numbers of {table}, or its ids in "
                    (quoted(id)) "; pass " setting " or " [first_row = base]);
            }
            (Some((id, by_id)), numbered)
                if is_mostly_known(&by_id.0)
                    || (numbered.is_err() && unknown(&by_id.0) < by_id.0.len()) =>
            {
                self.known(id, by_id, notices)
            }
            (_, numbered) => {
                if table.skipped_rows() > 0 {
                    notices.warn(message!("the row numbers of {file} do not count the rows that were skipped in "
                        (table.name()) "; if they were meant to, they name the wrong rows, so name the rows by " setting));
                }
                Ok((None, numbered?))
            }
        }
    }

    fn are_some_ids(&self) -> bool {
        let names = &self.table.header.names;
        let mut ids = (0..names.len())
            .filter(|&at| is_named_as_id(&names[at]) || is_customary_id(&names[at]));
        ids.any(|id| is_mostly_known(&self.by_id(id).0))
    }

    /// With the rows, the first two of the table that have one of the entries as their id.
    fn by_id(&self, id: usize) -> (NamedRows, Option<[usize; 2]>) {
        /// pandas writes `3.0` for the id 3 in a column that has had a gap.
        fn plain(name: Cow<'_, str>) -> Cow<'_, str> {
            let whole = name.strip_suffix(".0").filter(|whole| whole.parse::<i64>().is_ok());
            whole.map(|whole| whole.to_owned().into()).unwrap_or(name)
        }
        let pairs = &self.judgements.pairs;
        let entries = || (0..pairs.rows()).map(|row| plain(pairs.columns[self.column].text(row)));
        let (mut rows, mut twins) = (HashMap::from_iter(entries().map(|name| (name, None))), None);
        for row in 0..self.table.rows() {
            let name = plain(self.table.columns[id].text(row));
            if let Some(earlier) = rows
                .get_mut(&*name)
                .filter(|_| !name.is_empty())
                .and_then(|own| own.replace(row as u32))
            {
                twins.get_or_insert([earlier as usize, row]);
            }
        }
        (entries().map(|name| rows[&name]).collect(), twins)
    }

    /// Refuses ids that repeat, and more than a few entries that are no id.
    fn known(
        &self,
        id: usize,
        (rows, twins): (NamedRows, Option<[usize; 2]>),
        notices: &mut Notices,
    ) -> Result<(Option<String>, NamedRows)> {
        let (table, name) = (self.table, &self.table.header.names[id]);
        if let Some([earlier, row]) = twins {
            return Err(table.cell_error(row, id, message!("is also the id of " (table.place(earlier)) ", so a pair cannot name either")));
        }
        if let Some(row) = rows.iter().position(Option::is_none) {
            let (count, all) = (unknown(&rows), rows.len());
            let problem = message!("is not an id in " (quoted(name)) " of " (table.name()));
            let first = self.judgements.pairs.cell_error(row, self.column, problem);
            if !is_mostly_known(&rows) {
                bail!(Data, "{first}; {count} of the {all} pairs name no row there");
            }
            notices.warn(format!(
                "{first}; the pairs that name no row there, {count} of {all}, are left out"
            ));
        }
        Ok((Some(name.clone()), rows))
    }

    fn by_number(&self, base: usize) -> Result<NamedRows> {
        let (pairs, count, file) = (&self.judgements.pairs, self.table.rows(), self.table.name());
        let cells = Cells::new(pairs, self.column, &None);
        let row_of = |pair: usize, base: usize| {
            let row = cells.number(pair) - base as f64;
            (f64::from(row as u32) == row && (row as usize) < count).then_some(row as u32)
        };
        let rows = Vec::from_iter((0..pairs.rows()).map(|pair| row_of(pair, base)));
        let Some(pair) = rows.iter().position(Option::is_none) else { return Ok(rows) };
        let setting = Diagnostic::setting(self.setting, None);
        let advice = match (0..pairs.rows()).all(|pair| row_of(pair, 1 - base).is_some()) {
            true => message!("the entries seem to need "[first_row = 1 - base]),
            false => message!("if the entries are ids, name their column with " setting),
        };
        Err(cells.error(
            pair,
            message!("is no row of {file}, which has {count}, counted from {base}; " advice),
        ))
    }
}

fn unknown(rows: &NamedRows) -> usize {
    rows.iter().filter(|row| row.is_none()).count()
}

fn is_mostly_known(rows: &NamedRows) -> bool {
    unknown(rows) as f64 <= MOST_UNKNOWN * rows.len() as f64
}
