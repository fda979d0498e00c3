// Sums the weight of each hard code of a span, and of its positive decisions.

fn tally(row: u32) {
    let largest = finish_logits(row, false);
    var code = step.prototypes;
    for (var quad = 0u; quad < step.half; quad++) {
        let numbers = 4u * quad + vec4(0u, 1u, 2u, 3u);
        let nearest = select(vec4(code), numbers, staged(row, MEMBERSHIPS + quad) == vec4(largest));
        code = min(code, min(min(nearest.x, nearest.y), min(nearest.z, nearest.w)));
    }
    let is_positive = softmax(row, largest).excess >= 0.0;
    for (var quad = 0u; quad < step.half; quad++) {
        stage(row, MEMBERSHIPS + quad, vec4<f32>(4u * quad + vec4(0u, 1u, 2u, 3u) == vec4(code)));
    }
    stage(row, VALUES, weight_of(row) * vec4(f32(is_positive), 0.0, 0.0, 1.0));
}
