//! Submits jobs to an executor, unless a cache has their results.
//!
//! Stages are deterministic, so a stage resumes by running again from its start: the jobs that it
//! had finished come from the run's cache.

use super::executor::{EvaluatorFailure, Executor, Timing};
use super::job::{Job, JobKey};
use super::job_table::JobTable;
use super::result_cache::ResultCache;
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::statistics::{Evaluation, Sample};
use dsl::analysis::estimate_cost;
use dsl::{Graph, Program};
use proxy_tasks::spec::Backend;
use proxy_tasks::training::{Outcome, Task};
use std::sync::{Arc, mpsc};

/// Estimates the operations of training with `program` once on each task.
pub fn estimate_flops(program: &Program, tasks: &[Arc<Task>]) -> f64 {
    let cost = estimate_cost(&Graph::new(program));
    tasks.iter().map(|task| task.estimate_flops(cost)).sum()
}

/// The handle through which every stage trains.
#[derive(Clone)]
pub struct Runner {
    executor: Arc<dyn Executor>,
    job_table: JobTable,
    run_cache: Option<Arc<dyn ResultCache>>,
    /// Shared between runs, and consulted only if `is_for_baselines`.
    baseline_cache: Option<Arc<dyn ResultCache>>,
    is_for_baselines: bool,
    /// Advances as jobs finish.
    pub progress: Arc<Progress>,
}

/// The result of a job that may still be running.
pub struct JobHandle {
    /// The job's key.
    pub key: JobKey,
    receiver: mpsc::Receiver<Result<Vec<Outcome>>>,
}

impl JobHandle {
    /// Blocks until the job has finished.
    pub fn wait(self) -> Result<Vec<Outcome>> {
        self.receiver
            .recv()
            .unwrap_or_else(|_| Err(Error::Failure("the executor dropped a job".into())))
    }
}

/// An evaluation whose jobs may still be running.
pub struct EvaluationHandle {
    tasks: Vec<Arc<Task>>,
    /// Seed by seed, one for each task.
    jobs: Vec<JobHandle>,
}

impl EvaluationHandle {
    /// Blocks until all jobs have finished.
    pub fn wait(self) -> Result<Evaluation> {
        let mut samples = Vec::new();
        for (job, task) in self.jobs.into_iter().zip(self.tasks.iter().cycle()) {
            samples.push(Sample::new(task, job.wait()?[0]));
        }
        Ok(Evaluation {
            samples_by_seed: samples.chunks(self.tasks.len()).map(Vec::from).collect(),
        })
    }
}

impl Runner {
    /// Creates a runner without a run cache.
    pub fn new(
        executor: Arc<dyn Executor>,
        baseline_cache: Option<Arc<dyn ResultCache>>,
        progress: Arc<Progress>,
    ) -> Runner {
        Runner {
            executor,
            job_table: JobTable::default(),
            run_cache: None,
            baseline_cache,
            is_for_baselines: false,
            progress,
        }
    }

    /// Returns a runner that keeps every result in `cache`.
    pub fn with_run_cache(&self, cache: Arc<dyn ResultCache>) -> Runner {
        Runner {
            run_cache: Some(cache),
            ..self.clone()
        }
    }

    /// Returns a runner that also shares its results with other runs.
    pub fn with_baseline_cache(&self) -> Runner {
        Runner {
            is_for_baselines: true,
            ..self.clone()
        }
    }

    /// Returns a runner whose jobs do not advance the progress.
    pub fn without_progress(&self) -> Runner {
        Runner {
            progress: Arc::default(),
            ..self.clone()
        }
    }

    /// Returns the failures of a user's evaluator so far.
    pub fn list_failures(&self) -> Vec<EvaluatorFailure> {
        self.executor.list_failures()
    }

    /// Times a few steps of `program`, which is best done while no job is running.
    pub fn time_training(&self, task: &Task, program: &Program) -> Result<Option<Timing>> {
        self.check_cancellation()?;
        self.executor.time_training(task, program)
    }

    /// Returns [`Error::Interrupted`] if the user has cancelled the command.
    pub fn check_cancellation(&self) -> Result<()> {
        if self.executor.is_cancelled() {
            return Err(Error::Interrupted);
        }
        Ok(())
    }

    fn list_caches(&self, job: &Job) -> Vec<Arc<dyn ResultCache>> {
        let mut caches = Vec::from_iter(self.run_cache.clone());
        // An evaluator's code and PyTorch can change without notice, so their results stay in one run.
        if self.is_for_baselines && job.get_backend() == Backend::Native {
            caches.extend(self.baseline_cache.clone());
        }
        caches
    }

    /// Starts `job`. When it finishes, the progress advances by `flops`.
    pub fn submit_job(&self, job: Job, flops: f64) -> Result<JobHandle> {
        self.check_cancellation()?;
        let (sender, receiver) = mpsc::sync_channel(1);
        let key = job.compute_key();
        let caches = self.list_caches(&job);
        for (index, cache) in caches.iter().enumerate() {
            if let Some(outcomes) = cache.get_outcomes(&job, key)? {
                self.progress.add_cached(flops);
                _ = sender.send(store_outcomes(&caches[..index], key, outcomes));
                return Ok(JobHandle { key, receiver });
            }
        }
        let progress = self.progress.clone();
        let callback = move |result: Result<Vec<Outcome>>| {
            let result = result.and_then(|outcomes| store_outcomes(&caches, key, outcomes));
            // The caller may close the database as soon as it has received its last result.
            drop(caches);
            if result.is_ok() && flops > 0.0 {
                progress.add_completed(flops);
            }
            // There is no receiver if the stage has failed.
            _ = sender.send(result);
        };
        self.job_table
            .submit_job(&*self.executor, job, key, Some(Box::new(callback)));
        Ok(JobHandle { key, receiver })
    }

    /// Whether a thread is idle that could train on `tasks`. A stage whose results all come from a
    /// cache does not wait, so it gains nothing from prefetching.
    pub fn can_prefetch(&self, tasks: &[Arc<Task>]) -> bool {
        tasks[0].spec.get_backend() == Backend::Native
            && self.executor.count_idle_threads() > 0
            && self.job_table.has_requested_jobs()
    }

    /// Starts as many jobs of an evaluation that may be requested soon as there are idle threads.
    /// A result reaches the caches only when it is requested, so this affects nothing but timing.
    pub fn prefetch_evaluation(&self, program: &Program, tasks: &[Arc<Task>], seeds: &[u64]) {
        for job in list_jobs(program, tasks, seeds).take_while(|_| self.can_prefetch(tasks)) {
            let key = job.compute_key();
            let caches = self.list_caches(&job);
            if caches
                .iter()
                .all(|cache| matches!(cache.get_outcomes(&job, key), Ok(None)))
            {
                self.job_table.submit_job(&*self.executor, job, key, None);
            }
        }
    }

    /// Records in the run's cache that `job` has `outcomes`, so that it is never executed.
    pub fn store_result(&self, job: &Job, outcomes: &[Outcome]) -> Result<()> {
        self.run_cache
            .iter()
            .try_for_each(|cache| cache.put_outcomes(job.compute_key(), outcomes))
    }

    /// Starts training with `program` on every task for every seed.
    pub fn start_evaluation(
        &self,
        program: &Program,
        tasks: &[Arc<Task>],
        seeds: &[u64],
    ) -> Result<EvaluationHandle> {
        let cost = estimate_cost(&Graph::new(program));
        let mut jobs = Vec::new();
        for job in list_jobs(program, tasks, seeds) {
            let flops = job.steps[0].task.estimate_flops(cost);
            jobs.push(self.submit_job(job, flops)?);
        }
        Ok(EvaluationHandle {
            tasks: tasks.to_vec(),
            jobs,
        })
    }

    /// Trains with `program` on every task for every seed.
    pub fn evaluate_program(
        &self,
        program: &Program,
        tasks: &[Arc<Task>],
        seeds: &[u64],
    ) -> Result<Evaluation> {
        self.start_evaluation(program, tasks, seeds)?.wait()
    }

    /// Evaluates all `programs` concurrently.
    pub fn evaluate_programs<'a>(
        &self,
        programs: impl IntoIterator<Item = &'a Program>,
        tasks: &[Arc<Task>],
        seeds: &[u64],
    ) -> Result<Vec<Evaluation>> {
        let pending: Vec<EvaluationHandle> = programs
            .into_iter()
            .map(|program| self.start_evaluation(program, tasks, seeds))
            .collect::<Result<_>>()?;
        pending.into_iter().map(EvaluationHandle::wait).collect()
    }

    /// Evaluates the models at their initial weights.
    pub fn evaluate_untrained(&self, tasks: &[Arc<Task>], seeds: &[u64]) -> Result<Evaluation> {
        let zero_update = dsl::parse("def train(w, g, v, lr): return 0 * w, v");
        let mut short_tasks = Vec::new();
        for task in tasks {
            short_tasks.push(match task.spec.get_backend() {
                Backend::Native | Backend::Torch => {
                    task.create_variant(|spec| spec.step_count = 1)?
                }
                // An evaluator need not work with a horizon of one step.
                Backend::Evaluator => task.clone(),
            });
        }
        // Candidates and baselines share these jobs.
        self.with_baseline_cache().evaluate_program(
            &zero_update.expect("the program is valid"),
            &short_tasks,
            seeds,
        )
    }
}

/// Returns the jobs of an evaluation: seed by seed, one for each task.
fn list_jobs(program: &Program, tasks: &[Arc<Task>], seeds: &[u64]) -> impl Iterator<Item = Job> {
    let template = Job::from_steps(&Arc::new(program.clone()), Vec::new());
    let pairs = seeds
        .iter()
        .flat_map(move |&seed| tasks.iter().map(move |task| (task, seed)));
    pairs.map(move |(task, seed)| template.with_single_step(task, seed))
}

fn store_outcomes(
    caches: &[Arc<dyn ResultCache>],
    key: JobKey,
    outcomes: Vec<Outcome>,
) -> Result<Vec<Outcome>> {
    for cache in caches {
        cache.put_outcomes(key, &outcomes)?;
    }
    Ok(outcomes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::execution::testing::{FormulaExecutor, create_tasks};
    use crate::execution::{JobCallback, MemoryCache};
    use crate::program_text::get_builtin;
    use proxy_tasks::spec::Suite;
    use proxy_tasks::training::prepare_suite;
    use std::sync::Mutex;

    /// Holds jobs until `finish_jobs` is called.
    #[derive(Default)]
    struct ManualExecutor {
        thread_count: usize,
        callbacks: Mutex<Vec<JobCallback>>,
    }

    impl ManualExecutor {
        /// Returns the number of jobs that were running.
        fn finish_jobs(&self) -> usize {
            let callbacks = std::mem::take(&mut *self.callbacks.lock().unwrap());
            let job_count = callbacks.len();
            for callback in callbacks {
                callback(Ok(vec![Outcome::from_loss(1.0, 1)]));
            }
            job_count
        }
    }

    impl Executor for ManualExecutor {
        fn submit_job(&self, _: Job, callback: JobCallback) {
            self.callbacks.lock().unwrap().push(callback);
        }

        fn count_idle_threads(&self) -> usize {
            self.thread_count
                .saturating_sub(self.callbacks.lock().unwrap().len())
        }

        fn is_cancelled(&self) -> bool {
            false
        }
    }

    #[test]
    fn equal_jobs_that_overlap_are_executed_once() {
        let executor = Arc::new(ManualExecutor::default());
        let runner = Runner::new(executor.clone(), None, Arc::default());
        let handles = [[1, 2], [2, 3]].map(|seeds| {
            runner
                .start_evaluation(&get_builtin("sgd"), &create_tasks(1), &seeds)
                .unwrap()
        });
        assert_eq!(executor.finish_jobs(), 3);
        for handle in handles {
            assert_eq!(handle.wait().unwrap().compute_fitness(), Some(0.0));
        }
    }

    #[test]
    fn prefetch_uses_only_idle_threads_and_stores_only_requested_results() {
        let executor = Arc::new(ManualExecutor {
            thread_count: 6,
            ..ManualExecutor::default()
        });
        let cache = Arc::new(MemoryCache::default());
        let runner =
            Runner::new(executor.clone(), None, Arc::default()).with_run_cache(cache.clone());
        let program = get_builtin("sgd");
        let tasks = prepare_suite(&Suite::get_builtin("tiny"), &Default::default()).unwrap();
        runner.prefetch_evaluation(&program, &tasks, &[0]);
        assert_eq!(executor.finish_jobs(), 0, "no requested job was running");

        runner
            .start_evaluation(&program, &tasks[..1], &[9])
            .unwrap();
        runner.prefetch_evaluation(&program, &create_tasks(1), &[0]);
        assert_eq!(executor.count_idle_threads(), 5, "an evaluator got a job");
        runner.prefetch_evaluation(&program, &tasks, &[0, 1, 2, 3]);
        assert_eq!(executor.finish_jobs(), 6);
        assert_eq!(cache.lock_entries().len(), 1);
        let handle = runner.start_evaluation(&program, &tasks, &[1, 2]).unwrap();
        assert_eq!(executor.finish_jobs(), 1);
        assert_eq!(handle.wait().unwrap().compute_fitness(), Some(0.0));
        assert_eq!(cache.lock_entries().len(), 5);
    }

    #[test]
    fn evaluation_is_ordered_by_seed_and_task() {
        let executor = FormulaExecutor::new(|_, task, seed| {
            Some(seed as f64 + task.name.parse::<f64>().unwrap())
        });
        let evaluation = executor
            .create_runner()
            .evaluate_program(&get_builtin("sgd"), &create_tasks(2), &[10, 20])
            .unwrap();
        let losses: Vec<_> = evaluation
            .iter_samples()
            .map(|sample| sample.outcome.loss)
            .collect();
        assert_eq!(losses, [10.0, 11.0, 20.0, 21.0].map(Some));
        assert_eq!(evaluation.samples_by_seed.len(), 2);
    }

    #[test]
    fn run_cache_prevents_repeated_jobs() {
        let executor = FormulaExecutor::new(|_, _, _| Some(1.0));
        let runner = executor
            .create_runner()
            .with_run_cache(Arc::new(MemoryCache::default()));
        for seeds in [[1, 2], [2, 3]] {
            runner
                .evaluate_program(&get_builtin("sgd"), &create_tasks(1), &seeds)
                .unwrap();
        }
        assert_eq!(executor.count_jobs(), 3);
    }

    #[test]
    fn baseline_cache_holds_only_native_baselines_and_fills_the_run_cache() {
        let executor = FormulaExecutor::new(|_, _, _| Some(1.0));
        let baseline_cache = Arc::new(MemoryCache::default());
        let runner = Runner::new(
            executor.clone(),
            Some(baseline_cache.clone()),
            Arc::default(),
        );
        let native_tasks = prepare_suite(&Suite::get_builtin("tiny"), &Default::default()).unwrap();
        let evaluate = |runner: &Runner, tasks: &[Arc<Task>]| {
            runner
                .evaluate_program(&get_builtin("sgd"), tasks, &[0])
                .unwrap();
        };
        evaluate(&runner, &native_tasks);
        evaluate(&runner.with_baseline_cache(), &create_tasks(1));
        assert_eq!(baseline_cache.lock_entries().len(), 0);

        evaluate(&runner.with_baseline_cache(), &native_tasks);
        let job_count = executor.count_jobs();
        let run_cache = Arc::new(MemoryCache::default());
        evaluate(
            &runner
                .with_run_cache(run_cache.clone())
                .with_baseline_cache(),
            &native_tasks,
        );
        assert_eq!(executor.count_jobs(), job_count);
        assert_eq!(run_cache.lock_entries().len(), 2);
    }

    #[test]
    fn cancellation_and_dropped_jobs_are_errors() {
        struct DroppingExecutor(bool);
        impl Executor for DroppingExecutor {
            fn submit_job(&self, _: Job, _: JobCallback) {}
            fn is_cancelled(&self) -> bool {
                self.0
            }
        }
        let evaluate = |is_cancelled| {
            Runner::new(
                Arc::new(DroppingExecutor(is_cancelled)),
                None,
                Arc::default(),
            )
            .evaluate_program(&get_builtin("sgd"), &create_tasks(1), &[0])
        };
        assert!(matches!(evaluate(true), Err(Error::Interrupted)));
        assert!(matches!(evaluate(false), Err(Error::Failure(_))));
    }
}
