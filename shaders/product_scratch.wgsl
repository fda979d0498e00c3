// As `product_rows` for one model, by a matrix that an earlier dispatch left in scratch: items × Gᵀ, or
// Gᵀ × O.

var<private> quartets: u32;

fn fetch_left(quartet: u32, depth: u32) -> mat4x4<f32> {
    return left_factor(depth, quartet);
}

fn arrange_left(block: mat4x4<f32>) -> mat4x4<f32> {
    if LEFT_IS_PLANES {
        return block;
    }
    return transpose(block);
}

fn matrix_rows(rows: vec4<u32>, quad: u32) -> mat4x4<f32> {
    let at = step.right + rows * step.quads + quad;
    return mat4x4(scratch[at.x], scratch[at.y], scratch[at.z], scratch[at.w]);
}

fn fetch_right(quad: u32, depth: u32) -> mat4x4<f32> {
    return matrix_rows(floats_of(depth), quad);
}

fn arrange_right(block: mat4x4<f32>) -> mat4x4<f32> {
    return block;
}

fn keep(quartet: u32, quad: u32, product: mat4x4<f32>) {
    if quartet < quartets && quad < step.quads {
        var total = product;
        if LEFT_IS_PLANES {
            for (var column = 0u; column < step.columns; column++) {
                total += matrix_rows(category_quad(column, quartet), quad);
            }
        }
        let at = quartet_at(quartet, step.out + quad);
        scratch[at.x] = total[0];
        scratch[at.y] = total[1];
        scratch[at.z] = total[2];
        scratch[at.w] = total[3];
    }
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let at = place(workgroup);
    let span = constants[step.spans + at.y];
    enter_span(span, 0u);
    quartets = span.y - span.x;
    for (var first = 0u; first < span.y - span.x; first += LEFT_QUADS) {
        let corner = vec2(first, at.x * RIGHT_QUADS);
        multiply_panel(lane, corner, step.left_end);
        keep_panel(lane, corner);
    }
    finish(lane);
}
