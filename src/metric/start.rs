//! Starting points for a projection.

use ndarray::{Array2, ArrayView2};

use super::program::Program;
use crate::backend::exact::project;
use crate::problem::comparisons::Comparisons;
use crate::run::random::{self, Purpose};

/// The identity or seeded orthonormal rows, scaled so that a typical triplet's two distances
/// differ by the margin.
pub(super) fn fresh(data: &Comparisons, program: Program, seed: u64) -> Array2<f64> {
    let g = if program.rank == program.features {
        Array2::eye(program.rank)
    } else {
        orthonormal(program, seed)
    };
    let points = project(&data.items, g.view());
    let distance =
        |a: u32, b: u32| (&points.row(a as usize) - &points.row(b as usize)).pow2().sum();
    let sample = data.triplets.iter().step_by(data.triplets.len().div_ceil(20_000));
    let (mut difference, mut size, count) = (0.0, 0.0, sample.len() as f64);
    for &[i, j, k] in sample {
        let (near, far) = (distance(i, j), distance(i, k));
        difference += (far - near).abs() / count;
        size += (far + near) / 2.0 / count;
    }
    // One-hot items are all equally far apart, so there the distance itself sets the scale.
    let scale = if difference > 1e-6 * size { difference } else { size };
    if scale > 0.0 { g / scale.sqrt() } else { g }
}

/// A fitted G with a little noise: a row that is zero has no gradient and could never grow again.
pub(super) fn revived(g: ArrayView2<'_, f64>, seed: u64) -> Array2<f64> {
    let mut random = random::stream(seed, Purpose::Start, 0);
    let noise = 1e-3 * g.pow2().mean().unwrap_or(0.0).sqrt().max(1e-3);
    g.mapv(|x| x + noise * random::normal(&mut random))
}

fn orthonormal(program: Program, seed: u64) -> Array2<f64> {
    let mut random = random::stream(seed, Purpose::Start, 0);
    let mut g = Array2::from_shape_simple_fn((program.rank, program.features), || {
        random::normal(&mut random)
    });
    for index in 0..program.rank {
        let (done, mut rest) = g.view_mut().split_at(ndarray::Axis(0), index);
        let mut row = rest.row_mut(0);
        for earlier in done.rows() {
            let overlap = row.dot(&earlier);
            row.scaled_add(-overlap, &earlier);
        }
        let length = row.dot(&row).sqrt();
        row /= length;
    }
    g
}
