//! Exact nearest neighbours by brute force, in memory linear in the rows.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use crate::data::Features;

const LANES: usize = 16;
/// Rows that look for neighbours together, sharing each load of the candidates.
const QUERIES: usize = 4;
/// Candidates that a batch of queries finishes with while they are in cache, in floats.
const CACHED: usize = 1 << 16;
const BATCH: usize = 64;

type Strip = [f32; LANES];

/// A row's nearest other rows, nearest first; ties go to the earlier row.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Neighbours {
    pub same_class: Vec<u32>,
    pub other_class: Vec<u32>,
}

/// The rows in blocks of 16. A block has a strip for each dense feature, each column's code, the
/// number of ones, and the class.
struct Blocks {
    strips: Vec<Strip>,
    rows: usize,
    dense: usize,
    columns: usize,
}

impl Blocks {
    fn new(features: &Features, classes: Option<&[u32]>) -> Self {
        let (rows, dense, columns) =
            (features.rows, features.shape.dense, features.shape.levels.len());
        let height = dense + columns + 2;
        let mut strips = vec![[0.0; LANES]; rows.div_ceil(LANES) * height];
        for row in 0..rows {
            // Measured from the first row, an offset costs no precision.
            let dense = features
                .dense_row(row)
                .iter()
                .zip(features.dense_row(0))
                .map(|(x, o)| (x - o) as f32);
            // NaN equals nothing, as an unseen category shares a one with nobody.
            let codes = (features.code_row(row).iter().zip(&features.shape.levels)).map(
                |(&code, &levels)| if (code as usize) < levels { code as f32 } else { f32::NAN },
            );
            let class = classes.map_or(0, |classes| classes[row]);
            let rest = [features.hot(row).count() as f32, class as f32];
            for (strip, value) in
                strips[row / LANES * height..].iter_mut().zip(dense.chain(codes).chain(rest))
            {
                strip[row % LANES] = value;
            }
        }
        Self { strips, rows, dense, columns }
    }

    fn height(&self) -> usize {
        self.dense + self.columns + 2
    }

    /// The values of four rows from `first` on, side by side. The last row stands in for any after.
    fn queries(&self, first: usize) -> Vec<[f32; QUERIES]> {
        let value = |row: usize, strip: usize| {
            self.strips[row / LANES * self.height() + strip][row % LANES]
        };
        let side_by_side =
            |strip| std::array::from_fn(|q| value((first + q).min(self.rows - 1), strip));
        (0..self.height()).map(side_by_side).collect()
    }
}

/// The nearest few so far, as (distance, row).
#[derive(Clone)]
struct Shortlist {
    entries: Vec<(f32, u32)>,
    capacity: usize,
    /// What a candidate must be nearer than.
    limit: f32,
}

impl Shortlist {
    fn new(capacity: usize) -> Self {
        let limit = if capacity == 0 { f32::NEG_INFINITY } else { f32::INFINITY };
        Self { entries: Vec::with_capacity(capacity + 1), capacity, limit }
    }

    fn offer(&mut self, distance: f32, row: usize) {
        if distance < self.limit {
            let place = self.entries.partition_point(|entry| entry.0 <= distance);
            self.entries.insert(place, (distance, row as u32));
            self.entries.truncate(self.capacity);
            if self.entries.len() == self.capacity {
                self.limit = self.entries[self.capacity - 1].0;
            }
        }
    }
}

/// Offers the rows of `strips`, which start at `first_row`, to four queries' shortlists.
#[simd]
fn scan<S: Simd>(
    simd: S,
    blocks: &Blocks,
    (strips, first_row): (&[Strip], usize),
    (queries, first_query): (&[[f32; QUERIES]], usize),
    lists: &mut [[Shortlist; 2]],
) {
    let (dense, coded) = (blocks.dense, blocks.dense + blocks.columns);
    for (index, block) in strips.chunks_exact(blocks.height()).enumerate() {
        let ones = f32x16::load_array_ref(simd, &block[coded]);
        let mut distances = [ones; QUERIES];
        for q in 0..QUERIES {
            distances[q] += queries[coded][q];
        }
        for (strip, own) in block[dense..coded].iter().zip(&queries[dense..]) {
            let codes = f32x16::load_array_ref(simd, strip);
            for q in 0..QUERIES {
                distances[q] = codes.simd_eq(own[q]).select(distances[q] - 2.0, distances[q]);
            }
        }
        for (strip, own) in block[..dense].iter().zip(queries) {
            let values = f32x16::load_array_ref(simd, strip);
            for q in 0..QUERIES {
                let difference = values - own[q];
                distances[q] = difference.mul_add(difference, distances[q]);
            }
        }
        let classes = &block[coded + 1];
        for q in 0..QUERIES {
            let (Some([same, other]), class) = (lists.get_mut(q), queries[coded + 1][q]) else {
                break;
            };
            let limit = (f32x16::load_array_ref(simd, classes).simd_eq(class))
                .select(f32x16::splat(simd, same.limit), f32x16::splat(simd, other.limit));
            if distances[q].simd_lt(limit).any_true() {
                let rows = (first_row + index * LANES..blocks.rows).zip(distances[q].to_array());
                for ((row, distance), &its_class) in rows.zip(classes) {
                    if row != first_query + q {
                        if its_class == class { &mut *same } else { &mut *other }
                            .offer(distance, row);
                    }
                }
            }
        }
    }
}

/// Each row's `same` nearest rows of its own class and `other` nearest of other classes, by
/// Euclidean distance in f32. Without `classes`, all rows are of one class. Once `stopped` is
/// true, the rows that remain are left out.
pub(crate) fn nearest(
    features: &Features,
    classes: Option<&[u32]>,
    same: usize,
    other: usize,
    stopped: impl Fn() -> bool + Sync,
) -> Vec<Neighbours> {
    let blocks = Blocks::new(features, classes);
    let blocks_at_once = (CACHED / LANES / blocks.height()).max(1);
    let search = |batch: usize| {
        let rows = batch * BATCH..features.rows.min((batch + 1) * BATCH);
        let mut lists = vec![[Shortlist::new(same), Shortlist::new(other)]; rows.len()];
        let queries: Vec<_> =
            rows.step_by(QUERIES).map(|first| (blocks.queries(first), first)).collect();
        for (part, strips) in blocks.strips.chunks(blocks_at_once * blocks.height()).enumerate() {
            let candidates = (strips, part * blocks_at_once * LANES);
            for ((values, first), lists) in queries.iter().zip(lists.chunks_mut(QUERIES)) {
                dispatch!(Level::new(), simd => scan(simd, &blocks, candidates, (values, *first), lists));
            }
        }
        lists.into_iter().map(|lists| {
            let [same_class, other_class] =
                lists.map(|list| list.entries.iter().map(|entry| entry.1).collect());
            Neighbours { same_class, other_class }
        })
    };
    let batches = (0..features.rows.div_ceil(BATCH)).into_par_iter();
    batches.filter(|_| !stopped()).flat_map_iter(search).collect()
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::data::Shape;
    use crate::run::random::{Purpose, stream};

    #[test]
    fn neighbours_match_a_full_sort_with_ties_and_unseen_categories() {
        for (seed, rows) in [1, 2, 17, 131].into_iter().enumerate() {
            let mut random = stream(seed as u64, Purpose::Synthetic, 0);
            let mut draw = |count: usize, below: u32| -> Vec<u32> {
                (0..count).map(|_| random.random_range(0..below)).collect()
            };
            let dense = draw(2 * rows, 4).into_iter().map(|x| 1e9 + f64::from(x)).collect();
            let shape = Shape { dense: 2, levels: vec![2, 2] };
            let features = Features { shape, rows, dense, codes: draw(2 * rows, 3) };
            let (classes, x) = (draw(rows, 3), features.expanded());
            for (row, found) in
                nearest(&features, Some(&classes), 3, 10, || false).into_iter().enumerate()
            {
                let mut order: Vec<usize> = (0..rows).filter(|&other| other != row).collect();
                order.sort_by_key(|&other| (&x.row(row) - &x.row(other)).pow2().sum() as u64);
                let first = |same: bool, count: usize| -> Vec<u32> {
                    let of_kind =
                        order.iter().filter(|&&other| (classes[other] == classes[row]) == same);
                    of_kind.take(count).map(|&other| other as u32).collect()
                };
                assert_eq!(
                    found,
                    Neighbours { same_class: first(true, 3), other_class: first(false, 10) }
                );
            }
        }
    }
}
