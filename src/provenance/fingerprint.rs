//! Recognises a table that a model has seen, whatever the order of its rows and columns and
//! however it was saved. It hashes the *encoded* rows, so it ignores columns the model does not use.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::data::{FeatureSource, Features};
use crate::problem::moments::block_rows;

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

/// Mixes each row's features into its hash. A few rows go abreast, since each step waits for the last.
pub(crate) fn mix_in(hashes: &mut [u64], features: &Features, bits: impl Fn(f64) -> u64) {
    const ABREAST: usize = 16;
    let (dense, coded) = (features.shape.dense, features.shape.levels.len());
    for (hashes, first) in hashes.chunks_mut(ABREAST).zip((0..).step_by(ABREAST)) {
        for column in 0..dense {
            for (hash, row) in hashes.iter_mut().zip(first..) {
                *hash = mix(*hash, bits(features.dense[row * dense + column]));
            }
        }
        for column in 0..coded {
            for (hash, row) in hashes.iter_mut().zip(first..) {
                *hash = mix(*hash, features.codes[row * coded + column].into());
            }
        }
    }
}

/// Each row's hash, which also covers a number of the caller's.
pub(crate) fn row_hashes(
    source: &dyn FeatureSource,
    rows: &[u32],
    extra: impl Fn(u32) -> u64 + Send + Sync,
) -> impl ParallelIterator<Item = u64> {
    let shape = source.shape();
    let hash_block = move |rows: &[u32]| {
        let mut hashes = Vec::from_iter(rows.iter().map(|&row| extra(row)));
        // Steps of 2⁻¹⁶ absorb the last bits that a trip through decimal text can change.
        mix_in(&mut hashes, &source.encode(rows), |x| rounded(x * 65536.0) as u64);
        hashes
    };
    rows.par_chunks(block_rows(shape.columns())).flat_map_iter(hash_block)
}

/// A number of rows and the sum of their hashes, which no order of the rows changes.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct HashSum {
    pub rows: usize,
    pub sum: u64,
}

impl HashSum {
    pub fn of(source: &dyn FeatureSource, rows: &[u32]) -> Self {
        Self::with(source, rows, |_| 0)
    }

    /// Also covers a number of the caller's for each row.
    pub fn with(
        source: &dyn FeatureSource,
        rows: &[u32],
        extra: impl Fn(u32) -> u64 + Send + Sync,
    ) -> Self {
        let sum = row_hashes(source, rows, extra).reduce(|| 0, u64::wrapping_add);
        Self { rows: rows.len(), sum }
    }
}

impl std::ops::Add for HashSum {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { rows: self.rows + other.rows, sum: self.sum.wrapping_add(other.sum) }
    }
}

impl From<HashSum> for Fingerprint {
    fn from(HashSum { rows, sum }: HashSum) -> Self {
        Self { rows, hash: format!("{sum:016x}") }
    }
}

/// `x.round() as i64`, without the call into libm that baseline x86-64 makes for it.
#[inline]
fn rounded(x: f64) -> i64 {
    (x + 0.5_f64.next_down().copysign(x)) as i64
}

#[cfg(test)]
mod tests {
    #[test]
    fn rounding_is_the_standard_librarys() {
        let halves = (0..70).flat_map(|power| [0.0, 0.5, 1.0, 1.5].map(|x| 2_f64.powi(power) - x));
        for x in halves.flat_map(|x| [x.next_down(), x, x.next_up()]).flat_map(|x| [x, -x]) {
            assert_eq!(super::rounded(x), x.round() as i64, "{x}");
        }
    }
}
