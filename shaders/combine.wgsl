// Adds up multiples of consecutive matrices, which the table gives. With no terms, it copies the matrix
// that the constants start with.

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let quad = place(workgroup).x * LANES + lane;
    if quad < step.count {
        var sum = vec4(0.0);
        if step.terms == 0u {
            sum = constant(quad);
        }
        // The start is the largest term, so it comes last.
        for (var left = step.terms; left > 0u; left--) {
            sum += constant(step.table + left - 1u).x * scratch[step.operand + (left - 1u) * step.count + quad];
        }
        scratch[step.out + quad] = sum;
    }
    finish(lane);
}
