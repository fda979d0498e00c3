// Reads rows from tiles; src/backend/tiles.rs has their layout. Rows go in fours, as *quartets*.
// The host sets CODE_BYTES.

@group(0) @binding(1) var<storage, read> piece: array<vec4<u32>>;
// Each categorical column's first input.
@group(0) @binding(3) var<storage, read> fixed: array<u32>;

// The piece's quartet from which rows and quartets are counted.
var<private> first_quartet: u32;

// A quartet's values in one plane.
fn plane_quad(plane: u32, quartet: u32) -> vec4<f32> {
    let at = first_quartet + quartet;
    return bitcast<vec4<f32>>(piece[at / 16u * step.tile_quads + plane * 16u + at % 16u]);
}

// A quartet's values in four planes, with a column for each plane.
fn plane_columns(quad: u32, quartet: u32) -> mat4x4<f32> {
    let at = floats_of(quad);
    return mat4x4(plane_quad(at.x, quartet), plane_quad(at.y, quartet), plane_quad(at.z, quartet), plane_quad(at.w, quartet));
}

// 0 for padding.
fn weights_of(quartet: u32) -> vec4<f32> {
    return plane_quad(step.weight_plane, quartet);
}

// The inputs that a quartet's categories select in one column.
fn category_quad(column: u32, quartet: u32) -> vec4<u32> {
    let at = first_quartet + quartet;
    let codes = at / 16u * step.tile_quads + (step.weight_plane + 1u) * 16u;
    let words = piece[codes + (16u * column + at % 16u) * CODE_BYTES / 4u];
    if CODE_BYTES == 1u {
        return ((vec4(words[at % 4u]) >> vec4(0u, 8u, 16u, 24u)) & vec4(0xffu)) + fixed[column];
    } else if CODE_BYTES == 2u {
        let pair = select(words.xy, words.zw, at % 2u == 1u);
        return ((pair.xxyy >> vec4(0u, 16u, 0u, 16u)) & vec4(0xffffu)) + fixed[column];
    }
    return words + fixed[column];
}

fn squares(values: mat4x4<f32>) -> mat4x4<f32> {
    return mat4x4(values[0] * values[0], values[1] * values[1], values[2] * values[2], values[3] * values[3]);
}
