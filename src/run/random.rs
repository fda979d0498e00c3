//! Seeded random streams that are the same on every platform.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Each use has its own stream, so that one never shifts another.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Start = 1,
    Holdout,
    Validation,
    Permutation,
    Draw,
    Sample,
    Synthetic,
    Folds,
}

pub(crate) fn stream(seed: u64, purpose: Purpose, index: usize) -> ChaCha8Rng {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    random.set_stream((purpose as u64) << 32 | index as u64);
    random
}

/// A standard normal number, by the Box–Muller transform.
pub(crate) fn normal(random: &mut ChaCha8Rng) -> f64 {
    let radius = (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt();
    radius * (std::f64::consts::TAU * random.random::<f64>()).cos()
}

/// Splits `rows` into (kept, set aside), keeping their order. Each stratum gives up `fraction` of
/// its rows, but never its last one.
pub(crate) fn split(
    rows: &[u32],
    fraction: f64,
    stratum: impl Fn(u32) -> usize,
    mut random: ChaCha8Rng,
) -> (Vec<u32>, Vec<u32>) {
    let mut left: Vec<usize> = Vec::new();
    for &row in rows {
        left.resize(left.len().max(stratum(row) + 1), 0);
        left[stratum(row)] += 1;
    }
    // Rounding the running total keeps many small strata from all rounding the same way.
    let (mut seen, mut taken, mut wanted) = (0, 0, Vec::new());
    for &size in &left {
        seen += size;
        let due = ((seen as f64 * fraction).round() as usize).saturating_sub(taken);
        let share = due.min(size.saturating_sub(1));
        taken += share;
        wanted.push(share);
    }
    rows.iter().partition(|&&row| {
        let stratum = stratum(row);
        let set_aside = random.random_range(0..left[stratum] as u64) < wanted[stratum] as u64;
        left[stratum] -= 1;
        wanted[stratum] -= usize::from(set_aside);
        !set_aside
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_split_takes_its_share_of_each_stratum_and_loses_no_row() {
        let rows: Vec<u32> = (0..1001).collect();
        let stratum = |row: u32| if row == 1000 { 2 } else { usize::from(row < 100) };
        let (kept, aside) = split(&rows, 0.3, stratum, stream(1, Purpose::Holdout, 0));
        assert_eq!((aside.len(), aside.iter().filter(|&&row| row < 100).count()), (300, 30));
        assert!(kept.contains(&1000) && kept.is_sorted() && aside.is_sorted());
        let mut all = [kept, aside].concat();
        all.sort_unstable();
        assert_eq!(all, rows);
    }
}
