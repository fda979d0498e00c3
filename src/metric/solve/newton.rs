//! A primal-dual Newton method on the smoothed hinge, for diagonal metrics. The multipliers take
//! their own Newton step, which keeps the method fast as the smoothing goes to zero.

use ndarray::{Array2, aview1};

use super::monitor::{Halt, Monitor};
use super::problem::MetricProblem;
use crate::backend::exact;
use crate::optim::{dot, solve_box_qp};
use crate::problem::comparisons::NewtonPass;

/// The method has no convergence proof, so after this many passes another takes over.
const MAX_PASSES: usize = 100;
/// Once this little is left of the curvature's terms after they cancel, f32 sums mislead the steps.
const LEAST_REMAINDER: f64 = 5e-3;
/// So many f32 passes without a proof are also a sign that precision is in the way.
const MAX_FAST_PASSES: usize = 25;
/// What all the comparisons that an f64 pass leaves out of the curvature may add to the Hessian's
/// mean eigenvalue, beside the penalty's 1.
const NEGLIGIBLE: f64 = 0.02;

/// Returns `Ok` if it gives up.
pub(super) fn solve(monitor: &mut Monitor<'_>) -> Result<(), Halt> {
    let MetricProblem { program, data, .. } = monitor.problem;
    // The steps are those of the objective times unit², whose penalty has a curvature of 1.
    let (unit, centre) = program.unit_and_centre();
    let cost = program.cost * unit * unit;
    monitor.backend.reset(0.5)?;
    let mut weights = monitor.best.point.clone();
    let mut mu = 1.0;
    let mut last: Option<(Vec<f64>, f64)> = None;
    let floor = NEGLIGIBLE * program.features as f64 / (0.5 * cost * data.len() as f64);
    // In a nearly separable problem the weights grow until z·w is a small difference of large terms,
    // and the curvature spans more than f32's digits. The duals then move from the backend to f64.
    let mut precise_duals: Option<Vec<f64>> = None;
    for passes in 1..=MAX_PASSES {
        let last_step = last.as_ref().map(|(step, mu)| (step.as_slice(), *mu));
        let pass = NewtonPass { weights: &weights, mu, last: last_step };
        let sums = match &mut precise_duals {
            Some(duals) => exact::newton(data, pass, duals, floor),
            None => monitor.backend.newton(pass).inspect(|_| monitor.backend.roles().commit())?,
        };
        if !(sums.smoothing.is_finite() && sums.curvature.iter().all(|x| x.is_finite())) {
            break;
        }
        let objective = program.objective(&weights, sums.hinge);
        let bound = program.bound(sums.duals, 0.0, sums.dual_support.iter().copied());
        monitor.offer_point(&weights, objective);
        if precise_duals.is_some() {
            monitor.prove(bound)
        } else {
            monitor.offer_bound(bound)
        }
        monitor.end_pass()?;

        let slope = |(w, support): (&f64, &f64)| w - unit * centre - cost * support;
        let gradient: Vec<f64> = weights.iter().zip(&sums.smooth_support).map(slope).collect();
        let mut hessian = sums.curvature * (cost / 2.0);
        hessian.diag_mut().mapv_inplace(|x| x + 1.0);
        let lower: Vec<f64> = weights.iter().map(|w| -w).collect();
        let Some(step) = solve_box_qp(&hessian, &gradient, &lower) else { break };
        let is_imprecise = || cancels(&hessian, &weights) || cancels(&hessian, &step);
        if precise_duals.is_none() && (passes >= MAX_FAST_PASSES || is_imprecise()) {
            precise_duals = Some(monitor.take_duals()?);
        }
        weights.iter_mut().zip(&step).for_each(|(w, d)| *w = (*w + d).max(0.0));

        // Sharpen once the smoothing, not the distance from its optimum, is what holds the gap open.
        let (decrement, smoothing) = (-dot(&gradient, &step), cost * sums.smoothing);
        last = Some((step, mu));
        let allowed = 0.3 * monitor.tolerance * objective * unit * unit;
        if decrement <= 0.5 * smoothing && smoothing > allowed {
            mu *= 0.3;
        }
    }
    Ok(())
}

/// Whether the curvature along `direction` is a small remainder of its terms.
fn cancels(hessian: &Array2<f64>, direction: &[f64]) -> bool {
    let direction = aview1(direction);
    direction.dot(&hessian.dot(&direction))
        < LEAST_REMAINDER * hessian.diag().dot(&direction.pow2())
}
