//! Gradient-boosted trees on histograms (Friedman 2001; Ke et al. 2017), for a yes or a no.
//!
//! A forest grows on one thread, so it is the same whatever runs beside it.

mod bins;
mod boost;
mod forest;
mod grow;
#[cfg(test)]
mod tests;

pub(crate) use bins::{Binned, Binning, MOST_CUTS};
pub(crate) use boost::{BoostData, BoostParams, boost};
pub(crate) use forest::{Forest, LeafSplit, MOST_LEAVES, Tree, sigmoid};
