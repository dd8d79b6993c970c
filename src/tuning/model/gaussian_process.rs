//! A Gaussian process over a point and a horizon, with one variance for each coordinate.
//!
//! The kernel is a sum of one term for each coordinate and one term for their interactions, which
//! needs far fewer trials than a product kernel. Near horizons are correlated, and each has its own
//! mean. The arithmetic is scalar, so the results do not depend on the instruction set.

use nalgebra::{DMatrix, DVector};

// The length scales. The first two are in strides, and the last is in log steps.
const COORDINATE_LENGTH: f64 = 1.75;
const INTERACTION_LENGTH: f64 = 4.5;
const HORIZON_LENGTH: f64 = 3.0;
// The prior estimates of the variances, and their weight in degrees of freedom.
const COORDINATE_VARIANCE: f64 = 0.06;
const INTERACTION_VARIANCE: f64 = 0.15;
const NOISE_VARIANCE: f64 = 0.04;
const PRIOR_WEIGHT: f64 = 0.8;
/// The variance of the mean of each horizon.
const OFFSET_VARIANCE: f64 = 10.0;
const MIN_VARIANCE: f64 = 1e-5;
const ITERATION_COUNT: usize = 2;

/// One trial, in units in which typical differences are about 1.
pub(super) struct Observation {
    pub point: Vec<f64>,
    /// The log of the number of steps.
    pub log_horizon: f64,
    pub value: f64,
}

/// A process that is conditioned on observations, and predicts at one horizon.
pub(super) struct GaussianProcess {
    observations: Vec<Observation>,
    /// One for each coordinate, then that of the interactions, then that of the noise.
    variances: Vec<f64>,
    /// The weight of each observation in the posterior mean.
    weights: Vec<f64>,
}

fn compute_correlation(squared_distance: f64, length: f64) -> f64 {
    libm::exp(-0.5 * squared_distance / (length * length))
}

fn list_squared_distances(a: &[f64], b: &[f64]) -> impl Iterator<Item = f64> + Clone {
    std::iter::zip(a, b).map(|(a, b)| (a - b).powi(2))
}

/// Returns the correlation of two points at one horizon, for each term but the noise.
fn list_correlations(a: &[f64], b: &[f64]) -> impl Iterator<Item = f64> {
    let squared_distances = list_squared_distances(a, b);
    let interaction = compute_correlation(squared_distances.clone().sum(), INTERACTION_LENGTH);
    squared_distances
        .map(|squared_distance| compute_correlation(squared_distance, COORDINATE_LENGTH))
        .chain([interaction])
}

fn correlate_horizons(a: f64, b: f64) -> f64 {
    compute_correlation((a - b).powi(2), HORIZON_LENGTH)
}

/// Returns the correlation matrix of each term.
fn build_terms(observations: &[Observation], dimension_count: usize) -> Vec<DMatrix<f64>> {
    let count = observations.len();
    let mut terms = vec![DMatrix::identity(count, count); dimension_count + 2];
    for (row, a) in observations.iter().enumerate() {
        for (column, b) in observations[..row].iter().enumerate() {
            let factor = correlate_horizons(a.log_horizon, b.log_horizon);
            for (term, correlation) in terms.iter_mut().zip(list_correlations(&a.point, &b.point)) {
                term[(row, column)] = factor * correlation;
                term[(column, row)] = factor * correlation;
            }
        }
    }
    terms
}

impl GaussianProcess {
    /// Estimates the variances by MacKay's fixed-point iteration. `importances` has the prior
    /// variance of each coordinate, relative to a typical one.
    pub fn fit(observations: Vec<Observation>, importances: &[f64], log_horizon: f64) -> Self {
        let count = observations.len();
        let terms = build_terms(&observations, importances.len());
        let offsets = DMatrix::from_fn(count, count, |row, column| {
            let shares_mean = observations[row].log_horizon == observations[column].log_horizon;
            OFFSET_VARIANCE * f64::from(shares_mean)
        });
        let values = DVector::from_iterator(count, observations.iter().map(|trial| trial.value));
        let factorize = |variances: &[f64]| {
            let mut covariance = offsets.clone();
            for (term, &variance) in terms.iter().zip(variances) {
                covariance.zip_apply(term, |sum, value| *sum += variance * value);
            }
            covariance
                .cholesky()
                .expect("the noise makes the covariance positive definite")
        };

        let priors: Vec<f64> = (importances.iter())
            .map(|importance| importance * COORDINATE_VARIANCE)
            .chain([INTERACTION_VARIANCE, NOISE_VARIANCE])
            .collect();
        let mut variances = priors.clone();
        for _ in 0..ITERATION_COUNT {
            let inverse = factorize(&variances).inverse();
            let weights = &inverse * &values;
            for ((variance, term), prior) in variances.iter_mut().zip(&terms).zip(&priors) {
                let squared_size = variance.powi(2) * weights.dot(&(term * &weights));
                let degrees_of_freedom = *variance * inverse.dot(term);
                let estimate =
                    (squared_size + PRIOR_WEIGHT * prior) / (degrees_of_freedom + PRIOR_WEIGHT);
                *variance = estimate.max(MIN_VARIANCE);
            }
        }
        let weights = std::iter::zip(&factorize(&variances).solve(&values), &observations)
            .map(|(weight, trial)| weight * correlate_horizons(log_horizon, trial.log_horizon))
            .collect();
        GaussianProcess {
            observations,
            variances,
            weights,
        }
    }

    /// Returns the standard deviation of the noise of one observation.
    pub fn get_noise(&self) -> f64 {
        self.variances[self.variances.len() - 1].sqrt()
    }

    /// Returns the posterior mean, up to a constant.
    pub fn predict(&self, point: &[f64]) -> f64 {
        let compute_term = |(trial, weight): (&Observation, &f64)| {
            let correlations = list_correlations(point, &trial.point).zip(&self.variances);
            weight
                * correlations
                    .map(|(correlation, variance)| correlation * variance)
                    .sum::<f64>()
        };
        self.observations
            .iter()
            .zip(&self.weights)
            .map(compute_term)
            .sum()
    }

    /// Returns the posterior mean, up to a constant, as a function of the coordinate `index` of
    /// `point`. It is cheaper than [`GaussianProcess::predict`].
    pub fn predict_line(&self, point: &[f64], index: usize) -> impl Fn(f64) -> f64 + use<'_> {
        let compute_interaction_weight = |trial: &Observation| {
            let others = list_squared_distances(point, &trial.point).enumerate();
            let squared_distance = others
                .filter(|(other, _)| *other != index)
                .map(|(_, square)| square)
                .sum();
            self.variances[point.len()] * compute_correlation(squared_distance, INTERACTION_LENGTH)
        };
        let interaction_weights: Vec<f64> = self
            .observations
            .iter()
            .map(compute_interaction_weight)
            .collect();
        move |coordinate| {
            let compute_term = |(row, trial): (usize, &Observation)| {
                let square = (coordinate - trial.point[index]).powi(2);
                let own = self.variances[index] * compute_correlation(square, COORDINATE_LENGTH);
                let interaction =
                    interaction_weights[row] * compute_correlation(square, INTERACTION_LENGTH);
                self.weights[row] * (own + interaction)
            };
            self.observations.iter().enumerate().map(compute_term).sum()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prediction_recovers_a_smooth_function_from_another_horizon_and_lines_agree_with_it() {
        let compute_value = |point: &[f64]| (point[0] - 0.5).powi(2) + 0.3 * point[1];
        let observations = (0..60).map(|index| {
            let point = vec![f64::from(index % 7) / 2.0 - 1.0, f64::from(index % 5) / 2.0];
            let log_horizon = f64::from(index % 2);
            Observation {
                value: compute_value(&point) - log_horizon,
                point,
                log_horizon,
            }
        });
        let process = GaussianProcess::fit(observations.collect(), &[1.0, 1.0], 1.0);
        let [first, second] = [[0.3, 1.2], [1.4, 1.2]];
        let change = process.predict(&second) - process.predict(&first);
        assert!(
            (change - (compute_value(&second) - compute_value(&first))).abs() < 0.02,
            "{change}"
        );
        let line = process.predict_line(&first, 0);
        assert!((line(second[0]) - line(first[0]) - change).abs() < 1e-9);
    }
}
