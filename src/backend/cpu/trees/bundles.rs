//! Joins columns whose bins occur in few combinations, so that a row adds to one sum for all of them.

use std::ops::Range;

use rayon::prelude::*;

use crate::trees::Binned;

/// The bundles whose sums are filled in one sweep over the rows.
pub(super) const MOST_BUNDLES: usize = 8;
/// Each combination's sum must be handed on to its columns, which pays only if it stands for many rows.
const ROWS_TO_A_COMBINATION: usize = 64;
/// With more, the sums would leave the first cache.
const MOST_COMBINATIONS: usize = 1536;
/// A column tries to join so many of the latest bundles.
const TRIED: usize = 4;

/// Binned rows as the CPU's histograms read them.
pub(crate) struct Bundles<'a> {
    pub(super) binned: &'a Binned,
    /// Each column's part of a histogram.
    pub(super) cells: Vec<Range<usize>>,
    pub(super) sweeps: Vec<Sweep>,
}

/// A few bundles. Their combinations are numbered one bundle after another.
pub(super) struct Sweep {
    /// Rows × bundles.
    pub combinations: Vec<u16>,
    pub bundles: usize,
    /// The number of all their combinations.
    pub count: usize,
    /// For each column: its bundle's first combination, and the cell of each one from there.
    pub columns: Vec<(usize, Vec<u32>)>,
}

struct Bundle {
    of_row: Vec<u16>,
    count: usize,
    /// For each column, each combination's cell.
    columns: Vec<Vec<u32>>,
}

impl<'a> Bundles<'a> {
    pub fn new(binned: &'a Binned) -> Self {
        let cells = binned.cells();
        let most = (binned.rows / ROWS_TO_A_COMBINATION).min(MOST_COMBINATIONS);
        let mut order = Vec::from_iter(0..cells.len());
        order.sort_by_key(|&column| cells[column].len());
        let of_columns = |columns: &[usize]| {
            let mut bundles: Vec<Bundle> = Vec::new();
            for &column in columns {
                let (bins, cells) = (&binned.columns[column], cells[column].clone());
                let mut latest = bundles.iter_mut().rev().take(TRIED).rev();
                if !latest.any(|bundle| bundle.join(bins, cells.clone(), most)) {
                    bundles.push(Bundle::new(bins, cells));
                }
            }
            let each = bundles.len().div_ceil(bundles.len().div_ceil(MOST_BUNDLES));
            Vec::from_iter(bundles.chunks(each).map(Sweep::new))
        };
        let sweeps: Vec<Sweep> =
            order.par_chunks(8 * MOST_BUNDLES).flat_map_iter(of_columns).collect();
        Self { binned, cells, sweeps }
    }
}

impl Bundle {
    fn new(bins: &[u8], cells: Range<usize>) -> Self {
        let of_row = bins.iter().map(|&bin| bin.into()).collect();
        Self { of_row, count: cells.len(), columns: vec![cells.map(|cell| cell as u32).collect()] }
    }

    /// Takes in a column, unless that would make more than `most` combinations.
    fn join(&mut self, bins: &[u8], cells: Range<usize>, most: usize) -> bool {
        if self.count.max(cells.len()) > most {
            return false;
        }
        let place = |old: u16, bin: u8| usize::from(old) * cells.len() + usize::from(bin);
        let (mut numbers, mut pairs) = (vec![u16::MAX; self.count * cells.len()], Vec::new());
        for (&old, &bin) in self.of_row.iter().zip(bins) {
            let number = &mut numbers[place(old, bin)];
            if *number == u16::MAX {
                if pairs.len() == most {
                    return false;
                }
                *number = pairs.len() as u16;
                pairs.push((usize::from(old), usize::from(bin)));
            }
        }
        self.of_row.iter_mut().zip(bins).for_each(|(own, &bin)| *own = numbers[place(*own, bin)]);
        for column in &mut self.columns {
            *column = pairs.iter().map(|pair| column[pair.0]).collect();
        }
        self.columns.push(pairs.iter().map(|pair| (cells.start + pair.1) as u32).collect());
        self.count = pairs.len();
        true
    }
}

impl Sweep {
    fn new(bundles: &[Bundle]) -> Self {
        let mut combinations = vec![0; bundles[0].of_row.len() * bundles.len()];
        let (mut count, mut columns) = (0, Vec::new());
        for (at, bundle) in bundles.iter().enumerate() {
            for (row, own) in combinations.chunks_exact_mut(bundles.len()).zip(&bundle.of_row) {
                row[at] = count as u16 + own;
            }
            columns.extend(bundle.columns.iter().map(|cells| (count, cells.clone())));
            count += bundle.count;
        }
        Self { combinations, bundles: bundles.len(), count, columns }
    }
}
