// Multiplies two dense matrices, into scratch or if IS_PARTIAL into the partials. A factor that is
// BY_DEPTH has a row for each term of the sums, and any other has a column for each.
//
// A workgroup takes one panel for one *part* of the depth. The parts' products follow each other.

struct Step {
    grid: Grid,
    // Where each factor starts, and the quads of its rows.
    left: u32,
    left_stride: u32,
    right: u32,
    right_stride: u32,
    out: u32,
    // In floats: the product's shape, the terms of its sums, and those of a part.
    rows: u32,
    columns: u32,
    depth: u32,
    part: u32,
    // This dispatch's first row of panels, and the panels of a row.
    first_panel: u32,
    panels_across: u32,
}

var<private> part: u32;

fn block(first: u32, stride: u32, quad: u32, depth: u32, is_by_depth: bool) -> mat4x4<f32> {
    let deep = depth + part * step.part / 4u;
    let at = first + select(floats_of(quad) * stride + deep, floats_of(deep) * stride + quad, is_by_depth);
    return mat4x4(quad_at(at.x), quad_at(at.y), quad_at(at.z), quad_at(at.w));
}

fn fetch_left(quad: u32, depth: u32) -> mat4x4<f32> {
    return block(step.left, step.left_stride, quad, depth, LEFT_IS_BY_DEPTH);
}

fn fetch_right(quad: u32, depth: u32) -> mat4x4<f32> {
    return block(step.right, step.right_stride, quad, depth, RIGHT_IS_BY_DEPTH);
}

fn arrange_left(fetched: mat4x4<f32>) -> mat4x4<f32> {
    if LEFT_IS_BY_DEPTH {
        return fetched;
    }
    return transpose(fetched);
}

fn arrange_right(fetched: mat4x4<f32>) -> mat4x4<f32> {
    if RIGHT_IS_BY_DEPTH {
        return fetched;
    }
    return transpose(fetched);
}

fn keep_row(row: u32, quad: u32, sum: vec4<f32>) {
    if row < step.rows && 4u * quad < step.columns {
        let at = step.out + (part * step.rows + row) * ((step.columns + 3u) / 4u) + quad;
        let within = select(vec4(0.0), sum, floats_of(quad) < vec4(step.columns));
        if IS_PARTIAL {
            partials[at] = within;
        } else {
            scratch[at] = within;
        }
    }
}

fn keep(row_quad: u32, quad: u32, product: mat4x4<f32>) {
    let rows = floats_of(row_quad);
    keep_row(rows.x, quad, product[0]);
    keep_row(rows.y, quad, product[1]);
    keep_row(rows.z, quad, product[2]);
    keep_row(rows.w, quad, product[3]);
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let at = place(workgroup);
    part = at.y;
    let panel = vec2(step.first_panel + at.x / step.panels_across, at.x % step.panels_across);
    let corner = panel * vec2(LEFT_QUADS, RIGHT_QUADS);
    multiply_panel(lane, corner, min(step.part, step.depth - at.y * step.part));
    keep_panel(lane, corner);
    finish(lane);
}
