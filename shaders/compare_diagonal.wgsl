// A pass under feature weights, which are the constants. After the scalars comes the negated gradient.
// The stage holds z = (c − d)² − (a − b)², or if the distances matter apart, (c − d)² and (a − b)².

fn point(at: u32) -> vec4<f32> {
    return fixed[at];
}

fn keep(row: u32, quad: u32, near: vec4<f32>, far: vec4<f32>) {
    if step.apart == 1u {
        stage(row, FIRST + quad, far * far);
        stage(row, FIRST + step.quads + quad, near * near);
    } else {
        stage(row, FIRST + quad, (far - near) * (far + near));
    }
}

fn settle(row: u32, comparison: u32) {
    var near = vec4(0.0);
    var far = vec4(0.0);
    for (var quad = 0u; quad < step.quads; quad++) {
        far += staged(row, FIRST + quad) * constant(quad);
        if step.apart == 1u {
            near += staged(row, FIRST + step.quads + quad) * constant(quad);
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
        sum += factors.y * staged(row, FIRST + block - 2u);
        if step.apart == 1u {
            sum -= factors.x * staged(row, FIRST + step.quads + block - 2u);
        }
    }
    return one_column(sum);
}

fn block_place(block: u32) -> vec3<u32> {
    return vec3(block, 0u, 1u);
}

fn spread(lane: u32, first: u32, count: u32) {}
