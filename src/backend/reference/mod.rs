//! Plain f64 loops that follow the definitions. They share no arithmetic with the fast backends.

mod comparisons;
mod lfr;
mod retrieval;
mod transport;
pub(super) mod trees;

pub(crate) use comparisons::ReferenceComparisons;
pub(crate) use lfr::ReferenceLfr;
pub(crate) use retrieval::ReferenceRetrieval;
pub(crate) use transport::choices;

use crate::problem::neighbours::{Nearest, Neighbourhood, Shortlist};

/// Nearest neighbours by measuring every row.
pub(crate) fn nearest(among: &Neighbourhood<'_>, queries: &[u32]) -> Vec<Nearest> {
    let search = |&query: &u32| {
        let mut list = Shortlist::new(among, query);
        (0..among.candidates as u32).for_each(|row| list.offer(among, row));
        list.nearest
    };
    queries.iter().map(search).collect()
}
