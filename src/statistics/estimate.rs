//! Estimates whose variances are estimated too, and their linear combinations.

use super::interval::{Interval, compute_mean, compute_variance_of_mean};
use std::iter::Sum;
use std::ops::{Add, Mul};

/// An estimate with its squared standard error. A sum treats its terms as independent, and has
/// Welch and Satterthwaite's degrees of freedom.
#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    /// The estimated value.
    pub mean: f64,
    /// Its estimated variance.
    pub variance: f64,
    /// The sum, over the terms of `variance`, of the squared term over its degrees of freedom.
    variance_error: f64,
}

impl Estimate {
    /// Creates an estimate whose variance has `degrees_of_freedom`, which must be positive.
    pub fn new(mean: f64, variance: f64, degrees_of_freedom: f64) -> Estimate {
        Estimate {
            mean,
            variance,
            variance_error: variance * variance / degrees_of_freedom,
        }
    }

    /// Estimates the mean of at least two samples.
    pub fn from_samples(samples: &[f64]) -> Estimate {
        Estimate::new(
            compute_mean(samples),
            compute_variance_of_mean(samples),
            (samples.len() - 1) as f64,
        )
    }

    /// Returns an estimate of `mean` with the error of this one.
    pub fn with_mean(self, mean: f64) -> Estimate {
        Estimate { mean, ..self }
    }

    /// Returns Student's interval.
    pub fn compute_interval(self, confidence: f64) -> Interval {
        let degrees_of_freedom = self.variance * self.variance / self.variance_error;
        Interval::from_variance(self.mean, self.variance, degrees_of_freedom, confidence)
            .unwrap_or(Interval::from_radius(self.mean, 0.0))
    }

    /// Returns the mean of independent estimates.
    pub fn average(estimates: impl ExactSizeIterator<Item = Estimate>) -> Estimate {
        let count = estimates.len() as f64;
        estimates.sum::<Estimate>() * (1.0 / count)
    }
}

impl Add for Estimate {
    type Output = Estimate;

    fn add(self, other: Estimate) -> Estimate {
        Estimate {
            mean: self.mean + other.mean,
            variance: self.variance + other.variance,
            variance_error: self.variance_error + other.variance_error,
        }
    }
}

impl Mul<f64> for Estimate {
    type Output = Estimate;

    fn mul(self, factor: f64) -> Estimate {
        Estimate {
            mean: self.mean * factor,
            variance: self.variance * factor.powi(2),
            variance_error: self.variance_error * factor.powi(4),
        }
    }
}

impl Sum for Estimate {
    fn sum<I: Iterator<Item = Estimate>>(terms: I) -> Estimate {
        terms.fold(Estimate::default(), Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn difference_of_means_matches_welch_interval_of_scipy() {
        // scipy.stats.ttest_ind([1, 2, 4, 8], [0, 1, 1], equal_var=False).confidence_interval()
        let difference = Estimate::from_samples(&[1.0, 2.0, 4.0, 8.0])
            + Estimate::from_samples(&[0.0, 1.0, 1.0]) * -1.0;
        let Interval { low, high, .. } = difference.compute_interval(0.95);
        assert!(
            (low + 1.725063).abs() < 1e-5 && (high - 7.891730).abs() < 1e-5,
            "{low} {high}"
        );
    }
}
