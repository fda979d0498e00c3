//! Starting points.

use ndarray::{Array2, ArrayView2, Axis};

use crate::backend::exact::{self, project};
use crate::data::FeatureSource;
use crate::metric::program::Program;
use crate::problem::comparisons::{Comparisons, Weighting};
use crate::run::random::{self, Purpose};

/// Comparisons that set a start's scale.
const SAMPLE: usize = 20_000;

/// The parameters to start from: near `init`, or else fresh ones.
pub(crate) fn first(
    data: &Comparisons,
    program: Program,
    init: Option<ArrayView2<'_, f64>>,
    seed: u64,
) -> Vec<f64> {
    let metric = match (init, program.is_diagonal()) {
        (Some(weights), true) => weights.to_owned(),
        (None, true) => Array2::from_elem((1, program.features), program.prior.unwrap_or(0.0)),
        (Some(g), false) => revived(g, seed),
        (None, false) => fresh(data, program, seed),
    };
    let mut parameters: Vec<f64> = metric.iter().copied().collect();
    if program.has_pairs {
        let distances = exact::distances(data, program.weighting(&parameters), sample(data));
        parameters.push(exact::mean_distance(&distances) * program.cutoff_scale());
    }
    parameters
}

fn sample(data: &Comparisons) -> impl Iterator<Item = usize> {
    (0..data.len()).step_by(data.len().div_ceil(SAMPLE))
}

/// The identity or seeded orthonormal rows, scaled so that a typical triplet's two distances
/// differ by the margin. Under a prior, the prior along the items' principal axes.
pub(crate) fn fresh(data: &Comparisons, program: Program, seed: u64) -> Array2<f64> {
    let mut random = random::stream(seed, Purpose::Start, 0);
    let shape = (program.rank, program.features);
    let g = match program.rank == program.features {
        true => Array2::eye(program.rank),
        false => orthonormal(Array2::from_shape_simple_fn(shape, || random::normal(&mut random))),
    };
    match program.prior {
        None if program.rank == program.features => {
            g / margin(data, Weighting::Diagonal(&vec![1.0; program.rank])).sqrt()
        }
        Some(prior) if program.rank == program.features => g * prior.sqrt(),
        Some(prior) => principal(data, g) * prior.sqrt(),
        None => &g / margin(data, Weighting::Projection(g.view())).sqrt(),
    }
}

/// By how much a typical comparison's two distances differ.
pub(crate) fn margin(data: &Comparisons, weighting: Weighting<'_>) -> f64 {
    let distances = exact::distances(data, weighting, sample(data));
    let total: f64 = distances.iter().map(|measured| measured.weight).sum();
    let (mut difference, mut size) = (0.0, 0.0);
    for exact::Measured { near, far, weight, .. } in distances {
        difference += weight * (far - near).abs() / total;
        size += weight * (far + near) / 2.0 / total;
    }
    // One-hot items are all equally far apart, so there the distance itself sets the scale.
    let scale = if difference > 1e-6 * size { difference } else { size };
    if scale > 0.0 { scale } else { 1.0 }
}

/// A fitted G with a little noise: a row that is zero has no gradient and could never grow again.
fn revived(g: ArrayView2<'_, f64>, seed: u64) -> Array2<f64> {
    let mut random = random::stream(seed, Purpose::Start, 0);
    let noise = 1e-3 * g.pow2().mean().unwrap_or(0.0).sqrt().max(1e-3);
    g.mapv(|x| x + noise * random::normal(&mut random))
}

/// Turns orthonormal rows towards the directions in which some of the items vary most.
fn principal(data: &Comparisons, mut g: Array2<f64>) -> Array2<f64> {
    let most = ((1 << 21) / g.ncols()).max(2 * g.nrows());
    let rows = (0..data.items.rows as u32).step_by(data.items.rows.div_ceil(most));
    let items = data.items.encode(&Vec::from_iter(rows));
    let x = items.expanded();
    for _ in 0..6 {
        let points = project(&items, g.view());
        let turned = (&points - &points.sum_axis(Axis(0)) / items.rows as f64).t().dot(&x);
        // The old rows keep the rank where the items span less.
        let size = turned.pow2().sum().sqrt().max(f64::MIN_POSITIVE);
        g = orthonormal(turned / size + 1e-6 * g);
    }
    g
}

fn orthonormal(mut g: Array2<f64>) -> Array2<f64> {
    for index in 0..g.nrows() {
        let (done, mut rest) = g.view_mut().split_at(Axis(0), index);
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
