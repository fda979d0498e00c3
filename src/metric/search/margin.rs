//! Whether a setting beats a Euclidean distance on what the folds left out.

use ndarray::Array1;

/// What it takes, in standard errors of the paired differences.
#[derive(Clone, Copy)]
pub(super) struct Margin {
    /// The Brier score or the accuracy must gain more than this.
    gain: f64,
    /// The accuracy may lose no more than this. It has a veto, since the Brier score is blind where
    /// most answers are missed, and flatters a metric that only evens out the columns' scales.
    loss: f64,
}

impl Margin {
    /// The best of many settings is flattered, so it must beat the user's own distance by more than chance.
    pub const OVER_AS_GIVEN: Self = Self { gain: 2.0, loss: 0.0 };
    /// Standardising is just another setting, and must not win by a lucky answer or two.
    pub const OVER_STANDARDISED: Self = Self { gain: 0.0, loss: 1.0 };

    /// Each answer comes with its part of the Brier score, and of the share that is wrong.
    pub fn is_met(self, own: &[[f64; 2]], others: &[[f64; 2]]) -> bool {
        let [brier, accuracy] = [0, 1].map(|figure| {
            let gains =
                Array1::from_iter(others.iter().zip(own).map(|(a, b)| a[figure] - b[figure]));
            (gains.sum(), gains.std(0.0) * (gains.len() as f64).sqrt())
        });
        let is_clear = |(gain, error): (f64, f64)| gain > self.gain * error;
        // Wins and losses that cancel may leave a rounding error.
        let is_as_accurate = accuracy.0 >= -(self.loss + 1e-9) * accuracy.1;
        is_as_accurate && (is_clear(brier) || is_clear(accuracy))
    }
}

#[cfg(test)]
mod tests {
    use super::Margin;

    /// Of 800 answers, a setting gains so much in each Brier score, give or take 0.1, and alone gets
    /// `won` right and `lost` wrong. Does it beat the standardised columns, and those as given?
    fn beats(brier_gain: f64, won: usize, lost: usize) -> [bool; 2] {
        let own = (0..800).map(|at| [[0.1, 0.3][at % 2] - brier_gain, f64::from(at < lost)]);
        let others = (0..800).map(|at| [0.2, f64::from(at >= 800 - won)]);
        let (own, others) = (Vec::from_iter(own), Vec::from_iter(others));
        [Margin::OVER_STANDARDISED, Margin::OVER_AS_GIVEN].map(|by| by.is_met(&own, &others))
    }

    #[test]
    fn only_the_columns_as_given_win_by_a_lucky_answer_or_two() {
        assert_eq!(beats(0.01, 20, 20), [true, true]);
        assert_eq!(beats(0.01, 20, 22), [true, false]);
        assert_eq!(beats(0.01, 20, 35), [false, false]);
    }

    #[test]
    fn a_gain_over_the_columns_as_given_must_be_clear_in_either_figure() {
        assert_eq!(beats(0.005, 25, 20), [true, false]);
        assert_eq!(beats(0.0, 40, 20), [true, true]);
    }
}
