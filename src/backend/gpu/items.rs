//! Items in the forms that `project_items` and `pull_back` read.

use std::ops::Range;

use ndarray::ArrayView2;

use super::pass::Run;
use super::plan::cut;
use crate::data::Features;

/// Entries that one invocation of `pull_back` sums.
pub(crate) const SEGMENT: usize = 64;

pub(crate) fn entries_per_item(items: &Features) -> usize {
    items.shape.columns()
}

/// Each item's (feature, value) pairs. An unseen category leaves a pair of zeros.
pub(crate) fn by_item(items: &Features, range: Range<usize>) -> Vec<u32> {
    let (mut words, length) = (Vec::new(), 2 * entries_per_item(items));
    for item in range {
        let end = words.len() + length;
        words.extend(items.entries(item).flat_map(|(at, x)| [at as u32, (x as f32).to_bits()]));
        words.resize(end, 0);
    }
    words
}

/// The segments of a list that is sorted by feature.
pub(crate) struct Segments {
    pub count: usize,
    /// Where their bounds start among the words.
    pub bounds: usize,
    /// Each feature's segments.
    pub runs: Vec<Run>,
}

/// (item, value) pairs feature by feature, and then the bounds of their segments.
pub(crate) fn by_feature(items: &Features, range: Range<usize>) -> (Vec<u32>, Segments) {
    let entries = || range.clone().flat_map(|item| items.entries(item).map(move |e| (item, e)));
    let mut next = vec![0; items.shape.width() + 1];
    entries().for_each(|(_, (feature, _))| next[feature + 1] += 1);
    let (mut bounds, mut runs) = (vec![0], Vec::new());
    for feature in 0..items.shape.width() {
        next[feature + 1] += next[feature];
        let first = bounds.len() - 1;
        bounds.extend(cut(next[feature]..next[feature + 1], SEGMENT).map(|part| part.end as u32));
        let rows = first..bounds.len() - 1;
        runs.extend((!rows.is_empty()).then_some(Run { rows, target: feature }));
    }
    let mut words = vec![0; 2 * next[items.shape.width()]];
    for (item, (feature, x)) in entries() {
        words[2 * next[feature]..][..2].copy_from_slice(&[item as u32, (x as f32).to_bits()]);
        next[feature] += 1;
    }
    let segments = Segments { count: bounds.len() - 1, bounds: words.len(), runs };
    words.extend(bounds);
    (words, segments)
}

/// Bounds the coordinates of projected items without projecting them.
pub(crate) struct ItemBounds {
    /// Each column's features, and its largest magnitude.
    columns: Vec<(Range<usize>, f64)>,
}

impl ItemBounds {
    pub fn new(items: &Features) -> Self {
        let shape = &items.shape;
        let mut columns: Vec<_> = (0..shape.dense).map(|d| (d..d + 1, 0.0_f64)).collect();
        for item in 0..items.rows {
            for (column, x) in columns.iter_mut().zip(items.dense_row(item)) {
                column.1 = column.1.max(x.abs());
            }
        }
        let coded = shape.offsets().zip(&shape.levels);
        columns.extend(coded.map(|(first, levels)| (first..first + levels, 1.0)));
        Self { columns }
    }

    pub fn under(&self, g: ArrayView2<'_, f64>) -> f64 {
        let of_row = |row: ndarray::ArrayView1<'_, f64>| {
            let of_column = |(features, largest): &(Range<usize>, f64)| {
                largest * features.clone().map(|d| row[d].abs()).fold(0.0, f64::max)
            };
            self.columns.iter().map(of_column).sum()
        };
        g.rows().into_iter().map(of_row).fold(0.0, f64::max)
    }
}
