//! The optimisation problem of a metric: its penalty, and the bound that its dual gives.

use ndarray::ArrayView2;

use crate::backend::exact;
use crate::data::Shape;
use crate::optim::State;
use crate::problem::comparisons::{
    Comparisons, GramOffset, Loss, LossSums, Rule, Weighting, Workload,
};
use crate::problem::variant::{MetricKind, MetricLoss, Prior};
use crate::run::Solver;

/// Under the prior, the mean squared distance within the compared pairs, in margins.
pub(super) const PRIOR_DISTANCE: f64 = 10.0;
/// The cut-off b of pairs is penalised by ½((b − b₀)/this)². Unpenalised, it would add a constraint
/// to the dual problem that no rounded duals meet.
const CUTOFF_UNIT: f64 = 10.0;

/// A penalty of fewer multiply-adds than this takes the host less time than a device's dispatches.
const FEWEST_FOR_BACKEND: usize = 1 << 18;

/// Under the prior, a cost at which nothing moves. It stands for the untouched distance.
pub(super) const UNTOUCHED_COST: f64 = 1e-12;

/// A metric's settings but for its cost, with the defaults filled in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct MetricForm {
    pub kind: MetricKind,
    pub rank: usize,
    pub loss: MetricLoss,
    pub prior: Prior,
}

/// The objective at a point in f64, which is the penalty plus C times the loss.
#[derive(Clone, Copy)]
pub(crate) struct ExactValue {
    pub penalty: f64,
    pub loss: f64,
    pub objective: f64,
}

/// A metric's form, sizes and cost. Its parameters are the weights, or G row by row, and then for
/// pairs the cut-off.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Program {
    pub kind: MetricKind,
    pub features: usize,
    pub rank: usize,
    pub cost: f64,
    pub loss: MetricLoss,
    /// The s of a penalty ½‖A/s − I‖².
    pub prior: Option<f64>,
    pub has_pairs: bool,
}

impl Program {
    pub fn form(self) -> MetricForm {
        let prior = if self.prior.is_some() { Prior::Identity } else { Prior::None };
        MetricForm { kind: self.kind, rank: self.rank, loss: self.loss, prior }
    }

    pub fn is_diagonal(self) -> bool {
        self.kind == MetricKind::Diagonal
    }

    /// Below full rank, or with heavy tails, the problem has no useful lower bound.
    pub fn is_convex(self) -> bool {
        self.rank == self.features && self.loss != MetricLoss::TSte
    }

    pub fn is_untouched(self) -> bool {
        self.cost == UNTOUCHED_COST && self.prior.is_some() && self.rank == self.features
    }

    pub fn is_smooth(self) -> bool {
        self.loss != MetricLoss::Hinge
    }

    /// The zero metric misses every margin by exactly 1, and gives every answer even odds.
    pub fn loss_at_zero(self) -> f64 {
        if self.is_smooth() { 2_f64.ln() } else { 1.0 }
    }

    /// Whether the penalty is ½ tr A.
    pub fn is_traced(self) -> bool {
        self.kind == MetricKind::LowRank && self.prior.is_none()
    }

    /// The parameters of the metric itself.
    pub fn len(self) -> usize {
        self.features * if self.is_diagonal() { 1 } else { self.rank }
    }

    /// Those parameters, less the rotations of G, which change no distance.
    pub fn degrees_of_freedom(self) -> usize {
        self.len() - if self.is_diagonal() { 0 } else { self.rank * (self.rank - 1) / 2 }
    }

    pub fn matrix(self, parameters: &[f64]) -> ArrayView2<'_, f64> {
        let shape = (self.len() / self.features, self.features);
        ArrayView2::from_shape(shape, &parameters[..self.len()]).expect("parameters come in rows")
    }

    pub fn weighting(self, parameters: &[f64]) -> Weighting<'_> {
        if self.is_diagonal() {
            Weighting::Diagonal(&parameters[..self.len()])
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

    /// The multiply-adds of one pass over so many comparisons between so many items of this shape.
    pub fn work(self, solver: Solver, comparisons: usize, items: usize, shape: &Shape) -> f64 {
        let per_dimension = if solver == Solver::Newton { 12 + self.rank / 2 } else { 12 };
        // A projection goes to every item and back, however few the comparisons.
        let columns = shape.columns();
        let per_item = if self.is_diagonal() { 0 } else { 2 * columns * self.rank };
        comparisons as f64 * (self.rank * per_dimension) as f64 + items as f64 * per_item as f64
    }

    /// The penalty is on A/unit − centre·I.
    pub fn unit_and_centre(self) -> (f64, f64) {
        self.prior.map_or((1.0, 0.0), |scale| (scale, 1.0))
    }

    /// The cut-off's parameter is the cut-off times this, which makes it as large as the others.
    pub fn cutoff_scale(self) -> f64 {
        let unit = self.unit_and_centre().0;
        if self.is_diagonal() { unit } else { unit.sqrt() }
    }

    pub fn cutoff(self, parameters: &[f64]) -> Option<f64> {
        self.has_pairs.then(|| parameters[self.len()] / self.cutoff_scale())
    }

    /// An optimiser's state at `start`, with the bounds of this problem.
    pub fn state(self, start: Vec<f64>) -> State {
        let bounded = start.len() - if self.is_diagonal() { 0 } else { self.len() };
        State::new(start, vec![0.0; bounded], vec![f64::INFINITY; bounded])
    }

    /// `slope` is the hinge's.
    pub fn rule(self, parameters: &[f64], slope: f64) -> Rule {
        self.rule_at(self.cutoff(parameters), slope)
    }

    pub fn rule_at(self, cutoff: Option<f64>, slope: f64) -> Rule {
        let (loss, margin) = match self.loss {
            MetricLoss::Hinge => (Loss::Hinge { slope }, 1.0),
            MetricLoss::Logistic => (Loss::Logistic, 0.0),
            // As van der Maaten and Weinberger (2012) set it.
            MetricLoss::TSte => (Loss::Student { freedom: self.rank.max(2) as f64 - 1.0 }, 0.0),
        };
        Rule { loss, margin, cutoff }
    }

    /// What the penalty of a metric is half the squares of, unless those are its own parameters. GGᵀ
    /// has the eigenvalues of A, but for the zeros that a low rank forces.
    pub fn gram_offset(self) -> Option<GramOffset> {
        let (unit, centre) = self.unit_and_centre();
        let offset = GramOffset { unit, centre, pull: 2.0 / unit };
        (!self.is_diagonal() && !self.is_traced()).then_some(offset)
    }

    /// The same for a backend, whose gradients leave out the cost, if the penalty is worth its while.
    pub fn backend_offset(self) -> Option<GramOffset> {
        let offset = self.gram_offset().filter(|_| self.rank * self.len() >= FEWEST_FOR_BACKEND)?;
        Some(GramOffset { pull: offset.pull / self.cost, ..offset })
    }

    /// The cut-off's penalty, and its slope.
    pub fn cutoff_penalty(self, cutoff: f64) -> (f64, f64) {
        let offset = (cutoff - self.unit_and_centre().1 * PRIOR_DISTANCE) / CUTOFF_UNIT;
        (0.5 * offset * offset, offset / CUTOFF_UNIT)
    }

    fn penalty(self, parameters: &[f64]) -> f64 {
        let (unit, centre) = self.unit_and_centre();
        let squares = match self.gram_offset() {
            Some(offset) => offset.of(self.matrix(parameters)).pow2().sum(),
            None => parameters[..self.len()].iter().map(|x| (x / unit - centre).powi(2)).sum(),
        };
        0.5 * squares + self.cutoff(parameters).map_or(0.0, |cutoff| self.cutoff_penalty(cutoff).0)
    }

    /// The objective, given the sum of the comparisons' losses.
    pub fn objective(self, parameters: &[f64], loss: f64) -> f64 {
        self.penalty(parameters) + self.cost * loss
    }

    pub fn exact(self, data: &Comparisons, parameters: &[f64]) -> ExactValue {
        let (weighting, rule) = (self.weighting(parameters), self.rule(parameters, 0.0));
        let (penalty, loss) = rayon::join(
            || self.penalty(parameters),
            || exact::agreement(data, weighting, rule).loss,
        );
        ExactValue { penalty, loss, objective: penalty + self.cost * loss }
    }

    /// What a pass's duals add to the bound: their sum, or for the logistic loss their entropy.
    pub fn gain(self, sums: &LossSums) -> f64 {
        if self.is_smooth() { sums.loss - sums.weighted } else { sums.duals }
    }

    /// The lower bound from some duals, given their gain, their gradient by the cut-off, and the
    /// eigenvalues of their support Σ s·Z (for a diagonal metric, the entries of Σ s·z).
    pub fn bound(self, gain: f64, by_cutoff: f64, support: impl IntoIterator<Item = f64>) -> f64 {
        let ((unit, centre), total) = (self.unit_and_centre(), self.cost * gain);
        let excess = |value: f64, centre: f64| (value + centre).max(0.0).powi(2) - centre * centre;
        let support = support.into_iter().map(|value| self.cost * unit * value);
        let (of_metric, most) = match self.is_traced() {
            true => (0.0, 0.5 / support.fold(0.5, f64::max)),
            false => (support.map(|value| excess(value, centre)).sum(), 1.0),
        };
        let on_cutoff = -self.cost * CUTOFF_UNIT * by_cutoff;
        let squares = of_metric + excess(on_cutoff, centre * PRIOR_DISTANCE / CUTOFF_UNIT);
        // Without a prior the best multiple of the duals is known. Entropy is concave, so it
        // shrinks no faster than they do.
        let scale =
            if self.prior.is_none() && most * squares > total { total / squares } else { most };
        scale * total - 0.5 * scale * scale * squares
    }
}
