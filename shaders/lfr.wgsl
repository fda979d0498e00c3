// The phases that all passes over rows share. A workgroup takes one span of one stratum, for one of
// a run of models with the same shape. Rows go in fours, as *quartets*. A row's stage is:
//   VALUES       one quad of the row's own values
//   MEMBERSHIPS  `half` quads of logits, which become memberships
//   and backward, `half` of slopes, `half` of distances if Euclidean, and x̂ if it rebuilds

struct Step {
    grid: Grid,
    // See stage.wgsl.
    stage_first: u32,
    stage_rows: u32,
    stage_stride: u32,
    blocks: u32,
    partial_quads: u32,
    // Where the spans are among the constants, each as (first quartet, end, stratum, set of alphas).
    spans: u32,
    tile_quads: u32,
    dense: u32,
    weight_plane: u32,
    columns: u32,
    wide_codes: u32,
    euclidean: u32,
    // Where the categories' sums are in the workspace, or IN_PARTIAL.
    bins: u32,
    // As in `Offsets`, but for `prototypes` and `mixed` in quads.
    first_constant: u32,
    constants_len: u32,
    prototypes: u32,
    half: u32,
    table_len: u32,
    per_feature: u32,
    rebuilds: u32,
    mixed: u32,
    mixing: u32,
    rebuilding: u32,
    strata: u32,
    product_stride: u32,
}

// Tiles of 64 rows: the dense planes, the bias's, any weights, then each column's codes.
@group(0) @binding(1) var<storage, read> piece: array<vec4<u32>>;
// Each categorical column's first input.
@group(0) @binding(3) var<storage, read> fixed: array<u32>;

const VALUES = 0u;
const MEMBERSHIPS = 1u;

// Where this workgroup's constants start: its model's, its table, and its stratum's.
var<private> model: u32;
var<private> table: u32;
var<private> stratum: u32;
// The piece's quartet that is first in the stage.
var<private> first_quartet: u32;

// Returns the span's quartets.
fn begin_rows(workgroup: vec3<u32>, lane: u32, clear: bool) -> vec2<u32> {
    let at = place(workgroup);
    let span = constants[step.spans + at.x];
    model = step.first_constant + at.y * step.constants_len;
    table = model + span.w * step.table_len;
    stratum = model + step.strata + span.z * (2u * step.half + 2u);
    begin_span(at.z, lane, clear);
    return span.xy;
}

// A staged quartet's values in one plane.
fn plane_quad(plane: u32, quartet: u32) -> vec4<f32> {
    let at = first_quartet + quartet;
    return bitcast<vec4<f32>>(piece[at / 16u * step.tile_quads + plane * 16u + at % 16u]);
}

// 0 for padding.
fn weight_of(row: u32) -> f32 {
    return plane_quad(step.weight_plane, row / 4u)[row % 4u];
}

// The inputs that a staged quartet's categories select in one column.
fn category_quad(column: u32, quartet: u32) -> vec4<u32> {
    let at = first_quartet + quartet;
    let codes = at / 16u * step.tile_quads + (step.weight_plane + 1u) * 16u;
    if step.wide_codes == 0u {
        let word = piece[codes + column * 4u + at % 16u / 4u][at % 4u];
        return ((vec4(word) >> vec4(0u, 8u, 16u, 24u)) & vec4(0xffu)) + fixed[column];
    }
    let words = piece[codes + column * 8u + at % 16u / 2u];
    let pair = select(words.xy, words.zw, at % 2u == 1u);
    return ((pair.xxyy >> vec4(0u, 16u, 0u, 16u)) & vec4(0xffffu)) + fixed[column];
}

fn constant_columns(at: vec4<u32>) -> mat4x4<f32> {
    return mat4x4(constant(at.x), constant(at.y), constant(at.z), constant(at.w));
}

// One quad of a quartet's stage, with a column per row.
fn staged_quartet(quartet: u32, quad: u32) -> mat4x4<f32> {
    let row = 4u * quartet;
    return mat4x4(staged(row, quad), staged(row + 1u, quad), staged(row + 2u, quad), staged(row + 3u, quad));
}

fn stage_quartet(quartet: u32, quad: u32, values: mat4x4<f32>) {
    let row = 4u * quartet;
    stage(row, quad, values[0]);
    stage(row + 1u, quad, values[1]);
    stage(row + 2u, quad, values[2]);
    stage(row + 3u, quad, values[3]);
}

// Multiplies the rows by the first `width` quads of the table: the logits and then −2x·v. An
// invocation keeps 4 rows × 4 prototypes in registers, and its neighbours read the same table row.
fn project(lane: u32, quartets: u32, width: u32) {
    let stride = 2u * step.half;
    for (var task = lane; task < quartets * width; task += LANES) {
        let quartet = task / width;
        let first = table + task % width;
        var sums = mat4x4<f32>();
        for (var input = 0u; input <= step.dense; input++) {
            sums += outer(constant(first + input * stride), plane_quad(input, quartet));
        }
        for (var column = 0u; column < step.columns; column++) {
            sums += constant_columns(first + category_quad(column, quartet) * stride);
        }
        stage_quartet(quartet, MEMBERSHIPS + task % width, sums);
    }
}

// False for the prototypes that pad K to whole quads.
fn are_real(quad: u32) -> vec4<bool> {
    return 4u * quad + vec4(0u, 1u, 2u, 3u) < vec4(step.prototypes);
}

// Turns a row's logits into −sqrt(q + ε) under the Euclidean distance. Returns the largest.
fn finish_logits(row: u32, keep_distances: bool) -> f32 {
    var norm = 0.0;
    for (var input = 0u; input < step.euclidean * step.dense; input++) {
        let x = plane_quad(input, row / 4u)[row % 4u];
        norm += x * x * constant(table + step.per_feature + input / 4u)[input % 4u];
    }
    var largest = vec4(-3e38);
    for (var quad = 0u; quad < step.half; quad++) {
        var logits = staged(row, MEMBERSHIPS + quad);
        if step.euclidean == 1u {
            logits = -sqrt(max(norm - logits, vec4(0.0)) + ROOT_EPSILON);
            stage(row, MEMBERSHIPS + quad, logits);
            if keep_distances {
                stage(row, MEMBERSHIPS + 2u * step.half + quad, -logits);
            }
        }
        largest = select(largest, max(largest, logits), are_real(quad));
    }
    return max(max(largest.x, largest.y), max(largest.z, largest.w));
}

struct RowValues {
    // Turns the staged softmax weights into memberships.
    scale: f32,
    // The model's probability of the stratum's class.
    outcome: f32,
    // The score less the threshold.
    excess: f32,
    decision: f32,
}

// The stratum's (sign, level), as in `Scalars`.
fn sign_and_level() -> vec2<f32> {
    return constant(stratum + 2u * step.half).xy;
}

// Replaces a row's logits by softmax weights that are not yet normalised.
fn softmax(row: u32, largest: f32) -> RowValues {
    var total = vec4(0.0);
    var outcomes = vec4(0.0);
    for (var quad = 0u; quad < step.half; quad++) {
        let exponents = min(staged(row, MEMBERSHIPS + quad) - largest, vec4(0.0));
        let unscaled = select(vec4(0.0), exp(exponents), are_real(quad));
        stage(row, MEMBERSHIPS + quad, unscaled);
        total += unscaled;
        outcomes += unscaled * constant(stratum + quad);
    }
    let scale = 1.0 / dot(total, vec4(1.0));
    let outcome = dot(outcomes, vec4(scale));
    let excess = (outcome - sign_and_level().y) * sign_and_level().x;
    return RowValues(scale, outcome, excess, 1.0 / (1.0 + exp(-excess / DECISION_WIDTH)));
}
