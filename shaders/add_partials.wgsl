// As `reduce`, but adds a multiple of the sums to a matrix in scratch, so that they are not read back.
// The table has each run's (first row, end, row of the matrix), and an invocation takes one quad of one.

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let cell = place(workgroup).x * LANES + lane;
    if cell < step.count {
        let run = constants[step.table + cell / step.quads];
        let quad = cell % step.quads;
        var sum = vec4(0.0);
        for (var row = run.x; row < run.y; row++) {
            sum += partials[row * step.quads + quad];
        }
        scratch[step.out + run.z * step.quads + quad] += step.scale * sum;
    }
    finish(lane);
}
