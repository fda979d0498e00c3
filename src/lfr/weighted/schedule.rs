//! The smoothing schedule. Absolute values stall a quasi-Newton method, so each stage rounds them
//! less than the one before. The early stages are not fair yet, so limits shorten every stage
//! rather than drop the last ones.

use std::time::{Duration, Instant};

/// Each stage's μ and its share of the default 500 iterations.
const STAGES: [(f64, usize); 4] = [(1.0, 60), (0.1, 140), (0.01, 200), (0.001, 100)];
pub(crate) const DEFAULT_ITERATIONS: usize = 500;

/// A large fit takes one in so many of the last stage's iterations on all its rows.
const FINISH: usize = 20;

/// A place in the schedule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Position {
    pub stage: usize,
    /// Iterations done in that stage.
    pub iterations: usize,
}

impl Position {
    pub fn is_valid(self) -> bool {
        self.stage < STAGES.len()
    }
}

#[derive(Clone)]
pub(crate) struct Schedule {
    iterations: [usize; STAGES.len()],
    /// The first position, and when it was reached.
    start: (Position, Instant),
    time: Option<Duration>,
}

fn before(stage: usize) -> usize {
    STAGES[..stage].iter().map(|stage| stage.1).sum()
}

impl Schedule {
    pub const STAGES: usize = STAGES.len();

    pub fn new(max_iter: Option<usize>, time: Option<Duration>, first: Position) -> Self {
        let total = max_iter.unwrap_or(DEFAULT_ITERATIONS) as u128;
        // Rounding down leaves the spare iterations to the later, fairer stages.
        let until = |stage| (total * before(stage) as u128 / DEFAULT_ITERATIONS as u128) as usize;
        let iterations = std::array::from_fn(|stage| until(stage + 1) - until(stage));
        Self { iterations, start: (first, Instant::now()), time }
    }

    /// The part that a large fit takes on samples. It leaves some of the last stage and of the time.
    pub fn on_samples(&self) -> Self {
        let (mut iterations, time) = (self.iterations, self.time.map(|time| time / 2));
        iterations[Self::STAGES - 1] -= iterations[Self::STAGES - 1].div_ceil(FINISH);
        Self { iterations, time, start: self.start }
    }

    pub fn end(&self) -> Position {
        Position { stage: Self::STAGES - 1, iterations: self.iterations[Self::STAGES - 1] }
    }

    pub fn mu(stage: usize) -> f64 {
        STAGES[stage].0
    }

    pub fn is_used_up(&self, at: Position) -> bool {
        at.iterations >= self.iterations[at.stage]
    }

    pub fn is_overdue(&self, stage: usize) -> bool {
        let (first, started) = self.start;
        let skipped = before(first.stage);
        let share = (before(stage + 1) - skipped) as f64 / (DEFAULT_ITERATIONS - skipped) as f64;
        self.time.is_some_and(|time| started.elapsed().as_secs_f64() >= share * time.as_secs_f64())
    }

    pub fn fraction(&self, at: Position) -> f64 {
        let within = (at.iterations as f64 / self.iterations[at.stage].max(1) as f64).min(1.0);
        (before(at.stage) as f64 + within * STAGES[at.stage].1 as f64) / DEFAULT_ITERATIONS as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn iterations_are_split_in_proportion_and_the_last_stage_always_runs() {
        let split = |total| Schedule::new(Some(total), None, Position::default()).iterations;
        assert_eq!(split(500), [60, 140, 200, 100]);
        assert_eq!(split(50), [6, 14, 20, 10]);
        assert_eq!(split(1), [0, 0, 0, 1]);
        for total in 1..200 {
            assert!(split(total).iter().sum::<usize>() == total && split(total)[3] > 0);
        }
    }
}
