// Carries the objective's pulls back through the softmax: each reconstruction term becomes the
// slope along that prototype's −q.
// Grid: block × 1 × model. An invocation takes four rows.

// The objective's derivative by one membership. It is cheaper to form twice than to store.
fn pull(model: u32, k: u32, quad: u32, by_scores: mat3x4<f32>, by_reconstruction: f32) -> vec4<f32> {
    let term = scratch[slot(model, MEMBERSHIPS + step.half + k, quad)];
    return term * by_reconstruction + constant(model, step.pulls, k) + by_scores * scores_of(model, k);
}

@compute @workgroup_size(64)
fn main(lane: Lane) {
    let at = place(lane);
    let model = at.z;
    let quad = at.x * 64u + lane.index;
    let by_reconstruction = pulls_of(model).z;
    let by_scores = mat3x4(
        scratch[slot(model, 2u, quad)],
        scratch[slot(model, 0u, quad)],
        scratch[slot(model, 1u, quad)],
    );
    var mean = vec4(0.0);
    for (var k = 0u; k < step.prototypes; k++) {
        let membership = scratch[slot(model, MEMBERSHIPS + k, quad)];
        mean += membership * pull(model, k, quad, by_scores, by_reconstruction);
    }
    var total = vec4(0.0);
    var k = 0u;
    for (; k < step.prototypes; k++) {
        let membership = scratch[slot(model, MEMBERSHIPS + k, quad)];
        var slope = membership * (pull(model, k, quad, by_scores, by_reconstruction) - mean);
        if step.euclidean == 1u {
            slope *= 0.5 / scratch[slot(model, MEMBERSHIPS + 2u * step.half + k, quad)];
        }
        scratch[slot(model, MEMBERSHIPS + step.half + k, quad)] = slope;
        total += slope;
    }
    scratch[slot(model, 3u, quad)] = total;
    finish(lane, k == step.prototypes);
}
