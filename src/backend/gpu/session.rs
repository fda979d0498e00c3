//! Submits a pass, checks that all of it ran, and reads its totals back.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

use super::Gpu;
use super::kernels::STEP_BYTES;
use super::memory::{COUNTERS, GpuMemory, SharedBuffer, totals_bytes};
use super::pass::Pass;
use super::plan::Capacity;
use super::timing::{GpuProfile, Stopwatch};
use crate::diagnostic::{Result, message};

/// What the passes so far have asked of the device.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Transfers {
    pub passes: u64,
    pub submissions: u64,
    pub bytes_read: u64,
    pub bytes_streamed: u64,
}

pub(crate) struct Session {
    memory: GpuMemory,
    /// The size of the pieces and the fixed tables.
    data_bytes: usize,
    pub capacity: Capacity,
    /// The pass that is being recorded, and that [`Self::run`] submits.
    pub pass: Pass,
    pub traffic: Transfers,
    /// The latest pass's totals.
    pub totals: Vec<f64>,
    /// `Some` while passes are being profiled.
    profile: Option<GpuProfile>,
}

impl Session {
    /// The arguments are those of [`GpuMemory::new`].
    pub fn new(gpu: &Gpu, pieces: &[&[u8]], fixed: &[u8], duals: &[usize]) -> Result<Self> {
        let max_workgroups = gpu.context.limits.max_compute_workgroups_per_dimension as usize;
        Ok(Self {
            memory: gpu.context.guarded(|| GpuMemory::new(gpu, pieces, fixed, duals))?,
            data_bytes: pieces.iter().map(|piece| piece.len()).sum::<usize>() + fixed.len(),
            capacity: gpu.capacity(),
            pass: Pass { max_workgroups, ..Pass::default() },
            traffic: Transfers::default(),
            totals: Vec::new(),
            profile: None,
        })
    }

    /// Returns the profile since the last call, and starts profiling if it is the first.
    pub fn profile(&mut self) -> GpuProfile {
        let profile = self.profile.replace(GpuProfile::default()).unwrap_or_default();
        GpuProfile { data_bytes: self.data_bytes, ..profile }
    }

    pub fn run(&mut self, pieces: &[&[u8]]) -> Result<()> {
        let context = self.memory.context.clone();
        context.guarded(|| {
            if context.faults.lose_device == Some(self.traffic.passes) {
                context.device.destroy();
            }
            self.memory.prepare(&self.pass, pieces)?;
            let can_time = context.device.features().contains(wgpu::Features::TIMESTAMP_QUERY);
            let stopwatch =
                (can_time && self.profile.is_some()).then(|| Stopwatch::new(&context, &self.pass));
            let token = self.submit(pieces, stopwatch.as_ref())?;
            self.collect(token)?;
            let pass = &self.pass;
            let Some(profile) = &mut self.profile else { return Ok(()) };
            profile.dispatches += pass.dispatches.len();
            profile.global_bytes += pass.dispatches.iter().map(|d| d.cost.bytes).sum::<f64>();
            stopwatch.map_or(Ok(()), |watch| watch.add_to(&mut profile.kernels, &context, pass))
        })
    }

    /// Returns a fresh token, which tells this pass's count of workgroups from a stale one.
    fn submit(&mut self, pieces: &[&[u8]], stopwatch: Option<&Stopwatch>) -> Result<u32> {
        static TOKENS: AtomicU32 = AtomicU32::new(1);
        let token = TOKENS.fetch_add(0x9e37_79b9, Ordering::Relaxed);
        let Self { memory, traffic, capacity, pass, .. } = self;
        let context = &memory.context.clone();
        let (queue, totals) = (&context.queue, memory.shared(SharedBuffer::Totals).clone());
        let constants = bytemuck::cast_slice(&pass.constants);
        queue.write_buffer(memory.shared(SharedBuffer::Constants), 0, constants);
        queue.write_buffer(&memory.steps, 0, &pass.steps);
        queue.write_buffer(&totals, 0, bytemuck::bytes_of(&[token, 0]));
        let new_encoder = || context.device.create_command_encoder(&Default::default());
        let mut encoder = new_encoder();
        encoder.clear_buffer(&totals, COUNTERS, Some(totals_bytes(pass) - COUNTERS));
        if pass.gradients > 0 {
            let gradients = memory.shared(SharedBuffer::Gradients);
            encoder.clear_buffer(gradients, 0, Some(4 * pass.gradients as u64));
        }

        let dropped = usize::from(context.faults.drop_dispatch == Some(traffic.passes));
        let dispatches = &pass.dispatches[..pass.dispatches.len() - dropped];
        let (mut seconds, mut piece, mut computing) = (0.0, None, None);
        let mut running = None;
        let mut submit = |encoder: wgpu::CommandEncoder| {
            traffic.submissions += 1;
            // With at most two submissions under way, a wait that times out means a hung device.
            let before = std::mem::replace(&mut running, queue.submit([encoder.finish()]));
            before.map_or(Ok(()), |before| context.wait(Some(before)))
        };
        for (index, dispatch) in dispatches.iter().enumerate() {
            let is_new = piece.replace(dispatch.piece) != Some(dispatch.piece);
            let slot = memory.slot(dispatch.piece).filter(|_| is_new).cloned();
            let own_seconds = dispatch.cost.slow_seconds();
            if index > 0 && (slot.is_some() || seconds + own_seconds > capacity.seconds) {
                computing = None;
                submit(std::mem::replace(&mut encoder, new_encoder()))?;
                seconds = 0.0;
            }
            if let Some(slot) = slot {
                let data = pieces[dispatch.piece];
                memory.uploader.upload(context, &slot, data)?;
                traffic.bytes_streamed += data.len() as u64;
            }
            // Timestamps go at the ends of a compute pass, so each timed dispatch gets its own.
            if stopwatch.is_some() {
                computing = None;
            }
            let commands = computing.get_or_insert_with(|| {
                let timestamp_writes = stopwatch.map(|stopwatch| stopwatch.writes(index));
                let descriptor = wgpu::ComputePassDescriptor { label: None, timestamp_writes };
                encoder.begin_compute_pass(&descriptor).forget_lifetime()
            });
            commands.set_pipeline(&context.pipeline(&dispatch.shader));
            let step = [(index * STEP_BYTES) as u32];
            commands.set_bind_group(0, &memory.bind_group(dispatch.piece), &step);
            commands.dispatch_workgroups(dispatch.workgroups, 1, 1);
            seconds += own_seconds;
        }
        drop(computing);
        encoder.copy_buffer_to_buffer(&totals, 0, &memory.readback, 0, totals_bytes(pass));
        submit(encoder)?;
        traffic.passes += 1;
        Ok(token)
    }

    fn collect(&mut self, token: u32) -> Result<()> {
        let (context, pass) = (&self.memory.context, &self.pass);
        self.traffic.bytes_read += totals_bytes(pass);
        let counters = context.read(&self.memory.readback, totals_bytes(pass), |bytes| {
            let (counters, sums) = bytes.split_at(COUNTERS as usize);
            let pairs: &[[f32; 2]] = bytemuck::cast_slice(sums);
            self.totals.clear();
            self.totals.extend(pairs.iter().map(|&[head, tail]| f64::from(head) + f64::from(tail)));
            bytemuck::pod_read_unaligned::<[u32; 2]>(counters)
        })?;
        let expected = pass.dispatches.iter().fold(token, |sum, d| sum.wrapping_add(d.workgroups));
        if counters != [expected, 0] {
            return Err(context.fault(message!(
                "left a submission incomplete, so its sums cannot be trusted; try "[device = "cpu"]
            )));
        }
        Ok(())
    }

    /// Overwrites the start of a piece's duals.
    pub fn write_duals(&mut self, piece: usize, duals: &[f32]) -> Result<()> {
        let GpuMemory { context, uploader, duals: buffers, .. } = &mut self.memory;
        context.guarded(|| uploader.upload(context, &buffers[piece], bytemuck::cast_slice(duals)))
    }

    /// Appends the piece's duals at `places` to `out`.
    pub fn read_duals(&self, piece: usize, places: Range<usize>, out: &mut Vec<f32>) -> Result<()> {
        self.read_words(&self.memory.duals[piece], places, out)
    }

    /// What the latest pass left in these words of its gradients.
    pub fn read_gradients(&self, places: Range<usize>) -> Result<Vec<u32>> {
        let mut words = Vec::new();
        self.read_words(self.memory.shared(SharedBuffer::Gradients), places, &mut words)?;
        Ok(words)
    }

    fn read_words<T: bytemuck::Pod>(
        &self,
        buffer: &wgpu::Buffer,
        places: Range<usize>,
        out: &mut Vec<T>,
    ) -> Result<()> {
        let (context, bytes) = (&self.memory.context, 4 * places.len() as u64);
        context.guarded(|| {
            let readback = context.readback(bytes);
            let mut encoder = context.device.create_command_encoder(&Default::default());
            encoder.copy_buffer_to_buffer(buffer, 4 * places.start as u64, &readback, 0, bytes);
            context.queue.submit([encoder.finish()]);
            context.read(&readback, bytes, |read| out.extend_from_slice(bytemuck::cast_slice(read)))
        })
    }
}
