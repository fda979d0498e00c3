//! A wide model's pass as a series of tiled products, with its rows in scratch between them.

use super::shape::{LfrStep, PassShape, RowLayout, clear_partials};
use crate::backend::gpu::kernels::{LANES, kernel};
use crate::backend::gpu::pass::{Cost, Pass};
use crate::backend::gpu::plan::SpanLimits;
use crate::backend::gpu::product::{
    Left, Matrix, Products, Right, RowNeeds, ScratchRows, Wave, multiply_turns,
};
use crate::problem::lfr::RowPass;

/// In the order of each_row.wgsl.
#[derive(Clone, Copy)]
enum Phase {
    TallySoft,
    TallyHard,
    ToMemberships,
    ToSlopes,
    Scatter,
}

/// For pieces of at most so many rows.
pub(super) fn limits(shape: PassShape<'_>, rows: usize) -> SpanLimits {
    let PassShape { at, inputs, capacity, .. } = shape;
    let norm = usize::from(shape.is_euclidean) * inputs.dense;
    let turns = |span: usize| {
        let of_rows = span.div_ceil(LANES) * (4 * shape.half() + norm + 8);
        let of_scatter = shape.binned().div_ceil(LANES) * (span / 4 + 1);
        let depth = inputs.dense.max(at.half);
        multiply_turns(span, depth, inputs, capacity).max(of_rows).max(of_scatter)
    };
    let scratch = shape.layout().len;
    // The series reads or writes a row's scratch about six times.
    let cost = shape.row_cost() + Cost::of(1, 0, 4 * (6 * scratch + 3 * shape.binned()));
    RowNeeds { cost, scratch, partial: shape.partial(), turns: &turns }.limits(rows, capacity)
}

pub(super) fn record(pass: &mut Pass, shape: PassShape<'_>, wave: Wave<'_>, step: LfrStep) {
    let (PassShape { inputs, capacity, .. }, stride) = (shape, shape.layout().len);
    let shift = (wave.spans[0].rows.start as u32).wrapping_neg();
    pass.scratch = pass.scratch.max(4 * stride * wave.extent() * wave.models);
    let scratch = ScratchRows { stride, is_row_major: false, shift };
    let model_rows = wave.extent() as u32;
    let step = LfrStep { scratch_stride: stride as u32, row_shift: shift, model_rows, ..step };
    let series = Series { shape, products: Products { inputs, wave, scratch, capacity }, step };
    match shape.kind {
        RowPass::Forward => series.forward(pass, Phase::TallySoft),
        RowPass::Count => series.forward(pass, Phase::TallyHard),
        RowPass::Backward => series.backward(pass),
    }
}

struct Series<'a> {
    shape: PassShape<'a>,
    products: Products<'a>,
    step: LfrStep,
}

impl Series<'_> {
    fn forward(&self, pass: &mut Pass, tally: Phase) {
        let (half, RowLayout { values, len, .. }) = (self.shape.half(), self.shape.layout());
        self.project(pass, half);
        self.each_row(pass, tally, 2 * len);
        let scale = Left::Scratch(4 * values + 3..4 * values + 4);
        self.products.sum(pass, scale, Right::Scratch(0..len), self.in_partial(0, 0), false);
    }

    fn backward(&self, pass: &mut Pass) {
        let Self { shape: shape @ PassShape { at, inputs, .. }, ref products, .. } = *self;
        let (half, RowLayout { memberships, len, .. }) = (shape.half(), shape.layout());
        let slopes = memberships + half..memberships + 2 * half;
        self.project(pass, 2 * half);
        self.each_row(pass, Phase::ToMemberships, len);
        if at.rebuilds {
            let left = Left::Scratch(4 * memberships..4 * memberships + at.prototypes);
            let matrix = self.in_constants(at.rebuilding, shape.mixed_quads());
            products.multiply(pass, left, matrix, 1..memberships, false);
        }
        let (mixed, mixing) = (Left::Scratch(4..4 + at.mixed), self.in_constants(at.mixing, half));
        products.multiply(pass, mixed, mixing, slopes.clone(), true);
        self.each_row(pass, Phase::ToSlopes, len + half);

        if !inputs.columns.is_empty() {
            clear_partials(pass, products.wave.partials() * shape.partial());
            self.each_row(pass, Phase::Scatter, 2 * half + 2 * shape.binned());
        }
        let (planes, both) = (Left::Planes(0..inputs.planes()), memberships..slopes.end);
        products.sum(pass, planes, Right::Scratch(both), self.in_partial(0, 2 * half), true);
        // The gradient by the score is the last of the values, and *mixed* follows it.
        let (left, right) =
            (Left::Scratch(3..4 + at.mixed), Right::Scratch(memberships..slopes.start));
        products.sum(pass, left, right, self.in_partial(at.table_len, at.product_stride / 4), true);
        if shape.is_euclidean && inputs.dense > 0 {
            let out = self.in_partial(at.per_feature, 0);
            products.sum(pass, Left::Scratch(0..1), Right::Squares, out, true);
        }
    }

    /// Multiplies the rows by the first quads of the table: the logits, and then −2x·v.
    fn project(&self, pass: &mut Pass, quads: usize) {
        let PassShape { at, inputs, .. } = self.shape;
        let table = Matrix { next_set: at.table_len / 4, ..self.in_constants(0, at.stride / 4) };
        let first = self.shape.layout().memberships;
        self.products.multiply(
            pass,
            Left::Planes(0..inputs.dense),
            table,
            first..first + quads,
            false,
        );
    }

    /// `moved` is the quads that a row reads and writes.
    fn each_row(&self, pass: &mut Pass, phase: Phase, moved: usize) {
        let kernel =
            kernel!("each_row" + "tiles" + "scratch" + "lfr" + "tally" + "slopes" + "scatter");
        let shader = self.shape.shader(kernel).with("IS_ROW_MAJOR", false);
        let wave = self.products.wave;
        let cost = Cost::of(wave.rows(), 5 * self.shape.at.half, 4 * moved);
        pass.push(
            &shader.with("PHASE", phase as usize),
            [wave.spans.len(), wave.models],
            self.step,
            cost,
        );
    }

    /// `first` is in floats, as in `Offsets`.
    fn in_constants(&self, first: usize, stride: usize) -> Matrix {
        let first = self.step.first_constant as usize + first / 4;
        Matrix { first, stride, next: self.shape.at.constants_len / 4, ..Matrix::default() }
    }

    fn in_partial(&self, first: usize, stride: usize) -> Matrix {
        Matrix { first: first / 4, stride, next: self.shape.partial(), ..Matrix::default() }
    }
}
