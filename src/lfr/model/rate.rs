//! Finds the threshold that accepts a given share of the rows.

use crate::backend::LfrBackend;
use crate::diagnostic::Result;
use crate::problem::lfr::{Query, RowPass};

/// A [`miss`] from which the rate is not the one that was asked for.
pub(crate) const FAR: f64 = 0.25;

/// How far a share is from the rate, relative to the smaller of those accepted and refused.
pub(crate) fn miss(share: f64, rate: f64) -> f64 {
    (share - rate).abs() / rate.min(1.0 - rate)
}

/// Halfway between the two scores whose cut accepts most nearly `rate` of the weight. `None` if all
/// scores are equal.
pub(crate) fn threshold_among(mut scored: Vec<(f64, f64)>, rate: f64) -> Option<f64> {
    scored.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    let mut left = rate * scored.iter().map(|row| row.1).sum::<f64>();
    let cuts = scored.windows(2).filter_map(|pair| {
        let [(above, weight), (below, _)] = [pair[0], pair[1]];
        left -= weight;
        (above > below).then(|| (left.abs(), above.midpoint(below).max(below.next_up())))
    });
    cuts.min_by(|a, b| a.0.total_cmp(&b.0)).map(|cut| cut.1)
}

/// About the same in the middle of a fit, by bisection over a backend's counts.
pub(crate) fn threshold_on(rows: &mut dyn LfrBackend, query: &Query, rate: f64) -> Result<f64> {
    let (mut query, mut low, mut high) = ([query.clone()], 0.0_f64, 1.0);
    for _ in 0..12 {
        query[0].threshold = low.midpoint(high);
        rows.pass(RowPass::Count, &mut query)?;
        let Query { totals, threshold, .. } = &query[0];
        let surplus = totals.sum(0..totals.strata.len(), |sums| sums.decision - rate * sums.weight);
        *(if surplus > 0.0 { &mut low } else { &mut high }) = *threshold;
    }
    Ok(low.midpoint(high))
}
