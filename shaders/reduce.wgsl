// Adds the workgroups' partial sums to the totals, in a fixed order.
// Grid: `width` columns × 1 × model. A workgroup is `width` columns wide and 256 / `width` rows deep.

struct Step {
    grid: Grid,
    // The partials are a matrix per model. These pick some of its columns.
    rows: u32,
    row_len: u32,
    first_column: u32,
    columns: u32,
    first_total: u32,
    totals_per_model: u32,
    // A power of two.
    width: u32,
}

@group(0) @binding(0) var<uniform> step: Step;
@group(0) @binding(5) var<storage, read_write> partials: array<f32>;

var<workgroup> layers: array<f32, 256>;

fn partial(start: u32, row: u32) -> f32 {
    return select(0.0, partials[start + min(row, step.rows - 1u) * step.row_len], row < step.rows);
}

@compute @workgroup_size(256)
fn main(lane: Lane) {
    let at = place(lane);
    let column = at.x * step.width + lane.index % step.width;
    let start = at.z * step.rows * step.row_len + step.first_column + min(column, step.columns - 1u);
    let depth = 256u / step.width;
    // Four loads a turn wait for memory together.
    var sums = vec4(0.0);
    for (var row = lane.index / step.width; row < step.rows; row += 4u * depth) {
        sums += vec4(
            partial(start, row),
            partial(start, row + depth),
            partial(start, row + 2u * depth),
            partial(start, row + 3u * depth),
        );
    }
    layers[lane.index] = (sums.x + sums.y) + (sums.z + sums.w);
    var half = 128u;
    for (; half >= step.width; half /= 2u) {
        workgroupBarrier();
        if lane.index < half {
            layers[lane.index] += layers[lane.index + half];
        }
    }
    if lane.index < step.width && column < step.columns {
        add_to_total(step.first_total + at.z * step.totals_per_model + column, layers[lane.index]);
    }
    finish(lane, half < step.width);
}
