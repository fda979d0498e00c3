//! The dispatches of the passes over rows: for each piece, one fused kernel and one reduction.

use std::ops::Range;

use super::kernels::{kernel, step};
use super::pass::{Cost, Pass, Run};
use super::plan::{KernelPlan, LANES, Needs, cut, pieces};
use super::session::Session;
use super::{Gpu, GpuProfile};
use crate::backend::LfrBackend;
use crate::backend::expansion::{Expander, ModelBuffers, Offsets};
use crate::backend::tiles::TILE_ROWS;
use crate::diagnostic::Result;
use crate::problem::lfr::{LfrData, Query, RowPass};
use crate::problem::variant::Distance;

step!(LfrStep {
    stage_first: u32,
    stage_rows: u32,
    stage_stride: u32,
    blocks: u32,
    partial_quads: u32,
    spans: u32,
    tile_quads: u32,
    dense: u32,
    weight_plane: u32,
    columns: u32,
    wide_codes: u32,
    euclidean: u32,
    bins: u32,
    first_constant: u32,
    constants_len: u32,
    prototypes: u32,
    half: u32,
    table_len: u32,
    per_feature: u32,
    rebuilds: u32,
    mixed: u32,
    mixing: u32,
    rebuilding: u32,
    strata: u32,
    product_stride: u32,
});

/// A stratum, and some of its rows within a piece.
type Span = (usize, Range<usize>);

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
                strata[start / piece_rows].push((index, first..first + length));
                start += length;
            }
        }
        let first_inputs = Vec::from_iter(tiles.inputs.columns.iter().map(|own| own.start as u32));
        let session = Session::new(gpu, &pieces, bytemuck::cast_slice(&first_inputs), &[])?;
        Ok(Self { expander, piece_words, strata, session, models: Vec::new() })
    }

    fn plan(&self, pass: RowPass, at: Offsets, euclidean: bool) -> KernelPlan {
        let inputs = &self.expander.tiles.inputs;
        let (planes, columns, half) = (inputs.planes(), inputs.columns.len(), at.half / 4);
        let (mixed, backward) = (at.mixed.div_ceil(4), pass == RowPass::Backward);
        let [euclidean, rebuilds] = [euclidean, at.rebuilds].map(usize::from);
        let tasks = |rows: usize, width: usize| (rows / 4 * width).div_ceil(LANES);
        let turns = |rows: usize| {
            let shared = tasks(rows, 2 * half) * (planes + columns + 2) + planes + 6 * half;
            let mixing = tasks(rows, half) * (mixed + 1) + tasks(rows, mixed) * (half + 1);
            let scatter = (columns * 2 * half).div_ceil(LANES) * (rows / 4 + 1);
            shared + usize::from(backward) * (mixing + scatter)
        };
        let bytes = (4 * inputs.tile_words()) as f64 / TILE_ROWS as f64;
        let cost = |per_prototype: usize| Cost { bytes, ..Cost::of(at.half, per_prototype, 0) };
        let mut needs = Needs {
            kernel: if pass == RowPass::Count {
                kernel!("count" + "stage" + "lfr" + "totals")
            } else {
                kernel!("forward" + "stage" + "lfr" + "totals")
            },
            stage_row: 1 + half,
            blocks: half + 1,
            bins: 0,
            partial: at.sums_len(pass) / 4,
            cost: cost(planes + columns + 5),
            binned: 0,
            turns: &turns,
        };
        if backward {
            let products = if at.rebuilds { mixed * half } else { half * (half + 1) / 2 };
            needs = Needs {
                kernel: kernel!("backward" + "stage" + "lfr"),
                stage_row: 1 + (2 + euclidean) * half + rebuilds * mixed,
                blocks: (planes.div_ceil(4) * 2 + 1) * half
                    + euclidean * inputs.dense.div_ceil(4)
                    + products,
                bins: (inputs.len() - planes) * 2 * half,
                cost: cost(4 * (planes + columns) + (3 + 3 * rebuilds) * at.mixed / 2 + 10),
                binned: columns * 2 * half,
                ..needs
            };
        }
        let words = self.piece_words.min(self.expander.tiles.words.len());
        let rows = words / inputs.tile_words() * TILE_ROWS;
        let cuts = self.strata.iter().map(Vec::len).max().unwrap_or_default();
        KernelPlan::new(needs, rows, cuts, self.session.capacity)
    }

    fn step(&self, at: Offsets, euclidean: bool, plan: &KernelPlan) -> LfrStep {
        let (inputs, quads) = (&self.expander.tiles.inputs, |floats: usize| (floats / 4) as u32);
        LfrStep {
            stage_rows: plan.stage_rows as u32,
            stage_stride: plan.stage_stride as u32,
            blocks: plan.blocks as u32,
            partial_quads: plan.partial as u32,
            tile_quads: quads(inputs.tile_words()),
            dense: inputs.dense as u32,
            weight_plane: inputs.weight_plane as u32,
            columns: inputs.columns.len() as u32,
            wide_codes: (inputs.code_bytes == 2).into(),
            euclidean: euclidean.into(),
            bins: plan.bins.map_or(u32::MAX, |first| first as u32),
            constants_len: quads(at.constants_len),
            prototypes: at.prototypes as u32,
            half: quads(at.half),
            table_len: quads(at.table_len),
            per_feature: quads(at.per_feature),
            rebuilds: at.rebuilds.into(),
            mixed: at.mixed as u32,
            mixing: quads(at.mixing),
            rebuilding: quads(at.rebuilding),
            strata: quads(at.strata),
            product_stride: quads(at.product_stride),
            ..LfrStep::default()
        }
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
        let mut models = self.models[first_model..].iter();
        self.session.pass.begin();
        let mut batches = Vec::new();
        for alike in queries.chunk_by(|a, b| (a.packing, a.distance) == (b.packing, b.distance)) {
            let at = self.expander.offsets(alike[0].packing);
            let euclidean = alike[0].distance == Distance::Euclidean;
            let plan = self.plan(kind, at, euclidean);
            let mut step = self.step(at, euclidean, &plan);
            let pass = &mut self.session.pass;
            step.first_constant = (pass.constants.len() / 4) as u32;
            let first_total = pass.totals;
            for model in models.by_ref().take(alike.len()) {
                pass.constants.extend_from_slice(bytemuck::cast_slice(&model.constants));
                pass.totals += model.sums.len();
            }
            let totals = first_total..pass.totals;
            batches.push(ModelBatch { kind, models: alike.len(), at, plan, step, totals });
        }
        // Pieces are the outer loop, so that a streamed one is uploaded once for the whole batch.
        for (piece, strata) in self.strata.iter().enumerate() {
            self.session.pass.piece = piece;
            for batch in &batches {
                for spans in batch.spans_by_dispatch(strata) {
                    batch.record(&mut self.session.pass, &spans, &self.expander);
                }
            }
        }
    }
}

/// Neighbouring models of the same shape, which share their dispatches.
struct ModelBatch {
    kind: RowPass,
    models: usize,
    at: Offsets,
    plan: KernelPlan,
    /// That of the first model.
    step: LfrStep,
    totals: Range<usize>,
}

impl ModelBatch {
    /// Cuts a piece's strata into spans, in groups that a dispatch has room and time for.
    fn spans_by_dispatch(&self, strata: &[Span]) -> Vec<Vec<Span>> {
        let (mut groups, mut spans, mut rows) = (Vec::new(), Vec::new(), 0);
        for (stratum, range) in strata {
            for span in cut(range.clone(), self.plan.span) {
                rows += span.len();
                if spans.len() == self.plan.most_spans || rows > self.plan.most_rows {
                    groups.push(std::mem::take(&mut spans));
                    rows = span.len();
                }
                spans.push((*stratum, span));
            }
        }
        groups.push(spans);
        groups
    }

    /// Records the pass over some spans of the current piece.
    fn record(&self, pass: &mut Pass, spans: &[Span], expander: &Expander) {
        let Self { kind, at, ref plan, mut step, .. } = *self;
        step.spans = pass.add_table(spans.iter().map(|(stratum, range)| {
            let set = at.set(expander.strata[*stratum].group);
            [range.start / 4, range.end.div_ceil(4), *stratum, set]
        }));
        let runs = Run::of(spans.iter().map(|span| expander.target(kind, at, span.0)));
        let rows: usize = spans.iter().map(|span| span.1.len()).sum();
        let together = (plan.most_spans / spans.len()).min(plan.most_rows / rows);
        let cost = plan.cost(rows, spans.len()) + Cost::of(1, 0, at.constants_len);
        let first_total = |model| self.totals.start + model * (self.totals.len() / self.models);
        for wave in cut(0..self.models, together) {
            pass.scratch = pass.scratch.max(plan.scratch(spans.len() * wave.len()));
            pass.push(&plan.shader, [spans.len(), wave.len()], step, cost * wave.len() as f64);
            let totals = first_total(wave.start)..first_total(wave.end);
            pass.reduce(&runs, plan.partial, wave.len(), totals);
            step.first_constant += wave.len() as u32 * step.constants_len;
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
