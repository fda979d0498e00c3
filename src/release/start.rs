//! The first clusters. The rows are halved again and again along their main axis, and every group is cut at
//! its own quantile, so that each half has just what its clusters' quotas ask for.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::axis::{AxisFinder, Placed};
use super::clusters::Clusters;
use super::points::Points;
use super::quotas::Quota;

/// Fewer rows are halved by one thread.
const WORTH_THREADS: usize = 1 << 14;
const POWER_STEPS: usize = 2;

/// `rows` are sorted by side. Those of a side that has no quota are riders.
pub(super) fn clusters(
    points: &Points,
    mut rows: Vec<Placed>,
    quotas: &[Quota],
    mut random: ChaCha8Rng,
) -> Clusters {
    let mut quotas = Vec::from_iter(
        quotas.iter().flat_map(|own| std::iter::repeat_n(&own.rows[..], own.clusters)),
    );
    quotas.shuffle(&mut random);
    let mut sizes = vec![0; quotas.len()];
    Halver::new(points, random).halve(&mut rows, &quotas, &mut sizes);
    let (rows, sides) = rows.into_iter().map(|own| (own.row, own.side)).unzip();
    Clusters::new(rows, sides, &sizes)
}

struct Halver<'a> {
    points: &'a Points,
    finder: AxisFinder<'a>,
    random: ChaCha8Rng,
    upper: Vec<Placed>,
}

impl<'a> Halver<'a> {
    fn new(points: &'a Points, random: ChaCha8Rng) -> Self {
        Self { points, finder: AxisFinder::new(points), random, upper: Vec::new() }
    }

    /// Sorts the rows by cluster and then by side, and gives each cluster's size.
    fn halve(&mut self, rows: &mut [Placed], quotas: &[&[usize]], sizes: &mut [u32]) {
        if let [size] = sizes {
            return *size = rows.len() as u32;
        }
        // A side needs a few rows in the sample to show any difference.
        let sample = (rows.len() / 4).clamp(16, 1024).max(4 * quotas[0].len());
        self.finder.find(rows, sample, POWER_STEPS, &mut self.random);
        let (finder, is_large) = (&self.finder, rows.len() >= WORTH_THREADS);
        if is_large {
            rows.par_chunks_mut(WORTH_THREADS / 4).for_each(|rows| finder.place(rows));
        } else {
            finder.place(rows);
        }

        let (first, second) = quotas.split_at(quotas.len() / 2);
        let count = self.cut(rows, first);
        let ((lower, upper), (sizes, others)) =
            (rows.split_at_mut(count), sizes.split_at_mut(first.len()));
        if is_large {
            self.upper = Vec::new();
            let mut other = Self::new(self.points, ChaCha8Rng::from_rng(&mut self.random));
            rayon::join(|| self.halve(lower, first, sizes), || other.halve(upper, second, others));
        } else {
            self.halve(lower, first, sizes);
            self.halve(upper, second, others);
        }
    }

    /// Moves the lowest rows that fill these quotas to the front, and returns their number.
    fn cut(&mut self, rows: &mut [Placed], quotas: &[&[usize]]) -> usize {
        let (mut start, mut filled, mut cuts) = (0, 0, 0.0);
        self.upper.clear();
        while start < rows.len() {
            let side = rows[start].side;
            let end = start + rows[start..].partition_point(|own| own.side == side);
            let own = &mut rows[start..end];
            let taken = match usize::from(side) {
                group if group < quotas[0].len() => quotas.iter().map(|quota| quota[group]).sum(),
                // Riders come last, and are cut where the groups were on average.
                _ => own.iter().filter(|row| row.place * (start as f32) < cuts).count(),
            };
            let (size, at) = (own.len() as f32, taken.min(own.len() - 1));
            cuts +=
                size * own.select_nth_unstable_by(at, |a, b| a.place.total_cmp(&b.place)).1.place;
            self.upper.extend_from_slice(&own[taken..]);
            rows.copy_within(start..start + taken, filled);
            (start, filled) = (end, filled + taken);
        }
        rows[filled..].copy_from_slice(&self.upper);
        filled
    }
}
