// A row's two steps of the backward pass. Its values are the sum of its slopes, two zeros, and the
// gradient by its score.

// The stratum's gradients by its decision, its loss and the reconstruction.
fn scalar_gradients() -> vec3<f32> {
    return constant(stratum + 2u * HALF + 1u).yzw;
}

// Leaves the row's memberships, and the gradient by its score.
fn memberships(row: u32) {
    let values = softmax(row, finish_logits(row, true));
    for (var quad = 0u; quad < prototype_quads(); quad++) {
        stage(row, MEMBERSHIPS + quad, staged(row, MEMBERSHIPS + quad) * values.scale);
    }
    let by_decision = scalar_gradients().x * values.decision * (1.0 - values.decision) / DECISION_WIDTH;
    let by_loss = -scalar_gradients().y * sign_and_level().x / values.outcome;
    stage(row, VALUES, vec4(0.0, 0.0, 0.0, by_decision + by_loss));
}

// The objective's derivative by four memberships. It is cheaper to form twice than to store.
fn membership_gradients(row: u32, quad: u32, by_outcome: f32) -> vec4<f32> {
    return staged(row, SLOPES + quad) * scalar_gradients().z
        + constant(stratum + HALF + quad)
        + constant(stratum + quad) * by_outcome;
}

// Turns the row's reconstruction terms into the objective's slope along each −q.
fn slopes(row: u32) {
    let by_score = staged(row, VALUES).w;
    let by_outcome = by_score * sign_and_level().x;
    var mean = 0.0;
    for (var quad = 0u; quad < prototype_quads(); quad++) {
        mean += dot(staged(row, MEMBERSHIPS + quad), membership_gradients(row, quad, by_outcome));
    }
    var total = 0.0;
    for (var quad = 0u; quad < prototype_quads(); quad++) {
        var slope = staged(row, MEMBERSHIPS + quad) * (membership_gradients(row, quad, by_outcome) - mean);
        if IS_EUCLIDEAN {
            slope *= 0.5 / staged(row, DISTANCES + quad);
        }
        stage(row, SLOPES + quad, slope);
        total += dot(slope, vec4(1.0));
    }
    stage(row, VALUES, vec4(total, 0.0, 0.0, by_score));
}
