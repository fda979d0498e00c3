//! Measures candidates and chooses among them, allowing for the noise of a validation split.

use rand::seq::SliceRandom;

use crate::lfr::frontier::Candidate;
use crate::lfr::{LfrModel, LfrSettings};
use crate::problem::tally::{Cell, Tally, code_distance, pairs};
use crate::problem::variant::{Fairness, Mode, choice};
use crate::run::random::{self, Purpose};

choice! {
    /// How to choose a candidate when no gap is set, by the measures of Zemel et al.
    Selection {
        /// The largest accuracy minus discrimination
        #[default]
        MaxDelta = "max-delta",
        /// The least discrimination
        MinDiscrimination = "min-discrimination",
    }
}

impl Candidate {
    pub(super) fn measure(model: &LfrModel, training: &Tally, validation: &Tally) -> Self {
        let LfrSettings { mode, fairness, seed, .. } = model.settings;
        let noise = match mode {
            Mode::Soft => 0.0,
            Mode::Code => shuffled_distance(&validation.contrasts(fairness), seed),
        };
        let discrimination = validation.discrimination(fairness).unwrap_or(0.0);
        Self {
            params: model.settings,
            accuracy: validation.accuracy(),
            majority_accuracy: validation.majority_accuracy(),
            decision_gap: validation.gap(Mode::Soft, Fairness::Parity),
            code_distance: validation.code_distance(Fairness::Parity),
            discrimination,
            delta: validation.score_accuracy() - discrimination,
            gap: (validation.gap(mode, fairness) - noise).max(0.0),
            gap_error: standard_error(validation, mode, fairness),
            train_gap: training.gap(mode, fairness),
            constant: training.constant_decision().or(validation.constant_decision()).is_some(),
            qualifies: false,
            on_frontier: false,
            stop_reason: model.stop_reason,
        }
    }

    /// What its `gap` is, in words.
    pub fn gap_name(&self) -> &'static str {
        match (self.params.mode, self.params.fairness) {
            (Mode::Soft, Fairness::Parity) => "decision gap",
            (Mode::Soft, Fairness::Opportunity) => "gap in true positive rate",
            (Mode::Soft, Fairness::Odds) => "gap in equalised odds",
            (Mode::Code, Fairness::Parity) => "code distance",
            (Mode::Code, Fairness::Opportunity) => "code distance among positives",
            (Mode::Code, Fairness::Odds) => "code distance within labels",
        }
    }

    /// How far it is from meeting `max_gap`: at most 0 if it does.
    fn excess(&self, max_gap: f64) -> f64 {
        self.train_gap.max(self.gap - self.gap_error) - max_gap
    }
}

/// The standard error of the widest pair's difference in rates. For codes, the rate is that of the
/// set of codes which separates the pair best. Without a pair nothing is known, and it is 1.
fn standard_error(tally: &Tally, mode: Mode, fairness: Fairness) -> f64 {
    let of_pair = |(a, b): (&Cell, &Cell)| {
        let rates = tally.judged.clone().map(|class| (a.rate(class), b.rate(class)));
        let (p, q) = match mode {
            Mode::Soft => rates.max_by(|x, y| (x.0 - x.1).abs().total_cmp(&(y.0 - y.1).abs()))?,
            Mode::Code => (a.code_shares().zip(b.code_shares()).filter(|(p, q)| p > q))
                .fold((0.0, 0.0), |sums, (p, q)| (sums.0 + p, sums.1 + q)),
        };
        let variance = p * (1.0 - p) / a.effective_rows() + q * (1.0 - q) / b.effective_rows();
        Some(((p - q).abs(), variance.max(0.0).sqrt()))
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
            let side =
                |ends: &[usize]| Cell::of_codes(sides[0].codes.len(), &codes[ends[0]..ends[1]]);
            *distance = distance.max(code_distance(&ends.windows(2).map(side).collect::<Vec<_>>()));
        }
    }
    distances.iter().sum::<f64>() / distances.len() as f64
}

/// Marks the candidates, and returns the chosen one, or as an error the closest.
pub(super) fn choose(
    candidates: &mut [Candidate],
    selection: Selection,
    max_gap: Option<f64>,
) -> Result<usize, usize> {
    let points: Vec<_> =
        candidates.iter().filter(|c| !c.constant).map(|c| (c.accuracy, c.gap)).collect();
    for c in candidates.iter_mut() {
        let beats = |&(accuracy, gap): &(f64, f64)| {
            accuracy >= c.accuracy && gap <= c.gap && (accuracy, gap) != (c.accuracy, c.gap)
        };
        c.on_frontier = !c.constant && !points.iter().any(beats);
        c.qualifies = !c.constant && max_gap.is_none_or(|max_gap| c.excess(max_gap) <= 0.0);
    }
    let merit = |c: &Candidate| match (max_gap, selection) {
        (Some(max_gap), _) if !c.qualifies => -c.excess(max_gap),
        (Some(_), _) => c.accuracy,
        (None, Selection::MaxDelta) => c.delta,
        (None, Selection::MinDiscrimination) => -c.discrimination,
    };
    // A nearly constant model has almost no discrimination too, so beating the majority label
    // comes before the measure.
    let rank =
        |c: &Candidate| (c.qualifies, !c.constant, c.qualifies && c.accuracy > c.majority_accuracy);
    let best = (candidates.iter().enumerate().rev())
        .max_by(|(_, a), (_, b)| rank(a).cmp(&rank(b)).then(merit(a).total_cmp(&merit(b))));
    match best {
        Some((index, candidate)) if candidate.qualifies => Ok(index),
        _ => Err(best.map_or(0, |(index, _)| index)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::StopReason;

    fn candidate(accuracy: f64, train_gap: f64, gap: f64) -> Candidate {
        Candidate {
            params: LfrSettings::defaults(Mode::Soft, false),
            accuracy,
            majority_accuracy: 0.75,
            decision_gap: gap,
            code_distance: 0.0,
            discrimination: gap,
            delta: accuracy - gap,
            gap,
            gap_error: 0.01,
            train_gap,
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
        let side = Cell::of_codes(2, &[0, 1].repeat(500));
        // The mean of |N(0, σ²)| with σ² = ¼(1/1000 + 1/1000).
        let expected = (0.0005_f64 * 2.0 / std::f64::consts::PI).sqrt();
        assert!((shuffled_distance(&[vec![side; 2]], 0) / expected - 1.0).abs() < 0.25);
    }
}
