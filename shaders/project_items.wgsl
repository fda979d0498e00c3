// Multiplies the piece's items by Gᵀ, which is the constants, into scratch. An item is `entries`
// pairs of (feature, value). An invocation takes one quad of one item.

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let task = place(workgroup).x * LANES + lane;
    if task < step.count * step.quads {
        let first = task / step.quads * step.entries;
        var sum = vec4(0.0);
        for (var entry = first; entry < first + step.entries; entry++) {
            sum += bitcast<f32>(piece[2u * entry + 1u]) * constant(piece[2u * entry] * step.quads + task % step.quads);
        }
        scratch[step.first_item * step.quads + task] = sum;
    }
    finish(lane);
}
