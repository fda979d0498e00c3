//! Completes a polished code as a model, and measures it in f64.

use ndarray::{Array2, Axis};

use crate::diagnostic::Result;
use crate::lfr::guide::Probabilities;
use crate::lfr::objective::terms::{Derivatives, Scope, reconstruction_scale};
use crate::lfr::{LfrModel, Term, Terms, TrainingSet};
use crate::problem::lfr::LfrData;
use crate::problem::strata::Rows;
use crate::problem::tally::Tally;
use crate::problem::totals::{StratumTotals, Totals};
use crate::problem::variant::Alphas;

/// `probabilities` are a guide's for the sample, as it gives them and out of fold. Returns the
/// terms, and the tally of all the training rows in each of those estimates.
pub(super) fn finish(
    set: &TrainingSet<'_>,
    model: &mut LfrModel,
    probabilities: Option<&[Probabilities; 2]>,
) -> Result<(Terms, Tally, Option<Tally>)> {
    let data = &set.data;
    if model.settings.alphas == Alphas::Fixed {
        model.parameters.alpha.fill(1.0);
    }
    set.set_rate(model)?;
    let sums = set.all_rows.sums(model)?;
    let sizes = sums.column(data.mean.len());
    let means = Array2::from_shape_fn(model.parameters.prototypes.dim(), |(k, d)| {
        if sizes[k] > 0.0 { sums[[k, d]] / sizes[k] } else { data.mean[d] }
    });
    if model.parameters.alpha.sum() == 0.0 {
        // No distance counts, so the prototypes are free to show what each code stands for.
        model.parameters.prototypes.assign(&means);
    }
    let centre = ndarray::aview1(&data.mean);
    let change = (&means - &model.parameters.prototypes).pow2() - (&means - &centre).pow2();
    let error = (data.spread + sizes.dot(&change.sum_axis(Axis(1)))).max(0.0);
    let tally = set.all_rows.tally(model)?;
    let of =
        |rows: Rows<'_>, known| set.scorer(model).knowing(Some(known)).tally(rows.roles, rows.rows);
    let out_of_fold = probabilities.map(|[saved, out_of_fold]| {
        let Some(nested) = set.nested else { return of(set.sample, out_of_fold) };
        let drawn = nested.largest();
        tally.clone().recounted(&of(drawn.as_given(), saved), &of(drawn.as_given(), out_of_fold))
    });
    let mut terms = hard_terms(data, model, &tally);
    terms.reconstruction = Some(reconstruction_scale(data, &model.settings) * error);
    Ok((terms, tally, out_of_fold))
}

/// The usual terms, with hard counts in place of the memberships.
fn hard_terms(data: &LfrData<'_>, model: &LfrModel, tally: &Tally) -> Terms {
    let cells = tally.by_group().flat_map(|cells| &cells[..data.roles.per_group()]);
    let strata = cells.map(|cell| StratumTotals {
        weight: cell.weight,
        memberships: cell.codes.clone(),
        decision: cell.predicted[1],
        loss: 0.0,
    });
    let totals = &Totals { strata: strata.collect(), reconstruction: 0.0 };
    let (settings, point) = (model.settings, &model.point());
    let scope = Scope { data, settings, mu: 0.0, packing: settings.packing(data), point, totals };
    let unused = &mut Derivatives { by_totals: &mut totals.clone(), by_point: &mut point.clone() };
    let mut terms = Terms::default();
    for &term in Term::ALL {
        *term.value_mut(&mut terms) = (term.evaluate)(&scope, 0.0, unused).map(|value| value.exact);
    }
    terms
}
