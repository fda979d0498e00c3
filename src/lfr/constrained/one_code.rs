//! One code for everyone, in place of a guided code that can only follow noise.
//!
//! Where the label is all but the group, no even code predicts it. A guided code then parts each group by
//! what its trees have made of noise, and new rows fall on the other side far more often in one group than
//! in another. Such a code has a gap and no use. A weak signal also looks like chance on few rows, but there
//! the groups do not tell the label, and the code is kept.

use ndarray::{Array1, s};

use super::best::gap_and_limit;
use super::finish::finish;
use super::search::{CodeSearch, Found};
use super::slack::Aim;
use crate::diagnostic::Result;
use crate::lfr::Trained;
use crate::lfr::report::upper_limit::{GapEvidence, far_above};

/// What every code but the first costs. The guide's probabilities add up to 1, so it is the same for all rows.
const UNUSED: f64 = 50.0;

pub(super) fn if_only_noise(search: &CodeSearch<'_>, found: Found) -> Result<Trained> {
    let (settings, tally) = (found.trained.model.settings, &found.trained.tally);
    let limits = settings.constrained().expect("it is a code within a gap");
    // Whoever asked for a promise, a ratio or a rate hears that it cannot be had.
    let is_free = limits.aims_at_new_rows()
        && [limits.confidence, limits.min_ratio, settings.positive_rate] == [None; 3];
    let is_noise =
        GapEvidence::new(search.set, &found.trained).follows_noise && tally.groups_tell_the_label();
    if !is_free || !is_noise || gap_and_limit(search, &found).1 <= far_above(Aim::of(&limits).gap())
    {
        return Ok(found.trained);
    }
    let weight = |class: usize| tally.groups().map(|(cells, _)| cells[class].weight).sum::<f64>();
    let weights = Array1::from_shape_fn(tally.classes, weight);
    let shares =
        weights.slice(s![usize::from(!settings.multiclass)..]).mapv(|own| own / weights.sum());
    let scores =
        shares.broadcast((settings.prototypes, shares.len())).expect("it is one row").to_owned();

    let mut model = found.trained.model;
    model.parameters = model.parameters.with_scores(scores);
    model.parameters.prototypes.assign(&ndarray::aview1(&model.parameters.mean));
    if let Some((_, coefficients)) = &mut model.parameters.guide {
        coefficients.fill(UNUSED);
        coefficients.row_mut(0).fill(0.0);
    }
    let probabilities = search.guided.map(|fitted| &fitted.probabilities);
    let (terms, tally, out_of_fold) = finish(search.set, &mut model, probabilities)?;
    Ok(Trained { model, terms, tally, out_of_fold, ..found.trained })
}
