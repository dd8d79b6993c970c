//! Runs training jobs: the job type, a caching runner, and the back ends behind it.
//!
//! Nothing here knows what a job is for.

pub mod backends;
mod concurrency;
mod executor;
mod job;
mod job_table;
mod result_cache;
mod runner;
#[cfg(test)]
pub(crate) mod testing;

pub use concurrency::{map_concurrently, run_concurrently};
pub use executor::{EvaluatorFailure, Executor, JobCallback, Timing, WakeCallback};
pub use job::{BackendId, Job, JobKey, JobStep};
pub use result_cache::{MemoryCache, ResultCache};
pub use runner::{EvaluationHandle, JobHandle, Runner, estimate_flops};
