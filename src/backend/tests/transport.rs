//! Transports on every backend against the reference, and the reference against what prices are for.

use std::sync::Arc;

use rand::RngExt;

use super::on_backends;
use crate::backend::{Backend, cpu, reference};
use crate::problem::transport::{CLASSES, Centres, Choice, Choices, Transport, stride};
use crate::run::random::{Purpose, normal, stream};

/// Random rows and centres. Some clusters take several rows, and some none.
fn transport(rows: usize, clusters: usize, [dense, coded]: [usize; 2], scale: f32) -> Transport {
    const LEVELS: u32 = 5;
    let mut random = stream((rows * clusters) as u64, Purpose::Synthetic, 0);
    let mut lines = |count: usize, length: usize, scale: f32| {
        let value = |at: usize| {
            if at % stride(length) < length { scale * normal(&mut random) as f32 } else { 0.0 }
        };
        Vec::from_iter((0..count * stride(length)).map(value))
    };
    let features = dense + coded * LEVELS as usize;
    let centres = Centres {
        clusters,
        lines: lines(features + 1, clusters, scale / ((dense + coded) as f32).sqrt()),
    };
    let values = lines(dense, rows, 1.0);
    let level = |at: usize| {
        (dense + at / stride(rows) * LEVELS as usize) as u32 + random.random_range(0..LEVELS)
    };
    let hot = (0..coded * stride(rows)).map(level).collect();
    let mut homes = Vec::from_iter((0..rows).map(|_| random.random_range(0..clusters as u32)));
    homes.sort_unstable();
    Transport { centres: Arc::new(centres), homes, dense: values, hot }
}

/// Transports of different sizes with the same columns.
fn batches(largest: usize) -> impl Iterator<Item = Vec<Transport>> {
    let sizes = [(1, 1), (3, 2), (37, 17), (50, 90), (largest - 3, 5), (largest, largest - 1)];
    [[13, 3], [0, 2], [1, 0], [70, 0]].into_iter().enumerate().map(move |(at, columns)| {
        let sizes = if at == 0 { &sizes[..] } else { &sizes[..4] };
        sizes.iter().map(|&(rows, clusters)| transport(rows, clusters, columns, 3.0)).collect()
    })
}

#[track_caller]
fn assert_agree(found: &[Choices], transport: &Transport) {
    let (expected, quotas) = (reference::choices(transport), transport.quotas());
    assert_eq!(found.len(), expected.len());
    let mut others = 0;
    for (got, wanted) in found.iter().flatten().zip(expected.iter().flatten()) {
        assert!(got.cost().abs_diff(wanted.cost()) <= 2, "{got:?} is not {wanted:?}");
        others += usize::from(got.cluster() != wanted.cluster() && quotas[wanted.cluster()] > 0.0);
    }
    // Only a near tie can go another way.
    assert!(others <= found.len() / 50, "{others} choices differ");
}

fn agree_up_to(backend: &Backend, largest: usize) {
    let prices = backend.transports().unwrap();
    for batch in batches(largest) {
        let together = prices.choices(&batch).unwrap();
        together.iter().zip(&batch).for_each(|(found, own)| assert_agree(found, own));
        assert_eq!(prices.choices(&batch[2..3]).unwrap(), together[2..3]);
    }
}

fn large_transports_agree(backend: &Backend) {
    agree_up_to(backend, 300);
}

fn small_transports_agree(backend: &Backend) {
    agree_up_to(backend, 100);
}

/// However far the scores lie apart, each row can still choose its own cluster, and no closed one beats that.
fn extreme_scores_stay_finite(backend: &Backend) {
    let own = transport(60, 40, [4, 1], 3000.0);
    let (quotas, found) =
        (own.quotas(), backend.transports().unwrap().choices(std::slice::from_ref(&own)).unwrap());
    for (choices, &home) in found[0].iter().zip(&own.homes) {
        assert_eq!(choices[CLASSES].cluster(), home as usize);
        let best = choices.iter().min_by_key(|choice| choice.cost()).unwrap();
        assert!(quotas[best.cluster()] > 0.0 && f64::from(best.cost()) <= 61.0 * Choice::UNITS);
    }
}

on_backends! {
    large_transports_agree: cpu, gpu;
    small_transports_agree: gpu_tiny_limits;
    extreme_scores_stay_finite: reference, cpu, gpu;
}

#[test]
fn every_instruction_set_agrees() {
    for own in batches(100).flatten() {
        crate::simd::levels()
            .into_iter()
            .for_each(|level| assert_agree(&cpu::choices(level, &own), &own));
    }
}

/// With no more clusters than classes, the choices show every priced score.
#[test]
fn the_softmax_of_the_priced_scores_meets_the_quotas() {
    let own = transport(400, CLASSES, [6, 2], 2.0);
    let mut taken = [0.0; CLASSES];
    for choices in reference::choices(&own) {
        let weights = choices.map(|choice| (-f64::from(choice.cost()) / Choice::UNITS).exp());
        let total: f64 = weights[..CLASSES].iter().sum();
        (0..CLASSES).for_each(|at| taken[choices[at].cluster()] += weights[at] / total);
    }
    for (taken, quota) in taken.into_iter().zip(own.quotas()) {
        assert!((taken / f64::from(quota) - 1.0).abs() < 0.005, "{taken} of {quota}");
    }
}
