// Turns the items' gradients into floats, in scratch, where their points were.

struct Step {
    grid: Grid,
    // The quads of all the items.
    count: u32,
    // The units of `gradients` that make 1.
    scale: f32,
}

fn gradient_at(at: u32) -> f32 {
    let low = atomicLoad(&gradients[2u * at]);
    // With the low word signed, a small negative sum is not a difference of two large floats.
    let high = atomicLoad(&gradients[2u * at + 1u]) + (low >> 31u);
    return (f32(bitcast<i32>(high)) * WORD + f32(bitcast<i32>(low))) / step.scale;
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let quad = place(workgroup).x * LANES + lane;
    if quad < step.count {
        let at = floats_of(quad);
        scratch[quad] = vec4(gradient_at(at.x), gradient_at(at.y), gradient_at(at.z), gradient_at(at.w));
    }
    finish(lane);
}
