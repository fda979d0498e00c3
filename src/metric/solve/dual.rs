//! Projected gradient ascent on the dual, the textbook method for diagonal and full metrics. The
//! duals are clamped to [0, 1], and the metric is their support with its negative part removed.
//!
//! Steps are spectral and need not rise. After ten without a new best value the method returns to
//! the best duals, and shortens the step until it does rise.

use ndarray::Array2;

use super::monitor::{Halt, Monitor};
use super::problem::MetricProblem;
use super::spectrum;
use crate::optim::dot;
use crate::problem::comparisons::Rule;

const WATCHDOG: usize = 10;
/// Returns to the best duals in a row, after which no step is left that f32 can see.
const MAX_RETREATS: usize = 30;

/// What follows from a set of duals.
#[derive(Clone)]
struct DualPoint {
    /// C·Σ s·Z, and the metric A that is its positive part.
    support: Vec<f64>,
    metric: Vec<f64>,
    /// The metric as weights or as G.
    parameters: Vec<f64>,
    value: f64,
}

impl DualPoint {
    fn penalty(&self) -> f64 {
        0.5 * dot(&self.metric, &self.metric)
    }

    /// Reads the point of the duals that were just committed.
    fn read(monitor: &mut Monitor<'_>) -> Result<Option<Self>, Halt> {
        let cost = monitor.problem.program.cost;
        let flat = |matrix: &Array2<f64>| matrix.iter().copied().collect::<Vec<f64>>();
        let (support, metric, parameters) = if monitor.problem.program.is_diagonal() {
            let support: Vec<f64> = monitor.sums.gradient.iter().map(|x| -cost * x).collect();
            let weights: Vec<f64> = support.iter().map(|x| x.max(0.0)).collect();
            (support, weights.clone(), weights)
        } else {
            let Some(support) = monitor.matrix_support()?.map(|support| support * cost) else {
                return Ok(None);
            };
            let g = spectrum::positive_factor(support.view());
            (flat(&support), flat(&g.t().dot(&g)), flat(&g))
        };
        let mut point = Self { support, metric, parameters, value: 0.0 };
        point.value = cost * monitor.sums.duals - point.penalty();
        Ok(point.value.is_finite().then_some(point))
    }
}

/// Returns `Ok` when it can do no better.
pub(super) fn solve(monitor: &mut Monitor<'_>) -> Result<(), Halt> {
    let MetricProblem { program, data, .. } = monitor.problem;
    let start = monitor.best.point.clone();
    monitor.backend.reset(0.0)?;
    // The dual cannot start from a metric, but a good one still counts as the best so far.
    if start.iter().any(|&x| x != 0.0) {
        monitor.backend.compare(program.weighting(&start), Rule::hinge(0.0), &mut monitor.sums)?;
        monitor.offer_point(&start, program.objective(&start, monitor.sums.loss));
    }
    let zeros = vec![0.0; start.len()];
    let mut best =
        DualPoint { support: zeros.clone(), metric: zeros.clone(), parameters: zeros, value: 0.0 };
    let mut current = best.clone();
    let mut slope = (1.0 / (program.cost * data.len() as f64)).min(1.0);
    let (mut slope_from_best, mut since_best, mut retreats) = (slope, 0, 0);
    while retreats < MAX_RETREATS {
        let weighting = program.weighting(&current.parameters);
        monitor.backend.compare(weighting, Rule::hinge(slope), &mut monitor.sums)?;
        monitor.backend.roles().commit();
        if monitor.sums.weighted.is_finite() {
            let objective = current.penalty() + program.cost * monitor.sums.loss;
            monitor.offer_point(&current.parameters, objective);
        }
        let moved = monitor.sums.moved;
        let next = DualPoint::read(monitor)?;
        since_best += 1;
        if let Some(next) = &next {
            let changes = (0..next.support.len()).map(|i| {
                (next.support[i] - current.support[i]) * (next.metric[i] - current.metric[i])
            });
            let curvature: f64 = changes.sum();
            slope = if curvature > 0.0 { program.cost * moved / curvature } else { 4.0 * slope }
                .clamp(1e-30, 1e10);
            if next.value > best.value {
                monitor.keep_duals(next.value);
                (best, slope_from_best, since_best, retreats) = (next.clone(), slope, 0, 0);
            }
        }
        monitor.end_pass()?;
        match next {
            Some(next) if since_best == 0 || (since_best < WATCHDOG && retreats == 0) => {
                current = next
            }
            _ => {
                let roles = monitor.backend.roles();
                roles.base = roles.kept;
                slope_from_best *= 0.25;
                (current, slope, retreats) = (best.clone(), slope_from_best, retreats + 1);
            }
        }
    }
    Ok(())
}
