// A sum over a workgroup of 64 through workgroup memory, for devices without subgroups.

struct Lane {
    @builtin(local_invocation_index) index: u32,
    @builtin(workgroup_id) workgroup: vec3<u32>,
}

var<workgroup> summands: array<vec4<f32>, 64>;

fn four_summands(first: u32, stride: u32) -> vec4<f32> {
    return (summands[first] + summands[first + stride])
        + (summands[first + 2u * stride] + summands[first + 3u * stride]);
}

// All invocations must call this together. Only invocation 0 gets the sum.
fn workgroup_sum(lane: Lane, value: vec4<f32>) -> vec4<f32> {
    summands[lane.index] = value;
    workgroupBarrier();
    if lane.index < 16u {
        summands[lane.index] = four_summands(lane.index, 16u);
    }
    workgroupBarrier();
    var sum = vec4(0.0);
    if lane.index == 0u {
        sum = (four_summands(0u, 1u) + four_summands(4u, 1u))
            + (four_summands(8u, 1u) + four_summands(12u, 1u));
    }
    // The next call must not overwrite what invocation 0 is still reading.
    workgroupBarrier();
    return sum;
}
