//! Grows forests in lock-step, and reads nothing back until a batch of trees is done.

use std::ops::Range;

use super::columns::{Columns, packed};
use super::records::{self, record_words};
use crate::backend::gpu::Gpu;
use crate::backend::gpu::kernels::{Kernel, LANES, Shader, kernel, step};
use crate::backend::gpu::pass::{Cost, Pass};
use crate::backend::gpu::plan::cut;
use crate::backend::gpu::session::Session;
use crate::diagnostic::{Result, message};
use crate::trees::rounding::{
    DITHER_STEPS, LARGEST_VALUE, LOSS_TABLE, PACKED_ZERO, POWERS, Scale, TABLE_LEN, TABLE_STEPS,
};
use crate::trees::{Binned, BoostTask, GoOn, Growth};

/// The most trees of a forest in one pass. A forest may grow a few that it does not want.
const BATCH: usize = 10;
/// The most cells that a workgroup sums. They take 14 KiB, which leaves a compute unit all its waves.
const MOST_CELLS: usize = 1792;
/// The invocations that search one column's bins, four each, and that pick among the columns.
const SEARCHERS: usize = 64;
/// So many workgroups fill a large card.
const WORKGROUPS: usize = 1024;
/// The fours of rows that an invocation takes. With fewer, handing in a histogram would outweigh summing it.
const TURNS: Range<usize> = 4..32;

step!(GrowingStep {
    tree: u32,
    made: u32,
    record: u32,
    next_record: u32,
    record_words: u32,
    workspace: u32,
    workspace_words: u32,
    columns: u32,
    ordered: u32,
    cells: u32,
    column_table: u32,
    block_table: u32,
    blocks: u32,
    first_row: u32,
    fours: u32,
    turns: u32,
});

/// The forests grow together. If the device has no room for that, groups of them take turns that
/// double in length, so that a deadline finds them all about as far.
pub(crate) fn boost(
    gpu: &Gpu,
    binned: &Binned,
    tasks: &[BoostTask],
    go_on: GoOn,
) -> Result<Vec<Growth>> {
    let plan = Plan::new(gpu, binned, tasks);
    let mut growths = Vec::from_iter(tasks.iter().map(Growth::new));
    let mut states =
        Vec::from_iter(tasks.chunks(plan.together).map(|tasks| State::first(&plan, tasks)));
    let wanted = |growths: &[Growth]| growths.iter().map(Growth::wanted).max().unwrap_or(0);
    let mut passes = if states.len() > 1 { 1 } else { usize::MAX };
    'turns: while wanted(&growths) > 0 {
        let groups = tasks.chunks(plan.together).zip(growths.chunks_mut(plan.together));
        for ((tasks, growths), state) in groups.zip(&mut states) {
            if wanted(growths) == 0 {
                continue;
            }
            let mut forests = Lockstep::new(gpu, &plan, tasks, state)?;
            for _ in 0..passes {
                let open = Vec::from_iter((0..tasks.len()).filter(|&at| growths[at].wanted() > 0));
                let trees = wanted(growths).min(plan.batch);
                if trees == 0 {
                    break;
                } else if !(0..trees * open.len()).all(|_| go_on()) {
                    break 'turns;
                }
                forests.grow(&open, trees, growths)?;
            }
            if wanted(growths) > 0 {
                *state = forests.pause()?;
            }
        }
        passes = passes.saturating_mul(2);
    }
    Ok(growths)
}

/// Whether the device has room for one forest's histograms and log-odds, which cannot stream.
pub(crate) fn has_room(gpu: &Gpu, binned: &Binned, tasks: &[BoostTask]) -> bool {
    let (plan, limits) = (Plan::new(gpu, binned, tasks), &gpu.context.limits);
    let state = 4 * plan.state_words as u64;
    let resident = state + 4 * binned.rows as u64 + 8 * TABLE_LEN as u64;
    // The rest is for the rows that stream through, and for the tables of a pass.
    state <= limits.max_storage_buffer_binding_size.min(limits.max_buffer_size)
        && gpu.memory.is_none_or(|memory| resident <= memory / 4 * 3)
}

/// How far some forests are, between their turns on the device.
struct State {
    /// By piece, each forest's log-odds.
    margins: Vec<Vec<f32>>,
    scales: Vec<Scale>,
    trees: usize,
}

impl State {
    fn first(plan: &Plan<'_>, tasks: &[BoostTask]) -> Self {
        let of_piece = |rows: Range<usize>| {
            let mut margins = Vec::new();
            tasks.iter().for_each(|task| append_fours(&mut margins, &task.margins[rows.clone()]));
            margins
        };
        let margins = cut(0..plan.binned.rows, plan.piece_rows).map(of_piece).collect();
        Self { margins, scales: tasks.iter().map(|task| task.scale).collect(), trees: 0 }
    }
}

/// How the work is cut to fit a device.
struct Plan<'a> {
    binned: &'a Binned,
    columns: Columns,
    /// The most of any forest.
    leaves: usize,
    /// The forests that grow together, and the trees that each grows in a pass.
    together: usize,
    batch: usize,
    /// A multiple of 4.
    piece_rows: usize,
    workspace_words: usize,
    /// All that one forest keeps on the device, but for its log-odds.
    state_words: usize,
    /// `histogram`, `search`, `pick` and `advance`.
    shaders: [Shader; 4],
}

impl<'a> Plan<'a> {
    fn new(gpu: &Gpu, binned: &'a Binned, tasks: &[BoostTask]) -> Self {
        let (capacity, width) = (gpu.capacity(), binned.columns.len());
        let leaves = tasks.iter().map(|task| task.params.leaves).max().unwrap_or(2);
        let room = Self::room_for(leaves);
        let most_cells = (2 * capacity.workspace).saturating_sub(room + 8) / 256 * 256;
        let columns = Columns::new(binned, most_cells.clamp(256, MOST_CELLS));
        let workspace_words = 8 * (room + width) + 2 * leaves * columns.all_cells();
        let state_words = workspace_words + (BATCH + 1) * record_words(leaves);
        // The log-odds stay on the device, and may take a quarter of the memory.
        let resident = gpu.memory.unwrap_or(u64::MAX).min(4 << 30) as f64 / 4.0;
        let fitting =
            (capacity.scratch / state_words).min((resident / 4.0) as usize / binned.rows.max(1));
        let together = tasks.len().div_ceil(tasks.len().div_ceil(fitting.max(1)));
        let in_time = capacity.seconds / (together as f64 * Self::cost(4, width).slow_seconds());
        let fours = (capacity.piece / (width + 4 * together)).min(in_time as usize).max(1);
        let of_tree = Self::cost(binned.rows, width).slow_seconds() * (together * leaves) as f64;
        let largest = columns.blocks.iter().map(|block| columns.cells_of(block).len()).max();
        let cells = largest.unwrap_or(1).next_multiple_of(256);
        let shader = |kernel: Kernel| {
            Shader::new(kernel)
                .with("LEAVES", room)
                .with("TABLE_LEN", TABLE_LEN)
                .with("TABLE_STEPS", f64::from(TABLE_STEPS))
        };
        let shaders = [
            shader(kernel!("trees/histogram" + "trees/growing"))
                .with("CELLS", cells)
                .with("PACKED_ZERO", PACKED_ZERO as usize)
                .with("DITHER_BY_ROW", DITHER_STEPS[0] as usize)
                .with("DITHER_BY_TREE", DITHER_STEPS[1] as usize),
            shader(kernel!("trees/search" + "trees/growing")).lanes(SEARCHERS),
            shader(kernel!("trees/pick" + "trees/growing"))
                .lanes(SEARCHERS)
                .with("LARGEST_VALUE", f64::from(LARGEST_VALUE))
                .with("POWERS_BELOW", POWERS.0.unsigned_abs() as usize)
                .with("POWERS_ABOVE", POWERS.1 as usize),
            shader(kernel!("trees/advance" + "trees/growing")),
        ];
        // A pass is short enough for a deadline or an interruption to be heard soon.
        let batch = ((capacity.seconds / of_tree) as usize).clamp(1, BATCH);
        Self {
            binned,
            columns,
            leaves,
            together,
            batch,
            piece_rows: 4 * fours,
            workspace_words,
            state_words,
            shaders,
        }
    }

    /// The leaves that a shader has room for, so that few variants serve all trees.
    fn room_for(leaves: usize) -> usize {
        leaves.next_power_of_two().max(16)
    }

    /// Of taking so many rows of one forest through so many columns. An atomic addition counts as four.
    fn cost(rows: usize, columns: usize) -> Cost {
        Cost::of(rows, 20 + 8 * columns, 2 + columns.div_ceil(4))
    }
}

/// Some forests and their rows on the device.
struct Lockstep<'a> {
    gpu: &'a Gpu,
    plan: &'a Plan<'a>,
    tasks: &'a [BoostTask],
    pieces: Vec<Vec<u32>>,
    session: Session,
    /// Of each forest's next tree.
    scales: Vec<Scale>,
    trees: usize,
}

impl<'a> Lockstep<'a> {
    fn new(
        gpu: &'a Gpu,
        plan: &'a Plan<'a>,
        tasks: &'a [BoostTask],
        state: &State,
    ) -> Result<Self> {
        let piece = |rows: Range<usize>| {
            let mut words = packed(plan.binned, rows.clone());
            for task in tasks {
                append_fours(&mut words, bytemuck::cast_slice(&task.weights[rows.clone()]));
            }
            words
        };
        let pieces = Vec::from_iter(cut(0..plan.binned.rows, plan.piece_rows).map(piece));
        let margins = Vec::from_iter(state.margins.iter().map(Vec::len));
        let table =
            [&LOSS_TABLE.derivatives[..], bytemuck::cast_slice(&LOSS_TABLE.losses)].concat();
        let mut session =
            Session::new(gpu, &bytes_of(&pieces), bytemuck::cast_slice(&table), &margins)?;
        for (piece, margins) in state.margins.iter().enumerate() {
            session.write_duals(piece, margins)?;
        }
        let (scales, trees) = (state.scales.clone(), state.trees);
        Ok(Self { gpu, plan, tasks, pieces, session, scales, trees })
    }

    fn pause(self) -> Result<State> {
        let mut margins = vec![Vec::new(); self.pieces.len()];
        for (piece, rows) in cut(0..self.plan.binned.rows, self.plan.piece_rows).enumerate() {
            let count = self.tasks.len() * rows.len().next_multiple_of(4);
            self.session.read_duals(piece, 0..count, &mut margins[piece])?;
        }
        Ok(State { margins, scales: self.scales, trees: self.trees })
    }

    /// Adds so many trees to each of the `open` forests. One that is left out can grow no more.
    fn grow(&mut self, open: &[usize], trees: usize, growths: &mut [Growth]) -> Result<()> {
        self.record(open, trees);
        self.session.run(&bytes_of(&self.pieces))?;
        let size = record_words(self.plan.leaves);
        let words = self.session.read_gradients(0..(trees + 1) * open.len() * size)?;
        let unsound = || {
            self.gpu.context.fault(message!("gave a tree that is not valid; try "[device = "cpu"]))
        };
        for (slot, &at) in open.iter().enumerate() {
            let (first, columns) = (self.scales[at], self.tasks[at].columns);
            let record = |tree: usize| &words[(tree * open.len() + slot) * size..][..size];
            for tree in 0..trees {
                growths[at].push(records::read(record(tree), first, columns).ok_or_else(unsound)?);
            }
            self.scales[at] = records::scale_of(record(trees), first).ok_or_else(unsound)?;
        }
        self.trees += trees;
        Ok(())
    }

    fn record(&mut self, open: &[usize], trees: usize) {
        let (Plan { binned, columns, shaders, .. }, pass) = (self.plan, &mut self.session.pass);
        let ([histogram, search, pick, advance], width) = (shaders, binned.columns.len());
        pass.begin();
        for (place, task) in open.iter().map(|&at| (at, &self.tasks[at])) {
            let sizes = [place, task.columns, task.params.leaves].map(|size| size as u32);
            pass.constants.extend(sizes.into_iter().chain([task.params.rate.to_bits()]));
            let power = self.scales[place].0.cast_unsigned();
            pass.constants.extend([power, task.loss_units.to_bits(), task.trained, 0]);
        }
        let of_column = |(cells, &bin): (&Range<usize>, _)| [cells.start, cells.len(), bin, 0];
        let of_block = |own: &Range<usize>| {
            [own.start, columns.cells_of(own).start, own.end, columns.cells_of(own).end]
        };
        let (forests, blocks, cells) = (open.len(), columns.blocks.len(), columns.all_cells());
        let records = forests * record_words(self.plan.leaves);
        let fours = binned.rows.min(self.plan.piece_rows).div_ceil(4);
        let turns = (fours * forests * blocks / (LANES * WORKGROUPS)).clamp(TURNS.start, TURNS.end);
        let shared = GrowingStep {
            record_words: record_words(self.plan.leaves) as u32,
            workspace: ((trees + 1) * records) as u32,
            workspace_words: self.plan.workspace_words as u32,
            columns: width as u32,
            ordered: binned.ordered as u32,
            cells: cells as u32,
            column_table: pass
                .add_table(columns.cells.iter().zip(&columns.commonest).map(of_column)),
            block_table: pass.add_table(columns.blocks.iter().map(of_block)),
            blocks: blocks as u32,
            turns: turns as u32,
            ..GrowingStep::default()
        };
        // The buffer is sized for a full batch from the start, so that it never has to grow.
        pass.gradients = (self.plan.batch + 1) * records + forests * self.plan.workspace_words;
        let over_rows = |pass: &mut Pass, shader, step: GrowingStep, blocks: usize, read: usize| {
            for (piece, rows) in cut(0..binned.rows, self.plan.piece_rows).enumerate() {
                let fours = rows.len().div_ceil(4);
                let step =
                    GrowingStep { first_row: rows.start as u32, fours: fours as u32, ..step };
                let grid = [fours.div_ceil(turns * LANES) * blocks, forests];
                pass.piece = piece;
                pass.push(shader, grid, step, Plan::cost(rows.len() * forests, read));
            }
        };
        let leaves = open.iter().map(|&at| self.tasks[at].params.leaves).max().unwrap_or(2);
        for tree in 0..trees {
            let [record, next_record] = [tree, tree + 1].map(|tree| (tree * records) as u32);
            let step =
                GrowingStep { tree: (self.trees + tree) as u32, record, next_record, ..shared };
            for made in 0..leaves as u32 - 1 {
                let step = GrowingStep { made, ..step };
                over_rows(pass, histogram, step, blocks, width);
                pass.push(search, [width, forests], step, Cost::of(forests * cells, 400, 10));
                pass.push(pick, [1, forests], step, Cost::of(forests * width, 0, 8));
            }
            over_rows(pass, advance, step, 1, leaves);
        }
    }
}

/// Appends values, and zeros up to a multiple of four.
fn append_fours<T: Copy + Default>(all: &mut Vec<T>, values: &[T]) {
    all.extend_from_slice(values);
    all.extend(std::iter::repeat_n(T::default(), values.len().next_multiple_of(4) - values.len()));
}

fn bytes_of(pieces: &[Vec<u32>]) -> Vec<&[u8]> {
    pieces.iter().map(|words| bytemuck::cast_slice(words)).collect()
}

/// The leaves keep their histograms but for the commonest bins, which their totals give.
#[cfg(test)]
pub(crate) fn histograms(gpu: &Gpu, binned: &Binned, task: &BoostTask) -> crate::trees::Histograms {
    use crate::trees::rounding::GradientSums;

    let tasks = std::slice::from_ref(task);
    let (plan, growths) = (Plan::new(gpu, binned, tasks), &mut [Growth::new(task)]);
    let mut forests = Lockstep::new(gpu, &plan, tasks, &State::first(&plan, tasks)).unwrap();
    (0..task.params.trees).for_each(|_| forests.grow(&[0], 1, growths).unwrap());
    let first = 2 * record_words(plan.leaves);
    let state = forests.session.read_gradients(0..first + plan.workspace_words).unwrap();
    let cells = &state[first + 8 * (Plan::room_for(plan.leaves) + binned.columns.len())..];
    let of_leaves = bytemuck::cast_slice(cells).chunks(plan.columns.all_cells()).skip(1);
    let complete = |(stored, total): (&[GradientSums], GradientSums)| {
        let mut histogram = stored[..plan.columns.cells[task.columns - 1].end].to_vec();
        for (cells, bin) in plan.columns.cells[..task.columns].iter().zip(&plan.columns.commonest) {
            histogram[cells.start + bin] = stored[cells.clone()].iter().fold(total, |a, &b| a - b);
        }
        histogram
    };
    of_leaves.zip(records::totals(&state[..first / 2], plan.leaves - 1)).map(complete).collect()
}
