//! Dense matrices within one pass, and their products; see dense.wgsl.

use ndarray::ArrayView2;

use super::kernels::{kernel, step};
use super::pass::{Cost, Pass, Run};
use super::plan::{Capacity, cut};
use super::product::{Panel, SLICE};

step!(DenseStep {
    left: u32,
    left_stride: u32,
    right: u32,
    right_stride: u32,
    out: u32,
    rows: u32,
    columns: u32,
    depth: u32,
    part: u32,
    first_panel: u32,
    panels_across: u32,
});

const IN_CONSTANTS: usize = 1 << 31;
/// A long sum is cut into parts of at least so many terms, so that a small product still fills a card.
const SHORTEST_PART: usize = 512;

#[derive(Clone, Copy)]
pub(super) struct Dense {
    /// In quads.
    pub first: usize,
    pub rows: usize,
    pub width: usize,
}

impl Dense {
    pub fn upload(pass: &mut Pass, matrix: ArrayView2<'_, f32>) -> Self {
        let (first, (rows, width)) = (IN_CONSTANTS + pass.constants.len() / 4, matrix.dim());
        for row in matrix.to_slice().expect("it is row by row").chunks_exact(width) {
            pass.constants.extend_from_slice(bytemuck::cast_slice(row));
            pass.constants.resize(pass.constants.len().next_multiple_of(4), 0);
        }
        Self { first, rows, width }
    }

    /// Room in scratch.
    pub fn reserve(pass: &mut Pass, rows: usize, width: usize) -> Self {
        let own = Self { first: pass.scratch / 4, rows, width };
        pass.scratch += 4 * own.quads();
        own
    }

    pub fn stride(self) -> usize {
        self.width.div_ceil(4)
    }

    fn quads(self) -> usize {
        self.rows * self.stride()
    }

    pub fn part(self, rows: std::ops::Range<usize>) -> Self {
        Self { first: self.first + rows.start * self.stride(), rows: rows.len(), ..self }
    }
}

/// Two factors, and for each whether its rows are the terms of the sums.
#[derive(Clone, Copy)]
pub(super) struct DenseProduct([(Dense, bool); 2]);

impl DenseProduct {
    /// `left` × `right`.
    pub fn of(left: Dense, right: Dense) -> Self {
        Self([(left, false), (right, true)])
    }

    /// The transpose of `left` × `right`.
    pub fn moments(left: Dense, right: Dense) -> Self {
        Self([(left, true), (right, true)])
    }

    /// `left` × the transpose of `right`.
    pub fn dots(left: Dense, right: Dense) -> Self {
        Self([(left, false), (right, false)])
    }

    /// The rows, the columns and the depth.
    fn shape(self) -> [usize; 3] {
        let side = |(own, is_by_depth): (Dense, bool)| {
            if is_by_depth { [own.width, own.rows] } else { [own.rows, own.width] }
        };
        let [[rows, depth], [columns, _]] = self.0.map(side);
        [rows, columns, depth]
    }

    /// The terms of a part, if all the parts' products may take so many floats.
    fn part_within(self, floats: usize) -> usize {
        let [rows, columns, depth] = self.shape();
        let most = (floats / (rows * columns.next_multiple_of(4))).max(1);
        depth.div_ceil(most).max(SHORTEST_PART).next_multiple_of(SLICE)
    }

    /// Into scratch, from the quad `out` on.
    pub fn write(self, pass: &mut Pass, out: usize, capacity: Capacity) {
        self.record(pass, out, self.shape()[2].next_multiple_of(SLICE), false, capacity);
    }

    /// Into new room in scratch.
    pub fn make(self, pass: &mut Pass, capacity: Capacity) -> Dense {
        let out = Dense::reserve(pass, self.shape()[0], self.shape()[1]);
        self.write(pass, out.first, capacity);
        out
    }

    /// The same as a sum of parts: the first, and how many there are.
    pub fn make_parts(self, pass: &mut Pass, capacity: Capacity) -> (Dense, usize) {
        let ([rows, columns, depth], part) =
            (self.shape(), self.part_within(capacity.scratch / 16));
        let all = Dense::reserve(pass, depth.div_ceil(part) * rows, columns);
        self.record(pass, all.first, part, false, capacity);
        (all.part(0..rows), depth.div_ceil(part))
    }

    /// Adds it to the totals from `first` on, in rows of whole quads.
    pub fn add_to_totals(self, pass: &mut Pass, first: usize, capacity: Capacity) {
        let ([rows, columns, depth], part) = (self.shape(), self.part_within(capacity.partials));
        self.record(pass, 0, part, true, capacity);
        let (runs, quads) =
            ([Run { rows: 0..depth.div_ceil(part), target: 0 }], rows * columns.div_ceil(4));
        pass.reduce(&runs, quads, 1, first..first + 4 * quads);
    }

    fn record(
        self,
        pass: &mut Pass,
        out: usize,
        part: usize,
        is_partial: bool,
        capacity: Capacity,
    ) {
        let ([(left, left_is_by_depth), (right, right_is_by_depth)], [rows, columns, depth]) =
            (self.0, self.shape());
        // One shape of panel serves every product, so that a job compiles it once.
        let whole = |length: usize| length.next_multiple_of(Panel::side(capacity));
        let panel = Panel::covering(whole(rows), whole(columns), capacity);
        let shader = (panel.shader(kernel!("dense_product" + "product" + "dense")))
            .with("LEFT_IS_BY_DEPTH", left_is_by_depth)
            .with("RIGHT_IS_BY_DEPTH", right_is_by_depth)
            .with("IS_PARTIAL", is_partial);
        let step = DenseStep {
            left: left.first as u32,
            left_stride: left.stride() as u32,
            right: right.first as u32,
            right_stride: right.stride() as u32,
            out: out as u32,
            rows: rows as u32,
            columns: columns as u32,
            depth: depth as u32,
            part: part as u32,
            first_panel: 0,
            panels_across: panel.across as u32,
        };
        // What a row of panels costs.
        let parts = depth.div_ceil(part);
        let cost = Cost::of(panel.rows, columns * depth, depth + parts * columns)
            + Cost::of(columns, 0, depth);
        for panels in cut(0..panel.down, ((capacity.seconds / cost.slow_seconds()) as usize).max(1))
        {
            let step = DenseStep { first_panel: panels.start as u32, ..step };
            pass.push(
                &shader,
                [panels.len() * panel.across, parts],
                step,
                cost * panels.len() as f64,
            );
        }
    }
}
