//! The dispatches of a search for neighbours, and the check of their shortlists in f64.

use rayon::prelude::*;

use super::Gpu;
use super::kernels::{LANES, Shader, kernel, step};
use super::pass::{Cost, Pass};
use super::plan::pieces;
use super::product::Panel;
use super::session::Session;
use crate::backend::cpu;
use crate::backend::strips::{STRIP, Strips};
use crate::diagnostic::Result;
use crate::problem::neighbours::{Nearest, Shortlist};

step!(NearestStep {
    queries: u32,
    dense: u32,
    coded: u32,
    first: u32,
    end: u32,
    bucket: u32,
    same: u32,
    other: u32,
});

/// Rows that a heap keeps beyond those wanted, so that near ties seldom need a second search.
const SPARE: usize = 4;
/// A bucket's entries for each of the heaps'. The candidates are in no order, so a round that takes three
/// times all before it expects to fill three of these.
const BUCKET_ROOM: usize = 8;

pub(crate) struct GpuNeighbours<'a> {
    strips: Strips<'a>,
    /// The floats of a piece: a multiple of a block's.
    piece_words: usize,
    session: Session,
    /// How many queries the CPU had to search again.
    pub(super) retried: usize,
}

impl<'a> GpuNeighbours<'a> {
    pub fn new(gpu: &Gpu, strips: Strips<'a>) -> Result<Self> {
        let block = STRIP * strips.height();
        let piece_words = (gpu.capacity().piece / block).max(1) * block;
        let session = Session::new(gpu, &pieces(&strips.blocks, piece_words), &[], &[])?;
        Ok(Self { strips, piece_words, session, retried: 0 })
    }

    fn heaps(&self) -> [usize; 2] {
        let [same, other] = self.strips.among.wanted;
        [same + SPARE, if other == 0 { 0 } else { other + SPARE }]
    }

    /// The length of the heaps that a bucket must serve, and its own.
    fn bucket(&self) -> (usize, usize) {
        // The number that beat a short heap's farthest varies most.
        let (heaps, capacity) = (self.heaps().iter().sum::<usize>().max(16), self.session.capacity);
        // At worst, each entry sinks to the bottom of its heap.
        let most = (capacity.turns / (3 + heaps.ilog2() as usize)).min(capacity.scratch / 4);
        (heaps, ((BUCKET_ROOM * heaps).min(most) / STRIP).max(1) * STRIP)
    }

    /// Records the rounds of a search; see neighbours.wgsl.
    pub(super) fn record(&mut self, queries: &[u32]) -> &Pass {
        let ([same, other], (heaps, bucket), count) = (self.heaps(), self.bucket(), queries.len());
        let (strips, Session { pass, capacity, .. }) = (&self.strips, &mut self.session);
        let height = strips.height();
        pass.begin();
        for rows in queries.chunks(4) {
            pass.constants.extend(strips.queries::<4>(rows).iter().flatten().map(|x| x.to_bits()));
        }
        pass.totals = 2 * count * (same + other + 1);
        (pass.scratch, pass.partials, pass.gradients) = (4 * count * bucket, 4 * count, count);
        let step = NearestStep {
            queries: count as u32,
            dense: strips.among.points.shape.dense as u32,
            coded: height as u32 - 3,
            bucket: bucket as u32,
            same: same as u32,
            other: other as u32,
            ..NearestStep::default()
        };
        let panel = Panel::covering(count.next_power_of_two(), Panel::side(*capacity), *capacity);
        let nearest = panel.shader(kernel!("nearest" + "product" + "neighbours"));
        let shortlist = Shader::new(kernel!("shortlist" + "neighbours"));
        let empty_buckets = |pass: &mut Pass| {
            pass.push(&shortlist, [count.div_ceil(LANES), 1], step, Cost::of(count, 0, 4 * bucket));
        };
        // What a strip of candidates costs. Each panel of queries reads it.
        let down = count.div_ceil(panel.rows);
        let cost = Cost::of(STRIP * height, count, 2 * down);
        let in_time = ((capacity.seconds / cost.slow_seconds()) as usize).max(1) * STRIP;
        let mut seen = 0;
        pass.piece = 0;
        empty_buckets(pass);
        for (piece, words) in strips.blocks.chunks(self.piece_words).enumerate() {
            pass.piece = piece;
            let (mut first, end) = (0, words.len() / height);
            while first < end {
                let safe = (3 * seen * bucket / (BUCKET_ROOM * heaps)).max(bucket);
                let round = (safe / STRIP * STRIP).min(in_time).min(end - first);
                let quads = [first, first + round].map(|row| (row / 4) as u32);
                let step = NearestStep { first: quads[0], end: quads[1], ..step };
                let grid = [down, round.div_ceil(panel.columns)];
                pass.push(&nearest, grid, step, cost * (round / STRIP) as f64);
                empty_buckets(pass);
                (first, seen) = (first + round, seen + round);
            }
        }
        pass
    }

    /// `None` if a row that was dropped may be as near as one that is wanted.
    fn check(&self, query: u32, entries: &[[f64; 2]]) -> Option<Nearest> {
        let (_, entries) = entries.split_last().filter(|(overflow, _)| overflow[1] == 0.0)?;
        let among = &self.strips.among;
        let mut list = Shortlist::new(among, query);
        let rows = entries.iter().filter(|entry| entry[1] > 0.0).map(|entry| entry[1] as u32 - 1);
        rows.for_each(|row| list.offer(among, row));
        let farthest = [entries.first(), entries.get(self.heaps()[0])];
        let is_sure = |side: usize| {
            farthest[side].is_none_or(|&[bound, row]| row == 0.0 || 2.0 * bound > list.limits[side])
        };
        (is_sure(0) && is_sure(1)).then_some(list.nearest)
    }

    pub fn nearest(&mut self, queries: &[u32]) -> Result<Vec<Nearest>> {
        let (entries, capacity) = (self.heaps().iter().sum::<usize>() + 1, self.session.capacity);
        let in_buffers =
            (capacity.partials / (4 * entries).max(self.strips.height())).saturating_sub(4);
        let at_once = in_buffers.min(capacity.scratch / (4 * self.bucket().1)).max(1);
        let mut found = Vec::with_capacity(queries.len());
        for queries in queries.chunks(at_once) {
            self.record(queries);
            self.session.run(&pieces(&self.strips.blocks, self.piece_words))?;
            let heaps = self.session.totals.as_chunks().0.par_chunks(entries);
            let checked: Vec<_> =
                heaps.zip(queries).map(|(heaps, &query)| self.check(query, heaps)).collect();
            let retried = queries.iter().zip(&checked).filter(|(_, list)| list.is_none());
            let retried: Vec<u32> = retried.map(|(&query, _)| query).collect();
            self.retried += retried.len();
            let mut again = cpu::nearest(&self.strips, &retried).into_iter();
            found.extend(checked.into_iter().filter_map(|list| list.or_else(|| again.next())));
        }
        Ok(found)
    }
}
