//! Means and their confidence intervals.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

/// The confidence level of reported intervals.
pub const CONFIDENCE: f64 = 0.95;

/// Returns the arithmetic mean.
pub fn compute_mean(samples: &[f64]) -> f64 {
    samples.iter().sum::<f64>() / samples.len() as f64
}

/// Returns the squared standard error of the mean.
pub fn compute_variance_of_mean(samples: &[f64]) -> f64 {
    let count = samples.len() as f64;
    let mean = compute_mean(samples);
    let sum_of_squares: f64 = samples.iter().map(|sample| (sample - mean).powi(2)).sum();
    sum_of_squares / (count - 1.0) / count
}

/// Whether a fitness `difference` is at most a quarter of `tolerance`, or is at most `tolerance`
/// and not significantly above 0.
pub fn is_within_noise(difference: Option<Interval>, tolerance: f64) -> bool {
    difference.is_some_and(|Interval { mean, low, .. }| {
        mean <= tolerance / 4.0 || (low <= 0.0 && mean <= tolerance)
    })
}

/// An estimate with its confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    /// The estimate.
    pub mean: f64,
    /// The lower end.
    pub low: f64,
    /// The upper end.
    pub high: f64,
}

impl Interval {
    /// Returns the interval `mean ± radius`.
    pub fn from_radius(mean: f64, radius: f64) -> Interval {
        Interval {
            mean,
            low: mean - radius,
            high: mean + radius,
        }
    }

    /// Returns Student's interval for the mean, or `None` for fewer than two samples.
    pub fn from_samples(samples: &[f64], confidence: f64) -> Option<Interval> {
        Interval::from_variance(
            compute_mean(samples),
            compute_variance_of_mean(samples),
            samples.len() as f64 - 1.0,
            confidence,
        )
    }

    /// Returns Student's interval, or `None` unless `degrees_of_freedom` is positive.
    pub fn from_variance(
        mean: f64,
        variance: f64,
        degrees_of_freedom: f64,
        confidence: f64,
    ) -> Option<Interval> {
        let distribution = StudentsT::new(0.0, 1.0, degrees_of_freedom).ok()?;
        let radius = distribution.inverse_cdf(0.5 + confidence / 2.0) * variance.sqrt();
        Some(Interval::from_radius(mean, radius))
    }

    /// Returns the distance from the estimate to the upper end.
    pub fn compute_radius(self) -> f64 {
        self.high - self.mean
    }

    /// Converts an interval of logs to an interval of the values.
    pub fn exp(self) -> Interval {
        Interval {
            mean: self.mean.exp(),
            low: self.low.exp(),
            high: self.high.exp(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn from_samples_matches_scipy() {
        // scipy.stats.ttest_1samp([1, 2, 4, 8], 0).confidence_interval()
        let interval = Interval::from_samples(&[1.0, 2.0, 4.0, 8.0], 0.95).unwrap();
        assert!((interval.low + 1.175943).abs() < 1e-5, "{interval:?}");
        assert!((interval.high - 8.675943).abs() < 1e-5, "{interval:?}");
        assert_eq!(Interval::from_samples(&[1.0], 0.95), None);
    }
}
