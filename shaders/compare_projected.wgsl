// A pass over projected items. It sums the scalars, and adds each comparison's gradients to its items.
// The vectors are c − d and a − b.

const VECTORS = 2u;
const BLOCK_COLUMNS = 1u;

fn point(at: u32) -> vec4<f32> {
    return scratch[at];
}

fn vectors_of(near: vec4<f32>, far: vec4<f32>) -> mat2x4<f32> {
    return mat2x4(far, near);
}

fn settle(row: u32, comparison: u32) {
    var distances = vec2(0.0);
    for (var quad = 0u; quad < QUADS; quad++) {
        let differences = vectors(row, quad);
        let far = differences[0];
        let near = differences[1];
        if APART {
            distances += vec2(dot(near, near), dot(far, far));
        } else {
            distances.y += dot(far - near, far + near);
        }
    }
    judge(row, comparison, distances);
}

fn block_sum(block: u32, first: u32, stride: u32, count: u32) -> mat4x4<f32> {
    return scalar_sum(block, first, stride, count);
}

fn block_place(block: u32) -> vec3<u32> {
    return vec3(block, 0u, 1u);
}

fn add_gradient(at: u32, value: f32) {
    let high = round(value / WORD);
    let low = i32(value - high * WORD);
    let before = atomicAdd(&gradients[2u * at], bitcast<u32>(low));
    let carried = i32(high) - i32(low < 0) + i32(before + bitcast<u32>(low) < before);
    if carried != 0 {
        atomicAdd(&gradients[2u * at + 1u], bitcast<u32>(carried));
    }
}

// An invocation takes one float, so that neighbours add to neighbouring words.
fn spread(lane: u32, count: u32) {
    let width = 4u * QUADS;
    for (var task = lane; task < count * width; task += LANES) {
        let row = task / width;
        let column = task % width;
        let factors = staged(row, FACTORS).xy;
        if factors.y > 0.0 {
            let at = items_of(first_comparison + row) * width + column;
            let differences = vectors(row, column / 4u);
            let near = 2.0 * factors.x * differences[1][column % 4u] * step.scale;
            let far = 2.0 * factors.y * differences[0][column % 4u] * step.scale;
            add_gradient(at.y, -near);
            add_gradient(at.w, far);
            if step.quadruplets == 1u {
                add_gradient(at.x, near);
                add_gradient(at.z, -far);
            } else {
                add_gradient(at.x, near - far);
            }
        }
    }
}
