//! Turns a kernel's WGSL files and the constants of a shape into a pipeline.

use std::fmt::Write;
use std::hash::{Hash, Hasher};

/// The room for one dispatch's uniform, which is also the largest alignment a device may ask for.
pub(crate) const STEP_BYTES: usize = 256;

/// The invocations of a workgroup, unless a shader asks for [others](Shader::lanes).
pub(crate) const LANES: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Kernel {
    /// Its file in `shaders`.
    pub name: &'static str,
    pub text: &'static str,
}

/// The kernel in the first file, after common.wgsl and the other files that it needs.
macro_rules! kernel {
    ($name:literal $(+ $part:literal)*) => {
        $crate::backend::gpu::kernels::Kernel {
            name: $name,
            text: concat!(
                include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/common.wgsl")),
                $(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/", $part, ".wgsl")),)*
                include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/", $name, ".wgsl")),
            ),
        }
    };
}
pub(super) use kernel;

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// A value that WGSL can hold in a `const`.
pub(crate) trait Constant: std::fmt::Debug {
    const SUFFIX: &str = "";
}

impl Constant for bool {}
impl Constant for f64 {}
impl Constant for usize {
    const SUFFIX: &str = "u";
}

/// One variant of a kernel. A device compiles each once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shader {
    kernel: Kernel,
    lanes: usize,
    constants: String,
}

impl Shader {
    pub fn new(kernel: Kernel) -> Self {
        Self { kernel, lanes: LANES, constants: String::new() }
    }

    pub fn with<T: Constant>(mut self, name: &str, value: T) -> Self {
        let _ = writeln!(self.constants, "const {name} = {value:?}{};", T::SUFFIX);
        self
    }

    pub fn lanes(self, lanes: usize) -> Self {
        Self { lanes, ..self }
    }

    pub fn name(&self) -> &'static str {
        self.kernel.name
    }

    pub fn source(&self) -> String {
        format!("const LANES = {}u;\n{}{}", self.lanes, self.constants, self.kernel.text)
    }

    /// A file name that no other variant has.
    pub fn file_name(&self) -> String {
        let mut hasher = std::hash::DefaultHasher::new();
        self.hash(&mut hasher);
        format!("{}-{:08x}.wgsl", self.name().replace('/', "_"), hasher.finish() as u32)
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
    shader: &Shader,
) -> wgpu::ComputePipeline {
    #[cfg(test)]
    super::translation::check_languages(shader);
    compile_source(device, bindings, shader.name(), &shader.source())
}

pub(super) fn compile_source(
    device: &wgpu::Device,
    bindings: &wgpu::BindGroupLayout,
    name: &str,
    source: &str,
) -> wgpu::ComputePipeline {
    let (label, source) = (Some(name), wgpu::ShaderSource::Wgsl(source.into()));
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

/// What follows `grid` in a shader's `Step`, where the fields are explained.
pub(crate) trait Step: bytemuck::Pod {
    /// Each field's name, offset and type.
    #[cfg(test)]
    const FIELDS: &[(&str, usize, &str)];
}

/// Declares a [`Step`].
macro_rules! step {
    ($name:ident { $($field:ident: $type:ty),+ $(,)? }) => {
        #[repr(C)]
        #[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
        pub(crate) struct $name { $(pub $field: $type,)+ }

        impl $crate::backend::gpu::kernels::Step for $name {
            #[cfg(test)]
            const FIELDS: &[(&str, usize, &str)] =
                &[$((stringify!($field), std::mem::offset_of!($name, $field), stringify!($type)),)+];
        }
    };
}
pub(super) use step;
