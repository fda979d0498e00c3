// Sums memberships and slopes by category over a span of rows.
// Grid: (window, strip of 32 planes) × span × model. A *window* is a run of at most WINDOW inputs
// in at most 8 columns. Each invocation owns one (column, plane) pair and walks the rows, so no two
// ever add to the same sum and no atomics are needed.

var<workgroup> bins: array<f32, WINDOW * 32u>;
// Eight quads to a plane and one of padding, so that neighbouring planes start in different banks.
var<workgroup> staged: array<vec4<f32>, 288>;

// An input before the window wraps around, and so fails the test too.
fn add_to_bin(bin: u32, bin_count: u32, plane: u32, value: f32) {
    if bin < bin_count {
        bins[bin * 32u + plane] += value;
    }
}

@compute @workgroup_size(256)
fn main(lane: Lane) {
    let at = place(lane);
    let planes = 2u * step.half;
    let strips = (planes + 31u) / 32u;
    let first_plane = at.x % strips * 32u;
    // First input, inputs, first column, columns.
    let window = fixed[step.columns + at.x / strips];
    let plane = lane.index % 32u;
    let walker = lane.index / 32u;

    for (var bin = walker; bin < window.y; bin += 8u) {
        bins[bin * 32u + plane] = 0.0;
    }
    let loaded_plane = min(first_plane + lane.index / 8u, planes - 1u);
    let end = min((at.y + 1u) * step.span_blocks, step.blocks) * 64u;
    var quad = at.y * step.span_blocks * 64u;
    for (; quad < end; quad += 8u) {
        staged[lane.index / 8u * 9u + lane.index % 8u] =
            scratch[slot(at.z, MEMBERSHIPS + loaded_plane, quad + lane.index % 8u)];
        workgroupBarrier();
        if walker < window.w {
            for (var i = 0u; i < 8u; i++) {
                let bin = category_quad(window.z + walker, quad + i) - window.x;
                let values = staged[plane * 9u + i];
                add_to_bin(bin.x, window.y, plane, values.x);
                add_to_bin(bin.y, window.y, plane, values.y);
                add_to_bin(bin.z, window.y, plane, values.z);
                add_to_bin(bin.w, window.y, plane, values.w);
            }
        }
        workgroupBarrier();
    }

    let first = (at.z * step.spans + at.y) * step.partial_len + window.x * planes + first_plane;
    var bin = walker;
    for (; bin < window.y; bin += 8u) {
        if first_plane + plane < planes {
            partials[first + bin * planes + plane] = bins[bin * 32u + plane];
        }
    }
    finish(lane, quad == end && bin >= window.y);
}
