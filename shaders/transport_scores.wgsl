// Multiplies a panel of a transport's rows by a panel of its centres, into scratch.

fn fetch_left(quad: u32, depth: u32) -> mat4x4<f32> {
    return constant_columns(own.lines + floats_of(depth) * own.line_stride + quad);
}

fn centre_lines(features: vec4<u32>, quad: u32) -> mat4x4<f32> {
    return constant_columns(own.centres + features * own.centre_stride + quad);
}

fn fetch_right(quad: u32, depth: u32) -> mat4x4<f32> {
    return centre_lines(floats_of(depth), quad);
}

fn arrange_left(block: mat4x4<f32>) -> mat4x4<f32> {
    return block;
}

fn arrange_right(block: mat4x4<f32>) -> mat4x4<f32> {
    return block;
}

fn keep(row_quad: u32, quad: u32, product: mat4x4<f32>) {
    if 4u * row_quad < own.rows && quad < own.cluster_quads {
        var total = product + centre_lines(vec4(step.features), quad);
        for (var line = step.dense; line < step.dense + step.coded; line++) {
            total += centre_lines(constants[own.lines + line * own.line_stride + row_quad], quad);
        }
        let is_open = constant(own.quotas + quad) > vec4(0.0);
        let at = block_at(row_quad, quad);
        scratch[at] = select(vec4(CLOSED), total[0], is_open);
        scratch[at + 1u] = select(vec4(CLOSED), total[1], is_open);
        scratch[at + 2u] = select(vec4(CLOSED), total[2], is_open);
        scratch[at + 3u] = select(vec4(CLOSED), total[3], is_open);
    }
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let at = place(workgroup);
    enter(at.y);
    let corner = vec2(at.x / step.panels_across * LEFT_QUADS, at.x % step.panels_across * RIGHT_QUADS);
    multiply_panel(lane, corner, step.dense);
    keep_panel(lane, corner);
    finish(lane);
}
