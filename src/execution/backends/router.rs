//! Sends each job to the executor for its back end.

use super::evaluator_queue::EvaluatorQueue;
use super::torch::TorchExecutor;
use crate::error::Result;
use crate::execution::executor::{EvaluatorFailure, Executor, JobCallback, Timing};
use crate::execution::job::Job;
use dsl::Program;
use proxy_tasks::spec::Backend;
use proxy_tasks::training::Task;
use std::sync::Arc;

/// One executor for each [`Backend`].
pub struct BackendRouter {
    /// A thread pool, or the queue of a cluster.
    pub native: Arc<dyn Executor>,
    /// Python processes, or the queue of a cluster.
    pub torch: TorchExecutor,
    /// The queue of the user's evaluators.
    pub evaluators: Arc<EvaluatorQueue>,
}

impl Executor for BackendRouter {
    fn submit_job(&self, job: Job, callback: JobCallback) {
        match job.get_backend() {
            Backend::Native => self.native.submit_job(job, callback),
            Backend::Torch => self.torch.submit_job(job, callback),
            Backend::Evaluator => self.evaluators.submit_job(job, callback),
        }
    }

    fn is_cancelled(&self) -> bool {
        self.native.is_cancelled()
    }

    fn count_idle_threads(&self) -> usize {
        self.native.count_idle_threads()
    }

    fn time_training(&self, task: &Task, program: &Program) -> Result<Option<Timing>> {
        match task.spec.get_backend() {
            Backend::Torch => self.torch.time_training(task, program),
            Backend::Native | Backend::Evaluator => self.native.time_training(task, program),
        }
    }

    fn list_failures(&self) -> Vec<EvaluatorFailure> {
        self.evaluators.list_failures()
    }
}
