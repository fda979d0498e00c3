// Writes each row's choices to the totals. An invocation takes four of a row's sixteen classes.

fn priced(row: u32, quad: u32) -> vec4<f32> {
    let scores = scratch[block_at(row / 4u, quad) + row % 4u] - partials[row_best_at(row / 4u)][row % 4u];
    return scores - partials[cluster_best_at(quad)] + partials[log_price_at(quad)];
}

// Both parts are exact in f32, and their sum is the choice.
fn put(at: u32, cluster: u32, score: f32) {
    let cost = floor(clamp((PRICE_RANGE - score) * UNITS, 0.0, HIGHEST_COST));
    totals.sums[at] = vec2(1024.0 * cost, f32(cluster));
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let at = place(workgroup);
    enter(at.y);
    let row = (at.x * LANES + lane) / 4u;
    let first = lane % 4u;
    if row < own.rows {
        var best = priced(row, first);
        var chosen = floats_of(first);
        for (var quad = first + 4u; quad < own.cluster_quads; quad += 4u) {
            let next = priced(row, quad);
            chosen = select(chosen, floats_of(quad), next > best);
            best = max(best, next);
        }
        let out = own.first_total + 17u * row;
        put(out + 4u * first, chosen.x, best.x);
        put(out + 4u * first + 1u, chosen.y, best.y);
        put(out + 4u * first + 2u, chosen.z, best.z);
        put(out + 4u * first + 3u, chosen.w, best.w);
        if first == 0u {
            let home = constants[own.lines + (step.dense + step.coded) * own.line_stride + row / 4u][row % 4u];
            put(out + 16u, home, priced(row, home / 4u)[home % 4u]);
        }
    }
    finish(lane);
}
