//! Cuts work to fit a device. Everything here is a pure function of shapes and limits.

use std::ops::Range;

use super::pass::Cost;
use crate::backend::expansion::{Offsets, ROW_PLANES};
use crate::backend::tiles::{BLOCK_TILES, Inputs, TILE_ROWS};

pub(crate) const BLOCK_ROWS: usize = BLOCK_TILES * TILE_ROWS;

/// The largest buffers to use, in 4-byte words. A single unit of work may exceed them, up to
/// the device's own limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Room {
    pub piece: usize,
    pub scratch: usize,
    pub partials: usize,
    /// The work of one submission, in [`Cost::slow_seconds`]. Windows resets a GPU that stays busy
    /// for two seconds, so none should come close.
    pub seconds: f64,
}

impl Room {
    pub fn new(limits: &wgpu::Limits, is_discrete: bool, memory: Option<u64>) -> Self {
        let binding =
            limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(1 << 31);
        let words = |megabytes: u64, share: u64| {
            (binding.min(megabytes << 20).min(memory.unwrap_or(u64::MAX) / share) / 16 * 4) as usize
        };
        // A card is faster, and needs more rows at once to keep its compute units busy.
        let seconds = if is_discrete { 0.4 } else { 0.1 };
        Self { piece: words(256, 8), scratch: words(512, 4), partials: words(128, 8), seconds }
    }
}

/// How one model's passes are cut. It does not depend on the batch, so neither do the sums.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LfrPlan {
    /// Scratch planes per model.
    pub planes: usize,
    /// Blocks that go through the kernels together.
    pub chunk_blocks: usize,
    /// Blocks that one workgroup sums.
    pub span_blocks: usize,
    /// One span's moments: a table, then the products with the memberships.
    pub partial_len: usize,
    /// Models that share a dispatch.
    pub wave: usize,
}

impl LfrPlan {
    /// `blocks` is the longest run of one group's blocks in one piece.
    pub fn new(inputs: &Inputs, at: Offsets, euclidean: bool, blocks: usize, room: Room) -> Self {
        let planes = ROW_PLANES + at.stride + if euclidean { at.half } else { 0 };
        let partial_len = at.table_len + at.moments_len - at.gram;
        let per_row = (inputs.planes() + inputs.columns.len() + at.half) * at.stride;
        let block_seconds = Cost::of(BLOCK_ROWS, per_row, 2 * planes).slow_seconds();
        let timely = ((room.seconds / block_seconds) as usize).max(1);
        let fitting = (room.scratch / (planes * BLOCK_ROWS)).min(room.partials / at.group_len());
        let mut chunk_blocks = blocks.min(fitting).min(timely).clamp(1, 8192);
        // Many short spans fill the chip; a long one bounds the size of the partials.
        let most_spans = (room.partials / partial_len).clamp(1, 1024);
        let span_blocks = chunk_blocks.div_ceil(most_spans).min(16);
        chunk_blocks = chunk_blocks.min(most_spans * span_blocks);
        let partials =
            (chunk_blocks.div_ceil(span_blocks) * partial_len).max(chunk_blocks * at.group_len());
        let wave = (fitting.min(timely) / chunk_blocks).min(room.partials / partials).max(1);
        Self { planes, chunk_blocks, span_blocks, partial_len, wave }
    }
}

/// The table that `fixed` holds for LFR: each column's first input, then the windows of `scatter`
/// as (first input, inputs, first column, columns).
pub(crate) fn category_table(inputs: &Inputs, window: usize) -> Vec<[u32; 4]> {
    const WALKERS: usize = 8;
    let mut windows: Vec<[usize; 4]> = Vec::new();
    for (index, column) in inputs.columns.iter().enumerate() {
        match windows.last_mut() {
            Some(last) if last[3] < WALKERS && last[1] + column.len() <= window => {
                last[1] += column.len();
                last[3] += 1;
            }
            _ => windows.extend(cut(column.clone(), window).map(|w| [w.start, w.len(), index, 1])),
        }
    }
    let starts = inputs.columns.iter().map(|column| [column.start, 0, 0, 0]);
    starts.chain(windows).map(|entry| entry.map(|value| value as u32)).collect()
}

/// `range` in consecutive parts of at most `length`.
pub(crate) fn cut(range: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(length).map(move |start| start..end.min(start + length))
}
