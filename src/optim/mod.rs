//! Bounded optimisers in f64. They know no model and no device: the caller asks for a trial point
//! and tells them its value and gradient, so that many can step in lock-step.

mod bounds;
mod box_qp;
mod history;
mod lbfgs;
mod line_search;
mod spectral;
#[cfg(test)]
mod tests;

use bounds::Bounds;
pub(crate) use box_qp::solve_box_qp;
pub(crate) use lbfgs::Lbfgs;
pub(crate) use spectral::Spectral;

/// What an evaluation led to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// It was the first since the start or a restart, at the current point.
    Started,
    /// The line search goes on.
    Searching,
    /// The point just evaluated is the new current point.
    Accepted,
    /// No step from the current point lowers the value. Only a restart can follow.
    Stalled,
}

pub(crate) trait Optimizer: Send {
    fn state(&self) -> &State;

    /// Takes the value and gradient at `state().trial`. A value that is not finite is rejected.
    fn tell(&mut self, value: f64, gradient: &[f64]) -> Outcome;

    /// Announces that the objective has changed. The next trial is the current point.
    fn restart(&mut self);
}

/// Takes up to so many steps, and returns how many. It ends early at a stationarity of `tol`.
pub(crate) fn minimise<E>(
    optimizer: &mut dyn Optimizer,
    steps: usize,
    tol: Option<f64>,
    mut evaluate: impl FnMut(&[f64]) -> Result<(f64, Vec<f64>), E>,
) -> Result<usize, E> {
    let mut taken = 0;
    while taken < steps {
        let (value, gradient) = evaluate(&optimizer.state().trial)?;
        match optimizer.tell(value, &gradient) {
            Outcome::Stalled => break,
            Outcome::Searching => {}
            _ if optimizer.state().stationarity() <= tol.unwrap_or(0.0) => break,
            outcome => taken += usize::from(outcome == Outcome::Accepted),
        }
    }
    Ok(taken)
}

/// What every optimiser keeps.
pub(crate) struct State {
    /// The last accepted point.
    pub point: Vec<f64>,
    /// The point to evaluate next.
    pub trial: Vec<f64>,
    /// The decrease that a full step along the current direction promises.
    pub decrement: f64,
    value: f64,
    gradient: Vec<f64>,
    bounds: Bounds,
    started: bool,
}

impl State {
    /// At the origin, without bounds.
    pub fn free(len: usize) -> Self {
        Self::new(vec![0.0; len], Vec::new(), Vec::new())
    }

    /// With fewer bounds than variables, the first variables are free.
    pub fn new(mut point: Vec<f64>, lower: Vec<f64>, upper: Vec<f64>) -> Self {
        let bounds = Bounds::new(point.len(), &lower, &upper);
        bounds.clamp(0, &mut point);
        let (trial, gradient) = (point.clone(), vec![0.0; point.len()]);
        Self {
            point,
            trial,
            decrement: 0.0,
            value: f64::INFINITY,
            gradient,
            bounds,
            started: false,
        }
    }

    /// The largest component of the projected gradient: 0 at a stationary point.
    pub fn stationarity(&self) -> f64 {
        let moved =
            |i: usize| self.bounds.clamped(i, self.point[i] - self.gradient[i]) - self.point[i];
        (0..self.point.len()).map(|i| moved(i).abs()).fold(0.0, f64::max)
    }

    fn restart(&mut self) {
        self.started = false;
        self.trial.copy_from_slice(&self.point);
    }
}

/// Several running sums let the compiler use vectors, in an order that never varies.
#[inline(always)]
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..8 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

#[inline(always)]
pub(crate) fn add_scaled(target: &mut [f64], scale: f64, values: &[f64]) {
    target.iter_mut().zip(values).for_each(|(target, value)| *target += scale * value);
}

pub(crate) fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// ln(1 + eˣ), without overflow.
pub(crate) fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}
