//! The search for neighbours, against a full sort.

use rand::RngExt;

use super::on_backends;
use crate::backend::{Backend, neighbours};
use crate::data::{Features, Shape};
use crate::problem::neighbours::{Nearest, Neighbourhood};
use crate::run::random::{Purpose, stream};

on_backends! {
    neighbours_match_a_full_sort: reference, cpu, gpu, gpu_tiny_limits;
}

/// Whole numbers, so that ties are exact, in two clumps too far apart for f32 to measure within one.
pub(crate) fn points(rows: usize, dense: usize, below: u32, apart: f64) -> (Features, Vec<u32>) {
    let mut random = stream(rows as u64, Purpose::Synthetic, 0);
    let mut draw = |count: usize, below: u32| -> Vec<u32> {
        (0..count).map(|_| random.random_range(0..below)).collect()
    };
    let values = draw(dense * rows, below).into_iter().enumerate();
    let values = values.map(|(at, x)| 1e9 + f64::from(x) + apart * (at / dense % 2) as f64);
    // Code 2 is a category that training never saw.
    let shape = Shape { dense, levels: vec![2, 2] };
    (Features { shape, rows, dense: values.collect(), codes: draw(2 * rows, 3) }, draw(rows, 3))
}

fn by_full_sort(among: Neighbourhood<'_>, query: u32, distance: impl Fn(usize) -> f64) -> Nearest {
    let others = (0..among.candidates as u32).filter(|&row| row != query);
    let mut sorted = Vec::from_iter(others.map(|row| (distance(row as usize), row)));
    sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
    [0, 1].map(|side| {
        let is_other = |row| among.class(row) != among.class(query);
        let of_side = sorted.iter().filter(|entry| is_other(entry.1) == (side == 1));
        Vec::from_iter(of_side.copied().take(among.wanted[side]))
    })
}

fn neighbours_match_a_full_sort(backend: &Backend) {
    for (rows, candidates, dense, below, apart) in [
        (1, 1, 2, 4, 0.0),
        (2, 1, 2, 4, 0.0),
        (17, 17, 0, 4, 0.0),
        (131, 131, 2, 2, 0.0),
        (150, 100, 3, 9, 1e6),
        (330, 300, 19, 1000, 0.0),
    ] {
        let (points, classes) = points(rows, dense, below, apart);
        let (x, queries) = (points.expanded(), Vec::from_iter((0..rows as u32).rev()));
        for (classes, wanted) in [(Some(&classes[..]), [3, 10]), (None, [7, 0])] {
            let among = Neighbourhood { points: &points, candidates, classes, wanted };
            let found =
                neighbours::nearest(&mut backend.clone(), among, &queries, || false).unwrap();
            assert_eq!(found.len(), rows);
            for (&query, found) in queries.iter().zip(found) {
                let distance = |row| (&x.row(query as usize) - &x.row(row)).pow2().sum();
                let expected = by_full_sort(among, query, distance);
                assert_eq!(found, expected, "query {query} of {rows}");
            }
        }
    }
}

#[test]
fn rows_that_are_all_but_equal_have_the_neighbours_of_a_full_sort() {
    let (rows, mut random) = (4200, stream(0, Purpose::Synthetic, 0));
    // Two clumps, one with a tighter one and with duplicates inside it, among ordinary rows.
    let spread = |row: usize| [1e-7, 1e-7, 1e-12, 0.0, 1.0, 1e-7][row % 6];
    let value =
        |at: usize| 5.0 * f64::from(at / 3 % 6 == 5) + spread(at / 3) * random.random::<f64>();
    let (shape, dense) = (Shape { dense: 3, levels: vec![] }, (0..3 * rows).map(value).collect());
    let points = Features { shape, rows, dense, codes: vec![] };
    let classes = Vec::from_iter((0..rows as u32).map(|row| row % 5));
    let queries = Vec::from_iter(0..rows as u32);
    for (classes, wanted) in [(Some(&classes[..]), [3, 10]), (None, [7, 0])] {
        let among = Neighbourhood { points: &points, candidates: rows - 100, classes, wanted };
        assert!(crate::backend::clumps::find(among, &queries).len() >= 2);
        let found =
            neighbours::nearest(&mut super::on(crate::Device::Cpu), among, &queries, || false)
                .unwrap();
        for (query, found) in found.into_iter().enumerate().step_by(7) {
            let expected = by_full_sort(among, query as u32, |row| among.distance(query, row));
            assert_eq!(found, expected, "query {query}");
        }
    }
}
