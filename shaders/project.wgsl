// Multiplies rows by the parameter table. Forward, that gives the logits −‖x − v‖² up to a constant
// of the row; backward, the reconstruction terms 2(VVᵀM − Vx).
// Grid: 16 prototypes × block × model. An invocation keeps 4 rows × 16 prototypes in registers, so
// five loads feed 64 multiply-adds. Strips of one block are neighbours, and share its cache lines.

// One column per row, one component per prototype.
var<private> sums0: mat4x4<f32>;
var<private> sums1: mat4x4<f32>;
var<private> sums2: mat4x4<f32>;
var<private> sums3: mat4x4<f32>;

fn add_scaled(first: u32, quads: u32, x: vec4<f32>) {
    sums0 += outer(constants[first], x);
    if quads > 1u { sums1 += outer(constants[first + 1u], x); }
    if quads > 2u { sums2 += outer(constants[first + 2u], x); }
    if quads > 3u { sums3 += outer(constants[first + 3u], x); }
}

fn looked_up(at: vec4<u32>) -> mat4x4<f32> {
    return mat4x4(constants[at.x], constants[at.y], constants[at.z], constants[at.w]);
}

fn store_planes(model: u32, plane: u32, quad: u32, sums: mat4x4<f32>) {
    let by_prototype = transpose(sums);
    scratch[slot(model, plane, quad)] = by_prototype[0];
    scratch[slot(model, plane + 1u, quad)] = by_prototype[1];
    scratch[slot(model, plane + 2u, quad)] = by_prototype[2];
    scratch[slot(model, plane + 3u, quad)] = by_prototype[3];
}

@compute @workgroup_size(64)
fn main(lane: Lane) {
    let at = place(lane);
    let quad = at.y * 64u + lane.index;
    let half_quads = step.half / 4u;
    let quads = half_quads - at.x * 4u;
    let strip = at.z * step.constants_per_model + at.x * 4u;
    let table = strip + step.table + step.backward * half_quads;

    var input = 0u;
    for (; input <= step.dense; input++) {
        add_scaled(table + input * 2u * half_quads, quads, input_quad(input, quad));
    }
    var column = 0u;
    for (; column < step.columns; column++) {
        let rows = table + category_quad(column, quad) * 2u * half_quads;
        sums0 += looked_up(rows);
        if quads > 1u { sums1 += looked_up(rows + 1u); }
        if quads > 2u { sums2 += looked_up(rows + 2u); }
        if quads > 3u { sums3 += looked_up(rows + 3u); }
    }
    let gram_rows = step.backward * step.prototypes;
    var k = 0u;
    for (; k < gram_rows; k++) {
        add_scaled(strip + step.gram + k * half_quads, quads, scratch[slot(at.z, MEMBERSHIPS + k, quad)]);
    }

    let plane = MEMBERSHIPS + step.backward * step.half + at.x * 16u;
    store_planes(at.z, plane, quad, sums0);
    if quads > 1u { store_planes(at.z, plane + 4u, quad, sums1); }
    if quads > 2u { store_planes(at.z, plane + 8u, quad, sums2); }
    if quads > 3u { store_planes(at.z, plane + 12u, quad, sums3); }
    finish(lane, input > step.dense && column == step.columns && k == gram_rows);
}
