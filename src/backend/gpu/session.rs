//! Submits a pass, checks that all of it ran, and reads its totals back.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::Gpu;
use super::context::Context;
use super::kernels::STEP_BYTES;
use super::memory::{COUNTERS, Memory, Shared, Source, totals_bytes};
use super::pass::Pass;
use super::timing::{KernelTime, Stopwatch};
use crate::Result;

/// What the passes so far have asked of the device.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Traffic {
    pub passes: u64,
    pub submissions: u64,
    pub bytes_read: u64,
    pub bytes_streamed: u64,
}

pub(crate) struct Session {
    pub context: Arc<Context>,
    memory: Memory,
    submission_seconds: f64,
    /// The submission that last read each staging buffer.
    last_uses: [Option<wgpu::SubmissionIndex>; 2],
    pub traffic: Traffic,
    /// The latest pass's totals.
    pub totals: Vec<f64>,
    /// `Some` while kernels are being timed.
    times: Option<Vec<KernelTime>>,
}

impl Session {
    pub fn new(gpu: &Gpu, source: &dyn Source) -> Result<Self> {
        Ok(Self {
            context: gpu.context.clone(),
            memory: gpu.context.guarded(|| Memory::new(gpu, source))?,
            submission_seconds: gpu.room().seconds,
            last_uses: [None, None],
            traffic: Traffic::default(),
            totals: Vec::new(),
            times: None,
        })
    }

    /// Returns the kernels' times since the last call, and starts timing if it is the first.
    pub fn profile(&mut self) -> Vec<KernelTime> {
        let can_time = self.context.device.features().contains(wgpu::Features::TIMESTAMP_QUERY);
        std::mem::replace(&mut self.times, can_time.then(Vec::new)).unwrap_or_default()
    }

    pub fn run(&mut self, pass: &Pass, source: &dyn Source) -> Result<()> {
        let context = self.context.clone();
        context.guarded(|| {
            if context.faults.lose_device == Some(self.traffic.passes) {
                context.device.destroy();
            }
            self.memory.prepare(pass, source)?;
            // A fresh token tells this pass's count from a stale one.
            static TOKENS: AtomicU32 = AtomicU32::new(1);
            let token = TOKENS.fetch_add(0x9e37_79b9, Ordering::Relaxed);
            let stopwatch = self.times.is_some().then(|| Stopwatch::new(&context, pass));
            self.submit(pass, source, token, stopwatch.as_ref())?;
            self.collect(pass, token)?;
            match (stopwatch, &mut self.times) {
                (Some(stopwatch), Some(times)) => stopwatch.add_to(times, &context, pass),
                _ => Ok(()),
            }
        })
    }

    fn submit(
        &mut self,
        pass: &Pass,
        source: &dyn Source,
        token: u32,
        stopwatch: Option<&Stopwatch>,
    ) -> Result<()> {
        let Self { context, memory, traffic, submission_seconds, last_uses, .. } = self;
        let (queue, totals) = (&context.queue, memory.shared(Shared::Totals).clone());
        queue.write_buffer(
            memory.shared(Shared::Constants),
            0,
            bytemuck::cast_slice(&pass.constants),
        );
        queue.write_buffer(&memory.steps, 0, &pass.steps);
        queue.write_buffer(&totals, 0, bytemuck::bytes_of(&[token, 0]));
        let new_encoder = || context.device.create_command_encoder(&Default::default());
        let mut encoder = new_encoder();
        encoder.clear_buffer(&totals, COUNTERS, Some(totals_bytes(pass) - COUNTERS));
        if pass.clear_scratch {
            encoder.clear_buffer(memory.shared(Shared::Scratch), 0, Some(4 * pass.scratch as u64));
        }

        let dropped = usize::from(context.faults.drop_dispatch == Some(traffic.passes));
        let dispatches = &pass.dispatches[..pass.dispatches.len() - dropped];
        let (mut seconds, mut piece, mut computing) = (0.0, None, None);
        let mut submit = |encoder: wgpu::CommandEncoder, staged: Option<&mut Option<_>>| {
            let submission = queue.submit([encoder.finish()]);
            staged.into_iter().for_each(|last_use| *last_use = submission.clone());
            traffic.submissions += 1;
        };
        // The staging buffer that the open encoder reads.
        let mut staged: Option<usize> = None;
        for (index, dispatch) in dispatches.iter().enumerate() {
            let is_new = piece.replace(dispatch.piece) != Some(dispatch.piece);
            let slot = memory.slot(dispatch.piece).filter(|_| is_new);
            if index > 0 && (slot.is_some() || seconds > *submission_seconds) {
                computing = None;
                let finished = std::mem::replace(&mut encoder, new_encoder());
                submit(finished, staged.take().map(|turn| &mut last_uses[turn]));
                seconds = 0.0;
            }
            if let Some(slot) = slot {
                // The host stages this piece while the device works on the one before.
                let (turn, data) = (dispatch.piece % 2, source.piece(dispatch.piece));
                let staging = &memory.staging[turn];
                context.fill(staging, data, last_uses[turn].take())?;
                encoder.copy_buffer_to_buffer(staging, 0, slot, 0, data.len() as u64);
                staged = Some(turn);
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
            commands.set_pipeline(&context.pipeline(dispatch.kernel));
            let step = [(index * STEP_BYTES) as u32];
            commands.set_bind_group(0, &memory.bind_group(dispatch.piece), &step);
            commands.dispatch_workgroups(dispatch.workgroups, 1, 1);
            seconds += dispatch.cost.slow_seconds();
        }
        drop(computing);
        encoder.copy_buffer_to_buffer(&totals, 0, &memory.readback, 0, totals_bytes(pass));
        submit(encoder, staged.map(|turn| &mut last_uses[turn]));
        traffic.passes += 1;
        Ok(())
    }

    fn collect(&mut self, pass: &Pass, token: u32) -> Result<()> {
        self.traffic.bytes_read += totals_bytes(pass);
        let counters = self.context.read(&self.memory.readback, totals_bytes(pass), |bytes| {
            let (counters, sums) = bytes.split_at(COUNTERS as usize);
            let pairs: &[[f32; 2]] = bytemuck::cast_slice(sums);
            self.totals.clear();
            self.totals.extend(pairs.iter().map(|&[head, tail]| f64::from(head) + f64::from(tail)));
            bytemuck::pod_read_unaligned::<[u32; 2]>(counters)
        })?;
        let expected = pass.dispatches.iter().fold(token, |sum, d| sum.wrapping_add(d.workgroups));
        if counters != [expected, 0] {
            return Err(self.context.fault(
                "left a submission incomplete, so its sums cannot be trusted; try --device cpu",
            ));
        }
        Ok(())
    }

    /// Overwrites the start of a piece's shares.
    pub fn write_shares(&self, piece: usize, shares: &[f32]) -> Result<()> {
        self.context.guarded(|| {
            let queue = &self.context.queue;
            queue.write_buffer(&self.memory.shares[piece], 0, bytemuck::cast_slice(shares));
            self.context.wait(queue.submit([]))
        })
    }

    /// Appends `count` of a piece's shares, from `first` on, to `out`.
    pub fn read_shares(
        &self,
        piece: usize,
        first: usize,
        count: usize,
        out: &mut Vec<f32>,
    ) -> Result<()> {
        let (context, bytes) = (&self.context, 4 * count as u64);
        context.guarded(|| {
            let readback = context.readback(bytes);
            let mut encoder = context.device.create_command_encoder(&Default::default());
            let shares = &self.memory.shares[piece];
            encoder.copy_buffer_to_buffer(shares, 4 * first as u64, &readback, 0, bytes);
            context.queue.submit([encoder.finish()]);
            context.read(&readback, bytes, |read| out.extend_from_slice(bytemuck::cast_slice(read)))
        })
    }
}
