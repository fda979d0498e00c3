// Sums a span's moments: inputs × (memberships, slopes), then (gradient by the score, mixed) × memberships.
// A row's values are the gradient by its score and the sum of its slopes.

const IN_PARTIAL = 0xffffffffu;

fn slopes_at() -> u32 {
    return MEMBERSHIPS + step.half;
}

fn mixed_quads() -> u32 {
    return (step.mixed + 3u) / 4u;
}

fn mixed_at() -> u32 {
    return MEMBERSHIPS + step.rebuilds * (2u + step.euclidean) * step.half;
}

// The stratum's gradients by its decision, its loss and the reconstruction.
fn scalar_gradients() -> vec3<f32> {
    return constant(stratum + 2u * step.half + 1u).yzw;
}

// Leaves the row's memberships, and the gradient by its score.
fn memberships(row: u32) {
    let values = softmax(row, finish_logits(row, true));
    for (var quad = 0u; quad < step.half; quad++) {
        stage(row, MEMBERSHIPS + quad, staged(row, MEMBERSHIPS + quad) * values.scale);
    }
    let by_decision = scalar_gradients().x * values.decision * (1.0 - values.decision) / DECISION_WIDTH;
    let by_loss = -scalar_gradients().y * sign_and_level().x / values.outcome;
    stage(row, VALUES, vec4(by_decision + by_loss, 0.0, 0.0, 0.0));
}

// Multiplies `source` by a matrix among the constants. Both parts of the stage are (first quad, quads).
fn multiply(lane: u32, quartets: u32, source: vec2<u32>, matrix: u32, out: vec2<u32>, add: bool) {
    for (var task = lane; task < quartets * out.y; task += LANES) {
        let quartet = task / out.y;
        let quad = task % out.y;
        var sums = mat4x4<f32>();
        if add {
            sums = staged_quartet(quartet, out.x + quad);
        }
        for (var inner = 0u; inner < source.y; inner++) {
            let rows = model + matrix + (4u * inner + vec4(0u, 1u, 2u, 3u)) * out.y + quad;
            sums += constant_columns(rows) * staged_quartet(quartet, source.x + inner);
        }
        stage_quartet(quartet, out.x + quad, sums);
    }
}

// Adds 2VVᵀM to the reconstruction terms, by way of x̂ if the model rebuilds.
fn mix_terms(lane: u32, quartets: u32) {
    let mixed = vec2(mixed_at(), mixed_quads());
    if step.rebuilds == 1u {
        multiply(lane, quartets, vec2(MEMBERSHIPS, step.half), step.rebuilding, mixed, false);
        end_phase();
    }
    multiply(lane, quartets, mixed, step.mixing, vec2(slopes_at(), step.half), true);
}

// The objective's derivative by four memberships. It is cheaper to form twice than to store.
fn membership_gradients(row: u32, quad: u32, by_outcome: f32) -> vec4<f32> {
    return staged(row, slopes_at() + quad) * scalar_gradients().z
        + constant(stratum + step.half + quad)
        + constant(stratum + quad) * by_outcome;
}

// Turns the row's reconstruction terms into the objective's slope along each −q.
fn slopes(row: u32) {
    let by_score = staged(row, VALUES).x;
    let by_outcome = by_score * sign_and_level().x;
    var mean = 0.0;
    for (var quad = 0u; quad < step.half; quad++) {
        mean += dot(staged(row, MEMBERSHIPS + quad), membership_gradients(row, quad, by_outcome));
    }
    var total = 0.0;
    for (var quad = 0u; quad < step.half; quad++) {
        var slope = staged(row, MEMBERSHIPS + quad) * (membership_gradients(row, quad, by_outcome) - mean);
        if step.euclidean == 1u {
            slope *= 0.5 / staged(row, slopes_at() + step.half + quad);
        }
        stage(row, slopes_at() + quad, slope);
        total += dot(slope, vec4(1.0));
    }
    stage(row, VALUES, vec4(by_score, total, 0.0, 0.0));
}

// The kinds of block, in their order.
const INPUTS = 0u;
const SCORE = 1u;
const SQUARES = 2u;
const MIXED = 3u;

// A block's kind, and the quads of its left and its right factor.
fn describe(block: u32) -> vec3<u32> {
    let width = 2u * step.half;
    let scores = (step.dense + 4u) / 4u * width;
    let squares = scores + step.half;
    let mixed = squares + step.euclidean * ((step.dense + 3u) / 4u);
    if block < scores {
        return vec3(INPUTS, block / width, block % width);
    } else if block < squares {
        return vec3(SCORE, 0u, block - scores);
    } else if block < mixed {
        return vec3(SQUARES, block - squares, 0u);
    } else if step.rebuilds == 1u {
        return vec3(MIXED, (block - mixed) / step.half, (block - mixed) % step.half);
    }
    return vec3(MIXED, upper_triangle(block - mixed));
}

fn block_place(block: u32) -> vec3<u32> {
    let it = describe(block);
    if it.x == INPUTS {
        return vec3(8u * it.y * step.half + it.z, 2u * step.half, step.dense + 1u - 4u * it.y);
    } else if it.x == SCORE {
        return vec3(step.table_len + it.z, 0u, 1u);
    } else if it.x == SQUARES {
        return vec3(step.per_feature + it.y, 0u, 1u);
    }
    let first = step.table_len + (1u + 4u * it.y) * step.product_stride + it.z;
    return vec3(first, step.product_stride, step.mixed - 4u * it.y);
}

// Four inputs of a quartet, with a column per input.
fn input_columns(quad: u32, quartet: u32) -> mat4x4<f32> {
    let at = min(4u * quad + vec4(0u, 1u, 2u, 3u), vec4(step.dense));
    return mat4x4(plane_quad(at.x, quartet), plane_quad(at.y, quartet), plane_quad(at.z, quartet), plane_quad(at.w, quartet));
}

// The moments. All kinds of block are one product, so that neighbours part only to load its factors.
fn block_sum(block: u32, first: u32, stride: u32, quartets: u32) -> mat4x4<f32> {
    let it = describe(block);
    var sums = mat4x4<f32>();
    for (var quartet = first; quartet < quartets; quartet += stride) {
        // A column per output, and a column per row.
        var left: mat4x4<f32>;
        var right = staged_quartet(quartet, MEMBERSHIPS + it.z);
        if it.x == INPUTS {
            left = input_columns(it.y, quartet);
        } else {
            left = transpose(staged_quartet(quartet, select(VALUES, mixed_at() + it.y, it.x == MIXED)));
        }
        if it.x == SQUARES {
            let x = transpose(input_columns(it.y, quartet));
            right = mat4x4(x[0] * x[0], x[1] * x[1], x[2] * x[2], x[3] * x[3]);
            left[0] = left[1];
        }
        let weights = plane_quad(step.weight_plane, quartet);
        sums += right * mat4x4(left[0] * weights, left[1] * weights, left[2] * weights, left[3] * weights);
    }
    return sums;
}

// Where the categories' sums start in a table.
fn first_bin() -> u32 {
    return (step.dense + 1u) * 2u * step.half;
}

fn add_to_bin(at: u32, value: vec4<f32>) {
    if step.bins == IN_PARTIAL {
        partials[partial_start + at] += value;
    } else {
        workspace[step.bins + at - first_bin()] += value;
    }
}

// Sums memberships and slopes by category. An invocation owns one quad of one column, and walks the rows.
fn scatter(lane: u32, quartets: u32) {
    let width = 2u * step.half;
    for (var task = lane; task < step.columns * width; task += LANES) {
        for (var quartet = 0u; quartet < quartets; quartet++) {
            let at = category_quad(task / width, quartet) * width + task % width;
            let values = staged_quartet(quartet, MEMBERSHIPS + task % width);
            let weights = plane_quad(step.weight_plane, quartet);
            add_to_bin(at.x, values[0] * weights.x);
            add_to_bin(at.y, values[1] * weights.y);
            add_to_bin(at.z, values[2] * weights.z);
            add_to_bin(at.w, values[3] * weights.w);
        }
    }
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let span = begin_rows(workgroup, lane, step.bins == IN_PARTIAL);
    let local_bins = select(step.per_feature - first_bin(), 0u, step.bins == IN_PARTIAL);
    for (var bin = lane; bin < local_bins; bin += LANES) {
        workspace[step.bins + bin] = vec4(0.0);
    }
    for (var first = span.x; first < span.y; first += step.stage_rows / 4u) {
        let quartets = min(step.stage_rows / 4u, span.y - first);
        first_quartet = first;
        project(lane, quartets, 2u * step.half);
        end_phase();
        if lane < 4u * quartets {
            memberships(lane);
        }
        end_phase();
        mix_terms(lane, quartets);
        end_phase();
        if lane < 4u * quartets {
            slopes(lane);
        }
        end_phase();
        add_to_blocks(lane, quartets);
        scatter(lane, quartets);
        end_phase();
    }
    for (var bin = lane; bin < local_bins; bin += LANES) {
        partials[partial_start + first_bin() + bin] = workspace[step.bins + bin];
    }
    end_span(lane);
}
