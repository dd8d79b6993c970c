//! Groups native jobs into batches for other machines. The transport is the caller's.

use super::worker::{self, BatchResponse};
use crate::error::Error;
use crate::execution::executor::{Executor, JobCallback, WakeCallback};
use crate::execution::job::{Job, JobKey};
use crate::execution::result_cache::ResultCache;
use dsl::analysis::estimate_cost;
use proxy_tasks::data::Dataset;
use proxy_tasks::training::Outcome;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

/// About half a second if no job ends early, which is far more than it takes to send a batch.
const MAX_BATCH_FLOPS: f64 = 30e9;
/// One that runs, and one that is ready when that ends.
const MAX_BATCHES_PER_CORE: usize = 2;

/// Jobs to send to one worker.
pub struct JobBatch {
    /// Identifies the batch to [`RemoteJobQueue::complete_batch`].
    pub id: u64,
    /// The number of jobs.
    pub job_count: usize,
    /// The argument for [`Worker::run_batch`](super::Worker::run_batch).
    pub bytes: Vec<u8>,
    /// The digests of the data sets that the worker must have.
    pub dataset_digests: Vec<String>,
}

struct QueuedJob {
    job: Job,
    callback: JobCallback,
    flops: f64,
}

#[derive(Default)]
struct QueueState {
    queued: VecDeque<QueuedJob>,
    queued_flops: f64,
    /// By batch identifier, the callbacks of the jobs that have been sent.
    sent: HashMap<u64, Vec<JobCallback>>,
    next_batch_id: u64,
    core_count: usize,
    datasets: HashMap<String, Arc<Dataset>>,
    /// The first instruction set of a worker that differs from this machine's.
    other_instruction_set: Option<String>,
    is_closed: bool,
}

impl QueueState {
    fn has_capacity(&self) -> bool {
        self.sent.len() < MAX_BATCHES_PER_CORE * self.core_count.max(1)
    }
}

/// The driver's side of a cluster.
pub struct RemoteJobQueue {
    state: Mutex<QueueState>,
    wake: WakeCallback,
}

impl RemoteJobQueue {
    /// Creates a queue that calls `wake` when a batch may have become available.
    pub fn new(wake: WakeCallback) -> RemoteJobQueue {
        RemoteJobQueue {
            state: Mutex::default(),
            wake,
        }
    }

    fn lock_state(&self) -> MutexGuard<'_, QueueState> {
        self.state.lock().expect("the lock is not poisoned")
    }

    /// Returns the next batch, if a cluster of `core_count` cores has capacity for it. Batches
    /// shrink with the queue, so that all cores finish together.
    pub fn take_batch(&self, core_count: usize) -> Option<JobBatch> {
        let mut state = self.lock_state();
        state.core_count = core_count.max(1);
        if state.queued.is_empty() || !state.has_capacity() {
            return None;
        }
        let mut remaining_flops = MAX_BATCH_FLOPS.min(state.queued_flops / state.core_count as f64);
        let mut jobs = Vec::new();
        let mut callbacks = Vec::new();
        while let Some(queued) = state
            .queued
            .pop_front_if(|queued| jobs.is_empty() || queued.flops <= remaining_flops)
        {
            remaining_flops -= queued.flops;
            state.queued_flops -= queued.flops;
            jobs.push(queued.job);
            callbacks.push(queued.callback);
        }
        let encoded = worker::encode_batch(&jobs);
        let batch = JobBatch {
            id: state.next_batch_id,
            job_count: jobs.len(),
            bytes: encoded.bytes,
            dataset_digests: encoded.datasets.keys().cloned().collect(),
        };
        state.datasets.extend(encoded.datasets);
        state.next_batch_id += 1;
        state.sent.insert(batch.id, callbacks);
        Some(batch)
    }

    /// Returns a data set that a batch named, as the argument for
    /// [`Worker::add_dataset`](super::Worker::add_dataset).
    pub fn encode_dataset(&self, digest: &str) -> Option<Vec<u8>> {
        let dataset = self.lock_state().datasets.get(digest)?.clone();
        Some(postcard::to_vec(&dataset).expect("data sets serialize"))
    }

    /// Completes the jobs of a batch with the worker's response, or with the transport's error.
    /// Returns `false` if the worker's instruction set differs from this machine's.
    pub fn complete_batch(&self, batch_id: u64, response: Result<&[u8], String>) -> bool {
        let callbacks = self.lock_state().sent.remove(&batch_id).unwrap_or_default();
        let response = response.and_then(|bytes| {
            postcard::from_bytes::<BatchResponse>(bytes).map_err(|error| error.to_string())
        });
        let other_instruction_set = (response.iter())
            .map(|response| response.instruction_set.clone())
            .find(|name| name != kernels::instruction_set());
        let is_same_instruction_set = other_instruction_set.is_none();
        if let Some(name) = other_instruction_set {
            self.lock_state().other_instruction_set.get_or_insert(name);
        }
        for (index, callback) in callbacks.into_iter().enumerate() {
            callback(match &response {
                Ok(response) => Ok(response.outcomes[index].clone()),
                Err(cause) => Err(Error::Failure(format!(
                    "the cluster could not run a job: {cause}"
                ))),
            });
        }
        (self.wake)();
        is_same_instruction_set
    }

    /// Ends all current and future jobs with [`Error::Interrupted`].
    pub fn close(&self) {
        let closed_state = QueueState {
            other_instruction_set: self.lock_state().other_instruction_set.clone(),
            is_closed: true,
            ..QueueState::default()
        };
        let state = std::mem::replace(&mut *self.lock_state(), closed_state);
        let queued_callbacks = state.queued.into_iter().map(|queued| queued.callback);
        for callback in queued_callbacks.chain(state.sent.into_values().flatten()) {
            callback(Err(Error::Interrupted));
        }
    }
}

impl Executor for RemoteJobQueue {
    fn submit_job(&self, job: Job, callback: JobCallback) {
        let cost = estimate_cost(job.get_graph());
        let flops: f64 = job
            .steps
            .iter()
            .map(|step| step.task.estimate_flops(cost))
            .sum();
        let mut state = self.lock_state();
        if state.is_closed {
            drop(state);
            return callback(Err(Error::Interrupted));
        }
        state.queued.push_back(QueuedJob {
            job,
            callback,
            flops,
        });
        state.queued_flops += flops;
        if state.has_capacity() {
            (self.wake)();
        }
    }

    fn is_cancelled(&self) -> bool {
        self.lock_state().is_closed
    }
}

/// The baseline cache of a cluster. A job's key names this machine's instruction set, so once
/// a worker has reported another, all keys are replaced by ones that name it too.
pub struct ClusterCache<C> {
    /// The cache of this machine.
    pub cache: C,
    /// The cluster's queue.
    pub queue: Arc<RemoteJobQueue>,
}

impl<C> ClusterCache<C> {
    fn convert_key(&self, mut key: JobKey) -> JobKey {
        if let Some(name) = &self.queue.lock_state().other_instruction_set {
            let mut hasher = blake3::Hasher::new();
            hasher.update(&key.0).update(name.as_bytes());
            hasher.finalize_xof().fill(&mut key.0);
        }
        key
    }
}

impl<C: ResultCache> ResultCache for ClusterCache<C> {
    fn get_outcomes(&self, job: &Job, key: JobKey) -> Result<Option<Vec<Outcome>>, Error> {
        self.cache.get_outcomes(job, self.convert_key(key))
    }

    fn put_outcomes(&self, key: JobKey, outcomes: &[Outcome]) -> Result<(), Error> {
        self.cache.put_outcomes(self.convert_key(key), outcomes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::execution::MemoryCache;
    use crate::execution::testing::create_tasks;
    use crate::program_text::get_builtin;

    #[test]
    fn results_of_another_instruction_set_get_keys_of_their_own() {
        let job = Job::new(&Arc::new(get_builtin("sgd")), &create_tasks(1)[0], 0);
        let key = job.compute_key();
        for (name, is_shared) in [(kernels::instruction_set(), true), ("other", false)] {
            let queue = Arc::new(RemoteJobQueue::new(Arc::new(|| ())));
            let response = BatchResponse {
                instruction_set: name.into(),
                outcomes: Vec::new(),
            };
            assert_eq!(
                queue.complete_batch(0, Ok(&postcard::to_vec(&response).unwrap())),
                is_shared
            );
            let cluster = ClusterCache {
                cache: MemoryCache::default(),
                queue,
            };
            cluster
                .put_outcomes(key, &[Outcome::from_loss(1.0, 1)])
                .unwrap();
            assert!(cluster.get_outcomes(&job, key).unwrap().is_some());
            assert_eq!(
                cluster.cache.get_outcomes(&job, key).unwrap().is_some(),
                is_shared
            );
        }
    }
}
