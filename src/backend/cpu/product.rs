//! The one matrix product of the CPU's kernels: `out[i][lane] = Σₚ left(i, p) · right[p][lane]`.
//!
//! A register tile of sums stays in the registers while the left operand is broadcast and the right
//! is loaded as vectors. Its height and width are compiled in. Strides come at run time, so all
//! callers share one instance for each instruction set.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f32x16};
use fearless_simd_macros::simd;

use super::lanes::{Ahead, is_wide};
use crate::backend::tiles::{Plane, TILE_ROWS};

/// The block of the right operand that all rows finish with while it is in the cache.
const BLOCK_DEPTH: usize = 128;
const BLOCK_LANES: usize = 192;

/// The operand that is broadcast.
#[derive(Clone, Copy)]
pub(crate) struct Left<'a> {
    values: &'a [f32],
    layout: Layout,
}

/// Those of a row-major matrix have its stride.
#[derive(Clone, Copy)]
enum Layout {
    Planes,
    Rows(usize),
    Columns(usize),
}

impl<'a> Left<'a> {
    /// A row for each plane, so that the sums run over a tile's rows.
    #[inline(always)]
    pub fn planes(planes: &'a [Plane]) -> Self {
        Self { values: planes.as_flattened(), layout: Layout::Planes }
    }

    /// A row for each column of a row-major matrix.
    #[inline(always)]
    pub fn columns(values: &'a [f32], stride: usize) -> Self {
        Self { values, layout: Layout::Columns(stride) }
    }

    /// The rows of a row-major matrix.
    #[inline(always)]
    pub fn rows(values: &'a [f32], stride: usize) -> Self {
        Self { values, layout: Layout::Rows(stride) }
    }

    /// The floats from one row to the next, and from one term of a sum to the next.
    #[inline(always)]
    fn steps(self) -> [usize; 2] {
        match self.layout {
            Layout::Planes => [TILE_ROWS, 1],
            Layout::Rows(stride) => [stride, 1],
            Layout::Columns(stride) => [1, stride],
        }
    }

    #[inline(always)]
    fn starting_at(self, row: usize, depth: usize) -> Self {
        let [row_step, depth_step] = self.steps();
        Self { values: &self.values[row * row_step + depth * depth_step..], ..self }
    }
}

/// The operand that is loaded as vectors: `values[p * stride + lane]`.
#[derive(Clone, Copy)]
pub(crate) struct Right<'a> {
    pub values: &'a [f32],
    pub stride: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Product<'a> {
    pub left: Left<'a>,
    pub right: Right<'a>,
    pub rows: usize,
    pub depth: usize,
    /// A multiple of 8.
    pub lanes: usize,
}

/// Where a product goes: `values[i * stride + lane]`.
pub(crate) struct Out<'a> {
    pub values: &'a mut [f32],
    pub stride: usize,
    /// Whether it adds to what is there, or replaces it.
    pub adds: bool,
}

/// Mixes the `right` planes into each of `out`, by the columns of `left`.
#[inline(always)]
pub(crate) fn multiply_planes<S: Simd>(
    simd: S,
    left: Left<'_>,
    right: &[Plane],
    out: &mut [Plane],
    adds: bool,
    ahead: &mut Ahead<'_>,
) {
    let (rows, depth) = (out.len(), right.len());
    let right = Right { values: right.as_flattened(), stride: TILE_ROWS };
    let out = Out { values: out.as_flattened_mut(), stride: TILE_ROWS, adds };
    multiply(simd, &Product { left, right, rows, depth, lanes: TILE_ROWS }, out, ahead);
}

/// Computes the product, and meanwhile asks for what is `ahead`.
#[simd]
pub(crate) fn multiply<S: Simd>(
    simd: S,
    product: &Product<'_>,
    out: Out<'_>,
    ahead: &mut Ahead<'_>,
) {
    let Product { left, right, rows, depth, lanes } = *product;
    if rows == 0 {
        return;
    } else if depth == 0 && !out.adds {
        (0..rows).for_each(|row| out.values[row * out.stride..][..lanes].fill(0.0));
    }
    for depths in even_parts(depth, BLOCK_DEPTH) {
        let mut lane = 0;
        while lane < lanes {
            let values = &right.values[depths.start * right.stride + lane..];
            let block = Product {
                left: left.starting_at(0, depths.start),
                right: Right { values, ..right },
                rows,
                depth: depths.len(),
                lanes: BLOCK_LANES.min(lanes - lane),
            };
            let adds = out.adds || depths.start > 0;
            let out = Out { values: &mut out.values[lane..], stride: out.stride, adds };
            // Each shape fills the registers, or has at least the eight sums that hide a multiply-add's latency.
            lane += if const { is_wide::<S>() } {
                match block.lanes {
                    64.. => panels::<S, f32x16<S>, 6, 4>(simd, block, out, ahead),
                    32.. => panels::<S, f32x16<S>, 6, 2>(simd, block, out, ahead),
                    16.. => panels::<S, f32x16<S>, 8, 1>(simd, block, out, ahead),
                    _ => panels::<S, f32x8<S>, 8, 1>(simd, block, out, ahead),
                }
            } else {
                match block.lanes {
                    8 => panels::<S, f32x8<S>, 8, 1>(simd, block, out, ahead),
                    lanes if lanes % 16 == 0 => {
                        panels::<S, f32x8<S>, 6, 2>(simd, block, out, ahead)
                    }
                    _ => panels::<S, f32x8<S>, 3, 3>(
                        simd,
                        Product { lanes: 24, ..block },
                        out,
                        ahead,
                    ),
                }
            };
        }
    }
}

/// Adds the products of each `left` plane with both `right` ones to the next vectors of `out`, and moves
/// past those. The caller sums their lanes in the end.
#[inline(always)]
pub(super) fn add_lanewise<S: Simd>(
    simd: S,
    left: &[Plane],
    right: &[Plane; 2],
    out: &mut &mut [f32],
) {
    let (len, depth) = (S::f32s::LEN, TILE_ROWS / S::f32s::LEN);
    let rights = Grid::new(right.as_flattened(), [2, depth], [TILE_ROWS, len], len);
    for rows in even_parts(left.len(), 6) {
        with_height!(rows.len(), 6, |HEIGHT| {
            let lefts = Grid::new(
                left[rows.start..].as_flattened(),
                [HEIGHT, depth],
                [TILE_ROWS, len],
                len,
            );
            let out = out.split_off_mut(..2 * HEIGHT * len).expect("a vector for each sum");
            let sums =
                add_terms(simd, lefts, rights, depth, [[S::f32s::splat(simd, 0.0); 2]; HEIGHT]);
            for (&sum, out) in sums.as_flattened().iter().zip(out.chunks_exact_mut(len)) {
                (S::f32s::from_slice(simd, out) + sum).store_slice(out);
            }
        });
    }
}

/// Cuts `0..count` into the fewest parts of up to `most`. They are of nearly equal length, since a
/// short one hides less latency.
#[inline(always)]
pub(super) fn even_parts(count: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    let parts = count.div_ceil(most);
    let shortfall = parts * most - count;
    let (each, others) = match parts {
        0 | 1 => (shortfall, 0),
        _ if shortfall < parts => (0, shortfall),
        _ => (shortfall / parts, shortfall % parts),
    };
    let mut end = 0;
    (0..parts).map(move |part| {
        let start = end;
        end += most - each - usize::from(part + others >= parts);
        start..end
    })
}

/// Runs `$body` with the constant `$name` set to `$height`, which is from 1 to the constant `$most`.
macro_rules! with_height {
    ($height:expr, $most:expr, |$name:ident| $body:expr) => {
        with_height!(@ $height, $most, $name, $body, 8 7 6 5 4 3 2 1)
    };
    (@ $height:expr, $most:expr, $name:ident, $body:expr, $($value:literal)+) => {
        match $height {
            $($value => {
                if const { $value <= $most } {
                    const $name: usize = $value;
                    $body
                }
            })+
            _ => unreachable!("no register tile is higher"),
        }
    };
}
pub(super) use with_height;

/// Computes as many of a block's lanes as whole register tiles cover, and returns their number.
#[inline(always)]
fn panels<S: Simd, V: SimdFloat<S, Element = f32>, const HIGHEST: usize, const WIDTH: usize>(
    simd: S,
    block: Product<'_>,
    out: Out<'_>,
    ahead: &mut Ahead<'_>,
) -> usize {
    let lanes = block.lanes - block.lanes % (WIDTH * V::LEN);
    for rows in even_parts(block.rows, HIGHEST) {
        let block = Product { left: block.left.starting_at(rows.start, 0), lanes, ..block };
        let out = Out { values: &mut out.values[rows.start * out.stride..], ..out };
        with_height!(rows.len(), HIGHEST, |HEIGHT| {
            panel::<S, V, HEIGHT, WIDTH>(simd, block, out, ahead)
        });
    }
    lanes
}

/// Computes `HEIGHT` rows of a block.
#[inline(always)]
fn panel<S: Simd, V: SimdFloat<S, Element = f32>, const HEIGHT: usize, const WIDTH: usize>(
    simd: S,
    Product { left, right, depth, lanes, .. }: Product<'_>,
    out: Out<'_>,
    ahead: &mut Ahead<'_>,
) {
    // A line for every 24 multiply-adds is about what memory can deliver.
    ahead.fetch(simd, depth * HEIGHT * (lanes / V::LEN) / 24);
    let (mut rest, mut targets) = (out.values, [(); HEIGHT].map(|()| &mut [][..]));
    for target in &mut targets {
        let (row, later) = rest.split_at_mut(out.stride.min(rest.len()));
        (*target, rest) = (&mut row[..lanes], later);
    }
    for turn in 0..lanes / (WIDTH * V::LEN) {
        let lane = turn * WIDTH * V::LEN;
        let right = Right { values: &right.values[lane..], ..right };
        let zeros = [[V::splat(simd, 0.0); WIDTH]; HEIGHT];
        let mut sums = register_tile(simd, left, right, V::LEN, depth, zeros);
        if out.adds {
            for (sums, target) in sums.iter_mut().zip(&targets) {
                let earlier = target[lane..lane + WIDTH * V::LEN].chunks_exact(V::LEN);
                sums.iter_mut().zip(earlier).for_each(|(sum, x)| *sum += V::from_slice(simd, x));
            }
        }
        for (sums, target) in sums.iter().zip(&mut targets) {
            let places = target[lane..lane + WIDTH * V::LEN].chunks_exact_mut(V::LEN);
            sums.iter().zip(places).for_each(|(sum, place)| sum.store_slice(place));
        }
    }
}

/// Adds the product of the first `HEIGHT` rows of `left` and `WIDTH` vectors of `right`, which are
/// `apart` floats from each other, to `sums`.
#[inline(always)]
pub(super) fn register_tile<
    S: Simd,
    V: SimdFloat<S, Element = f32>,
    const HEIGHT: usize,
    const WIDTH: usize,
>(
    simd: S,
    left: Left<'_>,
    right: Right<'_>,
    apart: usize,
    depth: usize,
    sums: [[V; WIDTH]; HEIGHT],
) -> [[V; WIDTH]; HEIGHT] {
    // A loop for each layout has its offsets as constants.
    let rights = Grid::new(right.values, [WIDTH, depth], [apart, right.stride], V::LEN);
    match left.layout {
        Layout::Planes => add_terms(
            simd,
            Grid::new(left.values, [HEIGHT, depth], [TILE_ROWS, 1], 1),
            rights,
            depth,
            sums,
        ),
        Layout::Rows(stride) => add_terms(
            simd,
            Grid::new(left.values, [HEIGHT, depth], [stride, 1], 1),
            rights,
            depth,
            sums,
        ),
        Layout::Columns(stride) => add_terms(
            simd,
            Grid::new(left.values, [HEIGHT, depth], [1, stride], 1),
            rights,
            depth,
            sums,
        ),
    }
}

#[inline(always)]
fn add_terms<S: Simd, V: SimdFloat<S, Element = f32>, const HEIGHT: usize, const WIDTH: usize>(
    simd: S,
    lefts: Grid<'_>,
    rights: Grid<'_>,
    depth: usize,
    mut sums: [[V; WIDTH]; HEIGHT],
) -> [[V; WIDTH]; HEIGHT] {
    for p in 0..depth {
        let mut vectors = [V::splat(simd, 0.0); WIDTH];
        for (index, vector) in vectors.iter_mut().enumerate() {
            *vector = rights.vector(simd, index, p);
        }
        for (row, sums) in sums.iter_mut().enumerate() {
            let factor = lefts.vector::<S, V>(simd, row, p);
            for (sum, vector) in sums.iter_mut().zip(vectors) {
                *sum = vector.mul_add(factor, *sum);
            }
        }
    }
    sums
}

/// Cells of `len` floats along two axes. The compiler can drop a check of a cell's coordinates from a
/// loop over them, but not a check of its offset, and those doubled the loop's instructions.
#[derive(Clone, Copy)]
struct Grid<'a> {
    values: &'a [f32],
    counts: [usize; 2],
    steps: [usize; 2],
    len: usize,
}

impl<'a> Grid<'a> {
    #[inline(always)]
    fn new(values: &'a [f32], counts: [usize; 2], steps: [usize; 2], len: usize) -> Self {
        let reach = |axis: usize| counts[axis].saturating_sub(1).saturating_mul(steps[axis]);
        let end = reach(0).saturating_add(reach(1)).saturating_add(len);
        assert!(end <= values.len() || counts[1] == 0);
        Self { values, counts, steps, len }
    }

    /// A cell of one float fills every lane.
    #[inline(always)]
    fn vector<S: Simd, V: SimdFloat<S, Element = f32>>(self, simd: S, i: usize, j: usize) -> V {
        let cell = self.cell(i, j);
        let mut vector = V::splat(simd, cell[0]);
        // `from_slice` would leave a test for a null pointer in the loop.
        if self.len > 1 {
            vector.as_mut_slice().copy_from_slice(cell);
        }
        vector
    }

    #[inline(always)]
    #[allow(unsafe_code)]
    fn cell(self, i: usize, j: usize) -> &'a [f32] {
        assert!(i < self.counts[0] && j < self.counts[1]);
        let start = i * self.steps[0] + j * self.steps[1];
        // SAFETY: `new` has checked that the last cell ends within the values, and no other ends later.
        unsafe { self.values.get_unchecked(start..start + self.len) }
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;
    use crate::simd::levels;

    /// Small whole numbers, whose sums are exact in any order.
    fn numbers(count: usize, seed: usize) -> Vec<f32> {
        (0..count).map(|at| ((at + seed) * 7919 % 10_007 % 17) as f32 - 8.0).collect()
    }

    #[test]
    fn every_shape_of_product_matches_plain_loops() {
        let small = (1..=17).flat_map(|rows| [8, 16, 24, 40, 120].map(|lanes| (rows, 5, lanes)));
        for (rows, depth, lanes) in small.chain([(3, 0, 16), (0, 3, 16), (13, 300, 2056)]) {
            let (a, b) = (numbers(rows * depth.max(TILE_ROWS), 1), numbers(depth * (lanes + 8), 2));
            let (stride, right) = (lanes + 4, Right { values: &b, stride: lanes + 8 });
            let planes = Left::planes(a.as_chunks().0);
            for (left, adds) in
                [(planes, true), (Left::columns(&a, rows), false), (Left::rows(&a, depth), false)]
            {
                let depth = if adds { depth.min(TILE_ROWS) } else { depth };
                let mut expected = numbers((rows + 1) * stride, 3);
                for (i, lane) in (0..rows).flat_map(|i| (0..lanes).map(move |lane| (i, lane))) {
                    let term = |p| left.starting_at(i, p).values[0] * b[p * right.stride + lane];
                    let cell = &mut expected[i * stride + lane];
                    *cell = (0..depth).map(term).sum::<f32>() + if adds { *cell } else { 0.0 };
                }
                for level in levels() {
                    let mut got = numbers(expected.len(), 3);
                    let (product, out) = (
                        Product { left, right, rows, depth, lanes },
                        Out { values: &mut got, stride, adds },
                    );
                    dispatch!(level, simd => multiply(simd, &product, out, &mut Ahead::default()));
                    assert!(got == expected, "{rows} × {depth} × {lanes} under {level:?}");
                }
            }
        }
    }
}
