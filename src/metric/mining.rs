//! Turns class labels into triplets.

use crate::backend::neighbours;
use crate::data::FeatureSource;
use crate::data::Triplet;
use crate::run::RunOptions;
use crate::{Error, ErrorKind, Result};

const SAME_CLASS: usize = 3;
const OTHER_CLASS: usize = 10;

/// Pairs each of `rows` with its nearest rows of the same class and of other classes. `class_of` is
/// by row number. A row alone in its class is never an anchor, but can be the far item.
pub(super) fn mine(
    source: &dyn FeatureSource,
    rows: &[u32],
    class_of: &[Option<u32>],
    run: &RunOptions,
) -> Result<Vec<Triplet>> {
    let classes: Vec<u32> = rows.iter().filter_map(|&row| class_of[row as usize]).collect();
    let (features, stopped) = (source.encode(rows), || run.interrupted());
    let found = neighbours::nearest(&features, Some(&classes), SAME_CLASS, OTHER_CLASS, stopped);
    if found.len() < rows.len() {
        let message = "the search for neighbours did not finish, so there is no model yet";
        return Err(Error::new(ErrorKind::Interrupted, message));
    }
    let mut triplets = Vec::new();
    for (&anchor, neighbours) in rows.iter().zip(found) {
        for &near in &neighbours.same_class {
            let with = |&far: &u32| [anchor, rows[near as usize], rows[far as usize]];
            triplets.extend(neighbours.other_class.iter().map(with));
        }
    }
    Ok(triplets)
}
