// The fused passes, for few dense features and prototypes. They keep their rows in the stage, and so
// read each from memory once.

fn prototype_quads() -> u32 {
    return HALF;
}

// One quad of a quartet's stage, with a column per row.
fn staged_quartet(quartet: u32, quad: u32) -> mat4x4<f32> {
    let row = 4u * quartet;
    return mat4x4(staged(row, quad), staged(row + 1u, quad), staged(row + 2u, quad), staged(row + 3u, quad));
}

fn stage_quartet(quartet: u32, quad: u32, values: mat4x4<f32>) {
    let row = 4u * quartet;
    stage(row, quad, values[0]);
    stage(row + 1u, quad, values[1]);
    stage(row + 2u, quad, values[2]);
    stage(row + 3u, quad, values[3]);
}

// Multiplies the rows by the first `width` quads of the table: the logits and then −2x·v. An
// invocation keeps 4 rows × 4 prototypes in registers, and its neighbours read the same table row.
fn project(lane: u32, quartets: u32, width: u32) {
    let stride = 2u * HALF;
    for (var task = lane; task < quartets * width; task += LANES) {
        let quartet = task / width;
        let first = table + task % width;
        var sums = mat4x4<f32>();
        for (var input = 0u; input <= step.dense; input++) {
            sums += outer(constant(first + input * stride), plane_quad(input, quartet));
        }
        for (var column = 0u; column < step.columns; column++) {
            sums += constant_columns(first + category_quad(column, quartet) * stride);
        }
        stage_quartet(quartet, MEMBERSHIPS + task % width, sums);
    }
}
