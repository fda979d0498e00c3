//! Device buffers. The data set is cut into *pieces*: as many as fit stay on the device, and the
//! rest stream through one slot. The user's limit and the card's own limit act the same way.

use std::sync::Arc;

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

/// The host's copy of the data set.
pub(crate) trait HostData {
    fn pieces(&self) -> Vec<&[u8]>;

    /// Tables that last for the whole fit.
    fn fixed(&self) -> &[u8] {
        &[]
    }

    /// How many floats of this piece's own must stay on the device.
    fn duals(&self, _index: usize) -> usize {
        0
    }
}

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
    context: Arc<GpuContext>,
    budget: Option<u64>,
    used: u64,
    shared: Vec<wgpu::Buffer>,
    pub steps: wgpu::Buffer,
    pub readback: wgpu::Buffer,
    /// One per piece.
    pub duals: Vec<wgpu::Buffer>,
    /// The first pieces.
    resident: Vec<wgpu::Buffer>,
    slot: Option<wgpu::Buffer>,
    pub uploader: Uploader,
    bind_groups: Vec<Option<wgpu::BindGroup>>,
}

pub(crate) fn totals_bytes(pass: &Pass) -> u64 {
    COUNTERS + 8 * pass.totals as u64
}

const STEP_USAGE: wgpu::BufferUsages =
    wgpu::BufferUsages::UNIFORM.union(wgpu::BufferUsages::COPY_DST);

impl GpuMemory {
    /// Uploads the data set, as far as it fits.
    pub fn new(gpu: &Gpu, source: &dyn HostData) -> Result<Self> {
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
        for bytes in [0, source.fixed().len(), 0, 0, 0, 0] {
            let buffer = memory.make_room(bytes as u64)?;
            memory.shared.push(buffer);
        }
        let fixed = &memory.shared[SharedBuffer::Fixed as usize];
        memory.uploader.upload(context, fixed, source.fixed())?;
        let pieces = source.pieces();
        for piece in 0..pieces.len() {
            let buffer = memory.make_room(4 * source.duals(piece) as u64)?;
            memory.duals.push(buffer);
        }
        for piece in pieces {
            let Some(buffer) = memory.allocate(piece.len() as u64)? else { break };
            memory.uploader.upload(context, &buffer, piece)?;
            memory.resident.push(buffer);
        }
        Ok(memory)
    }

    pub fn shared(&self, which: SharedBuffer) -> &wgpu::Buffer {
        &self.shared[which as usize]
    }

    /// The slot that a piece must be written to before it is used, if it is not resident.
    pub fn slot(&self, piece: usize) -> Option<&wgpu::Buffer> {
        self.slot.as_ref().filter(|_| piece >= self.resident.len())
    }

    /// `None` if the budget or the card has no room.
    fn allocate(&mut self, bytes: u64) -> Result<Option<wgpu::Buffer>> {
        use wgpu::BufferUsages as Usage;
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
        let buffer = context.buffer(bytes, Usage::STORAGE | Usage::COPY_DST | Usage::COPY_SRC);
        context.buffer(spare, Usage::STORAGE).destroy();
        if pollster::block_on(scope.pop()).is_some() {
            return Ok(None);
        }
        self.used += buffer.size();
        self.bind_groups.clear();
        Ok(Some(buffer))
    }

    fn free(&mut self, buffer: &wgpu::Buffer) -> Result<()> {
        self.used -= buffer.size();
        self.bind_groups.clear();
        buffer.destroy();
        self.context.wait(None)
    }

    /// Allocates, turning resident pieces into streamed ones until there is room.
    fn make_room(&mut self, bytes: u64) -> Result<wgpu::Buffer> {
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
        let storage = [data].into_iter().chain(&self.shared).chain([&self.duals[piece]]);
        let entries: Vec<_> = [wgpu::BindingResource::Buffer(step)]
            .into_iter()
            .chain(storage.map(wgpu::Buffer::as_entire_binding))
            .zip(0..)
            .map(|(resource, binding)| wgpu::BindGroupEntry { binding, resource })
            .collect();
        let layout = &self.context.bindings;
        let descriptor = wgpu::BindGroupDescriptor { label: None, layout, entries: &entries };
        let group = self.context.device.create_bind_group(&descriptor);
        self.bind_groups[piece].insert(group).clone()
    }
}
