//! What all metric solvers share: the best point and bound so far, and the decision to stop.

use std::time::Instant;

use ndarray::{Array2, ArrayView2};

use super::{dual, lagrangian, newton, spectrum, start};
use crate::backend::{Backend, ComparisonBackend, Effort, exact, time_of};
use crate::optim::dot;
use crate::problem::comparisons::{Comparisons, LossSums, NewtonPass, Rule, Weighting, Workload};
use crate::problem::variant::MetricKind;
use crate::run::{RunOptions, Solver, StopReason};
use crate::{Error, Result};

const DEFAULT_TOLERANCE: f64 = 1e-4;
const DEFAULT_PASSES: usize = 20_000;

/// The problem's kind, sizes and cost. Its parameters are the weights, or G row by row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Form {
    pub kind: MetricKind,
    pub features: usize,
    pub rank: usize,
    pub cost: f64,
}

impl Form {
    pub fn is_diagonal(self) -> bool {
        self.kind == MetricKind::Diagonal
    }

    /// Below full rank the problem is not convex, and has no useful lower bound.
    pub fn is_convex(self) -> bool {
        self.rank == self.features
    }

    pub fn matrix(self, parameters: &[f64]) -> ArrayView2<'_, f64> {
        ArrayView2::from_shape((parameters.len() / self.features, self.features), parameters)
            .expect("parameters come in rows")
    }

    pub fn weighting(self, parameters: &[f64]) -> Weighting<'_> {
        if self.is_diagonal() {
            Weighting::Diagonal(parameters)
        } else {
            Weighting::Projection(self.matrix(parameters))
        }
    }

    pub fn workload(self, solver: Solver) -> Workload {
        match self.kind {
            MetricKind::Diagonal => Workload::Diagonal { newton: solver == Solver::Newton },
            _ => Workload::Projection { rank: self.rank },
        }
    }

    /// The penalty. Its gradient goes into `gradient`.
    pub fn penalty(self, parameters: &[f64], gradient: &mut Vec<f64>) -> f64 {
        gradient.clear();
        if self.kind != MetricKind::Full {
            gradient.extend_from_slice(parameters);
            return 0.5 * dot(parameters, parameters);
        }
        let g = self.matrix(parameters);
        let gram = g.dot(&g.t());
        gradient.extend(gram.dot(&g).iter().map(|x| 2.0 * x));
        0.5 * gram.pow2().sum()
    }

    /// The lower bound from the best multiple of some shares, given their sum and the eigenvalues of
    /// their pull Σ s·Z (for a diagonal metric, the entries of Σ s·z).
    pub fn bound(self, shares: f64, pull: impl Iterator<Item = f64>) -> f64 {
        let (total, pull) = (self.cost * shares, pull.map(|value| (self.cost * value).max(0.0)));
        if self.kind == MetricKind::LowRank {
            return total / pull.fold(0.5, f64::max) / 2.0;
        }
        let squares: f64 = pull.map(|value| value * value).sum();
        let scale = if squares > total { total / squares } else { 1.0 };
        scale * total - 0.5 * scale * scale * squares
    }
}

/// The outcome of a fit, recomputed in f64.
#[derive(Clone, Debug)]
pub(crate) struct Solution {
    pub parameters: Vec<f64>,
    pub penalty: f64,
    pub hinge: f64,
    pub objective: f64,
    pub gap: Option<f64>,
    pub stop: StopReason,
    pub passes: usize,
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
struct Record {
    best: Vec<f64>,
    objective: f64,
    /// The best lower bound that f64 has confirmed.
    proven: f64,
    /// The f64 penalty and hinge of `best`, once they have been computed.
    exact: Option<(f64, f64)>,
    passes: usize,
    curve: Vec<f64>,
}

pub(super) struct Search<'a> {
    pub form: Form,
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

impl Search<'_> {
    pub fn count(&self) -> usize {
        self.data.triplets.len()
    }

    pub fn best(&self) -> (&[f64], f64) {
        (&self.record.best, self.record.objective)
    }

    pub fn gap(&self) -> f64 {
        let bound = self.claimed.unwrap_or(0.0).max(self.record.proven);
        let gap = 1.0 - bound / self.record.objective;
        // `max` would turn NaN into a gap of 0.
        if gap.is_nan() { 1.0 } else { gap.max(0.0) }
    }

    /// A hinge pass, into `sums`.
    pub fn hinge(&mut self, parameters: &[f64], slope: f64) -> Result<()> {
        self.backend.compare(self.form.weighting(parameters), Rule::hinge(slope), &mut self.sums)
    }

    /// The pull Σ s·Z of the base shares, which a pass under the identity gives as its gradient.
    pub fn matrix_pull(&mut self) -> Result<Option<Array2<f64>>> {
        let identity = Array2::eye(self.form.features);
        self.backend.compare(
            Weighting::Projection(identity.view()),
            Rule::hinge(0.0),
            &mut self.sums,
        )?;
        self.record.passes += 1;
        let pull = self.form.matrix(&self.sums.gradient).mapv(|x| -0.5 * x);
        Ok(pull.iter().all(|x| x.is_finite()).then_some(pull))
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
            let message =
                "the objective overflows: the features are too large; use --scale standard";
            return Err(Error::data(message).into());
        }
        self.record.passes += 1;
        self.record.curve.push(objective);
        let closed =
            if self.form.is_convex() { self.gap().ln() / self.tolerance.ln() } else { 0.0 };
        self.run.report(closed.max(self.record.passes as f64 / max_passes as f64), objective);
        (self.watcher)(&self.record.best, &self.record.curve, false);

        if self.form.is_convex()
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
        } else if self.run.max_time.is_some_and(|time| self.started.elapsed() >= time) {
            StopReason::MaxTime
        } else {
            return Ok(());
        };
        Err(Halt::Stop(reason))
    }

    /// Replaces the backend's objective and bound by their f64 values.
    fn verify(&mut self) -> Result<(f64, f64)> {
        let (form, data, record) = (self.form, self.data, &mut *self.record);
        if self.claimed.take().is_some() {
            let shares = self.backend.kept()?;
            let total = exact::total_share(data, &shares);
            if shares.iter().all(|share| (0.0..=1.0).contains(share)) {
                let pull = match form.kind {
                    MetricKind::Diagonal => exact::diagonal_pull(data, &shares),
                    _ => spectrum::eigenvalues(exact::matrix_pull(data, &shares).view()),
                };
                record.proven = record.proven.max(form.bound(total, pull.into_iter()));
            }
        }
        let (penalty, hinge) = *record.exact.get_or_insert_with(|| {
            let hinge = exact::score(data, form.weighting(&record.best), Rule::hinge(0.0)).loss;
            (form.penalty(&record.best, &mut Vec::new()), hinge)
        });
        record.objective = penalty + form.cost * hinge;
        Ok((penalty, hinge))
    }

    fn solve(&mut self, solver: Solver) -> Result<Solution> {
        let outcome = match (solver, self.form.kind) {
            (Solver::Newton, _) => {
                newton::solve(self).and_then(|()| lagrangian::solve(self, Solver::Lbfgs))
            }
            (Solver::ProjectedGradient, MetricKind::Diagonal | MetricKind::Full) => {
                dual::solve(self)
            }
            _ => lagrangian::solve(self, solver),
        };
        let reason = match outcome {
            Ok(()) => StopReason::Stalled,
            Err(Halt::Stop(reason)) => reason,
            Err(Halt::Fault(error)) => return Err(error),
        };
        let (penalty, hinge) = self.verify()?;
        let gap = self.form.is_convex().then(|| self.gap());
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
            curve: std::mem::take(&mut self.record.curve),
        })
    }
}

/// The backend for this problem, by its usual number of passes.
pub(super) fn choose_backend(
    data: &Comparisons,
    (form, solver): (Form, Solver),
    run: &RunOptions,
) -> Result<Backend> {
    let is_newton = solver == Solver::Newton;
    let (per_dimension, passes) = if is_newton { (12 + form.rank / 2, 20) } else { (12, 500) };
    // A projection goes to every item and back, however few the comparisons.
    let columns = data.items.shape.dense + data.items.shape.levels.len();
    let per_item = if form.is_diagonal() { 0 } else { 2 * columns * form.rank };
    let effort = Effort {
        work: data.len() as f64 * (form.rank * per_dimension) as f64
            + data.items.rows as f64 * per_item as f64,
        evaluations: run.max_iter.unwrap_or(passes).min(passes),
    };
    // Near zero every margin is missed, which is the most that a pass can have to do.
    let point = vec![1e-6; form.features * if form.is_diagonal() { 1 } else { form.rank }];
    let time = |backend: &Backend, data: &Comparisons| {
        let (mut passes, mut sums) =
            (backend.comparisons(data, form.workload(solver))?, LossSums::default());
        time_of(|| match is_newton {
            true => passes.newton(NewtonPass { weights: &point, mu: 1.0, last: None }).map(drop),
            false => passes.compare(form.weighting(&point), Rule::hinge(1.0), &mut sums),
        })
    };
    Backend::choose(&run.placement, effort, |backend, thinning| {
        if thinning == 1 {
            return time(backend, data);
        }
        let of_items = time(backend, &data.first(1))?;
        let of_some = time(backend, &data.first(data.len().div_ceil(thinning)))?;
        Ok(of_items + of_some.saturating_sub(of_items).mul_f64(thinning as f64))
    })
}

/// Solves from `init` or a fresh start. After a fall back to the CPU it goes on from the best point.
pub(crate) fn solve(
    data: &Comparisons,
    (form, solver): (Form, Solver),
    init: Option<ArrayView2<'_, f64>>,
    (run, started): (&RunOptions, Instant),
    backend: &mut Backend,
    watcher: Watcher<'_>,
) -> Result<Solution> {
    let first = match (init, form.is_diagonal()) {
        (Some(weights), true) => weights.to_owned(),
        (None, true) => Array2::zeros((1, form.features)),
        (Some(g), false) => start::revived(g, run.seed),
        (None, false) => start::fresh(data, form, run.seed),
    };
    let (best, curve) = (first.into_iter().collect(), Vec::new());
    let mut record =
        Record { best, objective: f64::INFINITY, proven: 0.0, exact: None, passes: 0, curve };
    let tolerance = run.tol.unwrap_or(DEFAULT_TOLERANCE);
    loop {
        let attempt = backend.comparisons(data, form.workload(solver)).and_then(|backend| {
            let mut search = Search {
                form,
                tolerance,
                backend,
                sums: LossSums::default(),
                data,
                run,
                started,
                record: &mut record,
                watcher: &mut *watcher,
                claimed: None,
                check_below: tolerance,
                earliest_check: 0,
            };
            search.solve(solver)
        });
        match attempt {
            Ok(solution) => return Ok(solution),
            Err(error) => backend.recover(error).inspect_err(|_| {
                if record.passes > 0 {
                    watcher(&record.best, &record.curve, true);
                }
            })?,
        }
    }
}
