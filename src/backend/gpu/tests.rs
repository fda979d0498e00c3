//! What only the GPU backend has: shaders, plans, streaming and faults.

use naga::valid::{Capabilities, ValidationFlags, Validator};

use super::kernels::{self, Kernel, LfrStep, Options, ReduceStep, STEP_BYTES, TripletStep};
use super::session::Traffic;
use super::{Faults, Gpu, GpuLfr, GpuTriplets};
use crate::backend::tests::lfr::{evaluate, point, settings, shape};
use crate::backend::tests::triplets::{hinge_passes, open};
use crate::backend::tests::{assert_close, default_gpu, on, open_gpu, tiny_gpu};
use crate::backend::tiles::Tiles;
use crate::backend::{Backend, Device, LfrBackend};
use crate::bench::synthetic::{self, SyntheticTable};
use crate::problem::triplets::Workload;
use crate::{ErrorKind, Result};

fn modules() -> impl Iterator<Item = (Kernel, naga::Module)> {
    let options = [(false, 8), (true, 92), (true, 160)]
        .map(|(subgroups, window)| Options { subgroups, window });
    let parse = |kernel: Kernel, options| {
        let source = kernels::source(kernel, options);
        let module = naga::front::wgsl::parse_str(&source);
        (kernel, module.unwrap_or_else(|error| panic!("{}", error.emit_to_string(&source))))
    };
    Kernel::ALL.iter().flat_map(move |&kernel| options.map(|options| parse(kernel, options)))
}

#[test]
fn every_shader_variant_translates_to_spirv_msl_and_hlsl() {
    use naga::back::{hlsl, msl, spv};
    for (kernel, module) in modules() {
        let info = Validator::new(
            ValidationFlags::all(),
            Capabilities::default() | Capabilities::SUBGROUP,
        )
        .validate(&module);
        let info = info.unwrap_or_else(|error| panic!("{kernel:?}: {error:?}"));
        let options = spv::Options { lang_version: (1, 3), ..Default::default() };
        assert!(!spv::write_vec(&module, &info, &options, None).unwrap().is_empty());

        let options = msl::Options {
            lang_version: (2, 3),
            fake_missing_bindings: true,
            ..Default::default()
        };
        let (_, written) =
            msl::write_string(&module, &info, &options, &Default::default()).unwrap();
        assert!(written.entry_point_names.iter().all(Result::is_ok), "{kernel:?}");

        let options = hlsl::Options {
            shader_model: hlsl::ShaderModel::V6_0,
            fake_missing_bindings: true,
            ..Default::default()
        };
        let (mut text, pipeline) = (String::new(), Default::default());
        let written =
            hlsl::Writer::new(&mut text, &options, &pipeline).write(&module, &info, None).unwrap();
        assert!(written.entry_point_names.iter().all(Result::is_ok), "{kernel:?}");
    }
}

#[test]
fn step_structs_have_the_offsets_that_naga_gives_them() {
    for (kernel, module) in modules() {
        let fields = match kernel {
            Kernel::Reduce => ReduceStep::FIELDS,
            Kernel::Project
            | Kernel::Memberships
            | Kernel::Slopes
            | Kernel::Moments
            | Kernel::Scatter => LfrStep::FIELDS,
            _ => TripletStep::FIELDS,
        };
        let step =
            module.types.iter().find(|(_, ty)| ty.name.as_deref() == Some("Step")).unwrap().1;
        let naga::TypeInner::Struct { members, span } = &step.inner else {
            panic!("Step is a struct")
        };
        let describe = |member: &naga::StructMember| {
            let is_float =
                module.types[member.ty].inner.scalar_kind() == Some(naga::ScalarKind::Float);
            (
                member.name.clone().unwrap(),
                member.offset as usize,
                if is_float { "f32" } else { "u32" },
            )
        };
        let after_grid =
            fields.iter().map(|&(name, offset, ty)| (name.to_owned(), 16 + offset, ty));
        assert_eq!(
            members[1..].iter().map(describe).collect::<Vec<_>>(),
            after_grid.collect::<Vec<_>>()
        );
        assert!(*span as usize <= STEP_BYTES);
    }
}

/// One evaluation of a batch: the first gradient, and what it asked of the device.
fn run(gpu: &Gpu, rows: usize, models: usize) -> Result<(Vec<f64>, Traffic)> {
    let table = SyntheticTable::new(rows, shape(5, &[9, 16, 7]), 2, 0);
    let (data, settings) = (table.data(), settings(4));
    let mut backend = GpuLfr::new(gpu, &data, settings.variant())?;
    let mut queries = vec![point(&data, settings, 0); models];
    backend.forward(&mut queries)?;
    queries
        .iter_mut()
        .for_each(|query| (query.pulls.loss, query.pulls.reconstruction) = (1.0, 0.1));
    backend.backward(&mut queries)?;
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
fn rows_stream_through_a_quarter_of_their_size() {
    let Some(gpu) = default_gpu() else { return };
    let table = SyntheticTable::new(60_000, shape(5, &[9, 16, 7]), 2, 0);
    let (data, settings) = (table.data(), settings(4));
    let bytes = size_of_val(Tiles::for_lfr(&data).words()) as u64;
    let streaming = Gpu { memory: Some(bytes / 4), ..gpu.clone() };
    assert!(run(&streaming, 60_000, 1).unwrap().1.bytes_streamed >= 2 * bytes * 3 / 4);
    let query = point(&data, settings, 0);
    let [resident, streamed] =
        [gpu, streaming].map(|gpu| evaluate(&Backend::on(gpu, false), &data, settings, &query));
    assert_close(&[streamed.0], &[resident.0], 1e-5, "the value");
    assert_close(&streamed.1, &resident.1, 1e-5, "the gradient");
}

#[test]
fn triplets_stream_while_their_shares_stay() {
    let Some(gpu) = default_gpu() else { return };
    let data = synthetic::triplets(100, shape(6, &[]), 40_000, 0);
    for (rank, workload) in
        [(None, Workload::Diagonal { newton: false }), (Some(3), Workload::Projection { rank: 3 })]
    {
        let mut streamed =
            GpuTriplets::new(&Gpu { memory: Some(900_000), ..gpu.clone() }, &data, workload)
                .unwrap();
        let expected =
            hinge_passes(open(&on(Device::Reference), &data, rank).as_mut(), &data, rank);
        for (got, expected) in hinge_passes(&mut streamed, &data, rank).iter().zip(&expected) {
            assert_close(got, expected, 1e-5, rank);
        }
        assert!(streamed.session.traffic.bytes_streamed > 0);
    }
}

fn with_faults(faults: Faults) -> Option<Result<(Vec<f64>, Traffic)>> {
    let limits = wgpu::Limits { max_storage_buffer_binding_size: 128 << 10, ..Default::default() };
    open_gpu(limits, false, faults).map(|gpu| run(&gpu, 50_000, 1))
}

#[test]
fn a_card_that_runs_out_of_memory_streams_to_the_same_sums() {
    let Some(whole) = with_faults(Faults::default()) else { return };
    let (gradient, traffic) =
        with_faults(Faults { memory: Some(700_000), ..Faults::default() }).unwrap().unwrap();
    assert!(traffic.bytes_streamed > 0);
    assert_eq!(gradient, whole.unwrap().0);
}

#[test]
fn each_fault_is_an_error_that_names_it() {
    for (faults, cause) in [
        (Faults { lose_device: Some(1), ..Faults::default() }, "was lost"),
        (Faults { drop_dispatch: Some(1), ..Faults::default() }, "incomplete"),
        (Faults { memory: Some(1000), ..Faults::default() }, "could not allocate"),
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
    assert!(error.to_string().contains("--gpu-memory allows 2000 bytes"), "{error}");
}
