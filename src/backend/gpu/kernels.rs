//! The shaders' sources, their one bind group, and the Rust twins of their `Step` structs.

use crate::problem::lfr::{DECISION_WIDTH, ROOT_EPSILON};

/// The room for one dispatch's uniform, which is also the largest alignment a device may ask for.
pub(crate) const STEP_BYTES: usize = 256;

macro_rules! kernels {
    ($($variant:ident = $name:literal $(in $family:literal)?,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Kernel { $($variant,)+ }

        impl Kernel {
            #[cfg(test)]
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }

            fn text(self) -> &'static str {
                match self {
                    $(Self::$variant => concat!(
                        include_str!("../../../shaders/common.wgsl"),
                        $(include_str!(concat!("../../../shaders/", $family, ".wgsl")),)?
                        include_str!(concat!("../../../shaders/", $name, ".wgsl")),
                    ),)+
                }
            }
        }
    };
}

kernels! {
    Reduce = "reduce",
    Project = "project" in "lfr",
    Memberships = "memberships" in "lfr",
    Slopes = "slopes" in "lfr",
    Moments = "moments" in "lfr",
    Scatter = "scatter" in "lfr",
    Margins = "margins" in "triplets",
    DiagonalPull = "diagonal_pull" in "triplets",
    Curvature = "curvature" in "triplets",
    GatherSegments = "gather_segments" in "triplets",
    SumSegments = "sum_segments" in "triplets",
}

/// What a device changes in the shaders. Shapes come in uniforms, so each kernel compiles once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub subgroups: bool,
    /// How many inputs the bins of `scatter` hold.
    pub window: usize,
}

impl Options {
    pub fn new(limits: &wgpu::Limits, subgroups: bool) -> Self {
        const STAGING_BYTES: usize = 288 * 16;
        let room =
            (limits.max_compute_workgroup_storage_size as usize).saturating_sub(STAGING_BYTES);
        // More bins would leave room for too few workgroups on each compute unit.
        Self { subgroups, window: (room / (32 * 4)).clamp(8, 160) }
    }
}

pub(crate) fn source(kernel: Kernel, options: Options) -> String {
    let sum = if options.subgroups && matches!(kernel, Kernel::Memberships | Kernel::Margins) {
        include_str!("../../../shaders/sum_subgroups.wgsl")
    } else {
        include_str!("../../../shaders/sum_portable.wgsl")
    };
    format!(
        "const WINDOW = {}u;\nconst ROOT_EPSILON = {ROOT_EPSILON:?};\n\
         const DECISION_WIDTH = {DECISION_WIDTH:?};\n{sum}{}",
        options.window,
        kernel.text(),
    )
}

pub(crate) fn bind_group_layout(device: &wgpu::Device) -> wgpu::BindGroupLayout {
    let entries: [_; 8] = std::array::from_fn(|binding| wgpu::BindGroupLayoutEntry {
        binding: binding as u32,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty: match binding {
                0 => wgpu::BufferBindingType::Uniform,
                _ => wgpu::BufferBindingType::Storage { read_only: binding <= 3 },
            },
            has_dynamic_offset: binding == 0,
            min_binding_size: None,
        },
        count: None,
    });
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label: None,
        entries: &entries,
    })
}

pub(crate) fn compile(
    device: &wgpu::Device,
    bindings: &wgpu::BindGroupLayout,
    kernel: Kernel,
    options: Options,
) -> wgpu::ComputePipeline {
    let label = Some(kernel.name());
    let source = wgpu::ShaderSource::Wgsl(source(kernel, options).into());
    let descriptor = wgpu::ShaderModuleDescriptor { label, source };
    // wgpu would add a 64-bit counter to every loop, which keeps drivers from unrolling them.
    let checks = wgpu::ShaderRuntimeChecks {
        force_loop_bounding: false,
        ..wgpu::ShaderRuntimeChecks::checked()
    };
    // SAFETY: this asks that no loop is infinite. Each one counts towards a size that the host has
    // bounded, far below where a u32 wraps. Bounds checks stay on.
    #[allow(unsafe_code)]
    let module = unsafe { device.create_shader_module_trusted(descriptor, checks) };
    let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label,
        bind_group_layouts: &[Some(bindings)],
        immediate_size: 0,
    });
    device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: Some(&layout),
        module: &module,
        entry_point: Some("main"),
        // Every kernel writes its workgroup memory before it reads it.
        compilation_options: wgpu::PipelineCompilationOptions {
            zero_initialize_workgroup_memory: false,
            ..Default::default()
        },
        cache: None,
    })
}

/// Declares what follows `grid` in a shader's `Step`, where the fields are explained.
macro_rules! step {
    ($name:ident { $($field:ident: $type:ty,)+ }) => {
        #[repr(C)]
        #[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
        pub(crate) struct $name { $(pub $field: $type,)+ }

        #[cfg(test)]
        impl $name {
            pub const FIELDS: &[(&str, usize, &str)] =
                &[$((stringify!($field), std::mem::offset_of!($name, $field), stringify!($type)),)+];
        }
    };
}

step!(ReduceStep {
    rows: u32,
    row_len: u32,
    first_column: u32,
    columns: u32,
    first_total: u32,
    totals_per_model: u32,
    width: u32,
});

step!(LfrStep {
    first_tile: u32,
    tile_quads: u32,
    blocks: u32,
    dense: u32,
    columns: u32,
    wide_codes: u32,
    prototypes: u32,
    half: u32,
    euclidean: u32,
    soft: u32,
    backward: u32,
    planes: u32,
    constants_per_model: u32,
    table: u32,
    alphas: u32,
    gram: u32,
    scores: u32,
    pulls: u32,
    span_blocks: u32,
    spans: u32,
    partial_len: u32,
    left_source: u32,
    left_count: u32,
    right_first: u32,
    right_count: u32,
    out_first: u32,
    out_stride: u32,
});

step!(TripletStep {
    count: u32,
    quads: u32,
    diagonal: u32,
    newton: u32,
    slope: f32,
    mu: f32,
    last_mu: f32,
    base: u32,
    latest: u32,
    span: u32,
    partial_quads: u32,
    list: u32,
    entries: u32,
    segments: u32,
    runs: u32,
    by_item: u32,
    team: u32,
});
