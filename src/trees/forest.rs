//! Trees as lists of splits, which a block of rows goes through without a branch.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, u32x16};
use serde::{Deserialize, Serialize};

use super::Binned;
use crate::simd;

/// A leaf's number is one byte.
pub(crate) const MOST_LEAVES: usize = 256;
const BLOCK_ROWS: usize = 512;

/// Moves the rows of `leaf` whose bin in `column` is from `low` to `high` to a new leaf.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LeafSplit {
    pub leaf: u8,
    pub column: u32,
    pub low: u8,
    pub high: u8,
}

impl LeafSplit {
    #[inline(always)]
    pub fn takes(self, bin: u8) -> bool {
        bin.wrapping_sub(self.low) <= self.high.wrapping_sub(self.low)
    }
}

/// All rows start in leaf 0, and split i makes leaf i + 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tree {
    pub splits: Vec<LeafSplit>,
    /// What each leaf adds to the log-odds.
    pub values: Vec<f32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Forest {
    /// The log-odds before the first tree.
    pub start: f32,
    pub trees: Vec<Tree>,
}

impl Forest {
    /// Each row's log-odds.
    pub fn margins(&self, binned: &Binned) -> Vec<f32> {
        let mut margins = vec![self.start; binned.rows];
        add_trees(simd::level(), &self.trees, binned, 0, &mut margins);
        margins
    }

    /// The forest for rows that all have this bin in a column, which it then never reads.
    pub fn given(&self, column: usize, bin: u8) -> Self {
        let mut forest = self.clone();
        let splits = forest.trees.iter_mut().flat_map(|tree| &mut tree.splits);
        for split in splits.filter(|split| split.column as usize == column) {
            // The last leaf that a tree can have is never split, so it stands for none.
            let leaf = if split.takes(bin) { split.leaf } else { u8::MAX };
            *split = LeafSplit { leaf, column: 0, low: 0, high: u8::MAX };
        }
        forest
    }
}

pub(crate) fn sigmoid(margin: f32) -> f32 {
    1.0 / (1.0 + (-margin).exp())
}

/// Adds the trees' values to the log-odds of some rows, from the `first`.
pub(crate) fn add_trees(
    level: Level,
    trees: &[Tree],
    binned: &Binned,
    first: usize,
    margins: &mut [f32],
) {
    dispatch!(level, simd => add_in_blocks(simd, trees, binned, first, margins));
}

#[inline(always)]
fn add_in_blocks<S: Simd>(
    simd: S,
    trees: &[Tree],
    binned: &Binned,
    first_row: usize,
    margins: &mut [f32],
) {
    let mut values = [0.0; MOST_LEAVES];
    for (block, margins) in margins.chunks_mut(BLOCK_ROWS).enumerate() {
        for tree in trees {
            let mut leaves = [0_u8; BLOCK_ROWS];
            let leaves = &mut leaves[..margins.len()];
            for (&split, new) in tree.splits.iter().zip(1..=u8::MAX) {
                let bins = &binned.columns[split.column as usize][first_row + block * BLOCK_ROWS..];
                for (leaf, &bin) in leaves.iter_mut().zip(bins) {
                    // A new leaf's number is above all before it.
                    let moves = (*leaf == split.leaf) & split.takes(bin);
                    *leaf = (*leaf).max(new & u8::from(moves).wrapping_neg());
                }
            }
            values[..tree.values.len()].copy_from_slice(&tree.values);
            // Sixteen values are one register, from which a shuffle picks faster than a load could.
            let shuffled = if tree.values.len() <= 16 { margins.len() / 16 * 16 } else { 0 };
            let (some, rest) = margins.split_at_mut(shuffled);
            let first = f32x16::from_slice(simd, &values[..16]);
            for (margins, leaves) in some.as_chunks_mut().0.iter_mut().zip(leaves.as_chunks().0) {
                let mut bytes = [0; 16];
                for (bytes, &leaf) in bytes.iter_mut().zip::<&[u8; 16]>(leaves) {
                    *bytes = u32::from(leaf) * 0x0404_0404 + u32::from_ne_bytes([0, 1, 2, 3]);
                }
                let picked = first.swizzle_dyn(u32x16::load_array(simd, bytes).to_bytes());
                *margins = (f32x16::load_array_ref(simd, margins) + picked).to_array();
            }
            for (margin, &leaf) in rest.iter_mut().zip(&leaves[shuffled..]) {
                *margin += values[usize::from(leaf)];
            }
        }
    }
}
