//! Chooses the number of codes and the aim of a search.

use super::goal::Goal;
use super::search::{CodeSearch, Found, is_past};
use super::slack::Aim;
use crate::diagnostic::Result;
use crate::lfr::LfrSettings;
use crate::lfr::report::upper_limit::GapEvidence;

/// Takes as many codes as the rows can keep even, unless their number was given. If an upper limit is
/// then still above its aim, the most even code may be nearer.
pub(super) fn best_code(search: &CodeSearch<'_>, settings: LfrSettings) -> Result<Found> {
    let limits = settings.constrained().expect("it is a code within a gap");
    let (aim, fewest) = (Aim::of(&limits), search.fewest_codes(settings));
    let with_codes = |prototypes| LfrSettings { prototypes, ..settings };
    let has_slack = |&codes: &usize| Goal::new(with_codes(codes), aim, search.observed).has_slack();
    let prototypes = match limits.auto_prototypes {
        true => (fewest..=settings.prototypes).rev().find(has_slack).unwrap_or(fewest),
        false => settings.prototypes,
    };
    let first = search.run(with_codes(prototypes), aim)?;
    let limit = |found: &Found| gap_and_limit(search, found).1;
    let is_promised = limits.confidence.is_some();
    let may_gain = is_promised || (limits.auto_prototypes && has_slack(&fewest));
    let is_above_aim = matches!(aim, Aim::UpperLimit(gap) if limit(&first) > gap);
    if !is_above_aim || !may_gain || is_past(search.deadline) {
        return Ok(first);
    }
    // This one does not depend on the gap, so a promise of its own limit is sure to be kept.
    let tightest = search.run(with_codes(fewest), Aim::TIGHTEST)?;
    Ok(if is_promised || limit(&tightest) < limit(&first) { tightest } else { first })
}

/// On the training rows, and in the population.
pub(super) fn gap_and_limit(search: &CodeSearch<'_>, found: &Found) -> (f64, f64) {
    let settings = &found.trained.model.settings;
    let evidence = GapEvidence::new(search.set, &found.trained);
    let limit = evidence.upper_limit(settings, search.set.data.mean.len());
    (evidence.gaps[0].gap(settings.mode(), settings.fairness), limit)
}
