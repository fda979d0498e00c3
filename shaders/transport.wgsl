// What the kernels of a transport share; src/problem/transport.rs has the method. A dispatch takes
// many transports side by side, each in the place of a model.
//
// The scores are in scratch, in blocks of 4 rows × 4 clusters with a quad for each row. A transport's
// partial has its rows' best scores, their scales, its clusters' best scores and their log-prices.

struct Step {
    grid: Grid,
    // Where each transport has two quads among the constants.
    table: u32,
    // The most quads of rows and of clusters that any has.
    row_quads: u32,
    cluster_quads: u32,
    // The dense features, the categorical columns, and all the features.
    dense: u32,
    coded: u32,
    features: u32,
    // The panels that are side by side.
    panels_across: u32,
}

struct Transport {
    // Among the constants: the rows' lines, which end with their homes; the centres'; and the quotas.
    lines: u32,
    centres: u32,
    quotas: u32,
    first_total: u32,
    rows: u32,
    cluster_quads: u32,
    // From one line to the next.
    line_stride: u32,
    centre_stride: u32,
    number: u32,
}

var<private> own: Transport;

fn enter(number: u32) {
    let places = constants[step.table + 2u * number];
    let sizes = constants[step.table + 2u * number + 1u];
    own = Transport(places.x, places.y, places.z, places.w, sizes.x, sizes.y, sizes.z, sizes.w, number);
}

fn block_at(row_quad: u32, cluster_quad: u32) -> u32 {
    return 4u * ((own.number * step.row_quads + row_quad) * step.cluster_quads + cluster_quad);
}

fn row_best_at(row_quad: u32) -> u32 {
    return 2u * (own.number * (step.row_quads + step.cluster_quads) + row_quad);
}

fn row_scale_at(row_quad: u32) -> u32 {
    return row_best_at(row_quad) + 1u;
}

fn cluster_best_at(cluster_quad: u32) -> u32 {
    return row_best_at(step.row_quads + cluster_quad);
}

fn log_price_at(cluster_quad: u32) -> u32 {
    return cluster_best_at(cluster_quad) + 1u;
}
