//! Shares a batch of LFR models, span by span, among the threads.

use std::ops::Range;

use fearless_simd::{Level, dispatch};

use super::lfr_kernels::{self, Scratch, Span};
use super::ordered::{Workers, add_into};
use crate::Result;
use crate::backend::LfrBackend;
use crate::backend::aligned::Aligned;
use crate::backend::expansion::{Expander, Expansion};
use crate::backend::tiles::{TILE_ROWS, Tiles};
use crate::problem::lfr::{LfrData, Query};
use crate::problem::variant::{Mode, Variant};

pub(crate) struct CpuLfr {
    expander: Expander,
    /// Tiles of one group that are summed in f32 before they join the f64 totals.
    spans: Vec<(usize, Range<usize>)>,
    models: Vec<Expansion>,
    /// The models' totals during a pass, while the workers read their constants.
    totals: Vec<Vec<f64>>,
    /// The softmax weights between the passes, if they are worth keeping.
    kept: Aligned,
    workers: Workers<Scratch>,
    pub level: Level,
}

/// Depends on the data's shape alone, never on the thread count.
fn spans(tiles: &Tiles) -> Vec<(usize, Range<usize>)> {
    let inputs = &tiles.inputs;
    let count: usize = tiles.groups.iter().map(Range::len).sum();
    // A span's sums have a row per input: it must be long enough to pay for merging them.
    let worthwhile = 32 * inputs.len() / (inputs.planes() + inputs.columns.len()) / TILE_ROWS;
    let longest = (count / 24).clamp(4, 64).max(worthwhile);
    let mut spans = Vec::new();
    for (group, range) in tiles.groups.iter().enumerate() {
        let length = range.len().div_ceil(range.len().div_ceil(longest));
        let starts = range.clone().step_by(length);
        spans.extend(starts.map(|start| (group, start..range.end.min(start + length))));
    }
    spans
}

impl CpuLfr {
    pub fn new(data: &LfrData<'_>, variant: Variant) -> Self {
        let expander = Expander::new(data, variant);
        Self {
            spans: spans(&expander.tiles),
            expander,
            models: Vec::new(),
            totals: Vec::new(),
            kept: Aligned::default(),
            workers: Workers::default(),
            level: Level::new(),
        }
    }

    fn pass(&mut self, queries: &[Query], backward: bool) {
        let Self { expander, spans, models, totals, kept, workers, level } = self;
        totals.clear();
        totals.extend(models.iter_mut().map(|model| std::mem::take(&mut model.totals)));
        let offsets = |job: usize| expander.offsets(queries[job / spans.len()].layout);
        // With many dense features the logits are dear, and take no more room than the data do.
        let k = queries[0].layout.prototypes;
        let keeps = queries.len() == 1 && !expander.euclidean() && k <= expander.tiles.inputs.dense;
        let kept_planes = |range: &Range<usize>| if keeps { range.len() * k } else { 0 };
        let kept_len = TILE_ROWS * spans.iter().map(|span| kept_planes(&span.1)).sum::<usize>();
        if kept.len() != kept_len {
            kept.reset(kept_len);
        }
        let mut kept = kept.as_chunks_mut().0;
        let jobs = (0..queries.len() * spans.len()).map(|job| {
            (
                job,
                kept.split_off_mut(..kept_planes(&spans[job % spans.len()].1)).unwrap_or_default(),
            )
        });
        workers.run(
            jobs,
            |(job, kept), scratch, sums| {
                let (group, range) = spans[job % spans.len()].clone();
                let span = Span {
                    tiles: &expander.tiles,
                    range,
                    group,
                    at: offsets(job),
                    constants: &models[job / spans.len()].constants,
                    euclidean: expander.euclidean(),
                    soft: expander.variant.mode == Mode::Soft,
                };
                if backward {
                    dispatch!(*level, simd => lfr_kernels::backward(simd, &span, kept, scratch, sums));
                } else {
                    dispatch!(*level, simd => lfr_kernels::forward(simd, &span, kept, scratch, sums));
                }
            },
            |job, sums| {
                let (at, group) = (offsets(job), spans[job % spans.len()].0);
                let totals = &mut totals[job / spans.len()];
                if backward {
                    let (table, products) = sums.split_at(at.table_len);
                    add_into(&mut totals[at.table(group)..], table);
                    add_into(&mut totals[at.gram..], products);
                } else {
                    add_into(&mut totals[group * at.group_len()..], sums);
                }
            },
        );
        for (model, totals) in models.iter_mut().zip(totals.drain(..)) {
            model.totals = totals;
        }
    }
}

impl LfrBackend for CpuLfr {
    fn forward(&mut self, queries: &mut [Query]) -> Result<()> {
        self.expander.before_forward(&mut self.models, queries);
        self.pass(queries, false);
        self.expander.after_forward(&self.models, queries);
        Ok(())
    }

    fn backward(&mut self, queries: &mut [Query]) -> Result<()> {
        self.expander.before_backward(&mut self.models, queries);
        self.pass(queries, true);
        self.expander.after_backward(&self.models, queries);
        Ok(())
    }
}
