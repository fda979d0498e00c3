// Multiplies a sparse list by a matrix, one segment at a time. Rows are cut into even segments
// because a few items may share a million triplets.
// Grid: 64 (segment, quad) pairs; neighbours read neighbouring quads of one source row.

@compute @workgroup_size(64)
fn main(lane: Lane) {
    let pair = place(lane).x * 64u + lane.index;
    let segment = min(pair / step.quads, step.count - 1u);
    let quad = pair % step.quads;
    // A segment is (first entry, row); the next segment's start is its end.
    let header = step.segments + 2u * segment;
    let end = piece[header + 2u];
    var own = vec4(0.0);
    if step.list == INCIDENCE {
        own = scratch[piece[header + 1u] * step.quads + quad];
    }

    var sum = vec4(0.0);
    var entry = piece[header];
    for (; entry < end; entry++) {
        let source = piece[step.entries + 2u * entry] * step.quads + quad;
        let value = piece[step.entries + 2u * entry + 1u];
        if step.list == INCIDENCE {
            // The value is the triplet, with a low bit that marks its far pair.
            let share = shares[step.latest + value / 2u];
            if share > 0.0 {
                sum += select(2.0, -2.0, value % 2u == 1u) * share * (own - scratch[source]);
            }
        } else if step.list == BY_ITEM {
            sum += bitcast<f32>(value) * constants[source];
        } else {
            sum += bitcast<f32>(value) * scratch[step.by_item + source];
        }
    }
    if pair < step.count * step.quads {
        partials[pair] = sum;
    }
    finish(lane, entry == end);
}
