// Sums a span's memberships, smooth decisions and losses.

fn tally(row: u32) {
    let values = softmax(row, finish_logits(row, false));
    stage(row, VALUES, weight_of(row) * vec4(values.decision, -log(values.outcome), 0.0, values.scale));
}
