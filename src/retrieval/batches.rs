//! The queries of each step, and the documents that they are scored against: all of a small corpus, and of
//! a large one the relevant, the hardest and a sample.

use std::borrow::Cow;

use ndarray::{Array2, s};
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::ranking::Shard;
use super::training_set::{RetrievalSet, draw_shard, some_of};
use crate::backend::RetrievalBackend;
use crate::data::JudgedQuery;
use crate::diagnostic::Result;
use crate::problem::retrieval::{Best, Cosines, Maps, SPAN, Scan};
use crate::run::random::{self, Purpose};

/// The most queries of a step.
const QUERIES: usize = 1024;
/// A step takes all of a corpus up to this size, and no more of a larger one.
const DOCUMENTS: usize = 8192;
/// What each query brings to a step over a large corpus. Random documents fill the rest.
const RELEVANT: usize = 2;
const IRRELEVANT: usize = 1;
const HARDEST: usize = 3;
const _: () = assert!(QUERIES * (RELEVANT + IRRELEVANT + HARDEST) <= DOCUMENTS);
/// The steps whose hardest documents are found in one scan of a shard.
const STEPS_PER_SHARD: usize = 8;
/// As a negative, a document that no training query was judged on has this weight. Nothing ever draws it
/// nearer, so at full weight the map would learn to shun the very documents that new queries look for.
const UNJUDGED_WEIGHT: f32 = 0.1;

/// What a backend's softmax takes.
pub(super) struct Batch<'a> {
    pub queries: Array2<f32>,
    pub documents: Cow<'a, Array2<f32>>,
    pub relevant: Vec<Vec<(u32, f32)>>,
    pub log_weights: Vec<f32>,
}

/// A step's queries, their vectors, and their hardest documents.
type Planned<'a> = (Vec<&'a JudgedQuery>, Array2<f32>, Vec<u32>);

pub(super) struct Batches<'a> {
    set: &'a RetrievalSet<'a>,
    judged: Vec<&'a JudgedQuery>,
    /// By document.
    is_judged: Vec<bool>,
    random: ChaCha8Rng,
    /// The steps that are left of this epoch, and the last of them, whose documents have been found.
    epoch: Vec<Vec<&'a JudgedQuery>>,
    planned: Vec<Planned<'a>>,
    /// If the corpus is larger than the set's own shard.
    shard: Shard,
}

impl<'a> Batches<'a> {
    pub fn new(set: &'a RetrievalSet<'a>, judged: &[&'a JudgedQuery]) -> Self {
        let mut is_judged = vec![false; set.documents.rows()];
        for own in judged {
            let documents = own.relevant.iter().map(|pair| &pair.0).chain(&own.irrelevant);
            documents.for_each(|&row| is_judged[row as usize] = true);
        }
        let (random, (epoch, planned, shard)) =
            (random::stream(set.seed, Purpose::Draw, 0), Default::default());
        Self { set, judged: judged.to_vec(), is_judged, random, epoch, planned, shard }
    }

    pub fn per_epoch(&self) -> usize {
        self.judged.len().div_ceil(QUERIES)
    }

    /// The hardest documents are those under these `maps`, or under those of a few steps before.
    pub fn next(&mut self, passes: &mut dyn RetrievalBackend, maps: Maps<'_>) -> Result<Batch<'a>> {
        let set = self.set;
        if self.planned.is_empty() {
            self.plan(passes, maps)?;
        }
        let (queries, vectors, mut rows) = self.planned.pop().expect("a step was planned");
        let documents = if set.corpus.len() <= DOCUMENTS {
            rows.clone_from(&set.shard.rows);
            Cow::Borrowed(&set.shard.vectors)
        } else {
            for own in &queries {
                rows.extend(
                    some_of(own.relevant.len(), RELEVANT, &mut self.random)
                        .into_iter()
                        .map(|at| own.relevant[at].0),
                );
                rows.extend(
                    some_of(own.irrelevant.len(), IRRELEVANT, &mut self.random)
                        .into_iter()
                        .map(|at| own.irrelevant[at]),
                );
            }
            let sample = some_of(self.shard().rows.len(), DOCUMENTS - rows.len(), &mut self.random);
            rows.extend(sample.into_iter().map(|at| self.shard().rows[at]));
            rows.sort_unstable();
            rows.dedup();
            Cow::Owned(self.shard().units(&set.documents, &rows))
        };
        // Whichever query brought it, a relevant document is never a negative.
        let shares = |own: &&JudgedQuery| {
            let here = own
                .relevant
                .iter()
                .filter_map(|(row, grade)| Some((rows.binary_search(row).ok()? as u32, *grade)));
            let here = Vec::from_iter(here);
            let total: f64 = here.iter().map(|own| own.1).sum();
            here.into_iter().map(|(at, grade)| (at, ((grade / total) as f32).max(1e-20))).collect()
        };
        let log_weight =
            |&row: &u32| if self.is_judged[row as usize] { 0.0 } else { UNJUDGED_WEIGHT.ln() };
        Ok(Batch {
            queries: vectors,
            documents,
            relevant: queries.iter().map(shares).collect(),
            log_weights: rows.iter().map(log_weight).collect(),
        })
    }

    fn shard(&self) -> &Shard {
        if self.set.is_one_shard() { &self.set.shard } else { &self.shard }
    }

    /// Plans the next few steps. Each query's hardest documents come from a shard that is drawn anew, so
    /// that a step costs the same however large the corpus is.
    fn plan(&mut self, passes: &mut dyn RetrievalBackend, maps: Maps<'_>) -> Result<()> {
        let set = self.set;
        if self.epoch.is_empty() {
            self.judged.shuffle(&mut self.random);
            let steps = self.judged.chunks(self.judged.len().div_ceil(self.per_epoch()));
            self.epoch = steps.map(<[_]>::to_vec).collect();
            self.epoch.iter_mut().for_each(|step| step.sort_unstable_by_key(|own| own.row));
        }
        let steps = self.epoch.split_off(self.epoch.len().saturating_sub(STEPS_PER_SHARD));
        let queries = steps.concat();
        let vectors = set.queries.units(&Vec::from_iter(queries.iter().map(|own| own.row)));
        let mut hardest = Vec::new();
        if set.corpus.len() > DOCUMENTS {
            if !set.is_one_shard() {
                self.shard.gather(&set.documents, draw_shard(&set.corpus, &mut self.random));
            }
            hardest = hardest_of(self.shard(), &queries, &vectors, passes, maps)?;
        }
        let (mut hardest, mut first) = (hardest.into_iter(), 0);
        for step in steps {
            let own = vectors.slice(s![first..first + step.len(), ..]).to_owned();
            let rows = hardest.by_ref().take(step.len()).flatten().flatten().collect();
            first += step.len();
            self.planned.push((step, own, rows));
        }
        Ok(())
    }
}

/// For each query, the best documents of the spans whose best are highest and are not relevant.
fn hardest_of(
    shard: &Shard,
    queries: &[&JudgedQuery],
    vectors: &Array2<f32>,
    passes: &mut dyn RetrievalBackend,
    maps: Maps<'_>,
) -> Result<Vec<[Option<u32>; HARDEST]>> {
    let words = passes.scan(
        Cosines { maps, queries: vectors.view(), documents: shard.vectors.view() },
        Scan::Best,
    )?;
    let mut hardest = vec![[None; HARDEST]; queries.len()];
    for (rows, words) in shard.rows.chunks(SPAN).zip(words.chunks_exact(queries.len())) {
        for ((kept, own), best) in
            hardest.iter_mut().zip(queries).zip(words.iter().map(|&word| Best(word)))
        {
            let found = Some((best, rows[best.place()]));
            if found > kept[0] && !own.is_relevant(rows[best.place()]) {
                kept[0] = found;
                kept.sort_unstable();
            }
        }
    }
    Ok(hardest.into_iter().map(|kept| kept.map(|own| Some(own?.1))).collect())
}
