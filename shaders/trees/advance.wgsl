// Adds a finished tree to the log-odds of one span of rows, and sums the checked rows' loss.

@group(0) @binding(7) var<storage, read_write> state: array<atomic<u32>>;

// For each leaf, the split that made it: its parent, its column, its lowest bin and how many follow.
var<workgroup> splits: array<vec4<u32>, LEAVES>;
var<workgroup> values: array<f32, LEAVES>;
// The low and the high halves of the losses. So few rows are checked that neither sum overflows.
var<workgroup> loss: array<atomic<u32>, 2>;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let own = place(workgroup);
    let forest = forest_at(own.y);
    let made = atomicLoad(&state[forest.record + MADE]);
    if lane <= made {
        let at = leaf_at(forest, lane);
        let low = atomicLoad(&state[at + LOW]);
        let span = atomicLoad(&state[at + HIGH]) - low;
        splits[lane] = vec4(atomicLoad(&state[at + PARENT]), atomicLoad(&state[at + COLUMN]), low, span);
        values[lane] = bitcast<f32>(atomicLoad(&state[at + VALUE]));
    }
    if lane < 2u {
        atomicStore(&loss[lane], 0u);
    }
    workgroupBarrier();

    let first = own.x * step.turns * LANES;
    var halves = vec2(0u);
    for (var four = first + lane; four < min(first + step.turns * LANES, step.fours); four += LANES) {
        var leaves = vec4(0u);
        for (var leaf = 1u; leaf <= made; leaf++) {
            let split = splits[leaf];
            let taken = select(leaves, vec4(leaf), bins_of(split.y, four) - split.z <= vec4(split.w));
            leaves = select(leaves, taken, leaves == vec4(split.x));
        }
        let added = vec4(values[leaves.x], values[leaves.y], values[leaves.z], values[leaves.w]);
        let log_odds = margins[forest.place * step.fours + four] + added;
        margins[forest.place * step.fours + four] = log_odds;

        let signed_weights = weights_of(forest, four);
        let checked = signed_weights & vec4(1u);
        if any(checked != vec4(0u)) {
            let weights = bitcast<vec4<f32>>((signed_weights & vec4(0x7ffffffeu)) * checked);
            let losses = weights * bitcast<vec4<f32>>(look_up(TABLE_LEN, signed_weights, log_odds));
            let whole = vec4<u32>(min(losses * forest.loss_units, vec4(1073741824.0)));
            let low = whole & vec4(0xffffu);
            let high = whole >> vec4(16u);
            halves += vec2(low.x + low.y + low.z + low.w, high.x + high.y + high.z + high.w);
        }
    }
    atomicAdd(&loss[0], halves.x);
    atomicAdd(&loss[1], halves.y);
    workgroupBarrier();

    if lane < 2u {
        atomicAdd(&state[forest.record + LOSS + lane], atomicLoad(&loss[lane]));
    }
    finish(lane);
}
