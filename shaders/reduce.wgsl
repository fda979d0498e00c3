// Adds the workgroups' partial sums to the totals, in a fixed order.
// Grid: 16 columns × 1 × model. A workgroup is 16 columns wide and 16 rows deep.

struct Step {
    grid: Grid,
    // The partials are a matrix per model. These pick some of its columns.
    rows: u32,
    row_len: u32,
    first_column: u32,
    columns: u32,
    first_total: u32,
    totals_per_model: u32,
}

@group(0) @binding(0) var<uniform> step: Step;
@group(0) @binding(5) var<storage, read_write> partials: array<f32>;

var<workgroup> layers: array<f32, 256>;

fn four_layers(first: u32) -> f32 {
    return (layers[first] + layers[first + 16u]) + (layers[first + 32u] + layers[first + 48u]);
}

@compute @workgroup_size(256)
fn main(lane: Lane) {
    let at = place(lane);
    let column = at.x * 16u + lane.index % 16u;
    let start = at.z * step.rows * step.row_len + step.first_column + min(column, step.columns - 1u);
    var sum = 0.0;
    var row = lane.index / 16u;
    for (; row < step.rows; row += 16u) {
        sum += partials[start + row * step.row_len];
    }
    layers[lane.index] = sum;
    workgroupBarrier();
    if lane.index < 16u && column < step.columns {
        let total = (four_layers(lane.index) + four_layers(lane.index + 64u))
            + (four_layers(lane.index + 128u) + four_layers(lane.index + 192u));
        add_to_total(step.first_total + at.z * step.totals_per_model + column, total);
    }
    finish(lane, row >= step.rows);
}
