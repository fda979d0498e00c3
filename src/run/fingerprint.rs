//! Recognises a table that a model has seen, whatever the order of its rows and columns and
//! however it was saved. It hashes the *encoded* rows, so it ignores columns the model does not use.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::data::FeatureSource;
use crate::problem::lfr::block_rows;

/// Model files hold these, so the hash must never change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    pub rows: usize,
    pub hash: String,
}

/// SplitMix64's finaliser.
pub(crate) fn mix(state: u64, value: u64) -> u64 {
    let mut x = (state ^ value).wrapping_add(0x9e37_79b9_7f4a_7c15);
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// Each row's hash, which also covers a number of the caller's.
pub(super) fn row_hashes(
    source: &dyn FeatureSource,
    rows: &[u32],
    extra: impl Fn(u32) -> u64 + Send + Sync,
) -> impl ParallelIterator<Item = u64> {
    let shape = source.shape();
    let hash_block = move |rows: &[u32]| {
        let features = source.encode(rows);
        let hash_row = |(index, &row): (usize, &u32)| {
            // Steps of 2⁻¹⁶ absorb the last bits that a trip through decimal text can change.
            let dense =
                features.dense_row(index).iter().map(|x| (x * 65536.0).round() as i64 as u64);
            dense
                .chain(features.code_row(index).iter().map(|&code| code.into()))
                .fold(extra(row), mix)
        };
        rows.iter().enumerate().map(hash_row).collect::<Vec<u64>>()
    };
    rows.par_chunks(block_rows(shape.dense + shape.levels.len())).flat_map_iter(hash_block)
}

impl Fingerprint {
    pub fn of(source: &dyn FeatureSource, rows: &[u32]) -> Self {
        Self::with(source, rows, |_| 0)
    }

    /// Also covers a number of the caller's for each row.
    pub fn with(
        source: &dyn FeatureSource,
        rows: &[u32],
        extra: impl Fn(u32) -> u64 + Send + Sync,
    ) -> Self {
        let hash = row_hashes(source, rows, extra).reduce(|| 0, u64::wrapping_add);
        Self { rows: rows.len(), hash: format!("{hash:016x}") }
    }

    /// Adds the fingerprints of nested sets of rows to `seen`, each once. Returns whether any was
    /// there already.
    pub fn record(seen: &mut Vec<Self>, source: &dyn FeatureSource, nested: &[&[u32]]) -> bool {
        let mut known = false;
        for (index, rows) in nested.iter().enumerate() {
            if nested[..index].iter().all(|earlier| earlier.len() != rows.len()) {
                let fingerprint = Self::of(source, rows);
                if seen.contains(&fingerprint) {
                    known = true;
                } else {
                    seen.push(fingerprint);
                }
            }
        }
        known
    }
}
