// Prepended to every kernel: where a workgroup is, and how it proves that it finished.
//
// All kernels share one bind group. Each family of kernels declares its own view of it:
//   0 step       this dispatch's sizes and offsets
//   1 piece      the part of the data set that this dispatch reads
//   2 constants  the parameters, uploaded for each pass
//   3 fixed      tables that last for the whole fit
//   4 scratch    values handed from one kernel to the next
//   5 partials   sums of single workgroups, which a later dispatch reduces
//   6 totals     the one buffer that is read back
//   7 shares     the piece's triplet multipliers

struct Totals {
    // Starts each pass at a fresh token and counts the workgroups that ran.
    finished: atomic<u32>,
    // Counts invocations whose loops ended early. Some drivers cut long loops short in silence.
    cut_short: atomic<u32>,
    // Each sum is x + y; see `add_to_total`.
    sums: array<vec2<f32>>,
}

@group(0) @binding(6) var<storage, read_write> totals: Totals;

// Workgroups are dispatched in one dimension, in as many dispatches as the device's limit needs.
struct Grid {
    x: u32,
    y: u32,
    first: u32,
    // Always 0, which no compiler can know.
    zero: u32,
}

fn place(lane: Lane) -> vec3<u32> {
    let id = step.grid.first + lane.workgroup.x;
    return vec3(id % step.grid.x, id / step.grid.x % step.grid.y, id / step.grid.x / step.grid.y);
}

// Every invocation calls this last, saying whether its last loop reached its end.
fn finish(lane: Lane, whole: bool) {
    if !whole {
        atomicAdd(&totals.cut_short, 1u);
    }
    if lane.index == 0u {
        atomicAdd(&totals.finished, 1u);
    }
}

// Keeps a total as a head of 12 significant bits plus a tail, so that thousands of chunks add up
// without drift. Both steps go through bits, because compilers reorder float sums and would
// remove Kahan's subtraction.
fn add_to_total(index: u32, value: f32) {
    let before = totals.sums[index];
    let tail = before.y + value;
    let head = bitcast<f32>(bitcast<u32>(before.x + tail) & 0xfffff000u);
    let rest = bitcast<f32>(bitcast<u32>(before.x - head) ^ step.grid.zero);
    totals.sums[index] = vec2(head, rest + tail);
}

fn outer(columns: vec4<f32>, scales: vec4<f32>) -> mat4x4<f32> {
    return mat4x4(columns * scales.x, columns * scales.y, columns * scales.z, columns * scales.w);
}
