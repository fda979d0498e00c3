//! Grows and walks trees on all cores.

mod bundles;
mod grower;
mod histogram;
mod search;
mod span;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use fearless_simd::Level;
use rayon::prelude::*;

pub(crate) use self::bundles::Bundles;
use self::grower::Grower;
use crate::trees::{Binned, BoostTask, Forest, GoOn, Growth, add_trees};

/// The trees that a forest grows before the next has its turn.
const TURN: usize = 10;
/// The rows that one thread walks at a time.
const WALKED_ROWS: usize = 4096;

/// The forests take turns on the threads, so that a deadline finds them all about as far. Once the
/// unfinished ones are fewer than the threads, each has several.
pub(crate) fn boost(
    level: Level,
    bundles: &Bundles<'_>,
    tasks: &[BoostTask],
    go_on: GoOn,
) -> Vec<Growth> {
    let mut growths = Vec::from_iter(tasks.iter().map(Growth::new));
    let growers = tasks.par_iter().map(|task| Grower::new(level, bundles, task));
    let queue: Mutex<VecDeque<_>> = Mutex::new(growers.zip(&mut growths).collect());
    let waiting = || queue.lock().unwrap_or_else(PoisonError::into_inner);
    let next = || waiting().pop_front();
    let (threads, unfinished) = (rayon::current_num_threads(), AtomicUsize::new(tasks.len()));
    (0..threads.min(tasks.len())).into_par_iter().with_max_len(1).for_each(|_| {
        while let Some((mut grower, growth)) = next() {
            for _ in 0..growth.wanted().min(TURN) {
                if !go_on() {
                    return;
                }
                growth.push(grower.grow(threads.div_ceil(unfinished.load(Ordering::Relaxed))));
            }
            if growth.wanted() > 0 {
                waiting().push_back((grower, growth));
            } else {
                unfinished.fetch_sub(1, Ordering::Relaxed);
            }
        }
    });
    drop(queue);
    growths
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
    let mut grower = Grower::new(crate::simd::level(), &bundles, task);
    let last = (0..task.params.trees).map(|_| grower.grow(3)).reduce(|_, last| last).unwrap();
    let cells = bundles.cells[task.columns - 1].end;
    let leaves = &grower.histograms[..last.tree.values.len().min(task.params.leaves - 1)];
    leaves.iter().map(|histogram| histogram[..cells].to_vec()).collect()
}
