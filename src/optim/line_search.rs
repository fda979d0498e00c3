//! Brackets a step length that meets the weak Wolfe conditions.

/// The share of the promised decrease that a step must deliver.
pub(super) const SUFFICIENT: f64 = 1e-4;
/// A step is too short while this share of the initial slope remains.
const STEEP: f64 = 0.9;
/// With f32 sums, more trials only chase rounding noise.
const MAX_TRIALS: usize = 14;

/// A change in value below this share of the value may be rounding in f32 sums.
const NOISE: f64 = 1e-5;

pub(super) enum StepVerdict {
    Accept,
    /// Evaluate at the new `length`.
    Retry,
    Fail,
}

pub(super) struct LineSearch {
    pub length: f64,
    /// The longest step known to lower the value enough, and the shortest known not to.
    low: f64,
    high: f64,
    trials: usize,
}

/// The share of a failed step at which a parabola through what is known has its minimum.
pub(super) fn shrink(promised: f64, change: f64) -> f64 {
    let share = 0.5 * promised / (promised - change);
    if share.is_finite() { share.clamp(0.1, 0.5) } else { 0.1 }
}

impl LineSearch {
    pub fn new() -> Self {
        Self { length: 1.0, low: 0.0, high: f64::INFINITY, trials: 0 }
    }

    /// `promised` and `slope` are the old and the new gradient times the step taken.
    pub fn judge(&mut self, old: f64, new: f64, promised: f64, slope: f64) -> StepVerdict {
        // Near an optimum the slopes still tell what the values no longer can (Hager and Zhang 2005).
        let is_noise = (new - old).abs() <= NOISE * old.abs();
        let change = if is_noise { 0.5 * (promised + slope) } else { new - old };
        self.trials += 1;
        if promised < 0.0 && change <= SUFFICIENT * promised && slope.is_finite() {
            if slope >= STEEP * promised || self.trials >= MAX_TRIALS / 2 {
                return StepVerdict::Accept;
            }
            self.low = self.length;
            self.length = (3.0 * self.length).min(0.5 * (self.low + self.high));
            return StepVerdict::Retry;
        }
        self.high = self.length;
        self.length = match (self.low > 0.0, self.trials) {
            (_, MAX_TRIALS..) => return StepVerdict::Fail,
            (true, trials) if trials >= MAX_TRIALS / 2 => self.low,
            (true, _) => 0.5 * (self.low + self.high),
            (false, _) => self.length * shrink(promised, change),
        };
        StepVerdict::Retry
    }
}
