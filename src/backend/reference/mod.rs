//! Plain f64 loops that follow the definitions. They share no arithmetic with the fast backends.

mod comparisons;
mod lfr;
mod nearest;

pub(crate) use comparisons::ReferenceComparisons;
pub(crate) use lfr::ReferenceLfr;
pub(crate) use nearest::ReferenceNeighbours;
