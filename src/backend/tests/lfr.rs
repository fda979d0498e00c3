//! The fast LFR backends against the reference, and the reference against finite differences.

use proptest::prelude::*;

use super::{assert_close, finite_differences, on, on_backends};
use crate::backend::cpu::CpuLfr;
use crate::backend::{Backend, Device, LfrBackend};
use crate::data::{FeatureSource, Shape};
use crate::lfr::objective::{Evaluation, Objective};
use crate::lfr::{LfrSettings, Method, Weighted};
use crate::problem::lfr::{LfrData, Query, RowPass};
use crate::problem::strata::RowRoles;
use crate::problem::totals::Totals;
use crate::problem::variant::{Alphas, Distance, Fairness, LossScale, Mode};
use crate::simd::levels;
use crate::synthetic::problems::{self, SyntheticTable};

pub(crate) fn shape(dense: usize, levels: &[usize]) -> Shape {
    Shape { dense, levels: levels.to_vec() }
}

/// Weights under which every term shows in the gradient.
pub(crate) fn settings(prototypes: usize) -> LfrSettings {
    let weighted = Weighted { reconstruction_weight: 0.3, ridge: 0.01, ..Weighted::default() };
    LfrSettings { prototypes, method: Method::Weighted(weighted), ..LfrSettings::default() }
}

fn in_form(
    settings: LfrSettings,
    mode: Mode,
    distance: Distance,
    loss_scale: LossScale,
) -> LfrSettings {
    let method = Method::Weighted(Weighted { mode, distance, loss_scale, ..settings.weighted() });
    LfrSettings { method, ..settings }
}

fn variants(prototypes: usize) -> Vec<LfrSettings> {
    let mut all = Vec::new();
    for mode in [Mode::Soft, Mode::Code] {
        for distance in [Distance::Squared, Distance::Euclidean] {
            for alphas in [Alphas::Shared, Alphas::PerGroup, Alphas::Fixed] {
                for loss_scale in [LossScale::Mean, LossScale::Sum] {
                    all.push(LfrSettings {
                        alphas,
                        ..in_form(settings(prototypes), mode, distance, loss_scale)
                    });
                }
            }
        }
    }
    all
}

pub(crate) fn point(data: &LfrData<'_>, settings: LfrSettings, seed: u64) -> Query {
    problems::query(data, settings, seed)
}

/// The value at μ = 0.1, and the gradient.
pub(crate) fn evaluate(
    backend: &Backend,
    data: &LfrData<'_>,
    settings: LfrSettings,
    query: &Query,
) -> (f64, Vec<f64>) {
    evaluate_at(backend, data, settings, query, 0.1)
}

pub(crate) fn evaluate_at(
    backend: &Backend,
    data: &LfrData<'_>,
    settings: LfrSettings,
    query: &Query,
    mu: f64,
) -> (f64, Vec<f64>) {
    let (mut queries, mut scores) = ([query.clone()], [Evaluation::new(settings, mu)]);
    let mut objective = Objective::new(backend, data, None).unwrap();
    objective.evaluate(&mut queries, &mut scores).unwrap();
    (scores[0].value(), queries[0].gradient.clone())
}

/// Forward and backward, under a gradient by the totals that does not depend on them.
pub(crate) fn both_passes(
    backend: &mut dyn LfrBackend,
    queries: &mut [Query],
) -> crate::Result<()> {
    backend.pass(RowPass::Forward, queries)?;
    for Query { totals_gradient, .. } in &mut *queries {
        totals_gradient.reconstruction = 0.1;
        for (index, stratum) in totals_gradient.strata.iter_mut().enumerate() {
            (stratum.loss, stratum.decision, stratum.memberships[0]) = (1.0, 0.3, index as f64);
        }
    }
    backend.pass(RowPass::Backward, queries)
}

fn flat(totals: &Totals) -> Vec<f64> {
    let strata = totals.strata.iter().flat_map(|totals| {
        [totals.weight, totals.decision, totals.loss].into_iter().chain(totals.memberships.clone())
    });
    strata.chain([totals.reconstruction]).collect()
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

fn weights(rows: usize) -> Vec<f64> {
    (0..rows).map(|row| (1 + row * row % 7 % 4) as f64).collect()
}

/// Compares the default variant, and one that differs from it in everything.
fn compare(backend: &Backend, rows: usize, shape: Shape, groups: usize, prototypes: usize) {
    let table = SyntheticTable::new(rows, shape, groups, 1);
    let (data, plain) = (table.data(), settings(prototypes));
    let other = LfrSettings {
        alphas: Alphas::PerGroup,
        fairness: Fairness::Odds,
        threshold: 0.45,
        ..in_form(plain, Mode::Code, Distance::Euclidean, LossScale::Mean)
    };
    let (weights, all) = (weights(rows), Vec::from_iter(0..rows as u32));
    let weighted =
        LfrData::new(&table.source, &all, RowRoles { weights: Some(&weights), ..table.roles() });
    for (data, settings) in [(&data, plain), (&weighted, other)] {
        compare_at(backend, data, settings, &point(data, settings, 2));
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
    compare(backend, 500, shape(3, &[4]), 2, 150);
    // The widest that a GPU fuses, and a wide one with small strata.
    compare(backend, 400, shape(31, &[]), 2, 32);
    compare(backend, 900, shape(33, &[260]), 3, 3);
}

fn large_shapes_match_the_reference(backend: &Backend) {
    compare(backend, 600, shape(6, &[11]), 2, 256);
    compare(backend, 300, shape(2000, &[]), 2, 13);
    compare(backend, 300, shape(0, &[1000, 1000]), 2, 13);
    compare(backend, 70, shape(2000, &[]), 2, 256);
    compare(backend, 900, shape(64, &[]), 2, 64);
    compare(backend, 500, shape(5, &[9, 16, 7, 15, 6, 5, 42]), 2, 130);
    compare(backend, 1100, shape(3, &[4]), 2, 1024);
    compare(backend, 40_000, shape(2, &[3]), 2, 33);
}

fn a_prototype_on_a_row_matches_the_reference(backend: &Backend) {
    let table = SyntheticTable::new(300, shape(4, &[3, 5]), 2, 3);
    let data = table.data();
    for distance in [Distance::Squared, Distance::Euclidean] {
        let settings = in_form(settings(3), Mode::Soft, distance, LossScale::Mean);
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
    // With more prototypes than features, the kernels take another route.
    for (labels, prototypes) in [(Some(labels.as_slice()), 4), (Some(&labels), 9), (None, 4)] {
        let classes = 1 + usize::from(labels.is_some());
        let roles = RowRoles { class_of: labels, classes, ..RowRoles::of_groups(&groups, 2) };
        let data = LfrData::new(&features, &rows, roles);
        let mut settings = settings(prototypes);
        if labels.is_none() {
            let unlabelled =
                Weighted { prediction_weight: 0.0, decision_weight: 0.0, ..settings.weighted() };
            settings.method = Method::Weighted(unlabelled);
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
    let batch = [4, 4, 4, 10, 3, 3, 40, 40].map(settings);
    let mut queries: Vec<Query> =
        batch.iter().zip(0..).map(|(&settings, seed)| point(&data, settings, seed)).collect();
    let mut scores = batch.map(|settings| Evaluation::new(settings, 0.1));
    let mut objective = Objective::new(backend, &data, None).unwrap();
    objective.evaluate(&mut queries, &mut scores).unwrap();
    for (query, score) in queries.iter().zip(scores) {
        assert_eq!(
            evaluate(backend, &data, score.settings, query),
            (score.value(), query.gradient.clone())
        );
    }
}

fn integer_weights_give_the_objective_of_duplicate_rows(backend: &Backend) {
    let (table, weights) = (SyntheticTable::new(700, shape(3, &[4, 9]), 3, 7), weights(700));
    let rows = Vec::from_iter(0..700);
    let repeat = |&row: &u32| std::iter::repeat_n(row, weights[row as usize] as usize);
    let repeated: Vec<u32> = rows.iter().flat_map(repeat).collect();
    let repeated = LfrData::new(&table.source, &repeated, table.roles());
    let weighted =
        LfrData::new(&table.source, &rows, RowRoles { weights: Some(&weights), ..table.roles() });
    let criteria = [Fairness::Parity, Fairness::Opportunity, Fairness::Odds];
    for (settings, fairness) in variants(5).into_iter().step_by(5).zip(criteria.into_iter().cycle())
    {
        let settings = LfrSettings { fairness, ..settings };
        let query = point(&repeated, settings, 0);
        let [got, expected] =
            [&weighted, &repeated].map(|data| evaluate(backend, data, settings, &query));
        assert_close(&[got.0], &[expected.0], 1e-6, settings);
        assert_close(&got.1, &expected.1, 1e-5, settings);
    }
}

fn shards_merge_to_the_totals_of_all_rows(backend: &Backend) {
    let (table, weights) = (SyntheticTable::new(900, shape(3, &[4, 9]), 3, 8), weights(900));
    let query = point(&table.data(), settings(5), 0);
    let answer = |rows: std::ops::Range<u32>| {
        let roles = RowRoles { weights: Some(&weights), ..table.roles() };
        passed(backend, &LfrData::new(&table.source, &Vec::from_iter(rows), roles), &query)
    };
    // The first shard lacks most strata.
    let [all, mut merged, rest @ ..] = [0..900, 0..2, 2..333, 333..900].map(answer);
    for shard in rest {
        merged.totals.merge(&shard.totals);
        crate::optim::add_scaled(&mut merged.gradient, 1.0, &shard.gradient);
    }
    assert_close(&flat(&merged.totals), &flat(&all.totals), 1e-6, "the totals");
    assert_close(&merged.gradient, &all.gradient, 1e-5, "the gradient");
}

fn hard_counts_match_the_reference(backend: &Backend) {
    let (table, weights) = (SyntheticTable::new(1500, shape(3, &[4, 9]), 3, 9), weights(1500));
    let rows = Vec::from_iter(0..1500);
    for (weights, distance, prototypes) in [
        (None, Distance::Squared, 5),
        (Some(weights.as_slice()), Distance::Euclidean, 18),
        (Some(&weights), Distance::Squared, 40),
    ] {
        let data = LfrData::new(&table.source, &rows, RowRoles { weights, ..table.roles() });
        let mut query =
            point(&data, in_form(settings(prototypes), Mode::Soft, distance, LossScale::Mean), 1);
        // Of two equal prototypes, the first takes every row.
        query.point.copy_within(query.packing.prototype(1), query.packing.prototype(4).start);
        query.threshold =
            query.point[query.packing.scores()].iter().sum::<f64>() / prototypes as f64;
        let [got, expected] = [backend, &on(Device::Reference)].map(|backend| {
            let mut queries = [query.clone()];
            backend.lfr(&data).unwrap().pass(RowPass::Count, &mut queries).unwrap();
            queries[0].totals.clone()
        });
        let accepted = expected.sum(0..6, |counts| counts.decision) / data.weight;
        assert!((0.1..0.9).contains(&accepted), "{accepted}");
        assert_eq!(got.sum(0..6, |counts| counts.memberships[4]), 0.0);
        assert!(got.sum(0..6, |counts| counts.memberships[1]) > 0.0);
        assert_close(&flat(&got), &flat(&expected), 1e-6, distance);
    }
}

/// A point whose first two features enter the distance linearly.
fn linear_point(data: &LfrData<'_>, prototypes: usize) -> Query {
    let mut query = point(data, settings(prototypes), 3);
    query.packing.linear_features = 2;
    query
}

fn passed(backend: &Backend, data: &LfrData<'_>, query: &Query) -> Query {
    let mut queries = [query.clone()];
    both_passes(backend.lfr(data).unwrap().as_mut(), &mut queries).unwrap();
    queries[0].clone()
}

fn linear_features_match_the_reference(backend: &Backend) {
    for (shape, prototypes) in [(shape(2, &[]), 5), (shape(5, &[4, 9]), 3), (shape(37, &[]), 10)] {
        let rows = Vec::from_iter(0..900);
        let table = SyntheticTable::new(900, shape, 2, 11);
        let mut features = table.source.encode(&rows);
        features.dense.iter_mut().for_each(|x| *x += 0.7);
        let data = LfrData::new(&features, &rows, table.roles());
        let query = linear_point(&data, prototypes);
        let [got, expected] = [backend, &on(Device::Reference)].map(|b| passed(b, &data, &query));
        assert_close(&flat(&got.totals), &flat(&expected.totals), 1e-5, "the totals");
        assert_close(&got.gradient, &expected.gradient, 1e-4, "the gradient");
    }
}

#[test]
fn the_reference_gradient_by_coefficients_matches_finite_differences() {
    let table = SyntheticTable::new(40, shape(3, &[3]), 2, 12);
    let (data, reference) = (table.data(), on(Device::Reference));
    let query = linear_point(&data, 3);
    let differences = finite_differences(&query.point, |point| {
        let answer = passed(&reference, &data, &Query { point, ..query.clone() });
        crate::optim::dot(&flat(&answer.totals), &flat(&answer.totals_gradient))
    });
    assert_close(&passed(&reference, &data, &query).gradient, &differences, 1e-6, "the gradient");
}

on_backends! {
    linear_features_match_the_reference: cpu, gpu, gpu_tiny_limits;
    integer_weights_give_the_objective_of_duplicate_rows: reference, cpu, gpu, gpu_tiny_limits;
    shards_merge_to_the_totals_of_all_rows: reference, cpu, gpu;
    hard_counts_match_the_reference: cpu, gpu, gpu_tiny_limits;
    every_variant_matches_the_reference: cpu, gpu, gpu_tiny_limits;
    awkward_shapes_match_the_reference: cpu, gpu, gpu_own_limits, gpu_tiny_limits;
    large_shapes_match_the_reference: cpu, gpu, gpu_own_limits;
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
        let differences = finite_differences(&query.point, |point| {
            evaluate(&reference, &data, settings, &Query { point, ..query.clone() }).0
        });
        let (_, gradient) = evaluate(&reference, &data, settings, &query);
        assert_close(&gradient, &differences, 1e-6, settings);
    }
}

#[test]
fn every_instruction_set_matches_the_reference() {
    let (weights, all) = (weights(900), Vec::from_iter(0..900));
    // Crossed columns and lane-wise moments, with and without rebuilding; then the product's routes.
    for (shape, prototypes) in [
        (shape(3, &[2, 5, 3, 2, 4]), 9),
        (shape(0, &[2, 2]), 13),
        (shape(9, &[3, 300]), 3),
        (shape(37, &[]), 10),
        (shape(5, &[9, 16, 7, 15, 6, 5, 42]), 70),
        (shape(70, &[]), 64),
        (shape(20, &[5]), 330),
    ] {
        let table = SyntheticTable::new(900, shape, 2, 0);
        let roles = RowRoles { weights: Some(&weights), ..table.roles() };
        let data = LfrData::new(&table.source, &all, roles);
        let settings = LfrSettings { alphas: Alphas::PerGroup, ..settings(prototypes) };
        let answer = |backend: &mut dyn LfrBackend| {
            let mut queries = [point(&data, settings, 0)];
            both_passes(backend, &mut queries).unwrap();
            (flat(&queries[0].totals), queries[0].gradient.clone())
        };
        let expected = answer(&mut *on(Device::Reference).lfr(&data).unwrap());
        for level in levels() {
            let mut backend = CpuLfr::new(&data);
            backend.level = level;
            let (got, what) = (answer(&mut backend), (&data.shape, prototypes, level));
            assert_close(&got.0, &expected.0, 1e-5, ("totals", what));
            assert_close(&got.1, &expected.1, 1e-5, ("gradient", what));
        }
    }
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
