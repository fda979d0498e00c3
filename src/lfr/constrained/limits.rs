//! The user's limits: as constraints to steer by, and as a test of hard counts.
//!
//! `is_saved` marks the rows as the saved model will see them, rather than out of fold.

use std::ops::Range;

use ndarray::{Array1, Axis, aview1, s};

use super::constraint::{Constraint, Constraints, Region, Shares};
use super::goal::{Goal, Scores};
use super::slack::{Aim, Slack};
use crate::lfr::model::rate;
use crate::lfr::report::upper_limit::Noise;
use crate::lfr::{Constrained, LfrSettings};
use crate::problem::cell::Cell;
use crate::problem::lfr::LfrData;
use crate::problem::variant::{Fairness, Mode};

/// The share of the allowed gap that the fit steers for.
const STEERED: f64 = 0.8;
/// A cut that accepts a smaller share than this is steered to a gap that is smaller in proportion.
const FULL_GAP_RATE: f64 = 0.2;

/// How far a code is beyond each limit, the gravest first. All are 0 if it will do.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) struct Excesses {
    /// The gap and the ratio of the saved model.
    saved: f64,
    rate: f64,
    /// The gap that the aim allows.
    any_estimate: f64,
}

impl Excesses {
    /// Whether it is within all that the user asked for.
    pub fn is_acceptable(self) -> bool {
        self.saved == 0.0 && self.rate == 0.0
    }
}

/// Two sides that are compared: their strata, and their shares of the rows.
type SidePair = [(Range<usize>, f64); 2];

/// Lower is better.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Merit {
    pub faults: Excesses,
    /// With a charge for straying from a positive rate.
    cost: f64,
}

impl Goal<'_> {
    /// Each pair of sides that a criterion compares, with the share of the rows in each.
    fn pairs(&self, fairness: Fairness, shares: &Shares) -> Vec<SidePair> {
        let LfrData { roles, strata, .. } = self.data;
        let attributes = self.observed.attributes;
        let unmeasured = self.data.unmeasured_in(attributes, fairness);
        let (sizes, mut pairs) = (shares.sum_axis(Axis(1)).to_vec(), Vec::new());
        let within = |(_, groups): (_, Range<usize>)| {
            roles.contrasts(fairness).into_iter().map(move |contrast| (groups.clone(), contrast))
        };
        for (groups, contrast) in attributes.stacked().flat_map(within) {
            let counts = |side: &Range<usize>| {
                !unmeasured[side.start] && strata[side.clone()].iter().any(|s| s.weight > 0.0)
            };
            let sized =
                |side: Range<usize>| (side.clone(), sizes[side].iter().sum::<f64>().max(1e-9));
            let sides = groups.map(|group| contrast.side(group));
            let sides: Vec<_> = sides.filter(counts).map(sized).collect();
            for (index, a) in sides.iter().enumerate() {
                pairs.extend(sides[..index].iter().map(|b| [a.clone(), b.clone()]));
            }
        }
        pairs
    }

    /// The sets of codes whose rates a ratio compares: those above each cut, or of each decision.
    fn cuts(&self, scores: &Scores) -> Vec<Vec<usize>> {
        let (order, decisions) = (self.order(scores), self.decisions(scores));
        let deciding = |class| (0..order.len()).filter(|&code| decisions[code] == class).collect();
        match self.is_binary() {
            true => (1..order.len()).map(|cut| order[cut..].to_vec()).collect(),
            false => (0..scores.ncols()).map(deciding).collect(),
        }
    }

    /// Each pair that the criterion compares, and the slack that the aim leaves it.
    fn slacks(&self, shares: &Shares) -> Vec<(SidePair, Slack)> {
        let (pairs, observed) = (self.pairs(self.settings.fairness, shares), self.observed);
        let cell = |(strata, _): &(Range<usize>, f64)| {
            let weights =
                &shares.slice(s![strata.clone(), ..]).mapv(|x| x.max(1e-15)) * self.data.weight;
            let squares = aview1(&observed.mean_weights[strata.clone()]).dot(&weights);
            Cell::of_codes(usize::MAX, weights.sum_axis(Axis(0)).to_vec(), squares.to_vec())
        };
        let (count, level) = (pairs.len(), self.settings.level());
        let freedom = self.settings.freedom(self.data.mean.len());
        let with_slack = |pair: SidePair| {
            let sides = pair.each_ref().map(cell);
            let noise = Noise::between(sides.each_ref(), Mode::Code, observed.kind);
            (pair, Slack::new(self.aim, noise, level, count, freedom))
        };
        pairs.into_iter().map(with_slack).collect()
    }

    /// Whether the rows can keep this many codes even, were they all as common.
    pub fn has_slack(&self) -> bool {
        let LfrData { strata, weight, .. } = self.data;
        let codes = self.settings.prototypes;
        let even = |(stratum, _): (usize, usize)| strata[stratum].weight / weight / codes as f64;
        let slacks = self.slacks(&Shares::from_shape_fn((strata.len(), codes), even));
        slacks.into_iter().all(|(_, slack)| slack.is_enough())
    }

    /// Each pair that the criterion compares, and the code distance that it is allowed. Where the
    /// out-of-fold estimate counts in no limit, or is only a sample, to hold it to less than its sampling
    /// error would only fit more noise.
    fn allowed(&self, shares: &Shares, is_saved: bool) -> impl Iterator<Item = (SidePair, f64)> {
        self.slacks(shares).into_iter().map(move |(pair, slack)| {
            let spread = 1.0 / pair[0].1 + 1.0 / pair[1].1;
            let error = (0.25 * spread / self.data.rows.len() as f64).sqrt();
            let is_loose = self.observed.is_sampled || matches!(self.aim, Aim::Training(_));
            let allowed = match self.aim {
                _ if !is_saved && is_loose => slack.gap().max(error),
                Aim::Mean(most) if is_saved => slack.gap().min(most),
                _ => slack.gap(),
            };
            (pair, allowed)
        })
    }

    /// How far hard counts are beyond the user's limits, and beyond what the aim allows: 0 if they
    /// are within them. One code for everyone is within any limits, and is no answer.
    fn excess(&self, shares: &Shares, scores: &Scores, is_saved: bool) -> [f64; 2] {
        let Constrained { max_gap, min_ratio, confidence, .. } = self.limits;
        if shares.sum_axis(Axis(0)).iter().filter(|&&share| share > 0.0).count() < 2 {
            return [1.0; 2];
        }
        let within = |(strata, size): &(Range<usize>, f64)| {
            shares.slice(s![strata.clone(), ..]).sum_axis(Axis(0)) / *size
        };
        // With a confidence, it is the upper limit that must be within the maximum gap.
        let most = max_gap.filter(|_| is_saved && confidence.is_none()).unwrap_or(1.0);
        let (mut excess, mut beyond_aim) = (0.0_f64, 0.0_f64);
        for ([a, b], allowed) in self.allowed(shares, is_saved) {
            let distance = (within(&a) - within(&b)).abs().sum() / 2.0;
            excess = excess.max(distance - most);
            beyond_aim = beyond_aim.max(distance - allowed);
        }
        let both = |excess: f64| [excess, excess.max(beyond_aim)];
        let Some(least) = min_ratio.filter(|_| is_saved) else { return both(excess) };
        let decisions = Array1::from(self.decisions(scores));
        let mut codes = shares.sum_axis(Axis(0)).into_iter().zip(&decisions);
        if self.is_binary() && !codes.any(|(share, &decision)| share > 0.0 && decision == 1) {
            // To accept no one has no ratio.
            return both(excess.max(least));
        }
        for sides in self.pairs(Fairness::Parity, shares) {
            for class in usize::from(self.is_binary())..scores.ncols() {
                let deciding = decisions.mapv(|decision| f64::from(decision == class));
                let [a, b] = sides.each_ref().map(|side| within(side).dot(&deciding));
                excess = excess.max(least * a.max(b) - a.min(b));
            }
        }
        both(excess)
    }

    pub fn rank(&self, estimates: &[Shares], scores: &Scores, cost: f64) -> Merit {
        let excess = |estimate: usize| self.excess(&estimates[estimate], scores, estimate == 0);
        let rate_miss = self.settings.positive_rate.map_or(0.0, |rate| {
            let codes = estimates[0].sum_axis(Axis(0)).into_iter().zip(self.decisions(scores));
            rate::miss(codes.map(|(share, decision)| share * decision as f64).sum(), rate)
        });
        let any_estimate = (0..estimates.len()).map(|at| excess(at)[1]).fold(0.0, f64::max);
        let rate = (rate_miss - rate::FAR).max(0.0);
        let faults = Excesses { saved: excess(0)[0], rate, any_estimate };
        Merit { faults, cost: cost + rate_miss }
    }

    /// The constraints around these shares. Their number and order never change within a fit. They
    /// are inside the user's limits, since hard codes and new rows both stray from them.
    pub fn constraints(&self, shares: &Shares, scores: &Scores, is_saved: bool) -> Constraints {
        let LfrSettings { prototypes: codes, fairness, .. } = self.settings;
        let Constrained { max_gap, min_ratio, .. } = self.limits;
        let (gap, everyone) = (self.aim.gap(), 0..shares.nrows());
        let difference = |([(a, of_a), (b, of_b)], allowed): (SidePair, f64)| Constraint {
            sides: vec![(a, 1.0 / of_a), (b, -1.0 / of_b)],
            region: Region::Ball(2.0 * STEERED * allowed),
        };
        let mut all: Vec<_> = self.allowed(shares, is_saved).map(difference).collect();

        // A gap that is small at an even cut is a wide ratio where few are accepted. Whoever names a
        // gap for one decision knows its rate.
        let is_open = (codes > 2 || max_gap.is_none()) && self.aim != Aim::TIGHTEST;
        let is_graded = self.is_binary() && fairness == Fairness::Parity && is_open;
        let steered = is_graded.then(|| 1.0 - gap / FULL_GAP_RATE).filter(|&ratio| ratio > 0.0);
        let (rows, by_code) = (self.data.rows.len() as f64, shares.sum_axis(Axis(0)));
        let pairs = min_ratio.or(steered).map(|_| self.pairs(Fairness::Parity, shares));
        for cut in self.cuts(scores) {
            let rate = cut.iter().map(|&code| by_code[code]).sum::<f64>().max(1.0 / rows);
            for [a, b] in pairs.iter().flatten() {
                let error =
                    ((1.0 - rate).max(0.0) / (rate * rows) * (1.0 / a.1 + 1.0 / b.1)).sqrt();
                let aim = |least: f64| {
                    let slack = (1.0 - least) * 0.2..(1.0 - least) * 0.75;
                    least + (1.645 * least * error).clamp(slack.start, slack.end)
                };
                let ratio = min_ratio.map_or(0.0, aim).max(steered.unwrap_or(0.0));
                // In units of its own noise, a rare rate is constrained as firmly as a common one.
                let scale = 0.5 / rate.sqrt();
                for ((low, of_low), (high, of_high)) in [(a, b), (b, a)] {
                    let low = (low.clone(), scale / of_low);
                    let high = (high.clone(), -ratio * scale / of_high);
                    let region = Region::Band { codes: cut.clone(), low: 0.0, high: f64::INFINITY };
                    all.push(Constraint { sides: vec![low, high], region });
                }
            }
        }
        let mut keep_share = |codes: Vec<usize>, low: f64, high: f64| {
            let scale = 0.5 / low.min(1.0 - low).sqrt();
            let region = Region::Band { codes, low: scale * low, high: scale * high };
            all.push(Constraint { sides: vec![(everyone.clone(), scale)], region });
        };
        let mut least = 0.25 * self.base.fold(1.0, |a, &b| b.min(a)) / codes as f64;
        if let Some((rate, accepted)) = self.settings.positive_rate.zip(self.accepted) {
            least = least.min(0.5 * rate.min(1.0 - rate) / codes as f64);
            let (low, high) = if is_saved { (rate, rate) } else { (rate / 2.0, f64::INFINITY) };
            keep_share(self.order(scores).split_off(codes - accepted), low, high);
        }
        // A code that empties would never fill again.
        (0..codes).for_each(|code| keep_share(vec![code], least.max(1e-9), f64::INFINITY));
        Constraints { codes, all }
    }
}
