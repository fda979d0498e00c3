//! Cuts work to fit a device. Everything here is a pure function of shapes and limits.

use std::ops::Range;

use super::Gpu;
use super::kernels::{Kernel, Shader};
use super::pass::Cost;
use crate::problem::lfr::{DECISION_WIDTH, ROOT_EPSILON};

/// The invocations of a fused kernel.
pub(crate) const LANES: usize = 128;
/// The most blocks of 16 sums that an invocation keeps in registers.
const MOST_OWNED: usize = 6;
/// Loop turns that an invocation is given. Mesa's software adapter allows 65,535.
pub(crate) const MOST_TURNS: usize = 30_000;
/// Rows that one workgroup sums in f32.
const LONGEST_SPAN: usize = 16_384;
/// A piece is cut into so many spans: enough to fill a large card, and few enough to reduce at once.
const SPANS: Range<usize> = 256..1024;

/// The largest buffers to use, in 4-byte words. A single unit of work may exceed them, up to
/// the device's own limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Capacity {
    pub piece: usize,
    pub scratch: usize,
    pub partials: usize,
    /// A workgroup's memory, in quads.
    pub workspace: usize,
    /// The work of one submission, in [`Cost::slow_seconds`]. Windows resets a GPU that stays busy
    /// for two seconds, so none should come close.
    pub seconds: f64,
}

impl Gpu {
    pub(super) fn capacity(&self) -> Capacity {
        let limits = &self.context.limits;
        let binding =
            limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(1 << 31);
        let memory = self.memory.unwrap_or(u64::MAX);
        let words = |megabytes: u64, divisor: u64| {
            (binding.min(megabytes << 20).min(memory / divisor) / 16 * 4) as usize
        };
        Capacity {
            piece: words(512, 8),
            scratch: words(512, 4),
            partials: words(128, 8),
            // With more, a compute unit would hold too few workgroups to hide their barriers.
            workspace: limits.max_compute_workgroup_storage_size.min(32 << 10) as usize / 16,
            // A card is faster, and needs more rows at once to keep its compute units busy.
            seconds: if self.context.kind == wgpu::DeviceType::DiscreteGpu { 0.4 } else { 0.1 },
        }
    }
}

/// What a fused kernel needs for each row or comparison. Sizes are in quads.
pub(crate) struct Needs<'a> {
    pub kernel: Kernel,
    pub stage_row: usize,
    pub blocks: usize,
    /// Sums that are best kept in the workspace beside the stage.
    pub bins: usize,
    pub partial: usize,
    /// What a row costs if its stage, blocks and bins stay on the chip.
    pub cost: Cost,
    /// The quads that a row adds to bins.
    pub binned: usize,
    /// The kernel's own loop turns for a stage of so many rows.
    pub turns: &'a dyn Fn(usize) -> usize,
}

/// How one model's pass is cut. It does not depend on the batch, so neither do the sums.
#[derive(Clone, Debug)]
pub(crate) struct KernelPlan {
    pub shader: Shader,
    stage_is_global: bool,
    /// A multiple of 4.
    pub stage_rows: usize,
    /// Odd, so that neighbouring rows start in different banks.
    pub stage_stride: usize,
    pub blocks: usize,
    /// Where the bins start in the workspace, if they fit.
    pub bins: Option<usize>,
    pub partial: usize,
    /// The rows of a full span: a multiple of `stage_rows`.
    pub span: usize,
    /// The spans and the rows, of all models together, that a dispatch has room and time for.
    pub most_spans: usize,
    pub most_rows: usize,
    /// What a row costs, with whatever has left the chip.
    row_cost: Cost,
}

impl KernelPlan {
    /// `rows` are those of the largest piece, which strata cut in `cuts` places.
    pub fn new(needs: Needs<'_>, rows: usize, cuts: usize, capacity: Capacity) -> Self {
        let Needs { kernel, blocks, partial, .. } = needs;
        let stage_stride = needs.stage_row | 1;
        // The other kernels' stages are half as wide, and leave room for twice the workgroups.
        let is_lean = matches!(kernel.name, "forward" | "count");
        let workspace = if is_lean { capacity.workspace * 5 / 8 } else { capacity.workspace };
        let workspace = workspace.max(4 * LANES);
        let fitting = |quads: usize| (quads / stage_stride).min(LANES) / 4 * 4;
        let beside_bins = fitting(workspace.saturating_sub(needs.bins));
        let stage_is_global = fitting(workspace) < 8;
        let (mut stage_rows, bins) = if stage_is_global {
            let in_scratch = fitting(capacity.scratch / 4 / SPANS.start).max(4);
            (in_scratch, (needs.bins <= workspace).then_some(0))
        } else if beside_bins >= 32 || needs.bins == 0 {
            (beside_bins, Some(workspace - needs.bins))
        } else {
            (fitting(workspace), None)
        };
        let turns = |rows: usize| (needs.turns)(rows) + blocks.div_ceil(LANES) * (rows + 2) + 8;
        while stage_rows > 4 && turns(stage_rows) > MOST_TURNS {
            stage_rows -= 4;
        }
        let owned = blocks.div_ceil(LANES);
        let owned = if owned <= MOST_OWNED && !stage_is_global { owned } else { 0 };

        // Each phase reads the stage or writes it, and an addition does both.
        let off_chip = usize::from(stage_is_global) * 6 * needs.stage_row
            + usize::from(bins.is_none()) * 2 * needs.binned
            + usize::from(owned == 0) * (8 * blocks).min(2 * partial).div_ceil(stage_rows);
        let row_cost = needs.cost + Cost::of(1, 0, 4 * off_chip);
        let stages = capacity.scratch / (4 * stage_rows * stage_stride);
        let roomy =
            (capacity.partials / (4 * partial)).min(if stage_is_global { stages } else { !0 });
        // Writing and reading the partials should move less than reading the rows once.
        let frugal = (0.4 * needs.cost.bytes * rows as f64 / (16 * partial) as f64) as usize;
        let wanted = frugal.saturating_sub(cuts).clamp(SPANS.start, SPANS.end);
        let wanted = wanted.min(roomy.saturating_sub(cuts).max(roomy / 2)).max(1);
        let longest = (MOST_TURNS / turns(stage_rows)).clamp(1, LONGEST_SPAN / stage_rows);
        let span = rows.div_ceil(wanted * stage_rows).clamp(1, longest) * stage_rows;
        Self {
            shader: Shader::new(kernel)
                .lanes(LANES)
                .with("WORKSPACE", workspace)
                .with("OWNED", owned)
                .with("STAGE_IS_GLOBAL", stage_is_global)
                .with("ROOT_EPSILON", ROOT_EPSILON)
                .with("DECISION_WIDTH", DECISION_WIDTH),
            stage_is_global,
            stage_rows,
            stage_stride,
            blocks,
            bins,
            partial,
            span,
            most_spans: roomy.max(1),
            most_rows: ((capacity.seconds / row_cost.slow_seconds()) as usize).max(span),
            row_cost,
        }
    }

    /// The cost of so many rows in so many spans.
    pub fn cost(&self, rows: usize, spans: usize) -> Cost {
        self.row_cost * rows as f64 + Cost::of(spans, 0, 4 * self.partial)
    }

    /// The words of scratch that so many spans' stages take.
    pub fn scratch(&self, spans: usize) -> usize {
        usize::from(self.stage_is_global) * spans * 4 * self.stage_rows * self.stage_stride
    }
}

/// `range` in consecutive parts of at most `length`.
pub(crate) fn cut(range: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(length).map(move |start| start..end.min(start + length))
}

/// The bytes of `words` in pieces of at most `length` words.
pub(crate) fn pieces(words: &[f32], length: usize) -> Vec<&[u8]> {
    words.chunks(length).map(bytemuck::cast_slice).collect()
}
