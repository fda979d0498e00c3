//! Moves a code until its hard counts on the true strata meet the limits, by an augmented
//! Lagrangian (Hestenes 1969; Powell 1969) over a backend's passes.
//!
//! Hard counts have no gradient, so each round minimises soft ones, corrected by their difference
//! from the hard ones. Only hard counts move the multipliers and choose the result. In a large
//! fit the soft counts are a sample's, and the same correction carries them over to all the rows.
//!
//! A guide gives two *estimates* of a training row's probabilities: the saved model's, and one from the
//! trees that never saw the row. Plain prototypes have one.

use ndarray::{Array1, Array2, ArrayView2, s};

use super::code::Code;
use super::constraint::{Constraints, Shares};
use super::goal::{Goal, Scores};
use super::limits::Merit;
use super::passes::CodePasses;
use crate::diagnostic::Result;
use crate::optim::{State, add_scaled, dot, minimise};
use crate::problem::lfr::RowPass;
use crate::run::RunOptions;

/// In units of the cost of one code for everyone.
const FIRST_PENALTY: f64 = 5.0;
const GROWTH: f64 = 1.6;
const LAST_PENALTY: f64 = 1e5;

/// A code and its hard counts.
#[derive(Clone)]
pub(super) struct CountedCode {
    pub code: Code,
    /// By estimate.
    shares: Vec<Shares>,
    pub scores: Scores,
    pub cost: f64,
    pub rank: Merit,
}

/// What a round keeps fixed in one estimate.
struct Round {
    constraints: Constraints,
    multipliers: Vec<f64>,
    /// The hard sums less the soft ones, where the round began.
    offsets: Vec<f64>,
}

pub(super) struct Polish<'a> {
    goal: &'a Goal<'a>,
    /// The rows as the saved model will see them, and for a guide then out of fold. All must meet
    /// the limits, and the last is the honest one for scores and costs.
    estimates: Vec<CodePasses<'a>>,
    /// If those are a sample, all the rows, whose hard counts stand for the first estimate's.
    all_rows: Option<CodePasses<'a>>,
    /// By estimate.
    multipliers: Vec<Vec<f64>>,
    /// What makes a step of 1 alike in each free column.
    scales: Array1<f64>,
    penalty: f64,
    /// Of all that were counted.
    pub best: Option<CountedCode>,
    pub iterations: usize,
    pub evaluations: usize,
}

impl Round {
    /// The penalty on some shares, and the multipliers that are its slopes.
    fn penalise(&self, shares: &Shares, are_soft: bool, penalty: f64) -> (f64, Vec<f64>) {
        let mut sums = self.constraints.sums(shares);
        add_scaled(&mut sums, f64::from(are_soft), &self.offsets);
        add_scaled(&mut sums, 1.0 / penalty, &self.multipliers);
        let nearest = self.constraints.project(&sums);
        sums.iter_mut().zip(nearest).for_each(|(sum, nearest)| *sum = penalty * (*sum - nearest));
        (dot(&sums, &sums) / (2.0 * penalty), sums)
    }
}

impl<'a> Polish<'a> {
    /// `mean` is that of the estimates' features. `multipliers` are a first guess, and may be empty.
    pub fn new(
        goal: &'a Goal<'a>,
        estimates: Vec<CodePasses<'a>>,
        all_rows: Option<CodePasses<'a>>,
        mean: &[f64],
        code: &Code,
        multipliers: &[f64],
    ) -> Self {
        let packing = code.packing();
        // A rare stratum's probability is small, so its coefficient must move further.
        let scale = |mean: &f64| mean.max(1e-6).powf(-0.5);
        let scales = match packing.linear_features {
            0 => Array1::ones(packing.features),
            strata => mean[..strata].iter().map(scale).collect(),
        };
        let shared: Vec<f64> = multipliers.iter().map(|all| all / estimates.len() as f64).collect();
        Self {
            goal,
            multipliers: vec![shared; estimates.len()],
            estimates,
            all_rows,
            scales,
            penalty: FIRST_PENALTY,
            best: None,
            iterations: 0,
            evaluations: 0,
        }
    }

    pub fn count(&mut self, code: Code) -> Result<CountedCode> {
        let count = |estimate: &mut CodePasses<'_>| estimate.shares(RowPass::Count, &code);
        let replaced = usize::from(self.all_rows.is_some());
        let estimates = self.all_rows.iter_mut().chain(&mut self.estimates[replaced..]);
        let shares = estimates.map(count).collect::<Result<Vec<_>>>()?;
        let last = shares.len() - 1;
        let (scores, by_distance) = (self.goal.scores(&shares[last]), self.goal.distance_cost());
        let mut cost = (self.goal.costs(&scores) * &shares[last]).sum();
        if by_distance > 0.0 {
            // Only a backward pass sums the reconstruction error.
            let soft = self.estimates[last].shares(RowPass::Forward, &code)?;
            cost += self.estimates[last].backward(&(soft * 0.0), by_distance)?.0;
        }
        let rank = self.goal.rank(&shares, &scores, cost);
        let counted = CountedCode { code, shares, scores, cost, rank };
        if self.best.as_ref().is_none_or(|best| rank < best.rank) {
            self.best = Some(counted.clone());
        }
        Ok(counted)
    }

    /// Takes so many steps, moves the multipliers by the new hard counts, and raises the penalty.
    pub fn round(
        &mut self,
        from: CountedCode,
        steps: usize,
        run: &RunOptions,
    ) -> Result<CountedCode> {
        let mut round = Vec::new();
        for (index, (estimate, hard)) in self.estimates.iter_mut().zip(&from.shares).enumerate() {
            let constraints = self.goal.constraints(hard, &from.scores, index == 0);
            let offsets =
                constraints.sums(&(hard - estimate.shares(RowPass::Forward, &from.code)?));
            let mut multipliers = std::mem::take(&mut self.multipliers[index]);
            multipliers.resize(offsets.len(), 0.0);
            round.push(Round { constraints, multipliers, offsets });
        }
        // The first trial changes the logits by about this much. A prototype's move counts 2α times.
        let alpha = from.code.alpha.mean().filter(|_| from.code.coefficients.is_empty());
        let stride = 0.3 / alpha.map_or(1.0, |alpha| 2.0 * alpha.max(1e-9));
        let (costs, scales) = (self.goal.costs(&from.scores), &self.scales * stride);
        let shape = (costs.ncols(), scales.len());
        let moved = |step: &[f64]| {
            let (mut code, step) = (from.code.clone(), ArrayView2::from_shape(shape, step));
            *code.free() += &(&step.expect("sized to match") * &scales);
            code
        };
        let mut optimizer = run.solver.optimizer(State::free(shape.0 * shape.1), 10);
        self.iterations += minimise(optimizer.as_mut(), steps, run.tol, |step| {
            let (value, gradient) = self.evaluate(&moved(step), &costs, &round)?;
            Ok::<_, crate::Error>((value, Vec::from_iter(gradient * &scales)))
        })?;

        let penalty = self.penalty;
        let kept = self.count(moved(&optimizer.state().point))?;
        let slopes = |(round, hard): (&Round, &Shares)| round.penalise(hard, false, penalty).1;
        self.multipliers = round.iter().zip(&kept.shares).map(slopes).collect();
        self.penalty = (GROWTH * penalty).min(LAST_PENALTY);
        Ok(kept)
    }

    /// The augmented Lagrangian of the soft counts, and its gradient by the free parameters.
    fn evaluate(
        &mut self,
        code: &Code,
        costs: &Shares,
        round: &[Round],
    ) -> Result<(f64, Array2<f64>)> {
        self.evaluations += 1;
        let (mut value, mut gradient) = (0.0, Array2::zeros((costs.ncols(), self.scales.len())));
        let last = round.len() - 1;
        for (index, (estimate, round)) in self.estimates.iter_mut().zip(round).enumerate() {
            let shares = estimate.shares(RowPass::Forward, code)?;
            let (paid, slopes) = round.penalise(&shares, true, self.penalty);
            let bears_cost = f64::from(index == last);
            let mut by_shares = costs * bears_cost;
            value += paid + (&by_shares * &shares).sum();
            round.constraints.gradient(&slopes, &mut by_shares);
            let by_distance = bears_cost * self.goal.distance_cost();
            let (error, more) = estimate.backward(&by_shares, by_distance)?;
            value += error;
            gradient += &more.slice(s![.., ..self.scales.len()]);
        }
        Ok((value, gradient))
    }
}
