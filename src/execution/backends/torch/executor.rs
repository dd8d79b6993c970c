//! Turns jobs into requests, and responses into outcomes.

use super::messages::{RequestKind, RequestWriter, WorkerOptions};
use super::transport::{Transport, decode_response};
use crate::error::{Error, Result};
use crate::execution::executor::{JobCallback, Timing};
use crate::execution::job::Job;
use dsl::{Graph, Program};
use proxy_tasks::training::{Outcome, Task};
use serde::de::DeserializeOwned;
use std::sync::{Arc, mpsc};

/// Runs the jobs of the PyTorch back end. No error counts as a divergence: the first one ends all
/// jobs.
pub struct TorchExecutor {
    connection: Arc<Connection>,
    worker_count: usize,
}

struct Connection {
    transport: Arc<dyn Transport>,
    writer: RequestWriter,
}

impl TorchExecutor {
    /// Creates an executor for the workers behind `transport`.
    pub fn new(transport: Arc<dyn Transport>, options: WorkerOptions) -> TorchExecutor {
        let worker_count = options.worker_count;
        let writer = RequestWriter::new(options);
        TorchExecutor {
            connection: Arc::new(Connection { transport, writer }),
            worker_count,
        }
    }

    pub(in crate::execution) fn submit_job(&self, job: Job, callback: JobCallback) {
        continue_job(self.connection.clone(), job, Vec::new(), callback);
    }

    pub(in crate::execution) fn time_training(
        &self,
        task: &Task,
        program: &Program,
    ) -> Result<Option<Timing>> {
        if task.has_oversized_square(&Graph::new(program)) {
            return Ok(None);
        }
        let (sender, receiver) = mpsc::sync_channel(1);
        let callback = move |result| _ = sender.send(result);
        self.connection
            .call_worker(RequestKind::Time, task, program, 0, callback);
        let timing: Timing = receiver.recv().unwrap_or(Err(Error::Interrupted))?;
        Ok(Some(Timing {
            worker_count: self.worker_count,
            ..timing
        }))
    }
}

impl Drop for TorchExecutor {
    fn drop(&mut self) {
        self.connection.transport.close(Error::Interrupted);
    }
}

impl Connection {
    fn call_worker<T: DeserializeOwned>(
        &self,
        kind: RequestKind,
        task: &Task,
        program: &Program,
        seed: u64,
        callback: impl FnOnce(Result<T>) + Send + 'static,
    ) {
        let transport = self.transport.clone();
        let location = format!("task `{}`", task.spec.name);
        let handle_response = move |response: Result<String>| {
            let result = response.and_then(|response| decode_response(&response));
            callback(result.map_err(|error| {
                let error = add_error_location(error, &location);
                transport.close(error.clone());
                error
            }));
        };
        match self.writer.write_request(kind, task, program, seed) {
            Ok(request) => self
                .transport
                .send_request(request, Box::new(handle_response)),
            Err(error) => handle_response(Err(error)),
        }
    }
}

/// The error that closed the transport already names its own task.
fn add_error_location(error: Error, location: &str) -> Error {
    match error {
        _ if error.to_string().starts_with("task `") => error,
        Error::Failure(message) => Error::Failure(format!("{location}: {message}")),
        other => other.with_location(location),
    }
}

/// Runs the steps of `job` after those that gave `outcomes`.
fn continue_job(
    connection: Arc<Connection>,
    job: Job,
    mut outcomes: Vec<Outcome>,
    callback: JobCallback,
) {
    if job.is_finished(&outcomes) {
        return callback(Ok(outcomes));
    }
    let step = job.steps[outcomes.len()].clone();
    if step.task.has_oversized_square(job.get_graph()) {
        outcomes.push(Outcome::from_divergence(0));
        return callback(Ok(outcomes));
    }
    let program = job.get_scaled_program(outcomes.len());
    let next_connection = connection.clone();
    let handle_outcome = move |outcome| match outcome {
        Ok(outcome) => {
            outcomes.push(outcome);
            continue_job(next_connection, job, outcomes, callback);
        }
        Err(error) => callback(Err(error)),
    };
    connection.call_worker(
        RequestKind::Train,
        &step.task,
        &program,
        step.seed,
        handle_outcome,
    );
}
