//! What L-BFGS remembers: its latest steps s, and the changes y in the gradient over them.
//!
//! With many variables, the time goes into reading these vectors. So they are kept in f32, and the
//! two-loop recursion runs on a table of their products (Chen, Wang and Zhou 2014). An iteration then
//! reads each of them twice: for the products, and to add up the step.

use std::collections::VecDeque;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16, f64x8};
use ndarray::Array2;
use rayon::prelude::*;

use super::{State, add_scaled, dot};
use crate::simd;

/// The variables of one job. Sums add in the order of the jobs, whatever the number of threads.
const PART: usize = 1 << 14;
/// The variables that stay in the nearest cache while all the pairs go by.
const BLOCK: usize = 1024;

#[derive(Default)]
struct CurvaturePair {
    s: Vec<f32>,
    y: Vec<f32>,
    /// s·y and y·y over all the variables.
    whole: [f64; 2],
    /// s·g and y·g for the current gradient g, over the free variables.
    by_gradient: [f64; 2],
}

pub(super) struct History {
    memory: usize,
    /// The oldest is first.
    pairs: VecDeque<CurvaturePair>,
    /// Its s is the step to the trial point.
    next: CurvaturePair,
    /// sᵢ·yⱼ and yᵢ·yⱼ over the free variables, for i ≤ j.
    products: Array2<[f64; 2]>,
    /// g·g over the free variables.
    steepness: f64,
    /// The variables that a bound holds, ascending.
    held: Vec<usize>,
    /// What each s and each y is stored as a multiple of, which keeps them within the range of f32.
    units: [f64; 2],
}

/// A multiple of the gradient, and of each pair's stored s and y.
#[derive(Default)]
pub(super) struct Direction {
    of_gradient: f64,
    of_pairs: Vec<[f64; 2]>,
}

impl History {
    pub fn new(variables: usize, memory: usize) -> Self {
        Self {
            memory,
            pairs: VecDeque::new(),
            next: CurvaturePair::new(variables),
            products: Array2::default((memory + 1, memory + 1)),
            steepness: 0.0,
            held: Vec::new(),
            units: [1.0; 2],
        }
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    pub fn clear(&mut self) {
        self.pairs.clear();
    }

    /// `gradient · (trial − point)`.
    pub fn slope_to_trial(&self, gradient: &[f64]) -> f64 {
        let parts = self.next.s.par_chunks(PART).zip(gradient.par_chunks(PART));
        let slopes = parts.map(|(s, g)| dispatch!(simd::level(), simd => dots(simd, s, [g])));
        self.units[0] * in_order(slopes.collect())[0]
    }

    /// Moves the state to its trial point, which has this gradient. Unless the optimiser has only just
    /// started or restarted, it remembers the step.
    pub fn advance(&mut self, state: &mut State, value: f64, gradient: &[f64]) {
        std::mem::swap(&mut state.point, &mut state.trial);
        self.hold(state.bounds.held(&state.point, gradient));
        let (pairs, held, per_unit) = (&self.pairs, &self.held, self.units[1].recip());
        let CurvaturePair { s, y, .. } = &mut self.next;
        let parts = y.par_chunks_mut(PART).zip(state.gradient.par_chunks_mut(PART)).enumerate();
        let parts = parts.map(|(part, (y, old))| {
            // The last two are of the new pair, and of its whole vectors and the gradient.
            let mut sums = vec![[0.0; 4]; pairs.len() + 2];
            let (mut change, mut free) = ([0.0; BLOCK], [0.0; BLOCK]);
            let blocks = y.chunks_mut(BLOCK).zip(old.chunks_mut(BLOCK)).enumerate();
            dispatch!(simd::level(), simd => for (block, (y, old)) in blocks {
                let first = part * PART + block * BLOCK;
                let (s, new) = (&s[first..][..y.len()], &gradient[first..][..y.len()]);
                let (change, free) = (&mut change[..y.len()], &mut free[..y.len()]);
                for at in 0..y.len() {
                    y[at] = ((new[at] - old[at]) * per_unit) as f32;
                    (change[at], free[at], old[at]) = (f64::from(s[at]), new[at], new[at]);
                }
                let [ss] = dots(simd, s, [change]);
                change.iter_mut().zip(&*y).for_each(|(change, &y)| *change = f64::from(y));
                let ([sy], [yy]) = (dots(simd, s, [change]), dots(simd, y, [change]));
                for at in within(held, first, y.len()) {
                    (change[at], free[at]) = (0.0, 0.0);
                }
                let earlier = pairs.iter().map(|pair| [&pair.s, &pair.y].map(|all| &all[first..]));
                for (sums, [s, y]) in sums.iter_mut().zip(earlier.chain([[s, &*y]])) {
                    let ([sy, sg], [yy, yg]) = (dots(simd, s, [change, free]), dots(simd, y, [change, free]));
                    add_scaled(sums, 1.0, &[sy, yy, sg, yg]);
                }
                add_scaled(&mut sums[pairs.len() + 1], 1.0, &[sy, yy, ss, dot(free, free)]);
            });
            sums
        });
        let parts: Vec<_> = parts.collect();
        let newest = self.pairs.len();
        let total = |row: usize| in_order(parts.iter().map(|part| part[row]).collect());
        for (row, pair) in self.pairs.iter_mut().chain([&mut self.next]).enumerate() {
            let [sy, yy, sg, yg] = total(row);
            (self.products[[row, newest]], pair.by_gradient) = ([sy, yy], [sg, yg]);
        }
        let [sy, yy, ss, gg] = total(newest + 1);
        (self.next.whole, self.steepness) = ([sy, yy], gg);
        if state.started && sy > 1e-10 * (yy * ss).sqrt() {
            self.remember();
        }
        (state.value, state.started) = (value, true);
    }

    fn remember(&mut self) {
        let spare = if self.pairs.len() < self.memory {
            CurvaturePair::new(self.next.s.len())
        } else {
            for i in 0..self.memory {
                (i..self.memory)
                    .for_each(|j| self.products[[i, j]] = self.products[[i + 1, j + 1]]);
            }
            self.pairs.pop_front().expect("the memory is at least 1")
        };
        self.pairs.push_back(std::mem::replace(&mut self.next, spare));
    }

    /// Takes the variables that are newly `held` out of the products, and puts those back that are free again.
    fn hold(&mut self, held: Vec<usize>) {
        for (these, others, sign) in [(&held, &self.held, -1.0), (&self.held, &held, 1.0)] {
            let mut others = others.iter().peekable();
            for &at in these {
                while others.next_if(|&&other| other < at).is_some() {}
                if others.peek() == Some(&&at) {
                    continue;
                }
                for (j, later) in self.pairs.iter().enumerate() {
                    for (i, pair) in self.pairs.range(..=j).enumerate() {
                        let own = [pair.s[at], pair.y[at]].map(f64::from);
                        add_scaled(&mut self.products[[i, j]], sign * f64::from(later.y[at]), &own);
                    }
                }
            }
        }
        self.held = held;
    }

    /// The quasi-Newton direction from `point`, by the two-loop recursion (Nocedal 1980).
    pub fn direction(&mut self, point: &[f64]) -> Direction {
        let Self { pairs, products, .. } = &*self;
        let is_curved = |&i: &usize| {
            let ([sy, yy], [whole_sy, whole_yy]) = (products[[i, i]], pairs[i].whole);
            sy > 1e-8 * whole_sy && yy > 1e-12 * whole_yy
        };
        let used = Vec::from_iter((0..pairs.len()).filter(is_curved));
        let Some(&newest) = used.last() else { return self.downhill(point) };
        let sy = |i: usize, j: usize| products[[i, j]][0];
        let yy = |i: usize, j: usize| products[[i.min(j), i.max(j)]][1];
        // The recursion is in the stored units, until the end.
        let [s_unit, y_unit] = self.units;
        let mut of_pairs = vec![[0.0; 2]; pairs.len()];
        for &i in used.iter().rev() {
            let later: f64 = (i + 1..pairs.len()).map(|j| of_pairs[j][1] * sy(i, j)).sum();
            of_pairs[i][1] = (pairs[i].by_gradient[0] / y_unit - later) / sy(i, i);
        }
        let scale = sy(newest, newest) / yy(newest, newest);
        for &i in &used {
            let all: f64 = used.iter().map(|&j| of_pairs[j][1] * yy(i, j)).sum();
            let earlier: f64 = (0..i).map(|j| of_pairs[j][0] * sy(j, i)).sum();
            let along_y = scale * (all - pairs[i].by_gradient[1] / y_unit) + earlier;
            of_pairs[i][0] = -of_pairs[i][1] - along_y / sy(i, i);
        }
        of_pairs.iter_mut().for_each(|[s, y]| (*s, *y) = (*s * s_unit, *y * scale * s_unit));
        Direction { of_gradient: -scale * s_unit / y_unit, of_pairs }
    }

    /// Without curvature, the first trial moves the point by a tenth of its own size.
    fn downhill(&mut self, point: &[f64]) -> Direction {
        let size = dot(point, point).sqrt();
        let reach = if size > 0.0 { 0.1 * size } else { 1.0 };
        let slope = self.steepness.sqrt().max(f64::MIN_POSITIVE.sqrt());
        if self.pairs.is_empty() {
            self.units = [reach, slope];
        }
        Direction { of_gradient: -reach / slope, of_pairs: Vec::new() }
    }

    /// Sets the trial to the projection of `point + length · direction`, and the decrement. Returns
    /// the current gradient times the step.
    pub fn step(&mut self, state: &mut State, direction: &Direction, length: f64) -> f64 {
        let State { point, trial, gradient, bounds, .. } = state;
        let (pairs, held, per_unit) = (&self.pairs, &self.held, self.units[0].recip());
        let parts = self.next.s.par_chunks_mut(PART).zip(trial.par_chunks_mut(PART)).enumerate();
        let parts = parts.map(|(part, (s, trial))| {
            let (mut sums, mut along) = ([0.0; 2], [0.0; BLOCK]);
            let blocks = s.chunks_mut(BLOCK).zip(trial.chunks_mut(BLOCK)).enumerate();
            dispatch!(simd::level(), simd => for (block, (s, trial)) in blocks {
                let first = part * PART + block * BLOCK;
                let (point, gradient) = (&point[first..][..s.len()], &gradient[first..][..s.len()]);
                let along = &mut along[..s.len()];
                along.iter_mut().zip(gradient).for_each(|(d, g)| *d = direction.of_gradient * g);
                for (pair, [of_s, of_y]) in pairs.iter().zip(&direction.of_pairs) {
                    for ((d, &s), &y) in along.iter_mut().zip(&pair.s[first..]).zip(&pair.y[first..]) {
                        *d += of_s * f64::from(s) + of_y * f64::from(y);
                    }
                }
                within(held, first, s.len()).for_each(|at| along[at] = 0.0);
                for ((trial, x), d) in trial.iter_mut().zip(point).zip(&*along) {
                    *trial = x + length * d;
                }
                bounds.clamp(first, trial);
                for ((s, new), old) in s.iter_mut().zip(&*trial).zip(point) {
                    *s = ((new - old) * per_unit) as f32;
                }
                add_scaled(&mut sums, 1.0, &[dot(gradient, along), dots(simd, s, [gradient])[0]]);
            });
            sums
        });
        let [slope, promised] = in_order(parts.collect());
        state.decrement = -slope;
        self.units[0] * promised
    }
}

impl CurvaturePair {
    fn new(variables: usize) -> Self {
        Self { s: vec![0.0; variables], y: vec![0.0; variables], ..Self::default() }
    }
}

/// The places, within a block of `len` variables from `first`, of those that are `held`.
#[inline(always)]
fn within(held: &[usize], first: usize, len: usize) -> impl Iterator<Item = usize> {
    let from_first = held[held.partition_point(|&at| at < first)..].iter();
    from_first.map(move |at| at - first).take_while(move |&at| at < len)
}

fn in_order<const N: usize>(parts: Vec<[f64; N]>) -> [f64; N] {
    std::array::from_fn(|at| parts.iter().map(|part| part[at]).sum())
}

/// The product of the start of `stored` with each of `others`, which are equally long.
#[inline(always)]
fn dots<S: Simd, const N: usize>(simd: S, stored: &[f32], others: [&[f64]; N]) -> [f64; N] {
    let (chunks, rest) = stored[..others[0].len()].as_chunks::<16>();
    let mut sums = [[f64x8::splat(simd, 0.0); 2]; N];
    for (index, chunk) in chunks.iter().enumerate() {
        let (low, high) = f32x16::load_array_ref(simd, chunk).widen();
        for (sums, other) in sums.iter_mut().zip(others) {
            let other = &other.as_chunks::<16>().0[index];
            sums[0] += low * f64x8::from_slice(simd, &other[..8]);
            sums[1] += high * f64x8::from_slice(simd, &other[8..]);
        }
    }
    let mut totals = [0.0; N];
    for ((total, [low, high]), other) in totals.iter_mut().zip(sums).zip(others) {
        let ends = rest.iter().zip(&other[chunks.len() * 16..]);
        *total = (low + high).reduce_sum() + ends.map(|(&a, b)| f64::from(a) * b).sum::<f64>();
    }
    totals
}
