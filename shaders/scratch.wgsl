// Rows in scratch, of `step.scratch_stride` quads each. If IS_ROW_MAJOR, a row's quads are together,
// which suits a gather. Otherwise each quad of 16 rows is, which suits an invocation for each row.

// The row of scratch from which rows are counted.
var<private> first_row: u32;

// Counts rows from the start of this span.
fn enter_span(span: vec4<u32>, model: u32) {
    first_quartet = span.x;
    first_row = 4u * span.x + step.row_shift + model * step.model_rows;
}

fn scratch_at(row: u32, quad: u32) -> u32 {
    let at = first_row + row;
    if IS_ROW_MAJOR {
        return at * step.scratch_stride + quad;
    }
    return (at / 16u * step.scratch_stride + quad) * 16u + at % 16u;
}

fn quartet_at(quartet: u32, quad: u32) -> vec4<u32> {
    return scratch_at(4u * quartet, quad) + vec4(0u, 1u, 2u, 3u) * select(1u, step.scratch_stride, IS_ROW_MAJOR);
}

// One quad of a quartet, with a column for each row.
fn staged_quartet(quartet: u32, quad: u32) -> mat4x4<f32> {
    let at = quartet_at(quartet, quad);
    return mat4x4(scratch[at.x], scratch[at.y], scratch[at.z], scratch[at.w]);
}
