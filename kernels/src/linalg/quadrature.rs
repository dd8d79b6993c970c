//! Rational approximations of `x^p` on an interval `[min_argument, 1]`, for `p` in `[-1, 1]`.
//!
//! For `α` in `(0, 1)`, `x^-α = sin(πα)/π ∫ s^(1-α) / (x + s) d(ln s)`. The trapezoidal rule in
//! `ln s` converges exponentially. Each of its two infinite tails is replaced by the single term
//! that has the same first two moments. A positive power is `x` times `x^(p-1)`.

use super::strips::STRIP_WIDTH;
use libm::{exp, expm1, log, sin};
use std::f64::consts::PI;

/// The largest step in `ln s`. The rule's relative error is at most `4 exp(-2π² / step)`, or 3e-6.
const MAX_STEP: f64 = 1.4;
/// How far the nodes extend beyond each end of the interval, in `ln s`.
const MARGIN: f64 = 3.7;
/// The distance of `α` from 0 and 1, where the integral diverges.
const MIN_EXPONENT: f64 = 1e-8;
/// Enough groups for a `min_argument` of 1e-15.
const MAX_GROUP_COUNT: usize = 4;

/// One term `weight / (x + shift)` for each lane.
#[derive(Clone, Copy, Default)]
pub(super) struct TermGroup {
    pub shifts: [f64; STRIP_WIDTH],
    pub weights: [f64; STRIP_WIDTH],
}

/// The function `constant + Σ weight / (x + shift)`, with positive shifts.
pub(super) struct PartialFractions {
    pub constant: f64,
    groups: [TermGroup; MAX_GROUP_COUNT],
    group_count: usize,
}

impl PartialFractions {
    /// Approximates `x^exponent` on `[min_argument, 1]`, with a relative error below 1e-5.
    pub fn approximate_power(exponent: f64, min_argument: f64) -> Self {
        let is_positive = exponent > 0.0;
        let alpha = (f64::from(is_positive) - exponent).clamp(MIN_EXPONENT, 1.0 - MIN_EXPONENT);
        let log_first_shift = log(min_argument) - MARGIN;
        let log_range = MARGIN - log_first_shift;
        let min_term_count = (log_range / MAX_STEP).ceil() as usize + 3;
        let group_count = min_term_count.div_ceil(STRIP_WIDTH).min(MAX_GROUP_COUNT);
        let term_count = group_count * STRIP_WIDTH;
        let step = log_range / (term_count - 3) as f64;

        let mut result = PartialFractions {
            constant: 0.0,
            groups: Default::default(),
            group_count,
        };
        let mut set_term = |index: usize, shift: f64, weight: f64| {
            let group = &mut result.groups[index / STRIP_WIDTH];
            group.shifts[index % STRIP_WIDTH] = shift;
            // `x / (x + shift) = 1 - shift / (x + shift)`
            group.weights[index % STRIP_WIDTH] = if is_positive { -weight * shift } else { weight };
            result.constant += if is_positive { weight } else { 0.0 };
        };
        // Returns the sum of `exp(-rate step k)` over all positive integers `k`.
        let sum_tail = |rate: f64| expm1(rate * step).recip();
        let mut shift = exp(log_first_shift);
        let mut weight = sin(PI * alpha) / PI * step * exp((1.0 - alpha) * log_first_shift);
        let lower_mass = sum_tail(1.0 - alpha);
        set_term(
            0,
            shift * sum_tail(2.0 - alpha) / lower_mass,
            weight * lower_mass,
        );
        set_term(1, shift, weight);
        let [shift_ratio, weight_ratio] = [exp(step), exp((1.0 - alpha) * step)];
        for index in 2..term_count - 1 {
            shift *= shift_ratio;
            weight *= weight_ratio;
            set_term(index, shift, weight);
        }
        let upper_mass = sum_tail(alpha);
        let tail_ratio = upper_mass / sum_tail(1.0 + alpha);
        set_term(
            term_count - 1,
            shift * tail_ratio,
            weight * upper_mass * tail_ratio,
        );
        result
    }

    /// Returns the terms.
    pub fn groups(&self) -> &[TermGroup] {
        &self.groups[..self.group_count]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn approximation_has_small_relative_error() {
        for exponent in (-20..=20)
            .map(|index| f64::from(index) / 20.0)
            .chain([-1e-9, 1e-9, 0.999_999])
        {
            for min_argument in (0..=120).map(|index| 10f64.powf(-0.1 * f64::from(index))) {
                let function = PartialFractions::approximate_power(exponent, min_argument);
                for x in (0..=50).map(|index| min_argument.powf(f64::from(index) / 50.0)) {
                    let terms = function
                        .groups()
                        .iter()
                        .flat_map(|group| group.weights.iter().zip(group.shifts));
                    let actual = function.constant
                        + terms
                            .map(|(weight, shift)| weight / (x + shift))
                            .sum::<f64>();
                    let expected = x.powf(exponent);
                    // A positive power is accurate relative to its maximum, which is 1.
                    let error = (actual - expected).abs() / expected.max(1.0);
                    assert!(
                        error < 1e-5,
                        "{x}^{exponent} on [{min_argument}, 1]: error {error}"
                    );
                }
            }
        }
    }
}
