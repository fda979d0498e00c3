// Scales each row of a matrix in scratch to unit length, and keeps the factor. If IS_BACKWARD, it turns
// the gradient by those unit rows into the gradient by the rows as they were. A workgroup takes one row.

struct Step {
    grid: Grid,
    // Where the unit rows start, and a quad for each one's factor.
    units: u32,
    scales: u32,
    quads: u32,
    // Where the gradient starts. It is the sum of so many matrices, and replaces the first.
    gradient: u32,
    parts: u32,
}

fn forward(row: u32, lane: u32) {
    let first = step.units + row * step.quads;
    var squares = vec4(0.0);
    for (var turn = 0u; turn < step.quads; turn += LANES) {
        let quad = turn + lane;
        if quad < step.quads {
            squares += scratch[first + quad] * scratch[first + quad];
        }
    }
    let total = sum_of_lanes(lane, squares);
    let scale = select(0.0, 1.0 / sqrt(total), total > 0.0);
    for (var turn = 0u; turn < step.quads; turn += LANES) {
        let quad = turn + lane;
        if quad < step.quads {
            scratch[first + quad] *= scale;
        }
    }
    if lane == 0u {
        scratch[step.scales + row] = vec4(scale);
    }
}

fn backward(row: u32, lane: u32) {
    let unit = step.units + row * step.quads;
    let first = step.gradient + row * step.quads;
    var products = vec4(0.0);
    for (var turn = 0u; turn < step.quads; turn += LANES) {
        let quad = turn + lane;
        if quad < step.quads {
            var sum = vec4(0.0);
            for (var part = 0u; part < step.parts; part++) {
                sum += scratch[first + part * step.grid.across * step.quads + quad];
            }
            scratch[first + quad] = sum;
            products += sum * scratch[unit + quad];
        }
    }
    let along = sum_of_lanes(lane, products);
    for (var turn = 0u; turn < step.quads; turn += LANES) {
        let quad = turn + lane;
        if quad < step.quads {
            scratch[first + quad] = (scratch[first + quad] - along * scratch[unit + quad]) * scratch[step.scales + row];
        }
    }
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    if IS_BACKWARD {
        backward(place(workgroup).x, lane);
    } else {
        forward(place(workgroup).x, lane);
    }
    finish(lane);
}
