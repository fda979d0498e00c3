//! Measures candidates and chooses among them, allowing for the noise of a validation split.

use rand::seq::SliceRandom;

use crate::lfr::report::upper_limit::ratio_error;
use crate::lfr::{
    Candidate, Duplication, LfrModel, LfrSettings, Limits, Scorer, Trained, TrainingSet,
};
use crate::options::choice;
use crate::problem::cell::{Cell, CellPart, code_distance, pairs};
use crate::problem::ranks::weighted_auc;
use crate::problem::strata::Rows;
use crate::problem::tally::Tally;
use crate::problem::variant::{Fairness, Mode};
use crate::run::random::{self, Purpose};

choice! {
    /// How to choose a candidate. Within a maximum gap or a minimum ratio, all but `auc` choose the
    /// most accurate.
    Selection {
        /// The largest accuracy minus discrimination
        #[default]
        MaxDelta = "max-delta",
        /// The least discrimination
        MinDiscrimination = "min-discrimination",
        /// The largest AUC within the limits, or without any, AUC minus the gap; for rare outcomes
        Auc = "auc",
    }
}

impl Candidate {
    /// `params` are the grid's, whose threshold a positive rate has not yet set.
    pub(super) fn measure(set: &TrainingSet<'_>, model: &LfrModel, params: LfrSettings) -> Self {
        let (rows, validation) = (&set.partition.training[..], &set.partition.held_out[..]);
        let roles = set.dataset.by_row();
        let scorer = Scorer::new(model, set.located, roles.group_of);
        let auc = model.labels().and_then(|_| {
            let scored = scorer.scored(Rows { source: set.located, roles, rows: validation });
            let labelled = |((score, weight), &row)| Some((score, roles.class(row)? == 1, weight));
            weighted_auc(scored.into_iter().zip(validation).filter_map(labelled))
        });
        let tallies = [rows, validation].map(|rows| scorer.tally(roles, rows));
        Self::new(set, model, params, tallies.each_ref(), auc)
    }

    /// A code within a gap. Without a guide, it has only its training rows to be judged on.
    pub(super) fn of_code(set: &TrainingSet<'_>, trained: &Trained) -> Self {
        let Trained { model, tally, out_of_fold, .. } = trained;
        let unseen = out_of_fold.as_ref().unwrap_or(tally);
        let auc = model.labels().and_then(|_| {
            let of_label = |(class, cell): (usize, Cell)| {
                let codes = model.parameters.scores.iter().zip(cell.codes);
                codes.map(move |(&score, weight)| (score, class == 1, weight))
            };
            weighted_auc(unseen.by_label().into_iter().enumerate().flat_map(of_label))
        });
        Self::new(set, model, model.settings, [tally, unseen], auc)
    }

    /// The `tallies` are of the training rows and of the validation rows.
    fn new(
        set: &TrainingSet<'_>,
        model: &LfrModel,
        params: LfrSettings,
        tallies: [&Tally; 2],
        auc: Option<f64>,
    ) -> Self {
        let (LfrSettings { fairness, seed, .. }, mode) = (params, params.mode());
        let [train_rates, rates] = tallies.map(|tally| set.for_ratio(tally));
        let [training, validation] = &tallies.map(|tally| set.for_gap(tally));
        let noise = match mode {
            // Out-of-fold codes have been evened out too, so they lack the noise of new rows.
            _ if params.is_constrained() => 0.0,
            Mode::Soft => 0.0,
            Mode::Code => shuffled_distance(&validation.contrasts(fairness), seed),
        };
        let discrimination = validation.discrimination(fairness).unwrap_or(0.0);
        Self {
            params,
            accuracy: validation.accuracy(),
            majority_accuracy: validation.majority_accuracy(),
            decision_gap: validation.gap(Mode::Soft, Fairness::Parity),
            code_distance: validation.code_distance(Fairness::Parity),
            discrimination,
            delta: validation.score_accuracy() - discrimination,
            gap: (validation.gap(mode, fairness) - noise).max(0.0),
            gap_error: standard_error(validation, mode, fairness),
            train_gap: training.gap(mode, fairness),
            auc,
            disparate_impact: rates.disparate_impact(),
            disparate_impact_error: ratio_error(&rates, Duplication::Sample),
            train_disparate_impact: train_rates.disparate_impact(),
            constant: training.constant_decision().or(validation.constant_decision()).is_some(),
            qualifies: false,
            on_frontier: false,
            stop_reason: model.history.stop_reason,
        }
    }

    /// What its `gap` is, in words.
    pub fn gap_name(&self) -> &'static str {
        self.params.gap_name()
    }

    /// How far it is from meeting the limits: at most 0 if it does. The validation rows may miss
    /// them by one standard error.
    fn excess(&self, Limits { max_gap, min_ratio }: Limits) -> f64 {
        // A code within a gap has allowed for new rows in its fit.
        let beyond = if self.params.is_constrained() { 0.0 } else { self.gap - self.gap_error };
        let gap = self.train_gap.max(beyond);
        let ratio =
            self.disparate_impact.unwrap_or(0.0) + self.disparate_impact_error.unwrap_or(0.0);
        let ratio = ratio.min(self.train_disparate_impact.unwrap_or(0.0));
        let excesses = [max_gap.map(|most| gap - most), min_ratio.map(|least| least - ratio)];
        excesses.into_iter().flatten().fold(f64::NEG_INFINITY, f64::max)
    }
}

/// The standard error of the widest pair's difference in rates. For codes, the rate is that of the
/// set of codes which separates the pair best. Without a pair nothing is known, and it is 1.
fn standard_error(tally: &Tally, mode: Mode, fairness: Fairness) -> f64 {
    let of_pair = |(a, b): (&Cell, &Cell)| {
        let width = |&(p, q): &(CellPart, CellPart)| (a.share(p) - b.share(q)).abs();
        let (p, q) = match mode {
            Mode::Soft => {
                let sides = |class| (a.predicting(class), b.predicting(class));
                tally.judged.clone().map(sides).max_by(|x, y| width(x).total_cmp(&width(y)))?
            }
            Mode::Code => {
                let codes = a.parts(mode).zip(b.parts(mode));
                let higher = codes.filter(|&(p, q)| a.share(p) > b.share(q));
                let none = CellPart::default();
                higher.fold((none, none), |(x, y), (p, q)| (x.and(p), y.and(q)))
            }
        };
        Some((width(&(p, q)), (a.variance(p) + b.variance(q)).sqrt()))
    };
    let contrasts = tally.contrasts(fairness);
    let all = contrasts.iter().flat_map(|sides| pairs(sides)).filter_map(of_pair);
    all.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(1.0, |widest| widest.1)
}

/// The mean code distance when, within each contrast, rows keep their codes and get their groups at
/// random: what sampling alone adds to a true distance of 0. Weighted rows count as the unweighted
/// ones that they are worth.
fn shuffled_distance(contrasts: &[Vec<Cell>], seed: u64) -> f64 {
    let rows: usize = contrasts.iter().flatten().map(|side| side.rows).sum();
    // With many rows the bias is tiny, and a few shuffles pin it down well enough.
    let mut distances = vec![0.0_f64; (1_000_000 / rows.max(1)).clamp(4, 100)];
    let mut random = random::stream(seed, Purpose::Permutation, 0);
    for sides in contrasts {
        let (mut codes, mut ends) = (Vec::<u16>::new(), vec![0]);
        for side in sides {
            let (first, mut below) = (codes.len(), 0.0);
            for (code, share) in side.code_shares().enumerate() {
                below += share * side.effective_rows();
                codes.resize(first + below.round() as usize, code as u16);
            }
            ends.push(codes.len());
        }
        for distance in &mut distances {
            codes.shuffle(&mut random);
            let side = |ends: &[usize]| {
                let mut counts = vec![0.0; sides[0].codes.len()];
                codes[ends[0]..ends[1]].iter().for_each(|&code| counts[usize::from(code)] += 1.0);
                Cell::of_codes(ends[1] - ends[0], counts.clone(), counts)
            };
            *distance = distance.max(code_distance(&ends.windows(2).map(side).collect::<Vec<_>>()));
        }
    }
    distances.iter().sum::<f64>() / distances.len() as f64
}

/// How much larger the gap is on new rows than on its own, for a model like the chosen one. That one
/// was chosen partly for its luck on the validation rows, so all that are as even in training count.
pub(super) fn optimism(candidates: &[Candidate], chosen: &Candidate, max_gap: Option<f64>) -> f64 {
    let most = chosen.train_gap.max(max_gap.unwrap_or(0.0));
    let alike = candidates.iter().filter(|c| !c.constant && c.train_gap <= most);
    let excesses: Vec<f64> = alike.map(|c| c.gap - c.train_gap).collect();
    let mean = excesses.iter().sum::<f64>() / excesses.len() as f64;
    mean.max(chosen.gap - chosen.train_gap).max(0.0)
}

/// Marks the candidates, and returns their indices, the best first. Those that qualify come before the
/// rest, which go by how close they come.
pub(super) fn rank(candidates: &mut [Candidate], select: Selection, limits: Limits) -> Vec<usize> {
    let points: Vec<_> =
        candidates.iter().filter(|c| !c.constant).map(|c| (c.accuracy, c.gap)).collect();
    for c in candidates.iter_mut() {
        let beats = |&(accuracy, gap): &(f64, f64)| {
            accuracy >= c.accuracy && gap <= c.gap && (accuracy, gap) != (c.accuracy, c.gap)
        };
        c.on_frontier = !c.constant && !points.iter().any(beats);
        c.qualifies = !c.constant && c.excess(limits) <= 0.0;
    }
    let has_limits = limits.max_gap.or(limits.min_ratio).is_some();
    let merit = |c: &Candidate| match (has_limits, select) {
        (true, _) if !c.qualifies => -c.excess(limits),
        (true, Selection::Auc) => c.auc.unwrap_or(0.0),
        (true, _) => c.accuracy,
        (false, Selection::Auc) => c.auc.unwrap_or(0.0) - c.gap,
        (false, Selection::MaxDelta) => c.delta,
        (false, Selection::MinDiscrimination) => -c.discrimination,
    };
    // A nearly constant model has almost no discrimination too, so beating the majority label
    // comes before the measure. On a rare outcome no model need beat it, and the AUC is the test.
    let is_useful = |c: &Candidate| select == Selection::Auc || c.accuracy > c.majority_accuracy;
    // The best within a ratio is at its edge, where half of all samples fall short. The training rows
    // have about half the validation rows' standard error.
    let has_room = |c: &Candidate| {
        let ratio = c.train_disparate_impact.zip(c.disparate_impact_error);
        limits.min_ratio.zip(ratio).is_none_or(|(least, (ratio, error))| {
            ratio >= least + (0.8 * error).min(0.75 * (1.0 - least))
        })
    };
    let class = |c: &Candidate| {
        (c.qualifies, !c.constant, c.qualifies && is_useful(c), c.qualifies && has_room(c))
    };
    let mut order: Vec<usize> = (0..candidates.len()).collect();
    order.sort_by(|&a, &b| {
        let (a, b) = (&candidates[a], &candidates[b]);
        class(b).cmp(&class(a)).then(merit(b).total_cmp(&merit(a)))
    });
    order
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::StopReason;

    /// The chosen candidate, or as an error the closest.
    fn choose(grid: &mut [Candidate], by: Selection, max_gap: Option<f64>) -> Result<usize, usize> {
        let best = rank(grid, by, Limits { max_gap, min_ratio: None })[0];
        if grid[best].qualifies { Ok(best) } else { Err(best) }
    }

    fn candidate(accuracy: f64, train_gap: f64, gap: f64) -> Candidate {
        Candidate {
            params: LfrSettings::default(),
            accuracy,
            majority_accuracy: 0.75,
            decision_gap: gap,
            code_distance: 0.0,
            discrimination: gap,
            delta: accuracy - gap,
            gap,
            gap_error: 0.01,
            train_gap,
            auc: None,
            disparate_impact: None,
            disparate_impact_error: None,
            train_disparate_impact: None,
            constant: accuracy == 0.75,
            qualifies: false,
            on_frontier: false,
            stop_reason: StopReason::Completed,
        }
    }

    #[test]
    fn a_gap_target_allows_one_standard_error_on_validation_and_none_on_training() {
        let mut grid = [
            candidate(0.86, 0.021, 0.0),
            candidate(0.85, 0.01, 0.031),
            candidate(0.84, 0.02, 0.029),
            candidate(0.83, 0.0, 0.0),
        ];
        assert_eq!(choose(&mut grid, Selection::MaxDelta, Some(0.02)), Ok(2));
        assert_eq!(
            grid.map(|c| (c.qualifies, c.on_frontier)),
            [(false, true), (false, false), (true, false), (true, false)]
        );
    }

    #[test]
    fn constant_and_nearly_constant_models_never_win() {
        let mut grid =
            [candidate(0.75, 0.0, 0.0), candidate(0.749, 0.001, 0.001), candidate(0.8, 0.2, 0.2)];
        for selection in [Selection::MaxDelta, Selection::MinDiscrimination] {
            assert_eq!(choose(&mut grid, selection, None), Ok(2));
        }
        assert_eq!(choose(&mut grid, Selection::MaxDelta, Some(0.0)), Err(1));
        assert_eq!(choose(&mut grid[..1], Selection::MaxDelta, None), Err(0));
    }

    #[test]
    fn shuffling_finds_the_bias_of_the_code_distance() {
        let side = Cell::of_codes(1000, vec![500.0; 2], vec![500.0; 2]);
        // The mean of |N(0, σ²)| with σ² = ¼(1/1000 + 1/1000).
        let expected = (0.0005_f64 * 2.0 / std::f64::consts::PI).sqrt();
        assert!((shuffled_distance(&[vec![side; 2]], 0) / expected - 1.0).abs() < 0.25);
    }
}
