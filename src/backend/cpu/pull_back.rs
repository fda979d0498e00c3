//! Carries the projected items' gradients back to G.

use fearless_simd::{Level, dispatch};

use super::categories::scatter;
use super::products::{Matrix, MatrixSums, add_row_product};
use super::project_items::Projector;
use super::reduce::reduce;
use crate::backend::tiles::TILE_ROWS;

impl Projector {
    /// Turns `by_point`, laid out like `points`, into the gradient with respect to G.
    pub fn pull_back(&mut self, level: Level, by_point: &[f64], rank: usize, out: &mut Vec<f64>) {
        let Self { tiles, totals, workers, stride, .. } = self;
        let (inputs, stride, count) = (&tiles.inputs, *stride, tiles.strata[0].len());
        let span = (count / 8).clamp(2, 32).max(4 * inputs.len() / TILE_ROWS / inputs.planes());
        totals.clear();
        totals.resize(inputs.len() * stride, 0.0);
        workers.run(
            by_point.chunks(span * TILE_ROWS * stride).enumerate(),
            |(job, by_point), (rows, lookup), sums| {
                sums.reset(inputs.len() * stride);
                rows.reset(TILE_ROWS * stride);
                for (index, block) in by_point.chunks(TILE_ROWS * stride).enumerate() {
                    let tile = tiles.tile(job * span + index);
                    dispatch!(level, simd => {
                        rows.iter_mut().zip(block).for_each(|(row, &value)| *row = value as f32);
                        let (octets, table) = (stride / 8, sums.as_chunks_mut().0);
                        lookup.locate(&tile.codes, inputs, octets);
                        scatter(simd, lookup, octets, octets, rows.as_chunks().0, table);
                        let out = MatrixSums { out: sums, stride, lanes: 0..stride };
                        let left = &tile.planes[..inputs.dense];
                        add_row_product(simd, left, Matrix { values: rows, stride }, out);
                    });
                }
            },
            |_, sums| reduce(totals, sums),
        );
        out.clear();
        for r in 0..rank {
            out.extend(inputs.of_feature.iter().map(|input| totals[input * stride + r]));
        }
    }
}
