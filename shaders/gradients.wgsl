// The gradient by each projected item, as 64-bit integers, low word first: there are no portable float
// atomics, and integers add up to the same bits in any order.
@group(0) @binding(7) var<storage, read_write> gradients: array<atomic<u32>>;

const WORD = 4294967296.0;
