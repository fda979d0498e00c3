//! Merges rows that have the same embedding. A table of pairs repeats its queries and its documents. Kept
//! apart, a relevant document's copies would be negatives, and a held-out query's would be trained on.

use std::array::from_fn;

use rand::RngExt;
use rayon::prelude::*;

use super::screening::check_variety;
use crate::data::{Embeddings, JudgedQuery};
use crate::diagnostic::{Notices, Result};
use crate::provenance::fingerprint::mix;
use crate::run::random::{self, Purpose};

/// Copies are within this share of the rows' spread about their mean. An encoder gives one text slightly
/// different vectors in different batches, by about a third of this in half precision.
const NEAR: f32 = 3e-3;
/// Rounding to `f32` moves a unit vector by less.
const ROUNDING: f32 = 1e-6;
/// Rows are seen along random directions, a few for each of some grids. One grid may part two copies.
const GRIDS: usize = 4;
const AXES: usize = 4;
/// The side of a grid's cell, over the distance of copies.
const CELL: f32 = 32.0;
const BLOCK: usize = 512;

/// The judged queries without their copies, and the rows of the documents without theirs. The first of
/// some copies takes the judgements of all.
pub(super) fn merge_copies(
    judged: Vec<JudgedQuery>,
    queries: &Embeddings<'_>,
    documents: &Embeddings<'_>,
    notices: &mut Notices,
) -> Result<(Vec<JudgedQuery>, Vec<u32>)> {
    let mut corpus = Vec::from_iter(0..documents.rows() as u32);
    let first_documents = first_copies(documents, &corpus);
    check_variety(documents, &first_documents, "documents", notices)?;
    corpus.retain(|&row| first_documents[row as usize] == row);
    let rows = Vec::from_iter(judged.iter().map(|own| own.row));
    let (first_queries, mut pairs) = (first_copies(queries, &rows), Vec::new());
    check_variety(queries, &first_queries, "judged queries", notices)?;
    for (own, query) in judged.iter().zip(first_queries) {
        let graded = own.relevant.iter().copied().chain(own.irrelevant.iter().map(|&at| (at, 0.0)));
        pairs.extend(graded.map(|(at, grade)| (query, first_documents[at as usize], grade)));
    }
    let merged = JudgedQuery::gather(pairs);
    notices.count(
        judged.len() - merged.len(),
        "quer[y|ies] [has|have] the vector of an earlier one, and [is|are] merged with it",
    );
    notices.count(
        documents.rows() - corpus.len(),
        "document[s] [has|have] the vector of an earlier one, and [is|are] merged with it; the \
         figures are those of an index without copies",
    );
    Ok((merged, corpus))
}

/// A unit vector along the axes of each grid. On average, distances there are in proportion to the true ones.
type Seen = [[f32; AXES]; GRIDS];

/// Each column adds a random multiple of itself to one axis of each grid.
fn projected(of: &Embeddings<'_>, rows: &[u32]) -> Vec<Seen> {
    let mut random = random::stream(0, Purpose::Sample, 0);
    let mut draw = |_| (random.random_range(0..AXES), random::normal(&mut random) as f32);
    let terms: Vec<[_; GRIDS]> = (0..of.width()).map(|_| from_fn(&mut draw)).collect();
    let mut seen = vec![Seen::default(); rows.len()];
    seen.par_chunks_mut(BLOCK).zip(rows.par_chunks(BLOCK)).for_each(|(seen, rows)| {
        let (mut sums, mut squares) = ([[[0.0; BLOCK]; AXES]; GRIDS], [0.0; BLOCK]);
        of.for_each_column(rows, |column, numbers| {
            squares.iter_mut().zip(numbers).for_each(|(sum, &x)| *sum += f64::from(x).powi(2));
            for (sums, &(axis, factor)) in sums.iter_mut().zip(&terms[column]) {
                sums[axis].iter_mut().zip(numbers).for_each(|(sum, x)| *sum += factor * x);
            }
        });
        for (at, seen) in seen.iter_mut().enumerate() {
            let length = squares[at].sqrt() as f32;
            *seen = from_fn(|grid| from_fn(|axis| sums[grid][axis][at] / length));
        }
    });
    seen
}

fn squared_distance(a: &Seen, b: &Seen) -> f32 {
    a.as_flattened().iter().zip(b.as_flattened()).map(|(a, b)| (a - b).powi(2)).sum::<f32>()
        / GRIDS as f32
}

/// For each of some rows in ascending order, the first of them that it is a copy of, or itself.
pub(super) fn first_copies(of: &Embeddings<'_>, rows: &[u32]) -> Vec<u32> {
    let seen = projected(of, rows);
    // Two rows differ by the root of 2 times the spread.
    let apart = seen.iter().zip(seen.iter().rev()).map(|(a, b)| f64::from(squared_distance(a, b)));
    let spread = (apart.sum::<f64>() / (2 * rows.len()) as f64).sqrt() as f32;
    let near = (NEAR * spread).max(ROUNDING);

    // Each place points to an earlier copy, or to itself.
    let mut earlier = Vec::from_iter(0..rows.len());
    for grid in 0..GRIDS {
        // In the order of their cells, and within those along a diagonal, copies come next to each other.
        let place = |(at, seen): (usize, &Seen)| {
            let cell = seen[grid].map(|x| (x / (CELL * near)).floor() as i64 as u64);
            (cell.into_iter().fold(0, mix), seen[grid].iter().sum::<f32>(), at as u32)
        };
        let mut order: Vec<_> = seen.par_iter().enumerate().map(place).collect();
        order.par_sort_unstable_by(|a, b| {
            a.0.cmp(&b.0).then_with(|| a.1.total_cmp(&b.1).then(a.2.cmp(&b.2)))
        });
        for pair in order.windows(2) {
            if pair[0].0 == pair[1].0 && pair[1].1 - pair[0].1 <= 4.0 * near {
                // Their first copies are compared, or a chain of small steps could join far rows.
                let [a, b] = [pair[0].2, pair[1].2].map(|at| first_of(&mut earlier, at as usize));
                if squared_distance(&seen[a], &seen[b]) <= near * near {
                    earlier[a.max(b)] = a.min(b);
                }
            }
        }
    }
    (0..rows.len()).map(|at| rows[first_of(&mut earlier, at)]).collect()
}

/// Follows the pointers to their end, and shortens the way for the next time.
fn first_of(earlier: &mut [usize], mut at: usize) -> usize {
    while earlier[at] != at {
        earlier[at] = earlier[earlier[at]];
        at = earlier[at];
    }
    at
}
