//! Some neighbouring clusters, whose rows trade seats in turns.
//!
//! In a turn, a few rows leave each cluster, and are dealt back by their distances from the centres of
//! the rows that stayed. A centre that still counted its own row would hold on to it.

use std::sync::Arc;

use fearless_simd::dispatch;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::clusters::Clusters;
use super::points::{AT_ONCE, Points};
use crate::problem::transport::{CLASSES, Centres, MOST_CLUSTERS, Transport, stride};
use crate::simd::level;

/// So many turns move every row once. A cluster has at least five rows, so most of them always stay.
pub(super) const TURNS: usize = 6;
/// The most clusters of a block, and rows of a transport. Larger ones tighten the clusters more in a
/// round, but their scores leave a core's cache.
pub(super) const BLOCK_CLUSTERS: usize = 640;
const _: () = assert!(BLOCK_CLUSTERS <= MOST_CLUSTERS);
/// The softmax's temperature, over the mean squared distance of a row from its centre.
const TEMPERATURE: f64 = 0.25;

pub(super) struct Block<'a> {
    weights: &'a [f32],
    /// The row in each seat.
    pub rows: Vec<u32>,
    /// For each turn, the seats of each of its transports.
    seats: Vec<Vec<Vec<u32>>>,
    /// The same turns' transports, which have no centres until their turn comes.
    waiting: Vec<Vec<Transport>>,
    /// A line for each feature, with its sum over the seated rows of each cluster.
    sums: Vec<f32>,
    sizes: Vec<f32>,
    temperature: f32,
}

impl<'a> Block<'a> {
    pub fn new(
        points: &'a Points,
        all: &Clusters,
        clusters: &[u32],
        mut random: ChaCha8Rng,
    ) -> Self {
        let (mut rows, mut homes, mut turns) = (Vec::new(), Vec::new(), vec![Vec::new(); TURNS]);
        for (home, seats) in (0..).zip(clusters.iter().map(|&cluster| all.seats(cluster as usize)))
        {
            let (mut first, sides) = (rows.len(), &all.sides[seats.clone()]);
            for (at, &side) in sides.iter().enumerate() {
                turns[at % TURNS].push((side, (first + at) as u32));
            }
            rows.extend_from_slice(&all.rows[seats]);
            homes.resize(rows.len(), home);
            // Otherwise the same rows would meet in every round.
            for side in sides.chunk_by(|a, b| a == b) {
                rows[first..first + side.len()].shuffle(&mut random);
                first += side.len();
            }
        }
        let seats = Vec::from_iter(turns.into_iter().map(by_side));
        let gather = |seats: &Vec<u32>| {
            let [rows, homes] =
                [&rows, &homes].map(|all| seats.iter().map(|&seat| all[seat as usize]).collect());
            transport(points, rows, homes)
        };
        let waiting =
            Vec::from_iter(seats.iter().map(|turn| Vec::from_iter(turn.iter().map(gather))));
        let (sums, sizes) =
            (vec![0.0; points.features() * stride(clusters.len())], vec![0.0; clusters.len()]);
        let mut block = Self {
            weights: &points.weights,
            rows,
            seats,
            waiting: Vec::new(),
            sums,
            sizes,
            temperature: 1.0,
        };
        waiting.iter().flatten().for_each(|own| block.add(own, &own.homes, 1.0));
        Self {
            temperature: dispatch!(level(), _simd => block.temperature(&waiting)),
            waiting,
            ..block
        }
    }

    #[inline(always)]
    fn temperature(&self, turns: &[Vec<Transport>]) -> f32 {
        let (mut squares, mut between) = (0.0, 0.0);
        let dense = turns.iter().flatten().next().map_or(0, |own| own.columns()[0]);
        for own in turns.iter().flatten() {
            for (line, &weight) in own.dense.chunks(stride(own.rows())).zip(self.weights) {
                squares += f64::from(weight * dot(line, line));
            }
        }
        let (shares, mut means) = (self.shares(), vec![0.0; stride(self.sizes.len())]);
        for (feature, (sums, &weight)) in
            self.sums.chunks(shares.len()).zip(self.weights).enumerate()
        {
            means
                .iter_mut()
                .zip(sums.iter().zip(&shares))
                .for_each(|(mean, (sum, share))| *mean = sum * share);
            between += f64::from(weight * dot(sums, &means));
            if feature >= dense {
                // The squares of ones are their count.
                means.fill(1.0);
                squares += f64::from(weight * dot(sums, &means));
            }
        }
        // Below this floor, the scores' rounding errors would pass for differences.
        let within = (squares - between).max(1e-4 * squares).max(1e-6);
        (TEMPERATURE * within / self.rows.len() as f64) as f32
    }

    /// Adds a transport's rows to these clusters, or takes them out.
    fn add(&mut self, transport: &Transport, homes: &[u32], sign: f32) {
        let (apart, length) = (stride(self.sizes.len()), stride(homes.len()));
        for (sums, values) in
            self.sums.chunks_exact_mut(apart).zip(transport.dense.chunks_exact(length))
        {
            homes.iter().zip(values).for_each(|(&home, value)| sums[home as usize] += sign * value);
        }
        for features in transport.hot.chunks_exact(length) {
            for (&home, &feature) in homes.iter().zip(features) {
                self.sums[feature as usize * apart + home as usize] += sign;
            }
        }
        homes.iter().for_each(|&home| self.sizes[home as usize] += sign);
    }

    /// Takes a turn's rows out of their clusters.
    pub fn unseat(&mut self, turn: usize) -> Vec<Transport> {
        let mut transports = std::mem::take(&mut self.waiting[turn]);
        transports.iter().for_each(|own| self.add(own, &own.homes, -1.0));
        let centres = Arc::new(dispatch!(level(), _simd => self.centres()));
        transports.iter_mut().for_each(|own| own.centres = centres.clone());
        transports
    }

    /// Puts them back. `answers` gives each transport, and if any row moves, the one that takes each seat.
    pub fn seat<'t>(
        &mut self,
        turn: usize,
        answers: &mut impl Iterator<Item = (&'t Transport, Option<Vec<u32>>)>,
    ) {
        for (seats, (transport, order)) in
            std::mem::take(&mut self.seats[turn]).into_iter().zip(answers)
        {
            let (mut homes, rows) = (
                transport.homes.clone(),
                Vec::from_iter(seats.iter().map(|&at| self.rows[at as usize])),
            );
            for (place, mover) in order.into_iter().flatten().enumerate() {
                self.rows[seats[place] as usize] = rows[mover as usize];
                homes[mover as usize] = transport.homes[place];
            }
            if turn + 1 < TURNS {
                self.add(transport, &homes, 1.0);
            }
        }
    }

    /// One over each cluster's size, as a whole line.
    #[inline(always)]
    fn shares(&self) -> Vec<f32> {
        let mut shares = Vec::from_iter(self.sizes.iter().map(|size| size.recip()));
        shares.resize(stride(self.sizes.len()), 0.0);
        shares
    }

    /// A score is (2 x·c − c·c) / temperature, for a row x and a centre c.
    #[inline(always)]
    fn centres(&self) -> Centres {
        let (apart, shares) = (stride(self.sizes.len()), self.shares());
        let (mut lines, mut last) = (Vec::with_capacity(self.sums.len() + apart), vec![0.0; apart]);
        for (sums, weight) in self.sums.chunks_exact(apart).zip(self.weights) {
            let scale = weight / self.temperature;
            lines.extend(sums.iter().zip(&shares).map(|(sum, share)| 2.0 * scale * sum * share));
            for ((last, sum), share) in last.iter_mut().zip(sums).zip(&shares) {
                *last -= scale * (sum * share) * (sum * share);
            }
        }
        lines.extend(last);
        Centres { clusters: self.sizes.len(), lines }
    }
}

/// Of two lines, in an order that vectors can keep.
#[inline(always)]
fn dot(left: &[f32], right: &[f32]) -> f32 {
    let mut sums = [0.0; CLASSES];
    for (left, right) in left.as_chunks::<CLASSES>().0.iter().zip(right.as_chunks::<CLASSES>().0) {
        (0..CLASSES).for_each(|at| sums[at] += left[at] * right[at]);
    }
    sums.iter().sum()
}

fn transport(points: &Points, rows: Vec<u32>, homes: Vec<u32>) -> Transport {
    let apart = stride(rows.len());
    let (mut dense, mut hot) = (vec![0.0; points.dense * apart], vec![0; points.coded * apart]);
    for (first, rows) in (0..).step_by(AT_ONCE).zip(rows.chunks(AT_ONCE)) {
        points.fetch(rows.iter().copied());
        for (at, (values, features)) in (first..).zip(rows.iter().map(|&row| points.row(row))) {
            dense.chunks_exact_mut(apart).zip(values).for_each(|(line, &value)| line[at] = value);
            hot.chunks_exact_mut(apart)
                .zip(features)
                .for_each(|(line, &feature)| line[at] = feature);
        }
    }
    Transport { centres: Arc::default(), homes, dense, hot }
}

/// Parts a turn's seats by side. A side with too many is dealt round, so that each part meets every cluster.
fn by_side(mut seats: Vec<(u16, u32)>) -> Vec<Vec<u32>> {
    seats.sort_by_key(|seat| seat.0);
    let mut parts = Vec::new();
    for side in seats.chunk_by(|a, b| a.0 == b.0) {
        let count = side.len().div_ceil(BLOCK_CLUSTERS);
        parts.extend(
            (0..count)
                .map(|first| side[first..].iter().step_by(count).map(|seat| seat.1).collect()),
        );
    }
    parts
}
