//! The shaders' sources, their one bind group, and the Rust forms of their `Step` structs.

use crate::problem::lfr::{DECISION_WIDTH, ROOT_EPSILON};

/// The room for one dispatch's uniform, which is also the largest alignment a device may ask for.
pub(crate) const STEP_BYTES: usize = 256;

/// The invocations of a workgroup, in every kernel.
pub(crate) const LANES: usize = 128;
/// The most blocks of 16 sums that an invocation keeps in registers.
pub(crate) const MOST_OWNED: usize = 6;

macro_rules! kernels {
    ($($variant:ident = $name:literal $(+ $part:literal)*,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
                        $(include_str!(concat!("../../../shaders/", $part, ".wgsl")),)*
                        include_str!(concat!("../../../shaders/", $name, ".wgsl")),
                    ),)+
                }
            }
        }
    };
}

kernels! {
    Forward = "forward" + "stage" + "lfr" + "totals",
    Count = "count" + "stage" + "lfr" + "totals",
    Backward = "backward" + "stage" + "lfr",
    CompareDiagonal = "compare_diagonal" + "stage" + "comparisons" + "judge",
    CompareProjected = "compare_projected" + "stage" + "comparisons" + "judge",
    Newton = "newton" + "stage" + "comparisons" + "judge",
    ProjectItems = "project_items" + "comparisons",
    PullBack = "pull_back" + "comparisons",
    Reduce = "reduce",
    Nearest = "nearest",
}

/// A kernel with the constants of stage.wgsl. Shapes come in uniforms, so a fit compiles few.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shader {
    pub kernel: Kernel,
    pub workspace: usize,
    pub stage_is_global: bool,
    pub owned: usize,
}

/// For a kernel without a stage.
impl From<Kernel> for Shader {
    fn from(kernel: Kernel) -> Self {
        Self { kernel, workspace: 0, stage_is_global: false, owned: 0 }
    }
}

impl Shader {
    pub fn source(self) -> String {
        let Self { kernel, workspace, stage_is_global, owned } = self;
        format!(
            "const LANES = {LANES}u;\nconst WORKSPACE = {workspace}u;\nconst OWNED = {owned}u;\n\
             const STAGE_IS_GLOBAL = {stage_is_global};\nconst ROOT_EPSILON = {ROOT_EPSILON:?};\n\
             const DECISION_WIDTH = {DECISION_WIDTH:?};\n{}",
            kernel.text(),
        )
    }
}

pub(crate) fn bind_group_layout(device: &wgpu::Device) -> wgpu::BindGroupLayout {
    let entries: [_; 9] = std::array::from_fn(|binding| wgpu::BindGroupLayoutEntry {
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
    shader: Shader,
) -> wgpu::ComputePipeline {
    let label = Some(shader.kernel.name());
    let source = wgpu::ShaderSource::Wgsl(shader.source().into());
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
    row_quads: u32,
    runs: u32,
    cells: u32,
    depth: u32,
    first_total: u32,
    totals_per_model: u32,
});

step!(NearestStep {
    queries: u32,
    dense: u32,
    coded: u32,
    first_block: u32,
    end_block: u32,
    same: u32,
    other: u32,
});

step!(LfrStep {
    stage_first: u32,
    stage_rows: u32,
    stage_stride: u32,
    blocks: u32,
    partial_quads: u32,
    spans: u32,
    tile_quads: u32,
    dense: u32,
    weight_plane: u32,
    columns: u32,
    wide_codes: u32,
    euclidean: u32,
    bins: u32,
    first_constant: u32,
    constants_len: u32,
    prototypes: u32,
    half: u32,
    table_len: u32,
    per_feature: u32,
    rebuilds: u32,
    mixed: u32,
    mixing: u32,
    rebuilding: u32,
    strata: u32,
    product_stride: u32,
});

step!(ComparisonStep {
    stage_first: u32,
    stage_rows: u32,
    stage_stride: u32,
    blocks: u32,
    partial_quads: u32,
    count: u32,
    quads: u32,
    span: u32,
    quadruplets: u32,
    weighted: u32,
    base: u32,
    latest: u32,
    loss: u32,
    parameter: f32,
    margin: f32,
    cutoff: f32,
    apart: u32,
    mu: f32,
    last_mu: f32,
    scale: f32,
    first_item: u32,
    entries: u32,
    bounds: u32,
});
