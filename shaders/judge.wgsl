// The walk over a span of comparisons. Each item row is gathered once, by neighbouring invocations,
// and what follows reads the stage:
//   FACTORS  one quad of what the comparison's vectors count with
//   SCALARS  two quads of its terms of the pass's scalars
//   FIRST    VECTORS vectors, which are one or two
// If a vector is too long for the stage, IS_STAGED is false, and each use gathers it again. APART says
// that the two distances matter apart, and not only by their difference.
//
// The kernel gives VECTORS, `point(at)`, `vectors_of(near, far)`, `settle(row, comparison)` and
// `spread(lane, count)`. Its first two blocks are the scalars.

const FACTORS = 0u;
const SCALARS = 1u;
const FIRST = 3u;

// The values of `step.loss`; the third is the logistic.
const HINGE = 0u;
const STUDENT = 1u;

fn first_word(comparison: u32) -> u32 {
    return comparison * (3u + step.quadruplets + step.weighted);
}

// A comparison's a, b, c and d.
fn items_of(comparison: u32) -> vec4<u32> {
    let at = first_word(comparison);
    return vec4(piece[at], piece[at + 1u], piece[at + 3u * step.quadruplets], piece[at + 2u]);
}

fn weight_of(comparison: u32) -> f32 {
    if step.weighted == 0u {
        return 1.0;
    }
    return bitcast<f32>(piece[first_word(comparison) + 3u + step.quadruplets]);
}

// The comparison that is first in the stage.
var<private> first_comparison: u32;

fn gathered(row: u32, quad: u32) -> mat2x4<f32> {
    let at = items_of(first_comparison + row) * QUADS + quad;
    let a = point(at.x);
    var c = a;
    if step.quadruplets == 1u {
        c = point(at.z);
    }
    return vectors_of(a - point(at.y), c - point(at.w));
}

fn gather(lane: u32, count: u32) {
    for (var task = lane; task < count * QUADS; task += LANES) {
        let found = gathered(task / QUADS, task % QUADS);
        stage(task / QUADS, FIRST + task % QUADS, found[0]);
        if VECTORS == 2u {
            stage(task / QUADS, FIRST + QUADS + task % QUADS, found[1]);
        }
    }
}

// One quad of a comparison's vectors.
fn vectors(row: u32, quad: u32) -> mat2x4<f32> {
    if !IS_STAGED {
        return gathered(row, quad);
    }
    return mat2x4(staged(row, FIRST + quad), staged(row, FIRST + (VECTORS - 1u) * QUADS + quad));
}

// ln(1 + x) for x ≥ 0. A GPU's log has an absolute error near 1, so a small x takes the series.
fn ln_1p(x: f32) -> f32 {
    let s = x / (2.0 + x);
    let series = 2.0 * s * (1.0 + s * s * (1.0 / 3.0 + s * s * (0.2 + s * s / 7.0)));
    return select(log(1.0 + x), series, x < 0.4);
}

// From the near and the far distance to the comparison's dual, its scalars, and as its factors the
// weighted gradients by the near and, negated, by the far distance.
fn judge(row: u32, comparison: u32, distances: vec2<f32>) {
    let items = items_of(comparison);
    let is_cut = (items.xz == items.yw) & vec2(step.cutoff >= 0.0);
    var sides = select(distances, vec2(step.cutoff), is_cut);
    var slopes = vec2(1.0);
    if step.loss == STUDENT {
        let power = (step.parameter + 1.0) / 2.0;
        slopes = power / (sides + step.parameter);
        sides = power * vec2(ln_1p(sides.x / step.parameter), ln_1p(sides.y / step.parameter));
    }
    let u = sides.x - sides.y + step.margin;
    let before = duals[step.base + comparison];
    var loss = max(u, 0.0);
    var dual = clamp(before + step.parameter * u, 0.0, 1.0);
    if step.loss != HINGE {
        let tail = exp(-abs(u));
        loss += ln_1p(tail);
        dual = select(tail, 1.0, u > 0.0) / (1.0 + tail);
    }
    duals[step.latest + comparison] = dual;
    let weight = weight_of(comparison);
    let factors = weight * dual * slopes;
    stage(row, FACTORS, vec4(factors, 0.0, 0.0));
    // `max` hides a NaN in u, but the product with the dual does not.
    stage(row, SCALARS, weight * vec4(loss, dual, dual * u, (dual - before) * (dual - before)));
    stage(row, SCALARS + 1u, vec4(dot(factors * vec2<f32>(is_cut), vec2(1.0, -1.0)), 0.0, 0.0, 0.0));
}

fn scalar_sum(block: u32, first: u32, stride: u32, count: u32) -> mat4x4<f32> {
    var sum = vec4(0.0);
    for (var row = first; row < count; row += stride) {
        sum += staged(row, SCALARS + block);
    }
    return one_column(sum);
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let span = place(workgroup).x;
    let end = min((span + 1u) * step.span, step.count);
    begin_span(span);
    for (var first = span * step.span; first < end; first += step.stage_rows) {
        let count = min(step.stage_rows, end - first);
        first_comparison = first;
        if IS_STAGED {
            gather(lane, count);
            workgroupBarrier();
        }
        if lane < count {
            settle(lane, first + lane);
        }
        workgroupBarrier();
        add_to_blocks(lane, count);
        spread(lane, count);
        workgroupBarrier();
    }
    end_span(lane);
}
