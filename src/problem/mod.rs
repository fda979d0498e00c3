//! The backends' contract: validated inputs, parameter packing, and what a pass returns.

pub(crate) mod cell;
pub(crate) mod comparisons;
pub(crate) mod lfr;
mod missing_labels;
pub(crate) mod moments;
pub(crate) mod neighbours;
pub(crate) mod ranks;
pub(crate) mod retrieval;
mod stacked;
pub(crate) mod strata;
pub(crate) mod tally;
mod tiny_groups;
pub(crate) mod totals;
pub(crate) mod transport;
pub(crate) mod variant;
