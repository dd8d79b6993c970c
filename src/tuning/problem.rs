//! The input and the output of a tuner.

use super::hyperparameters::Hyperparameters;
use super::model::ModelSearch;
use super::scope::{TaskCapabilities, TuningScope};
use super::space::TuningSpace;
use crate::statistics::Rank;
use proxy_tasks::spec::Schedule;
use serde::{Deserialize, Serialize};

/// Where a tuning starts.
#[derive(Clone, Debug)]
pub enum TuningStart {
    /// From a program, with no knowledge of the tasks.
    Point(Hyperparameters),
    /// From the trials of the same tasks at other horizons, within the scope that those had.
    Continuation(Box<TuningState>),
}

impl<T: Into<Hyperparameters>> From<T> for TuningStart {
    fn from(point: T) -> TuningStart {
        TuningStart::Point(point.into())
    }
}

/// What a tuner has learned.
#[derive(Clone, Debug)]
pub struct TuningState {
    pub(super) space: TuningSpace,
    pub(super) search: ModelSearch,
}

/// What to tune, and the facts about the tasks that set the first trials.
#[derive(Clone, Debug)]
pub struct TuningProblem {
    /// Where to start.
    pub start: TuningStart,
    /// What may change.
    pub scope: TuningScope,
    /// The maximum number of different points to try.
    pub trial_count: usize,
    /// The fitness of the untrained models, which tells whether a step size learns at all. With
    /// `None`, the step size of `start` is known to be near its optimum, and is not scanned.
    pub untrained_fitness: Option<f64>,
    /// The mean horizon of the tasks.
    pub mean_step_count: f64,
    /// What the tasks allow.
    pub capabilities: TaskCapabilities,
    /// Determines the points that the model's search tries.
    pub seed: u64,
}

/// The best point that a tuner found.
#[derive(Clone, Debug)]
pub struct TuningResult {
    /// The best point.
    pub best: Hyperparameters,
    /// Its rank on the tuning seeds, which is optimistic.
    pub rank: Rank,
    /// All trials, in order.
    pub trials: Vec<TuningTrial>,
    pub(super) state: TuningState,
}

impl TuningResult {
    /// Returns the start of a tuning that continues this one at another horizon.
    pub fn create_continuation(&self) -> TuningStart {
        TuningStart::Continuation(Box::new(self.state.clone()))
    }
}

/// One point that a tuner tried.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TuningTrial {
    /// The named constants, such as `step_size=0.01 rate=0.1`.
    pub constants: String,
    /// In a stored result of format 1, a schedule that replaced the task's.
    pub schedule: Option<Schedule>,
    /// `None` if any training run diverged.
    pub fitness: Option<f64>,
}
