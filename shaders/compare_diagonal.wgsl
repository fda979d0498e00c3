// A pass under feature weights, which are the constants. After the scalars comes the negated gradient.
// The vectors are z = (c − d)² − (a − b)², or if the distances matter apart, (c − d)² and (a − b)².

const VECTORS = select(1u, 2u, APART);
const BLOCK_COLUMNS = 1u;

fn point(at: u32) -> vec4<f32> {
    return fixed[at];
}

fn vectors_of(near: vec4<f32>, far: vec4<f32>) -> mat2x4<f32> {
    return mat2x4(select((far - near) * (far + near), far * far, APART), near * near);
}

fn settle(row: u32, comparison: u32) {
    var near = vec4(0.0);
    var far = vec4(0.0);
    for (var quad = 0u; quad < QUADS; quad++) {
        let squares = vectors(row, quad);
        far += squares[0] * constant(quad);
        if APART {
            near += squares[1] * constant(quad);
        }
    }
    judge(row, comparison, vec4(1.0) * mat2x4(near, far));
}

fn block_sum(block: u32, first: u32, stride: u32, count: u32) -> mat4x4<f32> {
    if block < 2u {
        return scalar_sum(block, first, stride, count);
    }
    var sum = vec4(0.0);
    for (var row = first; row < count; row += stride) {
        let factors = staged(row, FACTORS);
        let squares = vectors(row, block - 2u);
        sum += factors.y * squares[0];
        if APART {
            sum -= factors.x * squares[1];
        }
    }
    return one_column(sum);
}

fn block_place(block: u32) -> vec3<u32> {
    return vec3(block, 0u, 1u);
}

fn spread(lane: u32, count: u32) {}
