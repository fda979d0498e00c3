// What lies between the products of a wide pass, on rows that are in scratch. The host sets PHASE.

const TALLY_SOFT = 0u;
const TALLY_HARD = 1u;
const TO_MEMBERSHIPS = 2u;
const TO_SLOPES = 3u;
// It adds to the partial, which `clear` has zeroed.
const SCATTER = 4u;

var<private> partial_start: u32;

// Written out in full, the loops over hundreds of prototypes would spill their registers.
fn prototype_quads() -> u32 {
    return HALF + step.grid.zero;
}

fn staged(row: u32, quad: u32) -> vec4<f32> {
    return scratch[scratch_at(row, quad)];
}

fn stage(row: u32, quad: u32, value: vec4<f32>) {
    scratch[scratch_at(row, quad)] = value;
}

fn add_to_bin(at: u32, value: vec4<f32>) {
    partials[partial_start + at] += value;
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let at = place(workgroup);
    let span = begin_rows(at);
    enter_span(span, at.y);
    partial_start = at.z * step.partial_quads;
    if PHASE == SCATTER {
        scatter(lane, span.y - span.x);
    } else {
        for (var row = lane; row < 4u * (span.y - span.x); row += LANES) {
            if PHASE == TALLY_SOFT {
                tally_soft(row);
            } else if PHASE == TALLY_HARD {
                tally_hard(row);
            } else if PHASE == TO_MEMBERSHIPS {
                memberships(row);
            } else if PHASE == TO_SLOPES {
                slopes(row);
            }
        }
    }
    finish(lane);
}
