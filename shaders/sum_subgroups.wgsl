// A sum over a workgroup of 64 through subgroup operations.

struct Lane {
    @builtin(local_invocation_index) index: u32,
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(subgroup_invocation_id) member: u32,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(num_subgroups) subgroups: u32,
}

var<workgroup> summands: array<vec4<f32>, 64>;

// All invocations must call this together. Only invocation 0 gets the sum.
fn workgroup_sum(lane: Lane, value: vec4<f32>) -> vec4<f32> {
    let part = subgroupAdd(value);
    if lane.member == 0u {
        summands[lane.subgroup] = part;
    }
    workgroupBarrier();
    var sum = vec4(0.0);
    if lane.index == 0u {
        for (var subgroup = 0u; subgroup < lane.subgroups; subgroup++) {
            sum += summands[subgroup];
        }
    }
    // The next call must not overwrite what invocation 0 is still reading.
    workgroupBarrier();
    return sum;
}
