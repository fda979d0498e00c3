// Bindings for the passes over comparisons. Vectors are rows of QUADS, which the host sets.

struct Step {
    grid: Grid,
    // See stage.wgsl.
    stage_rows: u32,
    partial_quads: u32,
    // The piece's comparisons.
    count: u32,
    // Comparisons per workgroup.
    span: u32,
    // Whether a comparison's words (a, b, d) are followed by c, and then by a weight.
    quadruplets: u32,
    weighted: u32,
    // Offsets into `duals`, in floats.
    base: u32,
    latest: u32,
    // The rule. `parameter` is the hinge's slope or t-STE's ν, and a negative cut-off is none.
    loss: u32,
    parameter: f32,
    margin: f32,
    cutoff: f32,
    // Newton's smoothing, and that of the last step, or 0 before the first.
    mu: f32,
    last_mu: f32,
    // The units of `gradients` that make 1.
    scale: f32,
}

@group(0) @binding(1) var<storage, read> piece: array<u32>;
// The items, under a diagonal metric. Projected ones are in scratch.
@group(0) @binding(3) var<storage, read> fixed: array<vec4<f32>>;
@group(0) @binding(8) var<storage, read_write> duals: array<f32>;
