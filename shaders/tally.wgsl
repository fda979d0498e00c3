// Readies a row for the sums by stratum. It leaves unscaled memberships, and values whose last is what
// the memberships and the other values are to be multiplied by.

// The smooth decision and the loss.
fn tally_soft(row: u32) {
    let values = softmax(row, finish_logits(row, false));
    let scalars = vec2(values.decision, -log(values.outcome)) / values.scale;
    stage(row, VALUES, vec4(scalars, 0.0, weights_of(row / 4u)[row % 4u] * values.scale));
}

// The hard code and the hard decision.
fn tally_hard(row: u32) {
    let largest = finish_logits(row, false);
    var code = step.prototypes;
    for (var quad = 0u; quad < prototype_quads(); quad++) {
        let numbers = floats_of(quad);
        let nearest = select(vec4(code), numbers, staged(row, MEMBERSHIPS + quad) == vec4(largest));
        code = min(code, min(min(nearest.x, nearest.y), min(nearest.z, nearest.w)));
    }
    let is_positive = softmax(row, largest).excess >= 0.0;
    for (var quad = 0u; quad < prototype_quads(); quad++) {
        stage(row, MEMBERSHIPS + quad, vec4<f32>(floats_of(quad) == vec4(code)));
    }
    stage(row, VALUES, vec4(f32(is_positive), 0.0, 0.0, weights_of(row / 4u)[row % 4u]));
}
