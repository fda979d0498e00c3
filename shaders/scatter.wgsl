// Sums memberships and slopes by category. An invocation owns one quad of one column, and walks the
// rows. The kernel gives `add_to_bin(at, value)`, where `at` is a quad of the table.
fn scatter(lane: u32, quartets: u32) {
    let width = 2u * HALF;
    for (var task = lane; task < step.columns * width; task += LANES) {
        for (var quartet = 0u; quartet < quartets; quartet++) {
            let at = category_quad(task / width, quartet) * width + task % width;
            let values = staged_quartet(quartet, MEMBERSHIPS + task % width);
            let weights = weights_of(quartet);
            add_to_bin(at.x, values[0] * weights.x);
            add_to_bin(at.y, values[1] * weights.y);
            add_to_bin(at.z, values[2] * weights.z);
            add_to_bin(at.w, values[3] * weights.w);
        }
    }
}
