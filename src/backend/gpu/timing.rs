//! Times each kernel with the device's own timestamps.

use super::context::GpuContext;
use super::pass::{Cost, Pass};
use crate::diagnostic::Result;

/// One kernel's time and work, summed over its dispatches.
#[derive(Clone, Debug)]
pub(crate) struct KernelTime {
    pub name: &'static str,
    pub seconds: f64,
    pub cost: Cost,
}

/// What some passes asked of the device, by their recorded dispatches.
#[derive(Clone, Debug, Default)]
pub(crate) struct GpuProfile {
    pub dispatches: usize,
    /// See [`Cost::bytes`].
    pub global_bytes: f64,
    /// The size of the rows or comparisons, as the device holds them.
    pub data_bytes: usize,
    /// Empty if the device has no timestamps.
    pub kernels: Vec<KernelTime>,
}

/// Dispatches per query set, at two timestamps each.
const PER_SET: usize = 1024;

pub(crate) struct Stopwatch {
    sets: Vec<wgpu::QuerySet>,
}

impl Stopwatch {
    pub fn new(context: &GpuContext, pass: &Pass) -> Self {
        let sets = pass.dispatches.chunks(PER_SET).map(|dispatches| {
            let (ty, count) = (wgpu::QueryType::Timestamp, 2 * dispatches.len() as u32);
            context.device.create_query_set(&wgpu::QuerySetDescriptor { label: None, ty, count })
        });
        Self { sets: sets.collect() }
    }

    pub fn writes(&self, dispatch: usize) -> wgpu::ComputePassTimestampWrites<'_> {
        let first = 2 * (dispatch % PER_SET) as u32;
        wgpu::ComputePassTimestampWrites {
            query_set: &self.sets[dispatch / PER_SET],
            beginning_of_pass_write_index: Some(first),
            end_of_pass_write_index: Some(first + 1),
        }
    }

    pub fn add_to(
        &self,
        times: &mut Vec<KernelTime>,
        context: &GpuContext,
        pass: &Pass,
    ) -> Result<()> {
        let tick = f64::from(context.queue.get_timestamp_period()) * 1e-9;
        for (set, dispatches) in self.sets.iter().zip(pass.dispatches.chunks(PER_SET)) {
            let bytes = 16 * dispatches.len() as u64;
            let usage = wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC;
            let (resolved, readback) = (context.buffer(bytes, usage), context.readback(bytes));
            let mut encoder = context.device.create_command_encoder(&Default::default());
            encoder.resolve_query_set(set, 0..2 * dispatches.len() as u32, &resolved, 0);
            encoder.copy_buffer_to_buffer(&resolved, 0, &readback, 0, bytes);
            context.queue.submit([encoder.finish()]);
            let stamps: Vec<[u64; 2]> =
                context.read(&readback, bytes, |read| bytemuck::cast_slice(read).to_vec())?;
            for (dispatch, [start, end]) in dispatches.iter().zip(stamps) {
                let (name, cost) = (dispatch.shader.name(), dispatch.cost);
                let seconds = end.saturating_sub(start) as f64 * tick;
                match times.iter_mut().find(|time| time.name == name) {
                    Some(time) => {
                        (time.seconds, time.cost) = (time.seconds + seconds, time.cost + cost)
                    }
                    None => times.push(KernelTime { name, seconds, cost }),
                }
            }
        }
        Ok(())
    }
}
