// Multiplies each row of a span by a matrix, into scratch: rows × prototypes, or items × Gᵀ. The matrix
// is among the constants, unless MATRIX_IS_IN_SCRATCH. After the planes' rows, it has the bias and the
// categories' look-ups. The product adds to what is there if ADDS. A workgroup takes one panel's
// columns, for the whole span.

var<private> matrix: u32;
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
    let at = matrix + rows * step.stride + quad;
    if MATRIX_IS_IN_SCRATCH {
        return mat4x4(scratch[at.x], scratch[at.y], scratch[at.z], scratch[at.w]);
    }
    return constant_columns(at);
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
            total += matrix_rows(vec4(step.left_end), quad);
            for (var column = 0u; column < step.columns; column++) {
                total += matrix_rows(category_quad(column, quartet), quad);
            }
        }
        if ADDS {
            total += staged_quartet(quartet, step.out + quad);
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
    let span = constants[step.spans + at.x / step.panels];
    enter_span(span, at.y);
    matrix = step.right + at.y * step.next + span.w * step.next_set;
    quartets = span.y - span.x;
    for (var first = 0u; first < span.y - span.x; first += LEFT_QUADS) {
        let corner = vec2(first, at.x % step.panels * RIGHT_QUADS);
        multiply_panel(lane, corner, step.left_end - step.left);
        keep_panel(lane, corner);
    }
    finish(lane);
}
