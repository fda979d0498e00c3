//! The fast LFR backends against the reference, and the reference against finite differences.

use proptest::prelude::*;

use super::{assert_close, on, on_backends};
use crate::backend::cpu::CpuLfr;
use crate::backend::{Backend, Device, LfrBackend};
use crate::bench::synthetic::{self, SyntheticTable};
use crate::data::{FeatureSource, Shape};
use crate::lfr::LfrSettings;
use crate::lfr::objective::{Objective, Score};
use crate::problem::lfr::{LfrData, Query};
use crate::{Alphas, Distance, LossScale, Mode};

pub(crate) fn shape(dense: usize, levels: &[usize]) -> Shape {
    Shape { dense, levels: levels.to_vec() }
}

/// Weights under which every term shows in the gradient.
pub(crate) fn settings(prototypes: usize) -> LfrSettings {
    LfrSettings {
        prototypes,
        reconstruction_weight: 0.3,
        ridge: 0.01,
        ..LfrSettings::defaults(Mode::Soft)
    }
}

fn variants(prototypes: usize) -> Vec<LfrSettings> {
    let mut all = Vec::new();
    for mode in [Mode::Soft, Mode::Code] {
        for distance in [Distance::Squared, Distance::Euclidean] {
            for alphas in [Alphas::Shared, Alphas::PerGroup, Alphas::Fixed] {
                for loss_scale in [LossScale::Mean, LossScale::Sum] {
                    all.push(LfrSettings {
                        mode,
                        distance,
                        alphas,
                        loss_scale,
                        ..settings(prototypes)
                    });
                }
            }
        }
    }
    all
}

pub(crate) fn point(data: &LfrData<'_>, settings: LfrSettings, seed: u64) -> Query {
    synthetic::query(data, data.layout(settings.variant(), settings.prototypes), seed)
}

/// The value at μ = 0.1, and the gradient.
pub(crate) fn evaluate(
    backend: &Backend,
    data: &LfrData<'_>,
    settings: LfrSettings,
    query: &Query,
) -> (f64, Vec<f64>) {
    let (mut queries, mut scores) = ([query.clone()], [Score::new(settings, 0.1)]);
    let mut objective = Objective::new(backend, data, settings.variant(), None).unwrap();
    objective.evaluate(&mut queries, &mut scores).unwrap();
    (scores[0].value(), queries[0].gradient.clone())
}

#[track_caller]
fn compare_at(backend: &Backend, data: &LfrData<'_>, settings: LfrSettings, query: &Query) {
    let expected = evaluate(&on(Device::Reference), data, settings, query);
    let got = evaluate(backend, data, settings, query);
    let what = (data.rows.len(), &data.shape, settings);
    assert_close(&[got.0], &[expected.0], 1e-5, ("value", what));
    let tolerance = if data.shape.width() >= 2000 { 1e-3 } else { 1e-4 };
    assert_close(&got.1, &expected.1, tolerance, ("gradient", what));
}

/// Compares the default variant, and the one that differs from it in everything.
fn compare(backend: &Backend, rows: usize, shape: Shape, groups: usize, prototypes: usize) {
    let table = SyntheticTable::new(rows, shape, groups, 1);
    let (data, plain) = (table.data(), settings(prototypes));
    let other = LfrSettings {
        mode: Mode::Code,
        distance: Distance::Euclidean,
        alphas: Alphas::PerGroup,
        ..plain
    };
    for settings in [plain, other] {
        compare_at(backend, &data, settings, &point(&data, settings, 2));
    }
}

fn every_variant_matches_the_reference(backend: &Backend) {
    let table = SyntheticTable::new(2777, shape(3, &[4, 9]), 3, 0);
    let data = table.data();
    for settings in variants(5) {
        compare_at(backend, &data, settings, &point(&data, settings, 0));
    }
}

fn awkward_shapes_match_the_reference(backend: &Backend) {
    for rows in [2, 63, 65, 256, 257, 5001] {
        compare(backend, rows, shape(2, &[3]), 2, 2);
    }
    compare(backend, 3000, shape(5, &[9, 16, 7, 15, 6, 5, 42]), 2, 13);
    compare(backend, 700, shape(1, &[]), 2, 4);
    compare(backend, 700, shape(37, &[]), 2, 10);
    compare(backend, 700, shape(0, &[1]), 2, 3);
    compare(backend, 700, shape(0, &[2; 19]), 2, 6);
    compare(backend, 700, shape(0, &[300, 5]), 2, 4);
    compare(backend, 3000, shape(2, &[5]), 30, 4);
}

fn large_shapes_match_the_reference(backend: &Backend) {
    compare(backend, 600, shape(6, &[11]), 2, 256);
    compare(backend, 300, shape(2000, &[]), 2, 13);
    compare(backend, 300, shape(0, &[1000, 1000]), 2, 13);
    compare(backend, 70, shape(2000, &[]), 2, 256);
    compare(backend, 40_000, shape(2, &[3]), 2, 33);
}

fn a_prototype_on_a_row_matches_the_reference(backend: &Backend) {
    let table = SyntheticTable::new(300, shape(4, &[3, 5]), 2, 3);
    let data = table.data();
    for distance in [Distance::Squared, Distance::Euclidean] {
        let settings = LfrSettings { distance, ..settings(3) };
        let mut query = point(&data, settings, 0);
        let row = data.source.encode(&[7]).expanded();
        query.point[..row.len()].copy_from_slice(row.as_slice().unwrap());
        compare_at(backend, &data, settings, &query);
    }
}

fn offsets_and_unseen_categories_cost_no_accuracy(backend: &Backend) {
    let rows: Vec<u32> = (0..500).collect();
    let mut features = SyntheticTable::new(500, shape(3, &[4]), 2, 4).source.encode(&rows);
    features.dense.iter_mut().for_each(|x| *x += 1e6);
    features.codes.iter_mut().step_by(7).for_each(|code| *code = 4);
    let groups: Vec<u16> = (0..500).map(|row| row % 2).collect();
    let labels: Vec<u8> = (0..500).map(|row| u8::from(row % 3 == 0)).collect();
    for labels in [Some(labels.as_slice()), None] {
        let data = LfrData::new(&features, &rows, &groups, 2, labels);
        let mut settings = settings(4);
        if labels.is_none() {
            (settings.prediction_weight, settings.decision_weight) = (0.0, 0.0);
        }
        compare_at(backend, &data, settings, &point(&data, settings, 0));
    }
}

fn overflow_is_never_hidden(backend: &Backend) {
    let table = SyntheticTable::new(100, shape(2, &[]), 2, 0);
    let data = table.data();
    let mut query = point(&data, settings(3), 0);
    query.point[0] = 1e25;
    assert!(evaluate(backend, &data, settings(3), &query).0.is_nan());
}

fn a_batch_gives_each_model_its_own_result(backend: &Backend) {
    let table = SyntheticTable::new(1500, shape(2, &[5]), 2, 5);
    let data = table.data();
    let batch = [4, 4, 4, 10, 3, 3].map(settings);
    let mut queries: Vec<Query> =
        batch.iter().zip(0..).map(|(&settings, seed)| point(&data, settings, seed)).collect();
    let mut scores = batch.map(|settings| Score::new(settings, 0.1));
    let mut objective = Objective::new(backend, &data, batch[0].variant(), None).unwrap();
    objective.evaluate(&mut queries, &mut scores).unwrap();
    for (query, score) in queries.iter().zip(scores) {
        assert_eq!(
            evaluate(backend, &data, score.settings, query),
            (score.value(), query.gradient.clone())
        );
    }
}

on_backends! {
    every_variant_matches_the_reference: cpu, gpu, gpu_tiny_limits;
    awkward_shapes_match_the_reference: cpu, gpu, gpu_tiny_limits;
    large_shapes_match_the_reference: cpu, gpu;
    a_prototype_on_a_row_matches_the_reference: cpu, gpu, gpu_tiny_limits;
    offsets_and_unseen_categories_cost_no_accuracy: cpu, gpu;
    overflow_is_never_hidden: cpu, gpu;
    a_batch_gives_each_model_its_own_result: reference, cpu, gpu, gpu_tiny_limits;
}

#[test]
fn the_reference_gradient_matches_finite_differences() {
    let table = SyntheticTable::new(40, shape(2, &[3]), 3, 6);
    let (data, reference) = (table.data(), on(Device::Reference));
    for settings in variants(3) {
        let query = point(&data, settings, 1);
        let difference = |index: usize| {
            let [ahead, behind] = [1e-6, -1e-6].map(|step| {
                let mut moved = query.clone();
                moved.point[index] += step;
                evaluate(&reference, &data, settings, &moved).0
            });
            (ahead - behind) / 2e-6
        };
        let differences: Vec<f64> = (0..query.point.len()).map(difference).collect();
        assert_close(
            &evaluate(&reference, &data, settings, &query).1,
            &differences,
            1e-6,
            settings,
        );
    }
}

#[test]
fn the_baseline_instruction_set_gives_the_same_gradient() {
    let table = SyntheticTable::new(900, shape(3, &[4, 9]), 2, 0);
    let (data, settings) = (table.data(), settings(10));
    let [native, baseline] =
        [fearless_simd::Level::new(), fearless_simd::Level::baseline()].map(|level| {
            let mut backend = CpuLfr::new(&data, settings.variant());
            backend.level = level;
            let mut queries = [point(&data, settings, 0)];
            backend.forward(&mut queries).unwrap();
            (queries[0].pulls.loss, queries[0].pulls.reconstruction) = (1.0, 0.1);
            backend.backward(&mut queries).unwrap();
            queries[0].gradient.clone()
        });
    assert_close(&baseline, &native, 1e-5, "the baseline gradient");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_cpu_matches_the_reference_on_any_shape(
        rows in 10..600_usize,
        dense in 1..20_usize,
        levels in prop::collection::vec(1..40_usize, 0..5),
        groups in 2..6_usize,
        prototypes in 2..40_usize,
    ) {
        compare(&on(Device::Cpu), rows, shape(dense, &levels), groups, prototypes);
    }
}
