// What the fused kernels are built on. A workgroup walks one *span* of rows or comparisons, some at
// a time. Those sit in the *stage*, `step.stage_stride` quads each, while invocations take them by
// row or by quad as each phase suits. The span's sums are cut into 4 × 4 *blocks*, and each block has
// one owner, so no sum needs an atomic.
//
// The host sets three constants:
//   WORKSPACE        quads of workgroup memory
//   STAGE_IS_GLOBAL  the stage is too large for it, and lives in scratch
//   OWNED            blocks that an invocation keeps in registers; with 0 they add to the partials
//
// The kernel gives two functions:
//   block_sum(block, first, stride, count)  a block's sum over every `stride`th of `count` units
//   block_place(block)                      where in the partial its first column goes, the quads
//                                           from one to the next, and how many it has

var<workgroup> workspace: array<vec4<f32>, WORKSPACE>;
var<private> owned: array<mat4x4<f32>, max(OWNED, 1u)>;
var<private> stage_start: u32;
var<private> partial_start: u32;

fn staged(row: u32, quad: u32) -> vec4<f32> {
    if STAGE_IS_GLOBAL {
        return scratch[stage_start + row * step.stage_stride + quad];
    }
    return workspace[row * step.stage_stride + quad];
}

fn stage(row: u32, quad: u32, value: vec4<f32>) {
    if STAGE_IS_GLOBAL {
        scratch[stage_start + row * step.stage_stride + quad] = value;
    } else {
        workspace[row * step.stage_stride + quad] = value;
    }
}

fn end_phase() {
    workgroupBarrier();
    if STAGE_IS_GLOBAL {
        storageBarrier();
    }
}

// `clear` says that the kernel itself adds to the partial.
fn begin_span(number: u32, lane: u32, clear: bool) {
    stage_start = step.stage_first + number * step.stage_rows * step.stage_stride;
    partial_start = number * step.partial_quads;
    if clear || OWNED == 0u {
        for (var quad = lane; quad < step.partial_quads; quad += LANES) {
            partials[partial_start + quad] = vec4(0.0);
        }
        storageBarrier();
    }
}

// With fewer blocks than invocations, so many share each block, and take the units in turn.
fn lanes_per_block() -> u32 {
    return max(LANES / step.blocks, 1u);
}

fn write_column(at: u32, sum: vec4<f32>) {
    if OWNED == 0u {
        partials[partial_start + at] += sum;
    } else {
        partials[partial_start + at] = sum;
    }
}

fn write_block(block: u32, sums: mat4x4<f32>) {
    let at = block_place(block);
    write_column(at.x, sums[0]);
    if at.z > 1u { write_column(at.x + at.y, sums[1]); }
    if at.z > 2u { write_column(at.x + 2u * at.y, sums[2]); }
    if at.z > 3u { write_column(at.x + 3u * at.y, sums[3]); }
}

// Adds the stage's `count` units to the blocks.
fn add_to_blocks(lane: u32, count: u32) {
    if OWNED == 0u {
        for (var block = lane; block < step.blocks; block += LANES) {
            write_block(block, block_sum(block, 0u, 1u, count));
        }
    } else if OWNED == 1u {
        if lane < step.blocks * lanes_per_block() {
            owned[0] += block_sum(lane % step.blocks, lane / step.blocks, lanes_per_block(), count);
        }
    } else {
        for (var slot = 0u; slot < OWNED; slot++) {
            if slot * LANES + lane < step.blocks {
                owned[slot] += block_sum(slot * LANES + lane, 0u, 1u, count);
            }
        }
    }
}

// Writes the blocks to the partial. It overwrites the workspace.
fn end_span(lane: u32) {
    if OWNED == 1u {
        workgroupBarrier();
        for (var column = 0u; column < 4u; column++) {
            workspace[column * LANES + lane] = owned[0][column];
        }
        workgroupBarrier();
        if lane < step.blocks {
            for (var other = 1u; other < lanes_per_block(); other++) {
                let at = other * step.blocks + lane;
                owned[0] += mat4x4(
                    workspace[at],
                    workspace[LANES + at],
                    workspace[2u * LANES + at],
                    workspace[3u * LANES + at],
                );
            }
        }
    }
    for (var slot = 0u; slot < OWNED; slot++) {
        if slot * LANES + lane < step.blocks {
            write_block(slot * LANES + lane, owned[slot]);
        }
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
