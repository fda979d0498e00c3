//! Files that say which documents are relevant to which queries, as TREC, BEIR or a data frame has them.

use std::path::Path;

use super::{ReadOptions, Table, fold_name, is_in, listed, numbered, quoted};
use crate::diagnostic::{Result, bail, message};
use crate::options::{options, setter};

/// The customary names of the columns, without their punctuation. The earlier of two is the one meant.
const QUERIES: &str =
    "queryid qid questionid topicid queryidx queryindex queryrow query question topic anchor q";
const DOCUMENTS: &str = "documentid docid corpusid passageid chunkid pid docno did answerid documentidx docidx \
    documentindex docindex documentrow docrow document doc passage corpus answer positive d";
const GRADES: &str =
    "grade relevance rel score label relevant isrelevant rating judgement judgment";
/// In these a lower number is better.
const PLACES: &str = "rank position distance";

options! {
    /// How to read judgements. By default their columns are worked out, and they name a table's rows by its
    /// ids if it has those, and otherwise by number.
    #[command(next_help_heading = "Search")]
    pub struct JudgementOptions {
        /// The columns of the judgements that matter.
        #[arg(id = "relevant_columns", long = "relevant-columns", value_name = "QUERY,DOCUMENT[,GRADE]", value_delimiter = ',', requires = "relevant")]
        relevant_columns: Vec<String>,
        /// The judgements name queries by this column. Default: the documents' id column, if they have it.
        #[arg(long, value_name = "COL", requires = "relevant")]
        query_id: Option<String>,
        /// The judgements name documents by this column.
        #[arg(skip)]
        id: Option<String>,
        /// The judgements name rows by number, and this is that of the first: 0 or 1.
        #[arg(skip)]
        index_base: Option<usize>,
    }
    internal {
        reading: ReadOptions,
    }
}

impl JudgementOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    setter! {
        /// How to read the file as a table. Whether it has a header is worked out unless this says.
        reading: ReadOptions => reading
    }
}

/// Pairs of a query and a document. A pair is relevant unless it has a grade of 0 or less.
#[derive(Clone, Debug)]
pub struct Judgements {
    /// A row for each pair.
    pub(crate) pairs: Table,
    /// Its columns.
    pub(crate) query: usize,
    pub(crate) document: usize,
    pub(crate) grade: Option<usize>,
    pub(crate) options: JudgementOptions,
}

impl Judgements {
    /// Reads TREC's qrels, BEIR's, or any table of queries and documents. `-` is standard input.
    pub fn read(path: impl AsRef<Path>, options: &JudgementOptions) -> Result<Self> {
        let mut reading = options.reading.clone();
        (reading.answers, reading.are_judgements) = (Some(options.relevant_columns.clone()), true);
        Self::from_table(Table::read(path, &reading)?, options)
    }

    /// As [`Judgements::read`], from a table with a row for each pair.
    pub fn from_table(pairs: Table, options: &JudgementOptions) -> Result<Self> {
        if let Some(base @ 2..) = options.index_base {
            bail!(Usage, [first_row] " must be 0 or 1, not {base}");
        }
        let mut pairs = pairs.or_named("the judgements");
        let find = |name: &String| {
            pairs.find(name, &[]).map_err(|error| error.within(message!([relevant_columns])))
        };
        let (query, document, grade) = match &options.relevant_columns[..] {
            [] => roles(&mut pairs)?,
            [query, document] => (find(query)?, find(document)?, None),
            [query, document, grade] => (find(query)?, find(document)?, Some(find(grade)?)),
            _ => {
                bail!(Usage, [relevant_columns] " names the query, the document, and perhaps the grade")
            }
        };
        if query == document || [Some(query), Some(document)].contains(&grade) {
            bail!(Usage, [relevant_columns] " names a column twice");
        }
        Ok(Self { pairs, query, document, grade, options: options.clone() })
    }

    /// The columns that may hold either table's ids, whose spelling matters.
    #[doc(hidden)]
    pub fn id_columns(&self) -> Vec<String> {
        let given = self.options.id.iter().chain(&self.options.query_id).cloned();
        let own = [self.query, self.document].map(|at| &self.pairs.header.names[at]);
        given.chain(own.into_iter().filter(|name| heads_judgements(name)).cloned()).collect()
    }

    /// Relevant pairs of row numbers from 0: the query's, and the document's.
    pub fn from_rows(pairs: impl IntoIterator<Item = [usize; 2]>) -> Result<Self> {
        let (queries, documents): (Vec<_>, Vec<_>) =
            pairs.into_iter().map(|[a, b]| (a as f64, b as f64)).unzip();
        let pairs =
            Table::new().with_numbers("query", queries)?.with_numbers("document", documents)?;
        Self::from_table(pairs, &JudgementOptions::new().index_base(0))
    }
}

/// A name without its case and punctuation.
pub(crate) fn bare_name(name: &str) -> String {
    fold_name(name).replace(' ', "")
}

/// Whether a cell is a customary name for a column of judgements.
pub(crate) fn heads_judgements(cell: &str) -> bool {
    [QUERIES, DOCUMENTS, GRADES].iter().any(|names| is_in(names, &bare_name(cell)))
}

/// The columns of the query, the document and the grade: by their names, and else by their order.
fn roles(pairs: &mut Table) -> Result<(usize, usize, Option<usize>)> {
    let (header, file) = (pairs.header.clone(), pairs.name().to_owned());
    let (names, shown) = (&header.names, |at: usize| quoted(&header.names[at]));
    let mut free = Vec::from_iter(0..names.len());
    let mut take = |customary: &str| {
        let place = customary
            .split(' ')
            .find_map(|name| free.iter().position(|&at| bare_name(&names[at]) == name));
        place.map(|place| free.remove(place))
    };
    let (query, document, grade) = (take(QUERIES), take(DOCUMENTS), take(GRADES));
    free.retain(|&at| !header.is_row_labels(at));
    let has_names = names.iter().enumerate().any(|(at, name)| *name != numbered(at));
    // A search engine's results have a `score` too, beside a rank or a label.
    let is_contested = grade.is_some_and(|grade| {
        bare_name(&names[grade]) == "score"
            || free.iter().any(|&at| is_in(GRADES, &bare_name(&names[at])))
    });
    let found = match (query, document, grade, &free[..]) {
        (Some(query), Some(document), Some(grade), [_, ..]) if is_contested => {
            let others = Vec::from_iter(free.iter().map(|&at| &names[at]));
            bail!(Data, "{file}: the grade could be " (shown(grade)) ", or be in " (listed(others)) "; name it "
                "last, as in " [relevant_columns = format!("{},{},GRADE", names[query], names[document])])
        }
        (Some(query), Some(document), Some(_), _) | (Some(query), Some(document), _, []) => {
            (query, document, grade)
        }
        (Some(query), None, _, &[document])
        | (None, Some(document), _, &[query])
        | (None, None, _, &[query, document]) => (query, document, grade),
        (None, None, None, &[query, document, grade] | &[query, _, document, grade])
            if !has_names =>
        {
            (query, document, Some(grade))
        }
        (Some(query), Some(document), None, &[grade])
        | (None, None, None, &[query, document, grade])
            if !is_in(PLACES, &bare_name(&names[grade])) && !heads_judgements(&names[grade]) =>
        {
            pairs
                .notices
                .push(message!((shown(grade)) " of {file} is read as the grade; if it is none, "
                "name the others with " [relevant_columns]));
            (query, document, Some(grade))
        }
        _ if names.len() < 2 => {
            bail!(Data, "{file}: judgements need a column of queries and one of documents")
        }
        _ if !has_names => {
            bail!(Data, "{file}: judgements have a query, a document and perhaps a grade, "
            "or the four columns of TREC's qrels, and this has " (names.len()) "; name those that matter "
            "with " [relevant_columns = "c1,c3"])
        }
        _ => bail!(Data, "{file}: it is not clear which of " (listed(names)) " are the query, the "
            "document and any grade; name them with " [relevant_columns]),
    };
    Ok(found)
}
