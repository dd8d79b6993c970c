//! Runs native jobs on this machine's cores.

use super::memory::MemoryLimiter;
use crate::error::{Error, Result};
use crate::execution::executor::{Executor, JobCallback};
use crate::execution::job::Job;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

/// Runs jobs in the order of submission, on as many threads as memory allows.
pub struct ThreadPool {
    pool: rayon::ThreadPool,
    memory_limiter: Arc<MemoryLimiter>,
    stop: Arc<AtomicBool>,
    /// Ends the prefetched jobs that are still running when the command returns.
    is_dropped: Arc<AtomicBool>,
    unfinished_job_count: Arc<AtomicUsize>,
}

impl ThreadPool {
    /// Starts `thread_count` threads. Setting `stop` ends every job within one training step.
    pub fn new(thread_count: usize, stop: Arc<AtomicBool>) -> Result<ThreadPool> {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(thread_count)
            .build()
            .map_err(|error| {
                Error::Failure(format!("cannot start {thread_count} threads: {error}"))
            })?;
        Ok(ThreadPool {
            pool,
            memory_limiter: Arc::default(),
            stop,
            is_dropped: Arc::default(),
            unfinished_job_count: Arc::default(),
        })
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        self.is_dropped.store(true, Ordering::Relaxed);
    }
}

impl Executor for ThreadPool {
    fn submit_job(&self, job: Job, callback: JobCallback) {
        let flags = [self.stop.clone(), self.is_dropped.clone()];
        let should_stop = move || flags.iter().any(|flag| flag.load(Ordering::Relaxed));
        let memory_limiter = self.memory_limiter.clone();
        let unfinished_job_count = self.unfinished_job_count.clone();
        unfinished_job_count.fetch_add(1, Ordering::Relaxed);
        self.pool.spawn_fifo(move || {
            let result = memory_limiter.run_when_available(&job, || job.run_natively(&should_stop));
            unfinished_job_count.fetch_sub(1, Ordering::Relaxed);
            callback(result.and_then(|outcomes| outcomes.ok_or(Error::Interrupted)));
        });
    }

    fn count_idle_threads(&self) -> usize {
        let unfinished_job_count = self.unfinished_job_count.load(Ordering::Relaxed);
        self.pool
            .current_num_threads()
            .saturating_sub(unfinished_job_count)
    }

    fn is_cancelled(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program_text::get_builtin;
    use proxy_tasks::spec::Suite;
    use proxy_tasks::training::Task;

    #[test]
    fn dropping_the_pool_interrupts_its_jobs() {
        let mut spec = Suite::get_builtin("tiny").tasks.remove(0);
        spec.step_count = 10_000_000;
        let task = Arc::new(Task::new(spec, &Default::default()).unwrap());
        let job = Job::new(&Arc::new(get_builtin("sgd")), &task, 0);
        let (sender, receiver) = std::sync::mpsc::channel();
        let pool = ThreadPool::new(1, Arc::default()).unwrap();
        pool.submit_job(job, Box::new(move |result| sender.send(result).unwrap()));
        drop(pool);
        assert!(matches!(receiver.recv().unwrap(), Err(Error::Interrupted)));
    }
}
