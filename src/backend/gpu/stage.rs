//! Sizes a fused kernel's stage and spans, and sets the constants of stage.wgsl.

use std::ops::Range;

use super::kernels::{LANES, Shader};
use super::pass::Cost;
use super::plan::{Capacity, SpanLimits};

/// Rows that one workgroup sums in f32.
const LONGEST_SPAN: usize = 16_384;
/// A piece is cut into so many spans: enough to fill a large card, and few enough to reduce at once.
const SPANS: Range<usize> = 256..1024;
/// Workgroup memory is declared in so many quads, so that similar shapes share a shader.
const GRAIN: usize = 64;

/// What a fused kernel needs for each row or comparison. Sizes are in quads.
pub(crate) struct Needs<'a> {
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

#[derive(Clone, Debug)]
pub(crate) struct StagePlan {
    pub shader: Shader,
    /// A multiple of 4, which divides a full span.
    pub stage_rows: usize,
    pub has_bins_on_chip: bool,
    pub partial: usize,
    pub limits: SpanLimits,
    /// What a row costs, with whatever has left the chip.
    row_cost: Cost,
}

/// How many rows of so many quads a stage holds in `room` quads.
pub(crate) fn stage_rows(stage_row: usize, room: usize) -> usize {
    (room / GRAIN * GRAIN / stride(stage_row)).min(LANES) / 4 * 4
}

/// Odd, so that neighbouring rows start in different banks.
fn stride(stage_row: usize) -> usize {
    stage_row | 1
}

impl StagePlan {
    /// `rows` are those of the largest piece, which strata cut in `cuts` places.
    pub fn new(
        shader: Shader,
        needs: Needs<'_>,
        rows: usize,
        cuts: usize,
        capacity: Capacity,
    ) -> Self {
        let Needs { stage_row, blocks, partial, .. } = needs;
        let beside = |bins: usize| stage_rows(stage_row, capacity.workspace.saturating_sub(bins));
        let bins = Some(needs.bins.next_multiple_of(GRAIN));
        let bins = bins.filter(|&bins| bins == 0 || beside(bins) >= LANES / 4);
        let (has_bins_on_chip, bins) = (bins.is_some(), bins.unwrap_or(0));
        let turns = |rows: usize| (needs.turns)(rows) + blocks.div_ceil(LANES) * (rows + 2) + 8;
        let mut stage_rows = beside(bins);
        while stage_rows > 4 && turns(stage_rows) > capacity.turns {
            stage_rows -= 4;
        }
        // The sharers of a block pool their sums there at the end.
        let workspace = (stage_rows * stride(stage_row) + bins).next_multiple_of(GRAIN).max(LANES);

        // An addition reads and writes.
        let off_chip = usize::from(!has_bins_on_chip) * 2 * needs.binned
            + usize::from(blocks > LANES) * (8 * blocks).min(2 * partial).div_ceil(stage_rows);
        let row_cost = needs.cost + Cost::of(1, 0, 4 * off_chip);
        let roomy = capacity.partials / (4 * partial);
        // Writing and reading the partials should move less than reading the rows once.
        let frugal = (0.4 * needs.cost.bytes * rows as f64 / (16 * partial) as f64) as usize;
        let wanted = frugal.saturating_sub(cuts).clamp(SPANS.start, SPANS.end);
        let wanted = wanted.min(roomy.saturating_sub(cuts).max(roomy / 2)).max(1);
        let longest = (capacity.turns / turns(stage_rows)).clamp(1, LONGEST_SPAN / stage_rows);
        let span = rows.div_ceil(wanted * stage_rows).clamp(1, longest) * stage_rows;
        let most_rows = ((capacity.seconds / row_cost.slow_seconds()) as usize).max(span);
        Self {
            shader: (shader.with("WORKSPACE", workspace).with("STAGE_STRIDE", stride(stage_row)))
                .with("BLOCKS", blocks)
                .with("BINS", bins),
            stage_rows,
            has_bins_on_chip,
            partial,
            limits: SpanLimits { span, most_spans: roomy.max(1), most_rows },
            row_cost,
        }
    }

    /// The cost of so many rows in so many spans.
    pub fn cost(&self, rows: usize, spans: usize) -> Cost {
        self.row_cost * rows as f64 + Cost::of(spans, 0, 4 * self.partial)
    }
}
