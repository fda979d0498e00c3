//! Finds where each query's relevant documents rank. A backend counts the documents that are surely ahead
//! of them, and the few that are too near to tell in f32 are measured in f64. So every device finds the
//! ranks that a search of `transform`'s vectors would, with ties to the earlier row.

use ndarray::{Array2, ArrayView1, Axis};
use rayon::prelude::*;

use super::figures::{DEPTH, RetrievalFigures};
use crate::backend::{Backend, Effort, Placement, RetrievalBackend, exact, time_of};
use crate::data::{Embeddings, FeatureSource, JudgedQuery};
use crate::diagnostic::{Result, bail};
use crate::io::block_rows;
use crate::optim::dot;
use crate::problem::retrieval::{Cosines, Count, Maps, Probe, SPAN, Scan};

/// The most documents that are gathered from their table at once.
pub(super) const SHARD: usize = 1 << 16;
/// The queries of a scan. Each has up to ten probes, and each probe a word for every span.
const QUERIES: usize = 2048;
/// The documents that are in f64 at once.
const EXACT: usize = 4096;

/// Some documents in ascending order, and their unit vectors.
#[derive(Default)]
pub(super) struct Shard {
    pub rows: Vec<u32>,
    pub vectors: Array2<f32>,
}

impl Shard {
    pub fn gather(&mut self, documents: &Embeddings<'_>, rows: Vec<u32>) {
        documents.units_into(&rows, &mut self.vectors);
        self.rows = rows;
    }

    /// The vectors of some documents in ascending order. A copy from here is far quicker than a scattered
    /// read of the table's columns.
    pub fn units(&self, documents: &Embeddings<'_>, rows: &[u32]) -> Array2<f32> {
        let others = Vec::from_iter(
            rows.iter().copied().filter(|row| self.rows.binary_search(row).is_err()),
        );
        let (of_others, width) = (documents.units(&others), documents.width());
        let mut units = Array2::zeros((rows.len(), width));
        let targets = units.as_slice_mut().expect("it is row by row").par_chunks_mut(width);
        targets.zip(rows).for_each(|(target, row)| {
            let source = match self.rows.binary_search(row) {
                Ok(at) => self.vectors.row(at),
                Err(_) => of_others.row(others.partition_point(|other| other < row)),
            };
            target.copy_from_slice(source.to_slice().expect("a row"));
        });
        units
    }
}

/// The documents to rank among, besides each query's relevant ones.
#[derive(Clone, Copy)]
pub(super) enum Corpus<'a> {
    Shard(&'a Shard),
    /// All these rows, unless the function comes true first.
    All(&'a [u32], &'a dyn Fn() -> bool),
}

pub(super) struct Ranker<'a> {
    pub passes: &'a mut dyn RetrievalBackend,
    pub queries: &'a Embeddings<'a>,
    pub documents: &'a Embeddings<'a>,
}

/// One of the relevant documents that a query ranks highest.
#[derive(Clone, Copy)]
struct Target {
    query: usize,
    document: u32,
    grade: f64,
    cosine: f64,
    /// Whether it is the query's highest, whose rank matters however low it is.
    is_first: bool,
    /// The documents that have been found to rank higher.
    ahead: usize,
}

/// Some queries on their way through the documents.
struct Search {
    vectors: Array2<f32>,
    units: Array2<f64>,
    targets: Vec<Target>,
}

/// Some rows under a map, at unit length and in `f64`. A row that the map cancels stays 0.
pub(super) fn exact_units(
    of: &Embeddings<'_>,
    rows: &[u32],
    map: Option<&Array2<f32>>,
) -> Array2<f64> {
    let map = map.map(|map| map.mapv(f64::from));
    let mut units = Array2::zeros((rows.len(), map.as_ref().map_or(of.width(), Array2::nrows)));
    let block = block_rows(of.width());
    for (rows, mut units) in rows.chunks(block).zip(units.axis_chunks_iter_mut(Axis(0), block)) {
        let given = of.encode(rows);
        let points = map.as_ref().map(|map| exact::projected(&given, map.view())).unwrap_or(given);
        for (at, mut unit) in units.rows_mut().into_iter().enumerate() {
            let point = points.dense_row(at);
            let length = dot(point, point).sqrt().max(f64::MIN_POSITIVE);
            unit.iter_mut().zip(point).for_each(|(unit, x)| *unit = x / length);
        }
    }
    units
}

fn cosine(a: ArrayView1<'_, f64>, b: ArrayView1<'_, f64>) -> f64 {
    dot(a.to_slice().expect("a row"), b.to_slice().expect("a row"))
}

impl Ranker<'_> {
    /// For a job that scores so many queries against all the documents.
    pub fn choose_backend(
        placement: &Placement,
        queries: &Embeddings<'_>,
        documents: &Embeddings<'_>,
        count: usize,
    ) -> Result<Backend> {
        let tried = [count.min(queries.rows()).min(QUERIES), documents.rows().min(SHARD / 4)];
        // A matrix product runs at three times the rate of a fit's passes.
        let work = (tried[0] * tried[1] * documents.width()) as f64 / 3.0;
        let evaluations = count.saturating_mul(documents.rows()) / (tried[0] * tried[1]).max(1);
        Backend::choose(placement, Effort { work, evaluations }, |backend, thinning| {
            let first =
                |of: &Embeddings<'_>, rows: usize| of.units(&Vec::from_iter(0..rows as u32));
            let (queries, documents) =
                (first(queries, tried[0]), first(documents, tried[1].div_ceil(thinning)));
            let of = Cosines {
                maps: Maps::Untouched,
                queries: queries.view(),
                documents: documents.view(),
            };
            let mut passes = backend.off_the_clock().retrieval()?;
            Ok(time_of(|| passes.scan(of, Scan::Best).map(drop))?.mul_f64(thinning as f64))
        })
    }

    /// Each query's figures.
    pub fn figures(
        &mut self,
        judged: &[&JudgedQuery],
        maps: Maps<'_>,
        corpus: Corpus<'_>,
    ) -> Result<Vec<RetrievalFigures>> {
        Ok(self.figures_of_each(&[(judged, maps)], corpus)?.remove(0))
    }

    /// The same for several sets of queries, each under its own maps, in one pass over the documents.
    pub fn figures_of_each(
        &mut self,
        asked: &[(&[&JudgedQuery], Maps<'_>)],
        corpus: Corpus<'_>,
    ) -> Result<Vec<Vec<RetrievalFigures>>> {
        let mut searches = Vec::new();
        for &(judged, maps) in asked {
            searches
                .extend(judged.chunks(QUERIES).map(|own| (self.start(own, maps, corpus), maps)));
        }
        match corpus {
            Corpus::Shard(shard) => {
                searches.iter_mut().try_for_each(|(own, maps)| self.count(own, *maps, shard))?
            }
            Corpus::All(rows, stopped) => {
                let mut shard = Shard::default();
                for rows in rows.chunks(SHARD) {
                    shard.gather(self.documents, rows.to_vec());
                    for (search, maps) in &mut searches {
                        if stopped() {
                            bail!(Interrupted, "the documents were not all ranked");
                        }
                        self.count(search, *maps, &shard)?;
                    }
                }
            }
        }
        let mut targets =
            searches.iter().flat_map(|own| own.0.targets.chunk_by(|a, b| a.query == b.query));
        let of_query = |(judged, targets): (&&JudgedQuery, &[Target])| {
            let ranked = Vec::from_iter(targets.iter().map(|own| (own.ahead + 1, own.grade)));
            RetrievalFigures::of_query(&ranked, judged.relevant.iter().map(|own| own.1).collect())
        };
        Ok(asked
            .iter()
            .map(|own| own.0.iter().zip(targets.by_ref()).map(of_query).collect())
            .collect())
    }

    fn start(&self, judged: &[&JudgedQuery], maps: Maps<'_>, corpus: Corpus<'_>) -> Search {
        let rows = Vec::from_iter(judged.iter().map(|own| own.row));
        let (vectors, units) =
            (self.queries.units(&rows), exact_units(self.queries, &rows, maps.queries()));
        let (mut all, mut targets) = (Vec::new(), Vec::new());
        for (query, own) in judged.iter().enumerate() {
            let target = |&(document, grade)| Target {
                query,
                document,
                grade,
                cosine: 0.0,
                is_first: false,
                ahead: 0,
            };
            all.extend(own.relevant.iter().map(target));
        }
        let pairs = Vec::from_iter(all.iter().enumerate().map(|(at, own)| (own.document, at)));
        self.measure(pairs, maps, |at, document| {
            all[at].cosine = cosine(units.row(all[at].query), document.1)
        });
        for own in all.chunk_by_mut(|a, b| a.query == b.query) {
            own.sort_by(|a, b| b.cosine.total_cmp(&a.cosine).then(a.document.cmp(&b.document)));
            own[0].is_first = true;
            // The scans count only the relevant documents that the corpus has.
            let mut ahead = 0;
            for target in own.iter().take(DEPTH) {
                targets.push(Target { ahead, ..*target });
                ahead += usize::from(
                    matches!(corpus, Corpus::Shard(shard) if shard.rows.binary_search(&target.document).is_err()),
                );
            }
        }
        Search { vectors, units, targets }
    }

    /// Adds the documents of a shard that rank above each target.
    fn count(&mut self, search: &mut Search, maps: Maps<'_>, shard: &Shard) -> Result<()> {
        let Search { vectors, units, targets } = search;
        let matters = |own: &Target| own.is_first || own.ahead < DEPTH;
        let open = Vec::from_iter((0..targets.len()).filter(|&at| matters(&targets[at])));
        let probe = |&at: &usize| Probe {
            query: targets[at].query as u32,
            cosine: targets[at].cosine as f32,
        };
        let of = Cosines { maps, queries: vectors.view(), documents: shard.vectors.view() };
        let words = self.passes.scan(of, Scan::Counts(&Vec::from_iter(open.iter().map(probe))))?;
        let spans = || shard.rows.chunks(SPAN).zip(words.chunks_exact(open.len()));
        for (&at, &word) in spans().flat_map(|(_, words)| open.iter().zip(words)) {
            targets[at].ahead +=
                if Count(word).is_all_in_doubt() { 0 } else { Count(word).above() };
        }
        // Where many documents are equal, nearly all may be in doubt.
        let mut doubtful = Vec::new();
        for (span, (rows, words)) in spans().enumerate() {
            for (&at, &word) in
                open.iter().zip(words).filter(|(_, word)| !Count(**word).doubtful().is_empty())
            {
                let (own, near) =
                    (&targets[at], Count(word).doubtful().filter_map(|place| rows.get(place)));
                doubtful.extend(
                    near.filter(|&&row| matters(own) && row != own.document).map(|&row| (row, at)),
                );
            }
            if doubtful.len() >= 1 << 20 || span + 1 == of.spans() {
                self.measure(std::mem::take(&mut doubtful), maps, |at, (row, document)| {
                    let (own, found) =
                        (targets[at], cosine(units.row(targets[at].query), document));
                    targets[at].ahead += usize::from(
                        found > own.cosine || (found == own.cosine && row < own.document),
                    );
                });
            }
        }
        Ok(())
    }

    /// For each pair of a document and a number, shows `visit` the number, and the document's row and exact vector.
    fn measure(
        &self,
        mut pairs: Vec<(u32, usize)>,
        maps: Maps<'_>,
        mut visit: impl FnMut(usize, (u32, ArrayView1<'_, f64>)),
    ) {
        pairs.sort_unstable();
        for runs in Vec::from_iter(pairs.chunk_by(|a, b| a.0 == b.0)).chunks(EXACT) {
            let units = exact_units(
                self.documents,
                &Vec::from_iter(runs.iter().map(|run| run[0].0)),
                maps.documents(),
            );
            for (run, unit) in runs.iter().zip(units.axis_iter(Axis(0))) {
                run.iter().for_each(|&(row, at)| visit(at, (row, unit)));
            }
        }
    }
}
