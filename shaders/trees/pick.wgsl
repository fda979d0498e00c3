// Makes one forest's next split, at the leaf that gains most, and says which leaf to sum next.

@group(0) @binding(7) var<storage, read_write> state: array<u32>;

// For each of the two newest leaves, the bits of the highest merit and the first column that has it.
var<workgroup> highest: array<atomic<u32>, 2>;
var<workgroup> winner: array<atomic<u32>, 2>;

fn sums_at(at: u32) -> vec2<i32> {
    return bitcast<vec2<i32>>(vec2(state[at], state[at + 1u]));
}

fn set_sums(forest: Forest, leaf: u32, sums: vec2<i32>, least: u32) {
    let size = divide(f32(abs(sums.x)), f32(u32(sums.y) + 2u * least)) * forest.rate;
    let at = leaf_at(forest, leaf);
    state[at + SLOPE] = bitcast<u32>(sums.x);
    state[at + CURVATURE] = bitcast<u32>(sums.y);
    state[at + VALUE] = bitcast<u32>(min(size, LARGEST_VALUE)) | select(0u, 0x80000000u, sums.x > 0);
}

// Keeps a leaf's best split, with a gain of 0 if it is not worth making.
fn keep_best(forest: Forest, leaf: u32, side: u32, least: u32) {
    let column = atomicLoad(&winner[side]);
    let candidate = candidate_at(forest, column, side);
    let both = bitcast<f32>(state[candidate]);
    let unsplit = merit(sums_at(leaf_at(forest, leaf)), least);
    let at = best_at(forest, leaf);
    state[at] = select(0u, bitcast<u32>(both - unsplit), both > unsplit + f32(least));
    state[at + 1u] = column;
    state[at + 2u] = state[candidate + 1u];
    state[at + 3u] = state[candidate + 2u];
    state[at + 4u] = state[candidate + 3u];
}

// Lists the splits on the way to a leaf, the last first, each as the bins that lead there.
fn open(forest: Forest, leaf: u32) {
    var on_path = leaf;
    var depth = 0u;
    for (var made = step.made + 1u; made > 0u; made--) {
        let at = leaf_at(forest, made);
        let parent = state[at + PARENT];
        if made == on_path || parent == on_path {
            let low = state[at + LOW];
            let span = state[at + HIGH] - low;
            // The bins that stay go round from above the highest to below the lowest.
            let staying = ((low + span + 1u) & 255u) | ((254u - span) << 8u);
            state[path_at(forest, depth)] = state[at + COLUMN];
            state[path_at(forest, depth) + 1u] = select(staying, low | (span << 8u), made == on_path);
            on_path = parent;
            depth++;
        }
    }
    state[forest.record + OPEN] = leaf;
    state[forest.record + DEPTH] = depth;
}

fn split(forest: Forest, least: u32) {
    var old = 0u;
    var gain = 0u;
    for (var leaf = 0u; leaf <= step.made; leaf++) {
        let own = state[best_at(forest, leaf)];
        old = select(old, leaf, own > gain);
        gain = max(gain, own);
    }
    if gain > 0u {
        let best = best_at(forest, old);
        let made = step.made + 1u;
        let at = leaf_at(forest, made);
        state[at + PARENT] = old;
        state[at + COLUMN] = state[best + 1u];
        state[at + LOW] = select(state[best + 2u], 0u, state[best + 1u] < step.ordered);
        state[at + HIGH] = state[best + 2u];
        state[at + GAIN] = gain;
        let moved = sums_at(best + 3u);
        let rest = sums_at(leaf_at(forest, old)) - moved;
        set_sums(forest, old, rest, least);
        set_sums(forest, made, moved, least);
        state[forest.record + MADE] = made;
        // The lighter leaf is summed, and the other is their parent less that.
        open(forest, select(old, made, moved.y < rest.y));
    }
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let slot = place(workgroup).y;
    let forest = forest_at(slot);
    if lane < 2u {
        atomicStore(&highest[lane], 0u);
        atomicStore(&winner[lane], forest.columns);
    }
    workgroupBarrier();

    // Half of the invocations take each side. Only the first touches anything but the candidates.
    let side = lane % 2u;
    var most = 0u;
    var first = lane / 2u;
    for (var column = lane / 2u; column < forest.columns; column += LANES / 2u) {
        let both = state[candidate_at(forest, column, side)];
        first = select(first, column, both > most);
        most = max(most, both);
    }
    atomicMax(&highest[side], most);
    workgroupBarrier();

    if most == atomicLoad(&highest[side]) {
        atomicMin(&winner[side], first);
    }
    workgroupBarrier();

    if lane == 0u && is_growing(forest, state[forest.record + MADE]) {
        let power = forest.power + bitcast<i32>(state[forest.record + RESCALED]);
        let least = least_at(power);
        keep_best(forest, state[leaf_at(forest, step.made) + PARENT], 0u, least);
        if step.made > 0u {
            keep_best(forest, step.made, 1u, least);
        } else {
            set_sums(forest, 0u, sums_at(leaf_at(forest, 0u)), least);
            let room = i32(countLeadingZeros(state[forest.record + SIZE] + forest.trained)) - 3;
            let next = clamp(power + room, -i32(POWERS_BELOW), i32(POWERS_ABOVE));
            state[step.next_record + slot * step.record_words + RESCALED] = bitcast<u32>(next - forest.power);
        }
        split(forest, least);
    }
    finish(lane);
}
