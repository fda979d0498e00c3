//! The passes of a metric for search against JAX, from scripts/make_retrieval_vectors.py, and against
//! plain cosines.

use ndarray::{Array2, Axis};
use rand::RngExt;
use serde_json::Value;

use super::vectors::{get, numbers};
use super::{assert_close, on_backends};
use crate::backend::cpu::CpuRetrieval;
use crate::backend::reference::ReferenceRetrieval;
use crate::backend::{Backend, RetrievalBackend};
use crate::problem::retrieval::{Best, Cosines, Count, DOUBT, Maps, Probe, SPAN, Scan, Softmax};
use crate::run::random::{Purpose, normal, stream};

fn flat(matrix: &Array2<f32>) -> Vec<f64> {
    matrix.iter().map(|&x| x.into()).collect()
}

fn the_loss_and_its_gradient_are_those_of_jax(backend: &Backend) {
    let cases: Vec<Value> =
        serde_json::from_str(include_str!("../../../tests/fixtures/vectors/retrieval.json"))
            .unwrap();
    assert_eq!(cases.len(), 4);
    for case in cases {
        let [queries, documents, matrix, shares] = ["queries", "documents", "matrix", "shares"]
            .map(|name| {
                let rows: Vec<Vec<f32>> = get(&case[name]);
                Array2::from_shape_vec((rows.len(), rows[0].len()), rows.concat()).unwrap()
            });
        let relevant = shares
            .rows()
            .into_iter()
            .map(|row| (0..).zip(row.to_vec()).filter(|own| own.1 > 0.0).collect());
        let (relevant, log_weights) =
            (Vec::from_iter(relevant), get::<Vec<f32>>(&case["log_weights"]));
        let maps =
            if case["side"] == "both" { Maps::Both(&matrix) } else { Maps::Queries(&matrix) };
        let of = Cosines { maps, queries: queries.view(), documents: documents.view() };
        let softmax = Softmax {
            relevant: &relevant,
            log_weights: &log_weights,
            temperature: get(&case["temperature"]),
        };
        let sums = backend.retrieval().unwrap().softmax(of, softmax).unwrap();
        assert_close(&[sums.loss], &[get(&case["loss"])], 1e-5, &case["temperature"]);
        assert_close(
            &flat(&sums.gradient),
            &numbers(&case["gradient"]),
            1e-5,
            &case["temperature"],
        );
    }
}

fn unit(points: Array2<f32>) -> Array2<f32> {
    &points / &points.pow2().sum_axis(Axis(1)).sqrt().insert_axis(Axis(1))
}

/// Random queries, documents and a map, as (queries, documents, width, rank), with each kind of map.
fn for_each_shape(shapes: &[[usize; 4]], mut check: impl FnMut(Cosines<'_>)) {
    for &[queries, documents, width, rank] in shapes {
        let mut random = stream(documents as u64, Purpose::Synthetic, 0);
        let mut draw =
            |rows| unit(Array2::from_shape_simple_fn((rows, width), || normal(&mut random) as f32));
        let (queries, documents, map) = (draw(queries), draw(documents), draw(rank));
        let all = [Maps::Both(&map), Maps::Queries(&map), Maps::Untouched];
        for maps in all.into_iter().take(if rank == width { 3 } else { 1 }) {
            check(Cosines { maps, queries: queries.view(), documents: documents.view() });
        }
    }
}

/// Sizes about those of a quad, a vector, a span, a strip, a block, a panel and a part.
const LARGE: [[usize; 4]; 5] =
    [[1, 1, 2, 2], [3, 65, 17, 17], [130, 193, 133, 130], [600, 1100, 35, 9], [5, 70, 300, 300]];
const SMALL: [[usize; 4]; 2] = [[150, 140, 9, 9], [420, 70, 5, 2]];

fn softmax_agrees(passes: &mut dyn RetrievalBackend, shapes: &[[usize; 4]]) {
    for_each_shape(shapes, |of| {
        let (mut random, documents) =
            (stream(0, Purpose::Synthetic, 1), of.documents.nrows() as u32);
        let mut some = |query: u32| {
            let is_relevant =
                |&at: &u32| at == query % documents || random.random_ratio(query % 3, 20);
            Vec::from_iter(
                (0..documents).filter(is_relevant).map(|at| (at, 1.0 / (1 + at % 3) as f32)),
            )
        };
        let relevant = Vec::from_iter((0..of.queries.nrows() as u32).map(&mut some));
        let log_weights = Vec::from_iter((0..documents).map(|at| -((at % 3) as f32)));
        let softmax = Softmax { relevant: &relevant, log_weights: &log_weights, temperature: 0.1 };
        if of.maps.queries().is_some() {
            let (got, expected) = (
                passes.softmax(of, softmax).unwrap(),
                ReferenceRetrieval.softmax(of, softmax).unwrap(),
            );
            // The one keeps a loss and a gradient of 0 from being measured against themselves.
            let all =
                |loss: f64, gradient| [[1.0 + loss].into(), [flat(gradient), vec![1.0]].concat()];
            for (got, expected) in
                all(got.loss, &got.gradient).iter().zip(&all(expected.loss, &expected.gradient))
            {
                assert_close(got, expected, 1e-5, (of.queries.dim(), of.documents.dim()));
            }
        }
    });
}

fn scans_agree(passes: &mut dyn RetrievalBackend, shapes: &[[usize; 4]]) {
    for_each_shape(shapes, |of| {
        let mapped = |vectors: Array2<f32>, map: Option<&Array2<f32>>| {
            map.map_or(vectors.clone(), |map| unit(vectors.dot(&map.t())))
        };
        let cosines = mapped(of.queries.to_owned(), of.maps.queries())
            .dot(&mapped(of.documents.to_owned(), of.maps.documents()).t());
        let spans = || cosines.axis_chunks_iter(Axis(1), SPAN);
        let words = passes.scan(of, Scan::Best).unwrap();
        assert_eq!(words.len(), of.spans() * cosines.nrows());
        for (span, words) in spans().zip(words.chunks(cosines.nrows())) {
            for (row, &word) in span.rows().into_iter().zip(words) {
                assert!(
                    row.iter().all(|&x| x <= row[Best(word).place()] + 3e-5),
                    "{:?}",
                    cosines.dim()
                );
            }
        }
        // A query has no probe, or one or two at its own documents' cosines.
        let probe = |(query, at): (usize, usize)| Probe {
            query: query as u32,
            cosine: cosines[[query, (7 * query + at) % cosines.ncols()]],
        };
        let probes = Vec::from_iter(
            (0..cosines.nrows())
                .flat_map(|query| (0..(query + 1) % 3).map(move |at| (query, at)))
                .map(probe),
        );
        let words = passes.scan(of, Scan::Counts(&probes)).unwrap();
        assert_eq!(words.len(), of.spans() * probes.len());
        for (span, words) in spans().zip(words.chunks(probes.len())) {
            for (probe, count) in probes.iter().zip(words.iter().map(|&word| Count(word))) {
                let excess = span.row(probe.query as usize).mapv(|x| x - probe.cosine);
                let above = |margin: f32| excess.iter().filter(|&&x| x > margin).count();
                assert!((above(1.5 * DOUBT)..=above(0.5 * DOUBT)).contains(&count.above()));
                assert!(
                    (0..excess.len())
                        .all(|at| excess[at].abs() > 0.5 * DOUBT || count.doubtful().contains(&at))
                );
                assert!(count.doubtful().is_empty() || above(-1.5 * DOUBT) > above(1.5 * DOUBT));
            }
        }
    });
}

fn large_passes_agree(backend: &Backend) {
    softmax_agrees(&mut *backend.retrieval().unwrap(), &LARGE);
    scans_agree(&mut *backend.retrieval().unwrap(), &LARGE);
}

fn small_passes_agree(backend: &Backend) {
    softmax_agrees(&mut *backend.retrieval().unwrap(), &SMALL);
    scans_agree(&mut *backend.retrieval().unwrap(), &SMALL);
}

on_backends! {
    the_loss_and_its_gradient_are_those_of_jax: reference, cpu, gpu;
    large_passes_agree: cpu, gpu;
    small_passes_agree: reference, gpu_tiny_limits;
}

#[test]
fn every_instruction_set_agrees() {
    for level in crate::simd::levels() {
        softmax_agrees(&mut CpuRetrieval::new(level), &LARGE[..3]);
        scans_agree(&mut CpuRetrieval::new(level), &LARGE[..3]);
    }
}
