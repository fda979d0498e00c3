// What the products over spans of rows are told. A factor is some of the tiles' planes, or some
// floats of each row in scratch. The host sets LEFT_IS_PLANES.

struct Step {
    grid: Grid,
    // Where the spans are among the constants, each as (first quartet, end, stratum, set of alphas).
    spans: u32,
    // See tiles.wgsl and scratch.wgsl.
    tile_quads: u32,
    weight_plane: u32,
    scratch_stride: u32,
    row_shift: u32,
    model_rows: u32,
    // A span's workgroups, and how many of them are side by side.
    panels: u32,
    panels_across: u32,
    // The left factor's floats.
    left: u32,
    left_end: u32,
    // The right factor's first quad, and its quads.
    right: u32,
    quads: u32,
    // The product's first quad.
    out: u32,
    // How far apart the rows are of the matrix that `product_rows` takes, or of the product in the partial.
    stride: u32,
    // The categorical columns.
    columns: u32,
    // How far on that matrix is for the next model or span, and for the next set of alphas.
    next: u32,
    next_set: u32,
}

// A quad of the left factor, with a column for each plane or else for each row.
fn left_factor(quad: u32, quartet: u32) -> mat4x4<f32> {
    if LEFT_IS_PLANES {
        return plane_columns(step.left / 4u + quad, quartet);
    }
    return staged_quartet(quartet, step.left / 4u + quad);
}
