// Sums a span's moments: inputs × (memberships, slopes), then (gradient by the score, mixed) × memberships.
// The categories' sums are the last BINS quads of the workspace. With none, they add to the partial,
// which `clear` has zeroed. The host also sets PLANE_QUADS, REBUILDS and MIXED_QUADS.

const BLOCK_COLUMNS = 4u;

// Multiplies `source` by a matrix among the constants. Both parts of the stage are (first quad, quads).
fn multiply(lane: u32, quartets: u32, source: vec2<u32>, matrix: u32, out: vec2<u32>, add: bool) {
    for (var task = lane; task < quartets * out.y; task += LANES) {
        let quartet = task / out.y;
        let quad = task % out.y;
        var sums = mat4x4<f32>();
        if add {
            sums = staged_quartet(quartet, out.x + quad);
        }
        // A compiler writes this loop out, and with more than four turns that would take every register.
        for (var inner = 0u; inner < source.y + select(0u, step.grid.zero, HALF > 4u); inner++) {
            let rows = model + matrix + floats_of(inner) * out.y + quad;
            sums += constant_columns(rows) * staged_quartet(quartet, source.x + inner);
        }
        stage_quartet(quartet, out.x + quad, sums);
    }
}

// Adds 2VVᵀM to the reconstruction terms, by way of x̂ if the model rebuilds.
fn mix_terms(lane: u32, quartets: u32) {
    let mixed = vec2(MIXED, MIXED_QUADS);
    if REBUILDS {
        multiply(lane, quartets, vec2(MEMBERSHIPS, HALF), step.rebuilding, mixed, false);
        workgroupBarrier();
    }
    multiply(lane, quartets, mixed, step.mixing, vec2(SLOPES, HALF), true);
}

// The kinds of block, in their order.
const BY_INPUTS = 0u;
const BY_SCORE = 1u;
const BY_SQUARES = 2u;
const BY_MIXED = 3u;

// A block's kind, and the quads of its left and its right factor.
fn describe(block: u32) -> vec3<u32> {
    let width = 2u * HALF;
    let scores = PLANE_QUADS * width;
    let squares = scores + HALF;
    let mixed = squares + select(0u, PLANE_QUADS, IS_EUCLIDEAN);
    if block < scores {
        return vec3(BY_INPUTS, block / width, block % width);
    } else if block < squares {
        return vec3(BY_SCORE, 0u, block - scores);
    } else if block < mixed {
        return vec3(BY_SQUARES, block - squares, 0u);
    } else if REBUILDS {
        return vec3(BY_MIXED, (block - mixed) / HALF, (block - mixed) % HALF);
    }
    return vec3(BY_MIXED, upper_triangle(block - mixed));
}

fn block_place(block: u32) -> vec3<u32> {
    let it = describe(block);
    if it.x == BY_INPUTS {
        return vec3(8u * it.y * HALF + it.z, 2u * HALF, step.dense + 1u - 4u * it.y);
    } else if it.x == BY_SCORE {
        return vec3(step.table_len + it.z, 0u, 1u);
    } else if it.x == BY_SQUARES {
        return vec3(step.per_feature + it.y, 0u, u32(4u * it.y < step.dense));
    }
    let first = step.table_len + (1u + 4u * it.y) * step.product_stride + it.z;
    return vec3(first, step.product_stride, step.mixed - 4u * it.y);
}

// The moments. All kinds of block are one product, so that neighbours part only to load its factors.
fn block_sum(block: u32, first: u32, stride: u32, quartets: u32) -> mat4x4<f32> {
    let it = describe(block);
    var sums = mat4x4<f32>();
    for (var quartet = first; quartet < quartets; quartet += stride) {
        // A column per output, and a column per row.
        var left: mat4x4<f32>;
        var right = staged_quartet(quartet, MEMBERSHIPS + it.z);
        if it.x == BY_INPUTS {
            left = plane_columns(it.y, quartet);
        } else {
            left = transpose(staged_quartet(quartet, select(VALUES, MIXED + it.y, it.x == BY_MIXED)));
        }
        if IS_EUCLIDEAN && it.x == BY_SQUARES {
            right = transpose(squares(plane_columns(it.y, quartet)));
        } else if it.x == BY_SCORE {
            left[0] = left[3];
        }
        let weights = weights_of(quartet);
        sums += right * mat4x4(left[0] * weights, left[1] * weights, left[2] * weights, left[3] * weights);
    }
    return sums;
}

// Where the categories' sums start in a table.
fn first_bin() -> u32 {
    return (step.dense + 1u) * 2u * HALF;
}

fn add_to_bin(at: u32, value: vec4<f32>) {
    if BINS == 0u {
        partials[partial_start + at] += value;
    } else {
        workspace[WORKSPACE - BINS + at - first_bin()] += value;
    }
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let span = begin_rows(place(workgroup));
    begin_span(place(workgroup).z);
    let bins = min(step.per_feature - first_bin(), BINS);
    for (var bin = lane; bin < bins; bin += LANES) {
        workspace[WORKSPACE - BINS + bin] = vec4(0.0);
    }
    for (var first = span.x; first < span.y; first += step.stage_rows / 4u) {
        let quartets = min(step.stage_rows / 4u, span.y - first);
        first_quartet = first;
        project(lane, quartets, 2u * HALF);
        workgroupBarrier();
        if lane < 4u * quartets {
            memberships(lane);
        }
        workgroupBarrier();
        mix_terms(lane, quartets);
        workgroupBarrier();
        if lane < 4u * quartets {
            slopes(lane);
        }
        workgroupBarrier();
        add_to_blocks(lane, quartets);
        scatter(lane, quartets);
        workgroupBarrier();
    }
    for (var bin = lane; bin < bins; bin += LANES) {
        partials[partial_start + first_bin() + bin] = workspace[WORKSPACE - BINS + bin];
    }
    end_span(lane);
}
