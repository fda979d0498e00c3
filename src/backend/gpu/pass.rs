//! A pass as plain data: its constants, its dispatches, and the buffer space they need.

use std::ops::{Add, Mul, Range};

use super::kernels::{LANES, STEP_BYTES, Shader, Step, kernel, step};

step!(ReduceStep {
    rows: u32,
    row_quads: u32,
    runs: u32,
    cells: u32,
    depth: u32,
    first_total: u32,
    totals_per_model: u32,
});

/// What a dispatch costs, to size submissions and to report achieved rates.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    pub flops: f64,
    /// Bytes of buffers read and written. What a workgroup reads again while it works on the same
    /// rows counts once, and so do a dispatch's constants. Every gathered row counts.
    pub bytes: f64,
}

impl Cost {
    /// `count` units that each take so many multiply-adds and move so many 4-byte words.
    pub fn of(count: usize, multiply_adds: usize, words: usize) -> Self {
        let count = count as f64;
        Self { flops: 2.0 * count * multiply_adds as f64, bytes: 4.0 * count * words as f64 }
    }

    /// The time on a slow integrated GPU: 200 GFLOP/s and 20 GB/s.
    pub fn slow_seconds(self) -> f64 {
        self.flops / 2e11 + self.bytes / 2e10
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { flops: self.flops + other.flops, bytes: self.bytes + other.bytes }
    }
}

impl Mul<f64> for Cost {
    type Output = Self;

    fn mul(self, times: f64) -> Self {
        Self { flops: self.flops * times, bytes: self.bytes * times }
    }
}

/// Neighbouring rows of partials that add to the same row of totals.
pub(crate) struct Run {
    pub rows: Range<usize>,
    pub target: usize,
}

impl Run {
    /// From each row's target. Equal targets must be neighbours.
    pub fn of(targets: impl Iterator<Item = usize>) -> Vec<Self> {
        let mut runs: Vec<Self> = Vec::new();
        for (row, target) in targets.enumerate() {
            match runs.last_mut() {
                Some(run) if run.target == target => run.rows.end += 1,
                _ => runs.push(Self { rows: row..row + 1, target }),
            }
        }
        runs
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Dispatch {
    pub shader: Shader,
    pub piece: usize,
    pub workgroups: u32,
    pub cost: Cost,
}

/// Reused between passes.
#[derive(Default)]
pub(crate) struct Pass {
    /// Floats as their bits, then tables of integers.
    pub constants: Vec<u32>,
    pub dispatches: Vec<Dispatch>,
    /// [`STEP_BYTES`] for each dispatch.
    pub steps: Vec<u8>,
    /// In floats.
    pub scratch: usize,
    pub partials: usize,
    pub totals: usize,
    /// The words of the gradient by the projected items, which start at zero.
    pub gradients: usize,
    /// The piece that the next dispatches read.
    pub piece: usize,
    pub max_workgroups: usize,
}

impl Pass {
    pub fn begin(&mut self) {
        self.constants.clear();
        self.dispatches.clear();
        self.steps.clear();
        (self.scratch, self.partials, self.totals, self.gradients) = (0, 0, 0, 0);
    }

    /// Appends quads of integers to the constants, and returns where they start.
    pub fn add_table(&mut self, entries: impl Iterator<Item = [usize; 4]>) -> u32 {
        let first = self.constants.len() / 4;
        self.constants.extend(entries.flatten().map(|value| value as u32));
        first as u32
    }

    /// `grid` is the workgroups per model, and the models.
    pub fn push<S: Step>(&mut self, shader: &Shader, grid: [usize; 2], step: S, cost: Cost) {
        #[cfg(test)]
        super::translation::check_step::<S>(shader);
        let count: usize = grid.iter().product();
        for first in (0..count).step_by(self.max_workgroups) {
            let workgroups = self.max_workgroups.min(count - first);
            let part = workgroups as f64 / count as f64;
            self.dispatches.push(Dispatch {
                shader: shader.clone(),
                piece: self.piece,
                workgroups: workgroups as u32,
                cost: cost * part,
            });
            let place = [grid[0] as u32, first as u32, 0, 0];
            self.steps.extend_from_slice(bytemuck::bytes_of(&place));
            self.steps.extend_from_slice(bytemuck::bytes_of(&step));
            self.steps.resize(self.dispatches.len() * STEP_BYTES, 0);
        }
    }

    /// Adds each of `models`' partials, in rows of `row_quads`, to its equal part of `totals`.
    pub fn reduce(&mut self, runs: &[Run], row_quads: usize, models: usize, totals: Range<usize>) {
        let (rows, cells) = (runs.last().map_or(0, |run| run.rows.end), runs.len() * row_quads);
        self.partials = self.partials.max(4 * models * rows * row_quads);
        // An invocation waits for about eight loads in turn.
        let depth = (rows / runs.len().max(1) / 8).next_power_of_two().min(32);
        let step = ReduceStep {
            rows: rows as u32,
            row_quads: row_quads as u32,
            runs: self.add_table(runs.iter().map(|r| [r.rows.start, r.rows.end, r.target, 0])),
            cells: cells as u32,
            depth: depth as u32,
            first_total: totals.start as u32,
            totals_per_model: (totals.len() / models) as u32,
        };
        // A total is two words, which are read and written.
        let cost = Cost::of(models * (rows * row_quads + 4 * cells), 0, 4);
        self.push(
            &Shader::new(kernel!("reduce")),
            [cells.div_ceil(LANES / depth), models],
            step,
            cost,
        );
    }
}
