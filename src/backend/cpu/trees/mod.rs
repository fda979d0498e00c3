//! Grows and walks trees on all cores.

mod bundles;
mod grower;
mod histogram;
mod search;
mod span;

use std::sync::atomic::{AtomicUsize, Ordering};

use fearless_simd::Level;
use rayon::prelude::*;

pub(crate) use self::bundles::Bundles;
use self::grower::Grower;
use crate::trees::{Binned, BoostTask, Forest, GoOn, Growth, add_trees};

/// The rows that one thread walks at a time.
const WALKED_ROWS: usize = 4096;

/// Each forest has a thread, or several once the unfinished ones are fewer than the threads.
pub(crate) fn boost(
    level: Level,
    bundles: &Bundles<'_>,
    tasks: &[BoostTask],
    go_on: GoOn,
) -> Vec<Growth> {
    let unfinished = AtomicUsize::new(tasks.len());
    let of_task = |task: &BoostTask| {
        let (mut grower, mut growth) = (Grower::new(level, bundles, task), Growth::new(task));
        while growth.wanted() > 0 && go_on() {
            let threads = rayon::current_num_threads().div_ceil(unfinished.load(Ordering::Relaxed));
            growth.push(grower.grow(threads));
        }
        unfinished.fetch_sub(1, Ordering::Relaxed);
        growth
    };
    tasks.par_iter().with_max_len(1).map(of_task).collect()
}

pub(crate) fn walk(level: Level, forests: &[Forest], binned: &Binned) -> Vec<Vec<f32>> {
    let of_forest = |forest: &Forest| {
        let mut margins = vec![forest.start; binned.rows];
        margins.par_chunks_mut(WALKED_ROWS).enumerate().for_each(|(block, margins)| {
            add_trees(level, &forest.trees, binned, block * WALKED_ROWS, margins);
        });
        margins
    };
    forests.par_iter().map(of_forest).collect()
}

#[cfg(test)]
pub(crate) fn histograms(binned: &Binned, task: &BoostTask) -> crate::trees::Histograms {
    let bundles = Bundles::new(binned);
    let mut grower = Grower::new(super::level(), &bundles, task);
    let last = (0..task.params.trees).map(|_| grower.grow(3)).reduce(|_, last| last).unwrap();
    let cells = bundles.cells[task.columns - 1].end;
    let leaves = &grower.histograms[..last.tree.values.len().min(task.params.leaves - 1)];
    leaves.iter().map(|histogram| histogram[..cells].to_vec()).collect()
}
