//! Measures how many fused multiply-adds this machine can do, to judge the kernels by.

use std::hint::black_box;
use std::time::Instant;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::simd::level;

const ROUNDS: usize = 4_000_000;
/// Enough independent sums to keep two FMA units of latency 4 or 5 busy.
const CHAINS: usize = 12;

/// Returns the floating-point operations done.
#[simd]
fn multiply_add<S: Simd>(simd: S) -> usize {
    let scale = S::f32s::splat(simd, black_box(0.5));
    let step = S::f32s::splat(simd, black_box(1.0));
    let mut sums = black_box([step; CHAINS]);
    for _ in 0..ROUNDS {
        for sum in &mut sums {
            *sum = sum.mul_add(scale, step);
        }
    }
    black_box(sums);
    2 * ROUNDS * CHAINS * S::f32s::LEN
}

/// The best f32 FLOP/s of several short runs on all threads.
pub(crate) fn flops() -> f64 {
    let run = || {
        let start = Instant::now();
        let done = rayon::broadcast(|_| dispatch!(level(), simd => multiply_add(simd)));
        done.iter().sum::<usize>() as f64 / start.elapsed().as_secs_f64()
    };
    std::iter::repeat_with(run).take(20).fold(0.0, f64::max)
}
