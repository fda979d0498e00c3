// Empties each query's bucket into its heaps, and sets its limits. An invocation takes one query.
//
// A query has two heaps in the totals, for its own class and for the others, with the farthest entry
// first. An entry is two sums: the bound, and 1 + the row, so that zeros are an empty entry. One more
// entry after them is not empty if the bucket ever overflowed.

const FAR = 3e38;

fn bound_at(entry: u32) -> f32 {
    return select(totals.sums[2u * entry].x, FAR, all(totals.sums[2u * entry + 1u] == vec2(0.0)));
}

// Puts a row in place of a heap's farthest, and returns the bound of the new farthest.
fn replace(heap: u32, size: u32, bound: f32, row: vec2<f32>) -> f32 {
    var at = 0u;
    while 2u * at + 1u < size {
        var child = 2u * at + 1u;
        if child + 1u < size && bound_at(heap + child + 1u) > bound_at(heap + child) {
            child++;
        }
        if bound_at(heap + child) <= bound {
            break;
        }
        totals.sums[2u * (heap + at)] = totals.sums[2u * (heap + child)];
        totals.sums[2u * (heap + at) + 1u] = totals.sums[2u * (heap + child) + 1u];
        at = child;
    }
    totals.sums[2u * (heap + at)] = vec2(bound, 0.0);
    totals.sums[2u * (heap + at) + 1u] = row;
    return bound_at(heap);
}

fn empty_bucket(query: u32) {
    let own = query_strip(query / 4u, step.coded);
    let itself = row_parts(constants[own + 2u][query % 4u]);
    let heap = query * (step.same + step.other + 1u);
    var limits = vec2(bound_at(heap), select(-FAR, bound_at(heap + step.same), step.other > 0u));
    let count = atomicExchange(&filled[query], 0u);
    for (var slot = 0u; slot < min(count, step.bucket); slot++) {
        let entry = scratch[query * step.bucket + slot];
        let is_same = entry.w == 1.0;
        if any(entry.yz != itself) && entry.x < select(limits.y, limits.x, is_same) {
            let side = select(vec2(step.same, step.other), vec2(0u, step.same), is_same);
            let limit = replace(heap + side.x, side.y, entry.x, entry.yz);
            limits = select(limits, vec2(limit), vec2(is_same, !is_same));
        }
    }
    if count > step.bucket {
        totals.sums[2u * (heap + step.same + step.other) + 1u] = vec2(1.0, 0.0);
    }
    partials[query] = vec4(limits, constant(own + 1u)[query % 4u], constant(own)[query % 4u]);
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let query = place(workgroup).x * LANES + lane;
    if query < step.queries {
        empty_bucket(query);
    }
    finish(lane);
}
