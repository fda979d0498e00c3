//! The terms of the objective: their one list, and each as a function of a backend's totals and of the
//! point, which adds `weight` times its derivatives by both.

use serde::Serialize;

use crate::diagnostic::{Diagnostic, Result};
use crate::lfr::config::settings::{LfrSettings, Weighted};
use crate::options::require;
use crate::problem::lfr::{LfrData, Packing};
use crate::problem::totals::{StratumTotals, Totals};
use crate::problem::variant::{LossScale, Mode};

/// What a term needs. Without it, the term's weight is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    Groups,
    Labels,
    Triplets,
}

/// A term of a fair representation's objective, for code that treats all of them alike.
#[derive(Clone, Copy, Debug)]
pub struct Term {
    /// Its field of [`Terms`], such as `parity`.
    pub name: &'static str,
    /// The setting that weights it, such as `parity_weight`.
    pub setting: &'static str,
    pub(crate) needs: &'static [Need],
    weight: fn(&mut Weighted) -> &mut f64,
    value: fn(&mut Terms) -> &mut Option<f64>,
    /// `None` if the term has no value in this fit, or none yet.
    pub(crate) evaluate: fn(&Scope<'_>, f64, &mut Derivatives<'_>) -> Option<TermValue>,
}

/// Takes each term's name, the setting that weights it, what it needs, and its function.
macro_rules! terms {
    ($($(#[$doc:meta])* $name:ident: $setting:ident, [$($need:ident),*], $evaluate:expr;)+) => {
        /// The parts of the objective, before their weights. One that a fit has no use for is `None`.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
        #[non_exhaustive]
        pub struct Terms {
            $($(#[$doc])* #[serde(skip_serializing_if = "Option::is_none")] pub $name: Option<f64>,)+
        }

        impl Term {
            /// Every term.
            pub const ALL: &[Self] = &[$(Self {
                name: stringify!($name),
                setting: stringify!($setting),
                needs: &[$(Need::$need),*],
                weight: |weighted| &mut weighted.$setting,
                value: |terms| &mut terms.$name,
                evaluate: $evaluate,
            }),+];
        }
    };
}

terms! {
    /// The gap between the groups' mean memberships.
    parity: parity_weight, [Groups], parity;
    /// The reconstruction error.
    reconstruction: reconstruction_weight, [], reconstruction;
    /// The prediction loss.
    prediction: prediction_weight, [Labels], prediction;
    /// The smoothed decision gap.
    decision: decision_weight, [Groups, Labels], decision;
    /// How far the prototypes are from the mean, and the alphas from 1.
    ridge: ridge, [], ridge;
    /// The mean hinge on the triplets, which takes a pass of its own.
    triplet: triplet_weight, [Triplets], |_, _, _| None;
}

impl Term {
    /// Its weight in these settings.
    pub fn weight(self, mut weighted: Weighted) -> f64 {
        *self.weight_mut(&mut weighted)
    }

    /// Its value, if it has one.
    pub fn value(self, mut terms: Terms) -> Option<f64> {
        *self.value_mut(&mut terms)
    }

    pub(crate) fn weight_mut(self, weighted: &mut Weighted) -> &mut f64 {
        (self.weight)(weighted)
    }

    pub(crate) fn value_mut(self, terms: &mut Terms) -> &mut Option<f64> {
        (self.value)(terms)
    }

    /// Whether it stays in the objective when the gap is a constraint.
    pub(crate) fn serves_a_constraint(self) -> bool {
        ["prediction", "reconstruction"].contains(&self.name)
    }

    /// Its setting, for a message.
    pub(crate) fn as_setting(self) -> Diagnostic {
        Diagnostic::setting(self.setting, None)
    }
}

impl Weighted {
    pub(crate) fn check_weights(self) -> Result<()> {
        Term::ALL.iter().try_for_each(|term| {
            let weight = term.weight(self);
            require((0.0..=1e12).contains(&weight), term.as_setting(), "from 0 to 1e12", weight)
        })
    }

    /// The weighted sum of the terms.
    pub(crate) fn objective(self, terms: Terms) -> f64 {
        Term::ALL.iter().map(|term| term.weight(self) * term.value(terms).unwrap_or(0.0)).sum()
    }
}

/// What a term may read.
pub(crate) struct Scope<'a> {
    pub data: &'a LfrData<'a>,
    pub settings: LfrSettings,
    /// Absolute values are rounded over [−μ, μ].
    pub mu: f64,
    pub packing: Packing,
    pub point: &'a [f64],
    pub totals: &'a Totals,
}

pub(crate) struct Derivatives<'a> {
    pub by_totals: &'a mut Totals,
    pub by_point: &'a mut [f64],
}

/// A term at μ, and at 0.
#[derive(Clone, Copy, Default)]
pub(crate) struct TermValue {
    pub smoothed: f64,
    pub exact: f64,
}

impl From<f64> for TermValue {
    fn from(value: f64) -> Self {
        Self { smoothed: value, exact: value }
    }
}

/// The gap between the groups' mean memberships.
fn parity(scope: &Scope<'_>, weight: f64, out: &mut Derivatives<'_>) -> Option<TermValue> {
    let mut sum = TermValue::default();
    for k in 0..scope.packing.prototypes {
        let strata = &mut out.by_totals.strata;
        let add = |at: usize, gradient: f64| strata[at].memberships[k] += weight * gradient;
        let value = gap(scope, |totals| totals.memberships[k], add);
        sum = TermValue { smoothed: sum.smoothed + value.smoothed, exact: sum.exact + value.exact };
    }
    Some(sum)
}

/// The gap between the groups' smooth rates of positive decisions.
fn decision(scope: &Scope<'_>, weight: f64, out: &mut Derivatives<'_>) -> Option<TermValue> {
    let add = |at: usize, gradient: f64| out.by_totals.strata[at].decision += weight * gradient;
    let has_positives = scope.data.roles.class_of.is_some() && scope.packing.classes.is_none();
    has_positives.then(|| gap(scope, |totals| totals.decision, add))
}

/// The cross-entropy of each row's score, or in `code` mode of each code's.
fn prediction(scope: &Scope<'_>, weight: f64, out: &mut Derivatives<'_>) -> Option<TermValue> {
    let Scope { data, packing, totals, .. } = *scope;
    data.roles.class_of?;
    let Weighted { mode, loss_scale, .. } = scope.settings.weighted();
    let scale = if loss_scale == LossScale::Mean { 1.0 / data.labelled_weight() } else { 1.0 };
    if mode == Mode::Soft {
        data.labelled().for_each(|(at, _)| out.by_totals.strata[at].loss += weight * scale);
        let loss: f64 = data.labelled().map(|(at, _)| totals.strata[at].loss).sum();
        return Some((scale * loss).into());
    }
    let width = packing.classes.unwrap_or(1);
    let by_scores = out.by_point[packing.scores()].chunks_exact_mut(width);
    let mut loss = 0.0;
    let scores = scope.point[packing.scores()].chunks_exact(width);
    for (k, (scores, by_scores)) in scores.zip(by_scores).enumerate() {
        let probabilities = class_probabilities(scores);
        let costs: Vec<f64> = probabilities.iter().map(|own| -scale * own.ln()).collect();
        // The weight of each class among the rows with this code.
        let mut shares = vec![0.0; probabilities.len()];
        for (index, class) in data.labelled() {
            shares[class] += totals.strata[index].memberships[k];
            out.by_totals.strata[index].memberships[k] += weight * costs[class];
        }
        loss += crate::optim::dot(&shares, &costs);
        let all: f64 = shares.iter().sum();
        for (class, by_score) in by_scores.iter_mut().enumerate() {
            let slope = match packing.classes {
                None => shares[0] / probabilities[0] - shares[1] / probabilities[1],
                Some(_) => all * probabilities[class] - shares[class],
            };
            *by_score += weight * scale * slope;
        }
    }
    Some(loss.into())
}

/// A prototype's probability of each class, from its one score or from its logits.
pub(crate) fn class_probabilities(scores: &[f64]) -> Vec<f64> {
    if let [score] = *scores {
        return vec![1.0 - score, score];
    }
    let total: f64 = scores.iter().map(|logit| logit.exp()).sum();
    scores.iter().map(|logit| logit.exp() / total).collect()
}

/// Only sets the gradient by the error, since the error itself comes from the backward pass.
fn reconstruction(scope: &Scope<'_>, weight: f64, out: &mut Derivatives<'_>) -> Option<TermValue> {
    out.by_totals.reconstruction = weight * reconstruction_scale(scope.data, &scope.settings);
    None
}

/// What the reconstruction error is multiplied by.
pub(crate) fn reconstruction_scale(data: &LfrData<'_>, settings: &LfrSettings) -> f64 {
    match settings.weighted().loss_scale {
        LossScale::Mean if data.spread > 0.0 => 1.0 / data.spread,
        LossScale::Mean => 1.0 / data.weight,
        LossScale::Sum => 1.0,
    }
}

/// (Σ‖v − x̄‖² + ‖α − 1‖²) / N.
fn ridge(scope: &Scope<'_>, weight: f64, out: &mut Derivatives<'_>) -> Option<TermValue> {
    let Scope { data, packing, point, .. } = *scope;
    let prototypes = (0..packing.scores().start).zip(data.mean.iter().copied().cycle());
    let (mut total, slope) = (0.0, 2.0 * weight / data.weight);
    for (index, centre) in prototypes.chain(packing.alphas().map(|index| (index, 1.0))) {
        let offset = point[index] - centre;
        total += offset * offset;
        out.by_point[index] += slope * offset;
    }
    Some((total / data.weight).into())
}

/// The mean, over the criterion's contrasts and their pairs of groups, of |difference in the mean of
/// one total|. A group with too few rows in a contrast takes no part in it. `add` gets the derivative by
/// each stratum's total.
fn gap(
    scope: &Scope<'_>,
    total: impl Fn(&StratumTotals) -> f64,
    mut add: impl FnMut(usize, f64),
) -> TermValue {
    let (roles, totals) = (scope.data.roles, scope.totals);
    let contrasts = roles.contrasts(scope.settings.fairness);
    let mut value = TermValue::default();
    for contrast in &contrasts {
        let weight = |group: usize| totals.sum(contrast.side(group), |totals| totals.weight);
        let counts = |&group: &usize| {
            weight(group) > 0.0 && !scope.data.unmeasured[contrast.side(group).start]
        };
        let mut means: Vec<(f64, usize)> = ((0..roles.groups).filter(counts))
            .map(|group| (totals.sum(contrast.side(group), &total) / weight(group), group))
            .collect();
        means.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let pairs = means.len() * means.len().saturating_sub(1) / 2;
        let scale = 1.0 / (contrasts.len() * pairs.max(1)) as f64;
        let sorted: Vec<f64> = means.iter().map(|mean| mean.0 - means[0].0).collect();
        let sum = pairwise_huber(&sorted, scope.mu, |index, slope| {
            let group = means[index].1;
            let gradient = scale * slope / weight(group);
            contrast.side(group).for_each(|stratum| add(stratum, gradient));
        });
        value.smoothed += scale * sum.smoothed;
        value.exact += scale * sum.exact;
    }
    value
}

/// Σ |a − b| over all pairs of ascending values, with each corner rounded over [−μ, μ], in linear
/// time. `slope` gets the derivative by each value.
fn pairwise_huber(sorted: &[f64], mu: f64, mut slope: impl FnMut(usize, f64)) -> TermValue {
    // The sums of the first so many values, and of their squares.
    let mut sums = vec![(0.0, 0.0); sorted.len() + 1];
    for (index, a) in sorted.iter().enumerate() {
        sums[index + 1] = (sums[index].0 + a, sums[index].1 + a * a);
    }
    let (mut value, mut low, mut high) = (TermValue::default(), 0, 0);
    let per_mu = if mu > 0.0 { 1.0 / mu } else { 0.0 };
    for (index, &a) in sorted.iter().enumerate() {
        // The values from `low` up to `high` are within the rounded part.
        low += sorted[low..].iter().take_while(|&&b| b < a - mu).count();
        high = high.max(index);
        high += sorted[high..].iter().take_while(|&&b| b <= a + mu).count();
        let (near, near_squares) = (sums[index].0 - sums[low].0, sums[index].1 - sums[low].1);
        let squares = (index - low) as f64 * a * a - 2.0 * a * near + near_squares;
        value.smoothed += low as f64 * (a - mu / 2.0) - sums[low].0 + 0.5 * per_mu * squares;
        value.exact += index as f64 * a - sums[index].0;
        let within = (high - low) as f64 * a - (sums[high].0 - sums[low].0);
        slope(index, low as f64 - (sorted.len() - high) as f64 + per_mu * within);
    }
    value
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn sorting_gives_the_sum_over_all_pairs(
            mut steps in prop::collection::vec(0..50_u32, 0..40),
            mu in prop::sample::select(vec![0.0, 0.001, 0.02, 0.1, 1.0]),
        ) {
            steps.sort_unstable();
            let sorted: Vec<f64> = steps.into_iter().map(|step| f64::from(step) / 50.0).collect();
            let mut slopes = vec![0.0; sorted.len()];
            let got = pairwise_huber(&sorted, mu, |index, slope| slopes[index] = slope);
            let (mut smoothed, mut exact) = (0.0, 0.0);
            for (a, got) in sorted.iter().zip(slopes) {
                let mut slope = 0.0;
                for d in sorted.iter().map(|b| a - b).filter(|&d| d != 0.0) {
                    exact += d.abs() / 2.0;
                    smoothed += if d.abs() < mu { d * d / mu } else { 2.0 * d.abs() - mu } / 4.0;
                    slope += (d / mu).clamp(-1.0, 1.0);
                }
                prop_assert!((got - slope).abs() < 1e-9);
            }
            prop_assert!((got.smoothed - smoothed).abs() + (got.exact - exact).abs() < 1e-9);
        }
    }
}
