//! One forest's state for a run of rows. A leaf is a bit for each row, so no row ever moves.

use fearless_simd::prelude::*;
use fearless_simd::{Level, f32x16, i32x16, u8x64, u32x16};
use fearless_simd_macros::simd;

use crate::trees::rounding::{
    DITHER_STEPS, LOSS_TABLE, PACKED_ZERO, Scale, SignedWeight, TABLE_LEN, TABLE_STEPS, whole_loss,
};
use crate::trees::{Binned, BoostTask, LeafSplit, Tree, add_trees};

pub(super) const SPAN_ROWS: usize = 4096;
const WORDS: usize = SPAN_ROWS / 64;

/// A bit for each row of a span.
pub(super) type RowSet = [u64; WORDS];

/// The arrays are filled up with rows that take no part.
pub(super) struct Span {
    pub first: usize,
    pub rows: usize,
    weights: Box<[SignedWeight; SPAN_ROWS]>,
    margins: Box<[f32; SPAN_ROWS]>,
    /// The slope in the high half and the curvature in the low, so that one addition adds both.
    pub gradients: Box<[u64; SPAN_ROWS]>,
    trained: RowSet,
    checked: Vec<u16>,
    /// The training rows of each leaf.
    pub leaves: Vec<RowSet>,
}

impl Span {
    pub fn new(task: &BoostTask, first: usize) -> Self {
        let rows = SPAN_ROWS.min(task.weights.len() - first);
        let (mut weights, mut margins) =
            (bytemuck::zeroed_box::<[_; SPAN_ROWS]>(), Box::new([0.0; _]));
        weights[..rows].copy_from_slice(&task.weights[first..][..rows]);
        margins[..rows].copy_from_slice(&task.margins[first..][..rows]);
        let bit = |word: u64, own: &SignedWeight| word << 1 | u64::from(own.is_trained());
        let trained = std::array::from_fn(|at| weights[64 * at..][..64].iter().rfold(0, bit));
        let checked =
            (0..rows as u16).filter(|&row| weights[usize::from(row)].is_checked()).collect();
        let (gradients, leaves) = (bytemuck::zeroed_box(), vec![[0; WORDS]; task.params.leaves]);
        Self { first, rows, weights, margins, gradients, trained, checked, leaves }
    }

    /// Adds a tree to the log-odds, and returns the loss of the checked rows.
    pub fn advance(&mut self, level: Level, tree: &Tree, binned: &Binned, loss_units: f32) -> u64 {
        add_trees(
            level,
            std::slice::from_ref(tree),
            binned,
            self.first,
            &mut self.margins[..self.rows],
        );
        let (table, rows) = (&*LOSS_TABLE, self.checked.iter().map(|&row| usize::from(row)));
        rows.map(|row| whole_loss(self.weights[row].loss(self.margins[row], table), loss_units))
            .sum()
    }
}

/// Starts a tree: rounds the gradients, and puts all training rows in leaf 0. Returns the sum of the
/// slopes' sizes.
#[simd]
pub(super) fn begin<S: Simd>(simd: S, span: &mut Span, scale: Scale, tree: u32) -> u32 {
    span.leaves[0] = span.trained;
    let vectors = span.rows.div_ceil(16);
    let weights: &[[u32; 16]] = &bytemuck::cast_slice(&span.weights[..])[..vectors];
    let mut entries = [[0_u32; 16]; SPAN_ROWS / 16];
    for ((entries, weights), margins) in
        entries.iter_mut().zip(weights).zip(span.margins.as_chunks().0)
    {
        let sign = u32x16::load_array_ref(simd, weights) & (1 << 31);
        let against = f32x16::from_bits(f32x16::load_array_ref(simd, margins).to_bits() ^ sign);
        let place = against * TABLE_STEPS + ((TABLE_LEN / 2) as f32 + 0.5);
        let place: i32x16<S> = place.max(0.0).min((TABLE_LEN - 1) as f32).to_int();
        *entries = place.cast_unsigned().to_array();
    }
    let table = &LOSS_TABLE.derivatives;
    for entry in entries[..vectors].as_flattened_mut() {
        *entry = table[*entry as usize % TABLE_LEN];
    }

    let [by_row, by_tree] = DITHER_STEPS;
    let rows = u32x16::from_fn(simd, |lane| (span.first + lane) as u32);
    let (mut bits, mut sizes) =
        (rows * by_row + tree.wrapping_mul(by_tree), i32x16::splat(simd, 0));
    let gradients: &mut [[[i32; 16]; 2]] = bytemuck::cast_slice_mut(&mut span.gradients[..]);
    for ((gradients, weights), entries) in gradients.iter_mut().zip(weights).zip(&entries) {
        let signed = u32x16::load_array_ref(simd, weights);
        let entries = u32x16::load_array_ref(simd, entries);
        // Less 1, the lowest bit is all zeros for a checked row and all ones for any other.
        let weight = f32x16::from_bits(signed & 0x7fff_ffff & ((signed & 1) - 1)) * scale.units();
        let dither = ((bits >> 8) | 1).cast_signed().to_float::<f32x16<S>>() * 0.5_f32.powi(24);
        let size = rounded(weight, entries >> 16, dither);
        let curvature = rounded(weight, entries & 0xffff, dither);
        let sign = signed.cast_signed() >> 31;
        let slope = (size ^ sign) - sign;
        let (low, high) = match cfg!(target_endian = "little") {
            true => curvature.interleave(slope),
            false => slope.interleave(curvature),
        };
        *gradients = [low.to_array(), high.to_array()];
        (bits, sizes) = (bits + by_row.wrapping_mul(16), sizes + size);
    }
    sizes.reduce_sum() as u32
}

#[inline(always)]
fn rounded<S: Simd>(weight: f32x16<S>, packed: u32x16<S>, dither: f32x16<S>) -> i32x16<S> {
    let units = weight * f32x16::from_bits((packed << 13) + PACKED_ZERO);
    let whole: i32x16<S> = units.to_int();
    (units - whole.to_float::<f32x16<S>>()).simd_gt(dither).select(whole + 1, whole)
}

/// Moves the rows that a split takes to the `new` leaf, and returns their number.
#[simd]
pub(super) fn divide<S: Simd>(
    simd: S,
    span: &mut Span,
    binned: &Binned,
    split: LeafSplit,
    new: usize,
) -> usize {
    let bins = &binned.columns[split.column as usize][span.first..][..span.rows];
    let (whole, rest) = bins.as_chunks::<64>();
    let mut taken = [0; WORDS];
    for (taken, bins) in taken.iter_mut().zip(whole) {
        let above = u8x64::load_array_ref(simd, bins) - split.low;
        *taken = above.simd_le(split.high - split.low).to_bitmask();
    }
    for (bit, &bin) in rest.iter().enumerate() {
        taken[whole.len()] |= u64::from(split.takes(bin)) << bit;
    }
    let mut count = 0;
    for (old, taken) in span.leaves[usize::from(split.leaf)].iter_mut().zip(&mut taken) {
        (*old, *taken) = (*old & !*taken, *old & *taken);
        count += taken.count_ones() as usize;
    }
    span.leaves[new] = taken;
    count
}
