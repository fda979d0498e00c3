//! Gradient-boosted trees on histograms (Friedman 2001; Ke et al. 2017), for a yes or a no.
//!
//! A backend grows them. The gradients are rounded to integers (Shi et al. 2022), whose sums are exact
//! in any order, so a forest is the same on every backend and at any number of threads.

mod bins;
mod boost;
mod forest;
pub(crate) mod rounding;

pub(crate) use bins::{Binned, Binning, MOST_CUTS};
#[cfg(test)]
pub(crate) use boost::Histograms;
pub(crate) use boost::{BoostParams, BoostTask, GoOn, Grown, Growth};
pub(crate) use forest::{Forest, LeafSplit, MOST_LEAVES, Tree, add_trees, sigmoid};
