//! Completes a polished code as a model, and measures it in f64.

use ndarray::{Array2, Axis, s};
use rayon::prelude::*;

use super::goal::Scores;
use crate::lfr::guide::Chances;
use crate::lfr::job::{Job, flatten};
use crate::lfr::terms::{self, Derivatives, Scope, Term, Terms};
use crate::lfr::{LfrModel, LfrSettings};
use crate::problem::lfr::{LfrData, block_rows};
use crate::problem::tally::Tally;
use crate::problem::totals::{StratumTotals, Totals};
use crate::problem::variant::Alphas;

/// `views` are a guide's chances for the training rows. Returns the terms, and the rows' tally as the
/// model sees them and out of fold.
pub(super) fn finish(
    job: &Job<'_>,
    model: &mut LfrModel,
    scores: &Scores,
    views: Option<&[Chances; 2]>,
) -> (Terms, Tally, Option<Tally>) {
    let data = &job.data;
    match scores.ncols() {
        1 => {}
        _ if model.settings.multiclass => {
            model.set_scores(scores.as_standard_layout().into_owned())
        }
        _ => model.set_scores(scores.slice(s![.., 1..]).to_owned()),
    }
    if model.settings.alphas == Alphas::Fixed {
        model.alpha.fill(1.0);
    }
    let own = views.map(|views| &views[0]);
    job.set_rate(model, own);
    let (sizes, means) = means(job, model, own);
    if model.alpha.sum() == 0.0 {
        // No distance counts, so the prototypes are free to show what each code stands for.
        model.prototypes.assign(&means);
    }
    let centre = ndarray::aview1(&data.mean);
    let change = (&means - &model.prototypes).pow2() - (&means - &centre).pow2();
    let error = (data.spread + sizes.dot(&change.sum_axis(Axis(1)))).max(0.0);
    let tally = |chances| job.scorer(model).knowing(chances).tally(job.dataset.by_row(), job.rows);
    let (tally, out_of_fold) = (tally(own), views.map(|views| tally(Some(&views[1]))));
    let mut terms = hard_terms(data, model, &tally);
    let scale = terms::reconstruction_scale(data, model.settings.loss_scale);
    terms.set(Term::named("reconstruction"), scale * error);
    (terms, tally, out_of_fold)
}

/// Each code's weight, and the mean of its rows.
fn means(
    job: &Job<'_>,
    model: &LfrModel,
    chances: Option<&Chances>,
) -> (ndarray::Array1<f64>, Array2<f64>) {
    let (data, scorer) = (&job.data, job.scorer(model).knowing(chances));
    let (codes, features) = model.prototypes.dim();
    let of_part = |rows: &[u32]| {
        // The last column counts the rows.
        let mut sums = Array2::<f64>::zeros((codes, features + 1));
        for rows in rows.chunks(block_rows(data.shape.dense + data.shape.levels.len())) {
            let (block, mut index) = (data.source.encode(rows), 0);
            scorer.each(rows, |row| {
                let entries = block.entries(index).chain([(features, 1.0)]);
                entries.for_each(|(d, x)| sums[[row.code, d]] += data.roles.weight(row.row) * x);
                index += 1;
            });
        }
        sums
    };
    let parts: Vec<_> = data.rows.par_chunks(data.rows.len().div_ceil(8)).map(of_part).collect();
    let sums = parts.into_iter().reduce(|a, b| a + b).expect("there are rows");
    let sizes = sums.column(features).to_owned();
    let mean = |(k, d): (usize, usize)| {
        if sizes[k] > 0.0 { sums[[k, d]] / sizes[k] } else { data.mean[d] }
    };
    (sizes.clone(), Array2::from_shape_fn((codes, features), mean))
}

/// The usual terms, with hard counts in place of the memberships.
fn hard_terms(data: &LfrData<'_>, model: &LfrModel, tally: &Tally) -> Terms {
    let cells = tally.groups().flat_map(|(cells, _)| &cells[..data.roles.classes]);
    let strata = cells.map(|cell| StratumTotals {
        weight: cell.weight,
        memberships: cell.codes.clone(),
        decision: cell.predicted[1],
        loss: 0.0,
    });
    let totals = &Totals { strata: strata.collect(), reconstruction: 0.0 };
    let (packing, point) = (model.settings.packing(data), &flatten(model));
    let LfrSettings { mode, fairness, loss_scale, .. } = model.settings;
    let scope = Scope { data, mode, fairness, loss_scale, mu: 0.0, packing, point, totals };
    let unused = &mut Derivatives { by_totals: &mut totals.clone(), by_point: &mut point.clone() };
    let mut terms = Terms::default();
    for &term in Term::ALL {
        (term.evaluate)(&scope, 0.0, unused).inspect(|value| terms.set(term, value.exact));
    }
    terms
}
