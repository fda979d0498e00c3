//! Expands lists of settings into candidates.

use crate::lfr::{LfrParams, LfrSettings};
use crate::problem::variant::Mode;
use crate::{Error, Result};

/// Candidates in a `tune` grid.
pub(crate) const MAX_CANDIDATES: usize = 10_000;

/// The default parity weights, from the unconstrained model up. In `soft` mode the decision weight
/// climbs with them.
const LADDER: [f64; 8] = [0.0, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0];
const DEFAULT_BINS: [usize; 2] = [0, 16];

#[derive(Clone, Debug, Default)]
pub(super) struct Grid {
    pub prototypes: Vec<usize>,
    pub bins: Vec<usize>,
    pub parity_weight: Vec<f64>,
    pub reconstruction_weight: Vec<f64>,
    pub prediction_weight: Vec<f64>,
    pub decision_weight: Vec<f64>,
    pub ridge: Vec<f64>,
    pub triplet_weight: Vec<f64>,
}

/// Replaces each of `grid` by one copy per distinct value, if there are any values.
fn vary<T: Copy + PartialEq>(
    grid: &mut Vec<LfrParams>,
    values: &[T],
    set: impl Fn(LfrParams, T) -> LfrParams,
) -> Result<()> {
    if grid.len().saturating_mul(values.len()) > MAX_CANDIDATES {
        return Err(Error::limit(format!(
            "the grid is above the limit of {MAX_CANDIDATES} candidates"
        )));
    }
    if !values.is_empty() {
        let distinct =
            || values.iter().enumerate().filter(|(at, value)| !values[..*at].contains(value));
        let copies = |params: &LfrParams| -> Vec<_> {
            distinct().map(|(_, &value)| set(params.clone(), value)).collect()
        };
        *grid = grid.iter().flat_map(copies).collect();
    }
    Ok(())
}

impl Grid {
    /// Candidates with the same bins, and within those the same K, are neighbours.
    pub fn expand(&self, base: &LfrParams) -> Result<Vec<LfrSettings>> {
        let soft = base.settings()?.mode == Mode::Soft;
        let by_default = self.parity_weight.is_empty()
            && self.decision_weight.is_empty()
            && (base.parity_weight, base.decision_weight) == (None, None);
        let may_bin = base.init.is_none() && base.metric.is_none() && base.encoding.bins == 0;
        let bins = if by_default && may_bin && self.bins.is_empty() {
            &DEFAULT_BINS[..]
        } else {
            &self.bins
        };
        if base
            .init
            .as_ref()
            .is_some_and(|init| bins.iter().any(|&bins| bins != init.settings.bins))
        {
            return Err(Error::usage("--bins must be that of the --init model; leave it out"));
        }

        let mut grid = vec![base.clone()];
        vary(&mut grid, bins, |params, bins| params.clone().encoding(params.encoding.bins(bins)))?;
        vary(&mut grid, &self.prototypes, LfrParams::prototypes)?;
        vary(&mut grid, if by_default { &LADDER } else { &[] }, |params, weight| {
            params.parity_weight(weight).decision_weight(if soft { weight } else { 0.0 })
        })?;
        vary(&mut grid, &self.parity_weight, LfrParams::parity_weight)?;
        vary(&mut grid, &self.decision_weight, LfrParams::decision_weight)?;
        vary(&mut grid, &self.prediction_weight, LfrParams::prediction_weight)?;
        vary(&mut grid, &self.reconstruction_weight, LfrParams::reconstruction_weight)?;
        vary(&mut grid, &self.ridge, LfrParams::ridge)?;
        vary(&mut grid, &self.triplet_weight, LfrParams::triplet_weight)?;
        grid.iter().map(LfrParams::settings).collect()
    }
}
