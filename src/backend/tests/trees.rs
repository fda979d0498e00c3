//! Trees on every backend.

use std::sync::atomic::{AtomicUsize, Ordering};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{default_gpu, on, on_backends, open_gpu};
use crate::backend::gpu::{Gpu, TestFaults};
use crate::backend::{Backend, Device, cpu};
use crate::data::{Features, Shape};
use crate::diagnostic::ErrorKind;
use crate::trees::rounding::SignedWeight;
use crate::trees::{Binned, Binning, BoostParams, BoostTask, Forest, Growth, sigmoid};

on_backends! {
    histograms_are_the_references: cpu, gpu, gpu_tiny_limits;
    forests_are_the_references: cpu, gpu, gpu_own_limits, gpu_tiny_limits;
    a_wide_table_and_large_trees_give_the_references_forest: cpu, gpu;
    walks_give_the_saved_log_odds: reference, cpu, gpu, gpu_tiny_limits;
    growing_stops_when_it_is_told_to: reference, cpu, gpu;
}

const PARAMS: BoostParams = BoostParams { trees: 200, leaves: 12, rate: 0.12 };

/// Two numbers and three categories, with each row's true probability and a label drawn from it.
fn draw(rows: usize, seed: u64) -> (Features, Vec<f32>, Vec<bool>) {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let dense: Vec<f64> = (0..2 * rows).map(|_| random.random_range(-1.0..1.0)).collect();
    let levels = vec![6, 2, 3];
    let codes = (0..3 * rows).map(|at| random.random_range(0..levels[at % 3] as u32)).collect();
    let features = Features { shape: Shape { dense: 2, levels }, rows, dense, codes };
    let probability = |row: usize| {
        let (x, level) = (features.dense_row(row), features.code_row(row)[0]);
        sigmoid((4.0 * x[0] * x[1].signum() + x[1] + f64::from(level % 2) - 0.5) as f32)
    };
    let probabilities: Vec<f32> = (0..rows).map(probability).collect();
    let labels = probabilities.iter().map(|&own| random.random::<f32>() < own).collect();
    (features, probabilities, labels)
}

fn binning(features: &Features) -> Binning {
    Binning::fit(features, &Vec::from_iter(0..features.rows as u32))
}

fn table(rows: usize, seed: u64) -> (Binned, Vec<bool>) {
    let (features, _, labels) = draw(rows, seed);
    (binning(&features).apply(&features), labels)
}

/// Every fourth row is checked.
fn task(
    binned: &Binned,
    labels: &[bool],
    params: BoostParams,
    weight: impl Fn(usize) -> f32,
) -> BoostTask {
    let weights =
        (0..binned.rows).map(|row| SignedWeight::new(weight(row), labels[row], row % 4 == 3));
    BoostTask::new(binned.columns.len(), params, weights.collect(), vec![0.0; binned.rows])
}

fn grow(backend: &Backend, binned: &Binned, tasks: &[BoostTask]) -> Vec<Growth> {
    backend.boost(binned, tasks, &|| true).unwrap()
}

fn forest(binned: &Binned, task: BoostTask) -> Forest {
    let start = task.margins[0];
    Forest { start, trees: grow(&on(Device::Cpu), binned, &[task]).remove(0).finish().0 }
}

/// Forests that differ in their weights, columns, sizes and starts, and in when they stop.
fn varied(binned: &Binned, labels: &[bool], trees: usize) -> Vec<BoostTask> {
    let params = |leaves: usize, rate: f32| BoostParams { trees, leaves, rate };
    let uneven = |row: usize| 1.7_f32.powi((row % 61) as i32 - 40);
    let some = |row: usize| match row % 3 {
        0 => SignedWeight::default(),
        _ => SignedWeight::new(0.3, labels[row], false),
    };
    let rows = || 0..binned.rows;
    let starts = rows().map(|row| (row % 7) as f32 * 13.1 - 40.0).collect();
    let noise = Vec::from_iter(labels.iter().rev().copied());
    vec![
        task(binned, labels, params(12, 0.12), |_| 1.0),
        task(binned, &noise, params(4, 1.0), |_| 1.0),
        task(binned, labels, params(5, 0.9), uneven),
        task(binned, labels, params(2, 0.12), |row| 1e13 * (1 + row % 5) as f32),
        task(binned, labels, params(3, 0.12), |_| 1e-6),
        BoostTask::new(2, params(7, 0.3), rows().map(some).collect(), starts),
    ]
}

fn histograms_are_the_references(backend: &Backend) {
    // On the CPU, three threads share these rows.
    let (binned, labels) = table(50_001, 0);
    for (task, leaves) in varied(&binned, &labels, 2).iter().zip([11, 3, 4, 1, 1, 6]) {
        let expected = on(Device::Reference).histograms(&binned, task);
        assert_eq!(expected.len(), leaves);
        assert!(expected.iter().all(|own| own.iter().any(|sums| sums.slope != 0)));
        assert!(backend.histograms(&binned, task) == expected, "with {leaves} leaves");
    }
}

fn forests_are_the_references(backend: &Backend) {
    let (binned, labels) = table(2503, 1);
    let tasks = varied(&binned, &labels, 32);
    let expected = grow(&on(Device::Reference), &binned, &tasks);
    for (at, (got, expected)) in grow(backend, &binned, &tasks).iter().zip(&expected).enumerate() {
        assert!(got == expected, "forest {at}");
    }
    let kept = Vec::from_iter(expected.into_iter().map(|growth| growth.finish().0.len()));
    assert!(kept[0] == 32 && kept[1] < 5, "{kept:?}");
}

fn a_wide_table_and_large_trees_give_the_references_forest(backend: &Backend) {
    let ((mut binned, labels), mut random) = (table(1500, 2), ChaCha8Rng::seed_from_u64(3));
    let noise = |bins: usize| (0..1500).map(|_| random.random_range(0..bins) as u8).collect();
    let more = Vec::from_iter([256; 9].into_iter().chain([1, 2, 3].repeat(100)).map(noise));
    // A copy of a column ties with it at every split.
    binned.columns.splice(0..0, more.into_iter().chain([binned.columns[0].clone()]));
    binned.ordered += 310;
    let tasks = [task(&binned, &labels, BoostParams { trees: 2, leaves: 40, rate: 0.3 }, |_| 5.0)];
    let mut expected = grow(&on(Device::Reference), &binned, &tasks);
    assert!(grow(backend, &binned, &tasks) == expected);
    assert_eq!(expected.remove(0).finish().0[0].values.len(), 40);
}

fn walks_give_the_saved_log_odds(backend: &Backend) {
    let (binned, labels) = table(9001, 4);
    let unchecked = |leaves: usize, trees: usize| {
        let weights = labels.iter().map(|&label| SignedWeight::new(9.0, label, false)).collect();
        let params = BoostParams { trees, leaves, rate: 0.1 };
        forest(&binned, BoostTask::new(5, params, weights, vec![0.25; binned.rows]))
    };
    let mut forests = vec![unchecked(12, 60), unchecked(256, 3), unchecked(2, 0)];
    assert_eq!(forests[1].trees[0].values.len(), 256);
    let mut expected = Vec::from_iter(forests.iter().map(|forest| forest.margins(&binned)));
    for bin in [0, 1] {
        let mut alike = binned.clone();
        alike.columns[2].fill(bin);
        expected.push(forests[0].margins(&alike));
        forests.push(forests[0].given(2, bin));
    }
    assert!(expected[3] != expected[4]);
    assert!(backend.walk(&forests, &binned).unwrap() == expected);
    assert!(backend.walk(&forests, &binned.slice(0..0)).unwrap() == [[0.0; 0]; 5]);
}

fn growing_stops_when_it_is_told_to(backend: &Backend) {
    let ((binned, labels), asked) = (table(2000, 5), AtomicUsize::new(0));
    let tasks = [task(&binned, &labels, PARAMS, |_| 1.0)];
    let go_on = || asked.fetch_add(1, Ordering::Relaxed) < 15;
    let trees = backend.boost(&binned, &tasks, &go_on).unwrap().remove(0).finish().0;
    let [task] = tasks;
    assert!((10..=15).contains(&trees.len()) && forest(&binned, task).trees.starts_with(&trees));
}

#[test]
fn a_stop_finds_every_forest_on_the_cpu_with_some_trees() {
    let ((binned, labels), asked) = (table(2000, 5), AtomicUsize::new(0));
    let tasks = [(); 4].map(|()| task(&binned, &labels, PARAMS, |_| 1.0));
    let go_on = || asked.fetch_add(1, Ordering::Relaxed) < 40;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let growths = pool.install(|| on(Device::Cpu).boost(&binned, &tasks, &go_on)).unwrap();
    assert_eq!(Vec::from_iter(growths.into_iter().map(|own| own.finish().0.len())), [10; 4]);
}

#[test]
fn every_instruction_set_grows_the_same_forests() {
    let (binned, labels) = table(5003, 8);
    let (tasks, bundles) = (varied(&binned, &labels, 5), cpu::trees::Bundles::new(&binned));
    let expected = grow(&on(Device::Reference), &binned, &tasks);
    for level in crate::simd::levels() {
        assert!(cpu::trees::boost(level, &bundles, &tasks, &|| true) == expected, "{level:?}");
    }
}

#[test]
fn rows_stream_through_a_small_gpu_memory_and_give_the_same_forests() {
    let Some(gpu) = default_gpu() else { return };
    let (mut binned, labels) = table(30_000, 6);
    // The columns alone take more than the limit.
    binned.columns.extend(vec![binned.columns[3].clone(); 12]);
    let tasks = varied(&binned, &labels, 2);
    let small = Backend::on(Gpu { memory: Some(500_000), ..gpu }, false);
    let grown = grow(&small, &binned, &tasks);
    assert!(grown == grow(&on(Device::Cpu), &binned, &tasks));
    let forests =
        Vec::from_iter(grown.into_iter().map(|own| Forest { start: 1.0, trees: own.finish().0 }));
    assert!(
        small.walk(&forests, &binned).unwrap() == on(Device::Cpu).walk(&forests, &binned).unwrap()
    );
}

#[test]
fn a_gpu_that_skips_a_dispatch_is_caught_and_the_cpu_takes_over() {
    let faults = TestFaults { drop_dispatch: Some(1), ..TestFaults::default() };
    let Some(gpu) = open_gpu(wgpu::Limits::default(), faults) else { return };
    let (binned, labels) = table(500, 7);
    let tasks = [task(&binned, &labels, PARAMS, |_| 1.0)];
    let boost = |may_fall_back| {
        Backend::on(gpu.clone(), may_fall_back).retrying(|on| on.boost(&binned, &tasks, &|| true))
    };
    assert_eq!(boost(false).unwrap_err().kind(), ErrorKind::Device);
    assert!(boost(true).unwrap() == grow(&on(Device::Cpu), &binned, &tasks));
}

#[test]
fn a_forest_finds_the_true_probabilities_of_new_rows() {
    let ((features, _, labels), (fresh, probabilities, _)) = (draw(20_000, 0), draw(3000, 1));
    let (binning, cpu) = (binning(&features), on(Device::Cpu));
    let binned = binning.apply(&features);
    let forest = forest(&binned, task(&binned, &labels, PARAMS, |_| 1.0));
    let margins = cpu.walk(&[forest], &binning.apply(&fresh)).unwrap().remove(0);
    let error: f32 = margins.iter().zip(&probabilities).map(|(&m, p)| (sigmoid(m) - p).abs()).sum();
    assert!(error / 3000.0 < 0.035, "{}", error / 3000.0);
}

/// A table of counts has a row for the yeses and one for the noes at each level.
#[test]
fn the_rates_of_a_class_are_found_however_rare_it_is_and_however_large_the_counts() {
    for (people, rarest) in [(1e6_f32, 0.01_f32), (1e13, 1e-9), (1e17, 0.01), (1e17, 1e-11)] {
        let binned =
            Binned { rows: 12, ordered: 0, columns: vec![(0..12).map(|row| row / 2).collect()] };
        let odds = |level: usize| rarest * 3_f32.powi(level as i32);
        let weight = |row: usize| people * if row % 2 == 1 { odds(row / 2) } else { 1.0 };
        let weights = (0..12).map(|row| SignedWeight::new(weight(row), row % 2 == 1, false));
        let task = BoostTask::new(1, PARAMS, weights.collect(), vec![odds(4).ln(); 12]);
        for (row, margin) in forest(&binned, task).margins(&binned).into_iter().enumerate() {
            assert!((margin - odds(row / 2).ln()).abs() < 0.05, "{people} {rarest} {row} {margin}");
        }
    }
}

/// Each light row has a twentieth of a unit, which plain rounding would take for nothing.
#[test]
fn many_light_rows_count_beside_a_few_heavy_ones() {
    let binned = Binned {
        rows: 100_000,
        ordered: 0,
        columns: vec![(0..100_000).map(|row| u8::from(row < 2)).collect()],
    };
    let weight = |row: usize| match row {
        0 | 1 => SignedWeight::new(5e9, row == 0, false),
        _ => SignedWeight::new(1.0, row.is_multiple_of(5), false),
    };
    let task = BoostTask::new(1, PARAMS, (0..100_000).map(weight).collect(), vec![0.0; 100_000]);
    assert!(task.scale.units() <= 0.125);
    let rate = sigmoid(forest(&binned, task).margins(&binned)[2]);
    assert!((rate - 0.2).abs() < 0.02, "{rate}");
}

#[test]
fn a_weight_counts_as_duplicate_rows() {
    let (binned, labels) = table(600, 5);
    let first_tree = |rows: Vec<usize>, weight: &dyn Fn(usize) -> f32| {
        let weights = rows.iter().map(|&row| SignedWeight::new(weight(row), labels[row], false));
        let task = BoostTask::new(5, PARAMS, weights.collect(), vec![0.0; rows.len()]);
        forest(&binned.select(&rows), task).trees.remove(0)
    };
    let weighted = first_tree((0..600).collect(), &|row| (1 + row % 2) as f32);
    assert_eq!(weighted, first_tree((0..600).chain((1..600).step_by(2)).collect(), &|_| 1.0));
}

#[test]
fn forests_take_turns_on_a_gpu_that_has_no_room_for_all() {
    let Some(gpu) = default_gpu() else { return };
    let ((binned, labels), asked) = (table(2000, 5), AtomicUsize::new(0));
    let tasks =
        [(); 3].map(|()| task(&binned, &labels, BoostParams { trees: 35, ..PARAMS }, |_| 1.0));
    let backend = Backend::on(Gpu { memory: Some(400_000), ..gpu }, false);
    let go_on = || asked.fetch_add(1, Ordering::Relaxed) < 30;
    let stopped = backend.boost(&binned, &tasks, &go_on).unwrap();
    assert_eq!(Vec::from_iter(stopped.into_iter().map(|own| own.finish().0.len())), [10; 3]);
    assert!(grow(&backend, &binned, &tasks) == grow(&on(Device::Cpu), &binned, &tasks));
}

#[test]
fn trees_grow_on_the_cpu_if_the_gpu_has_no_room_for_one_forest() {
    let Some(gpu) = default_gpu() else { return };
    let (binned, labels) = table(2000, 5);
    let tasks = [task(&binned, &labels, BoostParams { trees: 3, ..PARAMS }, |_| 1.0)];
    for (memory, notices) in [(100_000, 1), (400_000, 0)] {
        let mut backend = Backend::on(Gpu { memory: Some(memory), ..gpu.clone() }, false);
        let growths = backend.boost_anywhere(&binned, &tasks, &|| true).unwrap();
        assert!(growths == grow(&on(Device::Cpu), &binned, &tasks));
        assert_eq!(backend.notices.messages().len(), notices);
    }
}
