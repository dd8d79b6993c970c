//! Tracks the jobs that an executor is running, so that equal jobs are executed once.

use super::executor::{Executor, JobCallback};
use super::job::{Job, JobKey};
use crate::error::Result;
use proxy_tasks::training::Outcome;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

/// At least this many of the latest results are kept.
const MIN_FINISHED_COUNT: usize = 1 << 12;

#[derive(Default)]
struct Entries {
    /// The callbacks that wait for each running job.
    running: HashMap<JobKey, Vec<JobCallback>>,
    /// The latest results, in two generations. They answer a request for a prefetched job, and one
    /// that missed the caches just before the job's result reached them.
    finished: [HashMap<JobKey, Vec<Outcome>>; 2],
}

#[derive(Clone, Default)]
pub(super) struct JobTable(Arc<Mutex<Entries>>);

impl JobTable {
    fn lock_entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().expect("the lock is not poisoned")
    }

    /// Whether a job that is not only prefetched is running.
    pub fn has_requested_jobs(&self) -> bool {
        let entries = self.lock_entries();
        entries
            .running
            .values()
            .any(|callbacks| !callbacks.is_empty())
    }

    /// Passes `job` to `executor`, unless it is running or has just finished.
    pub fn submit_job(
        &self,
        executor: &dyn Executor,
        job: Job,
        key: JobKey,
        callback: Option<JobCallback>,
    ) {
        let mut entries = self.lock_entries();
        if let Some(callbacks) = entries.running.get_mut(&key) {
            return callbacks.extend(callback);
        }
        let finished = entries
            .finished
            .iter()
            .find_map(|results| results.get(&key));
        if let Some(outcomes) = finished.cloned() {
            drop(entries);
            if let Some(callback) = callback {
                callback(Ok(outcomes));
            }
            return;
        }
        entries.running.insert(key, Vec::from_iter(callback));
        drop(entries);
        let running = RunningJob {
            table: self.clone(),
            key: Some(key),
        };
        executor.submit_job(job, Box::new(|result| running.finish(result)));
    }
}

/// Removes a job's entry, also if the executor drops the job, so that no caller waits forever.
struct RunningJob {
    table: JobTable,
    /// `None` once the entry has been removed.
    key: Option<JobKey>,
}

impl RunningJob {
    fn finish(mut self, result: Result<Vec<Outcome>>) {
        let key = self.key.take().expect("a job finishes once");
        let mut entries = self.table.lock_entries();
        let callbacks = entries.running.remove(&key).unwrap_or_default();
        if let Ok(outcomes) = &result {
            if entries.finished[0].len() >= MIN_FINISHED_COUNT {
                entries.finished[1] = std::mem::take(&mut entries.finished[0]);
            }
            entries.finished[0].insert(key, outcomes.clone());
        }
        drop(entries);
        let results = std::iter::repeat_n(result, callbacks.len());
        for (callback, result) in callbacks.into_iter().zip(results) {
            callback(result);
        }
    }
}

impl Drop for RunningJob {
    fn drop(&mut self) {
        if let Some(key) = self.key {
            self.table.lock_entries().running.remove(&key);
        }
    }
}
