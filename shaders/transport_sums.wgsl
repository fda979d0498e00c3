// Half of one of Sinkhorn's steps. For each row it sums the softmax's terms, and keeps the scale that
// makes them 1. If IS_BY_CLUSTER, it sums each cluster's softmax instead, and moves the price. If
// IS_START, it finds the best score in place of either.
//
// PARTS invocations share a quad of rows or of clusters. Neighbours read neighbouring blocks.

const QUADS = LANES / PARTS;

var<workgroup> found: array<vec4<f32>, LANES>;

fn joined(a: vec4<f32>, b: vec4<f32>) -> vec4<f32> {
    if IS_START {
        return max(a, b);
    }
    return a + b;
}

fn nothing() -> vec4<f32> {
    return vec4(select(0.0, CLOSED, IS_START));
}

// What one row adds for four clusters.
fn terms(at: u32, row_best: f32, scale: f32, cluster_best: vec4<f32>, log_prices: vec4<f32>) -> vec4<f32> {
    let scores = scratch[at];
    if IS_START {
        return select(scores, scores - row_best, IS_BY_CLUSTER);
    }
    let weights = max(scores - row_best - cluster_best, vec4(LOWEST_SCORE));
    if IS_BY_CLUSTER {
        return exp(weights) * scale;
    }
    return exp(weights + log_prices);
}

fn of_block(row_quad: u32, cluster_quad: u32) -> vec4<f32> {
    let at = block_at(row_quad, cluster_quad);
    let best = partials[row_best_at(row_quad)];
    let scales = partials[row_scale_at(row_quad)];
    let cluster_best = partials[cluster_best_at(cluster_quad)];
    let log_prices = partials[log_price_at(cluster_quad)];
    let is_row = floats_of(row_quad) < vec4(own.rows);
    var block = mat4x4(
        terms(at, best.x, scales.x, cluster_best, log_prices),
        select(nothing(), terms(at + 1u, best.y, scales.y, cluster_best, log_prices), is_row.y),
        select(nothing(), terms(at + 2u, best.z, scales.z, cluster_best, log_prices), is_row.z),
        select(nothing(), terms(at + 3u, best.w, scales.w, cluster_best, log_prices), is_row.w),
    );
    if !IS_BY_CLUSTER {
        block = transpose(block);
    }
    return joined(joined(block[0], block[1]), joined(block[2], block[3]));
}

fn keep(quad: u32, total: vec4<f32>) {
    if IS_START && IS_BY_CLUSTER {
        partials[cluster_best_at(quad)] = max(total, vec4(LOWEST_BEST));
        partials[log_price_at(quad)] = vec4(0.0);
    } else if IS_START {
        partials[row_best_at(quad)] = total;
    } else if IS_BY_CLUSTER {
        let quotas = constant(own.quotas + quad);
        let old = partials[log_price_at(quad)];
        let moved = old + OVERSHOOT * (log(max(quotas, vec4(1.0))) - log(total) - old);
        let within = clamp(moved, vec4(-PRICE_RANGE), vec4(PRICE_RANGE));
        partials[log_price_at(quad)] = select(vec4(-PRICE_RANGE), within, quotas > vec4(0.0));
    } else {
        // Past the last row, the total is 0.
        partials[row_scale_at(quad)] = 1.0 / max(total, vec4(1e-30));
    }
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let at = place(workgroup);
    enter(at.y);
    let both = vec2((own.rows + 3u) / 4u, own.cluster_quads);
    // The quads that are kept, and those that are summed over.
    let quads = select(both, both.yx, IS_BY_CLUSTER);
    let quad = at.x * QUADS + select(lane / PARTS, lane % QUADS, IS_BY_CLUSTER);
    let part = select(lane % PARTS, lane / QUADS, IS_BY_CLUSTER);
    var total = nothing();
    for (var first = 0u; first < quads.y; first += PARTS) {
        let pair = vec2(quad, first + part);
        if all(pair < quads) {
            let block = select(pair, pair.yx, IS_BY_CLUSTER);
            total = joined(total, of_block(block.x, block.y));
        }
    }
    found[lane] = total;
    workgroupBarrier();
    if part == 0u && quad < quads.x {
        for (var other = 1u; other < PARTS; other++) {
            total = joined(total, found[lane + other * select(1u, QUADS, IS_BY_CLUSTER)]);
        }
        keep(quad, total);
    }
    finish(lane);
}
