//! The dispatches of a search for neighbours, and the check of their shortlists in f64.

use rayon::prelude::*;

use super::Gpu;
use super::kernels::{LANES, Shader, kernel, step};
use super::pass::Cost;
use super::plan::{MOST_TURNS, cut, pieces};
use super::session::Session;
use crate::backend::cpu;
use crate::backend::strips::{STRIP, Strips};
use crate::diagnostic::Result;
use crate::problem::neighbours::{Nearest, Shortlist};

step!(NearestStep {
    queries: u32,
    dense: u32,
    coded: u32,
    first_block: u32,
    end_block: u32,
    same: u32,
    other: u32,
});

/// Rows that a heap keeps beyond those wanted, so that near ties seldom need a second search.
const SPARE: usize = 4;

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

    fn shortlist(&mut self, queries: &[u32]) -> Result<()> {
        let [same, other] = self.heaps();
        let (strips, Session { pass, capacity, .. }) = (&self.strips, &mut self.session);
        let (pieces, height) = (pieces(&strips.blocks, self.piece_words), strips.height());
        pass.begin();
        for rows in queries.chunks(4) {
            pass.constants.extend(strips.queries::<4>(rows).iter().flatten().map(|x| x.to_bits()));
        }
        pass.totals = 2 * queries.len() * (same + other);
        let tasks = queries.len().div_ceil(4);
        let cost = Cost::of(tasks, 4 * STRIP * height, 4 * height);
        // At worst, each of a block's rows sinks to the bottom of each query's heap.
        let turns = height + 4 * STRIP * (4 + same.max(other).ilog2() as usize);
        let at_once =
            (MOST_TURNS / turns).min((capacity.seconds / cost.slow_seconds()) as usize).max(1);
        for (piece, bytes) in pieces.iter().enumerate() {
            pass.piece = piece;
            for blocks in cut(0..bytes.len() / (4 * STRIP * height), at_once) {
                let step = NearestStep {
                    queries: queries.len() as u32,
                    dense: strips.among.points.shape.dense as u32,
                    coded: height as u32 - 3,
                    first_block: blocks.start as u32,
                    end_block: blocks.end as u32,
                    same: same as u32,
                    other: other as u32,
                };
                let grid = [tasks.div_ceil(LANES), 1];
                pass.push(&Shader::new(kernel!("nearest")), grid, step, cost * blocks.len() as f64);
            }
        }
        self.session.run(&pieces)
    }

    /// `None` if a row that the heaps dropped may be as near as one that is wanted.
    fn check(&self, query: u32, entries: &[[f64; 2]]) -> Option<Nearest> {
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
        let entries: usize = self.heaps().iter().sum();
        let words = (4 * entries).max(self.strips.height());
        let mut found = Vec::with_capacity(queries.len());
        let at_once = (self.session.capacity.partials / words / 4).saturating_sub(1).max(1) * 4;
        for queries in queries.chunks(at_once) {
            self.shortlist(queries)?;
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
