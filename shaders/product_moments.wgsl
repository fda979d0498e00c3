// Sums left × right over the rows of a span, into its partial: a prototype's moments, or the gradient
// by G. Each row counts with its weight if IS_WEIGHTED. The right factor is in scratch, or if
// RIGHT_IS_SQUARES it is the squares of the planes. A workgroup takes one panel.

var<private> partial_start: u32;
// Of the quartet that was last fetched.
var<private> weights: vec4<f32>;

fn fetch_left(quad: u32, quartet: u32) -> mat4x4<f32> {
    weights = vec4(1.0);
    if IS_WEIGHTED {
        weights = weights_of(quartet);
    }
    return left_factor(quad, quartet);
}

fn arrange_left(block: mat4x4<f32>) -> mat4x4<f32> {
    var rows = block;
    if LEFT_IS_PLANES {
        rows = transpose(block);
    }
    return mat4x4(rows[0] * weights.x, rows[1] * weights.y, rows[2] * weights.z, rows[3] * weights.w);
}

fn fetch_right(quad: u32, quartet: u32) -> mat4x4<f32> {
    if RIGHT_IS_SQUARES {
        return plane_columns(quad, quartet);
    }
    return staged_quartet(quartet, step.right + quad);
}

fn arrange_right(block: mat4x4<f32>) -> mat4x4<f32> {
    if RIGHT_IS_SQUARES {
        return transpose(squares(block));
    }
    return block;
}

// The left factor may start within a quad.
fn keep_row(left: u32, quad: u32, sum: vec4<f32>) {
    if left >= step.left && left < step.left_end && quad < step.quads {
        partials[partial_start + (left - step.left) * step.stride + quad] = sum;
    }
}

fn keep(left_quad: u32, quad: u32, product: mat4x4<f32>) {
    let left = floats_of(step.left / 4u + left_quad);
    keep_row(left.x, quad, product[0]);
    keep_row(left.y, quad, product[1]);
    keep_row(left.z, quad, product[2]);
    keep_row(left.w, quad, product[3]);
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let at = place(workgroup);
    let span = constants[step.spans + at.x / step.panels];
    enter_span(span, at.y);
    partial_start = at.z / step.panels * step.next + step.out;
    let panel = at.x % step.panels;
    let corner = vec2(panel / step.panels_across * LEFT_QUADS, panel % step.panels_across * RIGHT_QUADS);
    multiply_panel(lane, corner, 4u * (span.y - span.x));
    keep_panel(lane, corner);
    finish(lane);
}
