//! The dispatches of the two LFR passes.

use std::ops::Range;

use super::kernels::{Kernel, LfrStep, ReduceStep};
use super::memory::Source;
use super::pass::{Cost, Pass};
use super::plan::{BLOCK_ROWS, LfrPlan, Room, category_table, cut};
use super::session::Session;
use super::{Gpu, KernelTime};
use crate::Result;
use crate::backend::LfrBackend;
use crate::backend::expansion::{Expander, Expansion, Offsets, ROW_PLANES};
use crate::backend::tiles::{BLOCK_TILES, TILE_ROWS};
use crate::problem::lfr::{LfrData, Query};
use crate::problem::variant::{Mode, Variant};

pub(crate) struct GpuLfr {
    rows: Rows,
    room: Room,
    pub(super) session: Session,
    pass: Pass,
    models: Vec<Expansion>,
}

/// The tiles, cut into pieces of whole blocks.
struct Rows {
    expander: Expander,
    piece_words: usize,
    runs: Vec<Run>,
    categories: Vec<[u32; 4]>,
}

/// One group's blocks within one piece.
struct Run {
    piece: usize,
    group: usize,
    blocks: Range<usize>,
}

impl Source for Rows {
    fn piece_count(&self) -> usize {
        self.expander.tiles.words().len().div_ceil(self.piece_words)
    }

    fn piece(&self, index: usize) -> &[u8] {
        let rest = &self.expander.tiles.words()[index * self.piece_words..];
        bytemuck::cast_slice(&rest[..rest.len().min(self.piece_words)])
    }

    fn fixed(&self) -> &[u8] {
        bytemuck::cast_slice(&self.categories)
    }
}

/// Neighbouring models with the same K, which share their dispatches.
struct Wave {
    models: usize,
    at: Offsets,
    plan: LfrPlan,
    first_constant: usize,
    first_total: usize,
    totals_len: usize,
}

impl GpuLfr {
    pub fn new(gpu: &Gpu, data: &LfrData<'_>, variant: Variant) -> Result<Self> {
        let expander = Expander::new(data, variant);
        let room = gpu.room();
        let block_words = BLOCK_TILES * expander.tiles.inputs.tile_words();
        let piece_blocks = (room.piece / block_words).max(1);
        let mut runs = Vec::new();
        for (group, tiles) in expander.tiles.groups.iter().enumerate() {
            let (mut start, end) = (tiles.start / BLOCK_TILES, tiles.end.div_ceil(BLOCK_TILES));
            while start < end {
                let (piece, first) = (start / piece_blocks, start % piece_blocks);
                let length = (end - start).min(piece_blocks - first);
                runs.push(Run { piece, group, blocks: first..first + length });
                start += length;
            }
        }
        let categories = category_table(&expander.tiles.inputs, gpu.context.options.window);
        let rows = Rows { expander, piece_words: piece_blocks * block_words, runs, categories };
        let session = Session::new(gpu, &rows)?;
        Ok(Self { rows, room, session, pass: Pass::default(), models: Vec::new() })
    }

    /// Runs one pass for all models, in as few rounds as their constants and totals allow.
    fn run(&mut self, queries: &[Query], backward: bool) -> Result<()> {
        let mut done = 0;
        while done < queries.len() {
            let mut words = 0;
            let fits = |model: &&Expansion| {
                words += model.constants.len().max(2 * model.totals.len()) + 4;
                words <= self.room.partials
            };
            let round = done..done + self.models[done..].iter().take_while(fits).count().max(1);
            self.record(&queries[round.clone()], done, backward);
            self.session.run(&self.pass, &self.rows)?;
            let mut totals = self.session.totals.iter();
            for model in &mut self.models[round.clone()] {
                model.totals.iter_mut().zip(&mut totals).for_each(|(own, &total)| *own = total);
            }
            done = round.end;
        }
        Ok(())
    }

    fn record(&mut self, queries: &[Query], first_model: usize, backward: bool) {
        let Self { rows, room, pass, .. } = self;
        let (expander, models) = (&rows.expander, &self.models[first_model..][..queries.len()]);
        pass.begin(&self.session.context.limits);
        for model in models {
            pass.constants.extend_from_slice(&model.constants);
            pass.totals += model.totals.len();
        }
        let longest = rows.runs.iter().map(|run| run.blocks.len()).max().unwrap_or_default();
        // Pieces are the outer loop, so that a streamed one is uploaded once for the whole batch.
        for run in &rows.runs {
            pass.piece = run.piece;
            let (mut model, mut first_constant, mut first_total) = (0, 0, 0);
            for alike in queries.chunk_by(|a, b| a.layout == b.layout) {
                let at = expander.offsets(alike[0].layout);
                let inputs = &expander.tiles.inputs;
                let plan = LfrPlan::new(inputs, at, expander.euclidean(), longest, *room);
                let totals_len = models[model].totals.len();
                for models in alike.chunks(plan.wave).map(<[Query]>::len) {
                    let wave = Wave { models, at, plan, first_constant, first_total, totals_len };
                    for blocks in cut(run.blocks.clone(), plan.chunk_blocks) {
                        Chunk::new(rows, &wave, run.group, blocks).record(pass, backward);
                    }
                    model += models;
                    first_constant += models * at.constants_len;
                    first_total += models * totals_len;
                }
            }
        }
    }
}

/// Some blocks of one group, for one wave of models.
struct Chunk<'a> {
    rows: &'a Rows,
    wave: &'a Wave,
    group: usize,
    blocks: usize,
    step: LfrStep,
}

impl<'a> Chunk<'a> {
    fn new(rows: &'a Rows, wave: &'a Wave, group: usize, blocks: Range<usize>) -> Self {
        let (expander, at, plan) = (&rows.expander, wave.at, wave.plan);
        let inputs = &expander.tiles.inputs;
        let constant = |offset: usize| ((wave.first_constant + offset) / 4) as u32;
        let step = LfrStep {
            first_tile: (blocks.start * BLOCK_TILES) as u32,
            tile_quads: (inputs.tile_words() / 4) as u32,
            blocks: blocks.len() as u32,
            dense: inputs.dense as u32,
            columns: inputs.columns.len() as u32,
            wide_codes: (inputs.code_bytes == 2).into(),
            prototypes: at.prototypes as u32,
            half: at.half as u32,
            euclidean: expander.euclidean().into(),
            soft: (expander.variant.mode == Mode::Soft).into(),
            planes: plan.planes as u32,
            constants_per_model: (at.constants_len / 4) as u32,
            table: constant(at.table(group)),
            alphas: constant(at.table(group) + at.per_feature),
            gram: constant(at.gram),
            scores: constant(at.scores),
            pulls: constant(at.pulls + group * at.group_len()),
            span_blocks: plan.span_blocks as u32,
            spans: blocks.len().div_ceil(plan.span_blocks) as u32,
            partial_len: plan.partial_len as u32,
            ..LfrStep::default()
        };
        Self { rows, wave, group, blocks: blocks.len(), step }
    }

    fn cost(&self, multiply_adds_per_row: usize, words_per_row: usize) -> Cost {
        Cost::of(self.wave.models * self.blocks * BLOCK_ROWS, multiply_adds_per_row, words_per_row)
    }

    fn record(&self, pass: &mut Pass, backward: bool) {
        let Wave { models, at, plan, .. } = *self.wave;
        let (inputs, k) = (&self.rows.expander.tiles.inputs, at.prototypes);
        pass.scratch = pass.scratch.max(models * plan.planes * self.blocks * BLOCK_ROWS);
        let (terms, row_words) =
            (inputs.planes() + inputs.columns.len(), inputs.tile_words() / TILE_ROWS);
        let (strips, by_block) =
            ([at.half.div_ceil(16), self.blocks, models], [self.blocks, 1, models]);
        let step = LfrStep { backward: backward.into(), ..self.step };

        pass.push(Kernel::Project, strips, self.step, self.cost(terms * k, row_words + k));
        let written = if backward { k + 3 } else { 0 };
        pass.push(Kernel::Memberships, by_block, step, self.cost(5 * k, k + written));
        if !backward {
            let len = at.group_len();
            return self.reduce(pass, self.blocks, len, 0..len, self.group * len);
        }
        pass.push(Kernel::Project, strips, step, self.cost((terms + k) * k, row_words + 2 * k));
        pass.push(Kernel::Slopes, by_block, step, self.cost(10 * k, 3 * k + 4));

        // The values of `left_source` in moments.wgsl.
        let [from_inputs, from_squared_inputs, from_scratch] = [0, 1, 2];
        let [memberships, both] = [k, at.stride].map(|count| ROW_PLANES..ROW_PLANES + count);
        self.moments(pass, from_inputs, inputs.planes(), both, 0, at.stride);
        self.moments(pass, from_scratch, ROW_PLANES + k, memberships, at.table_len, at.stride);
        if self.step.euclidean == 1 {
            self.moments(pass, from_squared_inputs, inputs.dense, 3..4, at.per_feature, 1);
        }
        let (spans, columns) = (self.step.spans as usize, inputs.columns.len());
        let windows = self.rows.categories.len() - columns;
        let grid = [windows * at.stride.div_ceil(32), spans, models];
        pass.push(Kernel::Scatter, grid, step, self.cost(columns * k, windows * at.stride));
        self.reduce(pass, spans, plan.partial_len, 0..at.table_len, at.table(self.group));
        self.reduce(pass, spans, plan.partial_len, at.table_len..plan.partial_len, at.gram);
    }

    /// Multiplies the first `left` planes of a source by the scratch planes `right`.
    fn moments(
        &self,
        pass: &mut Pass,
        left_source: u32,
        left: usize,
        right: Range<usize>,
        out_first: usize,
        out_stride: usize,
    ) {
        let step = LfrStep {
            left_source,
            left_count: left as u32,
            right_first: right.start as u32,
            right_count: right.len() as u32,
            out_first: out_first as u32,
            out_stride: out_stride as u32,
            ..self.step
        };
        let tiles = left.div_ceil(32) * right.len().div_ceil(32);
        let grid = [tiles, self.step.spans as usize, self.wave.models];
        pass.push(Kernel::Moments, grid, step, self.cost(left * right.len(), left + right.len()));
    }

    fn reduce(
        &self,
        pass: &mut Pass,
        rows: usize,
        row_len: usize,
        columns: Range<usize>,
        to: usize,
    ) {
        let step = ReduceStep {
            rows: rows as u32,
            row_len: row_len as u32,
            first_column: columns.start as u32,
            columns: columns.len() as u32,
            first_total: (self.wave.first_total + to) as u32,
            totals_per_model: self.wave.totals_len as u32,
            ..ReduceStep::default()
        };
        pass.reduce(self.wave.models, step);
    }
}

impl LfrBackend for GpuLfr {
    fn forward(&mut self, queries: &mut [Query]) -> Result<()> {
        self.rows.expander.before_forward(&mut self.models, queries);
        self.run(queries, false)?;
        self.rows.expander.after_forward(&self.models, queries);
        Ok(())
    }

    fn backward(&mut self, queries: &mut [Query]) -> Result<()> {
        self.rows.expander.before_backward(&mut self.models, queries);
        self.run(queries, true)?;
        self.rows.expander.after_backward(&self.models, queries);
        Ok(())
    }

    fn profile(&mut self) -> Vec<KernelTime> {
        self.session.profile()
    }
}
