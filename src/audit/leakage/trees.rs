//! The non-linear probe: gradient-boosted trees on histograms, with Newton steps in the leaves.
//!
//! A tree is never stored. The test rows go down it as it grows.

use ndarray::ArrayView2;

use super::folds::Fold;
use super::linear::sigmoid;

const BINS: usize = 128;
const ROUNDS: usize = 50;
const DEPTH: usize = 6;
const LEARNING_RATE: f64 = 0.3;
/// The ridge on a leaf's value, in units of curvature; a row has at most ¼.
const RIDGE: f32 = 3.0;
/// The least curvature on each side of a split.
const LIGHTEST_LEAF: f32 = 1.0;
const LEAST_GAIN: f32 = 1.0;

/// Columns cut at their quantiles, row-major.
pub(in crate::audit) struct Binned {
    bins: Vec<u8>,
    width: usize,
}

impl Binned {
    pub fn new(columns: ArrayView2<'_, f64>) -> Self {
        let (rows, width) = columns.dim();
        let mut bins = vec![0; rows * width];
        for (index, column) in columns.columns().into_iter().enumerate() {
            let mut sorted = column.to_vec();
            sorted.sort_unstable_by(f64::total_cmp);
            let cuts: Vec<f64> = (1..BINS).map(|cut| sorted[cut * rows / BINS]).collect();
            for (row, value) in column.iter().enumerate() {
                bins[row * width + index] = cuts.partition_point(|cut| cut <= value) as u8;
            }
        }
        Self { bins, width }
    }

    fn row(&self, row: usize) -> &[u8] {
        &self.bins[row * self.width..][..self.width]
    }
}

/// The sums of the loss's slope and curvature.
type Sums = [f32; 2];
/// By column and bin.
type Histogram = Vec<[Sums; BINS]>;

#[derive(Clone, Copy)]
struct Split {
    column: usize,
    /// The last bin on the left.
    bin: u8,
    left: Sums,
}

struct Booster<'a> {
    binned: &'a Binned,
    /// Both by row of `binned`.
    margins: Vec<f64>,
    slopes: Vec<Sums>,
}

/// The log-odds of the fold's test rows. `start` gives any rows' log-odds before the first tree.
pub(in crate::audit) fn boost(
    binned: &Binned,
    fold: &Fold,
    start: impl Fn(&[usize]) -> Vec<f64>,
) -> Vec<f64> {
    let rows = binned.bins.len() / binned.width;
    let mut booster = Booster { binned, margins: vec![0.0; rows], slopes: vec![[0.0; 2]; rows] };
    for rows in [&fold.train, &fold.test] {
        rows.iter().zip(start(rows)).for_each(|(&row, margin)| booster.margins[row] = margin);
    }
    for _ in 0..ROUNDS {
        let mut total = [0.0; 2];
        for (&row, &label) in fold.train.iter().zip(&fold.train_labels) {
            let p = sigmoid(booster.margins[row]);
            booster.slopes[row] = [(p - f64::from(label)) as f32, (p * (1.0 - p)) as f32];
            total = plus(total, booster.slopes[row]);
        }
        let histogram = booster.histogram(&fold.train);
        booster.grow(&mut fold.train.clone(), &mut fold.test.clone(), total, histogram, DEPTH);
    }
    fold.test.iter().map(|&row| booster.margins[row]).collect()
}

impl Booster<'_> {
    fn histogram(&self, rows: &[usize]) -> Histogram {
        let mut histogram = vec![[[0.0; 2]; BINS]; self.binned.width];
        for &row in rows {
            let slopes = self.slopes[row];
            for (column, &bin) in histogram.iter_mut().zip(self.binned.row(row)) {
                let sums = &mut column[usize::from(bin) % BINS];
                *sums = plus(*sums, slopes);
            }
        }
        histogram
    }

    /// Grows a node. At depth 0 its histogram is empty, so it finds no split.
    fn grow(
        &mut self,
        train: &mut [usize],
        test: &mut [usize],
        total: Sums,
        mut histogram: Histogram,
        depth: usize,
    ) {
        let Some(split) = best_split(&histogram, total) else {
            let step = LEARNING_RATE * f64::from(total[0] / (total[1] + RIDGE));
            return train.iter().chain(&*test).for_each(|&row| self.margins[row] -= step);
        };
        let ((left, right), (test_left, test_right)) =
            (self.divide(train, split), self.divide(test, split));
        let mut histograms = [Vec::new(), Vec::new()];
        if depth > 1 {
            // The larger child's histogram is the parent's less the smaller child's.
            let left_is_smaller = left.len() < right.len();
            let smaller = self.histogram(if left_is_smaller { left } else { right });
            for (sums, part) in histogram.as_flattened_mut().iter_mut().zip(smaller.as_flattened())
            {
                *sums = minus(*sums, *part);
            }
            histograms = if left_is_smaller { [smaller, histogram] } else { [histogram, smaller] };
        }
        let [of_left, of_right] = histograms;
        self.grow(left, test_left, split.left, of_left, depth - 1);
        self.grow(right, test_right, minus(total, split.left), of_right, depth - 1);
    }

    /// Moves the split's left rows to the front, without a branch that would be mispredicted.
    fn divide<'r>(
        &self,
        rows: &'r mut [usize],
        split: Split,
    ) -> (&'r mut [usize], &'r mut [usize]) {
        let mut left = 0;
        for index in 0..rows.len() {
            let is_left = self.binned.row(rows[index])[split.column] <= split.bin;
            rows.swap(left, index);
            left += usize::from(is_left);
        }
        rows.split_at_mut(left)
    }
}

fn best_split(histogram: &Histogram, total: Sums) -> Option<Split> {
    let merit = |[slope, curvature]: Sums| slope * slope / (curvature + RIDGE);
    let (mut best, mut best_merit) = (None, merit(total) + LEAST_GAIN);
    for (column, bins) in histogram.iter().enumerate() {
        let mut left = [0.0; 2];
        for (bin, &sums) in bins.iter().enumerate() {
            left = plus(left, sums);
            let right = minus(total, left);
            if right[1] < LIGHTEST_LEAF {
                break;
            }
            let both = merit(left) + merit(right);
            if both > best_merit && left[1] >= LIGHTEST_LEAF {
                (best, best_merit) = (Some(Split { column, bin: bin as u8, left }), both);
            }
        }
    }
    best
}

fn plus(a: Sums, b: Sums) -> Sums {
    [a[0] + b[0], a[1] + b[1]]
}

fn minus(a: Sums, b: Sums) -> Sums {
    [a[0] - b[0], a[1] - b[1]]
}
