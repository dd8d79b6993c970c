//! The results of baselines, shared between runs. It only saves time, so its errors are ignored.

use super::database::Database;
use crate::error::Result;
use crate::execution::{Job, JobKey, ResultCache};
use proxy_tasks::training::Outcome;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

/// A write is skipped if another process holds the lock for this long.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

/// The cache in [`find_cache_directory`]. It is opened on first use.
pub struct BaselineCache(LazyLock<Option<Database>>);

impl Default for BaselineCache {
    fn default() -> Self {
        BaselineCache(LazyLock::new(open_database))
    }
}

/// Returns the directory `OPTFORGE_CACHE`, or else one in the user's cache directory.
pub fn find_cache_directory() -> Option<PathBuf> {
    match std::env::var_os("OPTFORGE_CACHE") {
        Some(directory) if !directory.is_empty() => Some(directory.into()),
        _ => Some(dirs::cache_dir()?.join("optforge")),
    }
}

fn open_database() -> Option<Database> {
    let directory = find_cache_directory()?;
    std::fs::create_dir_all(&directory).ok()?;
    let database = Database::open_or_create(&directory.join("baselines.sqlite")).ok()?;
    database.lock_connection().busy_timeout(LOCK_TIMEOUT).ok()?;
    Some(database)
}

impl ResultCache for BaselineCache {
    fn get_outcomes(&self, job: &Job, key: JobKey) -> Result<Option<Vec<Outcome>>> {
        Ok(self
            .0
            .as_ref()
            .and_then(|database| database.get_outcomes(job, key).ok()?))
    }

    fn put_outcomes(&self, key: JobKey, outcomes: &[Outcome]) -> Result<()> {
        if let Some(database) = &*self.0 {
            _ = database.put_outcomes(key, outcomes);
        }
        Ok(())
    }
}
