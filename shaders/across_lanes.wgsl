// Joins a value of each invocation, for kernels whose workgroup takes one row. The whole workgroup calls
// these, and every invocation gets the result.

var<workgroup> of_lanes: array<f32, LANES>;

fn joined(lane: u32, own: f32, is_highest: bool) -> f32 {
    workgroupBarrier();
    of_lanes[lane] = own;
    for (var half = LANES / 2u; half > 0u; half /= 2u) {
        workgroupBarrier();
        if lane < half {
            let pair = vec2(of_lanes[lane], of_lanes[lane + half]);
            of_lanes[lane] = select(pair.x + pair.y, max(pair.x, pair.y), is_highest);
        }
    }
    workgroupBarrier();
    return of_lanes[0];
}

fn sum_of_lanes(lane: u32, own: vec4<f32>) -> f32 {
    return joined(lane, dot(own, vec4(1.0)), false);
}

fn highest_of_lanes(lane: u32, own: vec4<f32>) -> f32 {
    return joined(lane, max(max(own.x, own.y), max(own.z, own.w)), true);
}
