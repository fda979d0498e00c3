//! Shapes the tiled product of product.wgsl, and records it over spans of rows.

use std::ops::Range;

use super::kernels::{Kernel, Shader, kernel, step};
use super::pass::{Cost, Pass};
use super::plan::{Capacity, Span, SpanLimits};
use crate::backend::tiles::Inputs;

/// The depths of a slice. A panel's sides and a span's rows are multiples of it too.
pub(super) const SLICE: usize = 16;
/// Rows whose products one invocation adds up in f32, one after another.
pub(super) const LONGEST_SPAN: usize = 2048;
/// So many spans fill a large card.
const SPANS: usize = 512;

/// The sums that one workgroup makes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Panel {
    pub rows: usize,
    pub columns: usize,
    /// How many panels cover the product.
    pub down: usize,
    pub across: usize,
}

impl Panel {
    /// The longest side. Two of 128 take 256 invocations and 16 KiB, which every card offers.
    pub fn side(capacity: Capacity) -> usize {
        if capacity.workspace >= 1024 { 128 } else { 64 }
    }

    /// The panel that covers a product of this shape with the least to spare.
    pub fn covering(rows: usize, columns: usize, capacity: Capacity) -> Self {
        let [(rows, down), (columns, across)] = [rows, columns].map(|length| {
            let count = length.div_ceil(Self::side(capacity));
            (length.div_ceil(count).next_multiple_of(SLICE), count)
        });
        Self { rows, columns, down, across }
    }

    pub fn shader(self, kernel: Kernel) -> Shader {
        // It takes more invocations to fetch a slice than to multiply it, unless both sides are 128.
        let lanes = (self.rows + self.columns).next_multiple_of(32);
        Shader::new(kernel).lanes(lanes).with("ROWS", self.rows).with("COLUMNS", self.columns)
    }
}

/// What a row asks of a series of products.
pub(super) struct RowNeeds<'a> {
    /// Of all the dispatches together.
    pub cost: Cost,
    /// The quads of scratch that the row has while its span is worked on.
    pub scratch: usize,
    /// The quads of a span's partial.
    pub partial: usize,
    /// The most loop turns that a span of so many rows takes.
    pub turns: &'a dyn Fn(usize) -> usize,
}

impl RowNeeds<'_> {
    /// For pieces of at most so many rows.
    pub fn limits(&self, rows: usize, capacity: Capacity) -> SpanLimits {
        let in_time = (capacity.seconds / self.cost.slow_seconds()) as usize;
        let most_rows = in_time.min(capacity.scratch / (4 * self.scratch).max(1));
        let most_rows = (most_rows / SLICE).max(1) * SLICE;
        // A span's partial should be a small part of what its rows move.
        let frugal = (8.0 * 16.0 * self.partial as f64 / self.cost.bytes) as usize;
        let wanted = rows.div_ceil(SPANS).max(frugal).next_multiple_of(Panel::side(capacity));
        let mut span = wanted.min(LONGEST_SPAN).min(most_rows);
        while span > SLICE && (self.turns)(span) > capacity.turns {
            span = (span / 2).next_multiple_of(SLICE);
        }
        SpanLimits {
            span,
            most_spans: (capacity.partials / (4 * self.partial).max(1)).max(1),
            most_rows,
        }
    }
}

/// The loop turns that [`Products::multiply`] takes for a span.
pub(super) fn multiply_turns(
    span: usize,
    depth: usize,
    inputs: &Inputs,
    capacity: Capacity,
) -> usize {
    span.div_ceil(Panel::side(capacity)) * (depth / SLICE + 4 * inputs.columns.len() + 8)
}

step!(ProductStep {
    spans: u32,
    tile_quads: u32,
    weight_plane: u32,
    scratch_stride: u32,
    row_shift: u32,
    model_rows: u32,
    panels: u32,
    panels_across: u32,
    left: u32,
    left_end: u32,
    right: u32,
    quads: u32,
    out: u32,
    stride: u32,
    columns: u32,
    next: u32,
    next_set: u32,
});

/// Some spans of the current piece, for some models side by side.
#[derive(Clone, Copy)]
pub(super) struct Wave<'a> {
    pub spans: &'a [Span],
    /// Where the spans are among the constants.
    pub table: u32,
    pub models: usize,
}

impl Wave<'_> {
    /// The rows of scratch that each model needs, with the padding between strata.
    pub fn extent(self) -> usize {
        let end = self.spans.last().map_or(0, |span| span.rows.end);
        (end - self.spans[0].rows.start).next_multiple_of(SLICE)
    }

    /// Of all the models together.
    pub fn rows(self) -> usize {
        self.models * self.spans.iter().map(|span| span.rows.len()).sum::<usize>()
    }

    pub fn partials(self) -> usize {
        self.models * self.spans.len()
    }
}

/// Where rows are in scratch; see scratch.wgsl.
#[derive(Clone, Copy)]
pub(super) struct ScratchRows {
    pub stride: usize,
    pub is_row_major: bool,
    /// What to add to a row of the piece, modulo 2³².
    pub shift: u32,
}

/// Some floats of each row.
#[derive(Clone)]
pub(super) enum Left {
    Planes(Range<usize>),
    Scratch(Range<usize>),
}

/// Some quads of each row.
#[derive(Clone)]
pub(super) enum Right {
    Scratch(Range<usize>),
    /// The squares of the dense features.
    Squares,
}

/// A factor among the constants, or a product in a partial. Its places are in quads.
#[derive(Clone, Copy, Default)]
pub(super) struct Matrix {
    pub first: usize,
    pub stride: usize,
    /// How far apart its copies are: for the next model, or in a partial for the next span.
    pub next: usize,
    /// And for the next set of alphas.
    pub next_set: usize,
    /// For a factor that an earlier dispatch made.
    pub is_in_scratch: bool,
}

/// The products over a wave's rows.
pub(super) struct Products<'a> {
    pub inputs: &'a Inputs,
    pub wave: Wave<'a>,
    pub scratch: ScratchRows,
    pub capacity: Capacity,
}

impl Products<'_> {
    /// Multiplies each row by `matrix`, into the quads `out` of its scratch or onto them.
    pub fn multiply(
        &self,
        pass: &mut Pass,
        left: Left,
        matrix: Matrix,
        out: Range<usize>,
        adds: bool,
    ) {
        let (Left::Planes(depths) | Left::Scratch(depths)) = &left;
        let (depth, width) = (depths.len(), 4 * out.len());
        let panel = Panel::covering(Panel::side(self.capacity), width, self.capacity);
        let kernel = kernel!("product_rows" + "product" + "tiles" + "scratch" + "factors");
        let step = ProductStep {
            right: matrix.first as u32,
            quads: out.len() as u32,
            out: out.start as u32,
            ..self.step(panel, &left, matrix)
        };
        let (looked_up, read) = match left {
            Left::Planes(_) => (self.inputs.columns.len(), self.inputs.tile_words().div_ceil(64)),
            Left::Scratch(_) => (0, depth),
        };
        let words = read + (1 + usize::from(adds)) * width;
        let cost = Cost::of(self.wave.rows(), (depth + looked_up) * width, words)
            + Cost::of(self.wave.models, 0, depth * width);
        let shader = self.shader(panel, kernel, &left).with("ADDS", adds);
        pass.push(
            &shader.with("MATRIX_IS_IN_SCRATCH", matrix.is_in_scratch),
            self.grid(panel),
            step,
            cost,
        );
    }

    /// Sums `left` × `right` over each span's rows, into `out` in its partial.
    pub fn sum(&self, pass: &mut Pass, left: Left, right: Right, out: Matrix, is_weighted: bool) {
        let (Left::Planes(floats) | Left::Scratch(floats)) = &left;
        let quads = match &right {
            Right::Scratch(quads) => quads.clone(),
            Right::Squares => 0..self.inputs.dense.div_ceil(4),
        };
        let (height, width) = (floats.len(), 4 * quads.len());
        let panel = Panel::covering(floats.start % 4 + height, width, self.capacity);
        let kernel = kernel!("product_moments" + "product" + "tiles" + "scratch" + "factors");
        let shader = (self.shader(panel, kernel, &left).with("IS_WEIGHTED", is_weighted))
            .with("RIGHT_IS_SQUARES", matches!(right, Right::Squares));
        let step = ProductStep {
            right: quads.start as u32,
            quads: quads.len() as u32,
            out: out.first as u32,
            ..self.step(panel, &left, out)
        };
        let cost = Cost::of(self.wave.rows(), height * width, height + width)
            + Cost::of(self.wave.partials(), 0, height * width);
        pass.push(&shader, self.grid(panel), step, cost);
    }

    fn shader(&self, panel: Panel, kernel: Kernel, left: &Left) -> Shader {
        (panel.shader(kernel).with("CODE_BYTES", self.inputs.code_bytes))
            .with("IS_ROW_MAJOR", self.scratch.is_row_major)
            .with("LEFT_IS_PLANES", matches!(left, Left::Planes(_)))
    }

    fn grid(&self, panel: Panel) -> [usize; 2] {
        [self.wave.spans.len() * panel.down * panel.across, self.wave.models]
    }

    fn step(&self, panel: Panel, left: &Left, matrix: Matrix) -> ProductStep {
        let (Left::Planes(floats) | Left::Scratch(floats)) = left;
        ProductStep {
            spans: self.wave.table,
            tile_quads: (self.inputs.tile_words() / 4) as u32,
            weight_plane: self.inputs.weight_plane as u32,
            scratch_stride: self.scratch.stride as u32,
            row_shift: self.scratch.shift,
            model_rows: self.wave.extent() as u32,
            panels: (panel.down * panel.across) as u32,
            panels_across: panel.across as u32,
            left: floats.start as u32,
            left_end: floats.end as u32,
            stride: matrix.stride as u32,
            columns: self.inputs.columns.len() as u32,
            next: matrix.next as u32,
            next_set: matrix.next_set as u32,
            ..ProductStep::default()
        }
    }
}
