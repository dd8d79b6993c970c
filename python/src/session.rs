//! One command on its own thread, and the queues through which Python serves it.

use crate::commands::{Report, prepare_command};
use crate::decoding::decode_arguments;
use crate::errors::{CANCELLED_MESSAGE, convert_error};
use crate::proposer::QueuedProposer;
use crate::spelling::PythonSpelling;
use optforge::cli::TerminalSink;
use optforge::execution::WakeCallback;
use optforge::execution::backends::torch::{Interpreter, RequestQueue};
use optforge::execution::backends::{self, EvaluatorQueue, RemoteJobQueue};
use optforge::progress::{LineSink, ProgressSink};
use optforge::proxy_tasks::data::Split;
use optforge::{Cluster, Error, EvaluatorSpec, ExecutionContext, Result};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use serde::Deserialize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::Duration;

/// The stack size of the command line's main thread.
const STACK_BYTES: usize = 8 << 20;

/// The arguments that are not part of a request's JSON form.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SessionOptions {
    #[serde(rename = "threads")]
    thread_count: Option<usize>,
    settings: serde_json::Map<String, serde_json::Value>,
    evaluators: Vec<EvaluatorSpec>,
    has_proposer: bool,
    device: Option<String>,
    #[serde(rename = "jobs")]
    job_count: Option<usize>,
    interpreter: Option<PathBuf>,
    cluster_core_count: Option<usize>,
    cluster_torch_worker_count: usize,
    progress: Option<ProgressOutput>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ProgressOutput {
    /// The standard error of the process.
    Terminal,
    /// The lines that `wait_for_events` returns.
    Lines,
}

enum Event {
    ProgressLine(String),
    /// A trial or a batch may be available, or the command has ended.
    Wake,
}

/// A command that has been started.
#[pyclass(frozen)]
pub struct Session {
    context: ExecutionContext,
    remote_queue: Arc<RemoteJobQueue>,
    torch_queue: Arc<RequestQueue>,
    proposer: Arc<QueuedProposer>,
    wake: WakeCallback,
    event_receiver: Mutex<mpsc::Receiver<Event>>,
    result: Arc<OnceLock<Result<Report>>>,
}

#[pymethods]
impl Session {
    /// Starts `command`. `request` and `options` are JSON objects.
    #[new]
    fn new(command: &str, request: &str, options: &str) -> PyResult<Session> {
        let options: SessionOptions = decode_arguments(options)?;
        let execute = prepare_command(command, request, options.settings)?;

        let (event_sender, event_receiver) = mpsc::channel();
        let progress_sink = options
            .progress
            .map(|output| create_progress_sink(output, event_sender.clone()));
        let wake: WakeCallback = Arc::new(move || _ = event_sender.send(Event::Wake));
        let evaluator_tasks = options.evaluators.iter().map(EvaluatorSpec::to_task);
        let remote_queue = Arc::new(RemoteJobQueue::new(wake.clone()));
        let torch_queue = Arc::new(RequestQueue::new(wake.clone()));
        let proposer = Arc::new(QueuedProposer(RequestQueue::new(wake.clone())));
        let context = ExecutionContext {
            proposer: options.has_proposer.then(|| proposer.clone() as _),
            device: options.device,
            job_count: options.job_count,
            interpreter: options.interpreter.map_or_default(Interpreter),
            thread_count: options.thread_count,
            progress_sink,
            evaluator_queue: Arc::new(EvaluatorQueue::new(evaluator_tasks.collect(), wake.clone())),
            cluster: options.cluster_core_count.map(|core_count| Cluster {
                queue: remote_queue.clone(),
                core_count,
                torch_queue: torch_queue.clone(),
                torch_worker_count: options.cluster_torch_worker_count,
            }),
            ..ExecutionContext::default()
        };
        let result = Arc::new(OnceLock::new());
        let session = Session {
            context: context.clone(),
            remote_queue,
            torch_queue,
            proposer,
            wake: wake.clone(),
            event_receiver: Mutex::new(event_receiver),
            result: result.clone(),
        };
        std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn(move || {
                let outcome = catch_unwind(AssertUnwindSafe(|| execute(&context)));
                _ = result.set(outcome.unwrap_or_else(|_| {
                    Err(Error::Failure(
                        "internal error in optforge; its message is on standard error".into(),
                    ))
                }));
                wake();
            })?;
        Ok(session)
    }

    /// Waits for any event or for `timeout_seconds`, and returns the new progress lines.
    fn wait_for_events(&self, py: Python, timeout_seconds: f64) -> Vec<String> {
        py.detach(|| {
            let receiver = self
                .event_receiver
                .lock()
                .expect("the lock is not poisoned");
            let first_event = receiver.recv_timeout(Duration::from_secs_f64(timeout_seconds));
            let events = first_event.into_iter().chain(receiver.try_iter());
            let lines = events.filter_map(|event| match event {
                Event::ProgressLine(line) => Some(line),
                Event::Wake => None,
            });
            lines.collect()
        })
    }

    /// Makes `wait_for_events` return.
    fn wake(&self) {
        (self.wake)();
    }

    /// Whether the command has returned, and released its run.
    fn is_done(&self) -> bool {
        self.result.get().is_some()
    }

    /// Returns the command's report, or raises its error. One that has not returned was cancelled.
    fn get_report(&self) -> PyResult<Report> {
        match self.result.get() {
            Some(result) => result.clone().map_err(convert_error),
            None => Err(PyRuntimeError::new_err(CANCELLED_MESSAGE)),
        }
    }

    /// Makes the command return soon, without waiting for it.
    fn cancel(&self, py: Python) {
        py.detach(|| self.context.cancel());
    }

    /// Returns the next trial for an evaluator, if one is queued.
    fn ask(&self) -> Option<Trial> {
        self.context.evaluator_queue.ask().map(Trial)
    }

    /// Records the `loss` of a trial, unless `error` has the message of its exception.
    fn tell(&self, py: Python, trial_id: u64, loss: f64, error: Option<String>) -> PyResult<()> {
        let result = error.map_or(Ok(loss), Err);
        py.detach(|| self.context.evaluator_queue.tell(trial_id, result))
            .map_err(convert_error)
    }

    /// Returns the next batch, if a cluster of `core_count` cores has capacity for it.
    fn take_batch(&self, core_count: usize) -> Option<JobBatch> {
        let batch = self.remote_queue.take_batch(core_count)?;
        Some(JobBatch {
            id: batch.id,
            request: batch.bytes,
            dataset_digests: batch.dataset_digests,
        })
    }

    /// Returns the next request of the PyTorch back end for a cluster, with its identifier.
    fn take_request(&self) -> Option<(u64, String)> {
        self.torch_queue.take_request()
    }

    /// Records a worker's `response` to a request.
    fn complete_request(&self, py: Python, request_id: u64, response: String) {
        py.detach(|| self.torch_queue.complete_request(request_id, response));
    }

    /// Returns the search's request for proposals as JSON, with its identifier, if it waits for one.
    fn take_proposal_request(&self) -> Option<(u64, String)> {
        self.proposer.0.take_request()
    }

    /// Records the proposer's `reply` to a request.
    fn complete_proposal_request(&self, request_id: u64, reply: String) {
        self.proposer.0.complete_request(request_id, reply);
    }

    /// Returns a data set that a batch has named, for `Worker.add_dataset`.
    fn encode_dataset(&self, py: Python, digest: &str) -> Option<Vec<u8>> {
        py.detach(|| self.remote_queue.encode_dataset(digest))
    }

    /// Records the `response` to a batch, unless `error` has the message of the cluster's exception.
    /// Returns false if the worker's instruction set differs from this machine's.
    fn complete_batch(
        &self,
        py: Python,
        batch_id: u64,
        response: &[u8],
        error: Option<String>,
    ) -> bool {
        let result = error.map_or(Ok(response), Err);
        py.detach(|| self.remote_queue.complete_batch(batch_id, result))
    }
}

fn create_progress_sink(
    output: ProgressOutput,
    event_sender: mpsc::Sender<Event>,
) -> Arc<dyn ProgressSink> {
    match output {
        ProgressOutput::Terminal => Arc::new(TerminalSink::new(PythonSpelling)),
        ProgressOutput::Lines => Arc::new(LineSink::new(PythonSpelling, move |line| {
            _ = event_sender.send(Event::ProgressLine(line.to_owned()));
        })),
    }
}

/// Jobs for one worker of a cluster.
#[pyclass(frozen, get_all)]
pub struct JobBatch {
    /// Identifies the batch to `Session.complete_batch`.
    id: u64,
    /// The argument for `Worker.run_batch`.
    request: Vec<u8>,
    /// The digests of the data sets that the worker must have.
    dataset_digests: Vec<String>,
}

/// One training run for an evaluator.
#[pyclass(frozen)]
pub struct Trial(backends::Trial);

#[pymethods]
impl Trial {
    #[getter]
    fn id(&self) -> u64 {
        self.0.id
    }

    #[getter]
    fn source(&self) -> String {
        self.0.program.to_string()
    }

    #[getter]
    fn task_name(&self) -> &str {
        &self.0.task.name
    }

    #[getter]
    fn seed(&self) -> u32 {
        self.0.seed
    }

    #[getter]
    fn is_test(&self) -> bool {
        self.0.task.scored_split == Split::Test
    }

    /// Returns the schedule's value at each step. It is empty if the evaluator has its own horizon.
    fn compute_schedule(&self) -> Vec<f32> {
        let task = &self.0.task;
        if !task.follows_schedule() {
            return Vec::new();
        }
        (0..task.step_count)
            .map(|step_index| task.schedule.compute_value(step_index, task.step_count))
            .collect()
    }
}
