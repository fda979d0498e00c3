// The tiled product: out[row][column] = Σ left[row][depth] · right[depth][column].
//
// A workgroup makes a *panel* of ROWS × COLUMNS sums, which the host picks for the shape. It takes
// the depth a *slice* of 16 at a time. Each invocation fetches one 4 × 4 block of the next slice while
// the last is multiplied from workgroup memory, and keeps 8 × 8 sums in registers.
//
// The kernel gives these functions. `quad` counts rows or columns, and `depth` is in quads too.
//   fetch_left(quad, depth), fetch_right(quad, depth)  a block as it is stored
//   arrange_left(block), arrange_right(block)          that block with a column for each depth
//   keep(row_quad, column_quad, sums)                  takes 4 × 4 sums, with a column for each row
// Blocks beyond a matrix's edge are fetched too. They may hold anything.

const LEFT_QUADS = ROWS / 4u;
const RIGHT_QUADS = COLUMNS / 4u;

// With the depth as a constant index, one bounds check serves the whole slice.
var<workgroup> slice: array<array<vec4<f32>, LEFT_QUADS + RIGHT_QUADS>, 16>;

// They are named, and the loop over a slice is written out, since drivers keep an indexed array in memory.
struct Sums {
    top_left: mat4x4<f32>,
    top_right: mat4x4<f32>,
    bottom_left: mat4x4<f32>,
    bottom_right: mat4x4<f32>,
}

var<private> sums: Sums;

fn is_multiplier(lane: u32) -> bool {
    return lane < ROWS * COLUMNS / 64u;
}

// The quads of the panel whose sums an invocation keeps: (top, bottom, left, right). Each pair is half
// the panel apart, so that neighbours read neighbouring quads.
fn own_quads(lane: u32) -> vec4<u32> {
    let first = vec2(lane % (ROWS / 8u), lane / (ROWS / 8u));
    return first.xxyy + vec4(0u, ROWS / 8u, 0u, COLUMNS / 8u);
}

fn multiply_depth(depth: u32, own: vec4<u32>) {
    let top = slice[depth][own.x];
    let bottom = slice[depth][own.y];
    let left = slice[depth][LEFT_QUADS + own.z];
    let right = slice[depth][LEFT_QUADS + own.w];
    sums.top_left += outer(left, top);
    sums.top_right += outer(right, top);
    sums.bottom_left += outer(left, bottom);
    sums.bottom_right += outer(right, bottom);
}

fn multiply_quad(quad: u32, own: vec4<u32>) {
    multiply_depth(4u * quad, own);
    multiply_depth(4u * quad + 1u, own);
    multiply_depth(4u * quad + 2u, own);
    multiply_depth(4u * quad + 3u, own);
}

// The block that an invocation fetches: its quad within its side of the panel, and its depth within
// the slice. The first ROWS invocations take the left.
fn own_block(lane: u32) -> vec2<u32> {
    if lane < ROWS {
        return vec2(lane % LEFT_QUADS, lane / LEFT_QUADS);
    }
    return vec2((lane - ROWS) % RIGHT_QUADS, (lane - ROWS) / RIGHT_QUADS);
}

fn fetch(lane: u32, corner: vec2<u32>, first: u32) -> mat4x4<f32> {
    let own = own_block(lane);
    if lane < ROWS {
        return fetch_left(corner.x + own.x, first + own.y);
    }
    return fetch_right(corner.y + own.x, first + own.y);
}

// Puts a fetched block in the slice, with zeros past the last of `depths`.
fn share(lane: u32, fetched: mat4x4<f32>, first: u32, depths: u32) {
    let own = own_block(lane);
    var block = arrange_right(fetched);
    var quad = LEFT_QUADS + own.x;
    if lane < ROWS {
        block = arrange_left(fetched);
        quad = own.x;
    }
    let is_within = floats_of(first + own.y) < vec4(depths);
    slice[4u * own.y][quad] = select(vec4(0.0), block[0], is_within.x);
    slice[4u * own.y + 1u][quad] = select(vec4(0.0), block[1], is_within.y);
    slice[4u * own.y + 2u][quad] = select(vec4(0.0), block[2], is_within.z);
    slice[4u * own.y + 3u][quad] = select(vec4(0.0), block[3], is_within.w);
}

// Sums over `depths` floats for the panel whose first quads of rows and of columns are `corner`. The
// whole workgroup calls it.
fn multiply_panel(lane: u32, corner: vec2<u32>, depths: u32) {
    sums = Sums();
    let own = own_quads(lane);
    let is_fetcher = lane < ROWS + COLUMNS;
    var fetched = mat4x4<f32>();
    if is_fetcher {
        fetched = fetch(lane, corner, 0u);
    }
    for (var first = 0u; 4u * first < depths; first += 4u) {
        workgroupBarrier();
        if is_fetcher {
            share(lane, fetched, first, depths);
        }
        workgroupBarrier();
        if is_fetcher && 4u * first + 16u < depths {
            fetched = fetch(lane, corner, first + 4u);
        }
        if is_multiplier(lane) {
            multiply_quad(0u, own);
            multiply_quad(1u, own);
            multiply_quad(2u, own);
            multiply_quad(3u, own);
        }
    }
}

fn keep_panel(lane: u32, corner: vec2<u32>) {
    if is_multiplier(lane) {
        let at = corner.xxyy + own_quads(lane);
        keep(at.x, at.z, sums.top_left);
        keep(at.x, at.w, sums.top_right);
        keep(at.y, at.z, sums.bottom_left);
        keep(at.y, at.w, sums.bottom_right);
    }
}
