//! Holds whole queries out, and chooses by them where a descent starts and how many steps it takes.

use std::time::Instant;

use ndarray::Array2;
use rand::seq::{IndexedRandom, SliceRandom};

use super::descent::Descent;
use super::figures::{LEAST_GAIN, RetrievalFigures};
use super::ranking::{Corpus, Ranker};
use super::start::Pairs;
use super::training_set::RetrievalSet;
use crate::data::JudgedQuery;
use crate::diagnostic::Result;
use crate::problem::retrieval::Maps;
use crate::run::RunOptions;
use crate::run::random::{self, Purpose};

/// A fold holds out one query in so many. With fewer queries than folds, there is no fit.
pub(super) const FOLDS: usize = 5;
/// Folds are added until so many queries are held out, and none holds out more than the most.
const HELD_OUT: std::ops::RangeInclusive<usize> = 300..=2000;
pub(super) const DEFAULT_STEPS: usize = 400;

pub(super) struct Fold<'a> {
    pub training: Vec<&'a JudgedQuery>,
    pub held_out: Vec<&'a JudgedQuery>,
}

/// Where a descent starts.
#[derive(Clone, Copy)]
pub(super) enum Start<'a> {
    /// The untouched map, or the init model's.
    Given(&'a Array2<f32>),
    Whitened,
}

impl Start<'_> {
    pub fn map(self, pairs: &Pairs<'_>) -> Array2<f32> {
        match self {
            Self::Given(map) => map.clone(),
            Self::Whitened => pairs.whitened_map(),
        }
    }
}

/// The best that the folds have reached.
pub(super) struct Choice<'a> {
    pub start: Start<'a>,
    pub steps: usize,
    /// Each fold's map, and the first one's losses.
    pub maps: Vec<Array2<f32>>,
    pub losses: Vec<f64>,
    /// Each held-out query's, among the set's shard.
    pub figures: Vec<RetrievalFigures>,
}

impl Choice<'_> {
    fn merit(&self) -> f64 {
        RetrievalFigures::mean(&self.figures).merit()
    }
}

pub(super) struct Validation<'a> {
    pub set: &'a RetrievalSet<'a>,
    pub folds: Vec<Fold<'a>>,
}

impl<'a> Validation<'a> {
    pub fn new(set: &'a RetrievalSet<'a>, judged: &[&'a JudgedQuery]) -> Self {
        let (mut order, count) = (judged.to_vec(), judged.len());
        order.shuffle(&mut random::stream(set.seed, Purpose::Validation, 0));
        let fold = |index: usize| {
            let (first, mut training) = (index * count / FOLDS, order.clone());
            let end = ((index + 1) * count / FOLDS).min(first + HELD_OUT.end());
            let mut held_out = Vec::from_iter(training.drain(first..end));
            [&mut training, &mut held_out]
                .into_iter()
                .for_each(|own| own.sort_unstable_by_key(|own| own.row));
            Fold { training, held_out }
        };
        Self {
            set,
            folds: (0..HELD_OUT.start().div_ceil(count / FOLDS).min(FOLDS)).map(fold).collect(),
        }
    }

    /// Each held-out query's figures under its own fold's map, if there are such `maps`, and under each of
    /// some `others` that no fold has fitted. One of those that is missing gets no figures.
    pub fn figures<const N: usize>(
        &self,
        ranker: &mut Ranker<'_>,
        maps: &[Array2<f32>],
        others: [Option<Maps<'_>>; N],
        corpus: Corpus<'_>,
    ) -> Result<(Vec<RetrievalFigures>, [Vec<RetrievalFigures>; N])> {
        let all = Vec::from_iter(self.folds.iter().flat_map(|fold| fold.held_out.iter().copied()));
        let own = self
            .folds
            .iter()
            .zip(maps)
            .map(|(fold, map)| (&fold.held_out[..], Maps::new(self.set.side, map)));
        let asked =
            Vec::from_iter(own.chain(others.iter().flatten().map(|&maps| (&all[..], maps))));
        let mut figures = ranker.figures_of_each(&asked, corpus)?;
        let mut of_others = figures.split_off(maps.len()).into_iter();
        Ok((
            figures.concat(),
            others.map(|own| own.and_then(|_| of_others.next()).unwrap_or_default()),
        ))
    }

    /// Whether the choice does clearly better for the held-out queries than when each is given another's
    /// judgements. Even where pairs mean nothing, a map can gain by favouring popular or varied documents.
    pub fn beats_chance(&self, ranker: &mut Ranker<'_>, choice: &Choice<'_>) -> Result<bool> {
        let (mut random, mut by_chance) =
            (random::stream(self.set.seed, Purpose::Permutation, 0), Vec::new());
        for (fold, map) in self.folds.iter().zip(&choice.maps) {
            let swap = |own: &&JudgedQuery| JudgedQuery {
                row: fold.training.choose(&mut random).map_or(own.row, |other| other.row),
                ..(*own).clone()
            };
            let swapped = Vec::from_iter(fold.held_out.iter().map(swap));
            by_chance.extend(ranker.figures(
                &Vec::from_iter(&swapped),
                Maps::new(self.set.side, map),
                Corpus::Shard(&self.set.shard),
            )?);
        }
        Ok(RetrievalFigures::clearly_beat(&choice.figures, &by_chance))
    }

    /// Descends in all folds together, from the better start, until the held-out queries have gained
    /// nothing for a while. It shows `watch` each choice so far, and also returns the steps that it took.
    pub fn choose<'m>(
        &self,
        ranker: &mut Ranker<'_>,
        given: &'m Array2<f32>,
        (run, started, time_share): (&RunOptions, Instant, f64),
        mut watch: impl FnMut(&Choice<'_>),
    ) -> Result<(Choice<'m>, usize)> {
        let (set, corpus) = (self.set, Corpus::Shard(&self.set.shard));
        let pairs = Vec::from_iter(self.folds.iter().map(|fold| Pairs::new(set, &fold.training)));
        let mut measure = |start: Start<'m>| {
            let maps = Vec::from_iter(pairs.iter().map(|own| start.map(own)));
            let figures = self.figures(ranker, &maps, [], corpus)?.0;
            Result::<_>::Ok(Choice { start, steps: 0, maps, losses: Vec::new(), figures })
        };
        let (given, whitened) = (measure(Start::Given(given))?, measure(Start::Whitened)?);
        let mut best = if whitened.merit() > given.merit() { whitened } else { given };
        let descent = |((fold, pairs), map): ((&Fold<'a>, _), &Array2<f32>)| {
            Descent::new(set, &fold.training, pairs, map.clone())
        };
        let mut descents =
            Vec::from_iter(self.folds.iter().zip(&pairs).zip(&best.maps).map(descent));

        // Small batches are noisy, and gain most once the steps have shrunk.
        let least_patience = descents[0].batches.per_epoch().clamp(4, 32);
        let (most, mut steps, mut due) = (run.max_iter.unwrap_or(DEFAULT_STEPS), 0, 2);
        // The step and the merit of the last gain that was worth going on for.
        let mut gained = (0, best.merit());
        let must_stop = || run.interrupted() || run.has_spent(time_share, started);
        while steps < most && !must_stop() {
            descents.iter_mut().try_for_each(|own| own.step(ranker.passes))?;
            steps += 1;
            let end = gained.0 + least_patience.max(gained.0 / 2);
            run.report(
                0.7 * steps as f64 / end.max(due).min(most) as f64,
                descents[0].losses[steps - 1],
            );
            if steps == due || steps == most || (must_stop() && !run.interrupted()) {
                let maps = Vec::from_iter(descents.iter().map(|own| own.map.clone()));
                let figures = self.figures(ranker, &maps, [], corpus)?.0;
                let reached = Choice {
                    start: best.start,
                    steps,
                    maps,
                    losses: descents[0].losses.clone(),
                    figures,
                };
                if reached.merit() > best.merit() {
                    best = reached;
                }
                if best.merit() >= gained.1 + LEAST_GAIN {
                    gained = (steps, best.merit());
                } else if steps >= end {
                    break;
                }
                due += (steps / 4).max(2);
            }
            watch(&best);
        }
        Ok((best, steps))
    }
}
