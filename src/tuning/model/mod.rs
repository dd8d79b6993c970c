//! Minimizes a noisy function of a few coordinates with a model of all trials. It knows nothing
//! about programs.
//!
//! The search keeps a center, which moves toward the model's minimum. Trials are mirrored pairs
//! around it, which change every coordinate at once. Each coordinate changes so far that the
//! model's value rises by about the noise, because nearer trials would measure only noise.

mod gaussian_process;

use gaussian_process::{GaussianProcess, Observation};
use rand::RngExt;
use rand_xoshiro::Xoshiro256PlusPlus;

// Distances are in strides. Values are relative to the median excess over the best trial.
/// One move of the center changes a coordinate by at most about this much.
const MAX_MOVE: f64 = 0.7;
/// The penalty on the square of a move.
const MOVE_PENALTY: f64 = 0.1;
/// The penalty on the squared distance from the start, which keeps noise from moving a coordinate
/// that has no effect. It falls as the inverse of the number of trials.
const MAX_DRIFT_PENALTY: f64 = 0.02;
/// The distances from the center among which a trial's is chosen.
const RADII: [f64; 6] = [0.2, 0.28, 0.38, 0.52, 0.7, 0.95];
/// A trial's distance is the first at which the model rises by this fraction of the noise.
const MIN_RISE: f64 = 0.7;
/// Values above this are compressed logarithmically.
const WARP_SCALE: f64 = 2.0;
/// The value of a divergence, and the limit on any other.
const MAX_EXCESS: f64 = 10.0;
/// The median excess counts as at least this, in log loss.
const MIN_VALUE_SCALE: f64 = 1e-4;
/// The weight of a trial's own value, beside the model's, in the choice of the result. It decides
/// while the model has too few trials to tell a sharp minimum from noise.
const OBSERVED_VALUE_WEIGHT: f64 = 0.3;
/// The model's cost is cubic in its trials, so it has only this many of the latest.
const MAX_OBSERVATION_COUNT: usize = 256;

/// The range and the scale of one coordinate.
#[derive(Clone, Copy, Debug)]
pub(super) struct Dimension {
    pub min: f64,
    pub max: f64,
    /// A change that typically has a clear effect.
    pub stride: f64,
    /// The prior variance of that effect, relative to a typical coordinate.
    pub importance: f64,
}

#[derive(Clone, Debug)]
struct Trial {
    /// In strides.
    point: Vec<f64>,
    log_horizon: f64,
    /// `None` for a divergence.
    value: Option<f64>,
}

/// The state of a search. Its methods take and return points in their own units.
#[derive(Clone, Debug)]
pub(super) struct ModelSearch {
    dimensions: Vec<Dimension>,
    trials: Vec<Trial>,
    start: Vec<f64>,
    center: Vec<f64>,
    log_horizon: f64,
    rng: Xoshiro256PlusPlus,
}

impl ModelSearch {
    pub fn new(dimensions: Vec<Dimension>, start: &[f64], rng: Xoshiro256PlusPlus) -> ModelSearch {
        let mut search = ModelSearch {
            dimensions,
            trials: Vec::new(),
            start: Vec::new(),
            center: Vec::new(),
            log_horizon: 0.0,
            rng,
        };
        search.restart_at(start);
        search
    }

    /// Sets the horizon of the trials that follow.
    pub fn set_horizon(&mut self, step_count: f64) {
        self.log_horizon = libm::log(step_count);
    }

    /// Returns the center with the coordinate `index` moved by `stride_count`.
    pub fn shift_center(&self, index: usize, stride_count: f64) -> Vec<f64> {
        let mut point = self.center.clone();
        point[index] = self.clamp_coordinate(index, point[index] + stride_count);
        self.convert_from_strides(&point)
    }

    /// Makes `point` the start and the center.
    pub fn restart_at(&mut self, point: &[f64]) {
        let scaled = self.convert_to_strides(point).into_iter().enumerate();
        self.start = scaled
            .map(|(index, coordinate)| self.clamp_coordinate(index, coordinate))
            .collect();
        self.center = self.start.clone();
    }

    pub fn add_trial(&mut self, point: &[f64], value: Option<f64>) {
        self.trials.push(Trial {
            point: self.convert_to_strides(point),
            log_horizon: self.log_horizon,
            value,
        });
    }

    /// Moves the center toward the model's minimum, and returns it.
    pub fn recommend_point(&mut self) -> Vec<f64> {
        self.move_center(&self.fit_model());
        self.convert_from_strides(&self.center)
    }

    /// Moves the center, and returns `count` points around it.
    pub fn propose_points(&mut self, count: usize) -> Vec<Vec<f64>> {
        let model = self.fit_model();
        self.move_center(&model);
        let find_offsets = |(index, &center): (usize, &f64)| {
            let line = model.predict_line(&self.center, index);
            let threshold = line(center) + MIN_RISE * model.get_noise();
            [-1.0, 1.0].map(|sign| {
                let radius = RADII
                    .into_iter()
                    .find(|radius| line(center + sign * radius) > threshold);
                sign * radius.unwrap_or(RADII[RADII.len() - 1])
            })
        };
        let offsets: Vec<[f64; 2]> = self.center.iter().enumerate().map(find_offsets).collect();
        let mut points = Vec::new();
        while points.len() < count {
            let mut pair = [self.center.clone(), self.center.clone()];
            for (index, mut offsets) in offsets.iter().copied().enumerate() {
                offsets.rotate_left(self.rng.random_range(0..2));
                let fraction = self.rng.random_range(0.5..1.0);
                for (point, offset) in pair.iter_mut().zip(offsets) {
                    point[index] = self.clamp_coordinate(index, point[index] + fraction * offset);
                }
            }
            points.extend(pair.map(|point| self.convert_from_strides(&point)));
        }
        points.truncate(count);
        points
    }

    /// Returns the index, among the trials of the current horizon, of the one that the model ranks
    /// first. The lowest value would mostly be the one with the most favorable noise.
    pub fn find_best_trial(&self) -> Option<usize> {
        let model = self.fit_model();

        std::iter::zip(&self.trials, self.warp_values())
            .filter(|(trial, _)| trial.log_horizon == self.log_horizon)
            .enumerate()
            .filter(|(_, (trial, _))| trial.value.is_some())
            .map(|(index, (trial, value))| {
                (
                    index,
                    model.predict(&trial.point) + OBSERVED_VALUE_WEIGHT * value,
                )
            })
            .min_by(|(_, a), (_, b)| a.total_cmp(b))
            .map(|(index, _)| index)
    }

    fn convert_to_strides(&self, point: &[f64]) -> Vec<f64> {
        std::iter::zip(point, &self.dimensions)
            .map(|(value, dimension)| value / dimension.stride)
            .collect()
    }

    /// A coordinate at its lower bound gets exactly that value.
    fn convert_from_strides(&self, point: &[f64]) -> Vec<f64> {
        let convert = |(&value, dimension): (&f64, &Dimension)| {
            if value <= dimension.min / dimension.stride {
                dimension.min
            } else {
                value * dimension.stride
            }
        };
        std::iter::zip(point, &self.dimensions)
            .map(convert)
            .collect()
    }

    fn clamp_coordinate(&self, index: usize, coordinate: f64) -> f64 {
        let Dimension {
            min, max, stride, ..
        } = self.dimensions[index];
        coordinate.clamp(min / stride, max / stride)
    }

    /// Returns each trial's excess over the best of its horizon, scaled and compressed.
    fn warp_values(&self) -> Vec<f64> {
        let mut excesses = Vec::new();
        for trials in self.trials.chunk_by(|a, b| a.log_horizon == b.log_horizon) {
            let best = trials
                .iter()
                .filter_map(|trial| trial.value)
                .fold(f64::INFINITY, f64::min);
            excesses.extend(
                trials
                    .iter()
                    .map(|trial| trial.value.map(|value| value - best)),
            );
        }
        let latest = &excesses[excesses.len().saturating_sub(MAX_OBSERVATION_COUNT)..];
        let mut sorted: Vec<f64> = latest.iter().flatten().copied().collect();
        sorted.sort_by(f64::total_cmp);
        let scale = sorted
            .get(sorted.len() / 2)
            .map_or(1.0, |median| median.max(MIN_VALUE_SCALE));
        let warp = |excess: Option<f64>| {
            let scaled = excess.map_or(MAX_EXCESS, |excess| (excess / scale).min(MAX_EXCESS));
            WARP_SCALE * libm::log1p(scaled / WARP_SCALE)
        };
        excesses.into_iter().map(warp).collect()
    }

    fn fit_model(&self) -> GaussianProcess {
        let observations = std::iter::zip(&self.trials, self.warp_values())
            .skip(self.trials.len().saturating_sub(MAX_OBSERVATION_COUNT))
            .map(|(trial, value)| Observation {
                point: trial.point.clone(),
                log_horizon: trial.log_horizon,
                value,
            });
        let importances: Vec<f64> = self
            .dimensions
            .iter()
            .map(|dimension| dimension.importance)
            .collect();
        GaussianProcess::fit(observations.collect(), &importances, self.log_horizon)
    }

    /// Minimizes along each coordinate on a coarse grid, and then on a fine one.
    fn move_center(&mut self, model: &GaussianProcess) {
        const GRID_RADIUS: i32 = 4;
        let previous = self.center.clone();
        let drift_penalty = MAX_DRIFT_PENALTY.min(1.0 / self.trials.len() as f64);
        for width in [MAX_MOVE, MAX_MOVE / f64::from(GRID_RADIUS)] {
            for (index, previous) in previous.iter().enumerate() {
                let line = model.predict_line(&self.center, index);
                let compute_cost = |coordinate: f64| {
                    line(coordinate)
                        + MOVE_PENALTY * (coordinate - previous).powi(2)
                        + drift_penalty * (coordinate - self.start[index]).powi(2)
                };
                let grid = (-GRID_RADIUS..=GRID_RADIUS).map(|position| {
                    let offset = width * f64::from(position) / f64::from(GRID_RADIUS);
                    self.clamp_coordinate(index, self.center[index] + offset)
                });
                let best = grid
                    .map(|coordinate| (coordinate, compute_cost(coordinate)))
                    .min_by(|(_, a), (_, b)| a.total_cmp(b));
                self.center[index] = best.expect("the grid has points").0;
            }
        }
    }
}
