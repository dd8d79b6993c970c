//! The unit of work, and the key that identifies its result.

use dsl::transform::{has_internal_step_size, scale_step_size};
use dsl::{Graph, Program};
use proxy_tasks::spec::Backend;
use proxy_tasks::training::{ENGINE_VERSION, Outcome, Task, train_task};
use std::sync::Arc;

/// Trains with one program on one task after another, until a step diverges or exceeds its cutoff.
/// Its result depends on nothing but the job and the back end.
#[derive(Clone, Debug)]
pub struct Job {
    /// The optimizer.
    pub program: Arc<Program>,
    graph: Arc<Graph>,
    /// The training runs, in order. There is at least one, and all have the same back end.
    pub steps: Vec<JobStep>,
}

/// One training run of a job.
#[derive(Clone, Debug)]
pub struct JobStep {
    /// The task to train on.
    pub task: Arc<Task>,
    /// The seed of the initial weights and the batches.
    pub seed: u64,
    /// The job ends if the sum of its log losses, up to and including this one, exceeds this.
    pub cutoff: Option<f64>,
}

/// A digest of everything that a job's result depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct JobKey(pub [u8; 16]);

/// Identifies an implementation of training. Results are comparable only if this is equal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BackendId {
    /// For the native back end, the instruction set.
    pub name: &'static str,
    /// It changes with any change to a training result.
    pub version: u32,
}

impl BackendId {
    /// Returns the identity that `backend` has in this process.
    pub fn new(backend: Backend) -> BackendId {
        match backend {
            Backend::Native => BackendId {
                name: kernels::instruction_set(),
                version: ENGINE_VERSION,
            },
            // The device is left out, so that a run keeps its losses when it resumes on another.
            Backend::Torch => BackendId {
                name: "torch",
                version: 1,
            },
            // An evaluator's losses depend on neither the engine nor this CPU.
            Backend::Evaluator => BackendId {
                name: "evaluator",
                version: 0,
            },
        }
    }
}

impl Job {
    /// Creates a job of one training run.
    pub fn new(program: &Arc<Program>, task: &Arc<Task>, seed: u64) -> Job {
        Job::from_steps(program, Vec::new()).with_single_step(task, seed)
    }

    /// Creates a job of several training runs.
    pub fn from_steps(program: &Arc<Program>, steps: Vec<JobStep>) -> Job {
        Job {
            program: program.clone(),
            graph: Arc::new(Graph::new(program)),
            steps,
        }
    }

    /// Returns a job of one training run with the same program, whose graph it shares.
    pub(super) fn with_single_step(&self, task: &Arc<Task>, seed: u64) -> Job {
        let step = JobStep {
            task: task.clone(),
            seed,
            cutoff: None,
        };
        Job {
            program: self.program.clone(),
            graph: self.graph.clone(),
            steps: vec![step],
        }
    }

    /// Returns the graph of the program, without any task's `step_scale`.
    pub fn get_graph(&self) -> &Graph {
        &self.graph
    }

    /// Returns the back end that runs this job.
    pub fn get_backend(&self) -> Backend {
        self.steps[0].task.spec.get_backend()
    }

    /// Returns the key of this job's result in this process.
    pub fn compute_key(&self) -> JobKey {
        self.compute_key_for(BackendId::new(self.get_backend()))
    }

    /// Returns the key of this job's result on `backend_id`. Stored jobs depend on this layout.
    pub fn compute_key_for(&self, backend_id: BackendId) -> JobKey {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&self.graph.hash().0);
        hasher.update(&backend_id.version.to_le_bytes());
        // The hash does not say which constant a task's `step_scale` multiplies.
        if has_internal_step_size(&self.program) {
            for step_index in 0..self.steps.len() {
                hasher.update(&self.get_scaled_graph(step_index).hash().0);
            }
        }
        for step in &self.steps {
            hasher.update(step.task.get_fingerprint());
            hasher.update(&step.seed.to_le_bytes());
            hasher.update(&step.cutoff.unwrap_or(f64::INFINITY).to_le_bytes());
        }
        hasher.update(backend_id.name.as_bytes());
        let mut key = JobKey([0; 16]);
        hasher.finalize_xof().fill(&mut key.0);
        key
    }

    /// Whether the job ends after the steps that gave `outcomes`.
    pub fn is_finished(&self, outcomes: &[Outcome]) -> bool {
        let Some(last_index) = outcomes.len().checked_sub(1) else {
            return false;
        };
        let log_loss_sum: Option<f64> = std::iter::zip(&self.steps, outcomes)
            .map(|(step, outcome)| Some(step.task.compute_weighted_log_loss(outcome.loss?)))
            .sum();
        let cutoff = self.steps[last_index].cutoff.unwrap_or(f64::INFINITY);
        outcomes.len() == self.steps.len() || log_loss_sum.is_none_or(|sum| sum > cutoff)
    }

    /// Returns the program of the step with `step_index`, with its task's `step_scale` applied.
    pub fn get_scaled_program(&self, step_index: usize) -> Program {
        scale_step_size(&self.program, self.steps[step_index].task.spec.step_scale)
    }

    fn get_scaled_graph(&self, step_index: usize) -> Arc<Graph> {
        if self.steps[step_index].task.spec.step_scale == 1.0 {
            return self.graph.clone();
        }
        Arc::new(Graph::new(&self.get_scaled_program(step_index)))
    }

    /// Runs a native job on this thread. Returns one outcome for each step that ran, or `None` if
    /// `should_stop` returned true.
    pub fn run_natively(&self, should_stop: &dyn Fn() -> bool) -> Option<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        while !self.is_finished(&outcomes) {
            let step = &self.steps[outcomes.len()];
            let graph = self.get_scaled_graph(outcomes.len());
            outcomes.push(train_task(&step.task, &graph, step.seed, should_stop)?);
        }
        Some(outcomes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::execution::testing::create_tasks;
    use crate::program_text::get_builtin;

    fn create_job(cutoffs: [Option<f64>; 2]) -> Job {
        let create_step = |(task, cutoff)| JobStep {
            task,
            seed: 0,
            cutoff,
        };
        let steps = create_tasks(2).into_iter().zip(cutoffs).map(create_step);
        Job::from_steps(&Arc::new(get_builtin("sgd")), steps.collect())
    }

    #[test]
    fn job_ends_at_divergence_cutoff_or_last_step() {
        let job = create_job([Some(0.0), None]);
        let [low, high] = [0.5, 2.0].map(|loss| Outcome::from_loss(loss, 1));
        assert!(!job.is_finished(&[]));
        assert!(!job.is_finished(&[low]));
        assert!(job.is_finished(&[high]));
        assert!(job.is_finished(&[Outcome::from_divergence(1)]));
        assert!(job.is_finished(&[low, low]));
    }

    #[test]
    fn key_depends_on_program_seed_cutoff_and_backend() {
        let job = create_job([None, None]);
        let mut other_seed = job.clone();
        other_seed.steps[1].seed = 1;
        let other_program = Job::from_steps(&Arc::new(get_builtin("lion")), job.steps.clone());
        let keys = std::collections::HashSet::from([
            job.compute_key(),
            job.compute_key_for(BackendId::new(Backend::Native)),
            other_seed.compute_key(),
            other_program.compute_key(),
            create_job([Some(1.0), None]).compute_key(),
        ]);
        assert_eq!(keys.len(), 5);
    }
}
