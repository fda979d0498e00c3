// Adds each row's run of segments to where that list's product belongs.
// Grid: 64 / `team` (run, quad) pairs. Where runs are long, a team of invocations shares each.

// The pass's scalars come first among the totals.
const FIRST_GRADIENT = 4u;

var<workgroup> parts: array<vec4<f32>, 64>;

@compute @workgroup_size(64)
fn main(lane: Lane) {
    let pairs = 64u / step.team;
    let pair = place(lane).x * pairs + lane.index % pairs;
    let quad = pair % step.quads;
    // A run is (first segment, row); the next run's start is its end.
    let header = step.runs + 2u * min(pair / step.quads, step.count - 1u);
    let end = piece[header + 2u];
    var sum = vec4(0.0);
    for (var segment = piece[header] + lane.index / pairs; segment < end; segment += step.team) {
        sum += partials[segment * step.quads + quad];
    }
    parts[lane.index] = sum;
    workgroupBarrier();
    // Two turns at the least, so that even a team of one shows a loop that was cut short.
    var other = lane.index + pairs;
    for (; other <= 128u; other += pairs) {
        if lane.index < pairs && other < 64u {
            sum += parts[other];
        }
    }

    let out = piece[header + 1u] * step.quads + quad;
    if lane.index < pairs && pair < step.count * step.quads {
        if step.list == BY_FEATURE {
            add_to_total(FIRST_GRADIENT + 4u * out, sum.x);
            add_to_total(FIRST_GRADIENT + 4u * out + 1u, sum.y);
            add_to_total(FIRST_GRADIENT + 4u * out + 2u, sum.z);
            add_to_total(FIRST_GRADIENT + 4u * out + 3u, sum.w);
        } else {
            scratch[select(0u, step.by_item, step.list == INCIDENCE) + out] += sum;
        }
    }
    finish(lane, other > 128u);
}
