//! A primal-dual Newton method on the smoothed hinge, for diagonal metrics. It is the scheme of
//! Chan, Golub and Mulet (1999) for total variation: the multipliers take their own Newton step,
//! which keeps the method fast as the smoothing goes to zero.

use super::solve::{Halt, Search};
use crate::optim::{dot, solve_box_qp};
use crate::problem::triplets::NewtonPass;

/// The method has no convergence proof, so after this many passes another takes over.
const MAX_PASSES: usize = 100;

/// Returns `Ok` if it gives up.
pub(super) fn solve(search: &mut Search<'_>) -> Result<(), Halt> {
    let (form, cost) = (search.form, search.form.cost);
    search.backend.reset(0.5)?;
    let mut weights = search.best().0.to_vec();
    let mut mu = 1.0;
    let mut last: Option<(Vec<f64>, f64)> = None;
    for _ in 0..MAX_PASSES {
        let last_step = last.as_ref().map(|(step, mu)| (step.as_slice(), *mu));
        let sums = search.backend.newton(NewtonPass { weights: &weights, mu, last: last_step })?;
        search.backend.roles().commit();
        if !(sums.smoothing.is_finite() && sums.curvature.iter().all(|x| x.is_finite())) {
            break;
        }
        let objective = 0.5 * dot(&weights, &weights) + cost * sums.hinge;
        search.offer_point(&weights, objective);
        search.offer_bound(form.bound(sums.shares, sums.dual_pull.iter().copied()));
        search.end_pass()?;

        let gradient: Vec<f64> =
            weights.iter().zip(&sums.smooth_pull).map(|(w, pull)| w - cost * pull).collect();
        let mut hessian = sums.curvature * (cost / 2.0);
        hessian.diag_mut().mapv_inplace(|x| x + 1.0);
        let lower: Vec<f64> = weights.iter().map(|w| -w).collect();
        let Some(step) = solve_box_qp(&hessian, &gradient, &lower) else { break };
        weights.iter_mut().zip(&step).for_each(|(w, d)| *w = (*w + d).max(0.0));

        // Sharpen once the smoothing, not the distance from its optimum, is what holds the gap open.
        let (decrement, smoothing) = (-dot(&gradient, &step), cost * sums.smoothing);
        last = Some((step, mu));
        if decrement <= 0.5 * smoothing && smoothing > 0.3 * search.tolerance * objective {
            mu *= 0.3;
        }
    }
    Ok(())
}
