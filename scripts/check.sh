#!/usr/bin/env bash
# Runs every test and check. It first installs what they need: a software Vulkan driver if there is
# no GPU adapter, Vulkan's validation layers, Tint into target/tint, PostgreSQL, and the Python tools
# into .venv.
# FAIRMETRIC_SKIP_GPU_TESTS=1 goes without an adapter.
set -euo pipefail
cd "$(dirname "$0")/.."
unset CARGO_TARGET_DIR
# Without it, Mesa 22 complains when there is no desktop session.
export NODEVICE_SELECT=1

step() { printf '\n== %s\n' "$*"; }

apt_install() {
  if ! command -v apt-get >/dev/null; then
    echo "Please install the equivalent of Debian's packages: $*" >&2
    exit 1
  fi
  local as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

has_adapter() { target/debug/fairmetric devices --json | grep "\"api\": \"${1:-}" >/dev/null; }

step "Python tools"
python3 -c 'import ensurepip' 2>/dev/null || apt_install python3 python3-venv
[ -x .venv/bin/python ] || python3 -m venv .venv
.venv/bin/python -m pip install --quiet -r python/requirements-dev.txt
export PYO3_PYTHON=$PWD/.venv/bin/python

step "Formatting and lints"
cargo fmt --all --check
rustfmt --edition 2024 --check fuzz/fuzz_targets/*.rs
.venv/bin/ruff check .
.venv/bin/ruff format --check .
.venv/bin/mypy
# Every cargo command names the whole workspace, so that all share one build of the dependencies.
cargo clippy --locked --workspace --all-targets -- -D warnings
RUSTDOCFLAGS='-D warnings' cargo doc --locked --workspace --no-deps

step "The layers"
.venv/bin/python scripts/check_layers.py

step "Build"
# With --examples, dependencies get the same features as they do for the tests.
cargo build --locked --workspace --lib --bins --examples
if [ "${FAIRMETRIC_SKIP_GPU_TESTS:-}" != 1 ] && ! has_adapter; then
  step "A software Vulkan driver"
  apt_install mesa-vulkan-drivers libvulkan1
fi

step "Rust tests"
cargo test --locked --workspace -- --skip gpu

# The layers print what they find, and the tests pass all the same. So their output is read.
printf 'khronos_validation.%s\n' 'report_flags = error,warn,perf' \
  'debug_action = VK_DBG_LAYER_ACTION_LOG_MSG' >target/vk_layer_settings.txt
under_layers() {
  VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation VK_LAYER_ENABLES=VK_VALIDATION_FEATURE_ENABLE_$1_EXT \
    VK_LAYER_SETTINGS_PATH=$PWD/target/vk_layer_settings.txt "${@:2}" 2>&1
}
complaints() { grep -E 'Validation (Error|Warning|Performance)|VUID-|SYNC-HAZARD' "$@"; }
# Their advice on best practice is never empty, which shows that they can be heard.
has_layers() {
  under_layers BEST_PRACTICES target/debug/fairmetric bench lfr --rows 100 --device gpu |
    complaints >/dev/null
}

step "GPU tests, under Vulkan's validation layers"
if [ "${FAIRMETRIC_SKIP_GPU_TESTS:-}" != 1 ] && has_adapter vulkan && ! has_layers; then
  apt_install vulkan-validationlayers
  has_layers || { echo "The validation layers do not load" >&2 && exit 1; }
fi
shaders=$PWD/target/shaders
rm -rf "$shaders" && mkdir "$shaders"
FAIRMETRIC_SHADER_FOLDER=$shaders under_layers SYNCHRONIZATION_VALIDATION \
  cargo test --locked --workspace --tests -- gpu | tee target/gpu-tests.log
if complaints target/gpu-tests.log; then
  echo "The validation layers are not silent" >&2
  exit 1
fi

if [ "${FAIRMETRIC_SKIP_GPU_TESTS:-}" != 1 ]; then
  step "Every shader variant of those tests under Tint"
  command -v npm >/dev/null || apt_install nodejs npm
  [ -d target/tint/node_modules/webgpu ] ||
    npm install --prefix target/tint --no-audit --no-fund --loglevel error webgpu@0.6.2
  node scripts/check-shaders.mjs target/tint "$shaders"
fi

step "Python tests"
command -v initdb >/dev/null || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null ||
  apt_install postgresql
extension=target/debug/lib_engine.so
[ "$(uname)" != Darwin ] || extension=target/debug/lib_engine.dylib
install "$extension" python/fairmetric/_engine.abi3.so
PYTHONPATH=$PWD/python .venv/bin/pytest --quiet
