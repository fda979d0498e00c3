// Turns each query's cosines in scratch into the gradient by them, and leaves its loss in a quad of the
// partials; src/problem/retrieval.rs has the loss. A workgroup takes one query.

struct Step {
    grid: Grid,
    cosines: u32,
    quads: u32,
    // Among the constants: the documents' log-weights; each query's first and end among the relevant
    // documents; and those documents, each with the bits of its share.
    log_weights: u32,
    ranges: u32,
    relevant: u32,
    // 1 over the temperature.
    sharpness: f32,
}

var<private> query: u32;

// The shares of four documents, which are 0 unless they are relevant.
fn shares_of(quad: u32) -> vec4<f32> {
    let own = constants[step.ranges + query].xy;
    var range = own;
    while range.x < range.y {
        let middle = (range.x + range.y) / 2u;
        let is_before = constants[step.relevant + middle].x < 4u * quad;
        range = select(vec2(range.x, middle), vec2(middle + 1u, range.y), is_before);
    }
    var shares = vec4(0.0);
    for (var at = range.x; at < min(own.y, range.x + 4u); at++) {
        let entry = constants[step.relevant + at];
        shares = select(shares, vec4(bitcast<f32>(entry.y)), floats_of(quad) == vec4(entry.x));
    }
    return shares;
}

fn logits_of(quad: u32) -> vec4<f32> {
    return scratch[step.cosines + query * step.quads + quad] * step.sharpness;
}

fn negatives_of(quad: u32) -> vec4<f32> {
    return select(logits_of(quad) + constant(step.log_weights + quad), vec4(MASKED), shares_of(quad) > vec4(0.0));
}

// It never underflows, where some drivers give NaN.
fn odds(logits: vec4<f32>) -> vec4<f32> {
    return exp(max(logits, vec4(-60.0)));
}

fn sigmoid(x: vec4<f32>) -> vec4<f32> {
    let small = odds(-abs(x));
    return select(small, vec4(1.0), x > vec4(0.0)) / (1.0 + small);
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    query = place(workgroup).x;
    var own = vec4(MASKED);
    for (var turn = 0u; turn < step.quads; turn += LANES) {
        let quad = turn + lane;
        if quad < step.quads {
            own = max(own, negatives_of(quad));
        }
    }
    let highest = highest_of_lanes(lane, own);
    own = vec4(0.0);
    for (var turn = 0u; turn < step.quads; turn += LANES) {
        let quad = turn + lane;
        if quad < step.quads {
            own += odds(negatives_of(quad) - highest);
        }
    }
    let total = sum_of_lanes(lane, own);

    // Less a relevant document's logit, this is the log-odds of all the negatives against it.
    let level = highest + log(total);
    var losses = vec4(0.0);
    own = vec4(0.0);
    for (var turn = 0u; turn < step.quads; turn += LANES) {
        let quad = turn + lane;
        if quad < step.quads {
            let shares = shares_of(quad);
            let against = level - logits_of(quad);
            losses += shares * (max(against, vec4(0.0)) + log(1.0 + odds(-abs(against))));
            own += shares * sigmoid(against);
        }
    }
    let loss = sum_of_lanes(lane, losses);
    let missed = sum_of_lanes(lane, own);
    for (var turn = 0u; turn < step.quads; turn += LANES) {
        let quad = turn + lane;
        if quad < step.quads {
            let pushed = odds(negatives_of(quad) - highest) * (missed / total);
            let pulled = shares_of(quad) * sigmoid(level - logits_of(quad));
            scratch[step.cosines + query * step.quads + quad] = (pushed - pulled) * step.sharpness;
        }
    }
    if lane == 0u {
        partials[query] = vec4(loss, 0.0, 0.0, 0.0);
    }
    finish(lane);
}
