// Sums a span's memberships, smooth decisions and losses, or if COUNTS its hard codes and decisions.

const BLOCK_COLUMNS = 1u;

fn block_sum(block: u32, first: u32, stride: u32, rows: u32) -> mat4x4<f32> {
    var sum = vec4(0.0);
    for (var row = first; row < rows; row += stride) {
        sum += staged(row, block) * staged(row, VALUES).w;
    }
    return one_column(sum);
}

fn block_place(block: u32) -> vec3<u32> {
    return vec3(block, 0u, 1u);
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let span = begin_rows(place(workgroup));
    begin_span(place(workgroup).z);
    for (var first = span.x; first < span.y; first += step.stage_rows / 4u) {
        let quartets = min(step.stage_rows / 4u, span.y - first);
        first_quartet = first;
        project(lane, quartets, HALF);
        workgroupBarrier();
        if lane < 4u * quartets {
            if COUNTS {
                tally_hard(lane);
            } else {
                tally_soft(lane);
            }
        }
        workgroupBarrier();
        add_to_blocks(lane, 4u * quartets);
        workgroupBarrier();
    }
    end_span(lane);
}
