// What all passes over rows share. A workgroup takes one span of one stratum, for one of a run of
// models with the same shape. The kernel keeps each row's quads, and gives `staged(row, quad)`,
// `stage(row, quad, value)` and `prototype_quads()`, which is HALF. The host sets where these start:
//   VALUES       one quad of the row's own values
//   MEMBERSHIPS  HALF quads of logits, which become memberships
// It also sets HALF and IS_EUCLIDEAN.

struct Step {
    grid: Grid,
    // Where the spans are among the constants, each as (first quartet, end, stratum, set of alphas).
    spans: u32,
    partial_quads: u32,
    // The dense features and the categorical columns.
    dense: u32,
    columns: u32,
    // See stage.wgsl, tiles.wgsl and scratch.wgsl.
    stage_rows: u32,
    tile_quads: u32,
    weight_plane: u32,
    scratch_stride: u32,
    row_shift: u32,
    model_rows: u32,
    // As in `Offsets`, but for `prototypes` and `mixed` in quads.
    first_constant: u32,
    constants_len: u32,
    prototypes: u32,
    table_len: u32,
    per_feature: u32,
    mixed: u32,
    mixing: u32,
    rebuilding: u32,
    strata: u32,
    product_stride: u32,
}

// The backward pass keeps more. *Mixed* follows the values: it is x̂ if the model rebuilds, and
// otherwise the memberships themselves.
const MIXED = 1u;
const SLOPES = MEMBERSHIPS + HALF;
const DISTANCES = SLOPES + HALF;

// Where this workgroup's constants start: its model's, its table, and its stratum's.
var<private> model: u32;
var<private> table: u32;
var<private> stratum: u32;

// Returns the workgroup's span.
fn begin_rows(at: vec3<u32>) -> vec4<u32> {
    let span = constants[step.spans + at.x];
    model = step.first_constant + at.y * step.constants_len;
    table = model + span.w * step.table_len;
    stratum = model + step.strata + span.z * (2u * HALF + 2u);
    return span;
}

// False for the prototypes that pad K to whole quads.
fn are_real(quad: u32) -> vec4<bool> {
    return floats_of(quad) < vec4(step.prototypes);
}

// Turns a row's logits into −sqrt(q + ε) under the Euclidean distance. Returns the largest.
fn finish_logits(row: u32, keep_distances: bool) -> f32 {
    var norm = 0.0;
    for (var input = 0u; input < select(0u, step.dense, IS_EUCLIDEAN); input++) {
        let x = plane_quad(input, row / 4u)[row % 4u];
        norm += x * x * constant(table + step.per_feature + input / 4u)[input % 4u];
    }
    var largest = vec4(-3e38);
    for (var quad = 0u; quad < prototype_quads(); quad++) {
        var logits = staged(row, MEMBERSHIPS + quad);
        if IS_EUCLIDEAN {
            logits = -sqrt(max(norm - logits, vec4(0.0)) + ROOT_EPSILON);
            stage(row, MEMBERSHIPS + quad, logits);
            if keep_distances {
                stage(row, DISTANCES + quad, -logits);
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
    return constant(stratum + 2u * HALF).xy;
}

// Replaces a row's logits by softmax weights that are not yet normalised.
fn softmax(row: u32, largest: f32) -> RowValues {
    var total = vec4(0.0);
    var outcomes = vec4(0.0);
    for (var quad = 0u; quad < prototype_quads(); quad++) {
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
