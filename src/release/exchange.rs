//! Tightens the clusters. Each round draws new blocks of neighbouring clusters, and in each block every
//! row gets one turn to move.

use std::sync::atomic::{AtomicUsize, Ordering};

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::auction::reseat;
use super::axis::{AxisFinder, Placed};
use super::block::{BLOCK_CLUSTERS, Block, TURNS};
use super::clusters::Clusters;
use super::points::Points;
use crate::backend::transport::TransportBackend;
use crate::backend::{Backend, Effort, time_of};
use crate::diagnostic::{Result, bail};
use crate::problem::transport::{Choices, STEPS, Transport};
use crate::run::RunOptions;

/// A small table gets more rounds, since they cost it next to nothing.
const FEWEST_ROUNDS: usize = 7;
const MOST_ROUNDS: usize = 24;
const ROW_ROUNDS: usize = 600_000;
/// The most values of a block's centres, which bounds the clusters of a block on a wide table.
const CENTRE_VALUES: usize = 1 << 21;

pub(super) struct Exchange<'a> {
    pub points: &'a Points,
    pub run: &'a RunOptions,
    /// The rows that have had their turns, of all batches and rounds.
    pub done: AtomicUsize,
}

impl Exchange<'_> {
    fn rounds(&self) -> usize {
        (ROW_ROUNDS / self.points.rows()).clamp(FEWEST_ROUNDS, MOST_ROUNDS)
    }

    /// The backend for clusters like these.
    pub fn choose(&self, clusters: &Clusters, mut random: ChaCha8Rng) -> Result<Backend> {
        let (points, width) = (self.points, clusters.count().min(BLOCK_CLUSTERS));
        let work = (points.rows() * width * (points.dense + points.coded + 2 * STEPS)) as f64;
        let (blocks, random) = (self.blocks(clusters, &mut random), &random);
        // A trial takes one turn of as many blocks as all the threads have under way.
        Backend::choose(
            &self.run.placement,
            Effort { work, evaluations: self.rounds() },
            |backend, _| {
                let (prices, mut rows) = (backend.transports()?, 0);
                let tried =
                    blocks.iter().take(prices.at_once().max(4 * rayon::current_num_threads()));
                let transports = Vec::from_iter(tried.flat_map(|own| {
                    Block::new(points, clusters, own, random.clone()).unseat(0).into_iter().take(4)
                }));
                transports.iter().for_each(|transport| rows += transport.rows());
                let time = time_of(|| prices.choices(&transports).map(drop))?;
                Ok(time.mul_f64(points.rows() as f64 / rows.max(1) as f64))
            },
        )
    }

    /// A round that fails leaves the clusters as they were, so that another backend can take it again.
    pub fn improve(
        &self,
        clusters: &mut Clusters,
        backend: &mut Backend,
        random: &mut ChaCha8Rng,
    ) -> Result<()> {
        let mut left = if clusters.count() > 1 { self.rounds() } else { 0 };
        backend.retrying(|backend| {
            let prices = backend.transports()?;
            while left > 0 {
                self.round(clusters, backend, &prices, random)?;
                left -= 1;
            }
            Ok(())
        })
    }

    fn round(
        &self,
        clusters: &mut Clusters,
        backend: &Backend,
        prices: &TransportBackend,
        random: &mut ChaCha8Rng,
    ) -> Result<()> {
        let blocks = self.blocks(clusters, random);
        let seeded = Vec::from_iter(blocks.iter().map(|own| (own, ChaCha8Rng::from_rng(random))));
        let at_once = prices.at_once().min(blocks.len().div_ceil(rayon::current_num_threads()));
        let take_turns = |seeded: &[(&Vec<u32>, ChaCha8Rng)]| {
            let block = |(own, random): &(&Vec<u32>, ChaCha8Rng)| {
                Block::new(self.points, clusters, own, random.clone())
            };
            self.take_turns(seeded.iter().map(block).collect(), prices)
        };
        let seated: Result<Vec<_>> =
            backend.clock.side_by_side(seeded.par_chunks(at_once), take_turns);
        for (own, rows) in blocks.iter().zip(seated?.into_iter().flatten()) {
            let mut rows = &rows[..];
            for seats in Vec::from_iter(own.iter().map(|&cluster| clusters.seats(cluster as usize)))
            {
                let (members, others) = rows.split_at(seats.len());
                clusters.rows[seats].copy_from_slice(members);
                rows = others;
            }
        }
        Ok(())
    }

    /// Returns each block's rows by seat.
    fn take_turns(
        &self,
        mut blocks: Vec<Block<'_>>,
        prices: &TransportBackend,
    ) -> Result<Vec<Vec<u32>>> {
        for turn in 0..TURNS {
            if self.run.interrupted() {
                bail!(Interrupted, "the release was stopped");
            }
            let transports = Vec::from_iter(blocks.iter_mut().flat_map(|block| block.unseat(turn)));
            let round = |(choices, own): (Vec<Choices>, &Transport)| {
                reseat(&choices, &own.homes, own.centres.clusters)
            };
            let choices = prices.choices(&transports)?.into_par_iter().zip(&transports);
            let orders = choices.with_min_len(2).map(round).collect::<Vec<_>>();
            let mut answers = transports.iter().zip(orders);
            blocks.iter_mut().for_each(|block| block.seat(turn, &mut answers));
        }
        let rows = blocks.iter().map(|block| block.rows.len()).sum();
        let done = self.done.fetch_add(rows, Ordering::Relaxed) + rows;
        self.run.report(done as f64 / (self.rounds() * self.points.rows()) as f64, f64::NAN);
        Ok(blocks.into_iter().map(|block| block.rows).collect())
    }

    /// Parts the clusters into blocks of equal size. A cluster is where its middle row is. That row and the
    /// axes change from round to round, so no border stays.
    fn blocks(&self, clusters: &Clusters, random: &mut ChaCha8Rng) -> Vec<Vec<u32>> {
        let most = (CENTRE_VALUES / self.points.features()).clamp(32, BLOCK_CLUSTERS);
        let middle = |(cluster, rows): (u32, &[u32])| Placed {
            row: rows[rows.len() / 2],
            cluster,
            ..Placed::default()
        };
        let mut placed = Vec::from_iter((0..).zip(clusters.members()).map(middle));
        self.part(&mut placed, clusters.count().div_ceil(most), ChaCha8Rng::from_rng(random))
    }

    fn part(&self, placed: &mut [Placed], count: usize, mut random: ChaCha8Rng) -> Vec<Vec<u32>> {
        if count == 1 {
            return vec![placed.iter().map(|own| own.cluster).collect()];
        }
        let mut finder = AxisFinder::new(self.points);
        finder.find(placed, 256, 1, &mut random);
        finder.place(placed);
        let cut = placed.len() * (count / 2) / count;
        placed.select_nth_unstable_by(cut, |a, b| a.place.total_cmp(&b.place));
        let ((lower, upper), other) = (placed.split_at_mut(cut), ChaCha8Rng::from_rng(&mut random));
        let (mut blocks, more) = rayon::join(
            || self.part(lower, count / 2, random),
            || self.part(upper, count - count / 2, other),
        );
        blocks.extend(more);
        blocks
    }
}
