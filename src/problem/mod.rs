//! Validated inputs, parameter packing, and the sums that a pass over the data returns.

pub(crate) mod lfr;
pub(crate) mod triplets;
pub(crate) mod variant;
