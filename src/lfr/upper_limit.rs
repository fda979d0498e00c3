//! Where the population's gap and ratio may be at 95%. `docs/lfr.md` has the reasoning.

use std::f64::consts::FRAC_2_PI;

use super::twins::Kind;
use crate::diagnostic::{Notices, message};
use crate::problem::ranks::normal_quantile;
use crate::problem::tally::{Cell, Tally, pairs};
use crate::problem::variant::{Fairness, Mode};

const RISK: f64 = 0.05;

/// What the training rows say of the population. Groups too small to measure are left out.
#[derive(Clone, Debug)]
pub(crate) struct Evidence {
    /// For the gap: as the saved model sees the rows, and for a guide then out of fold.
    pub gaps: Vec<Tally>,
    /// The same for the ratio of positive rates.
    pub ratios: Vec<Tally>,
    pub kind: Kind,
}

impl Kind {
    /// The independent rows that would measure a side as well.
    fn worth(self, side: &Cell) -> f64 {
        match self {
            Self::Sample => side.effective_rows(),
            Self::Repeated(share) => share * side.effective_rows(),
            Self::Counts => side.weight,
        }
    }
}

impl Evidence {
    /// The gap of [`Tally::gap`], plus the noise that steering it has hidden. `freedom` counts the
    /// directions in which the fit could follow that noise. Without a pair of groups it is 1.
    pub(super) fn upper_limit(&self, mode: Mode, fairness: Fairness, freedom: usize) -> f64 {
        let of_view = |tally: &Tally| {
            let contrasts = tally.contrasts(fairness);
            let all = || contrasts.iter().flat_map(|sides| pairs(sides));
            let z = normal_quantile(RISK / all().count().max(1) as f64);
            let of_pair = |(a, b): (&Cell, &Cell)| {
                let [gap, mean_noise, error] = self.compare(a, b, mode);
                gap + (freedom as f64).sqrt() * mean_noise + z * error
            };
            all().map(of_pair).reduce(f64::max).map_or(1.0, |limit| limit.min(1.0))
        };
        self.gaps.iter().map(of_view).fold(0.0, f64::max)
    }

    /// Two sides' gap, what sampling alone would make it on average, and its standard error.
    fn compare(&self, a: &Cell, b: &Cell, mode: Mode) -> [f64; 3] {
        let shares = |side: &Cell| -> Vec<f64> {
            let counts = if mode == Mode::Code { &side.codes } else { &side.predicted };
            counts.iter().map(|count| count / side.weight).collect()
        };
        // Two imagined rows on each side keep a share of 0 from looking exact (Agresti and Coull).
        let variance = |share: f64, side: &Cell| {
            let rows = self.kind.worth(side);
            let share = (share.min(1.0) * rows + 2.0) / (rows + 4.0);
            share * (1.0 - share) / rows
        };
        let error = |p: f64, q: f64| (variance(p, a) + variance(q, b)).sqrt();
        // A set of codes varies most if it holds half the rows. Where one code holds more than
        // that, no set comes nearer to half than it does.
        let (mut gap, mut mean_noise, mut nearest_half) = (0.0, 0.0, [0.5_f64; 2]);
        for (p, q) in shares(a).into_iter().zip(shares(b)).filter(|(p, q)| p + q > 0.0) {
            gap += (p - q).abs() / 2.0;
            mean_noise += FRAC_2_PI.sqrt() * error(p, q) / 2.0;
            nearest_half = [nearest_half[0].max(p), nearest_half[1].max(q)];
        }
        [gap, mean_noise, error(nearest_half[0], nearest_half[1])]
    }

    /// Warns if the population may be well beyond what was asked for. `gap` is the rows' own.
    pub(super) fn warn(
        &self,
        (gap, limit): (f64, f64),
        max_gap: Option<f64>,
        min_ratio: Option<f64>,
        notices: &mut Notices,
    ) {
        let all = self.gaps[0].whole();
        let (rows, noun) = match self.kind {
            Kind::Sample => (all.rows as f64, "rows"),
            Kind::Repeated(share) => (share * all.rows as f64, "distinct rows"),
            Kind::Counts => (all.weight, "people"),
        };
        if let Kind::Repeated(_) = self.kind {
            notices.warn(format!(
                "many rows are copies of others, so the {} count as {rows:.0} for the limit on the \
                 gap; if a person has several rows that differ, that limit is too low",
                all.rows
            ));
        }
        if let Some((max_gap, near)) = max_gap.map(|most| (most, 1.5 * most + 0.01))
            && limit > near
        {
            // The allowance falls as the root of the rows.
            let needed = rows * ((limit - gap.min(max_gap)) / (near - gap.min(max_gap))).powi(2);
            let unit = 10_f64.powf((needed.log10().floor() - 1.0).max(0.0));
            let needed = (needed / unit).ceil() * unit;
            notices.warn(message!("{rows:.0} {noun} are too few to vouch for " [max_gap = max_gap]
                ": in the population the gap may be up to {limit:.3}. About {needed:.0} {noun} "
                "like these would bring that limit down to {near:.3}"));
        }
        let lowest = |tally: &Tally| {
            let allowance = FRAC_2_PI.sqrt() + normal_quantile(RISK);
            Some((tally.disparate_impact()? - allowance * ratio_error(tally, self.kind)?).max(0.0))
        };
        if let Some((least, lowest)) =
            min_ratio.zip(self.ratios.iter().filter_map(lowest).reduce(f64::min))
            && lowest < least - 0.1
        {
            notices.warn(message!("too few rows are accepted to vouch for " [min_ratio = least]
                ": in the population the ratio may be as low as {lowest:.2}; give more rows, or "
                "accept more with " [positive_rate]));
        }
    }
}

/// The standard error of the lowest ratio of two groups' rates, by the delta method.
pub(super) fn ratio_error(tally: &Tally, kind: Kind) -> Option<f64> {
    let of_pair = |a: &Cell, b: &Cell, class: usize| {
        let [low, high] = if a.rate(class) < b.rate(class) { [a, b] } else { [b, a] };
        let variance = |side: &Cell| side.rate(class) * (1.0 - side.rate(class)) / kind.worth(side);
        let ratio = low.rate(class) / high.rate(class);
        let error =
            (variance(low) + ratio * ratio * variance(high)).max(0.0).sqrt() / high.rate(class);
        (high.rate(class) > 0.0).then_some((ratio, error))
    };
    let groups = tally.present();
    let all = pairs(&groups)
        .flat_map(|(a, b)| tally.judged.clone().filter_map(move |class| of_pair(a, b, class)));
    all.min_by(|a, b| a.0.total_cmp(&b.0)).map(|lowest| lowest.1)
}
