//! Copies data to the device through two small staging buffers: the host fills one while the device
//! reads the other.

use super::context::GpuContext;
use crate::diagnostic::Result;

/// wgpu prefers to put a buffer that the host writes in the card's own memory, where there may be
/// only 256 MiB that the host can reach. So an upload is staged in parts.
const MOST_STAGED: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct Uploader {
    /// Each buffer, and the submission that last read it.
    staging: [Option<(wgpu::Buffer, Option<wgpu::SubmissionIndex>)>; 2],
}

impl Uploader {
    /// Overwrites the start of `target`, after all that has been submitted.
    pub fn upload(
        &mut self,
        context: &GpuContext,
        target: &wgpu::Buffer,
        data: &[u8],
    ) -> Result<()> {
        for (index, part) in data.chunks(MOST_STAGED).enumerate() {
            self.staging.swap(0, 1);
            let (bytes, slot) = (part.len() as u64, &mut self.staging[0]);
            slot.take_if(|(buffer, _)| buffer.size() < bytes);
            let usage = wgpu::BufferUsages::MAP_WRITE | wgpu::BufferUsages::COPY_SRC;
            let (buffer, last_use) =
                slot.get_or_insert_with(|| (context.buffer(bytes, usage), None));
            context.map(buffer, wgpu::MapMode::Write, bytes, last_use.take())?;
            let mapped = buffer.get_mapped_range_mut(..bytes);
            copy(mapped.map_err(|_| context.unmappable())?.slice(..), part);
            buffer.unmap();
            let mut encoder = context.device.create_command_encoder(&Default::default());
            encoder.copy_buffer_to_buffer(buffer, 0, target, (index * MOST_STAGED) as u64, bytes);
            *last_use = context.queue.submit([encoder.finish()]);
        }
        Ok(())
    }
}

/// Copies on all threads.
fn copy(mut target: wgpu::WriteOnly<'_, [u8]>, source: &[u8]) {
    if source.len() <= 1 << 20 {
        return target.copy_from_slice(source);
    }
    let half = source.len() / 2;
    let (first, second) = target.split_at(half);
    rayon::join(|| copy(first, &source[..half]), || copy(second, &source[half..]));
}
