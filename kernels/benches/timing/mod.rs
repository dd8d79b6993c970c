//! The timing loop that the benchmarks share.

use std::time::Instant;

const ROUND_COUNT: usize = 25;
const MIN_TIMING_SECONDS: f64 = 2e-3;

pub type TimedCall<'a> = Box<dyn FnMut() + 'a>;

fn measure_seconds(call: &mut TimedCall, call_count: usize) -> f64 {
    let start_time = Instant::now();
    (0..call_count).for_each(|_| call());
    start_time.elapsed().as_secs_f64() / call_count as f64
}

/// Returns the seconds of each call in its fastest round. Rounds interleave the calls, so machine
/// load affects all equally.
pub fn measure_minimums<const COUNT: usize>(mut calls: [TimedCall; COUNT]) -> [f64; COUNT] {
    let mut minimums = calls.each_mut().map(|call| measure_seconds(call, 1));
    for _ in 0..ROUND_COUNT {
        for (call, minimum) in calls.iter_mut().zip(&mut minimums) {
            *minimum = minimum.min(measure_seconds(
                call,
                1 + (MIN_TIMING_SECONDS / *minimum) as usize,
            ));
        }
    }
    minimums
}
