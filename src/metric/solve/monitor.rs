//! Common to all metric solvers: the best point and bound so far, and the decision to stop.

use ndarray::Array2;

use super::problem::MetricProblem;
use super::spectrum;
use crate::backend::{ComparisonBackend, exact};
use crate::diagnostic::{Error, Result, error};
use crate::metric::program::ExactValue;
use crate::problem::comparisons::{LossSums, Rule, Weighting};
use crate::problem::variant::MetricKind;
use crate::run::StopReason;

const DEFAULT_TOLERANCE: f64 = 1e-4;
const DEFAULT_PASSES: usize = 20_000;

/// The outcome of a fit, recomputed in f64.
#[derive(Clone, Debug)]
pub(crate) struct Solution {
    pub parameters: Vec<f64>,
    pub penalty: f64,
    pub loss: f64,
    pub objective: f64,
    pub gap: Option<f64>,
    pub stop: StopReason,
    /// Passes over all the comparisons. `row_passes` adds those over samples, by their size.
    pub passes: usize,
    pub row_passes: f64,
    pub curve: Vec<f64>,
}

/// Why a solver returned.
pub(super) enum Halt {
    Stop(StopReason),
    Fault(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Fault(error)
    }
}

/// Sees the best parameters and the loss curve after each pass, and `true` before an error ends
/// the fit.
pub(crate) type Watcher<'a> = &'a mut dyn FnMut(&[f64], &[f64], bool);

/// A solver's progress, which outlives a backend that fails.
#[derive(Default)]
pub(super) struct BestSoFar {
    pub point: Vec<f64>,
    pub objective: f64,
    /// Whether it is of a sample, which only gives the next fit its start.
    pub is_rough: bool,
    /// The best lower bound that f64 has confirmed.
    proven: f64,
    /// The f64 value of `point`, once that has been computed.
    exact: Option<ExactValue>,
    pub passes: usize,
    pub curve: Vec<f64>,
}

impl BestSoFar {
    pub fn new(point: Vec<f64>, is_rough: bool) -> Self {
        Self { point, objective: f64::INFINITY, is_rough, ..Self::default() }
    }
}

/// Takes a solver's points and bounds, and tells it when to halt.
pub(super) struct Monitor<'a> {
    pub problem: MetricProblem<'a>,
    pub tolerance: f64,
    pub backend: Box<dyn ComparisonBackend + 'a>,
    pub sums: LossSums,
    pub best: &'a mut BestSoFar,
    watcher: Watcher<'a>,
    /// The backend's figure for the bound of its kept duals, until f64 has checked it.
    claimed: Option<f64>,
    /// The gap by the backend's figures at which to check in f64.
    check_below: f64,
    earliest_check: usize,
}

impl<'a> Monitor<'a> {
    pub fn new(
        problem: MetricProblem<'a>,
        backend: Box<dyn ComparisonBackend + 'a>,
        best: &'a mut BestSoFar,
        watcher: Watcher<'a>,
    ) -> Self {
        let tolerance = problem.run.tol.unwrap_or(DEFAULT_TOLERANCE);
        Self {
            problem,
            tolerance,
            backend,
            sums: LossSums::default(),
            best,
            watcher,
            claimed: None,
            check_below: tolerance,
            earliest_check: 0,
        }
    }

    pub fn gap(&self) -> f64 {
        let bound = self.claimed.unwrap_or(0.0).max(self.best.proven);
        // A prior that meets every margin as it stands has an objective of 0, but for rounding.
        let least = if self.problem.program.prior.is_some() { 1e-12 } else { 0.0 };
        let gap = (self.best.objective - bound) / self.best.objective.max(least);
        // `max` would turn NaN into a gap of 0.
        if gap.is_nan() { 1.0 } else { gap.max(0.0) }
    }

    /// The support Σ s·Z of the base duals, which a pass under the identity gives as its gradient.
    pub fn matrix_support(&mut self) -> Result<Option<Array2<f64>>> {
        let program = self.problem.program;
        let identity = Array2::eye(program.features);
        let rule = Rule { cutoff: program.has_pairs.then_some(0.0), ..Rule::hinge(0.0) };
        self.backend.compare(Weighting::Projection(identity.view()), rule, &mut self.sums)?;
        self.best.passes += 1;
        let support = program.matrix(&self.sums.gradient).mapv(|x| -0.5 * x);
        Ok(support.iter().all(|x| x.is_finite()).then_some(support))
    }

    pub fn offer_point(&mut self, parameters: &[f64], objective: f64) {
        if objective < self.best.objective {
            self.best.point.copy_from_slice(parameters);
            (self.best.objective, self.best.exact) = (objective, None);
        }
    }

    /// Offers the bound that the latest duals give.
    pub fn offer_bound(&mut self, bound: f64) {
        if bound > self.claimed.unwrap_or(self.best.proven) {
            self.keep_duals(bound);
        }
    }

    /// Records a bound that was computed in f64.
    pub fn prove(&mut self, bound: f64) {
        self.best.proven = self.best.proven.max(bound);
    }

    /// Reads the latest duals back, and gives up the bound that the kept ones claimed.
    pub fn take_duals(&mut self) -> Result<Vec<f64>> {
        self.backend.roles().keep();
        self.claimed = None;
        Ok(self.backend.kept()?.into_iter().map(f64::from).collect())
    }

    /// Keeps the latest duals, whatever the earlier ones gave.
    pub fn keep_duals(&mut self, bound: f64) {
        self.backend.roles().keep();
        self.claimed = Some(bound);
    }

    /// Ends a pass, and halts if the fit is over.
    pub fn end_pass(&mut self) -> Result<(), Halt> {
        let MetricProblem { program, run, started, .. } = self.problem;
        let (objective, max_passes) = (self.best.objective, run.max_iter.unwrap_or(DEFAULT_PASSES));
        if !objective.is_finite() {
            let error = error!(Data, "the objective overflows: the features are too large; "
                "use " [scale = "standard"]);
            return Err(error.into());
        }
        self.best.passes += 1;
        self.best.curve.push(objective);
        let closed = if program.is_convex() { self.gap().ln() / self.tolerance.ln() } else { 0.0 };
        run.report(closed.max(self.best.passes as f64 / max_passes as f64), objective);
        (self.watcher)(&self.best.point, &self.best.curve, false);

        let is_due = self.gap() <= self.check_below && self.best.passes >= self.earliest_check;
        if program.is_convex() && is_due {
            self.verify()?;
            if self.gap() <= self.tolerance {
                return Err(Halt::Stop(StopReason::Converged));
            }
            // The f32 figures flatter this problem, so ask more of them, and less often.
            self.check_below = (0.7 * self.check_below).max(0.1 * self.tolerance);
            self.earliest_check = self.best.passes + self.best.passes / 16;
        }
        let reason = if run.interrupted() {
            StopReason::Interrupted
        } else if self.best.passes >= max_passes {
            StopReason::MaxIter
        } else if run.has_spent(1.0, started) {
            StopReason::MaxTime
        } else {
            return Ok(());
        };
        Err(Halt::Stop(reason))
    }

    /// Replaces the backend's objective and bound by their f64 values.
    fn verify(&mut self) -> Result<ExactValue> {
        let MetricProblem { program, data, .. } = self.problem;
        if self.claimed.take().is_some() {
            let duals = self.backend.kept()?;
            let (gain, by_cutoff) = exact::dual_sums(data, &duals, program.is_smooth());
            if duals.iter().all(|dual| (0.0..=1.0).contains(dual)) {
                let support = match program.kind {
                    MetricKind::Diagonal => exact::diagonal_support(data, &duals),
                    _ => spectrum::eigenvalues(exact::matrix_support(data, &duals).view()),
                };
                self.prove(program.bound(gain, by_cutoff, support));
            }
        }
        let best = &mut *self.best;
        let value = *best.exact.get_or_insert_with(|| program.exact(data, &best.point));
        best.objective = value.objective;
        Ok(value)
    }

    /// The best point in f64, after a solver has returned.
    pub fn conclude(&mut self, outcome: Result<(), Halt>) -> Result<Solution> {
        let reason = match outcome {
            Ok(()) => StopReason::Stalled,
            Err(Halt::Stop(reason)) => reason,
            Err(Halt::Fault(error)) => return Err(error),
        };
        let ExactValue { penalty, loss, objective } = self.verify()?;
        let gap = self.problem.program.is_convex().then(|| self.gap());
        let is_converged = gap.is_some_and(|gap| gap <= self.tolerance);
        let stop = if is_converged { StopReason::Converged } else { reason };
        let parameters = self.best.point.clone();
        let curve = std::mem::take(&mut self.best.curve);
        let (passes, row_passes) = (self.best.passes, self.best.passes as f64);
        Ok(Solution { parameters, penalty, loss, objective, gap, stop, passes, row_passes, curve })
    }
}
