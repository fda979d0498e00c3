// Takes rows through finished forests. An invocation has four rows and one forest, and adds the trees'
// values in order, as the CPU does.
//
// `constants` start with a quad for each forest: where its leaves start and end, its first log-odds, and
// whether it goes on from an earlier pass instead. A leaf is a quad too, with its value and the split
// that made it.

struct Step {
    grid: Grid,
    // The piece's rows, in fours.
    fours: u32,
}

// Each column's bins, four to a word.
@group(0) @binding(1) var<storage, read> piece: array<u32>;
@group(0) @binding(8) var<storage, read_write> margins: array<vec4<f32>>;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let own = place(workgroup);
    let forest = constants[own.y];
    let four = own.x * LANES + lane;
    if four < step.fours {
        let out = own.y * step.fours + four;
        var log_odds = select(vec4(bitcast<f32>(forest.z)), margins[out], forest.w == 1u);
        var leaves = vec4(0u);
        var values = vec4(0.0);
        for (var at = forest.x; at < forest.y; at++) {
            // Its column, its value, then in bytes its number, parent, lowest bin and how many follow,
            // and last whether it ends its tree. A root takes every row.
            let leaf = constants[at];
            let about = (vec4(leaf.z) >> vec4(0u, 8u, 16u, 24u)) & vec4(255u);
            let bins = (vec4(piece[leaf.x * step.fours + four]) >> vec4(0u, 8u, 16u, 24u)) & vec4(255u);
            let above = select(vec4(256u), bins - about.z, leaves == vec4(about.y));
            let moves = above <= vec4(about.w);
            leaves = select(leaves, vec4(about.x), moves);
            values = select(values, vec4(bitcast<f32>(leaf.y)), moves);
            if leaf.w == 1u {
                log_odds += values;
                leaves = vec4(0u);
            }
        }
        margins[out] = log_odds;
    }
    finish(lane);
}
