//! The rows that may be one query's neighbours, going by their bounds in f32.
//!
//! Most rows that lead early in a search are overtaken, and measuring one costs a read from memory.
//! So the search goes by the rows' upper bounds, and those that are left at the end are measured.

use std::collections::BinaryHeap;

use crate::backend::strips::{NO_ROW, Strips};
use crate::problem::neighbours::{Nearest, Shortlist};

/// How many rows may wait to be measured, beyond twice those that are wanted.
const SPARE: usize = 32;

/// Every array has one entry for the query's own class and one for the others.
pub(super) struct Contenders {
    measured: Shortlist,
    query: u32,
    half_square: f32,
    /// The least upper bounds on half a squared distance, as bits, which are in the same order.
    uppers: [BinaryHeap<u32>; 2],
    /// Each row with its part of the lower bound, which leaves out the query's half square.
    waiting: [Vec<(f32, u32)>; 2],
    /// What that part must not exceed.
    pub limits: [f32; 2],
}

impl Contenders {
    pub fn new(strips: &Strips<'_>, query: u32, half_square: f32) -> Self {
        let wanted = strips.among.wanted;
        Self {
            measured: Shortlist::new(&strips.among, query),
            query,
            half_square,
            uppers: wanted.map(BinaryHeap::with_capacity),
            waiting: wanted.map(|wanted| Vec::with_capacity(2 * wanted + SPARE)),
            limits: wanted
                .map(|wanted| if wanted == 0 { f32::NEG_INFINITY } else { f32::INFINITY }),
        }
    }

    /// Takes in a row with its `part` of the bound and its stored half square.
    #[inline(always)]
    pub fn enter(&mut self, strips: &Strips<'_>, row: u32, part: f32, half_square: f32) {
        if row == NO_ROW || row == self.query {
            return;
        }
        let side = usize::from(strips.among.class(row) != strips.among.class(self.query));
        if part > self.limits[side] {
            return;
        }
        let (uppers, wanted) = (&mut self.uppers[side], strips.among.wanted[side]);
        let upper = part + self.half_square + strips.doubt(half_square + self.half_square);
        let upper = upper.abs().to_bits();
        if uppers.len() < wanted {
            uppers.push(upper);
        } else if let Some(mut farthest) = uppers.peek_mut().filter(|farthest| upper < **farthest) {
            *farthest = upper;
        }
        if let Some(&farthest) = uppers.peek().filter(|_| uppers.len() == wanted) {
            self.tighten(side, f32::from_bits(farthest).into());
        }
        self.waiting[side].push((part, row));
        if self.waiting[side].len() >= 2 * wanted + SPARE {
            self.settle(strips, side, wanted + SPARE / 2);
        }
    }

    /// Lowers a limit to that of half a squared distance.
    #[inline(always)]
    fn tighten(&mut self, side: usize, half: f64) {
        self.limits[side] = self.limits[side].min((half - f64::from(self.half_square)) as f32);
    }

    /// Drops the waiting rows that were overtaken. If more than `most` are left, the bounds cannot
    /// tell them apart, and they are measured.
    #[inline(always)]
    fn settle(&mut self, strips: &Strips<'_>, side: usize, most: usize) {
        let (mut waiting, mut left) = (std::mem::take(&mut self.waiting[side]), 0);
        // Unlike `retain`, this has no branch to mispredict.
        for at in 0..waiting.len() {
            waiting[left] = waiting[at];
            left += usize::from(waiting[at].0 <= self.limits[side]);
        }
        waiting.truncate(left);
        if left > most {
            waiting.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            for (part, row) in waiting.drain(..) {
                if part <= self.limits[side] {
                    self.measured.offer(&strips.among, row);
                    self.tighten(side, 0.5 * self.measured.limits[side]);
                }
            }
        }
        self.waiting[side] = waiting;
    }

    #[inline(always)]
    pub fn finish(mut self, strips: &Strips<'_>) -> Nearest {
        for side in 0..2 {
            self.settle(strips, side, 0);
        }
        self.measured.nearest
    }
}
