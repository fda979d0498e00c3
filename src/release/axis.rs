//! Lines rows up along the direction in which they differ most.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::points::{AT_ONCE, Points};

#[derive(Clone, Copy, Default)]
pub(super) struct Placed {
    pub row: u32,
    /// The axis is that of the differences within the sides, and a side's rows must be neighbours.
    pub side: u16,
    /// Where a row stands for its cluster, that cluster.
    pub cluster: u32,
    /// Where the row is along the axis.
    pub place: f32,
}

/// Room for finding axes, which a thread keeps from one to the next.
pub(super) struct AxisFinder<'a> {
    points: &'a Points,
    axis: Vec<f32>,
    sample: Vec<Placed>,
}

impl<'a> AxisFinder<'a> {
    pub fn new(points: &'a Points) -> Self {
        Self { points, axis: vec![0.0; points.features()], sample: Vec::new() }
    }

    /// Takes a random direction through about so many of the rows, and turns it towards the main axis by
    /// some steps of the power method.
    pub fn find(&mut self, rows: &[Placed], size: usize, steps: usize, random: &mut ChaCha8Rng) {
        let Self { points, axis, sample } = self;
        sample.clear();
        let chosen = rows.iter().step_by(rows.len().div_ceil(size));
        sample.extend(chosen.map(|&own| Placed { place: random.random(), ..own }));
        for step in 0..=steps {
            if step > 0 {
                sample.iter_mut().for_each(|own| own.place = along(points, axis, own.row));
            }
            let largest =
                sample.iter().fold(f32::MIN_POSITIVE, |most, own| most.max(own.place.abs()));
            axis.fill(0.0);
            for side in sample.chunk_by(|a, b| a.side == b.side) {
                let mean = side.iter().map(|own| own.place).sum::<f32>() / side.len() as f32;
                for own in side {
                    let ((dense, hot), share) = (points.row(own.row), (own.place - mean) / largest);
                    axis.iter_mut().zip(dense).for_each(|(sum, value)| *sum += share * value);
                    hot.iter().for_each(|&feature| axis[feature as usize] += share);
                }
            }
            axis.iter_mut().zip(&points.weights).for_each(|(sum, weight)| *sum *= weight);
        }
    }

    /// Places the rows along the axis that was found last.
    pub fn place(&self, rows: &mut [Placed]) {
        for rows in rows.chunks_mut(AT_ONCE) {
            self.points.fetch(rows.iter().map(|own| own.row));
            rows.iter_mut().for_each(|own| own.place = along(self.points, &self.axis, own.row));
        }
    }
}

#[inline(always)]
fn along(points: &Points, axis: &[f32], row: u32) -> f32 {
    let ((dense, hot), mut sums) = (points.row(row), [0.0; 4]);
    let (quads, others) = dense.as_chunks::<4>();
    for (values, axis) in quads.iter().zip(axis.as_chunks::<4>().0) {
        (0..4).for_each(|at| sums[at] += values[at] * axis[at]);
    }
    let others: f32 = others.iter().zip(&axis[4 * quads.len()..]).map(|(a, b)| a * b).sum();
    let levels: f32 = hot.iter().map(|&feature| axis[feature as usize]).sum();
    (sums[0] + sums[1]) + (sums[2] + sums[3]) + others + levels
}
