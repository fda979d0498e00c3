// Carries the items' gradients back to G. The piece lists pairs of (item, value) feature by feature, in
// short segments, because a dense feature has an entry for every item. An invocation takes one quad
// of one segment, and `reduce` adds up each feature's segments.

fn gradient_at(at: u32) -> f32 {
    let low = atomicLoad(&gradients[2u * at]);
    // With the low word signed, a small negative sum is not a difference of two large floats.
    let high = atomicLoad(&gradients[2u * at + 1u]) + (low >> 31u);
    return (f32(bitcast<i32>(high)) * WORD + f32(bitcast<i32>(low))) / step.scale;
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let task = place(workgroup).x * LANES + lane;
    if task < step.count * step.quads {
        let bounds = step.bounds + task / step.quads;
        var sum = vec4(0.0);
        for (var entry = piece[bounds]; entry < piece[bounds + 1u]; entry++) {
            let at = 4u * (piece[2u * entry] * step.quads + task % step.quads);
            sum += bitcast<f32>(piece[2u * entry + 1u]) * vec4(gradient_at(at), gradient_at(at + 1u), gradient_at(at + 2u), gradient_at(at + 3u));
        }
        partials[task] = sum;
    }
    finish(lane);
}
