//! Plain prototypes in place of a guided code that has failed.
//!
//! Coarse columns, or labels that the trees are all but sure of, put the rows in a few lumps. Often no
//! coefficients on the guide's probabilities part those evenly, or only some that predict nothing.

use super::best::{best_code, gap_and_limit};
use super::search::{CodeSearch, Found, is_past};
use super::slack::Aim;
use crate::diagnostic::Result;
use crate::lfr::report::upper_limit::{GapEvidence, far_above, is_mostly_gap};
use crate::lfr::{Constrained, LfrSettings};

/// Which lumps of rows plain prototypes take is a matter of their start, so a search that fails is repeated.
const SEARCHES: u64 = 3;
/// Plain prototypes can fit noise along every feature, which their upper limit allows for. A lower cost
/// is not worth more than this multiple of a guided code's usual limit.
const MOST_LIMIT_RATIO: f64 = 2.0;
/// A smaller difference in cost is not worth a higher upper limit.
const WORTHWHILE_GAIN: f64 = 0.1;

/// Plain prototypes, if the `guided` code stayed uneven on its own rows or lost most of its start's
/// gain, and they do better.
pub(super) fn without_guide(search: &CodeSearch<'_>, guided: &Found) -> Result<Option<Found>> {
    let CodeSearch { set, config, deadline, .. } = *search;
    let limits = guided.trained.model.settings.constrained();
    let Some((plain, limits)) = config.fallback.zip(limits) else { return Ok(None) };
    if set.check_size(plain, config.restarts).is_err() {
        return Ok(None);
    }
    let (gap, mut limit) = gap_and_limit(search, guided);
    let usual_limit =
        GapEvidence::new(set, &guided.trained).limit_with(&guided.trained.model.settings, 1);
    // A guided code's cost is out of fold, and that of prototypes is on the rows that they have fitted.
    let optimism = (set.data.mean.len() as f64 / set.data.rows.len() as f64).sqrt();
    let is_lost = limits.confidence.is_none() && is_far_better(guided.start_cost, guided.cost);
    let mut needs_evening = is_uneven(&limits, (gap, usual_limit));
    let (end, mut best) = (search.progress.end, None);
    let search = CodeSearch { guided: None, progress: end..end, ..*search };
    for round in 0..SEARCHES {
        if is_past(deadline) || !(needs_evening || (is_lost && best.is_none())) {
            break;
        }
        // A search takes the next few seeds for its own tries.
        let seed = plain.seed.wrapping_add(round << 8);
        let mut found = best_code(&search, LfrSettings { seed, ..plain })?;
        found.trained.model.settings.seed = plain.seed;
        let own = gap_and_limit(&search, &found);
        let is_safe = found.is_acceptable
            && !is_uneven(&limits, own)
            && own.1 <= MOST_LIMIT_RATIO * usual_limit;
        let is_better = match needs_evening {
            true => own.1 < limit,
            false => is_safe && is_far_better(found.cost + optimism, guided.cost),
        };
        if is_better {
            (best, limit, needs_evening) = (Some(found), own.1, is_uneven(&limits, own));
        }
    }
    Ok(best)
}

fn is_uneven(limits: &Constrained, (gap, limit): (f64, f64)) -> bool {
    let is_missed = match Aim::of(limits) {
        Aim::UpperLimit(aim) if limits.confidence.is_some() => limit > aim,
        Aim::UpperLimit(aim) => limit > far_above(aim),
        aim => gap > aim.gap(),
    };
    // Where most of the limit is noise, another search would only fit more of that.
    is_missed && is_mostly_gap(gap, limit)
}

/// Whether a code of this cost gains over twice as much as one of the `other`.
fn is_far_better(cost: f64, other: f64) -> bool {
    other - cost > (1.0 - other).max(WORTHWHILE_GAIN)
}
