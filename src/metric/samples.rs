//! Growing samples of many comparisons, whose fits give the whole fit its start.

use rayon::prelude::*;

use super::program::Program;
use crate::problem::comparisons::Comparisons;
use crate::run::fingerprint::mix;

/// The first sample has so many comparisons, or so many for each parameter if that is more.
const FIRST: usize = 1 << 16;
const PER_PARAMETER: usize = 100;
const GROWTH: usize = 4;
/// No sample holds more than one in so many of the comparisons.
const SPARED: usize = 16;
/// A sample leaves items out only as far as so many stay for each parameter.
const ITEMS_PER_PARAMETER: usize = 16;

/// Each sample, and the program in which its loss stands for that of all the comparisons.
pub(super) fn growing(
    data: &Comparisons,
    program: Program,
    seed: u64,
) -> impl Iterator<Item = (Comparisons, Program)> {
    let first = FIRST.max(PER_PARAMETER * program.len());
    let sizes = std::iter::successors(Some(first), |size| size.checked_mul(GROWTH));
    sizes.take_while(|&size| size <= data.len() / SPARED).filter_map(move |size| {
        let drawn = draw(data, program, size as f64 / data.len() as f64, seed);
        let sample = (!drawn.is_empty()).then(|| data.select(&drawn))?;
        let cost = program.cost * data.total_weight() / sample.total_weight();
        Some((sample, Program { cost, ..program }))
    })
}

/// Takes each comparison with this chance. A pass costs something for each item too, so of many items
/// only some are kept, and the triplets among those.
fn draw(data: &Comparisons, program: Program, chance: f64, seed: u64) -> Vec<usize> {
    let are_triplets = !program.has_pairs && data.far_anchors.is_none();
    let needed = (ITEMS_PER_PARAMETER * program.len()) as f64 / data.items.rows as f64;
    let of_item = if are_triplets { chance.cbrt().max(needed).min(1.0) } else { 1.0 };
    let passes = |stream: u64, at: usize, chance: f64| {
        mix(mix(seed, stream), at as u64) <= (chance * u64::MAX as f64) as u64
    };
    let is_kept: Vec<bool> = (0..data.items.rows).map(|item| passes(0, item, of_item)).collect();
    let is_drawn = |&at: &usize| {
        data.triplets[at].iter().fold(true, |all, &item| all & is_kept[item as usize])
            && passes(1, at, chance / of_item.powi(3))
            && data.weight(at) > 0.0
    };
    (0..data.len()).into_par_iter().filter(is_drawn).collect()
}
