//! Chooses how a model's categories are looked up, and lays its tables out for that.

use fearless_simd::Simd;

use super::crosses::Crosses;
use super::permutes::{self, Segment};
use crate::backend::aligned::Aligned;
use crate::backend::expansion::Offsets;
use crate::backend::tiles::Inputs;

#[derive(Default)]
pub(crate) struct Lookups {
    /// For a gather by permutes, if there are any.
    pub(super) segments: Vec<Segment>,
    /// For the scatter, and for a gather by rows.
    pub crosses: Crosses,
    /// The model's tables as the gather needs them. Empty if it reads them as they are.
    pub tables: Aligned,
}

impl Lookups {
    #[inline(always)]
    pub fn prepare<S: Simd>(
        &mut self,
        simd: S,
        inputs: &Inputs,
        constants: &[f32],
        at: Offsets,
        span_rows: usize,
    ) {
        self.segments = permutes::segments(inputs, simd.level());
        self.crosses = Crosses::new(inputs, at.stride, span_rows);
        match self.segments.is_empty() {
            true => self.crosses.join(simd, constants, at, &mut self.tables),
            false => {
                permutes::transpose_tables(&self.segments, inputs, constants, at, &mut self.tables)
            }
        }
    }
}
