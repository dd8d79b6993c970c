//! Prints the peak GFLOP/s of one core, measured with fused multiply-adds on registers.

use fearless_simd::{dispatch, prelude::*};
use optforge_kernels::simd_level;
use std::hint::black_box;
use std::time::Instant;

/// Enough independent accumulators to hide the latency of a fused multiply-add.
const ACCUMULATOR_COUNT: usize = 12;
const ITERATION_COUNT: usize = 10_000_000;
const REPETITION_COUNT: usize = 20;

#[inline(always)]
fn measure_gigaflops<S: Simd>(simd: S) -> f64 {
    let mut sums = black_box([S::f32s::splat(simd, 1.0); ACCUMULATOR_COUNT]);
    let [factor, addend] = black_box([S::f32s::splat(simd, 0.5); 2]);
    let start_time = Instant::now();
    for _ in 0..ITERATION_COUNT {
        for sum in &mut sums {
            *sum = sum.mul_add(factor, addend);
        }
    }
    black_box(sums);
    let flop_count = 2 * ACCUMULATOR_COUNT * ITERATION_COUNT * S::f32s::LEN;
    flop_count as f64 / start_time.elapsed().as_secs_f64() / 1e9
}

fn main() {
    let peak_gigaflops = (0..REPETITION_COUNT)
        .map(|_| dispatch!(simd_level(), simd => measure_gigaflops(simd)))
        .fold(0.0, f64::max);
    println!("{peak_gigaflops:.1}");
}
