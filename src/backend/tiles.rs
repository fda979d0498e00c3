//! The f32 layout that the CPU and GPU kernels both read.
//!
//! A tile holds 64 rows of one group, column by column:
//!
//! | Part | Size |
//! |---|---|
//! | centred dense features | `dense` planes of 64 f32 |
//! | 1 for a row and 0 for padding, which also feeds the bias | one plane |
//! | labels | 64 bytes |
//! | category codes | 64 u8, u16 or u32 per column |

use std::ops::Range;

use rayon::prelude::*;

use super::aligned::Aligned;
use crate::data::{FeatureSource, Shape};
use crate::problem::lfr::LfrData;

pub(crate) const TILE_ROWS: usize = 64;
/// Each group starts on a block of this many tiles, the rows of one GPU workgroup.
pub(crate) const BLOCK_TILES: usize = 4;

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
}

impl Inputs {
    pub fn new(shape: &Shape) -> Self {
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
        Self { dense: shape.dense, columns, of_feature, code_bytes }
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
        self.planes() * TILE_ROWS + (1 + self.columns.len() * self.code_bytes) * TILE_ROWS / 4
    }
}

pub(crate) enum Codes<'a> {
    Narrow(&'a [[u8; TILE_ROWS]]),
    Wide(&'a [[u16; TILE_ROWS]]),
    Full(&'a [[u32; TILE_ROWS]]),
}

pub(crate) struct Tile<'a> {
    /// The dense features, then the bias.
    pub planes: &'a [Plane],
    pub labels: &'a [u8],
    pub codes: Codes<'a>,
}

pub(crate) struct Tiles {
    pub inputs: Inputs,
    /// Each group's tiles that hold rows.
    pub groups: Vec<Range<usize>>,
    /// The largest magnitude in any plane.
    pub largest: f64,
    words: Aligned,
}

impl Tiles {
    pub fn for_lfr(data: &LfrData<'_>) -> Self {
        Self::new(data.source, &data.rows, &data.groups, &data.mean, data.labels)
    }

    /// Packs each range of `rows` as one group, with `centre` taken off the dense features.
    pub fn new(
        source: &dyn FeatureSource,
        rows: &[u32],
        groups: &[Range<usize>],
        centre: &[f64],
        labels: Option<&[u8]>,
    ) -> Self {
        let inputs = Inputs::new(&source.shape());
        let tile_words = inputs.tile_words();
        let mut tile_count = 0;
        let tile_ranges: Vec<Range<usize>> = (groups.iter())
            .map(|group| {
                let tiles = tile_count..tile_count + group.len().div_ceil(TILE_ROWS);
                tile_count = tiles.end.next_multiple_of(BLOCK_TILES);
                tiles
            })
            .collect();
        let mut words = Aligned::zeros(tile_count * tile_words);
        let mut largest = 1.0_f32;
        for (group, tiles) in groups.iter().zip(&tile_ranges) {
            let target = &mut words[tiles.start * tile_words..tiles.end * tile_words];
            let in_group = (target.par_chunks_mut(tile_words))
                .zip(rows[group.clone()].par_chunks(TILE_ROWS))
                .map(|(tile, rows)| pack(tile, &inputs, source, rows, centre, labels))
                .reduce(|| 0.0, f32::max);
            largest = largest.max(in_group);
        }
        Self { inputs, groups: tile_ranges, largest: f64::from(largest), words }
    }

    pub fn words(&self) -> &[f32] {
        &self.words
    }

    #[inline]
    pub fn tile(&self, index: usize) -> Tile<'_> {
        let tile_words = self.inputs.tile_words();
        let words = &self.words[index * tile_words..][..tile_words];
        let (planes, rest) = words.split_at(self.inputs.planes() * TILE_ROWS);
        let (labels, codes) = rest.split_at(TILE_ROWS / 4);
        let codes = match self.inputs.code_bytes {
            1 => Codes::Narrow(bytemuck::cast_slice(codes).as_chunks().0),
            2 => Codes::Wide(bytemuck::cast_slice(codes).as_chunks().0),
            _ => Codes::Full(bytemuck::cast_slice(codes).as_chunks().0),
        };
        Tile { planes: planes.as_chunks().0, labels: bytemuck::cast_slice(labels), codes }
    }
}

/// Fills one tile and returns its largest magnitude.
fn pack(
    tile: &mut [f32],
    inputs: &Inputs,
    source: &dyn FeatureSource,
    rows: &[u32],
    centre: &[f64],
    labels: Option<&[u8]>,
) -> f32 {
    let features = source.encode(rows);
    let (planes, rest) = tile.split_at_mut(inputs.planes() * TILE_ROWS);
    let (label_bytes, codes) = rest.split_at_mut(TILE_ROWS / 4);
    let label_bytes: &mut [u8] = bytemuck::cast_slice_mut(label_bytes);
    for (lane, &row) in rows.iter().enumerate() {
        for (feature, (x, centre)) in features.dense_row(lane).iter().zip(centre).enumerate() {
            planes[feature * TILE_ROWS + lane] = (x - centre) as f32;
        }
        planes[inputs.dense * TILE_ROWS + lane] = 1.0;
        label_bytes[lane] = labels.map_or(0, |labels| labels[row as usize]);
        for (column, &code) in features.code_row(lane).iter().enumerate() {
            let at = column * TILE_ROWS + lane;
            match inputs.code_bytes {
                1 => bytemuck::cast_slice_mut::<f32, u8>(codes)[at] = code as u8,
                2 => bytemuck::cast_slice_mut::<f32, u16>(codes)[at] = code as u16,
                _ => bytemuck::cast_slice_mut::<f32, u32>(codes)[at] = code,
            }
        }
    }
    planes.iter().fold(0.0, |largest, x| largest.max(x.abs()))
}
