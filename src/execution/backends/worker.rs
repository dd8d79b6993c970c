//! The wire format of job batches, and the worker that runs them on another machine.

use super::memory::MemoryLimiter;
use crate::error::{Error, Result};
use crate::execution::job::{Job, JobStep};
use dsl::Program;
use proxy_tasks::data::Dataset;
use proxy_tasks::training::{ENGINE_VERSION, Outcome, Task};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

/// Each task is sent once, and steps refer to it by index.
#[derive(Default, Serialize, Deserialize)]
struct BatchRequest {
    tasks: Vec<TaskMessage>,
    jobs: Vec<JobMessage>,
}

#[derive(Serialize, Deserialize)]
struct TaskMessage {
    /// JSON, because Postcard cannot omit the fields that have their defaults.
    spec: String,
    dataset_digest: String,
}

#[derive(Serialize, Deserialize)]
struct JobMessage {
    program: Arc<Program>,
    steps: Vec<StepMessage>,
}

#[derive(Serialize, Deserialize)]
struct StepMessage {
    task_index: usize,
    seed: u64,
    cutoff: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct BatchResponse {
    pub instruction_set: String,
    /// For each job, the outcomes of its steps.
    pub outcomes: Vec<Vec<Outcome>>,
}

pub(super) struct EncodedBatch {
    pub bytes: Vec<u8>,
    /// By digest, the data sets that the jobs use.
    pub datasets: BTreeMap<String, Arc<Dataset>>,
}

fn format_version() -> String {
    format!("{} (engine {ENGINE_VERSION})", env!("CARGO_PKG_VERSION"))
}

pub(super) fn encode_batch(jobs: &[Job]) -> EncodedBatch {
    let mut request = BatchRequest::default();
    let mut datasets = BTreeMap::new();
    let mut task_indices = HashMap::new();
    for job in jobs {
        let mut steps = Vec::new();
        for JobStep { task, seed, cutoff } in &job.steps {
            let task_index = *task_indices
                .entry(*task.get_fingerprint())
                .or_insert_with(|| {
                    let dataset = task.get_dataset().expect("the back end is native");
                    datasets.insert(dataset.format_fingerprint(), dataset.clone());
                    request.tasks.push(TaskMessage {
                        spec: serde_json::json!(task.spec).to_string(),
                        dataset_digest: dataset.format_fingerprint(),
                    });
                    request.tasks.len() - 1
                });
            steps.push(StepMessage {
                task_index,
                seed: *seed,
                cutoff: *cutoff,
            });
        }
        request.jobs.push(JobMessage {
            program: job.program.clone(),
            steps,
        });
    }
    EncodedBatch {
        bytes: postcard::to_vec(&(format_version(), request)).expect("jobs serialize"),
        datasets,
    }
}

/// Runs batches. It keeps only data sets, and writes no files.
#[derive(Default)]
pub struct Worker {
    datasets: HashMap<String, Arc<Dataset>>,
    memory_limiter: MemoryLimiter,
}

impl Worker {
    /// Whether the data set with `digest` has been added.
    pub fn has_dataset(&self, digest: &str) -> bool {
        self.datasets.contains_key(digest)
    }

    /// Adds a data set that the driver has encoded.
    pub fn add_dataset(&mut self, bytes: &[u8]) -> Result<()> {
        let dataset: Dataset = postcard::from_bytes(bytes).map_err(create_decoding_error)?;
        self.datasets
            .insert(dataset.format_fingerprint(), Arc::new(dataset));
        Ok(())
    }

    /// Runs a batch on this thread, and returns the response for the driver.
    pub fn run_batch(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let (driver_version, request_bytes) =
            postcard::take_from_bytes::<String>(bytes).map_err(create_decoding_error)?;
        if driver_version != format_version() {
            return Err(create_decoding_error(format!(
                "it has optforge {}, and the driver has {driver_version}",
                format_version()
            )));
        }
        let request: BatchRequest =
            postcard::from_bytes(request_bytes).map_err(create_decoding_error)?;
        let tasks: Vec<Arc<Task>> = request
            .tasks
            .iter()
            .map(|message| self.decode_task(message))
            .collect::<Result<_>>()?;
        let mut outcomes = Vec::new();
        for JobMessage { program, steps } in request.jobs {
            let decode_step = |step: StepMessage| JobStep {
                task: tasks[step.task_index].clone(),
                seed: step.seed,
                cutoff: step.cutoff,
            };
            let job = Job::from_steps(&program, steps.into_iter().map(decode_step).collect());
            let run_job = || job.run_natively(&|| false).expect("nothing stops it");
            outcomes.push(self.memory_limiter.run_when_available(&job, run_job)?);
        }
        let response = BatchResponse {
            instruction_set: kernels::instruction_set().into(),
            outcomes,
        };
        Ok(postcard::to_vec(&response).expect("outcomes serialize"))
    }

    fn decode_task(&self, message: &TaskMessage) -> Result<Arc<Task>> {
        let spec = serde_json::from_str(&message.spec).map_err(create_decoding_error)?;
        let dataset = self
            .datasets
            .get(&message.dataset_digest)
            .ok_or_else(|| create_decoding_error("it lacks the data set"))?;
        Ok(Arc::new(Task::with_dataset(spec, Some(dataset.clone()))?))
    }
}

fn create_decoding_error(cause: impl std::fmt::Display) -> Error {
    Error::Failure(format!(
        "a worker cannot decode its jobs: {cause}; install the same optforge on every machine"
    ))
}
