//! The runners, tasks and evaluations that all modes of this benchmark share.

use dsl::Program;
use dsl::transform::ensure_weight_decay;
use optforge::Result;
use optforge::execution::backends::ThreadPool;
use optforge::execution::{Executor, Runner};
use optforge::stages::search::{SearchConfig, tune_adamw_and_starts};
use optforge::statistics::{Evaluation, SeedPurpose, derive_seeds};
use optforge::storage::BaselineCache;
use optforge::tuning::TuningDriver;
use proxy_tasks::data::DatasetCache;
use proxy_tasks::spec::Suite;
use proxy_tasks::training::{Task, prepare_suite};
use std::sync::Arc;

const FRESH_SEED_COUNT: usize = 16;
const RETUNING_TRIAL_COUNT: usize = 9;
const RETUNED_SEED_COUNT: usize = 4;

/// Creates a pool with one thread for each core.
pub fn create_thread_pool() -> Result<ThreadPool> {
    let thread_count = std::thread::available_parallelism().map_or(1, usize::from);
    ThreadPool::new(thread_count, Arc::default())
}

/// Creates a runner that has the user's baseline cache and shows no progress.
pub fn create_runner(executor: impl Executor + 'static) -> Runner {
    Runner::new(
        Arc::new(executor),
        Some(Arc::new(BaselineCache::default())),
        Arc::default(),
    )
}

/// Loads the tasks of `suite`, which must not be held out.
pub fn prepare_tasks(suite: &Suite) -> Result<Vec<Arc<Task>>> {
    suite.check_selectable()?;
    Ok(prepare_suite(suite, &DatasetCache::default())?)
}

/// Tunes AdamW and the start program as a search does, so that the search then finds those jobs in
/// the baseline cache and they do not count in its measurement.
pub fn fill_baseline_cache(
    config: &SearchConfig,
    tasks: &[Arc<Task>],
    runner: &Runner,
) -> Result<()> {
    tune_adamw_and_starts(config, tasks, runner).map(drop)
}

/// Evaluates `program` on seeds that all programs share and no search uses. Results are cached.
pub fn evaluate_on_fresh_seeds(
    program: &Program,
    tasks: &[Arc<Task>],
    runner: &Runner,
) -> Result<Evaluation> {
    let seeds = derive_seeds(0, SeedPurpose::Confirmation, 0..FRESH_SEED_COUNT);
    runner
        .with_baseline_cache()
        .evaluate_program(program, tasks, &seeds)
}

/// Retunes the step size and the weight decay of `program`, and evaluates it on seeds that all
/// programs share. Results are cached.
pub fn evaluate_retuned(
    program: &Program,
    tasks: &[Arc<Task>],
    runner: &Runner,
) -> Result<Evaluation> {
    let runner = runner.with_baseline_cache();
    let tuning_seeds = derive_seeds(0, SeedPurpose::Tuning, 0..1);
    let driver = TuningDriver {
        trial_count: RETUNING_TRIAL_COUNT,
        ..TuningDriver::for_rates(&runner, tasks, &tuning_seeds)
    };
    let tuned = driver.tune_per_task(&ensure_weight_decay(program))?.best;
    let seeds = derive_seeds(0, SeedPurpose::Funnel, 0..RETUNED_SEED_COUNT);
    tuned.start_evaluation(&runner, tasks, &seeds)?.wait()
}
