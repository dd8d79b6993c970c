//! The implementations of [`Executor`](super::Executor).

mod evaluator_queue;
mod memory;
mod remote_queue;
mod router;
mod thread_pool;
pub mod torch;
mod worker;

pub use evaluator_queue::{EvaluatorQueue, Trial};
pub use memory::check_memory;
pub use remote_queue::{ClusterCache, JobBatch, RemoteJobQueue};
pub use router::BackendRouter;
pub use thread_pool::ThreadPool;
pub use worker::Worker;
