// Multiplies a panel of queries by a panel of candidates, and fills the buckets.

const NO_ROW = 0xffffffffu;

// Where a strip of four candidates is.
fn candidate_strip(quad: u32, strip: u32) -> u32 {
    return 4u * (quad / 4u * (step.coded + 3u) + strip) + quad % 4u;
}

fn candidates(at: u32) -> vec4<f32> {
    return bitcast<vec4<f32>>(piece[at]);
}

fn fetch_left(quad: u32, depth: u32) -> mat4x4<f32> {
    return constant_columns(query_strip(quad, 0u) + floats_of(depth));
}

fn fetch_right(quad: u32, depth: u32) -> mat4x4<f32> {
    let at = candidate_strip(quad, 4u * depth);
    return mat4x4(candidates(at), candidates(at + 4u), candidates(at + 8u), candidates(at + 12u));
}

fn arrange_left(block: mat4x4<f32>) -> mat4x4<f32> {
    return block;
}

fn arrange_right(block: mat4x4<f32>) -> mat4x4<f32> {
    return block;
}

fn matches(codes: vec4<f32>, own: vec4<f32>) -> mat4x4<f32> {
    return mat4x4(
        vec4<f32>(codes == vec4(own.x)),
        vec4<f32>(codes == vec4(own.y)),
        vec4<f32>(codes == vec4(own.z)),
        vec4<f32>(codes == vec4(own.w)),
    );
}

// `at` is the four candidates' half squares.
fn offer(query: u32, at: u32, products: vec4<f32>) {
    let own = partials[query];
    let bounds = products + candidates(at) + own.w;
    let is_same = candidates(at + 4u) == vec4(own.z);
    let is_within = bounds < select(own.yyyy, own.xxxx, is_same);
    if query < step.queries && any(is_within) {
        let rows = piece[at + 8u];
        for (var c = 0u; c < 4u; c++) {
            if is_within[c] && rows[c] != NO_ROW {
                let slot = atomicAdd(&filled[query], 1u);
                if slot < step.bucket {
                    scratch[query * step.bucket + slot] = vec4(bounds[c], row_parts(rows[c]), f32(is_same[c]));
                }
            }
        }
    }
}

fn keep(query_quad: u32, quad: u32, product: mat4x4<f32>) {
    if 4u * query_quad < step.queries && quad < step.end {
        var total = product;
        for (var strip = step.dense; strip < step.coded; strip++) {
            total -= matches(candidates(candidate_strip(quad, strip)), constant(query_strip(query_quad, strip)));
        }
        let queries = floats_of(query_quad);
        let at = candidate_strip(quad, step.coded);
        offer(queries.x, at, total[0]);
        offer(queries.y, at, total[1]);
        offer(queries.z, at, total[2]);
        offer(queries.w, at, total[3]);
    }
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let at = place(workgroup);
    let corner = vec2(at.x * LEFT_QUADS, step.first + at.y * RIGHT_QUADS);
    multiply_panel(lane, corner, step.dense);
    keep_panel(lane, corner);
    finish(lane);
}
