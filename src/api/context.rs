//! Where a command trains, and how it reports progress. Apart from a proposer, it affects results only
//! through rounding.

use crate::error::Error;
use crate::execution::backends::torch::{Interpreter, RequestQueue, Transport};
use crate::execution::backends::{EvaluatorQueue, RemoteJobQueue};
use crate::progress::ProgressSink;
use crate::stages::search::Proposer;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// The resources of one command. The default trains on all cores of this machine, in silence.
#[derive(Clone, Default)]
pub struct ExecutionContext {
    /// The number of training threads. By default, one for each core.
    pub thread_count: Option<usize>,
    /// Receives messages and the state of each stage.
    pub progress_sink: Option<Arc<dyn ProgressSink>>,
    /// Serves the tasks that the user's evaluators score.
    pub evaluator_queue: Arc<EvaluatorQueue>,
    /// Proposes programs to a search.
    pub proposer: Option<Arc<dyn Proposer>>,
    /// The device of the PyTorch back end, such as `cuda:1`. By default CUDA if there is one.
    pub device: Option<String>,
    /// The number of its processes on this machine. By default one, or on the CPU one for each thread.
    pub job_count: Option<usize>,
    /// Runs the PyTorch back end on this machine.
    pub interpreter: Interpreter,
    /// Trains built-in models instead of this machine.
    pub cluster: Option<Cluster>,
    /// Set by [`ExecutionContext::cancel`].
    pub is_cancelled: Arc<AtomicBool>,
}

/// Other machines that train. The caller moves batches between the queue and the workers.
#[derive(Clone)]
pub struct Cluster {
    /// The driver's queue of native jobs.
    pub queue: Arc<RemoteJobQueue>,
    /// The driver's queue for the PyTorch back end.
    pub torch_queue: Arc<RequestQueue>,
    /// The number of that back end's jobs that can run at a time.
    pub torch_worker_count: usize,
    /// The number of cores, which sizes the stages for a time budget.
    pub core_count: usize,
}

impl ExecutionContext {
    /// Makes the command that uses this context, or a clone of it, return [`Error::Interrupted`].
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
        self.evaluator_queue.close(Error::Interrupted);
        if let Some(proposer) = &self.proposer {
            proposer.cancel();
        }
        if let Some(cluster) = &self.cluster {
            cluster.queue.close();
            cluster.torch_queue.close(Error::Interrupted);
        }
    }
}
