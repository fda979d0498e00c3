// Shortlists each query's nearest candidates, by a lower bound on half the squared distance that the
// host then checks in f64. An invocation multiplies 4 queries, which are constants, by a block of 16
// candidates at a time. src/backend/strips.rs has their layout.
//
// A query has two heaps in the totals, for its own class and for the others, with the farthest entry
// first. An entry is two sums: the bound, and 1 + the row, so that zeros are an empty entry.

struct Step {
    grid: Grid,
    queries: u32,
    // The strips of dense features, and of those and the codes.
    dense: u32,
    coded: u32,
    // This dispatch's blocks, within the piece.
    first_block: u32,
    end_block: u32,
    // The heaps' lengths.
    same: u32,
    other: u32,
}

@group(0) @binding(1) var<storage, read> piece: array<vec4<u32>>;

const NO_ROW = 0xffffffffu;
const FAR = 3e38;

// Each query's two heaps' farthest bounds.
var<private> same_limit: vec4<f32>;
var<private> other_limit: vec4<f32>;

fn candidates(at: u32) -> vec4<f32> {
    return bitcast<vec4<f32>>(piece[at]);
}

fn bound_at(entry: u32) -> f32 {
    return select(totals.sums[2u * entry].x, FAR, all(totals.sums[2u * entry + 1u] == vec2(0.0)));
}

// Puts a row in place of a heap's farthest, and returns the bound of the new farthest.
fn replace(heap: u32, size: u32, bound: f32, row: u32) -> f32 {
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
    // Each part is exact in f32.
    totals.sums[2u * (heap + at) + 1u] = vec2(f32(row & 0xffff0000u), f32((row & 0xffffu) + 1u));
    return bound_at(heap);
}

fn matches(codes: vec4<f32>, own: vec4<f32>) -> mat4x4<f32> {
    return mat4x4(
        vec4<f32>(codes == vec4(own.x)),
        vec4<f32>(codes == vec4(own.y)),
        vec4<f32>(codes == vec4(own.z)),
        vec4<f32>(codes == vec4(own.w)),
    );
}

// `sums` has a column for each query. `at` is the four candidates' half squares.
fn offer(task: u32, at: u32, sums: mat4x4<f32>) {
    let own = task * (step.coded + 3u) + step.coded;
    let rows = piece[at + 8u];
    for (var q = 0u; q < min(4u, step.queries - 4u * task); q++) {
        let bounds = sums[q] + candidates(at) + constant(own)[q];
        let is_same = candidates(at + 4u) == vec4(constant(own + 1u)[q]);
        if any(bounds < select(vec4(other_limit[q]), vec4(same_limit[q]), is_same)) {
            let heap = (4u * task + q) * (step.same + step.other);
            for (var c = 0u; c < 4u; c++) {
                let is_row = rows[c] != NO_ROW && rows[c] != constants[own + 2u][q];
                if is_row && is_same[c] && bounds[c] < same_limit[q] {
                    same_limit[q] = replace(heap, step.same, bounds[c], rows[c]);
                } else if is_row && !is_same[c] && bounds[c] < other_limit[q] {
                    other_limit[q] = replace(heap + step.same, step.other, bounds[c], rows[c]);
                }
            }
        }
    }
}

fn search(task: u32) {
    let height = step.coded + 3u;
    for (var q = 0u; q < min(4u, step.queries - 4u * task); q++) {
        let heap = (4u * task + q) * (step.same + step.other);
        same_limit[q] = bound_at(heap);
        other_limit[q] = -FAR;
        if step.other > 0u {
            other_limit[q] = bound_at(heap + step.same);
        }
    }
    for (var block = step.first_block; block < step.end_block; block++) {
        var sums = array<mat4x4<f32>, 4>();
        var at = 4u * block * height;
        for (var strip = 0u; strip < step.dense; strip++) {
            let own = constant(task * height + strip);
            sums[0] += outer(candidates(at), own);
            sums[1] += outer(candidates(at + 1u), own);
            sums[2] += outer(candidates(at + 2u), own);
            sums[3] += outer(candidates(at + 3u), own);
            at += 4u;
        }
        for (var strip = step.dense; strip < step.coded; strip++) {
            let own = constant(task * height + strip);
            sums[0] -= matches(candidates(at), own);
            sums[1] -= matches(candidates(at + 1u), own);
            sums[2] -= matches(candidates(at + 2u), own);
            sums[3] -= matches(candidates(at + 3u), own);
            at += 4u;
        }
        offer(task, at, sums[0]);
        offer(task, at + 1u, sums[1]);
        offer(task, at + 2u, sums[2]);
        offer(task, at + 3u, sums[3]);
    }
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let task = place(workgroup).x * LANES + lane;
    if 4u * task < step.queries {
        search(task);
    }
    finish(lane);
}
