// Sums h·zzᵀ over a span of triplets, for the tiles on and above the diagonal.
// Grid: tile of 32 × 32 features × span. The workgroup stages 32 triplets at a time, and each
// invocation keeps 4 × 4 products in registers.

var<workgroup> lefts: array<vec4<f32>, 256>;
var<workgroup> rights: array<vec4<f32>, 256>;

@compute @workgroup_size(64)
fn main(lane: Lane) {
    let at = place(lane);
    // Tiles are numbered column by column: (0,0), (0,1), (1,1), (0,2), …
    var tile = vec2(at.x, 0u);
    while tile.x > tile.y {
        tile = vec2(tile.x - tile.y - 1u, tile.y + 1u);
    }
    let major = lane.index / 8u;
    let minor = lane.index % 8u;
    let loaded = min(tile * 8u + minor, vec2(step.quads - 1u));

    var sums = mat4x4<f32>();
    let end = min((at.y + 1u) * step.span, step.count);
    var first = at.y * step.span;
    for (; first < end; first += 32u) {
        for (var local = major; local < 32u; local += 8u) {
            let triplet = min(first + local, end - 1u);
            let bend = select(0.0, scratch[triplet].z, first + local < end);
            let rows = rows_of(triplet);
            lefts[local * 8u + minor] = bend * z_quad(rows, loaded.x);
            rights[local * 8u + minor] = z_quad(rows, loaded.y);
        }
        workgroupBarrier();
        var staged = mat4x4<f32>();
        for (var local = 0u; local < 32u; local++) {
            staged += outer(rights[local * 8u + minor], lefts[local * 8u + major]);
        }
        sums += staged;
        workgroupBarrier();
    }

    let owned = tile * 8u + vec2(major, minor);
    if all(owned < vec2(step.quads)) {
        let out = at.y * step.partial_quads + (2u + 4u * owned.x) * step.quads + owned.y;
        partials[out] = sums[0];
        partials[out + step.quads] = sums[1];
        partials[out + 2u * step.quads] = sums[2];
        partials[out + 3u * step.quads] = sums[3];
    }
    finish(lane, first >= end);
}
