// What the two kernels of a search share. They take the candidates in *rounds*. `nearest` bounds half
// the squared distance from below, and drops into a query's *bucket* each candidate that is within its
// limits. `shortlist` then empties the buckets into the queries' heaps, which tightens the limits.
//
// The queries are the constants, and the candidates the piece; src/backend/strips.rs has their layout.
// A query's quad of the partials is (limit in its own class, limit in the others, class, half square).
// An entry of a bucket is a quad of scratch: the bound, two parts of 1 + the row, and whether its class
// is the query's.

struct Step {
    grid: Grid,
    queries: u32,
    // The strips of dense features, and of those and the codes.
    dense: u32,
    coded: u32,
    // This round's candidates within the piece, in quads.
    first: u32,
    end: u32,
    // The lengths of a bucket and of the heaps.
    bucket: u32,
    same: u32,
    other: u32,
}

@group(0) @binding(1) var<storage, read> piece: array<vec4<u32>>;
// How many candidates were meant for each bucket.
@group(0) @binding(7) var<storage, read_write> filled: array<atomic<u32>>;

// Where a strip of four queries is.
fn query_strip(quad: u32, strip: u32) -> u32 {
    return quad * (step.coded + 3u) + strip;
}

// 1 + a row, in two parts that are exact in f32.
fn row_parts(row: u32) -> vec2<f32> {
    return vec2(f32(row & 0xffff0000u), f32((row & 0xffffu) + 1u));
}
