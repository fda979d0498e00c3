// In every kernel: where a workgroup is, and how it proves that it finished.
//
// All kernels share one bind group. Each family of kernels declares its own types for the rest of it:
//   0 step       this dispatch's sizes and offsets
//   1 piece      the part of the data set that this dispatch reads
//   2 constants  the parameters and the tables of spans, uploaded for each pass
//   3 fixed      tables that last for the whole fit
//   4 scratch    what one dispatch leaves for the next, such as projected items
//   5 partials   one row of sums per span, which `reduce` adds up
//   6 totals     the one buffer that is read back
//   7 gradients  the gradient by each projected item
//   8 duals      the piece's comparisons' duals
//
// Within a dispatch, invocations share data only through workgroup memory and atomics, because
// naga does not mark a buffer as coherent.
//
// A *quad* is a vec4. Offsets count quads unless they say otherwise.

struct Totals {
    // Starts each pass at a fresh token and counts the workgroups that ran.
    finished: atomic<u32>,
    // Counts invocations whose loops ended early.
    cut_short: atomic<u32>,
    // Each sum is x + y; see `add_to_total`.
    sums: array<vec2<f32>>,
}

@group(0) @binding(0) var<uniform> step: Step;
@group(0) @binding(2) var<storage, read> constants: array<vec4<u32>>;
@group(0) @binding(4) var<storage, read_write> scratch: array<vec4<f32>>;
@group(0) @binding(5) var<storage, read_write> partials: array<vec4<f32>>;
@group(0) @binding(6) var<storage, read_write> totals: Totals;

// Workgroups are dispatched in one dimension, in as many dispatches as the device's limit needs.
struct Grid {
    // Workgroups per model.
    across: u32,
    first: u32,
    // Always 0, which no compiler can know.
    zero: u32,
    padding: u32,
}

// The workgroup's place within its model, its model, and its number.
fn place(workgroup: vec3<u32>) -> vec3<u32> {
    let number = step.grid.first + workgroup.x;
    return vec3(number % step.grid.across, number / step.grid.across, number);
}

fn constant(at: u32) -> vec4<f32> {
    return bitcast<vec4<f32>>(constants[at]);
}

fn constant_columns(at: vec4<u32>) -> mat4x4<f32> {
    return mat4x4(constant(at.x), constant(at.y), constant(at.z), constant(at.w));
}

// The numbers of a quad's four floats.
fn floats_of(quad: u32) -> vec4<u32> {
    return 4u * quad + vec4(0u, 1u, 2u, 3u);
}

// Every invocation calls this last. Some drivers give an invocation a budget of loop turns, and
// once it is spent they silently leave every loop after one turn.
fn finish(lane: u32) {
    var turns = 0u;
    while turns < 2u + step.grid.zero {
        turns++;
    }
    if turns != 2u {
        atomicAdd(&totals.cut_short, 1u);
    }
    if lane == 0u {
        atomicAdd(&totals.finished, 1u);
    }
}

fn outer(columns: vec4<f32>, scales: vec4<f32>) -> mat4x4<f32> {
    return mat4x4(columns * scales.x, columns * scales.y, columns * scales.z, columns * scales.w);
}
