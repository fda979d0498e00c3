//! The items of a projection: their pieces, the product that projects them, and the way back to G.

use std::ops::Range;

use ndarray::ArrayView2;

use super::kernels::{LANES, Shader, kernel, step};
use super::matrices::Matrices;
use super::pass::{Cost, Pass, Run};
use super::plan::{Capacity, Span, cut, largest, pieces};
use super::product::{Left, Matrix, Products, Right, RowNeeds, ScratchRows, Wave, multiply_turns};
use crate::backend::tiles::{TILE_ROWS, Tiles};
use crate::data::Features;

/// Items that one invocation of `pull_back` sums.
const SEGMENT: usize = 64;

step!(GradientStep { count: u32, scale: f32 });
step!(PullBackStep { segments: u32, bounds: u32, quads: u32 });

/// They are the first pieces of a session: the tiles, and then the lists by level.
pub(super) struct GpuItems {
    tiles: Tiles,
    rows: usize,
    piece_rows: usize,
    lists: Vec<LevelList>,
    pub bounds: ItemBounds,
    capacity: Capacity,
}

impl GpuItems {
    /// For projections of at most this rank.
    pub fn new(items: &Features, rank: usize, capacity: Capacity) -> Self {
        let (shape, rows, stride) = (&items.shape, items.rows, rank.next_multiple_of(4));
        let (all, no_shift) = (0..rows, vec![0.0; shape.dense]);
        let tiles = Tiles::new(items, &Vec::from_iter(0..rows as u32), &[all], &no_shift, None);
        let piece_rows = (capacity.piece / tiles.inputs.tile_words()).max(1) * TILE_ROWS;
        let fits = |count: usize| {
            let entries = count * shape.levels.len();
            let segments = entries.min(shape.width()) + entries / SEGMENT;
            entries + segments < capacity.piece
                && segments * stride <= capacity.partials
                && Cost::of(entries, stride, stride).slow_seconds() <= capacity.seconds
        };
        let lists = cut(0..rows, largest(rows, fits));
        let lists =
            lists.map(|range| LevelList::new(items, range)).filter(|list| list.segments > 0);
        Self {
            tiles,
            rows,
            piece_rows,
            lists: lists.collect(),
            bounds: ItemBounds::new(items),
            capacity,
        }
    }

    pub fn pieces(&self) -> Vec<&[u8]> {
        let piece_words = self.piece_rows / TILE_ROWS * self.tiles.inputs.tile_words();
        let mut all = pieces(&self.tiles.words, piece_words);
        all.extend(self.lists.iter().map(|list| bytemuck::cast_slice(&list.words)));
        all
    }

    /// Each categorical column's first input.
    pub fn first_inputs(&self) -> Vec<u32> {
        self.tiles.inputs.columns.iter().map(|own| own.start as u32).collect()
    }

    /// The layout in scratch of a projection of this rank.
    pub fn matrices(&self, rank: usize) -> Matrices<'_> {
        let (inputs, points) = (&self.tiles.inputs, self.rows.next_multiple_of(4));
        Matrices { inputs, rank, points, capacity: self.capacity }
    }

    /// Makes Gᵀ the first constants, with a row for each input.
    pub fn upload(&self, pass: &mut Pass, g: ArrayView2<'_, f64>) {
        let (inputs, quads) = (&self.tiles.inputs, g.nrows().div_ceil(4));
        pass.constants.resize(inputs.len().next_multiple_of(4) * 4 * quads, 0);
        for (column, input) in g.columns().into_iter().zip(&inputs.of_feature) {
            let targets = pass.constants[input * 4 * quads..].iter_mut();
            targets.zip(column).for_each(|(target, &value)| *target = (value as f32).to_bits());
        }
    }

    /// Projects the items into scratch by Gᵀ. That is the first constants, unless it is `in_scratch`.
    pub fn project(&self, pass: &mut Pass, in_scratch: Option<usize>, quads: usize) {
        // The items go in fours.
        pass.scratch = self.rows.next_multiple_of(4) * 4 * quads;
        self.for_each_wave(pass, quads, |pass, products| {
            let left = Left::Planes(0..self.tiles.inputs.dense);
            let (first, is_in_scratch) = (in_scratch.unwrap_or(0), in_scratch.is_some());
            let table = Matrix { first, stride: quads, is_in_scratch, ..Matrix::default() };
            products.multiply(pass, left, table, 0..quads, false);
        });
    }

    /// Carries the items' gradients back to Gᵀ. `scale` is the units of a gradient that make 1. `reduce`
    /// gets runs of partials in rows of so many quads, whose targets are features.
    pub fn pull_back(
        &self,
        pass: &mut Pass,
        quads: usize,
        scale: f32,
        reduce: impl Fn(&mut Pass, &[Run], usize),
    ) {
        let (count, dense) = (self.rows.next_multiple_of(4) * quads, self.tiles.inputs.dense);
        let shader = Shader::new(kernel!("item_gradients" + "gradients"));
        pass.gradients = 8 * count;
        let step = GradientStep { count: count as u32, scale };
        pass.push(&shader, [count.div_ceil(LANES), 1], step, Cost::of(count, 0, 12));
        if dense > 0 {
            self.for_each_wave(pass, quads, |pass, products| {
                let out = Matrix { stride: quads, next: dense * quads, ..Matrix::default() };
                products.sum(pass, Left::Planes(0..dense), Right::Scratch(0..quads), out, false);
                let runs = [Run { rows: 0..products.wave.spans.len(), target: 0 }];
                reduce(pass, &runs, dense * quads);
            });
        }
        let shader = Shader::new(kernel!("pull_back"));
        for (list, piece) in self.lists.iter().zip(self.rows.div_ceil(self.piece_rows)..) {
            pass.piece = piece;
            let (segments, bounds) = (list.segments as u32, list.entries as u32);
            let step = PullBackStep { segments, bounds, quads: quads as u32 };
            let cost = Cost::of(list.entries + list.segments, 4 * quads, 4 * quads + 1);
            let grid = [(list.segments * quads).div_ceil(LANES), 1];
            pass.push(&shader, grid, step, cost);
            reduce(pass, &list.runs, quads);
        }
    }

    fn for_each_wave(
        &self,
        pass: &mut Pass,
        quads: usize,
        record: impl Fn(&mut Pass, &Products<'_>),
    ) {
        let (inputs, capacity) = (&self.tiles.inputs, self.capacity);
        let read = inputs.planes() + inputs.columns.len();
        let needs = RowNeeds {
            // There and back.
            cost: Cost::of(2, read * 4 * quads, read + 4 * quads),
            // All the points stay there.
            scratch: 0,
            partial: inputs.dense * quads,
            turns: &|span| multiply_turns(span, inputs.dense, inputs, capacity),
        };
        let limits = needs.limits(self.rows.min(self.piece_rows), capacity);
        for (piece, items) in cut(0..self.rows, self.piece_rows).enumerate() {
            pass.piece = piece;
            let scratch =
                ScratchRows { stride: quads, is_row_major: true, shift: items.start as u32 };
            for spans in &limits.groups(&[Span { stratum: 0, rows: 0..items.len() }]) {
                let entry = |span: &Span| [span.rows.start / 4, span.rows.end.div_ceil(4), 0, 0];
                let wave =
                    Wave { spans, table: pass.add_table(spans.iter().map(entry)), models: 1 };
                record(pass, &Products { inputs, wave, scratch, capacity });
            }
        }
    }
}

/// Some items, listed level by level for each categorical column.
struct LevelList {
    /// The `entries`, and then the bounds of their `segments`.
    words: Vec<u32>,
    entries: usize,
    segments: usize,
    /// Each level's segments, with its feature as the target.
    runs: Vec<Run>,
}

impl LevelList {
    fn new(items: &Features, range: Range<usize>) -> Self {
        let hot = || range.clone().flat_map(|item| items.hot(item).map(move |at| (item, at)));
        let mut next = vec![0; items.shape.width() + 1];
        hot().for_each(|(_, feature)| next[feature + 1] += 1);
        let (mut bounds, mut runs) = (vec![0], Vec::new());
        for feature in 0..items.shape.width() {
            next[feature + 1] += next[feature];
            let first = bounds.len() - 1;
            bounds
                .extend(cut(next[feature]..next[feature + 1], SEGMENT).map(|part| part.end as u32));
            let rows = first..bounds.len() - 1;
            runs.extend((!rows.is_empty()).then_some(Run { rows, target: feature }));
        }
        let entries = next[items.shape.width()];
        let mut words = vec![0; entries];
        for (item, feature) in hot() {
            words[next[feature]] = item as u32;
            next[feature] += 1;
        }
        let segments = bounds.len() - 1;
        words.extend(bounds);
        Self { words, entries, segments, runs }
    }
}

/// Bounds the coordinates of projected items without projecting them.
pub(super) struct ItemBounds {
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

    /// Under any G whose squares add up to that of `norm`.
    pub fn under_norm(&self, norm: f64) -> f64 {
        norm * self.columns.iter().map(|(_, largest)| largest * largest).sum::<f64>().sqrt()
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
