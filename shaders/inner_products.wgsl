// The inner products of the matrix at `step.out` with those from `step.operand` on, each in so many
// parts. An invocation's part takes every `step.terms`-th quad, and `reduce` adds the parts up.

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let at = place(workgroup);
    let part = at.x * LANES + lane;
    if part < step.terms {
        var sum = vec4(0.0);
        for (var quad = part; quad < step.count; quad += step.terms) {
            sum += scratch[step.out + quad] * scratch[step.operand + at.y * step.count + quad];
        }
        partials[at.y * step.terms + part] = sum;
    }
    finish(lane);
}
