//! The random choices of an audit.

use rand::seq::index;

use crate::run::random::{self, Purpose};

/// The most rows that the slow measures look at.
pub(super) const SAMPLE_ROWS: usize = 20_000;

/// Each choice has a stream of its own.
#[derive(Clone, Copy)]
pub(super) enum RandomChoice {
    Rows,
    Folds,
    Directions,
    People,
}

impl RandomChoice {
    pub fn stream(self, seed: u64) -> rand_chacha::ChaCha8Rng {
        random::stream(seed, Purpose::Sample, self as usize)
    }
}

/// At most `most` of `rows`, in their order.
pub(super) fn sample(rows: &[u32], most: usize, seed: u64) -> Vec<u32> {
    if rows.len() <= most {
        return rows.to_vec();
    }
    let mut places =
        index::sample(&mut RandomChoice::Rows.stream(seed), rows.len(), most).into_vec();
    places.sort_unstable();
    places.into_iter().map(|place| rows[place]).collect()
}
