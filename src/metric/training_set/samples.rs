//! Samples of many comparisons: growing ones, whose fits give the main fit its start, and the one on
//! which its settings are chosen.

use rayon::prelude::*;

use super::labels::Classes;
use crate::data::{Answers, Triplet};
use crate::io::Table;
use crate::metric::config::MetricConfig;
use crate::metric::program::Program;
use crate::problem::comparisons::Comparisons;
use crate::provenance::fingerprint::mix;
use crate::run::{RunOptions, Sampling};

/// The first sample has so many comparisons, or so many for each parameter if that is more.
const FIRST: usize = 1 << 16;
const PER_PARAMETER: usize = 100;
const GROWTH: usize = 4;
/// No sample holds more than one in so many of the comparisons.
const SPARED: usize = 16;
/// A sample leaves items out only as far as so many stay for each parameter.
const ITEMS_PER_PARAMETER: usize = 16;

/// A search takes so many comparisons, or so many for each parameter of its largest form if that is more.
const SEARCHED: (usize, usize) = (1 << 17, 25);
const TRIPLETS_PER_ROW: usize = 30;
/// A sample of labelled rows leaves out whole classes rather than leave them with fewer.
const ROWS_PER_CLASS: f64 = 20.0;

/// The share of so many comparisons that a search takes, if that saves much and is allowed.
fn searched_share(comparisons: usize, parameters: usize, run: &RunOptions) -> Option<f64> {
    let share = SEARCHED.0.max(SEARCHED.1 * parameters) as f64 / comparisons as f64;
    (share < 0.5 && run.sample != Sampling::Off).then_some(share)
}

/// A random draw that depends only on its arguments.
fn is_drawn(seed: u64, stream: u64, at: usize, probability: f64) -> bool {
    mix(mix(seed, stream), at as u64) <= (probability * u64::MAX as f64) as u64
}

/// Draws each of so many items, and gives the test of whether all of a triplet's items were drawn.
fn draw_items(seed: u64, stream: u64, items: usize, probability: f64) -> impl Fn(&Triplet) -> bool {
    let is_kept = Vec::from_iter((0..items).map(|item| is_drawn(seed, stream, item, probability)));
    move |triplet| triplet.iter().fold(true, |all, &item| all & is_kept[item as usize])
}

/// The answers to search on, unless that is all of them. Of many items with features, only some are
/// kept, as in [`draw`].
pub fn of_answers(all: &Answers, parameters: usize, config: &MetricConfig<'_>) -> Option<Answers> {
    let run = config.run;
    let share = searched_share(all.len(), parameters, run)?;
    let are_triplets =
        all.far_anchors.is_none() && all.triplets.iter().all(|&[a, b, d]| a != b && a != d);
    let items = config.table.map(Table::rows).filter(|_| are_triplets && all.count() == all.len());
    let needed = items.map_or(1.0, |items| (4 * parameters).max(10_000) as f64 / items as f64);
    let of_item = share.cbrt().max(needed).min(1.0);
    let has_items = draw_items(run.seed, 2, items.unwrap_or(0), of_item);
    let takes = |at: usize, probability| is_drawn(run.seed, 3, all.number(at), probability);
    let sample = all.filter(|at| {
        (of_item == 1.0 || has_items(&all.triplets[at])) && takes(at, share / of_item.powi(3))
    });
    // A few items may be in most of the triplets, and those may have been left out.
    let is_typical = 4.0 * sample.len() as f64 > share * all.len() as f64;
    Some(if is_typical { sample } else { all.filter(|at| takes(at, share)) })
}

/// The labelled rows to search on, unless that is all of them.
pub fn of_rows<'a>(all: &Classes<'a>, parameters: usize) -> Option<Classes<'a>> {
    let run = all.config.run;
    let share = searched_share(TRIPLETS_PER_ROW * all.training.len(), parameters, run)?;
    let per_class = all.training.len() as f64 / all.names.len() as f64;
    let of_class = (share * per_class / ROWS_PER_CLASS).clamp(share, 1.0);
    let takes = |&row: &u32| {
        let class = all.of_row[row as usize].unwrap_or(0) as usize;
        is_drawn(run.seed, 2, class, of_class)
            && is_drawn(run.seed, 3, row as usize, share / of_class)
    };
    let training: Vec<u32> = all.training.iter().copied().filter(takes).collect();
    let classes = all.of(&training);
    let has_two_classes = classes.iter().any(|&class| class != classes[0]);
    has_two_classes.then(|| Classes { training, held_out: Vec::new(), ..all.clone() })
}

/// Ever larger samples of the comparisons.
pub(crate) fn growing(
    data: &Comparisons,
    program: Program,
    seed: u64,
) -> impl Iterator<Item = Comparisons> {
    let first = FIRST.max(PER_PARAMETER * program.len());
    let sizes = std::iter::successors(Some(first), |size| size.checked_mul(GROWTH));
    sizes.take_while(|&size| size <= data.len() / SPARED).filter_map(move |size| {
        let drawn = draw(data, program, size as f64 / data.len() as f64, seed);
        (!drawn.is_empty()).then(|| data.select(&drawn))
    })
}

/// Takes about this share of the comparisons. A pass costs something for each item too, so of many
/// items only some are kept, and the triplets among those.
fn draw(data: &Comparisons, program: Program, share: f64, seed: u64) -> Vec<usize> {
    let are_triplets = !program.has_pairs && data.far_anchors.is_none();
    let needed = (ITEMS_PER_PARAMETER * program.len()) as f64 / data.items.rows as f64;
    let of_item = if are_triplets { share.cbrt().max(needed).min(1.0) } else { 1.0 };
    let has_items = draw_items(seed, 0, data.items.rows, of_item);
    let takes = |&at: &usize| {
        has_items(&data.triplets[at])
            && is_drawn(seed, 1, at, share / of_item.powi(3))
            && data.weight(at) > 0.0
    };
    (0..data.len()).into_par_iter().filter(takes).collect()
}
