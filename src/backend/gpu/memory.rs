//! Device buffers. The data set is cut into *pieces*: as many as fit stay on the device, and the
//! rest stream through one slot. The user's limit and the card's own limit act the same way.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use wgpu::{Buffer, BufferUsages};

use super::Gpu;
use super::context::GpuContext;
use super::kernels::STEP_BYTES;
use super::pass::Pass;
use super::upload::Uploader;
use crate::diagnostic::{Error, Result, error, message};

/// The counters before the sums in the totals buffer, in bytes.
pub(crate) const COUNTERS: u64 = 8;

/// The most bytes of the card that an allocation must leave free.
const MOST_SPARE: u64 = 512 << 20;

/// The buffers that all pieces share, in the order of their bindings from 2 on.
#[derive(Clone, Copy)]
pub(crate) enum SharedBuffer {
    Constants,
    Fixed,
    Scratch,
    Partials,
    Totals,
    Gradients,
}

pub(crate) struct GpuMemory {
    pub context: Arc<GpuContext>,
    budget: Option<u64>,
    used: u64,
    shared: Vec<Buffer>,
    pub steps: Buffer,
    pub readback: Buffer,
    /// One per piece.
    pub duals: Vec<Buffer>,
    /// The first pieces.
    resident: Vec<Buffer>,
    slot: Option<Buffer>,
    pub uploader: Uploader,
    bind_groups: Vec<Option<wgpu::BindGroup>>,
}

impl Drop for GpuMemory {
    fn drop(&mut self) {
        self.context.held.fetch_sub(self.used, Relaxed);
    }
}

pub(crate) fn totals_bytes(pass: &Pass) -> u64 {
    COUNTERS + 8 * pass.totals as u64
}

const STEP_USAGE: BufferUsages = BufferUsages::UNIFORM.union(BufferUsages::COPY_DST);

impl GpuMemory {
    /// Uploads the data set, as far as it fits. `fixed` are tables that last for the whole fit, and
    /// `duals` says how many floats of each piece's own, if any, must stay on the device.
    pub fn new(gpu: &Gpu, pieces: &[&[u8]], fixed: &[u8], duals: &[usize]) -> Result<Self> {
        let context = &gpu.context;
        let mut memory = Self {
            context: context.clone(),
            budget: gpu.memory,
            used: 0,
            shared: Vec::new(),
            steps: context.buffer(STEP_BYTES as u64, STEP_USAGE),
            readback: context.readback(0),
            duals: Vec::new(),
            resident: Vec::new(),
            slot: None,
            uploader: Uploader::default(),
            bind_groups: Vec::new(),
        };
        for bytes in [0, fixed.len(), 0, 0, 0, 0] {
            let buffer = memory.make_room(bytes as u64)?;
            memory.shared.push(buffer);
        }
        memory.uploader.upload(context, &memory.shared[SharedBuffer::Fixed as usize], fixed)?;
        for piece in 0..pieces.len() {
            let buffer = memory.make_room(4 * *duals.get(piece).unwrap_or(&0) as u64)?;
            memory.duals.push(buffer);
        }
        for piece in pieces {
            let Some(buffer) = memory.allocate(piece.len() as u64)? else { break };
            memory.uploader.upload(context, &buffer, piece)?;
            memory.resident.push(buffer);
        }
        Ok(memory)
    }

    pub fn shared(&self, which: SharedBuffer) -> &Buffer {
        &self.shared[which as usize]
    }

    /// The slot that a piece must be written to before it is used, if it is not resident.
    pub fn slot(&self, piece: usize) -> Option<&Buffer> {
        self.slot.as_ref().filter(|_| piece >= self.resident.len())
    }

    /// `None` if the budget or the card has no room.
    fn allocate(&mut self, bytes: u64) -> Result<Option<Buffer>> {
        let (context, limits) = (&self.context, &self.context.limits);
        let largest = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size);
        if bytes > largest {
            return Err(context.fault(message!("allows buffers of {largest} bytes, and this job "
                "needs one of {bytes}; use " [device = "cpu"])));
        }
        // Pipelines and wgpu's own staging need room too, and running out there loses the device.
        let needed = self.used + bytes;
        let spare = (needed / 8).min(largest).min(MOST_SPARE);
        if self.budget.is_some_and(|budget| needed > budget)
            || context.faults.memory.is_some_and(|card| needed + spare > card)
        {
            return Ok(None);
        }
        let scope = context.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_DST | BufferUsages::COPY_SRC;
        let buffer = context.buffer(bytes, usage);
        context.buffer(spare, BufferUsages::STORAGE).destroy();
        if pollster::block_on(scope.pop()).is_some() {
            return Ok(None);
        }
        self.used += buffer.size();
        context.held.fetch_add(buffer.size(), Relaxed);
        self.bind_groups.clear();
        Ok(Some(buffer))
    }

    fn free(&mut self, buffer: &Buffer) -> Result<()> {
        self.used -= buffer.size();
        self.context.held.fetch_sub(buffer.size(), Relaxed);
        self.bind_groups.clear();
        buffer.destroy();
        self.context.wait(None)
    }

    /// Allocates, turning resident pieces into streamed ones until there is room.
    fn make_room(&mut self, bytes: u64) -> Result<Buffer> {
        loop {
            if let Some(buffer) = self.allocate(bytes)? {
                return Ok(buffer);
            }
            let evicted = self.resident.pop().ok_or_else(|| self.exhausted(bytes))?;
            self.free(&evicted)?;
        }
    }

    fn exhausted(&self, bytes: u64) -> Error {
        let needed = self.used + bytes;
        match self.budget {
            Some(budget) if needed > budget => error!(Device, [gpu_memory] " allows {budget} "
                "bytes, and even with its rows streamed this job needs more than {needed}; "
                "raise it or use " [device = "cpu"]),
            _ => self.context.fault(message!("could not allocate {bytes} bytes beside the "
                (self.used) " in use; lower " [gpu_memory] " or use " [device = "cpu"])),
        }
    }

    /// Grows the buffers to what `pass` needs. A pass like the last one allocates nothing.
    pub fn prepare(&mut self, pass: &Pass, pieces: &[&[u8]]) -> Result<()> {
        for (which, bytes) in [
            (SharedBuffer::Constants, 4 * pass.constants.len() as u64),
            (SharedBuffer::Scratch, 4 * pass.scratch as u64),
            (SharedBuffer::Partials, 4 * pass.partials as u64),
            (SharedBuffer::Totals, totals_bytes(pass)),
            (SharedBuffer::Gradients, 4 * pass.gradients as u64),
        ] {
            if self.shared(which).size() < bytes {
                self.free(&self.shared(which).clone())?;
                self.shared[which as usize] = self.make_room(bytes)?;
            }
        }
        if self.resident.len() < pieces.len() && self.slot.is_none() {
            let largest = pieces.iter().map(|piece| piece.len() as u64).max();
            self.slot = Some(self.make_room(largest.unwrap_or_default())?);
        }
        if self.steps.size() < pass.steps.len() as u64 {
            self.steps = self.context.buffer(pass.steps.len() as u64, STEP_USAGE);
            self.bind_groups.clear();
        }
        if self.readback.size() < totals_bytes(pass) {
            self.readback = self.context.readback(totals_bytes(pass));
        }
        self.bind_groups.resize(pieces.len(), None);
        Ok(())
    }

    pub fn bind_group(&mut self, piece: usize) -> wgpu::BindGroup {
        if let Some(group) = &self.bind_groups[piece] {
            return group.clone();
        }
        let size = wgpu::BufferSize::new(STEP_BYTES as u64);
        let step = wgpu::BufferBinding { buffer: &self.steps, offset: 0, size };
        let data = self.slot(piece).unwrap_or_else(|| &self.resident[piece]);
        let mut resources = vec![wgpu::BindingResource::Buffer(step), data.as_entire_binding()];
        resources.extend(self.shared.iter().map(Buffer::as_entire_binding));
        resources.push(self.duals[piece].as_entire_binding());
        let entry = |(binding, resource)| wgpu::BindGroupEntry { binding, resource };
        let entries: Vec<_> = (0..).zip(resources).map(entry).collect();
        let layout = &self.context.bindings;
        let descriptor = wgpu::BindGroupDescriptor { label: None, layout, entries: &entries };
        let group = self.context.device.create_bind_group(&descriptor);
        self.bind_groups[piece].insert(group).clone()
    }
}
