//! What a fit learns from: the two tables' embeddings, and the judged queries.

use ndarray::{Array1, Array2, Axis};
use rand::seq::index;
use rand_chacha::ChaCha8Rng;

use super::copies::merge_copies;
use super::matrices::{mean, moments};
use super::params::{MAX_WIDTH, RetrievalParams};
use super::ranking::{Corpus, SHARD, Shard};
use super::screening::check_queries_differ;
use crate::data::{EmbeddingColumns, Embeddings, JudgedQuery, RowNames, Wanted, list_of};
use crate::diagnostic::{ErrorKind, Notices, Result, bail, message};
use crate::io::{Judgements, Table};
use crate::problem::variant::Side;
use crate::run::random::{self, Purpose};

/// The documents or pairs that stand for all in a matrix of moments.
pub(super) const MOMENT_ROWS: usize = 1 << 14;
/// A shard takes rows in runs of so many, since scattered rows of a column are slow to read.
const RUN: usize = 64;

pub(super) struct RetrievalSet<'a> {
    pub queries: Embeddings<'a>,
    pub documents: Embeddings<'a>,
    pub columns: EmbeddingColumns,
    /// What tells the queries' embedding, if its name is not the documents'.
    pub query_features: Vec<String>,
    pub names: RowNames,
    pub side: Side,
    /// If the map is to compress.
    pub rank: Option<usize>,
    pub seed: u64,
    /// These queries have no copies among them, and nor have the rows of the `corpus`.
    pub judged: Vec<JudgedQuery>,
    pub corpus: Vec<u32>,
    /// All the documents, or else those that a fit's choices are made among.
    pub shard: Shard,
    /// The means of d and of d·dᵀ over the documents.
    pub document_mean: Array1<f64>,
    pub document_moments: Array2<f64>,
}

impl<'a> RetrievalSet<'a> {
    pub fn new(
        params: &RetrievalParams,
        [queries, documents]: [&'a Table; 2],
        judgements: &Judgements,
        notices: &mut Notices,
    ) -> Result<Self> {
        [documents, queries].into_iter().for_each(|table| notices.merge(table.notices.clone()));
        let usual = params.init.as_ref().map(|init| &init.names);
        let (judged, names) = judgements.resolve([queries, documents], usual, notices)?;
        let ids = Vec::from_iter(names.ids().map(str::to_owned));
        let has = |table: &Table, name: &str| {
            table.find_all(name, &[]).is_ok() || table.header.why_unread(name).is_some()
        };
        if let Some(name) =
            params.ignore.iter().find(|name| !has(documents, name) && !has(queries, name))
        {
            documents.find(name, &[]).map_err(|error| error.within(message!([ignore])))?;
        }
        let wanted = Wanted {
            features: &params.features,
            ignore: &params.ignore,
            ids: &ids,
            setting: Some("features"),
        };
        let columns = match &params.init {
            Some(init) => init.columns.clone(),
            None => EmbeddingColumns::choose(documents, wanted, notices)?,
        };
        let width = columns.names.len();
        if width > MAX_WIDTH {
            bail!(Limit, (documents.name()) ": embeddings of {width} numbers are over the limit of {MAX_WIDTH}");
        }
        let features = match (&params.query_features[..], &params.init) {
            ([], Some(init)) => init.query_features_in(queries),
            (given, _) => given,
        };
        for name in features {
            queries
                .find_all(name, &[])
                .map_err(|error| error.within(message!([query_features])))?;
        }
        let of_queries = Wanted { features, setting: Some("query_features"), ..wanted };
        let of_queries = columns.find(queries, of_queries, notices)?;
        let own_list = list_of(of_queries.iter().map(|&at| &*queries.header.names[at]));
        let query_features = match features {
            [] => own_list
                .filter(|_| own_list != columns.list())
                .map(str::to_owned)
                .into_iter()
                .collect(),
            given => given.to_vec(),
        };
        let of_documents = columns.find(documents, Wanted { features: &[], ..wanted }, notices)?;
        let (documents, queries) =
            (Embeddings::new(documents, &of_documents)?, Embeddings::new(queries, &of_queries)?);
        check_queries_differ(
            &judged,
            &queries,
            &documents,
            message!("name it with "[query_features]),
            notices,
        )?;
        let (judged, corpus) = merge_copies(judged, &queries, &documents, notices)?;
        if let Some(rank) = params.rank.filter(|&rank| rank > width) {
            notices.push(
                message!([rank = rank] " is more than the embedding has, so the rank is {width}"),
            );
        }
        let (seed, mut shard) = (params.run.seed, Shard::default());
        let mut random = random::stream(seed, Purpose::Sample, 0);
        shard.gather(&documents, draw_shard(&corpus, &mut random));
        let sample =
            shard.vectors.select(Axis(0), &some_of(shard.rows.len(), MOMENT_ROWS, &mut random));
        Ok(Self {
            judged,
            corpus,
            query_features,
            queries,
            documents,
            columns,
            names,
            side: params.side.unwrap_or_default(),
            rank: params.rank.map(|rank| rank.min(width)),
            seed,
            document_mean: mean(&sample),
            document_moments: moments(sample.view(), sample.view()),
            shard,
        })
    }

    pub fn is_one_shard(&self) -> bool {
        self.shard.rows.len() == self.corpus.len()
    }

    /// Ranks among all the documents, or among the shard if the fit must end first, and says how many
    /// those are.
    pub fn among_all<T>(
        &self,
        is_over: &dyn Fn() -> bool,
        mut rank: impl FnMut(Corpus<'_>) -> Result<T>,
    ) -> Result<(usize, T)> {
        if !self.is_one_shard() {
            match rank(Corpus::All(&self.corpus, is_over)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                found => return Ok((self.corpus.len(), found?)),
            }
        }
        Ok((self.shard.rows.len(), rank(Corpus::Shard(&self.shard))?))
    }
}

/// Up to so many of the numbers below `count`, in ascending order.
pub(super) fn some_of(count: usize, most: usize, random: &mut ChaCha8Rng) -> Vec<usize> {
    let mut drawn = index::sample(random, count, most.min(count)).into_vec();
    drawn.sort_unstable();
    drawn
}

pub(super) fn draw_shard(corpus: &[u32], random: &mut ChaCha8Rng) -> Vec<u32> {
    let runs = some_of(corpus.len().div_ceil(RUN), SHARD / RUN, random).into_iter();
    runs.flat_map(|run| corpus[run * RUN..].iter().take(RUN).copied()).collect()
}
