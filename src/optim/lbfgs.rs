//! Projected L-BFGS: the two-loop recursion (Nocedal 1980) on the variables that no bound holds,
//! and a line search along the projected path (Bertsekas 1982).

use std::collections::VecDeque;

use super::line_search::{LineSearch, StepVerdict};
use super::{Optimizer, Outcome, State, add_scaled, dot};

/// A step s, the change y in the gradient over it, and their products.
#[derive(Default)]
struct CurvaturePair {
    s: Vec<f64>,
    y: Vec<f64>,
    sy: f64,
    yy: f64,
    /// Scratch for the recursion: s·y over the free variables, and the first loop's coefficient.
    free_sy: f64,
    coefficient: f64,
}

pub(crate) struct Lbfgs {
    state: State,
    memory: usize,
    pairs: VecDeque<CurvaturePair>,
    spare: CurvaturePair,
    /// The variables that a bound holds.
    active: Vec<usize>,
    search: LineSearch,
}

impl Lbfgs {
    pub fn new(state: State, memory: usize) -> Self {
        let (pairs, spare, active) = Default::default();
        Self { state, memory, pairs, spare, active, search: LineSearch::new() }
    }

    fn remember(&mut self, gradient: &[f64]) {
        let (state, pair) = (&self.state, &mut self.spare);
        pair.s.clear();
        pair.s.extend(state.trial.iter().zip(&state.point).map(|(new, old)| new - old));
        pair.y.clear();
        pair.y.extend(gradient.iter().zip(&state.gradient).map(|(new, old)| new - old));
        (pair.sy, pair.yy) = (dot(&pair.s, &pair.y), dot(&pair.y, &pair.y));
        if pair.sy > 1e-10 * (pair.yy * dot(&pair.s, &pair.s)).sqrt() {
            self.pairs.push_back(std::mem::take(pair));
            if self.pairs.len() > self.memory {
                self.spare = self.pairs.pop_front().unwrap_or_default();
            }
        }
    }

    /// Starts a line search from the current point.
    fn start_search(&mut self) {
        let Self { state, pairs, active, .. } = self;
        active.clear();
        for (i, (&x, &g)) in state.point.iter().zip(&state.gradient).enumerate() {
            state.direction[i] = -g;
            if (x <= state.lower[i] && g > 0.0) || (x >= state.upper[i] && g < 0.0) {
                active.push(i);
            }
        }
        let direction = state.direction.as_mut_slice();
        let zero_active = |direction: &mut [f64]| active.iter().for_each(|&i| direction[i] = 0.0);
        let over_active = |a: &[f64], b: &[f64]| active.iter().map(|&i| a[i] * b[i]).sum::<f64>();
        zero_active(direction);
        let mut scale = None;
        for pair in pairs.iter_mut().rev() {
            pair.free_sy = pair.sy - over_active(&pair.s, &pair.y);
            let free_yy = pair.yy - over_active(&pair.y, &pair.y);
            if pair.free_sy <= 1e-8 * pair.sy || free_yy <= 1e-12 * pair.yy {
                pair.free_sy = 0.0;
                continue;
            }
            scale.get_or_insert(pair.free_sy / free_yy);
            pair.coefficient = dot(&pair.s, direction) / pair.free_sy;
            add_scaled(direction, -pair.coefficient, &pair.y);
            zero_active(direction);
        }
        // Without curvature, the first trial moves the point by a tenth of its own size.
        let scale = scale.unwrap_or_else(|| {
            let size = dot(&state.point, &state.point).sqrt();
            let reach = if size > 0.0 { 0.1 * size } else { 1.0 };
            reach / dot(direction, direction).sqrt().max(f64::MIN_POSITIVE.sqrt())
        });
        direction.iter_mut().for_each(|d| *d *= scale);
        for pair in pairs.iter().filter(|pair| pair.free_sy > 0.0) {
            let correction = pair.coefficient - dot(&pair.y, direction) / pair.free_sy;
            add_scaled(direction, correction, &pair.s);
            zero_active(direction);
        }
        state.decrement = -dot(&state.gradient, &state.direction);
        self.search = LineSearch::new();
        self.state.step(1.0);
    }
}

impl Optimizer for Lbfgs {
    fn state(&self) -> &State {
        &self.state
    }

    fn tell(&mut self, value: f64, gradient: &[f64]) -> Outcome {
        if !self.state.started {
            self.state.accept(value, gradient);
            self.start_search();
            return Outcome::Started;
        }
        let promised = self.state.slope_to_trial(&self.state.gradient);
        let slope = self.state.slope_to_trial(gradient);
        match self.search.judge(self.state.value, value, promised, slope) {
            StepVerdict::Accept => {
                self.remember(gradient);
                self.state.accept(value, gradient);
                self.start_search();
                return Outcome::Accepted;
            }
            StepVerdict::Retry if self.state.decrement > 0.0 => self.state.step(self.search.length),
            _ if self.pairs.is_empty() => return Outcome::Stalled,
            _ => {
                // The curvature may have misled: try once more along the plain gradient.
                self.pairs.clear();
                self.start_search();
            }
        }
        Outcome::Searching
    }

    fn restart(&mut self) {
        self.state.restart();
    }
}
