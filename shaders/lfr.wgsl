// Bindings and addressing for the fair-representation kernels.
//
// A dispatch covers a chunk of one group's rows, for a run of models with the same K. A *quad* is a
// vec4, and most often four neighbouring rows, so that neighbouring invocations load neighbouring
// 16 bytes. A *block* is 256 rows. Scratch holds, per model, planes with a value for each row:
//   0, 1      the loss's pull under label 0 and under label 1
//   2         the decision's pull
//   3         the sum of the row's slopes (Euclidean only)
//   4…        `half` logits, which become memberships
//   then      `half` reconstruction terms, which become slopes
//   then      `half` distances (Euclidean only)

struct Step {
    grid: Grid,
    first_tile: u32,
    tile_quads: u32,
    blocks: u32,
    dense: u32,
    columns: u32,
    wide_codes: u32,
    prototypes: u32,
    // K rounded up to 4.
    half: u32,
    euclidean: u32,
    soft: u32,
    // Whether this is the backward pass's use of the kernel.
    backward: u32,
    planes: u32,
    // Offsets into `constants`, in quads, for the dispatch's first model.
    constants_per_model: u32,
    table: u32,
    alphas: u32,
    gram: u32,
    scores: u32,
    pulls: u32,
    // The kernels that sum over rows write one row of partials per span.
    span_blocks: u32,
    spans: u32,
    partial_len: u32,
    // `moments` multiplies the first planes of a source by a range of scratch planes.
    left_source: u32,
    left_count: u32,
    right_first: u32,
    right_count: u32,
    out_first: u32,
    out_stride: u32,
}

@group(0) @binding(0) var<uniform> step: Step;
// Tiles of 64 rows: the dense planes, the bias plane, label bytes, then each column's codes.
@group(0) @binding(1) var<storage, read> piece: array<vec4<u32>>;
@group(0) @binding(2) var<storage, read> constants: array<vec4<f32>>;
// Each categorical column's first input in x, then the windows of `scatter`.
@group(0) @binding(3) var<storage, read> fixed: array<vec4<u32>>;
@group(0) @binding(4) var<storage, read_write> scratch: array<vec4<f32>>;
@group(0) @binding(5) var<storage, read_write> partials: array<f32>;

const MEMBERSHIPS = 4u;

fn tile_of(quad: u32) -> u32 {
    return (step.first_tile + quad / 16u) * step.tile_quads;
}

// Input `dense` is the bias: 1 for a row and 0 for padding.
fn input_quad(input: u32, quad: u32) -> vec4<f32> {
    return bitcast<vec4<f32>>(piece[tile_of(quad) + input * 16u + quad % 16u]);
}

// The word that holds four rows' bytes: their labels in byte plane 0, else narrow codes.
fn byte_quad(plane: u32, quad: u32) -> vec4<u32> {
    let words = piece[tile_of(quad) + (step.dense + 1u) * 16u + plane * 4u + quad % 16u / 4u];
    return (vec4(words[quad % 4u]) >> vec4(0u, 8u, 16u, 24u)) & vec4(0xffu);
}

// The inputs that four rows' categories select in one column.
fn category_quad(column: u32, quad: u32) -> vec4<u32> {
    if step.wide_codes == 0u {
        return byte_quad(1u + column, quad) + fixed[column].x;
    }
    let words = piece[tile_of(quad) + (step.dense + 1u) * 16u + 4u + column * 8u + quad % 16u / 2u];
    let pair = select(words.xy, words.zw, quad % 2u == 1u);
    return ((pair.xxyy >> vec4(0u, 16u, 0u, 16u)) & vec4(0xffffu)) + fixed[column].x;
}

fn slot(model: u32, plane: u32, quad: u32) -> u32 {
    return (model * step.planes + plane) * step.blocks * 64u + quad;
}

fn constant(model: u32, first_quad: u32, index: u32) -> f32 {
    return constants[model * step.constants_per_model + first_quad + index / 4u][index % 4u];
}

// A prototype's score, and its outcomes for labels 0 and 1.
fn scores_of(model: u32, k: u32) -> vec3<f32> {
    return vec3(
        constant(model, step.scores, k),
        constant(model, step.scores, step.half + k),
        constant(model, step.scores, 2u * step.half + k),
    );
}

// The pulls on this group's decision sum, on the loss and on the reconstruction.
fn pulls_of(model: u32) -> vec4<f32> {
    return constants[model * step.constants_per_model + step.pulls + step.half / 4u];
}
