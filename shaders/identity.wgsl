// Writes a multiple of the identity.

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let quad = place(workgroup).x * LANES + lane;
    if quad < step.count {
        let is_diagonal = floats_of(quad % step.quads) == vec4(quad / step.quads);
        scratch[step.out + quad] = select(vec4(0.0), vec4(step.scale), is_diagonal);
    }
    finish(lane);
}
