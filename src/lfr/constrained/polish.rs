//! Moves a code until its hard counts on the true strata meet the limits, by an augmented
//! Lagrangian (Hestenes 1969; Powell 1969) over a backend's passes.
//!
//! Hard counts have no gradient, so each round minimises soft ones, corrected by their difference
//! from the hard ones. Only hard counts move the multipliers and choose the result. In a large
//! fit the soft counts are a sample's, and the same correction carries them over to all the rows.

use ndarray::{Array1, Array2, ArrayView2, s};

use super::code::Code;
use super::constraint::{Constraints, Shares};
use super::goal::{Goal, Scores};
use super::limits::Rank;
use super::view::View;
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
pub(super) struct Counted {
    pub code: Code,
    /// By view.
    shares: Vec<Shares>,
    pub scores: Scores,
    pub cost: f64,
    pub rank: Rank,
}

/// What a round holds fixed in one view.
struct Held {
    constraints: Constraints,
    multipliers: Vec<f64>,
    /// The hard sums less the soft ones, where the round began.
    offsets: Vec<f64>,
}

pub(super) struct Polish<'a> {
    goal: &'a Goal<'a>,
    /// The rows as the saved model will see them, and for a guide then out of fold. All must meet
    /// the limits, and the last is the honest one for scores and costs.
    views: Vec<View<'a>>,
    /// If those are a sample, all the rows, whose hard counts stand for the first view's.
    whole: Option<View<'a>>,
    /// By view.
    multipliers: Vec<Vec<f64>>,
    /// What makes a step of 1 alike in each free column.
    scales: Array1<f64>,
    penalty: f64,
    /// Of all that were counted.
    pub best: Option<Counted>,
    pub iterations: usize,
    pub evaluations: usize,
}

impl Held {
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
    /// `mean` is that of the views' features. `multipliers` are a first guess, and may be empty.
    pub fn new(
        goal: &'a Goal<'a>,
        views: Vec<View<'a>>,
        whole: Option<View<'a>>,
        mean: &[f64],
        code: &Code,
        multipliers: &[f64],
    ) -> Self {
        let packing = code.packing();
        // A rare stratum's chance is small, so its price must move further.
        let scales = match packing.priced {
            0 => Array1::ones(packing.features),
            priced => mean[..priced].iter().map(|mean| mean.max(1e-6).powf(-0.5)).collect(),
        };
        let shared: Vec<f64> = multipliers.iter().map(|all| all / views.len() as f64).collect();
        Self {
            goal,
            multipliers: vec![shared; views.len()],
            views,
            whole,
            scales,
            penalty: FIRST_PENALTY,
            best: None,
            iterations: 0,
            evaluations: 0,
        }
    }

    pub fn count(&mut self, code: Code) -> Result<Counted> {
        let count = |view: &mut View<'_>| view.shares(RowPass::Count, &code);
        let replaced = usize::from(self.whole.is_some());
        let views = self.whole.iter_mut().chain(&mut self.views[replaced..]);
        let shares = views.map(count).collect::<Result<Vec<_>>>()?;
        let last = shares.len() - 1;
        let (scores, by_distance) = (self.goal.scores(&shares[last]), self.goal.distance_cost());
        let mut cost = (self.goal.costs(&scores) * &shares[last]).sum();
        if by_distance > 0.0 {
            // Only a backward pass sums the reconstruction error.
            let soft = self.views[last].shares(RowPass::Forward, &code)?;
            cost += self.views[last].backward(&(soft * 0.0), by_distance)?.0;
        }
        let rank = self.goal.rank(&shares, &scores, cost);
        let counted = Counted { code, shares, scores, cost, rank };
        if self.best.as_ref().is_none_or(|best| rank < best.rank) {
            self.best = Some(counted.clone());
        }
        Ok(counted)
    }

    /// Takes so many steps, moves the multipliers by the new hard counts, and raises the penalty.
    pub fn round(&mut self, from: Counted, steps: usize, run: &RunOptions) -> Result<Counted> {
        let mut held = Vec::new();
        for (index, (view, hard)) in self.views.iter_mut().zip(&from.shares).enumerate() {
            let constraints = self.goal.constraints(hard, &from.scores, index == 0);
            let offsets = constraints.sums(&(hard - view.shares(RowPass::Forward, &from.code)?));
            let mut multipliers = std::mem::take(&mut self.multipliers[index]);
            multipliers.resize(offsets.len(), 0.0);
            held.push(Held { constraints, multipliers, offsets });
        }
        // The first trial changes the logits by about this much. A prototype's move counts 2α times.
        let alpha = from.code.alpha.mean().filter(|_| from.code.prices.is_empty());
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
            let (value, gradient) = self.evaluate(&moved(step), &costs, &held)?;
            Ok::<_, crate::Error>((value, Vec::from_iter(gradient * &scales)))
        })?;

        let penalty = self.penalty;
        let kept = self.count(moved(&optimizer.state().point))?;
        let slopes = |(held, hard): (&Held, &Shares)| held.penalise(hard, false, penalty).1;
        self.multipliers = held.iter().zip(&kept.shares).map(slopes).collect();
        self.penalty = (GROWTH * penalty).min(LAST_PENALTY);
        Ok(kept)
    }

    /// The augmented Lagrangian of the soft counts, and its gradient by the free parameters.
    fn evaluate(
        &mut self,
        code: &Code,
        costs: &Shares,
        held: &[Held],
    ) -> Result<(f64, Array2<f64>)> {
        self.evaluations += 1;
        let (mut value, mut gradient) = (0.0, Array2::zeros((costs.ncols(), self.scales.len())));
        let last = held.len() - 1;
        for (index, (view, held)) in self.views.iter_mut().zip(held).enumerate() {
            let (shares, bears_cost) =
                (view.shares(RowPass::Forward, code)?, f64::from(index == last));
            let ((paid, slopes), mut pulls) =
                (held.penalise(&shares, true, self.penalty), costs * bears_cost);
            value += paid + (&pulls * &shares).sum();
            held.constraints.pull(&slopes, &mut pulls);
            let (error, more) = view.backward(&pulls, bears_cost * self.goal.distance_cost())?;
            value += error;
            gradient += &more.slice(s![.., ..self.scales.len()]);
        }
        Ok((value, gradient))
    }
}
