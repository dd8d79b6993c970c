//! A program's final loss as a function of the horizon, fitted to complete schedules of several
//! lengths by local quadratic regression. Its argument is the natural log of the steps.

use crate::statistics::Estimate;
use nalgebra::{DMatrix, DVector};
use std::f64::consts::LN_2;

/// The standard deviation of the regression's Gaussian weights.
const BANDWIDTH: f64 = 1.2 * LN_2;
/// The distance between the logs of step counts at which a crossing is looked for.
const SEARCH_STRIDE: f64 = LN_2 / 16.0;
/// A curve is flat where doubling the steps lowers the log loss by less than this.
pub(super) const MIN_GAIN_OF_DOUBLING: f64 = 0.01;

/// The loss at one horizon.
#[derive(Clone, Copy, Debug)]
pub(super) struct CurvePoint {
    pub log_steps: f64,
    pub log_loss: Estimate,
}

/// The log loss relative to that at the task's own horizon, where the curve is exactly 0.
#[derive(Clone, Debug)]
pub(super) struct LossCurve {
    /// At least two, in ascending order.
    points: Vec<CurvePoint>,
    pub task_log_steps: f64,
    /// Whether the loss at the task's horizon is below that of the untrained model.
    pub has_learned: bool,
}

impl LossCurve {
    /// Returns `None` for fewer than two points.
    pub fn new(
        points: Vec<CurvePoint>,
        task_log_steps: f64,
        has_learned: bool,
    ) -> Option<LossCurve> {
        (points.len() > 1).then_some(LossCurve {
            points,
            task_log_steps,
            has_learned,
        })
    }

    pub fn get_min_log_steps(&self) -> f64 {
        self.points[0].log_steps
    }

    fn get_max_log_steps(&self) -> f64 {
        self.points[self.points.len() - 1].log_steps
    }

    /// Returns the weight of each point in the fitted value at `log_steps`.
    fn compute_weights(&self, log_steps: f64) -> DVector<f64> {
        let coefficient_count = self.points.len().min(3);
        let get_offset = |row: usize| self.points[row].log_steps - log_steps;
        let design = DMatrix::from_fn(self.points.len(), coefficient_count, |row, power| {
            get_offset(row).powi(power as i32)
        });
        let weighted = design.map_with_location(|row, _, value| {
            value * libm::exp(-0.5 * (get_offset(row) / BANDWIDTH).powi(2))
        });
        let inverse = design
            .tr_mul(&weighted)
            .try_inverse()
            .expect("the horizons differ");
        weighted * inverse.column(0)
    }

    /// Returns the log loss at `log_steps` minus that at `reference`.
    fn compute_change(&self, log_steps: f64, reference: f64) -> Estimate {
        let weights = self.compute_weights(log_steps) - self.compute_weights(reference);
        std::iter::zip(&self.points, &weights)
            .map(|(point, &weight)| point.log_loss * weight)
            .sum()
    }

    pub fn evaluate(&self, log_steps: f64) -> Estimate {
        self.compute_change(log_steps, self.task_log_steps)
    }

    /// Returns the decrease of the log loss for a unit of log steps, over the doubling that is
    /// nearest to `log_steps`.
    pub fn compute_slope(&self, log_steps: f64) -> Estimate {
        let end = (log_steps + LN_2 / 2.0)
            .max(self.get_min_log_steps() + LN_2)
            .min(self.get_max_log_steps());
        let start = (end - LN_2).max(self.get_min_log_steps());
        self.compute_change(start, end) * (1.0 / (end - start))
    }

    /// Whether more steps gain little at `log_steps`, or nothing that exceeds the noise.
    pub fn is_flat(&self, log_steps: f64) -> bool {
        let slope = self.compute_slope(log_steps);
        slope.mean < (MIN_GAIN_OF_DOUBLING / LN_2).max(2.0 * slope.variance.sqrt())
    }

    /// Returns the fewest log steps at which the curve is at most `target`.
    pub fn find_crossing(&self, target: f64) -> Option<f64> {
        let compute_excess = |log_steps| self.evaluate(log_steps).mean - target;
        let first_index =
            ((self.get_min_log_steps() - self.task_log_steps) / SEARCH_STRIDE).floor() as i32;
        let last_index =
            ((self.get_max_log_steps() - self.task_log_steps) / SEARCH_STRIDE).ceil() as i32;
        let get_log_steps = |index: i32| {
            (self.task_log_steps + f64::from(index) * SEARCH_STRIDE)
                .clamp(self.get_min_log_steps(), self.get_max_log_steps())
        };
        let index = (first_index..=last_index)
            .find(|&index| compute_excess(get_log_steps(index)) <= 0.0)?;
        let [before, after] = [get_log_steps(index - 1), get_log_steps(index)];
        if before == after {
            return Some(after);
        }
        let fraction = compute_excess(after) / (compute_excess(after) - compute_excess(before));
        Some(after - fraction * (after - before))
    }
}
