// Sums up a span of a query's cosines in one word: its best document, or if COUNTS how they compare with
// a probe's. src/problem/retrieval.rs has the words' layout. An invocation makes one.

struct Step {
    grid: Grid,
    // Where the cosines start, the query of their first row, and the documents of a row.
    cosines: u32,
    first_query: u32,
    documents: u32,
    // Where each probe has its query and the bits of its cosine among the constants.
    probes: u32,
    // The queries or probes of this dispatch, and the words of a span.
    first: u32,
    count: u32,
    per_span: u32,
}

@group(0) @binding(7) var<storage, read_write> words: array<u32>;

fn word_of(index: u32, span: u32) -> u32 {
    var probe = vec4(index, 0u, 0u, 0u);
    if COUNTS {
        probe = constants[step.probes + index];
    }
    let row = step.cosines + (probe.x - step.first_query) * ((step.documents + 3u) / 4u);
    var found = vec4(0u);
    for (var quad = 0u; quad < SPAN / 4u; quad++) {
        let places = floats_of(quad);
        let is_document = span * SPAN + places < vec4(step.documents);
        let cosines = scratch[row + span * SPAN / 4u + quad];
        if COUNTS {
            let excess = cosines - bitcast<f32>(probe.y);
            let doubtful = select(vec4(0u), vec4(0x100u) | (places << vec4(16u)), abs(excess) <= vec4(DOUBT));
            found += select(vec4(0u), vec4<u32>(excess > vec4(DOUBT)) | doubtful, is_document);
        } else {
            let best = (bitcast<vec4<u32>>(cosines + 2.0) & vec4(~(SPAN - 1u))) | places;
            found = max(found, select(vec4(0u), best, is_document));
        }
    }
    return select(max(max(found.x, found.y), max(found.z, found.w)), dot(found, vec4(1u)), COUNTS);
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    // Neighbours take neighbouring spans of one query.
    let spans = (step.documents + SPAN - 1u) / SPAN;
    let cell = place(workgroup).x * LANES + lane;
    if cell < step.count * spans {
        let index = step.first + cell / spans;
        words[cell % spans * step.per_span + index] = word_of(index, cell % spans);
    }
    finish(lane);
}
