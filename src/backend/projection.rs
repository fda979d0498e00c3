//! Rows that a backend holds, to project them by one G after another.

use ndarray::ArrayView2;

use super::Backend;
use super::cpu::Projector;
use super::exact::projected;
use super::gpu::GpuProjection;
use super::select::BackendKind;
use crate::data::{Features, Shape};
use crate::diagnostic::Result;
use crate::problem::comparisons::centred;
use crate::simd::level;

/// Gives the points of the rows under a G. They may all be moved alike, and have f32's digits.
pub(crate) type Projection<'a> =
    Box<dyn FnMut(ArrayView2<'_, f64>) -> Result<Features> + Send + 'a>;

/// With fewer multiply-adds to a row, the host is about as quick.
const FEWEST_FOR_BACKEND: usize = 1 << 12;

impl Backend {
    /// For projections of this rank. The host takes small ones, and those that a GPU has no room for.
    pub fn projection<'a>(&self, rows: &'a Features, rank: usize) -> Result<Projection<'a>> {
        let (clock, count) = (self.clock.clone(), rows.rows);
        let is_large = rank * rows.shape.dense >= FEWEST_FOR_BACKEND;
        Ok(match &self.kind {
            BackendKind::Cpu if is_large => {
                let mut projector = Projector::new(&centred(rows.clone()));
                Box::new(move |g| {
                    clock.time(|| projector.project_items(level(), g));
                    Ok(points(&projector.points, projector.stride, count, rank))
                })
            }
            BackendKind::Gpu(gpu) if is_large && GpuProjection::fits(gpu, count, rank) => {
                let mut projection = GpuProjection::new(gpu, &centred(rows.clone()), rank)?;
                Box::new(move |g| {
                    let values = clock.time(|| projection.project(g))?;
                    Ok(points(values, rank.next_multiple_of(4), count, rank))
                })
            }
            _ => Box::new(move |g| Ok(projected(rows, g))),
        })
    }
}

/// The first so many `rows` of `values`, without their padding.
fn points<T: Copy + Into<f64>>(values: &[T], stride: usize, rows: usize, rank: usize) -> Features {
    let mut dense = Vec::with_capacity(rows * rank);
    for row in values.chunks(stride).take(rows) {
        dense.extend(row[..rank].iter().map(|&x| x.into()));
    }
    Features { shape: Shape { dense: rank, levels: Vec::new() }, rows, dense, codes: Vec::new() }
}
