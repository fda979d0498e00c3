// Copies a matrix to the totals. There `step.out` counts floats.

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let quad = place(workgroup).x * LANES + lane;
    if quad < step.count {
        let value = scratch[step.operand + quad];
        let at = step.out + floats_of(quad);
        totals.sums[at.x] = vec2(value.x, 0.0);
        totals.sums[at.y] = vec2(value.y, 0.0);
        totals.sums[at.z] = vec2(value.z, 0.0);
        totals.sums[at.w] = vec2(value.w, 0.0);
    }
    finish(lane);
}
