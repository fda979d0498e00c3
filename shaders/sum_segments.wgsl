// Adds each row's run of segments to where that list's product belongs.
// Grid: 64 (run, quad) pairs.

// The pass's scalars come first among the totals.
const FIRST_GRADIENT = 4u;

@compute @workgroup_size(64)
fn main(lane: Lane) {
    let pair = place(lane).x * 64u + lane.index;
    let quad = pair % step.quads;
    // A run is (first segment, row); the next run's start is its end.
    let header = step.runs + 2u * min(pair / step.quads, step.count - 1u);
    let end = piece[header + 2u];
    var sum = vec4(0.0);
    var segment = piece[header];
    for (; segment < end; segment++) {
        sum += partials[segment * step.quads + quad];
    }

    let out = piece[header + 1u] * step.quads + quad;
    if pair < step.count * step.quads {
        if step.list == BY_FEATURE {
            add_to_total(FIRST_GRADIENT + 4u * out, sum.x);
            add_to_total(FIRST_GRADIENT + 4u * out + 1u, sum.y);
            add_to_total(FIRST_GRADIENT + 4u * out + 2u, sum.z);
            add_to_total(FIRST_GRADIENT + 4u * out + 3u, sum.w);
        } else {
            scratch[select(0u, step.by_item, step.list == INCIDENCE) + out] += sum;
        }
    }
    finish(lane, segment == end);
}
