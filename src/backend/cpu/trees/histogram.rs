//! Sums the gradients of a leaf's rows in each bin of each column.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u16x8};

use super::bundles::{Bundles, MOST_BUNDLES};
use super::span::{RowSet, SPAN_ROWS, Span};
use crate::trees::rounding::GradientSums;

/// A sum for every `u16`, so that no index needs a check. Only the first few are ever touched.
type Joint = [u64; 1 << 16];

/// The places of each byte's ones.
static ONES: [[u16; 8]; 256] = {
    let (mut table, mut byte) = ([[0; 8]; 256], 0_usize);
    while byte < 256 {
        let (mut left, mut found) = (byte, 0);
        while left > 0 {
            table[byte][found] = left.trailing_zeros() as u16;
            (left, found) = (left & (left - 1), found + 1);
        }
        byte += 1;
    }
    table
};

/// What one thread needs to fill a histogram. The sums are packed as a [`Span`]'s gradients are.
pub(super) struct Filler {
    joint: Box<Joint>,
    /// The leaf's rows, span after span, and where each span's end.
    rows: Vec<u16>,
    ends: Vec<usize>,
    cells: Vec<u64>,
}

impl Filler {
    pub fn new() -> Self {
        Self {
            joint: bytemuck::zeroed_box(),
            rows: Vec::new(),
            ends: Vec::new(),
            cells: Vec::new(),
        }
    }

    pub fn fill(&mut self, level: Level, bundles: &Bundles<'_>, spans: &[Span], leaf: usize) {
        let Self { joint, rows, ends, cells } = self;
        rows.resize(rows.len().max(spans.len() * SPAN_ROWS + 8), 0);
        ends.clear();
        for span in spans {
            let start = ends.last().copied().unwrap_or(0);
            let out = (&mut rows[start..][..SPAN_ROWS + 8]).try_into().expect("cut to size");
            ends.push(start + dispatch!(level, simd => list(simd, &span.leaves[leaf], out)));
        }
        cells.clear();
        cells.resize(bundles.cells.last().map_or(0, |last| last.end), 0);
        for sweep in &bundles.sweeps {
            const ADDERS: [Adder; MOST_BUNDLES] =
                [add::<1>, add::<2>, add::<3>, add::<4>, add::<5>, add::<6>, add::<7>, add::<8>];
            let mut start = 0;
            for (span, &end) in spans.iter().zip(ends.iter()) {
                let combinations = &sweep.combinations[span.first * sweep.bundles..];
                ADDERS[sweep.bundles - 1](joint, combinations, &span.gradients, &rows[start..end]);
                start = end;
            }
            for (first, own) in &sweep.columns {
                for (&cell, &sums) in own.iter().zip(&joint[*first..]) {
                    cells[cell as usize] = cells[cell as usize].wrapping_add(sums);
                }
            }
            joint[..sweep.count].fill(0);
        }
    }

    pub fn add_to(&self, histogram: &mut [GradientSums]) {
        for (sums, &own) in histogram.iter_mut().zip(&self.cells) {
            *sums = *sums + GradientSums { slope: (own >> 32) as i32, curvature: own as i32 };
        }
    }
}

/// Writes a set's rows, eight at a time without a branch, and returns their number.
#[inline(always)]
fn list<S: Simd>(simd: S, set: &RowSet, out: &mut [u16; SPAN_ROWS + 8]) -> usize {
    let (mut count, mut first) = (0, u16x8::splat(simd, 0));
    for word in set {
        for byte in word.to_le_bytes() {
            let rows = u16x8::load_array_ref(simd, &ONES[usize::from(byte)]) + first;
            rows.store_slice(&mut out[count % SPAN_ROWS..][..8]);
            (count, first) = (count + byte.count_ones() as usize, first + 8);
        }
    }
    count
}

type Adder = fn(&mut Joint, &[u16], &[u64; SPAN_ROWS], &[u16]);

fn add<const BUNDLES: usize>(
    joint: &mut Joint,
    combinations: &[u16],
    gradients: &[u64; SPAN_ROWS],
    rows: &[u16],
) {
    let combinations = combinations.as_chunks::<BUNDLES>().0;
    for row in rows.iter().map(|&row| usize::from(row) % SPAN_ROWS) {
        let gradient = gradients[row];
        for &combination in &combinations[row] {
            let sums = &mut joint[usize::from(combination)];
            *sums = sums.wrapping_add(gradient);
        }
    }
}
