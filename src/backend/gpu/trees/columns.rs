//! Binned columns as the kernels read them.

use std::ops::Range;

use rayon::prelude::*;

use crate::trees::Binned;

/// The most columns whose sums one workgroup holds, which bounds its loop.
const MOST_COLUMNS: usize = 256;

/// Some rows of each column in turn, four to a word.
pub(super) fn packed(binned: &Binned, rows: Range<usize>) -> Vec<u32> {
    let fours = rows.len().div_ceil(4);
    let mut words = vec![0_u32; binned.columns.len() * fours];
    words.par_chunks_mut(fours).zip(&binned.columns).for_each(|(words, bins)| {
        bytemuck::cast_slice_mut(words)[..rows.len()].copy_from_slice(&bins[rows.clone()]);
    });
    words
}

/// How the columns make up a histogram.
pub(super) struct Columns {
    pub cells: Vec<Range<usize>>,
    /// Each one's commonest bin, among a sample of the rows.
    pub commonest: Vec<usize>,
    /// The columns that one workgroup sums.
    pub blocks: Vec<Range<usize>>,
}

impl Columns {
    /// A block has at most so many cells.
    pub fn new(binned: &Binned, most_cells: usize) -> Self {
        let commonest = |bins: &Vec<u8>| {
            let mut counts = [0_u32; 256];
            let sample = bins.iter().step_by(bins.len() / 4096 + 1);
            sample.for_each(|&bin| counts[usize::from(bin)] += 1);
            (0..256).rev().max_by_key(|&bin| counts[bin]).unwrap_or(0)
        };
        let (cells, mut blocks) = (binned.cells(), Vec::<Range<usize>>::new());
        for (column, own) in cells.iter().enumerate() {
            let has_room = |block: &&mut Range<usize>| {
                block.len() < MOST_COLUMNS && own.end - cells[block.start].start <= most_cells
            };
            match blocks.last_mut().filter(has_room) {
                Some(block) => block.end += 1,
                None => blocks.push(column..column + 1),
            }
        }
        Self { cells, commonest: binned.columns.par_iter().map(commonest).collect(), blocks }
    }

    pub fn cells_of(&self, columns: &Range<usize>) -> Range<usize> {
        self.cells[columns.start].start..self.cells[columns.end - 1].end
    }

    pub fn all_cells(&self) -> usize {
        self.cells_of(&(0..self.cells.len())).end
    }
}
