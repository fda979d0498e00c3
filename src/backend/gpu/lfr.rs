//! The dispatches of the passes over rows: for each piece, one fused kernel and one reduction.

use std::ops::Range;

use super::kernels::{Kernel, LANES, LfrStep};
use super::memory::HostData;
use super::pass::{Cost, Pass, Run};
use super::plan::{Capacity, KernelPlan, Needs, cut};
use super::session::Session;
use super::{Gpu, GpuProfile};
use crate::backend::LfrBackend;
use crate::backend::expansion::{Expander, ModelBuffers, Offsets};
use crate::backend::tiles::TILE_ROWS;
use crate::diagnostic::Result;
use crate::problem::lfr::{LfrData, Query, RowPass};
use crate::problem::variant::Distance;

pub(crate) struct GpuLfr {
    rows: TilePieces,
    pub(super) session: Session,
    models: Vec<ModelBuffers>,
}

/// The tiles, cut into pieces.
struct TilePieces {
    expander: Expander,
    piece_words: usize,
    /// For each piece, its strata and their rows within it.
    pieces: Vec<Vec<(usize, Range<usize>)>>,
    first_inputs: Vec<u32>,
}

impl HostData for TilePieces {
    fn pieces(&self) -> Vec<&[u8]> {
        self.expander.tiles.words.chunks(self.piece_words).map(bytemuck::cast_slice).collect()
    }

    fn fixed(&self) -> &[u8] {
        bytemuck::cast_slice(&self.first_inputs)
    }
}

impl TilePieces {
    fn new(data: &LfrData<'_>, capacity: Capacity) -> Self {
        let expander = Expander::new(data);
        let (tiles, tile_words) = (&expander.tiles, expander.tiles.inputs.tile_words());
        let piece_tiles = (capacity.piece / tile_words).max(1);
        let (piece_words, piece_rows) = (piece_tiles * tile_words, piece_tiles * TILE_ROWS);
        let mut pieces = vec![Vec::new(); tiles.words.len().div_ceil(piece_words)];
        for (index, (stratum, tiles)) in data.strata.iter().zip(&tiles.strata).enumerate() {
            let mut start = tiles.start * TILE_ROWS;
            let end = start + stratum.rows.len();
            while start < end {
                let first = start % piece_rows;
                let length = (end - start).min(piece_rows - first);
                pieces[start / piece_rows].push((index, first..first + length));
                start += length;
            }
        }
        let first_inputs = tiles.inputs.columns.iter().map(|column| column.start as u32).collect();
        Self { expander, piece_words, pieces, first_inputs }
    }

    fn plan(&self, pass: RowPass, at: Offsets, euclidean: bool, capacity: Capacity) -> KernelPlan {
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
            kernel: if pass == RowPass::Count { Kernel::Count } else { Kernel::Forward },
            stage_row: 1 + half,
            blocks: half + 1,
            bins: 0,
            partial: at.sums_len(pass) / 4,
            cost: cost(planes + columns + 5),
            binned: 0,
            turns,
        };
        if backward {
            let products = if at.rebuilds { mixed * half } else { half * (half + 1) / 2 };
            needs = Needs {
                kernel: Kernel::Backward,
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
        let cuts = self.pieces.iter().map(Vec::len).max().unwrap_or_default();
        KernelPlan::new(needs, rows, cuts, capacity)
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
}

/// Neighbouring models of the same shape, which share their dispatches.
struct ModelBatch {
    models: usize,
    at: Offsets,
    plan: KernelPlan,
    step: LfrStep,
    first_constant: usize,
    first_total: usize,
    totals_len: usize,
}

impl ModelBatch {
    /// Records the pass over some spans of the current piece, given as strata and their rows.
    fn record(
        &self,
        pass: &mut Pass,
        spans: &[(usize, Range<usize>)],
        rows: &TilePieces,
        kind: RowPass,
    ) {
        let Self { at, plan, totals_len, .. } = *self;
        let table = pass.add_table(spans.iter().map(|(stratum, range)| {
            let set = at.set(rows.expander.strata[*stratum].group);
            [range.start / 4, range.end.div_ceil(4), *stratum, set]
        }));
        let runs = Run::of(spans.iter().map(|span| rows.expander.target(kind, at, span.0)));
        let row_count: usize = spans.iter().map(|span| span.1.len()).sum();
        let together = (plan.most_spans / spans.len()).min(plan.most_rows / row_count);
        for wave in cut(0..self.models, together) {
            let first_constant = (self.first_constant + wave.start * at.constants_len) / 4;
            let step = LfrStep { spans: table, first_constant: first_constant as u32, ..self.step };
            let cost = plan.cost(row_count, spans.len()) + Cost::of(1, 0, at.constants_len);
            pass.scratch = pass.scratch.max(plan.scratch(spans.len() * wave.len()));
            pass.push(plan.shader, [spans.len(), wave.len()], step, cost * wave.len() as f64);
            let first_total = self.first_total + wave.start * totals_len;
            pass.reduce(&runs, plan.partial, wave.len(), first_total, totals_len);
        }
    }
}

impl GpuLfr {
    pub fn new(gpu: &Gpu, data: &LfrData<'_>) -> Result<Self> {
        let rows = TilePieces::new(data, gpu.capacity());
        Ok(Self { session: Session::new(gpu, &rows)?, rows, models: Vec::new() })
    }

    /// The dispatches of an evaluation, which are not run.
    #[cfg(test)]
    pub fn record_only(&mut self, queries: &[Query]) -> Vec<super::pass::Dispatch> {
        let mut dispatches = Vec::new();
        for pass in [RowPass::Forward, RowPass::Backward] {
            self.rows.expander.begin(pass, &mut self.models, queries);
            self.record(pass, queries, 0);
            dispatches.append(&mut self.session.pass.dispatches);
        }
        dispatches
    }

    fn record(&mut self, kind: RowPass, queries: &[Query], first_model: usize) {
        let (rows, Session { pass, capacity, .. }) = (&self.rows, &mut self.session);
        let mut models = self.models[first_model..].iter();
        pass.begin();
        let mut shapes = Vec::new();
        for alike in queries.chunk_by(|a, b| (a.packing, a.distance) == (b.packing, b.distance)) {
            let at = rows.expander.offsets(alike[0].packing);
            let euclidean = alike[0].distance == Distance::Euclidean;
            let plan = rows.plan(kind, at, euclidean, *capacity);
            let (first_constant, first_total) = (pass.constants.len(), pass.totals);
            for model in models.by_ref().take(alike.len()) {
                pass.constants.extend_from_slice(bytemuck::cast_slice(&model.constants));
                pass.totals += model.sums.len();
            }
            shapes.push(ModelBatch {
                models: alike.len(),
                at,
                plan,
                step: rows.step(at, euclidean, &plan),
                first_constant,
                first_total,
                totals_len: (pass.totals - first_total) / alike.len(),
            });
        }
        // Pieces are the outer loop, so that a streamed one is uploaded once for the whole batch.
        for (piece, strata) in rows.pieces.iter().enumerate() {
            pass.piece = piece;
            for alike in &shapes {
                let spans_of = |(stratum, range): &(usize, Range<usize>)| {
                    std::iter::repeat(*stratum).zip(cut(range.clone(), alike.plan.span))
                };
                let spans: Vec<_> = strata.iter().flat_map(spans_of).collect();
                let mut rest = spans.as_slice();
                while !rest.is_empty() {
                    let mut total = 0;
                    let is_timely = |span: &&(usize, Range<usize>)| {
                        total += span.1.len();
                        total <= alike.plan.most_rows
                    };
                    let count =
                        rest.iter().take(alike.plan.most_spans).take_while(is_timely).count();
                    alike.record(pass, &rest[..count], rows, kind);
                    rest = &rest[count..];
                }
            }
        }
    }
}

impl LfrBackend for GpuLfr {
    /// Runs in as few rounds as the models' constants and sums allow.
    fn pass(&mut self, pass: RowPass, queries: &mut [Query]) -> Result<()> {
        self.rows.expander.begin(pass, &mut self.models, queries);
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
            self.session.run(&self.rows)?;
            let mut totals = self.session.totals.iter();
            for model in &mut self.models[round.clone()] {
                model.sums.iter_mut().zip(&mut totals).for_each(|(own, &total)| *own = total);
            }
            done = round.end;
        }
        self.rows.expander.end(pass, &self.models, queries);
        Ok(())
    }

    fn profile(&mut self) -> Option<GpuProfile> {
        Some(self.session.profile(&self.rows))
    }
}
