// Carries the items' gradients back to the categories' columns of G. The piece lists the items level by
// level, in short segments, because one level may have most of them. An invocation takes one quad of one
// segment, and `reduce` adds up each level's segments.

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let task = place(workgroup).x * LANES + lane;
    if task < step.count * QUADS {
        let bounds = step.bounds + task / QUADS;
        var sum = vec4(0.0);
        for (var entry = piece[bounds]; entry < piece[bounds + 1u]; entry++) {
            sum += scratch[piece[entry] * QUADS + task % QUADS];
        }
        partials[task] = sum;
    }
    finish(lane);
}
