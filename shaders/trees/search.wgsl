// Finds one column's best split in the two newest leaves, or in the root. An invocation takes four bins.
//
// A vec4 of sums has the old leaf's slope and curvature, and then the new leaf's.

@group(0) @binding(7) var<storage, read_write> state: array<i32>;

var<workgroup> parts: array<vec4<i32>, LANES>;
// For each side, the bits of the highest merit and the first invocation that has it.
var<workgroup> highest: array<atomic<u32>, 2>;
var<workgroup> winner: array<atomic<u32>, 2>;

fn pair(at: u32) -> vec2<i32> {
    return vec2(state[at], state[at + 1u]);
}

fn store(at: u32, sums: vec2<i32>) {
    state[at] = sums.x;
    state[at + 1u] = sums.y;
}

// Parts the old leaf's cell between the two, by what has just been summed for one of them.
fn share_out(forest: Forest, old: u32, is_new_open: bool, cell: u32, end: u32) -> vec4<i32> {
    var sums = vec4(0);
    if cell < end {
        let summed = pair(cell_at(forest, 0u, cell));
        sums = vec4(summed, 0, 0);
        if step.made > 0u {
            let rest = pair(cell_at(forest, 1u + old, cell)) - summed;
            sums = select(vec4(summed, rest), vec4(rest, summed), is_new_open);
            store(cell_at(forest, 1u + step.made, cell), sums.zw);
        }
        store(cell_at(forest, 1u + old, cell), sums.xy);
        store(cell_at(forest, 0u, cell), vec2(0));
    }
    return sums;
}

// A candidate is the bits of its merit, its bin, and the sums of the rows that it moves.
fn better(best: vec4<i32>, bin: u32, moved: vec2<i32>, total: vec2<i32>, least: u32) -> vec4<i32> {
    var both = 0;
    if min(moved.y, total.y - moved.y) >= i32(least) {
        both = bitcast<i32>(merit(moved, least) + merit(total - moved, least));
    }
    return select(best, vec4(both, i32(bin), moved), both > best.x);
}

fn offer(side: u32, best: vec4<i32>, lane: u32) {
    if u32(best.x) == atomicLoad(&highest[side]) {
        atomicMin(&winner[side], lane);
    }
}

fn hand_in(at: u32, side: u32, best: vec4<i32>, lane: u32) {
    if lane == atomicLoad(&winner[side]) {
        store(at, best.xy);
        store(at + 2u, best.zw);
    }
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let own = place(workgroup);
    let forest = forest_at(own.y);
    let about = constants[step.column_table + own.x];
    let is_live = is_growing(forest, u32(state[forest.record + MADE])) && own.x < forest.columns;
    let bins = select(0u, about.y, is_live);
    let old = u32(state[leaf_at(forest, step.made) + PARENT]);
    let is_new_open = u32(state[forest.record + OPEN]) == step.made;
    let cell = about.x + 4u * lane;
    var a = share_out(forest, old, is_new_open, cell, about.x + bins);
    var b = share_out(forest, old, is_new_open, cell + 1u, about.x + bins);
    var c = share_out(forest, old, is_new_open, cell + 2u, about.x + bins);
    var d = share_out(forest, old, is_new_open, cell + 3u, about.x + bins);
    parts[lane] = a + b + c + d;
    if lane < 2u {
        atomicStore(&highest[lane], 0u);
        atomicStore(&winner[lane], LANES);
    }
    workgroupBarrier();

    var of_old = vec4(0);
    var of_new = vec4(0);
    if 4u * lane < bins {
        let newest = select(vec2(0), pair(leaf_at(forest, step.made)), step.made > 0u);
        let total = vec4(pair(leaf_at(forest, old)), newest);
        var commonest = total;
        var below = vec4(0);
        for (var other = 0u; 4u * other < bins; other++) {
            commonest -= parts[other];
            below += select(vec4(0), parts[other], other < lane);
        }
        below += select(vec4(0), commonest, about.z < 4u * lane);
        let least = least_at(forest.power + state[forest.record + RESCALED]);
        for (var bin = 4u * lane; bin < min(4u * lane + 4u, bins); bin++) {
            let sums = select(a, commonest, bin == about.z);
            below += sums;
            let moved = select(sums, below, own.x < step.ordered);
            of_old = better(of_old, bin, moved.xy, total.xy, least);
            of_new = better(of_new, bin, moved.zw, total.zw, least);
            a = b;
            b = c;
            c = d;
        }
        atomicMax(&highest[0], u32(of_old.x));
        atomicMax(&highest[1], u32(of_new.x));
    }
    workgroupBarrier();

    if 4u * lane < bins {
        offer(0u, of_old, lane);
        offer(1u, of_new, lane);
    }
    workgroupBarrier();

    hand_in(candidate_at(forest, own.x, 0u), 0u, of_old, lane);
    hand_in(candidate_at(forest, own.x, 1u), 1u, of_new, lane);
    finish(lane);
}
