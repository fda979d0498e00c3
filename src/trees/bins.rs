//! Reduces each column to one byte a row.

use std::cmp::Reverse;
use std::hint::select_unpredictable;
use std::ops::Range;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::data::{FeatureSource, Features, Patch};

/// Edges, or levels with a bin of their own, in one column.
pub(crate) const MOST_CUTS: usize = u8::MAX as usize;
/// Bins over all dense columns, which bounds the time and memory of a search for a split.
const ALL_BINS: usize = 1 << 16;
/// The bins come from about so many cells.
const SAMPLED_CELLS: usize = 1 << 21;

/// How rows become bins: the dense columns, then the categorical ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Binning {
    /// Ascending. A value's bin is the number of edges below it.
    pub edges: Vec<Vec<f64>>,
    /// The codes that have a bin of their own, ascending. All others share the next bin.
    pub levels: Vec<Vec<u32>>,
}

/// Rows as bins.
#[derive(Clone)]
pub(crate) struct Binned {
    pub rows: usize,
    /// The first so many columns are ordered, and the rest are categories.
    pub ordered: usize,
    pub columns: Vec<Vec<u8>>,
}

impl Binned {
    /// Each column's part of a histogram, which has a *cell* for each bin up to the highest in use.
    pub fn cells(&self) -> Vec<Range<usize>> {
        let bins = |bins: &Vec<u8>| 1 + usize::from(bins.iter().copied().fold(0, u8::max));
        let next = |end: &mut usize, bins: usize| Some(std::mem::replace(end, *end + bins)..*end);
        self.columns.iter().map(bins).scan(0, next).collect()
    }

    /// Some of the ordered columns.
    pub fn with_columns(&self, chosen: impl Iterator<Item = usize>) -> Self {
        let columns: Vec<_> = chosen.map(|column| self.columns[column].clone()).collect();
        Self { rows: self.rows, ordered: columns.len(), columns }
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        let columns = self.columns.iter().map(|bins| bins[rows.clone()].to_vec()).collect();
        Self { rows: rows.len(), columns, ..*self }
    }

    pub fn select(&self, rows: &[usize]) -> Self {
        let of_column = |bins: &Vec<u8>| rows.iter().map(|&row| bins[row]).collect();
        Self { rows: rows.len(), columns: self.columns.iter().map(of_column).collect(), ..*self }
    }
}

impl Binning {
    pub fn fit(source: &dyn FeatureSource, rows: &[u32]) -> Self {
        let shape = source.shape();
        let most_rows = (SAMPLED_CELLS / (shape.columns()).max(1)).max(1024);
        let step = rows.len().div_ceil(most_rows).max(1);
        let sample = source.encode(&Vec::from_iter(rows.iter().copied().step_by(step)));
        let bins = (ALL_BINS / shape.dense.max(1)).clamp(16, MOST_CUTS + 1);
        let edges = (0..shape.dense).into_par_iter().map(|column| {
            edges((0..sample.rows).map(|row| sample.dense_row(row)[column]).collect(), bins)
        });
        let commonest = |(column, &levels): (usize, &usize)| {
            let mut counts = vec![0; levels + 1];
            (0..sample.rows).for_each(|row| counts[sample.code_row(row)[column] as usize] += 1);
            let mut codes: Vec<u32> = (0..levels as u32).collect();
            codes.sort_by_key(|&code| Reverse(counts[code as usize]));
            codes.truncate(MOST_CUTS);
            codes.sort_unstable();
            codes
        };
        Self {
            edges: edges.collect(),
            levels: shape.levels.iter().enumerate().map(commonest).collect(),
        }
    }

    pub fn width(&self) -> usize {
        self.edges.len() + self.levels.len()
    }

    /// The bins of so many `rows`, from each one's value. Eight searches go abreast.
    fn of_numbers(&self, column: usize, rows: usize, value: impl Fn(usize) -> f64) -> Vec<u8> {
        let (edges, mut bins) = (&self.edges[column][..], vec![0; rows.next_multiple_of(8)]);
        for (bins, first) in bins.as_chunks_mut::<8>().0.iter_mut().zip((0..).step_by(8)) {
            let values: [f64; 8] = std::array::from_fn(|at| value((first + at).min(rows - 1)));
            let (mut below, mut open) = ([0; 8], edges.len() + 1);
            while open > 1 {
                let half = open / 2;
                for (below, &x) in below.iter_mut().zip(&values) {
                    *below =
                        select_unpredictable(edges[*below + half - 1] < x, *below + half, *below);
                }
                open -= half;
            }
            *bins = below.map(|below| below as u8);
        }
        bins.truncate(rows);
        bins
    }

    fn of_codes(&self, column: usize, codes: impl Iterator<Item = u32>) -> Vec<u8> {
        let levels = &self.levels[column];
        if levels.iter().copied().eq(0..levels.len() as u32) {
            return codes.map(|code| code.min(levels.len() as u32) as u8).collect();
        }
        codes.map(|code| levels.binary_search(&code).unwrap_or(levels.len()) as u8).collect()
    }

    /// The columns that a patch changes, and their new bins.
    pub fn apply_patch(&self, patch: &Patch) -> impl Iterator<Item = (usize, Vec<u8>)> {
        let dense = (patch.dense.iter())
            .map(|(at, values)| (*at, self.of_numbers(*at, values.len(), |row| values[row])));
        dense.chain(
            patch.codes.iter().map(|(at, codes)| {
                (self.edges.len() + at, self.of_codes(*at, codes.iter().copied()))
            }),
        )
    }

    pub fn apply(&self, features: &Features) -> Binned {
        let (rows, ordered, coded) = (features.rows, self.edges.len(), self.levels.len());
        let numbers = |at| self.of_numbers(at, rows, |row| features.dense[row * ordered + at]);
        let codes = |at| self.of_codes(at, features.codes.chunks_exact(coded).map(|row| row[at]));
        Binned {
            rows,
            ordered,
            columns: (0..ordered).map(numbers).chain((0..coded).map(codes)).collect(),
        }
    }

    /// As [`Self::apply`], without ever holding all the rows' features.
    pub fn apply_to(&self, source: &dyn FeatureSource, rows: &[u32]) -> Binned {
        let blocks = rows.par_chunks(((1 << 15) / self.width().max(1)).max(64));
        let blocks: Vec<Binned> = blocks.map(|rows| self.apply(&source.encode(rows))).collect();
        let joined = |column: usize| {
            blocks.iter().map(|block| block.columns[column].as_slice()).collect::<Vec<_>>().concat()
        };
        let columns = (0..self.width()).map(joined).collect();
        Binned { rows: rows.len(), ordered: self.edges.len(), columns }
    }
}

/// Edges between distinct values, around about equally many rows. A value that alone would fill
/// a bin counts as one bin's worth, so that a column of mostly zeros keeps its detail.
fn edges(mut values: Vec<f64>, bins: usize) -> Vec<f64> {
    values.sort_unstable_by(f64::total_cmp);
    let most = values.len().div_ceil(bins);
    let runs: Vec<(f64, usize)> =
        values.chunk_by(|a, b| a == b).map(|run| (run[0], run.len().min(most))).collect();
    let (mut edges, mut filled) = (Vec::new(), 0);
    let mut left: usize = runs.iter().map(|run| run.1).sum();
    for (index, pair) in runs.windows(2).enumerate() {
        filled += pair[0].1;
        let open = bins - edges.len();
        if open > 1 && (filled * open >= left || runs.len() - index <= open) {
            // A midpoint may round up to the value above it.
            let middle = pair[0].0.midpoint(pair[1].0);
            edges.push(if middle < pair[1].0 { middle } else { pair[0].0 });
            (left, filled) = (left - filled, 0);
        }
    }
    edges
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Shape;

    #[test]
    fn a_bin_is_the_number_of_edges_below_a_value() {
        let values = Vec::from_iter((-3..520).map(|half| f64::from(half) / 2.0));
        for count in [0, 1, 2, 3, 100, MOST_CUTS] {
            let edges = Vec::from_iter((0..count).map(|edge| edge as f64));
            let below = |x: &f64| edges.iter().filter(|&edge| edge < x).count() as u8;
            let binning = Binning { edges: vec![edges.clone()], levels: Vec::new() };
            let bins = binning.of_numbers(0, values.len(), |row| values[row]);
            assert_eq!(bins, Vec::from_iter(values.iter().map(below)));
        }
    }

    #[test]
    fn a_column_of_mostly_zeros_keeps_its_detail_and_rare_levels_share_a_bin() {
        let dense = (0..20_000).map(|row| f64::from(if row < 19_000 { 0 } else { row })).collect();
        let codes = (0..20_000).map(|row| if row < 700 { row } else { 700 + row % 255 }).collect();
        let shape = Shape { dense: 1, levels: vec![955] };
        let features = Features { shape, rows: 20_000, dense, codes };
        let binning = Binning::fit(&features, &Vec::from_iter(0..20_000));
        assert!((200..=MOST_CUTS).contains(&binning.edges[0].len()), "{:?}", binning.edges);
        assert_eq!(binning.levels[0], Vec::from_iter(700..955));
        assert_eq!(binning.apply(&features).columns[1][..700], [255; 700]);
    }
}
