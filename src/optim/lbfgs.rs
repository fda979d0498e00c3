//! Projected L-BFGS: quasi-Newton steps in the variables that no bound holds, and a line search along
//! the projected path (Bertsekas 1982).

use super::history::{Direction, History};
use super::line_search::{LineSearch, StepVerdict};
use super::{Optimizer, Outcome, State};

pub(crate) struct Lbfgs {
    state: State,
    history: History,
    direction: Direction,
    search: LineSearch,
    /// The current gradient times the step to the trial point.
    promised: f64,
}

impl Lbfgs {
    /// It remembers up to `memory` steps, which must be at least 1.
    pub fn new(state: State, memory: usize) -> Self {
        let (history, direction) = (History::new(state.point.len(), memory), Direction::default());
        Self { state, history, direction, search: LineSearch::new(), promised: 0.0 }
    }

    /// Starts a line search from the current point.
    fn start_search(&mut self) {
        self.direction = self.history.direction(&self.state.point);
        self.search = LineSearch::new();
        self.step();
    }

    fn step(&mut self) {
        self.promised = self.history.step(&mut self.state, &self.direction, self.search.length);
    }
}

impl Optimizer for Lbfgs {
    fn state(&self) -> &State {
        &self.state
    }

    fn tell(&mut self, value: f64, gradient: &[f64]) -> Outcome {
        if !self.state.started {
            self.history.advance(&mut self.state, value, gradient);
            self.start_search();
            return Outcome::Started;
        }
        let slope = self.history.slope_to_trial(gradient);
        match self.search.judge(self.state.value, value, self.promised, slope) {
            StepVerdict::Accept => {
                self.history.advance(&mut self.state, value, gradient);
                self.start_search();
                return Outcome::Accepted;
            }
            StepVerdict::Retry if self.state.decrement > 0.0 => self.step(),
            _ if self.history.is_empty() => return Outcome::Stalled,
            _ => {
                // The curvature may have misled: try once more along the plain gradient.
                self.history.clear();
                self.start_search();
            }
        }
        Outcome::Searching
    }

    fn restart(&mut self) {
        self.state.restart();
    }
}
