//! Finds a leaf's best split in its histogram.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::trees::LeafSplit;
use crate::trees::rounding::{GradientSums, Scale};

#[derive(Clone, Copy)]
pub(super) struct BestSplit {
    /// Of leaf 0, whichever it is.
    pub split: LeafSplit,
    pub gain: f32,
    /// Of the rows that move.
    pub moved: GradientSums,
}

/// One forest's splits, one for each cell of a histogram.
pub(super) struct Splits<'a> {
    /// Of each column that the forest reads.
    cells: &'a [Range<usize>],
    ordered: usize,
    moved: Vec<GradientSums>,
    /// The bits of the merit of both sides, which sort as it does. They are 0 if a side is too light.
    merits: Vec<u32>,
}

impl<'a> Splits<'a> {
    pub fn new(cells: &'a [Range<usize>], ordered: usize) -> Self {
        let count = cells.last().map_or(0, |last| last.end);
        Self { cells, ordered, moved: vec![GradientSums::default(); count], merits: vec![0; count] }
    }
}

/// An ordered column is cut at a bin, and a category is set against the rest. Of equals, the first wins.
#[simd]
pub(super) fn search<S: Simd>(
    _simd: S,
    splits: &mut Splits<'_>,
    histogram: &[GradientSums],
    total: GradientSums,
    scale: Scale,
) -> Option<BestSplit> {
    let Splits { cells, ordered, moved, merits } = splits;
    moved.copy_from_slice(&histogram[..merits.len()]);
    for column in cells.iter().take(*ordered) {
        let mut below = GradientSums::default();
        for sums in &mut moved[column.clone()] {
            below = below + *sums;
            *sums = below;
        }
    }
    let mut most = 0;
    for (merit, &moved) in merits.iter_mut().zip(moved.iter()) {
        let rest = total - moved;
        let both = scale.merit(moved) + scale.merit(rest);
        *merit =
            if moved.curvature.min(rest.curvature) >= scale.least() { both.to_bits() } else { 0 };
        most = most.max(*merit);
    }
    let (both, unsplit) = (f32::from_bits(most), scale.merit(total));
    if both <= unsplit + scale.least() as f32 {
        return None;
    }
    let cell = merits.iter().position(|&merit| merit == most)?;
    let column = cells.partition_point(|own| own.end <= cell);
    let high = (cell - cells[column].start) as u8;
    let low = if column < *ordered { 0 } else { high };
    let split = LeafSplit { leaf: 0, column: column as u32, low, high };
    Some(BestSplit { split, gain: both - unsplit, moved: moved[cell] })
}
