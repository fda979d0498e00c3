//! A narrow model's pass as one kernel, which keeps its rows and its sums on the chip.

use super::shape::{LfrStep, PassShape, clear_partials};
use crate::backend::gpu::kernels::{LANES, kernel};
use crate::backend::gpu::pass::{Cost, Pass};
use crate::backend::gpu::product::Wave;
use crate::backend::gpu::stage::{Needs, StagePlan};
use crate::problem::lfr::RowPass;

/// A model is wide with so many dense features, or with more prototypes. Its matrix products then
/// outweigh the rest, and its sums would not fit in the registers of one workgroup.
const WIDE: usize = 32;

/// `None` for a wide model. The other arguments are those of [`StagePlan::new`].
pub(super) fn plan(shape: PassShape<'_>, rows: usize, cuts: usize) -> Option<StagePlan> {
    let PassShape { at, inputs, .. } = shape;
    if inputs.dense >= WIDE || at.prototypes > WIDE {
        return None;
    }
    let (planes, columns) = (inputs.planes(), inputs.columns.len());
    let (half, mixed) = (shape.half(), shape.mixed_quads());
    let tasks = |rows: usize, width: usize| (rows / 4 * width).div_ceil(LANES);
    let turns = |rows: usize| {
        let shared = tasks(rows, 2 * half) * (planes + columns + 2) + planes + 6 * half;
        let mixing = tasks(rows, half) * (mixed + 1) + tasks(rows, mixed) * (half + 1);
        shared + mixing + shape.binned().div_ceil(LANES) * (rows / 4 + 1)
    };
    let (shader, blocks, bins) = if shape.is_backward() {
        let kernel =
            kernel!("backward" + "stage" + "tiles" + "lfr" + "fused" + "slopes" + "scatter");
        let squares = usize::from(shape.is_euclidean) * planes.div_ceil(4);
        let products = if at.rebuilds { mixed * half } else { half * (half + 1) / 2 };
        let blocks = (planes.div_ceil(4) * 2 + 1) * half + squares + products;
        let shader = (shape.shader(kernel).with("PLANE_QUADS", planes.div_ceil(4)))
            .with("REBUILDS", at.rebuilds)
            .with("MIXED_QUADS", mixed);
        (shader, blocks, (inputs.len() - planes) * 2 * half)
    } else {
        let kernel = kernel!("forward" + "stage" + "tiles" + "lfr" + "fused" + "tally");
        (shape.shader(kernel).with("COUNTS", shape.kind == RowPass::Count), half + 1, 0)
    };
    let needs = Needs {
        stage_row: shape.layout().len,
        blocks,
        bins,
        partial: shape.partial(),
        cost: shape.row_cost(),
        binned: shape.binned(),
        turns: &turns,
    };
    Some(StagePlan::new(shader, needs, rows, cuts, shape.capacity))
}

pub(super) fn record(pass: &mut Pass, plan: &StagePlan, wave: Wave<'_>, step: LfrStep) {
    if !plan.has_bins_on_chip {
        clear_partials(pass, wave.partials() * plan.partial);
    }
    let constants = Cost::of(wave.models, 0, 4 * step.constants_len as usize);
    let cost = plan.cost(wave.rows(), wave.partials()) + constants;
    let step = LfrStep { stage_rows: plan.stage_rows as u32, ..step };
    pass.push(&plan.shader, [wave.spans.len(), wave.models], step, cost);
}
