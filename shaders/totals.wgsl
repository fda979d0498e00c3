// Sums by stratum, for a kernel that gives `tally(row)`. That leaves the row's unscaled memberships
// in the stage, and as its values the two scalars to sum, 0, and the memberships' scale.

fn block_sum(block: u32, first: u32, stride: u32, rows: u32) -> mat4x4<f32> {
    var sum = vec4(0.0);
    for (var row = first; row < rows; row += stride) {
        let values = staged(row, VALUES);
        if block < step.half {
            sum += staged(row, MEMBERSHIPS + block) * values.w;
        } else {
            sum += values;
        }
    }
    return one_column(sum);
}

fn block_place(block: u32) -> vec3<u32> {
    return vec3(block, 0u, 1u);
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let span = begin_rows(workgroup, lane, false);
    for (var first = span.x; first < span.y; first += step.stage_rows / 4u) {
        let quartets = min(step.stage_rows / 4u, span.y - first);
        first_quartet = first;
        project(lane, quartets, step.half);
        end_phase();
        if lane < 4u * quartets {
            tally(lane);
        }
        end_phase();
        add_to_blocks(lane, 4u * quartets);
        end_phase();
    }
    end_span(lane);
}
