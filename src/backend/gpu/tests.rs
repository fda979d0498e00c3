//! What only the GPU backend has: shaders, plans, streaming and faults.

use super::pass::Dispatch;
use super::session::Transfers;
use super::{Gpu, GpuComparisons, GpuLfr, GpuNeighbours, TestFaults};
use crate::backend::strips::{STRIP, Strips};
use crate::backend::tests::comparisons::{open, three_passes};
use crate::backend::tests::lfr::{both_passes, evaluate, point, settings, shape};
use crate::backend::tests::{assert_close, default_gpu, on, open_gpu, own_gpu, tiny_gpu};
use crate::backend::{Backend, ComparisonBackend, Device, LfrBackend, neighbours};
use crate::data::{Features, Shape};
use crate::diagnostic::{ErrorKind, Result};
use crate::problem::comparisons::{LossSums, NewtonPass, Rule, Weighting, Workload};
use crate::problem::neighbours::Neighbourhood;
use crate::synthetic::problems::{self, SyntheticTable};

/// One evaluation of a batch: the first gradient, and what it asked of the device.
fn run(gpu: &Gpu, rows: usize, models: usize) -> Result<(Vec<f64>, Transfers)> {
    let table = SyntheticTable::new(rows, shape(5, &[9, 16, 7]), 2, 0);
    let (data, settings) = (table.data(), settings(4));
    let mut backend = GpuLfr::new(gpu, &data)?;
    let mut queries = vec![point(&data, settings, 0); models];
    both_passes(&mut backend, &mut queries)?;
    Ok((queries[0].gradient.clone(), backend.session.traffic))
}

#[test]
fn an_evaluation_takes_two_submissions_and_reads_back_the_same_at_any_size() {
    let Some(gpu) = default_gpu() else { return };
    let [small, large, batch] = [(500, 1), (50_000, 1), (5000, 12)]
        .map(|(rows, models)| run(&gpu, rows, models).unwrap().1);
    assert_eq!(
        [small, large, batch].map(|traffic| (traffic.submissions, traffic.bytes_streamed)),
        [(2, 0); 3]
    );
    assert_eq!(small.bytes_read, large.bytes_read);
    let chunked = run(&tiny_gpu().unwrap(), 20_000, 1).unwrap().1;
    assert_eq!(small.bytes_read, chunked.bytes_read);
}

#[test]
fn a_narrow_evaluation_takes_four_dispatches_and_moves_at_most_three_times_the_rows() {
    let Some(gpu) = own_gpu() else { return };
    let adult = shape(5, &[9, 16, 7, 15, 6, 5, 42]);
    for groups in [2, 100] {
        let (dispatches, moved) = recorded(&gpu, 1_000_000, adult.clone(), groups, 16);
        assert_eq!(dispatches.len(), 4);
        assert!((2.0 * 0.99..=3.0).contains(&moved), "{moved}");
    }
}

/// The dispatches of an evaluation, and the bytes that they move over those of the rows.
fn recorded(
    gpu: &Gpu,
    rows: usize,
    shape: Shape,
    groups: usize,
    prototypes: usize,
) -> (Vec<Dispatch>, f64) {
    let table = SyntheticTable::new(rows, shape, groups, 0);
    let data = table.data();
    let mut backend = GpuLfr::new(gpu, &data).unwrap();
    let data_bytes = backend.profile().unwrap().data_bytes as f64;
    let dispatches = backend.record_only(&[point(&data, settings(prototypes), 0)]);
    let moved: f64 = dispatches.iter().map(|dispatch| dispatch.cost.bytes).sum();
    (dispatches, moved / data_bytes)
}

#[test]
fn a_wide_evaluation_does_its_arithmetic_in_products_that_fill_a_card() {
    let Some(gpu) = own_gpu() else { return };
    let (dispatches, moved) = recorded(&gpu, 200_000, shape(64, &[]), 2, 64);
    assert_eq!(dispatches.len(), 11);
    assert!(moved < 22.0, "{moved}");
    let (products, others): (Vec<_>, Vec<_>) =
        dispatches.iter().partition(|dispatch| dispatch.shader.name().starts_with("product"));
    assert!(products.iter().all(|dispatch| dispatch.workgroups >= 256), "{products:?}");
    let flops = |some: &[&Dispatch]| some.iter().map(|dispatch| dispatch.cost.flops).sum::<f64>();
    assert!(flops(&products) > 20.0 * flops(&others));
}

#[test]
fn many_groups_do_not_make_a_dispatch_outlast_its_time() {
    let Some(gpu) = own_gpu() else { return };
    let table = SyntheticTable::new(600_000, shape(20, &[]), 1000, 0);
    let (data, allowed) = (table.data(), gpu.capacity().seconds);
    let batch = vec![point(&data, settings(512), 0); 2];
    for dispatch in GpuLfr::new(&gpu, &data).unwrap().record_only(&batch) {
        // Writing the partial sums comes on top of the rows' own time.
        assert!(dispatch.cost.slow_seconds() <= 1.2 * allowed, "{dispatch:?}");
    }
}

#[test]
fn comparisons_are_gathered_by_one_kernel_a_pass() {
    let Some(gpu) = own_gpu() else { return };
    let data = problems::triplets(100, shape(16, &[]), 5000, 0);
    let (weights, g) = (problems::metric(&data, None, 0), ndarray::Array2::from_elem((4, 16), 0.1));
    let mut diagonal =
        GpuComparisons::new(&gpu, &data, Workload::Diagonal { newton: true }).unwrap();
    let mut projected = GpuComparisons::new(&gpu, &data, Workload::Projection { rank: 4 }).unwrap();
    let _ = (diagonal.profile(), projected.profile());
    let (rule, sums) = (Rule::hinge(1.0), &mut LossSums::default());
    diagonal.compare(Weighting::Diagonal(&weights), rule, sums).unwrap();
    diagonal.newton(NewtonPass { weights: &weights, mu: 1.0, last: None }).unwrap();
    projected.compare(Weighting::Projection(g.view()), rule, sums).unwrap();
    // A projection adds two products, `item_gradients` and a reduction, which read no comparison.
    assert_eq!(
        [diagonal, projected].map(|mut passes| passes.profile().unwrap().dispatches),
        [4, 6]
    );
}

#[test]
fn a_piece_larger_than_the_staging_buffers_arrives_whole() {
    let Some(gpu) = default_gpu() else { return };
    let (context, words) = (&gpu.context, Vec::from_iter(0..9_000_000_u32));
    let (bytes, target) = (36_000_000, context.readback(36_000_000));
    let mut uploader = super::upload::Uploader::default();
    uploader.upload(context, &target, bytemuck::cast_slice(&words)).unwrap();
    assert!(
        context
            .read(&target, bytes, |read| read == bytemuck::cast_slice::<u32, u8>(&words))
            .unwrap()
    );
}

#[test]
fn rows_stream_through_a_quarter_of_their_size() {
    let Some(gpu) = default_gpu() else { return };
    let table = SyntheticTable::new(60_000, shape(5, &[9, 16, 7]), 2, 0);
    let (data, settings) = (table.data(), settings(4));
    let bytes = GpuLfr::new(&gpu, &data).unwrap().profile().unwrap().data_bytes as u64;
    let streaming = Gpu { memory: Some(bytes / 4), ..gpu.clone() };
    assert!(run(&streaming, 60_000, 1).unwrap().1.bytes_streamed >= 2 * bytes * 3 / 4);
    let query = point(&data, settings, 0);
    let [resident, streamed] =
        [gpu, streaming].map(|gpu| evaluate(&Backend::on(gpu, false), &data, settings, &query));
    assert_close(&[streamed.0], &[resident.0], 1e-5, "the value");
    assert_close(&streamed.1, &resident.1, 1e-5, "the gradient");
}

#[test]
fn triplets_stream_while_their_duals_stay() {
    let Some(gpu) = default_gpu() else { return };
    let data = problems::triplets(100, shape(6, &[]), 40_000, 0);
    for (rank, workload) in
        [(None, Workload::Diagonal { newton: false }), (Some(3), Workload::Projection { rank: 3 })]
    {
        let mut streamed =
            GpuComparisons::new(&Gpu { memory: Some(700_000), ..gpu.clone() }, &data, workload)
                .unwrap();
        let expected = three_passes(
            open(&on(Device::Reference), &data, rank).as_mut(),
            &data,
            rank,
            Rule::hinge(0.7),
        );
        for (got, expected) in
            three_passes(&mut streamed, &data, rank, Rule::hinge(0.7)).iter().zip(&expected)
        {
            assert_close(got, expected, 1e-5, rank);
        }
        assert!(streamed.session.traffic.bytes_streamed > 0);
    }
}

fn with_faults(faults: TestFaults) -> Option<Result<(Vec<f64>, Transfers)>> {
    let limits = wgpu::Limits { max_storage_buffer_binding_size: 128 << 10, ..Default::default() };
    open_gpu(limits, faults).map(|gpu| run(&gpu, 50_000, 1))
}

#[test]
fn a_card_that_runs_out_of_memory_streams_to_the_same_sums() {
    let Some(resident) = with_faults(TestFaults::default()) else { return };
    let (gradient, traffic) =
        with_faults(TestFaults { memory: Some(700_000), ..TestFaults::default() })
            .unwrap()
            .unwrap();
    assert!(traffic.bytes_streamed > 0);
    assert_eq!(gradient, resident.unwrap().0);
}

#[test]
fn each_fault_is_an_error_that_names_it() {
    for (faults, cause) in [
        (TestFaults { lose_device: Some(1), ..TestFaults::default() }, "was lost"),
        (TestFaults { drop_dispatch: Some(1), ..TestFaults::default() }, "incomplete"),
        (TestFaults { memory: Some(1000), ..TestFaults::default() }, "could not allocate"),
    ] {
        let Some(outcome) = with_faults(faults) else { return };
        let error = outcome.unwrap_err();
        assert!(error.kind() == ErrorKind::Device && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_budget_too_small_for_one_block_names_the_flag() {
    let Some(gpu) = default_gpu() else { return };
    let error = run(&Gpu { memory: Some(2000), ..gpu }, 1000, 1).unwrap_err();
    assert!(error.to_string().contains("`gpu_memory` allows 2000 bytes"), "{error}");
}

/// The host redoes an inconclusive search, which could hide a shader that finds nothing.
#[test]
fn the_shader_settles_neighbours_without_ties_by_itself() {
    let (points, classes) = crate::backend::tests::neighbours::points(1500, 12, 1000, 0.0);
    let classes = Some(&classes[..]);
    let among = Neighbourhood { points: &points, candidates: 1500, classes, wanted: [3, 10] };
    let queries = Vec::from_iter(0..601);
    for gpu in [default_gpu(), tiny_gpu()].into_iter().flatten() {
        let mut search = GpuNeighbours::new(&gpu, Strips::new(among)).unwrap();
        assert_eq!(search.nearest(&queries).unwrap(), neighbours::on_host(among, &queries));
        assert_eq!(search.retried, 0);
    }
}

fn on_a_line(values: Vec<f64>) -> Features {
    Features { shape: shape(1, &[]), rows: values.len(), dense: values, codes: Vec::new() }
}

#[test]
fn a_thousand_queries_among_a_million_rows_fill_a_card() {
    let Some(gpu) = own_gpu() else { return };
    let points = on_a_line(vec![0.0; 1_000_000]);
    let among =
        Neighbourhood { points: &points, candidates: 1_000_000, classes: None, wanted: [10, 0] };
    let mut search = GpuNeighbours::new(&gpu, Strips::new(among)).unwrap();
    let dispatches = &search.record(&Vec::from_iter(0..1000)).dispatches;
    let products = || dispatches.iter().filter(|dispatch| dispatch.shader.name() == "nearest");
    let flops = |least: u32| -> f64 {
        products().filter(|own| own.workgroups >= least).map(|own| own.cost.flops).sum()
    };
    assert!(products().count() <= 10 && flops(256) >= 0.99 * flops(0), "{dispatches:?}");
}

#[test]
fn a_bucket_that_overflows_sends_its_query_to_the_cpu() {
    let Some(gpu) = default_gpu() else { return };
    // Each candidate is nearer to row 0 than all that are searched before it.
    let (rows, unplaced) = (2000, on_a_line(vec![0.0; 2000]));
    let among =
        Neighbourhood { points: &unplaced, candidates: rows, classes: None, wanted: [3, 0] };
    let (strips, mut values) = (Strips::new(among), vec![0.0; rows]);
    let blocks = strips.blocks.chunks(STRIP * strips.height());
    let order = blocks.flat_map(|block| &block[block.len() - STRIP..]).map(|row| row.to_bits());
    for (place, row) in order.enumerate().filter(|&(_, row)| row != 0) {
        values[row as usize] = (rows - place) as f64;
    }
    let points = on_a_line(values);
    let among = Neighbourhood { points: &points, ..among };
    let mut search = GpuNeighbours::new(&gpu, Strips::new(among)).unwrap();
    assert_eq!(search.nearest(&[0]).unwrap(), neighbours::on_host(among, &[0]));
    assert_eq!(search.retried, 1);
}
