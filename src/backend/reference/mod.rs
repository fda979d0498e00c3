//! Plain f64 loops that follow the definitions. They share no arithmetic with the fast backends.

mod lfr;
mod triplets;

pub(crate) use lfr::ReferenceLfr;
pub(crate) use triplets::ReferenceTriplets;
