//! What the shaders are told of a model's shape; see lfr.wgsl.

use crate::backend::expansion::Offsets;
use crate::backend::gpu::kernels::{Kernel, LANES, Shader, kernel, step};
use crate::backend::gpu::pass::{Cost, Pass};
use crate::backend::gpu::plan::Capacity;
use crate::backend::tiles::{Inputs, TILE_ROWS};
use crate::problem::lfr::{DECISION_WIDTH, ROOT_EPSILON, RowPass};

step!(LfrStep {
    spans: u32,
    partial_quads: u32,
    dense: u32,
    columns: u32,
    stage_rows: u32,
    tile_quads: u32,
    weight_plane: u32,
    scratch_stride: u32,
    row_shift: u32,
    model_rows: u32,
    first_constant: u32,
    constants_len: u32,
    prototypes: u32,
    table_len: u32,
    per_feature: u32,
    mixed: u32,
    mixing: u32,
    rebuilding: u32,
    strata: u32,
    product_stride: u32,
});

/// One pass of one model.
#[derive(Clone, Copy)]
pub(super) struct PassShape<'a> {
    pub kind: RowPass,
    pub at: Offsets,
    pub is_euclidean: bool,
    pub inputs: &'a Inputs,
    pub capacity: Capacity,
}

/// Where things start among a row's quads.
#[derive(Clone, Copy)]
pub(super) struct RowLayout {
    pub values: usize,
    pub memberships: usize,
    pub len: usize,
}

impl PassShape<'_> {
    pub fn is_backward(self) -> bool {
        self.kind == RowPass::Backward
    }

    /// The quads of the prototypes.
    pub fn half(self) -> usize {
        self.at.half / 4
    }

    pub fn mixed_quads(self) -> usize {
        self.at.mixed.div_ceil(4)
    }

    /// The quads of a span's sums.
    pub fn partial(self) -> usize {
        self.at.sums_len(self.kind) / 4
    }

    /// The values stand where their sums do in a partial: last going forward, and before *mixed* going back.
    pub fn layout(self) -> RowLayout {
        let half = self.half();
        if !self.is_backward() {
            return RowLayout { values: half, memberships: 0, len: half + 1 };
        }
        let memberships = 1 + usize::from(self.at.rebuilds) * self.mixed_quads();
        let len = memberships + (2 + usize::from(self.is_euclidean)) * half;
        RowLayout { values: 0, memberships, len }
    }

    /// A row's arithmetic, and the bytes of its tile.
    pub fn row_cost(self) -> Cost {
        let Self { at, inputs, .. } = self;
        let read = inputs.planes() + inputs.columns.len();
        let per_prototype = match self.is_backward() {
            true => 4 * read + (3 + 3 * usize::from(at.rebuilds)) * at.mixed / 2 + 10,
            false => read + 5,
        };
        let bytes = (4 * inputs.tile_words()) as f64 / TILE_ROWS as f64;
        Cost { bytes, ..Cost::of(at.half, per_prototype, 0) }
    }

    /// The quads that a row adds to its categories' sums.
    pub fn binned(self) -> usize {
        usize::from(self.is_backward()) * self.inputs.columns.len() * 2 * self.half()
    }

    pub fn shader(self, kernel: Kernel) -> Shader {
        let RowLayout { values, memberships, .. } = self.layout();
        Shader::new(kernel)
            .with("VALUES", values)
            .with("MEMBERSHIPS", memberships)
            .with("HALF", self.half())
            .with("CODE_BYTES", self.inputs.code_bytes)
            .with("IS_EUCLIDEAN", self.is_euclidean)
            .with("ROOT_EPSILON", ROOT_EPSILON)
            .with("DECISION_WIDTH", DECISION_WIDTH)
    }

    pub fn step(self) -> LfrStep {
        let (Self { at, inputs, .. }, quads) = (self, |floats: usize| (floats / 4) as u32);
        LfrStep {
            partial_quads: self.partial() as u32,
            dense: inputs.dense as u32,
            columns: inputs.columns.len() as u32,
            tile_quads: quads(inputs.tile_words()),
            weight_plane: inputs.weight_plane as u32,
            constants_len: quads(at.constants_len),
            prototypes: at.prototypes as u32,
            table_len: quads(at.table_len),
            per_feature: quads(at.per_feature),
            mixed: at.mixed as u32,
            mixing: quads(at.mixing),
            rebuilding: quads(at.rebuilding),
            strata: quads(at.strata),
            product_stride: quads(at.product_stride),
            ..LfrStep::default()
        }
    }
}

step!(ClearStep { quads: u32, span: u32 });

/// Zeroes the first quads of the partials, where the categories' sums are about to be added.
pub(super) fn clear_partials(pass: &mut Pass, quads: usize) {
    let span = 16 * LANES;
    let step = ClearStep { quads: quads as u32, span: span as u32 };
    let grid = [quads.div_ceil(span), 1];
    pass.push(&Shader::new(kernel!("clear")), grid, step, Cost::of(quads, 0, 4));
}
