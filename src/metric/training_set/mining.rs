//! Turns class labels into triplets.

use rand::seq::SliceRandom;

use super::labels::Classes;
use crate::backend::neighbours;
use crate::data::{Answers, FeatureSource, Triplet};
use crate::diagnostic::{Notices, Result, bail, message};
use crate::problem::neighbours::Neighbourhood;
use crate::run::random::{self, Purpose};

const SAME_CLASS: usize = 3;
const OTHER_CLASS: usize = 10;
/// The most rows that are searched together. More are dealt into blocks, so that the time is linear.
const BLOCK: usize = 25_000;
/// A class is dealt in runs of at least so many rows, so that each row has some of its own in its block.
const RUN: usize = 16;

/// The triplets to fit and those to test on. Held-out rows form triplets only among themselves.
pub(super) fn training_and_test(
    source: &dyn FeatureSource,
    classes: &Classes<'_>,
    notices: &mut Notices,
) -> Result<(Answers, Answers)> {
    let (training, reached) = mine(source, classes, &classes.training, notices)?;
    let (test, _) = mine(source, classes, &classes.held_out, notices)?;
    let rows = classes.training.len();
    if reached < rows && classes.config.run.interrupted() {
        bail!(Interrupted, "the search for neighbours did not finish, so there is no model yet");
    } else if reached < rows && training.is_empty() {
        bail!(Missed, "the time ran out in the search for neighbours, so there is no model; "
            "raise " [max_time]);
    } else if reached < rows {
        notices.warn(message!("the search for neighbours stopped at half of " [max_time] ", so "
            "only {reached} of the {rows} rows anchor triplets"));
    } else if training.is_empty() {
        bail!(Data, [holdout] " leaves one side without two rows of a class and one of another; "
            "change it");
    }
    Ok((training.into(), test.into()))
}

/// Pairs each of `rows` with its nearest rows of the same class and of other classes. A row alone in
/// its class is never an anchor, but can be the far item. At half of the time limit it returns what it
/// has, which is a random part. The count is of the rows that were reached.
fn mine(
    source: &dyn FeatureSource,
    classes: &Classes<'_>,
    rows: &[u32],
    notices: &mut Notices,
) -> Result<(Vec<Triplet>, usize)> {
    let (run, stopped) = (classes.config.run, || classes.config.must_stop(0.5));
    let (mut triplets, mut reached, mut chosen) = (Vec::new(), 0, None);
    let mut random = random::stream(run.seed, Purpose::Sample, 1);
    let mut shuffled = rows.to_vec();
    shuffled.shuffle(&mut random);
    for block in blocks(shuffled, &classes.of_row, BLOCK).iter().take_while(|_| !stopped()) {
        let (points, of_block) = (source.encode(block), classes.of(block));
        let among = Neighbourhood {
            points: &points,
            candidates: block.len(),
            classes: Some(&of_block),
            wanted: [SAME_CLASS, OTHER_CLASS],
        };
        let backend = match &mut chosen {
            Some(backend) => backend,
            None => chosen.insert(neighbours::choose(&run.placement, among, rows.len())?),
        };
        let mut queries = Vec::from_iter(0..block.len() as u32);
        queries.shuffle(&mut random);
        let found = neighbours::nearest(backend, among, &queries, stopped)?;
        let mut found: Vec<_> = queries.into_iter().zip(found).collect();
        found.sort_unstable_by_key(|(anchor, _)| *anchor);
        reached += found.len();
        let row = |at: u32| block[at as usize];
        for (anchor, [same, other]) in found {
            for (_, near) in same {
                triplets.extend(other.iter().map(|far| [anchor, near, far.1].map(row)));
            }
        }
    }
    chosen.into_iter().for_each(|backend| notices.merge(backend.notices));
    Ok((triplets, reached))
}

/// Deals the rows into sorted blocks of about `size` at most, each a sample of the classes.
fn blocks(mut rows: Vec<u32>, class_of: &[Option<u32>], size: usize) -> Vec<Vec<u32>> {
    let mut blocks = vec![Vec::new(); rows.len().div_ceil(size)];
    rows.sort_by_key(|&row| class_of[row as usize]);
    let mut turns = (0..blocks.len()).cycle();
    for class in rows.chunk_by(|&a, &b| class_of[a as usize] == class_of[b as usize]) {
        let runs = (class.len() / RUN).clamp(1, blocks.len());
        for (run, block) in (0..runs).zip(&mut turns) {
            blocks[block].extend(&class[run * class.len() / runs..(run + 1) * class.len() / runs]);
        }
    }
    blocks.iter_mut().for_each(|block| block.sort_unstable());
    blocks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_divide_large_classes_and_keep_small_ones_together() {
        let class_of: Vec<_> =
            (0..4000).map(|row| Some(if row < 3000 { row % 2 } else { row / 5 })).collect();
        let blocks = blocks((0..4000).collect(), &class_of, 1000);
        let mut all = blocks.concat();
        all.sort_unstable();
        assert_eq!((blocks.len(), all), (4, Vec::from_iter(0..4000)));
        for block in blocks {
            let of =
                |class| block.iter().filter(|&&row| class_of[row as usize] == Some(class)).count();
            assert_eq!((block.len(), of(0), of(1)), (1000, 375, 375));
            assert!((600..800).all(|class| of(class) % 5 == 0));
        }
    }
}
