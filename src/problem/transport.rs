//! Sharing rows out among clusters that each take a fixed number of them.
//!
//! A row's *score* for a cluster is minus their squared distance over a temperature, but for a term of
//! the row alone. A backend finds a price for each cluster by Sinkhorn's method, so that the softmax of the
//! priced scores meets the quotas, and returns each row's best clusters at those prices:
//!
//! 1. Each row's best score is taken from its scores, and then each cluster's best from its own.
//! 2. The log-prices start at 0. [`STEPS`] times, each moves by [`OVERSHOOT`] times the logarithm of
//!    the cluster's quota over its sum of the rows' softmax.
//! 3. A row's [`Choices`] are read off the scores plus the log-prices.

use std::sync::Arc;

/// A [`Choice`] has ten bits for its cluster.
pub(crate) const MOST_CLUSTERS: usize = 1 << 10;
pub(crate) const STEPS: usize = 40;
/// Plain steps have 1, and need about twice as many.
pub(crate) const OVERSHOOT: f64 = 1.6;
/// Lower scores count as this in the softmax, and log-prices stay within the other. Every product
/// of the two is then a normal `f32`.
pub(crate) const LOWEST_SCORE: f64 = -40.0;
pub(crate) const PRICE_RANGE: f64 = 30.0;
/// The score for a cluster that takes no row, and the least that a cluster's best counts as.
pub(crate) const CLOSED: f64 = -1e9;
pub(crate) const LOWEST_BEST: f64 = -1e6;

/// The clusters are dealt into so many classes, by their numbers' remainders. The best of each class
/// are about as good a shortlist as the best ten of all, and need no sorting.
pub(crate) const CLASSES: usize = 16;

/// A row's best cluster of each class, and last the one that it is in.
pub(crate) type Choices = [Choice; CLASSES + 1];

/// A cluster in the low ten bits, and above them what it costs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Choice(pub u32);

impl Choice {
    /// The units of cost in one of score.
    pub const UNITS: f64 = 256.0;
    pub const HIGHEST_COST: f64 = ((1 << 22) - 1) as f64;

    /// From a priced score.
    pub fn new(cluster: usize, score: f64) -> Self {
        let cost = ((PRICE_RANGE - score) * Self::UNITS).clamp(0.0, Self::HIGHEST_COST);
        Self((cost as u32) << 10 | cluster as u32)
    }

    pub fn cluster(self) -> usize {
        self.0 as usize % MOST_CLUSTERS
    }

    pub fn cost(self) -> u32 {
        self.0 >> 10
    }
}

/// The room that a line of so many values takes. The spare ones keep a column of lines from crowding a
/// few cache sets.
pub(crate) fn stride(count: usize) -> usize {
    count.next_multiple_of(CLASSES) | CLASSES
}

/// What turns a row's features into its scores.
#[derive(Default)]
pub(crate) struct Centres {
    pub clusters: usize,
    /// A line of a [`stride`] for each feature, and a last one that is added to every row's.
    pub lines: Vec<f32>,
}

impl Centres {
    pub fn features(&self) -> usize {
        self.lines.len() / stride(self.clusters) - 1
    }
}

pub(crate) struct Transport {
    pub centres: Arc<Centres>,
    /// The cluster that each row is in. Each cluster takes as many rows as it has now.
    pub homes: Vec<u32>,
    /// A line of the rows' values for each of the first features, of a [`stride`] that ends in zeros.
    pub dense: Vec<f32>,
    /// Such a line for each categorical column, which holds the feature that is 1.
    pub hot: Vec<u32>,
}

impl Transport {
    pub fn rows(&self) -> usize {
        self.homes.len()
    }

    /// The numbers of dense features and of categorical columns.
    pub fn columns(&self) -> [usize; 2] {
        [self.dense.len(), self.hot.len()].map(|values| values / stride(self.rows()))
    }

    /// For whole classes of clusters.
    pub fn quotas(&self) -> Vec<f32> {
        let mut quotas = vec![0.0; self.centres.clusters.next_multiple_of(CLASSES)];
        self.homes.iter().for_each(|&home| quotas[home as usize] += 1.0);
        quotas
    }
}
