//! The part of `scripts/compile_shaders` that needs the crate and naga.
//!
//! `shader_helper pipeline FILE` has the first adapter's driver compile a shader.
//! `shader_helper hlsl FILE` prints the HLSL that wgpu would give to FXC.
//! `shader_helper memory FILE` prints the bytes of workgroup memory that the shader uses.

use std::error::Error;

use naga::AddressSpace;
use naga::back::hlsl;
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> std::process::ExitCode {
    let Err(error) = run() else { return std::process::ExitCode::SUCCESS };
    eprintln!("{error}");
    std::process::ExitCode::FAILURE
}

fn run() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [task, file] = arguments.as_slice() else { return Err("give a task and a file".into()) };
    let source = std::fs::read_to_string(file)?;
    let module = naga::front::wgsl::parse_str(&source).map_err(|e| e.emit_to_string(&source))?;
    let mut validator = Validator::new(ValidationFlags::all(), Capabilities::all());
    let info = validator.validate(&module).map_err(|e| e.emit_to_string(&source))?;
    match task.as_str() {
        "pipeline" => fairmetric::synthetic::compile_shader(&source)?,
        "hlsl" => print!("{}", to_hlsl(&module, &info)?),
        "memory" => println!("{}", workgroup_bytes(&module, &info)),
        _ => return Err(format!("{task} is not a task").into()),
    }
    Ok(())
}

fn workgroup_bytes(module: &naga::Module, info: &ModuleInfo) -> u32 {
    let uses = info.get_entry_point(0);
    let shared = module.global_variables.iter().filter(|&(handle, variable)| {
        variable.space == AddressSpace::WorkGroup && !uses[handle].is_empty()
    });
    shared.map(|(_, variable)| module.types[variable.ty].inner.size(module.to_ctx())).sum()
}

/// The options are those of wgpu's DirectX 12 backend, with the checks that gpu/kernels.rs asks for.
fn to_hlsl(module: &naga::Module, info: &ModuleInfo) -> Result<String> {
    let bindings = module.global_variables.iter().filter_map(|(_, variable)| variable.binding);
    let target = |register| hlsl::BindTarget { register, ..Default::default() };
    let options = hlsl::Options {
        shader_model: hlsl::ShaderModel::V5_1,
        binding_map: bindings.map(|at| (at, target(at.binding))).collect(),
        fake_missing_bindings: false,
        zero_initialize_workgroup_memory: false,
        restrict_indexing: true,
        force_loop_bounding: false,
        ..Default::default()
    };
    let entry = (naga::ShaderStage::Compute, "main");
    let (module, info) = naga::back::pipeline_constants::process_overrides(
        module,
        info,
        Some(entry),
        &Default::default(),
    )?;
    let (mut text, pipeline) = (String::new(), Default::default());
    let written = hlsl::Writer::new(&mut text, &options, &pipeline).write(&module, &info, None)?;
    for name in written.entry_point_names {
        name?;
    }
    Ok(text)
}
