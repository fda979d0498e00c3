//! The triplets that a known metric implies.

use std::collections::HashSet;

use ndarray::ArrayView2;
use rand::RngExt;
use rand::seq::SliceRandom;

use super::squared_distance;
use crate::diagnostic::{Error, ErrorKind, Result, bail};
use crate::io::Triplets;
use crate::run::random::{self, Purpose};

const MAX_IMPLIED: usize = 100_000_000;

/// The triplets (i, j, k) for which row i of `points` is nearer to row j than to row k: all of
/// them, or a seeded `sample` of that many distinct ones. Ties, up to rounding, are left out.
///
/// For a metric GᵀG, pass the rows times Gᵀ, such as the values of
/// [`MetricModel::transform`](crate::MetricModel::transform).
///
/// ```
/// let points = fairmetric::ndarray::array![[0.0], [1.0], [2.0]];
/// // The middle point is equally far from both ends, so it anchors nothing.
/// assert_eq!(fairmetric::implied_triplets(points.view(), None, 0)?.len(), 2);
/// # Ok::<(), fairmetric::Error>(())
/// ```
pub fn implied_triplets(
    points: ArrayView2<'_, f64>,
    sample: Option<usize>,
    seed: u64,
) -> Result<Triplets> {
    if points.iter().any(|x| !x.is_finite()) {
        bail!(Data, "the points must be finite");
    }
    let n = points.nrows();
    let possible = n.saturating_mul(n.saturating_sub(1)).saturating_mul(n.saturating_sub(2)) / 2;
    let wanted = sample.unwrap_or(possible).min(possible);
    if wanted > MAX_IMPLIED {
        return Err(Error::new(
            ErrorKind::Limit,
            format!(
                "{wanted} triplets is above the limit of {MAX_IMPLIED} implied triplets; ask for a sample"
            ),
        ));
    }
    let distance = |a: usize, b: usize| squared_distance(points.row(a), points.row(b));
    let ordered = |[i, j, k]: [usize; 3]| {
        let (to_j, to_k) = (distance(i, j), distance(i, k));
        let is_clear = i != j && i != k && (to_j - to_k).abs() > 1e-12 * (to_j + to_k);
        is_clear.then_some(if to_j < to_k { [i, j, k] } else { [i, k, j] })
    };
    let mut random = random::stream(seed, Purpose::Sample, 0);
    if wanted.saturating_mul(4) < possible {
        let mut taken = HashSet::new();
        let draws = (0..100 * wanted + 10_000)
            .map(|_| [(); 3].map(|()| random.random_range(0..n as u64) as usize));
        let distinct = draws.filter_map(ordered).filter(|&triplet| taken.insert(triplet));
        let triplets: Vec<_> = distinct.take(wanted).collect();
        if triplets.len() == wanted {
            return Triplets::from_rows(triplets);
        }
        if possible > MAX_IMPLIED {
            bail!(Data, "nearly all triplets of these points are ties");
        }
    }
    let all = (0..n).flat_map(|i| (0..n).flat_map(move |j| (j + 1..n).map(move |k| [i, j, k])));
    let mut triplets: Vec<_> = all.filter_map(ordered).collect();
    if triplets.len() > wanted {
        triplets.shuffle(&mut random);
        triplets.truncate(wanted);
    }
    Triplets::from_rows(triplets)
}
