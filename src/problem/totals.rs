//! The sums over rows that a fair representation's objective is a function of.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Weighted sums by stratum. The objective's gradient by them has the same shape, and so do hard
/// counts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub strata: Vec<StratumTotals>,
    /// Σ weight · ‖x − x̂‖².
    pub reconstruction: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StratumTotals {
    /// Σ weight.
    pub weight: f64,
    /// Σ weight · Mₖ. In a count, the weight of each hard code.
    pub memberships: Vec<f64>,
    /// Σ weight · sigmoid((p − threshold) / width). In a count, the weight with p ≥ threshold.
    pub decision: f64,
    /// Σ weight · the cross-entropy of p. In a count, 0.
    pub loss: f64,
}

impl Totals {
    pub fn zeros(strata: usize, prototypes: usize) -> Self {
        let stratum = StratumTotals { memberships: vec![0.0; prototypes], ..Default::default() };
        Self { strata: vec![stratum; strata], reconstruction: 0.0 }
    }

    pub fn clear(&mut self) {
        for stratum in &mut self.strata {
            stratum.memberships.fill(0.0);
            (stratum.weight, stratum.decision, stratum.loss) = (0.0, 0.0, 0.0);
        }
        self.reconstruction = 0.0;
    }

    /// Adds the totals of other rows. Merging parts in a fixed order gives a repeatable result.
    pub fn merge(&mut self, other: &Self) {
        for (own, other) in self.strata.iter_mut().zip(&other.strata) {
            own.weight += other.weight;
            own.memberships.iter_mut().zip(&other.memberships).for_each(|(sum, more)| *sum += more);
            own.decision += other.decision;
            own.loss += other.loss;
        }
        self.reconstruction += other.reconstruction;
    }

    /// One total, summed over some strata.
    pub fn sum(&self, strata: Range<usize>, total: impl Fn(&StratumTotals) -> f64) -> f64 {
        self.strata[strata].iter().map(total).sum()
    }
}
