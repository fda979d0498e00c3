//! Spectral projected gradient with a non-monotone line search (Birgin, Martínez and Raydan 2000).

use std::collections::VecDeque;

use super::line_search::{SUFFICIENT, shrink};
use super::{Optimizer, Outcome, State, add_scaled, dot};

/// A step must improve on the worst of this many recent values.
const REMEMBERED: usize = 10;
const MAX_TRIALS: usize = 20;

pub(crate) struct Spectral {
    state: State,
    direction: Vec<f64>,
    recent: VecDeque<f64>,
    /// The Barzilai–Borwein scale of the gradient.
    scale: Option<f64>,
    length: f64,
    trials: usize,
}

impl Spectral {
    pub fn new(state: State) -> Self {
        let direction = vec![0.0; state.point.len()];
        Self { state, direction, recent: VecDeque::new(), scale: None, length: 1.0, trials: 0 }
    }

    fn advance(&mut self, value: f64, gradient: &[f64]) {
        let state = &mut self.state;
        state.point.copy_from_slice(&state.trial);
        state.gradient.copy_from_slice(gradient);
        (state.value, state.started) = (value, true);
        if self.recent.len() == REMEMBERED {
            self.recent.pop_front();
        }
        self.recent.push_back(value);
        let scale = self.scale.unwrap_or_else(|| 1.0 / dot(gradient, gradient).sqrt());
        let scale = *self.scale.insert(scale.clamp(1e-30, 1e30));
        for (i, g) in gradient.iter().enumerate() {
            self.direction[i] =
                state.bounds.clamped(i, state.point[i] - scale * g) - state.point[i];
        }
        state.decrement = -dot(gradient, &self.direction);
        (self.length, self.trials) = (1.0, 0);
        self.step();
    }

    fn step(&mut self) {
        let State { point, trial, bounds, .. } = &mut self.state;
        trial.copy_from_slice(point);
        add_scaled(trial, self.length, &self.direction);
        bounds.clamp(0, trial);
    }
}

impl Optimizer for Spectral {
    fn state(&self) -> &State {
        &self.state
    }

    fn tell(&mut self, value: f64, gradient: &[f64]) -> Outcome {
        let state = &mut self.state;
        if !state.started {
            self.advance(value, gradient);
            return Outcome::Started;
        }
        let promised = -self.length * state.decrement;
        let worst = self.recent.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let steps = state.trial.iter().zip(&state.point).map(|(new, old)| new - old);
        let bend = gradient.iter().zip(steps).map(|(g, step)| g * step).sum::<f64>() - promised;
        if promised < 0.0 && value <= worst + SUFFICIENT * promised && bend.is_finite() {
            let moved = self.length.powi(2) * dot(&self.direction, &self.direction);
            // Where the objective bends downwards, reach further.
            self.scale = if bend > 0.0 { Some(moved / bend) } else { self.scale.map(|s| 4.0 * s) };
            self.advance(value, gradient);
            return Outcome::Accepted;
        }
        self.trials += 1;
        if self.trials >= MAX_TRIALS || promised >= 0.0 {
            return Outcome::Stalled;
        }
        self.length *= shrink(promised, value - state.value);
        self.step();
        Outcome::Searching
    }

    fn restart(&mut self) {
        self.state.restart();
        self.recent.clear();
    }
}
