//! A pass as plain data: its constants, its dispatches, and the buffer space they need.

use super::kernels::{Kernel, ReduceStep, STEP_BYTES};

/// What a dispatch costs, to size submissions and to report achieved rates.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    pub flops: f64,
    /// Bytes of buffers read and written, counting each once.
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

#[derive(Clone, Copy, Debug)]
pub(crate) struct Dispatch {
    pub kernel: Kernel,
    pub piece: usize,
    pub workgroups: u32,
    pub cost: Cost,
}

/// Reused between passes, so that building one allocates nothing.
#[derive(Default)]
pub(crate) struct Pass {
    pub constants: Vec<f32>,
    pub dispatches: Vec<Dispatch>,
    /// [`STEP_BYTES`] for each dispatch.
    pub steps: Vec<u8>,
    /// In floats.
    pub scratch: usize,
    pub partials: usize,
    pub totals: usize,
    /// Whether the kernels add to scratch, so that it must start at zero.
    pub clear_scratch: bool,
    /// The piece that the next dispatches read.
    pub piece: usize,
    max_workgroups: usize,
}

impl Pass {
    pub fn begin(&mut self, limits: &wgpu::Limits) {
        self.constants.clear();
        self.dispatches.clear();
        self.steps.clear();
        (self.scratch, self.partials, self.totals, self.clear_scratch) = (0, 0, 0, false);
        self.max_workgroups = limits.max_compute_workgroups_per_dimension as usize;
    }

    pub fn push(&mut self, kernel: Kernel, grid: [usize; 3], step: impl bytemuck::Pod, cost: Cost) {
        let count: usize = grid.iter().product();
        for first in (0..count).step_by(self.max_workgroups) {
            let workgroups = self.max_workgroups.min(count - first);
            let part = workgroups as f64 / count as f64;
            self.dispatches.push(Dispatch {
                kernel,
                piece: self.piece,
                workgroups: workgroups as u32,
                cost: Cost { flops: cost.flops * part, bytes: cost.bytes * part },
            });
            let place = [grid[0] as u32, grid[1] as u32, first as u32, 0];
            self.steps.extend_from_slice(bytemuck::bytes_of(&place));
            self.steps.extend_from_slice(bytemuck::bytes_of(&step));
            self.steps.resize(self.dispatches.len() * STEP_BYTES, 0);
        }
    }

    /// Adds the partials that `step` describes to the totals, for each of `models`.
    pub fn reduce(&mut self, models: usize, step: ReduceStep) {
        let (rows, columns) = (step.rows as usize, step.columns as usize);
        self.partials = self.partials.max(models * rows * step.row_len as usize);
        let cost = Cost::of(models * rows * columns, 0, 1);
        // A narrow workgroup is a deep one, which gets through the rows of a few columns sooner.
        let width = if columns <= 64 { 4 } else { 16 };
        let step = ReduceStep { width: width as u32, ..step };
        self.push(Kernel::Reduce, [columns.div_ceil(width), 1, models], step, cost);
    }
}
