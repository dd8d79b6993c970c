//! The ratio of the steps that two programs need to reach one loss.

use super::curve::{LossCurve, MIN_GAIN_OF_DOUBLING};
use crate::statistics::{CONFIDENCE, Estimate, Interval};
use serde::{Deserialize, Serialize};
use std::f64::consts::LN_2;

/// Keeps the ends of an interval finite. It is a factor of about 1,000.
const MAX_LOG_RADIUS: f64 = 7.0;

/// The direction in which a speed-up may be wrong, because a curve is flat or ends too early.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    /// The true speed-up may be higher.
    AtLeast,
    /// The true speed-up may be lower.
    AtMost,
    /// It may be wrong in either direction.
    Unknown,
}

impl Bound {
    /// Returns the bound on the reciprocal.
    fn invert(self) -> Bound {
        match self {
            Bound::AtLeast => Bound::AtMost,
            Bound::AtMost => Bound::AtLeast,
            Bound::Unknown => Bound::Unknown,
        }
    }

    /// Returns the bound on the product of two bounded factors.
    fn combine(self, other: Bound) -> Bound {
        if self == other { self } else { Bound::Unknown }
    }
}

/// The baseline's steps over the program's.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Speedup {
    pub log_ratio: Estimate,
    pub bound: Option<Bound>,
}

impl Speedup {
    /// Compares the steps to the baseline's final loss or, if the program does not reach that, to
    /// the program's. `difference` is the program's final log loss minus the baseline's.
    pub fn new(program: &LossCurve, baseline: &LossCurve, difference: Estimate) -> Speedup {
        compare_steps(program, baseline, difference).unwrap_or_else(|| {
            let inverse = compare_steps(baseline, program, difference * -1.0);
            let inverse = inverse.expect("one of two programs reaches the other's loss");
            Speedup {
                log_ratio: inverse.log_ratio * -1.0,
                bound: inverse.bound.map(Bound::invert),
            }
        })
    }

    /// Returns the geometric mean of the speed-ups on several tasks.
    pub fn average(speedups: &[Speedup]) -> Speedup {
        Speedup {
            log_ratio: Estimate::average(speedups.iter().map(|speedup| speedup.log_ratio)),
            bound: (speedups.iter().filter_map(|speedup| speedup.bound)).reduce(Bound::combine),
        }
    }

    /// Returns the ratio with its 95% interval.
    pub fn compute_interval(self) -> Interval {
        self.log_ratio.compute_interval(CONFIDENCE).exp()
    }
}

/// Returns `None` if the curve `own` does not reach the final loss of `other`.
fn compare_steps(own: &LossCurve, other: &LossCurve, difference: Estimate) -> Option<Speedup> {
    // On the curve `own`, the final loss of `other` is at this target.
    let target = -difference.mean;
    let radius = difference.compute_interval(CONFIDENCE).compute_radius();
    let mut own_log_steps = own.find_crossing(target)?;
    // The loss at the task's horizon is measured best, so it decides which program is ahead.
    if difference.mean > 0.0 && own_log_steps <= own.task_log_steps {
        return None;
    }
    let mut other_log_steps = other.task_log_steps;
    let mut bound = (own_log_steps == own.get_min_log_steps()).then_some(Bound::AtLeast);
    if !other.has_learned {
        // No number of steps suffices for `other`.
        bound = Some(if own.has_learned {
            Bound::AtLeast
        } else {
            Bound::Unknown
        });
    } else if other.is_flat(other_log_steps) || (bound.is_none() && own.is_flat(own_log_steps)) {
        // On a flat curve, noise decides where a target is crossed. Each program is then assigned the
        // steps that are least favorable to `own`: only those that `other` needs to come near its
        // final loss, and those that `own` needs to pass that loss for certain.
        let tolerance = radius.max(MIN_GAIN_OF_DOUBLING);
        other_log_steps = other.find_crossing(tolerance)?;
        (own_log_steps, bound) = match own.find_crossing(target - tolerance) {
            Some(log_steps) => (log_steps, Some(Bound::AtLeast)),
            None => (own.find_crossing(target + tolerance)?, Some(Bound::Unknown)),
        };
    }
    let slope = own
        .compute_slope(own_log_steps)
        .mean
        .max(MIN_GAIN_OF_DOUBLING / LN_2);
    let mut log_ratio = (difference + own.evaluate(own_log_steps)) * (1.0 / slope);
    let log_radius = log_ratio.compute_interval(CONFIDENCE).compute_radius();
    log_ratio = log_ratio * (MAX_LOG_RADIUS / log_radius).min(1.0);
    Some(Speedup {
        log_ratio: log_ratio.with_mean(other_log_steps - own_log_steps),
        bound,
    })
}

/// Returns the difference in log loss when both programs train for as long as the faster one does.
/// `time_ratio` is the program's step time over the baseline's. Returns `None` if that leaves the
/// slower one fewer steps than its shortest horizon.
pub(super) fn compare_at_equal_time(
    program: &LossCurve,
    baseline: &LossCurve,
    difference: Estimate,
    time_ratio: f64,
) -> Option<Estimate> {
    let (slower, sign) = if time_ratio > 1.0 {
        (program, 1.0)
    } else {
        (baseline, -1.0)
    };
    let log_steps = slower.task_log_steps - time_ratio.ln().abs();
    (log_steps >= slower.get_min_log_steps())
        .then(|| difference + slower.evaluate(log_steps) * sign)
}

#[cfg(test)]
mod tests {
    use super::super::curve::CurvePoint;
    use super::*;

    const STEP_COUNT: f64 = 1600.0;

    /// Compares two log losses, which are functions of the steps, on horizons of 100 to `max_steps`.
    fn compare_functions(
        program: impl Fn(f64) -> f64,
        baseline: impl Fn(f64) -> f64,
        max_steps: f64,
        standard_error: f64,
    ) -> Speedup {
        let difference = Estimate::new(
            program(STEP_COUNT) - baseline(STEP_COUNT),
            standard_error.powi(2),
            1e4,
        );
        Speedup::new(
            &create_curve(program, max_steps),
            &create_curve(baseline, max_steps),
            difference,
        )
    }

    fn create_curve(compute_log_loss: impl Fn(f64) -> f64, max_steps: f64) -> LossCurve {
        let points = std::iter::successors(Some(100.0), |steps| Some(2.0 * steps))
            .take_while(|&steps| steps <= max_steps)
            .map(|steps: f64| CurvePoint {
                log_steps: steps.ln(),
                log_loss: Estimate::new(compute_log_loss(steps), 0.0, 1.0),
            });
        LossCurve::new(points.collect(), STEP_COUNT.ln(), true).unwrap()
    }

    fn compute_power_law(steps: f64) -> f64 {
        (0.1 + 10.0 / steps.sqrt()).ln()
    }

    #[test]
    fn speedup_of_a_program_with_faster_steps_is_their_factor() {
        for max_steps in [STEP_COUNT, 2.0 * STEP_COUNT] {
            for factor in [1.0, 1.03, 1.5, 7.0, 0.9, 0.6, 0.2] {
                let speedup = compare_functions(
                    |steps| compute_power_law(factor * steps),
                    compute_power_law,
                    max_steps,
                    0.001,
                );
                assert!(
                    (speedup.compute_interval().mean / factor - 1.0).abs() < 0.01,
                    "{factor}: {speedup:?}"
                );
                assert_eq!(speedup.bound, None);
            }
        }
    }

    #[test]
    fn speedup_beyond_the_horizons_is_a_bound() {
        for (factor, expected, bound) in [
            (100.0, 16.0, Bound::AtLeast),
            (0.01, 1.0 / 16.0, Bound::AtMost),
        ] {
            let speedup = compare_functions(
                |steps| compute_power_law(factor * steps),
                compute_power_law,
                STEP_COUNT,
                0.001,
            );
            assert!((speedup.compute_interval().mean / expected - 1.0).abs() < 1e-9);
            assert_eq!(speedup.bound, Some(bound));
        }
    }

    #[test]
    fn flat_baseline_is_assigned_only_the_steps_that_it_needs() {
        // The baseline is at its plateau after 200 steps, which the program reaches after 107.
        let baseline = |steps: f64| 0.2 * (200.0 / steps).ln().max(0.0);
        let speedup = compare_functions(
            |steps| 0.2 * (107.0 / steps).ln(),
            baseline,
            STEP_COUNT,
            0.001,
        );
        assert_eq!(speedup.bound, Some(Bound::AtLeast));
        assert!(
            (1.5..3.0).contains(&speedup.compute_interval().mean),
            "{speedup:?}"
        );
    }

    #[test]
    fn tie_on_flat_curves_has_no_speedup_in_either_direction() {
        let speedup = compare_functions(|_| -0.001, |_| 0.0, STEP_COUNT, 0.002);
        assert_eq!(speedup.bound, Some(Bound::Unknown));
        assert_eq!(speedup.compute_interval().mean, 1.0);
    }

    #[test]
    fn radius_is_that_of_the_loss_over_the_slope() {
        let line = |steps: f64| -0.2 * steps.ln();
        let speedup = compare_functions(line, line, STEP_COUNT, 0.01);
        assert!((speedup.compute_interval().high.ln() - 1.96 * 0.01 / 0.2).abs() < 1e-4);
        let mean = Speedup::average(&[speedup; 4]).compute_interval();
        assert!((mean.high.ln() - 1.96 * 0.01 / 0.2 / 2.0).abs() < 1e-4);
    }

    #[test]
    fn slower_program_gets_fewer_steps_at_equal_time() {
        let curve = create_curve(|steps| -0.2 * steps.ln(), STEP_COUNT);
        let compare = |time_ratio| {
            compare_at_equal_time(&curve, &curve, Estimate::default(), time_ratio)
                .map(|difference| difference.mean)
        };
        assert!((compare(3.0).unwrap() - 0.2 * 3f64.ln()).abs() < 1e-9);
        assert!((compare(0.5).unwrap() + 0.2 * LN_2).abs() < 1e-9);
        assert_eq!(compare(20.0), None);
    }
}
