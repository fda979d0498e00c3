//! The optimisers against another library's L-BFGS-B and against the optimality conditions.

use std::convert::Infallible;

use basin::{
    BoxBounds, ConstraintDescription, ConstraintSet, CostFunction, Executor, FirstOrderState,
    Gradient, Lbfgsb,
};
use ndarray::{Array1, Array2};
use rand::RngExt;

use super::*;
use crate::run::random::normal;
use crate::synthetic::problems::stream;

/// A strictly convex function with a coupled quadratic part, in a box that cuts off its minimum.
#[derive(Clone)]
struct Bowl {
    hessian: Array2<f64>,
    linear: Array1<f64>,
    lower: Vec<f64>,
    upper: Vec<f64>,
}

impl Bowl {
    fn new(n: usize, seed: u64) -> Self {
        let mut random = stream(seed);
        let root = Array2::from_shape_simple_fn((n, n), || normal(&mut random));
        Self {
            hessian: root.t().dot(&root) + Array2::<f64>::eye(n) * 0.1,
            linear: Array1::from_shape_simple_fn(n, || 5.0 * normal(&mut random)),
            lower: (0..n).map(|_| if random.random() { 0.0 } else { -0.5 }).collect(),
            upper: vec![0.7; n],
        }
    }

    fn evaluate(&self, x: &[f64]) -> (f64, Vec<f64>) {
        let x = ndarray::aview1(x);
        let pushed = self.hessian.dot(&x);
        let value = 0.5 * x.dot(&pushed) + self.linear.dot(&x) + x.exp().sum();
        (value, (pushed + &self.linear + x.exp()).to_vec())
    }
}

impl CostFunction for Bowl {
    type Param = Vec<f64>;
    type Output = f64;
    type Error = Infallible;

    fn cost(&self, x: &Vec<f64>) -> Result<f64, Infallible> {
        Ok(self.evaluate(x).0)
    }
}

impl Gradient for Bowl {
    type Gradient = Vec<f64>;

    fn gradient(&self, x: &Vec<f64>) -> Result<Vec<f64>, Infallible> {
        Ok(self.evaluate(x).1)
    }
}

impl basin::Constraints for Bowl {
    type Set = ConstraintSet<BoxBounds<Vec<f64>>>;

    fn constraints(&self) -> <Self::Set as ConstraintDescription>::Borrowed<'_> {
        ConstraintSet::new().with_bounds(BoxBounds::new(Some(&self.lower), Some(&self.upper)))
    }
}

fn minimise(
    optimizer: &mut dyn Optimizer,
    evaluations: usize,
    f: impl Fn(&[f64]) -> (f64, Vec<f64>),
) -> Vec<f64> {
    for _ in 0..evaluations {
        let (value, gradient) = f(&optimizer.state().trial);
        if optimizer.tell(value, &gradient) == Outcome::Stalled {
            break;
        }
    }
    optimizer.state().point.clone()
}

fn both(state: impl Fn() -> State) -> [(Box<dyn Optimizer>, usize); 2] {
    [(Box::new(Lbfgs::new(state(), 10)), 200), (Box::new(Spectral::new(state())), 3000)]
}

#[test]
fn both_find_the_bounded_minimum_that_lbfgsb_finds() {
    for seed in 0..10 {
        let bowl = Bowl::new(25, seed);
        let solver = Lbfgsb::new()
            .with_relative_cost_reduction_tolerance(None)
            .with_absolute_projected_gradient_tolerance(1e-8);
        let theirs = Executor::new(bowl.clone(), solver, FirstOrderState::new(vec![0.1; 25]))
            .max_iter(1000)
            .run()
            .unwrap();
        assert!(theirs.param().iter().zip(&bowl.lower).any(|(x, lower)| x == lower));
        for (mut optimizer, budget) in
            both(|| State::new(vec![0.1; 25], bowl.lower.clone(), bowl.upper.clone()))
        {
            let ours = minimise(optimizer.as_mut(), budget, |x| bowl.evaluate(x));
            assert!(
                ours.iter().zip(theirs.param()).all(|(a, b)| (a - b).abs() < 1e-5),
                "seed {seed}"
            );
            assert!(optimizer.state().stationarity() < 1e-4);
        }
    }
}

#[test]
fn both_follow_a_curved_valley_and_step_back_from_nan() {
    let rosenbrock = |x: &[f64]| {
        let across = x[1] - x[0] * x[0];
        let value =
            if x[1] < -0.1 { f64::NAN } else { 100.0 * across * across + (1.0 - x[0]).powi(2) };
        (value, vec![-400.0 * x[0] * across - 2.0 * (1.0 - x[0]), 200.0 * across])
    };
    for (mut optimizer, budget) in both(|| State::new(vec![-1.2, 1.0], vec![-5.0; 2], vec![5.0; 2]))
    {
        let found = minimise(optimizer.as_mut(), budget, rosenbrock);
        assert!(found.iter().all(|x| (x - 1.0).abs() < 1e-4), "{found:?}");
    }
}

/// The two-loop recursion as the textbook has it, on whole vectors whose held variables are zeroed.
fn two_loops(
    pairs: &[[Array1<f64>; 2]],
    gradient: &Array1<f64>,
    free: &Array1<f64>,
) -> Array1<f64> {
    let pairs = Vec::from_iter(pairs.iter().map(|[s, y]| [s * free, y * free]));
    let (mut direction, mut alphas) = (-gradient * free, Vec::new());
    for [s, y] in pairs.iter().rev() {
        alphas.push(s.dot(&direction) / s.dot(y));
        direction.scaled_add(-alphas[alphas.len() - 1], y);
    }
    let [s, y] = &pairs[pairs.len() - 1];
    direction *= s.dot(y) / y.dot(y);
    for ([s, y], alpha) in pairs.iter().zip(alphas.iter().rev()) {
        let beta = y.dot(&direction) / s.dot(y);
        direction.scaled_add(alpha - beta, s);
    }
    direction
}

#[test]
fn lbfgs_takes_the_steps_of_the_two_loop_recursion_at_any_scale() {
    // Several jobs' worth of variables, of which the later ones keep meeting and leaving a bound.
    let (n, bounded, memory, mut random) = (40_003, 25_000, 3, stream(0));
    let curvature = Array1::from_shape_simple_fn(n, || normal(&mut random).exp());
    let [centre, start] = [(); 2].map(|()| Array1::from_shape_simple_fn(n, || normal(&mut random)));
    let lower = Array1::from_shape_fn(n, |i| if i < n - bounded { f64::NEG_INFINITY } else { 0.0 });
    for size in [1.0, 1e-45, 1e45] {
        let state =
            State::new((&start * size).to_vec(), vec![0.0; bounded], vec![f64::INFINITY; bounded]);
        let (mut optimizer, mut pairs) = (Lbfgs::new(state, memory), Vec::new());
        let mut before: Option<[Array1<f64>; 2]> = None;
        while pairs.len() < 12 {
            let x = Array1::from(optimizer.state().trial.clone());
            let offset = &x / size - &centre;
            let gradient = &curvature * &offset / size;
            let outcome = optimizer.tell(0.5 * size * gradient.dot(&offset), &gradient.to_vec());
            assert_ne!(outcome, Outcome::Stalled);
            if outcome == Outcome::Searching {
                continue;
            }
            let Some([old_x, old]) = before.replace([x.clone(), gradient.clone()]) else {
                continue;
            };
            pairs.push([&x - old_x, &gradient - old]);
            let free =
                Array1::from_shape_fn(n, |i| f64::from(x[i] > lower[i] || gradient[i] <= 0.0));
            let direction =
                two_loops(&pairs[pairs.len().saturating_sub(memory)..], &gradient, &free);
            let State { trial, decrement, .. } = optimizer.state();
            let error =
                Array1::from_shape_fn(n, |i| trial[i] - (x[i] + direction[i]).max(lower[i]));
            assert!(error.dot(&error) < 1e-10 * direction.dot(&direction), "{size}");
            assert!((decrement / gradient.dot(&direction) + 1.0).abs() < 1e-5, "{size}");
        }
    }
}

#[test]
fn the_box_qp_meets_the_optimality_conditions() {
    for seed in 0..50 {
        let bowl = Bowl::new(1 + seed as usize, seed);
        let d = Array1::from(
            solve_box_qp(&bowl.hessian, bowl.linear.as_slice().unwrap(), &bowl.lower).unwrap(),
        );
        let slopes = bowl.hessian.dot(&d) + &bowl.linear;
        for ((&d, &lower), slope) in d.iter().zip(&bowl.lower).zip(slopes) {
            assert!(d >= lower && slope > -1e-8 && (d == lower || slope < 1e-8), "seed {seed}");
        }
    }
}

/// A nearly separable metric gives Hessians like these, on which block pivoting goes in circles.
#[test]
fn the_box_qp_solves_badly_conditioned_problems() {
    for seed in 0..20 {
        let (mut random, n) = (stream(seed), 60);
        let stiff = Array2::from_shape_simple_fn((40, n), || 1e4 * normal(&mut random));
        let hessian = stiff.t().dot(&stiff) + Array2::<f64>::eye(n);
        // The optimum is planted: a third of the variables are pressed against their bounds.
        let best = Array1::from_shape_simple_fn(n, || normal(&mut random));
        let pressed = Array1::from_shape_fn(n, |i| if i % 3 == 0 { 1.0 } else { 0.0 });
        let (g, lower) = (&pressed - hessian.dot(&best), &best - 0.01 * (1.0 - &pressed));
        let d = solve_box_qp(&hessian, &g.to_vec(), &lower.to_vec()).unwrap();
        assert!(d.iter().zip(&best).all(|(d, best)| (d - best).abs() < 1e-4), "seed {seed}");
    }
}
