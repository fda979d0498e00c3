//! Cuts work to fit a device. Everything here is a pure function of shapes and limits.

use std::ops::Range;

use super::Gpu;

/// Loop turns that an invocation is given on a software adapter. Mesa's allows 65,535.
pub(crate) const MOST_TURNS: usize = 30_000;

/// The pieces of a job that has all its data among the constants.
pub(super) const NO_DATA: &[&[u8]] = &[&[]];

/// The largest buffers to use, in 4-byte words. A single unit of work may exceed them, up to
/// the device's own limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Capacity {
    pub piece: usize,
    pub scratch: usize,
    pub partials: usize,
    /// A workgroup's memory, in quads.
    pub workspace: usize,
    /// The loop turns of one invocation.
    pub turns: usize,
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
            turns: if self.context.kind == wgpu::DeviceType::Cpu { MOST_TURNS } else { usize::MAX },
            // A card is faster, and needs more rows at once to keep its compute units busy.
            seconds: if self.context.kind == wgpu::DeviceType::DiscreteGpu { 0.4 } else { 0.1 },
        }
    }
}

/// Rows of one stratum, within a piece.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub stratum: usize,
    pub rows: Range<usize>,
}

/// How rows are dealt to workgroups. It does not depend on the batch, so neither do the sums.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SpanLimits {
    /// The rows of a full span.
    pub span: usize,
    /// The spans and the rows, of all models together, that a dispatch has room and time for.
    pub most_spans: usize,
    pub most_rows: usize,
}

impl SpanLimits {
    /// Cuts a piece's strata into spans, in groups that one dispatch can take.
    pub fn groups(self, strata: &[Span]) -> Vec<Vec<Span>> {
        let mut groups: Vec<Vec<Span>> = Vec::new();
        for &Span { stratum, ref rows } in strata {
            for rows in cut(rows.clone(), self.span) {
                let has_room = |group: &&mut Vec<Span>| {
                    group.len() < self.most_spans
                        && rows.end - group[0].rows.start <= self.most_rows
                };
                match groups.last_mut().filter(has_room) {
                    Some(group) => group.push(Span { stratum, rows }),
                    None => groups.push(vec![Span { stratum, rows }]),
                }
            }
        }
        groups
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

/// The largest count up to `most`, in steps of a quarter, that `fits`; at least 1.
pub(crate) fn largest(most: usize, fits: impl Fn(usize) -> bool) -> usize {
    let mut count = most.max(1);
    while count > 1 && !fits(count) {
        count -= count.div_ceil(4);
    }
    count
}
