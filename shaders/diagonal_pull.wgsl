// Sums share·z and smoothed share·z over a span of triplets.
// Grid: 16 quads × span. A workgroup is 16 quads wide and 16 triplets deep.

var<workgroup> layers: array<vec4<f32>, 512>;

@compute @workgroup_size(256)
fn main(lane: Lane) {
    let at = place(lane);
    let quad = at.x * 16u + lane.index % 16u;
    let end = min((at.y + 1u) * step.span, step.count);
    var dual = vec4(0.0);
    var rounded = vec4(0.0);
    for (var triplet = at.y * step.span + lane.index / 16u; triplet < end; triplet += 16u) {
        let factors = scratch[triplet];
        if quad < step.quads && factors.x + factors.y > 0.0 {
            let z = z_quad(rows_of(triplet), quad);
            dual += factors.x * z;
            rounded += factors.y * z;
        }
    }
    layers[lane.index] = dual;
    layers[256u + lane.index] = rounded;
    workgroupBarrier();

    let which = lane.index / 16u % 2u;
    var sum = vec4(0.0);
    var layer = 0u;
    for (; layer < 16u; layer++) {
        if lane.index < 32u {
            sum += layers[which * 256u + layer * 16u + lane.index % 16u];
        }
    }
    if lane.index < 32u && quad < step.quads {
        partials[at.y * step.partial_quads + which * step.quads + quad] = sum;
    }
    finish(lane, layer == 16u);
}
