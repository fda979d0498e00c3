//! Checks each shader that a test uses against the languages that this machine cannot run.

use std::sync::{LazyLock, Mutex, PoisonError};

use foldhash::HashSet;
use naga::back::{hlsl, msl, spv};
use naga::valid::{Capabilities, ValidationFlags, Validator};

use super::kernels::{STEP_BYTES, Shader, Step};

fn parse(shader: &Shader) -> naga::Module {
    let source = shader.source();
    let module = naga::front::wgsl::parse_str(&source);
    module.unwrap_or_else(|error| panic!("{}", error.emit_to_string(&source)))
}

/// Panics unless the shader translates to SPIR-V, MSL and HLSL.
pub(super) fn check_languages(shader: &Shader) {
    // scripts/check.sh hands these files to Tint.
    if let Some(folder) = std::env::var_os("FAIRMETRIC_SHADER_FOLDER") {
        let path = std::path::Path::new(&folder).join(shader.file_name());
        std::fs::write(path, shader.source()).unwrap();
    }
    let (name, module) = (shader.name(), parse(shader));
    let info = Validator::new(ValidationFlags::all(), Capabilities::default()).validate(&module);
    let info = info.unwrap_or_else(|error| panic!("{}", error.emit_to_string(&shader.source())));
    let options = spv::Options { lang_version: (1, 3), ..Default::default() };
    assert!(!spv::write_vec(&module, &info, &options, None).unwrap().is_empty());

    let options =
        msl::Options { lang_version: (2, 3), fake_missing_bindings: true, ..Default::default() };
    let (_, written) = msl::write_string(&module, &info, &options, &Default::default()).unwrap();
    assert!(written.entry_point_names.iter().all(Result::is_ok), "{name}");

    let options = hlsl::Options {
        shader_model: hlsl::ShaderModel::V5_1,
        fake_missing_bindings: true,
        ..Default::default()
    };
    let (mut text, pipeline) = (String::new(), Default::default());
    let written =
        hlsl::Writer::new(&mut text, &options, &pipeline).write(&module, &info, None).unwrap();
    assert!(written.entry_point_names.iter().all(Result::is_ok), "{name}");
}

/// Panics unless the shader's `Step` has the fields of `S`, at the same offsets.
pub(super) fn check_step<S: Step>(shader: &Shader) {
    static CHECKED: LazyLock<Mutex<HashSet<&str>>> = LazyLock::new(Mutex::default);
    if !CHECKED.lock().unwrap_or_else(PoisonError::into_inner).insert(shader.name()) {
        return;
    }
    let module = parse(shader);
    let step = module.types.iter().find(|(_, ty)| ty.name.as_deref() == Some("Step")).unwrap().1;
    let naga::TypeInner::Struct { members, span } = &step.inner else { panic!("Step is a struct") };
    let describe = |member: &naga::StructMember| {
        let ty = match module.types[member.ty].inner.scalar_kind() {
            Some(naga::ScalarKind::Float) => "f32",
            Some(naga::ScalarKind::Sint) => "i32",
            _ => "u32",
        };
        (member.name.clone().unwrap(), member.offset as usize, ty)
    };
    let after_grid = S::FIELDS.iter().map(|&(name, offset, ty)| (name.to_owned(), 16 + offset, ty));
    assert_eq!(Vec::from_iter(members[1..].iter().map(describe)), Vec::from_iter(after_grid));
    assert!(*span as usize <= STEP_BYTES);
}
