//! What follows from the strata's shares of the codes: scores, decisions and a cost. The start and the
//! polish both go by this.

use ndarray::{Array1, Array2, ArrayView1};

use super::constraint::Shares;
use super::slack::Aim;
use crate::data::Attributes;
use crate::lfr::{Constrained, Duplication, LfrSettings};
use crate::problem::lfr::{LfrData, SCORE_MARGIN};

/// The weight of a wrong decision, with one code for each class.
const ERROR_WEIGHT: f64 = 8.0;

/// Codes × classes: each code's probability of each class.
pub(super) type Scores = Array2<f64>;

/// The rows that a code is fitted to.
#[derive(Clone, Copy)]
pub(super) struct Observed<'a> {
    /// The sample, with any labels that the guide has filled in.
    pub crossed: &'a LfrData<'a>,
    /// The same rows stacked. Shares are of these.
    pub data: &'a LfrData<'a>,
    pub attributes: &'a Attributes,
    /// Whether the labels are true ones, rather than stand-ins for the rank of a score.
    pub decides: bool,
    /// By stacked stratum of all the training rows, Σ weight² / Σ weight, which sets the noise of its shares.
    pub mean_weights: &'a [f64],
    pub kind: Duplication,
    /// Whether the sample is less than all the rows.
    pub is_sampled: bool,
}

pub(super) struct Goal<'a> {
    pub settings: LfrSettings,
    pub limits: Constrained,
    pub aim: Aim,
    pub observed: Observed<'a>,
    pub data: &'a LfrData<'a>,
    /// With a positive rate, how many of the highest codes are accepted.
    pub accepted: Option<usize>,
    /// Each class's share of the labelled rows.
    pub base: Array1<f64>,
}

impl<'a> Goal<'a> {
    pub fn new(settings: LfrSettings, aim: Aim, observed: Observed<'a>) -> Self {
        let (data, mut base) = (observed.data, Array1::zeros(observed.data.roles.classes));
        let (labelled, weight) = (data.labelled(), data.labelled_weight());
        labelled.for_each(|(at, class)| base[class] += data.strata[at].weight / weight);
        let accepted = settings.positive_rate.map(|rate| codes_for(rate, settings.prototypes));
        let limits = settings.constrained().expect("only a code within a gap has a goal");
        Self { settings, limits, aim, observed, data, accepted, base }
    }

    pub fn is_binary(&self) -> bool {
        self.data.roles.class_of.is_some() && !self.settings.multiclass
    }

    /// The classes' shares within each code. One imagined row gives an empty code a score too.
    pub fn scores(&self, shares: &Shares) -> Scores {
        let imagined = &self.base / self.data.rows.len() as f64;
        let mut scores = Scores::zeros((shares.ncols(), imagined.len())) + imagined;
        for (stratum, class) in self.data.labelled() {
            scores.column_mut(class).scaled_add(1.0, &shares.row(stratum));
        }
        for mut row in scores.rows_mut() {
            let least = SCORE_MARGIN * row.sum();
            row.mapv_inplace(|share| share.max(least));
            row /= row.sum();
        }
        scores
    }

    /// The codes by rising score.
    pub fn order(&self, scores: &Scores) -> Vec<usize> {
        let score = |code: usize| match self.is_binary() {
            true => scores[[code, 1]],
            false => scores.row(code).fold(0.0, |a, &b| b.max(a)),
        };
        let mut order: Vec<usize> = (0..scores.nrows()).collect();
        order.sort_by(|&a, &b| score(a).total_cmp(&score(b)));
        order
    }

    /// The class that each code predicts.
    pub fn decisions(&self, scores: &Scores) -> Vec<usize> {
        let (codes, order) = (scores.nrows(), self.order(scores));
        let decide = |code: usize| match (self.is_binary(), self.accepted) {
            (true, Some(accepted)) => usize::from(order[codes - accepted..].contains(&code)),
            (true, None) => usize::from(scores[[code, 1]] >= self.settings.threshold),
            (false, _) => (0..scores.ncols()).fold(0, |best, class| {
                if scores[[code, class]] > scores[[code, best]] { class } else { best }
            }),
        };
        (0..codes).map(decide).collect()
    }

    /// What a row of each stratum costs in each code: the loss of its score, which grades the rows, plus
    /// the error of the decision, which puts a boundary at the threshold. Finer grades come near the
    /// threshold anyway, and their losses differ by 1/K², so the error's weight falls alike.
    pub fn costs(&self, scores: &Scores) -> Shares {
        let labelled = self.data.labelled_weight() / self.data.weight;
        let (decisions, unit) = (self.decisions(scores), self.unit() * labelled);
        Shares::from_shape_fn((self.data.strata.len(), scores.nrows()), |(stratum, code)| {
            let Some(class) = self.data.strata[stratum].class else { return 0.0 };
            let error = if decisions[code] == class { 0.0 } else { self.error(class) };
            self.limits.prediction_weight * (error + loss(scores.row(code), class)) / unit
        })
    }

    /// The cost of a wrong decision about a row of this class.
    fn error(&self, class: usize) -> f64 {
        let per_class = (self.settings.prototypes as f64 / self.base.len() as f64).max(1.0);
        let threshold = self.settings.threshold;
        let share = match (self.is_binary(), self.accepted) {
            _ if !self.observed.decides => 0.0,
            (true, None) => 2.0 * [threshold, 1.0 - threshold][class],
            // The rate says where the boundary is.
            (true, Some(_)) => 0.0,
            (false, _) => 1.0,
        };
        ERROR_WEIGHT * share / (per_class * per_class)
    }

    /// The cost of giving everyone one code, in which all other costs are counted.
    fn unit(&self) -> f64 {
        let classes = || self.base.iter().enumerate();
        let errors = || classes().map(|(class, share)| share * self.error(class));
        let losses = classes().map(|(class, share)| share * loss(self.base.view(), class));
        let least = losses.sum::<f64>() + errors().sum::<f64>() - errors().fold(0.0, f64::max);
        (self.limits.prediction_weight * least + self.limits.reconstruction_weight).max(1e-12)
    }

    /// The cost of a unit of squared distance between a row and its prototype.
    pub fn distance_cost(&self) -> f64 {
        self.limits.reconstruction_weight * self.data.weight / self.data.spread / self.unit()
    }
}

/// How many of the codes go to a share of the rows at one end. Scores vary most among the few.
pub(super) fn codes_for(share: f64, codes: usize) -> usize {
    let part = share.sqrt() / (share.sqrt() + (1.0 - share).sqrt());
    ((part * codes as f64).round() as usize).clamp(1, codes - 1)
}

/// A proper loss halfway between the cross-entropy, which spends codes on telling 0.1% from 1%, and
/// Brier's, which has none left for a rare outcome (Tsallis's, of order 3/2).
fn loss(probabilities: ArrayView1<'_, f64>, class: usize) -> f64 {
    2.0 * (1.0 - probabilities[class].sqrt())
        - (1.0 - probabilities.dot(&probabilities.sqrt())) / 1.5
}
