//! The interface that every back end implements.

use super::job::Job;
use crate::error::Result;
use dsl::{Graph, Program};
use proxy_tasks::training::{Footprint, Outcome, Task, measure_footprint};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

const MAX_FAILURE_CAUSE_COUNT: usize = 20;

/// Receives a job's result, on any thread.
pub type JobCallback = Box<dyn FnOnce(Result<Vec<Outcome>>) + Send>;

/// Notifies the code that polls a queue that the queue has work.
pub type WakeCallback = Arc<dyn Fn() + Send + Sync>;

/// Runs jobs. The order in which they finish never affects a result.
pub trait Executor: Send + Sync {
    /// Starts `job`, and returns without waiting for it.
    fn submit_job(&self, job: Job, callback: JobCallback);

    /// Whether the user has cancelled the command.
    fn is_cancelled(&self) -> bool;

    /// Counts the threads of this machine that could start a native job now.
    fn count_idle_threads(&self) -> usize {
        0
    }

    /// Returns the failures of a user's evaluator so far.
    fn list_failures(&self) -> Vec<EvaluatorFailure> {
        Vec::new()
    }

    /// Times a few steps of `program`. Returns `None` if its back end cannot do that.
    fn time_training(&self, task: &Task, program: &Program) -> Result<Option<Timing>> {
        let footprint = measure_footprint(task, &Graph::new(program));
        Ok(footprint.map(|footprint| Timing {
            footprint,
            fixed_seconds: 0.0,
            device: None,
            worker_count: 1,
        }))
    }
}

/// What one training run costs.
#[derive(Clone, Debug, Deserialize)]
pub struct Timing {
    /// The time of a step, and the size of the state.
    pub footprint: Footprint,
    /// On the PyTorch back end, the time of initializing and scoring the model.
    pub fixed_seconds: f64,
    /// On the PyTorch back end, the name of the device and the version of PyTorch.
    pub device: Option<String>,
    /// On the PyTorch back end, the number of runs at a time.
    #[serde(skip)]
    pub worker_count: usize,
}

/// The calls of an evaluator that failed with the same cause. Each counts as a divergence.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EvaluatorFailure {
    /// The evaluator's name.
    pub task: String,
    /// The last line of the error message.
    pub cause: String,
    /// The number of failed calls.
    pub count: u64,
    /// The whole error message of the first call.
    pub message: String,
    /// The program of the first call.
    #[serde(rename = "program")]
    pub source: String,
}

impl EvaluatorFailure {
    /// Adds this failure to the entry with the same cause. Beyond `MAX_FAILURE_CAUSE_COUNT`
    /// entries, all further causes share one.
    pub fn merge_into(mut self, failures: &mut Vec<EvaluatorFailure>) {
        let find_index = |failure: &EvaluatorFailure| {
            failures
                .iter()
                .position(|known| known.task == failure.task && known.cause == failure.cause)
        };
        if find_index(&self).is_none() && failures.len() >= MAX_FAILURE_CAUSE_COUNT {
            self.cause = "other causes".into();
        }
        match find_index(&self) {
            Some(index) => failures[index].count += self.count,
            None => failures.push(self),
        }
    }
}
