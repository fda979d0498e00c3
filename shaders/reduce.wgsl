// Adds the spans' partial sums to the totals, in a fixed order.
// A *run* is some neighbouring rows of partials that add to the same row of totals, and a *cell* is
// one quad of a run. A workgroup takes LANES / `depth` cells, with `depth` invocations for each.

struct Step {
    grid: Grid,
    // The partials are a matrix of `rows` × `row_quads` per model.
    rows: u32,
    row_quads: u32,
    // Where the runs are among the constants, each as (first row, end, row of the totals).
    runs: u32,
    cells: u32,
    // A power of two.
    depth: u32,
    // In floats.
    first_total: u32,
    totals_per_model: u32,
}

var<workgroup> layers: array<vec4<f32>, LANES>;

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

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let at = place(workgroup);
    let width = LANES / step.depth;
    let cell = at.x * width + lane % width;
    let run = constants[step.runs + min(cell, step.cells - 1u) / step.row_quads];
    let column = cell % step.row_quads;
    let start = at.y * step.rows * step.row_quads + column;
    var sum = vec4(0.0);
    for (var row = run.x + lane / width; row < run.y; row += step.depth) {
        sum += partials[start + row * step.row_quads];
    }
    layers[lane] = sum;
    workgroupBarrier();
    if lane < width && cell < step.cells {
        for (var other = lane + width; other < LANES; other += width) {
            sum += layers[other];
        }
        let first = step.first_total + at.y * step.totals_per_model + 4u * (run.z * step.row_quads + column);
        add_to_total(first, sum.x);
        add_to_total(first + 1u, sum.y);
        add_to_total(first + 2u, sum.z);
        add_to_total(first + 3u, sum.w);
    }
    finish(lane);
}
