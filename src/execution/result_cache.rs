//! The interface of stores that keep the results of jobs, and one in memory.

use super::job::{Job, JobKey};
use crate::error::Result;
use proxy_tasks::training::Outcome;
use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};

/// Keeps the outcomes of finished jobs.
pub trait ResultCache: Send + Sync {
    /// Returns the outcomes of `job`, whose key is `key`, if they are stored.
    fn get_outcomes(&self, job: &Job, key: JobKey) -> Result<Option<Vec<Outcome>>>;

    /// Stores the outcomes of the job with `key`.
    fn put_outcomes(&self, key: JobKey, outcomes: &[Outcome]) -> Result<()>;
}

/// The cache of a command that has no run.
#[derive(Default)]
pub struct MemoryCache(Mutex<HashMap<JobKey, Vec<Outcome>>>);

impl MemoryCache {
    pub(super) fn lock_entries(&self) -> MutexGuard<'_, HashMap<JobKey, Vec<Outcome>>> {
        self.0.lock().expect("the lock is not poisoned")
    }
}

impl ResultCache for MemoryCache {
    fn get_outcomes(&self, _: &Job, key: JobKey) -> Result<Option<Vec<Outcome>>> {
        Ok(self.lock_entries().get(&key).cloned())
    }

    fn put_outcomes(&self, key: JobKey, outcomes: &[Outcome]) -> Result<()> {
        self.lock_entries().insert(key, outcomes.to_vec());
        Ok(())
    }
}
