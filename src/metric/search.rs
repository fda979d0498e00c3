//! What all metric solvers share: the best point and bound so far, and the decision to stop.

use super::program::Program;
use super::spectrum;
use crate::backend::{ComparisonBackend, exact};
use crate::diagnostic::{Error, Result, message};
use crate::problem::comparisons::{Comparisons, LossSums, Rule, Weighting};
use crate::problem::variant::MetricKind;
use crate::run::{RunOptions, StopReason};
use std::time::Instant;

use ndarray::Array2;

const DEFAULT_TOLERANCE: f64 = 1e-4;

const DEFAULT_PASSES: usize = 20_000;

/// The outcome of a fit, recomputed in f64.
#[derive(Clone, Debug)]
pub(crate) struct Solution {
    pub parameters: Vec<f64>,
    pub penalty: f64,
    pub hinge: f64,
    pub objective: f64,
    pub gap: Option<f64>,
    pub stop: StopReason,
    /// Over all the comparisons, and with those over samples as their share of one.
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

/// What outlives a backend.
pub(super) struct Record {
    pub best: Vec<f64>,
    /// Whether it is of a sample, which only gives the next fit its start.
    pub is_rough: bool,
    objective: f64,
    /// The best lower bound that f64 has confirmed.
    proven: f64,
    /// The f64 penalty and hinge of `best`, once they have been computed.
    exact: Option<(f64, f64)>,
    pub passes: usize,
    pub curve: Vec<f64>,
}

impl Record {
    pub fn starting_at(best: Vec<f64>) -> Self {
        Self {
            best,
            is_rough: false,
            objective: f64::INFINITY,
            proven: 0.0,
            exact: None,
            passes: 0,
            curve: vec![],
        }
    }
}

pub(super) struct Search<'a> {
    pub program: Program,
    pub tolerance: f64,
    pub backend: Box<dyn ComparisonBackend + 'a>,
    pub sums: LossSums,
    pub data: &'a Comparisons,
    run: &'a RunOptions,
    started: Instant,
    record: &'a mut Record,
    watcher: Watcher<'a>,
    /// The backend's figure for the bound of its kept shares, until f64 has checked it.
    claimed: Option<f64>,
    /// The gap by the backend's figures at which to check in f64.
    check_below: f64,
    earliest_check: usize,
}

impl<'a> Search<'a> {
    pub fn new(
        program: Program,
        backend: Box<dyn ComparisonBackend + 'a>,
        data: &'a Comparisons,
        (run, started): (&'a RunOptions, Instant),
        record: &'a mut Record,
        watcher: Watcher<'a>,
    ) -> Self {
        let tolerance = run.tol.unwrap_or(DEFAULT_TOLERANCE);
        Self {
            program,
            tolerance,
            backend,
            sums: LossSums::default(),
            data,
            run,
            started,
            record,
            watcher,
            claimed: None,
            check_below: tolerance,
            earliest_check: 0,
        }
    }

    pub fn count(&self) -> usize {
        self.data.triplets.len()
    }

    pub fn best(&self) -> (&[f64], f64) {
        (&self.record.best, self.record.objective)
    }

    pub fn is_rough(&self) -> bool {
        self.record.is_rough
    }

    pub fn gap(&self) -> f64 {
        let bound = self.claimed.unwrap_or(0.0).max(self.record.proven);
        // A prior that meets every margin as it stands has an objective of 0, but for rounding.
        let least = if self.program.prior.is_some() { 1e-12 } else { 0.0 };
        let gap = (self.record.objective - bound) / self.record.objective.max(least);
        // `max` would turn NaN into a gap of 0.
        if gap.is_nan() { 1.0 } else { gap.max(0.0) }
    }

    /// A hinge pass, into `sums`.
    pub fn hinge(&mut self, parameters: &[f64], slope: f64) -> Result<()> {
        self.backend.compare(self.program.weighting(parameters), Rule::hinge(slope), &mut self.sums)
    }

    /// The support Σ s·Z of the base shares, which a pass under the identity gives as its gradient.
    pub fn matrix_support(&mut self) -> Result<Option<Array2<f64>>> {
        let identity = Array2::eye(self.program.features);
        let rule = Rule { cutoff: self.program.has_pairs.then_some(0.0), ..Rule::hinge(0.0) };
        self.backend.compare(Weighting::Projection(identity.view()), rule, &mut self.sums)?;
        self.record.passes += 1;
        let support = self.program.matrix(&self.sums.gradient).mapv(|x| -0.5 * x);
        Ok(support.iter().all(|x| x.is_finite()).then_some(support))
    }

    pub fn offer_point(&mut self, parameters: &[f64], objective: f64) {
        let record = &mut *self.record;
        if objective < record.objective {
            record.best.copy_from_slice(parameters);
            (record.objective, record.exact) = (objective, None);
        }
    }

    /// Offers the bound that the latest shares give.
    pub fn offer_bound(&mut self, bound: f64) {
        if bound > self.claimed.unwrap_or(self.record.proven) {
            self.keep_shares(bound);
        }
    }

    /// Records a bound that was computed in f64.
    pub fn prove(&mut self, bound: f64) {
        self.record.proven = self.record.proven.max(bound);
    }

    /// Reads the latest shares back, and gives up the bound that the kept ones claimed.
    pub fn take_shares(&mut self) -> Result<Vec<f64>> {
        self.backend.roles().keep();
        self.claimed = None;
        Ok(self.backend.kept()?.into_iter().map(f64::from).collect())
    }

    /// Keeps the latest shares, whatever the earlier ones gave.
    pub fn keep_shares(&mut self, bound: f64) {
        self.backend.roles().keep();
        self.claimed = Some(bound);
    }

    /// Ends a pass, and halts if the fit is over.
    pub fn end_pass(&mut self) -> Result<(), Halt> {
        let (objective, max_passes) =
            (self.record.objective, self.run.max_iter.unwrap_or(DEFAULT_PASSES));
        if !objective.is_finite() {
            let message = message!(
                "the objective overflows: the features are too large; use "[scale = "standard"]
            );
            return Err(Error::data(message).into());
        }
        self.record.passes += 1;
        self.record.curve.push(objective);
        let closed =
            if self.program.is_convex() { self.gap().ln() / self.tolerance.ln() } else { 0.0 };
        self.run.report(closed.max(self.record.passes as f64 / max_passes as f64), objective);
        (self.watcher)(&self.record.best, &self.record.curve, false);

        if self.program.is_convex()
            && self.gap() <= self.check_below
            && self.record.passes >= self.earliest_check
        {
            self.verify()?;
            if self.gap() <= self.tolerance {
                return Err(Halt::Stop(StopReason::Converged));
            }
            // The f32 figures flatter this problem, so ask more of them, and less often.
            self.check_below = (0.7 * self.check_below).max(0.1 * self.tolerance);
            self.earliest_check = self.record.passes + self.record.passes / 16;
        }
        let reason = if self.run.interrupted() {
            StopReason::Interrupted
        } else if self.record.passes >= max_passes {
            StopReason::MaxIter
        } else if self.run.has_spent(1.0, self.started) {
            StopReason::MaxTime
        } else {
            return Ok(());
        };
        Err(Halt::Stop(reason))
    }

    /// Replaces the backend's objective and bound by their f64 values.
    fn verify(&mut self) -> Result<(f64, f64)> {
        let (program, data, record) = (self.program, self.data, &mut *self.record);
        if self.claimed.take().is_some() {
            let shares = self.backend.kept()?;
            let sums = exact::share_sums(data, &shares, program.is_smooth());
            if shares.iter().all(|share| (0.0..=1.0).contains(share)) {
                let support = match program.kind {
                    MetricKind::Diagonal => exact::diagonal_support(data, &shares),
                    _ => spectrum::eigenvalues(exact::matrix_support(data, &shares).view()),
                };
                record.proven = record.proven.max(program.bound(sums, support.into_iter()));
            }
        }
        let (penalty, hinge) = *record.exact.get_or_insert_with(|| {
            let rule = program.rule(&record.best, 0.0);
            let hinge = exact::agreement(data, program.weighting(&record.best), rule).loss;
            (program.penalty(&record.best, &mut Vec::new()), hinge)
        });
        record.objective = penalty + program.cost * hinge;
        Ok((penalty, hinge))
    }

    /// The best point in f64, after a solver has returned.
    pub fn conclude(&mut self, outcome: Result<(), Halt>) -> Result<Solution> {
        let reason = match outcome {
            Ok(()) => StopReason::Stalled,
            Err(Halt::Stop(reason)) => reason,
            Err(Halt::Fault(error)) => return Err(error),
        };
        let (penalty, hinge) = self.verify()?;
        let gap = self.program.is_convex().then(|| self.gap());
        Ok(Solution {
            parameters: self.record.best.clone(),
            penalty,
            hinge,
            objective: self.record.objective,
            gap,
            stop: if gap.is_some_and(|gap| gap <= self.tolerance) {
                StopReason::Converged
            } else {
                reason
            },
            passes: self.record.passes,
            row_passes: self.record.passes as f64,
            curve: std::mem::take(&mut self.record.curve),
        })
    }
}
