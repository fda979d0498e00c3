//! A transport's scores, prices and choices. The exponentials are taken once, and each of Sinkhorn's
//! steps is then one pass over them.

use std::cell::RefCell;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u32x16};
use fearless_simd_macros::simd;

use super::lanes::{Ahead, LANES, Lanes, exp, ln, load, splat, store};
use super::product::{Left, Out, Product, Right, multiply};
use crate::backend::aligned::Aligned;
use crate::problem::transport::{
    CLASSES, CLOSED, Choice, Choices, LOWEST_BEST, OVERSHOOT, PRICE_RANGE, STEPS, Transport, stride,
};

/// Rows whose scores are finished while they are in the cache.
const STRIP: usize = 24;
/// The independent sums of a loop: rows that share each load of the prices, or vectors of one row.
const TOGETHER: usize = 4;

type Line = [[f32; LANES]];

thread_local! {
    /// Fresh pages would take about as long as the steps do.
    static WEIGHTS: RefCell<Aligned> = RefCell::default();
}

pub(crate) fn choices(level: Level, transport: &Transport) -> Vec<Choices> {
    WEIGHTS.with_borrow_mut(|weights| dispatch!(level, simd => solve(simd, transport, weights)))
}

#[simd]
fn solve<S: Simd>(simd: S, transport: &Transport, weights: &mut Aligned) -> Vec<Choices> {
    let (quotas, rows) = (transport.quotas(), transport.rows());
    let (width, centres) = (quotas.len(), &transport.centres);
    let last = &centres.lines[centres.features() * stride(centres.clusters)..];
    let open = |(&term, &quota): (&f32, &f32)| if quota > 0.0 { term } else { CLOSED as f32 };
    let terms = Vec::from_iter(last.iter().zip(&quotas).map(open));
    if weights.len() < rows * width {
        weights.reset(rows * width);
    }
    let weights = &mut weights[..rows * width];
    let mut best = vec![LOWEST_BEST as f32; width];
    for (first, strip) in (0..).step_by(STRIP).zip(weights.chunks_mut(STRIP * width)) {
        scores(simd, transport, &terms, first..rows.min(first + STRIP), strip);
        for row in strip.chunks_exact(width) {
            for at in (0..width).step_by(LANES) {
                store(load(simd, &best, at).max(load(simd, row, at)), &mut best, at);
            }
        }
    }
    // `exp` itself stops at the contract's lowest score.
    for row in weights.chunks_exact_mut(width) {
        for at in (0..width).step_by(LANES) {
            store(exp(load(simd, row, at) - load(simd, &best, at)), row, at);
        }
    }
    let mut prices = log_prices(simd, weights, &quotas);
    prices.iter_mut().zip(best).for_each(|(price, best)| *price -= best);

    // The exponentials have lost the lowest scores, so they are all made again.
    let mut found = Vec::with_capacity(rows);
    for (first, homes) in (0..).step_by(STRIP).zip(transport.homes.chunks(STRIP)) {
        let strip = &mut weights[..homes.len() * width];
        scores(simd, transport, &terms, first..first + homes.len(), strip);
        for (row, &home) in strip.chunks_exact(width).zip(homes) {
            found.push(choose(simd, row, &prices, home as usize));
        }
    }
    found
}

/// The scores of some rows, less each row's best. `terms` are added to every row's.
#[simd]
fn scores<S: Simd>(
    simd: S,
    transport: &Transport,
    terms: &[f32],
    rows: Range<usize>,
    out: &mut [f32],
) {
    let Transport { centres, dense, hot, .. } = transport;
    let (width, apart) = (terms.len(), stride(transport.rows()));
    let right = Right { values: &centres.lines, stride: stride(centres.clusters) };
    let left = Left::columns(dense.get(rows.start..).unwrap_or_default(), apart);
    let product =
        Product { left, right, rows: rows.len(), depth: dense.len() / apart, lanes: width };
    multiply(
        simd,
        &product,
        Out { values: out, stride: width, adds: false },
        &mut Ahead::default(),
    );

    let mut lines: Vec<&Line> = Vec::with_capacity(hot.len() / apart + 1);
    for (row, out) in rows.zip(out.chunks_exact_mut(width)) {
        let levels =
            hot.chunks_exact(apart).map(|own| &right.values[own[row] as usize * right.stride..]);
        lines.clear();
        lines.extend(levels.chain([terms]).map(|line| line[..width].as_chunks().0));
        let (mut best, mut at) = (splat(simd, CLOSED as f32), 0);
        let (wide, others) = out.as_chunks_mut::<LANES>().0.as_chunks_mut::<TOGETHER>();
        for out in wide {
            (best, at) = (best.max(add_lines(simd, &lines, at, out)), at + TOGETHER);
        }
        for out in others {
            (best, at) = (best.max(add_lines(simd, &lines, at, std::array::from_mut(out))), at + 1);
        }
        let best = best.reduce_max();
        for at in (0..width).step_by(LANES) {
            store(load(simd, out, at) - best, out, at);
        }
    }
}

/// Adds each line's vectors from `at` on to `out`, and returns the largest sums.
#[inline(always)]
fn add_lines<S: Simd, const COUNT: usize>(
    simd: S,
    lines: &[&Line],
    at: usize,
    out: &mut [[f32; LANES]; COUNT],
) -> Lanes<S> {
    let mut sums = [splat(simd, 0.0); COUNT];
    for line in lines {
        for (sum, values) in sums.iter_mut().zip(&line[at..at + COUNT]) {
            *sum += load(simd, values, 0);
        }
    }
    let mut best = splat(simd, CLOSED as f32);
    for (sum, out) in sums.into_iter().zip(out) {
        let sum = sum + load(simd, out, 0);
        best = best.max(sum);
        store(sum, out, 0);
    }
    best
}

#[simd]
fn log_prices<S: Simd>(simd: S, weights: &[f32], quotas: &[f32]) -> Vec<f32> {
    let (width, range) = (quotas.len(), PRICE_RANGE as f32);
    let (mut log_prices, mut prices, mut sums) =
        (vec![0.0; width], Aligned::zeros(width), Aligned::zeros(width));
    let (together, others) = weights.split_at(weights.len() - weights.len() % (TOGETHER * width));
    prices.fill(1.0);
    for step in 0..STEPS {
        let (lines, totals) = (prices.as_chunks().0, sums.as_chunks_mut().0);
        let groups = together.len() / (TOGETHER * width);
        for group in 0..groups {
            // Going to and fro, a step starts with the rows that are still in the cache.
            let group = if step % 2 == 0 { groups - 1 - group } else { group };
            add_softmax::<S, TOGETHER>(simd, &together[group * TOGETHER * width..], lines, totals);
        }
        for row in others.chunks_exact(width) {
            add_softmax::<S, 1>(simd, row, lines, totals);
        }
        for at in (0..width).step_by(LANES) {
            let (quota, old) = (load(simd, quotas, at), load(simd, &log_prices, at));
            let lack = ln(quota.max(1.0)) - ln(load(simd, &sums, at)) - old;
            let new = lack.mul_add(OVERSHOOT as f32, old).max(-range).min(range);
            let new = quota.simd_gt(0.0).select(new, splat(simd, -range));
            store(new, &mut log_prices, at);
            store(exp(new), &mut prices, at);
        }
        sums.fill(0.0);
    }
    log_prices
}

/// Adds the softmax of the first rows of `weights`, over the prices, to `sums`.
#[inline(always)]
fn add_softmax<S: Simd, const ROWS: usize>(
    simd: S,
    weights: &[f32],
    prices: &Line,
    sums: &mut Line,
) {
    let (count, weights) = (prices.len(), weights.as_chunks::<LANES>().0);
    let rows: [&Line; ROWS] = std::array::from_fn(|row| &weights[row * count..][..count]);
    let mut totals = [splat(simd, 0.0); ROWS];
    for (at, prices) in prices.iter().enumerate() {
        let prices = load(simd, prices, 0);
        for (total, row) in totals.iter_mut().zip(rows) {
            *total = load(simd, &row[at], 0).mul_add(prices, *total);
        }
    }
    for total in &mut totals {
        *total = splat(simd, 1.0 / total.reduce_sum());
    }
    for (at, sums) in sums[..count].iter_mut().enumerate() {
        let mut sum = load(simd, sums, 0);
        for (scale, row) in totals.into_iter().zip(rows) {
            sum = load(simd, &row[at], 0).mul_add(scale, sum);
        }
        store(sum, sums, 0);
    }
}

#[inline(always)]
fn choose<S: Simd>(simd: S, scores: &[f32], prices: &[f32], home: usize) -> Choices {
    let mut clusters: Lanes<S> = Lanes::load_array(simd, std::array::from_fn(|class| class as f32));
    let (mut best, mut chosen) = (splat(simd, f32::MIN), clusters);
    for at in (0..scores.len()).step_by(LANES) {
        let priced = load(simd, scores, at) + load(simd, prices, at);
        chosen = priced.simd_gt(best).select(clusters, chosen);
        (best, clusters) = (best.max(priced), clusters + LANES as f32);
    }
    let costs = (splat(simd, PRICE_RANGE as f32) - best) * Choice::UNITS as f32;
    let costs = costs.max(0.0).min(Choice::HIGHEST_COST as f32);
    let packed = ((costs.to_int::<u32x16<S>>() << 10) | chosen.to_int::<u32x16<S>>()).to_array();
    let mut choices = [Choice::new(home, (scores[home] + prices[home]).into()); CLASSES + 1];
    choices[..CLASSES].copy_from_slice(&packed.map(Choice));
    choices
}
