//! Where the population's gap and ratio may be. `docs/guided-code.md` has the reasoning.

use std::f64::consts::FRAC_2_PI;

use crate::diagnostic::{Notices, message};
use crate::lfr::guide::FOLDS;
use crate::lfr::{Duplication, LfrSettings, Limits, Trained, TrainingSet};
use crate::problem::cell::{Cell, CellPart, pairs};
use crate::problem::ranks::normal_quantile;
use crate::problem::tally::Tally;
use crate::problem::variant::{Fairness, Mode};

/// The confidence with which a code must tell two labels apart to count as more than noise.
const BEYOND_CHANCE: f64 = 0.99;

/// What the training rows say of the population. Groups too small to measure are left out.
#[derive(Clone, Debug)]
pub(crate) struct GapEvidence {
    /// For the gap: as the saved model sees the rows, and for a guide then out of fold.
    pub gaps: Vec<Tally>,
    /// The same for the ratio of positive rates.
    pub ratios: Vec<Tally>,
    pub kind: Duplication,
    /// Whether the criterion needs labels, and the rows that have them cannot stand for the rest.
    is_biased: bool,
    /// Whether a guided code predicts no better than chance. Its boundaries then lie in what each
    /// fold's trees have made of noise along each feature, where new rows fall differently.
    pub follows_noise: bool,
}

/// An upper limit above this is well beyond what was aimed for.
pub(crate) fn far_above(aim: f64) -> f64 {
    1.5 * aim + 0.01
}

/// Whether most of an upper limit is the training rows' own gap, and not noise.
pub(crate) fn is_mostly_gap(gap: f64, limit: f64) -> bool {
    2.0 * gap > limit
}

impl Duplication {
    /// The independent rows that would measure a part of a side as well.
    fn worth(self, side: &Cell, part: CellPart) -> f64 {
        match self {
            Self::Sample => side.worth(part),
            Self::Repeated(share) => share * side.worth(part),
            Self::Counts => side.weight,
        }
    }
}

/// Two sides' gap, and how sampling blurs it.
#[derive(Clone, Copy)]
pub(crate) struct Noise {
    gap: f64,
    /// What sampling alone would make the gap on average.
    pub mean: f64,
    /// The standard error of the set of codes that varies most.
    pub error: f64,
}

impl Noise {
    pub fn between(sides: [&Cell; 2], mode: Mode, kind: Duplication) -> Self {
        let error = |shares: [f64; 2], parts: [CellPart; 2]| {
            // Two imagined rows on each side keep a share of 0 from looking exact (Agresti and Coull).
            let variance = |side: usize| {
                let rows = kind.worth(sides[side], parts[side]);
                let share = (shares[side] * rows + 2.0) / (rows + 4.0);
                share * (1.0 - share) / rows
            };
            (variance(0) + variance(1)).sqrt()
        };
        let shares = |parts: [CellPart; 2]| [0, 1].map(|side| sides[side].share(parts[side]));
        let codes = || sides[0].parts(mode).zip(sides[1].parts(mode)).map(<[CellPart; 2]>::from);
        // A set of codes varies most if it holds half the rows. Where one code holds more than
        // that, no set comes nearer to half than it does.
        let (mut gap, mut mean, mut nearest_half) = (0.0, 0.0, [0.5_f64; 2]);
        for (code, [p, q]) in codes().map(|code| (code, shares(code))) {
            if p + q > 1e-12 {
                gap += (p - q).abs() / 2.0;
                mean += FRAC_2_PI.sqrt() * error([p, q], code) / 2.0;
                nearest_half = [nearest_half[0].max(p), nearest_half[1].max(q)];
            }
        }
        // Weights count as they do in the code, or the cut between codes, that varies most.
        let cuts = codes().scan([CellPart::default(); 2], |below, code| {
            *below = [0, 1].map(|side| below[side].and(code[side]));
            Some(*below)
        });
        let variance = |set: &[CellPart; 2]| sides[0].variance(set[0]) + sides[1].variance(set[1]);
        let widest = codes().chain(cuts).max_by(|a, b| variance(a).total_cmp(&variance(b)));
        Self { gap, mean, error: error(nearest_half, widest.unwrap_or_default()) }
    }

    /// How far above the gap the population's may be, if it is one of so many `pairs`. `freedom`
    /// counts the directions in which the fit could follow the noise.
    pub fn allowance(self, level: f64, pairs: usize, freedom: usize) -> f64 {
        let z = normal_quantile((1.0 - level) / pairs.max(1) as f64);
        (freedom as f64).sqrt() * self.mean + z * self.error
    }
}

impl LfrSettings {
    /// A guided code has a few coefficients, too few to fit the noise in the groups' shares. Plain
    /// prototypes can fit it along each feature.
    pub(crate) fn freedom(&self, features: usize) -> usize {
        if self.is_constrained() && !self.has_guide() { features } else { 1 }
    }
}

impl GapEvidence {
    pub(crate) fn new(set: &TrainingSet<'_>, trained: &Trained) -> Self {
        let tallies = || std::iter::once(&trained.tally).chain(&trained.out_of_fold);
        let settings = &trained.model.settings;
        let needs_labels = settings.fairness != Fairness::Parity;
        let goes_by_labels = settings.weighted().reconstruction_weight == 0.0;
        let out_of_fold = trained
            .out_of_fold
            .as_ref()
            .filter(|_| goes_by_labels && !trained.tally.has_one_code());
        Self {
            gaps: tallies().map(|tally| set.for_gap(tally)).collect(),
            ratios: tallies().map(|tally| set.for_ratio(tally)).collect(),
            kind: set.duplication,
            is_biased: needs_labels && trained.tally.lacks_labels_unevenly(),
            follows_noise: out_of_fold.is_some_and(|tally| is_chance(tally, set.duplication)),
        }
    }

    /// The gap of [`Tally::gap`], plus the noise that steering it has hidden. Where the rows say nothing
    /// of it, as without a pair of groups, it is 1.
    pub(crate) fn upper_limit(&self, settings: &LfrSettings, features: usize) -> f64 {
        self.upper_limits(settings, features).into_iter().fold(0.0, f64::max)
    }

    /// The same for each attribute. They hold together.
    pub(crate) fn upper_limits(&self, settings: &LfrSettings, features: usize) -> Vec<f64> {
        let freedom = match self.follows_noise {
            true => usize::from(FOLDS) * features,
            false => settings.freedom(features),
        };
        self.limits_with(settings, freedom)
    }

    /// The upper limit of a fit with so much freedom. See [`Noise::allowance`].
    pub(crate) fn limit_with(&self, settings: &LfrSettings, freedom: usize) -> f64 {
        self.limits_with(settings, freedom).into_iter().fold(0.0, f64::max)
    }

    fn limits_with(&self, settings: &LfrSettings, freedom: usize) -> Vec<f64> {
        let mut limits = vec![f64::from(self.is_biased); self.gaps[0].attributes().len()];
        for tally in &self.gaps {
            let count = tally.contrasts(settings.fairness).iter().flat_map(|s| pairs(s)).count();
            let of_pair = |(a, b): (&Cell, &Cell)| {
                let noise = Noise::between([a, b], settings.mode(), self.kind);
                noise.gap + noise.allowance(settings.level(), count, freedom)
            };
            for (limit, attribute) in limits.iter_mut().zip(tally.attributes()) {
                let contrasts = attribute.contrasts(settings.fairness);
                let widest = contrasts.iter().flat_map(|s| pairs(s)).map(of_pair).reduce(f64::max);
                *limit = limit.max(widest.map_or(1.0, |own| own.min(1.0)));
            }
        }
        limits
    }

    /// Warns if the population may be well beyond what was aimed for. `gap` is the rows' own.
    pub(crate) fn warn(&self, gap: f64, limit: f64, limits: Limits, notices: &mut Notices) {
        let all = self.gaps[0].overall();
        let (rows, noun) = match self.kind {
            Duplication::Sample => (all.rows as f64, "rows"),
            Duplication::Repeated(share) => (share * all.rows as f64, "distinct rows"),
            Duplication::Counts => (all.weight, "people"),
        };
        if let Duplication::Repeated(_) = self.kind {
            notices.warn(message!("many rows are duplicates of others, so the " (all.rows) " count as "
                "{rows:.0} for the limit on the gap; if a person has several rows that differ, name "
                "the people with " [person_id]));
        }
        // What would print alike is no miss.
        let missed =
            limits.max_gap.map(|aim| (aim, far_above(aim))).filter(|aim| limit > aim.1 + 1e-3);
        if self.is_biased {
            notices.warn(message!("labels are missing more often in some groups or codes than in "
                "others, so the gap among the labelled rows says nothing of the population's; "
                [fairness = Fairness::Parity] " needs no labels"));
        } else if let Some((max_gap, near)) = missed
            && is_mostly_gap(gap, limit)
            && gap > near
        {
            notices.warn(message!("no code was found within a gap of {max_gap}: it is "
                "{gap:.3} on the training rows themselves, and may be up to {limit:.3} in the "
                "population. The features may be too coarse, or say little but the group"));
        } else if let Some((max_gap, _)) = missed.filter(|_| self.follows_noise) {
            notices.warn(message!("the code predicts no better than chance on rows that the trees "
                "had not seen, so it follows noise, and {rows:.0} {noun} are too few to vouch for a "
                "gap of {max_gap}: in the population the gap may be up to {limit:.3}"));
        } else if let Some((max_gap, near)) = missed {
            // The allowance falls as the root of the rows.
            let needed = rows * ((limit - gap.min(max_gap)) / (near - gap.min(max_gap))).powi(2);
            let unit = 10_f64.powf((needed.log10().floor() - 1.0).max(0.0));
            let needed = (needed / unit).ceil() * unit;
            notices.warn(message!("{rows:.0} {noun} are too few to vouch for a gap of {max_gap}"
                ": in the population the gap may be up to {limit:.3}. About {needed:.0} {noun} "
                "like these would bring that limit down to {near:.3}"));
        }
        let lowest = |tally: &Tally| {
            let allowance = FRAC_2_PI.sqrt() + normal_quantile(0.05);
            Some((tally.disparate_impact()? - allowance * ratio_error(tally, self.kind)?).max(0.0))
        };
        if let Some(least) = limits.min_ratio
            && let Some(lowest) = self.ratios.iter().filter_map(lowest).reduce(f64::min)
            && lowest < least - 0.1
        {
            notices.warn(message!("too few rows get the positive decision to vouch for "
                [min_ratio = least] ": in the population the ratio may be as low as {lowest:.2}; "
                "give more rows, or raise " [positive_rate]));
        }
    }
}

/// Whether there are labels, and no two of them differ in their codes by more than sampling would make them.
fn is_chance(tally: &Tally, kind: Duplication) -> bool {
    let labels = tally.by_label();
    let count = pairs(&labels).count();
    let are_alike = |(a, b): (&Cell, &Cell)| {
        let noise = Noise::between([a, b], Mode::Code, kind);
        noise.gap <= noise.allowance(BEYOND_CHANCE, count, 1)
    };
    count > 0 && pairs(&labels).all(are_alike)
}

/// The standard error of the lowest ratio of two groups' rates, by the delta method.
pub(crate) fn ratio_error(tally: &Tally, kind: Duplication) -> Option<f64> {
    let of_pair = |a: &Cell, b: &Cell, class: usize| {
        let [low, high] = if a.rate(class) < b.rate(class) { [a, b] } else { [b, a] };
        let variance = |side: &Cell| {
            side.rate(class) * (1.0 - side.rate(class)) / kind.worth(side, side.predicting(class))
        };
        let ratio = low.rate(class) / high.rate(class);
        let error =
            (variance(low) + ratio * ratio * variance(high)).max(0.0).sqrt() / high.rate(class);
        (high.rate(class) > 0.0).then_some((ratio, error))
    };
    let attributes = tally.present();
    let all = (attributes.iter().flat_map(|groups| pairs(groups)))
        .flat_map(|(a, b)| tally.judged.clone().filter_map(move |class| of_pair(a, b, class)));
    all.min_by(|a, b| a.0.total_cmp(&b.0)).map(|lowest| lowest.1)
}
