// What the kernels that grow trees share. The arithmetic is that of src/trees/rounding.rs, to the bit.
//
// Forests grow in lock-step. For each split, `histogram` sums the rows of one leaf, `search` finds each
// column's best split in that leaf and its sibling, and `pick` makes the best split of any leaf. Then
// `advance` adds the tree to the log-odds. Offsets count words.
//
// Binding 7 is `state`, which starts each pass at zero. It has a *record* for each tree of each forest,
// which the host reads, and then each forest's *workspace*.

struct Step {
    grid: Grid,
    // The tree's number in its forest.
    tree: u32,
    // The splits that a tree has so far, unless it has stopped growing.
    made: u32,
    // The first forest's record of this tree and of the next, and the size of one.
    record: u32,
    next_record: u32,
    record_words: u32,
    workspace: u32,
    workspace_words: u32,
    // The columns, the ordered ones among them, and the cells of a histogram.
    columns: u32,
    ordered: u32,
    cells: u32,
    // In `constants`, for each column: its first cell, its bins and its commonest bin.
    column_table: u32,
    // For each block of columns that a workgroup sums: its first column and cell, and their ends.
    block_table: u32,
    blocks: u32,
    // The piece's first row, its rows in fours, and how many fours an invocation takes.
    first_row: u32,
    fours: u32,
    turns: u32,
}

// The piece has each column's bins, four to a word, and then each forest's signed weights.
@group(0) @binding(1) var<storage, read> piece: array<u32>;
// The table's derivatives, and then its losses.
@group(0) @binding(3) var<storage, read> loss_table: array<u32>;
// Each forest's log-odds for the piece's rows.
@group(0) @binding(8) var<storage, read_write> margins: array<vec4<f32>>;

// A record's head: the splits, the scale's change since the pass began, the sum of the slopes' sizes, the
// checked rows' loss in two halves, the leaf to be summed next, and the length of its path.
const MADE = 0u;
const RESCALED = 1u;
const SIZE = 2u;
const LOSS = 3u;
const OPEN = 5u;
const DEPTH = 6u;
// Then for each leaf: its sums and value, and the split that made it.
const SLOPE = 0u;
const CURVATURE = 1u;
const VALUE = 2u;
const PARENT = 3u;
const COLUMN = 4u;
const LOW = 5u;
const HIGH = 6u;
const GAIN = 7u;

struct Forest {
    // Its place in the piece and in `margins`.
    place: u32,
    columns: u32,
    leaves: u32,
    rate: f32,
    // Its scale when the pass began.
    power: i32,
    loss_units: f32,
    trained: u32,
    record: u32,
    workspace: u32,
}

fn forest_at(slot: u32) -> Forest {
    let a = constants[2u * slot];
    let b = constants[2u * slot + 1u];
    return Forest(
        a.x, a.y, a.z, bitcast<f32>(a.w), bitcast<i32>(b.x), bitcast<f32>(b.y), b.z,
        step.record + slot * step.record_words, step.workspace + slot * step.workspace_words,
    );
}

fn leaf_at(forest: Forest, leaf: u32) -> u32 {
    return forest.record + 8u + 8u * leaf;
}

// A workspace has the open leaf's path, as a column and a range of bins for each split on it.
fn path_at(forest: Forest, depth: u32) -> u32 {
    return forest.workspace + 2u * depth;
}

// Then each leaf's best split: its gain, column and bin, and the sums of the rows that it moves.
fn best_at(forest: Forest, leaf: u32) -> u32 {
    return forest.workspace + 2u * LEAVES + 6u * leaf;
}

// Then each column's best split in the two newest leaves: its merit, its bin and those sums.
fn candidate_at(forest: Forest, column: u32, side: u32) -> u32 {
    return forest.workspace + 8u * LEAVES + 8u * column + 4u * side;
}

// Then the histogram that is being summed, as number 0, and each leaf's. They leave out each column's
// commonest bin, for which invocations would queue, and which is the leaf's total less the rest.
fn cell_at(forest: Forest, histogram: u32, cell: u32) -> u32 {
    return forest.workspace + 8u * (LEAVES + step.columns) + 2u * (histogram * step.cells + cell);
}

fn is_growing(forest: Forest, made: u32) -> bool {
    return made == step.made && made + 1u < forest.leaves;
}

fn bins_of(column: u32, four: u32) -> vec4<u32> {
    return (vec4(piece[column * step.fours + four]) >> vec4(0u, 8u, 16u, 24u)) & vec4(255u);
}

fn weights_of(forest: Forest, four: u32) -> vec4<u32> {
    let at = (step.columns + 4u * forest.place) * step.fours + 4u * four;
    return vec4(piece[at], piece[at + 1u], piece[at + 2u], piece[at + 3u]);
}

// The entries for some rows in the part of the table that starts at `first`.
fn look_up(first: u32, weights: vec4<u32>, log_odds: vec4<f32>) -> vec4<u32> {
    let against = bitcast<vec4<f32>>(bitcast<vec4<u32>>(log_odds) ^ (weights & vec4(0x80000000u)));
    let places = against * TABLE_STEPS + (f32(TABLE_LEN / 2u) + 0.5);
    let at = first + vec4<u32>(clamp(places, vec4(0.0), vec4(f32(TABLE_LEN - 1u))));
    return vec4(loss_table[at.x], loss_table[at.y], loss_table[at.z], loss_table[at.w]);
}

fn least_at(power: i32) -> u32 {
    return 1u << u32(max(power, 4));
}

// a / b for a ≥ 0 and b ≥ 1, rounded to the nearest as a CPU does. A quotient is never half way.
fn divide(a: f32, b: f32) -> f32 {
    let bits = bitcast<vec2<u32>>(vec2(a, b));
    let digits = (bits & vec2(0x7fffffu)) | vec2(0x800000u);
    let is_less = u32(digits.x < digits.y);
    let first = ((digits.x << is_less) - digits.y) << 8u;
    let second = (first % digits.y) << 8u;
    let third = (second % digits.y) << 8u;
    let quotient = (1u << 24u) | ((first / digits.y) << 16u) | ((second / digits.y) << 8u) | (third / digits.y);
    let exponent = (bits.x >> 23u) + 126u - (bits.y >> 23u) - is_less;
    return bitcast<f32>(select((exponent << 23u) + ((quotient + 1u) >> 1u), 0u, bits.x == 0u));
}

fn merit(sums: vec2<i32>, least: u32) -> f32 {
    let slope = f32(sums.x);
    return divide(slope * slope, f32(u32(sums.y) + 2u * least));
}
