//! The dispatches of the passes over rows. A narrow model takes one fused kernel and a wide one a series
//! of products. Either way a reduction follows.

mod fused;
mod shape;
mod wide;

use std::ops::Range;

use self::shape::{LfrStep, PassShape};
use super::pass::{Pass, Run};
use super::plan::{Span, SpanLimits, cut, pieces};
use super::product::Wave;
use super::session::Session;
use super::stage::StagePlan;
use super::{Gpu, GpuProfile};
use crate::backend::LfrBackend;
use crate::backend::expansion::{Expander, ModelBuffers};
use crate::backend::tiles::TILE_ROWS;
use crate::diagnostic::Result;
use crate::problem::lfr::{LfrData, Query, RowPass};
use crate::problem::variant::Distance;

pub(crate) struct GpuLfr {
    expander: Expander,
    piece_words: usize,
    /// The strata in each piece of the tiles.
    strata: Vec<Vec<Span>>,
    pub(super) session: Session,
    models: Vec<ModelBuffers>,
}

impl GpuLfr {
    pub fn new(gpu: &Gpu, data: &LfrData<'_>) -> Result<Self> {
        let expander = Expander::new(data);
        let (tiles, tile_words) = (&expander.tiles, expander.tiles.inputs.tile_words());
        let piece_tiles = (gpu.capacity().piece / tile_words).max(1);
        let (piece_words, piece_rows) = (piece_tiles * tile_words, piece_tiles * TILE_ROWS);
        let pieces = pieces(&tiles.words, piece_words);
        let mut strata = vec![Vec::new(); pieces.len()];
        for (index, (stratum, tiles)) in data.strata.iter().zip(&tiles.strata).enumerate() {
            let mut start = tiles.start * TILE_ROWS;
            let end = start + stratum.rows.len();
            while start < end {
                let first = start % piece_rows;
                let length = (end - start).min(piece_rows - first);
                strata[start / piece_rows]
                    .push(Span { stratum: index, rows: first..first + length });
                start += length;
            }
        }
        let first_inputs = Vec::from_iter(tiles.inputs.columns.iter().map(|own| own.start as u32));
        let session = Session::new(gpu, &pieces, bytemuck::cast_slice(&first_inputs), &[])?;
        Ok(Self { expander, piece_words, strata, session, models: Vec::new() })
    }

    /// The dispatches of an evaluation, which are not run.
    #[cfg(test)]
    pub fn record_only(&mut self, queries: &[Query]) -> Vec<super::pass::Dispatch> {
        let mut dispatches = Vec::new();
        for pass in [RowPass::Forward, RowPass::Backward] {
            self.expander.begin(pass, &mut self.models, queries);
            self.record(pass, queries, 0);
            dispatches.append(&mut self.session.pass.dispatches);
        }
        dispatches
    }

    fn record(&mut self, kind: RowPass, queries: &[Query], first_model: usize) {
        let Self { expander, session: Session { pass, capacity, .. }, .. } = self;
        let inputs = &expander.tiles.inputs;
        let words = self.piece_words.min(expander.tiles.words.len());
        let rows = words / inputs.tile_words() * TILE_ROWS;
        let cuts = self.strata.iter().map(Vec::len).max().unwrap_or_default();
        let (mut models, mut batches) = (self.models[first_model..].iter(), Vec::new());
        pass.begin();
        for alike in queries.chunk_by(|a, b| (a.packing, a.distance) == (b.packing, b.distance)) {
            let at = expander.offsets(alike[0].packing);
            let is_euclidean = alike[0].distance == Distance::Euclidean;
            let shape = PassShape { kind, at, is_euclidean, inputs, capacity: *capacity };
            let fused = fused::plan(shape, rows, cuts);
            let limits =
                fused.as_ref().map_or_else(|| wide::limits(shape, rows), |plan| plan.limits);
            let (first_constant, first_total) = (pass.constants.len() / 4, pass.totals);
            for model in models.by_ref().take(alike.len()) {
                pass.constants.extend_from_slice(bytemuck::cast_slice(&model.constants));
                pass.totals += model.sums.len();
            }
            let (models, totals) = (alike.len(), first_total..pass.totals);
            batches.push(ModelBatch { shape, fused, limits, models, first_constant, totals });
        }
        // Pieces are the outer loop, so that a streamed one is uploaded once for the whole batch.
        for (piece, strata) in self.strata.iter().enumerate() {
            pass.piece = piece;
            for batch in &batches {
                for spans in batch.limits.groups(strata) {
                    batch.record(pass, &spans, expander);
                }
            }
        }
    }
}

/// Neighbouring models of the same shape, which share their dispatches.
struct ModelBatch<'a> {
    shape: PassShape<'a>,
    /// `None` for a wide model.
    fused: Option<StagePlan>,
    limits: SpanLimits,
    models: usize,
    /// In quads.
    first_constant: usize,
    totals: Range<usize>,
}

impl ModelBatch<'_> {
    /// Records the pass over some spans of the current piece.
    fn record(&self, pass: &mut Pass, spans: &[Span], expander: &Expander) {
        let Self { shape: shape @ PassShape { kind, at, .. }, limits, .. } = *self;
        let table = pass.add_table(spans.iter().map(|Span { stratum, rows }| {
            let set = at.set(expander.strata[*stratum].group);
            [rows.start / 4, rows.end.div_ceil(4), *stratum, set]
        }));
        let runs = Run::of(spans.iter().map(|span| expander.target(kind, at, span.stratum)));
        let one = Wave { spans, table, models: 1 };
        let together = (limits.most_spans / spans.len()).min(limits.most_rows / one.extent());
        let first_total = |model| self.totals.start + model * (self.totals.len() / self.models);
        for models in cut(0..self.models, together.max(1)) {
            let wave = Wave { models: models.len(), ..one };
            let first_constant = (self.first_constant + models.start * at.constants_len / 4) as u32;
            let step = LfrStep { spans: table, first_constant, ..shape.step() };
            match &self.fused {
                Some(plan) => fused::record(pass, plan, wave, step),
                None => wide::record(pass, shape, wave, step),
            }
            let totals = first_total(models.start)..first_total(models.end);
            pass.reduce(&runs, shape.partial(), models.len(), totals);
        }
    }
}

impl LfrBackend for GpuLfr {
    /// Runs in as few rounds as the models' constants and sums allow.
    fn pass(&mut self, pass: RowPass, queries: &mut [Query]) -> Result<()> {
        self.expander.begin(pass, &mut self.models, queries);
        let mut done = 0;
        while done < queries.len() {
            let mut words = 0;
            let fits = |model: &&ModelBuffers| {
                words += model.constants.len().max(model.sums.len());
                // A sum takes two words, and the tables of spans follow the constants.
                2 * words + 4 <= self.session.capacity.partials
            };
            let round = done..done + self.models[done..].iter().take_while(fits).count().max(1);
            self.record(pass, &queries[round.clone()], done);
            self.session.run(&pieces(&self.expander.tiles.words, self.piece_words))?;
            let mut totals = self.session.totals.iter();
            for model in &mut self.models[round.clone()] {
                model.sums.iter_mut().zip(&mut totals).for_each(|(own, &total)| *own = total);
            }
            done = round.end;
        }
        self.expander.end(pass, &self.models, queries);
        Ok(())
    }

    fn profile(&mut self) -> Option<GpuProfile> {
        Some(self.session.profile())
    }
}
