// Bindings and addressing for the triplet kernels.
//
// Vectors are rows of `quads` vec4s. Under a diagonal metric the items are in `fixed`, and scratch
// holds each triplet's (share, smoothed share, curvature). Under a projection, scratch holds the
// projected items and then the gradient by each of them.

struct Step {
    grid: Grid,
    // Triplets, or for the list kernels segments or runs.
    count: u32,
    quads: u32,
    diagonal: u32,
    // 0 for a hinge pass, 1 for the first Newton pass and 2 for later ones.
    newton: u32,
    slope: f32,
    mu: f32,
    last_mu: f32,
    // Offsets into `shares`.
    base: u32,
    latest: u32,
    // The kernels that sum over triplets write one row of partials per span, in quads.
    span: u32,
    partial_quads: u32,
    // Which product a list stands for, and where its parts are in the piece.
    list: u32,
    entries: u32,
    segments: u32,
    runs: u32,
    // Where the gradients by item start in scratch.
    by_item: u32,
    // The invocations that share a run; a power of two up to 64.
    team: u32,
}

@group(0) @binding(0) var<uniform> step: Step;
// Triplets as three items each, then lists.
@group(0) @binding(1) var<storage, read> piece: array<u32>;
// The weights and then the Newton step, or Gᵀ.
@group(0) @binding(2) var<storage, read> constants: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read> fixed: array<vec4<f32>>;
@group(0) @binding(4) var<storage, read_write> scratch: array<vec4<f32>>;
@group(0) @binding(5) var<storage, read_write> partials: array<vec4<f32>>;
@group(0) @binding(7) var<storage, read_write> shares: array<f32>;

// A row per item, with an entry per feature: projects the items.
const BY_ITEM = 0u;
// A row per item, with an entry per distance that it takes part in: the gradient by item.
const INCIDENCE = 1u;
// A row per feature, with an entry per item: the gradient by G.
const BY_FEATURE = 2u;

// Where the triplet's three rows start.
fn rows_of(triplet: u32) -> vec3<u32> {
    return vec3(piece[3u * triplet], piece[3u * triplet + 1u], piece[3u * triplet + 2u]) * step.quads;
}

// Four components of z = (xᵢ−xₖ)² − (xᵢ−xⱼ)².
fn z_quad(rows: vec3<u32>, quad: u32) -> vec4<f32> {
    let at = rows + quad;
    var near: vec4<f32>;
    var far: vec4<f32>;
    if step.diagonal == 1u {
        near = fixed[at.x] - fixed[at.y];
        far = fixed[at.x] - fixed[at.z];
    } else {
        near = scratch[at.x] - scratch[at.y];
        far = scratch[at.x] - scratch[at.z];
    }
    return (far - near) * (far + near);
}
