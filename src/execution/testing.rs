//! An executor for unit tests, which computes losses from a formula instead of training.

use super::executor::{Executor, JobCallback};
use super::job::Job;
use super::runner::Runner;
use dsl::Program;
use proxy_tasks::spec::TaskSpec;
use proxy_tasks::training::{Outcome, Task};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

type LossFunction = dyn Fn(&Program, &TaskSpec, u64) -> Option<f64> + Send + Sync;

pub struct FormulaExecutor {
    compute_loss: Box<LossFunction>,
    job_count: AtomicUsize,
}

impl FormulaExecutor {
    /// `compute_loss` takes the program, the task and the seed. `None` is a divergence.
    pub fn new(
        compute_loss: impl Fn(&Program, &TaskSpec, u64) -> Option<f64> + Send + Sync + 'static,
    ) -> Arc<FormulaExecutor> {
        Arc::new(FormulaExecutor {
            compute_loss: Box::new(compute_loss),
            job_count: AtomicUsize::new(0),
        })
    }

    pub fn create_runner(self: &Arc<Self>) -> Runner {
        Runner::new(self.clone(), None, Arc::default())
    }

    pub fn count_jobs(&self) -> usize {
        self.job_count.load(Ordering::Relaxed)
    }
}

impl Executor for FormulaExecutor {
    fn submit_job(&self, job: Job, callback: JobCallback) {
        self.job_count.fetch_add(1, Ordering::Relaxed);
        let mut outcomes = Vec::new();
        while !job.is_finished(&outcomes) {
            let step = &job.steps[outcomes.len()];
            outcomes.push(Outcome {
                loss: (self.compute_loss)(&job.program, &step.task.spec, step.seed),
                ..Outcome::from_divergence(step.task.spec.step_count)
            });
        }
        callback(Ok(outcomes));
    }

    fn is_cancelled(&self) -> bool {
        false
    }
}

/// Creates evaluator tasks of 100 steps, named `0`, `1` and so on.
pub fn create_tasks(count: usize) -> Vec<Arc<Task>> {
    let create_task = |index: usize| {
        let spec = TaskSpec::for_evaluator(&index.to_string(), Some(100));
        Arc::new(Task::with_dataset(spec, None).unwrap())
    };
    (0..count).map(create_task).collect()
}

/// Counts the live calls of the function `name`.
pub fn count_calls(program: &Program, name: &str) -> usize {
    let pruned = dsl::transform::prune(program);
    pruned
        .functions()
        .filter(|function| function.name == name)
        .count()
}
