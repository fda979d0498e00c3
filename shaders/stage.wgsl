// What the fused kernels are built on. A workgroup walks one *span* of rows or comparisons,
// `step.stage_rows` at a time. Those sit in the *stage* while invocations take them by row or by quad,
// as each phase suits. The span's sums are cut into *blocks* of up to 4 × 4, and each block has one
// owner, so no sum needs an atomic.
//
// The host sets three constants:
//   WORKSPACE     quads of workgroup memory, which starts with the stage
//   STAGE_STRIDE  a row's quads
//   BLOCKS        the number of blocks
//
// The kernel gives BLOCK_COLUMNS, which is 1 or 4, and two functions:
//   block_sum(block, first, stride, count)  a block's sum over every `stride`th of `count` units
//   block_place(block)                      where in the partial its first column goes, the quads
//                                           from one to the next, and how many it has

// With more blocks than invocations, each stage adds them to the partial.
const IS_IN_REGISTERS = BLOCKS <= LANES;
// With fewer, so many invocations share each block, and take the units in turn.
const SHARERS = max(LANES / BLOCKS, 1u);

var<workgroup> workspace: array<vec4<f32>, WORKSPACE>;
var<private> owned: mat4x4<f32>;
var<private> partial_start: u32;
var<private> has_written: bool;

fn staged(row: u32, quad: u32) -> vec4<f32> {
    return workspace[row * STAGE_STRIDE + quad];
}

fn stage(row: u32, quad: u32, value: vec4<f32>) {
    workspace[row * STAGE_STRIDE + quad] = value;
}

fn begin_span(number: u32) {
    partial_start = number * step.partial_quads;
}

fn write_column(at: u32, sum: vec4<f32>) {
    if has_written {
        partials[partial_start + at] += sum;
    } else {
        partials[partial_start + at] = sum;
    }
}

fn write_block(block: u32, sums: mat4x4<f32>) {
    let at = block_place(block);
    if at.z > 0u { write_column(at.x, sums[0]); }
    if at.z > 1u { write_column(at.x + at.y, sums[1]); }
    if at.z > 2u { write_column(at.x + 2u * at.y, sums[2]); }
    if at.z > 3u { write_column(at.x + 3u * at.y, sums[3]); }
}

// Adds the stage's `count` units to the blocks.
fn add_to_blocks(lane: u32, count: u32) {
    if !IS_IN_REGISTERS {
        // FXC refuses a barrier after a loop whose turns differ between invocations.
        for (var first = 0u; first < BLOCKS; first += LANES) {
            if first + lane < BLOCKS {
                write_block(first + lane, block_sum(first + lane, 0u, 1u, count));
            }
        }
        has_written = true;
    } else if lane < BLOCKS * SHARERS {
        owned += block_sum(lane % BLOCKS, lane / BLOCKS, SHARERS, count);
    }
}

// For a block's first sharer, the sum of a column over all of them.
fn pooled(lane: u32, column: vec4<f32>) -> vec4<f32> {
    var sum = column;
    workgroupBarrier();
    workspace[lane] = column;
    workgroupBarrier();
    if lane < BLOCKS {
        for (var other = 1u; other < SHARERS; other++) {
            sum += workspace[other * BLOCKS + lane];
        }
    }
    return sum;
}

// Writes the blocks to the partial. It overwrites the workspace.
fn end_span(lane: u32) {
    if SHARERS > 1u {
        owned[0] = pooled(lane, owned[0]);
        if BLOCK_COLUMNS > 1u {
            owned[1] = pooled(lane, owned[1]);
            owned[2] = pooled(lane, owned[2]);
            owned[3] = pooled(lane, owned[3]);
        }
    }
    if IS_IN_REGISTERS && lane < BLOCKS {
        write_block(lane, owned);
    }
    finish(lane);
}

// A block's (row, column) on or above the diagonal: (0,0), (0,1), (1,1), (0,2), …
fn upper_triangle(index: u32) -> vec2<u32> {
    // The root may be a little off, so this starts at most one column short.
    var column = u32(max(sqrt(2.0 * f32(index)) - 1.0, 0.0));
    column += u32((column + 1u) * (column + 2u) / 2u <= index);
    return vec2(index - column * (column + 1u) / 2u, column);
}

fn one_column(sum: vec4<f32>) -> mat4x4<f32> {
    return mat4x4(sum, vec4(0.0), vec4(0.0), vec4(0.0));
}
