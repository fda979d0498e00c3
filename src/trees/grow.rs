//! Grows one tree, always at the leaf that gains most, with a Newton step in each leaf.

use std::ops::Range;

use super::{Binned, LeafSplit, Tree};

/// The ridge on a leaf's value, in units of curvature; a row has at most ¼.
const RIDGE: f64 = 2.0;
/// The least curvature on each side of a split.
const LIGHTEST_LEAF: f64 = 1.0;
/// A gain is a χ² with one degree of freedom.
const LEAST_GAIN: f64 = 1.0;

/// The loss's slope and curvature, summed over some rows.
type GradientSums = [f64; 2];

pub(super) struct Grower<'a> {
    binned: &'a Binned,
    /// The bins row by row, which a histogram reads.
    by_row: Vec<u8>,
    /// Each column's part of a histogram.
    parts: Vec<Range<usize>>,
    /// The rows, leaf by leaf.
    order: Vec<u32>,
    spare: Vec<u32>,
    /// The last tree's histograms. Freed, they would go back to the system and fault in again.
    unused: Vec<Vec<GradientSums>>,
}

struct Leaf {
    rows: Range<usize>,
    total: GradientSums,
    histogram: Vec<GradientSums>,
    best: Option<BestSplit>,
}

#[derive(Clone, Copy)]
struct BestSplit {
    split: LeafSplit,
    gain: f64,
    /// Of the rows that move.
    moved: GradientSums,
}

impl<'a> Grower<'a> {
    pub fn new(binned: &'a Binned) -> Self {
        let (width, mut end) = (binned.columns.len(), 0);
        let mut by_row = vec![0; binned.rows * width];
        let mut parts = Vec::new();
        for (column, bins) in binned.columns.iter().enumerate() {
            by_row.chunks_exact_mut(width).zip(bins).for_each(|(row, &bin)| row[column] = bin);
            let start = end;
            end += 1 + usize::from(bins.iter().copied().max().unwrap_or(0));
            parts.push(start..end);
        }
        Self { binned, by_row, parts, order: Vec::new(), spare: Vec::new(), unused: Vec::new() }
    }

    /// `slopes` are by row of the table. Returns the tree, and the gain of each split.
    pub fn grow(
        &mut self,
        rows: &[u32],
        slopes: &[[f32; 2]],
        most_leaves: usize,
        rate: f64,
    ) -> (Tree, Vec<f64>) {
        rows.clone_into(&mut self.order);
        self.spare.resize(rows.len(), 0);
        let histogram = self.histogram(0..rows.len(), slopes);
        let total = histogram[self.parts[0].clone()].iter().copied().fold([0.0; 2], plus);
        let mut leaves = vec![self.leaf(0..rows.len(), total, histogram)];
        let (mut splits, mut gains) = (Vec::new(), Vec::new());
        while leaves.len() < most_leaves {
            let choices = leaves.iter().enumerate().filter_map(|(at, leaf)| Some((at, leaf.best?)));
            let Some((at, choice)) = choices.max_by(|a, b| a.1.gain.total_cmp(&b.1.gain)) else {
                break;
            };
            let (stay, go) = self.divide(leaves[at].rows.clone(), choice.split);
            let mut histograms = [Vec::new(), Vec::new()];
            if leaves.len() + 1 < most_leaves {
                // The larger child's histogram is the parent's less the smaller child's.
                let fewer_go = go.len() < stay.len();
                let small =
                    self.histogram(if fewer_go { go.clone() } else { stay.clone() }, slopes);
                let mut large = std::mem::take(&mut leaves[at].histogram);
                large.iter_mut().zip(&small).for_each(|(sums, &part)| *sums = minus(*sums, part));
                histograms = if fewer_go { [large, small] } else { [small, large] };
            }
            let [of_stay, of_go] = histograms;
            leaves[at] = self.leaf(stay, minus(leaves[at].total, choice.moved), of_stay);
            leaves.push(self.leaf(go, choice.moved, of_go));
            splits.push(LeafSplit { leaf: at as u8, ..choice.split });
            gains.push(choice.gain);
        }
        let step = |leaf: &Leaf| (-rate * leaf.total[0] / (leaf.total[1] + RIDGE)) as f32;
        let values = leaves.iter().map(step).collect();
        self.unused.extend(leaves.into_iter().map(|leaf| leaf.histogram).filter(|h| !h.is_empty()));
        (Tree { splits, values }, gains)
    }

    fn histogram(&mut self, rows: Range<usize>, slopes: &[[f32; 2]]) -> Vec<GradientSums> {
        let width = self.parts.len();
        let mut histogram = self.unused.pop().unwrap_or_default();
        histogram.clear();
        histogram.resize(self.parts[width - 1].end, [0.0; 2]);
        for &row in &self.order[rows] {
            let slopes = slopes[row as usize].map(f64::from);
            for (part, &bin) in self.parts.iter().zip(&self.by_row[row as usize * width..]) {
                let sums = &mut histogram[part.start + usize::from(bin)];
                *sums = plus(*sums, slopes);
            }
        }
        histogram
    }

    /// The rows that stay and those that move, each in their old order. No branch is mispredicted.
    fn divide(&mut self, rows: Range<usize>, split: LeafSplit) -> (Range<usize>, Range<usize>) {
        let (bins, order) = (&self.binned.columns[split.column as usize], &mut self.order);
        let (order, spare) = (&mut order[rows.clone()], &mut self.spare[..]);
        let mut stay = 0;
        for index in 0..order.len() {
            let row = order[index];
            (order[stay], spare[index - stay]) = (row, row);
            stay += usize::from(!split.takes(bins[row as usize]));
        }
        order[stay..].copy_from_slice(&spare[..rows.len() - stay]);
        (rows.start..rows.start + stay, rows.start + stay..rows.end)
    }

    /// An ordered column is cut at a bin, and a category is set against the rest. A leaf without
    /// a histogram is never split.
    fn leaf(&self, rows: Range<usize>, total: GradientSums, histogram: Vec<GradientSums>) -> Leaf {
        let merit = |[slope, curvature]: GradientSums| slope * slope / (curvature + RIDGE);
        let (mut best, unsplit) = (None, merit(total));
        let mut needed = unsplit + LEAST_GAIN;
        for (column, part) in self.parts.iter().enumerate() {
            let (is_ordered, mut moved) = (column < self.binned.ordered, [0.0; 2]);
            for (&sums, high) in histogram.get(part.clone()).unwrap_or(&[]).iter().zip(0..=u8::MAX)
            {
                moved = if is_ordered { plus(moved, sums) } else { sums };
                let rest = minus(total, moved);
                let both = merit(moved) + merit(rest);
                if both > needed && moved[1].min(rest[1]) >= LIGHTEST_LEAF {
                    let low = if is_ordered { 0 } else { high };
                    let split = LeafSplit { leaf: 0, column: column as u32, low, high };
                    (best, needed) = (Some(BestSplit { split, gain: both - unsplit, moved }), both);
                }
            }
        }
        Leaf { rows, total, histogram, best }
    }
}

fn plus(a: GradientSums, b: GradientSums) -> GradientSums {
    [a[0] + b[0], a[1] + b[1]]
}

fn minus(a: GradientSums, b: GradientSums) -> GradientSums {
    [a[0] - b[0], a[1] - b[1]]
}
