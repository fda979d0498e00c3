// Sums the products of two ranges of planes over a span of rows.
// Grid: tile of 32 × 32 products × span × model. The workgroup stages 32 rows of its 64 planes at a
// time, and each invocation keeps 4 × 4 products in registers.

const FROM_INPUTS = 0u;
const FROM_SQUARED_INPUTS = 1u;

// Eight quads to a plane and one of padding, so that neighbouring planes start in different banks.
var<workgroup> lefts: array<vec4<f32>, 288>;
var<workgroup> rights: array<vec4<f32>, 288>;

fn left_quad(model: u32, plane: u32, quad: u32) -> vec4<f32> {
    if step.left_source == FROM_INPUTS {
        return input_quad(plane, quad);
    }
    if step.left_source == FROM_SQUARED_INPUTS {
        let x = input_quad(plane, quad);
        return x * x;
    }
    return scratch[slot(model, plane, quad)];
}

fn store_row(first: u32, left: u32, right: u32, sums: vec4<f32>) {
    if left < step.left_count {
        let at = first + left * step.out_stride + right;
        if right < step.right_count { partials[at] = sums.x; }
        if right + 8u < step.right_count { partials[at + 8u] = sums.y; }
        if right + 16u < step.right_count { partials[at + 16u] = sums.z; }
        if right + 24u < step.right_count { partials[at + 24u] = sums.w; }
    }
}

@compute @workgroup_size(64)
fn main(lane: Lane) {
    let at = place(lane);
    let tiles_across = (step.right_count + 31u) / 32u;
    let first_left = at.x / tiles_across * 32u;
    let first_right = at.x % tiles_across * 32u;
    // An invocation owns every eighth plane on each side.
    let major = lane.index / 8u;
    let minor = lane.index % 8u;

    var sums = mat4x4<f32>();
    let end = min((at.y + 1u) * step.span_blocks, step.blocks) * 64u;
    var quad = at.y * step.span_blocks * 64u;
    for (; quad < end; quad += 8u) {
        for (var plane = major; plane < 32u; plane += 8u) {
            var left = vec4(0.0);
            var right = vec4(0.0);
            if first_left + plane < step.left_count {
                left = left_quad(at.z, first_left + plane, quad + minor);
            }
            if first_right + plane < step.right_count {
                right = scratch[slot(at.z, step.right_first + first_right + plane, quad + minor)];
            }
            lefts[plane * 9u + minor] = left;
            rights[plane * 9u + minor] = right;
        }
        workgroupBarrier();
        var staged = mat4x4<f32>();
        for (var i = 0u; i < 8u; i++) {
            let l = major * 9u + i;
            let r = minor * 9u + i;
            staged += transpose(mat4x4(rights[r], rights[r + 72u], rights[r + 144u], rights[r + 216u]))
                * mat4x4(lefts[l], lefts[l + 72u], lefts[l + 144u], lefts[l + 216u]);
        }
        sums += staged;
        workgroupBarrier();
    }

    let first = (at.z * step.spans + at.y) * step.partial_len + step.out_first;
    store_row(first, first_left + major, first_right + minor, sums[0]);
    store_row(first, first_left + major + 8u, first_right + minor, sums[1]);
    store_row(first, first_left + major + 16u, first_right + minor, sums[2]);
    store_row(first, first_left + major + 24u, first_right + minor, sums[3]);
    finish(lane, quad == end);
}
