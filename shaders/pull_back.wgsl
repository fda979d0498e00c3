// Carries the items' gradients back to the categories' columns of G. The piece lists the items level by
// level, in short segments, because one level may have most of them. An invocation takes one quad of one
// segment, and `reduce` adds up each level's segments.

struct Step {
    grid: Grid,
    segments: u32,
    // Where their bounds start in the piece.
    bounds: u32,
    quads: u32,
}

@group(0) @binding(1) var<storage, read> piece: array<u32>;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let task = place(workgroup).x * LANES + lane;
    if task < step.segments * step.quads {
        let bounds = step.bounds + task / step.quads;
        var sum = vec4(0.0);
        for (var entry = piece[bounds]; entry < piece[bounds + 1u]; entry++) {
            sum += scratch[piece[entry] * step.quads + task % step.quads];
        }
        partials[task] = sum;
    }
    finish(lane);
}
