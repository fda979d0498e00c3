// The softmax. Forward, it sums the block's memberships, decisions and losses; backward, it leaves
// the memberships and the rows' pulls in scratch.
// Grid: block × 1 × model. An invocation takes four rows.

// Turns the logits into −sqrt(q + ε), and keeps the distances for `slopes`.
fn take_roots(model: u32, quad: u32) {
    var norm = vec4(0.0);
    for (var input = 0u; input < step.dense; input++) {
        let x = input_quad(input, quad);
        norm += x * x * constant(model, step.alphas, input);
    }
    for (var k = 0u; k < step.prototypes; k++) {
        let logit = slot(model, MEMBERSHIPS + k, quad);
        let root = sqrt(max(norm - scratch[logit], vec4(0.0)) + ROOT_EPSILON);
        scratch[logit] = -root;
        scratch[slot(model, MEMBERSHIPS + 2u * step.half + k, quad)] = root;
    }
}

// Zero for the prototypes that pad K up to `half`.
fn weight(model: u32, k: u32, quad: u32, largest: vec4<f32>) -> vec4<f32> {
    let exponent = min(scratch[slot(model, MEMBERSHIPS + k, quad)] - largest, vec4(0.0));
    return select(vec4(0.0), exp(exponent), k < step.prototypes);
}

fn store_sums(lane: Lane, first: u32, value: vec4<f32>) {
    let sum = workgroup_sum(lane, value);
    if lane.index == 0u {
        partials[first] = sum.x;
        partials[first + 1u] = sum.y;
        partials[first + 2u] = sum.z;
        partials[first + 3u] = sum.w;
    }
}

@compute @workgroup_size(64)
fn main(lane: Lane) {
    let at = place(lane);
    let model = at.z;
    let quad = at.x * 64u + lane.index;
    if step.euclidean == 1u {
        take_roots(model, quad);
    }
    var largest = scratch[slot(model, MEMBERSHIPS, quad)];
    for (var k = 1u; k < step.prototypes; k++) {
        largest = max(largest, scratch[slot(model, MEMBERSHIPS + k, quad)]);
    }
    let positive = byte_quad(0u, quad) == vec4(1u);
    var total = vec4(0.0);
    var score = vec4(0.0);
    var outcome = vec4(0.0);
    for (var k = 0u; k < step.prototypes; k++) {
        let share = weight(model, k, quad, largest);
        let scores = scores_of(model, k);
        total += share;
        score += share * scores.x;
        outcome += share * select(vec4(scores.y), vec4(scores.z), positive);
    }
    outcome /= total;
    let decision = 1.0 / (1.0 + exp((0.5 - score / total) / DECISION_WIDTH));
    let live = input_quad(step.dense, quad);
    let scale = live / total;

    var k = 0u;
    if step.backward == 1u {
        let pulls = pulls_of(model);
        let by_outcome = select(vec4(pulls.y), -pulls.y / outcome, step.soft == 1u);
        scratch[slot(model, 0u, quad)] = select(by_outcome, vec4(0.0), positive);
        scratch[slot(model, 1u, quad)] = select(vec4(0.0), by_outcome, positive);
        scratch[slot(model, 2u, quad)] = decision * (1.0 - decision) * (pulls.x / DECISION_WIDTH);
        for (; k < step.half; k++) {
            scratch[slot(model, MEMBERSHIPS + k, quad)] = weight(model, k, quad, largest) * scale;
        }
    } else {
        let first = (model * step.blocks + at.x) * (step.half + 4u);
        let loss = select(outcome, -log(outcome), step.soft == 1u);
        store_sums(lane, first + step.half, vec4(dot(decision, live), dot(loss, live), 0.0, 0.0));
        for (; k < step.half; k += 4u) {
            store_sums(lane, first + k, scale * mat4x4(
                weight(model, k, quad, largest),
                weight(model, k + 1u, quad, largest),
                weight(model, k + 2u, quad, largest),
                weight(model, k + 3u, quad, largest),
            ));
        }
    }
    finish(lane, k == step.half);
}
