// What the kernels on whole matrices in scratch are told: Gᵀ, its gradients, and the offset O of GGᵀ.

struct Step {
    grid: Grid,
    // The quads of a matrix, and of each of its rows.
    count: u32,
    quads: u32,
    // Where the operand and the result start.
    operand: u32,
    out: u32,
    // Where a table starts among the constants, and how many terms or parts there are.
    table: u32,
    terms: u32,
    scale: f32,
}
