// Sums the open leaf's rounded gradients, for one span of rows and one block of columns.

@group(0) @binding(7) var<storage, read_write> state: array<atomic<u32>>;

// Each cell's slope and curvature, and last the sums of all the slopes, curvatures and sizes.
var<workgroup> sums: array<atomic<u32>, 2u * CELLS + 3u>;
var<workgroup> path: array<vec2<u32>, LEAVES>;

fn rounded(weights: vec4<f32>, halves: vec4<u32>, dither: vec4<f32>) -> vec4<u32> {
    let units = weights * bitcast<vec4<f32>>((halves << vec4(13u)) + PACKED_ZERO);
    let whole = floor(units);
    return vec4<u32>(whole) + vec4<u32>(units - whole > dither);
}

fn add(is_added: bool, cell: u32, slope: u32, curvature: u32) {
    if is_added {
        atomicAdd(&sums[2u * cell], slope);
        atomicAdd(&sums[2u * cell + 1u], curvature);
    }
}

fn total(four: vec4<u32>) -> u32 {
    return four.x + four.y + four.z + four.w;
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let own = place(workgroup);
    let forest = forest_at(own.y);
    let block = constants[step.block_table + own.x % step.blocks];
    let is_live = is_growing(forest, atomicLoad(&state[forest.record + MADE]));
    let words = select(0u, 2u * (block.w - block.y), is_live);
    let depth = atomicLoad(&state[forest.record + DEPTH]);
    let power = forest.power + bitcast<i32>(atomicLoad(&state[forest.record + RESCALED]));
    for (var word = lane; word < words; word += LANES) {
        atomicStore(&sums[word], 0u);
    }
    if lane < 3u {
        atomicStore(&sums[2u * CELLS + lane], 0u);
    }
    if lane < depth {
        let at = path_at(forest, lane);
        path[lane] = vec2(atomicLoad(&state[at]), atomicLoad(&state[at + 1u]));
    }
    workgroupBarrier();

    let units = bitcast<f32>(u32(127 + power) << 23u);
    let first = own.x / step.blocks * step.turns * LANES;
    let end = select(0u, min(first + step.turns * LANES, step.fours), is_live);
    var all_rows = vec3(0u);
    for (var four = first + lane; four < end; four += LANES) {
        // 1 for a row in the leaf.
        var inside = vec4(1u);
        for (var turn = 0u; turn < depth && total(inside) > 0u; turn++) {
            let test = path[turn];
            let above = (bins_of(test.x, four) - (test.y & 255u)) & vec4(255u);
            inside &= vec4<u32>(above <= vec4(test.y >> 8u));
        }
        if total(inside) > 0u {
            let signed_weights = weights_of(forest, four);
            let entries = look_up(0u, signed_weights, margins[forest.place * step.fours + four]);
            let counted = inside & ~signed_weights;
            let weights = bitcast<vec4<f32>>((signed_weights & vec4(0x7fffffffu)) * counted) * units;
            let rows = step.first_row + 4u * four + vec4(0u, 1u, 2u, 3u);
            let bits = rows * DITHER_BY_ROW + step.tree * DITHER_BY_TREE;
            let dither = vec4<f32>((bits >> vec4(8u)) | vec4(1u)) * (1.0 / 16777216.0);
            let sizes = rounded(weights, entries >> vec4(16u), dither);
            let curvatures = rounded(weights, entries & vec4(0xffffu), dither);
            let slopes = select(sizes, vec4(0u) - sizes, signed_weights >= vec4(0x80000000u));
            all_rows += vec3(total(slopes), total(curvatures), total(sizes));
            for (var column = block.x; column < min(block.z, forest.columns); column++) {
                let about = constants[step.column_table + column];
                let bins = bins_of(column, four);
                let cells = bins + (about.x - block.y);
                // A curvature is never above its slope's size.
                let is_added = select(sizes, vec4(0u), bins == vec4(about.z)) != vec4(0u);
                add(is_added.x, cells.x, slopes.x, curvatures.x);
                add(is_added.y, cells.y, slopes.y, curvatures.y);
                add(is_added.z, cells.z, slopes.z, curvatures.z);
                add(is_added.w, cells.w, slopes.w, curvatures.w);
            }
        }
    }
    // Any other leaf's sums are known from its split.
    let sums_root = step.made == 0u && block.x == 0u;
    if sums_root {
        add(true, CELLS, all_rows.x, all_rows.y);
        atomicAdd(&sums[2u * CELLS + 2u], all_rows.z);
    }
    workgroupBarrier();

    for (var word = lane; word < words; word += LANES) {
        let sum = atomicLoad(&sums[word]);
        if sum != 0u {
            atomicAdd(&state[cell_at(forest, 0u, block.y) + word], sum);
        }
    }
    if sums_root && lane < 3u {
        let at = select(leaf_at(forest, 0u) + lane, forest.record + SIZE, lane == 2u);
        atomicAdd(&state[at], atomicLoad(&sums[2u * CELLS + lane]));
    }
    finish(lane);
}
