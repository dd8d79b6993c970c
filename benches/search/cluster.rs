//! Estimates the utilization of a cluster: it records the job times of a small search, and replays
//! them in a [`ClusterSimulation`].

use crate::cluster_simulation::{ClusterSimulation, TimedJob};
use crate::evaluation::{create_runner, create_thread_pool, fill_baseline_cache, prepare_tasks};
use cpu_time::ThreadTime;
use optforge::Result;
use optforge::evolution::EvolutionConfig;
use optforge::execution::{Executor, Job, JobCallback, JobKey};
use optforge::stages::search::{Budget, SearchConfig, run_search};
use optforge::storage::RunDirectory;
use proxy_tasks::training::{Outcome, Task};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

#[derive(clap::Args)]
pub struct ClusterOptions {
    /// The number of programs of the search that is recorded
    #[arg(long = "programs", default_value_t = 4000)]
    program_count: u64,
    /// The driver's milliseconds for sending and receiving one batch; `overhead.py` measures it
    #[arg(long = "batch-ms", default_value_t = 0.75)]
    batch_milliseconds: f64,
}

#[derive(Default)]
struct Recording {
    outcomes_by_key: HashMap<JobKey, Vec<Outcome>>,
    timed_jobs: Vec<TimedJob>,
}

/// Runs and times each new job on the submitting thread. A repeated job gets its recorded outcomes.
#[derive(Clone, Default)]
struct RecordingExecutor(Arc<Mutex<Recording>>);

impl RecordingExecutor {
    fn lock_recording(&self) -> MutexGuard<'_, Recording> {
        self.0.lock().expect("the lock is not poisoned")
    }
}

impl Executor for RecordingExecutor {
    fn submit_job(&self, job: Job, callback: JobCallback) {
        let Recording {
            outcomes_by_key,
            timed_jobs,
        } = &mut *self.lock_recording();
        let outcomes = outcomes_by_key.entry(job.compute_key()).or_insert_with(|| {
            let start_time = ThreadTime::now();
            let outcomes = job.run_natively(&|| false).expect("`stop` is never set");
            timed_jobs.push(TimedJob {
                job,
                duration: start_time.elapsed(),
            });
            outcomes
        });
        callback(Ok(outcomes.clone()));
    }

    fn is_cancelled(&self) -> bool {
        false
    }
}

/// Runs a search in a temporary directory, and returns its wall-clock time.
fn time_search(
    config: &SearchConfig,
    tasks: &[Arc<Task>],
    executor: &RecordingExecutor,
) -> Result<Duration> {
    let directory = tempfile::tempdir().expect("the temporary directory is writable");
    let run = RunDirectory::create(Some(directory.path()), "", |_| Ok(()))?;
    let runner = create_runner(executor.clone()).with_run_cache(run.database.clone());
    let start_time = Instant::now();
    run_search(config, tasks, &run.database, &runner, None)?;
    Ok(start_time.elapsed())
}

/// Prints the throughput of the driver, and the utilization of 64 and of 1,024 cores.
pub fn simulate_clusters(options: &ClusterOptions) -> Result<()> {
    let config = SearchConfig {
        budget: Budget::from_program_count(options.program_count),
        ..SearchConfig::default()
    };
    let tasks = prepare_tasks(&config.suite)?;
    fill_baseline_cache(&config, &tasks, &create_runner(create_thread_pool()?))?;
    let executor = RecordingExecutor::default();
    time_search(&config, &tasks, &executor)?;
    // The second search trains nothing, so its time is the driver's alone.
    let driver_time = time_search(&config, &tasks, &executor)?;
    let timed_jobs = std::mem::take(&mut executor.lock_recording().timed_jobs);
    let (racing_jobs, reevaluation_jobs): (Vec<_>, Vec<_>) = timed_jobs
        .into_iter()
        .partition(|timed| timed.job.steps.len() > 1);
    let racing_job_count = racing_jobs.len() as u32;
    let proposal_time = driver_time / racing_job_count;
    let mean_job_time = racing_jobs
        .iter()
        .map(|timed| timed.duration)
        .sum::<Duration>()
        / racing_job_count;
    println!(
        "The driver alone proposes {:.0} jobs a second; a job takes {mean_job_time:.0?}.",
        proposal_time.as_secs_f64().recip()
    );

    let small_cluster = ClusterSimulation {
        core_count: 64,
        task_count: tasks.len(),
        racing_jobs,
        reevaluation_jobs,
        proposal_time,
        dispatch_time: Duration::from_secs_f64(options.batch_milliseconds / 1e3),
    };
    let utilization = small_cluster.estimate_utilization(&config.evolution);
    println!(
        "64 cores, default settings: {:.0}% busy",
        100.0 * utilization
    );

    let horizon_factor = mean_job_time.as_secs_f64().recip().ceil() as u32;
    let large_cluster = ClusterSimulation {
        core_count: 1024,
        racing_jobs: scale_horizons(&small_cluster.racing_jobs, horizon_factor)?,
        reevaluation_jobs: scale_horizons(&small_cluster.reevaluation_jobs, horizon_factor)?,
        ..small_cluster
    };
    let utilization = large_cluster.estimate_utilization(&EvolutionConfig {
        island_count: 128,
        max_pending_job_count: 16_384,
        ..config.evolution
    });
    println!(
        "1,024 cores, 128 islands, jobs of a second: {:.0}% busy",
        100.0 * utilization
    );
    Ok(())
}

/// Returns copies of `timed_jobs` with their step counts and durations multiplied by `factor`.
fn scale_horizons(timed_jobs: &[TimedJob], factor: u32) -> Result<Vec<TimedJob>> {
    let mut scaled_jobs = timed_jobs.to_vec();
    for timed in &mut scaled_jobs {
        timed.duration *= factor;
        for step in &mut timed.job.steps {
            step.task = step.task.create_variant(|spec| spec.step_count *= factor)?;
        }
    }
    Ok(scaled_jobs)
}
