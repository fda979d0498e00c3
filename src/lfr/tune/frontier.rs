//! Traces the guided code's frontier from one guide. Out-of-fold probabilities stand in for a validation
//! split, so every candidate has learned from all the rows and none is refitted.

use std::time::Instant;

use super::{TuneConfig, Tuned, miss, select};
use crate::diagnostic::{Result, message};
use crate::lfr::constrained::{CodeSearch, with_guide};
use crate::lfr::guide::Probabilities;
use crate::lfr::model::frontier::Frontier;
use crate::lfr::model::rate::threshold_among;
use crate::lfr::report::warnings;
use crate::lfr::{
    Candidate, Constrained, LfrConfig, LfrFit, LfrSettings, Limits, Method, ScorePoint, Selection,
    Trained, TrainingSet,
};
use crate::problem::ranks::weighted_auc;
use crate::problem::strata::Rows;
use crate::problem::tally::{Decision, Tally};
use crate::problem::variant::Mode;
use crate::run::{Budget, StopReason};

/// The gaps between the two ends, as shares of the gap without a constraint.
const RUNGS: [f64; 3] = [0.7, 0.45, 0.25];
/// The guide's part of the time and of the progress.
const GUIDE_SHARE: f64 = 0.3;

impl TuneConfig {
    pub(super) fn trace(&self, set: &TrainingSet<'_>, started: Instant) -> Result<Tuned> {
        self.candidates.iter().try_for_each(|&own| set.check_size(own, self.base.restarts))?;
        let budget = Budget { time: self.base.run.time_left(started), progress: 0.0..1.0 };
        let ((all, asked), score) = with_guide(set, &self.base, budget, GUIDE_SHARE, |search| {
            let score = set.space.encoder().score.and(search.out_of_fold());
            Ok((self.codes(search, set)?, score.map(|own| self.score_point(set, own))))
        })?;
        let measure = |trained: &Trained| Candidate::of_code(set, trained);
        let candidates = all.iter().map(measure).collect();
        Ok(self.choose(set, (all, asked), Tuned { candidates, score, ..Tuned::default() }, started))
    }

    /// Those that were asked for come first, so that a limit on time cuts only the others. Their number
    /// is returned too.
    fn codes(
        &self,
        search: &CodeSearch<'_>,
        set: &TrainingSet<'_>,
    ) -> Result<(Vec<Trained>, usize)> {
        let is_open = self.base.settings.method.chooses_prototypes();
        let traced =
            if is_open { &self.candidates[self.candidates.len() - 1..] } else { &self.candidates };
        let planned = (self.candidates.len() + traced.len() * (RUNGS.len() + 2)) as f64;
        let part = |done: usize| done as f64 / planned..(done + 1) as f64 / planned;
        let mut all = Vec::new();
        for (at, &settings) in self.candidates.iter().enumerate() {
            // Plain prototypes are tried once, as a fit would try them.
            let fallback = self.base.fallback.filter(|_| at == 0);
            let config = LfrConfig { fallback, ..self.base.with_settings(settings) };
            let code = search.solve(&config, part(at))?;
            let has_fewest = is_open && code.model.settings.prototypes == 2;
            all.push(code);
            if has_fewest {
                break;
            }
        }
        let asked = all.len();
        for &settings in traced.iter().take_while(|_| !search.is_out_of_time()) {
            let within = |gap: f64| {
                let settings = with_gap(settings, gap);
                LfrConfig { fallback: None, ..self.base.with_settings(settings) }
            };
            let free = search.solve(&within(1.0), part(all.len()))?;
            let widest = set.for_gap(&free.tally).code_distance(settings.fairness);
            all.push(free);
            let mut tightest = search.tightest(&within(0.0), part(all.len()))?;
            let least = set.for_gap(&tightest.tally).code_distance(settings.fairness);
            tightest.model.settings = with_gap(tightest.model.settings, rounded_up(least));
            all.push(tightest);
            let gaps = RUNGS
                .iter()
                .map(|share| rounded_up(share * widest))
                .filter(|&gap| gap > 2.0 * least);
            for gap in gaps.take_while(|_| !search.is_out_of_time()) {
                all.push(search.solve(&within(gap), part(all.len()))?);
            }
        }
        Ok((all, asked))
    }

    /// The calibrated score, cut where a model of these settings would cut its own.
    fn score_point(&self, set: &TrainingSet<'_>, probabilities: &Probabilities) -> ScorePoint {
        let (Rows { roles, rows, .. }, settings) = (set.sample, self.base.settings);
        let score = |row: u32| {
            let positive: f32 = probabilities.of(row).iter().skip(1).step_by(2).sum();
            // The sum's rounding must not part rows whose scores are equal.
            (f64::from(positive) * 1e5).round() / 1e5
        };
        let scored = || rows.iter().map(|&row| (score(row), roles.weight(row))).collect();
        let by_rate = settings.positive_rate.and_then(|rate| threshold_among(scored(), rate));
        let decision = Decision::Threshold(by_rate.unwrap_or(settings.threshold));
        let mut tally = Tally::for_decision(decision, roles.groups, 1);
        rows.iter().for_each(|&row| tally.record(decision, roles, row, 0, score(row)));
        let labelled = |&row: &u32| Some((score(row), roles.class(row)? == 1, roles.weight(row)));
        ScorePoint {
            accuracy: tally.accuracy(),
            gap: set.for_gap(&tally).gap(Mode::Soft, settings.fairness),
            auc: weighted_auc(rows.iter().filter_map(labelled)),
            disparate_impact: set.for_ratio(&tally).disparate_impact(),
        }
    }

    fn choose(
        &self,
        set: &TrainingSet<'_>,
        (all, asked): (Vec<Trained>, usize),
        mut tuned: Tuned,
        started: Instant,
    ) -> Tuned {
        let limits @ Limits { max_gap, min_ratio } = self.limits;
        let has_limits = max_gap.or(min_ratio).is_some();
        // With nothing to go by, it keeps a fit's own aim.
        let keeps_aim = !has_limits && self.select.is_none();
        let ranked = if keeps_aim { Limits { max_gap: Some(1.0), min_ratio } } else { limits };
        let select = self.select.unwrap_or(Selection::MaxDelta);
        let mut order = select::rank(&mut tuned.candidates, select, ranked);
        // A code that aimed at a wider gap may be within the limit by luck, and new rows would not be.
        let is_promised =
            self.base.settings.constrained().is_some_and(|own| own.confidence.is_some());
        let aim = |own: &Candidate| own.params.constrained().and_then(|own| own.max_gap);
        for (at, candidate) in tuned.candidates.iter_mut().enumerate().skip(asked) {
            if keeps_aim || is_promised || (max_gap.is_some() && aim(candidate) > max_gap) {
                candidate.qualifies = false;
                order.retain(|&own| own != at);
            }
        }
        let ran_out = all.iter().any(|own| own.model.history.stop_reason == StopReason::MaxTime);
        let (asked_for, mut all) = (all[0].limits, Vec::from_iter(all.into_iter().map(Some)));
        for &selected in &order {
            let (candidate, score) = (&tuned.candidates[selected], tuned.score);
            if !candidate.qualifies {
                tuned.miss.get_or_insert(miss(candidate, limits).to_string());
                break;
            }
            let mut trained = all[selected].take().expect("each is in the order once");
            let candidates = tuned.candidates.clone();
            trained.model.history.frontier =
                Some(Frontier { candidates, selected, max_gap, score });
            trained.limits = if has_limits { asked_for } else { trained.limits };
            // Its warnings say where it is not what was asked for.
            let wanted = self.candidates[..asked].get(selected).unwrap_or(&trained.model.settings);
            let config = self.base.with_settings(*wanted);
            match LfrFit::new(set, &config, trained, started).within_limits() {
                Err(error) => drop(tuned.miss.get_or_insert(error.to_string())),
                Ok(mut fit) => {
                    if ran_out {
                        fit.notices
                            .warn(message!("some candidates ran out of time; raise "[max_time]));
                    }
                    let (gap_upper_limit, notices) = (fit.gap_upper_limit, fit.notices.clone());
                    let (selected, fit) = (Some(selected), Some(fit));
                    return Tuned { selected, gap_upper_limit, notices, fit, miss: None, ..tuned };
                }
            }
        }
        // There is no fit to say these.
        tuned.notices = set.notices.clone();
        warnings::of_features(set, &mut tuned.notices);
        Tuned { closest: order.first().copied(), ..tuned }
    }
}

/// These settings with a maximum gap as their only limit.
fn with_gap(settings: LfrSettings, gap: f64) -> LfrSettings {
    let own = settings.constrained().expect("it is a code within a gap");
    let own = Constrained { max_gap: Some(gap), confidence: None, min_ratio: None, ..own };
    LfrSettings { method: Method::Constrained(own), ..settings }
}

fn rounded_up(gap: f64) -> f64 {
    (gap * 1e3).ceil() / 1e3
}
