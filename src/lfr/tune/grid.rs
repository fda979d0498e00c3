//! Expands lists of settings into candidates.

use crate::diagnostic::bail;
use crate::lfr::terms::{Need, Term};
use crate::lfr::{LfrParams, LfrSettings};
use crate::{Error, Result};

/// Candidates in a `tune` grid.
pub(crate) const MAX_CANDIDATES: usize = 10_000;

/// The default weights of the terms that compare groups, from the unconstrained model up.
const LADDER: [f64; 8] = [0.0, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0];
const DEFAULT_BINS: [usize; 2] = [0, 16];

#[derive(Clone, Debug, Default)]
pub(super) struct Grid {
    pub prototypes: Vec<usize>,
    pub bins: Vec<usize>,
    /// By term.
    pub weights: [Vec<f64>; Term::ALL.len()],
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
        let mode = base.settings()?.mode;
        let fair = || Term::ALL.iter().copied().filter(|term| term.needs.contains(&Need::Groups));
        let by_default = fair().all(|term| {
            self.weights[term.index()].is_empty() && base.weights[term.index()].is_none()
        });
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
            bail!(Usage, [bins] " must be that of the " [init] " model; leave it out");
        }

        let mut grid = vec![base.clone()];
        vary(&mut grid, bins, |params, bins| params.clone().encoding(params.encoding.bins(bins)))?;
        vary(&mut grid, &self.prototypes, LfrParams::prototypes)?;
        vary(&mut grid, if by_default { &LADDER } else { &[] }, |params, weight| {
            let climbs = |term: Term| (term.default_weight)(mode, false) > 0.0;
            fair().fold(params, |params, term| {
                params.term_weight(term, if climbs(term) { weight } else { 0.0 })
            })
        })?;
        // The terms about groups change slowest, and then those about labels.
        let mut terms = Term::ALL.to_vec();
        terms.sort_by_key(|term| {
            [Need::Groups, Need::Labels]
                .iter()
                .take_while(|need| !term.needs.contains(need))
                .count()
        });
        for term in terms {
            vary(&mut grid, &self.weights[term.index()], |params, w| params.term_weight(term, w))?;
        }
        grid.iter().map(LfrParams::settings).collect()
    }
}
