//! Divides a batch of LFR models, span by span, among the threads.

use std::ops::Range;

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::backward::backward;
use super::count::count;
use super::forward::forward;
use super::lookups::Lookups;
use super::reduce::{Workers, reduce};
use super::stage::{TileScratch, TileSpan};
use crate::backend::LfrBackend;
use crate::backend::aligned::Aligned;
use crate::backend::expansion::{Expander, ModelBuffers};
use crate::backend::tiles::{TILE_ROWS, Tiles};
use crate::diagnostic::Result;
use crate::problem::lfr::{LfrData, Query, RowPass};
use crate::problem::variant::Distance;
use crate::simd::level;

const MOST_CACHED: usize = 6 << 20;

pub(crate) struct CpuLfr {
    expander: Expander,
    /// Tiles of one stratum that are summed in f32 before they join the f64 totals.
    spans: Vec<(usize, Range<usize>)>,
    models: Vec<ModelBuffers>,
    /// The softmax weights between the passes, if they are worth keeping.
    kept: Aligned,
    may_keep: bool,
    /// One for each model.
    lookups: Vec<Lookups>,
    workers: Workers<TileScratch>,
    pub level: Level,
}

/// Depends on the data's shape alone, never on the thread count.
fn spans(tiles: &Tiles) -> Vec<(usize, Range<usize>)> {
    let inputs = &tiles.inputs;
    let count: usize = tiles.strata.iter().map(Range::len).sum();
    // A span's sums have a row per input: it must be long enough to pay for merging them.
    let worthwhile = 32 * inputs.len() / (inputs.planes() + inputs.columns.len()) / TILE_ROWS;
    let longest = (count / 24).clamp(4, 64).max(worthwhile);
    let mut spans = Vec::new();
    for (stratum, range) in tiles.strata.iter().enumerate().filter(|(_, range)| !range.is_empty()) {
        let length = range.len().div_ceil(range.len().div_ceil(longest));
        let starts = range.clone().step_by(length);
        spans.extend(starts.map(|start| (stratum, start..range.end.min(start + length))));
    }
    spans
}

impl CpuLfr {
    pub fn new(data: &LfrData<'_>) -> Self {
        let expander = Expander::new(data).summing_residuals();
        Self {
            spans: spans(&expander.tiles),
            expander,
            models: Vec::new(),
            kept: Aligned::default(),
            may_keep: true,
            lookups: Vec::new(),
            workers: Workers::default(),
            level: level(),
        }
    }

    pub fn keeping_nothing(self) -> Self {
        Self { may_keep: false, ..self }
    }
}

impl LfrBackend for CpuLfr {
    fn pass(&mut self, pass: RowPass, queries: &mut [Query]) -> Result<()> {
        let Self { expander, spans, models, kept, may_keep, lookups, workers, level } = self;
        expander.begin(pass, models, queries);
        let inputs = &expander.tiles.inputs;
        let rows = TILE_ROWS * spans.last().map_or(0, |span| span.1.end);
        lookups.resize_with(queries.len(), Lookups::default);
        if pass != RowPass::Backward {
            let batch = (&mut *lookups, &*models, &*queries).into_par_iter();
            batch.for_each(|(lookups, model, query)| {
                let (at, span_rows) = (expander.offsets(query.packing), rows / spans.len().max(1));
                dispatch!(*level, simd => lookups.prepare(simd, inputs, &model.constants, at, span_rows));
            });
        }
        let (constants, mut totals): (Vec<_>, Vec<_>) =
            models.iter_mut().map(|model| (&*model.constants, &mut model.sums)).unzip();
        // The weights are kept if they fit a cache, or take no more room than the data do.
        let k = queries[0].packing.prototypes;
        let is_squared = queries[0].distance == Distance::Squared;
        let has_room = k <= inputs.dense || k * rows <= MOST_CACHED;
        let keeps = *may_keep && queries.len() == 1 && is_squared && has_room;
        let kept_planes = |range: &Range<usize>| if keeps { range.len() * k } else { 0 };
        let kept_len = TILE_ROWS * spans.iter().map(|span| kept_planes(&span.1)).sum::<usize>();
        kept.resize(kept_len);
        let mut kept = kept.as_chunks_mut().0;
        let model_and_span = |job: usize| (job / spans.len(), &spans[job % spans.len()]);
        let jobs = (0..queries.len() * spans.len()).map(|job| {
            let (model, (stratum, range)) = model_and_span(job);
            let kept = kept.split_off_mut(..kept_planes(range)).unwrap_or_default();
            (model, *stratum, range.clone(), kept)
        });
        workers.run(
            jobs,
            |(model, stratum, range, kept), scratch, sums| {
                let (query, constants, lookups) =
                    (&queries[model], constants[model], &lookups[model]);
                let span = TileSpan::new(expander, stratum, range, query, constants, lookups);
                dispatch!(*level, simd => match pass {
                    RowPass::Forward => forward(simd, &span, kept, scratch, sums),
                    RowPass::Backward => backward(simd, &span, kept, scratch, sums),
                    RowPass::Count => count(simd, &span, scratch, sums),
                });
            },
            |job, sums| {
                let (model, &(stratum, _)) = model_and_span(job);
                let at = expander.offsets(queries[model].packing);
                reduce(&mut totals[model][expander.target(pass, at, stratum) * sums.len()..], sums);
            },
        );
        expander.end(pass, models, queries);
        Ok(())
    }
}
