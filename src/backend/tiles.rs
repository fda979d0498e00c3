//! The f32 layout that the CPU and GPU kernels both read.
//!
//! A tile holds 64 rows of one stratum, column by column:
//!
//! | Part | Size |
//! |---|---|
//! | centred dense features | `dense` planes of 64 f32 |
//! | 1 for a row and 0 for padding, which also feeds the bias | one plane |
//! | weights over their mean, if the rows have any | one plane |
//! | category codes | 64 u8, u16 or u32 per column |

use std::ops::Range;

use bytemuck::cast_slice_mut;
use rayon::prelude::*;

use super::aligned::Aligned;
use crate::data::{FeatureSource, Features, Shape};
use crate::problem::moments::block_rows;

pub(crate) const TILE_ROWS: usize = 64;

/// One value for each row of a tile.
pub(crate) type Plane = [f32; TILE_ROWS];

/// The order of a tile's *inputs*: the dense features, the bias, then each column's levels with
/// one spare for unseen categories. Parameter tables and moments have a row per input.
#[derive(Clone, Debug)]
pub(crate) struct Inputs {
    pub dense: usize,
    /// Each categorical column's inputs, the spare included.
    pub columns: Vec<Range<usize>>,
    /// The input of each feature.
    pub of_feature: Vec<usize>,
    /// 1, 2 or 4. Only a metric's list of items needs 4, and the GPU does not tile those.
    pub code_bytes: usize,
    /// The plane of the weights. Without any it is the bias's.
    pub weight_plane: usize,
}

impl Inputs {
    fn new(shape: &Shape, weighted: bool) -> Self {
        let mut of_feature: Vec<usize> = (0..shape.dense).collect();
        let mut columns = Vec::new();
        let mut next = shape.dense + 1;
        for &levels in &shape.levels {
            of_feature.extend(next..next + levels);
            columns.push(next..next + levels + 1);
            next += levels + 1;
        }
        let code_bytes = match shape.levels.iter().max() {
            None | Some(..=0xff) => 1,
            Some(..=0xffff) => 2,
            Some(_) => 4,
        };
        let weight_plane = shape.dense + usize::from(weighted);
        Self { dense: shape.dense, columns, of_feature, code_bytes, weight_plane }
    }

    /// The dense features and the bias.
    pub fn planes(&self) -> usize {
        self.dense + 1
    }

    pub fn len(&self) -> usize {
        self.columns.last().map_or(self.planes(), |column| column.end)
    }

    /// The size of a tile in 4-byte words.
    pub fn tile_words(&self) -> usize {
        (self.weight_plane + 1) * TILE_ROWS + self.columns.len() * self.code_bytes * TILE_ROWS / 4
    }
}

pub(crate) enum TileCodes<'a> {
    Narrow(&'a [[u8; TILE_ROWS]]),
    Wide(&'a [[u16; TILE_ROWS]]),
    Full(&'a [[u32; TILE_ROWS]]),
}

pub(crate) struct Tile<'a> {
    /// The dense features, then the bias.
    pub planes: &'a [Plane],
    /// 0 for padding.
    pub weights: &'a Plane,
    pub codes: TileCodes<'a>,
}

pub(crate) struct Tiles {
    pub inputs: Inputs,
    /// Each stratum's tiles.
    pub strata: Vec<Range<usize>>,
    /// The largest magnitude in any plane.
    pub largest: f64,
    /// Σ weight · ‖x − centre‖², with the one-hot features uncentred.
    pub norms: f64,
    pub words: Aligned,
}

impl Tiles {
    /// Packs each range of `rows` as one stratum, with `centre` taken off the dense features.
    /// `weight` gives a row's weight by its number.
    pub fn new(
        source: &dyn FeatureSource,
        rows: &[u32],
        strata: &[Range<usize>],
        centre: &[f64],
        weight: Option<&(dyn Fn(u32) -> f32 + Sync)>,
    ) -> Self {
        let inputs = Inputs::new(&source.shape(), weight.is_some());
        let tile_words = inputs.tile_words();
        let (mut tile_ranges, mut tile_count) = (Vec::new(), 0);
        for count in strata.iter().map(|stratum| stratum.len().div_ceil(TILE_ROWS)) {
            tile_ranges.push(tile_count..tile_count + count);
            tile_count += count;
        }
        let mut words = Aligned::zeros(tile_count * tile_words);
        let (mut largest, mut norms) = (1.0_f32, 0.0);
        let batch = block_rows(inputs.dense + inputs.columns.len()).div_ceil(2 * TILE_ROWS);
        let pack_batch = |(tiles, rows): (&mut [f32], &[u32])| {
            let (features, mut norms) = (source.encode(rows), 0.0);
            for (index, tile) in tiles.chunks_exact_mut(tile_words).enumerate() {
                let part = index * TILE_ROWS..rows.len().min((index + 1) * TILE_ROWS);
                let weights = rows[part.clone()].iter().map(|&row| weight.map_or(1.0, |w| w(row)));
                norms += pack(tile, &inputs, &features, part, centre, weights);
            }
            let planes =
                tiles.chunks_exact(tile_words).map(|tile| &tile[..inputs.planes() * TILE_ROWS]);
            // Magnitudes are in the order of their bits, which vectorises where `max` does not.
            let bits = planes.filter_map(|planes| planes.iter().map(|x| x.abs().to_bits()).max());
            (f32::from_bits(bits.max().unwrap_or(0)), norms)
        };
        for (stratum, tiles) in strata.iter().zip(&tile_ranges) {
            let target = &mut words[tiles.start * tile_words..tiles.end * tile_words];
            let batches = (target.par_chunks_mut(batch * tile_words))
                .zip(rows[stratum.clone()].par_chunks(batch * TILE_ROWS));
            for (magnitude, more) in batches.map(pack_batch).collect::<Vec<_>>() {
                (largest, norms) = (largest.max(magnitude), norms + more);
            }
        }
        Self { inputs, strata: tile_ranges, largest: f64::from(largest), norms, words }
    }

    /// Empty after the last tile.
    #[inline]
    pub fn words_of(&self, tile: usize) -> &[f32] {
        let words = self.inputs.tile_words();
        self.words.get(tile * words..(tile + 1) * words).unwrap_or_default()
    }

    #[inline]
    pub fn tile(&self, index: usize) -> Tile<'_> {
        let tile_words = self.inputs.tile_words();
        let words = &self.words[index * tile_words..][..tile_words];
        let (planes, codes) = words.split_at((self.inputs.weight_plane + 1) * TILE_ROWS);
        let planes = planes.as_chunks().0;
        let codes = match self.inputs.code_bytes {
            1 => TileCodes::Narrow(bytemuck::cast_slice(codes).as_chunks().0),
            2 => TileCodes::Wide(bytemuck::cast_slice(codes).as_chunks().0),
            _ => TileCodes::Full(bytemuck::cast_slice(codes).as_chunks().0),
        };
        let weights = &planes[self.inputs.weight_plane];
        Tile { planes: &planes[..self.inputs.planes()], weights, codes }
    }
}

/// Fills one tile with some of the `features`' rows, and returns their weighted norms.
fn pack(
    tile: &mut [f32],
    inputs: &Inputs,
    features: &Features,
    rows: Range<usize>,
    centre: &[f64],
    weights: impl Iterator<Item = f32>,
) -> f64 {
    let (planes, codes) = tile.split_at_mut((inputs.weight_plane + 1) * TILE_ROWS);
    let (planes, mut norms) = (planes.as_chunks_mut::<TILE_ROWS>().0, [0.0; TILE_ROWS]);
    let (dense, columns) = (inputs.dense, inputs.columns.len());
    let values = &features.dense[rows.start * dense..rows.end * dense];
    for (feature, (plane, centre)) in planes[..dense].iter_mut().zip(centre).enumerate() {
        for ((cell, norm), row) in plane.iter_mut().zip(&mut norms).zip(values.chunks_exact(dense))
        {
            *cell = (row[feature] - centre) as f32;
            *norm += (row[feature] - centre).powi(2);
        }
    }
    let values = &features.codes[rows.start * columns..rows.end * columns];
    for (column, cells) in codes.chunks_exact_mut(inputs.code_bytes * TILE_ROWS / 4).enumerate() {
        let (levels, own) = (features.shape.levels[column], values.chunks_exact(columns));
        let own = own.map(|row| row[column]).zip(&mut norms).map(|(code, norm)| {
            *norm += f64::from((code as usize) < levels);
            code
        });
        match inputs.code_bytes {
            1 => own.zip(cast_slice_mut::<f32, u8>(cells)).for_each(|(code, at)| *at = code as u8),
            2 => own.zip(cast_slice_mut::<f32, u16>(cells)).for_each(|(c, at)| *at = c as u16),
            _ => own.zip(cast_slice_mut::<f32, u32>(cells)).for_each(|(code, at)| *at = code),
        }
    }
    planes[dense][..rows.len()].fill(1.0);
    let plane = &mut planes[inputs.weight_plane];
    plane.iter_mut().zip(weights).for_each(|(cell, weight)| *cell = weight);
    crate::optim::dot(&plane.map(f64::from), &norms)
}
