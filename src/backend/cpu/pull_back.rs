//! Carries the projected items' gradients back to G.

use fearless_simd::{Level, Simd, dispatch};

use super::categories::scatter;
use super::lanes::{Ahead, Octet, transpose};
use super::product::{Left, Out, Product, Right, multiply};
use super::project_items::{Projector, PullScratch};
use super::reduce::reduce;
use crate::backend::tiles::TILE_ROWS;

/// The rows of G that one job computes. Jobs of different bands have no sums to merge.
const BAND: usize = 64;

impl Projector {
    /// Turns `by_point`, laid out like `points`, into the gradient with respect to G.
    pub fn pull_back(&mut self, level: Level, by_point: &[f64], rank: usize, out: &mut Vec<f64>) {
        let (spans, bands) = (self.spans(rank.div_ceil(BAND)), rank.div_ceil(BAND));
        let Self { tiles, workers, stride, items, .. } = self;
        let (inputs, stride, items) = (&tiles.inputs, *stride, *items);
        let features = inputs.of_feature.len();
        let first_tile = |span: usize| match span < spans {
            true => (span * items / spans + TILE_ROWS / 2) / TILE_ROWS,
            false => items.div_ceil(TILE_ROWS),
        };
        out.resize(rank * features, 0.0);
        workers.run(
            (0..spans * bands).map(|job| (job / bands, job % bands * BAND)),
            |(span, first), PullScratch { rows, table, lookup }, sums| {
                let lanes = BAND.min(stride - first);
                table.reset(inputs.len() * lanes);
                rows.reset(TILE_ROWS * lanes);
                sums.resize(BAND.min(rank - first) * features);
                dispatch!(level, simd => {
                    for index in first_tile(span)..first_tile(span + 1) {
                        let (tile, depth) = (tiles.tile(index), TILE_ROWS.min(items - index * TILE_ROWS));
                        let sources = by_point[index * TILE_ROWS * stride..].chunks(stride);
                        for (row, source) in rows.chunks_exact_mut(lanes).zip(sources).take(depth) {
                            let octets = row.as_chunks_mut::<8>().0.iter_mut();
                            for (octet, source) in octets.zip(source[first..].as_chunks::<8>().0) {
                                (0..8).for_each(|lane| octet[lane] = source[lane] as f32);
                            }
                        }
                        if !inputs.columns.is_empty() {
                            rows[depth * lanes..].fill(0.0);
                            lookup.locate(&tile.codes, inputs, lanes);
                            scatter(simd, lookup, lanes, lanes, rows, table);
                        }
                        let (left, right) = (Left::planes(tile.planes), Right { values: rows, stride: lanes });
                        let product = Product { left, right, rows: inputs.dense, depth, lanes };
                        let out = Out { values: table, stride: lanes, adds: true };
                        multiply(simd, &product, out, &mut Ahead([tiles.words_of(index + 1), &[]]));
                    }
                    store_features(simd, table.as_chunks().0, lanes / 8, &inputs.of_feature, sums);
                });
            },
            |job, sums| {
                let totals = &mut out[job % bands * BAND * features..][..sums.len()];
                if job < bands {
                    totals.fill(0.0);
                }
                reduce(totals, sums);
            },
        );
    }

    /// Into how many spans the items are cut. It depends on the shape alone.
    fn spans(&self, bands: usize) -> usize {
        let (inputs, tiles) = (&self.tiles.inputs, self.items / TILE_ROWS);
        // A span's sums have a row per input: it must be long enough to pay for merging them, and
        // short enough for f32.
        let shortest = (4 * inputs.len() / TILE_ROWS / inputs.planes()).max(3);
        let wanted = 8_usize.div_ceil(bands).max(tiles.div_ceil(32));
        wanted.min(tiles / shortest).max(1)
    }
}

/// Transposes a table of so many `octets` for each input into rows with a value for each feature.
#[inline(always)]
fn store_features<S: Simd>(
    simd: S,
    table: &[Octet],
    octets: usize,
    of_feature: &[usize],
    rows: &mut [f32],
) {
    let (features, (blocks, rest)) = (of_feature.len(), of_feature.as_chunks::<8>());
    for (octet, rows) in rows.chunks_mut(8 * features).enumerate() {
        for (block, inputs) in blocks.iter().enumerate() {
            let mut square = [[0.0; 8]; 8];
            (0..8).for_each(|i| square[i] = table[inputs[i] * octets + octet]);
            for (i, values) in transpose(simd, square).iter().enumerate() {
                if let Some(target) =
                    rows.get_mut(i * features + 8 * block..).and_then(|row| row.first_chunk_mut())
                {
                    *target = *values;
                }
            }
        }
        for (row, i) in rows.chunks_mut(features).zip(0..8) {
            let targets = row[8 * blocks.len()..].iter_mut();
            targets
                .zip(rest)
                .for_each(|(target, input)| *target = table[input * octets + octet][i]);
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, ArrayView2, s};

    use super::*;
    use crate::backend::tests::assert_close;
    use crate::backend::tests::lfr::shape;
    use crate::data::FeatureSource;
    use crate::simd::levels;
    use crate::synthetic::problems::SyntheticRows;

    #[test]
    fn projections_and_their_gradients_match_products_in_f64() {
        let wave = |(i, j): (usize, usize)| ((31 * i + 17 * j) as f64).sin();
        for (count, shape) in
            [(770, shape(139, &[])), (3, shape(0, &[40])), (450, shape(9, &[3, 21]))]
        {
            let items = SyntheticRows { shape, seed: 1 }.encode(&Vec::from_iter(0..count as u32));
            let (x, mut projector, mut out) =
                (items.expanded(), Projector::new(&items), Vec::new());
            // One projector serves them all, so nothing of an earlier rank may be left in it.
            for (rank, level) in
                [16, 13, 1, 70, 200].into_iter().flat_map(|r| levels().map(|l| (r, l)))
            {
                let g = Array2::from_shape_fn((x.ncols(), rank), wave);
                projector.project_items(level, g.t());
                let rows = (count, projector.stride);
                let points = ArrayView2::from_shape(rows, &projector.points).unwrap();
                let mut expected = Array2::zeros(rows);
                expected.slice_mut(s![.., ..rank]).assign(&x.dot(&g));
                let got = Vec::from_iter(points.iter().map(|&z| f64::from(z)));
                assert_close(&got, &Vec::from_iter(expected), 1e-5, (count, rank, level));

                let by_point = Array2::from_shape_fn(rows, wave);
                projector.pull_back(level, by_point.as_slice().unwrap(), rank, &mut out);
                let expected = by_point.slice(s![.., ..rank]).t().dot(&x);
                assert_close(&out, &Vec::from_iter(expected), 1e-5, (count, rank, level));
            }
        }
    }
}
