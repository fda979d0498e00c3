//! Projects rows that stay on the device, and reads their points back.

use ndarray::ArrayView2;

use super::Gpu;
use super::items::GpuItems;
use super::matrices::hand_back;
use super::session::Session;
use crate::data::Features;
use crate::diagnostic::Result;

pub(crate) struct GpuProjection {
    items: GpuItems,
    session: Session,
}

impl GpuProjection {
    /// Whether there is room for so many points. Each float is in scratch, and twice among the totals.
    pub fn fits(gpu: &Gpu, rows: usize, rank: usize) -> bool {
        3 * rows.next_multiple_of(4) * rank.next_multiple_of(4) <= gpu.capacity().scratch
    }

    pub fn new(gpu: &Gpu, rows: &Features, rank: usize) -> Result<Self> {
        let items = GpuItems::new(rows, rank, gpu.capacity());
        let fixed = items.first_inputs();
        let session = Session::new(gpu, &items.pieces(), bytemuck::cast_slice(&fixed), &[])?;
        Ok(Self { items, session })
    }

    /// The points, in rows of the rank rounded up to 4.
    pub fn project(&mut self, g: ArrayView2<'_, f64>) -> Result<&[f64]> {
        let Self { items, session } = self;
        let (pass, quads) = (&mut session.pass, g.nrows().div_ceil(4));
        pass.begin();
        items.upload(pass, g);
        items.project(pass, None, quads);
        hand_back(pass, 0, pass.scratch / 4, 0);
        session.run(&items.pieces())?;
        Ok(&session.totals)
    }
}
