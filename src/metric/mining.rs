//! Turns class labels into triplets.

use rand::seq::SliceRandom;

use super::labels::Classes;
use crate::backend::neighbours;
use crate::data::{FeatureSource, Triplet};
use crate::diagnostic::{Notices, Result};
use crate::problem::neighbours::Neighbourhood;
use crate::run::RunOptions;
use crate::run::random::{self, Purpose};

const SAME_CLASS: usize = 3;
const OTHER_CLASS: usize = 10;
/// The most rows that are searched together. More are dealt into blocks, so that the time is linear.
const BLOCK: usize = 25_000;
/// A class is dealt in runs of at least so many rows, so that each row has some of its own in its block.
const RUN: usize = 16;

/// Pairs each of `rows` with its nearest rows of the same class and of other classes. A row alone in
/// its class is never an anchor, but can be the far item. Once `stopped` is true it returns what it
/// has, which is a random part. The count is of the rows that were reached.
pub(super) fn mine(
    source: &dyn FeatureSource,
    (rows, classes): (&[u32], &Classes),
    (run, stopped): (&RunOptions, &dyn Fn() -> bool),
    notices: &mut Notices,
) -> Result<(Vec<Triplet>, usize)> {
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
        for (anchor, [same, other]) in found {
            for (_, near) in same {
                let with =
                    |&(_, far): &(f64, u32)| [anchor, near, far].map(|at| block[at as usize]);
                triplets.extend(other.iter().map(with));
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
    fn blocks_share_out_large_classes_and_keep_small_ones_whole() {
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
