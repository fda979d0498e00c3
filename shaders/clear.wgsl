// Zeroes the partials, for a kernel that adds to them.

struct Step {
    grid: Grid,
    quads: u32,
    // The quads of each workgroup.
    span: u32,
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let first = place(workgroup).x * step.span;
    for (var quad = first + lane; quad < min(first + step.span, step.quads); quad += LANES) {
        partials[quad] = vec4(0.0);
    }
    finish(lane);
}
