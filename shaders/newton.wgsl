// A Newton pass; the constants are the weights and then the last step. After the scalars come the
// two supports and the curvature's upper triangle. The vector is z, and the factors are the weighted dual,
// smoothed dual and curvature.

const VECTORS = 1u;
const BLOCK_COLUMNS = 4u;

fn point(at: u32) -> vec4<f32> {
    return fixed[at];
}

fn vectors_of(near: vec4<f32>, far: vec4<f32>) -> mat2x4<f32> {
    return mat2x4((far - near) * (far + near), vec4(0.0));
}

// The smoothed sign p of a violation, the curvature h, and 1 − |p|. Taken as u / root, p would miss
// ±1 by a rounding error for every clear-cut comparison, and millions of those hold the gap open.
fn smoothed(u: f32, mu: f32, y: f32) -> vec3<f32> {
    let root = sqrt(u * u + mu * mu);
    let slack = min(mu * mu / (root * (root + abs(u))), 1.0);
    let p = sign(u) * (1.0 - slack);
    return vec3(p, (1.0 - y * p) / root, slack);
}

fn settle(row: u32, comparison: u32) {
    var leads = vec4(0.0);
    var changes = vec4(0.0);
    for (var quad = 0u; quad < QUADS; quad++) {
        let z = vectors(row, quad)[0];
        leads += z * constant(quad);
        changes += z * constant(QUADS + quad);
    }
    let u = 1.0 - dot(leads, vec4(1.0));
    var y = 2.0 * duals[step.base + comparison] - 1.0;
    if step.last_mu > 0.0 {
        let change = dot(changes, vec4(1.0));
        let last = smoothed(u + change, step.last_mu, y);
        y = clamp(last.x - last.y * change, -1.0, 1.0);
    }
    let now = smoothed(u, step.mu, y);
    let dual = 0.5 + 0.5 * y;
    let weight = weight_of(comparison);
    duals[step.latest + comparison] = dual;
    stage(row, FACTORS, weight * vec4(dual, 0.5 + 0.5 * now.x, now.y, 0.0));
    stage(row, SCALARS, weight * vec4(max(u, 0.0), dual, 0.5 * abs(u) * now.z, 0.0));
    stage(row, SCALARS + 1u, vec4(0.0));
}

fn block_sum(block: u32, first: u32, stride: u32, count: u32) -> mat4x4<f32> {
    if block < 2u {
        return scalar_sum(block, first, stride, count);
    }
    let is_support = block < 2u + QUADS;
    let at = select(upper_triangle(block - min(block, 2u + QUADS)), vec2(block - 2u), is_support);
    var sums = mat4x4<f32>();
    for (var row = first; row < count; row += stride) {
        let factors = staged(row, FACTORS);
        sums += outer(vectors(row, at.y)[0], select(factors.z * vectors(row, at.x)[0], factors, is_support));
    }
    return sums;
}

fn block_place(block: u32) -> vec3<u32> {
    if block < 2u + QUADS {
        return vec3(block, QUADS, select(2u, 1u, block < 2u));
    }
    let at = upper_triangle(block - 2u - QUADS);
    return vec3(2u + (2u + 4u * at.x) * QUADS + at.y, QUADS, 4u);
}

fn spread(lane: u32, count: u32) {}
